//! Warnings as an answer carries them.

use std::fmt::Display;

use serde::ser::SerializeMap;
use serde::{Serialize, Serializer};

/// A typed warning, reduced to its stable code and its message.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, thiserror::Error)]
#[error("{message}")]
pub struct CodedWarning {
    pub code: &'static str,
    pub message: String,
}

impl CodedWarning {
    /// The code is the name of the warning's variant.
    pub(crate) fn of<W: Display>(warning: &W) -> Self
    where
        for<'a> &'a W: Into<&'static str>,
    {
        Self { code: warning.into(), message: warning.to_string() }
    }
}

/// Writes one list as the two fields that every answer has: `warnings` and `coded_warnings`.
pub(crate) fn as_both_fields<S: Serializer>(warnings: &[CodedWarning], serializer: S) -> Result<S::Ok, S::Error> {
    let mut fields = serializer.serialize_map(None)?;
    fields.serialize_entry("warnings", &Vec::from_iter(warnings.iter().map(|warning| &warning.message)))?;
    fields.serialize_entry("coded_warnings", warnings)?;
    fields.end()
}
