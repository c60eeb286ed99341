//! Which rocprofiler-sdk counts a program: the one that belongs to the program's own GPU runtime.
//!
//! PyTorch's wheels and pip's ROCm bring a runtime, and perhaps an SDK, that differ from the system's.

use std::path::{Path, PathBuf};
use std::{env, fs};

use crate::Version;
use crate::definition_search::{METRICS_PATH, definition_candidates};
use crate::system::{self, Library};

const SDK: &str = "librocprofiler-sdk.so";
/// pip's ROCm has only the first, and PyTorch's wheels only the second.
const SDK_FILES: [&str; 2] = ["librocprofiler-sdk.so.1", SDK];
/// Every runtime that can be profiled comes with this library.
const REGISTER: &str = "librocprofiler-register";
const RUNTIME: &str = "libhsa-runtime64";

pub fn loaded_sdk() -> Result<(Library, PathBuf), String> {
    Library::find(SDK).ok_or_else(|| format!("it has loaded no {SDK}"))
}

/// The SDK that the program has loaded, or else the one in the folder of its runtime.
pub fn load_sdk() -> Result<Library, String> {
    if let Ok((sdk, _)) = loaded_sdk() {
        return Ok(sdk);
    }
    let register = system::loaded_path(REGISTER).unwrap_or_default();
    let folder = register.parent().unwrap_or(Path::new(""));
    // Spack gives each library a folder of its own, and puts those of one ROCm on the loader's path.
    let is_whole_rocm =
        fs::read_dir(folder).is_ok_and(|files| files.flatten().any(|file| system::is_named(&file.path(), RUNTIME)));
    let searched = if is_whole_rocm { folder } else { Path::new("") };
    SDK_FILES.iter().find_map(|name| Library::load(&searched.join(name))).ok_or_else(|| {
        format!(
            "its GPU runtime, in {}, has no rocprofiler-sdk that loads; install the one of that ROCm there, or name it \
             in ROCPROFILER_REGISTER_LIBRARY",
            folder.display()
        )
    })
}

/// An SDK that finds no definitions of counters aborts, so one that has none is given those in `fallback`.
pub fn provide_definitions(sdk: &Path, version: Version, fallback: &Path) -> Result<(), String> {
    let finds_any = || {
        let named = env::var_os(METRICS_PATH);
        definition_candidates(sdk, version, named.as_deref()).iter().any(|file| file.is_file())
    };
    if !finds_any() {
        system::set_variable(METRICS_PATH, fallback);
    }
    if finds_any() { Ok(()) } else { Err(format!("{} has no definitions of counters", sdk.display())) }
}
