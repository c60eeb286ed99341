//! Ends rocprofv3's wait for the children of a signalled program.
//!
//! A program with no handler of its own gets rocprofv3's, which waits for every child before it writes its database and
//! lets the program die. That handler runs once, so a process that lives on and no longer catches the signal is in it.

use std::collections::HashSet;
use std::fs;

use rustix::process::{Pid, Signal, getpgid, getpgrp, kill_process};

pub struct Unblocker {
    signal: Signal,
    /// The sender signalled rocpmc's whole process group.
    reached_group: bool,
    /// A second signal would end these before they have written their own databases.
    signalled: HashSet<Pid>,
}

impl Unblocker {
    pub fn new(signal: Signal, reached_group: bool) -> Self {
        Self { signal, reached_group, signalled: HashSet::new() }
    }

    /// Ends the children of `process`, which has had the signal, if rocprofv3 is waiting for them there.
    pub fn unblock(&mut self, process: Pid) {
        if self.is_in_mask(process, "SigCgt:") || self.is_in_mask(process, "SigIgn:") {
            return;
        }
        let children = fs::read_to_string(format!("/proc/{process}/task/{process}/children")).unwrap_or_default();
        for child in children.split_whitespace().filter_map(|id| Pid::from_raw(id.parse().ok()?)) {
            let had_it_from_sender = self.reached_group && getpgid(Some(child)) == Ok(getpgrp());
            if self.is_in_mask(child, "SigIgn:") {
                // Such a child, as Python's resource tracker is, waits in turn for its parent to end.
                kill_process(child, Signal::KILL).ok();
            } else if !had_it_from_sender && self.signalled.insert(child) {
                kill_process(child, self.signal).ok();
            } else {
                self.unblock(child);
            }
        }
    }

    fn is_in_mask(&self, process: Pid, heading: &str) -> bool {
        let status = fs::read_to_string(format!("/proc/{process}/status")).unwrap_or_default();
        let mask = status.lines().find_map(|line| u128::from_str_radix(line.strip_prefix(heading)?.trim(), 16).ok());
        mask.is_some_and(|mask| mask & (1 << (self.signal.as_raw() - 1)) != 0)
    }
}
