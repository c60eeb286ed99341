//! Which GPUs a program that is started from here can use, by the rules of ROCm's runtimes.

use std::env;

use rustix::fs::{Access, access};

use crate::api::v1;
use crate::device::system;

pub const HSA_VARIABLE: &str = "ROCR_VISIBLE_DEVICES";
/// The first of these that is not empty chooses among the GPUs that the HSA runtime shows.
const HIP_VARIABLES: [&str; 3] = ["HIP_VISIBLE_DEVICES", "CUDA_VISIBLE_DEVICES", "GPU_DEVICE_ORDINAL"];

pub struct UsableGpus {
    pub indices: Vec<u32>,
    /// An environment variable names these GPUs.
    pub are_chosen: bool,
}

impl UsableGpus {
    pub fn among(agents: &[v1::Agent]) -> Self {
        // The runtime numbers only those that it can open, which in a job's cgroup are the job's.
        let mut usable: Vec<&v1::Agent> = agents.iter().filter(|agent| can_open(agent)).collect();
        if usable.is_empty() {
            // They are mock, or the program gets at them some other way, as in a container.
            usable = agents.iter().collect();
        }
        let mut are_chosen = false;
        if let Ok(list) = env::var(HSA_VARIABLE) {
            usable = select(&usable, &list);
            are_chosen = true;
        }
        if let Some(list) = HIP_VARIABLES.iter().filter_map(|name| env::var(name).ok()).find(|list| !list.is_empty()) {
            let narrowed = select(&usable, &list);
            // A program that does not go through HIP still has its GPUs when HIP has none.
            if !narrowed.is_empty() {
                usable = narrowed;
                are_chosen = true;
            }
        }
        Self { indices: usable.iter().map(|agent| agent.index).collect(), are_chosen }
    }
}

fn can_open(agent: &v1::Agent) -> bool {
    let Some(node) = agent.render_node.strip_prefix('/') else { return false };
    !agent.mock && access(system::path(node), Access::READ_OK | Access::WRITE_OK).is_ok()
}

/// Each word of `list` is a position among `agents`, or the start of a UUID. The first that is neither ends the list.
fn select<'a>(agents: &[&'a v1::Agent], list: &str) -> Vec<&'a v1::Agent> {
    let mut selected: Vec<&v1::Agent> = Vec::new();
    for word in list.split(',').map(|word| word.trim().to_ascii_uppercase()) {
        let named: Vec<&v1::Agent> = if word.starts_with("GPU-") {
            agents.iter().copied().filter(|agent| agent.uuid.to_ascii_uppercase().starts_with(&word)).collect()
        } else {
            word.parse().ok().and_then(|position: usize| agents.get(position).copied()).into_iter().collect()
        };
        if named.is_empty() {
            break;
        }
        for agent in named {
            if selected.iter().all(|earlier| earlier.index != agent.index) {
                selected.push(agent);
            }
        }
    }
    selected
}
