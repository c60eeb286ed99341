//! Reads rocpmc's own format for metrics, sets and rules, in which the built-in ones are written too. See
//! `docs/metrics.md`.

use std::sync::LazyLock;

use indexmap::IndexMap;
use serde::Deserialize;
use toml::Spanned;

use super::written_formula::{Formula, parse_formula};
use super::{Field, Metric, rule};
use crate::expr::{self, Expr, Symbol};
use crate::files::{self, Text};

/// Version 2 is the same without the loads of units, and version 1 without any rules.
const VERSION: i64 = 3;

/// Holds one TOML file of metrics, sets and rules.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct File {
    version: i64,
    #[serde(default, rename = "set")]
    pub sets: IndexMap<String, Set>,
    #[serde(default, rename = "metric")]
    metrics: IndexMap<String, Spanned<Entry>>,
    #[serde(default, rename = "rule")]
    pub(super) rules: IndexMap<String, Spanned<rule::Entry>>,
}

/// A set gives one name to metrics that are asked for together.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Set {
    #[serde(default)]
    pub description: String,
    pub metrics: Vec<String>,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
struct Entry {
    name: Option<String>,
    #[serde(default)]
    unit: String,
    #[serde(default)]
    description: String,
    formula: Formula,
    peak: Option<Formula>,
}

#[derive(Deserialize)]
struct Versioned {
    version: Option<i64>,
}

/// This file is compiled into rocpmc, and has its own metrics and sets.
pub static BUILT_IN: LazyLock<File> = LazyLock::new(|| {
    File::parse(&Text::new("builtin.toml", include_str!("builtin.toml"))).expect("the built-in metrics are well formed")
});

/// The rules are apart from the metrics, so that only reports take the time to read them.
pub(super) static BUILT_IN_RULES: LazyLock<File> = LazyLock::new(|| {
    files::parse_toml(&Text::new("rules.toml", include_str!("rules.toml"))).expect("the built-in rules are well formed")
});

impl File {
    /// Reads a file, and checks its version and the ids and formulas of its metrics.
    pub(crate) fn parse(text: &Text) -> Result<Self, files::Error> {
        if !matches!(files::parse_toml::<Versioned>(text)?.version, Some(1..=VERSION)) {
            let problem =
                format!("this rocpmc reads metric files that start with `version = 1` and up to `version = {VERSION}`");
            return Err(files::Error::content(&text.path, problem));
        }
        let file: Self = files::parse_toml(text)?;
        for (id, entry) in &file.metrics {
            let fault = |problem: String| text.error_at(entry.span().start, format!("metric {id}: {problem}"));
            check_id(id).map_err(fault)?;
            let formulas = std::iter::once(&entry.get_ref().formula).chain(&entry.get_ref().peak);
            for (_, formula) in formulas.flat_map(Formula::variants) {
                parse_formula(formula, &["seconds", "busy_share"]).map_err(fault)?;
            }
        }
        Ok(file)
    }

    /// `text` is what it was read from. `is_metric` knows the other files too, since a rule may name their metrics.
    pub(super) fn check_rules(&self, text: &Text, is_metric: impl Fn(&str) -> bool) -> Result<(), files::Error> {
        for (id, entry) in &self.rules {
            let fault = |problem: String| text.error_at(entry.span().start, format!("rule {id}: {problem}"));
            let needed = entry.get_ref().version();
            if self.version < needed {
                return Err(fault(format!("a file with such a rule starts with `version = {needed}`")));
            }
            check_id(id).map_err(fault)?;
            if let Some(name) = entry.get_ref().metrics().map_err(fault)?.iter().find(|name| !is_metric(name)) {
                return Err(fault(format!(
                    "there is no metric {name:.80}; a rule names only metrics, so define one for a counter"
                )));
            }
        }
        Ok(())
    }

    pub(super) fn knows_of_rules(&self) -> bool {
        self.version >= 2
    }

    /// Drops the metrics whose ids `other` has too.
    pub(super) fn yield_to(&mut self, other: &Self) {
        self.metrics.retain(|id, _| !other.has(id));
    }

    pub(crate) fn ids(&self) -> impl Iterator<Item = &str> {
        self.metrics.keys().map(String::as_str)
    }

    /// Says whether it defines the metric `id` on any architecture.
    pub fn has(&self, id: &str) -> bool {
        self.metrics.contains_key(id)
    }

    /// Returns the metric `id`, unless the file lacks it or has no formula of it for `arch`.
    pub fn metric(&self, id: &str, arch: &str) -> Option<Metric> {
        let entry = self.metrics.get(id)?.get_ref();
        let value = Field::new("Value", entry.formula.on(arch)?);
        let peak = entry.peak.as_ref().and_then(|peak| peak.on(arch)).map(|peak| Field::new("Peak", peak));
        Some(Metric {
            id: id.into(),
            name: entry.name.as_deref().unwrap_or(id).into(),
            unit: entry.unit.clone(),
            description: entry.description.clone(),
            fields: std::iter::once(value).chain(peak).collect(),
            ..Metric::default()
        })
    }
}

fn check_id(id: &str) -> Result<(), String> {
    if expr::parse(id) != Ok(Expr::Leaf(Symbol::Name(id.into()))) {
        return Err("an id is a letter followed by letters, digits and underscores".into());
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(content: &str) -> Result<File, String> {
        File::parse(&Text::new("mine.toml", content)).map_err(|error| error.to_string())
    }

    #[test]
    fn the_most_specific_architecture_wins() {
        let file =
            parse("version = 1\n[metric.a.formula]\n'gfx9*' = '1'\n'gfx94* gfx950' = '2'\ngfx942 = '3'").unwrap();
        let formula = |arch| file.metric("a", arch).map(|metric| metric.fields[0].formula.clone());
        let found = ["gfx908", "gfx940", "gfx942", "gfx950", "gfx1100"].map(formula);
        assert_eq!(found.each_ref().map(Option::as_deref), [Some("1"), Some("2"), Some("3"), Some("2"), None]);
    }

    #[test]
    fn the_built_in_rules_name_only_built_in_metrics() {
        let text = Text::new("rules.toml", include_str!("rules.toml"));
        BUILT_IN_RULES.check_rules(&text, |id| BUILT_IN.has(id)).unwrap();
    }

    #[test]
    fn faults_name_their_line() {
        for (content, expected) in [
            ("version = 4\nnew = 1", "mine.toml: this rocpmc reads metric files that start with `version = 1`"),
            ("version = 1\n[metric.a]\nformual = 'A'", "mine.toml:3: unknown field `formual`"),
            ("version = 1\n\n[metric.a]\nformula = 'A +'", "mine.toml:3: metric a: expected"),
            ("version = 1\n[metric.a]\nformula = 'A / $secnods'", "mine.toml:2: metric a: there is no $secnods"),
            ("version = 1\n[metric.'a-b']\nformula = 'A'", "mine.toml:2: metric a-b: an id is"),
        ] {
            let message = parse(content).unwrap_err();
            assert!(message.starts_with(expected), "{message}");
        }
    }
}
