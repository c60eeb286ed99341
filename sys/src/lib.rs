//! The counter interface of AMD's rocprofiler-sdk, loaded at run time.
//!
//! [`Sdk`] lists GPUs and their counters and asks whether counters fit one pass. None of that
//! initialises the SDK, starts the HSA runtime or takes a device lock. A [`Sampler`] does all three,
//! and only the end of the process undoes them.
//!
//! The wrapper is memory safe, but the library behind it aborts on many errors and can hang. Load it
//! only in a child process that was spawned without [`UNSAFE_ENVIRONMENT`].

mod agent;
mod callback;
mod config;
mod config_functions;
mod counter;
mod definition_search;
mod definitions;
mod driver_lock;
mod error;
mod handler_thread;
mod hsa;
mod install;
mod lock;
mod orphan;
pub mod raw;
mod record;
mod registration;
mod sampler;
mod sdk;
mod text;
mod version;

pub use agent::{AgentId, AgentInfo};
pub use config::Config;
pub use counter::{CounterId, CounterInfo, DimensionInfo};
pub use definition_search::{METRICS_PATH, definition_candidates};
pub use driver_lock::DriverLock;
pub use error::Error;
pub use install::{SAMPLING_ENVIRONMENT, UNSAFE_ENVIRONMENT, find_hsa_library, find_library};
pub use lock::{is_lock_warning, lock_warning_agent};
pub use orphan::signal_when_orphaned;
pub use record::Record;
pub use sampler::Sampler;
pub use sdk::Sdk;
pub use version::Version;
