//! What the SDK tells of kernels: their names, their launches and ends, and their counts.

use std::cell::Cell;
use std::ffi::c_void;
use std::sync::Once;

use super::shared::{self, while_counting};
use super::{ending, queues};
use crate::Symbol;
use crate::format::Registers;
use crate::raw::*;
use crate::sdk::{self, Sdk};

thread_local! {
    /// The id of this thread's latest dispatch that is to be counted, and its config. The choice is made when the launch
    /// is traced, since on gfx1250 the counting service gives a wrong grid.
    static CHOSEN: Cell<Option<(u64, rocprofiler_counter_config_id_t)>> = const { Cell::new(None) };
}

pub fn subscribe(
    sdk: &Sdk,
    tracing: rocprofiler_context_id_t,
    counting: rocprofiler_context_id_t,
) -> Result<(), String> {
    let symbols = [ROCPROFILER_CODE_OBJECT_DEVICE_KERNEL_SYMBOL_REGISTER];
    sdk.trace(tracing, ROCPROFILER_CALLBACK_TRACING_CODE_OBJECT, &symbols, Some(on_symbol))?;
    let moments = [ROCPROFILER_KERNEL_DISPATCH_ENQUEUE, ROCPROFILER_KERNEL_DISPATCH_COMPLETE];
    sdk.trace(tracing, ROCPROFILER_CALLBACK_TRACING_KERNEL_DISPATCH, &moments, Some(on_dispatch))?;
    sdk.count_dispatches(counting, Some(choose_config), Some(on_records))
}

unsafe extern "C" fn on_symbol(
    record: rocprofiler_callback_tracing_record_t,
    _: *mut rocprofiler_user_data_t,
    _: *mut c_void,
) {
    type Payload = rocprofiler_callback_tracing_code_object_kernel_symbol_register_data_t;
    // The SDK tells of the other operations of this kind too, although they were not asked for.
    if record.operation as u32 != ROCPROFILER_CODE_OBJECT_DEVICE_KERNEL_SYMBOL_REGISTER {
        return;
    }
    // SAFETY: that is the payload of this operation, and it lives until the callback returns.
    let Some(symbol) = (unsafe { record.payload.cast::<Payload>().as_ref() }) else { return };
    while_counting(|process| {
        if record.phase == ROCPROFILER_CALLBACK_PHASE_LOAD {
            // SAFETY: a loaded kernel's name ends in NUL.
            let name = unsafe { sdk::copy(symbol.kernel_name) };
            let registers = Registers {
                vector: symbol.arch_vgpr_count,
                accumulator: symbol.accum_vgpr_count,
                scalar: symbol.sgpr_count,
            };
            process.with_ledger(|ledger| ledger.load_kernel(symbol.kernel_id, Symbol { name, registers }));
        } else if record.phase == ROCPROFILER_CALLBACK_PHASE_UNLOAD {
            process.with_ledger(|ledger| ledger.unload_kernel(symbol.kernel_id));
        }
        Ok(())
    });
}

/// The gate is kept up to date even after counting has ended, since launches still pass it.
unsafe extern "C" fn on_dispatch(
    record: rocprofiler_callback_tracing_record_t,
    _: *mut rocprofiler_user_data_t,
    _: *mut c_void,
) {
    // SAFETY: that is the payload of both operations, and it lives until the callback returns.
    let data = unsafe { record.payload.cast::<rocprofiler_callback_tracing_kernel_dispatch_data_t>().as_ref() };
    let (Some(data), Some(task)) = (data, shared::task()) else { return };
    let info = &data.dispatch_info;
    if record.operation as u32 == ROCPROFILER_KERNEL_DISPATCH_COMPLETE {
        queues::mark_handler_thread();
        while_counting(|process| {
            process.finish_dispatch(data);
            Ok(())
        });
        task.gate.leave(info.queue_id.handle);
    } else if record.phase == ROCPROFILER_CALLBACK_PHASE_ENTER {
        let is_captured = queues::take_admission(&task.gate, info.queue_id.handle);
        while_counting(|process| {
            let launched = process.launch(info, is_captured);
            // Kernels are serialised even where counting has failed, so the process needs the same care at its end.
            if launched.as_ref().map_or(true, |launched| launched.is_first) {
                ending::finish_first_at_exit();
                ending::finish_on_signals();
            }
            CHOSEN.set(launched?.config.map(|config| (info.dispatch_id, config)));
            Ok(())
        });
    }
}

unsafe extern "C" fn choose_config(
    data: rocprofiler_dispatch_counting_service_data_t,
    config: *mut rocprofiler_counter_config_id_t,
    _: *mut rocprofiler_user_data_t,
    _: *mut c_void,
) {
    if let Some((_, chosen)) = CHOSEN.take().filter(|(id, _)| *id == data.dispatch_info.dispatch_id) {
        // SAFETY: the SDK passes one writable handle.
        unsafe { config.write(chosen) };
    }
}

unsafe extern "C" fn on_records(
    data: rocprofiler_dispatch_counting_service_data_t,
    records: *mut rocprofiler_counter_record_t,
    count: usize,
    _: rocprofiler_user_data_t,
    _: *mut c_void,
) {
    static FIRST_RECORDS: Once = Once::new();
    while_counting(|process| {
        FIRST_RECORDS.call_once(ending::finish_first_at_exit);
        // SAFETY: the SDK lends `count` records until the callback returns.
        process.count(&data, unsafe { sdk::lent(records, count) });
        Ok(())
    });
}
