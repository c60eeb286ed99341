//! The SDK's check of a pass, with its blind spots: it counts one register for each distinct pair of
//! counter name and accumulation, though an accumulator takes two and two names can mean one event.

use std::collections::{BTreeSet, HashMap};
use std::process;
use std::sync::{Arc, Mutex, OnceLock};

use rocpmc_sys::raw::rocprofiler_counter_id_t;

use super::Sdk;
use super::agents::Agent;
use super::counters::{Counter, Counters, Kind};
use super::dimensions::block_of;
use super::expression::Accumulation;
use super::faults::Subject;
use super::passes::{Pass, Slots};
use super::status::{EXCEEDS_HW_LIMIT, METRIC_NOT_VALID_FOR_AGENT, Status};
use crate::{Call, Gpu};

pub(super) struct Config {
    pub agent: u64,
    /// The counters asked for.
    pub serials: BTreeSet<usize>,
    pub slots: Slots,
    /// Of both, for faults to match.
    pub names: Vec<String>,
    pub pass: OnceLock<Pass>,
}

/// Each config at its handle minus one. Handles are not reused.
#[derive(Default)]
pub(super) struct Configs(Mutex<Vec<Option<Arc<Config>>>>);

impl Configs {
    pub fn get(&self, handle: u64) -> Option<Arc<Config>> {
        self.0.lock().unwrap().get(handle.checked_sub(1)? as usize)?.clone()
    }

    fn add(&self, config: Config) -> u64 {
        let mut configs = self.0.lock().unwrap();
        configs.push(Some(config.into()));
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
        let mut serials = self.configs.get(merge_with).map(|config| config.serials.clone()).unwrap_or_default();
        for &id in ids {
            let counter = self.counter(id)?;
            agent.gpu().filter(|gpu| gpu.name == counter.architecture).ok_or(METRIC_NOT_VALID_FOR_AGENT)?;
            serials.insert(counter.serial);
        }
        let mut slots = Slots::new();
        for &serial in &serials {
            expand(counters, &counters.all[serial], Accumulation::None, &mut slots);
        }
        let mut listed: Vec<_> = serials.iter().map(|&serial| counters.all[serial].name().to_owned()).collect();
        listed.sort();
        let read = slots
            .iter()
            .flat_map(|&(serial, mode)| [Accumulation::None, mode].map(|mode| counters.all[serial].series_name(mode)));
        let names: Vec<_> = listed.iter().cloned().chain(read).collect();

        let gpu_index = agent.gpu_index();
        self.faults
            .enter("rocprofiler_create_counter_config", Subject { gpus: gpu_index.as_slice(), counters: &names })?;
        if agent.gpu().is_some_and(|gpu| !fits(counters, gpu, &slots)) {
            return Err(EXCEEDS_HW_LIMIT);
        }
        if let Some(gpu) = gpu_index {
            self.log(Call::Config { pid: process::id(), gpu, counters: listed });
        }
        Ok(self.configs.add(Config { agent: agent.handle, serials, slots, names, pass: OnceLock::new() }))
    }
}

fn fits(counters: &Counters, gpu: &Gpu, slots: &Slots) -> bool {
    let mut used = HashMap::<_, usize>::new();
    for &(serial, _) in slots {
        *used.entry(counters.all[serial].event().0).or_default() += 1;
    }
    used.into_iter().all(|(block, used)| used <= block_of(gpu, block).registers)
}

fn expand(counters: &Counters, counter: &Counter, accumulation: Accumulation, slots: &mut Slots) {
    match &counter.kind {
        Kind::Constant => {}
        Kind::Hardware { .. } => {
            slots.insert((counter.serial, accumulation));
        }
        Kind::Derived(expression) => {
            for (name, accumulation) in expression.inputs() {
                expand(counters, counters.input(counter, name), accumulation, slots);
            }
        }
    }
}
