//! What a batch job did with its GPUs, as it is stored and reported.
//!
//! Only its start is read from the wall clock. Every later time is that plus what the boot clock has counted since.

use std::collections::BTreeSet;
use std::fmt;
use std::time::{Duration, SystemTime};

use rocpmc_core::catalog::Agent;
use serde::{Deserialize, Serialize};

use super::gpu::JobGpu;
use super::labels::Labels;
use crate::sampler::Sample;
use crate::tenancy::Settings;
use crate::tenancy::process::{BOOT_ID, Process, boot_clock, boot_clock_at};
use crate::tenancy::store::COMPRESSED;

pub(super) const VERSION: u32 = 3;
pub(super) const PREFIX: &str = "job-";
pub const MAX_ID_BYTES: usize = 64;
/// The owner of a job that is no local user's, such as a pod's. Linux gives no process this uid.
pub const NO_OWNER: u32 = u32::MAX;
/// The label by which a task of an array can be asked for, in place of its id.
pub const ARRAY_ID: &str = "array_id";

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
    /// The job asked for a hold, which the site's limit has ended.
    #[serde(default)]
    pub(super) is_hold_revoked: bool,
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
    /// Nothing is sampled for the job, since that is reported to slow jobs. It takes the monitor's samples, if any.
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

impl Mode {
    /// The mode of a job that asks for none.
    pub(super) fn of_site(settings: &Settings) -> Self {
        if settings.sample_jobs { Self::Sampled } else { Self::Recorded }
    }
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
        Self {
            version: VERSION,
            id,
            serial: micros(start),
            closing_serial: 0,
            start_since_boot: boot_clock(),
            owner,
            labels: Labels::new(),
            mode,
            is_hold_revoked: false,
            hold: None,
            start,
            seen: start,
            state: State::Running,
            boot_id: BOOT_ID.clone(),
            process: None,
            time_limit: None,
            gpus: agents.iter().map(|agent| JobGpu::new(agent, start)).collect(),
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
            self.gpus.iter_mut().for_each(JobGpu::upgrade_from_version_1);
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

    pub(super) fn array_id(&self) -> Option<&str> {
        self.labels.get(ARRAY_ID).map(String::as_str)
    }

    pub(super) fn asked_mode(&self) -> Mode {
        if self.is_hold_revoked { Mode::Held } else { self.mode }
    }

    /// Takes a sample that has only just been made. The monitor's first may show the GPU's last user, and is left out.
    pub(super) fn add(&mut self, sample: &Sample, is_shared_now: bool) {
        let end = self.now() - sample.end.elapsed().unwrap_or_default();
        if end - sample.length < self.start {
            return;
        }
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
        (&self.id, self.owner, self.asked_mode(), &self.process)
            == (&other.id, other.owner, other.asked_mode(), &other.process)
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
        for gpu in &mut self.gpus {
            gpu.close(self.seen, self.mode == Mode::Sampled);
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
