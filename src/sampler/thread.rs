//! The thread that runs the engine, and the handle by which other threads reach it.

use std::collections::{BTreeMap, BTreeSet};
use std::panic::{self, AssertUnwindSafe};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::sync::{Arc, Mutex};
use std::time::Duration;
use std::{io, thread};

use super::{Engine, Health, Subscriber, TooShort, lock};
use crate::device::monotonic_now;

/// How long a leaving subscriber waits for its last sample. A scheduler's epilog must not wait for a hanging SDK.
const FLUSH_TIMEOUT: Duration = Duration::from_millis(500);
/// Long enough to stop the counters, and short of any service manager's patience.
const STOP_TIMEOUT: Duration = Duration::from_secs(2);

/// Called with the interval once counting has begun, or at once with a refusal.
type OnReady = Box<dyn FnOnce(Result<Duration, TooShort>) + Send>;

enum Command {
    Subscribe(u64, Subscriber, OnReady),
    /// A sender asks for a last sample, and is dropped once that is out.
    Unsubscribe(u64, Option<Sender<()>>),
    /// The reply says whether the cards' device locks are free.
    Hold(Holder, BTreeSet<String>, Sender<bool>),
    LimitMemory(u64),
    Stop(Sender<()>),
}

/// Who keeps cards from being sampled. Each has a set of its own, and need not know the other's.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Holder {
    Processes,
    Jobs,
}

/// The sampler's answer to a change of the held cards.
pub struct PendingRelease {
    answer: Receiver<bool>,
}

impl PendingRelease {
    /// Returns whether the cards' device locks are free, which they are unless a worker is stuck in the driver.
    pub fn wait(self) -> bool {
        self.answer.recv() == Ok(true)
    }
}

pub struct Sampler {
    commands: Sender<Command>,
    health: Arc<Mutex<Health>>,
    last_id: AtomicU64,
}

/// Samples come until this is dropped.
pub struct Subscription {
    id: u64,
    commands: Sender<Command>,
}

impl Subscription {
    /// Ends the subscription with a last sample, of the interval so far.
    pub fn finish(self) {
        let (done, flushed) = mpsc::channel();
        self.commands.send(Command::Unsubscribe(self.id, Some(done))).ok();
        flushed.recv_timeout(FLUSH_TIMEOUT).ok();
    }
}

impl Drop for Subscription {
    fn drop(&mut self) {
        self.commands.send(Command::Unsubscribe(self.id, None)).ok();
    }
}

impl Sampler {
    pub fn spawn(engine: Engine) -> io::Result<Self> {
        let (commands, received) = mpsc::channel();
        let health = Arc::<Mutex<Health>>::default();
        let published = health.clone();
        thread::Builder::new().name("sampler".into()).spawn(move || {
            // A daemon that answers but can no longer sample or yield a GPU is worse than one that is restarted.
            if panic::catch_unwind(AssertUnwindSafe(|| run(engine, &received, &published))).is_err() {
                std::process::abort();
            }
        })?;
        Ok(Self { commands, health, last_id: AtomicU64::new(0) })
    }

    pub fn subscribe(
        &self,
        subscriber: Subscriber,
        on_ready: impl FnOnce(Result<Duration, TooShort>) + Send + 'static,
    ) -> Subscription {
        let id = self.last_id.fetch_add(1, Ordering::Relaxed);
        self.commands.send(Command::Subscribe(id, subscriber, Box::new(on_ready))).ok();
        Subscription { id, commands: self.commands.clone() }
    }

    /// Replaces the cards that `holder` has.
    pub fn hold(&self, holder: Holder, cards: BTreeSet<String>) -> PendingRelease {
        let (reply, answer) = mpsc::channel();
        self.commands.send(Command::Hold(holder, cards, reply)).ok();
        PendingRelease { answer }
    }

    pub fn limit_memory(&self, bytes: u64) {
        self.commands.send(Command::LimitMemory(bytes)).ok();
    }

    pub fn health(&self) -> Health {
        lock(&self.health).clone()
    }

    /// Ends the workers and every stream, for good.
    pub fn stop(&self) {
        let (done, stopped) = mpsc::channel();
        self.commands.send(Command::Stop(done)).ok();
        stopped.recv_timeout(STOP_TIMEOUT).ok();
    }
}

fn run(mut engine: Engine, commands: &Receiver<Command>, health: &Mutex<Health>) {
    let mut starting: Vec<(u64, Duration, OnReady)> = Vec::new();
    let mut releasing: Vec<(BTreeSet<String>, Sender<bool>)> = Vec::new();
    let mut due: Option<Duration> = None;
    let mut held = BTreeMap::new();
    loop {
        let mut next = match commands.recv_timeout(due.map_or(Duration::MAX, |due| due.saturating_sub(monotonic_now())))
        {
            Err(RecvTimeoutError::Disconnected) => return,
            received => received.ok(),
        };
        while let Some(command) = next {
            match command {
                Command::Subscribe(id, subscriber, on_ready) => match engine.subscribe(id, subscriber) {
                    Ok(interval) => starting.push((id, interval, on_ready)),
                    refused => on_ready(refused),
                },
                Command::Unsubscribe(id, done) => engine.unsubscribe(id, done.is_some()),
                Command::Hold(holder, cards, reply) => {
                    held.insert(holder, cards.clone());
                    engine.hold(held.values().flatten().cloned().collect());
                    releasing.push((cards, reply));
                }
                Command::LimitMemory(bytes) => engine.max_worker_growth = bytes,
                Command::Stop(_done) => return drop(engine),
            }
            // A flood of commands must not keep the passes from turning.
            if due.is_some_and(|due| monotonic_now() >= due) {
                break;
            }
            next = commands.try_recv().ok();
        }
        due = engine.step();
        *lock(health) = engine.health();
        releasing.retain(|(cards, reply)| engine.has_released(cards).map(|is_free| reply.send(is_free)).is_none());
        for (_, interval, on_ready) in starting.extract_if(.., |(id, ..)| engine.is_underway(*id)) {
            on_ready(Ok(interval));
        }
    }
}
