//! Text as the cells of a CSV file.

use std::borrow::Cow;

use crate::text::printable;

/// Returns `rows` as CSV.
pub fn csv<R: IntoIterator<Item: AsRef<str>>>(rows: impl IntoIterator<Item = R>) -> String {
    let line = |row: R| {
        let cells: Vec<String> = row.into_iter().map(|text| cell(text.as_ref()).into()).collect();
        cells.join(",") + "\n"
    };
    rows.into_iter().map(line).collect()
}

/// Returns `text` as one cell, quoted if need be. Text that a spreadsheet would take for a formula gets an apostrophe
/// in front, and numbers stay numbers.
pub(super) fn cell(text: &str) -> Cow<'_, str> {
    let is_ordinary = |byte: u8| matches!(byte, b' '..=b'~') & (byte != b'"') & (byte != b',');
    // The fold has no branch, so it takes many bytes at a time.
    let is_all_ordinary = text.bytes().fold(true, |is_so, byte| is_so & is_ordinary(byte));
    if is_all_ordinary && text.bytes().next().is_none_or(|first| !matches!(first, b' ' | b'=' | b'+' | b'-' | b'@')) {
        return text.into();
    }
    let is_formula = text.trim_start().starts_with(['=', '+', '-', '@']) && text.parse::<f64>().is_err();
    let text = if is_formula { format!("'{}", printable(text)).into() } else { printable(text) };
    if text.contains([',', '"']) { format!("\"{}\"", text.replace('"', "\"\"")).into() } else { text }
}
