//! Data to standard output, and diagnostics to standard error.

use std::io::{self, ErrorKind, Write};
use std::path::Path;
use std::process::ExitCode;

use clap::ValueEnum;
pub use rocpmc_core::export::shell_command;
use rocpmc_core::files;

use super::failure::Failure;
use super::interrupt;
use super::render::Document;
pub use super::stderr::{tell, warn};
use crate::api;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, ValueEnum)]
pub enum Format {
    #[default]
    Table,
    Json,
}

#[derive(clap::Args)]
pub struct FormatArgs {
    /// How to print
    #[arg(long, value_enum, default_value_t)]
    pub format: Format,
}

impl FormatArgs {
    pub fn print<M: prost::Name>(&self, message: &M, document: impl FnOnce(&M) -> Document) -> Result<(), Failure> {
        print(&match self.format {
            Format::Table => document(message).to_terminal(),
            Format::Json => json(message),
        })
    }
}

pub fn json(message: &impl prost::Name) -> String {
    api::to_json_text(message) + "\n"
}

pub fn print(text: &str) -> Result<(), Failure> {
    print_in_pieces(|stdout| stdout.write_all(text.as_bytes()))
}

fn print_in_pieces(fill: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Result<(), Failure> {
    let mut stdout = io::stdout().lock();
    fill(&mut stdout).and_then(|()| stdout.flush()).map_err(|error| match error.kind() {
        ErrorKind::BrokenPipe => Failure::ClosedPipe,
        _ => Failure::Environment(format!("cannot write to standard output: {error}")),
    })
}

/// The format that was `asked` for, or else the one with the suffix of `path`. Standard output and `/dev/stdout` get that of `.txt`.
pub fn format_of<F: Copy>(asked: Option<F>, path: Option<&Path>, formats: &[(&[&str], F)]) -> Result<F, Failure> {
    let path = path.filter(|path| path.extension().is_some() || !files::is_stream(path));
    let suffix = path.map_or("txt".as_ref(), |path| path.extension().unwrap_or_default());
    let by_suffix = formats.iter().find(|(known, _)| known.iter().any(|known| suffix.eq_ignore_ascii_case(known)));
    asked.or(by_suffix.map(|(_, format)| *format)).ok_or_else(|| {
        let mut known: Vec<String> = formats.iter().map(|(known, _)| format!(".{}", known[0])).collect();
        let last = known.pop().unwrap_or_default();
        let known = known.join(", ");
        Failure::BadRequest(format!("-o takes a name that ends in {known} or {last}; for any other, give --format"))
    })
}

/// Writes to `path`, or else to standard output.
pub fn write(path: Option<&Path>, text: &str) -> Result<(), Failure> {
    write_in_pieces(path, |output| output.write_all(text.as_bytes()))
}

/// Like [`write`], for text that is too large to hold in memory.
pub fn write_in_pieces(
    path: Option<&Path>,
    fill: impl FnOnce(&mut dyn Write) -> io::Result<()>,
) -> Result<(), Failure> {
    let Some(path) = path else { return print_in_pieces(fill) };
    interrupt::wait_for_writers();
    files::write_in_pieces(path, |file| fill(file)).map_err(|error| match error {
        files::Error::Write { cause, .. } if cause.kind() == ErrorKind::BrokenPipe => Failure::ClosedPipe,
        _ => error.into(),
    })
}

pub fn report(failure: Failure) -> ExitCode {
    match &failure {
        Failure::BadRequest(faults) | Failure::Environment(faults) => {
            faults.lines().for_each(|fault| tell(format_args!("error: {fault}")))
        }
        Failure::Annotated(text) => text.lines().for_each(tell),
        Failure::ClosedPipe => {}
    }
    failure.exit_code()
}
