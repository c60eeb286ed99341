//! Safe calls into the rocprofiler-sdk that has loaded this library.

use std::collections::HashMap;
use std::ffi::{CString, c_char, c_int, c_void};
use std::{ptr, slice};

use crate::format::Gpu;
use crate::raw::*;
use crate::system::{self, Library};

type Demangle = unsafe extern "C" fn(*const c_char, *mut c_char, *mut usize, *mut c_int) -> *mut c_char;

/// All functions are looked up at once, since a later look-up could wait for the loader's lock with ours held.
pub struct Sdk {
    calls: rocpmc_tool_calls_t,
    demangle: Option<Demangle>,
}

/// Calls a function of the SDK, and returns from the caller if it is missing or fails. It must be used in an unsafe
/// block, which vouches for the arguments.
macro_rules! call {
    ($sdk:ident.$name:ident($($argument:expr),+)) => {{
        let name = stringify!($name);
        let status = $sdk.calls.$name.ok_or_else(|| format!("rocprofiler-sdk lacks {name}"))?($($argument),+);
        if status as rocprofiler_status_t != ROCPROFILER_STATUS_SUCCESS {
            return Err(format!("{name} gave status {status}"));
        }
    }};
}

/// The array that a callback is lent.
///
/// # Safety
/// `array` is null, as that of an empty C++ vector is, or holds `count` items for as long as the result is used.
pub unsafe fn lent<'a, T>(array: *const T, count: usize) -> &'a [T] {
    // SAFETY: the caller vouches for it.
    if array.is_null() { &[] } else { unsafe { slice::from_raw_parts(array, count) } }
}

/// # Safety
/// `text` is null or ends in NUL.
pub unsafe fn copy(text: *const c_char) -> String {
    // SAFETY: the caller vouches for it.
    String::from_utf8_lossy(unsafe { system::bytes(text) }).into_owned()
}

/// Appends the items to the `Vec<T>` that `list` points to.
unsafe extern "C" fn collect<Subject, T: Copy>(
    _: Subject,
    items: *mut T,
    count: usize,
    list: *mut c_void,
) -> rocprofiler_status_t {
    // SAFETY: our caller passed such a vector, and the SDK lends `count` items.
    unsafe { (*list.cast::<Vec<T>>()).extend(lent(items, count)) };
    ROCPROFILER_STATUS_SUCCESS
}

impl Sdk {
    pub fn new(library: Library) -> Self {
        macro_rules! look_up {
            ($($name:ident),+) => { rocpmc_tool_calls_t { $($name: library.function(stringify!($name))),+ } };
        }
        // SAFETY: the header gives each field the type of the function that it is named for, and the C++ ABI the last.
        unsafe {
            let calls = look_up!(
                rocprofiler_set_api_table,
                rocprofiler_at_intercept_table_registration,
                rocprofiler_load_counter_definition,
                rocprofiler_create_context,
                rocprofiler_configure_callback_tracing_service,
                rocprofiler_configure_callback_dispatch_counting_service,
                rocprofiler_start_context,
                rocprofiler_stop_context,
                rocprofiler_query_available_agents,
                rocprofiler_iterate_agent_supported_counters,
                rocprofiler_query_counter_info,
                rocprofiler_create_counter_config
            );
            Self { calls, demangle: library.function("__cxa_demangle") }
        }
    }

    /// # Safety
    /// The arguments are those that rocprofiler-register gave for a runtime.
    pub unsafe fn set_api_table(
        &self,
        name: *const c_char,
        version: u64,
        instance: u64,
        tables: *mut *mut c_void,
        count: u64,
    ) -> Result<(), String> {
        // SAFETY: the caller vouches for them.
        unsafe { call!(self.rocprofiler_set_api_table(name, version, instance, tables, count)) };
        Ok(())
    }

    /// This must come before anything makes the SDK read its own definitions.
    pub fn add_definitions(&self, yaml: &str) -> Result<(), String> {
        let flags = ROCPROFILER_COUNTER_FLAG_APPEND_DEFINITION;
        // SAFETY: the text has the length given, and the SDK copies it.
        unsafe { call!(self.rocprofiler_load_counter_definition(yaml.as_ptr().cast(), yaml.len(), flags)) };
        Ok(())
    }

    /// Has `callback` called when HIP or the HSA runtime registers.
    pub fn on_runtime(&self, callback: rocprofiler_intercept_library_cb_t) -> Result<(), String> {
        let kinds = (ROCPROFILER_HSA_TABLE | ROCPROFILER_HIP_RUNTIME_TABLE | ROCPROFILER_HIP_COMPILER_TABLE) as c_int;
        // SAFETY: the function needs no data of its own.
        unsafe { call!(self.rocprofiler_at_intercept_table_registration(callback, kinds, ptr::null_mut())) };
        Ok(())
    }

    /// This and the next two work only while the SDK initialises the tool.
    pub fn create_context(&self) -> Result<rocprofiler_context_id_t, String> {
        let mut context = rocprofiler_context_id_t::default();
        // SAFETY: one writable handle.
        unsafe { call!(self.rocprofiler_create_context(&mut context)) };
        Ok(context)
    }

    pub fn trace(
        &self,
        context: rocprofiler_context_id_t,
        kind: rocprofiler_callback_tracing_kind_t,
        operations: &[u32],
        callback: rocprofiler_callback_tracing_cb_t,
    ) -> Result<(), String> {
        let (array, count, no_data) = (operations.as_ptr().cast(), operations.len(), ptr::null_mut());
        // SAFETY: an array of the length given, and a function that needs no data of its own.
        unsafe {
            call!(self.rocprofiler_configure_callback_tracing_service(context, kind, array, count, callback, no_data))
        };
        Ok(())
    }

    pub fn count_dispatches(
        &self,
        context: rocprofiler_context_id_t,
        choose: rocprofiler_dispatch_counting_service_cb_t,
        receive: rocprofiler_dispatch_counting_record_cb_t,
    ) -> Result<(), String> {
        let none = ptr::null_mut();
        // SAFETY: the functions need no data of their own.
        unsafe {
            call!(self.rocprofiler_configure_callback_dispatch_counting_service(context, choose, none, receive, none))
        };
        Ok(())
    }

    pub fn set_active(&self, context: rocprofiler_context_id_t, is_active: bool) -> Result<(), String> {
        // SAFETY: both take only a handle, which they check.
        unsafe {
            if is_active {
                call!(self.rocprofiler_start_context(context))
            } else {
                call!(self.rocprofiler_stop_context(context))
            }
        }
        Ok(())
    }

    /// A GPU as the SDK describes it, with no passes.
    pub fn gpu(&self, id: rocprofiler_agent_id_t) -> Result<Gpu, String> {
        let mut agents: Vec<*const c_void> = Vec::new();
        let (version, size) = (ROCPROFILER_AGENT_INFO_VERSION_0, size_of::<rocprofiler_agent_v0_t>());
        // SAFETY: the callback gets the vector that it expects. The SDK refuses if its agents are smaller than ours, and
        // they and their names live until the process ends.
        unsafe {
            call!(self.rocprofiler_query_available_agents(version, Some(collect), size, (&raw mut agents).cast()));
            let mut agents = agents.iter().map(|agent| &*agent.cast::<rocprofiler_agent_v0_t>());
            let agent = agents.find(|agent| agent.id.handle == id.handle);
            let agent = agent.ok_or("a kernel ran on a GPU that rocprofiler-sdk does not list")?;
            Ok(Gpu {
                node: agent.logical_node_id as u32,
                index: agent.logical_node_type_id.try_into().ok(),
                arch: copy(agent.name),
                product: copy(agent.product_name),
                compute_units: agent.cu_count,
                xccs: agent.num_xcc,
                shader_engines: agent.num_shader_banks,
                arrays_per_engine: agent.simd_arrays_per_engine,
                simds_per_cu: agent.simd_per_cu,
                wave_size: agent.wave_front_size,
                waves_per_simd: agent.max_waves_per_simd,
                max_clock_mhz: agent.max_engine_clk_fcompute,
                passes: Vec::new(),
            })
        }
    }

    /// The ids of an agent's counters, by name.
    pub fn counters(&self, agent: rocprofiler_agent_id_t) -> Result<HashMap<String, rocprofiler_counter_id_t>, String> {
        let mut ids: Vec<rocprofiler_counter_id_t> = Vec::new();
        // SAFETY: the callback gets the vector that it expects.
        unsafe {
            call!(self.rocprofiler_iterate_agent_supported_counters(agent, Some(collect), (&raw mut ids).cast()))
        };
        let mut counters = HashMap::new();
        for id in ids {
            let (mut info, version) = (rocprofiler_counter_info_v0_t::default(), ROCPROFILER_COUNTER_INFO_VERSION_0);
            // SAFETY: `info` has the layout of that version, and a counter's name lives until the process ends.
            unsafe {
                call!(self.rocprofiler_query_counter_info(id, version, (&raw mut info).cast()));
                counters.insert(copy(info.name), id);
            }
        }
        Ok(counters)
    }

    pub fn create_config(
        &self,
        agent: rocprofiler_agent_id_t,
        counters: &mut [rocprofiler_counter_id_t],
    ) -> Result<rocprofiler_counter_config_id_t, String> {
        let mut config = rocprofiler_counter_config_id_t::default();
        // SAFETY: an array of the length given, and one writable handle.
        unsafe {
            call!(self.rocprofiler_create_counter_config(agent, counters.as_mut_ptr(), counters.len(), &mut config))
        };
        Ok(config)
    }

    /// The name that rocprofv3 gives a kernel, by the same function of the SDK's C++ library.
    pub fn demangle(&self, symbol: &str) -> String {
        let name = symbol.strip_suffix(".kd").unwrap_or(symbol);
        // That function would take a kernel called `f` for the type `float`.
        let (Some(function), Ok(mangled), true) = (self.demangle, CString::new(name), name.starts_with("_Z")) else {
            return name.into();
        };
        // SAFETY: with no buffer given it returns null, or a string that the caller frees.
        let plain = unsafe {
            let buffer = function(mangled.as_ptr(), ptr::null_mut(), ptr::null_mut(), &mut 0);
            let plain = copy(buffer);
            system::free(buffer.cast());
            plain
        };
        if plain.is_empty() { name.into() } else { plain }
    }
}
