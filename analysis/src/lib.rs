//! What recorded counts of AMD GPUs mean.
//!
//! Everything here is synchronous, and needs no GPU. Each module imports only those above it in this table.
//!
//! | Module | Start with |
//! |---|---|
//! | [`text`] | Numbers and names as people read them |
//! | [`warning`] | [`warning::CodedWarning`], the form in which every warning is handed out |
//! | [`recording`] | [`recording::Recording`], what a profiler recorded |
//! | [`report`] | [`report::Reporter`], for the metrics and findings of each kernel |
//! | [`diff`] | [`diff::Differ`], which compares two recordings |
//! | [`render`] | [`render::report::write`] and [`render::diff::write`], for tables, CSV, JSON and pages |
//!
//! A report and a comparison serialise as the messages of `report.proto` and `diff.proto`.

#![forbid(unsafe_code)]
#![warn(unreachable_pub)]

pub mod diff;
pub mod recording;
pub mod render;
pub mod report;
pub mod text;
pub mod warning;
