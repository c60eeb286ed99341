//! The options that say what to sample, which `watch`, `top` and `stat` share.

use std::collections::BTreeMap;
use std::time::Duration;

use tokio::time::{Instant, timeout, timeout_at};
use tonic::Streaming;

use super::failure::Failure;
use super::output;
use super::selection_args::{self, SelectionArgs};
use super::source::{Client, SourceArgs};
use crate::api::v1;

/// A client that was itself stopped for a while needs this long to read what has come meanwhile.
const LAST_LOOK: Duration = Duration::from_millis(100);

#[derive(clap::Args)]
pub struct WatchArgs {
    /// Counters, and metrics by id [default: the overview set and gpu_clock]
    #[arg(value_name = "NAME")]
    names: Vec<String>,
    #[command(flatten)]
    selection: SelectionArgs,
    /// Only these GPUs
    #[arg(long = "device", value_name = "N", value_delimiter = ',')]
    devices: Vec<u32>,
}

/// Samples come for as long as this lives.
pub struct Watching {
    samples: Streaming<v1::WatchResponse>,
    /// How long a daemon may take to give the next sample, and when that is over if one is awaited.
    patience: Option<Duration>,
    deadline: Option<Instant>,
    pub client: Client,
}

impl WatchArgs {
    /// `request` has the options that the commands do not share.
    pub async fn start(
        &self,
        source: &SourceArgs,
        interval: Duration,
        request: v1::WatchRequest,
    ) -> Result<Watching, Failure> {
        let (client, library) = (source.connect_to_sample().await?, source.library()?);
        let (counters, selection) = self.selection.with_names(&self.names, &library);
        let mut definitions_by_arch = BTreeMap::new();
        if client.is_daemon && !selection.is_empty() {
            let agents = client.counters().list_agents(v1::ListAgentsRequest::default()).await?.into_inner().agents;
            for agent in agents.into_iter().filter(|agent| agent.unsupported.is_empty()) {
                let is_watched = self.devices.is_empty() || self.devices.contains(&agent.index);
                let is_new = !definitions_by_arch.contains_key(&agent.arch);
                if is_watched && is_new && selection_args::has_own_files(source, &library, &agent.arch) {
                    let metrics = selection_args::take_definitions(&mut selection.clone(), &library, &agent.arch)?;
                    definitions_by_arch.insert(agent.arch, v1::MetricDefinitions { metrics });
                }
            }
        }
        let request = v1::WatchRequest {
            counters,
            metrics: selection.metrics,
            sets: selection.sets,
            blocks: selection.blocks,
            definitions_by_arch,
            devices: self.devices.clone(),
            interval_seconds: interval.as_secs_f64(),
            ..request
        };
        // A sample ends with a rotation, which may be up to half an interval late.
        let patience = if client.is_daemon { Some(interval.mul_f64(1.5) + source.timeout) } else { None };
        Ok(Watching { patience, ..Watching::start(client, request).await? })
    }
}

impl Watching {
    pub async fn start(client: Client, request: v1::WatchRequest) -> Result<Self, Failure> {
        let warns_of_all = request.devices.is_empty();
        let samples = client.collector().watch(request).await?.into_inner();
        if warns_of_all {
            output::warn(&client.counters().list_agents(v1::ListAgentsRequest::default()).await?.into_inner().warnings);
        }
        Ok(Self { samples, patience: None, deadline: None, client })
    }

    pub async fn next(&mut self) -> Result<v1::WatchResponse, Failure> {
        let sample =
            self.message_in_time().await?.ok_or_else(|| Failure::environment("the daemon ended the stream"))?;
        output::warn(&sample.warnings);
        Ok(sample)
    }

    /// The deadline outlasts a call that is cancelled, as `top` does at every key.
    async fn message_in_time(&mut self) -> Result<Option<v1::WatchResponse>, Failure> {
        let Some(patience) = self.patience else { return Ok(self.samples.message().await?) };
        let deadline = *self.deadline.get_or_insert_with(|| Instant::now() + patience);
        let mut message = timeout_at(deadline, self.samples.message()).await;
        if message.is_err() {
            message = timeout(LAST_LOOK, self.samples.message()).await;
        }
        let Ok(message) = message else {
            return Err(Failure::Environment(format!(
                "the daemon did not answer: no sample came for {patience:.1?}; see whether it runs, or raise --timeout"
            )));
        };
        self.deadline = None;
        Ok(message?)
    }
}
