//! What the path of a file says about its pass, its rank and its host.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::manifest::{Manifest, ONCE_FOLDER};

/// The pass of a file that is in no pass's folder.
const ONLY_PASS: &str = "pass";

/// Says how a run's passes are laid out. Files with different layouts are never of one run.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(super) enum PassLayout {
    /// The profiler was run once for each pass, into one folder.
    #[default]
    Files,
    /// Each pass has a folder `pass_N` or `pmc_N`.
    PassFolders,
    /// The passes took turns in one `.turns` file.
    Turns,
    /// rocprof-compute wrote a table for each pass.
    Workload,
    /// `rocpmc run` wrote them, beside its manifest.
    Results,
}

/// A folder that `rocpmc run` wrote.
#[derive(Debug)]
pub(super) struct ResultsFolder {
    pub folder: PathBuf,
    pub manifest: Manifest,
}

/// Says where a file lies, from the recording's folder down.
#[derive(Clone, Default)]
pub(super) struct Place {
    pub layout: PassLayout,
    pub pass: String,
    /// The number of the outermost `pass_N` or `pmc_N` folder.
    pub pass_number: Option<u32>,
    pub rank: Option<u32>,
    /// The innermost folder that has only a number for its name. It may be a rank, a job or a repeat.
    pub number: Option<u32>,
    pub host: String,
    /// The start of the file's name, which the other files of its process share.
    pub prefix: String,
    /// The folders that are no pass or rank, and then what tells the processes in them apart.
    pub names: Vec<String>,
    /// How many of `names` are folders, and how many of those hold all the passes.
    folders: usize,
    folders_above_passes: usize,
    pub results: Option<Arc<ResultsFolder>>,
}

/// Returns the number in a name such as `pass_2` or `pmc_2`.
pub(super) fn pass_in(name: &str) -> Option<u32> {
    name.strip_prefix("pass_").or_else(|| name.strip_prefix("pmc_"))?.parse().ok()
}

/// Returns the number in a name such as `rank_3`. A longer name, such as `lora_rank8`, may mean anything.
pub(super) fn rank_in(name: &str) -> Option<u32> {
    name.to_ascii_lowercase().strip_prefix("rank")?.trim_start_matches(['_', '-', '.']).parse().ok()
}

impl Place {
    pub(super) fn of_folder(folders: &Path) -> Self {
        let mut place = Self { pass: ONLY_PASS.into(), ..Self::default() };
        for name in folders.iter().map(|name| name.to_string_lossy()) {
            if let Some(number) = pass_in(&name) {
                if place.pass_number.is_none() {
                    (place.layout, place.pass, place.pass_number) =
                        (PassLayout::PassFolders, name.into(), Some(number));
                }
            } else if let Some(rank) = rank_in(&name) {
                place.rank = Some(rank);
            } else {
                place.number = name.parse().ok().or(place.number);
                place.names.push(name.into());
                place.folders += 1;
                place.folders_above_passes += usize::from(place.pass_number.is_none());
            }
        }
        place
    }

    pub(super) fn of_file(folders: &Path, prefix: &str) -> Self {
        let mut place = Self { prefix: prefix.into(), ..Self::of_folder(folders) };
        // Unless it is given a name, rocprofv3 writes to `%hostname%/%pid%`.
        if prefix.parse::<u64>().is_ok()
            && let Some(host) = place.names.last().filter(|name| name.parse::<u32>().is_err())
        {
            place.host.clone_from(host);
        }
        match rank_in(prefix) {
            Some(rank) => place.rank = Some(rank),
            None => place.names.push(prefix.into()),
        }
        place
    }

    /// Makes it part of `results`, whose folder is at `folders`. Nothing below that folder tells runs apart.
    pub(super) fn within(self, results: Arc<ResultsFolder>, folders: &Path) -> Self {
        let Self { names, folders, number, .. } = Self::of_folder(folders);
        let (layout, results) = (PassLayout::Results, Some(results));
        Self { layout, results, names, folders, folders_above_passes: folders, number, ..self }
    }

    /// Adds the id of one of the file's processes to the names.
    pub(super) fn of_process(&self, id: u64) -> Self {
        let mut place = self.clone();
        if place.layout != PassLayout::Results {
            place.names.push(id.to_string());
        }
        place
    }

    pub(super) fn is_in_pass(&self) -> bool {
        self.pass != ONLY_PASS
    }

    pub(super) fn folders(&self) -> &[String] {
        &self.names[..self.folders]
    }

    /// Returns what the passes of one run have in common.
    pub(super) fn home(&self) -> (PassLayout, &[String]) {
        (self.layout, &self.names[..self.folders_above_passes])
    }

    /// Joins the first `depth` names into a path.
    pub(super) fn name_to(&self, depth: usize) -> String {
        let names: Vec<&str> =
            self.names.iter().take(depth).map(String::as_str).filter(|name| !name.is_empty()).collect();
        if names.is_empty() { ".".into() } else { names.join("/") }
    }
}

impl ResultsFolder {
    /// The manifest speaks only for the folders that `rocpmc run` writes, and not for what else was put beside it.
    pub(super) fn covers(&self, path: &Path) -> bool {
        let first = path.strip_prefix(&self.folder).ok().and_then(|below| below.iter().next()?.to_str());
        first.is_some_and(|name| if self.manifest.once { name == ONCE_FOLDER } else { pass_in(name).is_some() })
    }
}
