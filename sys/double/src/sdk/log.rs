//! Lines on stderr in the shape of glog's, which the SDK logs through.

use std::{env, fmt, process};

pub(super) fn write(severity: char, message: fmt::Arguments) {
    write_from(severity, "double.cpp", message);
}

pub(super) fn write_from(severity: char, source_file: &str, message: fmt::Arguments) {
    eprintln!("{severity}0101 00:00:00.000000 {} {source_file}:1] {message}", process::id());
}

macro_rules! fatal {
    ($($message:tt)+) => {{
        $crate::sdk::log::write('F', format_args!($($message)+));
        std::process::abort()
    }};
}
pub(super) use fatal;

/// The SDK does not survive a log level that it does not know.
pub(super) fn check_level() {
    if let Ok(level) = env::var("ROCPROFILER_LOG_LEVEL")
        && !["", "trace", "info", "warning", "error", "fatal"].contains(&level.to_lowercase().as_str())
        && level.parse::<i64>().is_err()
    {
        fatal!("ROCPROFILER_LOG_LEVEL={level} is not a log level");
    }
}
