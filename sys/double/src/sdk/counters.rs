//! Numbers the defined counters, and lists them for an agent.

use std::collections::HashMap;
use std::ffi::CString;

use rocpmc_sys::raw::{
    ROCPMC_COUNTER_IS_CONSTANT, ROCPMC_COUNTER_IS_DERIVED, rocprofiler_counter_id_t, rocprofiler_counter_info_v0_t,
};

use super::Sdk;
use super::agents::Agent;
use super::definitions::Definition;
use super::expression::{Accumulation, Expression};
use super::log::fatal;
use super::status::{ARCH_NOT_SUPPORTED, COUNTER_NOT_FOUND, Status};

/// The driver's topology properties, which every architecture lists as counters.
const CONSTANTS: &str = "array_count caches_count capability cpu_core_id_base cpu_cores_count cu_per_simd_array \
    device_id domain drm_render_minor fw_version gds_size_in_kb gfx_target_version hive_id io_links_count \
    lds_size_in_kb local_mem_size location_id max_engine_clk_ccompute max_engine_clk_fcompute max_slots_scratch_cu \
    max_waves_per_simd mem_banks_count num_cp_queues num_gws num_sdma_engines num_sdma_queues_per_engine \
    num_sdma_xgmi_engines num_xcc sdma_fw_version simd_arrays_per_engine simd_count simd_id_base simd_per_cu \
    unique_id vendor_id wave_front_size";

/// ROCm 7.2 keeps an agent's node number plus one in these bits of a counter id.
const AGENT_SHIFT: u32 = 32;
const AGENT_MASK: u64 = 0x3f;

pub(super) struct Counters {
    /// Indexed by serial number, across architectures.
    pub all: Vec<Counter>,
    serials: HashMap<String, HashMap<String, usize>>,
}

pub(super) struct Counter {
    pub serial: usize,
    pub architecture: String,
    pub kind: Kind,
    /// Name, description, block and expression.
    strings: [CString; 4],
}

pub(super) enum Kind {
    Constant,
    Hardware { block: String, event: String },
    Derived(Expression),
}

impl Counters {
    /// Aborts on a bad expression, even one for an architecture that is not present.
    pub fn new(definitions: Vec<Definition>) -> Self {
        let mut counters = Self { all: Vec::new(), serials: HashMap::new() };
        for Definition { architecture, name, description, block, event, expression } in definitions {
            if !counters.serials.contains_key(&architecture) {
                for constant in CONSTANTS.split_whitespace() {
                    counters.add(&architecture, Kind::Constant, [constant, "A topology property", "", ""]);
                }
            }
            let kind = match Expression::parse(&expression) {
                Some(expression) => Kind::Derived(expression),
                None if expression.is_empty() => Kind::Hardware { block: block.clone(), event },
                None => fatal!("cannot parse {name} of {architecture}: {expression}"),
            };
            counters.add(&architecture, kind, [&name, &description, &block, &expression]);
        }
        for counter in &counters.all {
            if let Kind::Derived(expression) = &counter.kind {
                for (name, _) in expression.inputs() {
                    counters.input(counter, name);
                }
            }
        }
        counters
    }

    fn add(&mut self, architecture: &str, kind: Kind, strings: [&str; 4]) {
        let serial = self.all.len();
        self.serials.entry(architecture.into()).or_default().insert(strings[0].into(), serial);
        let strings = strings.map(|text| CString::new(text).expect("a definition has no NUL"));
        self.all.push(Counter { serial, architecture: architecture.into(), kind, strings });
    }

    /// The counter that the expression of `derived` means by `name`. Aborts if there is none.
    pub fn input(&self, derived: &Counter, name: &str) -> &Counter {
        let architecture = &derived.architecture;
        match self.serials[architecture].get(name) {
            Some(&serial) => &self.all[serial],
            None => fatal!("{:?} uses {name}, which {architecture} does not define", derived.strings[0]),
        }
    }
}

impl Counter {
    pub fn name(&self) -> &str {
        self.strings[0].to_str().expect("it was made from a string")
    }

    /// What a scenario calls this counter when it is read in a mode.
    pub fn series_name(&self, accumulation: Accumulation) -> String {
        self.name().to_owned() + if accumulation == Accumulation::None { "" } else { "_ACCUM" }
    }

    /// The block and event of a hardware counter.
    pub fn event(&self) -> (&str, &str) {
        let Kind::Hardware { block, event } = &self.kind else { fatal!("{} has no event", self.name()) };
        (block, event)
    }

    pub fn info(&self) -> rocprofiler_counter_info_v0_t {
        let [name, description, block, expression] = self.strings.each_ref().map(|text| text.as_ptr());
        let flags = match self.kind {
            Kind::Constant => ROCPMC_COUNTER_IS_CONSTANT as u8,
            Kind::Hardware { .. } => 0,
            Kind::Derived(_) => ROCPMC_COUNTER_IS_DERIVED as u8,
        };
        let id = rocprofiler_counter_id_t { handle: self.serial as u64 };
        // The other bits are padding, which the SDK does not promise to clear.
        rocprofiler_counter_info_v0_t { id, name, description, block, expression, flags: flags | 0xfc }
    }
}

impl Sdk {
    pub(super) fn counter_ids(&self, agent: &Agent) -> Result<Vec<rocprofiler_counter_id_t>, Status> {
        let agent_bits = if self.release.counter_ids_carry_agent() { u64::from(agent.node) + 1 } else { 0 };
        if agent_bits > AGENT_MASK {
            fatal!("agent {} does not fit in a counter id", agent.node);
        }
        let ids: Vec<_> = (self.counters().all.iter())
            .filter(|counter| agent.gpu().is_some_and(|gpu| gpu.name == counter.architecture))
            .map(|counter| rocprofiler_counter_id_t { handle: counter.serial as u64 | (agent_bits << AGENT_SHIFT) })
            .collect();
        if ids.is_empty() { Err(ARCH_NOT_SUPPORTED) } else { Ok(ids) }
    }

    pub(super) fn counter(&self, id: rocprofiler_counter_id_t) -> Result<&Counter, Status> {
        let serial =
            if self.release.counter_ids_carry_agent() { id.handle & !(AGENT_MASK << AGENT_SHIFT) } else { id.handle };
        self.counters().all.get(serial as usize).ok_or(COUNTER_NOT_FOUND)
    }

    /// The agent that listed `id`, in the release whose ids say so.
    pub(super) fn agent_in(&self, id: rocprofiler_counter_id_t) -> Option<&Agent> {
        self.agents.all.iter().find(|agent| u64::from(agent.node) + 1 == id.handle >> AGENT_SHIFT)
    }
}
