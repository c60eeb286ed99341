//! What bounds a kernel, and what is wrong with it, as the rules make it out from its metrics.

mod case;
mod next_pass;
pub(super) mod portions;
mod rulebook;
pub(super) mod weighing;

use std::sync::Arc;

pub(super) use case::{Case, Ruling};
pub use next_pass::NextPass;
pub(super) use rulebook::Rulebook;

use super::{FieldValue, Location};
use rocpmc_core::metrics::Rule;

/// A diagnosis is what the rules make of one entry: what bounds it, what is wrong with it, and what they cannot tell.
#[derive(Clone, Debug, Default)]
pub struct Diagnosis {
    /// The metrics that [`super::Query::figures`] names, as far as this GPU has them.
    pub figures: Vec<Figure>,
    /// Says what bounds the entry, if a rule that names a bound holds for most of its time.
    pub verdict: Option<Finding>,
    /// Those with the most time at stake come first.
    pub findings: Vec<Finding>,
    /// The rules that counters are lacking for. Those for a verdict are here only if there is none.
    pub open: Vec<Arc<Rule>>,
}

/// A finding is a rule that holds for an entry, with the evidence.
#[derive(Clone, Debug)]
pub struct Finding {
    pub rule: Arc<Rule>,
    /// Those of its rule's that have a value, from the portion with the most time among those that it holds for.
    pub evidence: Vec<Figure>,
    /// The rank that the evidence is from, if the rule does not hold in every rank.
    pub location: Option<Location>,
    /// The most of the entry's time that mending it could save, from 0 to 1.
    pub gain: Option<f64>,
    /// The share of the entry's time that is in the launches that it holds for.
    pub extent: f64,
    /// What ranks it.
    stake: f64,
}

/// Holds the value of a metric; for a count, that of one dispatch.
#[derive(Clone, Debug)]
pub struct Figure {
    pub id: String,
    pub name: String,
    pub unit: String,
    pub value: FieldValue,
}
