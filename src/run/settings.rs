//! What the user asks of a run, beside its counters.

use std::ffi::OsString;
use std::path::PathBuf;

use rocpmc_core::catalog::{Install, Release};
use rocpmc_tool::Captures;
use serde_json::{Map, Value};

/// Says what to run, how, and where its results go.
pub struct Settings {
    pub command: Vec<OsString>,
    /// With none, the first default folder that is free is taken.
    pub folder: Option<PathBuf>,
    /// The passes take turns in one run of the command.
    pub once: bool,
    /// One more run samples program counters.
    pub lines: bool,
    pub captures: Captures,
    /// So many whole runs are made, each in a folder of its own.
    pub repeat: Option<u32>,
    /// The manifest holds the whole command, and not only the program's name.
    pub with_arguments: bool,
    /// This process would write the report here.
    pub report_file: Option<PathBuf>,
    /// Keys of a rocprofv3 job that every pass gets, such as `kernel_include_regex`.
    pub every_pass: Map<String, Value>,
    pub install: Install,
    /// The oldest ROCm that may run the command, which need not be that of the daemon that planned it.
    pub oldest_rocm: Release,
    pub dry_run: bool,
    /// The program's own output goes to standard error, so that a report has standard output to itself.
    pub stdout_to_stderr: bool,
}
