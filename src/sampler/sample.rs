//! What a subscriber is given for one GPU and one interval.

use std::sync::{Arc, OnceLock};
use std::time::{Duration, SystemTime};

use rocpmc_core::catalog::Agent;
use rocpmc_core::measure::{self, Gap};

use super::{Contribution, Label, Part};

#[derive(Clone, Debug)]
pub struct Sample {
    pub agent: Arc<Agent>,
    /// The sample's number, from 1 for each subscriber and GPU.
    pub sequence: u64,
    /// The end is read from the wall clock, and `length` from a clock that never jumps.
    pub end: SystemTime,
    pub length: Duration,
    /// Why the GPU was not sampled. No sample covers both a gap and counting, unless it is cumulative.
    pub gap: Option<Gap>,
    pub values: Arc<[Value]>,
    /// Subscribers that share the values may share the work of encoding them too, by leaving the result here.
    pub encoded: Arc<OnceLock<Vec<u8>>>,
}

#[derive(Clone, Debug)]
pub struct Value {
    pub label: Arc<Label>,
    pub outcome: measure::Value,
    /// Why some of the interval's windows are missing from a value that has a number.
    pub caveat: Option<Arc<str>>,
    /// How long the GPU was being sampled, and how much of that went to this value's scarcest counter.
    pub enabled: Duration,
    pub running: Duration,
    /// The value at each position along the dimensions that were asked for.
    pub parts: Vec<Part>,
    /// The counts behind the value, if the subscriber asked for them.
    pub contribution: Option<Box<Contribution>>,
}
