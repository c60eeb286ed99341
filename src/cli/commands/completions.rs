//! `rocpmc completions`

use std::process::ExitCode;

use clap_complete::Shell;

use crate::cli::failure::Outcome;
use crate::cli::output;

#[derive(clap::Args)]
pub struct Args {
    /// The shell that will load the script
    shell: Shell,
}

pub fn run(args: Args, mut program: clap::Command) -> Outcome {
    // The generator panics if it cannot write, as to a closed pipe.
    let (name, mut script) = (program.get_name().to_owned(), Vec::new());
    clap_complete::generate(args.shell, &mut program, name, &mut script);
    output::print(&String::from_utf8_lossy(&script))?;
    Ok(ExitCode::SUCCESS)
}
