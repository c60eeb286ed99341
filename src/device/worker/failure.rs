//! How a call to the worker fails.

use std::time::Duration;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Failure {
    #[error("cannot start the process that loads rocprofiler-sdk: {0}")]
    Spawn(String),
    #[error("rocprofiler-sdk crashed while {activity} ({status}){crash_message}")]
    Crashed { activity: &'static str, status: String, crash_message: String },
    #[error(
        "rocprofiler-sdk hung for {timeout:?} while {activity}, and was ended; see whether `dmesg` reports a GPU \
         fault, or allow the SDK more time"
    )]
    Hung { activity: &'static str, timeout: Duration },
    #[error("the GPUs have changed, as they do when one is repartitioned; run the command again")]
    GpusChanged,
    /// The worker lives on.
    #[error("{0}")]
    Refused(String),
}
