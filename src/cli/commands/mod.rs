//! One module per command, each with its `Args` and a `run`.

pub mod agents;
pub mod capture;
pub mod check;
pub mod completions;
pub mod diff;
pub mod doctor;
pub mod hold;
pub mod info;
pub mod job;
mod job_export;
mod job_report;
pub mod list;
pub mod manuals;
pub mod metrics;
pub mod overhead;
pub mod plan;
pub mod reload;
pub mod report;
pub mod run;
pub mod serve;
pub mod snapshot;
pub mod stat;
pub mod status;
pub mod top;
pub mod validate_sets;
pub mod watch;
