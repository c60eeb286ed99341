//! Holds GPUs for a profiler: tells the daemon, if there is one, and takes the lock files that keep other samplers away.

use std::collections::BTreeSet;
use std::fs::File;
use std::path::PathBuf;

use rocpmc_core::catalog::card_of;
use rustix::io::{FdFlags, fcntl_setfd};

use super::usable_gpus::{HSA_VARIABLE, UsableGpus};
use crate::api::{Client, v1};
use crate::device::lock_file::{self, LockError};

#[derive(Debug, thiserror::Error)]
pub enum HoldError {
    #[error("{HSA_VARIABLE} leaves the command no GPU; correct it")]
    NoUsableGpu,
    #[error("there is no GPU {0}; `rocpmc agents` lists them")]
    NoSuchGpu(u32),
    #[error(
        "another rocpmc is sampling the GPU at {card}; end that `watch`, `top` or `stat` first (`fuser {}` finds it)",
        lock_file.display()
    )]
    Sampled { card: String, lock_file: PathBuf },
    #[error("{0}")]
    Lock(LockError),
    #[error("cannot pass a lock file on to the command: {0}")]
    Inherit(#[from] rustix::io::Errno),
    #[error("{0}")]
    Service(#[from] tonic::Status),
}

/// A hold lasts while this process lives and keeps this value. Children inherit the lock files.
#[derive(Default)]
pub struct Hold {
    _locks: Vec<File>,
    /// The held cards that are not mock.
    pub cards: BTreeSet<String>,
    pub warnings: Vec<String>,
}

/// Holds `devices`, or else the GPUs that the children of this process can use.
pub async fn take(client: &Client, devices: &[u32]) -> Result<Hold, HoldError> {
    let agents = match client.counters().list_agents(v1::ListAgentsRequest::default()).await {
        // With no daemon, and no GPU that rocpmc can see, nothing of ours is sampling.
        Err(status) if !client.is_daemon && status.code() == tonic::Code::FailedPrecondition => {
            return Ok(Hold::default());
        }
        listed => listed?.into_inner().agents,
    };
    let usable = UsableGpus::among(&agents);
    let mut held = if devices.is_empty() { usable.indices.clone() } else { devices.to_vec() };
    if held.is_empty() {
        return Err(HoldError::NoUsableGpu);
    }
    let mut warnings = Vec::new();
    if client.is_daemon {
        let request = v1::HoldRequest {
            devices: devices.to_vec(),
            usable_devices: usable.indices,
            usable_are_chosen: usable.are_chosen,
            job_id: std::env::var("SLURM_JOB_ID").unwrap_or_default(),
        };
        let response = client.collector().hold(request).await?.into_inner();
        (warnings, held) = (response.warnings, response.hold.unwrap_or_default().devices);
    }
    if let Some(index) = held.iter().find(|index| agents.iter().all(|agent| agent.index != **index)) {
        return Err(HoldError::NoSuchGpu(*index));
    }
    let real = agents.iter().filter(|agent| !agent.mock && held.contains(&agent.index));
    let mut locks = Vec::new();
    let cards: BTreeSet<String> = real.map(|agent| card_of(&agent.pci_address).into()).collect();
    for card in &cards {
        match lock_file::for_holding(card) {
            Ok(lock) => {
                fcntl_setfd(&lock, FdFlags::empty())?;
                locks.push(lock);
            }
            // The daemon's own hold stands without the file, and anyone could have locked it.
            Err(_) if client.is_daemon => {}
            Err(LockError::Taken(lock_file)) => return Err(HoldError::Sampled { card: card.into(), lock_file }),
            Err(error) => return Err(HoldError::Lock(error)),
        }
    }
    Ok(Hold { _locks: locks, cards, warnings })
}
