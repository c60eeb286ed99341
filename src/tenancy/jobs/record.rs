//! What a batch job did with its GPUs, as it is stored and reported.
//!
//! Only its start is read from the wall clock. Every later time is that plus what the boot clock has counted since.

use std::collections::BTreeSet;
use std::fmt;
use std::time::{Duration, SystemTime};

use rocpmc_core::catalog::Agent;
use serde::{Deserialize, Serialize};

use super::labels::Labels;
use super::totals::JobTotals;
use crate::sampler::Sample;
use crate::tenancy::process::{BOOT_ID, Process, boot_clock, boot_clock_at};
use crate::tenancy::store::COMPRESSED;

pub(super) const VERSION: u32 = 3;
pub(super) const PREFIX: &str = "job-";
pub const MAX_ID_BYTES: usize = 64;
/// The owner of a job that is no local user's, such as a pod's. Linux gives no process this uid.
pub const NO_OWNER: u32 = u32::MAX;
/// Past this many, further gaps of a GPU are only added up.
const MAX_LISTED_GAPS: usize = 100;
/// Samples meet end to start, but each reads the clock anew.
const SAMPLE_JITTER: Duration = Duration::from_millis(100);
const NOT_BEGUN: &str = "the daemon was not running, or sampling had not begun";
const LAST_WINDOW: &str = "the job ended before its next window did, or while the daemon was not running";

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Job {
    version: u32,
    pub id: String,
    /// The serial is higher for each later run on this host, whatever the wall clock does.
    #[serde(default)]
    pub(super) serial: u64,
    /// The order in which runs were closed, or 0 while this one runs.
    #[serde(default)]
    pub(super) closing_serial: u64,
    pub owner: u32,
    #[serde(default, skip_serializing_if = "Labels::is_empty")]
    pub labels: Labels,
    pub mode: Mode,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub hold: Option<JobHold>,
    #[serde(with = "humantime_serde")]
    pub start: SystemTime,
    /// The same moment by the boot clock.
    #[serde(default, with = "humantime_serde")]
    start_since_boot: Duration,
    /// When it was last known to run: its end, once it is closed.
    #[serde(with = "humantime_serde")]
    pub seen: SystemTime,
    pub state: State,
    boot_id: String,
    /// The job is over when this process is.
    pub process: Option<Process>,
    #[serde(with = "humantime_serde")]
    pub time_limit: Option<Duration>,
    pub gpus: Vec<JobGpu>,
}

/// The part of a job's hold that is in force.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct JobHold {
    /// The held cards, of which there is at least one.
    pub cards: BTreeSet<String>,
    #[serde(with = "humantime_serde")]
    pub since: SystemTime,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Mode {
    /// Only its GPUs are noted, since sampling is reported to slow jobs.
    Recorded,
    Sampled,
    /// The job asks that nobody samples its GPUs.
    Held,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum State {
    Running,
    Stopped,
    /// Nobody stopped the job. The text says how it was found to be over.
    EndMissed(String),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct JobGpu {
    pub uuid: String,
    pub pci_address: String,
    /// The GPU's index at the time. Indices shift, so they identify nothing.
    pub index: u32,
    pub product: String,
    pub mock: bool,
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
    /// Why it cannot be sampled at all, if it cannot.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) obstacle: Option<String>,
    /// The last time at which another job was known to have it.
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

/// A job's id is part of a file name and of a Prometheus label.
pub fn is_valid_id(id: &str) -> bool {
    (1..=MAX_ID_BYTES).contains(&id.len())
        && id.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"._+-".contains(&byte))
}

fn micros(time: SystemTime) -> u64 {
    time.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default().as_micros() as u64
}

impl Job {
    pub(super) fn new(id: String, owner: u32, mode: Mode, agents: &[Agent]) -> Self {
        let start = SystemTime::now();
        let gpu = |agent: &Agent| JobGpu {
            uuid: agent.uuid.clone(),
            pci_address: agent.pci_address.clone(),
            index: agent.index,
            product: agent.product.clone(),
            mock: agent.mock,
            alone: None,
            whole: JobTotals::default(),
            shared: JobTotals::default(),
            gaps: Vec::new(),
            gap_seconds: 0.0,
            obstacle: None,
            shared_until: None,
            accounted_until: start,
        };
        Self {
            version: VERSION,
            id,
            serial: micros(start),
            closing_serial: 0,
            start_since_boot: boot_clock(),
            owner,
            labels: Labels::new(),
            mode,
            hold: None,
            start,
            seen: start,
            state: State::Running,
            boot_id: BOOT_ID.clone(),
            process: None,
            time_limit: None,
            gpus: agents.iter().map(gpu).collect(),
        }
    }

    /// Fills in what a file of an earlier version lacks.
    pub(super) fn upgraded(mut self) -> Self {
        if self.version == 1 {
            self.serial = micros(self.start);
            if self.state != State::Running {
                self.closing_serial = micros(self.seen);
            }
            self.start_since_boot = boot_clock_at(self.start);
            for gpu in &mut self.gpus {
                gpu.whole = gpu.alone().merged(&gpu.shared);
            }
        }
        self.version = VERSION;
        self
    }

    /// File names sort by start. A job that is requeued gets a file for each run.
    pub(super) fn file_name(&self) -> String {
        format!("{PREFIX}{:020}-{}.json{COMPRESSED}", self.serial, self.id)
    }

    pub(super) fn age(&self) -> Duration {
        boot_clock().saturating_sub(self.start_since_boot)
    }

    pub(super) fn now(&self) -> SystemTime {
        self.start + self.age()
    }

    /// Takes a sample that has only just been made.
    pub(super) fn add(&mut self, sample: &Sample, is_shared_now: bool) {
        let end = self.now() - sample.end.elapsed().unwrap_or_default();
        for gpu in self.gpus.iter_mut().filter(|gpu| gpu.is(&sample.agent)) {
            gpu.add(sample, end, is_shared_now);
        }
    }

    pub fn has(&self, agent: &Agent) -> bool {
        self.gpus.iter().any(|gpu| gpu.is(agent))
    }

    /// Whether this job came to a GPU, or another left it to this one, after `moment` by the boot clock.
    pub fn has_changed_since(&self, agent: &Agent, moment: Duration) -> bool {
        let Some(gpu) = self.gpus.iter().find(|gpu| gpu.is(agent)) else { return false };
        let last_change = gpu.shared_until.unwrap_or(self.start);
        self.start_since_boot + last_change.duration_since(self.start).unwrap_or_default() > moment
    }

    pub(super) fn has_options_of(&self, other: &Self) -> bool {
        (&self.id, self.owner, self.mode, &self.process) == (&other.id, other.owner, other.mode, &other.process)
            && self.labels == other.labels
            && self.gpus.iter().map(|gpu| &gpu.pci_address).eq(other.gpus.iter().map(|gpu| &gpu.pci_address))
    }

    /// How it is known to be over, if it is.
    pub(super) fn missed_end(&self, longest: Duration) -> Option<&'static str> {
        if self.boot_id != *BOOT_ID {
            Some("the host has rebooted")
        } else if self.process.as_ref().is_some_and(|process| !process.is_alive()) {
            Some("its process has ended")
        } else if self.age() > self.time_limit.unwrap_or(longest) {
            Some("it is past its time limit")
        } else {
            None
        }
    }

    pub(super) fn close(&mut self, state: State, closing_serial: u64) {
        self.state = state;
        self.closing_serial = closing_serial;
        self.hold = None;
        self.account_for_obstacles(self.seen);
        if self.mode == Mode::Sampled {
            for gpu in &mut self.gpus {
                gpu.skip_to(self.seen, LAST_WINDOW);
            }
        }
        for gpu in &mut self.gpus {
            gpu.alone.iter_mut().chain([&mut gpu.whole]).for_each(JobTotals::close);
        }
    }

    /// A GPU that cannot be sampled gets no samples that would tell of its gap.
    pub(super) fn account_for_obstacles(&mut self, until: SystemTime) {
        for gpu in &mut self.gpus {
            if let Some(why) = gpu.obstacle.clone()
                && until > gpu.accounted_until
            {
                gpu.add_gap(gpu.accounted_until, until, &why);
                gpu.accounted_until = until;
            }
        }
    }
}

/// For the log, where `journalctl` shows nothing but the message.
impl fmt::Display for Job {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "job={}", self.id)?;
        if self.owner != NO_OWNER {
            write!(out, " uid={}", self.owner)?;
        }
        for (name, value) in &self.labels {
            write!(out, " {name}={value:?}")?;
        }
        if let Some(process) = &self.process {
            write!(out, " pid={}", process.pid)?;
        }
        write!(out, " gpus={}", Vec::from_iter(self.gpus.iter().map(|gpu| gpu.pci_address.as_str())).join(","))
    }
}

impl JobGpu {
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

    /// A sample that touches any shared time counts as shared.
    fn add(&mut self, sample: &Sample, end: SystemTime, is_shared_now: bool) {
        let start = end - sample.length;
        self.skip_to(start, NOT_BEGUN);
        self.accounted_until = end;
        if let Some(gap) = &sample.gap {
            return self.add_gap(start, end, &gap.detail);
        }
        let is_shared = is_shared_now || self.shared_until.is_some_and(|until| until >= start);
        if is_shared {
            self.alone.get_or_insert_with(|| self.whole.clone());
        } else if let Some(alone) = &mut self.alone {
            alone.add(sample);
        }
        self.whole.add(sample);
    }

    fn skip_to(&mut self, time: SystemTime, reason: &str) {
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
