//! How a call to the worker fails, and how another thread cuts a slow call short.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant};

/// How long a worker may take to answer or to leave while a hold is waiting for its GPUs.
pub(super) const INTERRUPT_AFTER: Duration = Duration::from_millis(200);

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Failure {
    #[error("cannot start the process that loads rocprofiler-sdk: {0}")]
    Spawn(String),
    #[error("rocprofiler-sdk crashed while {activity} ({status}){crash_message}")]
    Crashed { activity: &'static str, status: String, crash_message: String },
    #[error(
        "rocprofiler-sdk hung for {timeout:?} while {activity}, and was ended; see whether `dmesg` reports a GPU \
         fault, or allow the SDK more time"
    )]
    Hung { activity: &'static str, timeout: Duration },
    /// The worker is not at fault, and may only have been starting.
    #[error("rocprofiler-sdk was busy when a hold needed its GPUs, and was ended")]
    Interrupted,
    /// The worker lives on.
    #[error("{0}")]
    Refused(String),
}

/// Counts the threads that are waiting for a worker to give up its GPUs.
#[derive(Clone, Default)]
pub struct Interrupter(Arc<AtomicUsize>);

impl Interrupter {
    pub fn during<T>(&self, wait: impl FnOnce() -> T) -> T {
        self.0.fetch_add(1, Ordering::Relaxed);
        let outcome = wait();
        self.0.fetch_sub(1, Ordering::Relaxed);
        outcome
    }

    pub(super) fn is_overdue(&self, began: Instant) -> bool {
        self.0.load(Ordering::Relaxed) > 0 && began.elapsed() >= INTERRUPT_AFTER
    }
}
