//! `rocpmc watch`

use std::collections::{HashMap, HashSet};
use std::process::ExitCode;
use std::time::Duration;

use clap::ValueEnum;
use rocpmc_core::catalog::{INSTANCE, XCC};

use crate::api::{self, v1};
use crate::cli::child::Signals;
use crate::cli::failure::{Failure, Outcome};
use crate::cli::output;
use crate::cli::render::{self, printable, values};
use crate::cli::source::{SourceArgs, duration};
use crate::cli::watch_args::{WatchArgs, Watching};

/// With more values than this, each gets a line of its own.
const MAX_COLUMNS: usize = 10;
const MIN_COLUMN_WIDTH: usize = values::WIDEST_ESTIMATE;
const CSV_HEADER: [&str; 16] = [
    "end_time", "seconds", "sequence", "agent", "uuid", "mock", "name", "position", "value", "unit", "status",
    "coverage", "lost", "error", "at_least", "at_most",
];

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    watch: WatchArgs,
    /// The length of a sample
    #[arg(long, value_name = "TIME", default_value = "1s", value_parser = duration)]
    interval: Duration,
    /// Stop after this many samples of each GPU
    #[arg(long, short = 'n', value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    count: Option<u32>,
    /// Also give a value for each of these
    #[arg(long, value_enum, value_name = "UNIT")]
    by: Option<By>,
    /// How to print
    #[arg(long, value_enum, default_value_t)]
    format: Format,
}

#[derive(Clone, Copy, ValueEnum)]
enum By {
    Xcc,
    /// Shader engine
    Se,
    /// L2 channel, or any other instance of a block
    #[value(alias = "instance")]
    Channel,
}

#[derive(Clone, Copy, Default, PartialEq, Eq, ValueEnum)]
enum Format {
    #[default]
    Table,
    /// A line per sample
    #[value(alias = "jsonl")]
    Json,
    Csv,
}

pub async fn run(args: Args, source: &SourceArgs) -> Outcome {
    let all = [XCC, "DIMENSION_SHADER_ENGINE", "DIMENSION_SHADER_ARRAY", "DIMENSION_WGP", INSTANCE];
    let dimensions =
        all[..args.by.map_or(0, |by| [1, 2, all.len()][by as usize])].iter().map(ToString::to_string).collect();
    let watching =
        args.watch.start(source, args.interval, v1::WatchRequest { dimensions, ..Default::default() }).await?;
    let mut signals = Signals::catch()?;
    tokio::select! {
        printed = print_all(watching, args.format, args.count) => printed.map(|()| ExitCode::SUCCESS),
        _ = signals.next() => Ok(ExitCode::SUCCESS),
    }
}

async fn print_all(mut watching: Watching, format: Format, wanted: Option<u32>) -> Result<(), Failure> {
    if format == Format::Csv {
        output::print(&render::csv([CSV_HEADER]))?;
    }
    let (mut table, mut told, mut counts) = (Table::default(), HashSet::new(), HashMap::new());
    loop {
        let sample = watching.next().await?;
        let count: &mut u32 = counts.entry(sample.agent).or_default();
        *count += 1;
        if wanted.is_none_or(|wanted| *count <= wanted) {
            explain(&sample, &mut told);
            let text = text(&sample, format, &mut table);
            // A reader that has stalled must not keep a signal from being heard.
            tokio::task::spawn_blocking(move || output::print(&text)).await.map_err(Failure::environment)??;
        }
        if counts.len() == sample.agent_count as usize
            && wanted.is_some_and(|wanted| counts.values().all(|count| *count >= wanted))
        {
            return Ok(());
        }
    }
}

/// Gives each reason for a missing or incomplete value once.
fn explain(sample: &v1::WatchResponse, told: &mut HashSet<(bool, String)>) {
    if sample.lost > 0 {
        output::warn(&[format!(
            "{} lost, because the output was not read in time",
            render::count(sample.lost as usize, "sample")
        )]);
    }
    for value in
        sample.values.iter().filter(|value| !value.reason.is_empty() && value.status() != v1::Status::Undefined)
    {
        let has_value = value.value.is_some();
        if !told.insert((has_value, value.reason.clone())) {
            continue;
        }
        let what = match (has_value, sample.gap.is_empty()) {
            (true, _) if value.at_least || value.at_most => format!("{} is only a bound", value.name),
            (true, _) => format!("{} covers only a part of the interval", value.name),
            (false, true) => format!("{} is missing ({})", value.name, values::status_word(value.status())),
            (false, false) => format!("every value is missing ({})", values::status_word(value.status())),
        };
        output::warn(&[format!("GPU {}: {what}: {}", sample.agent, value.reason)]);
    }
}

fn text(sample: &v1::WatchResponse, format: Format, table: &mut Table) -> String {
    match format {
        Format::Table => table.lines(sample).iter().map(|line| format!("{}\n", printable(line.trim_end()))).collect(),
        Format::Json => format!("{}\n", api::to_json(sample)),
        Format::Csv => render::csv(sample.values.iter().flat_map(|value| csv_rows(sample, value))),
    }
}

fn csv_rows(sample: &v1::WatchResponse, value: &v1::Value) -> Vec<[String; CSV_HEADER.len()]> {
    let row = |position: String, number: Option<f64>, error: Option<f64>| {
        let status = if number.is_none() && value.value.is_some() { v1::Status::Undefined } else { value.status() };
        [
            humantime::format_rfc3339_millis(values::system_time(sample.end_time)).to_string(),
            sample.seconds.to_string(),
            sample.sequence.to_string(),
            sample.agent.to_string(),
            sample.uuid.clone(),
            sample.mock.to_string(),
            value.name.clone(),
            position,
            render::joined(number, ""),
            value.unit.clone(),
            values::status_word(status).replace(' ', "_"),
            value.coverage.to_string(),
            sample.lost.to_string(),
            render::joined(error, ""),
            value.at_least.to_string(),
            value.at_most.to_string(),
        ]
    };
    [row(String::new(), value.value, value.error)]
        .into_iter()
        .chain(value.parts.iter().map(|part| row(values::position(part), part.value, part.error)))
        .collect()
}

/// Prints its header again whenever the columns change, as they do between unlike GPUs.
#[derive(Default)]
struct Table {
    header: String,
}

impl Table {
    fn lines(&mut self, sample: &v1::WatchResponse) -> Vec<String> {
        let time = humantime::format_rfc3339_millis(values::system_time(sample.end_time)).to_string();
        let gpu = if sample.mock { format!("mock{}", sample.agent) } else { sample.agent.to_string() };
        let (start, header_start) =
            (format!("{} {gpu:>6}", &time[11..23]), format!("{:12} {:>6}", "Time (UTC)", "GPU"));
        let (header, rows) =
            if sample.values.len() <= MAX_COLUMNS && sample.values.iter().all(|value| value.parts.is_empty()) {
                let cells = |text: &dyn Fn(&v1::Value) -> String| {
                    render::joined(
                        sample
                            .values
                            .iter()
                            .map(|value| format!("{:>1$}", text(value), value.name.len().max(MIN_COLUMN_WIDTH))),
                        "  ",
                    )
                };
                (cells(&|value| value.name.clone()), vec![cells(&values::cell)])
            } else {
                let row = |value: &str, name: &str| format!("{value:>MIN_COLUMN_WIDTH$}  {name}");
                let part = |value: &v1::Value, part: &v1::Part| {
                    let status = if part.value.is_some() { value.status } else { v1::Status::Undefined.into() };
                    let cell = values::cell(&v1::Value {
                        value: part.value,
                        error: part.error,
                        status,
                        at_least: value.at_least,
                        at_most: value.at_most,
                        unit: value.unit.clone(),
                        ..Default::default()
                    });
                    row(&cell, &format!("{} {}", value.name, values::position(part)))
                };
                let rows = sample.values.iter().flat_map(|value| {
                    [row(&values::cell(value), &value.name)]
                        .into_iter()
                        .chain(value.parts.iter().map(move |one| part(value, one)))
                });
                (row("Value", "Name"), rows.collect())
            };
        let legend = self.header.is_empty().then(|| format!("Device-wide values. {}.", values::MARKS));
        let new_header = (std::mem::replace(&mut self.header, header) != self.header)
            .then(|| format!("{header_start}  {}", self.header));
        legend.into_iter().chain(new_header).chain(rows.iter().map(|row| format!("{start}  {row}"))).collect()
    }
}
