//! The HSA runtime, through which the SDK reaches a GPU. It stays loaded and running until exit.

use std::ffi::c_void;
use std::path::Path;
use std::{mem, ptr};

use libloading::os::unix::{Library, RTLD_GLOBAL, RTLD_LAZY};

use crate::Error;

/// Attributes of an agent that AMD adds to the specification. Each is a `uint32_t`.
const DRIVER_NODE_ID: u32 = 0xA004;
const DRIVER_UID: u32 = 0xA112;

type Visitor = unsafe extern "C" fn(agent: u64, data: *mut c_void) -> u32;

type Task = extern "C" fn(data: *mut c_void);

#[derive(Debug)]
pub(crate) struct Hsa {
    init: unsafe extern "C" fn() -> u32,
    iterate_agents: unsafe extern "C" fn(Visitor, *mut c_void) -> u32,
    agent_get_info: unsafe extern "C" fn(agent: u64, attribute: u32, value: *mut u32) -> u32,
    async_function: unsafe extern "C" fn(Task, data: *mut c_void) -> u32,
}

/// # Safety
/// `F` is the type of the function `name`, and `library` is never closed while the result is in use.
unsafe fn function<F: Copy>(library: &Library, path: &Path, name: &'static str) -> Result<F, Error> {
    // SAFETY: the caller vouches for the type.
    let symbol = unsafe { library.get::<F>(name) };
    Ok(*symbol.map_err(|_| Error::MissingFunction { library: path.into(), function: name })?)
}

unsafe extern "C" fn collect_agent(agent: u64, agents: *mut c_void) -> u32 {
    // SAFETY: `node_of` passes a vector of this type, which nothing else uses meanwhile.
    unsafe { (*agents.cast::<Vec<u64>>()).push(agent) };
    0
}

impl Hsa {
    /// Loads `path`, which is trusted to be the HSA runtime, without starting it.
    pub(crate) fn open(path: &Path) -> Result<Self, Error> {
        // SAFETY: the runtime's initialisers need nothing from us. It is global as in a program linked to it.
        let library = unsafe { Library::open(Some(path), RTLD_GLOBAL | RTLD_LAZY) }
            .map_err(|cause| Error::Load { library: path.into(), cause })?;
        // SAFETY: the HSA specification fixes the signatures, and the library is never closed once they are found.
        let hsa = unsafe {
            Self {
                init: function(&library, path, "hsa_init")?,
                iterate_agents: function(&library, path, "hsa_iterate_agents")?,
                agent_get_info: function(&library, path, "hsa_agent_get_info")?,
                async_function: function(&library, path, "hsa_amd_async_function")?,
            }
        };
        mem::forget(library);
        Ok(hsa)
    }

    /// The runtime's number for the GPU that the driver calls `gpu_id`, if it has started and sees that GPU.
    pub(crate) fn node_of(&self, gpu_id: u64) -> Option<u32> {
        let mut agents: Vec<u64> = Vec::new();
        // SAFETY: the callback gets the vector that it expects, and runs before the call returns.
        unsafe { (self.iterate_agents)(collect_agent, (&raw mut agents).cast()) };
        let agent =
            agents.into_iter().find(|agent| self.attribute(*agent, DRIVER_UID).map(u64::from) == Some(gpu_id))?;
        self.attribute(agent, DRIVER_NODE_ID)
    }

    fn attribute(&self, agent: u64, attribute: u32) -> Option<u32> {
        let mut value = 0;
        // SAFETY: the runtime listed the agent, and both attributes that are asked for fit the value.
        let status = unsafe { (self.agent_get_info)(agent, attribute, &mut value) };
        (status == 0).then_some(value)
    }

    /// Returns at once. The call fails only before the runtime has started, when there is no such thread.
    pub(crate) fn run_on_handler_thread(&self, task: Task) {
        // SAFETY: the task is a function, so it lives until exit, and it is safe to call with any data.
        unsafe { (self.async_function)(task, ptr::null_mut()) };
    }

    pub(crate) fn init(&self) -> Result<(), Error> {
        // SAFETY: the function takes nothing, and may be called at any time.
        match unsafe { (self.init)() } {
            0 => Ok(()),
            status => Err(Error::Hsa { status }),
        }
    }
}
