//! Device counting: start a pass on a GPU, read it, stop it.

use std::cell::Cell;
use std::ffi::c_void;
use std::path::Path;

use crate::hsa::Hsa;
use crate::raw::{
    ROCPROFILER_COUNTER_FLAG_NONE, ROCPROFILER_STATUS_ERROR_OUT_OF_RESOURCES, rocprofiler_agent_id_t,
    rocprofiler_context_id_t, rocprofiler_counter_config_id_t, rocprofiler_device_counting_agent_cb_t,
    rocprofiler_status_t, rocprofiler_user_data_t,
};
use crate::sdk::{exclusive, require};
use crate::{
    AgentId, AgentInfo, Config, DriverLock, Error, Record, Sdk, Version, driver_lock, handler_thread, registration,
};

/// Never zero, for which the SDK does not say how many records it has.
const FIRST_CAPACITY: usize = 1024;
/// The newest SDK that is known to pair GPUs by position. AMD means to go by the driver's own numbers one day.
const PAIRS_BY_POSITION: Version = Version { major: 1, minor: 3, patch: 2 };

// What a start tells its callback, and hears back. The callback runs on the thread that starts.
thread_local! {
    static WANTED: Cell<Option<rocprofiler_counter_config_id_t>> = const { Cell::new(None) };
    static ANSWER: Cell<Option<rocprofiler_status_t>> = const { Cell::new(None) };
}

/// Counts on a fixed set of GPUs, each with its own pass. Dropping it stops them, but frees no device lock that
/// lasts until exit.
///
/// Success does not mean that the numbers are right: see [`is_lock_warning`](crate::is_lock_warning).
#[derive(Debug)]
pub struct Sampler<'sdk> {
    sdk: &'sdk Sdk,
    hsa: Hsa,
    contexts: Vec<Context>,
    buffer: Vec<Record>,
}

#[derive(Debug)]
struct Context {
    agent: AgentId,
    id: rocprofiler_context_id_t,
    /// The SDK may regard it as started.
    active: bool,
}

impl Sdk {
    /// Sets up counting on `agents`, and starts the HSA runtime in `hsa_library`, which puts a queue on every GPU
    /// that it sees. Under [`SAMPLING_ENVIRONMENT`](crate::SAMPLING_ENVIRONMENT) this takes the device locks.
    ///
    /// A process has one attempt, even if it fails. The library edits the environment here too.
    #[doc(alias = "rocprofiler_force_configure", alias = "rocprofiler_configure_device_counting_service")]
    pub fn sampler(&self, hsa_library: &Path, agents: &[AgentId]) -> Result<Sampler<'_>, Error> {
        require!(
            self.raw,
            self.library,
            rocprofiler_start_context,
            rocprofiler_sample_device_counting_service,
            rocprofiler_stop_context
        );
        let mut agents = agents.to_vec();
        agents.sort_by_key(|agent| agent.0);
        agents.dedup();
        let gpus = self.gpus()?;

        let _exclusive = exclusive();
        // Loaded first, so that a broken install takes no lock. Started last, or it would not attach to the SDK.
        let hsa = Hsa::open(hsa_library)?;
        let ids = registration::create_contexts(self, &agents, Some(choose_config))?;
        hsa.init()?;
        for gpu in gpus.iter().filter(|gpu| agents.contains(&gpu.id)) {
            check_pairing(&hsa, gpu, self.version())?;
        }
        let contexts = agents.into_iter().zip(ids).map(|(agent, id)| Context { agent, id, active: false }).collect();
        Ok(Sampler { sdk: self, hsa, contexts, buffer: vec![Record::default(); FIRST_CAPACITY] })
    }
}

/// The SDK pairs its GPUs with the runtime's by their numbers. The runtime leaves out those that it cannot open and
/// the SDK does not, so after such a GPU each would be given the counts of the next.
fn check_pairing(hsa: &Hsa, gpu: &AgentInfo, version: Version) -> Result<(), Error> {
    let Some(node) = hsa.node_of(gpu.gpu_id) else { return Ok(()) };
    if node == gpu.logical_node_id || (version > PAIRS_BY_POSITION && node == gpu.node_id) {
        return Ok(());
    }
    Err(Error::Mispaired { render_minor: gpu.drm_render_minor })
}

impl Sampler<'_> {
    /// Makes sure that the driver, at `device`, has been asked for the lock of these GPUs, which are of one card and
    /// are named by the driver's ids.
    pub fn complete_lock(&self, device: &Path, gpu_ids: &[u64]) -> DriverLock {
        driver_lock::complete(device, gpu_ids)
    }

    /// Counts `config` on `agent`, from zero. Any failure leaves the agent stopped; starting one that runs is such
    /// a failure.
    ///
    /// The SDK aborts here if the pass needs more registers than there are. It also keeps memory for good for
    /// each config that it has started, so reuse them.
    #[doc(alias = "rocprofiler_start_context")]
    pub fn start(&mut self, agent: AgentId, config: &Config<'_>) -> Result<(), Error> {
        let (sdk, context) = (self.sdk, self.context(agent)?);
        let outcome = context.start(sdk, config);
        if outcome.is_err() {
            // Otherwise the next start would succeed and do nothing. The first error is the one that explains.
            let _ = context.stop(sdk);
        }
        outcome
    }

    /// The counts since the start, a record for each instance of each counter. Reading does not reset them.
    #[doc(alias = "rocprofiler_sample_device_counting_service")]
    pub fn sample(&mut self, agent: AgentId) -> Result<&[Record], Error> {
        let context = self.context(agent)?.id;
        let _exclusive = exclusive();
        loop {
            let mut count = self.buffer.len();
            // SAFETY: the buffer holds `count` records in the SDK's layout, for which any bytes are valid. Without
            // the asynchronous flag the SDK has finished with it on return.
            let status = unsafe {
                self.sdk.raw.rocprofiler_sample_device_counting_service(
                    context,
                    rocprofiler_user_data_t::default(),
                    ROCPROFILER_COUNTER_FLAG_NONE,
                    self.buffer.as_mut_ptr().cast(),
                    &mut count,
                )
            };
            if status == ROCPROFILER_STATUS_ERROR_OUT_OF_RESOURCES && count > self.buffer.len() {
                self.buffer.resize(count, Record::default());
                continue;
            }
            self.sdk.check("rocprofiler_sample_device_counting_service", status)?;
            return if count == 0 { Err(Error::NoRecords) } else { Ok(&self.buffer[..count]) };
        }
    }

    /// Fails with status 2 if `agent` is not running.
    #[doc(alias = "rocprofiler_stop_context")]
    pub fn stop(&mut self, agent: AgentId) -> Result<(), Error> {
        let sdk = self.sdk;
        self.context(agent)?.stop(sdk)
    }

    /// Puts the runtime's handler thread to sleep until the next call, since it would spin. Counting goes on.
    pub fn rest(&mut self) {
        handler_thread::park(&self.hsa);
    }

    /// Every call into the SDK begins here, and may need the handler thread.
    fn context(&mut self, agent: AgentId) -> Result<&mut Context, Error> {
        handler_thread::resume();
        self.contexts.iter_mut().find(|context| context.agent == agent).ok_or(Error::NotSampled(agent))
    }
}

impl Drop for Sampler<'_> {
    /// The SDK's own clean-up at exit would leave the hardware counting.
    fn drop(&mut self) {
        handler_thread::resume();
        for context in self.contexts.iter_mut().filter(|context| context.active) {
            let _ = context.stop(self.sdk);
        }
    }
}

impl Context {
    fn start(&mut self, sdk: &Sdk, config: &Config<'_>) -> Result<(), Error> {
        let _exclusive = exclusive();
        self.active = true;
        WANTED.set(Some(config.id));
        // SAFETY: the call takes only a handle, and its callback is `choose_config`.
        let status = unsafe { sdk.raw.rocprofiler_start_context(self.id) };
        WANTED.take();
        let answer = ANSWER.take();
        let function = "rocprofiler_start_context";
        sdk.check(function, status)?;
        sdk.check("set_config in rocprofiler_start_context", answer.ok_or(Error::CallbackSkipped { function })?)
    }

    fn stop(&mut self, sdk: &Sdk) -> Result<(), Error> {
        let _exclusive = exclusive();
        // SAFETY: the call takes only a handle.
        sdk.check("rocprofiler_stop_context", unsafe { sdk.raw.rocprofiler_stop_context(self.id) })?;
        self.active = false;
        Ok(())
    }
}

/// The SDK forgets the config at every start. Nothing here can panic.
unsafe extern "C" fn choose_config(
    context: rocprofiler_context_id_t,
    _agent: rocprofiler_agent_id_t,
    set_config: rocprofiler_device_counting_agent_cb_t,
    _user_data: *mut c_void,
) {
    if let (Some(config), Some(set_config)) = (WANTED.take(), set_config) {
        // SAFETY: the SDK's own function, called within the callback that it was given to.
        ANSWER.set(Some(unsafe { set_config(context, config) }));
    }
}
