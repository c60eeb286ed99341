//! Blocking work, in turn on one thread for as long as it is quick. A thread for each call costs as much as a small
//! plan, in wake-ups and cold caches.

use std::collections::VecDeque;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use tokio::sync::oneshot;

/// A job that has waited this long leaves the thread to the one that it runs, and gives the queue another.
const PATIENCE: Duration = Duration::from_millis(2);

struct Queue {
    jobs: VecDeque<Box<dyn FnOnce() + Send>>,
    /// How many jobs have ever begun.
    begun: usize,
    /// How many threads have ever had the queue. Only the last may take from it.
    threads: usize,
    has_thread: bool,
}

fn queue() -> MutexGuard<'static, Queue> {
    static QUEUE: Mutex<Queue> = Mutex::new(Queue { jobs: VecDeque::new(), begun: 0, threads: 0, has_thread: false });
    QUEUE.lock().unwrap_or_else(PoisonError::into_inner)
}

/// `None` if `work` panics.
pub async fn run<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> Option<T> {
    let (sender, mut outcome) = oneshot::channel();
    let place = queue().push(Box::new(move || drop(sender.send(catch_unwind(AssertUnwindSafe(work)).ok()))));
    loop {
        if let Ok(outcome) = tokio::time::timeout(PATIENCE, &mut outcome).await {
            return outcome.ok().flatten();
        }
        if !queue().hurry(place) {
            return outcome.await.ok().flatten();
        }
    }
}

impl Queue {
    /// Returns how many jobs begin before this one.
    fn push(&mut self, job: Box<dyn FnOnce() + Send>) -> usize {
        self.jobs.push_back(job);
        if !self.has_thread {
            self.replace_thread();
        }
        self.begun + self.jobs.len() - 1
    }

    /// False if the job at `place` has begun.
    fn hurry(&mut self, place: usize) -> bool {
        let is_waiting = self.begun <= place;
        if is_waiting {
            self.replace_thread();
        }
        is_waiting
    }

    fn replace_thread(&mut self) {
        (self.threads, self.has_thread) = (self.threads + 1, true);
        let this = self.threads;
        let next = move || {
            let mut queue = Some(queue()).filter(|queue| queue.threads == this)?;
            queue.has_thread = !queue.jobs.is_empty();
            queue.jobs.pop_front().inspect(|_| queue.begun += 1)
        };
        tokio::task::spawn_blocking(move || std::iter::from_fn(next).for_each(|job| job()));
    }
}

#[cfg(test)]
mod tests {
    use std::sync::{Arc, Barrier};

    use super::*;

    #[tokio::test]
    async fn jobs_that_wait_for_each_other_all_get_a_thread() {
        let barrier = Arc::new(Barrier::new(20));
        let meet = |barrier: Arc<Barrier>| run(move || barrier.wait().is_leader());
        let jobs: tokio::task::JoinSet<_> = std::iter::repeat_n(barrier, 20).map(meet).collect();
        assert_eq!(jobs.join_all().await.into_iter().filter(|is_leader| is_leader.unwrap()).count(), 1);
    }

    #[tokio::test]
    async fn a_panic_fails_only_its_own_job() {
        assert_eq!(tokio::join!(run(|| panic!("a bug")), run(|| 7)), (None::<()>, Some(7)));
    }
}
