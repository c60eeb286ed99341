//! Counters that the SDK's definition file lacks.

use crate::raw::ROCPROFILER_COUNTER_FLAG_APPEND_DEFINITION;
use crate::sdk::{exclusive, require};
use crate::{Error, Sdk};

impl Sdk {
    /// Adds counters to those of the definition file. A second call replaces the first, and any call fails with
    /// status 1 after a counter query, a config or a sampler has made the SDK read the file.
    ///
    /// `yaml` has the shape of that file. From SDK 1.0.0 it is a whole document, with the list of counters under
    /// `rocprofiler-sdk`. For 0.6.0 it is a block mapping from names, with neither indentation nor `---`, because
    /// it continues the file's text. Nothing is checked here: bad text, or in recent releases a name that is
    /// taken, aborts when the file is read.
    #[doc(alias = "rocprofiler_load_counter_definition")]
    pub fn load_definitions(&self, yaml: &str) -> Result<(), Error> {
        require!(self.raw, self.library, rocprofiler_load_counter_definition);
        // The file that 0.6.0 joins this to need not end its last line.
        let yaml = format!("\n{yaml}");
        let _exclusive = exclusive();
        // SAFETY: the text has the length given, and the SDK copies it.
        let status = unsafe {
            self.raw.rocprofiler_load_counter_definition(
                yaml.as_ptr().cast(),
                yaml.len(),
                ROCPROFILER_COUNTER_FLAG_APPEND_DEFINITION,
            )
        };
        self.check("rocprofiler_load_counter_definition", status)
    }
}
