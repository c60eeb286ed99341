//! Whether a job has had a GPU to itself since some moment, so that the GPU's values since then are its own.

use std::time::SystemTime;

use rocpmc_core::catalog::Agent;

use super::Jobs;
use super::table::JobTable;
use crate::sampler::lock;

/// One GPU of one run of a job.
pub struct ExclusiveUse {
    serial: u64,
    pci_address: String,
    /// This time changes whenever another job leaves the GPU, however briefly that had it.
    shared_until: Option<SystemTime>,
}

impl ExclusiveUse {
    pub fn is_of(&self, agent: &Agent) -> bool {
        self.pci_address == agent.pci_address
    }

    fn has_lasted(&self, table: &mut JobTable) -> bool {
        let mut is_still_its = false;
        for run in table.running() {
            let Some(gpu) = run.job.gpus.iter().find(|gpu| gpu.pci_address == self.pci_address) else { continue };
            if run.job.serial != self.serial || gpu.shared_until != self.shared_until {
                return false;
            }
            is_still_its = true;
        }
        is_still_its
    }
}

impl Jobs {
    /// The GPUs that a job of this user has alone now.
    pub fn exclusive_uses(&self, owner: u32) -> Vec<ExclusiveUse> {
        let mut table = lock(&self.table);
        let mut uses = Vec::new();
        for run in table.running().filter(|run| run.job.owner == owner) {
            for gpu in &run.job.gpus {
                let pci_address = gpu.pci_address.clone();
                uses.push(ExclusiveUse { serial: run.job.serial, pci_address, shared_until: gpu.shared_until });
            }
        }
        uses.retain(|exclusive| exclusive.has_lasted(&mut table));
        uses
    }

    pub fn has_lasted(&self, exclusive: &ExclusiveUse) -> bool {
        exclusive.has_lasted(&mut lock(&self.table))
    }
}
