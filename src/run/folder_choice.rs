//! Decides which folder a run may use: one that is empty, holds nothing counted, or holds the start of the same run.

use std::path::{Path, PathBuf};

use rocpmc_analysis::recording::has_counters;
use rocpmc_analysis::recording::manifest::run_state::{self, RunState};
use rocpmc_analysis::recording::manifest::{Manifest, ONCE_FOLDER, REPEAT_PREFIX, pass_folder, rank_folder};
use rocpmc_core::files;
use rocpmc_tool::Rank;

use super::error::{Error, Obstacle};
use super::ranks::Marks;
use super::settings::Settings;
use super::{secrets, stamps};

const DEFAULT_FOLDER: &str = "rocpmc-results";
const MAX_DEFAULT_FOLDERS: usize = 10_000;

#[derive(Clone, Copy)]
pub struct FolderChoice<'a> {
    pub settings: &'a Settings,
    pub manifest: &'a Manifest,
    pub rank: Option<Rank>,
    /// Only a folder that is named can be resumed.
    pub named: Option<&'a Path>,
    /// Which of the repeated runs this is, from 1.
    pub repeat: u32,
}

/// Returns the part of `folder` that only `rank` writes to.
pub fn own(mut folder: PathBuf, rank: Option<Rank>) -> PathBuf {
    folder.extend(rank.map(|rank| rank_folder(rank.number)));
    folder
}

/// With no rank given, the results of any rank count.
pub fn has_results(folder: &Path, manifest: &Manifest, rank: Option<Rank>) -> bool {
    if manifest.once {
        return has_counters(&own(folder.join(ONCE_FOLDER), rank));
    }
    (1..=manifest.passes.len()).any(|number| own(folder.join(pass_folder(number)), rank).exists())
}

/// Reads the manifest in `folder`, with digests whatever its version.
pub fn stored_manifest(folder: &Path) -> Result<Option<Manifest>, Error> {
    Ok(Manifest::read(folder)?.map(secrets::with_digests))
}

/// Hidden files are left out, since they are locks or were left half written.
fn visible_names(folder: &Path) -> Result<Vec<String>, Error> {
    let paths = if folder.exists() { files::list(folder)? } else { Vec::new() };
    let names = paths.iter().map(|path| path.file_name().unwrap_or_default().to_string_lossy().into_owned());
    Ok(names.filter(|name| !name.starts_with('.')).collect())
}

impl FolderChoice<'_> {
    /// Gives `take` the named folder, or else each default one until it is not refused.
    pub fn first_that_works<T>(&self, take: impl Fn(&Path) -> Result<T, Error>) -> Result<T, Error> {
        if let Some(root) = self.named {
            return take(root);
        }
        let numbered = (2..=MAX_DEFAULT_FOLDERS).map(|number| format!("{DEFAULT_FOLDER}-{number}"));
        for name in std::iter::once(DEFAULT_FOLDER.into()).chain(numbered) {
            match take(Path::new(&name)) {
                Err(error) if !error.is_of_environment() => {}
                outcome => return outcome,
            }
        }
        Err(Error::NoFreeFolder)
    }

    /// Returns the folder of this run: `root`, or one inside it if the run is repeated.
    pub fn folder_in(&self, root: &Path) -> PathBuf {
        if self.settings.repeat.is_some() { root.join(format!("{REPEAT_PREFIX}{}", self.repeat)) } else { root.into() }
    }

    pub fn check(&self, root: &Path) -> Result<(), Error> {
        if self.settings.repeat.is_some() && !visible_names(root)?.iter().all(|name| name.starts_with(REPEAT_PREFIX)) {
            return Err(Error::Folder { folder: root.into(), obstacle: Obstacle::NotEmpty });
        }
        let folder = self.folder_in(root);
        // The folder is listed first, since another rank writes the manifest before anything else.
        let is_empty = visible_names(&folder)?.is_empty();
        let obstacle = match stored_manifest(&folder)? {
            Some(old) => self.obstacle(&folder, &old),
            None if is_empty => None,
            None => Some(Obstacle::NotEmpty),
        };
        obstacle.map_or(Ok(()), |obstacle| Err(Error::Folder { folder, obstacle }))
    }

    fn obstacle(&self, folder: &Path, old: &Manifest) -> Option<Obstacle> {
        let marks = self.rank.map(|rank| Marks::new(folder, rank));
        let has_results_so_far = has_results(folder, old, None);
        if old.once && !has_results_so_far && self.was_abandoned(folder, old) {
            return Some(Obstacle::Abandoned);
        }
        if let Some(marks) = marks.as_ref().filter(|marks| !marks.has_own_start()) {
            // The programs of ranks that were quicker may have changed files already, so only the plans are compared.
            if self.is_same_launch(old, marks) && !has_results(folder, old, self.rank) {
                let is_in_use = has_results_so_far || marks.is_any_running() || self.named.is_none();
                return self.difference_of_plans(old).filter(|_| is_in_use);
            }
            if has_results_so_far && !has_results(folder, old, self.rank) {
                return Some(Obstacle::OtherLaunch);
            }
        }
        if self.named.is_none() {
            // Every rank of a launch comes to the same default folder, so none takes over an earlier launch's.
            let is_free = self.rank.is_none() && old.ranks.is_none() && !has_results_so_far;
            return if is_free { None } else { Some(Obstacle::NotNamed) };
        }
        if !has_results_so_far {
            let is_taken = marks.is_some_and(|marks| marks.is_any_running() && !self.is_same_launch(old, &marks));
            return is_taken.then_some(Obstacle::OtherLaunch);
        }
        if old.once && !run_state::states(old, folder).is_empty() {
            return Some(Obstacle::CutShort);
        }
        let difference = self.difference_of_programs(old).or_else(|| self.difference_of_plans(old));
        if old.once || passes_to_run(old, folder).is_empty() {
            // A finished repeat is passed over, which is right only if it is of the same run.
            return difference.filter(|_| self.settings.repeat.is_some()).or(Some(Obstacle::Finished));
        }
        difference
    }

    /// Whether processes of an earlier program may live on, and write where this one would.
    fn was_abandoned(&self, folder: &Path, old: &Manifest) -> bool {
        match self.rank {
            Some(rank) if old.ranks.is_some() => RunState::read(folder, Some(rank.number)) == Some(RunState::Abandoned),
            _ => run_state::states(old, folder).contains_key(&RunState::Abandoned),
        }
    }

    /// The launcher's id decides. Where it gives none, ranks are of one launch if they overlap or have one command.
    pub fn is_same_launch(&self, old: &Manifest, marks: &Marks) -> bool {
        let new = self.manifest;
        old.ranks == new.ranks
            && old.launch_id == new.launch_id
            && (new.launch_id.is_some()
                || marks.is_any_running()
                || (old.command_digest == new.command_digest && old.program_stamp == new.program_stamp))
    }

    fn difference_of_plans(&self, old: &Manifest) -> Option<Obstacle> {
        let new = self.manifest;
        // The hosts of ranks may differ in little things, such as their clocks.
        let is_same_gpu = if self.rank.is_some() { old.gpu.arch == new.gpu.arch } else { old.gpu == new.gpu };
        let asks_the_same = old.metrics == new.metrics && old.counters == new.counters && old.per == new.per;
        let counts_the_same = old.passes == new.passes && old.definitions == new.definitions && old.once == new.once;
        if old.ranks != new.ranks {
            Some(Obstacle::OtherRanks)
        } else if is_same_gpu && asks_the_same && counts_the_same && old.mock == new.mock {
            None
        } else {
            Some(Obstacle::OtherPlan)
        }
    }

    fn difference_of_programs(&self, old: &Manifest) -> Option<Obstacle> {
        let new = self.manifest;
        if old.command_digest != new.command_digest {
            return Some(Obstacle::OtherCommand);
        }
        if old.program_stamp != new.program_stamp {
            return Some(Obstacle::ProgramChanged);
        }
        // One of the stamps is the program's own.
        if old.version == 1 && new.file_stamps.len() > 1 {
            return Some(Obstacle::FilesUnknown);
        }
        stamps::changed_since(old, &self.settings.command).map(Obstacle::FileChanged)
    }
}

/// Returns the passes that are missing, and then those that a signal cut short. A server is ended by a signal in every
/// pass, so its run is finished when none is missing.
pub fn passes_to_run(manifest: &Manifest, folder: &Path) -> Vec<usize> {
    let (mut passes, mut signalled) = (manifest.unfinished(folder), run_state::signalled_passes(manifest, folder));
    signalled.retain(|number| !passes.contains(number));
    if signalled.len() < manifest.passes.len() {
        passes.extend(signalled);
    }
    passes
}
