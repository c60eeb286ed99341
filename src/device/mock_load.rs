//! A file that scripts what mock GPUs do: phases that repeat, some with a fault.

use std::collections::BTreeSet;
use std::ops::Range;
use std::time::Duration;

use rocpmc_core::catalog::Agent;
use rocpmc_core::files::{self, Text};
use serde::de::Error as _;
use serde::{Deserialize, Deserializer};

use super::{Phase, Workload};

const VERSION: u32 = 1;
const MAX_PHASES: usize = 10_000;
const SHORTEST_PHASE: Duration = Duration::from_micros(1);
const LONGEST_PHASE: Duration = Duration::from_secs(365 * 86_400);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Fault {
    /// The worker crashes once, as the phase begins.
    Crash,
    Held,
    /// The SQ registers reach their top.
    Saturated,
}

#[derive(Deserialize)]
struct Versioned {
    version: Option<u32>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct LoadFile {
    #[serde(rename = "version")]
    _version: u32,
    #[serde(default)]
    phase: Vec<WrittenPhase>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct WrittenPhase {
    #[serde(deserialize_with = "length")]
    length: Duration,
    busy: Share,
    clock: Option<Share>,
    occupancy: Option<Share>,
    vector: Option<Share>,
    matrix: Option<Share>,
    memory: Option<Share>,
    hits: Option<Share>,
    fault: Option<Fault>,
    #[serde(default)]
    devices: Vec<u32>,
}

#[derive(Clone, Copy, Deserialize)]
#[serde(try_from = "f64")]
struct Share(f64);

impl TryFrom<f64> for Share {
    type Error = String;

    fn try_from(number: f64) -> Result<Self, String> {
        if (0.0..=1.0).contains(&number) { Ok(Self(number)) } else { Err(format!("{number} is not from 0 to 1")) }
    }
}

fn length<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Duration, D::Error> {
    let text = String::deserialize(deserializer).unwrap_or_default();
    match humantime::parse_duration(text.trim()) {
        Ok(length) if (SHORTEST_PHASE..=LONGEST_PHASE).contains(&length) => Ok(length),
        _ => Err(D::Error::custom("a length is a time in quotes, such as \"20ms\", from a microsecond to a year")),
    }
}

impl WrittenPhase {
    fn phase(&self) -> Phase {
        let usual = Phase::usual(self.length, self.busy.0);
        let or = |share: Option<Share>, usual| share.map_or(usual, |share| share.0);
        Phase {
            clock: or(self.clock, usual.clock),
            occupancy: or(self.occupancy, usual.occupancy),
            vector: or(self.vector, usual.vector),
            matrix: or(self.matrix, usual.matrix),
            memory: or(self.memory, usual.memory),
            hits: or(self.hits, usual.hits),
            ..usual
        }
    }
}

/// A workload with its faults. Times count from the start of the first phase.
pub struct MockLoad {
    pub workload: Workload,
    faults: Vec<ScheduledFault>,
    period: Duration,
}

struct ScheduledFault {
    fault: Fault,
    /// The fault's time within a period.
    during: Range<Duration>,
    /// The GPUs that have the fault, or none for all.
    devices: Vec<u32>,
}

/// The cards that a script holds.
#[derive(Default)]
pub struct ScriptedHolds {
    pub cards: BTreeSet<String>,
    /// When that may change.
    pub until: Option<Duration>,
}

impl From<Workload> for MockLoad {
    fn from(workload: Workload) -> Self {
        Self { period: workload.0.iter().map(|phase| phase.length).sum(), workload, faults: Vec::new() }
    }
}

impl MockLoad {
    pub fn parse(text: &Text, gpus: usize) -> Result<Self, files::Error> {
        let refuse = |problem: String| Err(files::Error::content(&text.path, problem));
        // A later version may have other keys, so the version is read alone first.
        match files::parse_toml::<Versioned>(text)?.version {
            Some(VERSION) => {}
            Some(other) => return refuse(format!("its format is version {other}, and this rocpmc reads {VERSION}")),
            None => return refuse(format!("a mock load begins with `version = {VERSION}`")),
        }
        let written = files::parse_toml::<LoadFile>(text)?.phase;
        if !(1..=MAX_PHASES).contains(&written.len()) {
            return refuse(format!("a mock load has from 1 to {MAX_PHASES} [[phase]] tables"));
        }
        let mut load = Self::from(Workload(written.iter().map(WrittenPhase::phase).collect()));
        let mut start = Duration::ZERO;
        for (number, WrittenPhase { length, fault, devices, .. }) in (1..).zip(written) {
            if let Some(missing) = devices.iter().find(|device| **device as usize >= gpus) {
                return refuse(format!("phase {number}: there is no GPU {missing}"));
            }
            match fault {
                Some(fault) => load.faults.push(ScheduledFault { fault, during: start..start + length, devices }),
                None if devices.is_empty() => {}
                None => {
                    return refuse(format!(
                        "phase {number}: `devices` says which GPUs have the `fault`, and the phase has no `fault`"
                    ));
                }
            }
            start += length;
        }
        Ok(load)
    }

    pub fn crashes(&self, gpu: u32, time: Range<Duration>) -> bool {
        self.of_kind(Fault::Crash, gpu).any(|during| self.next(during.start, time.start) < time.end)
    }

    pub fn saturates(&self, gpu: u32, time: Range<Duration>) -> bool {
        self.of_kind(Fault::Saturated, gpu).any(|during| {
            during.contains(&self.within_period(time.start)) || self.next(during.start, time.start) < time.end
        })
    }

    pub fn holds(&self, agents: &[Agent], time: Duration) -> ScriptedHolds {
        let mut holds = ScriptedHolds::default();
        for agent in agents {
            for during in self.of_kind(Fault::Held, agent.index) {
                let is_held = during.contains(&self.within_period(time));
                if is_held {
                    holds.cards.insert(agent.card().into());
                }
                let change = self.next(if is_held { during.end } else { during.start }, time + Duration::from_nanos(1));
                holds.until = Some(holds.until.map_or(change, |until| until.min(change)));
            }
        }
        holds
    }

    fn of_kind(&self, fault: Fault, gpu: u32) -> impl Iterator<Item = &Range<Duration>> {
        let strikes = move |scheduled: &&ScheduledFault| {
            scheduled.fault == fault && (scheduled.devices.is_empty() || scheduled.devices.contains(&gpu))
        };
        self.faults.iter().filter(strikes).map(|scheduled| &scheduled.during)
    }

    fn within_period(&self, time: Duration) -> Duration {
        Duration::from_nanos((time.as_nanos() % self.period.as_nanos()) as u64)
    }

    /// The first time from `time` on that lies at `offset` in a period.
    fn next(&self, offset: Duration, time: Duration) -> Duration {
        let in_this_period = time - self.within_period(time) + offset;
        if in_this_period >= time { in_this_period } else { in_this_period + self.period }
    }
}
