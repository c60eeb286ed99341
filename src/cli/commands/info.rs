//! `rocpmc info`

use std::process::ExitCode;

use crate::api::v1;
use crate::cli::advice;
use crate::cli::failure::{Failure, Outcome};
use crate::cli::output::FormatArgs;
use crate::cli::render::{self, Document, joined};
use crate::cli::selection_args::typed_names;
use crate::cli::source::SourceArgs;

#[derive(clap::Args)]
pub struct Args {
    /// The counters to explain
    #[arg(value_name = "NAME", required_unless_present = "pmc")]
    names: Vec<String>,
    /// The GPU to ask about
    #[arg(long, short, value_name = "N")]
    device: Option<u32>,
    /// rocprofv3-avail needs this before the names. Here it changes nothing.
    #[arg(long, hide = true)]
    pmc: bool,
    #[command(flatten)]
    output: FormatArgs,
}

pub async fn run(args: Args, source: &SourceArgs) -> Outcome {
    let names = typed_names(&args.names);
    if names.is_empty() {
        return Err(Failure::bad_request("name the counters to explain; `rocpmc list` describes them all"));
    }
    let request =
        v1::GetCounterRequest { arch: source.arch(), rocm_version: source.rocm_version(), device: args.device, names };
    let response = source.connect().await?.counters().get_counter(request).await?.into_inner();
    advice::warn(&response.coded_warnings);
    args.output.print(&response, document)?;
    Ok(ExitCode::SUCCESS)
}

fn document(response: &v1::GetCounterResponse) -> Document {
    let mut document = Document::default();
    for details in &response.counters {
        let counter = details.counter.clone().unwrap_or_default();
        let event = |event: &v1::Event| match event.event {
            Some(number) => format!("{} ({} event {number})", event.name, event.block),
            None => format!("{} ({})", event.name, event.block),
        };
        let registers = details
            .registers
            .iter()
            .map(|load| format!("{} of the {} that {} has per pass", load.used, load.limit, load.block));
        let facts = [
            ("Description", render::flowed(&counter.description)),
            ("Block", counter.block.clone()),
            ("Expression", counter.expression.clone()),
            ("Dimensions", render::dimensions(&counter)),
            ("Events", joined(details.events.iter().map(event), ", ")),
            ("Registers", joined(registers, "; ")),
            ("Architectures", details.architectures.join(" ")),
            (
                "Definition",
                if counter.extra { "The stock SDK lacks this name; plans come with its definition." } else { "" }
                    .into(),
            ),
            ("Unusable", details.unusable.clone()),
            ("Known defect", details.known_defect.clone()),
        ];
        document.heading(format!("{} on {}", counter.name, render::arch_label(&response.arch, response.mock)));
        let known = facts.into_iter().filter(|(_, fact)| !fact.is_empty()).map(|(label, fact)| [label.into(), fact]);
        document.table(&["Symbol", &counter.symbol], known);
    }
    document
}
