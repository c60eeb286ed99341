//! `rocpmc manuals`, so that a package needs nothing built but the binary.

use std::path::PathBuf;
use std::process::ExitCode;

use crate::cli::failure::{Failure, Outcome};

#[derive(clap::Args)]
pub struct Args {
    /// Where to write a page for each command
    folder: PathBuf,
}

pub fn run(Args { folder }: Args, program: clap::Command) -> Outcome {
    std::fs::create_dir_all(&folder)
        .and_then(|()| clap_mangen::generate_to(program, &folder))
        .map_err(|error| Failure::Environment(format!("cannot write to {}: {error}", folder.display())))?;
    Ok(ExitCode::SUCCESS)
}
