//! What the service talks to: one sampler, with the holds, the jobs and the monitor that use it.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, Weak};
use std::time::Duration;
use std::{io, thread};

use rocpmc_core::catalog::Agent;

use super::holds::{Hold, Holds};
use super::jobs::{Job, JobStart, Jobs};
use super::monitor::Monitor;
use super::shared::Shared;
use super::store::Store;
use super::{Error, Settings, Warning};
use crate::device::{Backend, is_same_gpu, monotonic_now};
use crate::sampler::{Cause, Engine, Health, LockFiles, Sampler, Subscriber, Subscription, TooShort, lock};

/// How soon the end of a hold's or a job's process is noticed.
const HOUSEKEEPING_EVERY: Duration = Duration::from_millis(200);
/// How often to try again to start the monitor or a job's sampling, and to save running jobs.
const ROUNDS_PER_SAVE: u32 = 25;

pub struct Collector {
    shared: Arc<Shared>,
    pub holds: Holds,
    pub jobs: Jobs,
    pub monitor: Monitor,
    /// The problems of the daemon around the collector, such as a listener's, by subject.
    noted_problems: Mutex<BTreeMap<String, String>>,
}

impl Collector {
    /// Takes up the holds and jobs in `store`. No GPU is touched until someone subscribes.
    pub fn start(
        backend: Arc<dyn Backend>,
        store: Store,
        lock_files: LockFiles,
        settings: Settings,
    ) -> io::Result<Arc<Self>> {
        let is_daemon = lock_files.belongs_to_daemon();
        let sampler = Sampler::spawn(Engine::new(backend.clone(), Arc::new(monotonic_now), lock_files))?;
        sampler.limit_memory(settings.max_worker_bytes);
        let shared = Arc::new(Shared { backend, sampler, store, settings: Mutex::new(Arc::new(settings)) });
        let (holds, jobs) = (Holds::load(shared.clone()), Jobs::load(shared.clone()));
        let collector = Arc::new(Self {
            monitor: Monitor::new(shared.clone(), jobs.monitor_feed()),
            holds,
            jobs,
            shared,
            noted_problems: Mutex::default(),
        });
        if is_daemon {
            collector.holds.adopt_locks();
        }
        let weak = Arc::downgrade(&collector);
        thread::Builder::new().name("housekeeping".into()).spawn(move || housekeeping(&weak))?;
        Ok(collector)
    }

    /// Saves the running jobs and ends the worker. Streams end.
    pub fn stop(&self) {
        self.jobs.flush();
        self.shared.sampler.stop();
    }

    pub fn reconfigure(&self, settings: Settings) {
        self.shared.sampler.limit_memory(settings.max_worker_bytes);
        *lock(&self.shared.settings) = Arc::new(settings);
        self.monitor.restart();
    }

    /// Replaces the problem with `subject`, or clears it. Returns whether that changed anything.
    pub fn note_problem(&self, subject: &str, problem: Option<String>) -> bool {
        let mut problems = lock(&self.noted_problems);
        let earlier = match &problem {
            Some(problem) => problems.insert(subject.into(), problem.clone()),
            None => problems.remove(subject),
        };
        earlier != problem
    }

    pub fn subscribe(
        &self,
        subscriber: Subscriber,
        on_ready: impl FnOnce(Result<Duration, TooShort>) + Send + 'static,
    ) -> Subscription {
        // A script may watch right after its hold, before the next housekeeping.
        self.holds.forget_dead();
        self.shared.sampler.subscribe(subscriber, on_ready)
    }

    /// Holds give up the job's GPUs before this returns. The job comes with any warnings.
    pub fn start_job(&self, start: JobStart) -> Result<(Job, Vec<Warning>), Error> {
        let started = self.jobs.start(start)?;
        self.holds.yield_to_jobs(&self.jobs.assignments());
        Ok(started)
    }

    /// Empty if there is no SDK, or it cannot be loaded. The first call may take a moment.
    pub fn sdk_version(&self) -> String {
        self.shared.backend.sdk_version().map(|version| version.to_string()).unwrap_or_default()
    }

    pub fn health(&self) -> Health {
        self.shared.sampler.health()
    }

    /// The GPUs that have subscribers, and the monitor's as they were when its duty cycle last paused.
    pub fn health_through_rests(&self) -> Health {
        let mut health = self.health();
        let (holds, jobs) = (self.holds.list(), self.jobs.running());
        for mut resting in self.monitor.health_in_last_turn() {
            if health.gpus.iter().any(|gpu| gpu.agent.index == resting.agent.index) {
                continue;
            }
            let card = resting.agent.card();
            if holds.iter().any(|hold| hold.cards.contains(card)) || jobs.iter().any(|job| job.holds(card)) {
                resting.gap = Some(Cause::Held.into());
            }
            health.gpus.push(resting);
        }
        health
    }

    /// The age of the oldest hold of a process or a job, or zero if there is none.
    pub fn age_of_oldest_hold(&self) -> Duration {
        let of_processes = self.holds.list().iter().map(Hold::age).max();
        let of_jobs = self.jobs.running().iter().filter_map(Job::age_of_hold).max();
        of_processes.max(of_jobs).unwrap_or_default()
    }

    /// Starts the monitor afresh if the GPUs are no longer those that were `listed`, as after repartitioning.
    fn follow_gpus(&self, listed: &mut Option<Arc<[Agent]>>) {
        if self.shared.settings().monitor.is_none() {
            return;
        }
        let Ok(now) = self.shared.backend.agents() else { return };
        let Some(before) = listed.replace(now.clone()) else { return };
        if before.len() != now.len() || !before.iter().zip(&*now).all(|(one, other)| is_same_gpu(one, other)) {
            tracing::info!("the GPUs have changed, so the monitor starts afresh");
            self.monitor.restart();
        }
    }

    /// What an operator should look into.
    pub fn problems(&self) -> Vec<String> {
        let mut problems = self.shared.store.problems();
        problems.extend(self.monitor.problem());
        problems.extend(self.shared.backend.problem());
        problems.extend(lock(&self.noted_problems).values().cloned());
        problems
    }
}

fn housekeeping(collector: &Weak<Collector>) {
    let mut logged_problem = None;
    let (mut had_holds, mut listed) = (false, None);
    for round in (0..ROUNDS_PER_SAVE).cycle() {
        let Some(collector) = collector.upgrade() else { return };
        collector.jobs.close_missed();
        collector.jobs.end_long_holds();
        collector.jobs.follow_queues();
        collector.jobs.take_turns();
        collector.holds.end_too_old();
        let has_holds = !collector.holds.list().is_empty();
        if has_holds {
            collector.holds.yield_to_jobs(&collector.jobs.assignments());
        }
        // GPUs are repartitioned under a hold, and the monitor should know of that before it gets them back.
        if has_holds || had_holds || round == 0 {
            collector.follow_gpus(&mut listed);
        }
        had_holds = has_holds;
        collector.monitor.keep_period();
        if round == 0 {
            collector.monitor.start_if_stopped();
            collector.jobs.resume_sampling();
            collector.jobs.save();
            let problem = collector.shared.backend.problem();
            if let Some(new) = &problem
                && problem != logged_problem
            {
                tracing::error!("{new}");
            }
            logged_problem = problem;
        }
        drop(collector);
        thread::sleep(HOUSEKEEPING_EVERY);
    }
}
