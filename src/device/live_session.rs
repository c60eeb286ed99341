//! Counting through a worker. The SDK is asked only for basic counters and accumulators; formulas are ours.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use indexmap::IndexMap;
use rocpmc_core::catalog::{Agent, Catalog, Dimension, Register, Source};
use rocpmc_core::expr::Mode;
use tempfile::TempDir;

use super::queues::{self, Queue, Queues};
use super::topology_view::{self, is_readable};
use super::worker::{ExtraCounter, Failure, GpuToOpen, NextPass, Open, Opened, Read, TakeTurns, Worker};
use super::{
    Error, GpuProblem, GpuToCount, PassRegisters, RegisterCounts, Session, Turn, TurnResult, Usage, Window, system,
};

/// A turn takes the SDK about a millisecond, and its first one a tenth of a second.
const TURN_TIMEOUT: Duration = Duration::from_secs(5);

pub struct LiveSession {
    worker: Worker,
    /// The worker reads its GPUs from this folder, if there is one.
    _topology: Option<TempDir>,
    agents: BTreeMap<u32, Agent>,
    opened: Opened,
    defined: BTreeSet<String>,
    has_capability: bool,
    /// The queues that other processes had when the locks were taken. A card's lock makes those of just one partition
    /// count, and all that are made later.
    older_queues: Vec<Queue>,
    usage: Option<Usage>,
    /// The passes of each GPU, by the id that the worker knows them by, with their counters' shapes once the worker has
    /// sent them.
    passes: IndexMap<(u32, PassRegisters), Vec<Arc<[Dimension]>>>,
}

/// The SDK's own name for a register, or else one that no release can have taken.
fn name_of(catalog: &Catalog, used: Register) -> (String, bool) {
    let basic = &catalog.counters[used.basic].definition;
    match used.mode {
        Mode::Plain if !basic.extra => (basic.name.clone(), false),
        mode => (format!("ROCPMC_{}_{mode:?}_{}", catalog.arch, basic.name), true),
    }
}

/// The definitions that the SDK needs to count `used`.
fn extras_for(catalog: &Catalog, used: Register) -> Vec<ExtraCounter> {
    let plain = Register { mode: Mode::Plain, ..used };
    let mut sources = vec![(plain, catalog.counters[used.basic].definition.source.clone())];
    if used != plain {
        sources.push((used, Source::Formula(used.mode.applied_to(&name_of(catalog, plain).0))));
    }
    let mut extras = Vec::new();
    for (register, source) in sources {
        let (name, is_extra) = name_of(catalog, register);
        if is_extra {
            let (block, event, expression) = source.to_parts();
            extras.push(ExtraCounter { arch: catalog.arch.clone(), name, block, event, expression });
        }
    }
    extras
}

/// The value of `ROCR_VISIBLE_DEVICES` that keeps the runtime's queues off all other GPUs.
fn visible_devices(all: &[Agent], counted: &[GpuToCount]) -> String {
    let name = |GpuToCount { agent, .. }: &GpuToCount| {
        if !agent.uuid.is_empty() && all.iter().filter(|other| other.uuid == agent.uuid).count() == 1 {
            return agent.uuid.clone();
        }
        // The runtime numbers only the GPUs that it can open.
        all.iter().filter(|other| other.index < agent.index && is_readable(other)).count().to_string()
    };
    counted.iter().map(name).collect::<Vec<_>>().join(",")
}

impl LiveSession {
    pub fn open(
        all: &[Agent],
        counted: &[GpuToCount],
        topology: Option<TempDir>,
        spawn_worker: impl FnOnce(&[(&str, &str)]) -> Result<Worker, Error>,
    ) -> Result<Self, Error> {
        let catalogs = counted.iter().filter_map(|gpu| Some((gpu.agent.catalog.as_deref().ok()?, &gpu.uses)));
        let extras: BTreeSet<ExtraCounter> =
            catalogs.flat_map(|(catalog, uses)| uses.iter().flat_map(|used| extras_for(catalog, *used))).collect();
        let defined = extras.iter().map(|extra| extra.name.clone()).collect();
        let visible = visible_devices(all, counted);
        let mut environment = [rocpmc_sys::SAMPLING_ENVIRONMENT, &[("ROCR_VISIBLE_DEVICES", &visible)]].concat();
        if let Some(folder) = topology.as_ref().and_then(|folder| folder.path().to_str()) {
            environment.push((topology_view::VARIABLE, folder));
        }
        let mut worker = spawn_worker(&environment)?;
        let to_open = |GpuToCount { agent, .. }: &GpuToCount| GpuToOpen {
            index: agent.index,
            render_minor: agent.render_minor,
            pci_address: agent.pci_address.clone(),
            topology: agent.topology,
        };
        let gpus = counted.iter().map(to_open).collect();
        worker.send(Open { gpus, extras: extras.into_iter().collect() });
        let agents = counted.iter().map(|gpu| (gpu.agent.index, gpu.agent.clone())).collect();
        Ok(Self {
            worker,
            _topology: topology,
            agents,
            opened: Opened::default(),
            defined,
            has_capability: system::has_capability(),
            older_queues: Vec::new(),
            usage: None,
            passes: IndexMap::new(),
        })
    }

    fn catalog(&self, gpu: u32) -> Option<&Catalog> {
        self.agents.get(&gpu)?.catalog.as_deref().ok()
    }

    /// A warning that names no known GPU counts against all.
    fn was_refused_lock(&self, gpu: u32) -> bool {
        let named = |handle: Option<u64>| self.opened.gpus_by_handle.get(&handle?);
        self.opened.refused_lock.contains(&gpu)
            || self.worker.lock_warnings().any(|handle| named(handle).is_none_or(|named| *named == gpu))
    }

    fn has_older_queue(&self, agent: &Agent) -> bool {
        self.older_queues.iter().any(|queue| queue.pci_address == agent.pci_address && queue.folder.exists())
    }

    fn next_pass(&mut self, Turn { gpu, next }: &Turn) -> Option<NextPass> {
        let entry = self.passes.entry((*gpu, next.clone()?));
        let (id, is_known) = (entry.index(), !entry.or_default().is_empty());
        let catalog = self.catalog(*gpu)?;
        let mut counters = Vec::new();
        if !is_known {
            counters.extend(next.as_deref()?.iter().map(|used| name_of(catalog, *used).0));
        }
        Some(NextPass { id, counters })
    }

    fn window(&mut self, Read { pass, start, end, slack, shapes, values }: Read) -> Window {
        let known = &mut self.passes[pass];
        known.extend(shapes.into_iter().map(Arc::from));
        let mut values = values.into_iter();
        let counts = |shape: &Arc<[Dimension]>| {
            RegisterCounts::new(
                shape.clone(),
                values.by_ref().take(shape.iter().map(|dimension| dimension.size as usize).product()).collect(),
            )
        };
        Window { start, end, slack, counts: known.iter().map(counts).collect() }
    }
}

impl Session for LiveSession {
    fn begin(&mut self) -> Result<bool, Failure> {
        let Some(opened) = self.worker.answer::<Open>(Duration::ZERO)? else { return Ok(false) };
        self.opened = opened;
        self.worker.shorten_timeout(TURN_TIMEOUT);
        let mut queues = Queues::default();
        let others = queues::processes().into_iter().filter(|pid| Some(pid.unsigned_abs()) != self.worker.pid());
        self.older_queues = others.flat_map(|pid| queues.of(pid)).collect();
        Ok(true)
    }

    fn turn(&mut self, turns: &[Turn], patience: Duration) -> Result<Option<Vec<TurnResult>>, Failure> {
        if !self.worker.owes_answer() {
            let question = TakeTurns(turns.iter().map(|turn| (turn.gpu, self.next_pass(turn))).collect());
            self.worker.send(question);
        }
        let Some((results, usage)) = self.worker.answer::<TakeTurns>(patience)? else { return Ok(None) };
        self.usage = Some(usage);
        let with_window = |TurnResult { ended, refused }: TurnResult<Read>| TurnResult {
            ended: ended.map(|read| read.map(|read| self.window(read))),
            refused,
        };
        Ok(Some(results.into_iter().map(with_window).collect()))
    }

    fn can_count(&self, gpu: u32, used: Register) -> bool {
        self.catalog(gpu)
            .map(|catalog| name_of(catalog, used))
            .is_some_and(|(name, is_extra)| !is_extra || self.defined.contains(&name))
    }

    fn problems(&self, gpu: u32) -> Vec<GpuProblem> {
        let Some(agent) = self.agents.get(&gpu) else { return Vec::new() };
        // The SDK's warning blames permissions whatever the cause, so the capability is checked here.
        let mut problems = Vec::new();
        if !self.has_capability {
            problems.push(GpuProblem::NoCapability);
        } else if self.opened.driver_lacks_lock {
            problems.push(GpuProblem::NoDeviceLock);
        } else if self.agents.keys().all(|partition| self.was_refused_lock(*partition)) {
            problems.push(GpuProblem::LockTaken);
        } else if self.was_refused_lock(gpu) && self.has_older_queue(agent) {
            problems.push(GpuProblem::LockOfSibling);
        }
        problems.extend(system::power_problem(agent));
        problems
    }

    fn usage(&self) -> Option<Usage> {
        self.usage
    }

    fn end(&mut self) -> bool {
        self.worker.end()
    }
}
