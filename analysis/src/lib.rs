//! What recorded counts of AMD GPUs mean.
//!
//! Everything here is synchronous, and needs no GPU. Each module imports only those above it in this table.
//!
//! | Module | Start with |
//! |---|---|
//! | [`recording`] | [`recording::Recording`], what a profiler recorded |
//! | [`report`] | [`report::Reporter`], for the metrics and findings of each kernel |
//! | [`diff`] | [`diff::Differ`], which compares two recordings |

#![forbid(unsafe_code)]
#![warn(unreachable_pub)]

pub mod diff;
pub mod recording;
pub mod report;
