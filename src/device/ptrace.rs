//! CAP_SYS_PTRACE, which opens other users' memory maps on the kernels where CAP_PERFMON does not.

use std::{io, thread};

use rustix::thread::{CapabilitySet, capabilities, set_capabilities};

use super::profilers;

/// Whether a process that has CAP_PERFMON and nothing more, as far as this one has it, sees every profiler.
pub fn is_needless() -> bool {
    // Capabilities belong to a thread, so the trial leaves the others as they are.
    let trial = || {
        let mut sets = capabilities(None)?;
        sets.effective &= CapabilitySet::PERFMON;
        set_capabilities(None, sets).map(|()| profilers::can_see_all())
    };
    thread::spawn(trial).join().is_ok_and(|sees_all| sees_all == Ok(true))
}

/// Gives up the capability for good, for this thread and for the threads and processes that it starts from now on.
pub fn give_up() -> io::Result<()> {
    let mut sets = capabilities(None)?;
    if !sets.permitted.contains(CapabilitySet::SYS_PTRACE) {
        return Ok(());
    }
    for set in [&mut sets.effective, &mut sets.permitted, &mut sets.inheritable] {
        set.remove(CapabilitySet::SYS_PTRACE);
    }
    Ok(set_capabilities(None, sets)?)
}
