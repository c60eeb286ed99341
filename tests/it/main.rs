//! Tests that run the `rocpmc` binary. They are one program, since each would take seconds to link.

mod access;
mod daemon;
mod docs;
mod doctor;
mod exports;
mod holds;
mod jobs;
mod limits;
mod listing;
mod live_sdk;
mod metrics;
mod planning;
mod plans;
mod properties;
mod report;
mod request_files;
mod rotation;
mod run;
mod sampling;
mod sampling_support;
mod sets;
mod simulation;
mod stuck_worker;
mod support;
mod units;
mod watching;
