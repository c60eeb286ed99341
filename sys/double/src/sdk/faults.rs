//! Strikes the calls that the scenario names.

use std::collections::HashMap;
use std::sync::Mutex;
use std::thread;

use super::log::{self, fatal};
use super::status::Status;
use crate::Fault;
use crate::scenario::InjectedFault;

pub(super) struct Faults {
    injected: Vec<InjectedFault>,
    calls_so_far: Mutex<HashMap<&'static str, u64>>,
}

impl Faults {
    pub fn new(injected: Vec<InjectedFault>) -> Self {
        Self { injected, calls_so_far: Mutex::default() }
    }

    /// Counts a call, and returns `Ok` if it may go ahead.
    pub fn enter(&self, call: &'static str) -> Result<(), Status> {
        let nth = *self.calls_so_far.lock().unwrap().entry(call).and_modify(|count| *count += 1).or_insert(1);
        let due = self.injected.iter().find(|fault| fault.call == call && fault.nth.is_none_or(|due| due == nth));
        match due.map(|injected| injected.fault) {
            None => Ok(()),
            Some(Fault::Status(status)) => Err(status),
            Some(Fault::Abort) => fatal!("injected abort in {call}"),
            Some(Fault::Hang) => {
                log::write('I', format_args!("injected hang in {call}"));
                loop {
                    thread::park();
                }
            }
        }
    }
}
