//! The parent's side: starts a worker, asks it questions under a deadline, and explains its death.

use std::collections::VecDeque;
use std::io::{self, BufRead, BufReader, ErrorKind, Read, Write};
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, ChildStderr, Command, Stdio};
use std::sync::mpsc::{self, Receiver};
use std::thread;
use std::time::{Duration, Instant};

use super::{Question, Request};

/// How long a killed worker may take to die. One that is stuck in the driver is left to a thread.
const DEATH_TIMEOUT: Duration = Duration::from_secs(5);
const KEPT_LOG_LINES: usize = 40;
const MAX_LOG_LINE: u64 = 1024;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Failure {
    #[error("cannot start the process that loads rocprofiler-sdk: {0}")]
    Spawn(String),
    #[error("rocprofiler-sdk crashed while {activity} ({status}){last_words}")]
    Crashed { activity: &'static str, status: String, last_words: String },
    #[error(
        "rocprofiler-sdk hung for {timeout:?} while {activity}, and was ended; see whether `dmesg` reports a GPU \
         fault, or raise --sdk-timeout"
    )]
    Hung { activity: &'static str, timeout: Duration },
    /// The worker lives on.
    #[error("{0}")]
    Refused(String),
}

/// Killed on drop, and when the thread that started it ends.
pub struct Worker {
    child: Option<Child>,
    socket: BufReader<UnixStream>,
    /// The last lines of its standard error, once that closes.
    log: Receiver<VecDeque<String>>,
    timeout: Duration,
}

impl Worker {
    pub fn spawn(
        program: &Path,
        library: &Path,
        environment: &[(&str, &str)],
        timeout: Duration,
    ) -> Result<Self, Failure> {
        let spawn = || {
            let (ours, theirs) = UnixStream::pair()?;
            ours.set_read_timeout(Some(timeout))?;
            ours.set_write_timeout(Some(timeout))?;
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
            // Its own group, so that Ctrl-C reaches only the parent, which decides.
            let mut child = command.envs(environment.iter().copied()).process_group(0).spawn()?;
            let (sender, log) = mpsc::channel();
            let stderr = child.stderr.take().expect("standard error is piped");
            let worker = Self { child: Some(child), socket: BufReader::new(ours), log, timeout };
            thread::Builder::new().name("worker-log".into()).spawn(move || sender.send(follow(stderr)))?;
            Ok(worker)
        };
        spawn().map_err(|error: io::Error| Failure::Spawn(error.to_string()))
    }

    pub fn ask<Q: Question>(&mut self, question: Q) -> Result<Q::Answer, Failure> {
        match self.exchange::<Result<Q::Answer, String>>(&question.into()) {
            Ok(answer) => answer.map_err(Failure::Refused),
            Err(error) if matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::TimedOut) => {
                self.end();
                Err(Failure::Hung { activity: Q::ACTIVITY, timeout: self.timeout })
            }
            Err(_) => {
                let status = self.end().unwrap_or_else(|| "it has not ended yet".into());
                let log = self.log.recv_timeout(Duration::from_secs(1)).unwrap_or_default();
                Err(Failure::Crashed { activity: Q::ACTIVITY, status, last_words: last_words(&log) })
            }
        }
    }

    fn exchange<A: serde::de::DeserializeOwned>(&mut self, request: &Request) -> io::Result<A> {
        let mut line = serde_json::to_vec(request)?;
        line.push(b'\n');
        self.socket.get_mut().write_all(&line)?;
        line.clear();
        self.socket.read_until(b'\n', &mut line)?;
        Ok(serde_json::from_slice(&line)?)
    }

    /// Kills the worker and says how it ended, or `None` if it would not.
    fn end(&mut self) -> Option<String> {
        let mut child = self.child.take()?;
        // It fails only if the worker is dead already.
        child.kill().ok();
        let deadline = Instant::now() + DEATH_TIMEOUT;
        while Instant::now() < deadline {
            if let Some(status) = child.try_wait().ok()? {
                return Some(status.to_string());
            }
            thread::sleep(Duration::from_millis(1));
        }
        thread::spawn(move || child.wait());
        None
    }
}

impl Drop for Worker {
    fn drop(&mut self) {
        self.end();
    }
}

fn follow(stderr: ChildStderr) -> VecDeque<String> {
    let (mut stderr, mut lines, mut bytes) = (BufReader::new(stderr), VecDeque::new(), Vec::new());
    while stderr.by_ref().take(MAX_LOG_LINE).read_until(b'\n', &mut bytes).is_ok_and(|length| length > 0) {
        let line = String::from_utf8_lossy(&bytes).trim().to_owned();
        tracing::debug!(target: "rocprofiler_sdk", "{line}");
        if lines.len() == KEPT_LOG_LINES {
            lines.pop_front();
        }
        lines.push_back(line);
        bytes.clear();
    }
    lines
}

/// The reason for an abort comes just before the stack trace, whose lines start with `@` or `***`.
fn last_words(log: &VecDeque<String>) -> String {
    let reason = log.iter().rfind(|line| !line.is_empty() && !line.starts_with(['@', '*']) && !line.starts_with("PC:"));
    reason.map(|line| format!("; it said: {line}")).unwrap_or_default()
}
