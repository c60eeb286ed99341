//! Where a ROCm install is, and where it keeps its files.

use std::env;
use std::path::{Path, PathBuf};

use super::{Release, Releases};
use crate::files::{self, Text};

const USUAL_ROOT: &str = "/opt/rocm";
/// pip puts the SDK and rocprof-compute in two folders of `site-packages`.
const PIP_SDK: &str = "_rocm_sdk_core";
const PIP_COMPUTE: &str = "_rocm_profiler";
const COMPUTE: &str = "libexec/rocprofiler-compute";
/// The SDK's file of definitions, and what it was called before ROCm 7.13.
const DEFINITIONS: &str = "config.yaml";
const OLD_DEFINITIONS: &str = "counter_defs.yaml";

/// An install is a folder of ROCm, which may lack any of its files or not exist at all.
#[derive(Clone, Debug)]
pub struct Install {
    pub root: PathBuf,
    /// Stands in for rocprof-compute's `analysis_configs` folder.
    pub config_dir: Option<PathBuf>,
}

/// The first of `names` that exists in `folder`.
fn first_in(folder: &Path, names: &[&str]) -> Option<PathBuf> {
    names.iter().map(|name| folder.join(name)).find(|path| path.exists())
}

fn has_sdk(root: &Path) -> bool {
    let libraries = ["librocprofiler-sdk.so.1", "librocprofiler-sdk.so.0", "librocprofiler-sdk.so"];
    ["lib", "lib64"].iter().any(|folder| first_in(&root.join(folder), &libraries).is_some())
}

/// What in `folder` is named `prefix` and a version, the newest first: `core-10.0` comes before `core-7.14`.
fn newest_first(folder: &Path, prefix: &str) -> Vec<PathBuf> {
    let version_of = |path: &Path| -> Option<Vec<u32>> {
        let version = path.file_name()?.to_str()?.strip_prefix(prefix)?;
        version.split('.').map(|number| number.parse().ok()).collect()
    };
    let mut found = files::list(folder).unwrap_or_default();
    found.retain(|path| version_of(path).is_some());
    found.sort_by_key(|path| std::cmp::Reverse(version_of(path)));
    found
}

/// The root of the SDK that `place` is or holds: it may be `/opt/rocm` with packages in it, a Python environment, its
/// `site-packages`, or either of pip's roots.
fn sdk_root_at(place: &Path) -> Option<PathBuf> {
    if has_sdk(place) {
        return Some(place.into());
    }
    // `core` is a link to the release that the administrator chose.
    let mut roots = vec![place.join("core"), place.join(PIP_SDK)];
    roots.extend(newest_first(place, "core-"));
    if place.ends_with(PIP_COMPUTE) {
        roots.push(place.with_file_name(PIP_SDK));
    }
    for python in ["lib", "lib64"].iter().flat_map(|folder| newest_first(&place.join(folder), "python")) {
        roots.extend(["site-packages", "dist-packages"].map(|packages| python.join(packages).join(PIP_SDK)));
    }
    roots.into_iter().find(|root| has_sdk(root))
}

/// The root of the SDK that a shell's `rocprofv3` belongs to.
fn sdk_root_on_path() -> Option<PathBuf> {
    let folders = env::var_os("PATH")?;
    let program = env::split_paths(&folders).find_map(|folder| first_in(&folder, &["rocprofv3"]))?;
    sdk_root_at(program.canonicalize().ok()?.parent()?.parent()?)
}

/// The root of pip's SDK in the Python environment that has this command.
fn sdk_root_in_own_environment() -> Option<PathBuf> {
    sdk_root_at(env::current_exe().ok()?.parent()?.parent()?).filter(|root| root.ends_with(PIP_SDK))
}

impl Install {
    /// Returns the install at or in `given`. With none given, pip's in the environment of this command, or that of the
    /// rocprofv3 on `PATH`, since it is what will run a plan, or else the one in `/opt/rocm`. The result may have no
    /// files at all.
    pub fn find(given: Option<&Path>, config_dir: Option<PathBuf>) -> Self {
        let place = given.unwrap_or(Path::new(USUAL_ROOT));
        let found = match given {
            Some(_) => sdk_root_at(place),
            None => sdk_root_in_own_environment().or_else(sdk_root_on_path).or_else(|| sdk_root_at(place)),
        };
        Self { config_dir, ..Self::new(found.unwrap_or_else(|| place.into())) }
    }

    /// Takes `root` as it is, without the search that [`Self::find`] makes.
    pub fn new(root: impl Into<PathBuf>) -> Self {
        Self { root: root.into(), config_dir: None }
    }

    /// Returns where the SDK looks for its definitions, unless `ROCPROFILER_METRICS_PATH` says otherwise.
    pub fn definitions_folder(&self) -> PathBuf {
        self.root.join("share/rocprofiler-sdk")
    }

    /// Returns the SDK's definition file in `folder`; newer releases call it `config.yaml`.
    pub fn definitions_in(folder: &Path) -> Option<PathBuf> {
        first_in(folder, &[DEFINITIONS, OLD_DEFINITIONS])
    }

    /// Returns the definition file that came with the SDK, if there is one.
    pub fn own_definitions(&self) -> Option<PathBuf> {
        Self::definitions_in(&self.definitions_folder())
    }

    /// Returns the file that `ROCPROFILER_METRICS_PATH` makes the SDK read in place of its own.
    pub fn replacement_definitions(&self) -> Option<PathBuf> {
        let folders = env::var_os("ROCPROFILER_METRICS_PATH")?;
        let own = self.own_definitions();
        let mut names = vec![DEFINITIONS, OLD_DEFINITIONS];
        names.retain(|name| own.as_ref().is_none_or(|own| own.ends_with(name)));
        let mut folders = env::split_paths(&folders).filter(|folder| !folder.as_os_str().is_empty());
        folders.find_map(|folder| first_in(&folder, &names))
    }

    /// Says whether rocprofiler-sdk is installed here.
    pub fn has_sdk(&self) -> bool {
        has_sdk(&self.root)
    }

    /// Returns the release that it states. Those from pip state none, and the name of their definitions then narrows it
    /// down.
    pub fn releases(&self) -> Releases {
        let stated = Text::read(&self.root.join(".info/version")).ok().and_then(|text| text.content.parse().ok());
        match (stated, self.own_definitions()) {
            (Some(release), _) => Releases::only(release),
            (_, Some(path)) if path.ends_with(OLD_DEFINITIONS) => {
                Releases { newest: Release::new(7, 12), ..Releases::ALL }
            }
            (_, Some(_)) => Releases::since(Release::new(7, 13)),
            (_, None) => Releases::ALL,
        }
    }

    fn compute(&self) -> PathBuf {
        let own = self.root.join(COMPUTE);
        let from_pip = self.root.with_file_name(PIP_COMPUTE).join(COMPUTE);
        if !own.exists() && from_pip.exists() { from_pip } else { own }
    }

    /// The folder that has a folder of rocprof-compute's panels for each architecture.
    pub(crate) fn configs(&self) -> PathBuf {
        self.config_dir.clone().unwrap_or_else(|| self.compute().join("rocprof_compute_soc/analysis_configs"))
    }

    /// Facts of the hardware, for which the install can stand in when the user's folder has none. rocprof-compute
    /// keeps them in `place`, which is `beside` its panels.
    fn hardware_file(&self, beside: &str, place: &str, names: &[&str]) -> Option<PathBuf> {
        let folders = [self.configs(), self.configs().join(beside), self.compute().join(place)];
        folders.iter().find_map(|folder| first_in(folder, names))
    }

    /// Finds rocprof-compute's `mi_gpu_spec.yaml`, which has the limits of blocks.
    pub fn gpu_spec(&self) -> Option<PathBuf> {
        self.hardware_file("../../utils", "utils", &["mi_gpu_spec.yaml"])
    }

    /// Finds rocprof-compute's copy of the definitions, which has a few more names.
    pub fn compute_definitions(&self) -> Option<PathBuf> {
        self.hardware_file(
            "../profile_configs",
            "rocprof_compute_soc/profile_configs",
            &["sdk_config.yaml", "counter_defs.yaml"],
        )
    }

    /// Returns where the sets that go with the panels in use may be. Ids shift between releases, so no others will do.
    pub fn sets_folders(&self) -> [PathBuf; 3] {
        ["", "sets", "../profile_configs/sets"].map(|place| self.configs().join(place))
    }

    pub(crate) fn sets(&self, file_name: &str) -> Option<PathBuf> {
        self.sets_folders().iter().find_map(|folder| first_in(folder, &[file_name]))
    }
}
