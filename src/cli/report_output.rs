//! The options that say how a report is written, which `run` and `report` share.

use std::io::{self, Write};
use std::path::{Path, PathBuf};

use clap::ValueEnum;
use rayon::prelude::*;
use rocpmc_analysis::recording::manifest::Manifest;
use rocpmc_analysis::recording::{self, Recording};
use rocpmc_analysis::report::{self, Notice, Query, Report, Reporter};
use rocpmc_core::catalog::{Catalogs, Fact};
use rocpmc_core::files;

use super::failure::Failure;
use super::output;
use super::render::report::{Renderer, csv, diagnosis, json, page, table, traffic};
use super::source::SourceArgs;
use crate::api::{self, v1};

/// How many kernels a person is shown unless they ask for more.
pub const KERNELS_TO_READ: usize = 10;
/// About how many values are worked out and rendered before they are written.
const VALUES_AT_ONCE: usize = 20_000;
/// A diagnosis takes about as much memory as this many values.
const VALUES_IN_DIAGNOSIS: usize = 20;

#[derive(clap::Args)]
#[command(next_help_heading = "Report")]
pub struct ReportArgs {
    /// What to write [default: by the suffix of -o, or else table]
    #[arg(long, value_enum)]
    format: Option<Format>,
    /// Write to a file that ends in .txt, .csv, .json or .html
    #[arg(long, short, value_name = "FILE")]
    output: Option<PathBuf>,
    /// What an entry is [default: kernel in a table or page, and otherwise rank]
    #[arg(long, value_enum)]
    by: Option<By>,
    /// Only the N hottest kernels [default: 10 in a table or page, and otherwise all]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    top: Option<u32>,
    /// Supply or correct a fact of the GPU, such as max_mclk=1500
    #[arg(long = "fact", value_name = "NAME=N", value_delimiter = ',', value_parser = fact)]
    facts: Vec<(Fact, f64)>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
enum Format {
    Table,
    Csv,
    Json,
    /// One page that needs no other file
    Html,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
enum By {
    /// A kernel, over all ranks
    Kernel,
    /// A kernel with one size of grid and workgroup, over all ranks
    Shape,
    /// A kernel, as one process ran it on one GPU
    Rank,
    /// One dispatch
    Dispatch,
}

const SUFFIXES: &[(&[&str], Format)] =
    &[(&["txt"], Format::Table), (&["csv"], Format::Csv), (&["json"], Format::Json), (&["html", "htm"], Format::Html)];

pub fn fact(text: &str) -> Result<(Fact, f64), String> {
    let (name, value) = text.split_once('=').unwrap_or_default();
    let value = value.trim().parse().ok().filter(|value: &f64| value.is_finite() && *value > 0.0);
    match (Fact::named(name.trim()), value) {
        (Fact::Other(_), _) | (_, None) => Err(format!(
            "write NAME=N with N above zero; the names are {}",
            Fact::NAMED.map(|(name, _)| name).join(", ")
        )),
        (fact, Some(value)) => Ok((fact, value)),
    }
}

impl ReportArgs {
    fn format(&self) -> Result<Format, Failure> {
        output::format_of(self.format, self.output.as_deref(), SUFFIXES)
    }

    pub fn file(&self) -> Option<&Path> {
        self.output.as_deref()
    }

    /// Whether standard output is for a program, so that nothing else may be written there.
    pub fn needs_stdout_alone(&self) -> bool {
        self.output.is_none() && self.format.is_some_and(|format| format != Format::Table)
    }

    /// Finds fault with the options before any work is done.
    pub fn check(&self) -> Result<(), Failure> {
        self.format()?;
        self.output.as_deref().map_or(Ok(()), |path| check_output(path, &[]))
    }

    pub fn check_writable(&self) -> Result<(), Failure> {
        Ok(self.output.as_deref().map_or(Ok(()), files::check_writable)?)
    }

    pub fn write(&self, results: &Path, query: Query, source: &SourceArgs) -> Result<(), Failure> {
        let (format, path) = (self.format()?, self.output.as_deref());
        if let Some(path) = path {
            check_output(path, &[results])?;
        }
        let mut figures: Vec<String> = diagnosis::FIGURES.map(Into::into).into();
        if format == Format::Html {
            figures.extend(traffic::FIGURES.map(Into::into));
        }
        let is_to_read = matches!(format, Format::Table | Format::Html);
        let to_read = if is_to_read { Some(KERNELS_TO_READ) } else { None };
        let by = match self.by.unwrap_or(if is_to_read { By::Kernel } else { By::Rank }) {
            By::Kernel => report::By::Kernel,
            By::Shape => report::By::Shape,
            By::Rank => report::By::Rank,
            By::Dispatch => report::By::Dispatch,
        };
        let query = Query {
            by,
            figures,
            top: self.top.map(|top| top as usize).or(to_read),
            facts: self.facts.iter().cloned().collect(),
            arch: source.arch.clone(),
            release: source.rocm_version,
            ..query
        };
        let (library, facts) = (source.library()?, Catalogs::new(source.install()?));
        let recording = Recording::read(results, &query.filter)?;
        let (reporter, mut outline) = Reporter::new(&recording, &query, &library, &facts)?;
        // For people the verdicts come first, in the list of kernels.
        if is_to_read {
            outline
                .kernels
                .par_iter_mut()
                .enumerate()
                .for_each(|(position, kernel)| kernel.diagnosis = reporter.diagnosis(position));
        }
        let mut outline = message_of(outline, &recording, &source.metric_files);
        output::warn(&outline.warnings);
        let renderer: Box<dyn Renderer> = match format {
            Format::Table => Box::new(table::Table::new(&outline, path.is_none())),
            Format::Csv => Box::new(csv::Csv),
            Format::Json => Box::new(json::Json::of_report(&mut outline)),
            Format::Html => Box::new(page::Page::new(&outline)),
        };
        let render = |position: usize| {
            let mut kernel = outline.kernels[position].clone();
            let metrics = if is_to_read {
                reporter.metrics(position)
            } else {
                let (metrics, diagnosis) = reporter.metrics_and_diagnosis(position);
                kernel = api::with_diagnosis(kernel, diagnosis);
                metrics
            };
            kernel.metrics = metrics.into_iter().map(Into::into).collect();
            renderer.entry(&outline, position + 1, &kernel)
        };
        output::write_in_pieces(path, |output| {
            output.write_all(renderer.start(&outline).as_bytes())?;
            stream(outline.kernels.len(), reporter.values_in_entry(), render, output)?;
            output.write_all(renderer.end(&outline).as_bytes())
        })
    }
}

/// Writes what `render` makes of each of the `entries`, a few at a time. Each has at most so many `values`.
pub fn stream(
    entries: usize,
    values: usize,
    render: impl Fn(usize) -> String + Sync,
    output: &mut dyn Write,
) -> io::Result<()> {
    let at_once = VALUES_AT_ONCE.div_ceil(values + VALUES_IN_DIAGNOSIS);
    for first in (0..entries).step_by(at_once) {
        let texts: Vec<String> = (first..entries.min(first + at_once)).into_par_iter().map(&render).collect();
        output.write_all(texts.concat().as_bytes())?;
    }
    Ok(())
}

/// Refuses an output file that is a recording, or would be taken for part of one.
pub fn check_output(path: &Path, recordings: &[&Path]) -> Result<(), Failure> {
    if recording::is_part_of_recording(path) {
        let path = path.display();
        return Err(Failure::BadRequest(format!(
            "-o {path} is the name of a file that profilers record; give another name"
        )));
    }
    let Ok(path) = path.canonicalize() else { return Ok(()) };
    if recordings.iter().any(|recording| recording.canonicalize().is_ok_and(|recording| recording == path)) {
        return Err(Failure::bad_request("-o would replace the recording with its report; give another name"));
    }
    Ok(())
}

/// The command that runs `pass` as the run of `manifest` was: with its launcher, GPU, kernels and program.
fn command_of(pass: &v1::NextPass, manifest: Option<&Manifest>, metric_files: &[PathBuf]) -> String {
    let mut words: Vec<String> = Vec::new();
    if let Some(Manifest { launcher: Some(launcher), ranks: Some(ranks), .. }) = manifest {
        let options = if launcher == "torchrun" { "--no-python --nproc-per-node" } else { "-n" };
        words.extend(format!("{launcher} {options} {ranks}").split(' ').map(Into::into));
    }
    words.extend(["rocpmc".into(), "run".into()]);
    for file in metric_files {
        words.extend(["--metric-file".into(), file.to_string_lossy().into()]);
    }
    if manifest.is_some_and(|manifest| manifest.once) {
        words.push("--once".into());
    }
    if let Some(device) = manifest.and_then(Manifest::device) {
        words.extend(["--device".into(), device.to_string()]);
    }
    if let Some(pattern) = manifest.and_then(Manifest::kernel_filter) {
        // A pattern that starts with a dash would be taken for an option.
        let pattern = if pattern.starts_with('-') { format!("\\{pattern}") } else { pattern.into() };
        words.extend(["--kernel".into(), pattern]);
    }
    words.extend(pass.metrics.iter().cloned());
    words.push("--".into());
    words.extend(manifest.map_or(vec!["PROGRAM".into()], |manifest| manifest.command.clone()));
    output::shell_command(words.iter().map(String::as_str))
}

/// The report as a message, with its notices among its warnings.
pub fn message_of(mut report: Report, recording: &Recording, metric_files: &[PathBuf]) -> v1::Report {
    for notice in std::mem::take(&mut report.notices) {
        report.warnings.push(match notice {
            Notice::TypicalFacts { arch } => {
                format!("the facts of a typical {arch} are assumed; correct them with --fact")
            }
            Notice::UnknownRelease { mended_in } => format!(
                "the recording does not say which ROCm made it; if that was {mended_in} or later, give it with \
                 --rocm-version"
            ),
            Notice::ReadAs { arch } => format!("the recording is from a {arch}, and is read as such"),
            Notice::LeftOut { arch, gpus } => {
                let reason = match arch {
                    Some(arch) => format!("they ran on a {arch}; choose that with --arch {arch}"),
                    None => "the recording does not say what they ran on; name that with --arch".into(),
                };
                format!("kernels on {} are left out, as {reason}", gpus.join(", "))
            }
            Notice::DifferingShapes { kernel, others } => {
                let others = if others == 0 { String::new() } else { format!(" and {others} more") };
                format!(
                    "the launches of {kernel:.80}{others} differ tenfold or more in size; split them with --by shape"
                )
            }
        });
    }
    let mut message = v1::Report::from(report);
    for pass in &mut message.next_passes {
        pass.command = command_of(pass, recording.manifest(), metric_files);
    }
    message
}

impl From<report::Error> for Failure {
    fn from(error: report::Error) -> Self {
        let advice = match error {
            report::Error::Metrics(error) => return error.into(),
            report::Error::UnknownGpu(_) => "keep its agent_info.csv beside it, or give --arch",
            report::Error::UnknownArchitecture(_) => "give --arch one such as gfx942 or mi300x",
            report::Error::NoKernel => "run without --kernel and --gpu to see what was recorded",
        };
        Self::bad_request(format!("{error}; {advice}"))
    }
}
