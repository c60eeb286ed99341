//! The worker's side: answers questions until its parent hangs up.

use std::io::{self, Read, Write};
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::path::Path;

use rocpmc_sys::{AgentId, Sdk, Version};
use rustix::process::{self, DumpableBehavior, Resource, Rlimit, Signal};
use serde::Serialize;

use super::counting::Counting;
use super::error::WorkerError;
use super::{Confirm, Request, Survey, TakeTurns, frame, survey, unframe};
use crate::device::{Usage, ptrace, queues};

/// Must be called before any thread starts, because the SDK edits the environment.
pub fn serve(library: &Path) -> io::Result<()> {
    // A core file of the SDK is large, and a core handler that reads from a pipe ignores the limit.
    process::setrlimit(Resource::Core, Rlimit { current: Some(0), maximum: Some(0) })?;
    process::set_dumpable_behavior(DumpableBehavior::NotDumpable)?;
    process::set_parent_process_death_signal(Some(Signal::KILL))?;
    // Only the daemon looks at other processes, and the vendor's code must not be able to.
    ptrace::give_up()?;
    rustix::thread::set_name(queues::WORKER_NAME)?;

    let socket = UnixStream::from(io::stdin().as_fd().try_clone_to_owned()?);
    let sdk = Sdk::open(library);
    let (mut counting, mut received, mut chunk) = (None, Vec::new(), [0; 4 << 10]);
    loop {
        let Some(request) = unframe(&received).transpose()? else {
            match (&socket).read(&mut chunk)? {
                0 => return Ok(()),
                length => received.extend(&chunk[..length]),
            }
            continue;
        };
        received.clear();
        let answer = match &sdk {
            Ok(sdk) => answer(sdk, library, &mut counting, request),
            Err(error) => encode(Err::<(), _>(error)),
        };
        (&socket).write_all(&answer?)?;
    }
}

fn answer<'sdk>(
    sdk: &'sdk Sdk,
    library: &Path,
    counting: &mut Option<Counting<'sdk>>,
    request: Request,
) -> io::Result<Vec<u8>> {
    let on = |gpu: u32| -> Result<AgentId, WorkerError> {
        sdk.gpus()?.iter().find(|found| found.gpu_index == gpu).map(|found| found.id).ok_or(WorkerError::NoSuchGpu(gpu))
    };
    match request {
        Request::ListGpus(_) => encode(sdk.gpus().map(|gpus| gpus.iter().map(survey::describe).collect::<Vec<_>>())),
        Request::GetVersion(_) => {
            let Version { major, minor, patch } = sdk.version();
            encode(Ok::<_, WorkerError>([major, minor, patch]))
        }
        Request::Survey(Survey { gpu }) => encode(on(gpu).and_then(|agent| Ok(survey::survey(sdk, agent)?))),
        Request::Confirm(Confirm { gpu, passes }) => {
            encode(on(gpu).and_then(|agent| Ok(survey::confirm(sdk, agent, &passes)?)))
        }
        Request::Open(request) => {
            encode(Counting::open(sdk, library, &request).map(|opened| counting.insert(opened).complete_lock()))
        }
        Request::TakeTurns(TakeTurns(turns)) => {
            let results = counting.as_mut().ok_or(WorkerError::NotOpen).and_then(|counting| counting.take(turns));
            encode(results.map(|results| (results, Usage::of_this_process())))
        }
    }
}

fn encode(answer: Result<impl Serialize, impl ToString>) -> io::Result<Vec<u8>> {
    frame(&answer.map_err(|error| error.to_string()))
}
