//! rocpmc's readers without its daemon, which would take minutes to build with instrumentation.
//!
//!     cargo fuzz run -s none formula -- -dict=fuzz/formula.dict -max_total_time=600
//!     cargo fuzz run -s none request_file -- -dict=fuzz/request_file.dict -max_total_time=600

#[path = "../../src/files/mod.rs"]
pub mod files;

#[path = "../../src/expr/mod.rs"]
pub mod expr;

#[path = "../../src/catalog/mod.rs"]
pub mod catalog;

#[path = "../../src/metrics/mod.rs"]
pub mod metrics;

#[path = "../../src/request/mod.rs"]
pub mod request;
