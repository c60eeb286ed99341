//! PC samples, counted by kernel, by instruction and by what the wave was doing.

use std::str::FromStr;

use foldhash::HashMap;
use indexmap::IndexSet;

const REASON_PREFIX: &str = "ROCPROFILER_PC_SAMPLING_INSTRUCTION_NOT_ISSUED_REASON_";
const BATCH: usize = 4096;
const ADDRESS_START: &str = "(offset";

/// An instruction, by its text. rocprofv3's CSV files have no addresses.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Instruction {
    /// The text is empty if rocprofv3 could not decode the instruction.
    pub text: String,
    /// The instruction's `FILE:LINE`, and then each call that it was inlined into, joined by ` -> `.
    pub comment: String,
}

impl Instruction {
    pub(crate) fn is_decoded(&self) -> bool {
        !self.text.is_empty() && !self.text.starts_with(ADDRESS_START)
    }
}

/// What a sampled wave was doing. The variants from `Waitcnt` on are the SDK's reasons for a stall, by their names.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, strum::EnumString, strum::IntoStaticStr)]
#[strum(serialize_all = "snake_case", ascii_case_insensitive)]
pub(crate) enum WaveState {
    /// A host trap finds only where a wave is.
    Unknown,
    Issued,
    Waitcnt,
    NoInstructionAvailable,
    AluDependency,
    InternalInstruction,
    BarrierWait,
    ArbiterNotWin,
    ArbiterWinExStall,
    SleepWait,
    OtherWait,
}

impl WaveState {
    /// Reads the fields of a stochastic sample. The reason of a wave that issued means nothing.
    pub(super) fn of(has_issued: bool, reason: &str) -> Option<Self> {
        if has_issued {
            return Some(Self::Issued);
        }
        Some(Self::from_str(reason.strip_prefix(REASON_PREFIX)?).unwrap_or(Self::OtherWait))
    }

    /// Reads a reason by its number in the SDK, which is how a database stores it.
    pub(crate) fn stall_numbered(reason: Option<i64>) -> Self {
        match reason {
            Some(1) => Self::NoInstructionAvailable,
            Some(2) => Self::AluDependency,
            Some(3) => Self::Waitcnt,
            Some(4) => Self::InternalInstruction,
            Some(5) => Self::BarrierWait,
            Some(6) => Self::ArbiterNotWin,
            Some(7) => Self::ArbiterWinExStall,
            Some(9) => Self::SleepWait,
            _ => Self::OtherWait,
        }
    }
}

/// Positions in [`Counts::kernels`] and in [`Counts::instructions`], and what the wave did.
type Kind = (u32, u32, WaveState);

/// Has a count for each kind of sample, so that its size does not grow with the number of samples.
#[derive(Debug, Default)]
pub(crate) struct Counts {
    /// The empty name stands for samples whose kernel is not known.
    pub kernels: IndexSet<String>,
    pub instructions: IndexSet<Instruction>,
    /// It has all samples after [`Self::flush`].
    pub samples: HashMap<Kind, u64>,
    /// Samples are counted in batches, so that the processor waits for many misses of its cache at once.
    batch: Vec<Kind>,
}

impl Counts {
    pub(crate) fn kernel(&mut self, name: &str) -> usize {
        self.kernels.get_index_of(name).unwrap_or_else(|| self.kernels.insert_full(name.into()).0)
    }

    pub(crate) fn instruction(&mut self, text: String, comment: String) -> usize {
        // The comment of an instruction that was not decoded has its address, which could pass for a line.
        let instruction = if text.is_empty() { Instruction::default() } else { Instruction { text, comment } };
        self.instructions.insert_full(instruction).0
    }

    /// Lets its address stand for an instruction whose text was not stored.
    pub(crate) fn address(&mut self, code_object: i64, offset: i64) -> usize {
        self.instruction(format!("{ADDRESS_START} {offset:#x} in code object {code_object})"), String::new())
    }

    /// Says whether some instructions are known only by their addresses.
    pub(crate) fn has_addresses(&self) -> bool {
        self.instructions.iter().any(|instruction| instruction.text.starts_with(ADDRESS_START))
    }

    #[inline]
    pub(crate) fn add(&mut self, kernel: usize, instruction: usize, state: WaveState) {
        self.batch.push((kernel as u32, instruction as u32, state));
        if self.batch.len() == BATCH {
            self.flush();
        }
    }

    pub(super) fn flush(&mut self) {
        for kind in self.batch.drain(..) {
            *self.samples.entry(kind).or_default() += 1;
        }
    }
}
