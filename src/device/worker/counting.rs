//! The worker's device counting: it opens and closes windows.

use std::collections::{BTreeMap, HashMap};
use std::path::Path;
use std::time::Duration;

use rocpmc_sys::{AgentId, Config, CounterId, DimensionInfo, DriverLock, Record, Sampler, Sdk};
use serde_json::json;

use super::call_times::CallTimes;
use super::error::WorkerError;
use super::layout::Layout;
use super::{ExtraCounter, GpuToOpen, NextPass, Open, Opened, Read, survey};
use crate::device::{TurnResult, monotonic_now, system};

/// The SDK builds a config's packets in its first start. If that takes this much longer, it is done once more.
const SLOW_START: Duration = Duration::from_millis(2);

pub struct Counting<'sdk> {
    sampler: Sampler<'sdk>,
    sdk: &'sdk Sdk,
    gpus: BTreeMap<u32, Gpu<'sdk>>,
}

struct Gpu<'sdk> {
    agent: AgentId,
    driver_id: u64,
    ids: HashMap<String, CounterId>,
    /// Kept for good, because the SDK never frees what it builds for a config.
    passes: HashMap<usize, Pass<'sdk>>,
    open: Option<OpenWindow>,
    starts: CallTimes,
}

struct OpenWindow {
    pass: usize,
    start: Duration,
    slack: Duration,
}

struct Pass<'sdk> {
    names: Vec<String>,
    config: Config<'sdk>,
    counters: Vec<(CounterId, Vec<DimensionInfo>)>,
    layout: Option<Layout>,
    has_told_shapes: bool,
    reads: CallTimes,
}

/// The extra counters as JSON, which is YAML too. Releases before ROCm 7.0 read another shape, and add it to the text
/// of their file.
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
    pub fn open(sdk: &'sdk Sdk, library: &Path, request: &Open) -> Result<Self, WorkerError> {
        if !request.extras.is_empty() {
            sdk.load_definitions(&definitions(sdk, &request.extras))?;
        }
        let listed = sdk.gpus()?;
        let mut gpus = BTreeMap::new();
        for GpuToOpen { index, render_minor, pci_address, topology } in &request.gpus {
            let found = listed.iter().find(|gpu| {
                let gpu = survey::describe(gpu);
                gpu.render_minor == *render_minor && gpu.pci_address == *pci_address && gpu.topology == *topology
            });
            let (agent, driver_id) = found.map(|gpu| (gpu.id, gpu.gpu_id)).ok_or(WorkerError::NoSuchGpu(*index))?;
            let ids = sdk
                .counters(agent)?
                .into_iter()
                .filter(|counter| !counter.is_constant)
                .map(|counter| (counter.name, counter.id));
            gpus.insert(
                *index,
                Gpu {
                    agent,
                    driver_id,
                    ids: ids.collect(),
                    passes: HashMap::new(),
                    open: None,
                    starts: CallTimes::of_starts(),
                },
            );
        }
        let runtime = rocpmc_sys::find_hsa_library(library).ok_or_else(|| WorkerError::NoRuntime(library.into()))?;
        let mut sampler = sdk.sampler(&runtime, &gpus.values().map(|gpu| gpu.agent).collect::<Vec<_>>())?;
        sampler.rest();
        Ok(Self { sampler, sdk, gpus })
    }

    pub fn complete_lock(&self) -> Opened {
        let gpu_ids: Vec<u64> = self.gpus.values().map(|gpu| gpu.driver_id).collect();
        let lock = self.sampler.complete_lock(&system::path("dev/kfd"), &gpu_ids);
        let is_refused = |gpu: &Gpu| matches!(&lock, DriverLock::Asked { refused } if refused.contains(&gpu.driver_id));
        Opened {
            gpus_by_handle: self.gpus.iter().map(|(index, gpu)| (gpu.agent.0, *index)).collect(),
            driver_lacks_lock: lock == DriverLock::Missing,
            refused_lock: self.gpus.iter().filter(|(_, gpu)| is_refused(gpu)).map(|(index, _)| *index).collect(),
        }
    }

    pub fn take(&mut self, turns: Vec<(u32, Option<NextPass>)>) -> Result<Vec<TurnResult<Read>>, WorkerError> {
        let results = turns.into_iter().map(|(gpu, next)| self.turn(gpu, next)).collect();
        self.sampler.rest();
        results
    }

    fn turn(&mut self, index: u32, next: Option<NextPass>) -> Result<TurnResult<Read>, WorkerError> {
        let Self { sampler, sdk, gpus } = self;
        let gpu = gpus.get_mut(&index).ok_or(WorkerError::NoSuchGpu(index))?;
        let mut turned = TurnResult { ended: None, refused: None };
        if let Some(open) = gpu.open.take() {
            turned.ended = Some(gpu.end_window(sampler, sdk, open).map_err(|error| error.to_string()));
        }
        if let Some(next) = next
            && let Err(error) = gpu.begin_window(sampler, sdk, next)
        {
            turned.refused = Some(error.to_string());
        }
        Ok(turned)
    }
}

impl<'sdk> Gpu<'sdk> {
    fn end_window(&mut self, sampler: &mut Sampler, sdk: &Sdk, open: OpenWindow) -> Result<Read, WorkerError> {
        let pass = self.passes.get_mut(&open.pass).ok_or(WorkerError::NotOpen)?;
        // The SDK sends its read to the GPU first, and spends the rest of the call on the answer.
        let end = monotonic_now();
        let records = sampler.sample(self.agent);
        let slack = open.slack + pass.reads.excess(monotonic_now() - end);
        let values = records.map_err(WorkerError::from).and_then(|records| pass.values(sdk, records));
        // The counters are stopped even if the read failed.
        let stopped = sampler.stop(self.agent);
        let values = values?;
        stopped?;
        let mut shapes = Vec::new();
        if let Some(layout) = &pass.layout
            && !pass.has_told_shapes
        {
            shapes.clone_from(&layout.shapes);
            pass.has_told_shapes = true;
        }
        Ok(Read { pass: open.pass, start: open.start, end, slack, shapes, values })
    }

    fn begin_window(&mut self, sampler: &mut Sampler, sdk: &'sdk Sdk, next: NextPass) -> Result<(), WorkerError> {
        let is_new = !self.passes.contains_key(&next.id);
        if is_new {
            self.passes.insert(next.id, self.new_pass(sdk, next.counters)?);
        }
        let mut open = self.start(sampler, next.id)?;
        if is_new && open.slack > SLOW_START {
            sampler.stop(self.agent)?;
            open = self.start(sampler, next.id)?;
        }
        self.open = Some(open);
        Ok(())
    }

    /// Starting the counters is the last thing that the SDK does in the call.
    fn start(&mut self, sampler: &mut Sampler, pass: usize) -> Result<OpenWindow, WorkerError> {
        let called = monotonic_now();
        sampler.start(self.agent, &self.passes[&pass].config)?;
        let start = monotonic_now();
        Ok(OpenWindow { pass, start, slack: self.starts.excess(start - called) })
    }

    fn new_pass(&self, sdk: &'sdk Sdk, names: Vec<String>) -> Result<Pass<'sdk>, WorkerError> {
        let id = |name: &String| self.ids.get(name).copied().ok_or_else(|| WorkerError::NoSuchCounter(name.clone()));
        let ids: Vec<CounterId> = names.iter().map(id).collect::<Result<_, _>>()?;
        let counters = ids.iter().map(|id| Ok((*id, sdk.dimensions(*id)?))).collect::<Result<_, WorkerError>>()?;
        Ok(Pass {
            names,
            config: sdk.create_config(self.agent, &ids)?,
            counters,
            layout: None,
            has_told_shapes: false,
            reads: CallTimes::of_reads(),
        })
    }
}

impl Pass<'_> {
    /// Records may change their order, but not their number.
    fn values(&mut self, sdk: &Sdk, records: &[Record]) -> Result<Vec<u64>, WorkerError> {
        let bad = || WorkerError::BadRecords(self.names.join(" "));
        if self.layout.as_ref().is_none_or(|layout| !layout.fits(records)) {
            let layout = Layout::of(sdk, &self.counters, records).ok_or_else(bad)?;
            if self.layout.as_ref().is_some_and(|old| old.shapes != layout.shapes) {
                return Err(bad());
            }
            self.layout = Some(layout);
        }
        self.layout.as_ref().and_then(|layout| layout.values(records)).ok_or_else(bad)
    }
}
