//! Conducts a run, from its plan to its recorded results.

use std::path::Path;
use std::time::{Duration, Instant};

use rocpmc_analysis::recording::manifest::Manifest;
use rocpmc_core::catalog::Definition;
use rocpmc_core::export::{Definitions, NamedPlan};
use rocpmc_tool::Rank;

use super::captures;
use super::child::{self, Signals};
use super::ending::Ending;
use super::error::{Error, Obstacle};
use super::folder_choice::FolderChoice;
use super::lines::Lines;
use super::manifest;
use super::once::Once;
use super::recorder::{Recorder, Step};
use super::replay::Replay;
use super::results::Results;
use super::settings::Settings;
use crate::api::v1;

/// Tells what is about to start.
#[derive(Clone, Copy)]
pub enum Progress {
    Repeat { number: u32, total: u32 },
    Pass { number: usize, done: usize, total: usize, time_left: Option<Duration> },
    Lines,
}

/// Says what became of a session.
pub struct Outcome {
    /// The folder of the last run that was started.
    pub results: Results,
    pub ending: Ending,
    /// The status that the program would have ended with alone. It is never 0 for [`Ending::Failed`].
    pub status: u8,
    /// Samples of program counters were asked for, and this process has none.
    pub lacks_lines: bool,
}

pub enum Method {
    Replay(Replay),
    Once(Once),
}

/// A run that is planned, and has touched no file yet.
pub struct Session {
    pub settings: Settings,
    pub plan: NamedPlan,
    pub manifest: Manifest,
    pub method: Method,
    pub lines: Option<Lines>,
    rank: Option<Rank>,
}

impl Session {
    /// `agent` is the GPU that the plan is for. `stock` has the SDK's own definitions, which only `--once` needs.
    pub async fn new(
        request: &v1::PlanRequest,
        plan: &v1::PlanResponse,
        agent: &v1::Agent,
        mut settings: Settings,
        stock: Vec<Definition>,
    ) -> Result<Self, Error> {
        if !settings.once {
            settings.every_pass.extend(captures::job_keys(&settings.captures).ok_or(Error::NeedsOnce)?);
        }
        let Settings { command, dry_run, .. } = &settings;
        if plan.passes.is_empty() {
            return Err(Error::NothingToCollect);
        }
        if !dry_run && child::locate(&command[0]).is_none() {
            return Err(Error::NoProgram(command[0].clone()));
        }
        let rank = Rank::of_this_process();
        let manifest = manifest::of_plan(request, plan, agent, &settings, rank)?;
        let plan = NamedPlan::from(plan);
        let method = if settings.once {
            Method::Once(Once::new(&manifest, &plan.definitions, stock, &settings)?)
        } else {
            Method::Replay(Replay::find(&settings.install, command, *dry_run)?)
        };
        let lines = if settings.lines { Some(Lines::new(&settings, &manifest.gpu.arch).await?) } else { None };
        Ok(Self { settings, plan, manifest, method, lines, rank })
    }

    fn choice<'a>(&'a self, named: Option<&'a Path>, repeat: u32) -> FolderChoice<'a> {
        FolderChoice { settings: &self.settings, manifest: &self.manifest, rank: self.rank, named, repeat }
    }

    /// Returns what `take` makes of the first repeat, from number `first` on, that has not finished.
    fn first_unfinished(
        &self,
        named: Option<&Path>,
        first: u32,
        take: fn(FolderChoice) -> Result<Results, Error>,
    ) -> Result<Results, Error> {
        let last = self.settings.repeat.unwrap_or(1);
        for repeat in first..last {
            match take(self.choice(named, repeat)) {
                Err(Error::Folder { obstacle: Obstacle::Finished, .. }) => {}
                taken => return taken,
            }
        }
        take(self.choice(named, last))
    }

    /// Returns the folders that the runs would take, and writes nothing.
    pub fn preview(&self) -> Result<Vec<Results>, Error> {
        let first = self.first_unfinished(self.settings.folder.as_deref(), 1, Results::preview)?;
        let (root, later) = (first.root.clone(), first.repeat + 1..=self.settings.repeat.unwrap_or(1));
        let later = later.map(|repeat| Results::preview(self.choice(Some(&root), repeat)));
        std::iter::once(Ok(first)).chain(later).collect()
    }

    /// Takes the folder of the first run.
    pub fn open(&self) -> Result<Results, Error> {
        self.first_unfinished(self.settings.folder.as_deref(), 1, Results::open)
    }

    /// Runs the program as often as the plan needs. `define` writes the definitions of counters beside a job file.
    pub async fn record<E: From<Error>>(
        &self,
        mut results: Results,
        signals: &mut Signals,
        define: impl AsyncFn(&[Definition], &Path) -> Result<Definitions, E>,
        mut announce: impl FnMut(Progress, &Results),
    ) -> Result<Outcome, E> {
        let first_run = self.choice(None, 1).folder_in(&results.root);
        let mut recorder = Recorder::new(&self.settings, &results, &first_run, signals)?;
        loop {
            if let Some(total) = self.settings.repeat {
                announce(Progress::Repeat { number: results.repeat, total }, &results);
            }
            let step = match &self.method {
                Method::Once(once) => recorder.once(once, &mut results).await?,
                Method::Replay(replay) => {
                    self.replay(replay, &mut recorder, &mut results, &define, &mut announce).await?
                }
            };
            let is_last = results.repeat >= self.settings.repeat.unwrap_or(1);
            let (mut status_of_lines, mut has_lines) = (0, false);
            // Ranks start the program in step, whether or not each has counted anything.
            if let (Some(lines), Step::Done, true) = (&self.lines, step, is_last)
                && (self.rank.is_some() || results.has_counters())
            {
                announce(Progress::Lines, &results);
                let (step, is_kept) = recorder.lines(lines, &mut results).await?;
                (status_of_lines, has_lines) = (step.status(), is_kept);
            }
            let (ending, status) = match step {
                Step::Done => (results.finish()?, status_of_lines),
                Step::Signalled(exit) => match results.finish() {
                    Err(Error::EmptyRun | Error::EmptyPass(_)) => (Ending::Failed, exit.status_as_failure()),
                    ending => (ending?, exit.status),
                },
                Step::Failed(status) => (Ending::Failed, status),
            };
            if matches!(step, Step::Done) && !is_last {
                results = self.first_unfinished(Some(&results.root), results.repeat + 1, Results::open)?;
                continue;
            }
            if matches!(step, Step::Done) || self.settings.once || (is_last && results.passes_to_run().is_empty()) {
                recorder.discard_input();
            }
            return Ok(Outcome { results, ending, status, lacks_lines: self.lines.is_some() && !has_lines });
        }
    }

    /// Runs the passes that have not finished, until one does not end well.
    async fn replay<E: From<Error>>(
        &self,
        replay: &Replay,
        recorder: &mut Recorder<'_>,
        results: &mut Results,
        define: &impl AsyncFn(&[Definition], &Path) -> Result<Definitions, E>,
        announce: &mut impl FnMut(Progress, &Results),
    ) -> Result<Step, E> {
        let (total, left, began) = (self.manifest.passes.len(), results.passes_to_run(), Instant::now());
        for (ran, &number) in left.iter().enumerate() {
            let to_go = left.len() - ran;
            let time_left = if ran > 0 { Some(began.elapsed().mul_f64(to_go as f64 / ran as f64)) } else { None };
            announce(Progress::Pass { number, done: total - to_go, total, time_left }, results);
            let counters = self.plan.definitions_for(&self.plan.passes[number - 1]);
            let definitions = define(&counters, &results.job_file(number)).await?;
            let step = recorder.pass(replay, results, number, &definitions).await?;
            if !matches!(step, Step::Done) {
                return Ok(step);
            }
        }
        Ok(Step::Done)
    }
}
