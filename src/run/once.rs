//! One run of a program, in which the library of `rocpmc_tool` lets the passes take turns.

use std::cmp::Reverse;
use std::ffi::OsString;
use std::io::{self, ErrorKind, Write};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use rocpmc_analysis::recording::manifest::{KERNEL_FILTER, Manifest, ONCE_FOLDER};
use rocpmc_core::catalog::{Definition, definition_file};
use rocpmc_core::export::Definitions;
use rocpmc_core::files;
use rocpmc_tool::{DEFINITIONS_FOLDER, LIBRARY, LIBRARY_NAME, OUTPUT_VARIABLE, PLAN_VARIABLE, Plan};
use rustix::fs::{StatVfsMountFlags, statvfs};

use super::error::Error;
use super::live_capture;
use super::results::{Results, create_folder};
use super::settings::Settings;

/// The SDK loads each library that this lists.
const TOOLS_VARIABLE: &str = "ROCP_TOOL_LIBRARIES";
/// rocprofiler-register loads this library as the SDK.
const SDK_VARIABLE: &str = "ROCPROFILER_REGISTER_LIBRARY";
/// Unless this is 0, the SDK warns that it is not the library named there.
const RENAMING_VARIABLE: &str = "ROCPROFILER_SET_ROCPROFILER_REGISTER_LIBRARY";
const PLAN_FILE: &str = "plan";

pub struct Once {
    plan: Plan,
    /// These definitions are for a program whose own SDK has none.
    stock: Vec<Definition>,
    command: Vec<OsString>,
}

impl Once {
    /// `definitions` has the counters that the SDK lacks, and `stock` those that it has.
    pub fn new(
        manifest: &Manifest,
        definitions: &[Definition],
        stock: Vec<Definition>,
        settings: &Settings,
    ) -> Result<Self, Error> {
        // One pattern for all kernels is applied when the results are read. Other options are rocprofv3's own.
        for pass in &manifest.passes {
            if let Some(key) = pass.options.keys().find(|key| *key != KERNEL_FILTER) {
                return Err(Error::NeedsReplay(key.clone()));
            }
            if pass.options != manifest.passes[0].options {
                return Err(Error::NeedsReplay(KERNEL_FILTER.into()));
            }
        }
        let metrics_of = |number: u32| manifest.metrics.iter().filter(|metric| metric.passes == [number]).count();
        let mut passes: Vec<_> = (1..).zip(&manifest.passes).collect();
        passes.sort_by_cached_key(|(number, _)| Reverse(metrics_of(*number)));
        let passes = passes.into_iter().map(|(_, pass)| pass.counters.clone()).collect();
        let mut plan = Plan {
            arch: manifest.gpu.arch.clone(),
            passes,
            definitions: String::new(),
            captures: settings.captures.clone(),
        };
        if !definitions.is_empty() {
            plan.definitions = definition_file::write(definitions.iter().map(|definition| (&*plan.arch, definition)));
        }
        Ok(Self { plan, stock, command: settings.command.clone() })
    }

    /// The variables through which the library reaches the program, its children and its ranks.
    pub fn environment(results: &Results) -> Vec<(&'static str, OsString)> {
        let mut tools = OsString::from(library_file(results));
        let others = env::var_os(TOOLS_VARIABLE).unwrap_or_default();
        if !others.is_empty() {
            // The SDK overlooks whatever follows the last colon.
            tools.extend([":".as_ref(), others.as_os_str(), ":".as_ref()]);
        }
        let mut variables = vec![
            (TOOLS_VARIABLE, tools),
            (PLAN_VARIABLE, results.own_input_folder().join(PLAN_FILE).into()),
            (OUTPUT_VARIABLE, results.own_folder(ONCE_FOLDER).into()),
        ];
        // The library finds the SDK that belongs to the program's runtime, unless the user has named one.
        if env::var_os(SDK_VARIABLE).is_none_or(|sdk| sdk.is_empty()) {
            variables.extend([(SDK_VARIABLE, library_file(results).into()), (RENAMING_VARIABLE, "0".into())]);
        }
        variables
    }

    /// Writes the library and its plan, and returns the command that loads them.
    pub(super) fn prepare(&self, results: &Results) -> Result<Command, Error> {
        check_loadable(results)?;
        let library = library_file(results);
        files::with_temporary_names(|| install_library(&library))
            .map_err(|cause| files::Error::write(&library, cause))?;
        files::write_atomically(&results.own_input_folder().join(PLAN_FILE), self.plan.to_text().as_bytes())?;
        Definitions::write_whole(
            &results.own_input_folder().join(DEFINITIONS_FOLDER),
            "",
            &self.plan.arch,
            &self.stock,
        )?;
        live_capture::prepare(&results.input_folder())?;
        create_folder(&results.own_folder(ONCE_FOLDER))?;

        let mut command = Command::new(&self.command[0]);
        command.args(&self.command[1..]).envs(Self::environment(results));
        Ok(command)
    }
}

/// It is among the results, since ranks on other hosts have to reach those anyway.
fn library_file(results: &Results) -> PathBuf {
    results.input_folder().join(LIBRARY_NAME)
}

/// The SDK aborts the program if it cannot load a tool.
fn check_loadable(results: &Results) -> Result<(), Error> {
    let folder = &results.absolute;
    let reason = if folder.as_os_str().as_encoded_bytes().contains(&b':') {
        "since its path has a colon"
    } else if statvfs(folder).is_ok_and(|mount| mount.f_flag.contains(StatVfsMountFlags::NOEXEC)) {
        "since it is mounted with noexec"
    } else {
        return Ok(());
    };
    Err(Error::CannotLoadFrom { folder: folder.clone(), reason })
}

/// Ranks come here at once. None replaces another's file, since on NFS that would crash a program that has loaded it.
fn install_library(path: &Path) -> io::Result<()> {
    match fs::read(path) {
        Ok(present) if present == LIBRARY => return Ok(()),
        Ok(_of_another_release) => {
            fs::remove_file(path).ok();
        }
        Err(_) => {}
    }
    let mut options = tempfile::Builder::new();
    options.permissions(std::os::unix::fs::PermissionsExt::from_mode(0o644));
    let mut file = options.tempfile_in(files::folder_of(path))?;
    file.write_all(LIBRARY)?;
    file.as_file().sync_all()?;
    match file.persist_noclobber(path) {
        Err(failed) if failed.error.kind() != ErrorKind::AlreadyExists => Err(failed.error),
        _ => Ok(()),
    }
}
