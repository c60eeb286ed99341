//! The worker's standard error: the only place where the SDK says why it aborts, or that it has no device lock.

use std::collections::BTreeSet;
use std::io::{ErrorKind, Read};
use std::process::ChildStderr;

const MAX_CAUSE_LINES: usize = 4;
const MAX_LINE_BYTES: usize = 1024;
/// As much as a pipe holds. Reading no more at a time keeps a flood from outlasting a deadline.
const READ_BYTES: u64 = 64 << 10;

pub struct Log {
    /// A pipe that does not block, or `None` once it has closed.
    pub pipe: Option<ChildStderr>,
    unfinished: Vec<u8>,
    pub crash_message: CrashMessage,
    /// The agent handle in each lock warning, if it has one.
    pub lock_warnings: BTreeSet<Option<u64>>,
}

impl Log {
    pub fn new(pipe: Option<ChildStderr>) -> Self {
        Self { pipe, unfinished: Vec::new(), crash_message: CrashMessage::default(), lock_warnings: BTreeSet::new() }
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
        self.crash_message.add(line);
    }
}

/// Picks from the log what best explains the worker's death.
#[derive(Default)]
pub struct CrashMessage {
    lines: Vec<String>,
    state: State,
}

#[derive(Clone, Copy, Default, PartialEq)]
enum State {
    /// Nothing fatal was announced, so the latest line is the best guess.
    #[default]
    Running,
    /// A fatal message has begun, and may go on for a few lines.
    InCause,
    /// What follows the cause is a stack trace, or advice on getting one.
    AfterCause,
}

impl CrashMessage {
    fn add(&mut self, line: &str) {
        if line.is_empty() {
            return;
        }
        match self.state {
            State::Running if !is_about_the_stack(line) => {
                self.lines = vec![line.into()];
                if announces_death(line) {
                    self.state = State::InCause;
                }
            }
            State::InCause if is_about_the_stack(line) || self.lines.len() == MAX_CAUSE_LINES => {
                self.state = State::AfterCause;
            }
            State::InCause => self.lines.push(line.into()),
            State::Running | State::AfterCause => {}
        }
    }

    /// Empty if the worker said nothing.
    pub fn text(&self) -> String {
        self.lines.join(" ")
    }
}

/// The first line of a Rust panic, of an uncaught C++ exception, or of a fatal entry in the SDK's log.
fn announces_death(line: &str) -> bool {
    let is_fatal_entry = matches!(line.as_bytes(), [b'F', b'0'..=b'9', ..]);
    is_fatal_entry || line.contains(" panicked at ") || line.starts_with("terminate called")
}

fn is_about_the_stack(line: &str) -> bool {
    ["@", "*", "PC:", "stack backtrace:", "note: "].iter().any(|start| line.starts_with(start))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn crash_message(log: &str) -> String {
        let mut words = CrashMessage::default();
        for line in log.lines() {
            words.add(line.trim());
        }
        words.text()
    }

    #[test]
    fn a_panic_keeps_its_place_and_its_message() {
        let panic = "a warning\n\nthread 'main' (7) panicked at clock.rs:1:2:\nno clock\n";
        let long_trace = format!("stack backtrace:\n{}", "   0: frame\n      at file.rs\n".repeat(100));
        for ending in ["note: run with `RUST_BACKTRACE=1` for more", &long_trace] {
            assert_eq!(
                crash_message(&format!("{panic}{ending}")),
                "thread 'main' (7) panicked at clock.rs:1:2: no clock"
            );
        }
    }

    #[test]
    fn a_fatal_message_keeps_all_its_lines() {
        let log = "W0101 harmless\nF0101 a.cpp:1] No file.\n  Looked in /a\n*** Stack ***\n  @ 0x1 f\nAborted";
        assert_eq!(crash_message(log), "F0101 a.cpp:1] No file. Looked in /a");
        assert_eq!(crash_message("terminate called: X\n  what():  bad"), "terminate called: X what():  bad");
    }

    #[test]
    fn any_other_death_keeps_the_line_before_the_stack() {
        assert_eq!(crash_message("first\nsecond\n*** SIGSEGV ***\nPC: @ 0x1\n  @ 0x2"), "second");
        assert_eq!(crash_message(""), "");
    }
}
