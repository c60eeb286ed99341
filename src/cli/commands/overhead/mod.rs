//! `rocpmc overhead`

mod slowdown;

use std::collections::BTreeSet;
use std::io::{self, Read, Seek};
use std::process::{ExitCode, Stdio};
use std::time::{Duration, Instant};

use regex::Regex;
use slowdown::{Pair, Slowdown};

use crate::api::v1;
use crate::cli::child::{ChildArgs, Signals};
use crate::cli::failure::{Failure, Outcome};
use crate::cli::output::{self, Format, FormatArgs};
use crate::cli::source::{Client, SourceArgs, duration};
use crate::cli::watch_args::Watching;

/// A worker has started, or has stopped its counters and ended, within this time.
const WORKER_TIMEOUT: Duration = Duration::from_secs(30);
const POLL_INTERVAL: Duration = Duration::from_millis(50);
const OTHER_SAMPLER: &str = "something else samples this host's GPUs, so no run would be without sampling; \
    see `rocpmc status`, and take [monitor] out of the daemon's configuration while you measure";

#[derive(clap::Args)]
pub struct Args {
    /// How often to run the command with sampling, and as often without
    #[arg(long, value_name = "N", default_value_t = 6, value_parser = clap::value_parser!(u32).range(2..=1000))]
    pairs: u32,
    /// Compare the throughput that the command prints, which is the first group of the last match, and not its run time
    #[arg(long, value_name = "REGEX", value_parser = pattern_with_group)]
    throughput: Option<Regex>,
    /// The sets of metrics to sample
    #[arg(long = "set", value_name = "SET", value_delimiter = ',', default_value = "monitor")]
    sets: Vec<String>,
    /// The time between samples
    #[arg(long, value_name = "TIME", default_value = "1s", value_parser = duration)]
    interval: Duration,
    /// Only these GPUs
    #[arg(long = "device", value_name = "N", value_delimiter = ',')]
    devices: Vec<u32>,
    #[command(flatten)]
    output: FormatArgs,
    #[command(flatten)]
    child: ChildArgs,
}

fn pattern_with_group(text: &str) -> Result<Regex, String> {
    let pattern = Regex::new(text).map_err(|error| error.to_string())?;
    if pattern.captures_len() < 2 {
        return Err("put the number in parentheses, as in '([0-9.]+) tokens/s'".into());
    }
    Ok(pattern)
}

/// Why the runs ended early.
enum Stop {
    Failed(Failure),
    /// The command failed, or a signal came.
    Status(ExitCode),
}

impl<E: Into<Failure>> From<E> for Stop {
    fn from(error: E) -> Self {
        Self::Failed(error.into())
    }
}

pub async fn run(args: Args, source: &SourceArgs) -> Outcome {
    let client = source.connect_to_sample().await?;
    let mut bench = Bench { args: &args, source, client, signals: Signals::catch()? };
    let slowdown = match bench.measure().await {
        Ok(slowdown) => slowdown,
        Err(Stop::Failed(failure)) => return Err(failure),
        Err(Stop::Status(status)) => return Ok(status),
    };
    output::print(&match args.output.format {
        Format::Table => slowdown.document().to_terminal(),
        Format::Json => format!("{:#}\n", serde_json::json!(slowdown)),
    })?;
    Ok(ExitCode::SUCCESS)
}

struct Bench<'a> {
    args: &'a Args,
    source: &'a SourceArgs,
    /// This client only asks for the status. Each sampled run has its own.
    client: Client,
    signals: Signals,
}

impl Bench<'_> {
    async fn measure(&mut self) -> Result<Slowdown, Stop> {
        let status = status(&self.client).await?;
        if !status.gpus.is_empty() {
            return Err(Failure::environment(OTHER_SAMPLER).into());
        }
        output::tell(format_args!("A first run fills the caches, and is not counted."));
        self.run_sampled().await?;
        let mut pairs = Vec::new();
        for number in 1..=self.args.pairs {
            output::tell(format_args!("Pair {number} of {}", self.args.pairs));
            // The order alternates, so that a drift, such as that of a GPU that warms up, favours neither side.
            pairs.push(if number % 2 == 1 {
                Pair { plain: self.run_plain().await?, sampled: self.run_sampled().await? }
            } else {
                Pair { sampled: self.run_sampled().await?, plain: self.run_plain().await? }
            });
        }
        Ok(Slowdown::of(pairs, self.args.throughput.is_some(), status.mock))
    }

    async fn run_plain(&mut self) -> Result<f64, Stop> {
        let quiet = self.signals.unless_interrupted(status_without_worker(&self.client)).await;
        let before = quiet.map_err(|status| Stop::Status(status.into()))??;
        let figure = self.run_command().await?;
        if status(&self.client).await?.worker_starts != before.worker_starts {
            return Err(Failure::environment(OTHER_SAMPLER).into());
        }
        Ok(figure)
    }

    async fn run_sampled(&mut self) -> Result<f64, Stop> {
        let started = self.signals.unless_interrupted(start_sampling(self.args, self.source)).await;
        let mut watching = started.map_err(|status| Stop::Status(status.into()))??;
        let mut running = std::pin::pin!(self.run_command());
        let mut broken = None;
        // The command is the user's work, so it runs to its end whatever becomes of the samples.
        let figure = loop {
            tokio::select! {
                figure = &mut running => break figure?,
                sample = watching.next(), if broken.is_none() => {
                    broken = sample.map_or_else(Some, |sample| gap_in(&sample));
                }
            }
        };
        broken.map_or(Ok(figure), |failure| Err(failure.into()))
    }

    /// Returns the command's seconds, or the throughput that it prints.
    async fn run_command(&mut self) -> Result<f64, Stop> {
        let mut printed = tempfile::tempfile().map_err(Failure::environment)?;
        let mut command = self.args.child.command();
        command.stdin(Stdio::null());
        match self.args.throughput {
            Some(_) => command.stdout(printed.try_clone().map_err(Failure::environment)?),
            None => command.stdout(io::stderr()),
        };
        let started = Instant::now();
        let status = self.signals.see_through(&mut command.into()).await;
        let seconds = started.elapsed().as_secs_f64();
        let status = status.map_err(|error| Stop::Status(self.args.child.not_started(&error)))?;
        let mut bytes = Vec::new();
        printed.rewind().and_then(|()| printed.read_to_end(&mut bytes)).map_err(Failure::environment)?;
        io::copy(&mut bytes.as_slice(), &mut io::stderr()).ok();
        if status != 0 {
            output::tell(format_args!("error: the command ended with status {status}, so nothing is compared"));
            return Err(Stop::Status(status.into()));
        }
        match &self.args.throughput {
            Some(pattern) => Ok(throughput(pattern, &String::from_utf8_lossy(&bytes))?),
            None => Ok(seconds),
        }
    }
}

fn throughput(pattern: &Regex, printed: &str) -> Result<f64, Failure> {
    let found = pattern.captures_iter(printed).last().and_then(|groups| groups.get(1));
    let text =
        found.ok_or_else(|| Failure::bad_request("--throughput matches nothing on the command's standard output"))?;
    let number = text.as_str().parse().ok().filter(|number: &f64| number.is_finite() && *number > 0.0);
    number.ok_or_else(|| {
        Failure::BadRequest(format!("--throughput matched {:?}, which is no number above zero", text.as_str()))
    })
}

async fn status(client: &Client) -> Result<v1::GetStatusResponse, Failure> {
    Ok(client.collector().get_status(v1::GetStatusRequest {}).await?.into_inner())
}

/// Waits for the last run's worker to end, since even its idle queues may slow a program.
async fn status_without_worker(client: &Client) -> Result<v1::GetStatusResponse, Failure> {
    let deadline = Instant::now() + WORKER_TIMEOUT;
    while Instant::now() < deadline {
        let status = status(client).await?;
        if status.gpus.is_empty() && status.worker.is_none() {
            return Ok(status);
        }
        tokio::time::sleep(POLL_INTERVAL).await;
    }
    Err(Failure::environment(OTHER_SAMPLER))
}

/// Returns once every GPU counts, so that the worker's start falls into no run.
async fn start_sampling(args: &Args, source: &SourceArgs) -> Result<Watching, Failure> {
    let request = v1::WatchRequest {
        sets: args.sets.clone(),
        devices: args.devices.clone(),
        interval_seconds: args.interval.as_secs_f64(),
        ..Default::default()
    };
    let mut watching = Watching::start(source.connect_to_sample().await?, request).await?;
    let (deadline, mut counting) = (Instant::now() + WORKER_TIMEOUT, BTreeSet::new());
    loop {
        let sample = watching.next().await?;
        match gap_in(&sample) {
            Some(failure) if Instant::now() > deadline => return Err(failure),
            Some(_) => counting.remove(&sample.agent),
            None => counting.insert(sample.agent),
        };
        if counting.len() == sample.agent_count as usize {
            return Ok(watching);
        }
    }
}

/// A run in which a GPU was left alone would make sampling seem cheaper than it is.
fn gap_in(sample: &v1::WatchResponse) -> Option<Failure> {
    let v1::WatchResponse { agent, gap, .. } = sample;
    (!gap.is_empty())
        .then(|| Failure::Environment(format!("GPU {agent} was not sampled throughout, so nothing is compared: {gap}")))
}
