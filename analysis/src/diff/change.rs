//! A number before and after, and which metrics moved most.

use indexmap::IndexMap;
use rocpmc_core::measure::{Flags, Variance};
use serde::{Serialize, Serializer};
use serde_with::skip_serializing_none;

use crate::report::{FieldValue, MetricReport, flag_names, is_percent};

/// A share has moved if it changed by this many points.
const NOTABLE_POINTS: f64 = 2.0;
/// Anything else has moved if it changed by this much of the larger side.
const NOTABLE_SHARE: f64 = 0.05;
/// Under this share of its peak on both sides, a rate is too small for its changes to matter.
const NEGLIGIBLE_OF_PEAK: f64 = 0.01;

/// A change holds one number as the base and the new recording have it. Either side may lack it.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Change {
    pub base: Option<f64>,
    pub new: Option<f64>,
    /// The variance of the difference, or `None` if no scatter was measured.
    pub(super) variance: Option<Variance>,
}

/// The first field of one metric, before and after; for a total, that of one dispatch.
#[skip_serializing_none]
#[derive(Clone, Debug, Serialize)]
pub struct MetricChange {
    pub id: String,
    pub name: String,
    pub unit: String,
    /// The numbers are as in [`Change`].
    pub base: Option<f64>,
    pub new: Option<f64>,
    pub relative: Option<f64>,
    /// The metric moved by enough to be worth a reader's time.
    pub has_moved: bool,
    /// The changes of a percentage are told in points.
    pub is_percentage: bool,
    #[serde(serialize_with = "flag_names")]
    pub base_flags: Flags,
    #[serde(serialize_with = "flag_names")]
    pub new_flags: Flags,
    pub error: Option<f64>,
}

/// A metric as one side has it.
pub(super) struct MetricOfSide<'a> {
    /// The id, name and unit. Panels give one id to different rows on different GPUs, so the id alone is not enough.
    key: [&'a str; 3],
    pub value: FieldValue<'a>,
    peak: Option<f64>,
}

impl Change {
    /// The error of the change is that of the values, if either is an estimate.
    pub(super) fn between(base: Option<&FieldValue>, new: Option<&FieldValue>) -> Self {
        let errors = [base, new].into_iter().filter_map(|side| side?.value.error);
        let [base, new] = [base, new].map(|side| side?.value.number());
        let error = if base.is_some() && new.is_some() { errors.reduce(f64::hypot) } else { None };
        let variance = error.map(|error| Variance::known((error / Variance::known(1.0).error()).powi(2)));
        Self { base, new, variance }
    }

    pub(super) fn exact(base: Option<f64>, new: Option<f64>) -> Self {
        Self { base, new, variance: None }
    }

    /// Returns half the width of a 95% interval around the difference, if any scatter was measured.
    pub fn error(&self) -> Option<f64> {
        self.variance.map(Variance::error)
    }

    pub(crate) fn difference(&self) -> Option<f64> {
        Some(self.new? - self.base?)
    }

    /// Returns the difference as a share of the base, unless only the base is zero.
    pub fn relative(&self) -> Option<f64> {
        self.relative_or_infinite().filter(|share| share.is_finite())
    }

    pub(super) fn relative_or_infinite(&self) -> Option<f64> {
        let difference = self.difference()?;
        Some(if difference == 0.0 { 0.0 } else { difference / self.base?.abs() })
    }

    /// Says whether chance could explain the difference. It cannot if no scatter was measured.
    pub fn is_within_scatter(&self) -> bool {
        self.difference().zip(self.error()).is_some_and(|(difference, error)| difference.abs() <= error)
    }
}

impl Serialize for Change {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        #[skip_serializing_none]
        #[derive(Serialize)]
        struct Whole {
            base: Option<f64>,
            new: Option<f64>,
            relative: Option<f64>,
            error: Option<f64>,
            is_within_scatter: bool,
        }
        let (base, new, error) = (self.base, self.new, self.error());
        Whole { base, new, relative: self.relative(), error, is_within_scatter: self.is_within_scatter() }
            .serialize(serializer)
    }
}

impl<'a> MetricOfSide<'a> {
    /// `dispatches` is what the metric was worked out over.
    pub(super) fn new(metric: MetricReport<'a>, dispatches: f64) -> Self {
        let mut value = metric.for_one_dispatch().clone();
        if value.is_total {
            value.value.number = value.value.number.map(|total| total / dispatches);
            value.value.error = value.value.error.map(|error| error / dispatches);
        }
        let peak = metric.values.iter().find(|value| value.field == "Peak").and_then(|peak| peak.value.number());
        Self { key: [metric.id, metric.name, metric.shown_unit()], value, peak }
    }

    pub(super) fn number(&self) -> Option<f64> {
        self.value.value.number()
    }
}

/// Says how far a metric moved: in points for a percentage, and otherwise against the larger side. The answer is zero
/// if the move is not worth a reader's time.
fn movement(change: Change, is_percentage: bool, peak: Option<f64>) -> f64 {
    let Change { base: Some(base), new: Some(new), .. } = change else { return 0.0 };
    if change.is_within_scatter() {
        return 0.0;
    }
    let (distance, larger) = ((new - base).abs(), base.abs().max(new.abs()));
    if is_percentage {
        return if distance >= NOTABLE_POINTS { distance } else { 0.0 };
    }
    let is_negligible = peak.is_some_and(|peak| larger < NEGLIGIBLE_OF_PEAK * peak);
    if is_negligible || distance <= NOTABLE_SHARE * larger { 0.0 } else { distance / larger }
}

/// Compares the metrics of either side. Percentages that moved come first, since they say most about the cause, and
/// then other metrics that moved. A rate has not moved if it changed by no more than `scatter_of_time`, a share.
pub(super) fn of_metrics<'a>(
    base: Vec<MetricOfSide<'a>>,
    new: Vec<MetricOfSide<'a>>,
    scatter_of_time: f64,
) -> Vec<MetricChange> {
    let mut all: IndexMap<[&str; 3], [Option<&MetricOfSide>; 2]> = IndexMap::new();
    for (side, metrics) in [&base, &new].into_iter().enumerate() {
        for metric in metrics {
            all.entry(metric.key).or_default()[side] = Some(metric);
        }
    }
    let mut ranked = Vec::new();
    for ([id, name, unit], sides) in all {
        let values = sides.map(|side| Some(&side?.value));
        let (change, is_percentage) = (Change::between(values[0], values[1]), is_percent(unit));
        let movement = movement(change, is_percentage, sides[0].and_then(|base| base.peak));
        let is_chance = change.relative().is_some_and(|share| share.ln_1p().abs() <= scatter_of_time.ln_1p());
        let movement = if unit.ends_with("/s") && is_chance { 0.0 } else { movement };
        let [base_flags, new_flags] = values.map(|side| side.map(|side| side.value.flags).unwrap_or_default());
        let metric = MetricChange {
            id: id.into(),
            name: name.into(),
            unit: unit.into(),
            base: change.base,
            new: change.new,
            relative: change.relative(),
            has_moved: movement > 0.0,
            is_percentage,
            base_flags,
            new_flags,
            error: change.error(),
        };
        ranked.push((movement, metric));
    }
    ranked.sort_by(|(one, _), (other, _)| other.total_cmp(one));
    ranked.into_iter().map(|(_, metric)| metric).collect()
}
