//! `rocpmc run`

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::process::ExitCode;

use regex::Regex;
use rocpmc_analysis::report::Query;
use rocpmc_core::export::{Definitions, NamedPlan};

use super::hold;
use crate::api::v1;
use crate::cli::child::{ChildArgs, Signals};
use crate::cli::failure::{Failure, Outcome};
use crate::cli::output;
use crate::cli::plan_files::{Planner, write_definitions};
use crate::cli::plan_output::tell_remarks;
use crate::cli::render::run as wording;
use crate::cli::report_output::ReportArgs;
use crate::cli::request_args::RequestArgs;
use crate::cli::source::SourceArgs;
use crate::daemon::Address;
use crate::run::usable_gpus::UsableGpus;
use crate::run::{self, Ending, Error, Once, Rank, Replay, Results, Wish};

/// With these in a pass, its metrics can be given per wave and per cycle later, and its size is known.
const SPARE: [&str; 2] = ["SQ_WAVES", "GRBM_GUI_ACTIVE"];
const DEFAULT_SET: &str = "overview";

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
    /// Profile only kernels whose name has a match
    #[arg(long, short, value_name = "REGEX")]
    kernel: Option<Regex>,
    /// Print the commands, and neither run nor write anything
    #[arg(long)]
    dry_run: bool,
    #[command(flatten)]
    child: ChildArgs,
    #[command(flatten)]
    report: ReportArgs,
}

enum Method {
    Replay(Replay),
    Once(Once),
}

pub async fn run(mut args: Args, source: &SourceArgs) -> Outcome {
    args.report.check()?;
    let command = &args.child.words;
    let replay = if args.once { None } else { Some(Replay::find(&source.install()?, command, args.dry_run)?) };
    if !args.dry_run && run::child::locate(&command[0]).is_none() {
        return Err(Error::NoProgram(command[0].clone()).into());
    }
    if args.request.names_nothing() {
        args.request.selection.sets.push(DEFAULT_SET.into());
    }
    let client = source.connect().await?;
    let (mut request, inputs) = args.request.read(&client, source).await?;
    request.spare = SPARE.map(Into::into).into();
    request.describe_metrics = true;
    let plan = inputs.judge(client.counters().plan(request.clone()).await)?;
    let rank = Rank::of_this_process();
    // What all ranks would say is said by the first.
    let speaks = rank.is_none_or(|rank| rank.number == 0);
    if speaks {
        tell_remarks(&plan);
    }
    if plan.passes.is_empty() {
        return Err(Failure::bad_request("there is nothing to collect; name a counter, or a set that this GPU has"));
    }
    let oldest_rocm = source.rocm_version.unwrap_or(source.install()?.releases().oldest);
    let wish = Wish { command, kernel: args.kernel.as_ref(), once: args.once, oldest_rocm, rank };
    let manifest = run::manifest(&request, &plan, &client.agent(source, request.device).await?, wish)?;
    let plan = NamedPlan::from(&plan);
    if speaks {
        output::warn(&wording::warnings(&run::overruled_keys(&plan), &manifest, command));
    }
    let method = match replay {
        Some(replay) => Method::Replay(replay),
        None => Method::Once(Once::new(&manifest, &plan.definitions, command)?),
    };
    if args.dry_run {
        let results = Results::preview(args.folder.as_deref(), manifest, rank)?;
        output::print(&match &method {
            Method::Replay(replay) => wording::script_of_replay(replay, &results, &plan),
            Method::Once(_) => wording::script_of_once(&results, command),
        })?;
        return Ok(ExitCode::SUCCESS);
    }

    let results = Results::open(args.folder.as_deref(), manifest, rank, args.report.file())?;
    // Only now, since the report may go into that folder.
    args.report.check_writable()?;
    // The GPUs are this host's, whichever daemon made the plan.
    let local = source.servers.iter().filter(|address| matches!(address, Address::Unix(_))).cloned().collect();
    let local = SourceArgs { servers: local, ..source.clone() };
    let _locks = hold::take(&local, request.device.as_slice()).await?;
    output::warn(&power_warnings(&local, request.device, &plan.arch).await);
    let mut signals = Signals::catch()?;
    let quiet_stdout = args.report.needs_stdout_alone();
    let ending = match method {
        Method::Once(once) => once.run(&results, &mut signals, quiet_stdout).await?,
        Method::Replay(replay) => {
            let planner = Planner { client: &client, source, device: request.device };
            let definitions = definitions_by_pass(&planner, &plan, &results).await?;
            let mut is_first = true;
            let announce = |progress| {
                if speaks {
                    for line in wording::progress(progress, &results, is_first) {
                        output::tell(line);
                    }
                    is_first = false;
                }
            };
            replay.run(&results, &definitions, &mut signals, quiet_stdout, announce).await?
        }
    };
    match ending {
        Ending::Complete => report(args.report, results.folder, source.clone(), &mut signals).await,
        // A rank that comes later can replace a file, but not what has been printed.
        Ending::OthersAbsent { .. } if args.report.file().is_some() && results.has_counters() => {
            report(args.report, results.folder, source.clone(), &mut signals).await
        }
        Ending::OthersAbsent { finished } => {
            output::tell(wording::others_absent(&results, finished));
            Ok(ExitCode::SUCCESS)
        }
        Ending::LeftToOthers => {
            if let Some(file) = args.report.file()
                && !results.ranks_agree_on_report_file()
            {
                output::warn(&[format!(
                    "{} is not written, as ranks that share a folder have one report, which the last to finish writes; \
                     give all the same -o, or each its own -d",
                    file.display()
                )]);
            }
            if speaks {
                output::tell(format_args!("The last rank to finish reports on {}.", results.folder.display()));
            }
            Ok(ExitCode::SUCCESS)
        }
        Ending::Failed(status) => {
            output::tell(wording::failure(&results, status));
            Ok(status.into())
        }
    }
}

/// Those of each pass that is yet to run.
async fn definitions_by_pass(
    planner: &Planner<'_>,
    plan: &NamedPlan,
    results: &Results,
) -> Result<BTreeMap<usize, Definitions>, Failure> {
    let mut definitions = BTreeMap::new();
    for number in results.manifest.unfinished(&results.folder) {
        let counters = plan.definitions_for(&plan.passes[number - 1]);
        let written = write_definitions(planner, &plan.arch, &counters, Some(&results.job_file(number))).await?;
        definitions.insert(number, written);
    }
    Ok(definitions)
}

/// For the GPUs of this host that the program can use. A host that has none, as a login node, gives none.
async fn power_warnings(local: &SourceArgs, device: Option<u32>, arch: &str) -> Vec<String> {
    if !rocpmc_core::catalog::Architecture::of(arch).needs_stable_power {
        return Vec::new();
    }
    let Ok(client) = SourceArgs { arch: None, ..local.clone() }.connect_to_hold().await else { return Vec::new() };
    let Ok(listed) = client.counters().list_agents(v1::ListAgentsRequest::default()).await else { return Vec::new() };
    let agents = listed.into_inner().agents;
    let used = device.map_or_else(|| UsableGpus::among(&agents).indices, |device| vec![device]);
    agents.iter().filter(|agent| used.contains(&agent.index)).filter_map(run::power_doubt).collect()
}

/// On a thread that is not waited for, since a large report takes long enough to be interrupted.
async fn report(args: ReportArgs, folder: PathBuf, source: SourceArgs, signals: &mut Signals) -> Outcome {
    let quoted = output::shell_command([&*folder.to_string_lossy()]);
    let (done, outcome) = tokio::sync::oneshot::channel();
    std::thread::spawn(move || done.send(args.write(&folder, Query::default(), &source)));
    let outcome = signals.unless_interrupted(outcome).await;
    output::tell(format_args!("The results are kept; for more, try `rocpmc report {quoted} -o report.html`."));
    match outcome {
        Ok(written) => written.map_err(Failure::environment)?.map(|()| ExitCode::SUCCESS),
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
            Error::TwoKernelFilters => ", as --kernel does; keep one of them",
            Error::OtherDevice { .. } => ", which --device names; mend one of them",
            Error::PipeAmongArguments(_) => ", or give --once",
            Error::NeedsReplay(_) => "; take it out, or leave out --once",
            _ => "",
        };
        let message = format!("{error}{advice}");
        if error.is_of_environment() { Self::Environment(message) } else { Self::BadRequest(message) }
    }
}
