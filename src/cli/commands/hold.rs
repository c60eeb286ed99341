//! `rocpmc hold`, and the holding that `run` does too.

use std::os::unix::process::CommandExt;
use std::process::ExitCode;

use crate::api::v1;
use crate::cli::child::ChildArgs;
use crate::cli::failure::{Failure, Outcome};
use crate::cli::output;
use crate::cli::render::joined;
use crate::cli::source::SourceArgs;
use crate::device::queues;
use crate::run::hold::{self, Hold, HoldError};

#[derive(clap::Args)]
pub struct Args {
    /// The GPUs to hold, each with all its partitions [default: those that the command can use]
    #[arg(long = "device", value_name = "N", value_delimiter = ',')]
    devices: Vec<u32>,
    /// Hold every GPU of the host, so that the command can repartition them or unload their driver
    #[arg(long, conflicts_with = "devices")]
    all: bool,
    /// Run nothing, and end the holds of this process, which `rocpmc status` lists
    #[arg(long, value_name = "PID", conflicts_with_all = ["devices", "all", "words"])]
    release: Option<i32>,
    #[command(flatten)]
    child: ChildArgs,
}

/// This process becomes the command, so the hold ends exactly when that does.
pub async fn run(args: Args, source: &SourceArgs) -> Outcome {
    if source.arch.is_some() {
        return Err(Failure::bad_request("--arch has no GPU to hold; leave it out"));
    }
    if let Some(pid) = args.release {
        return release(source, pid).await;
    }
    let client = source.connect_to_hold().await?;
    let mut devices = args.devices;
    if args.all {
        let agents = client.counters().list_agents(v1::ListAgentsRequest::default()).await?.into_inner().agents;
        devices = agents.iter().map(|agent| agent.index).collect();
    }
    let hold = hold::take(&client, &devices).await?;
    output::warn(&hold.warnings);
    if !client.is_daemon && source.mock.is_none() {
        tell_of_missing_daemon(source, &hold)?;
    }
    Ok(args.child.not_started(&args.child.command().exec()))
}

/// A daemon ignores lock files, and in a container its socket may only be out of sight.
fn tell_of_missing_daemon(source: &SourceArgs, hold: &Hold) -> Result<(), Failure> {
    let socket = source.socket.display();
    let advice = "in a container, mount the host's /run/rocpmc";
    if let Some(pid) = queues::worker_on(&hold.cards) {
        return Err(Failure::Environment(format!(
            "a daemon is sampling these GPUs (its worker is pid {pid}), and cannot be asked for them at {socket}; \
             {advice}"
        )));
    }
    output::warn(&[format!("no daemon listens on {socket}, so if this host has one, it goes on sampling; {advice}")]);
    Ok(())
}

async fn release(source: &SourceArgs, pid: i32) -> Outcome {
    let request = v1::ReleaseHoldRequest { pid: Some(pid) };
    let ended = source.require_daemon().await?.collector().release_hold(request).await?.into_inner().holds;
    if ended.is_empty() {
        return Err(Failure::BadRequest(format!("process {pid} has no hold; `rocpmc status` lists them")));
    }
    let gpus = joined(ended.iter().flat_map(|hold| &hold.devices), ",");
    output::print(&format!("Process {pid} no longer holds GPU {gpus}.\n"))?;
    Ok(ExitCode::SUCCESS)
}

/// Takes the hold through the daemon that `source` means, and tells its warnings.
pub async fn take(source: &SourceArgs, devices: &[u32]) -> Result<Hold, Failure> {
    let client = SourceArgs { arch: None, ..source.clone() }.connect_to_hold().await?;
    let hold = hold::take(&client, devices).await?;
    output::warn(&hold.warnings);
    Ok(hold)
}

impl From<HoldError> for Failure {
    fn from(error: HoldError) -> Self {
        match error {
            HoldError::Service(status) => status.into(),
            HoldError::NoUsableGpu => Self::BadRequest(format!("{error}, or give --device")),
            HoldError::NoSuchGpu(_) => Self::bad_request(error),
            _ => Self::environment(error),
        }
    }
}
