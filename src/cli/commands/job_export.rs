//! `rocpmc job export`

use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use rocpmc_core::files;

use crate::api::v1;
use crate::cli::failure::{Failure, Outcome};
use crate::cli::output;
use crate::cli::source::SourceArgs;
use crate::cluster::owners_file::{self, Place};
use crate::cluster::{export, host_list};
use crate::tenancy::jobs::{ARRAY_ID, is_valid_id};

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("place").required(true))]
pub struct Args {
    /// The scheduler's id for the job, or an array task's
    id: String,
    /// Write this file, or with - to standard output
    #[arg(long, short, value_name = "FILE", group = "place")]
    output: Option<PathBuf>,
    /// Write DIR/ID/NODE.job, in a folder of the owner's own, and print that folder
    #[arg(long, value_name = "DIR", group = "place")]
    into: Option<PathBuf>,
    /// This node's name in a report [default: the host's name]
    #[arg(long, value_name = "NAME", value_parser = node_name)]
    node: Option<String>,
    /// All the job's nodes, as a Slurm host list, so that a report can name those that are missing
    #[arg(long, value_name = "HOSTLIST", value_parser = nodes)]
    job_nodes: Option<String>,
}

fn node_name(text: &str) -> Result<String, &'static str> {
    if text.is_empty() || text.starts_with('.') || text.contains('/') {
        return Err("a node's name is also a file's, so it has no `/`, and no dot at its start");
    }
    Ok(text.into())
}

fn nodes(text: &str) -> Result<String, host_list::Error> {
    host_list::expand(text).map(|_| text.into())
}

pub async fn run(args: Args, source: &SourceArgs) -> Outcome {
    let request = v1::GetJobReportRequest { id: args.id, earlier: 0, for_owner: true };
    let response = source.require_daemon().await?.collector().get_job_report(request).await?.into_inner();
    let job = response.job.unwrap_or_default();
    if job.gpus.iter().any(|gpu| gpu.includes_shared) {
        return Err(Failure::environment("this daemon cannot leave another job's work out of the report; upgrade it"));
    }
    let node = args.node.unwrap_or_else(|| rustix::system::uname().nodename().to_string_lossy().into());
    let (owner, file_name) = (job.owner, format!("{node}{}", export::SUFFIX));
    // Users know the task of an array by its array id.
    let names = [job.labels.get(ARRAY_ID), Some(&job.id)];
    let own_folder = names.into_iter().flatten().find(|name| is_valid_id(name) && !name.starts_with('.')).cloned();
    let content = export::encode(job, node, args.job_nodes.unwrap_or_default());
    let place = match (&args.into, args.output.as_deref()) {
        (Some(folder), _) => {
            let own_folder =
                own_folder.as_deref().ok_or_else(|| Failure::bad_request("this id can name no folder; use -o"))?;
            Place { folder, own_folder: Some(own_folder), name: file_name.as_ref() }
        }
        (None, Some(path)) if path != Path::new("-") => Place::of_file(path)
            .ok_or_else(|| Failure::bad_request("-o takes the name of a file; for a folder, use --into"))?,
        _ => return output::write_in_pieces(None, |stdout| stdout.write_all(&content)).map(|()| ExitCode::SUCCESS),
    };
    let path = place.path();
    owners_file::write(&place, owner, &content).map_err(|cause| match cause.kind() {
        ErrorKind::NotFound => Failure::environment(format!("there is no folder {}; make it", place.folder.display())),
        _ => files::Error::write(&path, cause).into(),
    })?;
    if args.into.is_some() {
        output::print(&format!("{}\n", files::folder_of(&path).display()))?;
    }
    Ok(ExitCode::SUCCESS)
}
