//! The folder that a run's results go to. A pass that ended by itself is never replaced, unless ranks repeat it in step.
//!
//! Ranks that a launcher started share one, and talk only through it: each has a lock and folders of its own.

use std::fs::{self, File, TryLockError};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use rocpmc_analysis::recording::has_counters;
use rocpmc_analysis::recording::manifest::run_state::{RunState, SIGNALLED_MARK};
use rocpmc_analysis::recording::manifest::{Manifest, ONCE_FOLDER, UNFINISHED_FOLDER, pass_folder};
use rocpmc_analysis::recording::pc_samples::LINES_FOLDER;
use rocpmc_core::files;
use rocpmc_tool::Rank;
use tempfile::TempDir;

use super::ending::Ending;
use super::error::Error;
use super::folder_choice::{self, FolderChoice, own};
use super::ranks::Marks;
use super::stamps::EditWatch;

/// The files that the profiler is given are in this folder.
pub(super) const INPUT_FOLDER: &str = "input";
/// A disk that does not take this many more bytes counts as full.
const PROBE_BYTES: usize = 1 << 16;

pub struct Results {
    /// The folder that the user knows. Repeated runs each have their own inside it.
    pub root: PathBuf,
    pub folder: PathBuf,
    /// The same folder, for a program that may change its working folder.
    pub(super) absolute: PathBuf,
    /// Which of the repeated runs this is, from 1.
    pub(super) repeat: u32,
    pub manifest: Manifest,
    rank: Option<Rank>,
    /// These locks keep a second run out.
    _locks: Vec<File>,
}

/// One start of the program. The folder says that it is running until this is dropped.
pub(super) struct Attempt {
    /// A new folder to record a pass in, since the profiler of a run that was killed may still write to its own.
    pub folder: PathBuf,
    mark: File,
}

impl Attempt {
    pub(super) fn is_disk_full(&self) -> bool {
        let written = (&self.mark).write_all(&[b'\n'; PROBE_BYTES]).and_then(|()| self.mark.sync_data());
        self.mark.set_len(0).ok();
        written.is_err()
    }
}

impl Results {
    fn new(choice: FolderChoice, root: &Path, absolute: PathBuf, locks: Vec<File>) -> Self {
        let FolderChoice { manifest, rank, repeat, .. } = choice;
        let folder = choice.folder_in(root);
        Self { root: root.into(), folder, absolute, repeat, manifest: manifest.clone(), rank, _locks: locks }
    }

    /// Returns what [`Self::open`] would, were no other run under way, and writes nothing.
    pub(super) fn preview(choice: FolderChoice) -> Result<Self, Error> {
        choice.first_that_works(|root| {
            choice.check(root)?;
            Ok(Self::new(choice, root, choice.folder_in(root), Vec::new()))
        })
    }

    /// Takes the named folder, in which a run may be resumed, or else the first default folder that has no results.
    pub(super) fn open(choice: FolderChoice) -> Result<Self, Error> {
        let results = choice.first_that_works(|root| {
            choice.check(root)?;
            Self::take(choice, root)
        })?;
        create_folder(&results.own_input_folder())?;
        // The files of an attempt that counted nothing would be read as processes of this one.
        if !has_counters(&results.own_folder(ONCE_FOLDER)) {
            results.discard_turns();
        }
        Ok(results)
    }

    fn take(choice: FolderChoice, root: &Path) -> Result<Self, Error> {
        let folder = &choice.folder_in(root);
        let cannot_write = |cause: io::Error| files::Error::write(folder, cause);
        let check_lock = |locked: Result<(), TryLockError>| match locked {
            Err(TryLockError::WouldBlock) => Err(Error::FolderInUse(folder.into())),
            // Some cluster file systems have no locks, which is no reason not to run.
            _ => Ok(()),
        };
        create_folder(folder)?;
        let marks = choice.rank.map(|rank| Marks::new(folder, rank));
        let mut locks = vec![File::open(folder).map_err(cannot_write)?];
        check_lock(if marks.is_some() { locks[0].try_lock_shared() } else { locks[0].try_lock() })?;
        let _turn = marks.as_ref().map(Marks::wait_for_turn).transpose().map_err(cannot_write)?;
        // Another run or rank may have come since the first check.
        choice.check(root)?;
        let old = folder_choice::stored_manifest(folder)?;
        let has_results = old.as_ref().is_some_and(|old| folder_choice::has_results(folder, old, None));
        if let Some(marks) = &marks {
            let joins = old.is_some_and(|old| choice.is_same_launch(&old, marks)) && !marks.has_own_start();
            let lock = File::create(marks.lock_file()).map_err(cannot_write)?;
            check_lock(lock.try_lock())?;
            locks.push(lock);
            // The marks of a launch that recorded nothing would be taken for those of ranks that are yet to come.
            if !has_results && !joins {
                marks.clear();
            }
            marks.start(choice.settings.report_file.as_deref())?;
        }
        if !has_results {
            choice.manifest.write(folder)?;
        }
        Ok(Self::new(choice, root, std::path::absolute(folder).map_err(cannot_write)?, locks))
    }

    fn marks(&self) -> Option<Marks> {
        Some(Marks::new(&self.folder, self.rank?))
    }

    /// Whether the report goes to the same file whichever rank writes it.
    pub fn ranks_agree_on_report_file(&self) -> bool {
        self.marks().is_none_or(|marks| marks.agree_on_report_file())
    }

    pub fn has_counters(&self) -> bool {
        let has_any = |name: &str| has_counters(&self.folder.join(name));
        has_any(ONCE_FOLDER) || (1..=self.manifest.passes.len()).any(|number| has_any(&pass_folder(number)))
    }

    /// Returns the numbers of the passes that a replay in this folder would run, in their order.
    pub fn passes_to_run(&self) -> Vec<usize> {
        folder_choice::passes_to_run(&self.manifest, &self.folder)
    }

    pub(super) fn input_folder(&self) -> PathBuf {
        self.absolute.join(INPUT_FOLDER)
    }

    pub(super) fn own_input_folder(&self) -> PathBuf {
        self.own_folder(INPUT_FOLDER)
    }

    /// Returns the folder that keeps piped input. Repeated runs share the first one's.
    pub(super) fn kept_input_folder(&self, first_run: &Path) -> PathBuf {
        own(first_run.join(INPUT_FOLDER), self.rank)
    }

    /// Returns this process's part of the folder with that name.
    pub(super) fn own_folder(&self, name: &str) -> PathBuf {
        own(self.absolute.join(name), self.rank)
    }

    /// Returns rocprofv3's input file for a pass.
    pub fn job_file(&self, number: usize) -> PathBuf {
        self.own_input_folder().join(pass_folder(number)).with_extension("json")
    }

    fn mark_of(&self, state: RunState) -> PathBuf {
        self.own_folder(UNFINISHED_FOLDER).join(state.file_name())
    }

    pub(super) fn begin_attempt(&self) -> Result<Attempt, Error> {
        self.clear_attempt();
        let folder = self.own_folder(UNFINISHED_FOLDER).join(format!("{:016x}", fastrand::u64(..)));
        create_folder(&folder)?;
        let path = self.mark_of(RunState::Running);
        let mark = File::create(&path).map_err(|cause| files::Error::write(&path, cause))?;
        mark.lock().ok();
        Ok(Attempt { folder, mark })
    }

    /// Leaves a mark of how the attempt ended. If that fails, the run reads as abandoned.
    pub(super) fn mark_attempt(&self, state: RunState) {
        fs::rename(self.mark_of(RunState::Running), self.mark_of(state)).ok();
    }

    pub(super) fn discard_turns(&self) {
        fs::remove_dir_all(self.own_folder(ONCE_FOLDER)).ok();
    }

    pub(super) fn clear_attempt(&self) {
        fs::remove_dir_all(self.own_folder(UNFINISHED_FOLDER)).ok();
    }

    /// Stores which files the program writes, so that they do not keep the run from being resumed.
    pub(super) fn store_stamps(&mut self, watch: &EditWatch) -> Result<(), Error> {
        let before = self.manifest.clone();
        watch.store(&mut self.manifest);
        // Ranks share the manifest, and cannot tell outputs from edits.
        if self.rank.is_none() && self.manifest != before {
            self.manifest.write(&self.absolute)?;
        }
        Ok(())
    }

    /// Moves a pass into its place with one rename, so that it is either there in full or not at all.
    pub(super) fn keep_pass(&self, attempt: Attempt, number: usize, is_signalled: bool) -> Result<(), Error> {
        // rocprofv3 puts the only job of an input file in a pass folder of its own.
        let inner = attempt.folder.join(pass_folder(1));
        let recorded = if files::list(&attempt.folder)? == [inner.clone()] { &inner } else { &attempt.folder };
        if is_signalled {
            files::write_atomically(&recorded.join(SIGNALLED_MARK), b"")?;
        }
        let kept = self.own_folder(&pass_folder(number));
        fs::remove_dir_all(&kept).ok();
        create_folder(files::folder_of(&kept))?;
        fs::rename(recorded, &kept).map_err(|cause| files::Error::write(&kept, cause))?;
        self.clear_attempt();
        Ok(())
    }

    /// Makes a folder to record samples in. The folder is hidden, so that no report reads it before it is kept.
    pub(super) fn begin_lines(&self) -> Result<TempDir, Error> {
        let made = TempDir::with_prefix_in(format!(".{LINES_FOLDER}-"), &self.absolute);
        Ok(made.map_err(|cause| files::Error::write(&self.folder, cause))?)
    }

    pub(super) fn keep_lines(&self, recorded: &Path) -> Result<(), Error> {
        let kept = self.own_folder(LINES_FOLDER);
        fs::remove_dir_all(&kept).ok();
        create_folder(files::folder_of(&kept))?;
        Ok(fs::rename(recorded, &kept).map_err(|cause| files::Error::write(&kept, cause))?)
    }

    /// Says that this process records no more here, and returns whether it is the one to report.
    pub(super) fn finish(&self) -> Result<Ending, Error> {
        let ending = self.marks().map_or(Ok(Ending::Complete), |marks| marks.finish())?;
        if ending != Ending::Complete {
            return Ok(ending);
        }
        fs::remove_dir(self.folder.join(UNFINISHED_FOLDER)).ok();
        if self.has_counters() {
            return Ok(ending);
        }
        // The next attempt in this folder may be of another program.
        fs::remove_dir_all(self.folder.join(LINES_FOLDER)).ok();
        if self.manifest.once {
            return Err(Error::EmptyRun);
        }
        // Empty passes would keep the next attempt out of the folder.
        for number in 1..=self.manifest.passes.len() {
            fs::remove_dir_all(self.folder.join(pass_folder(number))).ok();
        }
        Err(Error::EmptyPass(1))
    }
}

pub(super) fn create_folder(folder: &Path) -> Result<(), files::Error> {
    fs::create_dir_all(folder).map_err(|cause| files::Error::write(folder, cause))
}
