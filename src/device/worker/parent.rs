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

use super::failure::Failure;
use super::log::Log;
use super::{Question, frame, unframe};

/// How long a worker may take to stop its counters and leave, before it is killed.
const EXIT_TIMEOUT: Duration = Duration::from_millis(200);
/// How long a killed worker may take to die. One that is stuck in the driver takes longer.
pub const DEATH_TIMEOUT: Duration = Duration::from_secs(5);
const DEATH_POLL: Duration = Duration::from_millis(1);

const READ_BYTES: usize = 64 << 10;

/// Killed on drop, and when the thread that started it ends.
pub struct Worker {
    /// `None` only during drop.
    child: Option<Child>,
    socket: UnixStream,
    log: Log,
    timeout: Duration,
    received: Vec<u8>,
    /// When the question that is still unanswered was sent.
    asked: Option<Instant>,
    /// When the worker hung up, as it does by dying.
    lost: Option<Instant>,
    /// When the worker was told to end.
    dismissed: Option<Instant>,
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
                asked: None,
                lost: None,
                dismissed: None,
            };
            worker.log.pipe.iter().try_for_each(|pipe| rustix::io::ioctl_fionbio(pipe, true))?;
            Ok(worker)
        };
        spawn().map_err(|error: io::Error| Failure::Spawn(error.to_string()))
    }

    pub fn pid(&self) -> Option<u32> {
        self.child.as_ref().map(Child::id)
    }

    pub fn shorten_timeout(&mut self, timeout: Duration) {
        self.timeout = self.timeout.min(timeout);
    }

    /// The agent handle in each warning of a refused device lock, as of the last answer.
    pub fn lock_warnings(&self) -> impl Iterator<Item = Option<u64>> {
        self.log.lock_warnings.iter().copied()
    }

    /// Waits for the answer.
    pub fn ask<Q: Question>(&mut self, question: Q) -> Result<Q::Answer, Failure> {
        self.send(question);
        loop {
            match self.answer::<Q>(self.timeout)? {
                Some(answer) => return Ok(answer),
                None => thread::sleep(DEATH_POLL),
            }
        }
    }

    pub fn owes_answer(&self) -> bool {
        self.asked.is_some()
    }

    /// Asks without waiting. Any failure shows in [`Self::answer`].
    pub fn send(&mut self, question: impl Question) {
        self.asked = Some(Instant::now());
        self.received.clear();
        if frame(&question.into()).and_then(|frame| self.socket.write_all(&frame)).is_err() {
            self.lost = self.asked;
        }
    }

    /// The answer to the question that was sent, or `None` if it does not come within `patience`.
    pub fn answer<Q: Question>(&mut self, patience: Duration) -> Result<Option<Q::Answer>, Failure> {
        let deadline = self.asked.unwrap_or_else(Instant::now) + self.timeout;
        if self.lost.is_none() {
            match self.receive::<Result<Q::Answer, String>>(deadline.min(Instant::now() + patience)) {
                Ok(Some(answer)) => {
                    self.asked = None;
                    return answer.map(Some).map_err(Failure::Refused);
                }
                Ok(None) if Instant::now() < deadline => return Ok(None),
                Ok(None) => {
                    self.kill();
                    return Err(Failure::Hung { activity: Q::ACTIVITY, timeout: self.timeout });
                }
                Err(_) => self.lost = Some(Instant::now()),
            }
        }
        self.kill();
        let status = match self.exit_status() {
            Some(status) => status.to_string(),
            None if self.lost.is_some_and(|lost| lost.elapsed() < DEATH_TIMEOUT) => return Ok(None),
            None => "it has not ended yet".into(),
        };
        self.log.drain();
        let mut crash_message = self.log.crash_message.text();
        if !crash_message.is_empty() {
            crash_message.insert_str(0, "; it said: ");
        }
        Err(Failure::Crashed { activity: Q::ACTIVITY, status, crash_message })
    }

    fn receive<A: serde::de::DeserializeOwned>(&mut self, until: Instant) -> io::Result<Option<A>> {
        loop {
            let (has_answer, has_log) = self.wait(until)?;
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
                return answer.map(Some);
            }
            if !has_answer && Instant::now() >= until {
                return Ok(None);
            }
        }
    }

    /// Whether the socket and the log can be read.
    fn wait(&self, until: Instant) -> io::Result<(bool, bool)> {
        let sources = [self.socket.as_fd()].into_iter().chain(self.log.pipe.as_ref().map(AsFd::as_fd));
        let mut sources: Vec<PollFd> = sources.map(|source| PollFd::from_borrowed_fd(source, PollFlags::IN)).collect();
        let timeout = until.saturating_duration_since(Instant::now()).try_into().ok();
        rustix::io::retry_on_intr(|| poll(&mut sources, timeout.as_ref()))?;
        let is_ready = |position: usize| sources.get(position).is_some_and(|source| !source.revents().is_empty());
        Ok((is_ready(0), is_ready(1)))
    }

    /// Tells the worker to stop its counters and leave, and kills it if it is slow to. The call never waits, and is
    /// repeated until it finds the worker dead.
    pub fn end(&mut self) -> bool {
        self.socket.shutdown(Shutdown::Both).ok();
        if self.dismissed.get_or_insert_with(Instant::now).elapsed() >= EXIT_TIMEOUT {
            self.kill();
        }
        self.exit_status().is_some()
    }

    fn kill(&mut self) {
        if let Some(child) = &mut self.child {
            child.kill().ok();
        }
    }

    fn exit_status(&mut self) -> Option<ExitStatus> {
        self.child.as_mut()?.try_wait().ok()?
    }
}

impl Drop for Worker {
    fn drop(&mut self) {
        if self.dismissed.is_none() {
            self.kill();
        }
        while !self.end() {
            if self.dismissed.is_some_and(|dismissed| dismissed.elapsed() >= DEATH_TIMEOUT)
                && let Some(mut stuck) = self.child.take()
            {
                thread::spawn(move || stuck.wait());
                return;
            }
            thread::sleep(DEATH_POLL);
        }
    }
}
