//! The SDK's warning that it did not get a GPU's device lock.
//!
//! That line on stderr is the only sign: every call still succeeds, and shader counters read zero or low. A
//! driver that has no lock at all draws no warning, which is what `driver_lock` is for.

use crate::AgentId;

/// Whether a line of the SDK's stderr says that a device lock was refused.
///
/// Do not trust the cause that it gives: SDK 1.0.0 blames permissions even when another profiler has the lock.
pub fn is_lock_warning(stderr_line: &str) -> bool {
    // Common to the four wordings, and absent from the warning about a failed unlock.
    stderr_line.contains("PMC Counters may be inaccurate")
}

/// The agent that a lock warning names, by its handle in the process that wrote it.
pub fn lock_warning_agent(stderr_line: &str) -> Option<AgentId> {
    let (_, from_handle) = stderr_line.split_once("evice ").filter(|_| is_lock_warning(stderr_line))?;
    from_handle.split([' ', '.']).next()?.parse().ok().map(AgentId)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_agent_is_found_wherever_a_wording_puts_it() {
        for cause in ["Device 4711 is taken", "No lock for device 4711", "No lock for device 4711 (error: 5)"] {
            let line = format!("W20260101 10:00:00.000001 93 ioctl.cpp:81] {cause}. PMC Counters may be inaccurate.");
            assert_eq!(lock_warning_agent(&line), Some(AgentId(4711)), "{line}");
        }
    }

    #[test]
    fn another_warning_about_a_device_is_not_a_lock_warning() {
        let line = "W20260101 10:00:00.000001 93 ioctl.cpp:150] No unlock for device 4711 (error: 5).";
        assert_eq!((is_lock_warning(line), lock_warning_agent(line)), (false, None));
    }
}
