//! A worker that has listed the GPUs, kept for a moment because a plan often follows.
//!
//! Most of a worker's life goes into reading the SDK's definitions, which a second one would do again.

use std::sync::{Arc, Mutex, PoisonError};
use std::thread;
use std::time::Duration;

use super::Worker;

/// After this an idle daemon has no worker again.
const KEPT_FOR: Duration = Duration::from_secs(3);

#[derive(Default)]
pub struct IdleWorker(Arc<Mutex<Option<Worker>>>);

impl IdleWorker {
    pub fn keep(&self, worker: Worker) {
        *self.0.lock().unwrap_or_else(PoisonError::into_inner) = Some(worker);
        let slot = Arc::downgrade(&self.0);
        thread::spawn(move || {
            thread::sleep(KEPT_FOR);
            if let Some(slot) = slot.upgrade() {
                Self(slot).take();
            }
        });
    }

    /// The worker may be dead, since it ends with the thread that started it.
    pub fn take(&self) -> Option<Worker> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner).take()
    }
}
