//! Small definitions, and ways to load the double with them.

#![allow(dead_code, reason = "each test binary uses its own part")]

use std::path::PathBuf;

use rocpmc_double::{Gpu, Install};
use rocpmc_sys::{AgentId, CounterId, CounterInfo, Sdk};
use tempfile::TempDir;

pub const DEFINITIONS: &str = include_str!("schema_1.yaml");
pub const OLD_DEFINITIONS: &str = include_str!("old_shape.yaml");

pub fn mi300x() -> Install {
    Install::new(DEFINITIONS).gpu(Gpu::mi300x())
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
    _rocm: TempDir,
}

impl Host {
    pub fn new(install: Install) -> Self {
        let (_rocm, library) = write(&install);
        Self { sdk: Sdk::open(&library).unwrap(), library, _rocm }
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
}
