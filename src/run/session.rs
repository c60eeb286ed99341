//! Conducts a run, from its plan to its recorded results.

use std::collections::BTreeMap;
use std::io;
use std::path::Path;

use rocpmc_analysis::recording::manifest::Manifest;
use rocpmc_core::catalog::Definition;
use rocpmc_core::export::{Definitions, NamedPlan};
use rocpmc_tool::Rank;
use rustix::process::Signal;

use super::child::{self, Signals};
use super::ending::Ending;
use super::error::Error;
use super::manifest;
use super::once::Once;
use super::replay::{Progress, Replay};
use super::results::Results;
use super::settings::Settings;
use crate::api::v1;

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
    rank: Option<Rank>,
}

impl Session {
    /// `agent` is the GPU that the plan is for.
    pub fn new(
        request: &v1::PlanRequest,
        plan: &v1::PlanResponse,
        agent: &v1::Agent,
        settings: Settings,
    ) -> Result<Self, Error> {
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
            Method::Once(Once::new(&manifest, &plan.definitions, &settings)?)
        } else {
            Method::Replay(Replay::find(&settings.install, command, *dry_run)?)
        };
        Ok(Self { settings, plan, manifest, method, rank })
    }

    /// Returns the folder that [`Self::open`] would take, and writes nothing.
    pub fn preview(&self) -> Result<Results, Error> {
        Results::preview(self.settings.folder.as_deref(), self.manifest.clone(), self.rank)
    }

    /// Takes the results folder. `report_file` is where this process would write the report.
    pub fn open(&self, report_file: Option<&Path>) -> Result<Results, Error> {
        Results::open(self.settings.folder.as_deref(), self.manifest.clone(), self.rank, report_file)
    }

    /// Runs the program as often as the plan needs. `define` writes the definitions of counters beside a job file.
    pub async fn record<E: From<Error>>(
        &self,
        results: &Results,
        signals: &mut Signals,
        define: impl AsyncFn(&[Definition], &Path) -> Result<Definitions, E>,
        announce: impl FnMut(Progress),
    ) -> Result<Ending, E> {
        let replay = match &self.method {
            Method::Once(once) => return Ok(self.record_once(once, results, signals).await?),
            Method::Replay(replay) => replay,
        };
        let mut definitions = BTreeMap::new();
        for number in results.manifest.unfinished(&results.folder) {
            let counters = self.plan.definitions_for(&self.plan.passes[number - 1]);
            definitions.insert(number, define(&counters, &results.job_file(number)).await?);
        }
        Ok(replay.run(results, &definitions, signals, self.settings.stdout_to_stderr, announce).await?)
    }

    async fn record_once(&self, once: &Once, results: &Results, signals: &mut Signals) -> Result<Ending, Error> {
        let mut command = once.prepare(results)?;
        results.begin_pass()?;
        if self.settings.stdout_to_stderr {
            command.stdout(io::stderr());
        }
        rocpmc_sys::signal_when_orphaned(&mut command, Signal::KILL.as_raw());
        let status = signals.see_through(&mut command.into()).await;
        let status = status.map_err(|cause| Error::NotStarted { program: self.settings.command[0].clone(), cause })?;
        if status != 0 {
            return Ok(Ending::Failed(status));
        }
        results.finish()
    }
}
