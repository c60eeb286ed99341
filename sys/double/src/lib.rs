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
//! do not collide, and writing the install again changes what the next process sees.

mod gpu;
mod install;
mod models;
mod release;
mod scenario;
mod sdk;

pub use gpu::{Block, Dimension, Gpu};
pub use install::Install;
pub use release::Release;
pub use scenario::Fault;
