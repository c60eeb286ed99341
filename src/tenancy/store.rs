//! The state directory. Its files are JSON with a version, each replaced in one step, and never overwritten unread.
//!
//! A file whose name ends in `.gz` is compressed. No limit applies to reading, since only the daemon writes here.

use std::collections::BTreeMap;
use std::fs::{self, DirBuilder, File, TryLockError};
use std::io::{self, Read, Write};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use flate2::Compression;
use flate2::read::GzDecoder;
use flate2::write::GzEncoder;
use rocpmc_core::files::{self, Text};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::sampler::lock;

pub const COMPRESSED: &str = ".gz";

#[derive(Debug, thiserror::Error)]
#[error("another rocpmc daemon uses the state directory {}; stop it, or set another state_dir", .0.display())]
pub struct InUse(PathBuf);

#[derive(Deserialize)]
struct Versioned {
    version: u32,
}

/// The default keeps nothing.
#[derive(Default)]
pub struct Store {
    folder: Option<PathBuf>,
    _lock: Option<File>,
    /// What is wrong with each file, until it is written again.
    problems: Mutex<BTreeMap<String, String>>,
}

impl Store {
    /// A folder that cannot be used is reported, and does not keep the daemon from listing and planning.
    pub fn open(folder: &Path) -> Result<Self, InUse> {
        // Reports show what users ran.
        let opened = DirBuilder::new().recursive(true).mode(0o700).create(folder).and_then(|()| File::open(folder));
        if let Ok(Err(TryLockError::WouldBlock)) = opened.as_ref().map(File::try_lock) {
            return Err(InUse(folder.into()));
        }
        let problem = opened.as_ref().err().map(|cause| {
            let folder = folder.display();
            format!("cannot use the state directory {folder}: {cause}; jobs and holds would not outlast a restart")
        });
        let store = Self { folder: Some(folder.into()), _lock: opened.ok(), problems: Mutex::default() };
        store.note("", problem);
        // A daemon that was killed while it wrote has left the unfinished file.
        let is_unfinished = |path: &PathBuf| {
            path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(files::UNFINISHED.as_bytes()))
        };
        files::list(folder).into_iter().flatten().filter(is_unfinished).for_each(|path| drop(fs::remove_file(path)));
        Ok(store)
    }

    pub fn problems(&self) -> Vec<String> {
        lock(&self.problems).values().cloned().collect()
    }

    fn note(&self, name: &str, problem: Option<String>) {
        let mut problems = lock(&self.problems);
        match problem {
            Some(problem) if problems.get(name) != Some(&problem) => {
                tracing::error!("{problem}");
                problems.insert(name.into(), problem);
            }
            Some(_) => {}
            None => problems.retain(|known, _| known != name && !known.is_empty()),
        }
    }

    pub fn is_kept(&self) -> bool {
        self.folder.is_some()
    }

    /// The names of the files that start with `prefix`, sorted.
    pub fn names(&self, prefix: &str) -> Vec<String> {
        let paths = self.folder.iter().flat_map(|folder| files::list(folder)).flatten();
        paths
            .filter_map(|path| Some(path.file_name()?.to_str()?.to_owned()))
            .filter(|name| name.starts_with(prefix) && name.trim_end_matches(COMPRESSED).ends_with(".json"))
            .collect()
    }

    /// Reads any version up to the `newest`. A file that cannot be read is reported, and left as it is.
    pub fn read<T: DeserializeOwned>(&self, name: &str, what: &str, newest: u32) -> Option<T> {
        let path = self.folder.as_ref()?.join(name);
        let content = read_text(&path).map_err(|cause| files::Error::read(&path, cause)).and_then(|content| {
            let text = Text::new(&path, content);
            let version = serde_json::from_str::<Versioned>(&text.content).map_or(newest, |found| found.version);
            files::parse_versioned_json(&text, what, version.clamp(1, newest))
        });
        let report = |error: &_| self.note(name, Some(format!("{error}; the file is left as it is, and ignored")));
        content.inspect_err(report).ok()
    }

    pub fn write(&self, name: &str, content: &impl Serialize) -> Result<(), String> {
        let Some(folder) = &self.folder else { return Ok(()) };
        let path = folder.join(name);
        let outcome = encode(&path, content)
            .map_err(|cause| files::Error::write(&path, cause))
            .and_then(|bytes| files::write_privately(&path, &bytes))
            .map_err(|error| format!("{error}; make room in the state directory, or make it writable"));
        self.note(name, outcome.clone().err());
        outcome
    }

    pub fn remove(&self, name: &str) {
        self.folder.iter().for_each(|folder| drop(fs::remove_file(folder.join(name))));
        lock(&self.problems).remove(name);
    }
}

fn is_compressed(path: &Path) -> bool {
    path.as_os_str().as_encoded_bytes().ends_with(COMPRESSED.as_bytes())
}

fn read_text(path: &Path) -> io::Result<String> {
    if !is_compressed(path) {
        return fs::read_to_string(path);
    }
    let mut text = String::new();
    GzDecoder::new(File::open(path)?).read_to_string(&mut text)?;
    Ok(text)
}

fn encode(path: &Path, content: &impl Serialize) -> io::Result<Vec<u8>> {
    if !is_compressed(path) {
        return Ok(format!("{:#}\n", serde_json::json!(content)).into());
    }
    let mut compressed = GzEncoder::new(Vec::new(), Compression::new(2));
    compressed.write_all(&serde_json::to_vec(content)?)?;
    compressed.finish()
}
