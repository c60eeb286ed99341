//! Headings, text and tables, for a terminal or as Markdown. Whatever is put in stays plain text in both.

use comfy_table::{ColumnConstraint, ContentArrangement, Table, presets};

use crate::text::{joined, printable};

/// The width that side-by-side lists keep to when no terminal says otherwise.
const DEFAULT_WIDTH: usize = 120;
const COLUMN_GAP: usize = 2;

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
    /// The first row is the header. Only the last column may wrap.
    Table(Vec<Vec<String>>),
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
        let header = header.iter().map(|label| label.to_string()).collect();
        self.0.push(Part::Table(std::iter::once(header).chain(rows.into_iter().map(Vec::from_iter)).collect()));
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
        self.join(
            |part| match part {
                Part::Heading(text) | Part::Text(text) => printable(text).into(),
                Part::Paragraph { indent, text } => wrapped(text, *indent, width.map_or(DEFAULT_WIDTH, Into::into)),
                Part::Code(lines) => joined(lines.iter().map(|line| format!("    {}", printable(line))), "\n"),
                Part::Table(rows) => text_table(rows, width),
                Part::Lists(lists) => joined(
                    folded(lists, width.map_or(DEFAULT_WIDTH, Into::into))
                        .map(|lists| text_table(&rows_of(lists), None)),
                    "\n\n",
                ),
            },
            false,
        )
    }

    pub fn to_markdown(&self) -> String {
        self.join(
            |part| match part {
                Part::Heading(text) => format!("## {}", markdown(text)),
                Part::Text(text) | Part::Paragraph { text, .. } => markdown(text),
                Part::Code(lines) => joined(lines.iter().map(|line| format!("    {}", printable(line))), "\n"),
                Part::Table(rows) => markdown_table(rows),
                Part::Lists(lists) => markdown_table(&rows_of(lists)),
            },
            true,
        )
    }

    /// In a terminal, a heading and lines of text sit close to what follows them.
    fn join(&self, render: impl Fn(&Part) -> String, always_apart: bool) -> String {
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
            text += &render(part);
            text.push('\n');
        }
        text
    }
}

/// Returns the width of the terminal, if standard output is one.
pub fn terminal_width() -> Option<u16> {
    rustix::termios::tcgetwinsize(std::io::stdout()).ok().map(|size| size.ws_col).filter(|columns| *columns > 0)
}

fn wrapped(text: &str, indent: usize, width: usize) -> String {
    let mut lines = vec![" ".repeat(indent)];
    for (position, word) in printable(text).split(' ').enumerate() {
        let line = lines.last_mut().expect("there is a first line");
        if position == 0 {
            *line += word;
        } else if line.chars().count() + 1 + word.chars().count() <= width {
            *line += &format!(" {word}");
        } else {
            lines.push(format!("{}{word}", " ".repeat(indent + COLUMN_GAP)));
        }
    }
    lines.join("\n")
}

fn rows_of(lists: &[Vec<String>]) -> Vec<Vec<String>> {
    let row = |position| lists.iter().map(|list| list.get(position).cloned().unwrap_or_default()).collect();
    (0..lists.iter().map(Vec::len).max().unwrap_or(0)).map(row).collect()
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

fn text_table(rows: &[Vec<String>], width: Option<u16>) -> String {
    let mut table = Table::new();
    table.load_style(presets::NOTHING).add_rows(rows.iter().map(|row| row.iter().map(|cell| printable(cell))));
    for column in table.column_iter_mut() {
        column.set_padding((COLUMN_GAP as u16, 0));
    }
    let widths = table.column_max_content_widths();
    let fixed = &widths[..widths.len().saturating_sub(1)];
    // With no room left for the last column, long lines read better than a word per line.
    if let Some(width) = width.filter(|width| {
        fixed.iter().map(|fixed| usize::from(*fixed) + COLUMN_GAP).sum::<usize>() + 30 <= usize::from(*width)
    }) {
        table
            .set_content_arrangement(ContentArrangement::Dynamic)
            .set_width(width)
            .set_constraints(fixed.iter().map(|_| ColumnConstraint::ContentWidth));
    }
    table.trim_fmt()
}

fn markdown_table(rows: &[Vec<String>]) -> String {
    let mut lines: Vec<String> =
        rows.iter().map(|row| format!("| {} |", joined(row.iter().map(|cell| markdown(cell)), " | "))).collect();
    lines.insert(1, format!("|{}", "---|".repeat(rows[0].len())));
    lines.join("\n")
}

fn markdown(text: &str) -> String {
    let characters: Vec<char> = printable(text).chars().collect();
    let mut escaped = String::new();
    for (position, &character) in characters.iter().enumerate() {
        // An underscore inside a word means nothing to Markdown, and counter names are full of them.
        let neighbours = [position.checked_sub(1), Some(position + 1)].map(|other| characters.get(other?));
        let inside_word =
            neighbours.iter().all(|neighbour| neighbour.is_some_and(|neighbour| neighbour.is_alphanumeric()));
        if "\\`*[]<>|&~#!$".contains(character) || (character == '_' && !inside_word) {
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
    fn lists_fold_to_the_width() {
        let mut document = Document::default();
        document.lists(["aaaa", "bbbb", "cccc"].map(|name| vec![name.to_owned(), "1".into()]).into());
        assert_eq!(document.to_text(Some(14)), "  aaaa  bbbb\n  1     1\n\n  cccc\n  1\n");
    }
}
