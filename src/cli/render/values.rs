//! Sampled values in a few characters.

use std::time::SystemTime;

pub use rocpmc_analysis::text::quantity;

use super::{arch_label, joined};
use crate::api::v1::{self, Status};

/// Such as `not scheduled`.
pub fn status_word(status: Status) -> String {
    status.as_str_name().trim_start_matches("STATUS_").to_ascii_lowercase().replace('_', " ")
}

pub const MARKS: &str = "~ estimated from part of the interval, ± its 95% error, * mixes passes, ≥ at least, ≤ at most";
/// The characters in `~1.25 GB/s ±12%`.
pub const WIDEST_ESTIMATE: usize = 15;
/// A smaller error than this share of its value hardly shows in three digits.
const NOTABLE_ERROR: f64 = 0.01;

/// The value with its mark and any error that matters, or else its status.
pub fn cell(value: &v1::Value) -> String {
    let mark = match value.status() {
        Status::MixesPasses if value.at_most => "≤*",
        _ if value.at_most => "≤",
        Status::MixesPasses if value.at_least => "≥*",
        Status::MixesPasses => "*",
        _ if value.at_least => "≥",
        Status::Scaled => "~",
        _ => "",
    };
    let Some(number) = value.value else { return status_word(value.status()) };
    format!("{mark}{}", estimate(number, value.error, &value.unit))
}

/// A quantity, with its error if that matters.
pub fn estimate(number: f64, error: Option<f64>, unit: &str) -> String {
    let text = quantity(number, unit);
    match error {
        Some(error) if error <= NOTABLE_ERROR * number.abs() => text,
        // A percentage's error is in points, and no share of a value near zero says anything.
        Some(error) if unit == "%" => format!("{text} ±{error:.1}"),
        Some(error) if error > 9.99 * number.abs() => format!("{text} ±{}", quantity(error, unit)),
        Some(error) => format!("{text} ±{:.0}%", 100.0 * error / number.abs()),
        None => text,
    }
}

/// Such as `xcc=0 instance=3`.
pub fn position(part: &v1::Part) -> String {
    let outer_first = ["XCC", "SHADER_ENGINE", "SHADER_ARRAY", "WGP"];
    let mut axes: Vec<(&str, &u32)> =
        part.position.iter().map(|(name, index)| (name.trim_start_matches("DIMENSION_"), index)).collect();
    axes.sort_by_key(|(name, _)| outer_first.iter().position(|outer| outer == name).unwrap_or(outer_first.len()));
    joined(axes.iter().map(|(name, index)| format!("{}={index}", name.to_ascii_lowercase())), " ")
}

pub fn gpu_title(sample: &v1::WatchResponse) -> String {
    format!("GPU {}: {}, {}", sample.agent, sample.product, arch_label(&sample.arch, sample.mock))
}

pub fn system_time(time: Option<prost_types::Timestamp>) -> SystemTime {
    time.and_then(|time| time.try_into().ok()).unwrap_or(SystemTime::UNIX_EPOCH).max(SystemTime::UNIX_EPOCH)
}

/// In UTC, to the second.
pub fn moment(time: Option<prost_types::Timestamp>) -> String {
    humantime::format_rfc3339_seconds(system_time(time)).to_string()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_error_is_shown_where_it_matters() {
        let cases = [
            (1.25e9, 1e6, "B/s", "~1.25 GB/s"),
            (1.25e9, 1.5e8, "B/s", "~1.25 GB/s ±12%"),
            (40.0, 2.5, "%", "~40.0% ±2.5"),
            (0.0, 15.0, "", "~0 ±15"),
        ];
        for (number, error, unit, expected) in cases {
            let (status, unit) = (Status::Scaled.into(), unit.into());
            let value = v1::Value { value: Some(number), error: Some(error), status, unit, ..Default::default() };
            assert_eq!(cell(&value), expected);
        }
    }
}
