//! The options of `run` that say when kernels are counted.

use std::time::Duration;

use rocpmc_tool::{Captures, Matcher};

use super::failure::Failure;
use super::source::duration;
use crate::run::region_matcher;

#[derive(clap::Args)]
#[command(next_help_heading = "Captures (kernels are counted and serialised only in them)")]
pub struct CaptureArgs {
    /// Begin this long after the program loads its GPU runtime
    #[arg(long, value_name = "TIME", value_parser = duration)]
    delay: Option<Duration>,
    /// End after this long
    #[arg(long, value_name = "TIME", value_parser = duration)]
    duration: Option<Duration>,
    /// Begin again this often
    #[arg(long, value_name = "TIME", value_parser = duration, requires = "duration")]
    every: Option<Duration>,
    /// Capture while a ROCTx range whose name has a match is open
    #[arg(long, value_name = "REGEX", value_parser = region_matcher)]
    region: Option<Matcher>,
    /// Capture only after roctxProfilerResume, or when `rocpmc capture` asks
    #[arg(long, conflicts_with_all = ["delay", "duration", "region"])]
    paused: bool,
    /// Capture even with a ROCm that is newer than those known not to hang
    #[arg(long, hide_short_help = true)]
    allow_unchecked: bool,
}

impl CaptureArgs {
    pub fn captures(&self) -> Result<Captures, Failure> {
        let &Self { delay, duration, every, ref region, paused, allow_unchecked } = self;
        if every.is_some() && every <= duration {
            return Err(Failure::bad_request("--every must be longer than --duration, or the capture would never end"));
        }
        Ok(Captures { delay, duration, every, region: region.clone(), paused, allow_unchecked })
    }
}
