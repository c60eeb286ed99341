//! The rocprofiler-sdk tool that `rocpmc run --once` has loaded into a program.
//!
//! The SDK tells it of every dispatch of a kernel. It tallies and times them all, gives some of those in a capture a
//! pass of the [`Plan`] to count, and writes one file for each process. Only `hooks`, `sdk` and `system` have unsafe code.
//!
//! It has no dependencies, since `build.rs` compiles it with one call of rustc into [`LIBRARY`]. What it shares with
//! `rocpmc-sys`, it includes by path.

#[path = "../../src/definition_search.rs"]
mod definition_search;
pub mod format;
mod gate;
mod hooks;
mod ledger;
mod loading;
mod matcher;
mod plan;
mod process;
mod progress;
mod ranges;
mod rank;
#[path = "../../src/raw/types.rs"]
#[allow(dead_code, non_camel_case_types, non_upper_case_globals, clippy::undocumented_unsafe_blocks)]
#[rustfmt::skip]
mod raw;
pub mod requests;
mod schedule;
mod sdk;
mod system;
mod table;
mod task;
mod turns;
#[path = "../../src/version.rs"]
#[allow(dead_code)]
mod version;
mod writer;

pub use hooks::{rocprofiler_configure, rocprofiler_set_api_table};
pub use ledger::{Dispatch, Ledger, OTHER_RANGES, Symbol};
pub use matcher::{Matcher, State as MatcherState};
pub use plan::{Captures, Plan};
pub use ranges::{MAX_RANGE_DEPTH, range_name};
pub use rank::Rank;
use version::Version;
pub use writer::Writer;

/// This crate as a shared library.
#[cfg(not(shared_library))]
pub static LIBRARY: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/tool.so"));
/// The name to give its file, by which the daemon knows it in a process.
pub const LIBRARY_NAME: &str = "librocpmc-tool.so";
/// The environment variable with the path of the plan's file.
pub const PLAN_VARIABLE: &str = "ROCPMC_ONCE_PLAN";
/// The environment variable with the folder to write to.
pub const OUTPUT_VARIABLE: &str = "ROCPMC_ONCE_OUTPUT";
/// The folder beside the plan's file that has counter definitions for an SDK that came without any.
pub const DEFINITIONS_FOLDER: &str = "definitions";
