//! Why a program cannot be profiled.

use std::ffi::OsString;
use std::io;
use std::path::PathBuf;

use rocpmc_core::{export, files};

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    File(#[from] files::Error),
    #[error(transparent)]
    Export(#[from] export::Error),
    #[error("the daemon is older than this command; restart it")]
    OldDaemon,
    #[error("rocprofv3 is neither in {} nor on PATH", .0.display())]
    NoProfiler(PathBuf),
    #[error("{} is not a program that can be run; check its path and mode", .0.display())]
    NoProgram(OsString),
    #[error("cannot run {}: {cause}", program.display())]
    NotStarted { program: OsString, cause: io::Error },
    #[error("cannot catch signals: {0}")]
    Signals(io::Error),
    #[error("{} {obstacle}", folder.display())]
    Folder { folder: PathBuf, obstacle: Obstacle },
    #[error("another run is using {}", .0.display())]
    FolderInUse(PathBuf),
    #[error("every default folder is taken")]
    NoFreeFolder,
    #[error("the request file and the command line both set {0}")]
    OptionGivenTwice(String),
    #[error("there is nothing to collect; name a counter, or a set that this GPU has")]
    NothingToCollect,
    #[error("{counter} is for another GPU than number {device}")]
    OtherDevice { counter: String, device: u32 },
    #[error("{} is a pipe, which only the first pass could read; name a file", .0.display())]
    PipeAmongArguments(OsString),
    #[error(
        "{0} changed while the passes ran, so they may not be of one program; run again into a new folder, and leave it \
         as it is until the end"
    )]
    ChangedMeanwhile(String),
    #[error("rocprofv3 cannot take `{pattern:.80}` for a regular expression: {fault}")]
    KernelPattern { pattern: String, fault: &'static str },
    #[error(
        "the request file's jobs have different options, so it is not clear which are meant for the counters that are \
         named outside it; put those in the file, or run them apart"
    )]
    JobsDiffer,
    #[error("cannot keep the program's input for the next pass: {0}")]
    Input(io::Error),
    #[error("the request file's {0} cannot be followed while the passes take turns")]
    NeedsReplay(String),
    #[error("rocprofv3 cannot capture by a range's name, and has no check of versions to turn off")]
    NeedsOnce,
    #[error("no library can be loaded from {}, {reason}", folder.display())]
    CannotLoadFrom { folder: PathBuf, reason: &'static str },
    #[error(
        "rocprofv3 recorded nothing in pass {0}; check that the program launches a kernel that the filters match, on a \
         GPU that is profiled, and set ROCPROF_LOG_LEVEL=warning for rocprofv3's own messages"
    )]
    EmptyPass(usize),
    #[error(
        "nothing was recorded; check that the program launches a kernel on a GPU that is profiled, with ROCm 7.0 or \
         later, and that its launcher passes the environment on"
    )]
    EmptyRun,
    #[error(
        "this host has no {0} that can sample program counters, which depends on the GPU, its driver and its firmware"
    )]
    CannotSample(String),
    #[error("cannot ask {} how the GPU samples program counters: {cause:.200}", lister.display())]
    SamplingUnknown { lister: PathBuf, cause: String },
}

/// What keeps a run out of a folder.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Obstacle {
    #[error("is not empty")]
    NotEmpty,
    #[error("holds a finished run, which `rocpmc report` shows")]
    Finished,
    #[error("holds counts of a run that has not finished and cannot be resumed, which `rocpmc report` shows")]
    CutShort,
    #[error("holds a run that was killed, whose program may still write there")]
    Abandoned,
    #[error("holds an earlier run")]
    NotNamed,
    #[error("holds passes of another command")]
    OtherCommand,
    #[error("holds passes of another launch")]
    OtherLaunch,
    #[error("holds passes of another number of ranks")]
    OtherRanks,
    #[error("holds passes of another plan or GPU")]
    OtherPlan,
    #[error("holds passes from before the program changed")]
    ProgramChanged,
    #[error("holds passes from before {0} changed")]
    FileChanged(String),
    #[error("holds passes of an older rocpmc, which did not note the files among the arguments")]
    FilesUnknown,
}

impl Error {
    /// Whether the host is at fault, and not the request.
    pub fn is_of_environment(&self) -> bool {
        matches!(
            self,
            Self::File(files::Error::Write { .. })
                | Self::OldDaemon
                | Self::NoProfiler(_)
                | Self::NotStarted { .. }
                | Self::Signals(_)
                | Self::Input(_)
                | Self::ChangedMeanwhile(_)
                | Self::EmptyPass(_)
                | Self::EmptyRun
                | Self::CannotSample(_)
                | Self::SamplingUnknown { .. }
        )
    }
}
