//! One physical GPU, with the worker that samples it or its partitions.

use std::collections::{BTreeSet, VecDeque};
use std::time::Duration;

use crate::device::worker::{DEATH_TIMEOUT, Failure};
use crate::device::{Session, Turn, TurnResult, Usage};
use crate::sampler::restarts::{Backoff, RestartBudget};

/// The wait before looking again for a worker's answer or death: the shortest, and the longest.
const POLL: (Duration, Duration) = (Duration::from_millis(1), Duration::from_millis(25));

#[derive(Default)]
pub struct Card {
    /// A card has one device lock, so its next worker starts only after this one is dead.
    pub worker: Option<Worker>,
    pub restart_budget: RestartBudget,
    pub backoff: Backoff,
    /// Until then each call goes to the worker alone, so that a crash has one pass to blame.
    pub isolate_calls_until: Duration,
}

pub struct Worker {
    pub session: Box<dyn Session>,
    pub gpus: BTreeSet<u32>,
    pub stage: Stage,
    /// When the stage began.
    pub since: Duration,
    /// The calls to make, in order.
    pub calls: VecDeque<Call>,
    /// The cost of the worker, as of its last answer.
    pub usage: Option<Usage>,
    /// The worker's size once it was open. The runtime makes a GPU's second queue only with its first pass.
    open_bytes: u64,
    unused_gpus: BTreeSet<u32>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Stage {
    Starting,
    /// The worker has its device locks, and waits briefly for those that were started with it.
    Open,
    Counting,
    Ending,
    /// The worker has outlived a kill, as it can inside the driver.
    Stuck,
}

pub struct Call {
    pub turns: Vec<Turn>,
    /// A crash in this call is the fault of the pass that it starts or reads.
    pub is_isolated: bool,
    pub sent: Option<Duration>,
}

impl Card {
    pub fn stage(&self) -> Option<Stage> {
        self.worker.as_ref().map(|worker| worker.stage)
    }

    pub fn counting(&mut self) -> Option<&mut Worker> {
        self.worker.as_mut().filter(|worker| worker.stage == Stage::Counting)
    }

    /// Forgets a worker that was told to end, if it is dead by now.
    pub fn reap(&mut self, now: Duration) {
        let Some(worker) = self.worker.as_mut().filter(|worker| worker.is_dismissed()) else { return };
        if worker.session.end() {
            self.worker = None;
        } else if worker.stage == Stage::Ending && now >= worker.since + DEATH_TIMEOUT {
            tracing::error!(gpus = ?worker.gpus, "the worker is stuck in the driver and cannot be killed; see `dmesg`");
            worker.stage = Stage::Stuck;
        }
    }
}

impl Worker {
    pub fn new(session: Box<dyn Session>, gpus: BTreeSet<u32>, now: Duration) -> Self {
        let (stage, calls, unused_gpus) = (Stage::Starting, VecDeque::new(), gpus.clone());
        Self { session, gpus, stage, since: now, calls, usage: None, open_bytes: 0, unused_gpus }
    }

    pub fn is_dismissed(&self) -> bool {
        matches!(self.stage, Stage::Ending | Stage::Stuck)
    }

    /// When to look again for what is awaited of the worker, if anything is. The wait grows with the time so far.
    pub fn next_poll(&self, now: Duration) -> Option<Duration> {
        let since = match self.stage {
            Stage::Counting => self.calls.front()?.sent.unwrap_or(now),
            _ => self.since,
        };
        Some(now + (now.saturating_sub(since) / 8).clamp(POLL.0, POLL.1))
    }

    /// Sends the next call and waits up to `patience` for it, or looks without waiting at one that was sent before.
    pub fn advance(&mut self, patience: Duration, now: Duration) -> Result<Option<(Call, Vec<TurnResult>)>, Failure> {
        let Some(call) = self.calls.front_mut() else { return Ok(None) };
        let patience = if call.sent.is_none() { patience } else { Duration::ZERO };
        call.sent.get_or_insert(now);
        let Some(results) = self.session.turn(&call.turns, patience)? else { return Ok(None) };
        self.usage = self.session.usage();
        for turn in call.turns.iter().filter(|turn| turn.next.is_some()) {
            if self.unused_gpus.remove(&turn.gpu) {
                self.open_bytes = self.usage.unwrap_or_default().resident_bytes;
            }
        }
        Ok(self.calls.pop_front().map(|call| (call, results)))
    }

    /// The bytes that the worker has gained since it was open.
    pub fn growth(&self) -> u64 {
        let has_counted = self.unused_gpus.len() < self.gpus.len();
        self.usage.filter(|_| has_counted).map_or(0, |usage| usage.resident_bytes.saturating_sub(self.open_bytes))
    }
}
