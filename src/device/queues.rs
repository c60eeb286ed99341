//! Which processes use which GPU, as the driver tells every user in sysfs.

use std::collections::{BTreeSet, HashMap};
use std::ffi::CStr;
use std::fs;
use std::path::{Path, PathBuf};

use rocpmc_core::catalog::card_of;
use rocpmc_core::files;

use super::system;

pub const WORKER_NAME: &CStr = c"rocpmc-worker";
const PROCESSES: &str = "sys/class/kfd/kfd/proc";
const NODES: &str = "sys/class/kfd/kfd/topology/nodes";

/// The processes that have opened the driver, whether or not they have a queue yet.
pub fn processes() -> Vec<i32> {
    let entries = fs::read_dir(system::path(PROCESSES)).into_iter().flatten().flatten();
    entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok()).collect()
}

/// The driver's id of each of its GPUs. Repartitioning changes them, since each is a hash that includes the GPU's XCCs.
pub fn gpu_ids() -> Vec<u64> {
    let nodes = files::list(&system::path(NODES)).unwrap_or_default();
    nodes.iter().filter_map(|node| number_in(&node.join("gpu_id"))).collect()
}

/// A worker of some rocpmc process that has a queue on one of these cards, as far as its name can be seen from here.
pub fn worker_on(cards: &BTreeSet<String>) -> Option<i32> {
    let mut queues = Queues::default();
    processes().into_iter().find(|pid| {
        let name = fs::read(system::path(&format!("proc/{pid}/comm"))).unwrap_or_default();
        name.trim_ascii_end() == WORKER_NAME.to_bytes() && !queues.cards_of(*pid).is_disjoint(cards)
    })
}

#[derive(Default)]
pub struct Queues {
    /// The PCI address of each of the driver's ids for a GPU, as far as they have been looked up.
    addresses: HashMap<u64, String>,
}

pub struct Queue {
    /// The queue's folder in sysfs, which exists for as long as the queue does.
    pub folder: PathBuf,
    /// The address of the queue's GPU or partition.
    pub pci_address: String,
}

impl Queues {
    pub fn of(&mut self, pid: i32) -> Vec<Queue> {
        let mut queues = Vec::new();
        for folder in files::list(&system::path(&format!("{PROCESSES}/{pid}/queues"))).unwrap_or_default() {
            if let Some(pci_address) = number_in(&folder.join("gpuid")).and_then(|id| self.address_of(id)) {
                queues.push(Queue { folder, pci_address });
            }
        }
        queues
    }

    /// The cards on which a process has a queue.
    pub fn cards_of(&mut self, pid: i32) -> BTreeSet<String> {
        self.of(pid).iter().map(|queue| card_of(&queue.pci_address).to_owned()).collect()
    }

    fn address_of(&mut self, id: u64) -> Option<String> {
        if !self.addresses.contains_key(&id) {
            for node in files::list(&system::path(NODES)).unwrap_or_default() {
                self.addresses.extend(number_in(&node.join("gpu_id")).zip(address_of_node(&node)));
            }
        }
        self.addresses.get(&id).cloned()
    }
}

fn number_in(file: &Path) -> Option<u64> {
    fs::read_to_string(file).ok()?.trim().parse().ok()
}

fn address_of_node(node: &Path) -> Option<String> {
    let properties = fs::read_to_string(node.join("properties")).ok()?;
    let property = |name: &str| {
        properties.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(' ')?.trim().parse::<u32>().ok())
    };
    Some(system::pci_address(property("domain").unwrap_or(0), property("location_id")?))
}
