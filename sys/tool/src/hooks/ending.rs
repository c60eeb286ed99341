//! The ways in which a process ends: by `exit`, by a signal, or as a child of `fork`.

use std::ffi::{c_int, c_void};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Once, OnceLock};
use std::time::Duration;
use std::{ptr, thread};

use super::queues;
use super::shared::{self, IS_FORKED_LATE, PROCESS, catching};
use crate::raw::{rocprofiler_client_finalize_t, rocprofiler_client_id_t};
use crate::system;

/// An SDK that has ended never lets a serialised kernel run, so `exit` waits for them while one finishes this often.
const PATIENCE_AT_EXIT: Duration = Duration::from_secs(30);

/// The function that ends the SDK, and the handle by which it knows this tool.
static FINALIZE: OnceLock<(rocprofiler_client_finalize_t, u32)> = OnceLock::new();

pub fn keep_finalizer(finalize: rocprofiler_client_finalize_t, handle: u32) {
    FINALIZE.get_or_init(|| (finalize, handle));
}

/// To be called when the first runtime has registered. That is just after the SDK has registered its last exit handler,
/// and before the program has registered most of its own.
pub fn spare_forked_children() {
    static FIRST: Once = Once::new();
    FIRST.call_once(|| {
        system::pthread_atfork(None, None, Some(after_fork));
        system::on_exit(before_the_sdk_ends, 0);
    });
}

extern "C" fn after_fork() {
    IS_FORKED_LATE.store(PROCESS.get().is_some(), Ordering::Relaxed);
}

/// In such a child, the SDK's handler would wait for ever for a thread that only the parent has.
extern "C" fn before_the_sdk_ends(status: c_int, _: usize) {
    if IS_FORKED_LATE.load(Ordering::Relaxed) {
        system::exit_without_handlers(status);
    }
}

/// The SDK's own exit handler comes too late: its threads use objects that it made after registering that, which are
/// destroyed by then. So this is called whenever it may have made more.
pub fn finish_first_at_exit() {
    system::on_exit(at_exit, 0);
}

extern "C" fn at_exit(status: c_int, _: usize) {
    static HAS_RUN: AtomicBool = AtomicBool::new(false);
    let (Some(task), Some(process), Some(&(Some(finalize), handle))) =
        (shared::task(), shared::process(), FINALIZE.get())
    else {
        return;
    };
    if HAS_RUN.swap(true, Ordering::AcqRel) {
        return;
    }
    let end_at_once = |reason: &str| {
        process.finish_on_signal();
        system::tell(&format!("process {} ends without its remaining exit handlers: {reason}", std::process::id()));
        system::exit_without_handlers(status)
    };
    // This thread may hold any lock, of the SDK or of ours.
    if shared::is_in_hook() {
        end_at_once("a signal handler called exit in the middle of a launch");
    }
    let client = rocprofiler_client_id_t { size: size_of::<rocprofiler_client_id_t>(), name: ptr::null(), handle };
    let patience = if queues::is_handler_thread() { Duration::ZERO } else { PATIENCE_AT_EXIT };
    task.gate.close_around(patience, |has_waiting_kernels| {
        if has_waiting_kernels {
            end_at_once("they might wait for ever for kernels that are still queued");
        }
        // SAFETY: the SDK gave this function for this id, and ignores a second call.
        unsafe { finalize(client) }
    });
    // Alone, the program would have died of the signal that another thread is handling.
    while process.is_signalled() {
        thread::park();
    }
}

pub extern "C" fn on_finalize(_tool_data: *mut c_void) {
    catching(|| Ok(shared::process().inspect(|process| process.finish()))).ok();
}

/// A server is ended by a signal, which would take its last dispatches with it.
pub fn finish_on_signals() {
    system::catch_ending_signals(on_signal);
}

extern "C" fn on_signal(signal: c_int) {
    // A handler that the program has installed since may pass the signal on to this one, and mean to survive it.
    if system::handler_of(signal) == on_signal as system::SignalHandler as usize {
        shared::process().inspect(|process| process.finish_on_signal());
        system::raise_with_default_action(signal);
    }
}
