//! Finds out whether this host can count, by sampling it as any client would.

use std::collections::BTreeMap;
use std::time::Duration;

use rocpmc_analysis::text::count;
use rocpmc_core::catalog::card_of;

use super::client::Client;
use super::v1::{self, Status};
use crate::device::checkup::Finding;

/// Returns the first usable partition of each GPU. The driver gives the device lock to only one of them at a time.
fn one_of_each_card(agents: &[v1::Agent]) -> Vec<u32> {
    let mut by_card = BTreeMap::new();
    for agent in agents.iter().filter(|agent| agent.unsupported.is_empty()) {
        by_card.entry(card_of(&agent.pci_address)).or_insert(agent.index);
    }
    by_card.into_values().collect()
}

/// Returns one sample of each GPU, of at least `length`.
pub async fn sample(
    client: &Client,
    request: v1::WatchRequest,
    length: Duration,
) -> Result<Vec<v1::WatchResponse>, tonic::Status> {
    let agents = client.counters().list_agents(v1::ListAgentsRequest::default()).await?.into_inner().agents;
    let devices = one_of_each_card(&agents);
    let request = v1::WatchRequest { devices, interval_seconds: length.as_secs_f64(), cumulative: true, ..request };
    let mut stream = client.collector().watch(request).await?.into_inner();
    let mut samples = BTreeMap::new();
    while let Some(sample) = stream.message().await? {
        let gpus = sample.agent_count as usize;
        samples.entry(sample.agent).or_insert(sample);
        if samples.len() == gpus {
            return Ok(samples.into_values().collect());
        }
    }
    Err(tonic::Status::unavailable("the daemon ended the stream"))
}

/// Says whether `samples` show working counters.
pub fn judge(check: &'static str, samples: &[v1::WatchResponse]) -> Finding {
    let values = || samples.iter().flat_map(|sample| sample.values.iter().map(move |value| (sample.agent, value)));
    let first = |statuses: &[Status]| {
        values()
            .find(|(_, value)| statuses.contains(&value.status()))
            .map(|(gpu, value)| format!("GPU {gpu}, {}: {}", value.name, value.reason))
    };
    if let Some(detail) = first(&[Status::Failed, Status::Saturated]) {
        Finding::failure(check, detail, "do as it says, and run `rocpmc doctor` again")
    } else if let Some(detail) = first(&[Status::Held, Status::NotScheduled]) {
        Finding::warning(check, detail, "run `rocpmc doctor` again when the profiler has ended")
    } else if let Some((gpu, _)) = values().find(|(_, value)| value.name == "GRBM_COUNT" && value.value == Some(0.0)) {
        Finding::failure(
            check,
            format!("GPU {gpu} counts no clock cycles, so its counters are not running"),
            "see `dmesg`; in a virtual machine they may be switched off",
        )
    } else {
        let measured = values().filter(|(_, value)| value.value.is_some()).count();
        Finding::ok(check, format!("{} measured on {}", count(measured, "value"), count(samples.len(), "GPU")))
    }
}
