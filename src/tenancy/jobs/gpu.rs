//! One GPU of a job. Each moment of its time is in a sample, in a rest that the samples stand for, or in a gap.

use std::time::{Duration, SystemTime};

use rocpmc_core::catalog::{Agent, Gpu};
use serde::{Deserialize, Serialize};

use super::totals::JobTotals;
use crate::sampler::Sample;

/// Past this many, further gaps of a GPU are only added up.
const MAX_LISTED_GAPS: usize = 100;
/// Samples meet end to start, but each reads the clock anew.
const SAMPLE_JITTER: Duration = Duration::from_millis(100);
const NOT_BEGUN: &str = "the daemon was not running, or sampling had not begun";
const LAST_WINDOW: &str = "the job ended before its next window did, or while the daemon was not running";
const NO_TURN: &str = "the duty cycle has had no turn during the job";

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct JobGpu {
    pub uuid: String,
    pub pci_address: String,
    /// The GPU's index at the time. Indices shift, so they identify nothing.
    pub index: u32,
    pub product: String,
    pub mock: bool,
    /// What peaks and rules need to know of the GPU. Versions 1 and 2 lack it.
    pub hardware: Option<Gpu>,
    /// The totals of the time in which the GPU was this job's alone, once those differ from `whole`.
    #[serde(skip_serializing_if = "Option::is_none")]
    alone: Option<JobTotals>,
    /// The totals of all the time, including any in which another job had the GPU too.
    #[serde(default)]
    pub whole: JobTotals,
    /// Version 1 kept the shared time apart, in place of the whole.
    #[serde(default, skip_serializing)]
    shared: JobTotals,
    pub gaps: Vec<UnsampledPeriod>,
    pub gap_seconds: f64,
    /// Why the GPU cannot be sampled at all, if it cannot.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) obstacle: Option<String>,
    /// Under a duty cycle, a time between samples is a rest if it is no longer than this.
    #[serde(default, with = "humantime_serde")]
    pub(super) longest_rest: Option<Duration>,
    /// The last time at which another job was known to have the GPU.
    #[serde(with = "humantime_serde")]
    pub(super) shared_until: Option<SystemTime>,
    #[serde(with = "humantime_serde")]
    accounted_until: SystemTime,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct UnsampledPeriod {
    #[serde(with = "humantime_serde")]
    pub start: SystemTime,
    #[serde(with = "humantime_serde")]
    pub end: SystemTime,
    pub reason: String,
}

impl JobGpu {
    pub(super) fn new(agent: &Agent, start: SystemTime) -> Self {
        let catalog = agent.catalog.as_ref().ok();
        Self {
            uuid: agent.uuid.clone(),
            pci_address: agent.pci_address.clone(),
            index: agent.index,
            product: agent.product.clone(),
            mock: agent.mock,
            hardware: catalog
                .map(|catalog| Gpu::new(&agent.arch, &agent.product, catalog.topology).completed_from(catalog)),
            alone: None,
            whole: JobTotals::default(),
            shared: JobTotals::default(),
            gaps: Vec::new(),
            gap_seconds: 0.0,
            obstacle: None,
            longest_rest: None,
            shared_until: None,
            accounted_until: start,
        }
    }

    pub(super) fn upgrade_from_version_1(&mut self) {
        self.whole = self.alone().merged(&self.shared);
    }

    pub fn is(&self, agent: &Agent) -> bool {
        (&self.uuid, &self.pci_address) == (&agent.uuid, &agent.pci_address)
    }

    /// The totals of the time in which the GPU was this job's alone.
    pub fn alone(&self) -> &JobTotals {
        self.alone.as_ref().unwrap_or(&self.whole)
    }

    pub fn card(&self) -> &str {
        rocpmc_core::catalog::card_of(&self.pci_address)
    }

    pub(super) fn mark_shared(&mut self, now: SystemTime) {
        self.shared_until = Some(now);
    }

    pub(super) fn add(&mut self, sample: &Sample, end: SystemTime, is_shared_now: bool) {
        let start = end - sample.length;
        match &sample.gap {
            // A rest is stood in for only if the turn after it counts.
            Some(gap) if self.is_rest_until(start) => self.skip_to(start, &gap.detail),
            None if self.is_rest_until(start) => self.rest_until(start, is_shared_now),
            _ => self.skip_to(start, NOT_BEGUN),
        }
        self.accounted_until = end;
        match &sample.gap {
            Some(gap) => self.add_gap(start, end, &gap.detail),
            None => self.credit(start, is_shared_now, |totals| totals.add(sample)),
        }
    }

    /// Adds what happened since `start` to the accounts. All of it counts as shared if any of it was.
    fn credit(&mut self, start: SystemTime, is_shared_now: bool, add_to: impl Fn(&mut JobTotals)) {
        if is_shared_now || self.shared_until.is_some_and(|until| until >= start) {
            self.alone.get_or_insert_with(|| self.whole.clone());
        } else if let Some(alone) = &mut self.alone {
            add_to(alone);
        }
        add_to(&mut self.whole);
    }

    fn is_rest_until(&self, time: SystemTime) -> bool {
        let length = time.duration_since(self.accounted_until).unwrap_or_default();
        self.longest_rest.is_some_and(|longest| length > SAMPLE_JITTER && length <= longest)
    }

    fn rest_until(&mut self, time: SystemTime, is_shared_now: bool) {
        let length = time.duration_since(self.accounted_until).unwrap_or_default();
        self.credit(self.accounted_until, is_shared_now, |totals| totals.add_rest(length));
        self.accounted_until = time;
    }

    /// A GPU that cannot be sampled gets no samples that would tell of its gap.
    pub(super) fn account_for_obstacle(&mut self, until: SystemTime) {
        if let Some(why) = self.obstacle.clone()
            && until > self.accounted_until
        {
            self.add_gap(self.accounted_until, until, &why);
            self.accounted_until = until;
        }
    }

    /// Accounts for the time that no further sample will tell of, as for a report.
    pub(super) fn settle(&mut self, until: SystemTime) {
        self.account_for_obstacle(until);
        if !self.is_rest_until(until) {
            return;
        }
        match self.gaps.last().cloned() {
            Some(gap) if gap.end == self.accounted_until => self.skip_to(until, &gap.reason),
            _ if self.whole.seconds == 0.0 => self.skip_to(until, NO_TURN),
            _ => self.rest_until(until, false),
        }
    }

    pub(super) fn close(&mut self, end: SystemTime, was_to_be_sampled: bool) {
        self.settle(end);
        if was_to_be_sampled || self.whole.seconds > 0.0 {
            self.skip_to(end, LAST_WINDOW);
        }
        self.alone.iter_mut().chain([&mut self.whole]).for_each(JobTotals::close);
    }

    pub(super) fn skip_to(&mut self, time: SystemTime, reason: &str) {
        if time > self.accounted_until + SAMPLE_JITTER {
            self.add_gap(self.accounted_until, time, reason);
            self.accounted_until = time;
        }
    }

    fn add_gap(&mut self, start: SystemTime, end: SystemTime, reason: &str) {
        self.gap_seconds += end.duration_since(start).unwrap_or_default().as_secs_f64();
        let has_room = self.gaps.len() < MAX_LISTED_GAPS;
        match self.gaps.last_mut() {
            Some(last) if last.reason == reason && last.end + SAMPLE_JITTER >= start => last.end = end,
            _ if has_room => self.gaps.push(UnsampledPeriod { start, end, reason: reason.into() }),
            _ => {}
        }
    }
}
