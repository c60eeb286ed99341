//! The counters of an agent, and their dimensions.

use std::ffi::c_void;

use crate::callback::Collector;
use crate::raw::{
    ROCPMC_COUNTER_IS_CONSTANT, ROCPMC_COUNTER_IS_DERIVED, ROCPROFILER_COUNTER_INFO_VERSION_0,
    ROCPROFILER_STATUS_ERROR_AGENT_ARCH_NOT_SUPPORTED, ROCPROFILER_STATUS_ERROR_DIM_NOT_FOUND, rocprofiler_agent_id_t,
    rocprofiler_counter_id_t, rocprofiler_counter_info_v0_t, rocprofiler_counter_record_dimension_info_t,
    rocprofiler_status_t,
};
use crate::sdk::exclusive;
use crate::{AgentId, Error, Sdk, text};

/// The SDK's handle for a counter, good for the agent that listed it. Zero is a valid one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct CounterId(pub u64);

impl CounterId {
    /// The part of the id that records carry: see [`Record::key`](crate::Record::key).
    #[inline]
    pub fn key(self) -> u16 {
        self.0 as u16
    }

    pub(crate) fn raw(self) -> rocprofiler_counter_id_t {
        rocprofiler_counter_id_t { handle: self.0 }
    }
}

/// A hardware counter, a derived one or a constant. Strings that do not apply are empty.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct CounterInfo {
    pub id: CounterId,
    pub name: String,
    pub description: String,
    pub block: String,
    pub expression: String,
    /// A topology property, such as `simd_count`, that expressions can name.
    pub is_constant: bool,
    pub is_derived: bool,
}

/// An axis along which a counter has `size` values, such as `DIMENSION_XCC`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct DimensionInfo {
    pub id: u64,
    pub name: String,
    pub size: u64,
}

impl Sdk {
    /// Every counter of `agent`, constants included, in the SDK's order.
    ///
    /// The SDK aborts here if its definition file is missing or malformed.
    #[doc(alias = "rocprofiler_iterate_agent_supported_counters")]
    pub fn counters(&self, agent: AgentId) -> Result<Vec<CounterInfo>, Error> {
        let _exclusive = exclusive();
        let mut collector = Collector::<CounterId>::new();
        // SAFETY: the callback gets the collector it expects, and runs before the call returns.
        let status = unsafe {
            self.raw.rocprofiler_iterate_agent_supported_counters(
                agent.raw(),
                Some(receive_counters),
                collector.as_user_data(),
            )
        };
        let ids = collector.finish();
        if status == ROCPROFILER_STATUS_ERROR_AGENT_ARCH_NOT_SUPPORTED {
            return Err(Error::UnsupportedAgent);
        }
        self.check("rocprofiler_iterate_agent_supported_counters", status)?;
        ids.into_iter().map(|id| self.counter_info(id)).collect()
    }

    /// The dimensions of `counter`, sorted by id.
    ///
    /// Most releases keep one answer per architecture, so among unequal GPUs it may describe another one.
    #[doc(alias = "rocprofiler_iterate_counter_dimensions")]
    pub fn dimensions(&self, counter: CounterId) -> Result<Vec<DimensionInfo>, Error> {
        let _exclusive = exclusive();
        let mut collector = Collector::<DimensionInfo>::new();
        // SAFETY: the callback gets the collector it expects, and runs before the call returns.
        let status = unsafe {
            self.raw.rocprofiler_iterate_counter_dimensions(
                counter.raw(),
                Some(receive_dimensions),
                collector.as_user_data(),
            )
        };
        let mut dimensions = collector.finish();
        if status != ROCPROFILER_STATUS_ERROR_DIM_NOT_FOUND {
            self.check("rocprofiler_iterate_counter_dimensions", status)?;
        }
        dimensions.sort_by_key(|dimension| dimension.id);
        Ok(dimensions)
    }

    fn counter_info(&self, id: CounterId) -> Result<CounterInfo, Error> {
        let mut info = rocprofiler_counter_info_v0_t::default();
        // SAFETY: `info` has the layout of the version asked for.
        let status = unsafe {
            self.raw.rocprofiler_query_counter_info(
                id.raw(),
                ROCPROFILER_COUNTER_INFO_VERSION_0,
                (&raw mut info).cast(),
            )
        };
        self.check("rocprofiler_query_counter_info", status)?;
        let [name, description, block, expression] = [info.name, info.description, info.block, info.expression]
            // SAFETY: a counter's strings live until exit.
            .map(|string| unsafe { text::copy(string) });
        let has = |flag| u32::from(info.flags) & flag != 0;
        Ok(CounterInfo {
            // The listed id, not `info.id`: ROCm 7.2 keeps the agent in its upper bits.
            id,
            name,
            description,
            block,
            expression,
            is_constant: has(ROCPMC_COUNTER_IS_CONSTANT),
            is_derived: has(ROCPMC_COUNTER_IS_DERIVED),
        })
    }
}

unsafe extern "C" fn receive_counters(
    _agent: rocprofiler_agent_id_t,
    counters: *mut rocprofiler_counter_id_t,
    count: usize,
    user_data: *mut c_void,
) -> rocprofiler_status_t {
    // SAFETY: `counters` passed a collector of this type, and the SDK passes `count` ids.
    unsafe { Collector::receive(user_data, counters, count, |id| Some(CounterId(id.handle))) }
}

unsafe extern "C" fn receive_dimensions(
    _counter: rocprofiler_counter_id_t,
    dimensions: *const rocprofiler_counter_record_dimension_info_t,
    count: usize,
    user_data: *mut c_void,
) -> rocprofiler_status_t {
    // SAFETY: `dimensions` passed a collector of this type, and the SDK passes `count` structs with live names.
    unsafe {
        Collector::receive(user_data, dimensions, count, |raw| {
            Some(DimensionInfo { id: raw.id, name: text::copy(raw.name), size: raw.instance_size as u64 })
        })
    }
}
