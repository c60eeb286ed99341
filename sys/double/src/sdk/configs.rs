//! The SDK's check of a pass, with its blind spots: it counts one register for each distinct pair of
//! counter name and accumulation, though an accumulator takes two and two names can mean one event.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::sync::Mutex;

use rocpmc_sys::raw::rocprofiler_counter_id_t;

use super::Sdk;
use super::agents::Agent;
use super::counters::{Counter, Counters, Kind};
use super::dimensions::block_of;
use super::expression::Accumulation;
use super::status::{EXCEEDS_HW_LIMIT, METRIC_NOT_VALID_FOR_AGENT, Status};
use crate::Gpu;

/// The serial numbers of each config's counters, at its handle minus one. Handles are not reused.
#[derive(Default)]
pub(super) struct Configs(Mutex<Vec<Option<BTreeSet<usize>>>>);

impl Configs {
    fn get(&self, handle: u64) -> Option<BTreeSet<usize>> {
        self.0.lock().unwrap().get(handle.checked_sub(1)? as usize)?.clone()
    }

    fn add(&self, serials: BTreeSet<usize>) -> u64 {
        let mut configs = self.0.lock().unwrap();
        configs.push(Some(serials));
        configs.len() as u64
    }

    pub fn remove(&self, handle: u64) {
        if let Some(config) = self.0.lock().unwrap().get_mut(handle.wrapping_sub(1) as usize) {
            *config = None;
        }
    }
}

impl Sdk {
    /// Returns the handle of a config with `ids` and the counters of the config `merge_with`, if that exists.
    pub(super) fn create_config(
        &self,
        agent: &Agent,
        ids: &[rocprofiler_counter_id_t],
        merge_with: u64,
    ) -> Result<u64, Status> {
        let counters = self.counters();
        let mut serials = self.configs.get(merge_with).unwrap_or_default();
        for &id in ids {
            let counter = self.counter(id)?;
            agent.gpu().filter(|gpu| gpu.name == counter.architecture).ok_or(METRIC_NOT_VALID_FOR_AGENT)?;
            serials.insert(counter.serial);
        }
        if agent.gpu().is_some_and(|gpu| !fits(counters, gpu, &serials)) {
            return Err(EXCEEDS_HW_LIMIT);
        }
        Ok(self.configs.add(serials))
    }
}

type SlotsByBlock<'a> = HashMap<&'a str, HashSet<(usize, Accumulation)>>;

fn fits(counters: &Counters, gpu: &Gpu, serials: &BTreeSet<usize>) -> bool {
    let mut slots = SlotsByBlock::new();
    for &serial in serials {
        expand(counters, &counters.all[serial], Accumulation::None, &mut slots);
    }
    slots.iter().all(|(block, slots)| slots.len() <= block_of(gpu, block).registers)
}

fn expand<'a>(counters: &'a Counters, counter: &'a Counter, accumulation: Accumulation, slots: &mut SlotsByBlock<'a>) {
    match &counter.kind {
        Kind::Constant => {}
        Kind::Hardware { block } => {
            slots.entry(block).or_default().insert((counter.serial, accumulation));
        }
        Kind::Derived(expression) => {
            for (name, accumulation) in expression.inputs() {
                expand(counters, counters.input(counter, name), accumulation, slots);
            }
        }
    }
}
