//! The parent's side: starts a worker, asks it questions under a deadline, and explains its death.

use std::io::{self, ErrorKind, Write};
use std::net::Shutdown;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, Command, ExitStatus, Stdio};
use std::thread;
use std::time::{Duration, Instant};

use rustix::buffer::spare_capacity;
use rustix::event::{PollFd, PollFlags, poll};

use super::failure::{Failure, INTERRUPT_AFTER, Interrupter};
use super::log::Log;
use super::{Question, Request, frame, unframe};

/// How long a worker may take to stop its counters and leave, before it is killed.
const EXIT_TIMEOUT: Duration = Duration::from_millis(500);
/// How long a killed worker may take to die. One that is stuck in the driver takes longer.
const DEATH_TIMEOUT: Duration = Duration::from_secs(5);

const READ_BYTES: usize = 64 << 10;

/// Killed on drop, and when the thread that started it ends.
pub struct Worker {
    /// `None` only during drop.
    child: Option<Child>,
    socket: UnixStream,
    log: Log,
    timeout: Duration,
    received: Vec<u8>,
    is_killed: bool,
    interrupter: Interrupter,
}

impl Worker {
    pub fn spawn(
        program: &Path,
        library: &Path,
        environment: &[(&str, &str)],
        timeout: Duration,
    ) -> Result<Self, Failure> {
        let spawn = || {
            let (socket, theirs) = UnixStream::pair()?;
            socket.set_write_timeout(Some(timeout))?;
            let mut command = Command::new(program);
            command
                .arg0("rocpmc")
                .arg("worker")
                .arg(library)
                .stdin(OwnedFd::from(theirs))
                .stdout(Stdio::null())
                .stderr(Stdio::piped());
            for name in rocpmc_sys::UNSAFE_ENVIRONMENT.iter().chain(&["NOTIFY_SOCKET"]) {
                command.env_remove(name);
            }
            // The worker has its own group, so that Ctrl-C reaches only the parent, which decides.
            let mut child = command.envs(environment.iter().copied()).process_group(0).spawn()?;
            let worker = Self {
                log: Log::new(child.stderr.take()),
                child: Some(child),
                socket,
                timeout,
                received: Vec::new(),
                is_killed: false,
                interrupter: Interrupter::default(),
            };
            worker.log.pipe.iter().try_for_each(|pipe| rustix::io::ioctl_fionbio(pipe, true))?;
            Ok(worker)
        };
        spawn().map_err(|error: io::Error| Failure::Spawn(error.to_string()))
    }

    pub fn pid(&self) -> Option<u32> {
        self.child.as_ref().map(Child::id)
    }

    pub fn set_interrupter(&mut self, interrupter: Interrupter) {
        self.interrupter = interrupter;
    }

    pub fn shorten_timeout(&mut self, timeout: Duration) {
        self.timeout = self.timeout.min(timeout);
    }

    /// The agent handle in each warning of a refused device lock, as of the last answer.
    pub fn lock_warnings(&self) -> impl Iterator<Item = Option<u64>> {
        self.log.lock_warnings.iter().copied()
    }

    pub fn ask<Q: Question>(&mut self, question: Q) -> Result<Q::Answer, Failure> {
        match self.exchange::<Result<Q::Answer, String>>(&question.into()) {
            Ok(answer) => answer.map_err(Failure::Refused),
            Err(error) if matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::TimedOut) => {
                self.kill();
                Err(Failure::Hung { activity: Q::ACTIVITY, timeout: self.timeout })
            }
            Err(error) if error.kind() == ErrorKind::Interrupted => {
                self.kill();
                Err(Failure::Interrupted)
            }
            Err(_) => {
                let status = self.kill().map_or_else(|| "it has not ended yet".into(), |status| status.to_string());
                self.log.drain();
                let mut crash_message = self.log.crash_message.text();
                if !crash_message.is_empty() {
                    crash_message.insert_str(0, "; it said: ");
                }
                Err(Failure::Crashed { activity: Q::ACTIVITY, status, crash_message })
            }
        }
    }

    fn exchange<A: serde::de::DeserializeOwned>(&mut self, request: &Request) -> io::Result<A> {
        let began = Instant::now();
        let deadline = began + self.timeout;
        self.socket.write_all(&frame(request)?)?;
        self.received.clear();
        loop {
            let (has_answer, has_log) = self.wait(deadline)?;
            // What the SDK wrote before it answered is in the pipe by now, so no warning arrives late.
            if has_log || has_answer {
                self.log.drain();
            }
            if has_answer {
                self.received.reserve(READ_BYTES);
                if rustix::io::retry_on_intr(|| rustix::io::read(&self.socket, spare_capacity(&mut self.received)))?
                    == 0
                {
                    return Err(ErrorKind::UnexpectedEof.into());
                }
            }
            if let Some(answer) = unframe(&self.received) {
                return answer;
            }
            if !has_answer && self.interrupter.is_overdue(began) {
                return Err(ErrorKind::Interrupted.into());
            }
        }
    }

    /// Whether the socket and the log can be read.
    fn wait(&self, deadline: Instant) -> io::Result<(bool, bool)> {
        let left = deadline.checked_duration_since(Instant::now()).ok_or(ErrorKind::TimedOut)?;
        let sources = [self.socket.as_fd()].into_iter().chain(self.log.pipe.as_ref().map(AsFd::as_fd));
        let mut sources: Vec<PollFd> = sources.map(|source| PollFd::from_borrowed_fd(source, PollFlags::IN)).collect();
        let timeout = left.min(INTERRUPT_AFTER).try_into().ok();
        rustix::io::retry_on_intr(|| poll(&mut sources, timeout.as_ref()))?;
        let is_ready = |position: usize| sources.get(position).is_some_and(|source| !source.revents().is_empty());
        Ok((is_ready(0), is_ready(1)))
    }

    /// Lets the worker stop its counters, and sees it dead. False if it is stuck.
    pub fn end(&mut self) -> bool {
        self.socket.shutdown(Shutdown::Both).ok();
        self.await_death(if self.is_killed { Duration::ZERO } else { EXIT_TIMEOUT }).or_else(|| self.kill()).is_some()
    }

    /// Kills the worker. Only the first call waits for its death.
    fn kill(&mut self) -> Option<ExitStatus> {
        self.child.as_mut()?.kill().ok();
        let timeout = if std::mem::replace(&mut self.is_killed, true) { Duration::ZERO } else { DEATH_TIMEOUT };
        self.await_death(timeout)
    }

    fn await_death(&mut self, timeout: Duration) -> Option<ExitStatus> {
        let began = Instant::now();
        loop {
            // Only the wait for a clean exit can be cut short, since the locks are not free before the worker is dead.
            let is_interrupted = !self.is_killed && self.interrupter.is_overdue(began);
            match self.child.as_mut()?.try_wait().ok()? {
                None if began.elapsed() < timeout && !is_interrupted => thread::sleep(Duration::from_millis(1)),
                status => return status,
            }
        }
    }
}

impl Drop for Worker {
    fn drop(&mut self) {
        if self.kill().is_none()
            && let Some(mut stuck) = self.child.take()
        {
            thread::spawn(move || stuck.wait());
        }
    }
}
