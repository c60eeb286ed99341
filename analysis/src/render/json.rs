//! JSON that is written a kernel at a time. It is indented, but each metric or finding of a kernel is on one line,
//! which halves the text. The Python package finds kernels and their metrics by this layout.

use std::io::{self, Write};

use serde::Serialize;
use serde_json::ser::Formatter;

/// A line break cannot be inside a string, so this text finds the field and nothing else.
const KERNELS: &str = "\n  \"kernels\": [";
/// A comma, and a line break with the deepest indentation.
const NEXT_LINE: &[u8] = b",\n        ";
const DEEPEST_INDENTED: usize = 4;

/// Returns the text before and after the entries of the field `kernels`, which is empty in `outline`.
pub(super) fn around_kernels(outline: &impl Serialize) -> (String, String) {
    let text = serde_json::to_string_pretty(outline).expect("every answer has a JSON form");
    let (before, after) = text.split_once(KERNELS).expect("empty lists are written out");
    (format!("{before}{KERNELS}"), format!("\n  {after}\n"))
}

/// Adds the entry at `position` in the field `kernels`.
pub(super) fn add_kernel(position: usize, kernel: &impl Serialize, output: &mut Vec<u8>) {
    let mut layout = Indented { depth: 2, is_empty: false };
    layout.begin_array_value(output, position == 0).expect("memory can be written");
    let mut serializer = serde_json::Serializer::with_formatter(output, layout);
    kernel.serialize(&mut serializer).expect("every answer has a JSON form");
}

/// The layout of `serde_json`'s pretty printer down to some depth, and its compact one below.
struct Indented {
    depth: usize,
    is_empty: bool,
}

impl Indented {
    fn open<W: Write + ?Sized>(&mut self, output: &mut W, bracket: &[u8; 1]) -> io::Result<()> {
        self.depth += 1;
        self.is_empty = true;
        output.write_all(bracket)
    }

    fn close<W: Write + ?Sized>(&mut self, output: &mut W, bracket: &[u8; 1]) -> io::Result<()> {
        self.depth -= 1;
        if !std::mem::take(&mut self.is_empty) && self.depth < DEEPEST_INDENTED {
            self.begin_array_value(output, true)?;
        }
        output.write_all(bracket)
    }
}

impl Formatter for Indented {
    fn begin_array<W: Write + ?Sized>(&mut self, output: &mut W) -> io::Result<()> {
        self.open(output, b"[")
    }

    fn end_array<W: Write + ?Sized>(&mut self, output: &mut W) -> io::Result<()> {
        self.close(output, b"]")
    }

    fn begin_object<W: Write + ?Sized>(&mut self, output: &mut W) -> io::Result<()> {
        self.open(output, b"{")
    }

    fn end_object<W: Write + ?Sized>(&mut self, output: &mut W) -> io::Result<()> {
        self.close(output, b"}")
    }

    fn begin_array_value<W: Write + ?Sized>(&mut self, output: &mut W, is_first: bool) -> io::Result<()> {
        self.is_empty = false;
        let end = if self.depth > DEEPEST_INDENTED { 1 } else { 2 + 2 * self.depth };
        output.write_all(&NEXT_LINE[usize::from(is_first)..end])
    }

    fn begin_object_key<W: Write + ?Sized>(&mut self, output: &mut W, is_first: bool) -> io::Result<()> {
        self.begin_array_value(output, is_first)
    }

    fn begin_object_value<W: Write + ?Sized>(&mut self, output: &mut W) -> io::Result<()> {
        output.write_all(if self.depth > DEEPEST_INDENTED { b":" } else { b": " })
    }
}
