//! The worker's device counting: it opens and closes windows, and sorts their records into arrays.

use std::collections::{BTreeMap, HashMap};
use std::path::Path;
use std::time::Duration;

use rocpmc_sys::{AgentId, Config, CounterId, DimensionInfo, Record, Sampler, Sdk};
use serde_json::json;

use super::child::Refusal;
use super::{ExtraCounter, Open, survey};
use crate::catalog::Dimension;
use crate::device::{Counts, Turned, Window, monotonic_now};

/// Far more instances than any counter has. It keeps a stray record from sizing an array.
const MAX_INSTANCES: usize = 1 << 16;

pub struct Counting<'sdk> {
    sampler: Sampler<'sdk>,
    sdk: &'sdk Sdk,
    gpus: BTreeMap<u32, Gpu<'sdk>>,
}

struct Gpu<'sdk> {
    agent: AgentId,
    ids: HashMap<String, CounterId>,
    /// Kept for good, because the SDK never frees what it builds for a config.
    passes: Vec<Pass<'sdk>>,
    /// The pass that is counting, and since when.
    open: Option<(usize, Duration)>,
}

struct Pass<'sdk> {
    names: Vec<String>,
    config: Config<'sdk>,
    counters: Vec<(CounterId, Vec<DimensionInfo>)>,
}

/// The outcome of `call`, and the middle of the time that it took.
fn timed<T>(call: impl FnOnce() -> T) -> (T, Duration) {
    let before = monotonic_now();
    let outcome = call();
    (outcome, (before + monotonic_now()) / 2)
}

/// As JSON, which is YAML too. Releases before ROCm 7.0 read another shape, and add it to the text of their file.
fn definitions(sdk: &Sdk, extras: &[ExtraCounter]) -> String {
    let source = |extra: &ExtraCounter| match &extra.expression {
        Some(expression) => json!({ "expression": expression }),
        None => json!({ "block": extra.block, "event": extra.event }),
    };
    if sdk.version().major == 0 {
        let entry =
            |extra: &ExtraCounter| json!({ "description": "", "architectures": { &extra.arch: source(extra) } });
        return extras.iter().map(|extra| format!("\n{}: {}", extra.name, entry(extra))).collect();
    }
    let entry = |extra: &ExtraCounter| {
        let mut definition = source(extra);
        definition["architectures"] = json!([extra.arch]);
        json!({ "name": extra.name, "description": "", "definitions": [definition] })
    };
    json!({ "rocprofiler-sdk": { "counters-schema-version": 1, "counters": extras.iter().map(entry).collect::<Vec<_>>() } }).to_string()
}

impl<'sdk> Counting<'sdk> {
    /// Must be the first thing that the worker does, since definitions cannot be added later.
    pub fn open(sdk: &'sdk Sdk, library: &Path, request: &Open) -> Result<Self, Refusal> {
        if !request.extras.is_empty() {
            sdk.load_definitions(&definitions(sdk, &request.extras))?;
        }
        let listed = sdk.gpus()?;
        let mut gpus = BTreeMap::new();
        for (index, pci_address) in &request.gpus {
            let found =
                listed.iter().find(|gpu| gpu.gpu_index == *index && survey::describe(gpu).pci_address == *pci_address);
            let agent = found.ok_or(Refusal::NoSuchGpu(*index))?.id;
            let ids = sdk
                .counters(agent)?
                .into_iter()
                .filter(|counter| !counter.is_constant)
                .map(|counter| (counter.name, counter.id));
            gpus.insert(*index, Gpu { agent, ids: ids.collect(), passes: Vec::new(), open: None });
        }
        let runtime = rocpmc_sys::find_hsa_library(library).ok_or_else(|| Refusal::NoRuntime(library.into()))?;
        let sampler = sdk.sampler(&runtime, &gpus.values().map(|gpu| gpu.agent).collect::<Vec<_>>())?;
        Ok(Self { sampler, sdk, gpus })
    }

    pub fn handles(&self) -> Vec<(u64, u32)> {
        self.gpus.iter().map(|(index, gpu)| (gpu.agent.0, *index)).collect()
    }

    pub fn turn(&mut self, index: u32, next: Option<Vec<String>>) -> Result<Turned, Refusal> {
        let Self { sampler, sdk, gpus } = self;
        let gpu = gpus.get_mut(&index).ok_or(Refusal::NoSuchGpu(index))?;
        let ended = gpu.open.take().map(|(pass, start)| {
            let (records, end) = timed(|| sampler.sample(gpu.agent));
            let counts = records.map_err(Refusal::from).and_then(|records| gpu.passes[pass].sort(sdk, records));
            let stopped = sampler.stop(gpu.agent);
            counts
                .and_then(|counts| Ok(stopped.map(|()| Window { start, end, counts })?))
                .map_err(|error| error.to_string())
        });
        let start = |names| {
            let pass = gpu.pass(sdk, names)?;
            let (started, time) = timed(|| sampler.start(gpu.agent, &gpu.passes[pass].config));
            started?;
            gpu.open = Some((pass, time));
            Ok::<_, Refusal>(())
        };
        Ok(Turned { ended, refused: next.map(start).and_then(Result::err).map(|error| error.to_string()) })
    }
}

impl<'sdk> Gpu<'sdk> {
    fn pass(&mut self, sdk: &'sdk Sdk, names: Vec<String>) -> Result<usize, Refusal> {
        if let Some(known) = self.passes.iter().position(|pass| pass.names == names) {
            return Ok(known);
        }
        let id = |name: &String| self.ids.get(name).copied().ok_or_else(|| Refusal::NoSuchCounter(name.clone()));
        let ids: Vec<CounterId> = names.iter().map(id).collect::<Result<_, _>>()?;
        let counters = ids.iter().map(|id| Ok((*id, sdk.dimensions(*id)?))).collect::<Result<_, Refusal>>()?;
        self.passes.push(Pass { names, config: sdk.create_config(self.agent, &ids)?, counters });
        Ok(self.passes.len() - 1)
    }
}

impl Pass<'_> {
    fn sort(&self, sdk: &Sdk, records: &[Record]) -> Result<Vec<Counts>, Refusal> {
        let array = |(name, (id, dimensions)): (&String, &(CounterId, Vec<DimensionInfo>))| {
            let records: Vec<&Record> = records.iter().filter(|record| record.is_of(*id)).collect();
            to_array(sdk, dimensions, &records).ok_or_else(|| Refusal::BadRecords(name.clone()))
        };
        self.names.iter().zip(&self.counters).map(array).collect()
    }
}

/// Sized by the records, since the advertised sizes may be another GPU's. `None` if they make no sense.
fn to_array(sdk: &Sdk, dimensions: &[DimensionInfo], records: &[&Record]) -> Option<Counts> {
    let mut shape = Vec::new();
    let (mut cells, mut size) = (vec![0; records.len()], 1_usize);
    for dimension in dimensions {
        let positions: Vec<usize> = records.iter().map(|record| sdk.position(record, dimension.id) as usize).collect();
        let extent = positions.iter().max()? + 1;
        size = size.checked_mul(extent).filter(|size| *size <= MAX_INSTANCES)?;
        cells.iter_mut().zip(positions).for_each(|(cell, position)| *cell = *cell * extent + position);
        shape.push(Dimension { name: dimension.name.clone(), size: extent as u32 });
    }
    // gfx1201 gives several TA records one id. Each is an instance, so they get a dimension of their own.
    let repeats = records.len().div_ceil(size);
    shape.extend((repeats > 1).then(|| Dimension { name: "DIMENSION_UNNAMED".into(), size: repeats as u32 }));
    let (mut values, mut filled) = (vec![0; size * repeats], vec![0; size]);
    for (record, cell) in records.iter().zip(cells) {
        (record.value >= 0.0 && record.value.is_finite() && filled[cell] < repeats).then_some(())?;
        values[cell * repeats + filled[cell]] = record.value as u64;
        filled[cell] += 1;
    }
    (repeats > 0).then_some(Counts { shape, values })
}
