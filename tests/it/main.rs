//! Tests that run the `rocpmc` binary. They are one program, since each would take seconds to link.

mod access;
mod daemon;
mod doctor;
mod holds;
mod jobs;
mod report;
mod rotation;
mod run;
mod sampling;
mod sampling_support;
mod simulation;
mod support;
mod units;
mod watching;
