//! Profiling a program: by replaying it under rocprofv3 for each pass of a plan, or in one run with our own library.

mod captures;
pub mod child;
mod ending;
mod error;
mod folder_choice;
pub mod hold;
mod input;
mod launcher;
mod live_capture;
mod manifest;
mod once;
mod power;
mod ranks;
mod recorder;
mod replay;
mod results;
mod secrets;
mod session;
mod settings;
mod stamps;
mod stuck_profiler;
pub mod usable_gpus;

pub use captures::region_matcher;
pub use ending::Ending;
pub use error::{Error, Obstacle};
pub use launcher::{LauncherCall, WhyOutside};
pub use live_capture::{CaptureError, capture};
pub use manifest::{complete_request, overruled_keys};
pub use once::Once;
pub use power::power_warnings;
pub use replay::Replay;
pub use results::Results;
pub use rocpmc_tool::Rank;
pub use session::{Method, Outcome, Progress, Session};
pub use settings::Settings;
