//! One module per command, each with its `Args` and a `run`.

pub mod agents;
pub mod check;
pub mod info;
pub mod list;
pub mod metrics;
pub mod plan;
pub mod serve;
pub mod snapshot;
pub mod validate_sets;
