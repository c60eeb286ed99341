//! The marks by which ranks that share a results folder know of each other.
//!
//! A rank cannot know whether all the others will come: they may have folders of their own, or not be profiled at all.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

use rocpmc_analysis::recording::manifest::rank_folder;
use rocpmc_analysis::recording::manifest::run_state::is_locked;
use rocpmc_core::files;
use rocpmc_tool::Rank;

use super::ending::Ending;
use super::error::Error;

/// This folder has a lock file for each rank that has ever come, and the following.
const RANKS_FOLDER: &str = ".ranks";
/// Ranks lock this file to enter the folder one at a time.
const ENTRY_LOCK: &str = "entry";
/// Each rank of the launch that has come has a mark here, with the name of the file that the rank would report to.
const STARTED: &str = "started";
const FINISHED: &str = "finished";
/// The rank that makes the file named for the number of finished ranks reports on those.
const CLAIMS: &str = "claims";

/// One rank's view of the marks in a folder.
pub struct Marks {
    folder: PathBuf,
    rank: Rank,
}

impl Marks {
    pub fn new(results: &Path, rank: Rank) -> Self {
        Self { folder: results.join(RANKS_FOLDER), rank }
    }

    pub fn lock_file(&self) -> PathBuf {
        self.folder.join(rank_folder(self.rank.number))
    }

    fn own(&self, kind: &str) -> PathBuf {
        self.folder.join(kind).join(rank_folder(self.rank.number))
    }

    /// Marks that are still being written are left out.
    fn all(&self, kind: &str) -> Vec<PathBuf> {
        let mut marks = files::list(&self.folder.join(kind)).unwrap_or_default();
        marks.retain(|mark| !mark.file_name().unwrap_or_default().as_encoded_bytes().starts_with(b"."));
        marks
    }

    fn remove_all(&self, kind: &str) {
        for mark in self.all(kind) {
            fs::remove_file(mark).ok();
        }
    }

    /// Before [`Self::start`], such a mark is of an earlier launch.
    pub fn has_own_start(&self) -> bool {
        self.own(STARTED).exists()
    }

    /// Whether a rank that has started still holds its lock.
    pub fn is_any_running(&self) -> bool {
        self.all(STARTED).iter().filter_map(|mark| mark.file_name()).any(|name| is_locked(&self.folder.join(name)))
    }

    /// Keeps other ranks from entering until the returned file is closed, where the file system has locks.
    pub fn wait_for_turn(&self) -> io::Result<File> {
        fs::create_dir_all(&self.folder)?;
        let file = File::create(self.folder.join(ENTRY_LOCK))?;
        file.lock().ok();
        Ok(file)
    }

    pub fn clear(&self) {
        self.remove_all(STARTED);
        self.remove_all(FINISHED);
    }

    pub fn start(&self, report_file: Option<&Path>) -> Result<(), Error> {
        fs::remove_file(self.own(FINISHED)).ok();
        self.remove_all(CLAIMS);
        for kind in [STARTED, FINISHED, CLAIMS] {
            let folder = self.folder.join(kind);
            fs::create_dir_all(&folder).map_err(|cause| files::Error::write(&folder, cause))?;
        }
        let name = report_file.map(|file| std::path::absolute(file).unwrap_or(file.into())).unwrap_or_default();
        Ok(files::write_atomically(&self.own(STARTED), name.as_os_str().as_encoded_bytes())?)
    }

    pub fn finish(&self) -> Result<Ending, Error> {
        files::write_atomically(&self.own(FINISHED), b"")?;
        let has_mark = |kind: &str, rank| self.folder.join(kind).join(rank_folder(rank)).exists();
        let (mut finished, mut is_last) = (0, true);
        for rank in 0..self.rank.count {
            if has_mark(FINISHED, rank) {
                finished += 1;
            } else if has_mark(STARTED, rank) {
                is_last = false;
            }
        }
        if !is_last || File::create_new(self.folder.join(CLAIMS).join(finished.to_string())).is_err() {
            return Ok(Ending::LeftToOthers);
        }
        Ok(if finished == self.rank.count { Ending::Complete } else { Ending::OthersAbsent { finished } })
    }

    /// Whether it makes no difference which rank reports.
    pub fn agree_on_report_file(&self) -> bool {
        let own = fs::read(self.own(STARTED)).ok();
        self.all(STARTED).iter().all(|mark| fs::read(mark).ok() == own)
    }
}
