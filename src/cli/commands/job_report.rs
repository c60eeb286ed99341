//! `rocpmc job report`

use std::path::PathBuf;
use std::process::ExitCode;

use crate::api::v1;
use crate::cli::failure::{Failure, NO, Outcome};
use crate::cli::node_args::{self, Node, NodeArgs};
use crate::cli::output;
use crate::cli::render::{cluster_job, job, joined};
use crate::cli::source::SourceArgs;
use crate::cluster::job_choice::{JobChoice, LabelPattern};
use crate::cluster::{export, job_report};

#[derive(clap::Args)]
pub struct Args {
    /// The scheduler's id for the job, or an array task's, such as 81234_7
    #[arg(required_unless_present_any = ["from", "labels"])]
    id: Option<String>,
    /// Join all the jobs that have this label, such as 'pod=train-*'. If it is repeated, they must have each
    #[arg(long = "label", value_name = "NAME=VALUE", value_parser = label_pattern, conflicts_with = "id")]
    labels: Vec<LabelPattern>,
    /// Ask no daemon, but read what `job export` wrote: files, or folders of them
    #[arg(long, value_name = "PATH", num_args = 1.., conflicts_with = "nodes")]
    from: Vec<PathBuf>,
    /// If the job was started more than once, go back N runs from the latest
    #[arg(long, value_name = "N", default_value_t = 0, conflicts_with_all = ["from", "labels"])]
    earlier: u32,
    #[command(flatten)]
    nodes: NodeArgs,
    /// How to print
    #[arg(long, value_enum, default_value = "table")]
    format: Format,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    Table,
    /// Only the opening lines, as for a mail
    Summary,
    Json,
    Csv,
}

pub fn label(text: &str) -> Result<(String, String), &'static str> {
    let (name, value) = text.split_once('=').ok_or("write NAME=VALUE")?;
    Ok((name.into(), value.into()))
}

fn label_pattern(text: &str) -> Result<LabelPattern, &'static str> {
    let (name, value) = label(text)?;
    LabelPattern::new(name, value).map_err(|_| "the pattern is too long")
}

/// The answer is no if a node is missing from the report, and a failure if all are.
pub async fn run(args: Args, source: &SourceArgs) -> Outcome {
    let choice = match args.id {
        Some(id) => Some(JobChoice::Id { id, earlier: args.earlier }),
        None if args.labels.is_empty() => None,
        None => Some(JobChoice::Labels(args.labels)),
    };
    let mut is_one_job_of_one_daemon = false;
    let parts = match (&choice, args.nodes.several(source)?) {
        (Some(choice), Some(nodes)) if args.from.is_empty() => parts_of_nodes(nodes, choice, source).await?,
        (Some(choice), None) if args.from.is_empty() => {
            is_one_job_of_one_daemon = matches!(choice, JobChoice::Id { .. });
            let name = source.server().map_or("localhost".into(), ToString::to_string);
            parts_of(&name, choice.ask(source.require_daemon().await?.collector()).await?)
        }
        _ if source.server().is_some() => {
            return Err(Failure::bad_request("--from asks no daemon, so it takes no --server"));
        }
        _ => export::parts(&args.from, choice.as_ref()).map_err(Failure::bad_request)?,
    };
    let Some(first) = parts.iter().find_map(|part| part.job.as_ref()) else {
        return Err(Failure::BadRequest(match choice {
            _ if !parts.is_empty() => problems(&parts),
            Some(choice) => format!("no job there matches {choice}"),
            None => "no file there is one that `rocpmc job export` wrote".into(),
        }));
    };
    let id = choice.map_or_else(|| first.id.clone(), |choice| choice.to_string());
    let mut report = job_report::merge(id, parts, &source.library()?);
    output::print(&match args.format {
        Format::Table => job::report(&report, true).to_terminal(),
        Format::Summary => job::report(&report, false).to_terminal(),
        Format::Csv => cluster_job::csv(&report),
        Format::Json if is_one_job_of_one_daemon => {
            output::json(&v1::NodeJobReport { job: report.nodes[0].job.take(), overview: report.overview.take() })
        }
        Format::Json => output::json(&report),
    })?;
    Ok(if report.complete { ExitCode::SUCCESS } else { NO.into() })
}

fn parts_of(node: &str, jobs: Vec<v1::JobReport>) -> Vec<v1::NodeAnswer> {
    jobs.into_iter().map(|job| v1::NodeAnswer { name: node.into(), job: Some(job), problem: String::new() }).collect()
}

fn problems(parts: &[v1::NodeAnswer]) -> String {
    joined(parts.iter().map(|part| format!("{}: {}", part.name, part.problem)), "\n")
}

async fn parts_of_nodes(
    nodes: Vec<Node>,
    choice: &JobChoice,
    source: &SourceArgs,
) -> Result<Vec<v1::NodeAnswer>, Failure> {
    let answers = node_args::job_reports(&nodes, choice, source).await?;
    let has_any_failed = answers.iter().any(|answer| matches!(answer, Err(Failure::Environment(_))));
    let mut parts = Vec::new();
    for (Node { name, .. }, answer) in nodes.into_iter().zip(answers) {
        match answer {
            Ok(jobs) => parts.extend(parts_of(&name, jobs)),
            Err(failure) => parts.push(v1::NodeAnswer { name, job: None, problem: failure.to_string() }),
        }
    }
    if has_any_failed && parts.iter().all(|part| part.job.is_none()) {
        return Err(Failure::Environment(problems(&parts)));
    }
    Ok(parts)
}
