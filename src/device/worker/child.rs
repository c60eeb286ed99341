//! The worker's side: answers questions until its parent hangs up.

use std::io::{self, BufRead, BufReader, Write};
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::path::Path;

use rocpmc_sys::{AgentId, Sdk};
use rustix::process::{self, DumpableBehavior, Resource, Rlimit, Signal};
use serde::Serialize;

use super::{Confirm, Request, Survey, survey};

#[derive(Debug, thiserror::Error)]
enum Refusal {
    #[error("{0}")]
    Sdk(#[from] rocpmc_sys::Error),
    #[error("GPU {0} has gone; restart rocpmc after changing partitions")]
    NoSuchGpu(u32),
}

/// Must be called before any thread starts, because the SDK edits the environment.
pub fn serve(library: &Path) -> io::Result<()> {
    // A core file of the SDK is large, and a core handler that reads from a pipe ignores the limit.
    process::setrlimit(Resource::Core, Rlimit { current: Some(0), maximum: Some(0) })?;
    process::set_dumpable_behavior(DumpableBehavior::NotDumpable)?;
    process::set_parent_process_death_signal(Some(Signal::KILL))?;
    rustix::thread::set_name(c"rocpmc-worker")?;

    let socket = UnixStream::from(io::stdin().as_fd().try_clone_to_owned()?);
    let sdk = Sdk::open(library);
    for line in BufReader::new(&socket).lines() {
        let request: Request = serde_json::from_str(&line?)?;
        let answer = match &sdk {
            Ok(sdk) => answer(sdk, request),
            Err(error) => encode(Err::<(), _>(error)),
        };
        (&socket).write_all(&answer?)?;
    }
    Ok(())
}

fn answer(sdk: &Sdk, request: Request) -> io::Result<Vec<u8>> {
    let on = |gpu: u32| -> Result<AgentId, Refusal> {
        sdk.gpus()?.iter().find(|found| found.gpu_index == gpu).map(|found| found.id).ok_or(Refusal::NoSuchGpu(gpu))
    };
    match request {
        Request::ListGpus(_) => encode(sdk.gpus().map(|gpus| gpus.iter().map(survey::describe).collect::<Vec<_>>())),
        Request::Survey(Survey { gpu }) => encode(on(gpu).and_then(|agent| Ok(survey::survey(sdk, agent)?))),
        Request::Confirm(Confirm { gpu, passes }) => {
            encode(on(gpu).and_then(|agent| Ok(survey::confirm(sdk, agent, &passes)?)))
        }
    }
}

fn encode(answer: Result<impl Serialize, impl ToString>) -> io::Result<Vec<u8>> {
    let mut line = serde_json::to_vec(&answer.map_err(|error| error.to_string()))?;
    line.push(b'\n');
    Ok(line)
}
