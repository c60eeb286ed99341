//! The worker's questions to the SDK that need no GPU to run: agents, counters, limits and verdicts.

use std::collections::{BTreeMap, HashMap};
use std::fs::File;

use rocpmc_core::catalog::{Block, Dimension, LiveLimit, Topology};
use rocpmc_sys::{AgentId, AgentInfo, CounterId, Error, Sdk};

use super::{Gpu, ListedCounter, Surveyed};
use crate::device::system;

/// More registers than any block has.
const MAX_OFFER: usize = 64;

pub fn describe(gpu: &AgentInfo) -> Gpu {
    Gpu {
        index: gpu.gpu_index,
        uuid: gpu.unique_id.map(|id| format!("GPU-{id:016x}")).unwrap_or_default(),
        pci_address: system::pci_address(gpu.domain, gpu.location_id),
        product: gpu.product_name.clone(),
        arch: gpu.name.clone(),
        is_readable: is_readable(gpu),
        topology: Topology {
            compute_units: gpu.cu_count,
            xccs: gpu.num_xcc,
            shader_engines: gpu.num_shader_banks,
            arrays_per_engine: gpu.simd_arrays_per_engine,
            simds_per_cu: gpu.simd_per_cu,
            wave_size: gpu.wave_front_size,
            waves_per_simd: gpu.max_waves_per_simd,
            max_clock_mhz: gpu.max_engine_clk_fcompute,
        },
        render_minor: gpu.drm_render_minor,
        node: gpu.node_id,
        // The low ten bits of the driver's engine id.
        firmware: gpu.fw_version & 0x3ff,
    }
}

/// Newer SDKs name a GPU whose render node they cannot open, and call its product unknown. Those SDKs say the same of a
/// product that is newer than libdrm, so only the node itself tells the two apart.
fn is_readable(gpu: &AgentInfo) -> bool {
    if gpu.product_name == "unknown" {
        let node = system::path(&format!("dev/dri/renderD{}", gpu.drm_render_minor));
        return File::options().read(true).write(true).open(node).is_ok();
    }
    !gpu.name.is_empty()
}

pub fn survey(sdk: &Sdk, agent: AgentId) -> Result<Option<Surveyed>, Error> {
    let counters = match sdk.counters(agent) {
        Err(Error::UnsupportedAgent) => return Ok(None),
        listed => listed?,
    };
    let mut by_block: BTreeMap<&str, Vec<CounterId>> = BTreeMap::new();
    for counter in counters.iter().filter(|counter| !counter.block.is_empty()) {
        by_block.entry(&counter.block).or_default().push(counter.id);
    }
    let mut blocks = Vec::new();
    for (name, members) in by_block {
        let dimensions = sdk
            .dimensions(members[0])?
            .into_iter()
            .map(|found| Dimension { name: found.name, size: found.size as u32 });
        blocks.push(Block {
            name: name.into(),
            dimensions: dimensions.collect(),
            spec: None,
            live: probe(sdk, agent, &members)?,
        });
    }
    let counters = counters.into_iter().map(|counter| ListedCounter {
        expression: if counter.is_constant { String::new() } else { counter.expression },
        name: counter.name,
        description: counter.description,
        block: counter.block,
    });
    Ok(Some(Surveyed { counters: counters.collect(), blocks }))
}

/// No call reports a block's registers, so offer the SDK ever more of its counters.
fn probe(sdk: &Sdk, agent: AgentId, members: &[CounterId]) -> Result<Option<LiveLimit>, Error> {
    let most = members.len().min(MAX_OFFER);
    for count in 1..=most {
        if !accepts(sdk, agent, &members[..count])? {
            return Ok(Some(LiveLimit::Exactly(count as u32 - 1)));
        }
    }
    Ok(Some(LiveLimit::AtLeast(most as u32)))
}

fn accepts(sdk: &Sdk, agent: AgentId, counters: &[CounterId]) -> Result<bool, Error> {
    match sdk.create_config(agent, counters) {
        Err(Error::ExceedsHardwareLimit) => Ok(false),
        outcome => outcome.map(|_| true),
    }
}

pub fn confirm(sdk: &Sdk, agent: AgentId, passes: &[Vec<String>]) -> Result<Vec<bool>, Error> {
    let ids: HashMap<String, CounterId> =
        sdk.counters(agent)?.into_iter().map(|counter| (counter.name, counter.id)).collect();
    let verdict =
        |names: &Vec<String>| match names.iter().map(|name| ids.get(name).copied()).collect::<Option<Vec<_>>>() {
            Some(counters) => accepts(sdk, agent, &counters),
            None => Ok(false),
        };
    passes.iter().map(verdict).collect()
}
