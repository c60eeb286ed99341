//! `rocpmc run`

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use rocpmc_analysis::recording::manifest::KERNEL_FILTER;
use rocpmc_analysis::report::Query;
use rocpmc_core::catalog::{Architecture, Definition};
use serde_json::Map;

use super::hold;
use crate::cli::capture_args::CaptureArgs;
use crate::cli::child::{ChildArgs, Signals};
use crate::cli::failure::{Failure, Outcome};
use crate::cli::plan_files::{Planner, write_definitions};
use crate::cli::plan_output::tell_remarks;
use crate::cli::render::run as wording;
use crate::cli::report_output::ReportArgs;
use crate::cli::request_args::RequestArgs;
use crate::cli::source::SourceArgs;
use crate::cli::{advice, output};
use crate::daemon::Address;
use crate::run::{self, Ending, Error, Progress, Rank, Results, Session, Settings};

const MAX_REPEATS: i64 = 1000;
const DEFAULT_SET: &str = "overview";
/// Whoever names this set asks for verdicts and findings, and not for the metrics behind them.
const DIAGNOSIS_SET: &str = "diagnose";

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    request: RequestArgs,
    /// Keep the results here, or resume the run that is here [default: rocpmc-results, or the next free rocpmc-results-N]
    #[arg(long = "dir", short = 'd', value_name = "DIR")]
    folder: Option<PathBuf>,
    /// Run the command once, with the passes taking turns among each kernel's dispatches. Values become estimates
    #[arg(long)]
    once: bool,
    /// Run the command once more, and sample program counters to find the hottest source lines
    #[arg(long)]
    lines: bool,
    /// Profile only kernels whose name has a match, in rocprofv3's grammar
    #[arg(long, short, value_name = "REGEX")]
    kernel: Option<String>,
    /// Make N whole runs, in the folders run_1 to run_N, which `rocpmc diff` takes as repeats
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..=MAX_REPEATS))]
    repeat: Option<u32>,
    /// Print the commands, and neither run nor write anything
    #[arg(long)]
    dry_run: bool,
    #[command(flatten)]
    child: ChildArgs,
    #[command(flatten)]
    report: ReportArgs,
    #[command(flatten)]
    captures: CaptureArgs,
}

impl Args {
    fn settings(&self, source: &SourceArgs) -> Result<Settings, Failure> {
        let mut every_pass = Map::new();
        if let Some(pattern) = &self.kernel {
            every_pass.insert(KERNEL_FILTER.into(), pattern.as_str().into());
        }
        if self.report.is_by_region() && !self.once {
            every_pass.insert("marker_trace".into(), true.into());
        }
        let install = source.install()?;
        Ok(Settings {
            command: self.child.words.clone(),
            folder: self.folder.clone(),
            once: self.once,
            lines: self.lines,
            captures: self.captures.captures()?,
            repeat: self.repeat,
            with_arguments: self.report.with_arguments,
            report_file: self.report.file().map(Into::into),
            every_pass,
            oldest_rocm: source.rocm_version.unwrap_or(install.releases().oldest),
            install,
            dry_run: self.dry_run,
            stdout_to_stderr: self.report.needs_stdout_alone(),
        })
    }
}

/// Whether this process says what all ranks would say.
fn speaks() -> bool {
    Rank::of_this_process().is_none_or(|rank| rank.number == 0)
}

pub async fn run(mut args: Args, source: &SourceArgs) -> Outcome {
    args.report.check()?;
    let settings = args.settings(source)?;
    if args.request.names_nothing() {
        args.request.selection.sets.push(DEFAULT_SET.into());
    }
    if args.request.names_more_than(DIAGNOSIS_SET) {
        args.report.show_all_metrics();
    }
    let client = source.connect().await?;
    let (mut request, inputs) = args.request.read(&client, source).await?;
    run::complete_request(&mut request);
    let plan = inputs.judge(client.counters().plan(request.clone()).await)?;
    if speaks() {
        tell_remarks(&plan);
    }
    let planner = Planner { client: &client, source, device: request.device };
    let stock = if args.once { planner.stock(&plan.arch).await? } else { Vec::new() };
    let agent = client.agent(source, request.device).await?;
    let session = Session::new(&request, &plan, &agent, settings, stock).await?;
    if speaks() {
        output::warn(&wording::warnings(&session));
    }
    if args.dry_run {
        let runs = session.preview()?;
        for results in &runs {
            output::print(&wording::script(&session, results))?;
        }
        if let Some((lines, last)) = session.lines.as_ref().zip(runs.last()) {
            output::print(&wording::script_of_lines(lines, last))?;
        }
        return Ok(ExitCode::SUCCESS);
    }

    let results = session.open()?;
    // The report may go into the folder that was just made.
    args.report.check_writable()?;
    // The GPUs are this host's, whichever daemon made the plan.
    let local = source.servers.iter().filter(|address| matches!(address, Address::Unix(_))).cloned().collect();
    let local = SourceArgs { servers: local, arch: None, ..source.clone() };
    let _hold = hold::take(&local, request.device.as_slice()).await?;
    if Architecture::of(&session.plan.arch).needs_stable_power {
        output::warn(&run::power_warnings(&local.connect_to_hold().await?, request.device).await);
    }
    let define = async |counters: &[Definition], job_file: &Path| {
        write_definitions(&planner, &session.plan.arch, counters, Some(job_file)).await
    };
    let mut is_first = true;
    let announce = |progress, results: &Results| {
        if speaks() {
            wording::progress(progress, results, is_first, session.lines.is_some()).into_iter().for_each(output::tell);
        }
        is_first &= matches!(progress, Progress::Repeat { .. });
    };
    let mut signals = Signals::catch()?;
    let outcome = session.record(results, &mut signals, define, announce).await?;
    conclude(outcome, args.report, source, &mut signals).await
}

/// Writes the report, or says why there is none.
async fn conclude(
    run::Outcome { results, ending, status, lacks_lines }: run::Outcome,
    args: ReportArgs,
    source: &SourceArgs,
    signals: &mut Signals,
) -> Outcome {
    if lacks_lines && ending != Ending::Failed {
        output::warn(&[wording::no_lines(status)]);
    }
    match ending {
        Ending::Complete => return report(args, &results, status, source.clone(), signals).await,
        // A rank that comes later can replace a file, but not what has been printed.
        Ending::OthersAbsent { .. } if args.file().is_some() && results.has_counters() => {
            return report(args, &results, status, source.clone(), signals).await;
        }
        Ending::OthersAbsent { finished } => output::tell(wording::others_absent(&results, finished)),
        Ending::LeftToOthers => {
            if let Some(file) = args.file()
                && !results.ranks_agree_on_report_file()
            {
                output::warn(&[format!(
                    "{} is not written, as ranks that share a folder have one report, which the last to finish writes; \
                     give all the same -o, or each its own -d",
                    file.display()
                )]);
            }
            if speaks() {
                output::tell(format_args!("The last rank to finish reports on {}.", results.root.display()));
            }
        }
        Ending::Failed => output::tell(advice::coded(wording::failure(&results, status), "COMMAND_FAILED")),
    }
    Ok(status.into())
}

/// Writes the report on a thread that is not waited for, since a large one takes long enough to be interrupted.
async fn report(args: ReportArgs, results: &Results, status: u8, source: SourceArgs, signals: &mut Signals) -> Outcome {
    let folder = results.root.clone();
    let quoted = output::shell_command([&*folder.to_string_lossy()]);
    let (done, outcome) = tokio::sync::oneshot::channel();
    std::thread::spawn(move || done.send(args.write(&folder, Query::default(), &source)));
    let outcome = signals.unless_interrupted(outcome).await;
    output::tell(format_args!("The results are kept; for more, try `rocpmc report {quoted} -o report.html`."));
    wording::how_to_resume(results).into_iter().for_each(output::tell);
    match outcome {
        Ok(written) => match written.map_err(Failure::environment)? {
            Ok(()) | Err(Failure::ClosedPipe) => Ok(status.into()),
            Err(failure) => Err(failure),
        },
        Err(status) => Ok(status.into()),
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        let advice = match error {
            Error::Export(error) => return error.into(),
            Error::NoProfiler(_) => "; install rocprofiler-sdk, or give --rocm-path",
            Error::Folder { .. } | Error::FolderInUse(_) => "; give -d a new folder",
            Error::NoFreeFolder | Error::CannotLoadFrom { .. } => "; name another with -d",
            Error::OptionGivenTwice(_) => "; keep one of them",
            Error::OtherDevice { .. } => ", which --device names; fix one of them",
            Error::PipeAmongArguments(_) => ", or give --once and no --repeat",
            Error::CannotSample(_) | Error::SamplingUnknown { .. } => "; leave out --lines",
            Error::NeedsOnce => "; give --once with --region and --allow-unchecked",
            Error::NeedsReplay(_) => "; take it out, or leave out --once",
            _ => "",
        };
        let message = format!("{error}{advice}");
        if error.is_of_environment() { Self::Environment(message) } else { Self::BadRequest(message) }
    }
}
