//! rocprofv3's CSV table of samples, and the kernel trace that names their kernels.

use std::hash::BuildHasher;
use std::path::Path;

use foldhash::HashMap;
use memchr::{memchr_iter, memrchr_iter};
use rocpmc_core::files::Error;

use crate::recording::csv_file::CsvFile;
use crate::recording::sample_counts::{Counts, WaveState};

const DISPATCH: &str = "Dispatch_Id";
const KERNEL: &str = "Kernel_Name";
const INSTRUCTION: &str = "Instruction";
const COMMENT: &str = "Instruction_Comment";
const ISSUED: &str = "Wave_Issued_Instruction";
const REASON: &str = "Stall_Reason";
/// A stochastic table has these headings, and a host trap's has the first six.
const HEADINGS: [&str; 10] = [
    "Sample_Timestamp",
    "Exec_Mask",
    DISPATCH,
    INSTRUCTION,
    COMMENT,
    "Correlation_Id",
    ISSUED,
    "Instruction_Type",
    REASON,
    "Wave_Count",
];
const HOST_TRAP_COLUMNS: usize = 6;

/// The pieces of a row in rocprofv3's own layout, as they are written.
struct RawRow<'a> {
    /// The whole line has this many bytes.
    length: usize,
    dispatch: u64,
    /// The instruction with its comment.
    code: &'a [u8],
    /// The cells that say what the wave was doing. A host trap's row has none.
    state: &'a [u8],
}

impl<'a> RawRow<'a> {
    /// Only the instruction and its comment can have commas, so the other cells are found from the ends of the line.
    #[inline]
    fn of(line: &'a [u8], is_stochastic: bool) -> Option<Self> {
        let (mut commas, mut from_end) = (memchr_iter(b',', line), memrchr_iter(b',', line));
        let (second, third, last) = (commas.nth(1)?, commas.next()?, from_end.next()?);
        let (state, code_end) =
            if is_stochastic { (&line[from_end.nth(2)?..last], from_end.next()?) } else { (&line[..0], last) };
        // A line that does not end in a number may be only the start of a row.
        if !line[last + 1..].trim_ascii().iter().all(u8::is_ascii_digit) {
            return None;
        }
        let dispatch = str::from_utf8(&line[second + 1..third]).ok()?.parse().ok()?;
        Some(Self { length: line.len(), dispatch, code: line.get(third..code_end)?, state })
    }
}

pub(super) fn has_samples(path: &Path) -> bool {
    CsvFile::open(path).is_ok_and(|file| file.has(COMMENT))
}

/// Adds the samples at `path` to `counts`.
pub(super) fn read(path: &Path, trace: Option<&Path>, counts: &mut Counts) -> Result<(), Error> {
    let kernels = trace.map(|trace| read_trace(trace, counts)).transpose()?.unwrap_or_default();
    let unknown = counts.kernel("");
    let kernel_of = |dispatch| kernels.get(&dispatch).copied().unwrap_or(unknown);

    let mut file = CsvFile::open(path)?;
    let (dispatch, text, comment) = (file.require(DISPATCH)?, file.require(INSTRUCTION)?, file.require(COMMENT)?);
    let is_stochastic = file.has(ISSUED) || file.has(REASON);
    let stall = if is_stochastic { Some((file.require(ISSUED)?, file.require(REASON)?)) } else { None };
    let has_own_layout = file.headings == HEADINGS[..if is_stochastic { HEADINGS.len() } else { HOST_TRAP_COLUMNS }];

    // Nearly every row repeats the pieces of earlier ones, and looking them up is several times as fast as parsing.
    // Code is known by a 64-bit hash, since the texts of a large program do not fit the processor's cache.
    let hasher = foldhash::quality::RandomState::default();
    let mut known_code: HashMap<u64, usize> = HashMap::default();
    let mut known_states: HashMap<Vec<u8>, WaveState> = HashMap::default();
    loop {
        let mut new_pieces = None;
        if has_own_layout && let Some(row) = file.peek_line().and_then(|line| RawRow::of(line, is_stochastic)) {
            let code = hasher.hash_one(row.code);
            if let (Some(instruction), Some(state)) = (known_code.get(&code), known_states.get(row.state)) {
                counts.add(kernel_of(row.dispatch), *instruction, *state);
                file.skip_line(row.length);
                continue;
            }
            new_pieces = Some((code, row.state.to_vec()));
        }
        if !file.advance()? {
            return Ok(());
        }
        let instruction = counts.instruction(cell(&file, text), cell(&file, comment));
        let state = stall.map_or(Ok(WaveState::Unknown), |(issued, reason)| state_in(&file, issued, reason))?;
        counts.add(kernel_of(file.id(dispatch)?), instruction, state);
        // The pieces of undecoded code are all different, since they have addresses.
        if let Some((code, raw_state)) = new_pieces
            && !file.bytes(text).is_empty()
        {
            known_code.insert(code, instruction);
            known_states.insert(raw_state, state);
        }
    }
}

/// Editors turn spaces into ones that do not break.
fn cell(file: &CsvFile, column: usize) -> String {
    file.text(column).replace('\u{a0}', " ").trim().into()
}

fn state_in(file: &CsvFile, issued: usize, reason: usize) -> Result<WaveState, Error> {
    let has_issued = file.integer(issued).filter(|flag| *flag <= 1).ok_or_else(|| file.misfit(issued, "0 or 1"))? == 1;
    WaveState::of(has_issued, &cell(file, reason).to_ascii_uppercase())
        .ok_or_else(|| file.misfit(reason, "one of the SDK's reasons"))
}

/// Returns each dispatch's kernel, as a position in [`Counts::kernels`].
fn read_trace(path: &Path, counts: &mut Counts) -> Result<HashMap<u64, usize>, Error> {
    let mut file = CsvFile::open_with_unescaped(path, KERNEL)?;
    let (dispatch, name) = (file.require(DISPATCH)?, file.require(KERNEL)?);
    let mut kernels = HashMap::default();
    while file.advance()? {
        kernels.insert(file.id(dispatch)?, counts.kernel(&cell(&file, name)));
    }
    Ok(kernels)
}
