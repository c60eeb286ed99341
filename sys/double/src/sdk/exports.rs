//! The functions that the shim forwards to. Each has the contract of the C function that it is named after.

use std::ffi::{CStr, OsStr, c_char, c_void};
use std::os::unix::ffi::OsStrExt;
use std::sync::OnceLock;
use std::{hint, ptr, slice};

use rocpmc_sys::raw::*;

use super::Sdk;
use super::definitions::Extra;
use super::faults::Subject;
use super::status::{self, INCOMPATIBLE_ABI, INVALID_ARGUMENT, SUCCESS, Status};

/// Fills memory that a caller must not read. It is not zero, and faults as a pointer.
const POISON: u8 = 0xa5;

pub(super) static SDK: OnceLock<Sdk> = OnceLock::new();

/// For a call that looks for its own faults, once it knows which GPU and counters it is about.
pub(super) fn respond(body: impl FnOnce(&'static Sdk) -> Result<(), Status>) -> Status {
    body(SDK.get().expect("the shim calls double_load first")).err().unwrap_or(SUCCESS)
}

pub(super) fn run(call: &str, body: impl FnOnce(&'static Sdk) -> Result<(), Status>) -> Status {
    respond(|sdk| sdk.faults.enter(call, Subject::default()).and_then(|_| body(sdk)))
}

/// Lends an array to a callback, then poisons it. It stays allocated, so a late reader finds the poison.
fn lend<T: Copy>(items: Vec<T>, callback: impl FnOnce(*mut T, usize) -> Status) -> Status {
    let count = items.len();
    // An empty C++ vector has no storage.
    let array = if count == 0 { ptr::null_mut() } else { items.leak().as_mut_ptr() };
    let status = callback(array, count);
    if count > 0 {
        // SAFETY: the leaked array holds `count` elements, which this library never reads again.
        unsafe { array.write_bytes(POISON, count) };
    }
    hint::black_box(array);
    status
}

/// Copies an agent into a struct of its own `size`, poisoned past the fields that the release and we both know.
fn leak_agent(agent: rocprofiler_agent_v0_t) -> *const c_void {
    let size = agent.size as usize;
    let words = vec![u64::from_ne_bytes([POISON; 8]); size.max(size_of_val(&agent)).div_ceil(8)].leak();
    // SAFETY: both sides hold at least the bytes copied.
    unsafe {
        ptr::copy_nonoverlapping(
            (&raw const agent).cast::<u8>(),
            words.as_mut_ptr().cast(),
            size.min(size_of_val(&agent)),
        )
    };
    words.as_ptr().cast()
}

#[unsafe(no_mangle)]
unsafe extern "C" fn double_load(library: *const c_char) {
    // SAFETY: the shim passes its own path.
    let library = OsStr::from_bytes(unsafe { CStr::from_ptr(library) }.to_bytes());
    SDK.get_or_init(|| Sdk::load(library.as_ref()));
    run("dlopen", |_| Ok(()));
}

#[unsafe(no_mangle)]
extern "C" fn double_get_version(major: &mut u32, minor: &mut u32, patch: &mut u32) -> Status {
    run("rocprofiler_get_version", |sdk| {
        [*major, *minor, *patch] = sdk.release.version();
        Ok(())
    })
}

#[unsafe(no_mangle)]
extern "C" fn double_get_status_name(status: Status) -> *const c_char {
    status::name(status).map_or(ptr::null(), CStr::as_ptr)
}

#[unsafe(no_mangle)]
unsafe extern "C" fn double_query_available_agents(
    version: rocprofiler_agent_version_t,
    callback: rocprofiler_query_available_agents_cb_t,
    agent_size: usize,
    user_data: *mut c_void,
) -> Status {
    run("rocprofiler_query_available_agents", |sdk| {
        let callback = callback.filter(|_| version == ROCPROFILER_AGENT_INFO_VERSION_0).ok_or(INVALID_ARGUMENT)?;
        if agent_size > sdk.agents.struct_size {
            return Err(INCOMPATIBLE_ABI);
        }
        let agents = sdk.agents.all.iter().map(|agent| leak_agent(agent.describe(sdk.agents.struct_size)));
        // SAFETY: the caller's callback, with its own user data and a live array.
        status::to_result(lend(agents.collect(), |agents, count| unsafe {
            callback(version, agents, count, user_data)
        }))
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn double_iterate_agent_supported_counters(
    agent: rocprofiler_agent_id_t,
    callback: rocprofiler_available_counters_cb_t,
    user_data: *mut c_void,
) -> Status {
    run("rocprofiler_iterate_agent_supported_counters", |sdk| {
        let callback = callback.ok_or(INVALID_ARGUMENT)?;
        let ids = sdk.counter_ids(sdk.agents.get(agent)?)?;
        // SAFETY: the caller's callback, with its own user data and a live array.
        status::to_result(lend(ids, |ids, count| unsafe { callback(agent, ids, count, user_data) }))
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn double_query_counter_info(
    counter: rocprofiler_counter_id_t,
    version: rocprofiler_counter_info_version_id_t,
    info: *mut rocprofiler_counter_info_v0_t,
) -> Status {
    run("rocprofiler_query_counter_info", |sdk| {
        let counter = sdk.counter(counter)?;
        if version != ROCPROFILER_COUNTER_INFO_VERSION_0 {
            return Err(INCOMPATIBLE_ABI);
        }
        // SAFETY: the caller provides a struct of the version that it asks for.
        unsafe { info.write(counter.info()) };
        Ok(())
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn double_iterate_counter_dimensions(
    counter: rocprofiler_counter_id_t,
    callback: rocprofiler_available_dimensions_cb_t,
    user_data: *mut c_void,
) -> Status {
    run("rocprofiler_iterate_counter_dimensions", |sdk| {
        let callback = callback.ok_or(INVALID_ARGUMENT)?;
        let mut dimensions: Vec<_> = (sdk.dimensions(counter)?.into_iter())
            .map(|(dimension, instance_size)| rocprofiler_counter_record_dimension_info_t {
                name: dimension.name().as_ptr(),
                instance_size,
                id: dimension as u64,
            })
            .collect();
        fastrand::shuffle(&mut dimensions);
        // SAFETY: the caller's callback, with its own user data and a live array. The SDK ignores its result.
        lend(dimensions, |dimensions, count| unsafe { callback(counter, dimensions, count, user_data) });
        Ok(())
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn double_create_counter_config(
    agent: rocprofiler_agent_id_t,
    counters: *const rocprofiler_counter_id_t,
    count: usize,
    config: &mut rocprofiler_counter_config_id_t,
) -> Status {
    respond(|sdk| {
        // SAFETY: the caller provides `count` ids, and may pass null for none.
        let counters = if count == 0 { &[] } else { unsafe { slice::from_raw_parts(counters, count) } };
        config.handle = sdk.create_config(sdk.agents.get(agent)?, counters, config.handle)?;
        sdk.note_config();
        Ok(())
    })
}

#[unsafe(no_mangle)]
extern "C" fn double_destroy_counter_config(config: rocprofiler_counter_config_id_t) -> Status {
    run("rocprofiler_destroy_counter_config", |sdk| {
        sdk.configs.remove(config.handle);
        Ok(())
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn double_load_counter_definition(
    yaml: *const u8,
    length: usize,
    flags: rocprofiler_counter_flag_t,
) -> Status {
    run("rocprofiler_load_counter_definition", |sdk| {
        // SAFETY: the caller provides `length` bytes, and may pass null for none.
        let yaml = if length == 0 { &[] } else { unsafe { slice::from_raw_parts(yaml, length) } };
        let append = flags == ROCPROFILER_COUNTER_FLAG_APPEND_DEFINITION;
        sdk.add_definitions(Extra { yaml: String::from_utf8_lossy(yaml).into_owned(), append })
    })
}
