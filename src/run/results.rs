//! The folder that a run's results go to. Finished passes in it are never replaced.
//!
//! Ranks that a launcher started share one, and talk only through it: each has a lock and folders of its own.

use std::fs::{self, File, TryLockError};
use std::io;
use std::path::{Path, PathBuf};

use rocpmc_analysis::recording::has_counters;
use rocpmc_analysis::recording::manifest::{self, Manifest, ONCE_FOLDER, UNFINISHED_FOLDER, pass_folder, rank_folder};
use rocpmc_core::files;
use rocpmc_tool::Rank;

use super::ending::Ending;
use super::error::{Error, Obstacle};
use super::ranks::{Marks, RANKS_FOLDER};
use super::stamps;

const DEFAULT_FOLDER: &str = "rocpmc-results";
const MAX_DEFAULT_FOLDERS: usize = 10_000;
/// For the files that the profiler is given.
const INPUT_FOLDER: &str = "input";

pub struct Results {
    pub folder: PathBuf,
    /// The same, for a program that may change its working folder.
    pub(super) absolute: PathBuf,
    pub manifest: Manifest,
    rank: Option<Rank>,
    /// They keep a second run out.
    _locks: Vec<File>,
}

/// Decides which folder a run may use.
struct FolderChoice<'a> {
    manifest: &'a Manifest,
    rank: Option<Rank>,
    named: Option<&'a Path>,
}

impl Results {
    /// What [`Self::open`] would give, were no other run under way. It writes nothing.
    pub fn preview(named: Option<&Path>, manifest: Manifest, rank: Option<Rank>) -> Result<Self, Error> {
        let choice = FolderChoice { manifest: &manifest, rank, named };
        let folder = choice.first_that_works(|folder| choice.check(folder).map(|()| folder.to_owned()))?;
        Ok(Self { absolute: folder.clone(), folder, manifest, rank, _locks: Vec::new() })
    }

    /// `named`, in which a run may be resumed, or else the first default folder that has no results.
    pub fn open(
        named: Option<&Path>,
        manifest: Manifest,
        rank: Option<Rank>,
        report_file: Option<&Path>,
    ) -> Result<Self, Error> {
        let choice = FolderChoice { manifest: &manifest, rank, named };
        let (folder, locks) = choice.first_that_works(|folder| {
            choice.check(folder)?;
            let locks = choice.lock(folder)?;
            // Another run may have come and gone in between. A rank would now find its own lock file.
            if rank.is_none() {
                choice.check(folder)?;
            }
            Ok((folder.to_owned(), locks))
        })?;
        let has_results = has_results(&folder, &manifest);
        if !has_results {
            manifest.write(&folder)?;
        }
        let absolute = std::path::absolute(&folder).map_err(|cause| files::Error::write(&folder, cause))?;
        let results = Self { folder, absolute, manifest, rank, _locks: locks };
        create_folder(&results.own_input_folder())?;
        // The files of an attempt that counted nothing would be read as processes of this one.
        if !has_counters(&results.own_folder(ONCE_FOLDER)) {
            fs::remove_dir_all(results.own_folder(ONCE_FOLDER)).ok();
        }
        if let Some(marks) = results.marks() {
            marks.start(has_results, report_file)?;
        }
        Ok(results)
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

    pub(super) fn input_folder(&self) -> PathBuf {
        self.absolute.join(INPUT_FOLDER)
    }

    pub(super) fn own_input_folder(&self) -> PathBuf {
        own(self.input_folder(), self.rank)
    }

    /// Where this process's part of the folder with that name is.
    pub(super) fn own_folder(&self, name: &str) -> PathBuf {
        own(self.absolute.join(name), self.rank)
    }

    /// rocprofv3's input file for a pass.
    pub fn job_file(&self, number: usize) -> PathBuf {
        self.own_input_folder().join(pass_folder(number)).with_extension("json")
    }

    /// A new folder to record a pass in, which also shows that the run has not finished. The profiler of a run that
    /// was killed may still write to its own.
    pub(super) fn begin_pass(&self) -> Result<PathBuf, Error> {
        let unfinished = self.own_folder(UNFINISHED_FOLDER);
        fs::remove_dir_all(&unfinished).ok();
        let attempt = unfinished.join(format!("{:016x}", fastrand::u64(..)));
        create_folder(&attempt)?;
        Ok(attempt)
    }

    /// A file that the program writes must not keep the run from being resumed.
    pub(super) fn forget_stamps(&self, is_output: impl Fn(&str) -> bool) -> Result<(), Error> {
        let mut manifest = self.manifest.clone();
        manifest.file_stamps.retain(|name, _| !is_output(name));
        if manifest.file_stamps != self.manifest.file_stamps {
            manifest.write(&self.absolute)?;
        }
        Ok(())
    }

    /// One rename, so that a pass is either there in full or not at all.
    pub(super) fn finish_pass(&self, attempt: &Path, number: usize) -> Result<(), Error> {
        let finished = self.own_folder(&pass_folder(number));
        if self.rank.is_some() {
            // Ranks run in step, so this one has repeated a pass that another had not finished.
            fs::remove_dir_all(&finished).ok();
            create_folder(files::folder_of(&finished))?;
        }
        // rocprofv3 puts the only job of an input file in a pass folder of its own.
        let inner = attempt.join(pass_folder(1));
        let recorded = if files::list(attempt)? == [inner.clone()] { &inner } else { attempt };
        fs::rename(recorded, &finished).map_err(|cause| files::Error::write(&finished, cause))?;
        fs::remove_dir_all(self.own_folder(UNFINISHED_FOLDER)).ok();
        Ok(())
    }

    /// Says that this process has recorded all its passes.
    pub(super) fn finish(&self) -> Result<Ending, Error> {
        fs::remove_dir_all(self.own_folder(UNFINISHED_FOLDER)).ok();
        let ending = self.marks().map_or(Ok(Ending::Complete), |marks| marks.finish())?;
        if ending != Ending::Complete {
            return Ok(ending);
        }
        fs::remove_dir(self.folder.join(UNFINISHED_FOLDER)).ok();
        if self.has_counters() {
            return Ok(ending);
        }
        if self.manifest.once {
            return Err(Error::EmptyRun);
        }
        // They would keep the next attempt out of the folder.
        for number in 1..=self.manifest.passes.len() {
            fs::remove_dir_all(self.folder.join(pass_folder(number))).ok();
        }
        Err(Error::EmptyPass(1))
    }
}

pub(super) fn create_folder(folder: &Path) -> Result<(), files::Error> {
    fs::create_dir_all(folder).map_err(|cause| files::Error::write(folder, cause))
}

fn own(folder: PathBuf, rank: Option<Rank>) -> PathBuf {
    match rank {
        Some(rank) => folder.join(rank_folder(rank.number)),
        None => folder,
    }
}

fn has_results(folder: &Path, manifest: &Manifest) -> bool {
    has_results_of(folder, manifest, None)
}

/// With no rank given, those of any rank count.
fn has_results_of(folder: &Path, manifest: &Manifest, rank: Option<Rank>) -> bool {
    if manifest.once {
        return has_counters(&own(folder.join(ONCE_FOLDER), rank));
    }
    (1..=manifest.passes.len()).any(|number| own(folder.join(pass_folder(number)), rank).exists())
}

impl FolderChoice<'_> {
    fn first_that_works<T>(&self, take: impl Fn(&Path) -> Result<T, Error>) -> Result<T, Error> {
        if let Some(folder) = self.named {
            return take(folder);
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

    fn check(&self, folder: &Path) -> Result<(), Error> {
        if !folder.exists() {
            return Ok(());
        }
        // Another rank may be about to give the manifest its name.
        let is_in_the_way = |path: &PathBuf| {
            let name = path.file_name().unwrap_or_default().to_string_lossy();
            name != RANKS_FOLDER && !(self.rank.is_some() && name.starts_with('.'))
        };
        let is_empty = !files::list(folder)?.iter().any(is_in_the_way);
        let obstacle = match Manifest::read(folder)? {
            Some(old) => self.obstacle(folder, &old),
            None if is_empty => None,
            None => Some(Obstacle::NotEmpty),
        };
        obstacle.map_or(Ok(()), |obstacle| Err(Error::Folder { folder: folder.into(), obstacle }))
    }

    fn obstacle(&self, folder: &Path, old: &Manifest) -> Option<Obstacle> {
        let marks = self.rank.map(|rank| Marks::new(folder, rank));
        if self.named.is_none() {
            // Every rank of a launch comes to the same folder: the first that its number has not been in.
            let is_free = match &marks {
                Some(marks) => {
                    self.difference_of_plans(old).is_none()
                        && !marks.lock_file().exists()
                        && !self.is_of_other_launch(old, marks)
                }
                None => old.ranks.is_none() && !has_results(folder, old),
            };
            return if is_free { None } else { Some(Obstacle::NotNamed) };
        }
        if !has_results(folder, old) {
            return None;
        }
        if let Some(marks) = &marks
            && old.ranks == self.manifest.ranks
            && !marks.has_own_start()
            && !has_results_of(folder, old, self.rank)
        {
            // Unless it is of another launch, other ranks were quicker. Their programs may have changed files already.
            return if self.is_of_other_launch(old, marks) {
                Some(Obstacle::OtherLaunch)
            } else {
                self.difference_of_plans(old)
            };
        }
        if old.once && files::list(&folder.join(UNFINISHED_FOLDER)).is_ok_and(|attempts| !attempts.is_empty()) {
            return Some(Obstacle::CutShort);
        }
        if old.once || old.unfinished(folder).is_empty() {
            return Some(Obstacle::Finished);
        }
        self.difference_of_programs(old).or_else(|| self.difference_of_plans(old))
    }

    fn is_of_other_launch(&self, old: &Manifest, marks: &Marks) -> bool {
        let new = self.manifest;
        if let (Some(old), Some(new)) = (&old.launch_id, &new.launch_id) {
            return old != new;
        }
        // Ranks may have arguments of their own and run in turn, or have programs of their own and run together.
        let is_same_program = stamps::program_words(&old.command) == stamps::program_words(&new.command)
            && old.program_stamp == new.program_stamp;
        !is_same_program && marks.are_long_finished()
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
        if old.command != new.command {
            return Some(Obstacle::OtherCommand);
        }
        if old.program_stamp != new.program_stamp {
            return Some(Obstacle::ProgramChanged);
        }
        if old.version < manifest::VERSION && !new.file_stamps.is_empty() {
            return Some(Obstacle::FilesUnknown);
        }
        // A file that was not there at the start is one that the program writes.
        let (changed, _) = old.file_stamps.iter().find(|(name, stamp)| new.file_stamps.get(*name) != Some(stamp))?;
        Some(Obstacle::FileChanged(changed.clone()))
    }

    fn lock(&self, folder: &Path) -> Result<Vec<File>, Error> {
        let cannot_write = |cause: io::Error| files::Error::write(folder, cause);
        let check = |locked: Result<(), TryLockError>| match locked {
            Err(TryLockError::WouldBlock) => Err(Error::FolderInUse(folder.into())),
            // Some cluster file systems have no locks, which is no reason not to run.
            _ => Ok(()),
        };
        create_folder(folder)?;
        let whole = File::open(folder).map_err(cannot_write)?;
        let Some(rank) = self.rank else { return check(whole.try_lock()).map(|()| vec![whole]) };
        check(whole.try_lock_shared())?;
        create_folder(&folder.join(RANKS_FOLDER))?;
        let own = File::create(Marks::new(folder, rank).lock_file()).map_err(cannot_write)?;
        check(own.try_lock()).map(|()| vec![whole, own])
    }
}
