//! The life of a tool inside a program: its subscriptions, the runtimes that register, and the ways in which it ends.
//!
//! Where the real SDK would crash or hang at exit, the double aborts and says why.

use std::collections::HashMap;
use std::ffi::{CStr, CString, c_char, c_int, c_void};
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Mutex, Once, OnceLock};
use std::{process, ptr, slice};

use rocpmc_sys::raw::*;

use super::exports::{SDK, run};
use super::log::fatal;
use super::status::{INVALID_ARGUMENT, Status};
use super::{Sdk, dispatch};

unsafe extern "C" {
    safe fn atexit(handler: extern "C" fn()) -> c_int;
}

#[derive(Default)]
pub(super) struct Tool {
    /// With the kinds of table that it is for.
    on_runtime: OnceLock<(rocprofiler_intercept_library_cb_t, u32)>,
    tracers: Mutex<HashMap<rocprofiler_callback_tracing_kind_t, Tracer>>,
    /// With the address of the tool's data.
    finalize: Mutex<Option<(unsafe extern "C" fn(*mut c_void), usize)>>,
    pub has_ended: AtomicBool,
    /// The process in which the runtime started.
    runtime_pid: OnceLock<u32>,
}

/// The double passes no data to callbacks.
struct Tracer {
    context: u64,
    operations: Vec<i32>,
    callback: rocprofiler_callback_tracing_cb_t,
}

impl Tool {
    pub fn at_exit(&self, finalize: Option<unsafe extern "C" fn(*mut c_void)>, tool_data: *mut c_void) {
        *self.finalize.lock().unwrap() = finalize.map(|finalize| (finalize, tool_data.expose_provenance()));
    }
}

impl Sdk {
    pub(super) fn trace<T>(&self, kind: u32, operation: u32, phase: u32, mut payload: T) {
        let (operation, tracers) = (operation as i32, self.tool.tracers.lock().unwrap());
        // The SDK overlooks which operations on code objects were asked for.
        let is_asked = |tracer: &Tracer| {
            kind == ROCPROFILER_CALLBACK_TRACING_CODE_OBJECT || tracer.operations.contains(&operation)
        };
        let is_listening = |tracer: &&Tracer| is_asked(tracer) && self.is_active(tracer.context);
        let Some(callback) = tracers.get(&kind).filter(is_listening).and_then(|tracer| tracer.callback) else { return };
        drop(tracers);
        let payload = (&raw mut payload).cast();
        let record = rocprofiler_callback_tracing_record_t { kind, operation, phase, payload, ..Default::default() };
        // SAFETY: the tool's callback, with a live payload of the type that its kind has.
        unsafe { callback(record, &mut Default::default(), ptr::null_mut()) };
    }

    /// The first config makes an object that the SDK's thread uses, and that dies before the SDK's own exit handler runs.
    pub(super) fn note_config(&self) {
        static FIRST: Once = Once::new();
        extern "C" fn destroy_object() {
            let tool = &SDK.wait().tool;
            if !tool.has_ended.load(Ordering::Acquire) && tool.runtime_pid.get() == Some(&process::id()) {
                fatal!("the tool did not end the SDK in time, whose thread would use a destroyed object");
            }
        }
        if self.tool.runtime_pid.get().is_some() {
            FIRST.call_once(|| _ = atexit(destroy_object));
        }
    }
}

#[unsafe(no_mangle)]
extern "C" fn double_at_intercept_table_registration(
    callback: rocprofiler_intercept_library_cb_t,
    kinds: c_int,
    data: *mut c_void,
) -> Status {
    run("rocprofiler_at_intercept_table_registration", |sdk| {
        if !data.is_null() {
            return Err(INVALID_ARGUMENT);
        }
        sdk.tool.on_runtime.set((callback, kinds as u32)).map_err(|_| INVALID_ARGUMENT)
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn double_configure_callback_tracing_service(
    context: rocprofiler_context_id_t,
    kind: rocprofiler_callback_tracing_kind_t,
    operations: *const i32,
    count: usize,
    callback: rocprofiler_callback_tracing_cb_t,
    data: *mut c_void,
) -> Status {
    run("rocprofiler_configure_callback_tracing_service", |sdk| {
        if operations.is_null() || !data.is_null() {
            return Err(INVALID_ARGUMENT);
        }
        // SAFETY: the caller lends so many operations.
        let operations = unsafe { slice::from_raw_parts(operations, count) }.to_vec();
        sdk.tool.tracers.lock().unwrap().insert(kind, Tracer { context: context.handle, operations, callback });
        Ok(())
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn double_set_api_table(
    name: *const c_char,
    version: u64,
    instance: u64,
    tables: *mut *mut c_void,
    count: u64,
) -> c_int {
    let tool = &SDK.wait().tool;
    // SAFETY: a runtime passes its name and its table, and the tool's callback takes those.
    unsafe {
        let kind = if CStr::from_ptr(name) == c"hsa" { ROCPROFILER_HSA_TABLE } else { ROCPROFILER_HIP_COMPILER_TABLE };
        if kind == ROCPROFILER_HSA_TABLE {
            tool.runtime_pid.get_or_init(process::id);
            dispatch::intercept(&*(*tables).cast());
        }
        if let Some((Some(callback), _)) = tool.on_runtime.get().filter(|(_, kinds)| kinds & kind != 0) {
            callback(kind, version, instance, tables, count, ptr::null_mut());
        }
    }
    0
}

/// Gives the kernel's id, which is new each time.
#[unsafe(no_mangle)]
unsafe extern "C" fn double_load_kernel(name: *const c_char, registers: u32) -> u64 {
    static KERNELS: AtomicU64 = AtomicU64::new(0);
    // SAFETY: the program passes a string.
    let name = CString::new([unsafe { CStr::from_ptr(name) }.to_bytes(), b".kd"].concat()).expect("it has no NUL");
    let kernel_id = KERNELS.fetch_add(1, Ordering::Relaxed) + 1;
    let symbol = rocprofiler_callback_tracing_code_object_kernel_symbol_register_data_t {
        kernel_id,
        kernel_name: name.as_ptr(),
        arch_vgpr_count: registers,
        ..Default::default()
    };
    let (kind, operation) =
        (ROCPROFILER_CALLBACK_TRACING_CODE_OBJECT, ROCPROFILER_CODE_OBJECT_DEVICE_KERNEL_SYMBOL_REGISTER);
    if let Some(sdk) = SDK.get() {
        // The code object comes first, with a payload of its own.
        sdk.trace(kind, operation - 1, ROCPROFILER_CALLBACK_PHASE_LOAD, [u64::MAX; 16]);
        sdk.trace(kind, operation, ROCPROFILER_CALLBACK_PHASE_LOAD, symbol);
    }
    kernel_id
}

#[unsafe(no_mangle)]
extern "C" fn double_roctx(kind: u32, operation: u32, name: *const c_char, id: u64) {
    let first_argument = if name.is_null() { id } else { name.expose_provenance() as u64 };
    for (phase, retval) in [(ROCPROFILER_CALLBACK_PHASE_ENTER, 0), (ROCPROFILER_CALLBACK_PHASE_EXIT, id)] {
        let call = rocprofiler_callback_tracing_marker_api_data_t { size: 0, args: [first_argument, 0], retval };
        SDK.get().inspect(|sdk| sdk.trace(kind, operation, phase, call));
    }
}

/// A tool is given this, to end the SDK early.
pub(super) extern "C" fn finalize_client(_: rocprofiler_client_id_t) {
    double_finalize();
}

#[unsafe(no_mangle)]
extern "C" fn double_finalize() {
    let sdk = SDK.wait();
    if sdk.tool.runtime_pid.get().is_some_and(|pid| *pid != process::id()) {
        fatal!("the SDK would wait for ever for a thread that only the parent has");
    }
    if sdk.tool.has_ended.load(Ordering::Acquire) {
        return;
    }
    sdk.dispatching.check_at_end();
    sdk.tool.has_ended.store(true, Ordering::Release);
    let finalize = sdk.tool.finalize.lock().unwrap().take();
    if let Some((finalize, tool_data)) = finalize {
        // SAFETY: the tool's callback, with its own data.
        unsafe { finalize(ptr::with_exposed_provenance_mut(tool_data)) };
    }
}
