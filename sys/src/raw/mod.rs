//! bindgen's translation of `include/rocprofiler.h`: types, layout assertions and the loader.
//!
//! A method of [`Rocprofiler`] panics if its symbol is missing; the field of the same name says so first.

#![allow(non_camel_case_types, non_upper_case_globals, clippy::missing_safety_doc, clippy::undocumented_unsafe_blocks)]

#[cfg(not(feature = "regenerate"))]
include!("types.rs");
#[cfg(not(feature = "regenerate"))]
include!("loader.rs");

// Fresh output lets a changed header and the code that needs it compile before the files are refreshed.
#[cfg(feature = "regenerate")]
include!(concat!(env!("OUT_DIR"), "/types.rs"));
#[cfg(feature = "regenerate")]
include!(concat!(env!("OUT_DIR"), "/loader.rs"));
