//! The library's side of the double. Only `exports` speaks C; the rest is safe code.

mod agents;
mod configs;
mod counters;
mod definitions;
mod dimensions;
mod exports;
mod expression;
mod faults;
mod log;
mod status;

use std::path::{Path, PathBuf};
use std::sync::{Once, OnceLock};
use std::{env, fs};

use crate::Release;
use crate::scenario::{SCENARIO_FILE, Scenario};
use agents::Agents;
use configs::Configs;
use counters::Counters;
use faults::Faults;
use log::fatal;

/// Everything that one process knows of one install.
struct Sdk {
    release: Release,
    install_definitions: PathBuf,
    agents: Agents,
    counters: OnceLock<Counters>,
    dimensions_checked: Once,
    configs: Configs,
    faults: Faults,
}

impl Sdk {
    /// `library` is the name that the shim was loaded by, links unresolved.
    fn load(library: &Path) -> Self {
        log::check_level();
        let scenario = fs::read(library.with_file_name(SCENARIO_FILE))
            .and_then(|json| Ok(serde_json::from_slice::<Scenario>(&json)?))
            .unwrap_or_else(|error| fatal!("cannot read {SCENARIO_FILE} beside {}: {error}", library.display()));
        Self {
            release: scenario.release,
            install_definitions: library.ancestors().nth(2).unwrap_or(Path::new("")).join("share/rocprofiler-sdk"),
            agents: Agents::new(&scenario),
            counters: OnceLock::new(),
            dimensions_checked: Once::new(),
            configs: Configs::default(),
            faults: Faults::new(scenario.faults),
        }
    }

    /// Read at first use, so agents can be listed even when the definitions would abort.
    fn counters(&self) -> &Counters {
        self.counters.get_or_init(|| {
            let directory =
                env::var_os("ROCPROFILER_METRICS_PATH").map_or(self.install_definitions.clone(), Into::into);
            Counters::new(definitions::read(&directory.join(self.release.definition_file()), self.release))
        })
    }
}
