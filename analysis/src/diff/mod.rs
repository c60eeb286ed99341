//! Finds what changed from one recording to another, kernel by kernel.
//!
//! A [`Differ`] takes a [`Request`] and gives a [`Diff`], which knows its [`Outcome`].

mod answer;
mod change;
mod differ;
mod gate;
mod launches;
mod matching;
mod outcome;
mod pairing;
mod scatter;
mod side;

pub use answer::{Diff, Judgement, KernelDiff};
pub use change::{Change, MetricChange};
pub use differ::{Differ, Request};
pub use gate::{Gate, MalformedGate};
pub use launches::Portion;
pub use matching::Scope;
pub use outcome::{Outcome, Standing, Subset, Warning};
pub use pairing::{GivenPair, Pairing};
pub use side::{Error, Side};
