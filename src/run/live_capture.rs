//! Asks the processes of a running `run --once` for a capture, and waits until they have written it.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::thread;
use std::time::{Duration, Instant};

use rocpmc_analysis::recording::manifest::run_state::RunState;
use rocpmc_core::files;
use rocpmc_tool::LIBRARY_NAME;
use rocpmc_tool::requests::{ANSWERS_FOLDER, Answer, LAST_ANSWER_EXTENSION, POLLING_INTERVAL, REQUEST_FILE, Request};

use super::results::INPUT_FOLDER;

/// `run` has made its folder by then.
const TIME_TO_START: Duration = Duration::from_secs(3);
/// A process that has not taken up the request by then was killed, or has stopped counting.
const TIME_TO_ANSWER: Duration = Duration::from_secs(3);
/// A capture takes longer than was asked if many kernels are queued at its start or its end.
const MAX_OVERRUN: Duration = Duration::from_secs(60);

#[derive(Debug, thiserror::Error)]
pub enum CaptureError {
    #[error(transparent)]
    File(#[from] files::Error),
    #[error("{} is not the folder of a running program that rocpmc profiles in one run", .0.display())]
    NotOnce(PathBuf),
    #[error("no process of {} has launched a kernel and is still running; try again when the program is at work", .0.display())]
    NoProcess(PathBuf),
    #[error("another capture of {} is under way; wait for it to end", .0.display())]
    Busy(PathBuf),
}

/// Says what became of a capture.
#[derive(Default)]
pub struct Captured {
    pub processes: usize,
    pub dispatches: u64,
    /// The names of the processes that did not answer, and of those that began and have not finished.
    pub silent: Vec<String>,
    pub late: Vec<String>,
}

/// Prepares the folder of the library for requests. The request's file must be there before any process looks for it.
pub(super) fn prepare(folder: &Path) -> Result<(), files::Error> {
    let (answers, request) = (folder.join(ANSWERS_FOLDER), folder.join(REQUEST_FILE));
    fs::create_dir_all(&answers).map_err(|cause| files::Error::write(&answers, cause))?;
    File::options().append(true).create(true).open(&request).map_err(|cause| files::Error::write(&request, cause))?;
    Ok(())
}

/// A script may ask straight after it has put `run` in the background. `on_waiting` is called if the program is
/// running, and has not launched a kernel yet.
pub fn wait_for_first_kernel(results: &Path, on_waiting: impl FnOnce()) {
    let (folder, began, mut on_waiting) = (results.join(INPUT_FOLDER), Instant::now(), Some(on_waiting));
    while files::list(&folder.join(ANSWERS_FOLDER)).unwrap_or_default().is_empty() {
        if began.elapsed() > TIME_TO_START {
            let is_running =
                [None, Some(0)].into_iter().any(|rank| RunState::read(results, rank) == Some(RunState::Running));
            if !is_running || !folder.join(LIBRARY_NAME).exists() {
                return;
            }
            if let Some(tell) = on_waiting.take() {
                tell();
            }
        }
        thread::sleep(POLLING_INTERVAL);
    }
}

pub fn capture(results: &Path, duration: Duration) -> Result<Captured, CaptureError> {
    let folder = &results.join(INPUT_FOLDER);
    let request_file = folder.join(REQUEST_FILE);
    if !folder.join(LIBRARY_NAME).exists() || !request_file.exists() {
        return Err(CaptureError::NotOnce(results.into()));
    }
    let cannot_write = |cause| files::Error::write(&request_file, cause);
    let lock = File::options().write(true).open(&request_file).map_err(cannot_write)?;
    // Some cluster file systems have no locks, which is no reason not to capture.
    if let Err(fs::TryLockError::WouldBlock) = lock.try_lock() {
        return Err(CaptureError::Busy(results.into()));
    }
    let mut waiting = files::list(&folder.join(ANSWERS_FOLDER))?;
    waiting.retain(|path| path.extension().is_none_or(|extension| extension != LAST_ANSWER_EXTENSION));
    let (request, began) = (Request { id: fastrand::u64(1..), duration }, Instant::now());
    request.write(folder).map_err(cannot_write)?;

    let mut captured = Captured::default();
    while !waiting.is_empty() {
        thread::sleep(POLLING_INTERVAL / 4);
        waiting.retain(|path| {
            let name = || path.file_name().unwrap_or_default().to_string_lossy().into_owned();
            let answer = Answer::read(path).or_else(|| Answer::read(&Answer::last_path(path)));
            match answer.filter(|answer| answer.request_id == request.id) {
                Some(Answer { dispatches: Some(dispatches), .. }) => {
                    captured.processes += 1;
                    captured.dispatches += dispatches;
                }
                // The process ended before the capture began.
                None if !path.exists() => {}
                None if began.elapsed() > TIME_TO_ANSWER => captured.silent.push(name()),
                Some(_) if began.elapsed() > duration + MAX_OVERRUN => captured.late.push(name()),
                _ => return true,
            }
            false
        });
    }
    if captured.processes == 0 && captured.late.is_empty() {
        return Err(CaptureError::NoProcess(results.into()));
    }
    Ok(captured)
}
