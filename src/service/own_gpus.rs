//! A job's owner may watch the GPUs that the job has alone, for as long as it has them alone.

use std::sync::Arc;
use std::time::Duration;

use rocpmc_core::catalog::Agent;
use tokio::sync::oneshot;
use tokio_stream::StreamExt;

use super::call::Call;
use super::refusal::Refusal;
use super::{Collecting, Samples};
use crate::sampler::Subscription;
use crate::tenancy::Collector;
use crate::tenancy::jobs::ExclusiveUse;

/// How soon the sampling ends after the permission has.
const CHECK_EVERY: Duration = Duration::from_millis(200);

const LAPSED: &str = "your job no longer has these GPUs alone, so you may not watch them any more";

/// The right to see some GPUs' values.
#[derive(Clone)]
pub(super) struct Permission {
    collector: Arc<Collector>,
    /// What it depends on, which for an administrator is nothing.
    uses: Arc<[ExclusiveUse]>,
}

impl Permission {
    /// With the GPUs that it covers: those of `devices`, or if that is empty all that the caller may watch.
    pub fn to_watch(collecting: &Collecting, devices: &[u32], call: &Call) -> Result<(Self, Vec<Agent>), Refusal> {
        let collector = collecting.collector.clone();
        if collecting.may_see_all(call) {
            return Ok((Self { collector, uses: Arc::default() }, collecting.devices(devices)?));
        }
        let denial = || collecting.denial(call, "watch a GPU that no job of theirs has alone");
        let mut uses = call.caller.peer.uid().map(|uid| collector.jobs.exclusive_uses(uid)).unwrap_or_default();
        if uses.is_empty() {
            return Err(denial());
        }
        let mut agents = collecting.devices(devices)?;
        agents.retain(|agent| uses.iter().any(|exclusive| exclusive.is_of(agent)));
        if agents.is_empty() || !devices.iter().all(|device| agents.iter().any(|agent| agent.index == *device)) {
            return Err(denial());
        }
        uses.retain(|exclusive| agents.iter().any(|agent| exclusive.is_of(agent)));
        Ok((Self { collector, uses: uses.into() }, agents))
    }

    /// If so, it has held ever since it was given, and so for all of any sample that has been made.
    fn holds(&self) -> bool {
        self.uses.iter().all(|exclusive| self.collector.jobs.has_lasted(exclusive))
    }

    /// The subscription lasts while the stream does and the permission holds. A task sees to that, since a client
    /// that stops reading would otherwise keep the GPU sampled under the next user's job.
    pub fn guard(self, samples: Samples, subscription: Subscription) -> Samples {
        let (while_streaming, stream_dropped) = oneshot::channel::<()>();
        let watched = self.clone();
        tokio::spawn(async move {
            tokio::select! {
                _ = stream_dropped => {}
                () = watched.lapse(), if !watched.uses.is_empty() => {}
            }
            drop(subscription);
        });
        Box::pin(samples.map(move |sample| {
            let _kept = &while_streaming;
            if self.holds() { sample } else { Err(Refusal::Denied(LAPSED.into()).into()) }
        }))
    }

    async fn lapse(&self) {
        while self.holds() {
            tokio::time::sleep(CHECK_EVERY).await;
        }
    }
}
