//! The cells of a table, and their layout as columns of plain text.

use unicode_width::UnicodeWidthStr;

use crate::text::{is_plain, printable};

pub(super) const COLUMN_GAP: usize = 2;
/// With less room than this for the last column, long lines read better than a word on each line.
const LEAST_ROOM_TO_WRAP: usize = 30;

/// A grid has rows of cells, of which the first row is the header. All cells share one string, as there may be millions.
pub(super) struct Grid {
    columns: usize,
    text: String,
    /// Where each cell ends in `text`.
    ends: Vec<usize>,
}

impl Grid {
    pub(super) fn new(header: &[impl AsRef<str>], rows: usize) -> Self {
        let cells = header.len() * (rows + 1);
        let mut grid =
            Self { columns: header.len(), text: String::with_capacity(12 * cells), ends: Vec::with_capacity(cells) };
        header.iter().for_each(|label| grid.add(label.as_ref()));
        grid
    }

    pub(super) fn add(&mut self, cell: &str) {
        self.add_with(|text| text.push_str(cell));
    }

    /// Adds the cell that `write` appends to a string.
    pub(super) fn add_with(&mut self, write: impl FnOnce(&mut String)) {
        write(&mut self.text);
        self.ends.push(self.text.len());
    }

    pub(super) fn rows(&self) -> impl Iterator<Item = impl Iterator<Item = &str>> {
        let cell = |at: usize| &self.text[if at == 0 { 0 } else { self.ends[at - 1] }..self.ends[at]];
        (0..self.ends.len()).step_by(self.columns).map(move |first| (first..first + self.columns).map(cell))
    }

    /// Appends the table to `output`. The last column is wrapped to `width`, if there is room for that.
    pub(super) fn write(&self, width: Option<u16>, output: &mut String) {
        if is_plain(&self.text) {
            return self.write_columns(str::len, width, output);
        }
        let mut spelled_out = Self { columns: self.columns, text: String::new(), ends: Vec::new() };
        self.rows().flatten().for_each(|cell| spelled_out.add(&printable(cell)));
        spelled_out.write_columns(str::width, width, output);
    }

    fn write_columns(&self, width_of: impl Fn(&str) -> usize, width: Option<u16>, output: &mut String) {
        let mut widths = vec![1; self.columns];
        for row in self.rows() {
            widths.iter_mut().zip(row).for_each(|(widest, cell)| *widest = width_of(cell).max(*widest));
        }
        let last = self.columns - 1;
        let indent = widths[..last].iter().sum::<usize>() + COLUMN_GAP * self.columns;
        let width = width.map(usize::from).filter(|width| indent + LEAST_ROOM_TO_WRAP <= width + COLUMN_GAP);
        let spaces = " ".repeat(indent);
        for row in self.rows() {
            // Spaces are written only before text, so that no line ends in them.
            let mut owed = 0;
            for (column, cell) in row.enumerate() {
                owed += COLUMN_GAP;
                if !cell.is_empty() {
                    output.push_str(&spaces[..std::mem::take(&mut owed)]);
                    match width.filter(|_| column == last) {
                        Some(width) => add_wrapped(cell, indent, indent, width, output),
                        None => output.push_str(cell),
                    }
                }
                owed += widths[column] - width_of(cell);
            }
            output.push('\n');
        }
    }
}

/// Appends `text` to a line that has `used` characters so far, and breaks it at `width`. Further lines get `indent`.
pub(super) fn add_wrapped(text: &str, mut used: usize, indent: usize, width: usize, output: &mut String) {
    for (position, word) in text.split(' ').enumerate() {
        let length = word.chars().count();
        if position > 0 && used + 1 + length > width {
            output.push('\n');
            output.extend(std::iter::repeat_n(' ', indent));
            used = indent;
        } else if position > 0 {
            output.push(' ');
            used += 1;
        }
        output.push_str(word);
        used += length;
    }
}
