//! The HSA runtime's list of GPUs, and its handler thread. An agent's handle is its GPU's index.

use std::ffi::c_void;
use std::ptr;

use super::exports::respond;
use super::status::{INVALID_ARGUMENT, Status};

const DRIVER_NODE_ID: u32 = 0xA004;
const DRIVER_UID: u32 = 0xA112;

#[unsafe(no_mangle)]
unsafe extern "C" fn double_hsa_iterate_agents(
    visit: unsafe extern "C" fn(u64, *mut c_void) -> Status,
    data: *mut c_void,
) -> Status {
    respond(|sdk| {
        for index in sdk.agents.visible_gpus() {
            // SAFETY: the caller's function gets the caller's data.
            unsafe { visit(index.into(), data) };
        }
        Ok(())
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn double_hsa_agent_get_info(agent: u64, attribute: u32, value: *mut u32) -> Status {
    respond(|sdk| {
        let gpu = sdk.agents.gpus().find(|gpu| u64::from(gpu.index) == agent).ok_or(INVALID_ARGUMENT)?;
        let answer = match attribute {
            DRIVER_NODE_ID => gpu.hsa_node,
            DRIVER_UID => gpu.driver_id(),
            _ => return Err(INVALID_ARGUMENT),
        };
        // SAFETY: the caller has room for the attribute, which is a u32.
        unsafe { value.write(answer) };
        Ok(())
    })
}

/// Without the real runtime's habits there is no handler thread, and the task never runs.
#[unsafe(no_mangle)]
unsafe extern "C" fn double_hsa_amd_async_function(
    task: unsafe extern "C" fn(*mut c_void),
    data: *mut c_void,
) -> Status {
    respond(|sdk| {
        let data = data.expose_provenance();
        if let Some(runtime) = sdk.real_runtime.get() {
            // SAFETY: the caller's function gets the caller's data.
            runtime.run_on_handler_thread(move || unsafe { task(ptr::with_exposed_provenance_mut(data)) });
        }
        Ok(())
    })
}
