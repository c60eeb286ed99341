//! The library's side of the double. Only the modules of exports speak C; the rest is safe code.

mod agents;
mod configs;
mod counters;
mod definitions;
mod dimensions;
mod dispatch;
mod exports;
mod expression;
mod faults;
mod hsa_exports;
mod locks;
mod log;
mod passes;
mod real_runtime;
mod service;
mod service_exports;
mod status;
mod tool;

use std::path::{Path, PathBuf};
use std::sync::{Mutex, Once, OnceLock};
use std::{env, fs};

use crate::scenario::{Habits, SCENARIO_FILE, Scenario};
use crate::{Call, Machine, Release};
use agents::Agents;
use configs::Configs;
use counters::Counters;
use definitions::Extra;
use dispatch::Dispatching;
use faults::Faults;
use locks::Locks;
use log::fatal;
use real_runtime::RealRuntime;
use service::Service;
use status::{ERROR, Status};
use tool::Tool;

/// Everything that one process knows of one install.
struct Sdk {
    release: Release,
    install_definitions: PathBuf,
    extra_definitions: Mutex<Option<Extra>>,
    agents: Agents,
    counters: OnceLock<Counters>,
    dimensions_checked: Once,
    configs: Configs,
    faults: Faults,
    habits: Habits,
    machine: Machine,
    locks: Locks,
    service: Service,
    /// Set when the runtime starts, if the scenario asks for its costs.
    real_runtime: OnceLock<RealRuntime>,
    tool: Tool,
    dispatching: Dispatching,
}

impl Sdk {
    /// `library` is the name that the shim was loaded by, links unresolved.
    fn load(library: &Path) -> Self {
        log::check_level();
        let scenario = fs::read(library.with_file_name(SCENARIO_FILE))
            .and_then(|json| Ok(serde_json::from_slice::<Scenario>(&json)?))
            .unwrap_or_else(|error| fatal!("cannot read {SCENARIO_FILE} beside {}: {error}", library.display()));
        let root_of = |library: &Path| library.ancestors().nth(2).unwrap_or(Path::new("")).to_owned();
        let real_root = root_of(&library.canonicalize().unwrap_or_else(|_| library.into()));
        let machine = Machine::at(&real_root);
        let rocm_path = if scenario.release >= Release::Rocm714 { real_root } else { root_of(library) };
        let process = machine.count_load().unwrap_or_else(|error| fatal!("cannot write to {machine:?}: {error}"));
        Self {
            release: scenario.release,
            install_definitions: rocm_path.join("share/rocprofiler-sdk"),
            extra_definitions: Mutex::default(),
            agents: Agents::new(&scenario),
            counters: OnceLock::new(),
            dimensions_checked: Once::new(),
            configs: Configs::default(),
            faults: Faults::new(scenario.faults, process),
            habits: scenario.habits,
            machine,
            locks: Locks::new(scenario.release),
            service: Service::default(),
            real_runtime: OnceLock::new(),
            tool: Tool::default(),
            dispatching: Dispatching::default(),
        }
    }

    /// Aborts on failure, since a test would take a missing line for a call that was never made.
    fn log(&self, call: Call) {
        self.machine.log(&call).unwrap_or_else(|error| fatal!("cannot log {call:?}: {error}"));
    }

    fn add_definitions(&self, extra: Extra) -> Result<(), Status> {
        if self.counters.get().is_some() {
            return Err(ERROR);
        }
        *self.extra_definitions.lock().unwrap() = Some(extra);
        Ok(())
    }

    fn definition_file(&self) -> PathBuf {
        let name = self.release.definition_file();
        let installed = self.install_definitions.join(name);
        let Ok(variable) = env::var("ROCPROFILER_METRICS_PATH") else { return installed };
        if self.release < Release::Rocm72 {
            return Path::new(&variable).join(name);
        }
        let mut folders = vec![variable.as_str()];
        if self.release >= Release::Rocm714 {
            folders = variable.split(':').filter(|folder| !folder.is_empty()).collect();
        }
        folders.iter().map(|folder| Path::new(folder).join(name)).find(|path| path.exists()).unwrap_or(installed)
    }

    /// Read at first use, so agents can be listed even when the definitions would abort.
    fn counters(&self) -> &Counters {
        self.counters.get_or_init(|| {
            let extra = self.extra_definitions.lock().unwrap().take();
            Counters::new(definitions::read(&self.definition_file(), self.release, extra))
        })
    }
}
