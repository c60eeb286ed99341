//! Reads the plain block style of AMD's generated YAML several times as fast as a full parser, which would take half of
//! a cold start.
//!
//! The style is maps and lists by indentation, with text for values. Any other value goes to the full parser alone, and
//! any other structure makes this reader give up.

use std::iter::Peekable;

use serde_json::{Map, Value};

use super::outline::{Line, lines};

/// Returns what a full parser would, or `None`. `parse_value` is that parser, for one value on one line.
pub(super) fn read(content: &str, max_depth: usize, parse_value: fn(&str) -> Option<Value>) -> Option<Value> {
    // A search that never stops early can use vector instructions.
    let has_control = content.bytes().fold(false, |found, byte| found | (byte.is_ascii_control() & (byte != b'\n')));
    let is_unusual = |other: char| other.is_control() || other.is_whitespace() || other >= '\u{feff}';
    if has_control || (!content.is_ascii() && content.chars().filter(|other| !other.is_ascii()).any(is_unusual)) {
        return None;
    }
    let mut reader = Reader { content, lines: lines(content).peekable(), parse_value };
    let value = reader.node(max_depth)?;
    reader.lines.peek().is_none().then_some(value)
}

struct Reader<'a, Lines: Iterator> {
    content: &'a str,
    lines: Peekable<Lines>,
    parse_value: fn(&str) -> Option<Value>,
}

/// Splits `key: value` or `key:`.
fn split_key(words: &str) -> Option<(&str, &str)> {
    let ends_key = |colon: &usize| words.as_bytes().get(colon + 1).is_none_or(|next| *next == b' ');
    let colon = memchr::memchr_iter(b':', words.as_bytes()).find(ends_key)?;
    Some((words[..colon].trim_ascii_end(), words[colon + 1..].trim_ascii()))
}

fn has_comment(words: &str) -> bool {
    memchr::memchr_iter(b'#', words.as_bytes()).any(|at| at == 0 || words.as_bytes()[at - 1] == b' ')
}

/// Whether YAML gives the first character of `words` no special meaning.
fn starts_plainly(words: &str) -> bool {
    words.starts_with(|first: char| first.is_ascii_alphanumeric() || "_($".contains(first)) || words.starts_with("::")
}

impl<'a, Lines: Iterator<Item = Line<'a>>> Reader<'a, Lines> {
    /// Reads the list or the map that starts on the next line.
    fn node(&mut self, depth: usize) -> Option<Value> {
        let &Line { indent, words, .. } = self.lines.peek()?;
        let depth = depth.checked_sub(1)?;
        if words.starts_with("- ") { self.list(indent, depth) } else { self.map(indent, depth) }
    }

    fn list(&mut self, indent: usize, depth: usize) -> Option<Value> {
        let mut items = Vec::new();
        while let Some(line) =
            self.lines.peek_mut().filter(|line| line.indent == indent && line.words.starts_with("- "))
        {
            // What follows the dash is read as a line of its own, further in.
            let words = line.words[2..].trim_ascii_start();
            *line = Line { indent: indent + line.words.len() - words.len(), words, ..*line };
            items.push(if split_key(words).is_some() {
                self.node(depth)?
            } else {
                self.lines.next();
                self.scalar(words, indent)?
            });
        }
        Some(Value::Array(items))
    }

    fn map(&mut self, indent: usize, depth: usize) -> Option<Value> {
        let mut map = Map::new();
        while let Some(line) = self.lines.next_if(|line| line.indent >= indent) {
            let (key, rest) = split_key(line.words).filter(|_| line.indent == indent)?;
            let key = match key {
                _ if has_comment(key) => return None,
                _ if starts_plainly(key) => key.to_owned(),
                _ if key.starts_with('"') && key.ends_with('"') => (self.parse_value)(key)?.as_str()?.to_owned(),
                _ => return None,
            };
            let value = match self.lines.peek().copied() {
                _ if !rest.is_empty() => self.scalar(rest, indent)?,
                Some(next) if next.indent >= indent && next.words.starts_with("- ") => self.node(depth)?,
                Some(next) if next.indent > indent && split_key(next.words).is_some() => self.node(depth)?,
                Some(next) if next.indent > indent => {
                    self.lines.next();
                    self.scalar(next.words, indent)?
                }
                _ => Value::Null,
            };
            if map.insert(key, value).is_some() {
                return None;
            }
        }
        Some(Value::Object(map))
    }

    /// Reads the value that starts with `first`, and goes on over the lines that are indented more than `indent`.
    fn scalar(&mut self, first: &'a str, indent: usize) -> Option<Value> {
        let mut text = first.trim_ascii_end().to_owned();
        let mut end = first.as_ptr().addr() - self.content.as_ptr().addr() + first.len();
        while let Some(line) = self.lines.next_if(|line| line.indent > indent) {
            // A blank line, a comment or a backslash would not fold into one space.
            if self.content[end..line.start].trim_start_matches(' ') != "\n"
                || has_comment(&text)
                || text.ends_with('\\')
            {
                return None;
            }
            end = line.start + line.indent + line.words.len();
            text.push(' ');
            text += line.words.trim_ascii_end();
        }
        if starts_plainly(&text) && !has_comment(&text) && split_key(&text).is_none() {
            return match text.parse::<u32>() {
                Ok(number) if text == "0" || !text.starts_with('0') => Some(number.into()),
                _ if is_surely_text(&text) => Some(text.into()),
                _ => (self.parse_value)(&text),
            };
        }
        match text.strip_prefix('\'').and_then(|rest| rest.strip_suffix('\'')) {
            Some(quoted) if !quoted.contains('\'') => Some(quoted.into()),
            _ if text == "[]" => Some(Value::Array(Vec::new())),
            _ if text == "{}" => Some(Value::Object(Map::new())),
            _ if text.starts_with(['\'', '"']) => (self.parse_value)(&text).filter(Value::is_string),
            _ => None,
        }
    }
}

/// Whether no version of YAML takes `text` for a number, a truth value or null.
fn is_surely_text(text: &str) -> bool {
    const OTHER_WORDS: [&str; 12] =
        ["y", "n", "yes", "no", "on", "off", "true", "false", "null", "nan", "inf", "infinity"];
    let may_be_number =
        text.starts_with(|first: char| first.is_ascii_digit() || first == '_') && !text.contains(['*', '/', ' ']);
    !may_be_number && !OTHER_WORDS.iter().any(|word| text.eq_ignore_ascii_case(word))
}
