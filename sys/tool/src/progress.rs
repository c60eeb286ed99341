//! What the writing thread watches between writes: requests from `rocpmc capture`, and kernels that do not finish.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use crate::gate::Status;
use crate::requests::{Answer, Request};
use crate::schedule::Schedule;

/// Kernels that are serialised and have made no progress for this long are probably waiting for each other.
const STALL: Duration = Duration::from_secs(30);

/// How far a process's counting has come.
#[derive(Clone, Copy)]
pub struct Counts {
    /// The number of dispatches that were launched in captures, and the id of the last.
    pub captured: u64,
    pub last_id: u64,
    /// The lowest id of a dispatch whose counts have not come.
    pub first_awaited: Option<u64>,
}

/// One process's side of [`crate::requests`].
pub struct Requests {
    folder: PathBuf,
    answer_file: PathBuf,
    latest_id: u64,
    open: Option<OpenRequest>,
}

struct OpenRequest {
    captured_before: u64,
    at_end: Option<Counts>,
}

impl Requests {
    /// A request that was made before now is not for this process. Counting goes on if an answer cannot be written.
    pub fn new(folder: &Path, answer_file: PathBuf) -> Self {
        let latest_id = Request::read(folder).unwrap_or_default().id;
        Answer::default().write(&answer_file).ok();
        Self { folder: folder.into(), answer_file, latest_id, open: None }
    }

    pub fn poll(&mut self, schedule: &Schedule, captured: u64) {
        if let Some(request) = Request::read(&self.folder).filter(|request| request.id != self.latest_id) {
            schedule.request(request.duration);
            (self.latest_id, self.open) = (request.id, Some(OpenRequest { captured_before: captured, at_end: None }));
            Answer { request_id: request.id, dispatches: None }.write(&self.answer_file).ok();
        }
    }

    pub fn is_open(&self) -> bool {
        self.open.is_some()
    }

    /// `written` is what the file has, and was taken after `status`.
    pub fn answer_if_done(&mut self, status: &Status, written: Counts) {
        let Some(open) = self.open.as_mut().filter(|_| !status.is_requested) else { return };
        let at_end = *open.at_end.get_or_insert(written);
        if written.first_awaited.is_none_or(|awaited| awaited > at_end.last_id) {
            let dispatches = Some(at_end.captured - open.captured_before);
            Answer { request_id: self.latest_id, dispatches }.write(&self.answer_file).ok();
            self.open = None;
        }
    }

    /// The process ends during a capture, and has written all that it had.
    pub fn answer_at_end(&self, written: Counts) {
        if let Some(open) = &self.open {
            let dispatches = Some(open.at_end.unwrap_or(written).captured - open.captured_before);
            Answer { request_id: self.latest_id, dispatches }.write(&Answer::last_path(&self.answer_file)).ok();
        }
    }
}

impl Drop for Requests {
    fn drop(&mut self) {
        fs::remove_file(&self.answer_file).ok();
    }
}

/// Tells of each kind of trouble once.
pub struct Watchdog {
    finished: u64,
    last_progress: Instant,
    told: Vec<&'static str>,
}

impl Watchdog {
    pub fn new() -> Self {
        Self { finished: 0, last_progress: Instant::now(), told: Vec::new() }
    }

    pub fn trouble(&mut self, status: &Status) -> Option<&'static str> {
        if status.finished != self.finished || status.in_flight < 2 {
            (self.finished, self.last_progress) = (status.finished, Instant::now());
        }
        let troubles = [
            (
                status.is_counting && self.last_progress.elapsed() > STALL,
                "no kernel has finished for 30 s while kernels are serialised; kernels that wait for each other, as \
                 collectives on several streams do, must be kept out of captures",
            ),
            (status.has_missed.start, "a capture began late or not at all, since a kernel before it ran for too long"),
            (status.has_missed.end, "a capture ended late, since a kernel in it ran for too long"),
        ];
        let (_, trouble) = troubles.into_iter().find(|(has_it, trouble)| *has_it && !self.told.contains(trouble))?;
        self.told.push(trouble);
        Some(trouble)
    }
}
