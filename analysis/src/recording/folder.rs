//! The files below a folder, and what their paths say about passes, hosts and ranks.

use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use regex::Regex;
use walkdir::WalkDir;

use super::is_part_of_recording;
use super::manifest::UNFINISHED_FOLDER;
use super::process::Process;
use rocpmc_core::files::Error;

const MAX_DEPTH: usize = 6;
const MAX_ENTRIES: usize = 100_000;
/// The pass of a file that is in no pass's folder.
pub(super) const ONLY_PASS: &str = "pass";

static NAMED_RANK: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"(?:^|[^a-zA-Z])(?i-u:rank)[-_.]?([0-9]+)").expect("the pattern is well formed"));

/// What the path of a file says, from the recording's folder down.
#[derive(Default)]
pub(super) struct Place {
    /// The number and the name of the outermost `pass_N` or `pmc_N` folder. A single `--pmc` has none.
    pub pass: Option<(u32, String)>,
    /// A name in the path gives this rank outright, as `rank_3` does.
    named_rank: Option<u32>,
    /// Names that are only a number, innermost first. Each may be a rank, a process or a job.
    numbers: Vec<u32>,
    /// The innermost folder that is none of those. By default rocprofv3 names it for the host.
    host: String,
}

/// The name of a file, without the suffix of gzip.
pub(super) fn name_of(path: &Path) -> &str {
    let name = path.file_name().and_then(|name| name.to_str()).unwrap_or_default();
    name.strip_suffix(".gz").unwrap_or(name)
}

/// Lists the files below `folder`, sorted, without what is hidden or unfinished.
pub(super) fn files_in(folder: &Path) -> Result<Vec<PathBuf>, Error> {
    let is_wanted = |entry: &walkdir::DirEntry| {
        let name = entry.file_name();
        let is_skipped = name == UNFINISHED_FOLDER || name == "perfmon" || name.as_encoded_bytes().starts_with(b".");
        entry.depth() == 0 || !is_skipped
    };
    let entries = WalkDir::new(folder).follow_links(true).max_depth(MAX_DEPTH).into_iter().filter_entry(is_wanted);
    let (mut paths, mut has_links) = (Vec::new(), false);
    for (count, entry) in entries.enumerate() {
        if count == MAX_ENTRIES {
            let problem = format!("it has over {MAX_ENTRIES} files; name the results' own folder");
            return Err(Error::content(folder, problem));
        }
        let entry = match entry {
            Ok(entry) => entry,
            Err(cause) if is_idle_link(&cause) => continue,
            Err(cause) => return Err(Error::read(folder, cause.into())),
        };
        has_links |= entry.depth() > 0 && entry.path_is_symlink();
        if entry.file_type().is_file() {
            paths.push(entry.into_path());
        }
    }
    paths.sort();
    Ok(if has_links { without_aliases(folder, &paths) } else { paths })
}

/// Whether the error is that of a link that leads back up, or nowhere, and whose name is of no part of a recording.
fn is_idle_link(cause: &walkdir::Error) -> bool {
    let Some(path) = cause.path() else { return false };
    if cause.depth() == 0 {
        return false;
    }
    let place = Place::new(Path::new(name_of(path)), "");
    let is_needed = place.pass.is_some() || place.rank_of_workload().is_some() || is_part_of_recording(path);
    cause.loop_ancestor().is_some() || (path.is_symlink() && !path.exists() && !is_needed)
}

/// Leaves out the second way to a file, as through a link `latest` to the folder beside it.
fn without_aliases(folder: &Path, paths: &[PathBuf]) -> Vec<PathBuf> {
    let root = folder.canonicalize().unwrap_or_else(|_| folder.into());
    let real = |path: &Path| Some(folder.join(path.canonicalize().ok()?.strip_prefix(&root).ok()?));
    let is_alias = |path: &PathBuf| real(path).is_some_and(|real| real != *path && paths.binary_search(&real).is_ok());
    paths.iter().filter(|path| !is_alias(path)).cloned().collect()
}

impl Place {
    /// `prefix` is the start of the file's name, which the user or the profiler chose.
    pub(super) fn new(folders: &Path, prefix: &str) -> Self {
        let mut place = Self::default();
        for name in folders.iter().map(|name| name.to_string_lossy()) {
            let pass = name.strip_prefix("pass_").or_else(|| name.strip_prefix("pmc_"));
            if let Some(number) = pass.and_then(|number| number.parse().ok()) {
                place.pass.get_or_insert((number, name.into()));
            } else if !place.note_rank(&name) {
                place.host = name.into();
            }
        }
        place.note_rank(prefix);
        place
    }

    /// Takes `name` as a possible rank, and returns false if it cannot be one.
    fn note_rank(&mut self, name: &str) -> bool {
        if let Ok(number) = name.parse() {
            self.numbers.insert(0, number);
            return true;
        }
        let rank = NAMED_RANK.captures(name).and_then(|found| found[1].parse().ok());
        self.named_rank = rank.or(self.named_rank);
        rank.is_some()
    }

    /// Which of the bare numbers in these paths is a rank. Ranks start at 0, which no process or job does.
    pub(super) fn position_of_ranks(places: &[Self]) -> Option<usize> {
        let shared = places.iter().map(|place| place.numbers.len()).min()?;
        (0..shared).find(|position| places.iter().any(|place| place.numbers[*position] == 0))
    }

    pub(super) fn rank(&self, position_of_ranks: Option<usize>) -> Option<u32> {
        self.named_rank.or(position_of_ranks.map(|position| self.numbers[position]))
    }

    /// The rank of a workload, whose folder is named by no other number.
    pub(super) fn rank_of_workload(&self) -> Option<u32> {
        self.named_rank.or(self.numbers.first().copied())
    }

    /// Fills in what the file itself does not say.
    pub(super) fn locate(&self, process: &mut Process, position_of_ranks: Option<usize>) {
        process.pass = self.pass.as_ref().map_or(ONLY_PASS, |(_, name)| name).into();
        process.rank = process.rank.or(self.rank(position_of_ranks));
        if process.host.is_empty() {
            process.host.clone_from(&self.host);
        }
    }
}
