//! A formula as a metric file has it, for a metric or for a rule. It may differ from one architecture to the next.

use std::collections::BTreeMap;

use serde::Deserialize;

use crate::catalog::Fact;
use crate::expr::{self, Expr, Symbol};

#[derive(Clone, Debug, Deserialize)]
#[serde(untagged, expecting = "expected a formula in quotes, or a table from architectures to formulas")]
pub(super) enum Formula {
    Everywhere(String),
    /// Keyed by architectures, separated by spaces; each may end in `*`.
    ByArch(BTreeMap<String, String>),
}

impl Formula {
    /// The longest pattern that matches wins.
    pub(super) fn on(&self, arch: &str) -> Option<&str> {
        let patterns =
            self.variants().flat_map(|(key, formula)| key.split_whitespace().map(move |pattern| (pattern, formula)));
        let matching = patterns.filter(|(pattern, _)| matches_any(pattern, arch));
        matching.max_by_key(|(pattern, _)| pattern.trim_end_matches('*').len()).map(|(_, formula)| formula)
    }

    pub(super) fn variants(&self) -> Box<dyn Iterator<Item = (&str, &str)> + '_> {
        match self {
            Self::Everywhere(formula) => Box::new(std::iter::once(("*", formula.as_str()))),
            Self::ByArch(formulas) => Box::new(formulas.iter().map(|(key, formula)| (key.as_str(), formula.as_str()))),
        }
    }
}

/// Says whether `arch` is among `patterns`, which are separated by spaces and may each end in `*`.
pub(super) fn matches_any(patterns: &str, arch: &str) -> bool {
    let matches = |pattern: &str| pattern.strip_suffix('*').map_or(pattern == arch, |prefix| arch.starts_with(prefix));
    patterns.split_whitespace().any(matches)
}

/// Beside the facts of the GPU, it may name the variables in `times`.
pub(super) fn parse_formula(formula: &str, times: &[&str]) -> Result<Expr, String> {
    let parsed = expr::parse(formula).map_err(|error| format!("{error} of `{formula}`"))?;
    if let Some(name) = unknown_variable(&parsed, times) {
        let facts = Fact::NAMED.map(|(name, _)| name).join(", $");
        return Err(format!("there is no ${name}; the variables are ${}, ${facts}", times.join(", $")));
    }
    Ok(parsed)
}

fn unknown_variable<'a>(formula: &'a Expr, times: &[&str]) -> Option<&'a str> {
    let is_known = |name: &str| {
        let is_per_xcd = name.ends_with("_PER_XCD") && super::expand_variable(name, super::Per::Kernel).is_some();
        times.contains(&name) || is_per_xcd || !matches!(Fact::named(name), Fact::Other(_))
    };
    formula.leaves().into_iter().find_map(|symbol| match symbol {
        Symbol::Variable(name) if !is_known(name) => Some(name.as_str()),
        _ => None,
    })
}
