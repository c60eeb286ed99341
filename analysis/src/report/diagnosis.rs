//! What the rules say about one entry. The types serialise as the messages of `report.proto`.

use rocpmc_core::measure::Flags;
use rocpmc_core::metrics::Bound;
use serde::{Serialize, Serializer};
use serde_with::skip_serializing_none;

use super::metric::{enum_name, flag_names};

/// A diagnosis says what bounds an entry, what is wrong with it, and what the counters cannot tell.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, Serialize)]
pub struct Diagnosis {
    /// The verdict is present if a rule that names a bound holds for most of the entry's time.
    pub verdict: Option<Verdict>,
    /// Says what is known if there is no verdict. The text is empty if no unit was counted.
    pub no_verdict_reason: String,
    /// The few findings with the most time at stake, in that order.
    pub findings: Vec<Finding>,
    /// The other findings, among them all that have too little of the program's time at stake.
    pub more_findings: Vec<Finding>,
    /// The ids of the rules whose counters are missing. Rules for a verdict are here only if there is no verdict.
    pub open_rules: Vec<String>,
    /// The metrics that [`super::Query::figures`] names, as far as they were counted.
    pub figures: Vec<Figure>,
}

/// A verdict says what an entry's time is mostly due to, and which rule says so.
#[skip_serializing_none]
#[derive(Clone, Debug, Serialize)]
pub struct Verdict {
    #[serde(serialize_with = "bound_name")]
    pub bound: Bound,
    pub rule: String,
    pub reason: String,
    pub evidence: Vec<Figure>,
    /// The busiest unit's share of what it can really reach, in percent, if the verdict rests on that.
    pub load: Option<f64>,
}

/// A finding is a fault that a rule found in an entry.
#[skip_serializing_none]
#[derive(Clone, Debug, Serialize)]
pub struct Finding {
    pub id: String,
    pub title: String,
    /// The figures come from the launches that take the most time among those that have the fault.
    pub evidence: Vec<Figure>,
    /// The largest share of the entry's time that a fix could save, from 0 to 1.
    pub most_gain: Option<f64>,
    pub advice: String,
    /// The share of the entry's time that is in launches with the fault.
    pub extent: f64,
    /// The rank that the evidence is from, unless every rank has the fault.
    pub location: Option<Location>,
}

/// A figure is the value of a metric; for a count, that of one dispatch.
#[skip_serializing_none]
#[derive(Clone, Debug, Serialize)]
pub struct Figure {
    pub id: String,
    pub name: String,
    pub unit: String,
    pub value: Option<f64>,
    /// The missing fact, or the terms that a lower bound leaves out.
    pub detail: String,
    #[serde(serialize_with = "flag_names")]
    pub flags: Flags,
}

/// A location says which process ran a kernel, and on which GPU and host.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Location {
    /// The profiler's name for the GPU, such as `Agent 2`.
    pub gpu: String,
    /// The place among the processes that used that GPU, from 1.
    pub process: u32,
    pub rank: Option<u32>,
    /// The name is empty if it is not known.
    pub host: String,
}

impl Diagnosis {
    /// Goes through all findings, starting with the one that has the most time at stake.
    pub fn all_findings(&self) -> impl Iterator<Item = &Finding> {
        self.findings.iter().chain(&self.more_findings)
    }

    /// Says whether the rule `id` gave a finding.
    pub fn has_finding(&self, id: &str) -> bool {
        self.all_findings().any(|finding| finding.id == id)
    }
}

fn bound_name<S: Serializer>(bound: &Bound, serializer: S) -> Result<S::Ok, S::Error> {
    enum_name("BOUND", bound.into()).serialize(serializer)
}
