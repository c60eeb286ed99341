//! Where a ROCm install keeps its files.

use std::path::{Path, PathBuf};

#[derive(Clone, Debug)]
pub struct Install {
    pub root: PathBuf,
}

/// The first of `names` that exists in `folder`.
fn first_in(folder: &Path, names: &[&str]) -> Option<PathBuf> {
    names.iter().map(|name| folder.join(name)).find(|path| path.exists())
}

impl Install {
    pub fn new(root: impl Into<PathBuf>) -> Self {
        Self { root: root.into() }
    }

    /// Where the SDK looks for its definitions, unless `ROCPROFILER_METRICS_PATH` says otherwise.
    pub fn definitions_folder(&self) -> PathBuf {
        self.root.join("share/rocprofiler-sdk")
    }

    /// The SDK's definition file in `folder`; newer releases call it `config.yaml`.
    pub fn definitions_in(folder: &Path) -> Option<PathBuf> {
        first_in(folder, &["config.yaml", "counter_defs.yaml"])
    }

    fn compute(&self) -> PathBuf {
        self.root.join("libexec/rocprofiler-compute")
    }

    pub fn gpu_spec(&self) -> Option<PathBuf> {
        first_in(&self.compute(), &["utils/mi_gpu_spec.yaml"])
    }

    /// rocprof-compute's copy of the definitions, which has a few more names.
    pub fn compute_definitions(&self) -> Option<PathBuf> {
        first_in(&self.compute().join("rocprof_compute_soc/profile_configs"), &["sdk_config.yaml", "counter_defs.yaml"])
    }
}
