//! ROCm's releases, and the range of them that a catalog must be right for.

use std::fmt;
use std::str::FromStr;

/// Names a release of ROCm, such as 7.2. Point releases are not told apart.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Release {
    major: u32,
    minor: u32,
}

/// Holds text that could not be read as a release.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("`{0:.40}` is not a release of ROCm; write one such as 7.2 or 10.0")]
pub struct NotARelease(String);

impl Release {
    /// The oldest release of which facts are built in.
    pub const OLDEST_BUILT_IN: Self = Self::new(7, 0);

    /// Since this release each `--pmc` of a rocprofv3 command is a pass. Before, the last one won.
    pub const FIRST_TO_RUN_EVERY_PMC: Self = Self::new(7, 13);

    /// Names ROCm `major`.`minor`, whether or not there is such a release.
    pub const fn new(major: u32, minor: u32) -> Self {
        Self { major, minor }
    }
}

impl FromStr for Release {
    type Err = NotARelease;

    /// Takes `7`, `7.2`, `7.2.1`, `rocm-7.2` and an install's own `7.2.1-56`.
    fn from_str(text: &str) -> Result<Self, NotARelease> {
        let lower = text.trim().to_ascii_lowercase();
        let mut numbers = lower.trim_start_matches("rocm").trim_start_matches(['-', '/', ' ']).splitn(3, '.');
        match (numbers.next().map(str::parse), numbers.next().unwrap_or("0").parse()) {
            (Some(Ok(major)), Ok(minor)) => Ok(Self::new(major, minor)),
            _ => Err(NotARelease(text.into())),
        }
    }
}

impl fmt::Display for Release {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "{}.{}", self.major, self.minor)
    }
}

/// Holds the releases that a user may be running, both ends included.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Releases {
    pub oldest: Release,
    pub newest: Release,
}

impl Releases {
    /// This range is for when nothing is known of the user's ROCm.
    pub const ALL: Self = Self::since(Release::OLDEST_BUILT_IN);

    /// Makes the range for a user whose release is known.
    pub const fn only(release: Release) -> Self {
        Self { oldest: release, newest: release }
    }

    pub const fn since(oldest: Release) -> Self {
        Self { oldest, newest: Release::new(u32::MAX, 0) }
    }

    /// Says whether it has no last release.
    pub fn is_open(&self) -> bool {
        self.newest == Self::ALL.newest
    }

    /// Returns the releases that ship this version of rocprofiler-sdk, whose numbers are its own.
    pub fn of_sdk(major: u32, minor: u32, patch: u32) -> Self {
        let between = |oldest, newest| Self { oldest, newest };
        match (major, minor, patch) {
            (0, ..) => Self::only(Release::new(6, 4)),
            (1, 0, _) => Self::only(Release::new(7, 0)),
            (1, 1 | 2, _) => between(Release::new(7, 1), Release::new(7, 12)),
            (1, 3, ..=4) => between(Release::new(7, 13), Release::new(7, 14)),
            _ => Self::since(Release::new(10, 0)),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn releases_are_read_as_people_write_them_and_ordered_by_number() {
        for typed in ["7.2", " 7.2.1-56\n", "ROCm 7.2", "rocm-7.2.0", "rocm/7.2"] {
            assert_eq!(typed.parse(), Ok(Release::new(7, 2)), "{typed}");
        }
        for typed in ["", "seven", "7.x", "7,2"] {
            assert!(typed.parse::<Release>().is_err(), "{typed}");
        }
        assert!(["7.2", "7.12", "10"].map(|typed| typed.parse::<Release>().unwrap()).is_sorted());
    }
}
