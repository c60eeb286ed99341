//! Reports and comparisons as tables, Markdown, CSV, JSON and web pages.

mod csv_text;
pub mod diff;
mod document;
mod grid;
mod json;
pub mod report;
mod stream;

pub use csv_text::csv;
pub use document::{Document, terminal_width};
