//! Profiling a program: by replaying it under rocprofv3 for each pass of a plan, or in one run with our own library.

pub mod child;
mod error;
pub mod hold;
mod input;
mod launcher;
mod manifest;
mod once;
mod ranks;
mod replay;
mod results;
mod stamps;
pub mod usable_gpus;

pub use error::{Error, Obstacle};
pub use launcher::{Doubt, Launcher};
pub use manifest::{Wish, manifest, overruled_keys};
pub use once::Once;
pub use replay::{Progress, Replay};
pub use results::Results;
pub use rocpmc_tool::Rank;

use crate::api::v1;
use crate::device::system;

/// What is wrong with the power state of one of this host's GPUs, if anything.
pub fn power_doubt(agent: &v1::Agent) -> Option<String> {
    let render_minor = agent.render_node.rsplit_once("renderD")?.1.parse().ok()?;
    let doubt = if agent.mock { None } else { system::power_doubt_at(&agent.arch, agent.index, render_minor) };
    Some(format!("GPU {}: {}", agent.index, doubt?))
}

/// How the program's runs ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ending {
    /// All is recorded, and it falls to this process to report it.
    Complete,
    /// This rank is done. The last to finish reports.
    LeftToOthers,
    /// All ranks that came have finished, and this is the last of them. Others may yet come.
    OthersAbsent { finished: u32 },
    /// The program ended with this status, as a shell gives it.
    Failed(u8),
}
