//! What a wave waits for at an instruction, and which findings would make it wait so.

use crate::recording::sample_counts::{Instruction, WaveState};

/// The memory that an instruction uses or waits for, as closely as its text tells.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Memory {
    Vector,
    VectorStores,
    Lds,
    /// Before RDNA4, one counter covers both.
    LdsOrScalar,
    Scalar,
    VectorOrLds,
    Any,
}

/// Each finding, with the waits that it can cause.
pub(super) const FITTING_WAITS: [(&str, &[Memory]); 3] = [
    ("lds_bank_conflicts", LDS_WAITS),
    ("lds_unaligned_access", LDS_WAITS),
    ("uncoalesced_access", &[Memory::Vector, Memory::VectorStores]),
];
const LDS_WAITS: &[Memory] = &[Memory::Lds, Memory::LdsOrScalar];

impl Memory {
    pub(super) fn name(self) -> &'static str {
        match self {
            Self::Vector => "vector memory",
            Self::VectorStores => "vector stores",
            Self::Lds => "LDS",
            Self::LdsOrScalar => "LDS or scalar loads",
            Self::Scalar => "scalar loads",
            Self::VectorOrLds => "vector memory or LDS",
            Self::Any => "memory of any kind",
        }
    }

    /// Returns what `instruction` waits for, if it is one that waits for memory.
    pub(super) fn awaited_by(instruction: &str) -> Option<Self> {
        Some(match instruction.split(' ').next()? {
            "s_waitcnt" => match (instruction.contains("vmcnt"), instruction.contains("lgkmcnt")) {
                (true, true) => Self::Any,
                (true, false) => Self::Vector,
                (false, true) => Self::LdsOrScalar,
                (false, false) => return None,
            },
            "s_waitcnt_vmcnt" | "s_wait_loadcnt" | "s_wait_samplecnt" => Self::Vector,
            "s_waitcnt_vscnt" | "s_wait_storecnt" => Self::VectorStores,
            "s_waitcnt_lgkmcnt" => Self::LdsOrScalar,
            "s_wait_dscnt" => Self::Lds,
            "s_wait_kmcnt" => Self::Scalar,
            "s_wait_loadcnt_dscnt" | "s_wait_storecnt_dscnt" => Self::VectorOrLds,
            _ => return None,
        })
    }

    /// Returns what holds a wave up: a wait for results, or a unit that does not take the instruction.
    pub(super) fn holding_up(instruction: &str, state: WaveState) -> Option<Self> {
        match state {
            WaveState::Waitcnt => Self::awaited_by(instruction),
            WaveState::ArbiterNotWin | WaveState::ArbiterWinExStall => match instruction.split('_').next()? {
                "ds" => Some(Self::Lds),
                "global" | "buffer" => Some(Self::Vector),
                _ => None,
            },
            _ => None,
        }
    }
}

/// Says whether a wave may be waiting for any memory, since its instruction is unknown or waits for several kinds.
pub(super) fn is_unclear(instruction: &Instruction, state: WaveState) -> bool {
    if instruction.is_decoded() {
        matches!(Memory::holding_up(&instruction.text, state), Some(Memory::VectorOrLds | Memory::Any))
    } else {
        matches!(state, WaveState::Unknown | WaveState::Waitcnt)
    }
}

/// A host trap gives no state, but a wave that it finds at a wait for memory is taken to be waiting.
pub(super) fn state_at(instruction: &str, recorded: WaveState) -> WaveState {
    let is_waiting = recorded == WaveState::Unknown && Memory::awaited_by(instruction).is_some();
    if is_waiting { WaveState::Waitcnt } else { recorded }
}
