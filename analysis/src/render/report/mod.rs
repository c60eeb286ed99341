//! Metrics for each kernel, as a table, as Markdown, as CSV, as JSON and as a web page.

mod csv;
pub(super) mod diagnosis;
mod lines;
pub(super) mod markup;
mod page;
pub(super) mod roofline;
mod samples_only;
mod section;
mod table;
mod traffic;
mod tree;
pub(super) mod wording;

use std::io::{self, Write};

pub use lines::LINES_SHOWN;
use rayon::prelude::*;
use wording::ShortNames;

use super::{Document, json, stream};
use crate::report::{By, KernelReport, Report, Reporter, regions};

/// A format that a report can be written in.
#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Format {
    Table,
    /// For a pull request or a chat
    #[value(alias = "md")]
    Markdown,
    Csv,
    Json,
    /// One page that needs no other file
    Html,
}

impl Format {
    /// Says whether people read the format, as opposed to programs.
    pub fn is_for_people(self) -> bool {
        matches!(self, Self::Table | Self::Markdown | Self::Html)
    }

    /// Returns the figures that a query has to ask for, as the format shows them for every kernel.
    pub fn figures(self) -> Vec<String> {
        let of_traffic = if self == Self::Html { &traffic::FIGURES[..] } else { &[] };
        diagnosis::FIGURES.iter().chain(of_traffic).map(ToString::to_string).collect()
    }

    /// Returns the figures that the format needs for entries of this kind.
    pub fn figures_by(self, by: By) -> Vec<String> {
        let of_tree = if by == By::Region && self.is_for_people() { &regions::FIGURES[..] } else { &[] };
        let all = self.figures().into_iter().chain(of_tree.iter().map(ToString::to_string));
        Vec::from_iter(indexmap::IndexSet::<String>::from_iter(all))
    }
}

/// Writes a report that has only PC samples. `width` is that of the terminal.
pub fn write_samples(report: &Report, format: Format, width: Option<u16>, output: &mut dyn Write) -> io::Result<()> {
    let text = match format {
        Format::Table => samples_only::document(report, false).to_text(width),
        Format::Markdown => samples_only::document(report, true).to_markdown(),
        Format::Html => samples_only::page(report),
        Format::Json => serde_json::to_string_pretty(report)? + "\n",
        Format::Csv => return samples_only::write_csv(report, output),
    };
    output.write_all(text.as_bytes())
}

/// Works out the entries of `report`, which came with `reporter`, and writes them. `width` is that of the terminal.
pub fn write(
    reporter: &Reporter,
    mut report: Report,
    format: Format,
    width: Option<u16>,
    output: &mut dyn Write,
) -> io::Result<()> {
    let mut names = ShortNames::default();
    if format.is_for_people() {
        names = ShortNames::among_all(reporter.recording);
        // The list of kernels comes first, and has their verdicts.
        let at_once = reporter.entries_at_once();
        for (chunk, kernels) in report.kernels.chunks_mut(at_once).enumerate() {
            let with_offsets = kernels.par_iter_mut().enumerate();
            with_offsets.for_each(|(offset, kernel)| kernel.diagnosis = reporter.diagnosis(chunk * at_once + offset));
        }
    }
    let tree = (format.is_for_people() && report.by == By::Region).then(|| reporter.region_tree(report.kernels.len()));
    let text =
        |document: Document| if format == Format::Markdown { document.to_markdown() } else { document.to_text(width) };
    let (start, end) = match format {
        Format::Table | Format::Markdown => {
            // Markdown is read away from the terminal, which has shown the warnings.
            let warnings = if format == Format::Markdown { &report.warnings[..] } else { &[] };
            let end = text(table::end(&report, reporter.hidden_metrics()));
            (
                text(table::start(&report, &names, tree.as_deref(), warnings)),
                if end.is_empty() { end } else { format!("\n{end}") },
            )
        }
        Format::Html => (page::start(&report, &names, tree.as_deref()), page::end(&report, &names)),
        Format::Csv => (csv::start(), String::new()),
        Format::Json => {
            let kernels = std::mem::take(&mut report.kernels);
            let around = json::around_kernels(&report);
            report.kernels = kernels;
            around
        }
    };
    output.write_all(start.as_bytes())?;
    drop(start);

    let render = |position: usize, output: &mut Vec<u8>| {
        let (mut kernel, number): (KernelReport, _) = (report.kernels[position].clone(), position + 1);
        if format.is_for_people() {
            kernel.metrics = reporter.metrics(position);
        } else {
            (kernel.metrics, kernel.diagnosis) = reporter.metrics_and_diagnosis(position);
        }
        kernel.match_lines_to_findings();
        match format {
            Format::Table | Format::Markdown => {
                output.push(b'\n');
                output.extend(text(table::entry(&report, &names, number, &kernel)).as_bytes());
            }
            Format::Html => output.extend(page::entry(&report, &names, number, &kernel).as_bytes()),
            Format::Csv => csv::add_entry(&report, &kernel, output),
            Format::Json => json::add_kernel(position, &kernel, output),
        }
    };
    stream::entries_at_most(
        reporter.entries_at_once(),
        report.kernels.len(),
        reporter.values_in_entry(),
        render,
        output,
    )?;
    reporter.recording.check_files().map_err(io::Error::other)?;
    output.write_all(end.as_bytes())
}
