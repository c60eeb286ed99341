//! The values of one metric for one entry. Their texts are borrowed, since a report may have millions of values.

use std::borrow::Cow;
use std::sync::{Arc, LazyLock};

use rocpmc_core::measure::{Cause, Flag, Flags, Value};
use serde::{Serialize, Serializer};
use serde_with::skip_serializing_none;
use strum::VariantArray;

use super::spread::Spread;

/// The field that stands beside a metric's total.
pub(super) const PER_DISPATCH: &str = "Per dispatch";

/// The values of one metric for one entry, and the passes that they were read from.
#[derive(Clone, Debug, Serialize)]
pub struct MetricReport<'a> {
    pub id: &'a str,
    pub name: &'a str,
    pub table: &'a str,
    pub unit: &'a str,
    pub passes: Cow<'a, [Arc<str>]>,
    pub values: Vec<FieldValue<'a>>,
    /// A counter's unit with what it counts, such as `cycles per kernel`. Any other metric has an empty text.
    pub counter_unit: &'a str,
}

/// The value of one field of a metric, such as its `Avg` or its `Peak`.
#[derive(Clone, Debug, PartialEq)]
pub struct FieldValue<'a> {
    pub field: &'a str,
    pub value: Value,
    /// The value is a sum over the dispatches.
    pub is_total: bool,
    /// The names of the terms that a lower bound leaves out.
    pub lacking: Vec<&'a str>,
    /// Why the value is only a bound, if that is not for the terms that it lacks.
    pub caveat: &'static str,
    /// The spread is present if the entry has several ranks.
    pub over_ranks: Option<Spread>,
}

/// A status says whether a field has a value, or why not.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, strum::IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
pub enum Status {
    #[serde(rename = "FIELD_STATUS_OK")]
    Ok,
    #[serde(rename = "FIELD_STATUS_NOT_COLLECTED")]
    NotCollected,
    #[serde(rename = "FIELD_STATUS_UNKNOWN_FACT")]
    UnknownFact,
    #[serde(rename = "FIELD_STATUS_NO_DURATION")]
    NoDuration,
    #[serde(rename = "FIELD_STATUS_RUNS_DIFFER")]
    RunsDiffer,
    #[serde(rename = "FIELD_STATUS_UNDEFINED")]
    Undefined,
    #[serde(rename = "FIELD_STATUS_BAD_FORMULA")]
    BadFormula,
    #[serde(rename = "FIELD_STATUS_NOT_COUNTING")]
    NotCounting,
    #[serde(rename = "FIELD_STATUS_SATURATED")]
    Saturated,
}

impl<'a> MetricReport<'a> {
    /// Returns the first field, or the field beside it if the first is a total.
    pub(crate) fn for_one_dispatch(&self) -> &FieldValue<'a> {
        self.values.iter().find(|value| value.field == PER_DISPATCH).unwrap_or(&self.values[0])
    }

    /// Returns the unit that says the most.
    pub fn shown_unit(&self) -> &'a str {
        if self.counter_unit.is_empty() { self.unit } else { self.counter_unit }
    }
}

impl<'a> FieldValue<'a> {
    pub(crate) fn new(field: &'a str, value: Value) -> Self {
        Self { field, value, is_total: false, lacking: Vec::new(), caveat: "", over_ranks: None }
    }

    /// Returns the number, which is present exactly when the status is [`Status::Ok`].
    pub fn number(&self) -> Option<f64> {
        self.value.number()
    }

    /// Says whether there is a value, or why not.
    pub fn status(&self) -> Status {
        match self.value.gap().map(|gap| gap.cause) {
            None => Status::Ok,
            Some(Cause::Unsupported) => Status::BadFormula,
            Some(Cause::UnknownFact) => Status::UnknownFact,
            Some(Cause::Undefined) => Status::Undefined,
            Some(Cause::NoDuration) => Status::NoDuration,
            Some(Cause::NotCounting) => Status::NotCounting,
            Some(Cause::Saturated) => Status::Saturated,
            Some(Cause::RunsDiffer) => Status::RunsDiffer,
            Some(Cause::NotCollected | Cause::NotScheduled | Cause::Held | Cause::Failed) => Status::NotCollected,
        }
    }

    /// Returns the counter, fact or fault that the status is about, or what a lower bound leaves out.
    pub fn detail(&self) -> Cow<'_, str> {
        match self.value.gap() {
            Some(gap) => Cow::Borrowed(&gap.detail),
            None if self.lacking.is_empty() => self.caveat.into(),
            None => format!("without {}", self.lacking.join(", ")).into(),
        }
    }

    /// Goes through the status of a field that has no value, or else through its flags, in lower case.
    pub fn marks(&self) -> impl Iterator<Item = &'static str> {
        let status = self.value.gap().map(|_| self.status().into());
        status.into_iter().chain(self.value.flags.iter().map(Into::into))
    }
}

impl Serialize for FieldValue<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        #[skip_serializing_none]
        #[derive(Serialize)]
        struct Flat<'a> {
            field: &'a str,
            value: Option<f64>,
            status: Status,
            detail: &'a str,
            #[serde(serialize_with = "flag_names")]
            flags: &'a Flags,
            is_total: bool,
            least: Option<f64>,
            most: Option<f64>,
            error: Option<f64>,
        }
        let flat = Flat {
            field: self.field,
            value: self.number(),
            status: self.status(),
            detail: &self.detail(),
            flags: &self.value.flags,
            is_total: self.is_total,
            least: self.over_ranks.map(|spread| spread.least),
            most: self.over_ranks.map(|spread| spread.most),
            error: self.value.error,
        };
        flat.serialize(serializer)
    }
}

/// Says whether a unit, or the label of a field, marks a percentage.
pub fn is_percent(text: &str) -> bool {
    let has_start = |start: &&str| text.get(..start.len()).is_some_and(|own| own.eq_ignore_ascii_case(start));
    // Every value is asked, and the first letter rules nearly all out.
    matches!(text.as_bytes(), [b'%' | b'p' | b'P', ..]) && ["%", "pct", "percent"].iter().any(has_start)
}

/// Spells a value of an enum as a `.proto` file does, such as `BOUND_MEMORY`.
pub(super) fn enum_name(prefix: &str, name: &str) -> String {
    let mut name = [prefix, "_", name].concat();
    name.make_ascii_uppercase();
    name
}

pub(crate) fn flag_names<S: Serializer>(flags: &Flags, serializer: S) -> Result<S::Ok, S::Error> {
    static NAMES: LazyLock<Vec<String>> =
        LazyLock::new(|| Flag::VARIANTS.iter().map(|flag| enum_name("FIELD_FLAG", flag.into())).collect());
    serializer.collect_seq(flags.iter().map(|flag| &NAMES[flag as usize]))
}
