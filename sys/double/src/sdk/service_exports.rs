//! Like `exports`, for the functions that sample.

use std::ffi::c_void;
use std::ptr;
use std::sync::Arc;

use rocpmc_sys::raw::*;

use super::exports::{SDK, respond, run};
use super::status::{BUFFER_NOT_FOUND, INVALID_ARGUMENT, SUCCESS, Status};
use super::tool::finalize_client;

#[unsafe(no_mangle)]
extern "C" fn double_hsa_init() -> Status {
    // The runtime also starts in a process that has no SDK.
    if SDK.get().is_some() { respond(|sdk| sdk.hsa_init()) } else { SUCCESS }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn double_force_configure(configure: rocprofiler_configure_func_t) -> Status {
    run("rocprofiler_force_configure", |sdk| {
        let configure = configure.ok_or(INVALID_ARGUMENT)?;
        let [major, minor, patch] = sdk.release.version();
        let client = Box::into_raw(Box::<rocprofiler_client_id_t>::default());
        // SAFETY: the caller's callbacks, with room for the client id of any release and with their own tool data.
        // The first returns null or a configure result. The SDK ignores what the second returns.
        sdk.force_configure(|| unsafe {
            let tool = configure(major * 10000 + minor * 100 + patch, c"".as_ptr(), 0, client);
            if let Some(&rocprofiler_tool_configure_result_t {
                initialize: Some(initialize),
                finalize,
                tool_data,
                ..
            }) = tool.as_ref()
            {
                initialize(Some(finalize_client), tool_data);
                sdk.tool.at_exit(finalize, tool_data);
            }
        })
    })
}

#[unsafe(no_mangle)]
extern "C" fn double_create_context(context: &mut rocprofiler_context_id_t) -> Status {
    run("rocprofiler_create_context", |sdk| {
        context.handle = sdk.create_context(context.handle)?;
        Ok(())
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn double_configure_device_counting_service(
    context: rocprofiler_context_id_t,
    buffer: rocprofiler_buffer_id_t,
    agent: rocprofiler_agent_id_t,
    callback: rocprofiler_device_counting_service_cb_t,
    user_data: *mut c_void,
) -> Status {
    respond(|sdk| {
        let callback = callback.ok_or(INVALID_ARGUMENT)?;
        if buffer.handle != 0 {
            return Err(BUFFER_NOT_FOUND);
        }
        let user_data = user_data.expose_provenance();
        // SAFETY: the caller's callback, with its own user data, which it keeps valid for every start.
        let ask =
            move || unsafe { callback(context, agent, Some(set_config), ptr::with_exposed_provenance_mut(user_data)) };
        sdk.configure_service(context.handle, agent, Arc::new(ask))
    })
}

extern "C" fn set_config(context: rocprofiler_context_id_t, config: rocprofiler_counter_config_id_t) -> Status {
    respond(|sdk| sdk.set_config(context.handle, config.handle))
}

#[unsafe(no_mangle)]
extern "C" fn double_start_context(context: rocprofiler_context_id_t) -> Status {
    respond(|sdk| {
        sdk.dispatching.check_switch(context.handle);
        sdk.start(context.handle)
    })
}

#[unsafe(no_mangle)]
extern "C" fn double_stop_context(context: rocprofiler_context_id_t) -> Status {
    respond(|sdk| {
        sdk.dispatching.check_switch(context.handle);
        sdk.stop(context.handle)
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn double_sample_device_counting_service(
    context: rocprofiler_context_id_t,
    _user_data: rocprofiler_user_data_t,
    flags: rocprofiler_counter_flag_t,
    records: *mut rocprofiler_counter_record_t,
    count: Option<&mut usize>,
) -> Status {
    respond(|sdk| {
        // The other ways to sample deliver into an SDK buffer, and the double has none.
        let count =
            count.filter(|_| flags == ROCPROFILER_COUNTER_FLAG_NONE && !records.is_null()).ok_or(INVALID_ARGUMENT)?;
        // SAFETY: the caller provides room for `count` records, and `sample` stays below that.
        sdk.sample(context.handle, count, |index, record| unsafe { records.add(index).write(record) })
    })
}

#[unsafe(no_mangle)]
extern "C" fn double_query_record_dimension_position(record: u64, dimension: u64, position: &mut usize) -> Status {
    run("rocprofiler_query_record_dimension_position", |sdk| {
        *position = sdk.position(record, dimension) as usize;
        Ok(())
    })
}
