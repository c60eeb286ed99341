//! Metrics are named formulas over counters. They come from rocpmc's own files and from rocprof-compute's panels.

mod error;
mod formula;
mod library;
mod nsight;
mod one_sided;
pub mod own;
pub(crate) mod panel;
mod panel_filter;
mod panels;
mod rule;
pub mod sets;
mod stand_ins;
mod written_formula;

pub use error::{Error, Warning};
pub use formula::{ACCUMULATION_REGISTERS, GRID_SIZE, VECTOR_REGISTERS, WORKGROUP_SIZE, expand_variable};
pub use formula::{Defect, DispatchField, LAUNCH_FIELDS, Per, unit_label};
pub use library::{Library, Selected, Selection, SetSummary};
pub use nsight::nearest_to_nvidia_name;
pub use one_sided::OneSided;
pub use panel_filter::PanelId;
pub(crate) use rule::BUSIEST_LOAD;
pub use rule::{Bound, Rule, TYPICAL_SECONDS};
pub use stand_ins::StandIn;

use crate::catalog::{Fact, Gpu};
use crate::expr::{self, Numbers, Symbol};

/// A metric is a named formula, or several, still as text. [`crate::measure::Binder`] gives it a meaning on a GPU.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Metric {
    /// `2.1.0` for a panel's row, or a name such as `l2_hit_rate`.
    pub id: String,
    pub name: String,
    pub unit: String,
    pub description: String,
    /// The title of the table that it is in; empty outside panels.
    pub table: String,
    /// The first is the metric's value.
    pub fields: Vec<Field>,
    /// The level counter that `SQ_ACCUM_PREV_HIRES` stands for in its formulas.
    pub level: Option<String>,
    /// Its formulas take a column of dispatches, as in a panel, and not totals.
    pub per_dispatch: bool,
    /// To be kept whole before others, when passes are scarce.
    pub priority: bool,
    /// Nobody asked for it, but a metric that was asked for refers to it.
    pub is_part: bool,
}

impl Metric {
    /// Returns its peak on `gpu`, if it has one that the GPU's facts alone give.
    pub fn nominal_peak(&self, gpu: &Gpu) -> Option<f64> {
        let formula = expr::parse(&self.fields.iter().find(|field| field.label == "Peak")?.formula).ok()?;
        let fact = |symbol: &Symbol| match symbol {
            Symbol::Variable(name) => gpu.fact(&Fact::named(name)),
            _ => None,
        };
        let peak = expr::evaluate(&formula, &|symbol| Numbers::one(fact(symbol).unwrap_or(f64::NAN))).mean();
        (peak > 0.0).then_some(peak)
    }

    /// Returns the id of one of its rows, if it has a row for each channel.
    pub fn id_of_channel(&self, channel: u32) -> String {
        format!("{}.{channel}", self.id.rsplit_once('.').map_or(&*self.id, |(table, _)| table))
    }
}

/// A field is one labelled formula of a metric, such as its `Avg` or its `Peak`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Field {
    pub label: String,
    pub formula: String,
}

impl Field {
    /// Takes `formula` as it is. It is parsed when its metric is bound.
    pub fn new(label: &str, formula: impl Into<String>) -> Self {
        Self { label: label.into(), formula: formula.into() }
    }
}
