//! The options that say how a plan is written, which `plan` and `check` share.

use std::path::{Path, PathBuf};

use clap::ValueEnum;
use rocpmc_core::export::{Syntax, perfmon};
use rocpmc_core::files;
use rocpmc_core::request::file::{self, RequestFile};

use super::failure::Failure;
use super::plan_files::Planner;
use super::render::{Document, picture};
use super::request_args::RequestArgs;
use super::{advice, interrupt, output, plan_files};
use crate::api::v1;

#[derive(clap::Args)]
#[command(next_help_heading = "Output")]
pub struct OutputArgs {
    /// What to write [default: by the suffix of -o, or else table]
    #[arg(long, value_enum)]
    format: Option<Format>,
    /// Write to a file: .txt is the table, .yaml is for rocprofv3, and .md, .svg and .json are what they say
    #[arg(long, short, value_name = "PATH")]
    output: Option<PathBuf>,
    /// For rocprofv3's formats: let the passes take turns within one run, instead of replaying it
    #[arg(long)]
    pmc_groups: bool,
    /// List every counter in the report
    #[arg(long, short)]
    pub verbose: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub enum Format {
    Table,
    Json,
    Markdown,
    Svg,
    Rocprofv3Yaml,
    Rocprofv3Json,
    /// A --pmc option for each pass
    Rocprofv3Flags,
    /// `pmc:` lines, for rocprof v1; rocprofv3 has deprecated them
    Pmc,
    /// A folder in rocprof-compute's layout
    Perfmon,
}

impl Format {
    fn is_report(self) -> bool {
        self.shows_findings() || self == Self::Svg
    }

    pub fn shows_findings(self) -> bool {
        matches!(self, Self::Table | Self::Json | Self::Markdown)
    }
}

const SUFFIXES: &[(&[&str], Format)] = &[
    (&["txt"], Format::Table),
    (&["md"], Format::Markdown),
    (&["svg"], Format::Svg),
    (&["json"], Format::Json),
    (&["yaml", "yml"], Format::Rocprofv3Yaml),
];

pub fn tell_remarks(plan: &v1::PlanResponse) {
    for renamed in &plan.translations {
        output::tell(format_args!("translated: {} is now {}", renamed.requested, renamed.collected));
    }
    advice::warn(&plan.coded_warnings);
}

fn is_request_file(path: &Path) -> bool {
    // An earlier report may pass for a list of words, or for a script with a command in it.
    let has_only_passes = |file: &RequestFile| {
        file.faults.is_empty()
            && !file.rows.is_empty()
            && matches!(file.format, file::Format::Rows | file::Format::Jobs | file::Format::Settings(_))
    };
    path.is_file() && file::read(path).is_ok_and(|files| files.iter().all(has_only_passes))
}

/// What each kind of format shows.
pub struct Views<'a, M, D> {
    pub message: &'a M,
    pub document: D,
    pub pictured: &'a v1::PlanResponse,
    pub to_run: &'a v1::PlanResponse,
}

impl OutputArgs {
    pub fn format(&self, request: &RequestArgs) -> Result<Format, Failure> {
        let format = output::format_of(self.format, self.output.as_deref(), SUFFIXES)?;
        if format == Format::Perfmon && self.output.is_none() {
            return Err(Failure::bad_request("--format perfmon writes a folder; name it with -o"));
        }
        if self.pmc_groups && !matches!(format, Format::Rocprofv3Yaml | Format::Rocprofv3Json) {
            return Err(Failure::bad_request("--pmc-groups needs --format rocprofv3-yaml or rocprofv3-json"));
        }
        let target =
            self.output.as_ref().filter(|path| !files::is_stream(path)).and_then(|path| path.canonicalize().ok());
        let replaces =
            |paths: &[PathBuf]| target.is_some() && paths.iter().any(|path| path.canonicalize().ok() == target);
        let is_report = format.is_report();
        if is_report && replaces(&request.inputs) {
            return Err(Failure::bad_request(
                "-o would replace the input with a report; give another name, or --format rocprofv3-yaml",
            ));
        }
        if is_report && self.format.is_none() && target.as_deref().is_some_and(is_request_file) {
            return Err(Failure::bad_request(
                "-o would replace a request file with a report; give another name, or say which with --format",
            ));
        }
        if replaces(&request.extra_counters) {
            return Err(Failure::bad_request("-o would replace the definitions that -E names; give another name"));
        }
        Ok(format)
    }

    pub async fn write(
        &self,
        planner: &Planner<'_>,
        format: Format,
        views: Views<'_, impl prost::Name, impl FnOnce() -> Document>,
    ) -> Result<(), Failure> {
        let path = self.output.as_deref();
        if !format.is_report() {
            interrupt::wait_for_writers();
        }
        let for_rocprofv3 = |syntax| plan_files::write_input(planner, views.to_run, syntax, self.pmc_groups, path);
        match format {
            Format::Table if path.is_none() => output::print(&(views.document)().to_terminal()),
            Format::Table => output::write(path, &(views.document)().to_text(None)).inspect(|()| {
                if self.format.is_none() && !path.is_some_and(files::is_stream) {
                    output::tell("That file is a report to read; a name that ends in .yaml gets one for rocprofv3.");
                }
            }),
            Format::Json => output::write(path, &output::json(views.message)),
            Format::Markdown => output::write(path, &(views.document)().to_markdown()),
            Format::Svg => output::write(path, &picture::of_plan(views.pictured, self.verbose)),
            Format::Pmc => for_rocprofv3(Syntax::Pmc).await,
            Format::Rocprofv3Yaml => for_rocprofv3(Syntax::Yaml).await,
            Format::Rocprofv3Json => for_rocprofv3(Syntax::Json).await,
            Format::Rocprofv3Flags => plan_files::write_flags(planner, views.to_run, path).await,
            Format::Perfmon => {
                let layout = perfmon::Layout::of(planner.source.rocm_version, &planner.source.install()?);
                plan_files::write_perfmon(views.to_run, layout, path.unwrap_or(Path::new("perfmon")))
            }
        }
    }
}
