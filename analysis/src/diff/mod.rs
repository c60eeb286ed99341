//! Finds what changed from the runs of one program to those of another, kernel by kernel.
//!
//! A [`Differ`] takes a [`Request`] and gives a [`Diff`], which has an [`Outcome`] if the request has gates.

mod answer;
mod change;
mod differ;
mod entry;
mod gate;
mod launches;
mod matching;
mod noise;
mod outcome;
mod pairing;
mod runs;
mod scatter;
mod side;
mod timing;

pub use answer::{Diff, KernelDiff, Outcome, RegionDiff};
pub use change::{Change, MetricChange};
pub use differ::{Differ, Request};
pub use gate::{Gate, Judgement, MalformedGate};
pub use launches::Portion;
pub use matching::Scope;
pub use outcome::{Subset, Warning};
pub use pairing::{GivenPair, Pairing};
pub use side::{Error, Side};
