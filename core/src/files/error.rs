//! The error of reading, writing or understanding a file.

use std::io;
use std::path::{Path, PathBuf};

/// No larger text file is read whole. AMD's biggest is under 1 MiB.
pub const MAX_TEXT_BYTES: u64 = 16 << 20;

/// Says which file could not be read, written or understood, and why.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot read {}: {cause}", path.display())]
    Read { path: PathBuf, cause: io::Error },
    #[error("cannot write {}: {cause}", path.display())]
    Write { path: PathBuf, cause: io::Error },
    #[error("{} is larger than the limit of {} MiB; check that it is the right file", .0.display(), MAX_TEXT_BYTES >> 20)]
    TooLarge(PathBuf),
    #[error("{}{}: {problem}", path.display(), line.map(|line| format!(":{line}")).unwrap_or_default())]
    Content { path: PathBuf, line: Option<usize>, problem: String },
}

impl Error {
    /// Blames `path` for a failure to read it.
    pub fn read(path: &Path, cause: io::Error) -> Self {
        Self::Read { path: path.into(), cause }
    }

    /// Blames `path` for a failure to write it.
    pub fn write(path: &Path, cause: io::Error) -> Self {
        Self::Write { path: path.into(), cause }
    }

    /// Says that `path` was read but is not what it should be, where no one line is at fault.
    pub fn content(path: &Path, problem: impl ToString) -> Self {
        Self::Content { path: path.into(), line: None, problem: problem.to_string() }
    }
}
