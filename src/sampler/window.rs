//! A window after it has been read and checked, as the streams are given it.

use std::time::Duration;

use rocpmc_core::catalog::Register;

use super::Gap;
use crate::device::{GpuProblem, Window};

/// One turn of a pass on a GPU: its counts, or why it has none.
pub struct ClosedWindow<'a> {
    pub pass: &'a [Register],
    pub start: Duration,
    pub end: Duration,
    pub outcome: Result<ValidWindow<'a>, &'a Gap>,
    pub problems: &'a [GpuProblem],
}

/// A window that has passed its check.
#[derive(Clone, Copy)]
pub struct ValidWindow<'a> {
    pub window: &'a Window,
    /// The window's busy cycles, as seconds at the top clock. `None` if its pass had no register left for them.
    pub work: Option<f64>,
    /// The seconds by which the window may have been longer than measured.
    pub slack: f64,
}

/// Where `pass` has the event of `used`, under whichever name.
pub fn position_in_pass(pass: &[Register], used: &Register) -> Option<usize> {
    pass.iter().position(|programmed| (programmed.event, programmed.mode) == (used.event, used.mode))
}
