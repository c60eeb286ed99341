//! The program's ROCTx calls, through the SDK's library or through the older one that PyTorch uses, and the calls
//! of rocpmc's Python package, which needs neither.

use std::ffi::{c_char, c_int, c_void};
use std::ptr;
use std::sync::atomic::{AtomicBool, Ordering};

use super::shared::{self, catching};
use crate::ranges;
use crate::raw::*;
use crate::schedule::OPEN_CAPTURES;
use crate::sdk::Sdk;
use crate::system::{self, Library};

const PUSH: u32 = ROCPROFILER_MARKER_CORE_API_ID_roctxRangePushA;
const POP: u32 = ROCPROFILER_MARKER_CORE_API_ID_roctxRangePop;
const START: u32 = ROCPROFILER_MARKER_CORE_API_ID_roctxRangeStartA;
const STOP: u32 = ROCPROFILER_MARKER_CORE_API_ID_roctxRangeStop;
const PAUSE: u32 = ROCPROFILER_MARKER_CONTROL_API_ID_roctxProfilerPause;
const RESUME: u32 = ROCPROFILER_MARKER_CONTROL_API_ID_roctxProfilerResume;
const OLDER_LIBRARY: &str = "libroctx64";

pub fn subscribe(sdk: &Sdk, tracing: rocprofiler_context_id_t) -> Result<(), String> {
    listen_to_older_library();
    sdk.trace(tracing, ROCPROFILER_CALLBACK_TRACING_MARKER_CORE_API, &[PUSH, POP, START, STOP], Some(on_range))?;
    sdk.trace(tracing, ROCPROFILER_CALLBACK_TRACING_MARKER_CONTROL_API, &[PAUSE, RESUME], Some(on_control))
}

/// The SDK never hears of that library's calls, but the library takes a listener of its own. Preloading a replacement,
/// as rocprofv3 does, would reach every process, and would bring a second ROCm into a wheel's.
pub fn listen_to_older_library() {
    static IS_LISTENING: AtomicBool = AtomicBool::new(false);
    if !IS_LISTENING.load(Ordering::Relaxed)
        && let Some((library, _)) = Library::find(OLDER_LIBRARY)
        // SAFETY: the header has that function's type.
        && let Some(register) = unsafe { library.function::<rocpmc_roctx_register_t>("roctxRegisterTracerCallback") }
    {
        IS_LISTENING.store(true, Ordering::Relaxed);
        // SAFETY: it only stores the function.
        unsafe { register(Some(on_older_call)) };
    }
}

unsafe extern "C" fn on_older_call(_domain: u32, operation: u32, call: *mut c_void) -> c_int {
    // SAFETY: the library passes such a struct, whose message is set for the operations that read it.
    unsafe {
        let call = &*call.cast::<rocpmc_roctx_call_t>();
        follow(operation, call.message, call.id);
    }
    0
}

unsafe extern "C" fn on_range(
    record: rocprofiler_callback_tracing_record_t,
    _: *mut rocprofiler_user_data_t,
    _: *mut c_void,
) {
    // SAFETY: that is the payload of this kind, and it lives until the callback returns.
    let call = unsafe { record.payload.cast::<rocprofiler_callback_tracing_marker_api_data_t>().as_ref() };
    // A started range has its id only afterwards.
    if let Some(call) = call.filter(|_| record.phase == ROCPROFILER_CALLBACK_PHASE_EXIT) {
        let operation = record.operation as u32;
        let id = if operation == START { call.retval } else { call.args[0] };
        // SAFETY: the first argument is the name for the operations that read it.
        unsafe { follow(operation, ptr::with_exposed_provenance(call.args[0] as usize), id) };
    }
}

/// # Safety
/// For a push or a start, `name` is null or ends in NUL.
unsafe fn follow(operation: u32, name: *const c_char, id: u64) {
    let Some(task) = shared::task() else { return };
    // SAFETY: the caller vouches for it.
    let (schedule, name) = (&task.gate.schedule, || unsafe { system::bytes(name) });
    let follow = || {
        match operation {
            PUSH => ranges::push(Some(schedule), name()),
            POP => ranges::pop(),
            START => ranges::start(schedule, name(), id),
            STOP => ranges::stop(schedule, id),
            _ => {}
        }
        Ok(())
    };
    catching(follow).ok();
}

extern "C" fn on_control(
    record: rocprofiler_callback_tracing_record_t,
    _: *mut rocprofiler_user_data_t,
    _: *mut c_void,
) {
    if let Some(task) = shared::task() {
        task.gate.schedule.set_paused(record.operation as u32 == PAUSE);
    }
}

/// # Safety
/// `name` ends in NUL.
#[unsafe(no_mangle)]
unsafe extern "C" fn rocpmc_push_range(name: *const c_char) {
    // SAFETY: the caller vouches for it.
    ranges::push(shared::task().map(|task| &task.gate.schedule), unsafe { system::bytes(name) });
}

#[unsafe(no_mangle)]
extern "C" fn rocpmc_pop_range() {
    ranges::pop();
}

#[unsafe(no_mangle)]
extern "C" fn rocpmc_begin_capture() {
    OPEN_CAPTURES.fetch_add(1, Ordering::Relaxed);
}

#[unsafe(no_mangle)]
extern "C" fn rocpmc_end_capture() {
    OPEN_CAPTURES.fetch_sub(1, Ordering::Relaxed);
}
