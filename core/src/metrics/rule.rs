//! Rules, which say from a kernel's metrics what bounds it and what is wrong with it. See `docs/findings.md`.

use serde::Deserialize;

use super::written_formula::{Formula, parse_formula};
use crate::expr::{Expr, Symbol};

/// Half of the time is in dispatches that take no longer than this variable says.
pub const TYPICAL_SECONDS: &str = "typical_seconds";
/// This variable has the load of the busiest unit, which is a lower bound unless all units were counted.
pub(crate) const BUSIEST_LOAD: &str = "busiest_load";
const VARIABLES: [&str; 3] = ["seconds", TYPICAL_SECONDS, BUSIEST_LOAD];

/// Says what a kernel's time is mostly due to.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, strum::IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
#[serde(rename_all = "snake_case")]
pub enum Bound {
    Compute,
    Memory,
    Lds,
    Latency,
    TooLittleWork,
}

/// Holds a rule, as it is on one architecture. Its formulas name metrics, facts and times.
#[derive(Clone, Debug)]
pub struct Rule {
    pub id: String,
    pub title: String,
    pub advice: String,
    /// With this it gives a verdict, and without it a finding.
    pub bound: Option<Bound>,
    pub when: Expr,
    /// This condition overrules `when` if it is known to hold. No counter is collected just for it.
    pub unless: Option<Expr>,
    /// The most of the time, in percent, that fixing the fault could save.
    pub gain: Option<Expr>,
    /// A guess at the same, which only ranks the finding, and only if it has no gain.
    pub stake: Option<Expr>,
    pub evidence: Vec<String>,
    /// A rule with a load describes a unit of the GPU. The load is a share of what the unit can reach, in percent.
    pub load: Option<Expr>,
    /// The other units can give a verdict without this one's load, so no counter is asked for on its account.
    pub is_optional: bool,
    pub is_built_in: bool,
}

/// A rule as it is written in a file.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Entry {
    title: Option<String>,
    #[serde(default)]
    advice: String,
    bound: Option<Bound>,
    when: Option<Formula>,
    unless: Option<Formula>,
    gain: Option<Formula>,
    stake: Option<Formula>,
    #[serde(default)]
    evidence: Vec<String>,
    load: Option<Formula>,
    #[serde(default)]
    optional: bool,
}

impl Entry {
    /// Returns the first version of the format that has all that the rule uses.
    pub(super) fn version(&self) -> i64 {
        let reads_busiest_load = self.formulas().any(|text| text.contains(&format!("${BUSIEST_LOAD}")));
        if self.load.is_some() || self.optional || reads_busiest_load { 3 } else { 2 }
    }

    fn formulas(&self) -> impl Iterator<Item = &str> {
        let formulas = [&self.when, &self.unless, &self.gain, &self.stake, &self.load];
        formulas.into_iter().flatten().flat_map(Formula::variants).map(|(_, text)| text)
    }

    /// The metrics that it names on any architecture, or else what is wrong with it.
    pub(super) fn metrics(&self) -> Result<Vec<String>, String> {
        match self {
            Self { when: None, load: None, .. } => return Err("it needs `when`, or else `load`".into()),
            Self { load: Some(_), bound: None, .. } => return Err("a rule with `load` needs `bound`".into()),
            _ => {}
        }
        let mut metrics = self.evidence.clone();
        for text in self.formulas() {
            for symbol in parse_formula(text, &VARIABLES)?.leaves() {
                match symbol {
                    Symbol::Name(name) => metrics.push(name.clone()),
                    Symbol::Variable(name) if !name.ends_with("_PER_XCD") => {}
                    _ => return Err(format!("`{text}` reads a counter; define a metric that does, and name that")),
                }
            }
        }
        Ok(metrics)
    }

    /// `None` if its condition or its load is not for `arch`.
    pub(super) fn on(&self, id: &str, arch: &str, is_built_in: bool) -> Option<Rule> {
        let formula = |formula: Option<&Formula>| parse_formula(formula?.on(arch)?, &VARIABLES).ok();
        Some(Rule {
            id: id.into(),
            title: self.title.as_deref().unwrap_or(id).into(),
            advice: self.advice.trim().into(),
            bound: self.bound,
            when: if self.when.is_some() { formula(self.when.as_ref())? } else { Expr::Number(1.0) },
            unless: formula(self.unless.as_ref()),
            gain: formula(self.gain.as_ref()),
            stake: formula(self.stake.as_ref()),
            evidence: self.evidence.clone(),
            load: if self.load.is_some() { Some(formula(self.load.as_ref())?) } else { None },
            is_optional: self.optional,
            is_built_in,
        })
    }
}

impl Rule {
    /// Returns the ids of all the metrics that it names, with repeats.
    pub fn metrics(&self) -> impl Iterator<Item = &str> {
        let formulas =
            [Some(&self.when), self.unless.as_ref(), self.gain.as_ref(), self.stake.as_ref(), self.load.as_ref()];
        formulas.into_iter().flatten().flat_map(Expr::names).chain(self.evidence.iter().map(String::as_str))
    }
}
