//! The device counting service: its set-up, and the states of a context.

use std::sync::{Arc, Mutex, MutexGuard};
use std::time::{Duration, Instant};
use std::{mem, process, slice, thread};

use rocpmc_sys::raw::{rocprofiler_agent_id_t, rocprofiler_counter_record_t};

use super::Sdk;
use super::agents::PlacedGpu;
use super::configs::Config;
use super::faults::Subject;
use super::real_runtime::RealRuntime;
use super::status::*;
use crate::fault::{FIRST_START, SAMPLE, START};
use crate::machine::Rival;
use crate::{Call, Fault};

// As reported for gfx1201 on ROCm 7.2.1. A start and a stop take half of their total each.
const SAMPLE_DELAY: Duration = Duration::from_micros(400);
const SWITCH_DELAY: Duration = Duration::from_micros(75);
const LOCKING_SWITCH_DELAY: Duration = Duration::from_millis(9);

/// Asks the tool for a config. It calls back into the library, so no mutex may be held around it.
pub(super) type Callback = Arc<dyn Fn() + Send + Sync>;

#[derive(Default)]
pub(super) struct Service(Mutex<State>);

#[derive(Default)]
struct State {
    configured: bool,
    initializing: bool,
    /// Whether the HSA runtime found a tool when it first started.
    hsa_attached: Option<bool>,
    /// At their handles minus one.
    contexts: Vec<Context>,
}

/// The SDK would let it hold several agents; the double has room for one.
#[derive(Default)]
struct Context {
    service: Option<(rocprofiler_agent_id_t, Callback)>,
    active: bool,
    in_callback: bool,
    config: Option<Arc<Config>>,
    /// When the registers were zeroed, and whether shader counters count. Absent after a failed start.
    window: Option<(Instant, bool)>,
}

impl Sdk {
    fn state(&self) -> MutexGuard<'_, State> {
        self.service.0.lock().unwrap()
    }

    fn with_context<T>(&self, handle: u64, access: impl FnOnce(&mut Context) -> T) -> Result<T, Status> {
        self.state().contexts.get_mut(handle.wrapping_sub(1) as usize).map(access).ok_or(CONTEXT_NOT_FOUND)
    }

    pub(super) fn is_active(&self, handle: u64) -> bool {
        self.with_context(handle, |context| context.active) == Ok(true)
    }

    pub(super) fn force_configure(&self, run_tool: impl FnOnce()) -> Result<(), Status> {
        if mem::replace(&mut self.state().configured, true) {
            return Err(CONFIGURATION_LOCKED);
        }
        self.state().initializing = true;
        run_tool();
        self.state().initializing = false;
        Ok(())
    }

    pub(super) fn create_context(&self, incoming: u64) -> Result<u64, Status> {
        let mut state = self.state();
        match (incoming, state.initializing) {
            (0, true) => state.contexts.push(Context::default()),
            (0, false) => return Err(CONFIGURATION_LOCKED),
            _ => return Err(CONTEXT_ID_NOT_ZERO),
        }
        Ok(state.contexts.len() as u64)
    }

    pub(super) fn configure_service(
        &self,
        context: u64,
        agent: rocprofiler_agent_id_t,
        callback: Callback,
    ) -> Result<(), Status> {
        let gpu = self.agents.placed_gpu(agent)?;
        self.strike("rocprofiler_configure_device_counting_service", gpu, None)?;
        // The SDK reads its definitions here, so it is too late to add any.
        self.counters();
        match self.with_context(context, |context| context.service.is_some()) {
            Ok(false) => self.with_context(context, |context| context.service = Some((agent, callback)))?,
            Ok(true) => return Err(INVALID_ARGUMENT),
            Err(_) => return Err(CONTEXT_INVALID),
        }
        if !self.locks.per_start {
            self.lock(gpu.card as usize, agent.handle);
        }
        Ok(())
    }

    pub(super) fn hsa_init(&self) -> Result<(), Status> {
        let gpus = self.agents.visible_gpus();
        self.log(Call::HsaInit { pid: process::id(), gpus: gpus.clone() });
        self.faults.enter("hsa_init", Subject { gpus: &gpus, counters: &[] })?;
        if self.habits.real_runtime {
            let runtime = self.real_runtime.get_or_init(RealRuntime::start);
            self.agents.gpus().filter(|gpu| gpu.visible).for_each(|gpu| runtime.make_queues(gpu, 1));
        }
        let state = &mut *self.state();
        state.hsa_attached.get_or_insert(state.configured);
        Ok(())
    }

    /// Every failure but an injected status leaves the context active.
    pub(super) fn start(&self, handle: u64) -> Result<(), Status> {
        let (was_active, service) =
            self.with_context(handle, |context| (mem::replace(&mut context.active, true), context.service.clone()))?;
        let Some((agent, callback)) = service.filter(|_| !was_active) else { return Ok(()) };
        let gpu = self.agents.placed_gpu(agent)?;
        if self.state().hsa_attached != Some(true) {
            return Err(HSA_NOT_LOADED);
        }
        if !gpu.visible {
            return Err(ERROR);
        }

        self.with_context(handle, |context| context.in_callback = true)?;
        callback();
        self.with_context(handle, |context| context.in_callback = false)?;
        let config = self.with_context(handle, |context| context.config.clone())?;

        let is_first = config.as_ref().is_some_and(|config| config.pass.get().is_none());
        for call in [START].into_iter().chain(is_first.then_some(FIRST_START)) {
            match self.strike(call, gpu, config.as_deref()) {
                Ok(Some(Fault::FailedStartStaysActive(status))) => return Err(status),
                Ok(_) => {}
                Err(status) => return self.with_context(handle, Context::reset).and(Err(status)),
            }
        }
        let Some(config) = config else { return Ok(()) };
        config.pass.get_or_init(|| self.build_pass(&gpu.model, &config.serials, &config.slots));
        if let Some(runtime) = self.real_runtime.get() {
            runtime.make_queues(gpu, 2);
        }
        if self.locks.per_start {
            self.lock(gpu.card as usize, agent.handle);
        }
        self.delay_switch();
        let power_gated = self.habits.unstable_power_state && gpu.model.generation() >= 10;
        let shaders_count = self.locks.holds(gpu.card as usize) && !power_gated;
        self.with_context(handle, |context| context.window = Some((Instant::now(), shaders_count)))
    }

    pub(super) fn set_config(&self, context: u64, config: u64) -> Result<(), Status> {
        let config = self.configs.get(config).ok_or(PROFILE_NOT_FOUND)?;
        self.with_context(context, |context| {
            let (agent, _) = context.service.as_ref().filter(|_| context.in_callback).ok_or(CONFIGURATION_LOCKED)?;
            if agent.handle != config.agent {
                return Err(AGENT_MISMATCH);
            }
            context.config = Some(config);
            Ok(())
        })?
    }

    /// Hands the records to `write` with their indices, all below the `count` that came in.
    pub(super) fn sample(
        &self,
        handle: u64,
        count: &mut usize,
        mut write: impl FnMut(usize, rocprofiler_counter_record_t),
    ) -> Result<(), Status> {
        let (gpu, config) = self.active(handle)?.ok_or(CONTEXT_NOT_STARTED)?;
        let fault = self.strike(SAMPLE, gpu, config.as_deref())?;
        if *count == 0 {
            return Err(OUT_OF_RESOURCES);
        }
        // The SDK reads the registers first, and then takes its time over the answer.
        let read_at = Instant::now();
        self.delay(SAMPLE_DELAY);
        if let Some(runtime) = self.real_runtime.get() {
            runtime.await_read();
        }
        let window = self.with_context(handle, |context| context.window)?.filter(|_| fault != Some(Fault::NoRecords));
        let pass = config.as_ref().and_then(|config| config.pass.get());
        let capacity = mem::take(count);
        if let Some((pass, (started, shaders_count))) = pass.zip(window) {
            let counted = read_at - started;
            let records = match self.machine.rival(gpu.card as usize) {
                // It last cleared the registers at some moment of the window.
                Some(Rival::Clearing) => pass.read(counted.mul_f64(0.9 * fastrand::f64()), false),
                Some(Rival::Quiet) => pass.read(counted, false),
                None => pass.read(counted, shaders_count),
            };
            *count = pass.record_count();
            if *count > capacity {
                return Err(OUT_OF_RESOURCES);
            }
            records.enumerate().for_each(|(index, record)| write(index, record));
        }
        Ok(())
    }

    pub(super) fn stop(&self, handle: u64) -> Result<(), Status> {
        let Some((gpu, config)) = self.active(handle)? else {
            // A context that counts dispatches has no GPU of its own.
            let was_active = self.with_context(handle, |context| mem::take(&mut context.active))?;
            return if was_active { Ok(()) } else { Err(CONTEXT_NOT_FOUND) };
        };
        self.strike("rocprofiler_stop_context", gpu, config.as_deref())?;
        self.delay_switch();
        if self.locks.per_start {
            self.locks.release(gpu.card as usize);
        }
        self.with_context(handle, Context::reset)
    }

    /// The GPU and config of a context, if it is active.
    fn active(&self, handle: u64) -> Result<Option<Running<'_>>, Status> {
        self.with_context(handle, |context| {
            let (agent, _) = context.service.as_ref().filter(|_| context.active)?;
            Some((self.agents.placed_gpu(*agent).ok()?, context.config.clone()))
        })
    }

    fn strike(&self, call: &str, gpu: &PlacedGpu, config: Option<&Config>) -> Result<Option<Fault>, Status> {
        let counters = config.map_or(&[][..], |config| &config.names);
        self.faults.enter(call, Subject { gpus: slice::from_ref(&gpu.index), counters })
    }

    fn delay_switch(&self) {
        self.delay(if self.locks.per_start { LOCKING_SWITCH_DELAY } else { SWITCH_DELAY });
    }

    /// The SDK spins, but sleeping leaves a benchmark only the caller's own cost.
    fn delay(&self, duration: Duration) {
        if self.habits.reported_delays {
            thread::sleep(duration);
        }
    }
}

type Running<'a> = (&'a PlacedGpu, Option<Arc<Config>>);

impl Context {
    fn reset(&mut self) {
        *self = Self { service: self.service.take(), ..Self::default() };
    }
}
