//! Puts the gate in front of the SDK in every queue of the HSA runtime.
//!
//! Once the SDK has counted, it loses track of a queue if barriers and dispatches reach it in one call, as they do in
//! HIP's graphs. It then waits for ever at the next switch, and for seconds at exit. So they are passed on apart.

use std::cell::Cell;
use std::ffi::c_void;
use std::ptr;
use std::sync::OnceLock;

use super::shared::{self, COUNTING, while_counting};
use crate::gate::{Gate, Queue};
use crate::ranges;
use crate::raw::*;
use crate::sdk::lent;

/// The major versions of the runtime's tables whose layouts the header has.
const TABLE_VERSIONS: [u32; 3] = [3, 2, 2];

type Packet = hsa_amd_ext_kernel_dispatch_packet_t;

/// The runtime's functions, from before ours took the place of one.
struct Runtime {
    create_queue: CreateQueue,
    add_interceptor: AddInterceptor,
    call_on_handler_thread: CallOnHandlerThread,
    on_new_queue: fn(),
}

type CreateQueue =
    unsafe extern "C" fn(u64, u32, u32, *mut c_void, *mut c_void, u32, u32, *mut *mut hsa_queue_t) -> u32;
type AddInterceptor = unsafe extern "C" fn(*mut hsa_queue_t, hsa_amd_queue_intercept_handler, *mut c_void) -> u32;
type CallOnHandlerThread = unsafe extern "C" fn(Option<unsafe extern "C" fn(*mut c_void)>, *mut c_void) -> u32;

static RUNTIME: OnceLock<Runtime> = OnceLock::new();

thread_local! {
    /// The dispatches that the gate has let this thread launch and the SDK has not told of yet, and if they are captured.
    static ADMITTED: Cell<(usize, bool)> = const { Cell::new((0, false)) };
    static IS_HANDLER_THREAD: Cell<bool> = const { Cell::new(false) };
}

/// Fails with what is unknown about this runtime. `on_new_queue` is called for each queue that the program makes.
///
/// # Safety
/// `table` is the runtime's own, and no other thread uses it yet.
pub unsafe fn intercept(table: *mut HsaApiTable, on_new_queue: fn()) -> Result<(), String> {
    let unknown = || "this HSA runtime".to_owned();
    // SAFETY: the caller vouches for the table, whose version says how much of it there is.
    let (core, extensions) = unsafe {
        let table = table.as_ref().filter(|table| table.version.major_id == TABLE_VERSIONS[0]).ok_or_else(unknown)?;
        (&mut *table.core_, &*table.amd_ext_)
    };
    if [core.version.major_id, extensions.version.major_id] != TABLE_VERSIONS[1..] {
        return Err(unknown());
    }
    let runtime = Runtime {
        create_queue: core.hsa_queue_create_fn.ok_or_else(unknown)?,
        add_interceptor: extensions.hsa_amd_queue_intercept_register_fn.ok_or_else(unknown)?,
        call_on_handler_thread: extensions.hsa_amd_async_function_fn.ok_or_else(unknown)?,
        on_new_queue,
    };
    RUNTIME.set(runtime).map_err(|_| "an HSA runtime that starts twice")?;
    core.hsa_queue_create_fn = Some(create_queue);
    Ok(())
}

unsafe extern "C" fn create_queue(
    agent: u64,
    size: u32,
    kind: u32,
    on_error: *mut c_void,
    user_data: *mut c_void,
    private_bytes: u32,
    group_bytes: u32,
    queue: *mut *mut hsa_queue_t,
) -> u32 {
    let Some(runtime) = RUNTIME.get() else { return 1 };
    // SAFETY: the caller's own arguments, and after a success the queue that they gave. A queue that takes no
    // interceptor shows at its first dispatch.
    unsafe {
        let status = (runtime.create_queue)(agent, size, kind, on_error, user_data, private_bytes, group_bytes, queue);
        if status == 0 {
            let own = Box::new(Queue { id: (**queue).id, slots: (**queue).size as usize });
            (runtime.add_interceptor)(*queue, Some(on_packets), Box::into_raw(own).cast());
            (runtime.on_new_queue)();
        }
        status
    }
}

fn is_dispatch(packet: &Packet) -> bool {
    let kind = u32::from(packet.header & 0xff);
    let is_extended = u32::from(packet.amd_format) == HSA_AMD_PACKET_TYPE_EXT_KERNEL_DISPATCH;
    kind == HSA_PACKET_TYPE_KERNEL_DISPATCH || (kind == HSA_PACKET_TYPE_VENDOR_SPECIFIC && is_extended)
}

unsafe extern "C" fn on_packets(
    packets: *const c_void,
    count: u64,
    _: u64,
    queue: *mut c_void,
    writer: hsa_amd_queue_intercept_packet_writer,
) {
    let Some(writer) = writer else { return };
    // SAFETY: the runtime lends `count` packets, of which the writer takes any, and `queue` is our leaked box.
    let (packets, queue) = unsafe { (lent(packets.cast::<Packet>(), count as usize), *queue.cast::<Queue>()) };
    // SAFETY: as above.
    let write = |packets: &[Packet]| unsafe { writer(packets.as_ptr().cast(), packets.len() as u64) };
    match shared::task() {
        Some(task) => shared::in_hook(|| {
            ranges::open_early_regions(&task.gate.schedule);
            pass_on(&task.gate, queue, packets, write);
        }),
        None => write(packets),
    }
}

fn pass_on(gate: &Gate, queue: Queue, mut rest: &[Packet], write: impl Fn(&[Packet])) {
    let dispatches_in = |packets: &[Packet]| packets.iter().filter(|packet| is_dispatch(packet)).count();
    if dispatches_in(rest) == 0 {
        return write(rest);
    }
    while !rest.is_empty() {
        // A piece is the barriers up to a run of dispatches, and as much of that run as a queue has room for.
        let barriers = rest.iter().take_while(|packet| !is_dispatch(packet)).count();
        let dispatches =
            rest[barriers..].iter().take(queue.capacity()).take_while(|packet| is_dispatch(packet)).count();
        if dispatches == 0 {
            return write(rest);
        }
        let entry = if IS_HANDLER_THREAD.get() {
            gate.enter_at_once(queue, dispatches)
        } else {
            gate.enter(queue, dispatches, post_switch)
        };
        if !entry.has_counted || !entry.has_room {
            // In a full queue, the runtime lets the packets of a later call overtake those of an earlier one.
            let all = dispatches_in(rest);
            if all > dispatches {
                gate.enter_at_once(queue, all - dispatches);
            }
            if entry.has_counted && all < rest.len() {
                stop_switching(gate, "one of its queues overflowed");
            }
            return launch(gate, queue, all, entry.is_counting, || write(rest));
        }
        if barriers > 0 {
            write(&rest[..barriers]);
        }
        launch(gate, queue, dispatches, entry.is_counting, || write(&rest[barriers..][..dispatches]));
        rest = &rest[barriers + dispatches..];
    }
}

fn launch(gate: &Gate, queue: Queue, dispatches: usize, is_captured: bool, write: impl FnOnce()) {
    ADMITTED.set((dispatches, is_captured));
    write();
    // The SDK will not tell of the end of a dispatch whose launch it did not tell of.
    for _ in 0..ADMITTED.take().0 {
        gate.leave(queue.id);
    }
}

/// To be called when the SDK tells of a launch. Returns whether it is in a capture.
pub fn take_admission(gate: &Gate, queue_id: u64) -> bool {
    let (admitted, is_captured) = ADMITTED.get();
    if admitted > 0 {
        ADMITTED.set((admitted - 1, is_captured));
        return is_captured;
    }
    stop_switching(gate, "it launches kernels in a way that rocpmc cannot hold back");
    gate.enter_at_once(Queue { id: queue_id, slots: 0 }, 1).is_counting
}

fn stop_switching(gate: &Gate, reason: &str) {
    if gate.lock() && !gate.schedule.captures.is_whole_run() {
        let state =
            if gate.status().is_counting { "the capture lasts until it ends" } else { "no more captures are made" };
        while_counting(|process| {
            process.warn(&format!("{state}, since {reason}"));
            Ok(())
        });
    }
}

/// That thread handles completions, so it must never wait for one.
pub fn mark_handler_thread() {
    IS_HANDLER_THREAD.set(true);
}

pub fn is_handler_thread() -> bool {
    IS_HANDLER_THREAD.get()
}

/// If this fails, the wait for the switch runs out.
fn post_switch() {
    if let Some(runtime) = RUNTIME.get() {
        // SAFETY: the function needs no data of its own.
        unsafe { (runtime.call_on_handler_thread)(Some(switch), ptr::null_mut()) };
    }
}

extern "C" fn switch(_: *mut c_void) {
    mark_handler_thread();
    if let (Some(task), Some(counting)) = (shared::task(), COUNTING.get())
        && let Err(failure) = shared::catching(|| task.gate.switch(|is_on| task.sdk.set_active(*counting, is_on)))
    {
        while_counting(|_| Err(failure));
    }
}
