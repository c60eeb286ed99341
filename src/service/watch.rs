//! Watch: a subscription whose samples wait in a short queue. A client that lets it fill loses samples, and is told.

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::Duration;

use indexmap::IndexSet;
use rocpmc_core::catalog::{Agent, DIMENSIONS};
use rocpmc_core::metrics::Selection;
use tokio::sync::{mpsc, oneshot};
use tokio_stream::StreamExt;
use tokio_stream::wrappers::ReceiverStream;

use super::call::Call;
use super::own_gpus::Permission;
use super::refusal::Refusal;
use super::{Collecting, Samples, Warning};
use crate::api::{self, EncodedSample, Reason, v1};
use crate::sampler::{CompiledWatches, Subscriber, Subscription, TooShort, WatchSpec};

const DEFAULT_INTERVAL: Duration = Duration::from_secs(1);
const MAX_INTERVAL: Duration = Duration::from_secs(86_400);
const QUEUED_PER_GPU: usize = 8;
const MAX_DIMENSIONS: usize = 16;

pub struct Starting {
    samples: Samples,
    subscription: Subscription,
    permission: Permission,
    ready: oneshot::Receiver<Result<Duration, TooShort>>,
}

pub fn subscribe(collecting: &Collecting, request: v1::WatchRequest, call: &Call) -> Result<Starting, Refusal> {
    let (permission, agents) = Permission::to_watch(collecting, &request.devices, call)?;
    let interval =
        Duration::try_from_secs_f64(request.interval_seconds).ok().filter(|interval| *interval <= MAX_INTERVAL);
    let interval =
        interval.ok_or_else(|| Refusal::invalid("interval_seconds", "the interval must be between 0 and a day"))?;
    if request.dimensions.len() > MAX_DIMENSIONS {
        return Err(Refusal::invalid("dimensions", format!("name at most {MAX_DIMENSIONS} dimensions")));
    }
    let permit = call.caller.share.stream()?;
    let mut wanted = WatchSpec {
        counters: request.counters,
        selection: Selection { blocks: request.blocks, sets: request.sets, metrics: request.metrics },
        definitions: request.metric_definitions.into_iter().map(Into::into).collect(),
        by_arch: (request.definitions_by_arch.into_iter())
            .map(|(arch, sent)| (arch, sent.metrics.into_iter().map(Into::into).collect()))
            .collect(),
        dimensions: request.dimensions,
        ..WatchSpec::default()
    };
    let own = Selection { metrics: collecting.host.take_metrics(&mut wanted.counters), ..Selection::default() };
    for (arch, sent) in &mut wanted.by_arch {
        let mut metrics = collecting.host.library().select_formulas(arch, &own)?.metrics;
        metrics.retain(|metric| sent.iter().all(|known| known.id != metric.id));
        sent.extend(metrics);
    }
    wanted.selection.metrics.extend(own.metrics);
    check_dimensions(&wanted.dimensions, &agents)?;
    let gpus = wanted.compile(&agents, &collecting.host.library())?;
    if let Some(idle) = request.devices.iter().find(|device| gpus.iter().all(|(agent, _)| agent.index != **device)) {
        return Err(Refusal::because(Reason::IdleGpu, "devices", format!("GPU {idle} can count none of this")));
    }

    let mut warnings = warnings(&gpus, !wanted.dimensions.is_empty());
    let (queue, queued) = mpsc::channel(QUEUED_PER_GPU * gpus.len());
    let (lost, agent_count) = (AtomicU32::new(0), gpus.len() as u32);
    let sink = Arc::new(move |sample| match queue.try_reserve() {
        Ok(place) => place.send((sample, lost.swap(0, Ordering::Relaxed))),
        Err(_) => {
            lost.fetch_add(1, Ordering::Relaxed);
        }
    });
    let interval = if request.interval_seconds == 0.0 { DEFAULT_INTERVAL } else { interval };
    let subscriber = Subscriber { gpus, interval, stretch: request.cumulative, cumulative: request.cumulative, sink };
    let (on_ready, ready) = oneshot::channel();
    let subscription =
        collecting.collector.subscribe(subscriber, move |outcome| on_ready.send(outcome).unwrap_or_default());
    let samples = ReceiverStream::new(queued).map(move |(sample, lost)| {
        let _while_streaming = &permit;
        Ok(EncodedSample::new(sample, lost, agent_count, std::mem::take(&mut warnings)))
    });
    Ok(Starting {
        samples: Box::pin(samples.chain(tokio_stream::once(Err(Refusal::stopping().into())))),
        subscription,
        permission,
        ready,
    })
}

/// Each warning once, though several GPUs may have it.
fn warnings(gpus: &CompiledWatches, wants_parts: bool) -> Vec<v1::Warning> {
    let mut warnings = IndexSet::new();
    for (agent, watch) in gpus {
        warnings.extend(watch.warnings.iter().map(api::warning));
        if wants_parts && !watch.whole_only.is_empty() {
            warnings
                .insert(api::warning(&Warning::NoParts { arch: agent.arch.clone(), names: watch.whole_only.clone() }));
        }
    }
    warnings.into_iter().collect()
}

/// A later SDK may have dimensions of its own, which its GPUs then list.
fn check_dimensions(wanted: &[String], agents: &[Agent]) -> Result<(), Refusal> {
    let mut known = IndexSet::from(DIMENSIONS);
    for block in agents.iter().flat_map(|agent| &agent.catalog).flat_map(|catalog| &catalog.blocks) {
        known.extend(block.dimensions.iter().map(|dimension| dimension.name.as_str()));
    }
    let Some(unknown) = wanted.iter().find(|name| !known.contains(name.as_str())) else { return Ok(()) };
    let known = Vec::from_iter(known).join(", ");
    Err(Refusal::invalid("dimensions", format!("there is no dimension {unknown:.64}; the dimensions are {known}")))
}

impl Starting {
    pub async fn once_underway(self) -> Result<Samples, Refusal> {
        let outcome = self.ready.await.map_err(|_| Refusal::stopping())?;
        outcome.map_err(|too_short| Refusal::invalid("interval_seconds", too_short))?;
        Ok(self.permission.guard(self.samples, self.subscription))
    }
}
