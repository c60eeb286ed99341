//! The SDK's version, and the ROCm releases that are too old.

use std::fmt;

/// The version of rocprofiler-sdk, which is not ROCm's: ROCm 7.0 ships 1.0.0.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Version {
    pub major: u32,
    pub minor: u32,
    pub patch: u32,
}

impl Version {
    /// The ROCm release to name in a refusal, if this version's status codes or sampling calls are not ours.
    pub(crate) fn unsupported_release(self) -> Option<&'static str> {
        match (self.major, self.minor) {
            (0, 0..=3) => Some("ROCm 6.1 or older"),
            (0, 4) => Some("ROCm 6.2"),
            (0, 5) => Some("ROCm 6.3"),
            _ => None,
        }
    }
}

impl fmt::Display for Version {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}.{}", self.major, self.minor, self.patch)
    }
}
