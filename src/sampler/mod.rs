//! Continuous sampling: passes that rotate, and the subscribers that share them.
//!
//! One thread owns the [`Engine`] and so the worker. That thread never waits for a subscriber or a disk.

mod activity;
mod busy_time;
mod compiled_watch;
mod dropped_windows;
mod engine;
mod estimate;
mod group_sums;
mod health;
mod lock_files;
mod recipe;
mod recipient;
mod repeats;
mod restarts;
mod rotation;
mod running_total;
mod sample;
mod sampled_gpu;
mod scaling;
mod stream;
mod thread;
mod totals;
mod window;
mod window_check;

pub use compiled_watch::{CompiledWatch, CompiledWatches, Label, WatchError, WatchSpec};
pub use engine::{Engine, Subscriber, TooShort};
pub use estimate::Part;
pub(crate) use estimate::{DIVIDES_BY_ZERO, MISSED_ALL_WORK};
pub use health::{GpuHealth, Health};
pub use lock_files::LockFiles;
pub use recipient::Sink;
pub use rocpmc_core::measure::{Cause, Gap};
pub use running_total::RunningTotal;
pub use sample::{Sample, Value};
pub use scaling::Work;
pub use thread::Subscription;
pub(crate) use thread::{Holder, PendingRelease, Sampler};
pub use totals::{Contribution, Totals};

/// A lock whose holder panicked still guards usable data here, and one call's panic must not end the others.
pub(crate) fn lock<T>(mutex: &std::sync::Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
}
