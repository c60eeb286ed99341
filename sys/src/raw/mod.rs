//! bindgen's translation of `include/rocprofiler.h`: types, layout assertions and the loader.
//!
//! A method of [`Rocprofiler`] panics if its symbol is missing; the field of the same name says so first.

#![allow(non_camel_case_types, clippy::missing_safety_doc, clippy::undocumented_unsafe_blocks)]

#[cfg(not(feature = "regenerate"))]
include!("bindings.rs");

// Fresh output lets a changed header and the code that needs it compile before the file is refreshed.
#[cfg(feature = "regenerate")]
include!(concat!(env!("OUT_DIR"), "/bindings.rs"));
