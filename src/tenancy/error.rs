//! Why a hold, a job or a subscription is refused.

use crate::device;
use crate::sampler::WatchError;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{0}")]
    Device(#[from] device::Error),
    #[error("{0}")]
    WatchError(#[from] WatchError),
    #[error("the worker is stuck in the driver and still has the device lock; see `dmesg`, and try again")]
    StillLocked,
    #[error("there are too many {0} already; let some end")]
    TooMany(&'static str),
    #[error("a job's report may have {limit} values, and these are {values} on {gpus} GPUs; name fewer")]
    ReportTooLarge { values: usize, gpus: usize, limit: usize },
    #[error("job {0} is not known here")]
    NoSuchJob(String),
    #[error("job {id} has no such run here; it has {earlier_runs} before its latest")]
    NoSuchRun { id: String, earlier_runs: usize },
}
