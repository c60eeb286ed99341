//! Lists what lies below a folder.

use std::path::{Path, PathBuf};

use rocpmc_core::files::Error;
use walkdir::WalkDir;

use super::manifest::UNFINISHED_FOLDER;
use super::place::{pass_in, rank_in};

const MAX_DEPTH: usize = 8;
const MAX_ENTRIES: usize = 100_000;

/// Has the sorted paths below a folder, without what is hidden or unfinished.
#[derive(Default)]
pub(super) struct Listing {
    /// A link that leads nowhere is among them.
    pub files: Vec<PathBuf>,
    /// The folders of passes and ranks, and the links of such names that lead nowhere.
    pub parts: Vec<PathBuf>,
}

/// The name of a file, without the suffix of gzip.
pub(super) fn name_of(path: &Path) -> &str {
    let name = path.file_name().and_then(|name| name.to_str()).unwrap_or_default();
    name.strip_suffix(".gz").unwrap_or(name)
}

pub(super) fn is_gzipped(path: &Path) -> bool {
    path.extension().is_some_and(|suffix| suffix == "gz")
}

/// Finds the file of such a name in the folder of `path`, packed or not.
pub(super) fn beside(path: &Path, prefix: &str, suffix: &str) -> Option<PathBuf> {
    let paths = ["", ".gz"].map(|packed| path.with_file_name(format!("{prefix}{suffix}{packed}")));
    paths.into_iter().find(|path| path.exists())
}

pub(super) fn list(folder: &Path) -> Result<Listing, Error> {
    let is_wanted = |entry: &walkdir::DirEntry| {
        let name = entry.file_name();
        let is_skipped = name == UNFINISHED_FOLDER || name == "perfmon" || name.as_encoded_bytes().starts_with(b".");
        entry.depth() == 0 || !is_skipped
    };
    let entries = WalkDir::new(folder).follow_links(true).max_depth(MAX_DEPTH).into_iter().filter_entry(is_wanted);
    let (mut listing, mut has_links) = (Listing::default(), false);
    for (count, entry) in entries.enumerate() {
        if count == MAX_ENTRIES {
            let problem = format!("it has over {MAX_ENTRIES} files; name the results' own folder");
            return Err(Error::content(folder, problem));
        }
        let (path, is_file) = match entry {
            Ok(entry) if entry.depth() == 0 => continue,
            Ok(entry) => {
                has_links |= entry.path_is_symlink();
                (entry.path().to_owned(), entry.file_type().is_file())
            }
            Err(cause) if cause.loop_ancestor().is_some() => continue,
            Err(cause) => match cause.path().filter(|path| path.is_symlink() && !path.exists()) {
                Some(dangling) => (dangling.into(), true),
                None => return Err(Error::read(folder, cause.into())),
            },
        };
        if pass_in(name_of(&path)).or_else(|| rank_in(name_of(&path))).is_some() && !path.is_file() {
            listing.parts.push(path);
        } else if is_file {
            listing.files.push(path);
        }
    }
    for paths in [&mut listing.files, &mut listing.parts] {
        paths.sort();
        if has_links {
            *paths = without_aliases(folder, paths);
        }
    }
    Ok(listing)
}

/// Leaves out the second way to a file, as through a link `latest` to the folder beside it.
fn without_aliases(folder: &Path, paths: &[PathBuf]) -> Vec<PathBuf> {
    let root = folder.canonicalize().unwrap_or_else(|_| folder.into());
    let real = |path: &Path| Some(folder.join(path.canonicalize().ok()?.strip_prefix(&root).ok()?));
    let is_alias = |path: &PathBuf| real(path).is_some_and(|real| real != *path && paths.binary_search(&real).is_ok());
    paths.iter().filter(|path| !is_alias(path)).cloned().collect()
}
