//! A user's program: finding it, and seeing it to its end. Each signal that asks rocpmc to end reaches it once.

use std::ffi::OsStr;
use std::io;
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::Duration;

use rustix::fs::{Access, access};
use rustix::process::{Pid, Signal, getpgid, getpgrp, kill_process};
use tokio::process::{Child, Command};
use tokio::signal::unix::{self, SignalKind};
use tokio::time::{sleep, timeout};

use super::error::Error;
use super::stuck_profiler::Unblocker;

/// Shells give this plus its number for a signal that ended a program.
const SIGNAL_STATUS: i32 = 128;
/// A sender that signals processes one by one, as `timeout` and systemd do, has reached them all within this time.
const SIGNAL_SPREAD: Duration = Duration::from_millis(50);
const UNBLOCK_INTERVAL: Duration = Duration::from_secs(1);

fn is_executable(path: &Path) -> bool {
    path.is_file() && access(path, Access::EXEC_OK).is_ok()
}

/// Returns the file that a shell would run for `name`.
pub fn locate(name: &OsStr) -> Option<PathBuf> {
    if name.as_encoded_bytes().contains(&b'/') {
        return if is_executable(name.as_ref()) { Some(name.into()) } else { None };
    }
    std::env::split_paths(&std::env::var_os("PATH")?).map(|folder| folder.join(name)).find(|path| is_executable(path))
}

/// Returns the status that a shell gives for a program that `signal` ended.
pub(super) fn status_of(signal: Signal) -> u8 {
    (SIGNAL_STATUS + signal.as_raw()) as u8
}

/// Says how a program ended.
#[derive(Clone, Copy)]
pub(super) struct Exit {
    /// The program's own status, as a shell gives it.
    pub status: u8,
    /// The signal that rocpmc got while the program ran.
    pub interruption: Option<Signal>,
}

impl Exit {
    /// Returns the program's status, or that of the interruption if the program hid it.
    pub(super) fn status_as_failure(self) -> u8 {
        self.interruption.filter(|_| self.status == 0).map_or(self.status, status_of)
    }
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

    /// Returns what `work` gives, or the status to end with if a signal comes first.
    pub async fn unless_interrupted<T>(&mut self, work: impl Future<Output = T>) -> Result<T, u8> {
        tokio::select! {
            biased;
            signal = self.next() => Err(status_of(signal)),
            done = work => Ok(done),
        }
    }

    /// Returns the status as a shell gives it. A program that was interrupted did not succeed, even if it says so.
    pub async fn see_through(&mut self, command: &mut Command) -> io::Result<u8> {
        Ok(self.supervise(command, false).await?.status_as_failure())
    }

    /// Runs `command` to its end, and passes on each signal that it did not get from the sender.
    pub(super) async fn supervise(&mut self, command: &mut Command, has_rocprofv3: bool) -> io::Result<Exit> {
        let mut bystander = Bystander::start();
        tokio::task::yield_now().await;
        if let Ok(signal) = timeout(Duration::ZERO, self.next()).await {
            return Ok(Exit { status: status_of(signal), interruption: Some(signal) });
        }
        let mut child = command.spawn()?;
        let pid = child.id().and_then(|id| Pid::from_raw(id as i32)).expect("the child has not been waited for");
        let (mut interruption, mut unblocker) = (None, None::<Unblocker>);
        let status = loop {
            tokio::select! {
                biased;
                signal = self.next() => {
                    // Repeats within this time are one request.
                    sleep(SIGNAL_SPREAD).await;
                    timeout(Duration::ZERO, self.next()).await.ok();
                    let reached_group = std::mem::replace(&mut bystander, Bystander::start()).was_signalled().await;
                    if !reached_group || getpgid(Some(pid)) != Ok(getpgrp()) {
                        kill_process(pid, signal).ok();
                    }
                    interruption = Some(signal);
                    unblocker = has_rocprofv3.then(|| Unblocker::new(signal, reached_group));
                }
                status = child.wait() => break status?,
                () = sleep(UNBLOCK_INTERVAL), if unblocker.is_some() => {
                    if let Some(unblocker) = &mut unblocker {
                        unblocker.unblock(pid);
                    }
                }
            }
        };
        // A signal to the group may end the program before rocpmc has noticed its own.
        if bystander.was_signalled().await {
            interruption = timeout(SIGNAL_SPREAD, self.next()).await.ok().or(interruption);
        }
        let status = status.signal().map(|signal| SIGNAL_STATUS + signal).or(status.code()).unwrap_or(SIGNAL_STATUS);
        Ok(Exit { status: status as u8, interruption })
    }
}

/// An idle process in rocpmc's process group. A signal does not say whom else it was sent to, but one that ends the
/// bystander went to the whole group, as Ctrl-C does, and so the program has it already.
struct Bystander(Option<Child>);

impl Bystander {
    fn start() -> Self {
        Self(Command::new("cat").stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null()).spawn().ok())
    }

    async fn was_signalled(self) -> bool {
        // Waiting closes the input, which ends `cat` unless a signal has.
        let Some(mut process) = self.0 else { return false };
        process.wait().await.is_ok_and(|status| status.signal().is_some())
    }
}
