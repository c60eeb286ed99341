//! Running a program under rocprofv3, once per pass of a plan.

mod manifest;
mod profiler;
mod results;

pub use manifest::manifest;
pub use profiler::Profiler;
pub use results::Results;
