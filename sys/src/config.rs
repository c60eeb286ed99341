//! Sets of counters that the SDK accepts as one pass.

use crate::raw::{
    ROCPROFILER_STATUS_ERROR_EXCEEDS_HW_LIMIT, Rocprofiler, rocprofiler_agent_id_t, rocprofiler_counter_config_id_t,
    rocprofiler_counter_id_t, rocprofiler_status_t,
};
use crate::sdk::exclusive;
use crate::{AgentId, CounterId, Error, Sdk};

/// One pass on one agent, destroyed on drop.
#[derive(Debug)]
pub struct Config<'sdk> {
    sdk: &'sdk Sdk,
    pub(crate) id: rocprofiler_counter_config_id_t,
}

impl Sdk {
    /// Asks the SDK to accept `counters` as one pass.
    ///
    /// Success does not prove that the pass runs: the SDK counts an accumulator as one register where it
    /// takes two, overlooks two names for one event, and believes that gfx12 has 16 SQ registers.
    #[doc(alias = "rocprofiler_create_counter_config", alias = "rocprofiler_create_profile_config")]
    pub fn create_config(&self, agent: AgentId, counters: &[CounterId]) -> Result<Config<'_>, Error> {
        let _exclusive = exclusive();
        let ConfigFunctions { create, create_name, .. } = self.config_functions;
        let mut counters: Vec<_> = counters.iter().map(|counter| counter.raw()).collect();
        // Any other value would merge that config's counters into this one.
        let mut id = rocprofiler_counter_config_id_t { handle: 0 };
        // SAFETY: the array has the length given, and both it and `id` are writable.
        match unsafe { create(agent.raw(), counters.as_mut_ptr(), counters.len(), &mut id) } {
            ROCPROFILER_STATUS_ERROR_EXCEEDS_HW_LIMIT => Err(Error::ExceedsHardwareLimit),
            status => self.check(create_name, status).map(|()| Config { sdk: self, id }),
        }
    }
}

impl Drop for Config<'_> {
    fn drop(&mut self) {
        let _exclusive = exclusive();
        // SAFETY: the id came from this library and is destroyed once. The call has no failure to report.
        unsafe { (self.sdk.config_functions.destroy)(self.id) };
    }
}

/// The pair of functions that ROCm 7.0 renamed, under whichever names the library has.
#[derive(Clone, Copy)]
pub(crate) struct ConfigFunctions {
    create_name: &'static str,
    create: unsafe extern "C" fn(
        rocprofiler_agent_id_t,
        *mut rocprofiler_counter_id_t,
        usize,
        *mut rocprofiler_counter_config_id_t,
    ) -> rocprofiler_status_t,
    destroy: unsafe extern "C" fn(rocprofiler_counter_config_id_t) -> rocprofiler_status_t,
}

impl ConfigFunctions {
    /// Fails with the present-day name of the function that is missing.
    pub(crate) fn find(raw: &Rocprofiler) -> Result<Self, &'static str> {
        let (create_name, create) =
            match (&raw.rocprofiler_create_counter_config, &raw.rocprofiler_create_profile_config) {
                (Ok(create), _) => ("rocprofiler_create_counter_config", *create),
                (_, Ok(create)) => ("rocprofiler_create_profile_config", *create),
                _ => return Err("rocprofiler_create_counter_config"),
            };
        match (&raw.rocprofiler_destroy_counter_config, &raw.rocprofiler_destroy_profile_config) {
            (Ok(destroy), _) | (_, Ok(destroy)) => Ok(Self { create_name, create, destroy: *destroy }),
            _ => Err("rocprofiler_destroy_counter_config"),
        }
    }
}
