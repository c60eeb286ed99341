//! A shared library with rocprofiler-sdk's ABI and its bad habits, so that tests need no GPU.
//!
//! A test describes a host and writes it out as a ROCm install:
//!
//! ```no_run
//! use rocpmc_double::{Fault, Gpu, Install, Release};
//!
//! # let (definitions, rocm_path) = ("", std::path::Path::new("rocm"));
//! let library = Install::new(definitions)
//!     .gpu(Gpu::mi300x())
//!     .gpu(Gpu::mi210().with_registers("SQ", 6))
//!     .release(Release::Rocm72)
//!     .fault("rocprofiler_create_counter_config", Fault::Hang)
//!     .write_to(rocm_path)?;
//! # std::io::Result::Ok(())
//! ```
//!
//! The library reads its scenario from a file beside itself when a process loads it, so parallel tests
//! do not collide, and writing the install again changes what the next process sees. A
//! [`Machine`] shows what those processes did, and shares its device locks with them.
//!
//! Counters run at constant rates in real time: see [`Install::rate`]. Only hardware counters and bare
//! `accumulate` and `select` definitions can be sampled; starting any other aborts.

mod fault;
mod gpu;
mod install;
mod machine;
mod models;
mod release;
mod runtime;
mod scenario;
mod sdk;

pub use fault::{Fault, When};
pub use gpu::{Block, Dimension, Gpu};
pub use install::Install;
pub use machine::{Call, DeviceLock, Machine};
pub use release::Release;
pub use scenario::DEFAULT_RATE;

/// The path of a program that dispatches made-up kernels on the install in `ROCM_PATH`, under the tool in
/// `ROCP_TOOL_LIBRARIES`. It takes its arguments in order:
///
/// | Argument | Meaning |
/// |---|---|
/// | `NAME[:GRID[:SECONDS[:GPU[:REGISTERS]]]]` | Adds a kernel to the loop. Each instance counts its rate for so many made-up seconds |
/// | `rounds=N` | Runs the loop, waits for its kernels, and empties it |
/// | `serve` | Prints its id, and runs the loop until it is killed |
/// | `threads=N`, `graph`, `async`, `each-in=NAME` | Later loops run on N threads; launch each round as a graph; are not waited for; have each round in a range |
/// | `slow=MS`, `slots=N`, `runtime=VERSION` | Later kernels take real time; later queues have that size; the HSA runtime says it is that |
/// | `push=NAME`, `pop`, `start=NAME`, `stop`, `profiler-resume`, `profiler-pause` | Calls ROCTx: the SDK's, or libroctx64 after `older-roctx` |
/// | `linked-sdk` | As the first argument, loads the SDK itself, as PyTorch does |
/// | `fork`, `fork-and-exit` | A child takes the remaining steps, or none, and then this process does |
/// | `peak`, `packets` | Prints the most memory that it has had, in KiB; how many packets the GPUs have run |
/// | `pause` | Prints its id, and waits to be killed |
/// | `exit-after=MS` | A signal handler calls `exit` that much later, which is under a second |
/// | `sleep=MS`, `raise=SIGNAL`, `exit=N` | Sleeps, signals itself, or ends with that status |
pub const APP: &str = concat!(env!("OUT_DIR"), "/app");
