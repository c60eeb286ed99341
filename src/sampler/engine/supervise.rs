//! When each card's worker starts and ends. Ending it is the only way to free the device lock and to take its queues
//! off the GPU, and a new one is the only way to add a partition.

use std::collections::BTreeSet;
use std::time::Duration;

use super::Engine;
use super::card::{Card, Stage, Worker};
use crate::device::{GpuProblem, GpuToCount};
use crate::sampler::restarts::RestartBudget;
use crate::sampler::sampled_gpu::SampledGpu;
use crate::sampler::{Cause, Gap};

/// The wait after a worker fails: the first, and the longest.
const WORKER_BACKOFF: (Duration, Duration) = (Duration::from_millis(100), Duration::from_secs(60));
const ISOLATE_CALLS_FOR: Duration = Duration::from_secs(10);
/// How long an open worker waits for those that were started with it. GPUs that begin together give samples of the
/// same times, and share their scans for profilers.
const WAIT_FOR_OTHERS: Duration = Duration::from_secs(1);
const RESTARTING: &str = "the worker is restarting, because the GPUs or counters to sample have changed";
const STUCK: &str = "an earlier worker is stuck in the driver with this GPU's device lock; see `dmesg`";

impl Engine {
    pub(super) fn supervise(&mut self, now: Duration) {
        self.scan_if_due(now);
        let mut to_start = Vec::new();
        let mut locked = BTreeSet::new();
        for name in self.card_names() {
            self.card(&name).reap(now);
            let wanted = self.claim_wanted(&name, now);
            if self.is_outdated(&name, &wanted, now) {
                self.end_worker(&name, now);
            }
            let card = self.card(&name);
            let may_start = card.restart_budget.allows(1, now) && card.backoff.waiting(now).is_none();
            if card.worker.is_none() && !wanted.is_empty() && may_start {
                to_start.push((name.clone(), wanted.clone()));
            }
            if card.worker.is_some() || !wanted.is_empty() {
                locked.insert(name);
            }
        }
        self.lock_files.keep_only(&locked);
        if !to_start.is_empty() {
            // A worker is never started on the result of an old scan.
            self.scan();
        }
        for (name, wanted) in to_start {
            if self.why_held(&name).is_none() {
                self.start_worker(&name, wanted, now);
            }
        }
        self.follow_starts(now);
    }

    pub(super) fn card_names(&self) -> Vec<String> {
        self.cards.keys().cloned().collect()
    }

    pub(super) fn card(&mut self, name: &str) -> &mut Card {
        self.cards.get_mut(name).expect("a card is kept from its first subscriber on")
    }

    pub(super) fn gpus_on<'a>(&'a mut self, card: &'a str) -> impl Iterator<Item = &'a mut SampledGpu> {
        self.sampled_gpus.values_mut().filter(move |sampled| sampled.agent.card() == card)
    }

    /// The card's GPUs that nothing stands in the way of, with its lock file taken.
    fn claim_wanted(&mut self, card: &str, now: Duration) -> BTreeSet<u32> {
        let mut wanted = BTreeSet::new();
        if self.why_held(card).is_some() {
            return wanted;
        }
        for sampled in self.sampled_gpus.values().filter(|sampled| sampled.agent.card() == card) {
            if sampled.backoff.waiting(now).is_none() && (sampled.agent.mock || self.lock_files.take(card)) {
                wanted.insert(sampled.agent.index);
            }
        }
        wanted
    }

    /// Whether the card's worker should end, because it is not needed or another would serve better.
    fn is_outdated(&self, name: &str, wanted: &BTreeSet<u32>, now: Duration) -> bool {
        let Card { worker: Some(worker), restart_budget, .. } = &self.cards[name] else { return false };
        let differs = wanted.iter().any(|gpu| !self.sampled_gpus[gpu].is_served)
            || worker.gpus.iter().any(|gpu| !self.sampled_gpus.contains_key(gpu));
        // One start is kept in reserve, so that sampling resumes at once after the next hold or crash.
        wanted.is_empty() || (worker.stage == Stage::Counting && differs && restart_budget.allows(2, now))
    }

    /// Notes which GPUs their card's worker can serve, after their passes or that worker have changed.
    pub(super) fn match_workers(&mut self) {
        for (index, sampled) in &mut self.sampled_gpus {
            // A GPU that is wanted anew is served by a worker that still has it, unless that was refused its lock.
            let worker = self.cards.get_mut(sampled.agent.card()).and_then(Card::counting);
            if let Some(Worker { session, .. }) = worker
                && !session.problems(*index).contains(&GpuProblem::LockTaken)
                && sampled.uses().into_iter().all(|used| session.can_count(*index, used))
            {
                sampled.is_served = true;
            } else {
                sampled.unserve();
            }
        }
        // The budget is for restarts. Commands that sample one after another each start afresh.
        for (name, card) in &mut self.cards {
            if self.sampled_gpus.values().all(|sampled| sampled.agent.card() != name) {
                card.restart_budget = RestartBudget::default();
            }
        }
    }

    pub(super) fn why_unserved(&self, sampled: &SampledGpu, now: Duration) -> Gap {
        let name = sampled.agent.card();
        let card = &self.cards[name];
        if let Some(gap) = self.why_held(name) {
            return gap;
        }
        if card.stage() == Some(Stage::Stuck) {
            return Gap::new(Cause::Failed, STUCK);
        }
        if let Some(cause) = sampled.backoff.waiting(now).or(card.backoff.waiting(now)) {
            return cause.clone();
        }
        if let Some(cause) = self.lock_files.why_refused(name) {
            return cause;
        }
        // A gap keeps its cause while the worker that will end it is starting, and a failure until then too.
        let is_starting = matches!(card.stage(), Some(Stage::Starting | Stage::Open));
        let earlier = sampled.gap.clone().filter(|gap| is_starting || gap.cause == Cause::Failed);
        earlier.unwrap_or_else(|| Gap::new(Cause::NotScheduled, RESTARTING))
    }

    fn start_worker(&mut self, name: &str, wanted: BTreeSet<u32>, now: Duration) {
        // Between two workers nothing is counted, and the streams must not take that time for counting.
        for sampled in self.gpus_on(name).filter(|sampled| sampled.gap.is_none()) {
            sampled.pause(Gap::new(Cause::NotScheduled, RESTARTING), now);
        }
        self.card(name).restart_budget.spend(now);
        self.health.starts += 1;
        let counted = wanted
            .iter()
            .map(|gpu| &self.sampled_gpus[gpu])
            .map(|sampled| GpuToCount { agent: &sampled.agent, uses: sampled.uses() });
        match self.backend.open(&counted.collect::<Vec<_>>()) {
            Ok(session) => self.card(name).worker = Some(Worker::new(session, wanted, now)),
            Err(error) => self.fail(name, &error, now),
        }
    }

    /// Lets the workers that have opened begin to count.
    fn follow_starts(&mut self, now: Duration) {
        let mut still_starting = BTreeSet::new();
        for name in self.cards_at(Stage::Starting) {
            let Some(worker) = &mut self.card(&name).worker else { continue };
            match worker.session.begin() {
                Ok(true) => {
                    worker.stage = Stage::Open;
                    self.last_opened = now;
                }
                Ok(false) => _ = still_starting.insert(worker.since),
                Err(failure) => self.fail(&name, &failure, now),
            }
        }
        let mut open = self.cards_at(Stage::Open);
        if now < self.last_opened + WAIT_FOR_OTHERS {
            open.retain(|name| self.cards[name].worker.iter().all(|worker| !still_starting.contains(&worker.since)));
        }
        if !open.is_empty() {
            // A start takes long enough for a profiler to have come meanwhile.
            self.scan();
        }
        for name in open {
            self.begin_counting(&name, now);
        }
    }

    fn cards_at(&self, stage: Stage) -> Vec<String> {
        self.cards.iter().filter(|(_, card)| card.stage() == Some(stage)).map(|(name, _)| name.clone()).collect()
    }

    fn begin_counting(&mut self, name: &str, now: Duration) {
        let worker = self.cards.get_mut(name).and_then(|card| card.worker.as_mut());
        let Some(worker) = worker.filter(|worker| !worker.is_dismissed()) else { return };
        tracing::info!(gpus = ?worker.gpus, "sampling");
        (worker.stage, worker.since) = (Stage::Counting, now);
        for (gpu, sampled) in self.sampled_gpus.iter_mut().filter(|(gpu, _)| worker.gpus.contains(gpu)) {
            sampled.is_served = sampled.uses().into_iter().all(|used| worker.session.can_count(*gpu, used));
            sampled.problems = worker.session.problems(*gpu);
            for problem in &sampled.problems {
                tracing::warn!(gpu, "values are withheld: {problem}");
            }
        }
    }

    pub(super) fn end_workers_on(&mut self, cards: &BTreeSet<String>) {
        for name in cards {
            if self.cards.contains_key(name) {
                self.end_worker(name, (self.clock)());
            }
        }
    }

    pub(super) fn end_worker(&mut self, name: &str, now: Duration) {
        self.gpus_on(name).for_each(SampledGpu::unserve);
        let card = self.card(name);
        let Some(worker) = card.worker.as_mut().filter(|worker| !worker.is_dismissed()) else { return };
        (worker.stage, worker.since) = (Stage::Ending, now);
        let cpu = worker.usage.take().unwrap_or_default().cpu;
        card.reap(now);
        self.health.worker_cpu += cpu;
    }

    pub(super) fn fail(&mut self, name: &str, failure: &impl ToString, now: Duration) {
        let cause = Gap::new(Cause::Failed, failure.to_string());
        tracing::error!(card = name, "sampling failed, and will resume: {}", cause.detail);
        self.health.failures += 1;
        self.health.last_failure = Some(cause.detail.clone());
        let card = self.card(name);
        card.isolate_calls_until =
            card.backoff.fail(cause, now, WORKER_BACKOFF.0, WORKER_BACKOFF.1) + ISOLATE_CALLS_FOR;
        self.end_worker(name, now);
    }
}
