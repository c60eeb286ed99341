//! One sampled GPU: its subscribers' streams, its rotation, and the passes that have been set aside.

use std::cmp::Reverse;
use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;
use std::time::Duration;

use indexmap::IndexMap;
use rocpmc_core::catalog::{Agent, Catalog, Register};
use rocpmc_core::request::Item;

use super::busy_time::LONGEST_PROBE;
use super::recipe::Groups;
use super::restarts::Backoff;
use super::rotation::{self, Order, Plan};
use super::stream::Stream;
use super::window::ClosedWindow;
use super::window_check::WindowCheck;
use super::{Cause, CompiledWatch, Gap, GpuHealth};
use crate::device::{GpuProblem, PassRegisters, Window};

/// A pass that fails once is tried in its next turn. Further failures make it wait between these two times.
const PASS_BACKOFF: (Duration, Duration) = (Duration::from_secs(1), Duration::from_secs(300));

pub struct SampledGpu {
    pub agent: Arc<Agent>,
    pub streams: Vec<Stream>,
    pub window: Duration,
    pub next_turn: Duration,
    /// The worker can count all its passes.
    pub is_served: bool,
    /// Keeps the whole GPU out of the worker for a while.
    pub backoff: Backoff,
    pub gap: Option<Gap>,
    pub problems: Vec<GpuProblem>,
    pub window_check: WindowCheck,
    catalog: Arc<Catalog>,
    groups: Groups,
    plan: Plan,
    order: Order,
    /// The origin of the grid on which windows end. The next turn sets it if there is none.
    origin: Option<Duration>,
    open: Option<Open>,
    /// The next window is cut short to see the clock, and its pass then has the rest of its turn.
    is_probing: bool,
    failing: HashMap<PassRegisters, Backoff>,
}

/// The pass whose turn it is.
struct Open {
    pass: PassRegisters,
    since: Duration,
    /// Why the pass did not start. Its turn then counts nothing.
    failure: Option<Gap>,
    begins_rotation: bool,
    ends_rotation: bool,
}

/// The last plan made. A subscriber's GPUs are mostly alike, so it serves them all.
#[derive(Default)]
pub struct PlanCache(Option<(Arc<Catalog>, Groups, Plan)>);

impl PlanCache {
    fn plan(&mut self, catalog: &Arc<Catalog>, groups: &Groups) -> Plan {
        if let Some((planned_for, planned, plan)) = &self.0
            && Arc::ptr_eq(planned_for, catalog)
            && planned.keys().eq(groups.keys())
        {
            return plan.clone();
        }
        let plan = rotation::plan(catalog, groups);
        self.0 = Some((catalog.clone(), groups.clone(), plan.clone()));
        plan
    }
}

impl SampledGpu {
    pub fn new(agent: Arc<Agent>, catalog: Arc<Catalog>, window_check: WindowCheck) -> Self {
        let order = Order::new(agent.index.into());
        Self {
            agent,
            catalog,
            order,
            origin: None,
            window_check,
            streams: Vec::new(),
            plan: Plan::default(),
            window: Duration::ZERO,
            next_turn: Duration::MAX,
            is_served: false,
            backoff: Backoff::default(),
            gap: None,
            problems: Vec::new(),
            groups: Groups::new(),
            open: None,
            is_probing: false,
            failing: HashMap::new(),
        }
    }

    /// What the streams need, with one more watch if given, and the plan for that. The more values read a group, the
    /// more wanted it is.
    pub fn merged(&self, more: Option<&CompiledWatch>, plan_cache: &mut PlanCache) -> (Groups, Plan) {
        let mut readers: IndexMap<&Vec<Register>, (usize, &Vec<Item>)> = IndexMap::new();
        for watch in self.streams.iter().map(|stream| &*stream.watch).chain(more) {
            for (registers, items) in watch.groups_read_on(self.agent.index).map(|group| &watch.groups[group]) {
                readers.entry(registers).or_insert((0, items)).0 += 1;
            }
        }
        readers.sort_by_key(|_, (count, _)| Reverse(*count));
        let groups: Groups =
            readers.into_iter().map(|(registers, (_, items))| (registers.clone(), items.clone())).collect();
        let plan = if groups == self.groups { self.plan.clone() } else { plan_cache.plan(&self.catalog, &groups) };
        (groups, plan)
    }

    pub fn adopt(&mut self, (groups, plan): (Groups, Plan)) {
        self.groups = groups;
        self.set_passes(plan.passes);
        self.plan.without_repeats = plan.without_repeats;
    }

    fn set_passes(&mut self, passes: Vec<PassRegisters>) {
        if passes != self.plan.passes {
            self.order.begin(Vec::new());
            self.failing.retain(|pass, _| passes.contains(pass));
            self.plan.passes = passes;
        }
    }

    /// Fits the windows to the most frequent subscriber, while `gpus` are being sampled.
    pub fn pace(&mut self, gpus: usize, now: Duration) {
        let Some(interval) = self.streams.iter().map(|stream| stream.interval).min() else { return };
        let window = rotation::window(&self.catalog, &self.plan.passes, interval, gpus);
        if window != self.window || self.open.is_none() {
            self.origin = None;
            self.next_turn = self.next_turn.min(now);
        }
        self.window = window;
    }

    pub fn schedule_next_turn(&mut self, now: Duration) {
        let origin = *self.origin.get_or_insert(now);
        // The result of a probe is not known yet when the window after it is scheduled.
        let may_probe = !self.is_probing && self.window > LONGEST_PROBE;
        let probe = self.window_check.busy_timer.due_probe(now).filter(|_| may_probe);
        self.is_probing = probe.is_some();
        self.next_turn = probe.map_or(rotation::end_of_window(now, self.window, origin), |length| now + length);
    }

    /// An existing watch of this GPU that gives the same samples as `watch`, or else `watch` itself.
    pub fn shared_watch(&self, watch: Arc<CompiledWatch>) -> Arc<CompiledWatch> {
        let same = self.streams.iter().find(|stream| stream.watch.gives_same_as(&watch));
        same.map_or(watch, |stream| stream.watch.clone())
    }

    /// Joins the streams that give the same samples from now on, so that each sample is worked out once. The newest is
    /// kept, since the errors of an older one reveal work from before the newer subscriber came.
    fn join_streams(&mut self) {
        let mut newest_of_kind = HashMap::new();
        for position in (0..self.streams.len()).rev() {
            let stream = &self.streams[position];
            if stream.is_between_samples() {
                let newest = *newest_of_kind.entry((Arc::as_ptr(&stream.watch), stream.interval)).or_insert(position);
                if newest != position {
                    let recipients = std::mem::take(&mut self.streams[position].recipients);
                    self.streams[newest].recipients.extend(recipients);
                }
            }
        }
        self.streams.retain(|stream| !stream.recipients.is_empty());
    }

    pub fn health(&self) -> GpuHealth {
        let mut problems = self.problems.clone();
        let mut gap = self.gap.clone();
        if gap.is_none()
            && let Some(why) = &self.window_check.dropped.failure
        {
            gap = Some(why.clone());
            problems.push(GpuProblem::WindowsDropped(why.detail.clone()));
        }
        if self.window_check.suspects_profiler() {
            problems.push(GpuProblem::ProfilerSuspected);
        }
        GpuHealth {
            agent: self.agent.clone(),
            subscribers: self.streams.iter().map(|stream| stream.recipients.len()).sum(),
            passes: self.plan.passes.len(),
            window: self.window,
            gap,
            problems,
        }
    }

    pub fn uses(&self) -> BTreeSet<Register> {
        self.plan.passes.iter().flat_map(|pass| pass.iter()).copied().collect()
    }

    pub fn open_since(&self) -> Option<Duration> {
        self.open.as_ref().map(|open| open.since)
    }

    pub fn has_failures(&self) -> bool {
        !self.failing.is_empty()
    }

    /// The next pass of the rotation, or `None` if all are set aside.
    pub fn choose(&mut self, now: Duration) -> Option<PassRegisters> {
        if self.order.is_at_end() {
            let mut ready = Vec::new();
            for pass in &self.plan.passes {
                if let Some(backoff) = self.failing.get(pass)
                    && backoff.failures > 1
                    && let Some(cause) = backoff.waiting(now)
                {
                    let closed = ClosedWindow { pass, start: now, end: now, outcome: Err(cause), problems: &[] };
                    for stream in &mut self.streams {
                        stream.note(&closed);
                    }
                } else {
                    ready.push(pass.clone());
                }
            }
            self.order.begin(ready);
        }
        let pass = self.order.next()?;
        if self.is_probing {
            self.order.repeat(pass.clone());
        }
        Some(pass)
    }

    /// Why no pass is open, when all are set aside.
    pub fn failure(&self) -> Option<Gap> {
        self.plan.passes.iter().find_map(|pass| self.failing.get(pass)?.cause.clone())
    }

    fn blame(&mut self, pass: PassRegisters, cause: &Gap, now: Duration) {
        let backoff = self.failing.entry(pass).or_default();
        backoff.fail(cause.clone(), now, PASS_BACKOFF.0, PASS_BACKOFF.1);
        tracing::warn!(gpu = self.agent.index, failures = backoff.failures, "a pass failed: {}", cause.detail);
        // A repeated counter may be the cause, and would then fail every pass that has it.
        self.set_passes(self.plan.without_repeats.clone());
    }

    /// Blames the pass that was being started, or else the one that was being read.
    pub fn blame_crash(&mut self, starting: Option<PassRegisters>, cause: &Gap, now: Duration) {
        if let Some(pass) = starting.or_else(|| self.open.as_ref().map(|open| open.pass.clone())) {
            self.blame(pass, cause, now);
        }
    }

    /// Ends the open window. A problem at either end of the window applies to all of it.
    pub fn close(&mut self, ended: Option<Result<Window, String>>, problems: Vec<GpuProblem>, now: Duration) {
        let mut either = std::mem::replace(&mut self.problems, problems);
        let Some(Open { pass, since, failure, begins_rotation, ends_rotation }) = self.open.take() else { return };
        either.extend(self.problems.iter().cloned());
        let outcome = match (ended, failure) {
            (_, Some(failure)) => Err(failure),
            (Some(Ok(window)), _) => Ok(window),
            (failed, _) => {
                let reason = if let Some(Err(reason)) = &failed { reason } else { "the window was lost" };
                let cause = Gap::new(Cause::Failed, reason);
                self.blame(pass.clone(), &cause, now);
                Err(cause)
            }
        };
        if outcome.is_ok() {
            self.failing.remove(&pass);
            self.backoff = Backoff::default();
        }
        let checked = match &outcome {
            Ok(window) => self.window_check.check(&self.catalog, &pass, window, since),
            Err(gap) => Err(gap.clone()),
        };
        let (start, end) = match (&checked, &outcome) {
            (Ok(valid), _) => (valid.start, valid.end),
            (_, Ok(window)) => (window.start, window.end),
            _ => (since, now),
        };
        let closed = ClosedWindow { pass: &pass, start, end, outcome: checked.as_ref().copied(), problems: &either };
        self.window_check.dropped.note(self.agent.index, &closed);
        let rotation = self.window * self.plan.passes.len() as u32;
        for stream in &mut self.streams {
            if !stream.skips(&closed, self.window, rotation, begins_rotation) {
                stream.add(&closed);
                stream.emit_if_due(rotation, ends_rotation, now);
            }
        }
        if self.streams.len() > 1 {
            self.join_streams();
        }
    }

    /// Notes that `pass` was started, at `since` or a little later.
    pub fn opened(&mut self, pass: PassRegisters, refused: Option<String>, since: Duration) {
        let failure = refused.map(|reason| Gap::new(Cause::Failed, reason));
        if let Some(cause) = &failure {
            self.blame(pass.clone(), cause, since);
        }
        self.open = Some(Open {
            pass,
            since,
            failure,
            begins_rotation: self.order.has_just_begun(),
            ends_rotation: self.order.is_at_end(),
        });
        self.gap = None;
    }

    /// The window that is open will count for nothing, through no fault of its pass.
    pub fn withdraw_window(&mut self, why: Gap) {
        if let Some(open) = &mut self.open {
            open.failure.get_or_insert(why);
        }
    }

    /// Forgets the open window, because the worker has ended or must not touch this GPU.
    pub fn unserve(&mut self) {
        self.is_served = false;
        self.open = None;
        self.next_turn = Duration::ZERO;
        self.order.begin(Vec::new());
        self.origin = None;
        self.problems.clear();
    }

    /// Returns when to call again.
    pub fn pause(&mut self, gap: Gap, now: Duration) -> Option<Duration> {
        let next = self.streams.iter_mut().map(|stream| stream.pause(&gap, now)).min();
        self.gap = Some(gap);
        next
    }
}
