//! Remarks and warnings, which go to standard error.

use std::fmt::Display;
use std::io::{self, Write};

use super::render::printable;

/// Writes one line. There is nobody to tell if that fails.
pub fn tell(line: impl Display) {
    io::stderr().write_all(format!("{}\n", printable(&line.to_string())).as_bytes()).ok();
}

pub fn warn(warnings: &[impl Display]) {
    warnings.iter().for_each(|warning| tell(format_args!("warning: {warning}")));
}
