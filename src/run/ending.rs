//! How a run ended, and whether this process reports on it.

/// Says how the program's runs ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ending {
    /// The recording is over, and this process writes the report.
    Complete,
    /// This rank is done. The last to finish reports.
    LeftToOthers,
    /// All ranks that came have finished, and this is the last of them. Others may yet come.
    OthersAbsent { finished: u32 },
    /// The program failed, or was ended before anything was counted.
    Failed,
}
