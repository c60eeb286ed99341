//! How `rocpmc capture` talks to the processes of a run, on any host: through small files beside the library.
//!
//! There is one request, which is written in place, since NFS is slow to notice a file that is new or replaced. Each
//! process that has launched a kernel has a file with its answer to the latest request, and removes it when it ends.

use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{fs, io};

/// Both are in the folder of the library's file.
pub const REQUEST_FILE: &str = "capture";
pub const ANSWERS_FOLDER: &str = "answers";
/// Marks the answer of a process that has ended.
pub const LAST_ANSWER_EXTENSION: &str = "last";
/// How often a process looks for a request.
pub const POLLING_INTERVAL: Duration = Duration::from_millis(200);

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Request {
    /// A request is new if this differs from the last one's.
    pub id: u64,
    pub duration: Duration,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Answer {
    pub request_id: u64,
    /// How many dispatches the capture saw, once their counts are all written.
    pub dispatches: Option<u64>,
}

/// Two numbers on a line, of a fixed width. `None` while the file is being written for the first time.
fn read_pair(path: &Path) -> Option<(u64, u64)> {
    let text = fs::read_to_string(path).ok()?;
    let (first, second) = text.strip_suffix('\n')?.split_once(' ')?;
    Some((first.parse().ok()?, second.parse().ok()?))
}

fn write_pair(path: &Path, first: u64, second: u64) -> io::Result<()> {
    let mut file = fs::File::options().write(true).create(true).truncate(false).open(path)?;
    io::Write::write_all(&mut file, format!("{first:020} {second:020}\n").as_bytes())
}

impl Request {
    pub fn read(folder: &Path) -> Option<Self> {
        let (id, nanoseconds) = read_pair(&folder.join(REQUEST_FILE))?;
        Some(Self { id, duration: Duration::from_nanos(nanoseconds) })
    }

    pub fn write(self, folder: &Path) -> io::Result<()> {
        write_pair(&folder.join(REQUEST_FILE), self.id, self.duration.as_nanos().try_into().unwrap_or(u64::MAX))
    }
}

impl Answer {
    pub fn read(path: &Path) -> Option<Self> {
        let (request_id, dispatches) = read_pair(path)?;
        Some(Self { request_id, dispatches: dispatches.checked_sub(1) })
    }

    pub(crate) fn write(self, path: &Path) -> io::Result<()> {
        write_pair(path, self.request_id, self.dispatches.map_or(0, |dispatches| dispatches + 1))
    }

    /// The answer that stays when a process has ended during a capture, and its own file at `path` has gone.
    pub fn last_path(path: &Path) -> PathBuf {
        path.with_added_extension(LAST_ANSWER_EXTENSION)
    }

    /// The file of the process that counts into `results`.
    pub(crate) fn path(folder: &Path, results: &Path, rank: Option<u32>) -> PathBuf {
        let process = results.file_stem().unwrap_or_default().to_string_lossy();
        folder.join(ANSWERS_FOLDER).join(rank.map_or(process.to_string(), |rank| format!("rank_{rank}_{process}")))
    }
}
