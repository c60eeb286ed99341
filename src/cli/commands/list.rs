//! `rocpmc list`

use std::process::ExitCode;

use crate::api::v1;
use crate::cli::failure::Outcome;
use crate::cli::output::{self, FormatArgs};
use crate::cli::render::{self, Document};
use crate::cli::source::SourceArgs;

#[derive(clap::Args)]
pub struct Args {
    /// Part of a name, or a whole name with * and ?, in any letter case
    pattern: Option<String>,
    /// Only this GPU
    #[arg(long, value_name = "N")]
    device: Option<u32>,
    /// Also list the names that the stock SDK lacks, such as NAME_ACCUM
    #[arg(long)]
    extra: bool,
    #[command(flatten)]
    output: FormatArgs,
}

pub async fn run(args: Args, source: &SourceArgs) -> Outcome {
    let request = v1::ListCountersRequest {
        arch: source.arch(),
        device: args.device,
        pattern: args.pattern.unwrap_or_default(),
        extra: args.extra,
    };
    let response = source.connect().await?.counters().list_counters(request).await?.into_inner();
    output::warn(&response.warnings);
    args.output.print(&response, document)?;
    Ok(ExitCode::SUCCESS)
}

fn document(response: &v1::ListCountersResponse) -> Document {
    let mut document = Document::default();
    for (title, agent) in render::kinds(&response.agents) {
        document.heading(format!("{title}: {}", render::count(agent.counters.len(), "counter")));
        // The basic counters of a block all have its dimensions.
        for counters in by_block(&agent.counters) {
            let first = counters[0];
            if first.block.is_empty() {
                let meaning = |counter: &v1::Counter| {
                    format!(
                        "{} = {} {}",
                        render::flowed(&counter.description),
                        counter.expression,
                        render::dimensions(counter)
                    )
                };
                document.heading("Derived");
                document.table(
                    &["Symbol", "Description and expression"],
                    counters.iter().map(|counter| [counter.symbol.clone(), meaning(counter).trim().into()]),
                );
            } else {
                document.heading(format!("Block {} {}", first.block, render::dimensions(first)).trim_end());
                let row = |counter: &&v1::Counter| {
                    [counter.symbol.clone(), render::joined(counter.event, ""), render::flowed(&counter.description)]
                };
                document.table(&["Symbol", "Event", "Description"], counters.iter().map(row));
            }
        }
    }
    document
}

/// The derived counters come last.
fn by_block(counters: &[v1::Counter]) -> impl Iterator<Item = Vec<&v1::Counter>> {
    let mut blocks: std::collections::BTreeMap<_, Vec<_>> = Default::default();
    counters
        .iter()
        .for_each(|counter| blocks.entry((counter.block.is_empty(), &counter.block)).or_default().push(counter));
    blocks.into_values()
}
