//! How a command fails: a message, and the exit status that goes with its kind.

use std::error::Error;
use std::process::ExitCode;

use rocpmc_core::catalog::CatalogError;
use rocpmc_core::{export, files, metrics};
use tonic::{Code, Status};

use super::advice;
use crate::api::root_cause;
use crate::device;
use crate::service::{HostError, Refusal};

pub type Outcome = Result<ExitCode, Failure>;

/// The exit status of a question whose answer is no.
pub const NO: u8 = 1;
const BAD_REQUEST: u8 = 2;
const ENVIRONMENT: u8 = 3;
/// The exit status of a question that the input cannot answer.
pub const UNDECIDED: u8 = 4;

#[derive(Debug, thiserror::Error)]
pub enum Failure {
    /// Each line is a fault of its own.
    #[error("{0}")]
    BadRequest(String),
    /// Faults in a file, laid out with the lines that they are in.
    #[error("{0}")]
    Annotated(String),
    #[error("{0}")]
    Environment(String),
    /// The reader of standard output has what it wanted.
    #[error("standard output was closed")]
    ClosedPipe,
}

impl Failure {
    pub fn bad_request(problem: impl ToString) -> Self {
        Self::BadRequest(problem.to_string())
    }

    pub fn environment(problem: impl ToString) -> Self {
        Self::Environment(problem.to_string())
    }

    pub fn exit_code(&self) -> ExitCode {
        match self {
            Self::BadRequest(_) | Self::Annotated(_) => BAD_REQUEST.into(),
            Self::Environment(_) => ENVIRONMENT.into(),
            Self::ClosedPipe => ExitCode::SUCCESS,
        }
    }
}

impl From<Status> for Failure {
    fn from(status: Status) -> Self {
        match (status.code(), status.source()) {
            (_, Some(cause)) => {
                Self::Environment(format!("the daemon did not answer: {}; see its log", root_cause(cause)))
            }
            (Code::InvalidArgument | Code::NotFound | Code::AlreadyExists | Code::OutOfRange, _) => {
                Self::bad_request(advice::of_status(&status))
            }
            _ => Self::environment(advice::of_status(&status)),
        }
    }
}

impl From<files::Error> for Failure {
    fn from(error: files::Error) -> Self {
        let coded = |code| advice::coded(error.to_string(), code);
        match error {
            files::Error::Write { .. } => Self::Environment(coded("CANNOT_WRITE")),
            files::Error::Read { .. } => Self::BadRequest(coded("CANNOT_READ")),
            files::Error::TooLarge(_) => Self::BadRequest(coded("FILE_TOO_LARGE")),
            files::Error::Content { .. } => Self::BadRequest(coded("BAD_FILE")),
        }
    }
}

impl From<Refusal> for Failure {
    fn from(refusal: Refusal) -> Self {
        refusal.into_status(true).into()
    }
}

impl From<metrics::Error> for Failure {
    fn from(error: metrics::Error) -> Self {
        Refusal::from(error).into()
    }
}

impl From<HostError> for Failure {
    fn from(error: HostError) -> Self {
        match error {
            HostError::Mock(device::MockError::Catalogs(error @ CatalogError::Install(_))) => {
                Refusal::from(error).into()
            }
            _ => Self::bad_request(error),
        }
    }
}

impl From<export::Error> for Failure {
    fn from(error: export::Error) -> Self {
        use export::Error::*;
        let advice = match error {
            File(error) => return error.into(),
            JobInOptions | KeysInText(_) => "; use --format rocprofv3-yaml",
            FiltersDiffer => "; use --format perfmon or rocprofv3-yaml",
            Range(_) => ". Use --format pmc, or take the line out",
            SeveralFiles(_) => "; name the first with -o",
            ForeignFile(_) => "; give -o a new folder",
            NoPasses | DeviceLeftOut(_) | ColonInPath(_) | Name(_) | JobOption(_) => "",
        };
        Self::BadRequest(format!("{error}{advice}"))
    }
}
