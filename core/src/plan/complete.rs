//! A plan with all that follows from it: the definitions that a profiler must be given, and what a user should know.

use std::collections::{BTreeMap, BTreeSet};

use super::verify::{self, Fault};
use super::{Plan, Rules};
use crate::catalog::{Catalog, Definition, KnownDefect, LimitSource, Release, Source};
use crate::hash::IndexSet;
use crate::metrics::Metric;
use crate::request::{Demand, Item, Origin, Unplannable, some_of};

/// Holds a plan, and what it was made from.
pub struct CompletePlan<'a> {
    pub plan: &'a Plan,
    pub catalog: &'a Catalog,
    pub rules: &'a Rules,
    pub demand: &'a Demand,
    /// The definition of each of [`Plan::metrics`].
    pub metrics: &'a [Metric],
}

/// Says what a user should know about a plan before they trust it. A variant's name is its stable code.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error, strum::IntoStaticStr, strum::VariantNames)]
#[strum(serialize_all = "SCREAMING_SNAKE_CASE")]
pub enum Warning {
    #[error(
        "row {} does not fit one pass, and is split over {passes}{}",
        row + 1,
        fault.as_ref().map(|fault| format!(": {fault}")).unwrap_or_default()
    )]
    RowSplit { row: usize, passes: usize, fault: Option<Fault> },
    #[error("metric {id} ({name}) is left out: {reason}")]
    MetricLeftOut { id: String, name: String, reason: Unplannable },
    #[error("metric {id} ({name}) is not to be trusted: {defect}")]
    MetricDefect { id: String, name: String, defect: &'static KnownDefect },
    #[error("what was asked for needs no counters, so there is no pass to run")]
    NoPasses,
    #[error("the limit of {block} is unknown, so one register is assumed")]
    LimitAssumed { block: String },
    #[error("ROCm {release} or later is needed for {}", some_of(names))]
    NewerRocmNeeded { release: Release, names: Vec<String> },
    #[error("on {arch} many counters read 0 outside a stable power state; `amd-smi set -l stable_std` gives one")]
    StablePowerNeeded { arch: String },
}

impl CompletePlan<'_> {
    fn items(&self) -> impl Iterator<Item = &Item> {
        self.plan.passes.iter().flat_map(|pass| &pass.items)
    }

    /// Returns every name in the plan that the stock SDK lacks, and those that their formulas need in turn.
    pub fn definitions(&self) -> Vec<Definition> {
        let catalog = self.catalog;
        let is_extra = |item: &Item| !catalog.is_stock(&item.name(catalog));
        let mut needed: IndexSet<Item> =
            self.items().map(|item| Item { device: None, ..*item }).filter(is_extra).collect();
        let mut next = 0;
        while let Some(&item) = needed.get_index(next) {
            let mut inputs = vec![item.counter];
            if let Some(formula) = &catalog.counters[item.counter].formula {
                inputs.extend(formula.names().filter_map(|name| catalog.id(name)));
            }
            needed.extend(inputs.into_iter().map(Item::of).filter(is_extra));
            next += 1;
        }
        needed.into_iter().map(|item| extra_definition(catalog, item)).collect()
    }

    /// Lists the plan's own warnings; those of the request are in [`Demand::warnings`].
    /// With `repack`, a row that is split is no news.
    pub fn warnings(&self, repack: bool) -> Vec<Warning> {
        let mut warnings = if repack { Vec::new() } else { self.split_rows() };
        warnings.extend(self.unreliable_metrics());
        if self.plan.passes.is_empty() && !self.metrics.is_empty() && self.plan.metrics.iter().all(Result::is_ok) {
            warnings.push(Warning::NoPasses);
        }
        warnings.extend(self.assumed_limits());
        warnings.extend(self.newer_names());
        if self.catalog.architecture.needs_stable_power && !self.plan.passes.is_empty() {
            warnings.push(Warning::StablePowerNeeded { arch: self.catalog.arch.clone() });
        }
        warnings
    }

    fn split_rows(&self) -> Vec<Warning> {
        let mut warnings = Vec::new();
        for (group, passes) in self.demand.groups.iter().zip(&self.plan.groups) {
            let Origin::Row(row) = group.origin else { continue };
            if passes.len() > 1 && !group.loose {
                let fault = verify::faults(self.catalog, self.rules, &group.items).into_iter().next();
                warnings.push(Warning::RowSplit { row, passes: passes.len(), fault });
            }
        }
        warnings
    }

    fn unreliable_metrics(&self) -> impl Iterator<Item = Warning> {
        self.metrics.iter().enumerate().filter_map(|(position, Metric { id, name, .. })| {
            if let Err(reason) = &self.plan.metrics[position] {
                return Some(Warning::MetricLeftOut { id: id.clone(), name: name.clone(), reason: reason.clone() });
            }
            let defect = self.demand.metrics[position].as_ref().ok()?.measure.known_defect(self.catalog)?;
            Some(Warning::MetricDefect { id: id.clone(), name: name.clone(), defect })
        })
    }

    fn newer_names(&self) -> impl Iterator<Item = Warning> {
        let mut by_release: BTreeMap<Release, BTreeSet<&str>> = BTreeMap::new();
        for counter in self.items().map(|item| &self.catalog.counters[item.counter]) {
            if let Some(release) = counter.since {
                by_release.entry(release).or_default().insert(counter.name());
            }
        }
        by_release.into_iter().rev().map(|(release, names)| Warning::NewerRocmNeeded {
            release,
            names: names.into_iter().map(Into::into).collect(),
        })
    }

    fn assumed_limits(&self) -> impl Iterator<Item = Warning> {
        let registers = self.items().flat_map(|item| self.catalog.counters[item.counter].uses());
        let blocks = registers.map(|register| register.event.block);
        let assumed: BTreeSet<_> =
            blocks.filter(|block| self.rules.limits.get(*block).source == LimitSource::Assumed).collect();
        assumed.into_iter().map(|block| Warning::LimitAssumed { block: self.catalog.blocks[block].name.clone() })
    }
}

/// What the SDK must be told to collect `item` under its name.
fn extra_definition(catalog: &Catalog, item: Item) -> Definition {
    let counter = &catalog.counters[item.counter];
    let Some(channel) = item.channel else { return counter.definition.clone() };
    let along: Vec<String> =
        counter.position_of_channel(channel).iter().map(|(dimension, at)| format!("{dimension}=[{at}]")).collect();
    let source = Source::Formula(format!("select({},[{}])", counter.name(), along.join(",")));
    Definition { name: item.name(catalog), description: String::new(), source, extra: true }
}
