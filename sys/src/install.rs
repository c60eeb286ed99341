//! What a parent process needs to know before it spawns one that loads the SDK.

use std::path::{Path, PathBuf};

/// Variables to remove from the environment of a process that will load the SDK.
pub const UNSAFE_ENVIRONMENT: &[&str] = &[
    // These load other tools, or a second copy of the SDK, into the process.
    "ROCP_TOOL_LIBRARIES",
    "HSA_TOOLS_LIB",
    "ROCPROFILER_REGISTER_LIBRARY",
    "ROCPROFILER_LIBRARY_CTOR",
    // These leave GPUs listed but impossible to sample.
    "ROCR_VISIBLE_DEVICES",
    "ROCPROFILER_REGISTER_ENABLED",
    "HSA_TOOLS_DISABLE_REGISTER",
    // A level that the SDK does not know, such as `debug`, aborts the load.
    "ROCPROFILER_LOG_LEVEL",
    // Moves the log, and with it the reason for an abort, away from stderr.
    "ROCPROFILER_LOG_DIR",
];

/// The newest ABI of the SDK in the ROCm install at `rocm_path`.
///
/// Links stay unresolved, because the SDK looks for its counter definitions relative to the name it was loaded by.
pub fn find_library(rocm_path: &Path) -> Option<PathBuf> {
    ["librocprofiler-sdk.so.1", "librocprofiler-sdk.so.0", "librocprofiler-sdk.so"]
        .into_iter()
        .flat_map(|name| ["lib", "lib64"].map(|directory| rocm_path.join(directory).join(name)))
        .find(|path| path.is_file())
}
