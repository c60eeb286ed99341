//! The value of a recipe over an interval, from the windows in which its groups were counted.

use std::sync::Arc;
use std::time::Duration;

use rocpmc_core::catalog::{Fact, XCC};
use rocpmc_core::expr::{Numbers, Reduction};
use rocpmc_core::measure::{self, Cause, Counted, Counts, Flag, Form, Gap, Scope};
use rocpmc_core::metrics::DispatchField;

use super::CompiledWatch;
use super::activity::Activity;
use super::group_sums::GroupSums;
use super::recipe::Recipe;
use super::scaling::{self, Scaling};

/// A count that was running for this share of the interval is called measured. Changing windows takes the rest.
const FULL_COVERAGE: f64 = 0.99;
pub const DIVIDES_BY_ZERO: &str = "it divides by zero: nothing of its kind happened";
pub const MISSED_ALL_WORK: &str =
    "the GPU was busy only while other passes were counting; ask for fewer counters, or for a longer interval";

#[derive(Clone, Debug)]
pub struct Part {
    /// The name of each dimension, and the position along it.
    pub position: Vec<(String, u32)>,
    pub number: Option<f64>,
    /// The part's error, which is taken to be the same percentage as that of the whole value.
    pub error: Option<f64>,
}

/// An interval, seen as one dispatch. Every register is scaled to the whole of it.
#[derive(Clone, Copy)]
pub struct Interval<'a> {
    pub watch: &'a CompiledWatch,
    pub recipe: &'a Arc<Recipe>,
    /// The sums of each group.
    pub group_sums: &'a [Option<GroupSums>],
    pub activity: &'a Activity,
    /// For how much of `length` the GPU was being sampled.
    pub enabled: Duration,
    pub length: Duration,
    /// Totals are to keep these dimensions.
    pub kept: &'a [String],
}

impl Interval<'_> {
    /// For how long the scarcest of the recipe's groups was counted.
    pub fn running(&self) -> Duration {
        self.recipe
            .groups
            .iter()
            .map(|group| self.scaling(*group).map_or(Duration::ZERO, |scaling| scaling.sums.running))
            .min()
            .unwrap_or(self.enabled)
    }

    pub fn value(&self) -> measure::Value {
        let Recipe { measure, reading, .. } = &**self.recipe;
        let mut value = measure.evaluate(0, reading, self, &[]);
        if value.gap().is_some_and(|gap| gap.cause == Cause::Undefined) {
            return Gap::new(Cause::Undefined, DIVIDES_BY_ZERO).into();
        }
        let has_unsure_time = self.has_unsure_time();
        if let Some(number) = value.number()
            && (value.coverage < FULL_COVERAGE || has_unsure_time)
        {
            // Such a ratio is exact for its own windows, but still has an error, since the others may have differed.
            if has_unsure_time || !self.is_ratio_as_counted() {
                value.flags.insert(Flag::Scaled);
            }
            let slopes = measure.slopes(0, reading, self);
            value.error = Some(scaling::error(self.recipe, number, &slopes, self.group_sums, self.activity));
        }
        value
    }

    /// Whether slow calls or a changing clock leave a time that the value rests on noticeably unsure.
    fn has_unsure_time(&self) -> bool {
        self.recipe.reading.parts.iter().any(|part| {
            let Ok(Scaling { sums, .. }) = self.scaling(part.pass) else { return false };
            let of_length = if self.recipe.measure.is_ratio() { 0.0 } else { sums.length_error / sums.seconds.sum };
            let of_clock = |input: &usize| sums.clock_error(sums.position_of(self.recipe.columns[*input]));
            of_length + part.inputs.iter().map(of_clock).sum::<f64>() > 1.0 - FULL_COVERAGE
        })
    }

    /// Why some windows of one of the recipe's groups were dropped, if any were.
    pub fn why_dropped(&self) -> Option<&Gap> {
        self.recipe.groups.iter().find_map(|group| self.group_sums[*group].as_ref()?.failure.as_ref())
    }

    /// Whether the scaling cancels out, which leaves a ratio of what its own windows counted.
    fn is_ratio_as_counted(&self) -> bool {
        let Recipe { measure, reading, groups, .. } = &**self.recipe;
        measure.is_ratio()
            && !reading.rests_on_durations
            && !reading.mixes_passes()
            && groups.iter().all(|group| self.scaling(*group).is_ok_and(|scaling| scaling.has_one_factor()))
    }

    /// The value at each position along the dimensions that the subscriber asked for. `whole` is the value over all
    /// positions.
    pub fn parts(&self, whole: &measure::Value) -> Vec<Part> {
        let Some(total) = whole.number() else { return Vec::new() };
        if !self.recipe.has_instance_values || self.watch.dimensions.is_empty() {
            return Vec::new();
        }
        let by_position = Self { kept: &self.watch.dimensions, ..*self };
        let values = self.recipe.measure.evaluate_instances(&self.recipe.reading, &by_position);
        let mut parts = Vec::new();
        for (index, &number) in values.numbers.iter().enumerate() {
            let names = values.shape.iter().map(|dimension| dimension.name.clone());
            let mut position: Vec<(String, u32)> = names.zip(values.position(index)).collect();
            // Dimensions with one position are left out. Where that is all of them, as on a partition, one must stay.
            if position.is_empty() {
                let outermost = self.watch.dimensions.iter().find(|name| *name == XCC);
                position.push((outermost.unwrap_or(&self.watch.dimensions[0]).clone(), 0));
            }
            let mut part = Part { position, number: None, error: None };
            if number.is_finite() {
                let share = if total == 0.0 { 1.0 } else { (number / total).abs() };
                part.number = Some(number);
                part.error = whole.error.map(|error| error * share);
            }
            parts.push(part);
        }
        parts
    }

    /// `Err` if the group was not counted.
    pub fn windows_of(&self, group: usize) -> Result<Scaling<'_>, Gap> {
        match &self.group_sums[group] {
            Some(sums) if !sums.running.is_zero() && !sums.is_saturated() => {
                Ok(Scaling { sums, activity: self.activity })
            }
            Some(GroupSums { failure: Some(gap), .. }) => Err(gap.clone()),
            _ => Err(Gap::new(Cause::NotScheduled, "its pass was not scheduled in this interval")),
        }
    }

    /// `Err` if the group's windows cannot stand for the interval.
    fn scaling(&self, group: usize) -> Result<Scaling<'_>, Gap> {
        let scaling = self.windows_of(group)?;
        if scaling.missed_all_work() {
            return Err(Gap::new(Cause::NotScheduled, MISSED_ALL_WORK));
        }
        Ok(scaling)
    }

    /// What the windows of `sums` counted of an input, which is the register at `position`.
    pub fn unscaled<'t>(&self, sums: &'t GroupSums, position: usize, input: usize) -> Numbers<'t> {
        let register = self.recipe.columns[input].register;
        let sum = &sums.registers[position];
        let instances = Numbers { numbers: sum.instances[..].into(), shape: sum.shape[..].into() };
        match self.recipe.measure.inputs[input].scope {
            Scope::Total if self.kept.is_empty() => Numbers::one(sum.total),
            Scope::Total => {
                let has_one_position = |name: &str| sum.shape.iter().any(|found| found.name == name && found.size == 1);
                let is_dropped = |name: &str| has_one_position(name) || self.kept.iter().all(|kept| kept != name);
                instances.collapse(is_dropped, |_, _| true, Reduction::Sum)
            }
            Scope::Channel(channel) => {
                let position = self.watch.catalog.counters[register.basic].position_of_channel(channel);
                let is_wanted = |name: &str, at| position.iter().all(|(along, wanted)| *along != name || *wanted == at);
                instances.collapse(|_| true, is_wanted, Reduction::Sum)
            }
            Scope::Instances | Scope::EachChannel => instances,
        }
    }
}

impl Counts for Interval<'_> {
    fn counter(&self, group: usize, input: usize, _: Form) -> Result<Counted<'_>, Gap> {
        let scaling = self.scaling(group)?;
        let position = scaling.sums.position_of(self.recipe.columns[input]);
        let factor = scaling.factor(scaling.basis(position));
        Ok(self.unscaled(scaling.sums, position, input).map(|count| count * factor).into())
    }

    fn dispatch(&self, _: usize, field: DispatchField, _: Form) -> Result<Counted<'_>, Gap> {
        as_one_dispatch(self.enabled, field)
    }

    fn fact(&self, fact: &Fact) -> Option<f64> {
        self.watch.gpu.fact(fact)
    }

    fn pair_up(&self, _: usize, _: usize) -> bool {
        true
    }

    fn coverage(&self, group: usize) -> f64 {
        self.scaling(group).map_or(0.0, |scaling| scaling.sums.running.div_duration_f64(self.length).min(1.0))
    }
}

/// What a formula that is written for dispatches reads of a stretch of sampling.
pub fn as_one_dispatch(length: Duration, field: DispatchField) -> Result<Counted<'static>, Gap> {
    let number = match field {
        DispatchField::Start => 0.0,
        DispatchField::End => length.as_nanos() as f64,
        DispatchField::Unit => 1.0,
        DispatchField::Launch(_) => return Err(Cause::Unsupported.into()),
    };
    Ok(Numbers::one(number).into())
}
