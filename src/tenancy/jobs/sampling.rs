//! Sampling for a job. A GPU that cannot be sampled is the job's all the same, and its time is a gap that says why.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use super::table::Run;
use super::{Job, Jobs, Mode};
use crate::sampler::{CompiledWatches, Subscriber, WatchSpec, lock};
use crate::tenancy::Error;

const INTERVAL: Duration = Duration::from_secs(1);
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

impl Jobs {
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
        run.job.account_for_obstacles(run.job.now());
        for gpu in &mut run.job.gpus {
            let obstacle = obstacles.remove(&gpu.pci_address);
            if let Some(why) = &obstacle
                && obstacle != gpu.obstacle
            {
                tracing::warn!("cannot sample {} for job {}: {why}", gpu.pci_address, run.job.id);
            }
            gpu.obstacle = obstacle;
        }
        if gpus.is_empty() {
            return;
        }
        let (table, serial) = (self.table.clone(), run.job.serial);
        let sink = Arc::new(move |sample| lock(&table).add_sample(serial, &sample));
        let subscriber = Subscriber { gpus, interval: INTERVAL, stretch: true, cumulative: false, sink };
        run.subscription = Some(self.shared.sampler.subscribe(subscriber, |_| {}));
    }

    /// Tries again for the jobs that an earlier daemon left running, and those of which nothing could be sampled.
    pub(in crate::tenancy) fn resume_sampling(&self) {
        let is_idle = |run: &&mut Run| run.job.mode == Mode::Sampled && run.subscription.is_none();
        let idle: Vec<Job> = lock(&self.table).running().filter(is_idle).map(|run| run.job.clone()).collect();
        for job in idle {
            let sampling = self.prepare_sampling(&job);
            if let Some(run) = lock(&self.table).run(job.serial) {
                self.begin_sampling(run, sampling);
            }
        }
    }
}
