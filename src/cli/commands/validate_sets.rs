//! `rocpmc validate-sets`

use std::path::PathBuf;
use std::process::ExitCode;

use rocpmc_core::catalog::Install;
use rocpmc_core::plan::set_check::{self, Fault};

use crate::api::v1;
use crate::cli::failure::{Failure, NO, Outcome};
use crate::cli::output::{self, FormatArgs};
use crate::cli::render::{Document, count};
use crate::cli::source::SourceArgs;

#[derive(clap::Args)]
pub struct Args {
    /// Files named gfx*_sets.yaml [default: all those of the ROCm install]
    #[arg(value_name = "FILE")]
    files: Vec<PathBuf>,
    #[command(flatten)]
    output: FormatArgs,
}

pub fn run(args: Args, source: &SourceArgs) -> Outcome {
    let install = source.install()?;
    let paths = if args.files.is_empty() { installed(&install)? } else { args.files };
    let mut result = v1::SetValidation { files: paths.len() as u32, ..Default::default() };
    for path in &paths {
        let (sets, faults) = set_check::check_file(&install, path)?;
        result.sets += sets as u32;
        result.faults.extend(faults.into_iter().map(|Fault { set, problem }| v1::SetFault {
            file: path.display().to_string(),
            set,
            message: problem,
        }));
    }
    result.ok = result.faults.is_empty();
    args.output.print(&result, document)?;
    if !result.ok && install.gpu_spec().is_none() {
        output::tell("To take the limits and the panels from a ROCm install, give --rocm-path.");
    }
    Ok(if result.ok { ExitCode::SUCCESS } else { NO.into() })
}

fn installed(install: &Install) -> Result<Vec<PathBuf>, Failure> {
    let paths = set_check::installed_files(install)?;
    if paths.is_empty() {
        return Err(Failure::Environment(format!(
            "{} has no gfx*_sets.yaml; name the files, or give --rocm-path",
            install.root.display()
        )));
    }
    Ok(paths)
}

fn document(result: &v1::SetValidation) -> Document {
    let mut document = Document::default();
    for fault in &result.faults {
        let set = if fault.set.is_empty() { String::new() } else { format!("set {}: ", fault.set) };
        document.text(format!("{}: {set}{}", fault.file, fault.message));
    }
    document.text(format!(
        "{} in {} of {}.",
        count(result.faults.len(), "fault"),
        count(result.sets as usize, "set"),
        count(result.files as usize, "file")
    ));
    document
}
