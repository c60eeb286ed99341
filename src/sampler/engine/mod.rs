//! The sampler's state machine: it keeps one session open on just the GPUs that are wanted, and turns their passes.
//!
//! The engine never sleeps and reads only the clock that it is given, so tests can run hours of it at once.

mod give_way;
mod supervise;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use super::recipient::Recipient;
use super::restarts::{Backoff, RestartBudget};
use super::sampled_gpu::{PlanCache, SampledGpu};
use super::stream::Stream;
use super::window_check::WindowCheck;
use super::{Cause, CompiledWatches, Gap, Health, LockFiles, Sink, rotation};
use crate::device::profilers::Scanner;
use crate::device::worker::{Failure, Interrupter};
use crate::device::{Backend, Clock, GpuProblem, ScriptedHolds, Session, Turn};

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
    /// The worker is restarted when it grows past this.
    pub max_worker_bytes: u64,
    /// The cards that holds and jobs keep from being sampled.
    held: BTreeSet<String>,
    /// Lets another thread cut a worker's hang short.
    pub(super) interrupter: Interrupter,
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
    worker: Option<Running>,
    /// Workers that were told to end, and have not.
    stuck: Vec<Running>,
    lock_files: LockFiles,
    restart_budget: RestartBudget,
    backoff: Backoff,
    /// Until then each call goes to the worker alone, so that a crash has one pass to blame.
    isolate_calls_until: Duration,
    health: Health,
}

struct Running {
    session: Box<dyn Session>,
    /// The index and the card of each GPU.
    gpus: BTreeMap<u32, String>,
    opened: Duration,
    next_check: Duration,
}

impl Running {
    fn has_any(&self, cards: &BTreeSet<String>) -> bool {
        self.gpus.values().any(|card| cards.contains(card))
    }
}

impl Engine {
    pub fn new(backend: Arc<dyn Backend>, clock: Clock, lock_files: LockFiles) -> Self {
        Self {
            backend,
            clock,
            max_worker_bytes: u64::MAX,
            held: BTreeSet::new(),
            interrupter: Interrupter::default(),
            scanner: Scanner::default(),
            scripted: ScriptedHolds::default(),
            disturbed: BTreeSet::new(),
            next_scan: None,
            sampled_gpus: BTreeMap::new(),
            idle_checks: BTreeMap::new(),
            plan_cache: PlanCache::default(),
            worker: None,
            lock_files,
            restart_budget: RestartBudget::default(),
            backoff: Backoff::default(),
            stuck: Vec::new(),
            isolate_calls_until: Duration::ZERO,
            health: Health::default(),
        }
    }

    /// Returns the interval that the subscriber gets.
    pub fn subscribe(&mut self, id: u64, subscriber: Subscriber) -> Result<Duration, TooShort> {
        let mut plans = Vec::new();
        for (agent, watch) in &subscriber.gpus {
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

    /// With `flush`, the subscriber first gets a last sample, of the interval so far.
    pub fn unsubscribe(&mut self, id: u64, flush: bool) {
        let now = (self.clock)();
        for sampled in self.sampled_gpus.values_mut() {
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
        // The budget is for restarts. Commands that sample one after another each start afresh.
        if self.sampled_gpus.is_empty() {
            self.restart_budget = RestartBudget::default();
        }
        let (gpus, now) = (self.sampled_gpus.len(), (self.clock)());
        for (index, sampled) in &mut self.sampled_gpus {
            // A GPU that is wanted anew is served by a worker that still has it, unless that was refused its lock.
            if let Some(Running { session, .. }) = &self.worker
                && !session.problems(*index).contains(&GpuProblem::LockTaken)
                && sampled.uses().into_iter().all(|used| session.can_count(*index, used))
            {
                sampled.is_served = true;
            } else {
                sampled.unserve();
            }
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

    /// Whether no worker has the device lock of a held card.
    pub fn has_released_held_cards(&self) -> bool {
        !self.worker.iter().chain(&self.stuck).any(|worker| worker.has_any(&self.held))
    }

    /// Does what is due, and returns when more will be; `None` if there is nothing to do.
    pub fn step(&mut self) -> Option<Duration> {
        self.follow_script();
        self.leave_disturbed_cards((self.clock)());
        self.supervise();
        match self.turn().and_then(|()| self.check_worker()) {
            Ok(()) => {}
            Err(Failure::Interrupted) => self.end_worker(),
            Err(failure) => self.fail(&failure),
        }
        let now = (self.clock)();
        self.leave_disturbed_cards(now);
        let mut next = earliest(self.next_scan, self.scripted.until);
        if let Some(worker) = &self.worker {
            next = earliest(next, Some(worker.next_check));
        }
        if !self.stuck.is_empty() {
            next = earliest(next, Some(now + RETRY));
        }
        let mut sampled_gpus = std::mem::take(&mut self.sampled_gpus);
        for sampled in sampled_gpus.values_mut() {
            next = earliest(next, self.pause_unless_counting(sampled, now));
        }
        self.sampled_gpus = sampled_gpus;
        next
    }

    /// Returns when the GPU next needs a step.
    fn pause_unless_counting(&self, sampled: &mut SampledGpu, now: Duration) -> Option<Duration> {
        if !sampled.is_served {
            return earliest(sampled.pause(self.why_unserved(sampled, now), now), Some(now + RETRY));
        }
        if sampled.open_since().is_none()
            && let Some(failure) = sampled.failure()
        {
            return earliest(sampled.pause(failure, now), Some(sampled.next_turn));
        }
        Some(sampled.next_turn)
    }

    fn turn(&mut self) -> Result<(), Failure> {
        let now = (self.clock)();
        self.give_way(now);
        let mut isolates_calls = now < self.isolate_calls_until;
        let mut turns = Vec::new();
        for (gpu, sampled) in &mut self.sampled_gpus {
            if sampled.is_served && sampled.next_turn <= now {
                isolates_calls |= sampled.has_failures();
                sampled.schedule_next_turn(now);
                turns.push(Turn { gpu: *gpu, next: sampled.choose(now) });
            }
        }
        if !isolates_calls {
            return self.take(&turns);
        }
        for turn in turns {
            self.take_alone(Turn { gpu: turn.gpu, next: None }, now)?;
            self.take_alone(turn, now)?;
        }
        Ok(())
    }

    /// A crash is blamed on the pass that this turn starts or reads.
    fn take_alone(&mut self, turn: Turn, now: Duration) -> Result<(), Failure> {
        let outcome = self.take(std::slice::from_ref(&turn));
        if let Err(failure) = &outcome
            && let Some(sampled) = self.sampled_gpus.get_mut(&turn.gpu)
        {
            sampled.blame_crash(turn.next, &Gap::new(Cause::Failed, failure), now);
        }
        outcome
    }

    fn take(&mut self, turns: &[Turn]) -> Result<(), Failure> {
        if turns.is_empty() {
            return Ok(());
        }
        let Some(Running { session, .. }) = &mut self.worker else { return Ok(()) };
        let before = (self.clock)();
        let answers = session.turn(turns)?;
        self.scan();
        let Some(Running { session, .. }) = &self.worker else { return Ok(()) };
        let now = (self.clock)();
        for (turn, answer) in turns.iter().zip(answers) {
            let Some(sampled) = self.sampled_gpus.get_mut(&turn.gpu) else { continue };
            sampled.close(answer.ended, session.problems(turn.gpu), now);
            if let Some(pass) = &turn.next {
                sampled.opened(pass.clone(), answer.refused, before);
            }
        }
        Ok(())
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
        Health {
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
    fn drop(&mut self) {
        self.end_worker();
    }
}
