//! `rocpmc plan`

use std::process::ExitCode;

use rocpmc_core::export::perfmon;

use crate::api::v1;
use crate::cli::failure::{Failure, Outcome};
use crate::cli::plan_files::Planner;
use crate::cli::plan_output::{Format, OutputArgs, Views, tell_remarks};
use crate::cli::render::inspection;
use crate::cli::request_args::RequestArgs;
use crate::cli::source::SourceArgs;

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
    let client = source.connect().await?;
    let (mut request, inputs) = args.request.read(&client, source).await?;
    if format == Format::Perfmon && !args.request.names_nothing() {
        // These counters join the first row's job, since a job of their own would cost a run.
        let job = request.rows.first().and_then(|row| row.job.clone());
        request.rows.push(v1::Row { counters: perfmon::ALWAYS_EXPECTED.map(Into::into).into(), job, loose: true });
    }
    let plan = inputs.judge(client.counters().plan(request).await)?;
    tell_remarks(&plan);
    let is_left_out = |metric: &v1::MetricReading| metric.placement() == v1::Placement::Unplannable;
    let has_failed = plan.passes.is_empty() && (plan.metrics.is_empty() || plan.metrics.iter().any(is_left_out));
    let views = Views {
        message: &plan,
        document: || inspection::of_plan(&plan, args.output.verbose),
        pictured: &plan,
        to_run: &plan,
    };
    let planner = Planner { client: &client, source, device: args.request.target.device };
    // A program that reads JSON still gets each metric's reason.
    if !has_failed || format == Format::Json {
        args.output.write(&planner, format, views).await?;
    }
    if has_failed {
        let problem = format!("none of this can be counted on {}; `rocpmc metrics` lists what can", plan.arch);
        return Err(Failure::BadRequest(problem));
    }
    Ok(ExitCode::SUCCESS)
}
