//! When the worker starts and ends. Ending it is the only way to free a device lock, and a new one is the only way
//! to add a GPU.

use std::collections::BTreeSet;
use std::time::Duration;

use super::{Engine, Running};
use crate::device::worker::Failure;
use crate::device::{self, GpuToCount};
use crate::sampler::restarts::Backoff;
use crate::sampler::sampled_gpu::SampledGpu;
use crate::sampler::{Cause, Gap};

/// The wait after the worker fails: the first, and the longest.
const WORKER_BACKOFF: (Duration, Duration) = (Duration::from_millis(100), Duration::from_secs(60));
/// The wait before trying again a GPU on which the worker cannot even start.
const GPU_BACKOFF: (Duration, Duration) = (Duration::from_secs(10), Duration::from_secs(600));
/// Earlier failures are forgotten once a worker has lived this long.
const PROVEN_AFTER: Duration = Duration::from_secs(3);
const ISOLATE_CALLS_FOR: Duration = Duration::from_secs(10);
const CHECK_EVERY: Duration = Duration::from_secs(1);
const RESTARTING: &str = "the worker is restarting, because the GPUs or counters to sample have changed";
const STUCK: &str = "an earlier worker is stuck in the driver with this GPU's device lock; see `dmesg`";

impl Engine {
    pub(super) fn supervise(&mut self) {
        let now = (self.clock)();
        self.stuck.retain_mut(|stuck| !stuck.session.end());
        self.scan_if_due();
        let (suspects, wanted): (Vec<u32>, Vec<u32>) =
            self.claim_wanted(now).into_iter().partition(|gpu| self.sampled_gpus[gpu].is_suspect);
        if let Some(worker) = &self.worker {
            let is_outdated = wanted.iter().any(|gpu| !self.sampled_gpus[gpu].is_served)
                || worker.gpus.keys().any(|gpu| !self.sampled_gpus.contains_key(gpu));
            // One start is kept in reserve, so that the other GPUs resume at once after the next hold or crash.
            let may_replace = self.restart_budget.allows(2, now) && self.backoff.waiting(now).is_none();
            if wanted.is_empty() || (is_outdated && may_replace) {
                self.end_worker();
            }
        }
        if !suspects.is_empty() {
            self.try_alone(&suspects);
        } else if self.worker.is_none()
            && !wanted.is_empty()
            && self.restart_budget.allows(1, now)
            && self.backoff.waiting(now).is_none()
        {
            self.start_worker(&wanted);
            // A start takes long enough for a profiler to have come meanwhile.
            self.scan_if_due();
        }
        let in_use = self.worker.iter().chain(&self.stuck).flat_map(|worker| worker.gpus.values().map(String::as_str));
        let in_use: BTreeSet<&str> =
            in_use.chain(wanted.iter().map(|gpu| self.sampled_gpus[gpu].agent.card())).collect();
        self.lock_files.keep_only(&in_use);
    }

    fn is_stuck(&self, card: &str) -> bool {
        self.stuck.iter().flat_map(|stuck| stuck.gpus.values()).any(|locked| locked == card)
    }

    /// The GPUs that nothing stands in the way of, with their lock files taken.
    fn claim_wanted(&mut self, now: Duration) -> Vec<u32> {
        let is_free = |sampled: &&SampledGpu| {
            sampled.backoff.waiting(now).is_none()
                && self.why_held(sampled.agent.card()).is_none()
                && !self.is_stuck(sampled.agent.card())
        };
        let free: Vec<&SampledGpu> = self.sampled_gpus.values().filter(is_free).collect();
        let claimed =
            free.into_iter().filter(|sampled| sampled.agent.mock || self.lock_files.take(sampled.agent.card()));
        claimed.map(|sampled| sampled.agent.index).collect()
    }

    pub(super) fn why_unserved(&self, sampled: &SampledGpu, now: Duration) -> Gap {
        let card = sampled.agent.card();
        if let Some(gap) = self.why_held(card) {
            return gap;
        }
        if self.is_stuck(card) {
            return Gap::new(Cause::Failed, STUCK);
        }
        if let Some(cause) = sampled.backoff.waiting(now) {
            return cause.clone();
        }
        if let Some(cause) = self.lock_files.why_refused(card) {
            return cause;
        }
        let was_failing = sampled.gap.as_ref().is_none_or(|gap| gap.cause == Cause::Failed);
        if let Some(failure) = &self.backoff.cause
            && self.worker.is_none()
            && (was_failing || self.backoff.waiting(now).is_some())
        {
            return failure.clone();
        }
        Gap::new(Cause::NotScheduled, RESTARTING)
    }

    /// A session that fails to begin may have taken device locks already, so it is ended like any other.
    fn open(&mut self, gpus: &[u32]) -> Result<Running, device::Error> {
        self.health.starts += 1;
        let counted = gpus
            .iter()
            .map(|gpu| &self.sampled_gpus[gpu])
            .map(|sampled| GpuToCount { agent: &sampled.agent, uses: sampled.uses() });
        let mut session = self.backend.open(&counted.collect::<Vec<_>>())?;
        session.set_interrupter(self.interrupter.clone());
        let begun = session.begin();
        let gpus = gpus.iter().map(|gpu| (*gpu, self.sampled_gpus[gpu].agent.card().into())).collect();
        let running = Running { session, gpus, opened: (self.clock)(), next_check: Duration::ZERO };
        match begun {
            Ok(()) => Ok(running),
            Err(failure) => {
                self.dismiss(running);
                Err(failure.into())
            }
        }
    }

    fn dismiss(&mut self, mut worker: Running) {
        if !worker.session.end() {
            tracing::error!(gpus = ?worker.gpus.keys(), "the worker is stuck in the driver and cannot be killed; see `dmesg`");
            self.stuck.push(worker);
        }
    }

    fn start_worker(&mut self, wanted: &[u32]) {
        let now = (self.clock)();
        // Between two workers nothing is counted, and the streams must not take that time for counting.
        for sampled in self.sampled_gpus.values_mut().filter(|sampled| sampled.gap.is_none()) {
            sampled.pause(Gap::new(Cause::NotScheduled, RESTARTING), now);
        }
        self.restart_budget.spend(now);
        let opened = self.open(wanted);
        match &opened {
            Ok(_) => {}
            Err(device::Error::Worker(Failure::Interrupted)) => return,
            Err(error) => self.fail(error),
        }
        let several =
            wanted.iter().any(|gpu| self.sampled_gpus[gpu].agent.card() != self.sampled_gpus[&wanted[0]].agent.card());
        for (gpu, sampled) in self.sampled_gpus.iter_mut().filter(|(gpu, _)| wanted.contains(gpu)) {
            match &opened {
                Ok(worker) => {
                    sampled.is_served = true;
                    sampled.problems = worker.session.problems(*gpu);
                }
                Err(_) => sampled.is_suspect = several && self.backoff.failures > 1,
            }
            for problem in &sampled.problems {
                tracing::warn!(gpu, "values are withheld: {problem}");
            }
        }
        if let Ok(worker) = opened {
            tracing::info!(gpus = ?wanted, "sampling");
            self.worker = Some(worker);
        }
    }

    /// Starts a worker on the first suspect's card alone, beside any that is at work, to see whether it can.
    fn try_alone(&mut self, suspects: &[u32]) {
        let card_of = |gpu: &u32| self.sampled_gpus[gpu].agent.card();
        let gpus: Vec<u32> = suspects.iter().copied().filter(|gpu| card_of(gpu) == card_of(&suspects[0])).collect();
        let failure = match self.open(&gpus) {
            Ok(worker) => {
                self.dismiss(worker);
                None
            }
            Err(device::Error::Worker(Failure::Interrupted)) => return,
            Err(error) => {
                tracing::warn!(?gpus, "setting aside: {error}");
                Some(error)
            }
        };
        let now = (self.clock)();
        for (_, sampled) in self.sampled_gpus.iter_mut().filter(|(gpu, _)| gpus.contains(gpu)) {
            sampled.is_suspect = failure.is_some();
            if let Some(error) = &failure {
                sampled.backoff.fail(Gap::new(Cause::Failed, error), now, GPU_BACKOFF.0, GPU_BACKOFF.1);
            }
        }
    }

    pub(super) fn end_worker(&mut self) {
        self.sampled_gpus.values_mut().for_each(SampledGpu::unserve);
        self.health.worker = None;
        if let Some(worker) = self.worker.take() {
            self.dismiss(worker);
        }
    }

    pub(super) fn fail(&mut self, failure: &impl ToString) {
        let cause = Gap::new(Cause::Failed, failure.to_string());
        tracing::error!("sampling failed, and will resume: {}", cause.detail);
        let now = (self.clock)();
        self.health.failures += 1;
        self.health.last_failure = Some(cause.detail.clone());
        self.isolate_calls_until =
            self.backoff.fail(cause, now, WORKER_BACKOFF.0, WORKER_BACKOFF.1) + ISOLATE_CALLS_FOR;
        self.end_worker();
    }

    /// Notices growth, and the death of a worker that has nothing to do.
    pub(super) fn check_worker(&mut self) -> Result<(), Failure> {
        let now = (self.clock)();
        let Some(worker) = self.worker.as_mut().filter(|worker| now >= worker.next_check) else { return Ok(()) };
        worker.next_check = now + CHECK_EVERY;
        let usage = worker.session.usage()?;
        let cpu_before = std::mem::replace(&mut self.health.worker, usage).unwrap_or_default().cpu;
        let usage = usage.unwrap_or_default();
        self.health.worker_cpu += usage.cpu.saturating_sub(cpu_before);
        if usage.resident_bytes > self.max_worker_bytes {
            return Err(Failure::Refused(format!(
                "rocprofiler-sdk grew to {} MiB, which is past max_worker_mib",
                usage.resident_bytes >> 20
            )));
        }
        if now >= worker.opened + PROVEN_AFTER {
            self.backoff = Backoff::default();
        }
        Ok(())
    }
}
