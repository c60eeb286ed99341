//! Warns of GPUs whose power state would spoil a run's counts.

use super::usable_gpus::UsableGpus;
use crate::api::{Client, v1};
use crate::device::system;

/// Covers `device`, or else the GPUs of this host that the program can use. A login node has none, and gives none.
pub async fn power_warnings(client: &Client, device: Option<u32>) -> Vec<String> {
    let Ok(listed) = client.counters().list_agents(v1::ListAgentsRequest::default()).await else { return Vec::new() };
    let agents = listed.into_inner().agents;
    let used = device.map_or_else(|| UsableGpus::among(&agents).indices, |device| vec![device]);
    agents.iter().filter(|agent| !agent.mock && used.contains(&agent.index)).filter_map(warning_of).collect()
}

fn warning_of(agent: &v1::Agent) -> Option<String> {
    let render_minor = agent.render_node.rsplit_once("renderD")?.1.parse().ok()?;
    let warning = system::power_problem_at(&agent.arch, agent.index, render_minor)?;
    Some(format!("GPU {}: {warning}", agent.index))
}
