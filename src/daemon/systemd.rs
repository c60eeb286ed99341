//! The daemon's side of systemd's protocols: socket activation, readiness, the watchdog and the journal.
//! Each does nothing outside systemd.

use std::io;
use std::os::unix::net::UnixListener;

use sd_notify::NotifyState;
use tracing_subscriber::EnvFilter;
use tracing_subscriber::prelude::*;

/// Edits the environment, so it must be called before any thread starts.
pub fn activated_sockets() -> io::Result<Vec<UnixListener>> {
    let mut passed = listenfd::ListenFd::from_env();
    (0..passed.len()).filter_map(|position| passed.take_unix_listener(position).transpose()).collect()
}

/// Logs to the journal if standard error leads there, and else to standard error. `ROCPMC_LOG` sets the levels.
pub fn init_logging(default_level: &str) {
    let filter = EnvFilter::try_from_env("ROCPMC_LOG").unwrap_or_else(|_| EnvFilter::new(default_level));
    let stderr_id = rustix::fs::fstat(io::stderr()).map(|stat| format!("{}:{}", stat.st_dev, stat.st_ino));
    let to_journal = std::env::var("JOURNAL_STREAM").is_ok_and(|stream| Ok(stream) == stderr_id);
    let journal = to_journal.then(tracing_journald::layer).and_then(Result::ok);
    let colour = io::IsTerminal::is_terminal(&io::stderr());
    let stderr = journal.is_none().then(|| tracing_subscriber::fmt::layer().with_writer(io::stderr).with_ansi(colour));
    tracing_subscriber::registry().with(filter).with(journal).with(stderr).init();
}

pub(super) fn notify(states: &[NotifyState]) {
    if let Err(error) = sd_notify::notify(states) {
        tracing::warn!(%error, "cannot notify systemd");
    }
}

/// Runs for as long as the runtime makes progress, which is what it attests.
pub(super) async fn feed_watchdog() {
    let Some(timeout) = sd_notify::watchdog_enabled() else { return };
    let mut ticks = tokio::time::interval(timeout / 2);
    loop {
        ticks.tick().await;
        notify(&[NotifyState::Watchdog]);
    }
}
