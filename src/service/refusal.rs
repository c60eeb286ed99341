//! Why a call fails, and the gRPC status that says so.

use std::collections::HashMap;

use rocpmc_core::catalog::lookup::{LookupError, OtherKind};
use rocpmc_core::catalog::{CatalogError, LimitError};
use rocpmc_core::request::Problem;
use rocpmc_core::{files, metrics};
use tonic::{Code, Status};
use tonic_types::{ErrorDetails, FieldViolation, StatusExt};

use crate::api::{ERROR_DOMAIN, Reason};
use crate::device;
use crate::sampler::WatchError;
use crate::tenancy;

/// gRPC clients refuse trailers above 8 kB. Each violation travels three times: in the message, and twice in the
/// details.
const SHORT_DETAILS_BYTES: usize = 1_200;

#[derive(Debug)]
pub enum Refusal {
    Invalid(Vec<FieldFault>),
    NotFound(Vec<FieldFault>),
    /// The host lacks something.
    Environment(Reason, String),
    /// The SDK failed, and may not next time.
    Unavailable(Reason, String),
    Denied(String),
    Exhausted(String),
    Cancelled,
}

/// What is wrong with one field of a request.
#[derive(Debug)]
pub struct FieldFault {
    pub reason: Reason,
    pub field: String,
    pub problem: String,
}

impl FieldFault {
    pub fn new(reason: Reason, field: &str, problem: impl ToString) -> Self {
        Self { reason, field: field.into(), problem: problem.to_string() }
    }

    pub fn of_name(field: &str, problem: &Problem) -> Self {
        let reason = match problem {
            Problem::Lookup(error) => match &**error {
                LookupError::Unknown(unknown) => match (unknown.other_kind, &unknown.equivalent) {
                    (Some(OtherKind::Metric), _) => Reason::NameOfMetric,
                    (Some(OtherKind::Set), _) => Reason::NameOfSet,
                    (None, Some(found)) if found.sure => Reason::RenamedCounter,
                    _ => Reason::UnknownCounter,
                },
                LookupError::Ambiguous { .. } => Reason::UnknownCounter,
            },
            Problem::Malformed(_) | Problem::Uncollectable { .. } | Problem::Channel(_) => Reason::InvalidCounter,
            Problem::TooLarge(_) => Reason::TooLarge,
        };
        Self::new(reason, field, problem)
    }
}

impl Refusal {
    pub fn invalid(field: &str, problem: impl ToString) -> Self {
        Self::because(Reason::InvalidValue, field, problem)
    }

    pub fn because(reason: Reason, field: &str, problem: impl ToString) -> Self {
        Self::Invalid(vec![FieldFault::new(reason, field, problem)])
    }

    pub fn stopping() -> Self {
        Self::Unavailable(Reason::Stopping, "the daemon is stopping".into())
    }

    pub fn into_status(self, full_details: bool) -> Status {
        let (code, reason, message) = match self {
            Self::Invalid(faults) => return bad_request(Code::InvalidArgument, faults, full_details),
            Self::NotFound(faults) => return bad_request(Code::NotFound, faults, full_details),
            Self::Environment(reason, message) => (Code::FailedPrecondition, reason, message),
            Self::Unavailable(reason, message) => (Code::Unavailable, reason, message),
            Self::Denied(message) => (Code::PermissionDenied, Reason::AccessDenied, message),
            Self::Exhausted(message) => (Code::ResourceExhausted, Reason::QuotaExceeded, message),
            Self::Cancelled => (Code::Cancelled, Reason::Cancelled, "the call was cancelled".into()),
        };
        Status::with_error_details(code, message, details(reason))
    }
}

fn details(reason: Reason) -> ErrorDetails {
    ErrorDetails::with_error_info(reason.to_string(), ERROR_DOMAIN, HashMap::new())
}

/// The reason of the whole is that of the first fault.
fn bad_request(code: Code, faults: Vec<FieldFault>, full_details: bool) -> Status {
    let mut details = details(faults.first().map_or(Reason::InvalidValue, |fault| fault.reason));
    let (mut lines, mut violations, mut bytes) = (Vec::new(), Vec::new(), 0);
    for FieldFault { reason, field, problem } in &faults {
        let reason = reason.to_string();
        bytes += reason.len() + field.len() + problem.len();
        if bytes >= SHORT_DETAILS_BYTES && !full_details && !lines.is_empty() {
            lines.push(format!("and {} more", faults.len() - violations.len()));
            break;
        }
        let problem = format!("{problem:.SHORT_DETAILS_BYTES$}");
        violations.push(FieldViolation { reason, ..FieldViolation::new(field, &problem) });
        lines.push(problem);
    }
    details.set_bad_request(violations);
    Status::with_error_details(code, lines.join("\n"), details)
}

impl From<Refusal> for Status {
    fn from(refusal: Refusal) -> Self {
        refusal.into_status(false)
    }
}

impl From<device::Error> for Refusal {
    fn from(error: device::Error) -> Self {
        use device::Error::*;
        use device::worker::Failure;
        let message = error.to_string();
        match error {
            NoLibrary(_) => Self::Environment(Reason::NoSdk, message),
            NoGpu => Self::Environment(Reason::NoGpu, message),
            NoDefinitions { .. } | Install(_) => Self::Environment(Reason::BrokenInstall, message),
            Worker(Failure::Hung { .. }) => Self::Unavailable(Reason::SdkHung, message),
            Worker(Failure::Crashed { .. } | Failure::Spawn(_)) => Self::Unavailable(Reason::SdkFailed, message),
            Worker(_) => Self::Environment(Reason::SdkFailed, message),
        }
    }
}

impl From<files::Error> for Refusal {
    fn from(error: files::Error) -> Self {
        CatalogError::from(error).into()
    }
}

impl From<CatalogError> for Refusal {
    fn from(error: CatalogError) -> Self {
        use CatalogError::*;
        match error {
            UnknownArch { .. } | UnknownProduct { .. } | ArchIsNewer { .. } => {
                Self::because(Reason::UnknownArch, "arch", error)
            }
            TooOld(_) => Self::invalid("rocm_version", error),
            Install(_) => Self::Environment(Reason::BrokenInstall, error.to_string()),
        }
    }
}

impl From<LimitError> for Refusal {
    fn from(error: LimitError) -> Self {
        Self::invalid("limits", error)
    }
}

impl From<metrics::Error> for Refusal {
    fn from(error: metrics::Error) -> Self {
        use metrics::Error::*;
        match error {
            File(_) => Self::Environment(Reason::BrokenInstall, error.to_string()),
            NoPanels { .. } => Self::Environment(Reason::NoPanels, error.to_string()),
            UnknownAlias { .. } | UnknownId { .. } => Self::because(Reason::UnknownPanel, "blocks", error),
            TooMany => Self::because(Reason::TooLarge, "blocks", error),
            UnknownSet { .. } => Self::because(Reason::UnknownSet, "sets", error),
            UnknownMetric { .. } | NotOnArch { .. } => Self::because(Reason::UnknownMetric, "metrics", error),
        }
    }
}

impl From<WatchError> for Refusal {
    fn from(error: WatchError) -> Self {
        let fault = |(position, problem)| FieldFault::of_name(&format!("counters[{position}]"), &problem);
        match error {
            WatchError::Metrics(error) => error.into(),
            WatchError::Counters(faults) => Self::Invalid(faults.into_iter().map(fault).collect()),
            WatchError::TooMany => Self::because(Reason::TooLarge, "counters", error),
            WatchError::Nothing(_) => Self::invalid("counters", error),
        }
    }
}

impl From<tenancy::Error> for Refusal {
    fn from(error: tenancy::Error) -> Self {
        use tenancy::Error::*;
        match error {
            Device(error) => error.into(),
            // What to sample for jobs is the site's choice, not the caller's.
            WatchError(_) | ReportTooLarge { .. } => Self::Environment(Reason::CannotCount, error.to_string()),
            StillLocked => Self::Unavailable(Reason::StillLocked, error.to_string()),
            TooMany(_) => Self::Exhausted(error.to_string()),
            NoSuchRun { .. } => Self::NotFound(vec![FieldFault::new(Reason::UnknownJob, "earlier", error)]),
            NoSuchJob(_) => Self::NotFound(vec![FieldFault::new(Reason::UnknownJob, "id", error)]),
        }
    }
}
