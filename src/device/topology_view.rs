//! The driver's topology as the HSA runtime sees it: without the GPUs whose render nodes cannot be opened.
//!
//! The SDK pairs its GPUs with the runtime's by position, so it must pass over the same ones. SDK 1.3.2 can be given
//! another folder of nodes. An older one cannot, and the worker then refuses the GPUs that it would confuse.

use std::os::unix::fs::symlink;
use std::path::PathBuf;
use std::{env, fs, io};

use rocpmc_core::catalog::{Agent, Unsupported};
use tempfile::TempDir;

use super::worker::Gpu;

pub const VARIABLE: &str = "ROCPROFILER_KFD_TOPOLOGY";
const DRIVERS_NODES: &str = "/sys/class/kfd/kfd/topology/nodes";

/// Whether the GPU's render node could be opened, whether or not it has counters.
pub fn is_readable(agent: &Agent) -> bool {
    !matches!(agent.catalog, Err(Unsupported::RenderNode(_)))
}

/// A folder of links to the driver's nodes, or `None` if no GPU needs hiding.
pub fn without_unreadable(gpus: &[Gpu]) -> io::Result<Option<TempDir>> {
    if gpus.iter().all(|gpu| gpu.is_readable) {
        return Ok(None);
    }
    let nodes = std::path::absolute(env::var_os(VARIABLE).map_or(DRIVERS_NODES.into(), PathBuf::from))?;
    let last_gpu = gpus.iter().map(|gpu| gpu.node).max().unwrap_or(0);
    let view = tempfile::Builder::new().prefix("rocpmc-topology-").tempdir()?;
    for node in 0.. {
        let (real, shown) = (nodes.join(node.to_string()), view.path().join(node.to_string()));
        if node > last_gpu && !real.exists() {
            break;
        }
        if gpus.iter().any(|gpu| gpu.node == node && !gpu.is_readable) {
            // The SDK passes over a node whose properties are empty, but would stop at a missing one.
            fs::create_dir(&shown)?;
            fs::write(shown.join("properties"), "")?;
        } else {
            symlink(real, shown)?;
        }
    }
    Ok(Some(view))
}
