//! The functions that ROCm calls. No panic leaves them, and whatever fails only turns counting off.
//!
//! This file has those of start-up, in the order in which they come.

mod dispatches;
mod ending;
mod markers;
mod queues;
mod shared;

use std::ffi::{c_char, c_int, c_void};
use std::sync::OnceLock;
use std::{panic, ptr};

use shared::{COUNTING, PROCESS, TASK, catching, tell_failure, while_counting};

use crate::process::Process;
use crate::raw::*;
use crate::sdk::Sdk;
use crate::task::Task;
use crate::{loading, system};

/// rocprofiler-register takes this library for the SDK, since `ROCPROFILER_REGISTER_LIBRARY` names it. Left to itself, it
/// aborts a program whose SDK it cannot find.
///
/// # Safety
/// The arguments are those that a runtime registers with.
#[cfg_attr(shared_library, unsafe(no_mangle))]
pub unsafe extern "C" fn rocprofiler_set_api_table(
    name: *const c_char,
    version: u64,
    instance: u64,
    tables: *mut *mut c_void,
    count: u64,
) -> c_int {
    static SDK: OnceLock<Option<Sdk>> = OnceLock::new();
    let load = || catching(|| loading::load_sdk().map(Sdk::new)).inspect_err(|failure| tell_failure(failure)).ok();
    // SAFETY: the caller vouches for them.
    let outcome =
        SDK.get_or_init(load).as_ref().map(|sdk| unsafe { sdk.set_api_table(name, version, instance, tables, count) });
    // Told of a failure, the HSA runtime goes on as if it had no SDK, while ROCTx would print a line of its own.
    // SAFETY: a runtime's name ends in NUL.
    c_int::from(outcome != Some(Ok(())) && unsafe { system::bytes(name) } == b"hsa")
}

/// The SDK looks for this name in each library that `ROCP_TOOL_LIBRARIES` lists. Null declines.
#[cfg_attr(shared_library, unsafe(no_mangle))]
pub extern "C" fn rocprofiler_configure(
    version: u32,
    _version_text: *const c_char,
    _priority: u32,
    client: *mut rocprofiler_client_id_t,
) -> *mut rocprofiler_tool_configure_result_t {
    // The hook is this library's own. A panic is told as a failure, in one line.
    panic::set_hook(Box::new(|_| {}));
    let configure = || {
        let task = Task::new(version)?;
        TASK.get_or_init(|| task).sdk.on_runtime(Some(on_runtime))
    };
    if let Err(failure) = catching(configure) {
        tell_failure(&failure);
        return ptr::null_mut();
    }
    // It is leaked, since the SDK reads it after this returns.
    Box::into_raw(Box::new(rocprofiler_tool_configure_result_t {
        size: size_of::<rocprofiler_tool_configure_result_t>(),
        initialize: Some(initialize),
        finalize: Some(ending::on_finalize),
        tool_data: client.cast(),
    }))
}

unsafe extern "C" fn initialize(finalize: rocprofiler_client_finalize_t, client: *mut c_void) -> c_int {
    // SAFETY: the SDK keeps the id that it showed `rocprofiler_configure` until the tool is finalised.
    ending::keep_finalizer(
        finalize,
        unsafe { client.cast::<rocprofiler_client_id_t>().as_ref() }.map_or(0, |client| client.handle),
    );
    if let Some(task) = TASK.get()
        && let Err(failure) = catching(|| subscribe(&task.sdk))
    {
        tell_failure(&failure);
    }
    0
}

/// Tracing goes on for the whole run. Counting starts a thread, so it must wait until the program has forked.
fn subscribe(sdk: &Sdk) -> Result<(), String> {
    let (tracing, counting) = (sdk.create_context()?, sdk.create_context()?);
    dispatches::subscribe(sdk, tracing, counting)?;
    markers::subscribe(sdk, tracing)?;
    sdk.set_active(tracing, true)?;
    COUNTING.get_or_init(|| counting);
    Ok(())
}

unsafe extern "C" fn on_runtime(
    kind: rocprofiler_intercept_table_t,
    version: u64,
    _: u64,
    tables: *mut *mut c_void,
    _: u64,
    _: *mut c_void,
) {
    ending::spare_forked_children();
    let (ROCPROFILER_HSA_TABLE, Some(task), Some(counting)) = (kind, shared::task(), COUNTING.get()) else { return };
    let demangle = |symbol: &str| TASK.get().map_or_else(|| symbol.into(), |task| task.sdk.demangle(symbol));
    PROCESS.get_or_init(|| Process::new(task, demangle));
    while_counting(|process| {
        markers::listen_to_older_library();
        // SAFETY: the runtime has one table, which lives as long as it does.
        let unchecked = task
            .unchecked_part(version)
            .or_else(|| unsafe { queues::intercept((*tables).cast(), markers::listen_to_older_library) }.err());
        if let Some(part) = &unchecked {
            task.gate.lock();
            if !task.plan.captures.is_whole_run() {
                process.warn(&format!(
                    "kernels are timed and not counted, since captures are not known to be safe with {part}; give \
                     --allow-unchecked to try them"
                ));
            }
        }
        if task.plan.captures.is_whole_run() {
            task.sdk.set_active(*counting, true)?;
            task.gate.start_counting();
        }
        Ok(())
    });
}
