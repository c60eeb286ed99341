//! `rocpmc check`

use std::process::ExitCode;

use rocpmc_core::request::file;

use crate::api::{self, v1};
use crate::cli::failure::{Failure, NO, Outcome, UNDECIDED};
use crate::cli::plan_files::Planner;
use crate::cli::plan_output::{Format, OutputArgs, Views, tell_remarks};
use crate::cli::render::{Document, count, inspection};
use crate::cli::request_args::RequestArgs;
use crate::cli::source::{Client, SourceArgs};
use crate::cli::{findings, output, selection_args};

#[derive(clap::Args)]
#[command(mut_arg("device", |device| device.short('d')))]
pub struct Args {
    #[command(flatten)]
    request: RequestArgs,
    #[command(flatten)]
    output: OutputArgs,
}

pub async fn run(args: Args, source: &SourceArgs) -> Outcome {
    let format = args.output.format(&args.request)?;
    if format == Format::Perfmon {
        return Err(Failure::bad_request(
            "`check` writes no perfmon folder; `rocpmc plan` does, with the same options",
        ));
    }
    let files = args.request.read_files()?;
    if let Some(script) = files.script() {
        output::tell(format_args!(
            "{}: only running it would tell whether its passes work, since it is more than literal rocprofv3 commands. \
             Check each command with its counters and options written out, or give the file to `rocpmc plan` for \
             passes that do work.",
            script.text.path.display()
        ));
        return Ok(UNDECIDED.into());
    }
    let client = source.connect().await?;
    let (request, inputs) = args.request.request(files, &client, source).await?;
    let mut places = inputs.places();
    if !request.counters.is_empty() {
        // The names on the command line are the first pass, which is in no file.
        places.insert(0, String::new());
    }
    let request = v1::CheckRequest {
        known_metrics: own_metrics(&client, source, &request).await?,
        definition_scopes: inputs.definition_scopes.clone(),
        ..api::check_request(request, &inputs.files)
    };
    let sent_findings = request.file_findings.len();
    let mut response = inputs.judge(client.counters().check(request).await)?;
    if response.findings.len() < sent_findings {
        return Err(Failure::environment("the daemon is too old to judge files; upgrade it, or give --arch"));
    }
    findings::place(&mut response, &inputs);
    for file in &inputs.files.files {
        if let file::Format::Settings(tool) = file.format {
            let path = file.text.path.display();
            output::tell(format_args!("{path} is for {tool}, and not for rocprofv3: only its counters are judged."));
        }
    }
    let (plan, written) = response
        .plan
        .as_ref()
        .zip(response.as_written.as_ref())
        .ok_or(Failure::environment("the daemon's answer has no plan"))?;
    tell_remarks(plan);
    if !format.shows_findings() {
        for finding in &response.findings {
            output::tell(format_args!("{}: {}", place_of(finding), finding.message));
        }
    }
    let document = || document(&response, written, plan, &places, args.output.verbose);
    let planner = Planner { client: &client, source, device: args.request.target.device };
    let written = args
        .output
        .write(&planner, format, Views { message: &response, document, pictured: written, to_run: plan })
        .await;
    match written {
        Ok(()) | Err(Failure::ClosedPipe) => Ok(if response.ok { ExitCode::SUCCESS } else { NO.into() }),
        Err(failure) => Err(failure),
    }
}

/// All the metrics in the user's own files, if a daemon is to report on them and so must be sent them.
async fn own_metrics(
    client: &Client,
    source: &SourceArgs,
    request: &v1::PlanRequest,
) -> Result<Vec<v1::Metric>, Failure> {
    let has_own_files = source.config_dir.is_some() || !source.metric_files.is_empty();
    if !has_own_files || !request.metric_definitions.is_empty() {
        return Ok(Vec::new());
    }
    let Some(arch) = selection_args::arch_of_own_files(client, source, request.device).await? else {
        return Ok(Vec::new());
    };
    let library = source.library()?;
    selection_args::take_definitions(&mut library.everything(&arch), &library, &arch)
}

fn document(
    response: &v1::CheckResponse,
    written: &v1::PlanResponse,
    plan: &v1::PlanResponse,
    places: &[String],
    verbose: bool,
) -> Document {
    let mut document = Document::default();
    inspection::add_report(&mut document, written, verbose);
    for (position, row) in response.rows.iter().enumerate().filter(|(_, row)| !row.fits) {
        let place = places
            .get(position)
            .filter(|place| !place.is_empty())
            .map(|place| format!(" ({place})"))
            .unwrap_or_default();
        document.heading(format!("Pass {}{place} does not work", position + 1));
        row.faults.iter().for_each(|fault| document.text(format!("  {}", fault.message)));
    }
    add_findings(&mut document, &response.findings);
    if response.ok {
        document.heading("Every pass works as written.");
        if plan.passes.len() < written.passes.len() {
            document.text(format!(
                "{} would do: see `rocpmc plan` with the same options.",
                count(plan.passes.len(), "pass")
            ));
        }
    } else {
        document.heading("Run this instead:");
        inspection::add_report(&mut document, plan, verbose);
        inspection::add_how_to_run(&mut document, plan);
    }
    document
}

fn place_of(finding: &v1::CheckFinding) -> String {
    if finding.file.is_empty() && finding.pass == 0 {
        "Every pass".into()
    } else if finding.file.is_empty() {
        format!("Pass {}", finding.pass)
    } else {
        format!("{}:{}", finding.file, finding.line)
    }
}

fn add_findings(document: &mut Document, findings: &[v1::CheckFinding]) {
    if findings.is_empty() {
        return;
    }
    document.heading("rocprofv3 would not run this as written");
    for of_one_pass in findings.chunk_by(|a, b| a.pass == b.pass) {
        for finding in of_one_pass {
            document.text(format!("{}: {}", place_of(finding), finding.message));
        }
        if !of_one_pass[0].row_to_use.is_empty() {
            document.code(vec![format!("Use: {}", of_one_pass[0].row_to_use)]);
        }
    }
}
