//! A comparison of two recordings as a table, as Markdown, as JSON and as a web page.

mod page;
mod text;
mod view;

use std::io::{self, Write};

use view::View;

use super::{json, stream, terminal_width};
use crate::diff::{Diff, Differ};

/// A format that a comparison can be written in.
#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Format {
    Table,
    /// For a pull request
    #[value(alias = "md")]
    Markdown,
    Json,
    /// One page that needs no other file
    Html,
}

/// A layout says how a comparison is written.
#[derive(Clone, Copy, Debug)]
pub struct Layout {
    pub format: Format,
    /// People get details of this many of the hottest pairs, and of any that fail.
    pub detailed_pairs: usize,
    /// A file is read away from the terminal, so it repeats the warnings and ignores the terminal's width.
    pub is_file: bool,
}

/// Works out the details of `diff`, which came with `differ`, and writes it.
pub fn write(differ: &Differ, mut diff: Diff, layout: Layout, output: &mut dyn Write) -> io::Result<()> {
    if layout.format == Format::Json {
        let kernels = std::mem::take(&mut diff.kernels);
        let (start, end) = json::around_kernels(&diff);
        let render = |position: usize, output: &mut Vec<u8>| {
            json::add_kernel(position, &differ.with_details(position, &kernels[position]), output);
        };
        output.write_all(start.as_bytes())?;
        stream::entries(kernels.len(), differ.values_in_entry(), render, output)?;
        return output.write_all(end.as_bytes());
    }
    let mut detailed = Vec::new();
    for (position, pair) in diff.kernels.iter_mut().enumerate() {
        if pair.is_paired() && (detailed.len() < layout.detailed_pairs || pair.has_failed()) {
            *pair = differ.with_details(position, pair);
            pair.metrics.retain(|metric| metric.has_moved);
            detailed.push(position);
        }
    }
    let view = View::new(&diff, detailed);
    let text = match layout.format {
        Format::Html => page::page(&view),
        Format::Markdown => text::document(&view, &diff.warnings).to_markdown(),
        _ if layout.is_file => text::document(&view, &diff.warnings).to_text(None),
        _ => text::document(&view, &[]).to_text(terminal_width()),
    };
    output.write_all(text.as_bytes())
}
