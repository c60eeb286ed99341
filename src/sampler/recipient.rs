//! Where a stream's samples go. Subscribers with the same request share a stream, and each is a recipient of it.

use std::sync::Arc;

use super::Sample;

/// Receives samples. A sink is called on the sampler's thread, so it must not wait.
pub type Sink = Arc<dyn Fn(Sample) + Send + Sync>;

pub struct Recipient {
    pub subscriber: u64,
    sink: Sink,
    sequence: u64,
}

impl Recipient {
    pub fn new(subscriber: u64, sink: Sink) -> Self {
        Self { subscriber, sink, sequence: 0 }
    }

    pub fn has_given_any(&self) -> bool {
        self.sequence > 0
    }

    pub fn give(&mut self, sample: &Sample) {
        self.sequence += 1;
        (self.sink)(Sample { sequence: self.sequence, ..sample.clone() });
    }
}
