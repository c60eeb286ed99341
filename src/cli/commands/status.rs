//! `rocpmc status`

use std::process::ExitCode;

use crate::api::v1;
use crate::cli::failure::Outcome;
use crate::cli::output::FormatArgs;
use crate::cli::render::job::{mode_words, owner};
use crate::cli::render::{Document, count, joined, values};
use crate::cli::source::SourceArgs;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    output: FormatArgs,
}

pub async fn run(args: Args, source: &SourceArgs) -> Outcome {
    let status = source.require_daemon().await?.collector().get_status(v1::GetStatusRequest {}).await?.into_inner();
    args.output.print(&status, document)?;
    Ok(ExitCode::SUCCESS)
}

fn document(status: &v1::GetStatusResponse) -> Document {
    let mut document = Document::default();
    let cost = |usage: v1::ProcessUsage, pids: String| {
        let memory = values::quantity(usage.resident_bytes, "B");
        format!("pid {pids}, {:.1} s of processor time, {memory}", usage.cpu_seconds)
    };
    let daemon = status.daemon.unwrap_or_default();
    let worker_pids = joined(status.workers.iter().map(|worker| worker.pid), " ");
    document.text(format!(
        "rocpmc {}{}: {}",
        status.version,
        if status.mock { " with mock GPUs" } else { "" },
        cost(daemon, daemon.pid.to_string())
    ));
    if !status.sdk_version.is_empty() {
        document.text(format!("SDK: rocprofiler-sdk {} in {}", status.sdk_version, status.rocm_path));
    } else if !status.mock && !status.rocm_path.is_empty() {
        document.text(format!("SDK: none could be loaded from {}; `rocpmc doctor` says why", status.rocm_path));
    }
    document.text(format!(
        "Workers: {} ({}, {})",
        status.worker.map_or("none".into(), |all| cost(all, worker_pids)),
        count(status.worker_starts as usize, "start"),
        count(status.worker_failures as usize, "failure")
    ));
    if !status.last_failure.is_empty() {
        document.text(format!("Last failure: {}", status.last_failure));
    }
    status.problems.iter().for_each(|problem| document.text(format!("Problem: {problem}")));
    let mut section = |title: &str, empty: &str, header: &[&str], rows: Vec<Vec<String>>| {
        document.heading(if rows.is_empty() { empty } else { title });
        if !rows.is_empty() {
            document.table(header, rows);
        }
    };
    let gpu = |gpu: &v1::GpuStatus| {
        let state = if gpu.gap.is_empty() {
            joined(["counting".to_owned()].iter().chain(&gpu.doubts), "; ")
        } else {
            gpu.gap.clone()
        };
        vec![
            gpu.agent.to_string(),
            gpu.subscribers.to_string(),
            gpu.passes.to_string(),
            format!("{:.0} ms", gpu.window_seconds * 1e3),
            state,
        ]
    };
    section(
        "Sampling",
        "No GPU is being sampled.",
        &["GPU", "Subscribers", "Passes", "Window", "State"],
        status.gpus.iter().map(gpu).collect(),
    );
    section("Holds", "No holds.", &["User", "By", "Since", "GPUs"], holds(status));
    let profiler = |profiler: &v1::ProfilerInfo| {
        let user = profiler.uid.map(|uid| uid.to_string()).unwrap_or_default();
        vec![user, profiler.pid.to_string(), profiler.name.clone(), joined(&profiler.devices, ",")]
    };
    if !status.profilers.is_empty() {
        let rows = status.profilers.iter().map(profiler).collect();
        section("Profilers that took no hold", "", &["User", "Pid", "Program", "GPUs"], rows);
    }
    let job = |job: &v1::JobReport| {
        let gpus = joined(job.gpus.iter().map(|gpu| format!("{} ({})", gpu.agent, gpu.pci_address)), ", ");
        vec![job.id.clone(), owner(job), values::moment(job.start_time), mode_words(job).into(), gpus]
    };
    section("Jobs", "No jobs.", &["Job", "User", "Since", "Mode", "GPUs"], status.jobs.iter().map(job).collect());
    document
}

/// A row for each hold of a process or of a job.
fn holds(status: &v1::GetStatusResponse) -> Vec<Vec<String>> {
    let row = |user: u32, holder: String, since, devices: &[u32]| {
        vec![user.to_string(), holder, values::moment(since), joined(devices, ",")]
    };
    let mut rows = Vec::new();
    for hold in &status.holds {
        rows.push(row(hold.uid, format!("pid {}", hold.pid), hold.since, &hold.devices));
    }
    for hold in &status.job_holds {
        let holder = if hold.job_id.is_empty() { "a job".into() } else { format!("job {}", hold.job_id) };
        rows.push(row(hold.owner, holder, hold.since, &hold.devices));
    }
    rows
}
