//! The runs of jobs that this host knows: those in memory, and the names of those on disk.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, SystemTime};

use super::record::{Job, Mode, State};
use super::retention::{self, Claim};
use crate::sampler::{Sample, Subscription};
use crate::tenancy::DutyCycle;

#[derive(Default)]
pub struct JobTable {
    /// The running jobs in order of their starts, and the closed ones that are not on disk in order of their ends.
    pub runs: Vec<Run>,
    /// The other closed jobs, by serial.
    pub archived: BTreeMap<u64, ArchivedRun>,
    /// The highest serial and closing serial so far.
    pub last_serial: u64,
    pub last_closing_serial: u64,
}

pub struct Run {
    pub job: Job,
    pub subscription: Option<Subscription>,
    /// How much time the subscription's samples have covered, by GPU.
    pub covered: BTreeMap<u32, Duration>,
    /// When the next turn of the duty cycle begins, by the job's clock.
    pub next_turn: Option<SystemTime>,
}

impl From<Job> for Run {
    fn from(job: Job) -> Self {
        Self { job, subscription: None, covered: BTreeMap::new(), next_turn: None }
    }
}

/// What stays in memory of a closed job that is on disk.
pub struct ArchivedRun {
    pub file_name: String,
    id: String,
    array_id: Option<String>,
    closing_serial: u64,
    claim: Claim,
}

impl JobTable {
    pub fn archive(&mut self, job: &Job, file_name: String) {
        self.runs.retain(|run| run.job.serial != job.serial);
        let run = ArchivedRun {
            file_name,
            id: job.id.clone(),
            array_id: job.array_id().map(Into::into),
            closing_serial: job.closing_serial,
            claim: Claim::of(job),
        };
        self.archived.insert(job.serial, run);
    }

    /// Closes an earlier run under the same id. A daemon that was killed may have left both on disk as running.
    pub fn begin(&mut self, run: Run) {
        if let Some(earlier) = self.running_under(&run.job.id).map(|earlier| earlier.serial) {
            self.close(earlier, started_again());
        }
        self.runs.push(run);
    }

    pub fn running(&mut self) -> impl Iterator<Item = &mut Run> {
        self.runs.iter_mut().filter(|run| run.job.state == State::Running)
    }

    pub fn running_under(&mut self, id: &str) -> Option<&mut Job> {
        self.running().map(|run| &mut run.job).find(|job| job.id == id)
    }

    /// `None` once it is closed.
    pub fn run(&mut self, serial: u64) -> Option<&mut Run> {
        self.running().find(|run| run.job.serial == serial)
    }

    pub fn in_memory(&self, serial: u64) -> Option<Job> {
        self.runs.iter().find(|run| run.job.serial == serial).map(|run| run.job.clone())
    }

    /// The serials of the runs that have this id or array id, oldest first.
    pub fn serials_of(&self, id: &str) -> BTreeSet<u64> {
        let in_memory = self.runs.iter().map(|Run { job, .. }| (job.serial, &job.id, job.array_id()));
        let on_disk = self.archived.iter().map(|(serial, run)| (*serial, &run.id, run.array_id.as_deref()));
        let named = in_memory.chain(on_disk).filter(|(_, own_id, array_id)| *own_id == id || *array_id == Some(id));
        named.map(|(serial, ..)| serial).collect()
    }

    fn is_shared(&mut self, sample: &Sample) -> bool {
        self.running().filter(|run| run.job.has(&sample.agent)).count() > 1
    }

    pub fn add_sample(&mut self, serial: u64, sample: &Sample) {
        let is_shared = self.is_shared(sample);
        if let Some(run) = self.run(serial) {
            *run.covered.entry(sample.agent.index).or_default() += sample.length;
            run.job.add(sample, is_shared);
        }
    }

    /// Gives the sample to the jobs on its GPU that have no sampling of their own.
    pub fn add_sample_of_monitor(&mut self, sample: &Sample, duty: Option<DutyCycle>) {
        let is_shared = self.is_shared(sample);
        for Run { job, .. } in self.running().filter(|run| run.job.mode == Mode::Recorded) {
            let Some(gpu) = job.gpus.iter_mut().find(|gpu| gpu.is(&sample.agent)) else { continue };
            gpu.longest_rest = duty.map(|duty| duty.longest_rest());
            job.add(sample, is_shared);
        }
    }

    /// Returns the closed job, unless it was closed already.
    pub fn close(&mut self, serial: u64, state: State) -> Option<Job> {
        let position = self.runs.iter().position(|run| run.job.serial == serial && run.job.state == State::Running)?;
        let Run { mut job, .. } = self.runs.remove(position);
        match &state {
            State::EndMissed(how) => tracing::info!("job closed {job}: {how}"),
            _ => tracing::info!("job stopped {job}"),
        }
        self.last_closing_serial += 1;
        job.close(state, self.last_closing_serial);
        let addresses: Vec<&String> = job.gpus.iter().map(|gpu| &gpu.pci_address).collect();
        for other in self.running() {
            let now = other.job.now();
            for gpu in other.job.gpus.iter_mut().filter(|gpu| addresses.contains(&&gpu.pci_address)) {
                gpu.mark_shared(now);
            }
        }
        self.runs.push(job.clone().into());
        Some(job)
    }

    /// Forgets the closed jobs that are past the limit, and returns the files to remove.
    pub fn evict(&mut self, kept: usize) -> Vec<String> {
        let closed = self.runs.iter().filter(|run| run.job.state != State::Running);
        let unsaved: Vec<_> = closed.map(|run| (run.job.serial, Claim::of(&run.job))).collect();
        let surplus = retention::surplus(unsaved.iter().map(|(serial, claim)| (*serial, claim)), kept);
        self.runs.retain(|run| !surplus.contains(&run.job.serial));

        let mut saved = Vec::from_iter(&self.archived);
        saved.sort_by_key(|(_, run)| run.closing_serial);
        let surplus = retention::surplus(saved.into_iter().map(|(serial, run)| (*serial, &run.claim)), kept);
        surplus.iter().filter_map(|serial| self.archived.remove(serial)).map(|run| run.file_name).collect()
    }
}

pub fn started_again() -> State {
    State::EndMissed("it was started again".into())
}
