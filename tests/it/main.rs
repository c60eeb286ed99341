//! Tests that run the `rocpmc` binary. They are one program, since each would take seconds to link.

mod report;
mod run;
mod support;

mod access;
mod daemon;
mod doctor;
mod holds;
mod jobs;
mod rotation;
mod sampling;
mod sampling_support;
mod simulation;
mod units;
mod watching;
