//! The services name no flag, since their clients have none. This adds the flag that helps, from a message's code.

use tonic::Status;
use tonic_types::{FieldViolation, StatusExt};

use super::stderr;
use crate::api::{Reason, v1};

fn for_error(reason: Reason) -> &'static str {
    match reason {
        Reason::NothingToPlan => "; name some, or give -i, --set or --block",
        Reason::NothingToCheck => "; name counters, or give a file with -i",
        Reason::GpusDiffer => "; choose with --device or --arch",
        Reason::IdleGpu => "; `rocpmc list` with that --device shows what it can",
        Reason::RenamedCounter => " (`plan --translate` renames it)",
        Reason::NameOfMetric => {
            "; `rocpmc metrics --verbose` with its name explains it, and `plan` takes it as an argument"
        }
        Reason::NameOfSet => "; give it with --set, to `plan`, `watch` or `metrics`",
        Reason::UnknownPanel => "; `rocpmc metrics --block all` lists what the panels have",
        Reason::UnknownJob => "; `rocpmc job list` shows a node's jobs",
        Reason::TooFewPassesForRows => "; --repack would let the rows be taken apart",
        Reason::NoSdk => {
            "; give --rocm-path if ROCm is elsewhere. To work without a GPU, give --arch gfx942 or --mock mi300x"
        }
        Reason::NoGpu => ". To work without a GPU, give --arch gfx942 or --mock mi300x",
        Reason::NoPanels => "; give --rocm-path or --config-dir, or use a built-in set such as --set overview",
        Reason::BrokenInstall => "; --rocm-path chooses another install",
        Reason::PassRefused => "; lower one with --limit",
        Reason::SdkHung => ", with --sdk-timeout",
        _ => "",
    }
}

fn for_warning(code: &str) -> &'static str {
    match code {
        "LIMIT_ASSUMED" => "; give --limit BLOCK=N",
        "ARCH_NOT_INSTALLED" => "; name one with --rocm-version, or give another install with --rocm-path",
        "REPEATED_PMC" => "; --rocm-version says which you have",
        "CHANNELS_ASSUMED" => "; for another GPU, give --arch a product, such as mi300a or mi300x-cpx",
        "LIMITS_DIFFER" => "; choose with --device",
        _ => "",
    }
}

fn advised(message: &str, reason: &str) -> String {
    coded(format!("{message}{}", reason.parse().map_or("", for_error)), reason)
}

/// The Python package sets a variable, to give its errors their codes.
pub fn coded(message: String, code: &str) -> String {
    let shows_code = !code.is_empty() && std::env::var_os("ROCPMC_SHOW_CODES").is_some();
    if shows_code { format!("{message} [{code}]") } else { message }
}

pub fn of_violation(violation: &FieldViolation) -> String {
    advised(&violation.description, &violation.reason)
}

/// A line for each fault.
pub fn of_status(status: &Status) -> String {
    match status.get_details_bad_request() {
        Some(details) => details.field_violations.iter().map(of_violation).collect::<Vec<_>>().join("\n"),
        None => advised(status.message(), &status.get_details_error_info().map(|info| info.reason).unwrap_or_default()),
    }
}

/// Tells the warnings of a response.
pub fn warn(warnings: &[v1::Warning]) {
    for v1::Warning { code, message } in warnings {
        let advice = for_warning(code);
        stderr::tell(format_args!("warning: {message}{advice}"));
    }
}
