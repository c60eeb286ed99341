//! A number before and after, and which metrics moved most.

use indexmap::IndexMap;

use crate::report::{FieldValue, MetricReport};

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
    /// Half the width of a 95% interval around the difference. `None` if no scatter was measured.
    pub error: Option<f64>,
}

/// Holds one metric of one pair of kernels, as each side has it.
#[derive(Clone, Debug)]
pub struct MetricChange {
    pub id: String,
    pub name: String,
    pub unit: String,
    /// The metric's first field; for a total, that of one dispatch. Absent on a side that does not have the metric.
    pub base: Option<FieldValue>,
    pub new: Option<FieldValue>,
    /// It moved by enough to be worth a reader's time.
    pub has_moved: bool,
}

/// A metric as one side has it.
pub(super) struct Sided {
    key: Key,
    pub value: FieldValue,
    peak: Option<f64>,
}

/// Panels give one id to different rows on different GPUs, so the id alone does not tell that two metrics are the same.
#[derive(PartialEq, Eq, Hash)]
struct Key {
    id: String,
    name: String,
    unit: String,
}

impl Change {
    /// Its error is that of the values, if either is an estimate.
    pub(super) fn between(base: Option<&FieldValue>, new: Option<&FieldValue>) -> Self {
        let errors = [base, new].into_iter().filter_map(|side| side?.value.error);
        let [base, new] = [base, new].map(|side| side?.value.number());
        let error = if base.is_some() && new.is_some() { errors.reduce(f64::hypot) } else { None };
        Self { base, new, error }
    }

    pub(crate) fn difference(&self) -> Option<f64> {
        Some(self.new? - self.base?)
    }

    /// Returns the difference as a share of the base. From zero it is infinite.
    pub fn relative(&self) -> Option<f64> {
        let difference = self.difference()?;
        Some(if difference == 0.0 { 0.0 } else { difference / self.base?.abs() })
    }

    /// Says whether chance could explain the difference. It cannot if no scatter was measured.
    pub fn is_within_scatter(&self) -> bool {
        self.difference().zip(self.error).is_some_and(|(difference, error)| difference.abs() <= error)
    }
}

impl Sided {
    /// `dispatches` is what the metric was worked out over.
    pub(super) fn new(metric: MetricReport, dispatches: f64) -> Self {
        let mut value = metric.for_one_dispatch().clone();
        if value.is_total {
            value.value.number = value.value.number.map(|total| total / dispatches);
            value.value.error = value.value.error.map(|error| error / dispatches);
        }
        let peak = metric.values.iter().find(|value| value.field == "Peak").and_then(|peak| peak.value.number());
        let unit = if metric.counter_unit.is_empty() { metric.unit } else { metric.counter_unit };
        Self { key: Key { id: metric.id, name: metric.name, unit }, value, peak }
    }

    pub(super) fn number(&self) -> Option<f64> {
        self.value.value.number()
    }
}

impl MetricChange {
    /// Returns the two numbers, with the error of their difference if either is an estimate.
    pub fn change(&self) -> Change {
        Change::between(self.base.as_ref(), self.new.as_ref())
    }

    /// Says whether it is a percentage, whose changes are told in points.
    pub fn is_share(&self) -> bool {
        crate::report::values::is_percent(&self.unit)
    }

    /// In points for a share, and otherwise against the larger side; zero if that is not worth a reader's time.
    fn movement(&self, peak: Option<f64>) -> f64 {
        let change = self.change();
        let Change { base: Some(base), new: Some(new), .. } = change else { return 0.0 };
        if change.is_within_scatter() {
            return 0.0;
        }
        let (distance, larger) = ((new - base).abs(), base.abs().max(new.abs()));
        if self.is_share() {
            return if distance >= NOTABLE_POINTS { distance } else { 0.0 };
        }
        let is_negligible = peak.is_some_and(|peak| larger < NEGLIGIBLE_OF_PEAK * peak);
        if is_negligible || distance <= NOTABLE_SHARE * larger { 0.0 } else { distance / larger }
    }
}

/// Those of either side. Shares that moved come first, since they say most about why, then other metrics that moved.
pub(super) fn of_metrics(base: Vec<Sided>, new: Vec<Sided>) -> Vec<MetricChange> {
    #[derive(Default)]
    struct Both {
        base: Option<FieldValue>,
        new: Option<FieldValue>,
        peak: Option<f64>,
    }
    let mut all: IndexMap<Key, Both> = IndexMap::new();
    for Sided { key, value, peak } in base {
        all.insert(key, Both { base: Some(value), new: None, peak });
    }
    for Sided { key, value, .. } in new {
        all.entry(key).or_default().new = Some(value);
    }
    let mut ranked = Vec::new();
    for (Key { id, name, unit }, Both { base, new, peak }) in all {
        let metric = MetricChange { id, name, unit, base, new, has_moved: false };
        let movement = metric.movement(peak);
        ranked.push((movement, MetricChange { has_moved: movement > 0.0, ..metric }));
    }
    ranked.sort_by(|(one, _), (other, _)| other.total_cmp(one));
    ranked.into_iter().map(|(_, metric)| metric).collect()
}
