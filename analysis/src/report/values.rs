//! The values of a metric's fields for one kernel, with their flags and errors.

use std::borrow::Cow;

use indexmap::IndexSet;
use rocpmc_core::measure::{Cause, Flag, Gap, Measure, Value};

use super::evaluator::Evaluator;
use super::metric::{FieldValue, MetricReport, PER_DISPATCH, is_percent};
use super::row_counts::RowCounts;
use super::rows::{Field, ReadPlan, Row};
use super::spread::Spread;
use crate::recording::MOST_DISAGREEMENT;

/// Rounding alone must not put a value out of range.
const TOLERANCE: f64 = 1.0 + 1e-9;
/// Counters that give only a bound make a value one if they account for this share of it.
const NOTICEABLE: f64 = 0.01;

impl Evaluator<'_> {
    pub(crate) fn metric<'r>(&self, row: &'r Row) -> MetricReport<'r> {
        let (mut values, passes) = match &row.measure {
            Ok(measure) => match self.plan(row, measure) {
                Cow::Borrowed(plan) => (self.values(row, measure, plan), Cow::Borrowed(&plan.passes[..])),
                Cow::Owned(plan) => (self.values(row, measure, &plan), plan.passes.into()),
            },
            Err(fault) => {
                let absent =
                    |field: &'r Field| FieldValue::new(&field.label, Gap::new(Cause::Unsupported, fault).into());
                (row.fields.iter().map(absent).collect(), Cow::default())
            }
        };
        flag_out_of_range(&mut values, &row.unit);
        let Row { id, name, table, unit, counter_unit, .. } = row;
        MetricReport { id, name, table, unit, passes, values, counter_unit }
    }

    fn values<'r>(&self, row: &'r Row, measure: &Measure, plan: &ReadPlan) -> Vec<FieldValue<'r>> {
        let ReadPlan { reading, runs, omitted, lacking, .. } = plan;
        let mut rounds = usize::MAX;
        if runs.iter().all(|run| self.runs[*run].pass == self.runs[runs[0]].pass) {
            rounds = runs.iter().map(|run| self.runs[*run].len()).min().unwrap_or(rounds);
        }
        let scalings = runs.iter().filter_map(|run| Some((*run, self.best_scaling(row, *run)?))).collect();
        let mut counts =
            RowCounts { kernel: self, row, measure, omitted, rounds, scalings, are_as_counted: false, stretched: None };
        let flags = counts.flags(reading, runs);
        let reads_suspect_zeros = self.reads_suspect_zeros(row, runs);
        let is_scaled = !counts.scalings.is_empty();
        let rival_of = |&(run, chosen)| Some((run, self.rival_scaling(run, chosen)?));
        let has_rival = counts.scalings.iter().any(|own| rival_of(own).is_some());

        let mut values = Vec::with_capacity(row.fields.len() + 1);
        for Field { position: field, label, is_total } in &row.fields {
            counts.are_as_counted = !is_scaled || measure.ranks_dispatches(*field);
            let mut found = FieldValue::new(label, measure.evaluate(*field, reading, &counts, &flags));
            if !counts.are_as_counted && found.value.coverage < 1.0 {
                found.value.error = found.value.number().and_then(|value| counts.error(*field, reading, value));
            }
            if has_rival && found.value.number().is_some() {
                let scalings = counts.scalings.iter().map(|own| rival_of(own).unwrap_or(*own)).collect();
                let rival = measure.evaluate(*field, reading, &RowCounts { scalings, ..counts.clone() }, &[]);
                allow_for_rival(&mut found.value, &rival);
            }
            found.is_total = *is_total;
            if found.is_total && is_scaled && found.value.flags.contains(&Flag::Partial) {
                found.value.flags.remove(Flag::Partial);
                found.value.flags.insert(Flag::Scaled);
            }
            if found.value.flags.contains(&Flag::LowerBound) {
                found.lacking = lacking.iter().map(|term| &*row.terms[*term].name).collect();
            }
            // A sum with other terms that did count is most likely right, as with the sizes of requests.
            let rests_on_zeros = |number| number == 0.0 || (measure.is_ratio() && label != "Peak");
            if reads_suspect_zeros && found.value.number().is_some_and(rests_on_zeros) {
                found.value.flags.insert(Flag::SuspectZero);
            }
            for (one_sided, inputs) in &row.one_sided {
                let Some(number @ f64::MIN_POSITIVE..) = found.value.number() else { break };
                let omitted = [&omitted[..], inputs].concat();
                let without =
                    measure.evaluate(*field, reading, &RowCounts { omitted: &omitted, ..counts.clone() }, &[]);
                if without.number().is_some_and(|without| without < (1.0 - NOTICEABLE) * number) {
                    found.value.flags.insert(one_sided.flag);
                    found.caveat = one_sided.reason;
                }
            }
            values.push(found);
        }
        if let Some((_, scaling)) = counts.scalings.first() {
            estimate_unseen_extremes(&mut values, scaling.extremes);
        }
        if let Some(total) = values.first().filter(|first| first.is_total && !measure.takes_dispatches()) {
            let dispatches = self.subject.turns.whole_of(self.runs[reading.main_pass()]).stands_for();
            let mut each = FieldValue { field: PER_DISPATCH, is_total: false, ..total.clone() };
            each.value.number = each.value.number.map(|total| total / dispatches);
            each.value.error = each.value.error.map(|error| error / dispatches);
            values.push(each);
        }
        let kernel = self.subject.kernel;
        let unseen = if kernel.timing_sample().is_some() && kernel.counted_dispatches() < self.dispatches {
            Some("shapes that no capture saw")
        } else {
            kernel.dispatches_unlike_the_rest().map(|_| "dispatches outside captures, whose times are far from these")
        };
        if let Some(unseen) = unseen {
            for total in values.iter_mut().filter(|found| found.is_total && found.value.number.is_ok()) {
                total.value = Gap::new(Cause::NotCollected, unseen).into();
            }
        }
        values
    }
}

/// Widens the error of `value` to cover what another scaling gives, or withholds it if the two are too far apart.
fn allow_for_rival(value: &mut Value, rival: &Value) {
    let (Some(number), Some(rival)) = (value.number(), rival.number()) else { return };
    let distance = (number - rival).abs();
    if distance > (MOST_DISAGREEMENT - 1.0) * rival.abs().min(number.abs()) {
        *value = Gap::new(Cause::NotCollected, "dispatches of the kernel's usual size").into();
    } else {
        value.error = value.error.map(|error| error.max(distance));
    }
}

/// Works `row` out for each rank, and gives their medians.
pub(crate) fn over_ranks<'r>(row: &'r Row, ranks: &[Evaluator]) -> MetricReport<'r> {
    if let [only] = ranks {
        return only.metric(row);
    }
    let mut of_ranks: Vec<MetricReport> = ranks.iter().map(|rank| rank.metric(row)).collect();
    let passes: IndexSet<_> = of_ranks.iter().flat_map(|metric| &*metric.passes).collect();
    let passes = passes.into_iter().cloned().collect();
    let fields = 0..of_ranks[0].values.len();
    let values = fields.map(|field| median(of_ranks.iter().map(|metric| &metric.values[field]).collect())).collect();
    MetricReport { passes, values, ..of_ranks.swap_remove(0) }
}

/// The median has every flag that the value of any rank has.
fn median<'r>(of_ranks: Vec<&FieldValue<'r>>) -> FieldValue<'r> {
    let measured: Vec<&FieldValue> = of_ranks.iter().copied().filter(|field| field.value.number.is_ok()).collect();
    let Some(spread) = Spread::of(measured.iter().filter_map(|field| field.value.number()).collect()) else {
        return of_ranks[0].clone();
    };
    let mut median = FieldValue { over_ranks: Some(spread), ..measured[0].clone() };
    median.value.number = Ok(spread.median);
    if measured.len() < of_ranks.len() {
        median.value.flags.insert(Flag::Partial);
    }
    for FieldValue { value, lacking, caveat, .. } in measured {
        median.caveat = median.caveat.max(caveat);
        median.value.flags = median.value.flags.union(value.flags);
        median.value.coverage = median.value.coverage.min(value.coverage);
        median.value.error = median.value.error.into_iter().chain(value.error).reduce(f64::max);
        if lacking.len() > median.lacking.len() {
            median.lacking.clone_from(lacking);
        }
    }
    median
}

/// A mean beyond the least or the most that was seen shows that the smallest or the largest launch was not counted. Its
/// value is then estimated as the mean was, from its size. `extremes` has those two sizes, over the mean size.
fn estimate_unseen_extremes(values: &mut [FieldValue], [smallest, largest]: [f64; 2]) {
    let mean = values.iter().find(|found| matches!(found.field, "Avg" | "Mean")).and_then(FieldValue::number);
    let Some(mut mean) = mean else { return };
    // A sum of equal values is rounded, which must not make their mean differ from them.
    let extremes = values.iter().filter(|found| matches!(found.field, "Min" | "Max"));
    if let Some(seen) = extremes.filter_map(FieldValue::number).find(|seen| (mean - seen).abs() <= 1e-12 * seen.abs()) {
        mean = seen;
        for found in values.iter_mut().filter(|found| matches!(found.field, "Avg" | "Mean")) {
            found.value.number = Ok(seen);
        }
    }
    for FieldValue { field, value, .. } in values {
        let (seen, size) = match (*field, value.number()) {
            ("Min", Some(least)) if mean < least => (least, smallest.min(1.0)),
            ("Max", Some(most)) if mean > most => (most, largest.max(1.0)),
            _ => continue,
        };
        if (mean - seen).abs() <= (TOLERANCE - 1.0) * seen.abs() {
            value.number = Ok(mean);
        } else {
            value.number = Ok(mean * size);
            value.flags.remove(Flag::Partial);
            value.flags.insert(Flag::Scaled);
        }
    }
}

fn flag_out_of_range(values: &mut [FieldValue], unit: &str) {
    let peak = values.iter().find(|found| found.field == "Peak").and_then(|peak| peak.value.number());
    let has_percent_unit = is_percent(unit);
    for (position, FieldValue { field, value, .. }) in values.iter_mut().enumerate() {
        let is_share = has_percent_unit || is_percent(field);
        let limit = match peak {
            Some(peak) if position == 0 => peak,
            _ if is_share => 100.0,
            _ => f64::INFINITY,
        };
        if *field != "Peak" && value.number().is_some_and(|number| !(0.0..=limit * TOLERANCE).contains(&number)) {
            value.flags.insert(Flag::OutOfRange);
        } else if is_share && let Some(number) = value.number() {
            // No share can be further from the truth than from the far end of its range.
            value.error = value.error.map(|error| error.min(number.max(100.0 - number)));
        }
    }
}
