//! Whether a job has had a GPU to itself since some moment, so that the GPU's values since then are its own.

use std::time::SystemTime;

use rocpmc_core::catalog::Agent;

use super::Jobs;
use super::ledger::Ledger;
use crate::sampler::lock;

/// One GPU of one run of a job.
pub struct SoleUse {
    serial: u64,
    pci_address: String,
    /// This time changes whenever another job leaves the GPU, however briefly that had it.
    shared_until: Option<SystemTime>,
}

impl SoleUse {
    pub fn is_of(&self, agent: &Agent) -> bool {
        self.pci_address == agent.pci_address
    }

    fn has_lasted(&self, ledger: &mut Ledger) -> bool {
        let mut is_still_its = false;
        for run in ledger.running() {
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
    pub fn sole_uses(&self, owner: u32) -> Vec<SoleUse> {
        let mut ledger = lock(&self.ledger);
        let mut uses = Vec::new();
        for run in ledger.running().filter(|run| run.job.owner == owner) {
            for gpu in &run.job.gpus {
                let pci_address = gpu.pci_address.clone();
                uses.push(SoleUse { serial: run.job.serial, pci_address, shared_until: gpu.shared_until });
            }
        }
        uses.retain(|sole| sole.has_lasted(&mut ledger));
        uses
    }

    pub fn has_lasted(&self, sole: &SoleUse) -> bool {
        sole.has_lasted(&mut lock(&self.ledger))
    }
}
