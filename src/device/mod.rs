//! Where agents come from: rocprofiler-sdk, through a worker process, or a simulation.

pub mod checkup;
mod live;
mod live_session;
pub mod lock_file;
mod mock;
mod mock_load;
mod mock_session;
pub mod profilers;
pub mod ptrace;
pub mod queues;
mod session;
pub mod snapshot;
pub mod system;
mod topology_view;
pub mod worker;
mod workload;

use std::path::PathBuf;
use std::sync::Arc;

pub use live::{DEFAULT_SDK_TIMEOUT, Live, THIS_PROGRAM};
pub use mock::{Mock, MockError};
pub use mock_load::ScriptedHolds;
pub use session::*;
pub use workload::{Phase, Workload};

use rocpmc_core::catalog::Agent;
use rocpmc_sys::Version;

/// Whether two listings mean the same GPU or partition by one index.
pub fn is_same_gpu(one: &Agent, other: &Agent) -> bool {
    one.index == other.index && one.pci_address == other.pci_address && one.topology == other.topology
}

/// Calls block, and so belong on a thread that may.
pub trait Backend: Send + Sync {
    /// The agents by index, including any that cannot count. They are listed anew when the driver's differ.
    fn agents(&self) -> Result<Arc<[Agent]>, Error>;

    /// Whether the SDK accepts each pass of names that it knows. `None` if there is no SDK to ask.
    fn confirm(&self, agent: &Agent, passes: &[Vec<String>]) -> Result<Option<Vec<bool>>, Error>;

    /// Returns at once. The GPUs are all of one card. The session dies with the thread that opens it.
    fn open(&self, gpus: &[GpuToCount]) -> Result<Box<dyn Session>, Error>;

    /// `None` if there is no SDK, or it cannot be loaded. The answer comes soon even if the SDK hangs.
    fn sdk_version(&self) -> Option<Version> {
        None
    }

    /// What keeps this process from sampling the GPUs safely, if that shows without touching one.
    fn problem(&self) -> Option<String> {
        None
    }

    /// The holds that a mock load scripts.
    fn scripted_holds(&self) -> ScriptedHolds {
        ScriptedHolds::default()
    }
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    #[error("rocprofiler-sdk is not installed in {}", .0.display())]
    NoLibrary(PathBuf),
    #[error("rocprofiler-sdk finds no AMD GPU; check that the amdgpu driver is loaded and /dev/kfd exists")]
    NoGpu,
    #[error(
        "the counter definitions of rocprofiler-sdk {version} are missing ({}), and it would abort without them; \
         reinstall it, or correct ROCPROFILER_METRICS_PATH",
        candidates.iter().map(|path| path.to_string_lossy()).collect::<Vec<_>>().join(" or ")
    )]
    NoDefinitions { version: Version, candidates: Vec<PathBuf> },
    #[error("{0}; repair the ROCm install")]
    Install(String),
    #[error("{0}")]
    Worker(#[from] worker::Failure),
}
