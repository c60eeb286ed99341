//! `rocpmc check`

use std::process::ExitCode;

use crate::api::v1;
use crate::cli::failure::{Failure, NO, Outcome};
use crate::cli::plan_output::{Format, OutputArgs, Views, tell_remarks};
use crate::cli::render::{Document, count, inspection};
use crate::cli::request_args::RequestArgs;
use crate::cli::source::SourceArgs;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    request: RequestArgs,
    #[command(flatten)]
    output: OutputArgs,
}

pub async fn run(args: Args, source: &SourceArgs) -> Outcome {
    let format = args.output.format(&args.request.inputs)?;
    if format == Format::Perfmon {
        return Err(Failure::bad_request(
            "`check` writes no perfmon folder; `rocpmc plan` does, with the same options",
        ));
    }
    let client = source.connect().await?;
    let (request, inputs) = args.request.read(&client, source).await?;
    let places: Vec<String> =
        (!request.counters.is_empty()).then(String::new).into_iter().chain(inputs.places()).collect();
    let response = inputs.judge(client.counters().check(v1::CheckRequest { request: Some(request) }).await)?;
    let (plan, written) = response
        .plan
        .as_ref()
        .zip(response.as_written.as_ref())
        .ok_or(Failure::environment("the daemon's answer has no plan"))?;
    tell_remarks(plan);
    let document = || document(&response, written, plan, &places, args.output.verbose);
    let written = args
        .output
        .write(&client, format, Views { message: &response, document, pictured: written, to_run: plan })
        .await;
    match written {
        Ok(()) | Err(Failure::ClosedPipe) => Ok(if response.ok { ExitCode::SUCCESS } else { NO.into() }),
        Err(failure) => Err(failure),
    }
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
        inspection::add_escalation(&mut document, plan);
    }
    document
}
