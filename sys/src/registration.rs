//! Registers this process as the SDK's tool, which is its one chance to create contexts.

use std::cell::Cell;
use std::ffi::{c_char, c_int, c_void};
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::{ptr, thread};

use crate::raw::{
    Rocprofiler, rocprofiler_buffer_id_t, rocprofiler_client_finalize_t, rocprofiler_client_id_t,
    rocprofiler_context_id_t, rocprofiler_device_counting_service_cb_t, rocprofiler_tool_configure_result_t,
};
use crate::sdk::{check, require};
use crate::{AgentId, Error, Sdk};

type Contexts = Result<Vec<rocprofiler_context_id_t>, Error>;

// The first callback has no user data, and the SDK ignores the result of the second. Both run on the calling thread.
thread_local! {
    static JOB: Cell<Option<Box<dyn FnOnce() -> Contexts>>> = const { Cell::new(None) };
    static OUTCOME: Cell<Option<thread::Result<Contexts>>> = const { Cell::new(None) };
}

/// A context for each agent, whose starts will call `on_start`. The caller holds `exclusive`.
pub(crate) fn create_contexts(
    sdk: &Sdk,
    agents: &[AgentId],
    on_start: rocprofiler_device_counting_service_cb_t,
) -> Contexts {
    let (raw, agents) = (sdk.raw, agents.to_vec());
    require!(
        raw,
        sdk.library,
        rocprofiler_force_configure,
        rocprofiler_create_context,
        rocprofiler_configure_device_counting_service
    );
    JOB.set(Some(Box::new(move || agents.into_iter().map(|agent| create_context(raw, agent, on_start)).collect())));
    // SAFETY: the callback has the declared type, and is sound whenever it runs.
    let status = unsafe { raw.rocprofiler_force_configure(Some(configure)) };
    JOB.take();
    let outcome = OUTCOME.take().map(|outcome| outcome.unwrap_or_else(|panic| resume_unwind(panic)));
    let function = "rocprofiler_force_configure";
    sdk.check(function, status)?;
    outcome.unwrap_or(Err(Error::CallbackSkipped { function }))
}

fn create_context(
    raw: &Rocprofiler,
    agent: AgentId,
    on_start: rocprofiler_device_counting_service_cb_t,
) -> Result<rocprofiler_context_id_t, Error> {
    let mut context = rocprofiler_context_id_t { handle: 0 };
    // SAFETY: one writable handle.
    check(raw, "rocprofiler_create_context", unsafe { raw.rocprofiler_create_context(&mut context) })?;
    let no_buffer = rocprofiler_buffer_id_t { handle: 0 };
    // SAFETY: the callback is a function, so it lives until exit, and it has no user data.
    let status = unsafe {
        raw.rocprofiler_configure_device_counting_service(context, no_buffer, agent.raw(), on_start, ptr::null_mut())
    };
    check(raw, "rocprofiler_configure_device_counting_service", status).map(|()| context)
}

extern "C" fn configure(
    _version: u32,
    _version_text: *const c_char,
    _priority: u32,
    _client: *mut rocprofiler_client_id_t,
) -> *mut rocprofiler_tool_configure_result_t {
    // Leaked, once, since the SDK reads it after this returns.
    Box::into_raw(Box::new(rocprofiler_tool_configure_result_t {
        size: size_of::<rocprofiler_tool_configure_result_t>(),
        initialize: Some(initialize),
        ..Default::default()
    }))
}

extern "C" fn initialize(_finalize: rocprofiler_client_finalize_t, _tool_data: *mut c_void) -> c_int {
    OUTCOME.set(JOB.take().map(|job| catch_unwind(AssertUnwindSafe(job))));
    0
}
