//! Lets Ctrl-C end rocpmc only between two renames, so that no temporary name is left on disk.

use std::sync::Once;

use rocpmc_core::files;
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};
use signal_hook::iterator::Signals;
use signal_hook::low_level::emulate_default_handler;

/// Call this before writing a file. A signal that the command catches or ignores stays as it is.
pub fn wait_for_writers() {
    static STARTED: Once = Once::new();
    STARTED.call_once(|| {
        let status = std::fs::read_to_string("/proc/self/status").unwrap_or_default();
        let mask = |key: &str| {
            let digits = status.lines().find_map(|line| line.strip_prefix(key));
            digits.and_then(|digits| u64::from_str_radix(digits.trim(), 16).ok()).unwrap_or(u64::MAX)
        };
        let handled = mask("SigCgt:") | mask("SigIgn:");
        let fatal = [SIGHUP, SIGINT, SIGTERM].into_iter().filter(|signal| handled & (1 << (signal - 1)) == 0);
        let Ok(mut signals) = Signals::new(fatal) else { return };
        std::thread::spawn(move || {
            for signal in signals.forever() {
                let _paused = files::pause_writers();
                emulate_default_handler(signal).ok();
            }
        });
    });
}
