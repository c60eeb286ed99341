//! What AMD GPUs can count, and how to pack counters into passes.
//!
//! Everything here is synchronous, and needs no GPU. Each module imports only those above it in this table.
//!
//! | Module | Start with |
//! |---|---|
//! | [`files`] | [`files::Text`], a bounded and decoded file |
//! | [`expr`] | [`expr::parse`], for a formula |
//! | [`catalog`] | [`catalog::Catalogs`], which makes the [`catalog::Catalog`] of a GPU |
//! | [`metrics`] | [`metrics::Library`], to select metrics by id, set or panel |
//! | [`measure`] | [`measure::Binder`], which says what a metric means on a catalog |
//! | [`request`] | [`request::file::read`] and [`request::resolve`] |
//! | [`plan`] | [`plan::plan`], and [`plan::CompletePlan`] for its definitions and warnings |
//! | [`export`] | [`export::NamedPlan`], to write a plan for AMD's tools |
//!
//! An item is public only if another crate, the tests or the fuzzers need it, or one that they need has it in its
//! signature. Errors and warnings are typed, and their messages name no flag.
//!
//! ```
//! use std::sync::atomic::AtomicBool;
//!
//! use rocpmc_core::catalog::Catalogs;
//! use rocpmc_core::plan::{self, Options, Rules};
//! use rocpmc_core::request::{self, Request};
//!
//! let catalog = Catalogs::builtin().typical("gfx942")?;
//! let request = Request { counters: vec!["FETCH_SIZE".into(), "WRITE_SIZE".into()], ..Request::default() };
//! let demand = request::resolve(&catalog, &request).expect("gfx942 has both");
//! let plan = plan::plan(&catalog, &demand, &Rules::of(&catalog), Options::default(), &AtomicBool::new(false))?;
//! assert_eq!(plan.passes.len(), 2);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

#![forbid(unsafe_code)]
#![warn(unreachable_pub)]

pub mod catalog;
pub mod export;
pub mod expr;
pub mod files;
mod hash;
pub mod measure;
pub mod metrics;
pub mod plan;
pub mod request;
