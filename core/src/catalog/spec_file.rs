//! rocprof-compute's `mi_gpu_spec.yaml`: registers per block for each architecture.

use std::collections::BTreeMap;

use serde::Deserialize;

use crate::files::{self, Text, outline, yaml};

#[derive(Debug, Default)]
pub(crate) struct Spec {
    by_arch: BTreeMap<String, BTreeMap<String, u32>>,
}

#[derive(Deserialize)]
struct File {
    mi_gpu_spec: Vec<Series>,
}

#[derive(Deserialize)]
struct Series {
    #[serde(default)]
    gpu_archs: Vec<Arch>,
}

#[derive(Deserialize)]
struct Arch {
    gpu_arch: String,
    #[serde(default)]
    perfmon_config: BTreeMap<String, u32>,
}

impl Spec {
    pub(crate) fn parse(text: &Text) -> Result<Self, files::Error> {
        let cut = Text::new(&text.path, outline::without(&text.content, "models:"));
        let file: File = yaml::parse_generated(&cut).or_else(|_| yaml::parse(text))?;
        let archs = file.mi_gpu_spec.into_iter().flat_map(|series| series.gpu_archs);
        Ok(Self { by_arch: archs.map(|arch| (arch.gpu_arch, arch.perfmon_config)).collect() })
    }

    /// Whether it knows no architecture, as when no file was found.
    pub(crate) fn is_empty(&self) -> bool {
        self.by_arch.is_empty()
    }

    pub(crate) fn has(&self, arch: &str) -> bool {
        self.by_arch.contains_key(arch)
    }

    pub(crate) fn registers(&self, arch: &str, block: &str) -> Option<u32> {
        // The file writes GC_EA_SE where the SDK writes GCEA_SE.
        let same = |name: &str| name.replace('_', "") == block.replace('_', "");
        self.by_arch
            .get(arch)?
            .iter()
            .find(|(name, registers)| same(name) && **registers > 0)
            .map(|(_, registers)| *registers)
    }
}
