//! When the worker starts and ends. Ending it is the only way to free a device lock, and a new one is the only way
//! to add a GPU.

use std::collections::BTreeSet;
use std::time::Duration;

use super::{Engine, Running};
use crate::collect::restarts::Backoff;
use crate::collect::station::Station;
use crate::collect::{Gap, Status};
use crate::device::lock_file::{self, LockError};
use crate::device::worker::Failure;
use crate::device::{self, Counted, Session};

/// The wait after the worker fails, from this long up to that.
const WORKER_BACKOFF: (Duration, Duration) = (Duration::from_millis(100), Duration::from_secs(60));
/// The wait before trying again a GPU on which the worker cannot even start.
const GPU_BACKOFF: (Duration, Duration) = (Duration::from_secs(10), Duration::from_secs(600));
/// A worker that has lived this long makes up for earlier failures.
const PROVEN_AFTER: Duration = Duration::from_secs(3);
const CAREFUL_FOR: Duration = Duration::from_secs(10);
const RESTARTING: &str = "the worker is restarting, because the GPUs or counters to sample have changed";
const CHECK_EVERY: Duration = Duration::from_secs(1);

impl Engine {
    pub(super) fn supervise(&mut self) {
        let now = (self.clock)();
        let wanted = self.claim_wanted(now);
        let may_start = self.ration.allows(now) && self.backoff.waiting(now).is_none();
        if let Some(worker) = &self.worker {
            let is_outdated = wanted.iter().any(|gpu| !self.stations[gpu].is_served)
                || worker.gpus.keys().any(|gpu| !self.stations.contains_key(gpu));
            if worker.is_stuck || wanted.is_empty() || !self.has_yielded() || (is_outdated && may_start) {
                self.end_worker();
            }
        }
        if self.worker.is_none() && !wanted.is_empty() {
            match self.suspects.pop() {
                Some(card) => self.try_alone(&card, &wanted),
                None if may_start => self.start_worker(&wanted),
                None => {}
            }
        }
        let in_use = self.worker.iter().flat_map(|worker| worker.gpus.values().map(String::as_str));
        let in_use: BTreeSet<&str> = in_use.chain(wanted.iter().map(|gpu| self.stations[gpu].agent.card())).collect();
        self.claims.retain(|card, _| in_use.contains(card.as_str()));
    }

    /// The GPUs that nothing stands in the way of, with their lock files taken.
    fn claim_wanted(&mut self, now: Duration) -> Vec<u32> {
        let mut wanted = Vec::new();
        for (gpu, station) in self.stations.iter().filter(|(_, station)| station.aside.waiting(now).is_none()) {
            let card = station.agent.card();
            if self.held.contains(card) {
                continue;
            }
            if !self.claims.contains_key(card) {
                let claim = match (!station.agent.mock).then(|| lock_file::for_sampling(card)).transpose() {
                    Err(LockError::Taken(_)) => continue,
                    // The device lock still tells of a rival, so sampling need not stop for this.
                    claim => claim.inspect_err(|error| tracing::debug!("{error}")).unwrap_or_default(),
                };
                self.claims.insert(card.into(), claim);
            }
            wanted.push(*gpu);
        }
        wanted
    }

    pub(super) fn why_unserved(&self, station: &Station, now: Duration) -> Gap {
        let card = station.agent.card();
        if self.held.contains(card) {
            return Gap::new(Status::Held, "the GPU is held for a profiler; `rocpmc status` shows by whom");
        }
        let was_failing = station.gap.as_ref().is_none_or(|gap| gap.status == Status::Failed);
        let failure = self.backoff.cause.as_ref().filter(|_| {
            self.worker.as_ref().is_none_or(|worker| worker.is_stuck)
                && (was_failing || self.backoff.waiting(now).is_some())
        });
        match station.aside.waiting(now).or(failure) {
            Some(cause) => cause.clone(),
            None if !self.claims.contains_key(card) && station.aside.cause.is_none() => {
                Gap::new(Status::Held, "another rocpmc process is sampling or holding this GPU")
            }
            None => Gap::new(Status::NotScheduled, RESTARTING),
        }
    }

    fn open(&self, gpus: &[u32]) -> Result<Box<dyn Session>, device::Error> {
        let counted = gpus
            .iter()
            .map(|gpu| &self.stations[gpu])
            .map(|station| Counted { agent: &station.agent, uses: station.uses() });
        self.backend.open(&counted.collect::<Vec<_>>())
    }

    fn running(&self, session: Box<dyn Session>, gpus: &[u32]) -> Running {
        let gpus = gpus.iter().map(|gpu| (*gpu, self.stations[gpu].agent.card().into())).collect();
        Running { session, gpus, opened: (self.clock)(), next_check: Duration::ZERO, is_stuck: false }
    }

    fn start_worker(&mut self, wanted: &[u32]) {
        let now = (self.clock)();
        // Between two workers nothing is counted, and the streams must not take that time for counting.
        let restarting = Gap::new(Status::NotScheduled, RESTARTING);
        for station in self.stations.values_mut().filter(|station| station.gap.is_none()) {
            station.pause(restarting.clone(), now);
        }
        self.ration.spend(now);
        self.health.starts += 1;
        match self.open(wanted) {
            Ok(session) => {
                tracing::info!(gpus = ?wanted, "sampling");
                for (gpu, station) in self.stations.iter_mut().filter(|(gpu, _)| wanted.contains(gpu)) {
                    (station.is_served, station.doubts) = (true, session.doubts(*gpu));
                    station.doubts.iter().for_each(|doubt| tracing::warn!(gpu, "values are withheld: {doubt}"));
                }
                self.worker = Some(self.running(session, wanted));
            }
            Err(error) => {
                self.fail(&error);
                let cards: BTreeSet<&str> = wanted.iter().map(|gpu| self.stations[gpu].agent.card()).collect();
                if self.backoff.failures > 1 && cards.len() > 1 {
                    self.suspects = cards.into_iter().map(Into::into).collect();
                }
            }
        }
    }

    fn try_alone(&mut self, card: &str, wanted: &[u32]) {
        let gpus: Vec<u32> = wanted.iter().copied().filter(|gpu| self.stations[gpu].agent.card() == card).collect();
        match (!gpus.is_empty()).then(|| self.open(&gpus)) {
            Some(Ok(session)) => {
                self.worker = Some(self.running(session, &gpus));
                self.end_worker();
            }
            Some(Err(error)) => {
                tracing::warn!(?gpus, "setting aside: {error}");
                let (now, cause) = ((self.clock)(), Gap::new(Status::Failed, error));
                let failed = self.stations.iter_mut().filter(|(gpu, _)| gpus.contains(gpu));
                failed.for_each(|(_, station)| station.aside.fail(cause.clone(), now, GPU_BACKOFF.0, GPU_BACKOFF.1));
            }
            None => {}
        }
    }

    pub(super) fn end_worker(&mut self) {
        self.stations.values_mut().for_each(Station::unserve);
        let Some(mut worker) = self.worker.take() else { return };
        if worker.session.end() {
            self.health.worker = None;
        } else {
            let cause = Gap::new(Status::Failed, "the worker is stuck in the driver and cannot be killed; see `dmesg`");
            tracing::error!("{}", cause.reason);
            self.backoff.cause = Some(cause);
            self.worker = Some(Running { is_stuck: true, ..worker });
        }
    }

    pub(super) fn fail(&mut self, failure: &impl ToString) {
        let cause = Gap::new(Status::Failed, failure.to_string());
        tracing::error!("sampling failed, and will resume: {}", cause.reason);
        let now = (self.clock)();
        self.health.failures += 1;
        self.health.last_failure = Some(cause.reason.clone());
        self.backoff.fail(cause, now, WORKER_BACKOFF.0, WORKER_BACKOFF.1);
        self.careful_until =
            now + CAREFUL_FOR + WORKER_BACKOFF.1.min(WORKER_BACKOFF.0 * (1 << self.backoff.failures.min(16)));
        self.end_worker();
    }

    /// Notices growth, and the death of a worker that has nothing to do.
    pub(super) fn check_worker(&mut self) -> Result<(), Failure> {
        let now = (self.clock)();
        let Some(worker) = self.worker.as_mut().filter(|worker| now >= worker.next_check) else { return Ok(()) };
        worker.next_check = now + CHECK_EVERY;
        if worker.is_stuck {
            return Ok(());
        }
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
