//! Writes a folder of passes in rocprof-compute's layout.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use rustix::fs::{CWD, RenameFlags, renameat_with};

use super::{Definitions, Error, NamedPlan, as_argument, definitions, jobs, pmc};
use crate::catalog::{Install, Release};
use crate::files;

/// rocprof-compute has written its passes as jobs since this release.
const FIRST_WITH_JOBS: Release = Release::new(7, 13);

/// rocprof-compute's analysis reads these whatever was asked for.
pub const ALWAYS_EXPECTED: [&str; 2] = ["SQ_WAVES", "GRBM_GUI_ACTIVE"];

/// Names one of the two ways in which rocprof-compute has laid the folder out.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Layout {
    /// `pmc_perf_N.txt` is a pass, and `pmc_perf_N.yaml` defines its channels.
    Text,
    /// `pmc_perf_N.yaml` is a pass, as a job of rocprofv3.
    Jobs,
}

impl Layout {
    /// Returns the layout of `release`, or else that of the install.
    pub fn of(release: Option<Release>, install: &Install) -> Self {
        if let Some(release) = release {
            return if release < FIRST_WITH_JOBS { Self::Text } else { Self::Jobs };
        }
        // The releases that write text are those whose definitions are still in `counter_defs.yaml`.
        let definitions = install.compute_definitions().or_else(|| install.own_definitions());
        if definitions.is_some_and(|path| path.ends_with("counter_defs.yaml")) { Self::Text } else { Self::Jobs }
    }
}

/// Writes the passes into `folder`, and returns the shell command that runs the first.
pub fn write(plan: &NamedPlan, layout: Layout, folder: &Path) -> Result<String, Error> {
    plan.require_passes()?;
    let mut contents = Vec::new();
    for (number, pass) in plan.passes.iter().enumerate() {
        let all = plan.definitions_for(pass);
        if layout == Layout::Jobs {
            let job = jobs::list(std::slice::from_ref(pass), false)?;
            contents.push((format!("pmc_perf_{number}.yaml"), jobs::to_yaml(&job)));
        } else {
            contents.push((format!("pmc_perf_{number}.txt"), format!("{}\n{}", pmc::row(pass), pmc::filters(pass)?)));
            // rocprof-compute defines all but the channels itself; stock rocprofv3 needs the rest as well.
            let channels: Vec<_> = all.iter().filter(|counter| counter.name.contains('[')).collect();
            if !channels.is_empty() {
                contents.push((format!("pmc_perf_{number}.yaml"), definitions::text(&plan.arch, channels)));
            }
        }
        if !all.is_empty() {
            contents.push((format!("counter_def_{number}.yaml"), definitions::text(&plan.arch, &all)));
        }
    }
    replace(folder, &contents)?;
    let first_definitions = folder.join("counter_def_0.yaml");
    let definitions =
        if first_definitions.exists() { Definitions::Extra(first_definitions) } else { Definitions::None };
    let first_pass = as_argument(&folder.join(&contents[0].0));
    Ok(definitions.command(&["-i", &first_pass, "--", "./app"]))
}

/// Puts a folder of `contents` in the place of an earlier plan's, so that none of its passes is left over.
fn replace(folder: &Path, contents: &[(String, String)]) -> Result<(), Error> {
    let folder = &fs::canonicalize(folder).unwrap_or_else(|_| folder.into());
    let existing = if folder.exists() { files::list(folder)? } else { Vec::new() };
    let is_ours = |name: &str| {
        ["pmc_perf_", "counter_def_"].iter().any(|start| name.starts_with(start))
            && [".txt", ".yaml"].iter().any(|end| name.ends_with(end))
    };
    if let Some(other) = existing
        .iter()
        .find(|path| !(path.is_file() && path.file_name().is_some_and(|name| is_ours(&name.to_string_lossy()))))
    {
        return Err(Error::ForeignFile(other.clone()));
    }
    let write = || {
        fs::create_dir_all(files::folder_of(folder))?;
        let staged =
            tempfile::Builder::new().permissions(Permissions::from_mode(0o777)).tempdir_in(files::folder_of(folder))?;
        for (name, text) in contents {
            fs::write(staged.path().join(name), text)?;
        }
        if existing.is_empty() {
            return fs::rename(staged.path(), folder);
        }
        // Network file systems cannot exchange; there the old folder is moved aside first.
        renameat_with(CWD, staged.path(), CWD, folder, RenameFlags::EXCHANGE).or_else(|_| {
            let old = tempfile::tempdir_in(files::folder_of(folder))?;
            fs::rename(folder, old.path())?;
            fs::rename(staged.path(), folder)
        })
    };
    Ok(files::with_temporary_names(write).map_err(|cause| files::Error::write(folder, cause))?)
}
