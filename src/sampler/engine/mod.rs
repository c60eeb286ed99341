//! The sampler's state machine: it keeps a worker on each card that is wanted, and turns the passes of its GPUs.
//!
//! The engine never sleeps and reads only the clock that it is given, so tests can run hours of it at once. It
//! waits for a worker only briefly, so nothing that happens on one card costs another a window.

mod card;
mod give_way;
mod supervise;
mod turns;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use rocpmc_core::catalog::Agent;

use self::card::{Card, Stage};
use super::recipient::Recipient;
use super::sampled_gpu::{PlanCache, SampledGpu};
use super::stream::Stream;
use super::window_check::WindowCheck;
use super::{Cause, CompiledWatches, Gap, Health, LockFiles, Sink, rotation};
use crate::device::profilers::Scanner;
use crate::device::worker::Failure;
use crate::device::{Backend, Clock, GpuProblem, ScriptedHolds, Usage, is_same_gpu};

/// How often to look whether a GPU that cannot be sampled now can.
const RETRY: Duration = Duration::from_millis(100);
/// The wait before asking again for a device lock that a profiler has: the first, and the longest.
const LOCK_BACKOFF: (Duration, Duration) = (Duration::from_secs(1), Duration::from_secs(60));

pub struct Subscriber {
    pub gpus: CompiledWatches,
    pub interval: Duration,
    /// An interval that is too short is lengthened, not refused.
    pub stretch: bool,
    /// Each sample covers all the time since the first began.
    pub cumulative: bool,
    pub sink: Sink,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error(
    "the interval is too short for {passes} passes to take turns, other subscribers' included; the shortest that works is {shortest:?}"
)]
pub struct TooShort {
    pub passes: usize,
    pub shortest: Duration,
}

pub struct Engine {
    backend: Arc<dyn Backend>,
    clock: Clock,
    /// A worker is restarted when it has grown by more bytes than this since it was open.
    pub max_worker_growth: u64,
    /// The cards that holds and jobs keep from being sampled.
    held: BTreeSet<String>,
    scanner: Scanner,
    scripted: ScriptedHolds,
    /// The cards that are left alone for a while, because their windows show a profiler that no scan has found.
    disturbed: BTreeSet<String>,
    /// `None` while no real GPU has a subscriber.
    next_scan: Option<Duration>,
    sampled_gpus: BTreeMap<u32, SampledGpu>,
    /// The checks of the GPUs that have had subscribers, and have none now.
    idle_checks: BTreeMap<u32, WindowCheck>,
    plan_cache: PlanCache,
    /// GPUs that no longer exist, and whose subscribers are still there.
    retired_gpus: Vec<SampledGpu>,
    /// The cards that have or have had subscribers, by name.
    cards: BTreeMap<String, Card>,
    /// When a worker last finished opening.
    last_opened: Duration,
    lock_files: LockFiles,
    /// The workers' processor time in here is that of the workers that have ended.
    health: Health,
}

impl Engine {
    pub fn new(backend: Arc<dyn Backend>, clock: Clock, lock_files: LockFiles) -> Self {
        Self {
            backend,
            clock,
            max_worker_growth: u64::MAX,
            held: BTreeSet::new(),
            scanner: Scanner::default(),
            scripted: ScriptedHolds::default(),
            disturbed: BTreeSet::new(),
            next_scan: None,
            sampled_gpus: BTreeMap::new(),
            idle_checks: BTreeMap::new(),
            plan_cache: PlanCache::default(),
            retired_gpus: Vec::new(),
            cards: BTreeMap::new(),
            last_opened: Duration::ZERO,
            lock_files,
            health: Health::default(),
        }
    }

    /// Returns the interval that the subscriber gets.
    pub fn subscribe(&mut self, id: u64, subscriber: Subscriber) -> Result<Duration, TooShort> {
        let mut plans = Vec::new();
        for (agent, watch) in &subscriber.gpus {
            self.cards.entry(agent.card().into()).or_default();
            self.retire_if_changed(agent);
            let sampled = self.sampled_gpus.entry(agent.index).or_insert_with(|| {
                let window_check = self.idle_checks.remove(&agent.index).unwrap_or_default();
                SampledGpu::new(agent.clone(), watch.catalog.clone(), window_check)
            });
            plans.push(sampled.merged(Some(watch), &mut self.plan_cache));
        }
        let passes = plans.iter().map(|(_, plan)| plan.passes.len()).max().unwrap_or(0);
        let shortest = rotation::shortest_interval(passes, self.sampled_gpus.len());
        let outcome = if subscriber.stretch || subscriber.interval >= shortest {
            Ok(subscriber.interval.max(shortest))
        } else {
            Err(TooShort { passes, shortest })
        };
        let now = (self.clock)();
        for ((agent, watch), plan) in subscriber.gpus.into_iter().zip(plans) {
            if let (Ok(interval), Some(sampled)) = (outcome, self.sampled_gpus.get_mut(&agent.index)) {
                let recipient = Recipient::new(id, subscriber.sink.clone());
                let watch = sampled.shared_watch(watch);
                sampled.streams.push(Stream::new(recipient, agent, watch, interval, subscriber.cumulative, now));
                sampled.adopt(plan);
            }
        }
        self.rearrange();
        outcome
    }

    /// Repartitioning gives an index to another GPU, whose counts the earlier subscribers must not get.
    fn retire_if_changed(&mut self, agent: &Agent) {
        let is_changed = |_: &u32, sampled: &mut SampledGpu| !is_same_gpu(&sampled.agent, agent);
        let retired = self.sampled_gpus.extract_if(agent.index..=agent.index, is_changed).next();
        if let Some((_, mut sampled)) = retired {
            self.end_worker(sampled.agent.card(), (self.clock)());
            sampled.unserve();
            self.retired_gpus.push(sampled);
        }
    }

    /// With `flush`, the subscriber first gets a last sample, of the interval so far.
    pub fn unsubscribe(&mut self, id: u64, flush: bool) {
        let now = (self.clock)();
        for sampled in self.sampled_gpus.values_mut().chain(&mut self.retired_gpus) {
            let Some(stream) = sampled.streams.iter_mut().find(|stream| stream.serves(id)) else { continue };
            stream.remove(id, flush, now);
            sampled.streams.retain(|stream| !stream.recipients.is_empty());
            let plan = sampled.merged(None, &mut self.plan_cache);
            sampled.adopt(plan);
        }
        self.rearrange();
    }

    fn rearrange(&mut self) {
        for (index, unwanted) in self.sampled_gpus.extract_if(.., |_, sampled| sampled.streams.is_empty()) {
            self.idle_checks.insert(index, unwanted.window_check);
        }
        self.retired_gpus.retain(|retired| !retired.streams.is_empty());
        self.match_workers();
        let (gpus, now) = (self.sampled_gpus.len(), (self.clock)());
        for sampled in self.sampled_gpus.values_mut() {
            sampled.pace(gpus, now);
        }
    }

    /// Whether each of a subscriber's GPUs is counting for it, or it has been told why not.
    pub fn is_underway(&self, id: u64) -> bool {
        let is_underway = |sampled: &SampledGpu| {
            sampled
                .streams
                .iter()
                .filter(|stream| stream.serves(id))
                .all(|stream| stream.is_underway(sampled.open_since()))
        };
        self.sampled_gpus.values().all(is_underway)
    }

    /// Whether no worker has the device lock of any of these cards, or `None` while one of theirs is still ending.
    pub fn has_released(&self, cards: &BTreeSet<String>) -> Option<bool> {
        let has_worker_at = |stage| cards.iter().any(|name| self.cards.get(name).and_then(Card::stage) == Some(stage));
        (!has_worker_at(Stage::Ending)).then(|| !has_worker_at(Stage::Stuck))
    }

    /// Does what is due, and returns when more will be; `None` if there is nothing to do.
    pub fn step(&mut self) -> Option<Duration> {
        self.follow_script();
        let now = (self.clock)();
        self.leave_disturbed_cards(now);
        self.supervise(now);
        let now = (self.clock)();
        self.give_way(now);
        self.turn(now);
        let now = (self.clock)();
        self.leave_disturbed_cards(now);

        let mut next = earliest(self.next_scan, self.scripted.until);
        for worker in self.cards.values().filter_map(|card| card.worker.as_ref()) {
            next = earliest(next, worker.next_poll(now));
        }
        for retired in &mut self.retired_gpus {
            next = earliest(next, retired.pause(Gap::new(Cause::Failed, Failure::GpusChanged), now));
        }
        let mut sampled_gpus = std::mem::take(&mut self.sampled_gpus);
        for sampled in sampled_gpus.values_mut() {
            next = earliest(next, self.pause_unless_counting(sampled, now));
        }
        self.sampled_gpus = sampled_gpus;
        next
    }

    /// Returns when the GPU next needs a step, unless it is waiting for its worker's answer.
    fn pause_unless_counting(&self, sampled: &mut SampledGpu, now: Duration) -> Option<Duration> {
        if !sampled.is_served {
            return earliest(sampled.pause(self.why_unserved(sampled, now), now), Some(now + RETRY));
        }
        if self.cards[sampled.agent.card()].worker.iter().any(|worker| !worker.calls.is_empty()) {
            return None;
        }
        if sampled.open_since().is_none()
            && let Some(failure) = sampled.failure()
        {
            return earliest(sampled.pause(failure, now), Some(sampled.next_turn));
        }
        Some(sampled.next_turn)
    }

    /// Starts nothing more on a GPU whose device lock another profiler has.
    fn give_way(&mut self, now: Duration) {
        for sampled in
            self.sampled_gpus.values_mut().filter(|sampled| sampled.problems.contains(&GpuProblem::LockTaken))
        {
            tracing::warn!(gpu = sampled.agent.index, "{}", GpuProblem::LockTaken);
            sampled.backoff.fail(Gap::new(Cause::Held, GpuProblem::LockTaken), now, LOCK_BACKOFF.0, LOCK_BACKOFF.1);
            sampled.unserve();
        }
    }

    pub fn health(&self) -> Health {
        let profilers = self.scanner.profilers().filter(|profiler| !profiler.cards.is_subset(&self.held));
        let workers: Vec<_> = self.cards.values().filter_map(|card| card.worker.as_ref()?.usage).collect();
        Health {
            worker_cpu: self.health.worker_cpu + workers.iter().map(|usage| usage.cpu).sum::<Duration>(),
            worker: workers.iter().copied().reduce(Usage::and),
            workers,
            gpus: self.sampled_gpus.values().map(SampledGpu::health).collect(),
            profilers: profilers.cloned().collect(),
            ..self.health.clone()
        }
    }
}

fn earliest(one: Option<Duration>, other: Option<Duration>) -> Option<Duration> {
    match (one, other) {
        (Some(one), Some(other)) => Some(one.min(other)),
        _ => one.or(other),
    }
}

impl Drop for Engine {
    /// The workers are all told first, so that they stop their counters at the same time.
    fn drop(&mut self) {
        self.end_workers_on(&self.cards.keys().cloned().collect());
    }
}
