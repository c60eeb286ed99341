//! Starting, stopping and saving jobs.

mod error_estimate;
mod exclusive_use;
mod gpu;
mod holding;
mod labels;
mod record;
mod retention;
mod sampling;
mod table;
mod totals;
mod turn_scatter;

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

pub use exclusive_use::ExclusiveUse;
pub use gpu::JobGpu;
pub use labels::{Labels, check_labels};
pub use record::{ARRAY_ID, Job, JobHold, MAX_ID_BYTES, Mode, NO_OWNER, State, is_valid_id};
use record::{PREFIX, VERSION};
use rocpmc_core::catalog::{Agent, card_of};
pub use sampling::{INTERVAL, MonitorFeed, check_size};
use table::{JobTable, Run};
pub use totals::{JobTotals, JobValue};

use super::process::Process;
use super::shared::Shared;
use super::store::{COMPRESSED, Store};
use super::{Error, Warning};
use crate::sampler::{Subscription, lock};

const MAX_RUNNING: usize = 1024;

pub struct JobStart {
    pub id: String,
    pub owner: u32,
    pub labels: Labels,
    pub agents: Vec<Agent>,
    /// `None` leaves it to the site.
    pub mode: Option<Mode>,
    pub process: Option<Process>,
    pub time_limit: Option<Duration>,
}

/// One GPU of a running job.
pub struct Assignment {
    pub job: String,
    pub owner: u32,
    pub pci_address: String,
}

impl Assignment {
    pub fn card(&self) -> &str {
        card_of(&self.pci_address)
    }
}

pub struct Jobs {
    shared: Arc<Shared>,
    /// The sampler takes this lock to add a sample, so nothing may wait while holding it.
    table: Arc<Mutex<JobTable>>,
    /// This lock is held while a job's file is written, so that no older copy replaces a newer one.
    saving: Mutex<()>,
    /// Starts take turns, so that a client's retry is never taken for another run.
    starting: Mutex<()>,
    /// This lock is held until the sampler is told which cards are held, so that changes reach it in order.
    applying_holds: Mutex<()>,
}

fn read(store: &Store, name: &str) -> Option<Job> {
    store.read(name, "a job's report", VERSION).map(Job::upgraded)
}

impl Jobs {
    pub(super) fn load(shared: Arc<Shared>) -> Self {
        let mut table = JobTable::default();
        let mut running = Vec::new();
        let names = shared.store.names(PREFIX);
        for name in &names {
            // An earlier release left the job running, and its file has been written anew since.
            if names.binary_search(&format!("{name}{COMPRESSED}")).is_ok() {
                shared.store.remove(name);
                continue;
            }
            let Some(job) = read(&shared.store, name) else { continue };
            table.last_serial = table.last_serial.max(job.serial);
            table.last_closing_serial = table.last_closing_serial.max(job.closing_serial);
            if job.state == State::Running {
                if *name != job.file_name() && shared.store.write(&job.file_name(), &job).is_ok() {
                    shared.store.remove(name);
                }
                running.push(job);
            } else {
                table.archive(&job, name.clone());
            }
        }
        // This may close a run, so it waits until the last closing serial is known.
        for job in running {
            table.begin(job.into());
        }
        let jobs = Self {
            shared,
            table: Arc::new(Mutex::new(table)),
            saving: Mutex::default(),
            starting: Mutex::default(),
            applying_holds: Mutex::default(),
        };
        jobs.close_missed();
        jobs.apply_holds();
        jobs
    }

    pub fn running(&self) -> Vec<Job> {
        lock(&self.table).running().map(|run| run.job.clone()).collect()
    }

    /// The runs that are over, newest first. A file is read only when the iterator comes to it.
    pub fn closed(&self) -> impl Iterator<Item = Job> {
        let table = lock(&self.table);
        let mut by_name: BTreeMap<String, Option<Job>> =
            table.archived.values().map(|run| (run.file_name.clone(), None)).collect();
        for Run { job, .. } in table.runs.iter().filter(|run| run.job.state != State::Running) {
            by_name.insert(job.file_name(), Some(job.clone()));
        }
        by_name.into_iter().rev().filter_map(|(name, in_memory)| in_memory.or_else(|| read(&self.shared.store, &name)))
    }

    pub fn assignments(&self) -> Vec<Assignment> {
        let mut assignments = Vec::new();
        for Run { job, .. } in lock(&self.table).running() {
            for gpu in &job.gpus {
                let pci_address = gpu.pci_address.clone();
                assignments.push(Assignment { job: job.id.clone(), owner: job.owner, pci_address });
            }
        }
        assignments
    }

    /// The run of a job that is so many `earlier` than its latest.
    pub fn report(&self, id: &str, earlier: usize) -> Result<Job, Error> {
        let table = lock(&self.table);
        let serials = table.serials_of(id);
        if serials.is_empty() {
            return Err(Error::NoSuchJob(id.into()));
        }
        let Some(&serial) = serials.iter().nth_back(earlier) else {
            return Err(Error::NoSuchRun { id: id.into(), earlier_runs: serials.len() - 1 });
        };
        let in_memory = table.in_memory(serial);
        let file_name = table.archived.get(&serial).map(|run| run.file_name.clone());
        drop(table);
        let found = in_memory.or_else(|| read(&self.shared.store, &file_name?));
        let mut job = found.ok_or_else(|| Error::NoSuchJob(id.into()))?;
        if job.state == State::Running {
            job.seen = job.now();
            job.gpus.iter_mut().for_each(|gpu| gpu.settle(job.seen));
        }
        Ok(job)
    }

    /// Starting a running job with the same options only renews the time limit. With other options, the running job is
    /// closed first. A job that cannot be saved or sampled starts all the same, with a warning: who may hold its GPUs
    /// depends on it.
    pub(super) fn start(&self, start: JobStart) -> Result<(Job, Vec<Warning>), Error> {
        let settings = self.shared.settings();
        let mut job = Job::new(start.id, start.owner, start.mode.unwrap_or(Mode::of_site(&settings)), &start.agents);
        job.labels = start.labels;
        job.process = start.process;
        job.time_limit = start.time_limit;
        job.limit_hold(&settings);
        let mut warnings = Vec::new();
        let starting = lock(&self.starting);
        match self.renew(&job) {
            Some(renewed) => job = renewed,
            None => warnings.extend(self.begin(&mut job)?),
        }
        drop(starting);
        let release = self.apply_holds();
        let job = lock(&self.table).in_memory(job.serial).unwrap_or(job);
        warnings.extend(job.warning_of_hold());
        for gpu in &job.gpus {
            if let Some(why) = &gpu.obstacle {
                warnings.push(Warning::GpuNotSampled { gpu: gpu.index, why: why.clone() });
            }
        }
        warnings.extend(self.save_one(job.serial).map(Warning::ReportUnsaved));
        if job.hold.is_some() && !release.wait() {
            return Err(Error::StillLocked);
        }
        Ok((job, warnings))
    }

    /// The running job that is the same as `asked`, if there is one, with the time limit counted from now.
    fn renew(&self, asked: &Job) -> Option<Job> {
        let mut table = lock(&self.table);
        let job = table.running_under(&asked.id).filter(|job| job.has_options_of(asked))?;
        if let Some(limit) = asked.time_limit {
            job.time_limit = Some(job.age() + limit);
        }
        Some(job.clone())
    }

    /// Returns a warning if that closes an earlier run.
    fn begin(&self, job: &mut Job) -> Result<Option<Warning>, Error> {
        let mut table = lock(&self.table);
        let earlier = table.running_under(&job.id).map(|earlier| earlier.serial);
        if earlier.is_none() && table.running().count() >= MAX_RUNNING {
            return Err(Error::TooMany("running jobs"));
        }
        job.serial = job.serial.max(table.last_serial + 1);
        table.last_serial = job.serial;
        drop(table);
        let sampling = self.prepare_sampling(job);
        let mut warning = None;
        if let Some(earlier) = earlier {
            self.close(earlier, table::started_again());
            self.save_one(earlier);
            warning = Some(Warning::JobRestarted(job.id.clone()));
        }
        let mut table = lock(&self.table);
        let mut run = Run::from(job.clone());
        self.begin_sampling(&mut run, sampling);
        table.begin(run);
        tracing::info!("job started {job} mode={:?}", job.mode);
        Ok(warning)
    }

    /// Stopping a job that has stopped changes nothing. The warning says if its report could not be saved yet.
    pub fn stop(&self, id: &str) -> Result<(Job, Option<Warning>), Error> {
        let serial = self.report(id, 0)?.serial;
        let job = match self.close(serial, State::Stopped) {
            Some(closed) => closed,
            None => self.report(id, 0)?,
        };
        self.apply_holds();
        Ok((job, self.save_one(serial).map(Warning::ReportUnsaved)))
    }

    /// A job that is stopped ran until now, and any other until it was last seen. `None` if it was closed already.
    fn close(&self, serial: u64, state: State) -> Option<Job> {
        let subscription = lock(&self.table).run(serial).and_then(|run| run.subscription.take());
        if let Some(subscription) = subscription {
            subscription.finish();
        }
        let mut table = lock(&self.table);
        let run = table.run(serial)?;
        if state == State::Stopped {
            run.job.seen = run.job.now();
        }
        table.close(serial, state)
    }

    pub(super) fn close_missed(&self) {
        let longest = self.shared.settings().longest_job;
        let mut over = Vec::new();
        for Run { job, .. } in lock(&self.table).running() {
            match job.missed_end(longest) {
                Some(how) => over.push((job.serial, how)),
                None => job.seen = job.now(),
            }
        }
        for (serial, how) in over {
            self.close(serial, State::EndMissed(how.into()));
            self.apply_holds();
            self.save_one(serial);
        }
    }

    /// Takes the last samples of the running jobs, and saves them.
    pub(super) fn flush(&self) {
        let subscriptions: Vec<_> = lock(&self.table).running().filter_map(|run| run.subscription.take()).collect();
        subscriptions.into_iter().for_each(Subscription::finish);
        self.save();
    }

    /// Writes every job that is in memory, one at a time so that no call waits for them all.
    pub(super) fn save(&self) {
        let serials: Vec<u64> = lock(&self.table).runs.iter().map(|run| run.job.serial).collect();
        for serial in serials {
            self.save_one(serial);
        }
    }

    /// A closed job then leaves memory, and may push another report out. Returns what went wrong, if anything.
    fn save_one(&self, serial: u64) -> Option<String> {
        let _saving = lock(&self.saving);
        let store = &self.shared.store;
        let job = lock(&self.table).in_memory(serial)?;
        let problem = store.write(&job.file_name(), &job).err();
        if job.state == State::Running {
            return problem;
        }
        let mut table = lock(&self.table);
        if problem.is_none() && store.is_kept() {
            table.archive(&job, job.file_name());
        }
        let evicted = table.evict(self.shared.settings().kept_reports);
        drop(table);
        evicted.iter().for_each(|name| store.remove(name));
        problem
    }
}
