//! Starts the program, once or for each pass, and keeps what it recorded.

use std::io;
use std::os::unix::fs::FileTypeExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use rocpmc_analysis::recording::manifest::run_state::RunState;
use rocpmc_analysis::recording::pc_samples::{self, LINES_FOLDER, PcSamples};
use rocpmc_analysis::recording::{self, Filter, Recording};
use rocpmc_core::export::Definitions;
use rustix::process::Signal;

use super::child::{Exit, Signals, status_of};
use super::error::{Error, Obstacle};
use super::folder_choice;
use super::input::{self, Input};
use super::launcher::LauncherCall;
use super::lines::Lines;
use super::once::Once;
use super::replay::{self, Replay};
use super::results::Results;
use super::settings::Settings;
use super::stamps::{self, EditWatch};

/// `timeout` ends with this status when it has signalled its program.
const TIMED_OUT: u8 = 124;

/// Says how one start of the program ended. A status is the program's own, as a shell gives it.
#[derive(Clone, Copy)]
pub enum Step {
    Done,
    /// A signal asked the program to end, as happens to every server.
    Signalled(Exit),
    Failed(u8),
}

impl Step {
    pub fn status(self) -> u8 {
        match self {
            Self::Done => 0,
            Self::Signalled(exit) => exit.status,
            Self::Failed(status) => status,
        }
    }
}

/// Holds what every start of the program shares.
pub struct Recorder<'a> {
    settings: &'a Settings,
    signals: &'a mut Signals,
    input: Input,
    input_folder: PathBuf,
    /// A program that starts only once needs no watch.
    watch: Option<EditWatch<'a>>,
}

impl<'a> Recorder<'a> {
    /// `first_run` is the folder of `results`, or of the first of its repeats.
    pub fn new(
        settings: &'a Settings,
        results: &Results,
        first_run: &Path,
        signals: &'a mut Signals,
    ) -> Result<Self, Error> {
        let input_folder = results.kept_input_folder(first_run);
        let counts_once = (settings.once || results.manifest.passes.len() == 1) && settings.repeat.unwrap_or(1) == 1;
        if counts_once && !settings.lines {
            return Ok(Self { settings, signals, input: Input::Inherited, input_folder, watch: None });
        }
        // This is what a shell makes of `<(command)`.
        let is_pipe =
            |word: &Path| word.starts_with("/dev/fd") && word.metadata().is_ok_and(|file| file.file_type().is_fifo());
        if let Some(pipe) = settings.command.iter().find(|word| is_pipe(word.as_ref())) {
            return Err(Error::PipeAmongArguments(pipe.clone()));
        }
        let mut watch = EditWatch::new(&settings.command, results.manifest.ranks.is_some());
        let is_resumed =
            results.repeat > 1 || results.manifest.unfinished(first_run).len() < results.manifest.passes.len();
        if is_resumed && let Some(stored) = folder_choice::stored_manifest(first_run)? {
            watch.resume(&stored);
        }
        let obstacle = Obstacle::FileChanged(stamps::INPUT.into());
        let input = Input::for_passes(&input_folder, is_resumed).map_err(Error::Input)?;
        let input = input.ok_or(Error::Folder { folder: results.root.clone(), obstacle })?;
        Ok(Self { settings, signals, input, input_folder, watch: Some(watch) })
    }

    /// Removes the input that was kept for later passes.
    pub fn discard_input(&self) {
        input::discard(&self.input_folder);
    }

    /// Runs the program with the passes taking turns. What was counted stays, however the program ends.
    pub async fn once(&mut self, once: &Once, results: &mut Results) -> Result<Step, Error> {
        let command = once.prepare(results)?;
        let attempt = results.begin_attempt()?;
        let step = self.start(command, false).await.inspect_err(|_| results.clear_attempt())?;
        if let Step::Done = step {
            // A run of an edited program must not be read as a repeat of the others.
            self.check_edits(results, false).inspect_err(|_| results.discard_turns())?;
        }
        match step {
            _ if attempt.is_disk_full() => results.mark_attempt(RunState::DiskFull),
            Step::Done => results.clear_attempt(),
            Step::Signalled(_) => results.mark_attempt(RunState::Signalled),
            Step::Failed(status) => results.mark_attempt(RunState::Failed(status)),
        }
        Ok(step)
    }

    /// Runs one pass under rocprofv3. A pass that a signal ended is kept if its files are whole.
    pub async fn pass(
        &mut self,
        replay: &Replay,
        results: &mut Results,
        number: usize,
        definitions: &Definitions,
    ) -> Result<Step, Error> {
        let attempt = results.begin_attempt()?;
        let step = self.start(replay.prepare(results, number, definitions, &attempt.folder)?, true).await?;
        let is_signalled = match step {
            Step::Done => false,
            Step::Signalled(exit) if is_whole(&attempt.folder, exit) => true,
            Step::Signalled(_) => {
                results.mark_attempt(RunState::Signalled);
                return Ok(step);
            }
            Step::Failed(status) => {
                results.mark_attempt(RunState::Failed(status));
                return Ok(step);
            }
        };
        self.check_edits(results, is_signalled)?;
        if !replay::may_be_empty(&results.manifest, number) && !recording::has_counters(&attempt.folder) {
            return Err(Error::EmptyPass(number));
        }
        results.keep_pass(attempt, number, is_signalled)?;
        Ok(step)
    }

    /// Runs the program under rocprofv3's sampling, and returns also whether samples were kept.
    pub async fn lines(&mut self, lines: &Lines, results: &mut Results) -> Result<(Step, bool), Error> {
        let scratch = results.begin_lines()?;
        let output = scratch.path().join(LINES_FOLDER);
        let step = self.start(lines.command(&output), true).await?;
        let is_whole = match step {
            Step::Done => true,
            Step::Signalled(exit) => {
                exit.status != status_of(Signal::KILL) && PcSamples::read(&output, &Filter::default()).is_ok()
            }
            Step::Failed(_) => false,
        };
        let is_kept = is_whole && pc_samples::has_samples(&output);
        if is_kept {
            self.check_edits(results, !matches!(step, Step::Done))?;
            results.keep_lines(&output)?;
        }
        Ok((step, is_kept))
    }

    fn check_edits(&mut self, results: &mut Results, is_signalled: bool) -> Result<(), Error> {
        let Some(watch) = &mut self.watch else { return Ok(()) };
        match watch.edited_file(is_signalled) {
            Some(file) => Err(Error::ChangedMeanwhile(file)),
            None => results.store_stamps(watch),
        }
    }

    async fn start(&mut self, mut command: Command, has_rocprofv3: bool) -> Result<Step, Error> {
        let Settings { command: words, stdout_to_stderr, .. } = self.settings;
        if *stdout_to_stderr {
            command.stdout(io::stderr());
        }
        // An orphan would disturb the counters of the next run. A launcher needs the time to end its ranks.
        let signal = if LauncherCall::find(words).is_some() { Signal::TERM } else { Signal::KILL };
        rocpmc_sys::signal_when_orphaned(&mut command, signal.as_raw());
        let feeder = self.input.connect(&mut command).map_err(Error::Input)?;
        let program = command.get_program().to_owned();
        // The command keeps the feeder's pipe open, and so outlives the feeder.
        let mut command = command.into();
        let exit = self.signals.supervise(&mut command, has_rocprofv3).await;
        let fed = feeder.map_or(Ok(()), |feeder| feeder.finish());
        let exit = exit.map_err(|cause| Error::NotStarted { program, cause })?;
        fed.map_err(Error::Input)?;
        let asks_to_end = [Signal::HUP, Signal::INT, Signal::QUIT, Signal::TERM, Signal::KILL].map(status_of);
        let has_timed_out = exit.status == TIMED_OUT && words.iter().any(|word| Path::new(word).ends_with("timeout"));
        Ok(match exit.status {
            status if exit.interruption.is_some() || asks_to_end.contains(&status) || has_timed_out => {
                Step::Signalled(exit)
            }
            0 => Step::Done,
            status => Step::Failed(status),
        })
    }
}

/// Whether rocprofv3 wrote all its files in `folder`. SIGKILL may cut a CSV file at the end of a line, unnoticed.
fn is_whole(folder: &Path, exit: Exit) -> bool {
    exit.status != status_of(Signal::KILL) && Recording::read(folder, &Filter::default()).is_ok()
}
