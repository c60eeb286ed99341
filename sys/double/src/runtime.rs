//! The part of the HSA runtime that `shim/app.c` needs: queues with interceptors, and one thread that runs their packets
//! and handles their completions. It works without the SDK, which reaches it only through its table.
//!
//! Where the real runtime would reorder packets, or a forked child would use its parent's GPU, the double aborts.

use std::cell::Cell;
use std::collections::VecDeque;
use std::ffi::c_void;
use std::sync::{Condvar, Mutex, MutexGuard, OnceLock};
use std::time::{Duration, Instant};
use std::{process, ptr, slice, thread};

use rocpmc_sys::raw::*;

/// `shim/app.c` has the same struct.
#[repr(C)]
#[derive(Clone, Copy, Default)]
pub(crate) struct Kernel {
    pub id: u64,
    pub grid: u32,
    /// How long it takes by the GPU's made-up clock, and how long it really keeps its queue busy.
    pub seconds: u32,
    pub gpu: u32,
    real_milliseconds: u32,
}

/// Gets the data of the one who set it, and the kernel's start and end.
pub(crate) type Completion = unsafe extern "C" fn(usize, u64, u64);

/// A packet has HSA's size and header. The rest is the double's own.
#[repr(C)]
#[derive(Clone, Copy, Default)]
pub(crate) struct Packet {
    pub header: u32,
    pub kernel: Kernel,
    pub on_completion: Option<Completion>,
    pub completion_data: usize,
    padding: [u64; 2],
}

const _: () = assert!(size_of::<Packet>() == size_of::<hsa_amd_ext_kernel_dispatch_packet_t>());

impl Packet {
    pub fn barrier() -> Self {
        Self { header: HSA_PACKET_TYPE_BARRIER_AND, ..Self::default() }
    }

    pub fn is_dispatch(&self) -> bool {
        self.header == HSA_PACKET_TYPE_KERNEL_DISPATCH
    }
}

#[repr(C)]
struct Queue {
    public: hsa_queue_t,
    /// Each with its data. The lock is held for the whole of a ring of the doorbell.
    interceptors: Mutex<Vec<Interceptor>>,
}

type Interceptor = (hsa_amd_queue_intercept_handler, usize);

#[derive(Default)]
struct Gpus {
    rings: Vec<Ring>,
    functions: Vec<(unsafe extern "C" fn(*mut c_void), usize)>,
    /// How many packets have been submitted, and how many of those are through their completions.
    submitted: u64,
    finished: u64,
    /// In nanoseconds.
    now: u64,
}

#[derive(Default)]
struct Ring {
    packets: VecDeque<Packet>,
    /// When the first packet began to run.
    began: Option<Instant>,
}

/// Where a ring of a doorbell has got to on this thread.
#[derive(Clone, Copy)]
struct Cursor {
    queue: &'static Queue,
    remaining: *const [Interceptor],
    has_overflowed: bool,
}

thread_local!(static CURSOR: Cell<Option<Cursor>> = const { Cell::new(None) });

struct Runtime {
    pid: u32,
    /// The address of a leaked `HsaApiTable`.
    table: usize,
    gpus: Mutex<Gpus>,
    changed: Condvar,
}

static RUNTIME: OnceLock<Runtime> = OnceLock::new();

fn runtime() -> &'static Runtime {
    let runtime = RUNTIME.wait();
    assert_eq!(runtime.pid, process::id(), "a child of fork cannot use the runtime that its parent started");
    runtime
}

fn gpus() -> MutexGuard<'static, Gpus> {
    runtime().gpus.lock().unwrap()
}

#[unsafe(no_mangle)]
extern "C" fn double_start_runtime() -> *mut HsaApiTable {
    let version = |major_id| ApiTableVersion { major_id, ..Default::default() };
    let core = CoreApiTable { version: version(2), hsa_queue_create_fn: Some(create_queue), ..Default::default() };
    let extensions = AmdExtTable {
        version: version(2),
        hsa_amd_async_function_fn: Some(call_on_handler_thread),
        hsa_amd_queue_intercept_register_fn: Some(add_interceptor),
        ..Default::default()
    };
    let (core_, amd_ext_) = (Box::into_raw(Box::new(core)), Box::into_raw(Box::new(extensions)));
    let table = Box::into_raw(Box::new(HsaApiTable { version: version(3), core_, amd_ext_ }));
    let (gpus, changed) = Default::default();
    RUNTIME.get_or_init(|| Runtime { pid: process::id(), table: table.expose_provenance(), gpus, changed });
    thread::spawn(handle_packets);
    table
}

#[unsafe(no_mangle)]
extern "C" fn double_create_queue(gpu: u32, slots: u32) -> *mut hsa_queue_t {
    let (mut queue, none) = (ptr::null_mut(), ptr::null_mut());
    // SAFETY: the table is leaked, and whoever replaced the function kept its type.
    unsafe {
        let table = &*ptr::with_exposed_provenance::<HsaApiTable>(runtime().table);
        (*table.core_).hsa_queue_create_fn.unwrap()(gpu.into(), slots, 0, none, none, 0, 0, &mut queue);
    }
    queue
}

unsafe extern "C" fn create_queue(
    _: u64,
    size: u32,
    _: u32,
    _: *mut c_void,
    _: *mut c_void,
    _: u32,
    _: u32,
    queue: *mut *mut hsa_queue_t,
) -> u32 {
    let mut gpus = gpus();
    let public = hsa_queue_t { id: gpus.rings.len() as u64, size, ..Default::default() };
    gpus.rings.push(Ring::default());
    // SAFETY: the caller has room for a pointer.
    unsafe { queue.write(Box::into_raw(Box::new(Queue { public, interceptors: Mutex::default() })).cast()) };
    0
}

unsafe extern "C" fn add_interceptor(
    queue: *mut hsa_queue_t,
    handler: hsa_amd_queue_intercept_handler,
    data: *mut c_void,
) -> u32 {
    // SAFETY: every queue is one of ours, and is leaked.
    unsafe { &*queue.cast::<Queue>() }.interceptors.lock().unwrap().push((handler, data.expose_provenance()));
    0
}

extern "C" fn call_on_handler_thread(function: Option<unsafe extern "C" fn(*mut c_void)>, data: *mut c_void) -> u32 {
    gpus().functions.extend(function.map(|function| (function, data.expose_provenance())));
    runtime().changed.notify_all();
    0
}

/// Several kernels are a graph, which has barriers among its dispatches.
#[unsafe(no_mangle)]
unsafe extern "C" fn double_launch(queue: *const Queue, kernels: *const Kernel, count: u32) {
    // SAFETY: the program passes one of our leaked queues, and so many kernels.
    let (queue, kernels) = unsafe { (&*queue, slice::from_raw_parts(kernels, count as usize)) };
    let dispatch =
        |kernel: &Kernel| Packet { header: HSA_PACKET_TYPE_KERNEL_DISPATCH, kernel: *kernel, ..Packet::default() };
    let mut packets: Vec<Packet> = kernels.iter().flat_map(|kernel| [Packet::barrier(), dispatch(kernel)]).collect();
    packets.remove(0);

    let is_full = |gpus: &mut Gpus| gpus.rings[queue.public.id as usize].packets.len() >= queue.public.size as usize;
    drop(runtime().changed.wait_while(gpus(), is_full));
    let interceptors = queue.interceptors.lock().unwrap();
    CURSOR.set(Some(Cursor { queue, remaining: &raw const interceptors[..], has_overflowed: false }));
    // SAFETY: a live array.
    unsafe { write(packets.as_ptr().cast(), packets.len() as u64) };
}

unsafe extern "C" fn write(packets: *const c_void, count: u64) {
    let cursor = CURSOR.get().expect("a doorbell is being rung");
    // SAFETY: the list is locked for as long as the cursor is used.
    if let Some(((handler, data), remaining)) = unsafe { &*cursor.remaining }.split_last() {
        CURSOR.set(Some(Cursor { remaining, ..cursor }));
        // SAFETY: the interceptor gets its own data, and the caller's packets.
        unsafe { handler.unwrap()(packets, count, 0, ptr::with_exposed_provenance_mut(*data), Some(write)) };
        CURSOR.set(CURSOR.get().map(|later| Cursor { remaining: cursor.remaining, ..later }));
        return;
    }
    assert!(!cursor.has_overflowed, "these packets would overtake those that did not fit the queue");
    let mut gpus = gpus();
    gpus.submitted += count;
    let ring = &mut gpus.rings[cursor.queue.public.id as usize].packets;
    // SAFETY: the caller lends so many packets.
    ring.extend(unsafe { slice::from_raw_parts(packets.cast::<Packet>(), count as usize) });
    CURSOR.set(Some(Cursor { has_overflowed: ring.len() > cursor.queue.public.size as usize, ..cursor }));
    runtime().changed.notify_all();
}

/// Returns how many packets the GPUs have been given.
#[unsafe(no_mangle)]
extern "C" fn double_synchronize() -> u64 {
    runtime().changed.wait_while(gpus(), |gpus| gpus.finished < gpus.submitted).unwrap().submitted
}

impl Ring {
    fn take_finished(&mut self) -> Option<Packet> {
        let real_time = Duration::from_millis(self.packets.front()?.kernel.real_milliseconds.into());
        if !real_time.is_zero() && self.began.get_or_insert_with(Instant::now).elapsed() < real_time {
            return None;
        }
        self.began = None;
        self.packets.pop_front()
    }
}

fn handle_packets() {
    let mut state = gpus();
    loop {
        let functions = std::mem::take(&mut state.functions);
        let packets: Vec<Packet> = state.rings.iter_mut().filter_map(Ring::take_finished).collect();
        if functions.is_empty() && packets.is_empty() {
            state = runtime().changed.wait_timeout(state, Duration::from_millis(10)).unwrap().0;
            continue;
        }
        let mut now = state.now;
        drop(state);
        for packet in packets.iter().filter(|packet| packet.is_dispatch()) {
            let start = now + 1;
            now = start + u64::from(packet.kernel.seconds) * 1_000_000_000;
            if let Some(on_completion) = packet.on_completion {
                // SAFETY: the function gets the data that was set with it.
                unsafe { on_completion(packet.completion_data, start, now) };
            }
        }
        for (function, data) in functions {
            // SAFETY: as above.
            unsafe { function(ptr::with_exposed_provenance_mut(data)) };
        }
        state = gpus();
        (state.now, state.finished) = (now, state.finished + packets.len() as u64);
        runtime().changed.notify_all();
    }
}
