//! A user's program: finding it, and seeing it to its end whatever signal comes.

use std::ffi::OsStr;
use std::io::{self, IsTerminal};
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};

use rustix::fs::{Access, access};
use rustix::process::{Pid, Signal, kill_process};
use tokio::process::Command;
use tokio::signal::unix::{self, SignalKind};

use super::error::Error;

/// Shells give this plus its number for a signal that ended a program.
const SIGNAL_STATUS: i32 = 128;

fn is_executable(path: &Path) -> bool {
    path.is_file() && access(path, Access::EXEC_OK).is_ok()
}

/// The file that a shell would run for `name`.
pub fn locate(name: &OsStr) -> Option<PathBuf> {
    if name.as_encoded_bytes().contains(&b'/') {
        return if is_executable(name.as_ref()) { Some(name.into()) } else { None };
    }
    std::env::split_paths(&std::env::var_os("PATH")?).map(|folder| folder.join(name)).find(|path| is_executable(path))
}

/// The signals that ask rocpmc to end. Once caught they never end it by themselves again, so all later work must go
/// through this. A hangup is left alone, for the sake of `nohup`.
pub struct Signals {
    interrupt: unix::Signal,
    terminate: unix::Signal,
}

impl Signals {
    pub fn catch() -> Result<Self, Error> {
        let catch = |kind| unix::signal(kind).map_err(Error::Signals);
        Ok(Self { interrupt: catch(SignalKind::interrupt())?, terminate: catch(SignalKind::terminate())? })
    }

    pub async fn next(&mut self) -> Signal {
        tokio::select! {
            _ = self.interrupt.recv() => Signal::INT,
            _ = self.terminate.recv() => Signal::TERM,
        }
    }

    /// What `work` gives, or the status to end with if a signal comes first.
    pub async fn unless_interrupted<T>(&mut self, work: impl Future<Output = T>) -> Result<T, u8> {
        tokio::select! {
            biased;
            signal = self.next() => Err((SIGNAL_STATUS + signal.as_raw()) as u8),
            done = work => Ok(done),
        }
    }

    /// The status as a shell gives it. A program that was interrupted did not succeed, even if it says so.
    pub async fn see_through(&mut self, command: &mut Command) -> io::Result<u8> {
        if let Err(status) = self.unless_interrupted(tokio::task::yield_now()).await {
            return Ok(status);
        }
        let mut child = command.spawn()?;
        let mut interruption = None;
        let status = loop {
            tokio::select! {
                biased;
                signal = self.next() => {
                    // A terminal sends Ctrl-C to the child itself, and a second one would cut its clean-up short.
                    let has_it = signal == Signal::INT && io::stdin().is_terminal() && interruption.is_none();
                    if !has_it && let Some(pid) = child.id().and_then(|id| Pid::from_raw(id as i32)) {
                        kill_process(pid, signal).ok();
                    }
                    interruption = Some(signal.as_raw());
                }
                status = child.wait() => break status?,
            }
        };
        let signal = if status.success() { interruption } else { status.signal() };
        Ok(signal.map(|signal| SIGNAL_STATUS + signal).or(status.code()).unwrap_or(SIGNAL_STATUS) as u8)
    }
}
