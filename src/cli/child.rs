//! The command that `stat` and `hold` wrap, and the signals that end a command of ours.

use std::ffi::OsString;
use std::io::{self, ErrorKind};
use std::os::unix::process::ExitStatusExt;
use std::process::{Command, ExitCode, ExitStatus};

use rustix::process::{Pid, Signal, kill_process};
use tokio::signal::unix::{SignalKind, signal};

use super::failure::Failure;
use super::output;

#[derive(clap::Args)]
pub struct ChildArgs {
    /// The command, with its arguments. No shell reads them
    #[arg(last = true, required = true, value_name = "CMD")]
    pub words: Vec<OsString>,
}

impl ChildArgs {
    pub fn command(&self) -> Command {
        let mut command = Command::new(&self.words[0]);
        command.args(&self.words[1..]);
        command
    }

    /// Says why it did not start, and returns the status that a shell would.
    pub fn not_started(&self, error: &io::Error) -> ExitCode {
        output::tell(format_args!("error: cannot run {}: {error}", self.words[0].to_string_lossy()));
        ExitCode::from(if error.kind() == ErrorKind::NotFound { 127 } else { 126 })
    }
}

/// Runs `command` to its end. The terminal sends Ctrl-C to it as well, and SIGTERM is passed on.
pub async fn run(command: Command) -> io::Result<ExitStatus> {
    let (_interrupt, mut terminate) = (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?);
    let mut child = tokio::process::Command::from(command).spawn()?;
    loop {
        tokio::select! {
            status = child.wait() => return status,
            _ = terminate.recv() => child.id().and_then(|id| Pid::from_raw(id as i32)).into_iter().try_for_each(|pid| kill_process(pid, Signal::TERM))?,
        }
    }
}

pub fn exit_code(status: ExitStatus) -> ExitCode {
    ExitCode::from(status.code().or(status.signal().map(|signal| 128 + signal)).unwrap_or(1) as u8)
}

/// Ready at SIGINT or SIGTERM, which from now on do not end this process by themselves.
pub fn stop_request() -> Result<impl Future<Output = ()>, Failure> {
    let listen = |kind| signal(kind).map_err(Failure::environment);
    let (mut interrupt, mut terminate) = (listen(SignalKind::interrupt())?, listen(SignalKind::terminate())?);
    Ok(async move {
        tokio::select! {
            _ = interrupt.recv() => {}
            _ = terminate.recv() => {}
        }
    })
}
