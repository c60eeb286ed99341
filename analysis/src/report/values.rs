//! The values of a metric's fields for one kernel, with their flags and errors.

use std::collections::BTreeSet;

use super::evaluator::Evaluator;
use super::row_counts::RowCounts;
use super::rows::{Field, Row};
use super::{FieldValue, MetricReport, spread};
use rocpmc_core::measure::{Cause, Flag, Gap, Measure, Value};

/// Rounding alone must not put a value out of range.
const TOLERANCE: f64 = 1.0 + 1e-9;
/// The field that stands beside a metric's total.
const PER_DISPATCH: &str = "Per dispatch";

impl MetricReport {
    /// Its first field, or what stands beside that if it is a total.
    pub(crate) fn for_one_dispatch(&self) -> &FieldValue {
        self.values.iter().find(|value| value.field == PER_DISPATCH).unwrap_or(&self.values[0])
    }
}

impl Evaluator<'_> {
    pub(crate) fn metric(&self, row: &Row) -> MetricReport {
        let mut passes = BTreeSet::new();
        let mut values = match &row.measure {
            Ok(measure) => self.values(row, measure, &mut passes),
            Err(fault) => {
                let absent = |field: &Field| field_value(&field.label, Gap::new(Cause::Unsupported, fault).into());
                row.fields.iter().map(absent).collect()
            }
        };
        flag_out_of_range(&mut values, &row.unit);
        let [id, name, table, unit] = [&row.id, &row.name, &row.table, &row.unit].map(Clone::clone);
        let passes = passes.into_iter().map(|pass| self.context.recording.passes[pass].name.clone()).collect();
        MetricReport { id, name, table, unit, counter_unit: row.counter_unit.clone(), passes, values }
    }

    /// Adds to `passes` those that it reads.
    fn values(&self, row: &Row, measure: &Measure, passes: &mut BTreeSet<usize>) -> Vec<FieldValue> {
        let holders = self.holders(row);
        let reading = row.reading(measure, &holders, self.context);
        let runs = if holders.iter().all(Vec::is_empty) { Vec::new() } else { reading.passes() };
        passes.extend(runs.iter().map(|run| self.runs[*run].pass));
        let lacking = row.lacking_terms(|input| !holders[input].is_empty());
        let omitted = lacking.iter().flat_map(|term| &term.inputs).copied().filter(|input| holders[*input].is_empty());
        let mut rounds = usize::MAX;
        if runs.iter().all(|run| self.runs[*run].pass == self.runs[runs[0]].pass) {
            rounds = runs.iter().map(|run| self.runs[*run].len()).min().unwrap_or(rounds);
        }
        let scalings = runs.iter().filter_map(|run| Some((*run, self.best_scaling(row, *run)?))).collect();
        let omitted = omitted.collect();
        let mut counts =
            RowCounts { kernel: self, row, measure, omitted, rounds, scalings, are_as_counted: false, stretched: None };
        let flags = counts.flags(&reading, &runs);
        let is_scaled = !counts.scalings.is_empty();

        let mut values = Vec::new();
        for Field { position: field, label, is_total } in &row.fields {
            counts.are_as_counted = !is_scaled || measure.ranks_dispatches(*field);
            let mut found = field_value(label, measure.evaluate(*field, &reading, &counts, &flags));
            if !counts.are_as_counted && found.value.coverage < 1.0 {
                found.value.error = found.value.number().and_then(|value| counts.error(*field, &reading, value));
            }
            found.is_total = *is_total;
            if found.is_total && is_scaled && found.value.flags.remove(&Flag::Partial) {
                found.value.flags.insert(Flag::Scaled);
            }
            if found.value.flags.contains(&Flag::LowerBound) {
                found.lacking = lacking.iter().map(|term| term.name.clone()).collect();
            }
            values.push(found);
        }
        if let Some(total) = values.first().filter(|first| first.is_total && !measure.takes_dispatches()) {
            let dispatches = self.subject.turns.whole_of(self.runs[reading.main_pass()]).stands_for();
            let mut each = FieldValue { field: PER_DISPATCH.into(), is_total: false, ..total.clone() };
            each.value.number = each.value.number.map(|total| total / dispatches);
            each.value.error = each.value.error.map(|error| error / dispatches);
            values.push(each);
        }
        values
    }
}

/// Works `row` out for each rank, and gives their medians.
pub(crate) fn over_ranks(row: &Row, ranks: &[Evaluator]) -> MetricReport {
    spread::over_ranks(ranks.iter().map(|rank| rank.metric(row)).collect())
}

pub(crate) fn field_value(label: &str, value: Value) -> FieldValue {
    FieldValue { field: label.into(), value, is_total: false, lacking: Vec::new(), over_ranks: None }
}

/// Says whether a unit, or the label of a field, marks a percentage.
pub fn is_percent(text: &str) -> bool {
    ["%", "pct", "percent"]
        .iter()
        .any(|start| text.get(..start.len()).is_some_and(|own| own.eq_ignore_ascii_case(start)))
}

fn flag_out_of_range(values: &mut [FieldValue], unit: &str) {
    let peak = values.iter().find(|found| found.field == "Peak").and_then(|peak| peak.value.number());
    for (position, FieldValue { field, value, .. }) in values.iter_mut().enumerate() {
        let is_share = is_percent(unit) || is_percent(field);
        let limit = match peak {
            Some(peak) if position == 0 => peak,
            _ if is_share => 100.0,
            _ => f64::INFINITY,
        };
        if field != "Peak" && value.number().is_some_and(|number| !(0.0..=limit * TOLERANCE).contains(&number)) {
            value.flags.insert(Flag::OutOfRange);
        } else if is_share && let Some(number) = value.number() {
            // No share can be further from the truth than from the far end of its range.
            value.error = value.error.map(|error| error.min(number.max(100.0 - number)));
        }
    }
}
