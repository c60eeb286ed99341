//! One value for many ranks: the median, with the least and the most.

use indexmap::IndexSet;

use super::{FieldValue, MetricReport};
use rocpmc_core::measure::Flag;

/// A spread sums up some numbers, such as one value as each rank has it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Spread {
    pub least: f64,
    pub median: f64,
    pub most: f64,
}

impl Spread {
    /// Sums up `numbers`, which may be in any order. It returns `None` if there are none.
    pub(crate) fn of(mut numbers: Vec<f64>) -> Option<Self> {
        numbers.sort_by(f64::total_cmp);
        let (least, most) = (*numbers.first()?, *numbers.last()?);
        let median = f64::midpoint(numbers[(numbers.len() - 1) / 2], numbers[numbers.len() / 2]);
        Some(Self { least, median, most })
    }
}

/// `of_ranks` has one metric as each rank gives it, and is not empty.
pub(crate) fn over_ranks(mut of_ranks: Vec<MetricReport>) -> MetricReport {
    if of_ranks.len() == 1 {
        return of_ranks.remove(0);
    }
    let passes: IndexSet<&String> = of_ranks.iter().flat_map(|metric| &metric.passes).collect();
    let passes = passes.into_iter().cloned().collect();
    let fields = 0..of_ranks[0].values.len();
    let values = fields.map(|field| median(of_ranks.iter().map(|metric| &metric.values[field]).collect())).collect();
    MetricReport { passes, values, ..of_ranks.swap_remove(0) }
}

/// Whatever is doubtful about one rank's value is so about their median.
fn median(of_ranks: Vec<&FieldValue>) -> FieldValue {
    let measured: Vec<&FieldValue> = of_ranks.iter().copied().filter(|field| field.value.number.is_ok()).collect();
    let Some(spread) = Spread::of(measured.iter().filter_map(|field| field.value.number()).collect()) else {
        return of_ranks[0].clone();
    };
    let mut median = FieldValue { over_ranks: Some(spread), ..measured[0].clone() };
    median.value.number = Ok(spread.median);
    if measured.len() < of_ranks.len() {
        median.value.flags.insert(Flag::Partial);
    }
    for FieldValue { value, lacking, .. } in measured {
        median.value.flags.extend(&value.flags);
        median.value.coverage = median.value.coverage.min(value.coverage);
        median.value.error = median.value.error.into_iter().chain(value.error).reduce(f64::max);
        if lacking.len() > median.lacking.len() {
            median.lacking.clone_from(lacking);
        }
    }
    median
}
