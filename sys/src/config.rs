//! Sets of counters that the SDK accepts as one pass.

use crate::config_functions::ConfigFunctions;
use crate::raw::{ROCPROFILER_STATUS_ERROR_EXCEEDS_HW_LIMIT, rocprofiler_counter_config_id_t};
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
