//! The counts that one row reads of a kernel, scaled to all its dispatches, and how far they can be trusted.

use std::iter;

use super::cycles;
use super::evaluator::Evaluator;
use super::rows::Row;
use super::turns::Scaling;
use rocpmc_core::catalog::Fact;
use rocpmc_core::expr::{Numbers, Series};
use rocpmc_core::measure::{Cause, Counted, Counts, Flag, Form, Gap, Measure, Reading, Scope, Variance};
use rocpmc_core::metrics::DispatchField;

/// The share by which durations are stretched to see what that does to a formula.
const STRETCH: f64 = 1e-6;

/// What one row reads of a kernel.
#[derive(Clone)]
pub(crate) struct RowCounts<'a> {
    pub kernel: &'a Evaluator<'a>,
    pub row: &'a Row,
    pub measure: &'a Measure,
    /// The inputs that are taken as zero, which makes the value a lower bound.
    pub omitted: &'a [usize],
    /// Groups that took turns are paired round by round, and the last round may have been cut short.
    pub rounds: usize,
    /// For each run that it reads and that missed dispatches, the scaling that fits its counters best.
    pub scalings: Vec<(usize, &'a Scaling<'a>)>,
    /// Dispatches are given as they were. Otherwise they are restated to the mean size of all in their pass.
    pub are_as_counted: bool,
    /// The run whose durations are given a little longer.
    pub stretched: Option<usize>,
}

impl RowCounts<'_> {
    /// Returns the flags that go with every measured value of the row.
    pub(crate) fn flags(&self, reading: &Reading, runs: &[usize]) -> Vec<Flag> {
        let Self { kernel, row, .. } = self;
        let is_merged = |run: &usize| kernel.context.recording.passes[kernel.runs[*run].pass].merged_from.is_some();
        let mut flags = Vec::new();
        if row.mixes_when_merged && runs.iter().any(is_merged) {
            flags.push(Flag::MixedPasses);
        }
        if row.known_defect.is_some() {
            flags.push(Flag::KnownDefect);
        }
        if runs.iter().any(|run| kernel.runs[*run].len() < kernel.dispatches) {
            flags.push(Flag::Partial);
        }
        if self.has_excess_cycles(reading) {
            flags.push(if self.measure.takes_dispatches() { Flag::ExcessCycles } else { Flag::CyclesCapped });
        }
        if !self.omitted.is_empty() {
            flags.push(Flag::LowerBound);
        }
        flags
    }

    fn has_excess_cycles(&self, reading: &Reading) -> bool {
        for part in &reading.parts {
            for input in part.inputs.iter().filter(|input| self.row.cycle_inputs.contains(input)) {
                if let Some(names) = self.row.sources[*input].first()
                    && let Some(column) = self.kernel.column(names, part.pass)
                    && let Ok(possible) = self.kernel.possible_cycles(column)
                    && column.total > cycles::HARMLESS_EXCESS * possible
                {
                    return true;
                }
            }
        }
        false
    }

    /// Half the width of a 95% interval around the field's `value`, from how the dispatches that were seen scatter.
    pub(crate) fn error(&self, field: usize, reading: &Reading, value: f64) -> Option<f64> {
        let slopes = self.measure.slopes(field, reading, self);
        let mut variances = Vec::new();
        for &(position, scaling) in &self.scalings {
            let run = self.kernel.runs[position];
            let mut effects = vec![0.0; run.len()];
            for slope in slopes.iter().filter(|slope| slope.pass == position) {
                // The value of a derived ratio is a mean, of which each dispatch has only a share.
                let is_count = self.measure.inputs[slope.input].degree == Some(1);
                let share = if is_count { 1.0 } else { 1.0 / (run.stands_for() * scaling.of_totals) };
                for column in
                    self.row.sources[slope.input].iter().filter_map(|names| self.kernel.column(names, position))
                {
                    let centre = if is_count { 0.0 } else { slope.count };
                    for (effect, count) in effects.iter_mut().zip(column.values) {
                        *effect += slope.per_count * share * (count - centre);
                    }
                }
            }
            let stretched = Self { stretched: Some(position), ..self.clone() };
            let change = self.measure.evaluate(field, reading, &stretched, &[]).number()? - value;
            if change != 0.0 {
                let per_nanosecond = change / (STRETCH * run.total(run.nanoseconds()) * scaling.of_totals);
                for (effect, time) in effects.iter_mut().zip(run.nanoseconds()) {
                    *effect += per_nanosecond * time;
                }
            }
            variances.push(scaling.variance(&effects, value));
        }
        Some(variances.into_iter().sum::<Variance>().error()).filter(|error| error.is_finite())
    }

    fn scaling(&self, run: usize) -> Option<&Scaling<'_>> {
        self.scalings.iter().find(|(own, _)| *own == run).map(|(_, scaling)| *scaling)
    }

    /// What a run's totals are multiplied by, to stand for all the dispatches of its pass.
    fn scale_of_totals(&self, run: usize) -> f64 {
        self.scaling(run).map_or(1.0, |scaling| scaling.of_totals)
    }

    /// What the counts and the duration of each of a run's dispatches are multiplied by.
    fn scale_of_dispatches(&self, run: usize) -> f64 {
        match self.scaling(run) {
            Some(scaling) if !self.are_as_counted => scaling.of_means,
            _ => 1.0,
        }
    }

    /// As many of a run's numbers as pair up with those of the row's other runs.
    fn paired<'n>(&self, numbers: &'n [f64]) -> &'n [f64] {
        &numbers[..numbers.len().min(self.rounds)]
    }
}

impl Counts for RowCounts<'_> {
    fn counter(&self, run: usize, position: usize, form: Form) -> Result<Counted<'_>, Gap> {
        if self.omitted.contains(&position) {
            return Ok(Numbers::one(0.0).into());
        }
        let (input, catalog) = (&self.measure.inputs[position], self.kernel.context.catalog);
        let lacking = || match (input.name(catalog), input.scope) {
            (name, Scope::Channel(channel)) => Gap::new(Cause::NotCollected, format!("{name}[{channel}]")),
            (name, Scope::Instances) => Gap::new(Cause::NotCollected, format!("each instance of {name}")),
            (name, _) => Gap::new(Cause::NotCollected, name),
        };
        let column = |names: &Vec<usize>| match self.kernel.column(names, run) {
            Some(column) if column.is_silent => Err(Gap::new(Cause::NotCounting, input.name(catalog))),
            Some(column) if column.is_saturated => Err(Gap::new(Cause::Saturated, input.name(catalog))),
            found => found.ok_or_else(lacking),
        };
        let total = |names| {
            let column = column(names)?;
            if column.total.is_nan() {
                Err(lacking())
            } else if input.degree != Some(1) {
                // A derived counter that is a ratio has no total, and its mean stands in.
                Ok(column.total / self.kernel.runs[run].stands_for())
            } else if self.row.cycle_inputs.contains(&position) && !self.measure.takes_dispatches() {
                Ok(self.kernel.possible_cycles(column)? * self.scale_of_totals(run))
            } else {
                Ok(column.total * self.scale_of_totals(run))
            }
        };
        match (&self.row.sources[position][..], input.scope, form) {
            ([], ..) | (_, Scope::Instances, Form::Dispatches) => Err(lacking()),
            (channels, Scope::Instances, Form::Totals) => {
                let shape = input.id().into_iter().flat_map(|id| catalog.counters[id].channel_dimensions()).cloned();
                let numbers: Vec<f64> = channels.iter().map(total).collect::<Result<_, _>>()?;
                Ok(Numbers { numbers: numbers.into(), shape: shape.collect() }.into())
            }
            ([names, ..], _, Form::Totals) => Ok(Numbers::one(total(names)?).into()),
            ([names, ..], _, Form::Dispatches) => {
                let column = column(names)?;
                let (mut numbers, scale) = (Numbers::column(self.paired(column.values)), self.scale_of_dispatches(run));
                if scale != 1.0 && input.degree == Some(1) {
                    numbers = numbers.map(|count| count * scale);
                }
                Ok(Counted { numbers, is_complete: !column.total.is_nan() })
            }
        }
    }

    fn dispatch(&self, run: usize, field: DispatchField, form: Form) -> Result<Counted<'_>, Gap> {
        let stretch = if self.stretched == Some(run) { 1.0 + STRETCH } else { 1.0 };
        let (scale, scale_of_each) = (self.scale_of_totals(run), self.scale_of_dispatches(run) * stretch);
        let run = self.kernel.runs[run];
        let owned = |numbers: Series<'static>| Numbers { numbers, ..Numbers::MISSING };
        let numbers = match (field, form) {
            // Sums of timestamps would be too large to tell apart.
            (DispatchField::Start, Form::Totals) => Numbers::one(0.0),
            (DispatchField::End, Form::Totals) => Numbers::one(run.total(run.nanoseconds()) * scale * stretch),
            (DispatchField::Unit, Form::Totals) => Numbers::one(self.kernel.subject.turns.whole_of(run).stands_for()),
            (DispatchField::Launch(field), Form::Totals) => {
                let whole = self.kernel.subject.turns.whole_of(run);
                Numbers::one(whole.total(whole.launch_field(field)))
            }
            // Durations that are not as counted start at zero, where a float keeps all their digits.
            (DispatchField::Start, Form::Dispatches) if !self.are_as_counted => {
                owned(iter::repeat_n(0.0, run.len().min(self.rounds)).collect())
            }
            (DispatchField::End, Form::Dispatches) if !self.are_as_counted => {
                owned(run.nanoseconds().map(|time| time * scale_of_each).take(self.rounds).collect())
            }
            (DispatchField::Start, Form::Dispatches) => Numbers::column(self.paired(&run.starts)),
            (DispatchField::End, Form::Dispatches) => Numbers::column(self.paired(&run.ends)),
            (DispatchField::Unit, Form::Dispatches) => owned(iter::repeat_n(1.0, run.len().min(self.rounds)).collect()),
            (DispatchField::Launch(field), Form::Dispatches) => {
                owned(run.launch_field(field).take(self.rounds).collect())
            }
        };
        let is_complete = field != DispatchField::End || numbers.numbers.iter().all(|end| !end.is_nan());
        Ok(Counted { numbers, is_complete })
    }

    fn only_count(&self, run: usize, position: usize) -> Option<f64> {
        if self.row.reads_instances
            || !self.omitted.is_empty()
            || !self.scalings.is_empty()
            || self.kernel.runs[run].len() > 1
        {
            return None;
        }
        let column = self.kernel.column(self.row.sources[position].first()?, run)?;
        (!column.is_silent && !column.is_saturated && !column.total.is_nan()).then(|| column.values[0])
    }

    fn gives_single_numbers(&self, form: Form) -> bool {
        !self.row.reads_instances
            && (form == Form::Totals || self.kernel.runs.first().is_some_and(|longest| longest.len() == 1))
    }

    fn fact(&self, fact: &Fact) -> Option<f64> {
        self.kernel.fact(fact)
    }

    fn pair_up(&self, one: usize, other: usize) -> bool {
        let Evaluator { runs, first_alike, subject, works, .. } = self.kernel;
        if runs[one].pass == runs[other].pass {
            return runs[one].starts_like(runs[other]);
        }
        subject.may_pair_passes && first_alike[one] == first_alike[other] && works[one].is_like(works[other])
    }

    fn can_restate(&self, one: usize, other: usize) -> bool {
        !self.kernel.works[one].is_beyond_restating(self.kernel.works[other])
    }

    fn weights(&self, run: usize) -> &[f64] {
        self.paired(&self.kernel.runs[run].weights)
    }

    fn coverage(&self, run: usize) -> f64 {
        self.kernel.runs[run].len() as f64 / self.kernel.dispatches as f64
    }

    fn scale_of_sums(&self, run: usize) -> f64 {
        let run = self.kernel.runs[run];
        let weights = self.paired(&run.weights);
        let given = if weights.is_empty() { run.len().min(self.rounds) as f64 } else { weights.iter().sum() };
        self.kernel.subject.turns.whole_of(run).stands_for() / given
    }
}
