//! Turns recorded counters into metrics for each kernel. Each metric is read from one pass where one holds it.
//!
//! A [`Reporter`] takes a [`Query`] and gives a [`Report`].

mod answer;
mod choice;
mod cycles;
mod diagnosis;
mod entries;
mod evaluator;
mod findings;
mod gpus;
pub(crate) mod launches;
mod layout;
mod lines;
mod metric;
pub mod names;
mod passes;
mod query;
pub(crate) mod regions;
mod release;
mod roofline;
mod row_counts;
mod rows;
mod spread;
mod summary;
mod turns;
mod units;
mod values;
mod warnings;
mod zeros;

pub use answer::{ArithmeticRoof, Captured, GpuFact, KernelReport, Level, MemoryRoof, NextPass, Point, Ranks, Report};
pub use diagnosis::{Diagnosis, Figure, Finding, Location, Verdict};
pub use lines::Warning as SamplesWarning;
pub use lines::answer::{FindingLines, KernelSamples, SampledLine, SampledState};
pub(crate) use metric::flag_names;
pub use metric::{FieldValue, MetricReport, Status, is_percent};
pub use query::{By, Error, Query};
pub use spread::Spread;
pub use summary::Reporter;
pub use warnings::Warning;
