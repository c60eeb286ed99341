//! A window after it has been read and checked, as the streams are given it.

use std::time::Duration;

use rocpmc_core::catalog::Register;

use super::Gap;
use super::busy_time::BusyTime;
use crate::device::{GpuProblem, RegisterCounts};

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
    /// The counts of each register of the pass.
    pub counts: &'a [RegisterCounts],
    /// When the registers counted, including any time that a slow call added.
    pub start: Duration,
    pub end: Duration,
    /// The window's busy cycles, as seconds at the top clock. `None` if its pass had no register left for them.
    pub work: Option<f64>,
    /// `None` unless its pass had both clock counters.
    pub busy_time: Option<BusyTime>,
    /// The seconds by which the window's length may be off.
    pub length_error: f64,
    /// A recent window was impossible, so a profiler may have cleared the registers in this one too.
    pub is_suspect: bool,
}

/// Where `pass` has the event of `used`, under whichever name.
pub fn position_in_pass(pass: &[Register], used: &Register) -> Option<usize> {
    pass.iter().position(|programmed| (programmed.event, programmed.mode) == (used.event, used.mode))
}
