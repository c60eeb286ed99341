//! The worker's standard error: the only place where the SDK says why it aborts, or that it has no device lock.

use std::collections::{BTreeSet, VecDeque};
use std::io::{ErrorKind, Read};
use std::process::ChildStderr;

const KEPT_LINES: usize = 40;
const MAX_LINE_BYTES: usize = 1024;
/// As much as a pipe holds. Reading no more at a time keeps a flood from outlasting a deadline.
const READ_BYTES: u64 = 64 << 10;

pub struct Log {
    /// Does not block. `None` once it has closed.
    pub pipe: Option<ChildStderr>,
    unfinished: Vec<u8>,
    lines: VecDeque<String>,
    /// The agent handle in each lock warning, if it has one.
    pub lock_warnings: BTreeSet<Option<u64>>,
}

impl Log {
    pub fn new(pipe: Option<ChildStderr>) -> Self {
        Self { pipe, unfinished: Vec::new(), lines: VecDeque::new(), lock_warnings: BTreeSet::new() }
    }

    /// Takes in what has been written so far.
    pub fn drain(&mut self) {
        let Some(pipe) = &mut self.pipe else { return };
        match pipe.take(READ_BYTES).read_to_end(&mut self.unfinished) {
            Ok(length) if length as u64 == READ_BYTES => {}
            Err(error) if error.kind() == ErrorKind::WouldBlock => {}
            _ => self.pipe = None,
        }
        for line in std::mem::take(&mut self.unfinished).split_inclusive(|byte| *byte == b'\n') {
            if line.ends_with(b"\n") || line.len() > MAX_LINE_BYTES || self.pipe.is_none() {
                self.add(String::from_utf8_lossy(&line[..line.len().min(MAX_LINE_BYTES)]).trim());
            } else {
                self.unfinished = line.into();
            }
        }
    }

    fn add(&mut self, line: &str) {
        tracing::debug!(target: "rocprofiler_sdk", "{line}");
        if rocpmc_sys::is_lock_warning(line) {
            self.lock_warnings.insert(rocpmc_sys::lock_warning_agent(line).map(|agent| agent.0));
        }
        if self.lines.len() == KEPT_LINES {
            self.lines.pop_front();
        }
        self.lines.push_back(line.into());
    }

    /// The reason for an abort comes just before the stack trace, whose lines start with `@`, `*` or `PC:`.
    pub fn last_words(&self) -> Option<&String> {
        self.lines.iter().rfind(|line| !line.is_empty() && !line.starts_with(['@', '*']) && !line.starts_with("PC:"))
    }
}
