//! The two sides of a comparison, and why they may not be comparable.

/// Says why two recordings cannot be compared as was asked.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{1}")]
    Report(Side, crate::report::Error),
    #[error("{matches} kernels of the {side} recording match `{pattern:.80}`")]
    GivenPair { side: Side, pattern: String, matches: usize },
    #[error("no pair of kernels has a value of {0:.80} on both sides")]
    NothingToJudge(String),
    #[error("the {side} recording is {} separate runs, such as {} and {}", runs.len(), runs[0], runs[1])]
    SeparateRuns { side: Side, runs: Vec<String> },
}

/// Names one of the two recordings: the base, or the new one that is held against it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display)]
#[strum(serialize_all = "snake_case")]
pub enum Side {
    Base,
    New,
}
