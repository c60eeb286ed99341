//! A CSV file that is read row by row, with its columns found by their headings. It may be gzipped.

use std::cmp::Ordering;
use std::fs::File;
use std::io::Read;
use std::ops::Range;
use std::path::{Path, PathBuf};

use csv_core::ReadRecordResult;
use encoding_rs_io::DecodeReaderBytesBuilder;
use flate2::read::MultiGzDecoder;
use rocpmc_core::files::Error;

use super::folder::is_gzipped;

const MAX_FILE_BYTES: u64 = 32 << 30;
const MAX_ROW_BYTES: usize = 16 << 20;
/// A buffer of this size fits the processor's cache.
const BUFFER_BYTES: usize = 1 << 18;

pub(super) struct CsvFile {
    path: PathBuf,
    source: Box<dyn Read>,
    bytes_read: u64,
    buffer: Vec<u8>,
    /// How much of `buffer` has text.
    filled: usize,
    /// Where the current row lies in `buffer`, with the first byte of its line's ending.
    row: Range<usize>,
    /// The line on which the current row ends, from 1.
    line: usize,
    parser: csv_core::Reader,
    /// The row's cells, one after another, and where each ends.
    cells: Vec<u8>,
    ends: Vec<usize>,
    count: usize,
    pub headings: Vec<String>,
    /// The column whose quotes are not escaped, if there is one.
    unescaped: Option<usize>,
    /// The cell of the unescaped column in the current row.
    joined: Vec<u8>,
}

/// The text of a row on either side of two cells. In a table with a row for each counter of a dispatch, nearly every
/// row repeats that of the one before, and comparing it is several times as fast as parsing it.
#[derive(Default)]
pub(super) struct Surroundings {
    before: Vec<u8>,
    after: Vec<u8>,
}

impl CsvFile {
    pub(super) fn open(path: &Path) -> Result<Self, Error> {
        Self::with_quoting(path, true)
    }

    /// rocprofv3 puts quotes round a kernel's name without escaping those inside it, which no CSV parser can undo.
    /// But none of its other cells has a comma, so whatever they leave over is the name.
    pub(super) fn open_with_unescaped(path: &Path, heading: &str) -> Result<Self, Error> {
        let file = Self::with_quoting(path, false)?;
        Ok(Self { unescaped: Some(file.require(heading)?), ..file })
    }

    fn with_quoting(path: &Path, quoting: bool) -> Result<Self, Error> {
        let size = path.metadata().map_err(|cause| Error::read(path, cause))?.len();
        if size > MAX_FILE_BYTES {
            return Err(too_large(path));
        }
        let file = File::open(path).map_err(|cause| Error::read(path, cause))?;
        let bytes: Box<dyn Read> = if is_gzipped(path) { Box::new(MultiGzDecoder::new(file)) } else { Box::new(file) };
        let mut file = Self {
            path: path.into(),
            source: Box::new(DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(bytes)),
            bytes_read: 0,
            buffer: vec![0; BUFFER_BYTES],
            filled: 0,
            row: 0..0,
            line: 1,
            parser: csv_core::ReaderBuilder::new().quoting(quoting).build(),
            cells: vec![0; 1024],
            ends: vec![0; 32],
            count: 0,
            headings: Vec::new(),
            unescaped: None,
            joined: Vec::new(),
        };
        if !file.skip_to_content()? {
            return Err(Error::content(path, "it is empty; record it again"));
        }
        let heading = |column| String::from_utf8_lossy(unquoted(file.cell(column))).trim().into();
        file.headings = (0..file.count).map(heading).collect();
        for (separator, name) in [(';', "semicolons"), ('\t', "tabs")] {
            if file.count == 1 && file.headings[0].contains(separator) {
                return Err(Error::content(path, format!("its cells are separated by {name}; save it with commas")));
            }
        }
        Ok(file)
    }

    pub(super) fn path(&self) -> &Path {
        &self.path
    }

    pub(super) fn has(&self, heading: &str) -> bool {
        self.headings.iter().any(|own| own.eq_ignore_ascii_case(heading))
    }

    pub(super) fn find(&self, heading: &str) -> Result<Option<usize>, Error> {
        let mut found = (0..self.headings.len()).filter(|column| self.headings[*column].eq_ignore_ascii_case(heading));
        match (found.next(), found.next()) {
            (_, Some(_)) => Err(self.repeated(heading)),
            (column, None) => Ok(column),
        }
    }

    /// Finds the first of these `headings`, which are separated by spaces, that the file has.
    pub(super) fn find_any(&self, headings: &str) -> Result<Option<usize>, Error> {
        headings.split(' ').find(|heading| self.has(heading)).map_or(Ok(None), |heading| self.find(heading))
    }

    /// Takes one heading, or several as [`Self::find_any`] does.
    pub(super) fn require(&self, headings: &str) -> Result<usize, Error> {
        self.find_any(headings)?.ok_or_else(|| {
            let heading = headings.replace(' ', " or ");
            let advice = "line 1 must have the profiler's own headings, separated by commas";
            Error::content(&self.path, format!("it has no column {heading}; {advice}"))
        })
    }

    pub(super) fn repeated(&self, heading: &str) -> Error {
        Error::content(&self.path, format!("it has two columns {heading}; keep one"))
    }

    /// Moves to the next row; false at the end.
    pub(super) fn advance(&mut self) -> Result<bool, Error> {
        if !self.skip_to_content()? {
            return Ok(false);
        }
        let (cells, headings) = (self.count, self.headings.len());
        let fits = match self.unescaped {
            Some(column) => cells >= headings && self.rejoin(column, cells - headings),
            None => cells == headings,
        };
        if !fits {
            let cause = "the file is cut short, or a cell has a stray comma";
            return Err(self.fault(format!("this row has {cells} cells under {headings} headings; {cause}")));
        }
        Ok(true)
    }

    /// Notes the text round the cell of `first` and the next. That needs no later cell to have a comma.
    pub(super) fn note_surroundings(&self, first: usize, surroundings: &mut Surroundings) {
        surroundings.before.clear();
        surroundings.after.clear();
        let row = &self.buffer[self.row.clone()];
        let mut cell_ends = memchr::memrchr_iter(b',', row);
        let second_end = match self.headings.len().checked_sub(first + 3) {
            Some(later_cells) => cell_ends.nth(later_cells),
            None => Some(row.len() - 1),
        };
        if let (Some(second_end), Some(first_end), Some(comma)) = (second_end, cell_ends.next(), cell_ends.next())
            && matches!(row.last(), Some(b'\r' | b'\n'))
            && unquoted(&row[comma + 1..first_end]) == self.bytes(first)
            && unquoted(&row[first_end + 1..second_end]) == self.bytes(first + 1)
        {
            surroundings.before.extend_from_slice(&row[..=comma]);
            surroundings.after.extend_from_slice(&row[second_end..]);
        }
    }

    /// If the next row has `name` and a whole number within these surroundings, moves past it and gives the number.
    /// That row's cells cannot be asked for. Any other row is left to [`Self::advance`].
    #[inline]
    pub(super) fn advance_if_alike(&mut self, surroundings: &Surroundings, name: &[u8]) -> Option<f64> {
        if surroundings.before.is_empty() {
            return None;
        }
        let text = &self.buffer[self.row.end..self.filled];
        let text = if surroundings.after.ends_with(b"\r") { text.strip_prefix(b"\n")? } else { text };
        let rest = text.strip_prefix(&surroundings.before[..])?;
        let rest = match rest.strip_prefix(b"\"") {
            Some(rest) => rest.strip_prefix(name)?.strip_prefix(b"\",")?,
            None => rest.strip_prefix(name)?.strip_prefix(b",")?,
        };
        let (number, rest) = leading_number(rest)?;
        let rest = rest.strip_prefix(&surroundings.after[..])?;
        self.row = self.filled - text.len()..self.filled - rest.len();
        self.line += 1;
        Some(number as f64)
    }

    /// Returns the next line as it is written, if the buffer has all of it.
    #[inline]
    pub(super) fn peek_line(&self) -> Option<&[u8]> {
        let text = &self.buffer[self.row.end..self.filled];
        Some(&text[..=memchr::memchr(b'\n', text)?])
    }

    /// Moves past the line that [`Self::peek_line`] gave, which had `length` bytes. Its cells cannot be asked for.
    #[inline]
    pub(super) fn skip_line(&mut self, length: usize) {
        self.line += usize::from(self.buffer[self.row.clone()].ends_with(b"\n"));
        self.row = self.row.end..self.row.end + length;
    }

    fn skip_to_content(&mut self) -> Result<bool, Error> {
        while self.parse_row()? {
            if !self.cells[..self.ends[self.count - 1]].trim_ascii().is_empty() {
                return Ok(true);
            }
        }
        Ok(false)
    }

    fn parse_row(&mut self) -> Result<bool, Error> {
        // The last row's line ending is counted now, so that `line` was right for that row.
        self.line += usize::from(self.buffer[self.row.clone()].ends_with(b"\n"));
        self.row.start = self.row.end;
        let mut length = 0;
        self.count = 0;
        loop {
            if self.row.end == self.filled {
                self.refill()?;
            }
            let (text, cells, ends) =
                (&self.buffer[self.row.end..self.filled], &mut self.cells[length..], &mut self.ends[self.count..]);
            let (outcome, read, written, ended) = self.parser.read_record(text, cells, ends);
            self.row.end += read;
            length += written;
            self.count += ended;
            match outcome {
                ReadRecordResult::InputEmpty => {}
                ReadRecordResult::OutputFull => self.cells.resize(2 * self.cells.len(), 0),
                ReadRecordResult::OutputEndsFull => self.ends.resize(2 * self.ends.len(), 0),
                ReadRecordResult::End => return Ok(false),
                ReadRecordResult::Record => break,
            }
        }
        let row = &self.buffer[self.row.clone()];
        self.line += memchr::memchr_iter(b'\n', &row[..row.len().saturating_sub(1)]).count();
        self.row.start += row.iter().take_while(|byte| matches!(byte, b'\r' | b'\n')).count();
        Ok(true)
    }

    /// Reads on, and keeps what there is of the current row. At the end of the file it adds nothing.
    fn refill(&mut self) -> Result<(), Error> {
        self.buffer.copy_within(self.row.clone(), 0);
        self.row = 0..self.row.len();
        if self.row.end == MAX_ROW_BYTES {
            return Err(self.fault(format!("a row is longer than {} MiB; is this a CSV file?", MAX_ROW_BYTES >> 20)));
        }
        if self.row.end == self.buffer.len() {
            self.buffer.resize(2 * self.buffer.len(), 0);
        }
        let read =
            self.source.read(&mut self.buffer[self.row.end..]).map_err(|cause| Error::read(&self.path, cause))?;
        self.filled = self.row.end + read;
        self.bytes_read += read as u64;
        if self.bytes_read > MAX_FILE_BYTES { Err(too_large(&self.path)) } else { Ok(()) }
    }

    #[inline]
    fn cell(&self, position: usize) -> &[u8] {
        let start = if position == 0 { 0 } else { self.ends[position - 1] };
        &self.cells[start..self.ends[position]]
    }

    /// Joins `surplus` more cells to that of `column`. False if they do not make one quoted text.
    fn rejoin(&mut self, column: usize, surplus: usize) -> bool {
        let mut joined = std::mem::take(&mut self.joined);
        joined.clear();
        for piece in column..=column + surplus {
            joined.extend_from_slice(self.cell(piece));
            joined.push(b',');
        }
        joined.pop();
        self.joined = joined;
        let text = unquoted(&self.joined);
        let is_quoted = text.len() < self.joined.trim_ascii().len();
        // A spreadsheet that saved the file again has doubled every quote. C++ has such a pair of its own.
        if text.contains(&b'"')
            && let name = String::from_utf8_lossy(text)
            && !name.replace("\"\"", "").contains('"')
            && (name.contains("\"\"\"\"") || !name.contains("operator\"\""))
        {
            self.joined = format!("\"{}\"", name.replace("\"\"", "\"")).into();
        }
        let is_whole = |cell: &[u8]| cell.starts_with(b"\"") == cell.ends_with(b"\"");
        surplus == 0 || (is_quoted && (column + surplus + 1..self.count).all(|after| is_whole(self.cell(after))))
    }

    #[inline]
    pub(super) fn bytes(&self, column: usize) -> &[u8] {
        match self.unescaped {
            None => self.cell(column).trim_ascii(),
            Some(unescaped) => unquoted(match column.cmp(&unescaped) {
                Ordering::Less => self.cell(column),
                Ordering::Equal => &self.joined,
                Ordering::Greater => self.cell(column + self.count - self.headings.len()),
            }),
        }
    }

    pub(super) fn text(&self, column: usize) -> String {
        String::from_utf8_lossy(self.bytes(column)).into()
    }

    /// NaN for a cell that is empty, or that says `nan` or `inf`.
    #[inline]
    pub(super) fn number(&self, column: usize) -> Result<f64, Error> {
        match whole_number(self.bytes(column)) {
            Some(number) => Ok(number as f64),
            None => self.any_number(column),
        }
    }

    fn any_number(&self, column: usize) -> Result<f64, Error> {
        match str::from_utf8(self.bytes(column)).ok().and_then(|text| text.parse::<f64>().ok()) {
            Some(number) if number.is_finite() => Ok(number),
            None if !self.bytes(column).is_empty() => Err(self.misfit(column, "a plain number, such as 1234.5")),
            _ => Ok(f64::NAN),
        }
    }

    /// Whether the cell has words, and is no number however badly written.
    pub(super) fn has_words(&self, column: usize) -> bool {
        !matches!(self.bytes(column), [] | [b'0'..=b'9', ..] | [b'-' | b'+' | b'.', b'0'..=b'9', ..])
    }

    pub(super) fn integer(&self, column: usize) -> Option<u64> {
        whole_number(self.bytes(column))
    }

    /// A whole number that must be there.
    pub(super) fn id(&self, column: usize) -> Result<u64, Error> {
        self.integer(column).ok_or_else(|| self.misfit(column, "a whole number"))
    }

    pub(super) fn misfit(&self, column: usize, expected: &str) -> Error {
        self.fault(format!("{} is `{:.60}`, and should be {expected}", self.headings[column], self.text(column)))
    }

    /// An error about the current row.
    pub(super) fn fault(&self, problem: impl ToString) -> Error {
        Error::Content { path: self.path.clone(), line: Some(self.line), problem: problem.to_string() }
    }
}

fn unquoted(cell: &[u8]) -> &[u8] {
    match cell.trim_ascii() {
        [b'"', inner @ .., b'"'] => inner.trim_ascii(),
        other => other,
    }
}

fn too_large(path: &Path) -> Error {
    Error::content(path, format!("it is larger than the limit of {} GiB; record fewer kernels", MAX_FILE_BYTES >> 30))
}

/// Digits, with at most zeros after a point. Nearly every cell is one, and timestamps need all 64 bits.
#[inline]
fn whole_number(cell: &[u8]) -> Option<u64> {
    match leading_number(cell)? {
        (number, []) => Some(number),
        _ => None,
    }
}

/// The whole number with which `text` starts, and the text after it.
#[inline]
fn leading_number(text: &[u8]) -> Option<(u64, &[u8])> {
    const MAX_DIGITS: usize = 19;
    let (mut number, mut rest) = (0_u64, text);
    while let [digit @ b'0'..=b'9', after @ ..] = rest {
        number = number.wrapping_mul(10).wrapping_add(u64::from(digit - b'0'));
        rest = after;
    }
    if !(1..=MAX_DIGITS).contains(&(text.len() - rest.len())) {
        return None;
    }
    if let [b'.', after @ ..] = rest {
        rest = after;
        while let [b'0', after @ ..] = rest {
            rest = after;
        }
    }
    Some((number, rest))
}
