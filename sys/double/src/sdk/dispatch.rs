//! The SDK's interceptor in the runtime's queues, through which it traces and counts dispatches.
//!
//! As in the SDK, a config that the hardware cannot hold aborts at its first dispatch. Where the real one could hang at
//! a start or a stop, the double aborts and says why.

use std::ffi::c_void;
use std::sync::atomic::Ordering;
use std::sync::{Mutex, MutexGuard, OnceLock};
use std::time::{Duration, Instant};
use std::{process, ptr, slice, thread};

use rocpmc_sys::raw::*;

use super::Sdk;
use super::exports::{SDK, run};
use super::faults::Subject;
use super::log::fatal;
use super::status::{INVALID_ARGUMENT, Status};
use crate::Fault;
use crate::fault::RECORDS;
use crate::runtime::Packet;

const WORKGROUP: u32 = 256;
/// What the SDK adds to a dispatch that it serialises, and to one that it counts too.
const SERIALISING_PACKETS: usize = 2;
const COUNTING_PACKETS: usize = 6;
/// The real SDK waits for 5 s at its end.
const PATIENCE_AT_END: Duration = Duration::from_millis(200);

#[derive(Default)]
pub(super) struct Dispatching {
    service: OnceLock<Service>,
    /// The runtime's tables, as they were before the SDK changed them.
    runtime: OnceLock<Runtime>,
    state: Mutex<State>,
}

struct Runtime(CoreApiTable, AmdExtTable);

// SAFETY: the only pointers in them that are not null are to functions.
unsafe impl Send for Runtime {}
// SAFETY: as above.
unsafe impl Sync for Runtime {}

#[derive(Default)]
struct State {
    dispatches: u64,
    /// From the start of a launch to the end of its completion.
    in_flight: u64,
    /// The process that first started counting, and so has the thread that delivers records.
    counting_pid: Option<u32>,
    /// A barrier came in one call with a dispatch, and will count as in flight for ever.
    has_lost_track: bool,
}

/// The double passes no data to callbacks.
struct Service {
    context: u64,
    on_dispatch: rocprofiler_dispatch_counting_service_cb_t,
    on_records: rocprofiler_dispatch_counting_record_cb_t,
}

struct Launched {
    info: rocprofiler_kernel_dispatch_info_t,
    records: Vec<rocprofiler_counter_record_t>,
}

impl Dispatching {
    /// The lock must not be held around a callback.
    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap()
    }

    /// To be called for each start and stop of a context.
    pub fn check_switch(&self, context: u64) {
        if self.service.get().is_some_and(|service| service.context == context) {
            let mut state = self.state();
            if state.in_flight > 0 || state.has_lost_track {
                fatal!("counting was started or stopped with a dispatch in flight, which can hang the SDK");
            }
            state.counting_pid.get_or_insert(process::id());
        }
    }

    pub fn check_at_end(&self) {
        let began = Instant::now();
        while self.state().in_flight > 0 && began.elapsed() < PATIENCE_AT_END {
            thread::sleep(Duration::from_millis(1));
        }
        if self.state().counting_pid.is_some_and(|pid| pid != process::id()) {
            fatal!("counting was started before a fork, so the SDK would wait for ever for its thread");
        }
        if self.state().has_lost_track {
            fatal!("the SDK would wait at exit for a barrier that it takes for a kernel");
        }
    }
}

#[unsafe(no_mangle)]
extern "C" fn double_configure_callback_dispatch_counting_service(
    context: rocprofiler_context_id_t,
    on_dispatch: rocprofiler_dispatch_counting_service_cb_t,
    dispatch_data: *mut c_void,
    on_records: rocprofiler_dispatch_counting_record_cb_t,
    records_data: *mut c_void,
) -> Status {
    run("rocprofiler_configure_callback_dispatch_counting_service", |sdk| {
        if !dispatch_data.is_null() || !records_data.is_null() {
            return Err(INVALID_ARGUMENT);
        }
        // The SDK reads its definitions here, so it is too late to add any.
        sdk.counters();
        let service = Service { context: context.handle, on_dispatch, on_records };
        sdk.dispatching.service.set(service).map_err(|_| INVALID_ARGUMENT)
    })
}

/// # Safety
/// The table is the runtime's own.
pub(super) unsafe fn intercept(table: &HsaApiTable) {
    // SAFETY: the caller vouches for it.
    unsafe {
        SDK.wait().dispatching.runtime.get_or_init(|| Runtime(*table.core_, *table.amd_ext_));
        (*table.core_).hsa_queue_create_fn = Some(create_queue);
    }
}

unsafe extern "C" fn create_queue(
    agent: u64,
    size: u32,
    kind: u32,
    on_error: *mut c_void,
    data: *mut c_void,
    private_bytes: u32,
    group_bytes: u32,
    queue: *mut *mut hsa_queue_t,
) -> u32 {
    let Runtime(core, extensions) = SDK.wait().dispatching.runtime.wait();
    // SAFETY: the caller's own arguments, and the queue that they gave.
    unsafe {
        core.hsa_queue_create_fn.unwrap()(agent, size, kind, on_error, data, private_bytes, group_bytes, queue);
        extensions.hsa_amd_queue_intercept_register_fn.unwrap()(*queue, Some(on_packets), (*queue).cast())
    }
}

unsafe extern "C" fn on_packets(
    packets: *const c_void,
    count: u64,
    _: u64,
    queue: *mut c_void,
    writer: hsa_amd_queue_intercept_packet_writer,
) {
    // SAFETY: the runtime lends so many packets, and the data is the queue.
    let (packets, queue) =
        unsafe { (slice::from_raw_parts(packets.cast::<Packet>(), count as usize), &*queue.cast::<hsa_queue_t>()) };
    let (sdk, mut rewritten) = (SDK.wait(), Vec::new());
    if packets.iter().any(|packet| packet.is_dispatch() != packets[0].is_dispatch()) {
        let mut state = sdk.dispatching.state();
        state.has_lost_track |= state.counting_pid.is_some();
    }
    for packet in packets {
        if packet.is_dispatch() && !sdk.tool.has_ended.load(Ordering::Acquire) {
            sdk.launch(*packet, queue.id, &mut rewritten);
        } else {
            rewritten.push(*packet);
        }
    }
    // SAFETY: a live array.
    unsafe { writer.unwrap()(rewritten.as_ptr().cast(), rewritten.len() as u64) };
}

impl Sdk {
    fn launch(&self, packet: Packet, queue_id: u64, rewritten: &mut Vec<Packet>) {
        let kernel = packet.kernel;
        let agent = self.agents.all.iter().find(|agent| agent.gpu_index() == Some(kernel.gpu));
        let agent = agent.unwrap_or_else(|| fatal!("there is no GPU {}", kernel.gpu));
        let gpu = agent.gpu().expect("it has a GPU's index");
        let mut state = self.dispatching.state();
        (state.dispatches, state.in_flight) = (state.dispatches + 1, state.in_flight + 1);
        let info = rocprofiler_kernel_dispatch_info_t {
            agent_id: rocprofiler_agent_id_t { handle: agent.handle },
            queue_id: rocprofiler_queue_id_t { handle: queue_id },
            kernel_id: kernel.id,
            dispatch_id: state.dispatches,
            workgroup_size: rocprofiler_dim3_t { x: WORKGROUP, y: 1, z: 1 },
            grid_size: rocprofiler_dim3_t { x: kernel.grid, y: 1, z: 1 },
            ..Default::default()
        };
        drop(state);
        let trace = |phase| {
            let data =
                rocprofiler_callback_tracing_kernel_dispatch_data_t { dispatch_info: info, ..Default::default() };
            self.trace(ROCPROFILER_CALLBACK_TRACING_KERNEL_DISPATCH, ROCPROFILER_KERNEL_DISPATCH_ENQUEUE, phase, data)
        };

        trace(ROCPROFILER_CALLBACK_PHASE_ENTER);
        let mut records = Vec::new();
        if let Some(service) = self.dispatching.service.get().filter(|service| self.is_active(service.context)) {
            // On gfx1250 this callback reads other fields of the packet for the grid, so no tool may rely on it.
            let dispatch_info = rocprofiler_kernel_dispatch_info_t {
                grid_size: rocprofiler_dim3_t { x: 1 << 19, y: 1 << 19, z: 1 << 19 },
                ..info
            };
            let data = rocprofiler_dispatch_counting_service_data_t { dispatch_info, ..Default::default() };
            let mut chosen = rocprofiler_counter_config_id_t::default();
            // SAFETY: the tool's callback, with two writable integers.
            unsafe { service.on_dispatch.unwrap()(data, &mut chosen, &mut Default::default(), ptr::null_mut()) };
            let added = if chosen.handle == 0 { SERIALISING_PACKETS } else { COUNTING_PACKETS };
            rewritten.extend(std::iter::repeat_n(Packet::barrier(), added));
            if chosen.handle != 0 {
                let config = self.configs.get(chosen.handle).filter(|config| config.agent == agent.handle);
                let config = config.unwrap_or_else(|| fatal!("the tool chose no config of GPU {}", kernel.gpu));
                let pass = config.pass.get_or_init(|| self.build_pass(gpu, &config.serials, &config.slots));
                let subject = Subject { gpus: slice::from_ref(&kernel.gpu), counters: &config.names };
                if !matches!(self.faults.enter(RECORDS, subject), Ok(Some(Fault::NoRecords)) | Err(_)) {
                    let is_power_gated = self.habits.unstable_power_state && gpu.generation() >= 10;
                    records.extend(pass.read(Duration::from_secs(kernel.seconds.into()), !is_power_gated));
                }
            }
        }
        trace(ROCPROFILER_CALLBACK_PHASE_EXIT);
        let mut packet = packet;
        packet.on_completion = Some(on_completion);
        packet.completion_data = Box::into_raw(Box::new(Launched { info, records })).expose_provenance();
        rewritten.push(packet);
    }
}

unsafe extern "C" fn on_completion(launched: usize, start_timestamp: u64, end_timestamp: u64) {
    // SAFETY: `launch` leaked the box for this one call.
    let Launched { info: dispatch_info, mut records } =
        *unsafe { Box::from_raw(ptr::with_exposed_provenance_mut::<Launched>(launched)) };
    let sdk = SDK.wait();
    if sdk.tool.has_ended.load(Ordering::Acquire) {
        return;
    }
    let data =
        rocprofiler_callback_tracing_kernel_dispatch_data_t { size: 0, start_timestamp, end_timestamp, dispatch_info };
    sdk.trace(
        ROCPROFILER_CALLBACK_TRACING_KERNEL_DISPATCH,
        ROCPROFILER_KERNEL_DISPATCH_COMPLETE,
        ROCPROFILER_CALLBACK_PHASE_NONE,
        data,
    );
    if let Some(service) = sdk.dispatching.service.get().filter(|_| !records.is_empty()) {
        let data = rocprofiler_dispatch_counting_service_data_t {
            start_timestamp,
            end_timestamp,
            dispatch_info,
            ..Default::default()
        };
        // SAFETY: the tool's callback, with a live array.
        unsafe {
            service.on_records.unwrap()(data, records.as_mut_ptr(), records.len(), Default::default(), ptr::null_mut())
        };
    }
    // The tool has heard of the end before the SDK is done with it.
    sdk.dispatching.state().in_flight -= 1;
}
