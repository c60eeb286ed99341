//! `rocpmc list`

use std::collections::BTreeMap;
use std::process::ExitCode;

use serde_json::Value;

use crate::api::{self, v1};
use crate::cli::advice;
use crate::cli::failure::{Failure, Outcome};
use crate::cli::output::{self, Format, FormatArgs};
use crate::cli::render::{self, Document};
use crate::cli::source::SourceArgs;

#[derive(clap::Args)]
pub struct Args {
    /// Part of a name, a whole name with * and ?, or words to find in names and descriptions
    pattern: Vec<String>,
    /// Only this GPU
    #[arg(long, short, value_name = "N")]
    device: Option<u32>,
    /// Also list the names that the stock SDK lacks, such as NAME_ACCUM
    #[arg(long)]
    extra: bool,
    /// rocprofv3-avail needs this to list counters. Here it changes nothing.
    #[arg(long, hide = true)]
    pmc: bool,
    /// rocprofv3-avail lists GPUs with this.
    #[arg(long, hide = true)]
    agent: bool,
    #[command(flatten)]
    output: FormatArgs,
}

pub async fn run(args: Args, source: &SourceArgs) -> Outcome {
    if args.agent {
        return Err(Failure::bad_request("`list` shows counters; `rocpmc agents` shows the GPUs"));
    }
    let request = v1::ListCountersRequest {
        arch: source.arch(),
        rocm_version: source.rocm_version(),
        device: args.device,
        pattern: args.pattern.join(" "),
        extra: args.extra,
        search_descriptions: true,
        share_counters: true,
    };
    let response = source.connect().await?.counters().list_counters(request).await?.into_inner();
    advice::warn(&response.coded_warnings);
    if let Some(hint) = &response.hint {
        output::tell(hint);
    }
    match args.output.format {
        Format::Table => output::print(&document(&response).to_terminal())?,
        Format::Json => print_json(&response)?,
    }
    Ok(ExitCode::SUCCESS)
}

/// `agent` as it would be had it not shared its counters with an earlier one.
fn with_counters(response: &v1::ListCountersResponse, agent: &v1::Agent) -> v1::Agent {
    let mut whole = v1::Agent { counters_of: None, ..agent.clone() };
    if let Some(owner) = response.agents.iter().find(|other| Some(other.index) == agent.counters_of) {
        whole.counters = owner.counters.clone();
        for counter in &mut whole.counters {
            counter.symbol = api::symbol(&counter.name, agent.index);
        }
    }
    whole
}

/// Prints one agent at a time, since the counters of hundreds would take gigabytes as one JSON value.
fn print_json(response: &v1::ListCountersResponse) -> Result<(), Failure> {
    let indented = |value: &Value, indent: &str| format!("{value:#}").replace('\n', &format!("\n{indent}"));
    output::print("{\n  \"agents\": [")?;
    for (position, agent) in response.agents.iter().enumerate() {
        let comma = if position == 0 { "" } else { "," };
        let json = api::to_json(&with_counters(response, agent));
        output::print(&format!("{comma}\n    {}", indented(&json, "    ")))?;
    }
    let end_of_agents = if response.agents.is_empty() { "]" } else { "\n  ]" };
    let warnings = indented(&response.warnings.clone().into(), "  ");
    let coded = indented(&response.coded_warnings.iter().map(api::to_json).collect(), "  ");
    output::print(&format!("{end_of_agents},\n  \"warnings\": {warnings},\n  \"coded_warnings\": {coded}\n}}\n"))
}

fn document(response: &v1::ListCountersResponse) -> Document {
    let mut document = Document::default();
    for (title, agent) in render::kinds(&response.agents) {
        let agent = with_counters(response, agent);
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
    let mut blocks: BTreeMap<_, Vec<_>> = Default::default();
    counters
        .iter()
        .for_each(|counter| blocks.entry((counter.block.is_empty(), &counter.block)).or_default().push(counter));
    blocks.into_values()
}
