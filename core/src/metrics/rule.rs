//! Rules, which say from a kernel's metrics what bounds it and what is wrong with it. See `docs/findings.md`.

use serde::Deserialize;

use super::written_formula::{Formula, parse_formula};
use crate::expr::{Expr, Symbol};

/// Half of the time is in dispatches that take no longer than this variable says.
pub const TYPICAL_SECONDS: &str = "typical_seconds";
const TIMES: [&str; 2] = ["seconds", TYPICAL_SECONDS];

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
}

/// A rule as it is written in a file.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Entry {
    title: Option<String>,
    #[serde(default)]
    advice: String,
    bound: Option<Bound>,
    when: Formula,
    unless: Option<Formula>,
    gain: Option<Formula>,
    stake: Option<Formula>,
    #[serde(default)]
    evidence: Vec<String>,
}

impl Entry {
    /// The metrics that it names on any architecture, or else what is wrong with it.
    pub(super) fn metrics(&self) -> Result<Vec<String>, String> {
        let mut metrics = self.evidence.clone();
        let formulas = [Some(&self.when), self.unless.as_ref(), self.gain.as_ref(), self.stake.as_ref()];
        for (_, text) in formulas.into_iter().flatten().flat_map(Formula::variants) {
            for symbol in parse_formula(text, &TIMES)?.leaves() {
                match symbol {
                    Symbol::Name(name) => metrics.push(name.clone()),
                    Symbol::Variable(name) if !name.ends_with("_PER_XCD") => {}
                    _ => return Err(format!("`{text}` reads a counter; define a metric that does, and name that")),
                }
            }
        }
        Ok(metrics)
    }

    /// `None` if it has no condition for `arch`.
    pub(super) fn on(&self, id: &str, arch: &str) -> Option<Rule> {
        let formula = |formula: Option<&Formula>| parse_formula(formula?.on(arch)?, &TIMES).ok();
        Some(Rule {
            id: id.into(),
            title: self.title.as_deref().unwrap_or(id).into(),
            advice: self.advice.trim().into(),
            bound: self.bound,
            when: formula(Some(&self.when))?,
            unless: formula(self.unless.as_ref()),
            gain: formula(self.gain.as_ref()),
            stake: formula(self.stake.as_ref()),
            evidence: self.evidence.clone(),
        })
    }
}

impl Rule {
    /// Returns the ids of all the metrics that it names, with repeats.
    pub fn metrics(&self) -> impl Iterator<Item = &str> {
        let formulas = [Some(&self.when), self.unless.as_ref(), self.gain.as_ref(), self.stake.as_ref()];
        formulas.into_iter().flatten().flat_map(Expr::names).chain(self.evidence.iter().map(String::as_str))
    }
}
