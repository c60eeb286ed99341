//! What rocpmc asked of this program, and the SDK that will do it. A child that forks before it uses a GPU inherits it.

use std::path::{Path, PathBuf};
use std::{env, fs};

use crate::gate::Gate;
use crate::schedule::Schedule;
use crate::sdk::Sdk;
use crate::{DEFINITIONS_FOLDER, LIBRARY_NAME, OUTPUT_VARIABLE, PLAN_VARIABLE, Plan, Version, loading, system};

/// That of ROCm 7.0.
const OLDEST_SDK: Version = Version { major: 1, minor: 0, patch: 0 };
/// The newest minor versions whose source was checked for what the gate relies on: that every dispatch passes a queue's
/// interceptors, and that one thread handles all completions.
const NEWEST_CHECKED_SDK: Version = Version { major: 1, minor: 4, patch: u32::MAX };
const NEWEST_CHECKED_RUNTIME: Version = Version { major: 1, minor: 21, patch: u32::MAX };

pub struct Task {
    pub plan: Plan,
    /// Where the results go, and where `rocpmc capture` leaves its requests.
    pub results_folder: PathBuf,
    pub requests_folder: PathBuf,
    pub sdk: Sdk,
    sdk_version: Version,
    pub gate: Gate,
}

/// Both the SDK and the runtime give their versions as one number.
fn version_of(number: u64) -> Version {
    Version { major: (number / 10_000) as u32, minor: (number / 100 % 100) as u32, patch: (number % 100) as u32 }
}

impl Task {
    /// Reads the plan, and gives the SDK the definitions that it needs.
    pub fn new(sdk_version: u32) -> Result<Self, String> {
        let sdk_version = version_of(sdk_version.into());
        if sdk_version < OLDEST_SDK {
            return Err("counting in one run needs ROCm 7.0 or later".into());
        }
        let variable = |name| env::var_os(name).map(PathBuf::from).ok_or_else(|| format!("{name} did not reach it"));
        let (path, results_folder) = (variable(PLAN_VARIABLE)?, variable(OUTPUT_VARIABLE)?);
        let text = fs::read_to_string(&path).map_err(|error| format!("cannot read {}: {error}", path.display()))?;
        let plan = Plan::parse(&text).ok_or_else(|| format!("{} is damaged", path.display()))?;

        let (library, sdk_path) = loading::loaded_sdk()?;
        loading::provide_definitions(&sdk_path, sdk_version, &path.with_file_name(DEFINITIONS_FOLDER))?;
        let sdk = Sdk::new(library);
        if !plan.definitions.is_empty() {
            sdk.add_definitions(&plan.definitions)?;
        }
        let own_path = system::loaded_path(LIBRARY_NAME).unwrap_or(path);
        let requests_folder = own_path.parent().unwrap_or(Path::new("")).into();
        let gate = Gate::new(Schedule::new(plan.captures.clone()));
        Ok(Self { plan, results_folder, requests_folder, sdk, sdk_version, gate })
    }

    /// Names the part of this program's ROCm that is too new to trust with captures, if one is.
    pub fn unchecked_part(&self, runtime_version: u64) -> Option<String> {
        let runtime_version = version_of(runtime_version);
        if self.plan.captures.allow_unchecked {
            None
        } else if self.sdk_version > NEWEST_CHECKED_SDK {
            Some(format!("rocprofiler-sdk {}", self.sdk_version))
        } else {
            (runtime_version > NEWEST_CHECKED_RUNTIME).then(|| format!("the HSA runtime {runtime_version}"))
        }
    }
}
