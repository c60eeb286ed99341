//! The marks by which ranks that share a results folder know of each other.
//!
//! A rank cannot know whether all the others will come: they may have folders of their own, or not be profiled at all.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::time::Duration;

use rocpmc_analysis::recording::manifest::rank_folder;
use rocpmc_core::files;
use rocpmc_tool::Rank;

use super::ending::Ending;
use super::error::Error;

/// It has a lock file for each rank that has ever come, and the folders below.
pub const RANKS_FOLDER: &str = ".ranks";
/// A mark for each rank of the launch that has come. It holds the name of the file that the rank would report to.
const STARTED: &str = "started";
const FINISHED: &str = "finished";
/// The rank that makes the file named for the number of finished ranks reports on those.
const CLAIMS: &str = "claims";
/// The ranks of one launch start within this time of each other.
const LONGEST_STAGGER: Duration = Duration::from_secs(10);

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

    /// Without those that are still being written.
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

    /// Before [`Self::start`], that shows the marks to be of an earlier launch.
    pub fn has_own_start(&self) -> bool {
        self.own(STARTED).exists()
    }

    /// Whether all ranks that came had finished before this one's launch can have begun.
    pub fn are_long_finished(&self) -> bool {
        let is_old = |mark: &PathBuf| {
            let age = mark.metadata().and_then(|mark| mark.modified()).ok().and_then(|time| time.elapsed().ok());
            age.is_some_and(|age| age > LONGEST_STAGGER)
        };
        let finished = self.all(FINISHED);
        !finished.is_empty() && finished.len() >= self.all(STARTED).len() && finished.iter().all(is_old)
    }

    pub fn start(&self, has_results: bool, report_file: Option<&Path>) -> Result<(), Error> {
        // An earlier launch recorded nothing. Its marks would make the ranks that are yet to come look like its own.
        if !has_results && self.has_own_start() {
            self.remove_all(STARTED);
            self.remove_all(FINISHED);
        }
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
