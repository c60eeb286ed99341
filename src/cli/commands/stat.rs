//! `rocpmc stat`

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::{Duration, Instant, SystemTime};

use rocpmc_core::files;

use crate::api::v1;
use crate::cli::child::{ChildArgs, Signals};
use crate::cli::failure::{Failure, Outcome};
use crate::cli::output::{self, Format};
use crate::cli::render::{Document, values};
use crate::cli::source::SourceArgs;
use crate::cli::watch_args::{WatchArgs, Watching};

/// Counting goes on for up to this long after the command ends.
const INTERVAL: Duration = Duration::from_millis(50);
/// How long to wait for the samples that cover the command's end.
const LAST_SAMPLE_TIMEOUT: Duration = Duration::from_secs(10);
const SUFFIXES: &[(&[&str], Format)] = &[(&["txt"], Format::Table), (&["json"], Format::Json)];

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    watch: WatchArgs,
    /// What to write [default: by the suffix of -o, or else table]
    #[arg(long, value_enum)]
    format: Option<Format>,
    /// Write the summary to a .txt or .json file, apart from the command's own output
    #[arg(long, short, value_name = "FILE")]
    output: Option<PathBuf>,
    #[command(flatten)]
    child: ChildArgs,
}

type Latest = BTreeMap<u32, v1::WatchResponse>;

pub async fn run(args: Args, source: &SourceArgs) -> Outcome {
    let format = output::format_of(args.format, args.output.as_deref(), SUFFIXES)?;
    args.output.as_deref().map(files::check_writable).transpose()?;
    let mut watching =
        args.watch.start(source, INTERVAL, v1::WatchRequest { cumulative: true, ..Default::default() }).await?;
    let (started, mut latest, mut broken) = (Instant::now(), Latest::new(), None);
    let (mut signals, mut command) = (Signals::catch()?, args.child.command().into());
    let mut running = std::pin::pin!(signals.see_through(&mut command));
    // The command is the user's work, so it runs to its end whatever becomes of the samples.
    let status = loop {
        tokio::select! {
            status = &mut running => break status,
            failure = follow(&mut watching, &mut latest, None), if broken.is_none() => broken = failure.err(),
        }
    };
    let (seconds, ended) = (started.elapsed().as_secs_f64(), SystemTime::now());
    let status = match status {
        Ok(status) => status,
        Err(error) => return Ok(args.child.not_started(&error)),
    };
    let rest = tokio::time::timeout(LAST_SAMPLE_TIMEOUT, follow(&mut watching, &mut latest, Some(ended))).await;
    if broken.is_some() || !matches!(rest, Ok(Ok(()))) {
        output::warn(&["sampling broke off before the command ended; the summary covers only the time until then"]);
    }
    let command = args.child.words.iter().map(|word| word.to_string_lossy().into()).collect();
    let summary = v1::StatSummary { command, device_wide: true, seconds, samples: latest.into_values().collect() };
    let text = if format == Format::Json { output::json(&summary) } else { document(&summary).to_text(None) };
    match output::write(args.output.as_deref(), &text) {
        Ok(()) | Err(Failure::ClosedPipe) => Ok(status.into()),
        Err(failure) => Err(failure),
    }
}

/// Keeps each GPU's latest sample, until all reach `end`.
async fn follow(watching: &mut Watching, latest: &mut Latest, end: Option<SystemTime>) -> Result<(), Failure> {
    let reaches_end = |sample: &v1::WatchResponse, gpus| {
        sample.agent_count as usize == gpus && end.is_some_and(|end| values::system_time(sample.end_time) >= end)
    };
    while latest.is_empty() || !latest.values().all(|sample| reaches_end(sample, latest.len())) {
        let sample = watching.next().await?;
        latest.insert(sample.agent, sample);
    }
    Ok(())
}

fn document(summary: &v1::StatSummary) -> Document {
    let mut document = Document::default();
    document.text(format!(
        "Device-wide counters while `{}` ran. They include whatever else was on these GPUs.",
        output::shell_command(summary.command.iter().map(String::as_str))
    ));
    for sample in &summary.samples {
        let sampled = sample.values.first().map_or(0.0, |value| value.enabled_seconds);
        document.heading(format!("{}, sampled for {sampled:.3} of {:.3} s", values::gpu_title(sample), sample.seconds));
        let row = |value: &v1::Value| {
            [values::cell(value), value.name.clone(), format!("{:.0}%", 100.0 * value.coverage), value.reason.clone()]
        };
        document.table(&["Value", "Name", "Counted", ""], sample.values.iter().map(row));
    }
    document.heading(format!("{:.3} s elapsed. {}.", summary.seconds, values::MARKS));
    document
}
