//! Writes a plan as the files and options that AMD's tools read.
//!
//! This module works on names and needs no catalog, so a plan that came from a daemon is exported like any other.

mod definitions;
pub mod jobs;
pub mod perfmon;
mod pmc;

use std::path::{Path, PathBuf};

pub use definitions::Definitions;
use serde_json::json;

use crate::catalog::Definition;
use crate::files;
use crate::request::JobSettings;
use crate::request::name::Malformed;

/// Holds a plan in the names that a profiler is given.
#[derive(Clone, Debug)]
pub struct NamedPlan {
    pub arch: String,
    pub passes: Vec<NamedPass>,
    /// The names in `passes` that the stock SDK lacks.
    pub definitions: Vec<Definition>,
}

/// Holds one pass in the names that a profiler is given, with the settings that it runs under.
#[derive(Clone, Debug)]
pub struct NamedPass {
    pub counters: Vec<String>,
    pub job: JobSettings,
}

/// Says why a plan cannot be written in some format, or to some place.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("there is no pass to write")]
    NoPasses,
    #[error("rocprofv3's options cannot express filters or a job's keys")]
    JobInOptions,
    #[error("`pmc` text cannot express {}", .0.join(", "))]
    KeysInText(Vec<String>),
    #[error("the filters of `pmc` text hold for the whole file, and these differ")]
    FiltersDiffer,
    #[error(
        "rocprofv3 cannot express `range: {0}`, which counts all dispatches: its kernel_iteration_range counts each \
         kernel's own"
    )]
    Range(String),
    #[error("`gpu:` leaves out the device of {0}; change one of them")]
    DeviceLeftOut(String),
    #[error("rocprofv3 runs a job of `pmc_groups` only from a file of its own, so this plan takes {0} files")]
    SeveralFiles(usize),
    #[error(
        "these definitions need ROCPROFILER_METRICS_PATH, which cannot hold the `:` in {}; write to another folder",
        .0.display()
    )]
    ColonInPath(PathBuf),
    #[error("{} is not part of a plan, and would be lost", .0.display())]
    ForeignFile(PathBuf),
    #[error("{0}")]
    Name(#[from] Malformed),
    #[error("{0}")]
    JobOption(#[from] serde_json::Error),
    #[error("{0}")]
    File(#[from] files::Error),
}

/// Names a kind of input file that rocprofv3 reads.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Syntax {
    Pmc,
    Yaml,
    Json,
}

impl Syntax {
    /// Returns its files' suffixes, the usual one first. rocprofv3 goes by the suffix alone.
    pub fn suffixes(self) -> &'static [&'static str] {
        match self {
            Self::Pmc => &["txt"],
            Self::Yaml => &["yaml", "yml"],
            Self::Json => &["json"],
        }
    }
}

/// Holds one input file of rocprofv3, which is one command to run.
pub struct Input {
    /// `None` is standard output.
    pub path: Option<PathBuf>,
    pub text: String,
}

impl NamedPlan {
    fn require_passes(&self) -> Result<(), Error> {
        if self.passes.is_empty() { Err(Error::NoPasses) } else { Ok(()) }
    }

    /// Says whether any pass has filters or settings beside its counters.
    pub fn has_job_settings(&self) -> bool {
        self.passes.iter().any(|pass| pass.job != JobSettings::default())
    }

    /// Fails unless rocprofv3's options alone can express this plan.
    pub fn check_fits_options(&self) -> Result<(), Error> {
        self.require_passes()?;
        if self.has_job_settings() { Err(Error::JobInOptions) } else { Ok(()) }
    }

    /// Makes rocprofv3's input. The first file is for `path`, and the others go beside it: `plan.job2.yaml` and so on.
    /// With `rotate`, the passes of each job take turns within one run.
    pub fn inputs(&self, syntax: Syntax, rotate: bool, title: &str, path: Option<&Path>) -> Result<Vec<Input>, Error> {
        self.require_passes()?;
        let comment = format!("# {title}, planned by rocpmc\n");
        let job_files = || jobs::files(&self.passes, rotate);
        let texts = match syntax {
            Syntax::Pmc => vec![comment + &pmc::text(&self.passes)?],
            Syntax::Yaml => job_files()?.iter().map(|jobs| comment.clone() + &jobs::to_yaml(jobs)).collect(),
            Syntax::Json => job_files()?.iter().map(|jobs| format!("{:#}\n", json!({ "jobs": jobs }))).collect(),
        };
        if texts.len() > 1 && path.is_none_or(files::is_stream) {
            return Err(Error::SeveralFiles(texts.len()));
        }
        let name = |number: usize, path: &Path| match number {
            1 => path.into(),
            _ => path.with_extension(format!("job{number}.{}", syntax.suffixes()[0])),
        };
        Ok((1..).zip(texts).map(|(number, text)| Input { path: path.map(|path| name(number, path)), text }).collect())
    }
}

/// Joins `words` into a shell command, with quotes where they are needed.
pub fn shell_command<'a>(words: impl IntoIterator<Item = &'a str>) -> String {
    // A NUL cannot be quoted, but nor can a path or an argument hold one.
    shlex::Quoter::new().allow_nul(true).join(words).unwrap_or_default()
}

/// Spells `path` so that it is not taken for an option.
pub fn as_argument(path: &Path) -> String {
    let text = path.to_string_lossy();
    if text.starts_with('-') { format!("./{text}") } else { text.into() }
}
