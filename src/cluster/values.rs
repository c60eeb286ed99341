//! The values of a job's GPUs, as the parts of a report look them up and compare them.

use crate::api::v1;

pub const BUSY: &str = "gpu_busy";
pub const CLOCK: &str = "gpu_clock";
pub const FLOP_RATE: &str = "flop_rate";
pub const FLOP_PEAK_SHARE: &str = "flop_peak_share";

/// `None` if the GPU has no number of that name.
pub fn value_of<'a>(gpu: &'a v1::ComparedGpu, name: &str) -> Option<&'a v1::ComparedValue> {
    gpu.values.iter().find(|value| value.name == name && value.value.is_some())
}

pub fn number_of(gpu: &v1::ComparedGpu, name: &str) -> Option<f64> {
    value_of(gpu, name)?.value
}

/// The share of the time in which the GPU had work, from 0 to 1.
pub fn busy_share(gpu: &v1::ComparedGpu) -> Option<f64> {
    Some(number_of(gpu, BUSY)? / 100.0)
}

/// The part of a value's error that other GPUs do not share.
pub fn own_error(value: &v1::ComparedValue) -> Option<f64> {
    Some((value.error?.powi(2) - value.rest_error().powi(2)).max(0.0).sqrt())
}
