//! Small definitions, and ways to load the double with them.

#![allow(dead_code, reason = "each test binary uses its own part")]

use std::fmt::Write;
use std::os::unix::process::ExitStatusExt;
use std::path::PathBuf;
use std::process::Command;

use rocpmc_double::{Gpu, Install, Machine};
use rocpmc_sys::{AgentId, Config, CounterId, CounterInfo, Error, Sampler, Sdk, find_hsa_library};
use tempfile::TempDir;

pub const DEFINITIONS: &str = include_str!("schema_1.yaml");
pub const OLD_DEFINITIONS: &str = include_str!("old_shape.yaml");

pub fn mi300x() -> Install {
    Install::new(DEFINITIONS).gpu(Gpu::mi300x())
}

/// A definition file in schema 1, from names and the YAML fields that define them.
pub fn define(architecture: &str, counters: &[(impl AsRef<str>, impl AsRef<str>)]) -> String {
    let mut yaml = "rocprofiler-sdk:\n  counters:\n".to_owned();
    for (name, fields) in counters {
        let source = format!("{{architectures: [{architecture}], {}}}", fields.as_ref());
        writeln!(yaml, "  - {{name: {}, description: '', definitions: [{source}]}}", name.as_ref()).unwrap();
    }
    yaml
}

/// An RX 9070 XT with the counters `SQ_0` to `SQ_16`, and their names.
pub fn gfx12_with_many_sq_counters() -> (Install, Vec<String>) {
    let counters: Vec<_> = (0..17).map(|event| (format!("SQ_{event}"), format!("block: SQ, event: {event}"))).collect();
    let install = Install::new(define("gfx1201", &counters)).gpu(Gpu::rx9070xt());
    (install, counters.into_iter().map(|(name, _)| name).collect())
}

/// Checks that the child aborts with `reason` in a fatal log line, and returns its stderr.
pub fn assert_aborts(child: &mut Command, reason: &str) -> String {
    const SIGABRT: i32 = 6;
    let output = child.output().unwrap();
    let stderr = String::from_utf8(output.stderr).unwrap();
    assert_eq!(output.status.signal(), Some(SIGABRT), "{stderr}");
    assert!(stderr.lines().any(|line| line.starts_with('F') && line.contains(reason)), "{stderr}");
    stderr
}

pub fn write(install: &Install) -> (TempDir, PathBuf) {
    let rocm = TempDir::new().unwrap();
    let library = install.write_to(&rocm).unwrap();
    (rocm, library)
}

/// An install, loaded into this process.
pub struct Host {
    pub sdk: Sdk,
    pub library: PathBuf,
    pub machine: Machine,
    _rocm: TempDir,
}

impl Host {
    pub fn new(install: Install) -> Self {
        let (_rocm, library) = write(&install);
        Self { sdk: Sdk::open(&library).unwrap(), library, machine: Machine::at(&_rocm), _rocm }
    }

    pub fn agent(&self, gpu: usize) -> AgentId {
        self.sdk.gpus().unwrap()[gpu].id
    }

    pub fn counter(&self, gpu: usize, name: &str) -> CounterInfo {
        let counters = self.sdk.counters(self.agent(gpu)).unwrap();
        counters.into_iter().find(|counter| counter.name == name).unwrap_or_else(|| panic!("no counter {name}"))
    }

    pub fn ids(&self, gpu: usize, names: &str) -> Vec<CounterId> {
        names.split_whitespace().map(|name| self.counter(gpu, name).id).collect()
    }

    pub fn config(&self, gpu: usize, names: &str) -> Config<'_> {
        self.sdk.create_config(self.agent(gpu), &self.ids(gpu, names)).unwrap()
    }

    pub fn sampler(&self, gpus: &[usize]) -> Result<Sampler<'_>, Error> {
        let agents: Vec<_> = gpus.iter().map(|&gpu| self.agent(gpu)).collect();
        self.sdk.sampler(&find_hsa_library(&self.library).unwrap(), &agents)
    }

    /// Runs one pass, and returns the values of each counter.
    pub fn measure(&self, sampler: &mut Sampler, gpu: usize, names: &str) -> Result<Vec<Vec<f64>>, Error> {
        let (agent, ids) = (self.agent(gpu), self.ids(gpu, names));
        sampler.start(agent, &self.config(gpu, names))?;
        // Long enough for a count at the default rate.
        std::thread::sleep(std::time::Duration::from_micros(10));
        let values = sampler.sample(agent).map(|records| {
            let values_of = |&id| records.iter().filter(|record| record.is_of(id)).map(|record| record.value).collect();
            ids.iter().map(values_of).collect()
        });
        sampler.stop(agent).and(values)
    }

    /// Whether each counter of a pass counts.
    pub fn counting(&self, sampler: &mut Sampler, gpu: usize, names: &str) -> Vec<bool> {
        self.measure(sampler, gpu, names).unwrap().iter().map(|values| values[0] > 0.0).collect()
    }
}
