//! The configured monitor: a subscriber that keeps running totals for Prometheus to read.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant, SystemTime};

use indexmap::IndexMap;
use rocpmc_core::catalog::Agent;
use rocpmc_core::measure::Flag;

use super::jobs::MonitorFeed;
use super::process::{boot_clock, boot_clock_at};
use super::shared::Shared;
use super::{Error, MonitorSettings, Settings};
use crate::device::is_same_gpu;
use crate::sampler::{Cause, GpuHealth, Label, RunningTotal, Sample, Subscriber, Subscription, WatchSpec, lock};

pub struct Monitor {
    shared: Arc<Shared>,
    /// The sampler takes this lock to add a sample, so nothing may wait while holding it.
    state: Arc<Mutex<State>>,
    jobs: MonitorFeed,
}

#[derive(Default)]
struct State {
    subscription: Option<Subscription>,
    problem: Option<String>,
    readings: Readings,
    /// How much of this period each GPU's samples have covered.
    covered: BTreeMap<u32, Duration>,
    /// When the next turn begins, by the boot clock.
    next_turn: Duration,
    /// The health of the monitor's GPUs when its duty cycle last paused.
    last_turn: Vec<GpuHealth>,
}

impl Monitor {
    pub(super) fn new(shared: Arc<Shared>, jobs: MonitorFeed) -> Self {
        Self { shared, state: Arc::default(), jobs }
    }

    pub fn readings(&self) -> Readings {
        lock(&self.state).readings.clone()
    }

    pub fn has_raw_counters(&self) -> bool {
        self.shared.settings().monitor.as_ref().is_some_and(|monitor| monitor.wanted.with_inputs)
    }

    pub(super) fn health_in_last_turn(&self) -> Vec<GpuHealth> {
        lock(&self.state).last_turn.clone()
    }

    pub(super) fn problem(&self) -> Option<String> {
        lock(&self.state).problem.clone()
    }

    /// Takes up new settings. What the old ones named is no longer shown.
    pub(super) fn restart(&self) {
        self.start();
        let mut state = lock(&self.state);
        state.last_turn.clear();
        if state.problem.is_none() {
            for series in state.readings.0.values_mut().flat_map(|gpu| gpu.series.values_mut()) {
                series.total = None;
            }
        }
    }

    pub(super) fn start_if_stopped(&self) {
        let state = lock(&self.state);
        if state.subscription.is_none() && boot_clock() >= state.next_turn {
            drop(state);
            self.start();
        }
    }

    /// Stops counting when this period's part is done, and starts again with the next period.
    pub(super) fn keep_period(&self) {
        let settings = self.shared.settings();
        let Some(MonitorSettings { duty: Some(duty), interval, .. }) = &settings.monitor else { return };
        let mut state = lock(&self.state);
        let is_done = duty.is_turn_over(state.covered.values(), *interval);
        if is_done && state.subscription.is_some() {
            let mut gpus = self.shared.sampler.health().gpus;
            gpus.retain(|gpu| state.covered.contains_key(&gpu.agent.index));
            state.last_turn = gpus;
            state.subscription = None;
        }
        if state.problem.is_none() {
            drop(state);
            self.start_if_stopped();
        }
    }

    fn start(&self) {
        let settings = self.shared.settings();
        let subscriber = self.subscriber(&settings);
        let mut state = lock(&self.state);
        // A reload came in between, and starts its own.
        if !Arc::ptr_eq(&settings, &self.shared.settings()) {
            return;
        }
        let problem = subscriber.as_ref().err().map(|error| format!("the monitor cannot start: {error}"));
        if let Some(problem) = &problem
            && state.problem.as_ref() != Some(problem)
        {
            tracing::error!("{problem}");
        }
        state.problem = problem;
        let Ok(subscriber) = subscriber else { return state.last_turn.clear() };
        let gpus = subscriber.iter().flat_map(|subscriber| &subscriber.gpus);
        state.covered = gpus.map(|(agent, _)| (agent.index, Duration::ZERO)).collect();
        let duty = settings.monitor.as_ref().and_then(|monitor| monitor.duty);
        let now = SystemTime::now();
        let wait = duty.and_then(|duty| duty.turn_of_next_period(now).duration_since(now).ok());
        state.next_turn = boot_clock() + wait.unwrap_or_default();
        // The new one is there before the old one leaves, so that the worker stays.
        let new = subscriber.map(|subscriber| self.shared.sampler.subscribe(subscriber, |_| {}));
        let Some(old) = std::mem::replace(&mut state.subscription, new) else { return };
        drop(state);
        old.finish();
    }

    fn subscriber(&self, settings: &Settings) -> Result<Option<Subscriber>, Error> {
        let Some(MonitorSettings { wanted, interval, devices, duty }) = settings.monitor.clone() else {
            return Ok(None);
        };
        let mut agents = self.shared.backend.agents()?.to_vec();
        agents.retain(|agent| devices.is_empty() || devices.contains(&agent.index));
        let gpus = WatchSpec { with_contributions: true, ..wanted }.compile(&agents, &settings.library)?;
        let (state, jobs) = (self.state.clone(), self.jobs.clone());
        let rest = duty.map_or(Duration::ZERO, |duty| duty.longest_rest());
        let sink = Arc::new(move |sample: Sample| {
            jobs.give(&sample, duty);
            let mut state = lock(&state);
            state.covered.entry(sample.agent.index).and_modify(|covered| *covered += sample.length);
            state.readings.add(sample, interval, rest);
        });
        Ok(Some(Subscriber { gpus, interval, stretch: true, cumulative: false, sink }))
    }
}

/// The latest values of each GPU, by index.
#[derive(Clone, Default)]
pub struct Readings(pub BTreeMap<u32, GpuReadings>);

#[derive(Clone)]
pub struct GpuReadings {
    pub agent: Arc<Agent>,
    pub series: IndexMap<String, Series>,
    /// When the values become too old to show, should the sampler hang.
    pub stale_at: Instant,
    /// When the last interval began, by the boot clock.
    pub began: Duration,
}

#[derive(Clone)]
pub struct Series {
    pub label: Arc<Label>,
    /// The value in the last interval.
    pub last: Option<f64>,
    /// The total so far, which never falls. It is absent while the value is withheld, but not if its pass only had no
    /// turn.
    pub total: Option<f64>,
    /// How long the value's counters have really been counting.
    pub counted: Duration,
    /// The time that the total stands for, without holds, failures and the pauses of a duty cycle.
    pub sampled: Duration,
    running_total: RunningTotal,
}

impl Readings {
    pub fn add(&mut self, sample: Sample, interval: Duration, rest: Duration) {
        let length = sample.length.clamp(Duration::from_secs(1), Duration::from_secs(10));
        let stale_at = Instant::now() + 3 * interval.max(length) + rest;
        let began = boot_clock_at(sample.end - sample.length);
        let first = GpuReadings { agent: sample.agent.clone(), series: IndexMap::new(), stale_at, began };
        let gpu = self.0.entry(sample.agent.index).or_insert(first.clone());
        // After repartitioning, the index is another GPU's.
        if !is_same_gpu(&gpu.agent, &sample.agent) {
            *gpu = first;
        }
        gpu.stale_at = stale_at;
        gpu.began = began;
        for value in sample.values.iter() {
            let label = value.label.clone();
            let new = Series {
                label: label.clone(),
                last: None,
                total: None,
                counted: Duration::ZERO,
                sampled: Duration::ZERO,
                running_total: RunningTotal::default(),
            };
            let series = gpu.series.entry(label.name.clone()).or_insert(new.clone());
            // A reload has redefined the value.
            if series.label != label {
                *series = new;
            }
            // Prometheus has no place for a mark, so what mixes passes or is an upper bound is not exported, nor a gauge
            // that may be low.
            let contribution = value
                .contribution
                .as_ref()
                .filter(|contribution| !contribution.mixes_passes() && !series.label.is(Flag::UpperBound));
            let may_be_low = value.outcome.flags.contains(&Flag::LowerBound);
            series.last = value.outcome.number().filter(|_| contribution.is_some() && !may_be_low);
            if let Some(contribution) = contribution {
                series.total = Some(series.running_total.add(contribution));
                series.counted += value.running;
                series.sampled += value.enabled;
            } else if value.outcome.gap().is_none_or(|gap| gap.cause != Cause::NotScheduled) {
                series.total = None;
            }
        }
    }
}
