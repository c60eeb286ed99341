//! A window after it has been read and checked, as the streams are given it.

use std::time::Duration;

use rocpmc_core::catalog::Register;

use super::Gap;
use crate::device::{Doubt, Window};

/// One turn of a pass on a GPU: its counts, or why it has none.
pub struct Slot<'a> {
    pub program: &'a [Register],
    pub start: Duration,
    pub end: Duration,
    pub outcome: Result<Sound<'a>, &'a Gap>,
    pub doubts: &'a [Doubt],
}

/// A window that has passed its check.
#[derive(Clone, Copy)]
pub struct Sound<'a> {
    pub window: &'a Window,
    /// The window's busy cycles, as seconds at the top clock. `None` if its pass had no register left for them.
    pub work: Option<f64>,
    /// The seconds by which the window may have been longer than measured.
    pub slack: f64,
}

/// Where `program` has the event of `used`, under whichever name.
pub fn place(program: &[Register], used: &Register) -> Option<usize> {
    program.iter().position(|programmed| (programmed.event, programmed.mode) == (used.event, used.mode))
}
