//! What the PC samples of one kernel show. The types serialise as the messages of `report.proto`.

use serde::Serialize;

/// Says where a kernel's waves were, over all its launches and ranks.
#[derive(Clone, Debug, Default, Serialize)]
pub struct KernelSamples {
    pub samples: u64,
    /// Some of the samples have a source line.
    pub has_lines: bool,
    /// Instructions were decoded and still have no lines, which a build with `-g` would mend.
    #[serde(skip)]
    pub lacks_debug_info: bool,
    /// The source lines with the most samples come first. Instructions stand in where there is no line.
    pub lines: Vec<SampledLine>,
    pub findings: Vec<FindingLines>,
}

/// A source line, or all instructions of one text that have no line.
#[derive(Clone, Debug, Default, Serialize)]
pub struct SampledLine {
    /// The path is empty, and `line` is 0, if the instruction has no line.
    pub file: String,
    pub line: u32,
    /// The `FILE:LINE` of the outermost call, if the line was inlined.
    pub inlined_at: String,
    /// The line's instruction with the most samples. The text is empty if rocprofv3 could not decode it.
    pub instruction: String,
    pub samples: u64,
    /// The share of the kernel's samples, and the ends of its 95% interval, from 0 to 1.
    pub share: f64,
    pub least_share: f64,
    pub most_share: f64,
    /// What the waves were doing there, the most common first, as far as the samples show it.
    pub states: Vec<SampledState>,
    /// The numbered lines around it, if they were asked for and found.
    #[serde(skip)]
    pub source: Vec<(u32, String)>,
}

/// Counts the waves that did one thing at a line.
#[derive(Clone, Debug, Serialize)]
pub struct SampledState {
    /// `issued`, or the SDK's reason for a stall in lower case, such as `waitcnt`.
    pub state: &'static str,
    /// What a `waitcnt` instruction waits for, such as `vector memory`.
    pub waits_for: &'static str,
    pub samples: u64,
}

/// The lines at which waves wait in the way that a finding would make them. Each counts only such samples.
#[derive(Clone, Debug, Serialize)]
pub struct FindingLines {
    pub id: &'static str,
    /// What the waves wait for. The samples may not tell the finding's unit from another.
    pub waits_for: &'static str,
    pub lines: Vec<SampledLine>,
    /// These samples may be such waits too, but their instructions do not tell.
    pub unclear_samples: u64,
}
