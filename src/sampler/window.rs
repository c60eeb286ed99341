//! A window after it has been read and checked, as the streams are given it.

use std::time::Duration;

use rocpmc_core::catalog::Register;

use super::Gap;
use crate::device::{Doubt, Window};

/// A pass's turn on a GPU, and what came of it.
pub struct Slot<'a> {
    pub program: &'a [Register],
    pub start: Duration,
    pub end: Duration,
    pub outcome: Result<Sound<'a>, &'a Gap>,
    pub doubts: &'a [Doubt],
}

/// What is known of a window that can be trusted.
#[derive(Clone, Copy)]
pub struct Sound<'a> {
    pub window: &'a Window,
    /// Its busy cycles, as seconds at the top clock. `None` if its pass had no register left for them.
    pub work: Option<f64>,
    /// The seconds by which it may have been longer.
    pub slack: f64,
}

/// Where `program` has the event of `used`, under whichever name.
pub fn place(program: &[Register], used: &Register) -> Option<usize> {
    program.iter().position(|programmed| (programmed.event, programmed.mode) == (used.event, used.mode))
}
