//! The file that each process writes: a heading, and then entries, of which the last may be cut short.
//!
//! An entry is a tag, the length of its fields, and the fields. A reader skips an entry whose tag it does not know, and
//! any fields after those that it knows. Numbers are LEB128, and text is a length and UTF-8. GPUs, kernels, ranges and
//! tallies are known by their places among the entries of their kind. The file only grows, except that the totals of a
//! tally have a fixed width, and are written again as they rise.
//!
//! Version 1 has no lengths, ranges or notes. Its tallies have only a number of dispatches, all of one capture.

mod decode;
mod encode;

pub use decode::{Decoder, damaged};
pub(crate) use encode::Encoder;

pub const VERSION: u64 = 2;
/// The end of such a file's name.
pub const SUFFIX: &str = ".turns";
/// The last bytes are there to be spoilt by anything that takes the file for text.
const MAGIC: &[u8] = b"rocpmc turns\xff\r\n\n";
/// Longer names are cut.
const MAX_TEXT_BYTES: usize = 1 << 16;

const GPU: u8 = b'G';
const KERNEL: u8 = b'K';
const RANGE: u8 = b'R';
const TALLY: u8 = b'T';
const SAMPLE: u8 = b'C';
const NOTE: u8 = b'N';
const END: u8 = b'E';

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Heading {
    pub pid: u64,
    pub host: String,
    pub rank: Option<u32>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Entry {
    Gpu(Gpu),
    Kernel(Kernel),
    Range(Range),
    Tally(Tally),
    Sample(Sample),
    /// Something that the library told the user, and that a report should repeat.
    Note(String),
    End(End),
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Gpu {
    /// The number by which rocprofv3 calls it.
    pub node: u32,
    /// The GPU's place among those of its host. Version 1 has none.
    pub index: Option<u32>,
    pub arch: String,
    pub product: String,
    pub compute_units: u32,
    pub xccs: u32,
    pub shader_engines: u32,
    pub arrays_per_engine: u32,
    pub simds_per_cu: u32,
    pub wave_size: u32,
    pub waves_per_simd: u32,
    pub max_clock_mhz: u32,
    /// The counters of each pass.
    pub passes: Vec<Vec<String>>,
}

/// Kernels that share a name and differ in their registers have an entry each.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Kernel {
    pub gpu: usize,
    pub name: String,
    pub registers: Registers,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Registers {
    pub vector: u32,
    pub accumulator: u32,
    pub scalar: u32,
}

/// A ROCTx range. With those around it, it is the stack that a thread had open.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Range {
    pub outer: Option<usize>,
    pub name: String,
}

/// All the dispatches of one shape of a kernel under one stack of ranges.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Tally {
    pub kernel: usize,
    /// Tallies of one shape have the same number. A kernel's rarer shapes share one. Version 1 has none.
    pub shape: Option<usize>,
    pub range: Option<usize>,
    pub totals: Totals,
}

/// The dispatches of a tally that have finished.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Totals {
    pub captured: Total,
    pub outside: Total,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Total {
    pub dispatches: u64,
    /// Zero in version 1.
    pub nanoseconds: u64,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Launch {
    /// Both in work items.
    pub grid: u64,
    pub workgroup: u64,
    pub lds_bytes: u32,
    pub scratch_bytes: u32,
}

/// One dispatch, which stands for others of its tally.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Sample {
    pub tally: usize,
    /// The pass that counted it. A dispatch outside a capture has none, and is only timed.
    pub pass: Option<usize>,
    /// The dispatch's place among those of its kernel's name on its GPU, from 1.
    pub number: u64,
    /// How many dispatches it was picked from, all in captures or all outside.
    pub stands_for: u64,
    pub launch: Launch,
    pub start: u64,
    /// Zero if it was not timed.
    pub nanoseconds: u64,
    /// For each counter of the pass, the sum over its instances. NaN if the SDK gave none.
    pub values: Vec<f64>,
}

/// The process ended in good order, or counting failed.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct End {
    /// Empty unless counting failed.
    pub failure: String,
    /// How many dispatches had been launched and had not finished. No tally has them.
    pub unfinished: u64,
}

impl Totals {
    pub(crate) const BYTES: usize = 32;

    pub(crate) fn to_bytes(self) -> [u8; Self::BYTES] {
        let Self { captured, outside } = self;
        let words = [captured.dispatches, captured.nanoseconds, outside.dispatches, outside.nanoseconds];
        std::array::from_fn(|place| words[place / 8].to_le_bytes()[place % 8])
    }

    pub fn dispatches(self) -> u64 {
        self.captured.dispatches.saturating_add(self.outside.dispatches)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_reader_skips_entries_and_fields_that_it_does_not_know() {
        let range = Entry::Range(Range { outer: Some(300), name: "step".into() });
        let mut file = Encoder::default();
        file.heading(&Heading::default());
        file.0.extend([b'?', 3, 1, 2, 3]);
        let length_at = file.0.len() + 1;
        file.entry(&range);
        file.0[length_at] += 2;
        file.0.extend([0xff, 0xff]);
        file.entry(&Entry::Note("next".into()));

        let (mut decoder, _) = Decoder::open(&file.0[..]).unwrap();
        assert_eq!([decoder.entry().unwrap(), decoder.entry().unwrap()], [range, Entry::Note("next".into())]);
    }
}
