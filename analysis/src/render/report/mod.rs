//! Metrics for each kernel, as a table, as CSV, as JSON and as a web page.

mod csv;
pub(super) mod diagnosis;
pub(super) mod markup;
mod page;
pub(super) mod roofline;
mod section;
mod table;
mod traffic;
pub(super) mod wording;

use std::io::{self, Write};

use rayon::prelude::*;
use wording::ShortNames;

use super::{json, stream};
use crate::report::{KernelReport, Report, Reporter};

/// A format that a report can be written in.
#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Format {
    Table,
    Csv,
    Json,
    /// One page that needs no other file
    Html,
}

impl Format {
    /// Says whether people read the format, as opposed to programs.
    pub fn is_for_people(self) -> bool {
        matches!(self, Self::Table | Self::Html)
    }

    /// Returns the figures that a query has to ask for, as the format shows them for every kernel.
    pub fn figures(self) -> Vec<String> {
        let of_traffic = if self == Self::Html { &traffic::FIGURES[..] } else { &[] };
        diagnosis::FIGURES.iter().chain(of_traffic).map(ToString::to_string).collect()
    }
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
        names = ShortNames::new(report.kernels.iter());
        // The list of kernels comes first, and has their verdicts.
        report
            .kernels
            .par_iter_mut()
            .enumerate()
            .for_each(|(position, kernel)| kernel.diagnosis = reporter.diagnosis(position));
    }
    let (start, end) = match format {
        Format::Table => (table::start(&report, &names).to_text(width), table::end(&report, width)),
        Format::Html => (page::start(&report, &names), page::end(&report, &names)),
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
        match format {
            Format::Table => {
                output.push(b'\n');
                output.extend(table::entry(&report, &names, number, &kernel).to_text(width).as_bytes());
            }
            Format::Html => output.extend(page::entry(&report, &names, number, &kernel).as_bytes()),
            Format::Csv => csv::add_entry(&report, &kernel, output),
            Format::Json => json::add_kernel(position, &kernel, output),
        }
    };
    stream::entries(report.kernels.len(), reporter.values_in_entry(), render, output)?;
    output.write_all(end.as_bytes())
}
