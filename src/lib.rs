//! List, plan and collect AMD GPU hardware counters.
//!
//! Each module imports only those above it; `docs/architecture.md` has the map.

#![forbid(unsafe_code)]

pub mod files;

pub mod expr;

pub mod catalog;

pub mod metrics;

pub mod request;

pub mod plan;

pub mod device;

pub mod report;

pub mod collect;

pub mod api;

pub mod service;

pub mod daemon;

pub mod cli;
