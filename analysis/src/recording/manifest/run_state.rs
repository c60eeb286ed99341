//! How far a run of `rocpmc run` got, as the marks in its folder say.
//!
//! The mark is made before the program starts, and is only renamed or removed later. So neither a kill nor a full disk
//! can leave a run that looks complete.

use std::collections::BTreeMap;
use std::fmt;
use std::fs::{File, TryLockError};
use std::path::{Path, PathBuf};

use rocpmc_core::files;

use super::{Manifest, UNFINISHED_FOLDER, pass_folder, rank_folder};

/// The folder of a pass has this file if a signal ended the program.
pub const SIGNALLED_MARK: &str = ".ended-by-signal";
const FAILED_PREFIX: &str = "ended-with-status-";

/// The state of a run that has not come to a good end.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum RunState {
    /// rocpmc holds a lock on the mark.
    Running,
    /// rocpmc never saw the program end.
    Abandoned,
    Failed(u8),
    Signalled,
    DiskFull,
}

/// Tells the reader of a report that it does not cover a whole run of the program.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Incomplete {
    /// `ranks` is empty if no ranks share the folder.
    Run {
        state: RunState,
        ranks: Vec<u32>,
    },
    SignalledPass(usize),
}

impl RunState {
    /// Returns the name of the mark for this state.
    pub fn file_name(self) -> String {
        match self {
            Self::Running | Self::Abandoned => "running".into(),
            Self::Failed(status) => format!("{FAILED_PREFIX}{status}"),
            Self::Signalled => "ended-by-signal".into(),
            Self::DiskFull => "disk-full".into(),
        }
    }

    /// Reads the state of one rank in the `results` folder, or of a run with no ranks. A good end has none.
    pub fn read(results: &Path, rank: Option<u32>) -> Option<Self> {
        let mut folder = results.join(UNFINISHED_FOLDER);
        folder.extend(rank.map(rank_folder));
        let paths = files::list(&folder).ok().filter(|paths| !paths.is_empty())?;
        // A run of manifest version 2 left a folder of any name.
        Some(paths.iter().find_map(|path| Self::of_mark(path)).unwrap_or(Self::Abandoned))
    }

    fn of_mark(path: &Path) -> Option<Self> {
        let name = path.file_name()?.to_str()?;
        if let Some(status) = name.strip_prefix(FAILED_PREFIX) {
            return status.parse().ok().map(Self::Failed);
        }
        let state =
            [Self::Running, Self::Signalled, Self::DiskFull].into_iter().find(|state| state.file_name() == name)?;
        Some(if state == Self::Running && !is_locked(path) { Self::Abandoned } else { state })
    }
}

/// Whether a live process holds an exclusive lock on the file.
pub fn is_locked(path: &Path) -> bool {
    File::open(path).is_ok_and(|file| matches!(file.try_lock_shared(), Err(TryLockError::WouldBlock)))
}

/// Returns the numbers of the passes in `results` in which a signal ended the program, or one of its ranks.
pub fn signalled_passes(manifest: &Manifest, results: &Path) -> Vec<usize> {
    let has_mark = |folder: &PathBuf| folder.join(SIGNALLED_MARK).exists();
    let is_signalled = |number: &usize| {
        let folder = results.join(pass_folder(*number));
        has_mark(&folder) || (manifest.ranks.is_some() && files::list(&folder).unwrap_or_default().iter().any(has_mark))
    };
    (1..=manifest.passes.len()).filter(is_signalled).collect()
}

/// Returns the states in `results`, each with the ranks that are in it.
pub fn states(manifest: &Manifest, results: &Path) -> BTreeMap<RunState, Vec<u32>> {
    let mut ranks = vec![None];
    if manifest.ranks.is_some() {
        let folders = files::list(&results.join(UNFINISHED_FOLDER)).unwrap_or_default();
        let number_of = |folder: &PathBuf| folder.to_str()?.rsplit('_').next()?.parse().ok();
        ranks = folders.iter().filter_map(number_of).map(Some).collect();
        ranks.sort();
    }
    let mut states: BTreeMap<RunState, Vec<u32>> = BTreeMap::new();
    for rank in ranks {
        if let Some(state) = RunState::read(results, rank) {
            states.entry(state).or_default().extend(rank);
        }
    }
    states
}

impl Incomplete {
    /// Lists what the marks in `results` say.
    pub fn find(manifest: &Manifest, results: &Path) -> Vec<Self> {
        // A replay keeps nothing of a pass that failed, so its missing passes say the rest.
        let states = states(manifest, results).into_iter();
        let states = states.filter(|(state, _)| manifest.once || *state == RunState::Running);
        let passes = signalled_passes(manifest, results).into_iter().map(Self::SignalledPass);
        states.map(|(state, ranks)| Self::Run { state, ranks }).chain(passes).collect()
    }
}

impl fmt::Display for Incomplete {
    fn fmt(&self, text: &mut fmt::Formatter) -> fmt::Result {
        const UNTIL_THEN: &str = "the counts cover only the time until then";
        let (state, ranks) = match self {
            Self::Run { state, ranks } => (state, ranks),
            Self::SignalledPass(number) => {
                return write!(text, "a signal ended the program in pass {number}; {UNTIL_THEN}");
            }
        };
        match ranks[..] {
            [] => {}
            [rank] => write!(text, "in rank {rank}, ")?,
            [rank, ..] => write!(text, "in rank {rank} and {} more, ", ranks.len() - 1)?,
        }
        match state {
            RunState::Running => write!(text, "the program is still running; this is what has been counted so far"),
            RunState::Abandoned => write!(
                text,
                "the run has not finished: rocpmc was killed, or is running on another host; later dispatches are missing"
            ),
            RunState::Failed(status) => write!(text, "the program failed with status {status}; {UNTIL_THEN}"),
            RunState::Signalled => write!(text, "a signal ended the program; {UNTIL_THEN}"),
            RunState::DiskFull => {
                write!(text, "the disk was full when the program ended, so dispatches may be missing")
            }
        }
    }
}
