//! What all hooks share, and the guards that keep a failure in one of them from reaching the program.

use std::cell::Cell;
use std::panic::{self, AssertUnwindSafe};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering};

use crate::process::Process;
use crate::raw::rocprofiler_context_id_t;
use crate::system;
use crate::task::Task;

pub static TASK: OnceLock<Task> = OnceLock::new();
/// The context that counts. It is set once all of the SDK's services are.
pub static COUNTING: OnceLock<rocprofiler_context_id_t> = OnceLock::new();
/// Set when the HSA runtime starts, which for Python's workers is after they have forked.
pub static PROCESS: OnceLock<Process> = OnceLock::new();
/// This process forked from one whose runtime had started. It cannot use a GPU, and lacks the parent's threads.
pub static IS_FORKED_LATE: AtomicBool = AtomicBool::new(false);

thread_local! {
    static IS_IN_HOOK: Cell<bool> = const { Cell::new(false) };
}

/// Marks work that may hold a lock, for the sake of a signal handler that interrupts it and calls `exit`.
pub fn in_hook(work: impl FnOnce()) {
    let was_in_hook = IS_IN_HOOK.replace(true);
    work();
    IS_IN_HOOK.set(was_in_hook);
}

pub fn is_in_hook() -> bool {
    IS_IN_HOOK.get()
}

pub fn task() -> Option<&'static Task> {
    TASK.get().filter(|_| !IS_FORKED_LATE.load(Ordering::Relaxed))
}

pub fn process() -> Option<&'static Process> {
    task().and(PROCESS.get())
}

pub fn tell_failure(failure: &str) {
    system::tell(&format!("counting is off in process {}, which runs on: {failure}", std::process::id()));
}

pub fn catching<T>(work: impl FnOnce() -> Result<T, String>) -> Result<T, String> {
    panic::catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|panic| {
        let message = panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref::<&str>().copied());
        Err(format!("a bug in rocpmc: {}", message.unwrap_or_default()))
    })
}

/// Does `work` unless counting has ended, and ends it if that fails.
pub fn while_counting(work: impl FnOnce(&'static Process) -> Result<(), String>) {
    in_hook(|| {
        if let Some(process) = process()
            && !process.has_ended()
            && let Err(failure) = catching(|| work(process))
        {
            process.fail(&failure);
        }
    });
}
