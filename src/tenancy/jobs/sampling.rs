//! Sampling for a job. A GPU that cannot be sampled is the job's all the same, and its time is a gap that says why.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use super::table::{JobTable, Run};
use super::{Job, Jobs, Mode};
use crate::sampler::{CompiledWatches, Sample, Subscriber, WatchSpec, lock};
use crate::tenancy::{DutyCycle, Error};

pub const INTERVAL: Duration = Duration::from_secs(1);
/// A report of this many values fits the 4 MiB that gRPC clients take by default.
const MAX_VALUES: usize = 16_384;

/// Refuses to sample more values than the report of a job with all these GPUs may have.
pub fn check_size(gpus: &CompiledWatches) -> Result<(), Error> {
    let values = gpus.iter().map(|(agent, watch)| watch.value_count_on(agent.index)).sum();
    if values > MAX_VALUES {
        return Err(Error::ReportTooLarge { values, gpus: gpus.len(), limit: MAX_VALUES });
    }
    Ok(())
}

/// What can be sampled for a job.
#[derive(Default)]
pub(super) struct Sampling {
    gpus: CompiledWatches,
    /// Why each of its other GPUs cannot, by PCI address.
    obstacles: BTreeMap<String, String>,
}

/// The way by which the monitor's samples reach the jobs.
#[derive(Clone)]
pub struct MonitorFeed(Arc<Mutex<JobTable>>);

impl MonitorFeed {
    pub fn give(&self, sample: &Sample, duty: Option<DutyCycle>) {
        lock(&self.0).add_sample_of_monitor(sample, duty);
    }
}

impl Jobs {
    pub(in crate::tenancy) fn monitor_feed(&self) -> MonitorFeed {
        MonitorFeed(self.table.clone())
    }

    /// This may wait for the SDK, so the table must not be locked.
    pub(super) fn prepare_sampling(&self, job: &Job) -> Sampling {
        if job.mode != Mode::Sampled {
            return Sampling::default();
        }
        self.compile(job).unwrap_or_else(|error| {
            let obstacles = job.gpus.iter().map(|gpu| (gpu.pci_address.clone(), error.to_string())).collect();
            Sampling { gpus: Vec::new(), obstacles }
        })
    }

    fn compile(&self, job: &Job) -> Result<Sampling, Error> {
        let settings = self.shared.settings();
        let mut agents = self.shared.backend.agents()?.to_vec();
        agents.retain(|agent| job.has(agent));
        let wanted = WatchSpec { with_contributions: true, ..settings.for_jobs.clone() };
        let gpus = wanted.compile(&agents, &settings.library)?;
        check_size(&gpus)?;
        let mut obstacles = BTreeMap::new();
        for left_out in job.gpus.iter().filter(|gpu| !gpus.iter().any(|(agent, _)| gpu.is(agent))) {
            let Some(agent) = agents.iter().find(|agent| left_out.is(agent)) else {
                obstacles.insert(left_out.pci_address.clone(), "this host no longer has the GPU".into());
                continue;
            };
            // Compiling for several GPUs skips one that cannot count, so the reason comes from compiling for it alone.
            if let Err(error) = wanted.compile(std::slice::from_ref(agent), &settings.library) {
                obstacles.insert(left_out.pci_address.clone(), error.to_string());
            }
        }
        Ok(Sampling { gpus, obstacles })
    }

    pub(super) fn begin_sampling(&self, run: &mut Run, Sampling { gpus, mut obstacles }: Sampling) {
        if run.job.mode != Mode::Sampled || run.subscription.is_some() {
            return;
        }
        let (now, duty) = (run.job.now(), self.shared.settings().duty_of_jobs);
        for gpu in &mut run.job.gpus {
            gpu.account_for_obstacle(now);
            gpu.longest_rest = duty.map(|duty| duty.longest_rest());
            let obstacle = obstacles.remove(&gpu.pci_address);
            if let Some(why) = &obstacle
                && obstacle != gpu.obstacle
            {
                tracing::warn!("cannot sample {} for job {}: {why}", gpu.pci_address, run.job.id);
            }
            gpu.obstacle = obstacle;
        }
        let is_its_turn = run.next_turn.take().is_some();
        if gpus.is_empty() {
            return;
        }
        // A first turn at once would give the job's start-up the weight of a whole period.
        if let Some(duty) = duty
            && !is_its_turn
        {
            run.next_turn = Some(duty.first_turn_after(now));
            return;
        }
        run.next_turn = duty.map(|duty| duty.turn_of_next_period(now));
        run.covered = gpus.iter().map(|(agent, _)| (agent.index, Duration::ZERO)).collect();
        let (table, serial) = (self.table.clone(), run.job.serial);
        let sink = Arc::new(move |sample| lock(&table).add_sample(serial, &sample));
        let subscriber = Subscriber { gpus, interval: INTERVAL, stretch: true, cumulative: false, sink };
        run.subscription = Some(self.shared.sampler.subscribe(subscriber, |_| {}));
    }

    /// Tries again for the jobs that an earlier daemon left running, and those of which nothing could be sampled.
    pub(in crate::tenancy) fn resume_sampling(&self) {
        self.sample_where(|run| run.next_turn.is_none());
    }

    /// Ends and begins the turns of the duty cycle. Between them a job has no subscription, and so needs no worker.
    pub(in crate::tenancy) fn take_turns(&self) {
        let duty = self.shared.settings().duty_of_jobs;
        for run in lock(&self.table).running() {
            if duty.is_some_and(|duty| duty.is_turn_over(run.covered.values(), INTERVAL)) {
                run.subscription = None;
            }
        }
        self.sample_where(|run| run.next_turn.is_some_and(|turn| duty.is_none() || run.job.now() >= turn));
    }

    fn sample_where(&self, is_due: impl Fn(&Run) -> bool) {
        let is_idle = |run: &&mut Run| run.job.mode == Mode::Sampled && run.subscription.is_none() && is_due(run);
        let idle: Vec<Job> = lock(&self.table).running().filter(is_idle).map(|run| run.job.clone()).collect();
        for job in idle {
            let sampling = self.prepare_sampling(&job);
            if let Some(run) = lock(&self.table).run(job.serial) {
                self.begin_sampling(run, sampling);
            }
        }
    }
}
