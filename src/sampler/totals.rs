//! The counts behind a value, which can be added up over samples. The value itself cannot: a mean of ratios gives a
//! quiet second the same weight as a busy one.
//!
//! A sample whose pass missed the work has no value, but it has totals. To leave it out, and keep the idle ones, would
//! make a sparse load seem lighter than it is. Its work is scaled by the count per work of the samples that saw some.

use std::sync::Arc;
use std::time::Duration;

use rocpmc_core::catalog::{Dimension, Fact};
use rocpmc_core::expr::Numbers;
use rocpmc_core::measure::{self, Cause, Counted, Counts, Form, Gap, Scope};
use rocpmc_core::metrics::DispatchField;
use serde::{Deserialize, Serialize};

use super::CompiledWatch;
use super::estimate::{Interval, as_one_dispatch};
use super::recipe::Recipe;
use super::scaling::{Basis, Work};

/// The counts behind one value. They are stored in a job's report.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Totals {
    seconds: f64,
    counters: Vec<Total>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Total {
    /// A counter that two parts of a metric read has a total for each.
    part: usize,
    counter: String,
    /// One count, or one for each instance if the formula needs them apart.
    counts: Vec<f64>,
    /// The work of the samples in which its pass saw some, and the part of `counts` that went with it.
    seen_work: f64,
    counts_of_work: Vec<f64>,
    /// The work that `counts` leaves out.
    missed_work: f64,
}

impl Total {
    /// The counts, with an estimate for the missed work if some work has been seen.
    fn estimate(&self) -> Vec<f64> {
        let missed_share = if self.seen_work > 0.0 { self.missed_work / self.seen_work } else { 0.0 };
        self.counts.iter().zip(&self.counts_of_work).map(|(count, of_work)| count + of_work * missed_share).collect()
    }
}

fn add_each(sums: &mut [f64], added: &[f64]) {
    for (sum, added) in sums.iter_mut().zip(added) {
        *sum += added;
    }
}

impl Totals {
    pub fn are_of_same_counters(&self, other: &Self) -> bool {
        let is_same = |(one, other): (&Total, &Total)| {
            one.part == other.part && one.counter == other.counter && one.counts.len() == other.counts.len()
        };
        self.counters.len() == other.counters.len() && self.counters.iter().zip(&other.counters).all(is_same)
    }

    /// Both must be of the same counters.
    pub fn add(&mut self, other: &Self) {
        self.seconds += other.seconds;
        for (total, added) in self.counters.iter_mut().zip(&other.counters) {
            add_each(&mut total.counts, &added.counts);
            add_each(&mut total.counts_of_work, &added.counts_of_work);
            total.seen_work += added.seen_work;
            total.missed_work += added.missed_work;
        }
    }

    pub(super) fn has_seen_work(&self) -> bool {
        self.counters.iter().all(|total| total.seen_work > 0.0)
    }

    /// Whether some counter's pass has missed work and never seen any, so that nothing is known of what it counted.
    pub fn has_unknown_work(&self) -> bool {
        self.counters.iter().any(|total| total.missed_work > 0.0 && total.seen_work == 0.0)
    }
}

/// What one sample adds to the totals of a value, with the formula that turns totals into the value.
#[derive(Clone, Debug)]
pub struct Contribution {
    pub totals: Totals,
    /// What the sample weighs in a ratio over many: its work if the ratio is one of work, and else its seconds.
    pub weight_in_ratio: f64,
    watch: Arc<CompiledWatch>,
    recipe: Arc<Recipe>,
    /// One for each of the totals.
    inputs: Vec<TotalInput>,
}

#[derive(Clone, Debug)]
struct TotalInput {
    group: usize,
    input: usize,
    shape: Vec<Dimension>,
}

impl Contribution {
    /// `None` if a counter was not counted. A value that divides by zero or missed the work still contributes.
    pub(super) fn of(interval: &Interval, watch: &Arc<CompiledWatch>) -> Option<Self> {
        let recipe = interval.recipe;
        let (mut counters, mut inputs) = (Vec::new(), Vec::new());
        let mut is_of_work = !recipe.reading.rests_on_durations;
        for (position, part) in recipe.reading.parts.iter().enumerate() {
            for &input in &part.inputs {
                let scaling = interval.windows_of(part.pass).ok()?;
                let register = scaling.sums.position_of(recipe.columns[input]);
                let ticks_when_idle = scaling.sums.registers[register].ticks_when_idle;
                is_of_work &= !ticks_when_idle && scaling.sums.knows_work;
                let (basis, seen_work, missed_work) = match scaling.work() {
                    Work::Seen(work) => (scaling.basis(register), work, 0.0),
                    Work::Missed(work) if !ticks_when_idle => (Basis::Time, 0.0, work),
                    Work::Missed(_) | Work::Idle => (scaling.basis(register), 0.0, 0.0),
                };
                let factor = scaling.factor(basis);
                let counted = interval.unscaled(scaling.sums, register, input).map(|count| count * factor);
                if !counted.numbers.iter().all(|count| count.is_finite()) {
                    return None;
                }
                let name = recipe.measure.inputs[input].name(&watch.catalog);
                let counter = match recipe.measure.inputs[input].scope {
                    Scope::Channel(channel) => format!("{name}[{channel}]"),
                    _ if recipe.columns[input].is_timed => format!("{name} as time"),
                    _ => name.into(),
                };
                let counts = counted.numbers.to_vec();
                let went_with_work = seen_work > 0.0 && basis == Basis::Work;
                let counts_of_work = if went_with_work { counts.clone() } else { vec![0.0; counts.len()] };
                counters.push(Total { part: position, counter, counts, seen_work, counts_of_work, missed_work });
                inputs.push(TotalInput { group: part.pass, input, shape: counted.shape.to_vec() });
            }
        }
        let totals = Totals { seconds: interval.enabled.as_secs_f64(), counters };
        let weight_in_ratio = if is_of_work { interval.activity.all_work().sum } else { totals.seconds };
        Some(Self { totals, weight_in_ratio, watch: watch.clone(), recipe: recipe.clone(), inputs })
    }

    /// The sample's work, which counts as missed if any of the value's counters missed it.
    pub fn work(&self) -> Work {
        let counters = &self.totals.counters;
        if let Some(total) = counters.iter().find(|total| total.missed_work > 0.0) {
            return Work::Missed(total.missed_work);
        }
        match counters.iter().find(|total| total.seen_work > 0.0) {
            Some(total) => Work::Seen(total.seen_work),
            None => Work::Idle,
        }
    }

    pub(super) fn is_of_same_value(&self, other: &Self) -> bool {
        (Arc::ptr_eq(&self.recipe, &other.recipe) || self.recipe == other.recipe)
            && self.totals.are_of_same_counters(&other.totals)
    }

    pub fn mixes_passes(&self) -> bool {
        self.recipe.reading.mixes_passes()
    }

    pub(super) fn is_count(&self) -> bool {
        self.recipe.measure.is_count()
    }

    /// Whether the value is something per time.
    pub fn is_rate(&self) -> bool {
        !self.recipe.measure.is_count() && !self.recipe.measure.is_ratio()
    }

    /// The value over all the time of `totals`, which must be of the same counters as this sample's.
    pub fn evaluate(&self, totals: &Totals) -> measure::Value {
        self.recipe.measure.evaluate(0, &self.recipe.reading, &Summed { contribution: self, totals }, &[])
    }
}

struct Summed<'a> {
    contribution: &'a Contribution,
    totals: &'a Totals,
}

impl Counts for Summed<'_> {
    fn counter(&self, group: usize, input: usize, _: Form) -> Result<Counted<'_>, Gap> {
        let mut all = self.contribution.inputs.iter().zip(&self.totals.counters);
        let found = all.find(|(source, _)| source.group == group && source.input == input);
        let (source, total) = found.ok_or(Cause::NotCollected)?;
        Ok(Numbers { numbers: total.estimate().into(), shape: source.shape[..].into() }.into())
    }

    fn dispatch(&self, _: usize, field: DispatchField, _: Form) -> Result<Counted<'_>, Gap> {
        as_one_dispatch(Duration::try_from_secs_f64(self.totals.seconds).map_err(|_| Cause::NoDuration)?, field)
    }

    fn fact(&self, fact: &Fact) -> Option<f64> {
        self.contribution.watch.gpu.fact(fact)
    }

    fn pair_up(&self, _: usize, _: usize) -> bool {
        true
    }

    /// Each sample's counts were scaled to the whole of it already.
    fn coverage(&self, _: usize) -> f64 {
        1.0
    }
}
