//! The command line: a file per command, and the renderers and writers that they share.

mod advice;
mod capture_args;
mod child;
mod commands;
mod failure;
mod findings;
mod help;
mod interrupt;
mod node_args;
mod output;
mod plan_files;
mod plan_output;
mod pmc_args;
mod query_args;
mod render;
mod report_output;
mod request_args;
mod request_inputs;
mod selection_args;
mod source;
mod stderr;
mod watch_args;

use std::path::PathBuf;
use std::process::ExitCode;

use clap::{CommandFactory, FromArgMatches, Parser, Subcommand};
use commands::*;
use failure::{Failure, Outcome};
use source::SourceArgs;

/// List, plan and collect AMD GPU hardware counters
#[derive(Parser)]
#[command(name = "rocpmc", version, max_term_width = 120)]
#[command(
    after_help = "Exit status: 0 yes, 1 no, 2 a bad request, 3 the environment failed, 4 the data cannot tell.\n\
    The manual starts at README.md, which the packages put in /usr/share/doc/rocpmc."
)]
pub struct Cli {
    #[command(subcommand)]
    command: Command,
    /// rocprofv3-avail takes the GPU before its command.
    #[arg(short = 'd', long = "device", hide = true)]
    early_device: Option<u32>,
    #[command(flatten)]
    source: SourceArgs,
}

#[derive(Subcommand)]
enum Command {
    /// Show the GPUs, and the registers that each block has per pass
    Agents(agents::Args),
    /// List the counters of each GPU
    List(list::Args),
    /// Explain counters: their events, their cost, and the architectures that have them
    Info(info::Args),
    /// List and search metrics and their sets
    Metrics(metrics::Args),
    /// Pack counters and metrics into the fewest safe passes
    Plan(plan::Args),
    /// Say whether passes work as written, and what to run instead
    #[command(alias = "pmc-check")]
    Check(check::Args),
    /// Check rocprof-compute's files of metric sets
    ValidateSets(validate_sets::Args),
    /// Stream device-wide values
    Watch(watch::Args),
    /// Show device-wide values live, with a history for each GPU
    Top(top::Args),
    /// Run a command, and sum up what the GPUs did meanwhile
    Stat(stat::Args),
    /// Measure how much sampling slows a benchmark
    Overhead(overhead::Args),
    /// Run a profiler, with nobody sampling its GPUs
    Hold(hold::Args),
    /// Account for the GPUs of batch jobs
    #[command(subcommand)]
    Job(job::Command),
    /// Profile a program's kernels and report on them: in a run for each pass, or in one run with --once
    Run(run::Args),
    /// Count kernels for a while in a program that `run --once` is running
    Capture(capture::Args),
    /// Say what bounds each kernel, and give its metrics, from the results of run, rocprofv3 or rocprof-compute
    Report(report::Args),
    /// Say how kernels changed from one recording to another
    Diff(diff::Args),
    /// Run the daemon
    Serve(serve::Args),
    /// Make the daemon apply its configuration file again, and say if it refuses
    Reload,
    /// Show what the daemon is sampling, its holds and its jobs
    Status(status::Args),
    /// Check that this host can count, and say how to fix what it lacks
    Doctor(doctor::Args),
    /// Save this host's GPUs to a file that --mock loads
    Snapshot(snapshot::Args),
    /// Print a shell's completion script
    Completions(completions::Args),
    /// Write the man pages
    #[command(hide = true)]
    Manuals(manuals::Args),
    /// The process that loads rocprofiler-sdk
    #[command(hide = true)]
    Worker { library: PathBuf },
}

fn program() -> clap::Command {
    help::fitted(Cli::command())
}

pub fn main() -> ExitCode {
    let Cli { command, early_device, source } =
        Cli::from_arg_matches(&program().get_matches()).unwrap_or_else(|error| error.exit());
    if let Some(device) = early_device {
        let advice = format!("name the GPU after the command, as in `rocpmc list --device {device}`");
        return output::report(Failure::BadRequest(advice));
    }
    let status = run(command, &source).unwrap_or_else(output::report);
    // An interrupted command may still be writing on another thread.
    std::mem::forget(rocpmc_core::files::pause_writers());
    status
}

fn run(command: Command, source: &SourceArgs) -> Outcome {
    // A real GPU's facts come from its own SDK. A recording may be from any release.
    let is_real = source.arch.is_none() && source.mock.is_none();
    if source.rocm_version.is_some() && is_real && !matches!(command, Command::Report(_) | Command::Diff(_)) {
        return Err(Failure::bad_request("--rocm-version goes with --arch or --mock; a real GPU has its own ROCm"));
    }
    if source.servers.len() > 1 && !matches!(command, Command::Job(job::Command::Report(_))) {
        return Err(Failure::bad_request("only `job report` takes more than one --server"));
    }
    // The daemon's configuration may name the mock GPUs.
    if source.mock_load.is_some() && source.mock.is_none() && !matches!(command, Command::Serve(_)) {
        return Err(Failure::bad_request("--mock-load goes with --mock; for a daemon, give both to `rocpmc serve`"));
    }
    match command {
        Command::Agents(args) => block_on(agents::run(args, source)),
        Command::List(args) => block_on(list::run(args, source)),
        Command::Info(args) => block_on(info::run(args, source)),
        Command::Metrics(args) => block_on(metrics::run(args, source)),
        Command::Plan(args) => block_on(plan::run(args, source)),
        Command::Check(args) => block_on(check::run(args, source)),
        Command::ValidateSets(args) => validate_sets::run(args, source),
        Command::Watch(args) => block_on(watch::run(args, source)),
        Command::Top(args) => block_on(top::run(args, source)),
        Command::Stat(args) => block_on(stat::run(args, source)),
        Command::Overhead(args) => block_on(overhead::run(args, source)),
        Command::Hold(args) => block_on(hold::run(args, source)),
        Command::Job(command) => block_on(job::run(command, source)),
        Command::Reload => block_on(reload::run(source)),
        Command::Status(args) => block_on(status::run(args, source)),
        Command::Doctor(args) => block_on(doctor::run(args, source)),
        Command::Run(args) => block_on(run::run(args, source)),
        Command::Capture(args) => capture::run(args),
        Command::Report(args) => report::run(args, source),
        Command::Diff(args) => diff::run(args, source),
        Command::Serve(args) => serve::run(args, source),
        Command::Snapshot(args) => snapshot::run(args, source),
        Command::Completions(args) => completions::run(args, program()),
        Command::Manuals(args) => manuals::run(args, program()),
        Command::Worker { library } => {
            crate::device::worker::serve(&library).map(|()| ExitCode::SUCCESS).map_err(Failure::environment)
        }
    }
}

fn block_on(command: impl Future<Output = Outcome>) -> Outcome {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().map_err(Failure::environment)?;
    let outcome = runtime.block_on(command);
    // A write to a stalled pipe may still be waiting.
    runtime.shutdown_background();
    outcome
}
