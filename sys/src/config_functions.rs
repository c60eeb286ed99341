//! The pair of functions that ROCm 7.0 renamed, under whichever names the library has.

use crate::raw::{
    Rocprofiler, rocprofiler_agent_id_t, rocprofiler_counter_config_id_t, rocprofiler_counter_id_t,
    rocprofiler_status_t,
};

#[derive(Clone, Copy)]
pub(crate) struct ConfigFunctions {
    pub create_name: &'static str,
    pub create: unsafe extern "C" fn(
        rocprofiler_agent_id_t,
        *mut rocprofiler_counter_id_t,
        usize,
        *mut rocprofiler_counter_config_id_t,
    ) -> rocprofiler_status_t,
    pub destroy: unsafe extern "C" fn(rocprofiler_counter_config_id_t) -> rocprofiler_status_t,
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
