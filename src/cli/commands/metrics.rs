//! `rocpmc metrics`

use std::process::ExitCode;

use rocpmc_core::metrics::{Per, unit_label};

use crate::api::v1;
use crate::cli::advice;
use crate::cli::failure::Outcome;
use crate::cli::output::{self, FormatArgs};
use crate::cli::render::{self, Document};
use crate::cli::selection_args::{self, SelectionArgs};
use crate::cli::source::SourceArgs;

#[derive(clap::Args)]
pub struct Args {
    /// Text to find in ids, names and descriptions: a part, or the whole with * and ?
    pattern: Option<String>,
    #[command(flatten)]
    selection: SelectionArgs,
    /// The GPU to ask about
    #[arg(long, value_name = "N")]
    device: Option<u32>,
    /// Show each metric's formulas
    #[arg(long, short)]
    verbose: bool,
    #[command(flatten)]
    output: FormatArgs,
}

pub async fn run(args: Args, source: &SourceArgs) -> Outcome {
    let SelectionArgs { sets, blocks } = args.selection;
    let lists_all = args.pattern.is_none() && sets.is_empty() && blocks.is_empty();
    let mut request = v1::ListMetricsRequest {
        arch: source.arch(),
        rocm_version: source.rocm_version(),
        device: args.device,
        pattern: args.pattern.unwrap_or_default(),
        sets,
        blocks,
    };
    let mut client = source.connect().await?;
    if let Some(arch) = selection_args::arch_of_own_files(&client, source, args.device).await? {
        request.arch.clone_from(&arch);
        client = SourceArgs { arch: Some(arch), ..source.clone() }.in_process()?;
    }
    let response = client.counters().list_metrics(request).await?.into_inner();
    advice::warn(&response.coded_warnings);
    if let Some(hint) = &response.hint {
        output::tell(hint);
    }
    args.output.print(&response, |response| document(response, args.verbose, lists_all))?;
    Ok(ExitCode::SUCCESS)
}

fn document(response: &v1::ListMetricsResponse, verbose: bool, with_sets: bool) -> Document {
    let mut document = Document::default();
    document.heading(format!(
        "{} on {}",
        render::count(response.metrics.len(), "metric"),
        render::arch_label(&response.arch, response.mock)
    ));
    for metrics in response.metrics.chunk_by(|a, b| a.table == b.table) {
        if !metrics[0].table.is_empty() {
            document.heading(&metrics[0].table);
        }
        let rows = metrics.iter().flat_map(|metric| {
            let fields = if verbose { &metric.fields[..] } else { &[] };
            let formulas = fields.iter().map(|field| {
                [
                    String::new(),
                    String::new(),
                    String::new(),
                    format!("{} = {}", field.label, render::flowed(&field.formula)),
                ]
            });
            std::iter::once([
                metric.id.clone(),
                metric.name.clone(),
                unit_label(&metric.unit, Per::Kernel),
                render::flowed(&metric.description),
            ])
            .chain(formulas)
        });
        document.table(&["Id", "Name", "Unit", "Description"], rows);
    }
    if with_sets {
        document.heading("Sets");
        let row = |set: &v1::MetricSet| [set.name.clone(), set.metrics.len().to_string(), set.description.clone()];
        document.table(&["Name", "Metrics", "Description"], response.sets.iter().map(row));
    }
    document
}
