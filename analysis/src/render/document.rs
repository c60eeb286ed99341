//! Headings, text and tables, for a terminal or as Markdown. Whatever is put in stays plain text in both.

use super::grid::{COLUMN_GAP, Grid, add_wrapped};
use crate::text::printable;

/// The width that side-by-side lists keep to when no terminal says otherwise.
const DEFAULT_WIDTH: usize = 120;

enum Part {
    Heading(String),
    Text(String),
    /// Text that is broken into lines for a terminal. Those after the first are indented further.
    Paragraph {
        indent: usize,
        text: String,
    },
    /// Lines to copy.
    Code(Vec<String>),
    Table(Grid),
    /// Lists side by side, each starting with its header.
    Lists(Vec<Vec<String>>),
}

#[derive(Default)]
pub struct Document(Vec<Part>);

impl Document {
    pub fn heading(&mut self, text: impl Into<String>) {
        self.0.push(Part::Heading(text.into()));
    }

    pub fn text(&mut self, text: impl Into<String>) {
        self.0.push(Part::Text(text.into()));
    }

    pub fn paragraph(&mut self, indent: usize, text: impl Into<String>) {
        self.0.push(Part::Paragraph { indent, text: text.into() });
    }

    pub fn code(&mut self, lines: Vec<String>) {
        self.0.push(Part::Code(lines));
    }

    pub fn table<R: IntoIterator<Item = String>>(&mut self, header: &[&str], rows: impl IntoIterator<Item = R>) {
        let mut grid = Grid::new(header, 0);
        for row in rows {
            let cells = row.into_iter().chain(std::iter::repeat(String::new()));
            cells.take(header.len()).for_each(|cell| grid.add(&cell));
        }
        self.grid(grid);
    }

    pub(super) fn grid(&mut self, grid: Grid) {
        self.0.push(Part::Table(grid));
    }

    pub fn lists(&mut self, lists: Vec<Vec<String>>) {
        if !lists.is_empty() {
            self.0.push(Part::Lists(lists));
        }
    }

    pub fn to_terminal(&self) -> String {
        self.to_text(terminal_width())
    }

    pub fn to_text(&self, width: Option<u16>) -> String {
        let line_width = width.map_or(DEFAULT_WIDTH, Into::into);
        let add = |part: &Part, output: &mut String| match part {
            Part::Heading(text) | Part::Text(text) => output.extend([&printable(text), "\n"]),
            Part::Paragraph { indent, text } => {
                output.extend(std::iter::repeat_n(' ', *indent));
                add_wrapped(&printable(text), *indent, indent + COLUMN_GAP, line_width, output);
                output.push('\n');
            }
            Part::Code(lines) => add_code(lines, output),
            Part::Table(grid) => grid.write(width, output),
            Part::Lists(lists) => {
                for (position, lists) in folded(lists, line_width).enumerate() {
                    output.push_str(if position > 0 { "\n" } else { "" });
                    grid_of(lists).write(None, output);
                }
            }
        };
        self.join(add, false)
    }

    pub fn to_markdown(&self) -> String {
        let add = |part: &Part, output: &mut String| match part {
            Part::Heading(text) => output.extend(["## ", &markdown(text), "\n"]),
            Part::Text(text) | Part::Paragraph { text, .. } => output.extend([&markdown(text), "\n"]),
            Part::Code(lines) => add_code(lines, output),
            Part::Table(grid) => add_markdown_table(grid, output),
            Part::Lists(lists) => add_markdown_table(&grid_of(lists), output),
        };
        self.join(add, true)
    }

    /// In a terminal, a heading and lines of text sit close to what follows them.
    fn join(&self, add: impl Fn(&Part, &mut String), always_apart: bool) -> String {
        let mut text = String::new();
        for (position, part) in self.0.iter().enumerate() {
            let is_close = matches!(
                (self.0[..position].last(), part),
                (
                    Some(Part::Heading(_) | Part::Text(_)),
                    Part::Text(_) | Part::Paragraph { .. } | Part::Code(_) | Part::Table(_) | Part::Lists(_)
                ) | (Some(Part::Paragraph { .. }), Part::Paragraph { .. } | Part::Code(_))
                    | (Some(Part::Table(_) | Part::Code(_)), Part::Paragraph { .. })
            );
            if position > 0 && (always_apart || !is_close) {
                text.push('\n');
            }
            add(part, &mut text);
        }
        text
    }
}

/// Returns the width of the terminal, if standard output is one.
pub fn terminal_width() -> Option<u16> {
    rustix::termios::tcgetwinsize(std::io::stdout()).ok().map(|size| size.ws_col).filter(|columns| *columns > 0)
}

fn add_code(lines: &[String], output: &mut String) {
    lines.iter().for_each(|line| output.extend(["    ", &printable(line), "\n"]));
}

fn grid_of(lists: &[Vec<String>]) -> Grid {
    let row = |position| Vec::from_iter(lists.iter().map(|list| list.get(position).map_or("", String::as_str)));
    let mut grid = Grid::new(&row(0), 0);
    (1..lists.iter().map(Vec::len).max().unwrap_or(0)).flat_map(row).for_each(|cell| grid.add(cell));
    grid
}

/// `lists` in runs that each fit `width`.
fn folded(lists: &[Vec<String>], width: usize) -> impl Iterator<Item = &[Vec<String>]> {
    let mut rest = lists;
    std::iter::from_fn(move || {
        let mut used = COLUMN_GAP;
        let fitting = rest.iter().take_while(|list| {
            used += list.iter().map(String::len).max().unwrap_or(0) + COLUMN_GAP;
            used <= width
        });
        rest.split_off(..fitting.count().max(1))
    })
}

fn add_markdown_table(grid: &Grid, output: &mut String) {
    for (position, row) in grid.rows().enumerate() {
        let cells: Vec<String> = row.map(markdown).collect();
        output.extend(["| ", &cells.join(" | "), " |\n"]);
        if position == 0 {
            output.extend(["|", &"---|".repeat(cells.len()), "\n"]);
        }
    }
}

fn markdown(text: &str) -> String {
    let characters: Vec<char> = printable(text).chars().collect();
    let mut escaped = String::new();
    for (position, &character) in characters.iter().enumerate() {
        // An underscore inside a word means nothing to Markdown, and counter names are full of them.
        let neighbours = [position.checked_sub(1), Some(position + 1)].map(|other| characters.get(other?));
        let inside_word =
            neighbours.iter().all(|neighbour| neighbour.is_some_and(|neighbour| neighbour.is_alphanumeric()));
        let starts_list = position == 0 && "+-".contains(character) && characters.get(1) == Some(&' ');
        if "\\`*[]<>|&~#!$".contains(character) || starts_list || (character == '_' && !inside_word) {
            escaped.push('\\');
        }
        escaped.push(character);
    }
    escaped
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_cannot_become_markup_or_drive_a_terminal() {
        let mut document = Document::default();
        document.table(&["Name"], [["a|b <i>_c_ SQ_WAVES\n\u{1b}[2J".to_owned()]]);
        assert_eq!(document.to_markdown(), "| Name |\n|---|\n| a\\|b \\<i\\>\\_c\\_ SQ_WAVES\\\\n\\\\u{1b}\\[2J |\n");
        assert_eq!(document.to_text(None), "  Name\n  a|b <i>_c_ SQ_WAVES\\n\\u{1b}[2J\n");
    }

    #[test]
    fn columns_line_up_after_wide_characters_and_only_the_last_wraps() {
        let mut document = Document::default();
        document.table(&["Name", "Text"], [["核心".to_owned(), "several words that fill more than one line".into()]]);
        let expected = "  Name  Text\n  核心  several words that fill more\n        than one line\n";
        assert_eq!(document.to_text(Some(40)), expected);
    }

    #[test]
    fn lists_fold_to_the_width() {
        let mut document = Document::default();
        document.lists(["aaaa", "bbbb", "cccc"].map(|name| vec![name.to_owned(), "1".into()]).into());
        assert_eq!(document.to_text(Some(14)), "  aaaa  bbbb\n  1     1\n\n  cccc\n  1\n");
    }
}
