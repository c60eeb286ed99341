//! What the readers of request files cannot understand, and what they leave out.

use std::fmt;
use std::path::PathBuf;

use super::misreading::{Misreading, some_of};

const KEYS: &str = "a line starts with `pmc:`, `gpu:`, `range:` or `kernel:`";

/// Says why a place in a request file gives no counters.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum FileFault {
    #[error("the name that has `{0:.80}` in it is built from a variable; write each counter out in full")]
    BuiltFromVariable(String),
    #[error("`{0:.40}:` means nothing here; {KEYS}")]
    UnknownKey(String),
    #[error("this line is in no pass; start it with `pmc:`, join it to the line above, or start it with `#`")]
    StrayLine,
    #[error("`gpu:` takes GPU numbers, such as `gpu: 0 2`")]
    Gpus,
    #[error("`range:` takes dispatch numbers: `3`, `3:` or `3:9`")]
    Range,
    #[error(
        "`{0}:` holds for the whole file, and an earlier line differs; put each filter's passes in a file of their own"
    )]
    FiltersDiffer(&'static str),
}

/// Tells of something in a request file that a plan does not carry as it was written.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum FileWarning {
    #[error("`{0:.40}:` is ignored, as the profilers ignore it; {KEYS}")]
    IgnoredKey(String),
    #[error("job {number} has no counters, and is left out with its keys ({})", keys.join(", "))]
    JobWithoutCounters { number: usize, keys: Vec<String> },
    /// A plan cannot fix the mistake, and copies it into its own files.
    #[error("{0}")]
    Carried(Misreading),
    #[error("{0:.80} is counted over all its instances, and not only the one that is named")]
    AllInstances(String),
    #[error("{0:.80} is left out; if it is meant as a counter, write it in the counter's letter case")]
    OtherCase(String),
    #[error(
        "these options are left out, since they only say where results go, or their command has no counters: {}",
        some_of(.0)
    )]
    OptionsLeftOut(Vec<String>),
    #[error(
        "only the names of counters are taken, and no passes, filters or options{}",
        if .0.is_empty() { String::new() } else { format!(", such as {}", .0.join(", ")) }
    )]
    OnlyNames(Vec<String>),
    #[error("it defines no counter for {0}")]
    NoDefinitions(String),
}

/// Holds a warning, with its file and maybe its line.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PlacedWarning {
    pub path: PathBuf,
    pub line: Option<usize>,
    pub warning: FileWarning,
}

impl fmt::Display for PlacedWarning {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let line = self.line.map(|line| format!(":{line}")).unwrap_or_default();
        write!(out, "{}{line}: {}", self.path.display(), self.warning)
    }
}
