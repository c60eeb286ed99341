//! `rocpmc job`

use std::num::NonZeroU32;
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use super::{job_export, job_report};
use crate::api::v1::{self, JobMode};
use crate::cli::child::Signals;
use crate::cli::failure::{Failure, Outcome};
use crate::cli::output::{self, FormatArgs};
use crate::cli::render::{Document, job};
use crate::cli::source::{SourceArgs, duration};
use crate::cluster::follower::{DEFAULT_KUBELET_SOCKET, Follower};
use crate::daemon::{self, Address};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Note that a job has some GPUs
    Start(StartArgs),
    /// Close a job, and print its report
    Stop(JobArgs),
    /// List the jobs of a node: those that are running, and then the newest
    List(ListArgs),
    /// Print what a job achieved, with its totals and gaps, from one node, many nodes or files
    Report(job_report::Args),
    /// Write this node's part of a job to a file that only the job's owner may read
    Export(job_export::Args),
    /// Keep a job running for each Kubernetes pod that has GPUs
    FollowKubelet(FollowArgs),
}

#[derive(clap::Args)]
pub struct JobArgs {
    /// The scheduler's id for the job
    id: String,
    #[command(flatten)]
    output: FormatArgs,
}

#[derive(clap::Args)]
pub struct StartArgs {
    #[command(flatten)]
    job: JobArgs,
    /// Its GPUs, each by UUID, PCI address or /dev/dri/renderD file
    #[arg(long = "gpu", alias = "device", value_name = "GPU", value_delimiter = ',', required = true)]
    gpus: Vec<String>,
    /// The user who may read the report, and watch the GPUs
    #[arg(long, value_name = "USER", value_parser = user_id)]
    owner: u32,
    /// A label for its report and for Prometheus, such as partition=gpu
    #[arg(long = "label", value_name = "NAME=VALUE", value_parser = job_report::label)]
    labels: Vec<(String, String)>,
    /// Sample for this job, even if the site does not for all. It is reported to slow jobs
    #[arg(long)]
    sample: bool,
    /// Let nobody sample its GPUs; on a card that another user's job has too, only while this job uses it
    #[arg(long, conflicts_with = "sample")]
    hold: bool,
    /// If nobody stops the job, close it when this process ends
    #[arg(long)]
    pid: Option<i32>,
    /// If nobody stops the job, close it this long from now
    #[arg(long, value_name = "TIME", value_parser = duration)]
    time_limit: Option<Duration>,
}

#[derive(clap::Args)]
pub struct ListArgs {
    /// Only those that are running
    #[arg(long)]
    running: bool,
    /// At most this many
    #[arg(long, short = 'n', value_name = "N")]
    count: Option<NonZeroU32>,
    #[command(flatten)]
    output: FormatArgs,
}

#[derive(clap::Args)]
pub struct FollowArgs {
    /// The kubelet's socket for pod resources
    #[arg(long, value_name = "PATH", default_value = DEFAULT_KUBELET_SOCKET)]
    kubelet_socket: PathBuf,
    /// How often to ask the kubelet
    #[arg(long, value_name = "TIME", default_value = "2s", value_parser = duration)]
    interval: Duration,
}

fn user_id(text: &str) -> Result<u32, &'static str> {
    let named = || Some(nix::unistd::User::from_name(text).ok()??.uid.as_raw());
    text.parse().ok().or_else(named).ok_or("give the number of a user, or a name that this host knows")
}

pub async fn run(command: Command, source: &SourceArgs) -> Outcome {
    match command {
        Command::Start(args) => start(args, source).await,
        Command::Stop(args) => stop(args, source).await,
        Command::List(args) => list(args, source).await,
        Command::Report(args) => job_report::run(args, source).await,
        Command::Export(args) => job_export::run(args, source).await,
        Command::FollowKubelet(args) => follow_kubelet(args, source).await,
    }
}

async fn start(args: StartArgs, source: &SourceArgs) -> Outcome {
    let mode = if args.hold {
        JobMode::Held
    } else if args.sample {
        JobMode::Sampled
    } else {
        JobMode::Unspecified
    };
    let request = v1::StartJobRequest {
        id: args.job.id,
        owner: args.owner,
        labels: args.labels.into_iter().collect(),
        gpus: args.gpus,
        mode: mode.into(),
        pid: args.pid,
        time_limit_seconds: args.time_limit.map(|limit| limit.as_secs_f64().ceil() as u32),
    };
    let response = source.require_daemon().await?.collector().start_job(request).await?.into_inner();
    output::warn(&response.warnings);
    args.job.output.print(&response, |response| response.job.as_ref().map_or_else(Document::default, job::started))?;
    Ok(ExitCode::SUCCESS)
}

async fn stop(args: JobArgs, source: &SourceArgs) -> Outcome {
    let request = v1::StopJobRequest { id: args.id };
    let response = source.require_daemon().await?.collector().stop_job(request).await?.into_inner();
    output::warn(&response.warnings);
    let node = v1::NodeAnswer { job: response.job.clone(), ..Default::default() };
    let report = crate::cluster::job_report::merge(String::new(), vec![node], &source.library()?);
    args.output.print(&response, |_| job::report(&report, true))?;
    Ok(ExitCode::SUCCESS)
}

async fn list(args: ListArgs, source: &SourceArgs) -> Outcome {
    let request = v1::ListJobsRequest { only_running: args.running, limit: args.count.map_or(0, Into::into) };
    let response = source.require_daemon().await?.collector().list_jobs(request).await?.into_inner();
    args.output.print(&response, |response| job::list(&response.jobs))?;
    Ok(ExitCode::SUCCESS)
}

/// The jobs go on when this ends, so that an upgrade does not cut their reports in two.
async fn follow_kubelet(args: FollowArgs, source: &SourceArgs) -> Outcome {
    if source.mock.is_some() || source.arch.is_some() {
        return Err(Failure::bad_request("this needs a daemon, so it takes neither --mock nor --arch"));
    }
    daemon::init_logging("info");
    let address = source.server().cloned().unwrap_or_else(|| Address::Unix(source.socket.clone()));
    let mut follower = Follower::new(args.kubelet_socket, &source.endpoint(&address)?).map_err(Failure::bad_request)?;
    let mut signals = Signals::catch()?;
    let follow = async {
        loop {
            follower.catch_up().await;
            tokio::time::sleep(args.interval).await;
        }
    };
    tokio::select! {
        never = follow => never,
        _ = signals.next() => Ok(ExitCode::SUCCESS),
    }
}
