//! One sampled GPU: its subscribers' streams, its rotation, and the passes that have been set aside.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;
use std::time::Duration;

use rocpmc_core::catalog::{Agent, Catalog, Register};

use super::restarts::Backoff;
use super::rotation::{self, Groups, Order};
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
    pub passes: Vec<PassRegisters>,
    pub window: Duration,
    pub next_turn: Duration,
    /// The worker can count all its passes.
    pub is_served: bool,
    /// Keeps the whole GPU out of the worker for a while.
    pub backoff: Backoff,
    /// The GPU may be why the worker cannot start, and is tried alone before it joins the others.
    pub is_suspect: bool,
    pub gap: Option<Gap>,
    pub problems: Vec<GpuProblem>,
    pub window_check: WindowCheck,
    catalog: Arc<Catalog>,
    groups: Groups,
    order: Order,
    /// The origin of the grid on which windows end. The next turn sets it if there is none.
    origin: Option<Duration>,
    open: Option<Open>,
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
pub struct PlanCache(Option<(Arc<Catalog>, Groups, Vec<PassRegisters>)>);

impl PlanCache {
    fn passes(&mut self, catalog: &Arc<Catalog>, groups: &Groups) -> Vec<PassRegisters> {
        if let Some((planned_for, planned, passes)) = &self.0
            && Arc::ptr_eq(planned_for, catalog)
            && planned.keys().eq(groups.keys())
        {
            return passes.clone();
        }
        let passes = rotation::passes(catalog, groups);
        self.0 = Some((catalog.clone(), groups.clone(), passes.clone()));
        passes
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
            passes: Vec::new(),
            window: Duration::ZERO,
            next_turn: Duration::MAX,
            is_served: false,
            is_suspect: false,
            backoff: Backoff::default(),
            gap: None,
            problems: Vec::new(),
            groups: Groups::new(),
            open: None,
            failing: HashMap::new(),
        }
    }

    /// What the streams need, with one more watch if given, and the passes for that.
    pub fn merged(&self, more: Option<&CompiledWatch>, plan_cache: &mut PlanCache) -> (Groups, Vec<PassRegisters>) {
        let mut groups = Groups::new();
        for watch in self.streams.iter().map(|stream| &*stream.watch).chain(more) {
            for (uses, items) in watch.groups_on(self.agent.index).into_iter().map(|group| &watch.groups[group]) {
                if !groups.contains_key(uses) {
                    groups.insert(uses.clone(), items.clone());
                }
            }
        }
        let passes = if groups.keys().eq(self.groups.keys()) {
            self.passes.clone()
        } else {
            plan_cache.passes(&self.catalog, &groups)
        };
        (groups, passes)
    }

    pub fn adopt(&mut self, (groups, passes): (Groups, Vec<PassRegisters>)) {
        if passes != self.passes {
            self.order.begin(Vec::new());
            self.failing.retain(|pass, _| passes.contains(pass));
        }
        self.groups = groups;
        self.passes = passes;
    }

    /// Fits the windows to the most frequent subscriber, while `gpus` are being sampled.
    pub fn pace(&mut self, gpus: usize, now: Duration) {
        let Some(interval) = self.streams.iter().map(|stream| stream.interval).min() else { return };
        let window = rotation::window(&self.catalog, &self.passes, interval, gpus);
        if window != self.window || self.open.is_none() {
            self.origin = None;
            self.next_turn = self.next_turn.min(now);
        }
        self.window = window;
    }

    pub fn schedule_next_turn(&mut self, now: Duration) {
        self.next_turn = rotation::end_of_window(now, self.window, *self.origin.get_or_insert(now));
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
        GpuHealth {
            agent: self.agent.clone(),
            subscribers: self.streams.iter().map(|stream| stream.recipients.len()).sum(),
            passes: self.passes.len(),
            window: self.window,
            gap,
            problems,
        }
    }

    pub fn uses(&self) -> BTreeSet<Register> {
        self.passes.iter().flat_map(|pass| pass.iter()).copied().collect()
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
            for pass in &self.passes {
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
        self.order.next()
    }

    /// Why no pass is open, when all are set aside.
    pub fn failure(&self) -> Option<Gap> {
        self.passes.iter().find_map(|pass| self.failing.get(pass)?.cause.clone())
    }

    fn blame(&mut self, pass: PassRegisters, cause: &Gap, now: Duration) {
        let backoff = self.failing.entry(pass).or_default();
        backoff.fail(cause.clone(), now, PASS_BACKOFF.0, PASS_BACKOFF.1);
        tracing::warn!(gpu = self.agent.index, failures = backoff.failures, "a pass failed: {}", cause.detail);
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
        let (start, end) = outcome.as_ref().map_or((since, now), |window| (window.start, window.end));
        let judged = match &outcome {
            Ok(window) => self.window_check.judge(&self.catalog, &pass, window),
            Err(gap) => Err(gap.clone()),
        };
        let closed = ClosedWindow { pass: &pass, start, end, outcome: judged.as_ref().copied(), problems: &either };
        self.window_check.dropped.note(self.agent.index, &closed);
        let rotation = self.window * self.passes.len() as u32;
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
