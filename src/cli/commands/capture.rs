//! `rocpmc capture`

use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use crate::cli::failure::{Failure, Outcome};
use crate::cli::{output, source};
use crate::run::{self, CaptureError};

#[derive(clap::Args)]
pub struct Args {
    /// The folder that `run --once` was given
    #[arg(value_name = "DIR")]
    folder: PathBuf,
    /// How long to count kernels for
    #[arg(long, value_name = "TIME", value_parser = source::duration, default_value = "2s")]
    duration: Duration,
}

pub fn run(args: Args) -> Outcome {
    run::wait_for_first_kernel(&args.folder, || output::tell("Waiting for the program's first kernel."));
    let captured = run::capture(&args.folder, args.duration).map_err(|error| match error {
        CaptureError::NotOnce(_) => Failure::bad_request(error),
        _ => Failure::environment(error),
    })?;
    let mut warnings = Vec::new();
    if !captured.silent.is_empty() {
        warnings.push(format!("no answer came from {}, which may have been killed", captured.silent.join(", ")));
    }
    if !captured.late.is_empty() {
        warnings
            .push(format!("{} began, and has not finished; a later report may have more", captured.late.join(", ")));
    }
    output::warn(&warnings);
    if captured.dispatches == 0 {
        output::tell("No kernel was captured. Give the program work, or give a longer --duration.");
        return Ok(ExitCode::FAILURE);
    }
    let (folder, processes) = (output::shell_command([&*args.folder.to_string_lossy()]), captured.processes);
    let noun = if processes == 1 { "process" } else { "processes" };
    output::tell(format_args!(
        "Captured {} dispatches in {processes} {noun}; see `rocpmc report {folder}`.",
        captured.dispatches
    ));
    Ok(ExitCode::SUCCESS)
}
