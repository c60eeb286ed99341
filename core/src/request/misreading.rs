//! The ways in which rocprofv3 would not run a request as it is written, although rocpmc understands it.
//!
//! The list follows its launcher, `rocprofv3.py`, and the parser of its tool library.

/// Says what rocprofv3 would skip, drop, refuse or take for something else.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Misreading {
    #[error("rocprofv3 goes by the suffix, in lower case, and reads this kind of file only as {0}; rename it")]
    Suffix(&'static str),
    #[error("rocprofv3 cannot read this file's encoding; save it as UTF-8")]
    Encoding,
    #[error("rocprofv3 takes the byte order mark for text here; save the file without one")]
    ByteOrderMark,
    #[error("rocprofv3 refuses this file, which is not strict JSON ({0}); fix it, or name it .yaml")]
    NotJson(String),
    #[error("rocprofv3 refuses YAML with a tab outside quotes; use spaces")]
    Tab,
    #[error("rocprofv3 finds no pass in a bare list of names")]
    BareList,
    #[error("rocprofv3 skips this row, since it starts with `{0:.40}` and not exactly `pmc:`")]
    RowKey(String),
    #[error(
        "rocprofv3 takes {neighbour:?} for part of the name {name:.80}, and drops it; put plain spaces between names"
    )]
    Separator { name: String, neighbour: char },
    #[error("rocprofv3 ignores `{key}:`, which only rocprof v1 honours; {remedy}")]
    Filter { key: &'static str, remedy: &'static str },
    #[error("rocprofv3 refuses a file with no `jobs:` list at its top")]
    NoJobs,
    #[error("rocprofv3 ignores the key `{written:.80}`; write `{key:.80}`")]
    Key { written: String, key: String },
    #[error("rocprofv3 needs a list of strings for `{0}`, and takes a lone string for a list of letters")]
    NotAList(String),
    #[error("rocprofv3 does not take `{key}: {written:.80}` for text; put the value in quotes")]
    NotText { key: String, written: String },
    #[error("rocprofv3 cannot take `{pattern:.80}` for a regular expression: {fault}")]
    Pattern { pattern: String, fault: &'static str },
    #[error("rocprofv3 skips a job of `pmc_groups` unless it is the file's only job; give it a file of its own")]
    RotationAmongJobs,
    #[error("rocprofv3 skips job {0}, which has no `pmc`; give it counters, or a file of its own")]
    JobWithoutCounters(usize),
    #[error("rocprofv3 looks for {0:.200} in the folder that it is started in, and not beside this file")]
    DefinitionsElsewhere(String),
    #[error("rocprofv3 cannot pass on more than 128 KiB of definitions; leave out those that are not used")]
    DefinitionsTooLarge,
    #[error("rocprofv3 ignores definitions in the shape from before ROCm 7.0; put them under `rocprofiler-sdk:`")]
    OldDefinitions,
    #[error("rocprofv3 fails on the definition of {0:.80}, which has no `description`; give it one")]
    NoDescription(String),
    #[error("rocprofv3 takes one file of definitions for a run, and this is not the only one; join them")]
    SeveralDefinitionFiles,
    #[error("the SDK has its own {0:.80}, and from ROCm 10.2 a second definition is fatal; take it out, or rename it")]
    Redefinition(String),
    #[error("before ROCm 7.13 rocprofv3 runs only the last --pmc of a command, and skips this one; use a file of jobs")]
    RepeatedOption,
    #[error("the installed rocprofv3 drops every counter, since its SDK defines none for {0}; use a newer ROCm")]
    ArchNotInstalled(String),
    #[error("rocprofv3 does not run `pmc_groups` together with rows on its command line; run them apart")]
    RotationWithOptions,
    #[error("rocprofv3 drops `{written:.200}`, since it knows only the exact spelling {name}")]
    Spelling { written: String, name: String },
    #[error("rocprofv3 drops {written}, which this GPU lacks; here it is {name}")]
    OtherName { written: String, name: String },
    #[error("rocprofv3 has no ranges of channels, and drops `{0:.200}`; name and define each channel")]
    ChannelRange(String),
    #[error("rocprofv3 drops {}, which no file of extra counters defines", some_of(.0))]
    Undefined(Vec<String>),
    #[error("`{0} SQ_ACCUM_PREV_HIRES` reads zero under rocprofv3, which reorders counters; use {0}_ACCUM")]
    Accumulator(String),
}

/// The first few of `names`, and a count of the rest.
pub(crate) fn some_of(names: &[String]) -> String {
    const SHOWN: usize = 8;
    if names.len() <= SHOWN {
        return names.join(", ");
    }
    format!("{} and {} more", names[..SHOWN].join(", "), names.len() - SHOWN)
}

impl Misreading {
    /// Returns a stable name for its kind, for programs.
    pub fn id(&self) -> &'static str {
        match self {
            Self::Suffix(_) => "suffix",
            Self::Encoding | Self::ByteOrderMark => "encoding",
            Self::NotJson(_) | Self::Tab | Self::Separator { .. } | Self::Pattern { .. } => "syntax",
            Self::BareList | Self::NoJobs => "no_passes",
            Self::RowKey(_)
            | Self::RepeatedOption
            | Self::RotationAmongJobs
            | Self::RotationWithOptions
            | Self::JobWithoutCounters(_) => "skipped",
            Self::Filter { .. } | Self::Key { .. } => "ignored_key",
            Self::NotAList(_) | Self::NotText { .. } => "value_type",
            Self::Spelling { .. } | Self::OtherName { .. } | Self::ChannelRange(_) => "spelling",
            Self::Undefined(_) | Self::DefinitionsElsewhere(_) | Self::ArchNotInstalled(_) => "undefined",
            Self::DefinitionsTooLarge
            | Self::OldDefinitions
            | Self::Redefinition(_)
            | Self::NoDescription(_)
            | Self::SeveralDefinitionFiles => "definitions",
            Self::Accumulator(_) => "accumulator",
        }
    }
}
