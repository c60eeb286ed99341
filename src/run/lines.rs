//! One more run under rocprofv3, which samples program counters. It counts nothing, as both at once can hang a GPU.

use std::ffi::OsString;
use std::path::Path;
use std::process::Command;

use rocpmc_analysis::recording::pc_samples::LINES_FOLDER;

use super::error::Error;
use super::replay::Replay;
use super::results::Results;
use super::sampling_method::SamplingMethod;
use super::settings::Settings;

/// Only the newest of rocprofv3's databases store samples, and its JSON takes five times the room.
const FORMAT: &str = "csv";

/// The run that samples, ready to start.
pub struct Lines {
    replay: Replay,
    method: SamplingMethod,
}

impl Lines {
    /// Fails if this host's GPUs of architecture `arch` cannot sample.
    pub(super) async fn new(settings: &Settings, arch: &str) -> Result<Self, Error> {
        let replay = Replay::find(&settings.install, &settings.command, false)?;
        let method = SamplingMethod::for_gpu(replay.program(), arch).await?;
        Ok(Self { replay, method })
    }

    /// Returns the command that records the samples straight into their place.
    pub fn preview(&self, results: &Results) -> Vec<OsString> {
        self.words(&results.own_folder(LINES_FOLDER))
    }

    pub(super) fn command(&self, output: &Path) -> Command {
        Replay::command(&self.words(output), output)
    }

    fn words(&self, output: &Path) -> Vec<OsString> {
        let mut options = Vec::from(self.method.options().map(OsString::from));
        // A sample has only the id of its dispatch, whose kernel the trace names.
        options.push("--kernel-trace".into());
        self.replay.around_program(options, FORMAT, output)
    }
}
