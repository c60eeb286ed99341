//! The worker's side: answers questions until its parent hangs up.

use std::io::{self, BufRead, BufReader, Write};
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};

use rocpmc_sys::{AgentId, Sdk};
use rustix::process::{self, DumpableBehavior, Resource, Rlimit, Signal};
use serde::Serialize;

use super::counting::Counting;
use super::{Confirm, Request, Survey, TakeTurns, survey};
use crate::device::Usage;

#[derive(Debug, thiserror::Error)]
pub(super) enum Refusal {
    #[error("{0}")]
    Sdk(#[from] rocpmc_sys::Error),
    #[error("GPU {0} has gone or changed; restart rocpmc after changing partitions")]
    NoSuchGpu(u32),
    #[error("rocprofiler-sdk does not know {0}; restart rocpmc after upgrading ROCm")]
    NoSuchCounter(String),
    #[error("rocprofiler-sdk gave no records for {0}, or ones that make no sense")]
    BadRecords(String),
    #[error("the HSA runtime (libhsa-runtime64.so.1) is not beside {}; install it", .0.display())]
    NoRuntime(PathBuf),
    #[error("counting has not been opened")]
    NotOpen,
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
    let mut counting = None;
    for line in BufReader::new(&socket).lines() {
        let request: Request = serde_json::from_str(&line?)?;
        let answer = match &sdk {
            Ok(sdk) => answer(sdk, library, &mut counting, request),
            Err(error) => encode(Err::<(), _>(error)),
        };
        (&socket).write_all(&answer?)?;
    }
    Ok(())
}

fn answer<'sdk>(
    sdk: &'sdk Sdk,
    library: &Path,
    counting: &mut Option<Counting<'sdk>>,
    request: Request,
) -> io::Result<Vec<u8>> {
    let on = |gpu: u32| -> Result<AgentId, Refusal> {
        sdk.gpus()?.iter().find(|found| found.gpu_index == gpu).map(|found| found.id).ok_or(Refusal::NoSuchGpu(gpu))
    };
    match request {
        Request::ListGpus(_) => encode(sdk.gpus().map(|gpus| gpus.iter().map(survey::describe).collect::<Vec<_>>())),
        Request::GetVersion(_) => encode(Ok::<_, Refusal>(sdk.version().to_string())),
        Request::Survey(Survey { gpu }) => encode(on(gpu).and_then(|agent| Ok(survey::survey(sdk, agent)?))),
        Request::Confirm(Confirm { gpu, passes }) => {
            encode(on(gpu).and_then(|agent| Ok(survey::confirm(sdk, agent, &passes)?)))
        }
        Request::Open(request) => {
            encode(Counting::open(sdk, library, &request).map(|opened| counting.insert(opened).handles()))
        }
        Request::TakeTurns(TakeTurns(turns)) => {
            encode(counting.as_mut().ok_or(Refusal::NotOpen).and_then(|counting| {
                turns.into_iter().map(|(gpu, next)| counting.turn(gpu, next)).collect::<Result<Vec<_>, _>>()
            }))
        }
        Request::GetUsage(_) => encode(Ok::<_, Refusal>(Usage::of_this_process())),
    }
}

fn encode(answer: Result<impl Serialize, impl ToString>) -> io::Result<Vec<u8>> {
    let mut line = serde_json::to_vec(&answer.map_err(|error| error.to_string()))?;
    line.push(b'\n');
    Ok(line)
}
