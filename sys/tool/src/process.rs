//! The counting in one process: its GPUs' configs, its ledger, and the thread that writes its file.

use std::hash::{BuildHasher, RandomState};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Mutex, MutexGuard, OnceLock, PoisonError};
use std::thread::{self, Thread};
use std::time::{Duration, Instant};

use crate::format::{Gpu, Heading, Launch};
use crate::progress::{Counts, Requests, Watchdog};
use crate::raw::*;
use crate::requests::{Answer, POLLING_INTERVAL};
use crate::sdk::Sdk;
use crate::task::Task;
use crate::{Dispatch, Ledger, Rank, Writer, ranges, system};

/// The file is also written whenever the GPUs fall idle, since `_exit` may come next and gives no warning. Those writes
/// may take one part in this many of the time, and may run ahead of that share by [`WRITING_CREDIT`].
const TIME_PER_WRITING_TIME: u32 = 200;
const WRITING_CREDIT: Duration = Duration::from_secs(10);
/// A signal that ends the process waits this long for the last kernels and counts.
const LAST_KERNELS: Duration = Duration::from_millis(200);
const TICK: Duration = Duration::from_micros(500);
/// No queue holds so many dispatches, so the SDK has stopped telling of their ends.
const MAX_RUNNING: usize = 1 << 20;

pub struct Process {
    task: &'static Task,
    heading: Heading,
    /// Nothing more is counted, since the process is ending or something failed.
    has_ended: AtomicBool,
    is_finishing: AtomicBool,
    is_signalled: AtomicBool,
    state: Mutex<State>,
    /// Adding a GPU may take the loader's lock, whose holder may want the state, so it has a lock of its own.
    adding_agent: Mutex<()>,
    /// This thread starts with the first dispatch, so that a process that has none leaves no file.
    writing: OnceLock<Thread>,
    writes_when_idle: AtomicBool,
    has_written_all: AtomicBool,
}

struct State {
    ledger: Ledger,
    agents: Vec<Agent>,
    captured: u64,
    last_id: u64,
}

struct Agent {
    id: u64,
    /// The GPU's place in the ledger, unless it is left alone.
    gpu: Option<usize>,
    passes: Vec<Pass>,
}

struct Pass {
    config: rocprofiler_counter_config_id_t,
    /// For each counter, the part of its id that its records carry.
    keys: Vec<u16>,
}

/// What became of a launch.
pub struct Launched {
    pub config: Option<rocprofiler_counter_config_id_t>,
    /// It is the first on its GPU, whose configs have just been made if it is counted.
    pub is_first: bool,
}

impl State {
    fn place_of(&self, agent: rocprofiler_agent_id_t) -> Option<usize> {
        self.agents.iter().position(|known| known.id == agent.handle)
    }

    fn is_idle(&self) -> bool {
        self.ledger.running() == 0 && self.ledger.awaited() == 0
    }
}

impl Process {
    pub fn new(task: &'static Task, demangle: fn(&str) -> String) -> Self {
        let rank = Rank::of_this_process().map(|rank| rank.number);
        let heading = Heading { pid: std::process::id().into(), host: system::host_name(), rank };
        let ledger = Ledger::new(&heading, RandomState::new().hash_one(heading.pid), demangle);
        Self {
            task,
            heading,
            has_ended: false.into(),
            is_finishing: false.into(),
            is_signalled: false.into(),
            state: Mutex::new(State { ledger, agents: Vec::new(), captured: 0, last_id: 0 }),
            adding_agent: Mutex::new(()),
            writing: OnceLock::new(),
            writes_when_idle: true.into(),
            has_written_all: false.into(),
        }
    }

    pub fn has_ended(&self) -> bool {
        self.has_ended.load(Ordering::Acquire)
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn with_ledger(&self, change: impl FnOnce(&mut Ledger)) {
        change(&mut self.state().ledger);
    }

    /// To be called on the thread that launches the kernel, which has its ranges.
    pub fn launch(
        &'static self,
        info: &rocprofiler_kernel_dispatch_info_t,
        is_captured: bool,
    ) -> Result<Launched, String> {
        let mut state = self.state();
        let Some(place) = state.place_of(info.agent_id) else {
            drop(state);
            self.add_agent(info.agent_id)?;
            return Ok(Launched { is_first: true, ..self.launch(info, is_captured)? });
        };
        let state = &mut *state;
        let agent = &state.agents[place];
        let Some(gpu) = agent.gpu else { return Ok(Launched { config: None, is_first: false }) };
        if state.ledger.running() >= MAX_RUNNING {
            return Err("rocprofiler-sdk does not say when kernels finish".into());
        }
        let items = |size: rocprofiler_dim3_t| (u64::from(size.x) * u64::from(size.y)).saturating_mul(size.z.into());
        let launch = Launch {
            grid: items(info.grid_size),
            workgroup: items(info.workgroup_size),
            lds_bytes: info.group_segment_size,
            scratch_bytes: info.private_segment_size,
        };
        let (kernel_id, id, range) = (info.kernel_id, info.dispatch_id, ranges::innermost(&mut state.ledger));
        let pass =
            state.ledger.launch(&Dispatch { gpu, kernel_id, id, launch, range, is_outside_capture: !is_captured });
        state.captured += u64::from(is_captured);
        state.last_id = state.last_id.max(id);
        Ok(Launched { config: pass.map(|pass| agent.passes[pass].config), is_first: false })
    }

    pub fn finish_dispatch(&self, data: &rocprofiler_callback_tracing_kernel_dispatch_data_t) {
        let mut state = self.state();
        state.ledger.finish(data.dispatch_info.dispatch_id, data.start_timestamp, data.end_timestamp);
        self.write_if_idle(state);
    }

    pub fn count(&self, data: &rocprofiler_dispatch_counting_service_data_t, records: &[rocprofiler_counter_record_t]) {
        let (mut state, info) = (self.state(), &data.dispatch_info);
        let State { ledger, agents, .. } = &mut *state;
        if let Some(agent) = agents.iter().find(|agent| agent.id == info.agent_id.handle) {
            let values_of = |pass: usize| agent.passes[pass].sums(records);
            ledger.count(info.dispatch_id, data.start_timestamp, data.end_timestamp, values_of);
        }
        self.write_if_idle(state);
    }

    fn write_if_idle(&self, state: MutexGuard<'_, State>) {
        let is_idle = state.is_idle();
        drop(state);
        if is_idle && self.writes_when_idle.load(Ordering::Relaxed) {
            self.writing.get().inspect(|writing| writing.unpark());
        }
    }

    /// Tells the user now, and again in the report.
    pub fn warn(&self, note: &str) {
        if !self.has_ended() {
            self.state().ledger.note(note);
        }
        system::tell(&format!("process {}: {note}", self.heading.pid));
    }

    /// Turns counting off, and says why, once.
    pub fn fail(&self, failure: &str) {
        self.task.gate.schedule.cancel();
        if self.end(failure) {
            system::tell(&format!("counting is off in process {}, which runs on: {failure}", self.heading.pid));
        }
    }

    /// Returns when all is written.
    pub fn finish(&self) {
        self.is_finishing.store(true, Ordering::Release);
        self.await_writing(Duration::MAX);
    }

    /// Like [`Self::finish`], for a signal handler: it takes no lock, and gives up if the thread that the signal
    /// interrupted holds one.
    pub fn finish_on_signal(&self) {
        self.is_signalled.store(true, Ordering::Release);
        self.await_writing(5 * LAST_KERNELS);
    }

    pub fn is_signalled(&self) -> bool {
        self.is_signalled.load(Ordering::Acquire)
    }

    fn await_writing(&self, patience: Duration) {
        let Some(writing) = self.writing.get() else { return };
        writing.unpark();
        wait_until(patience, || self.has_written_all.load(Ordering::Acquire));
    }

    /// False if it had ended already.
    fn end(&self, failure: &str) -> bool {
        let mut state = self.state();
        let is_first = !self.has_ended.swap(true, Ordering::AcqRel);
        if is_first {
            state.ledger.end(failure);
        }
        is_first
    }

    #[cold]
    fn add_agent(&'static self, id: rocprofiler_agent_id_t) -> Result<(), String> {
        let _adding = self.adding_agent.lock().unwrap_or_else(PoisonError::into_inner);
        if self.state().place_of(id).is_some() {
            return Ok(());
        }
        let (gpu, plan) = (self.task.sdk.gpu(id)?, &self.task.plan);
        let index = gpu.index.unwrap_or_default();
        let names = plan.passes_on(index);
        let mut agent = Agent { id: id.handle, gpu: None, passes: Vec::new() };
        if !names.is_empty() && gpu.arch != plan.arch {
            system::tell(&format!(
                "GPU {index} is not counted: it is a {}, and the plan is for {}",
                gpu.arch, plan.arch
            ));
        } else if !names.is_empty() {
            if self.writing.get().is_none() {
                self.start_writing()?;
            }
            agent.passes = create_passes(&self.task.sdk, id, &names)?;
            agent.gpu = Some(self.state().ledger.add_gpu(Gpu { passes: names, ..gpu }));
        }
        self.state().agents.push(agent);
        Ok(())
    }

    fn start_writing(&'static self) -> Result<(), String> {
        let write = move || {
            let folder = self.task.results_folder.display();
            match std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| self.keep_writing())) {
                Ok(Ok(())) => {}
                Ok(Err(error)) => {
                    // This is told even at the end, when it is the last write that fails.
                    self.task.gate.schedule.cancel();
                    self.end("");
                    let pid = self.heading.pid;
                    system::tell(&format!(
                        "counting is off in process {pid}, which runs on: cannot write in {folder}: {error}"
                    ));
                }
                Err(_) => self.fail("a bug in rocpmc"),
            }
            self.has_written_all.store(true, Ordering::Release);
        };
        let started = system::with_signals_blocked(|| thread::Builder::new().name("rocpmc-writer".into()).spawn(write));
        let started = started.map_err(|error| format!("cannot start a thread: {error}"))?;
        self.writing.get_or_init(|| started.thread().clone());
        Ok(())
    }

    fn keep_writing(&self) -> std::io::Result<()> {
        let Task { results_folder, requests_folder, gate, .. } = self.task;
        let writer = Writer::create(results_folder, &self.heading)?;
        let mut requests =
            Requests::new(requests_folder, Answer::path(requests_folder, writer.path(), self.heading.rank));
        let (mut watchdog, mut last_poll, mut last_write) = (Watchdog::new(), Instant::now(), Instant::now());
        let mut credit = WRITING_CREDIT;
        loop {
            let (is_signalled, is_finishing) = (self.is_signalled(), self.is_finishing.load(Ordering::Acquire));
            if is_signalled {
                wait_until(LAST_KERNELS, || self.state().is_idle());
            }
            let status = gate.status();
            while let Some(trouble) = watchdog.trouble(&status) {
                self.warn(trouble);
            }
            if is_signalled || is_finishing {
                self.end("");
            }

            let (mut state, began) = (self.state(), Instant::now());
            let first_awaited = if requests.is_open() { state.ledger.awaited_ids().min() } else { None };
            let counts = Counts { captured: state.captured, last_id: state.last_id, first_awaited };
            let (is_last, changes) = (self.has_ended(), state.ledger.take_changes());
            // No dispatch waits for the disk.
            drop(state);
            writer.write(&changes)?;
            if is_last {
                requests.answer_at_end(counts);
                return Ok(());
            }
            credit = WRITING_CREDIT
                .min(credit + (began - last_write))
                .saturating_sub(began.elapsed() * TIME_PER_WRITING_TIME);
            last_write = began;
            self.writes_when_idle.store(credit >= POLLING_INTERVAL, Ordering::Relaxed);

            requests.answer_if_done(&status, counts);
            if last_poll.elapsed() >= POLLING_INTERVAL {
                requests.poll(&gate.schedule, counts.captured);
                last_poll = Instant::now();
            }
            thread::park_timeout(POLLING_INTERVAL.saturating_sub(last_poll.elapsed()));
        }
    }
}

fn wait_until(patience: Duration, is_over: impl Fn() -> bool) {
    let began = Instant::now();
    while !is_over() && began.elapsed() < patience {
        thread::sleep(TICK);
    }
}

fn create_passes(sdk: &Sdk, agent: rocprofiler_agent_id_t, passes: &[Vec<String>]) -> Result<Vec<Pass>, String> {
    let known = sdk.counters(agent)?;
    let id_of = |name: &String| known.get(name).copied().ok_or_else(|| format!("rocprofiler-sdk does not know {name}"));
    let mut created = Vec::new();
    for names in passes {
        let mut ids = names.iter().map(id_of).collect::<Result<Vec<_>, String>>()?;
        let keys = ids.iter().map(|id| id.handle as u16).collect();
        created.push(Pass { config: sdk.create_config(agent, &mut ids)?, keys });
    }
    Ok(created)
}

impl Pass {
    /// For each counter, the sum over its instances, as rocprofv3 gives it.
    fn sums(&self, records: &[rocprofiler_counter_record_t]) -> Vec<f64> {
        let key_of = |record: &rocprofiler_counter_record_t| (record.id >> 48) as u16;
        let mut sums = vec![None; self.keys.len()];
        for instances in records.chunk_by(|a, b| key_of(a) == key_of(b)) {
            if let Some(counter) = self.keys.iter().position(|key| *key == key_of(&instances[0])) {
                *sums[counter].get_or_insert(0.0) += instances.iter().map(|record| record.counter_value).sum::<f64>();
            }
        }
        sums.into_iter().map(|sum| sum.unwrap_or(f64::NAN)).collect()
    }
}
