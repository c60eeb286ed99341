//! Continuous sampling: passes that rotate, the subscribers that share them, and the holds and jobs on a GPU.
//!
//! One thread owns the [`Engine`] and so the worker. It never waits for a subscriber or a disk.

mod claims;
mod collector;
mod engine;
pub mod holds;
pub mod jobs;
pub mod monitor;
mod probe;
pub mod process;
mod recipe;
mod restarts;
mod rotation;
mod sample;
mod sampler;
mod station;
pub mod store;
mod stream;
mod tally;

pub use claims::Claims;
pub use collector::{Collector, Error, JobStart, Settings};
pub use engine::{Engine, GpuHealth, Health, Sink, Subscriber, TooShort};
pub use probe::{Probe, Probes, Unwatchable, Wanted};
pub use sample::{Gap, Label, Part, Sample, Status, Value};
pub use sampler::Subscription;

/// A lock whose holder panicked still guards usable data here, and one call's panic must not end the others.
fn lock<T>(mutex: &std::sync::Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
}
