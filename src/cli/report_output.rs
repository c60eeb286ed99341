//! The options that say how a report is written, which `run` and `report` share.

use std::path::{Path, PathBuf};

use rocpmc_analysis::recording::pc_samples::PcSamples;
use rocpmc_analysis::recording::{self, Recording};
use rocpmc_analysis::render;
use rocpmc_analysis::render::report::{Format, LINES_SHOWN};
use rocpmc_analysis::report::{self, By, Query, Report, Reporter};
use rocpmc_core::catalog::{Catalogs, Fact};
use rocpmc_core::files;

use super::failure::Failure;
use super::source::SourceArgs;
use super::{advice, output};

/// How many kernels a person is shown unless they ask for more.
pub const KERNELS_TO_READ: usize = 10;

#[derive(clap::Args)]
#[command(next_help_heading = "Report")]
pub struct ReportArgs {
    /// What to write [default: by the suffix of -o, or else table]
    #[arg(long, value_enum)]
    format: Option<Format>,
    /// Write to a file that ends in .txt, .md, .csv, .json or .html
    #[arg(long, short, value_name = "FILE")]
    output: Option<PathBuf>,
    /// Show every metric in a table, which otherwise has a few and any that are named
    #[arg(long)]
    details: bool,
    /// Write only what a table has, in any format: the hottest kernels over all ranks, each with a few metrics
    #[arg(long, conflicts_with = "details")]
    brief: bool,
    /// What an entry is [default: kernel in a table or page, and otherwise rank]
    #[arg(long, value_enum)]
    by: Option<By>,
    /// Only the N hottest kernels [default: 10 in a table or page, and otherwise all]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    top: Option<u32>,
    /// Supply or correct a fact of the GPU, such as max_mclk=1500
    #[arg(long = "fact", value_name = "NAME=N", value_delimiter = ',', value_parser = fact)]
    facts: Vec<(Fact, f64)>,
    /// Keep and show the program's arguments, which may hold secrets
    #[arg(long)]
    pub with_arguments: bool,
    /// Put the source code around each sampled line into the page
    #[arg(long)]
    with_source: bool,
}

const SUFFIXES: &[(&[&str], Format)] = &[
    (&["txt"], Format::Table),
    (&["md", "markdown"], Format::Markdown),
    (&["csv"], Format::Csv),
    (&["json"], Format::Json),
    (&["html", "htm"], Format::Html),
];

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

    /// Keeps every metric in the report, as when the command line has named them.
    pub fn show_all_metrics(&mut self) {
        self.details = true;
    }

    pub fn is_by_region(&self) -> bool {
        self.by == Some(By::Region)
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
        if self.format()? != Format::Html && self.with_source {
            return Err(Failure::bad_request("--with-source is for a page; give -o a file that ends in .html"));
        }
        self.output.as_deref().map_or(Ok(()), |path| check_output(path, &[]))
    }

    pub fn check_writable(&self) -> Result<(), Failure> {
        Ok(self.output.as_deref().map_or(Ok(()), files::check_writable)?)
    }

    /// Adds the source code if that was asked for, and tells the warnings.
    fn completed(&self, mut report: Report) -> Report {
        if self.with_source {
            report.add_source(LINES_SHOWN);
        }
        output::warn(&report.warnings);
        report
    }

    pub fn write(&self, results: &Path, query: Query, source: &SourceArgs) -> Result<(), Failure> {
        let (format, path) = (self.format()?, self.output.as_deref());
        if let Some(path) = path {
            check_output(path, &[results])?;
        }
        let (by, top) =
            if format.is_for_people() || self.brief { (By::Kernel, Some(KERNELS_TO_READ)) } else { (By::Rank, None) };
        let by = self.by.unwrap_or(by);
        let is_text = matches!(format, Format::Table | Format::Markdown);
        let query = Query {
            is_brief: !self.details && (self.brief || is_text),
            skips_roofline: is_text,
            figures: format.figures_by(by),
            metric_files: source.metric_files.clone(),
            top: self.top.map(|top| top as usize).or(top),
            facts: self.facts.iter().cloned().collect(),
            arch: source.arch.clone(),
            release: source.rocm_version,
            ..query.grouped_by(by)
        };
        let width = if path.is_none() { render::terminal_width() } else { None };
        let samples = PcSamples::read(results, &query.filter)?;
        if let Some(samples) = samples.as_ref().filter(|samples| !samples.has_counters()) {
            let report = self.completed(samples.report(&query)?);
            return output::write_in_pieces(path, |output| {
                render::report::write_samples(&report, format, width, output)
            });
        }
        let (library, facts) = (source.library()?, Catalogs::new(source.install()?));
        let mut recording = Recording::read(results, &query.filter)?;
        if self.with_arguments {
            recording.reveal_arguments();
        }
        let (reporter, mut report) = Reporter::new(&recording, &query, &library, &facts)?;
        if let Some(samples) = &samples {
            samples.add_to(&mut report, &recording, &query);
        }
        let report = self.completed(report);
        let written =
            output::write_in_pieces(path, |output| render::report::write(&reporter, report, format, width, output));
        recording.check_files()?;
        written
    }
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

impl From<report::Error> for Failure {
    fn from(error: report::Error) -> Self {
        let look = "run without --kernel and --gpu to see what was recorded";
        let (code, advice) = match error {
            report::Error::Metrics(error) => return error.into(),
            report::Error::UnknownGpu(_) => ("UNKNOWN_GPU", "keep its agent_info.csv beside it, or give --arch"),
            report::Error::UnknownArchitecture(_) => ("UNKNOWN_ARCH", "give --arch one such as gfx942 or mi300x"),
            report::Error::NoKernel => ("NO_KERNEL", look),
            report::Error::BadPattern(_) => ("BAD_PATTERN", look),
        };
        Self::BadRequest(advice::coded(format!("{error}; {advice}"), code))
    }
}
