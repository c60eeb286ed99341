//! Lays out a directory that passes for a ROCm install.

use std::path::{Path, PathBuf};
use std::{env, fs, io};

use crate::fault::InjectedFault;
use crate::scenario::{SCENARIO_FILE, Scenario};
use crate::{Fault, Gpu, Machine, Release, When};

/// Indexed by the SDK's major version.
const SHIMS: [&[u8]; 2] =
    [include_bytes!(concat!(env!("OUT_DIR"), "/shim.so.0")), include_bytes!(concat!(env!("OUT_DIR"), "/shim.so.1"))];
const HSA_SHIM: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/hsa.so"));

/// This crate as a cdylib, which the shim looks for beside itself.
const BEHAVIOUR_LIBRARY: &str = "librocpmc_double.so";

/// A host to imitate. It starts as ROCm 7.0 with one CPU agent and no GPU.
#[derive(Clone, Debug)]
#[must_use]
pub struct Install {
    definitions: Option<String>,
    scenario: Scenario,
}

impl Install {
    /// `definitions` is the text of the counter definition file, in the shape that the release reads.
    pub fn new(definitions: impl Into<String>) -> Self {
        Self { definitions: Some(definitions.into()), scenario: Scenario { cpus: 1, ..Scenario::default() } }
    }

    /// Leaves the definition file out, so that the first counter query aborts.
    pub fn without_definitions(self) -> Self {
        Self { definitions: None, ..self }
    }

    pub fn release(mut self, release: Release) -> Self {
        self.scenario.release = release;
        self
    }

    pub fn gpu(self, gpu: Gpu) -> Self {
        self.gpus(gpu, 1)
    }

    pub fn gpus(mut self, gpu: Gpu, count: usize) -> Self {
        self.scenario.cards.extend(vec![vec![gpu]; count]);
        self
    }

    /// Adds `count` GPUs in CPX mode: each XCC is an agent, sharing its GPU's unique id and PCI bus.
    pub fn partitioned_gpus(mut self, gpu: Gpu, count: usize) -> Self {
        self.scenario.cards.extend(vec![vec![gpu.one_xcc(); gpu.num_xcc as usize]; count]);
        self
    }

    /// CPU agents come first in the list. A host without the driver has none, and no GPU.
    pub fn cpus(mut self, count: u32) -> Self {
        self.scenario.cpus = count;
        self
    }

    /// Overrides the size in bytes of the release's agent struct.
    pub fn agent_size(mut self, size: usize) -> Self {
        self.scenario.agent_size = Some(size);
        self
    }

    /// Each instance of the hardware counter `name` counts this fast, not at [`DEFAULT_RATE`](crate::DEFAULT_RATE).
    /// An accumulator goes by the name of its level and `_ACCUM`, whatever its definition is called. A name such
    /// as `TCC_REQ[17]` sets one channel apart: on an MI300X, the second of the second XCC.
    ///
    /// A record is the rate times the time between the returns of start and sample, rounded down. All records
    /// of a sample are read at one instant.
    pub fn rate(mut self, name: &str, per_second_per_instance: f64) -> Self {
        self.scenario.habits.rates.insert(name.into(), per_second_per_instance);
        self
    }

    /// As without CAP_PERFMON, no device lock is granted. As when a rival has one, each attempt draws a warning on
    /// stderr, calls succeed, and every block but GRBM, TCC and GL2C reads zero.
    pub fn without_capability(mut self) -> Self {
        self.scenario.habits.without_capability = true;
        self
    }

    /// On RDNA GPUs every block but GRBM and GL2C reads zero, with no warning.
    pub fn unstable_power_state(mut self) -> Self {
        self.scenario.habits.unstable_power_state = true;
        self
    }

    /// A sample sleeps for 0.4 ms; a start and a stop together for 0.15 ms, or 18 ms if they take the lock.
    pub fn reported_delays(mut self) -> Self {
        self.scenario.habits.reported_delays = true;
        self
    }

    /// A process that samples gets 354 MiB of queues for each MI300X, and a handler thread that spins once it has read.
    pub fn real_runtime(mut self) -> Self {
        self.scenario.habits.real_runtime = true;
        self
    }

    /// Makes `fault` strike every `call`: a C function by its ROCm 7 name, `hsa_init`, `dlopen` for loading the
    /// SDK, `first_start_of_config` for the part of a start that each config needs once, or `records_of_dispatch`.
    ///
    /// # Panics
    /// If the fault could never strike that call.
    pub fn fault(self, call: &str, fault: Fault) -> Self {
        self.fault_when(call, When::default(), fault)
    }

    /// Like [`Install::fault`], for only the `nth` call in each process, counting from 1.
    pub fn fault_on_nth(self, call: &str, nth: u64, fault: Fault) -> Self {
        self.fault_when(call, When::default().nth(nth), fault)
    }

    /// Like [`Install::fault`], for only the calls that `when` describes.
    pub fn fault_when(mut self, call: &str, when: When, fault: Fault) -> Self {
        self.scenario.faults.push(InjectedFault::new(call, when, fault));
        self
    }

    /// Writes the install, replacing an earlier one in `rocm_path`, and returns the path of its library.
    ///
    /// A process that has already loaded the library keeps its scenario.
    pub fn write_to(&self, rocm_path: impl AsRef<Path>) -> io::Result<PathBuf> {
        let lib = rocm_path.as_ref().join("lib");
        let share = rocm_path.as_ref().join("share/rocprofiler-sdk");
        fs::create_dir_all(&lib)?;
        fs::create_dir_all(&share)?;
        Machine::at(&rocm_path).prepare(self.scenario.cards.len())?;
        let library = |major| lib.join(format!("librocprofiler-sdk.so.{major}"));
        let definition_file = |release: Release| share.join(release.definition_file());

        let release = self.scenario.release;
        let major = release.version()[0] as usize;
        replace(&lib.join(SCENARIO_FILE), &serde_json::to_vec_pretty(&self.scenario)?)?;
        replace(&lib.join(BEHAVIOUR_LIBRARY), &fs::read(built_behaviour_library()?)?)?;
        replace(&lib.join("libhsa-runtime64.so.1"), HSA_SHIM)?;
        replace(&lib.join("librocprofiler-register.so.0"), include_bytes!(concat!(env!("OUT_DIR"), "/register.so")))?;
        replace(&lib.join("libroctx64.so.4"), include_bytes!(concat!(env!("OUT_DIR"), "/roctx.so")))?;
        replace(&library(major), SHIMS[major])?;
        remove_if_present(&library(1 - major))?;
        for path in [Release::Rocm70, Release::Rocm714].map(definition_file) {
            match &self.definitions {
                Some(definitions) if path == definition_file(release) => replace(&path, definitions.as_bytes())?,
                _ => remove_if_present(&path)?,
            }
        }
        Ok(library(major))
    }
}

/// Cargo builds every crate type of a dependency, and puts the cdylib beside the test executables.
fn built_behaviour_library() -> io::Result<PathBuf> {
    let executable = env::current_exe()?;
    let mut candidates = executable.ancestors().skip(1).take(2).map(|dir| dir.join("deps").join(BEHAVIOUR_LIBRARY));
    candidates.find(|path| path.is_file()).ok_or_else(|| {
        io::Error::new(
            io::ErrorKind::NotFound,
            format!("no {BEHAVIOUR_LIBRARY} was built with {}", executable.display()),
        )
    })
}

/// Renames into place, because writing over a library would corrupt the processes that have it mapped.
fn replace(path: &Path, contents: &[u8]) -> io::Result<()> {
    let staged = path.with_extension("staged");
    fs::write(&staged, contents)?;
    fs::rename(staged, path)
}

fn remove_if_present(path: &Path) -> io::Result<()> {
    if path.exists() { fs::remove_file(path) } else { Ok(()) }
}
