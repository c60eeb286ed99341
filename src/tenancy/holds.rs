//! GPUs that are lent to a profiler. Each hold is a file, so that it outlasts the daemon.

use std::collections::BTreeSet;
use std::fmt;
use std::sync::{Arc, Mutex};
use std::time::{Duration, SystemTime};

use serde::{Deserialize, Serialize};

use super::jobs::Assignment;
use super::process::{Process, boot_clock, boot_clock_at};
use super::shared::Shared;
use super::{Error, Warning};
use crate::device::lock_file;
use crate::device::queues::{self, Queues};
use crate::sampler::{Holder, PendingRelease, lock};

const VERSION: u32 = 2;
const PREFIX: &str = "hold-";

/// The most holds at once, of one user.
const MAX_PER_USER: usize = 256;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Hold {
    version: u32,
    /// PCI addresses without their function, so each stands for all partitions of a GPU. A hold that has been ended
    /// stays with none while its process lives, or a later daemon would take that one's lock files for a new hold.
    pub cards: BTreeSet<String>,
    pub uid: u32,
    /// The hold lasts no longer than this process.
    pub process: Process,
    #[serde(with = "humantime_serde")]
    pub since: SystemTime,
    /// The same moment by the boot clock.
    #[serde(default, with = "humantime_serde")]
    since_boot: Duration,
    /// The jobs that had these cards when the hold was granted. Only a later job takes a card from it.
    #[serde(default)]
    jobs: BTreeSet<String>,
}

impl Hold {
    pub fn new(cards: BTreeSet<String>, uid: u32, process: Process, assignments: &[Assignment]) -> Self {
        let assigned = assignments.iter().filter(|assignment| cards.contains(assignment.card()));
        let jobs = assigned.map(|assignment| assignment.job.clone()).collect();
        Self { version: VERSION, cards, uid, process, since: SystemTime::now(), since_boot: boot_clock(), jobs }
    }

    pub fn age(&self) -> Duration {
        boot_clock().saturating_sub(self.since_boot)
    }

    fn file_name(&self) -> String {
        let nanos = self.since.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default().as_nanos();
        format!("{PREFIX}{}-{nanos}.json", self.process.pid)
    }

    /// The job of another user to which `card` must be given up, if there is one.
    fn claimant<'a>(&self, card: &str, assignments: &'a [Assignment]) -> Option<&'a Assignment> {
        let is_new_and_anothers = |job: &Assignment| job.owner != self.uid && !self.jobs.contains(&job.job);
        let claimant = assignments.iter().find(|job| job.card() == card && is_new_and_anothers(job))?;
        let mut queues = Queues::default();
        let uses_card = |pid: i32| self.process.is_or_started(pid) && queues.cards_of(pid).contains(card);
        if queues::processes().into_iter().any(uses_card) { None } else { Some(claimant) }
    }

    /// A child that has outlived the hold's process and really uses one of its cards, as a profiler would.
    fn surviving_child(&self) -> Option<Process> {
        let mut queues = Queues::default();
        queues::processes().into_iter().filter_map(Process::find).find(|process| {
            process.boot_id == self.process.boot_id
                && process.start_time >= self.process.start_time
                && process.uid() == Some(self.uid)
                && queues.cards_of(process.pid).intersection(&self.cards).any(|card| lock_file::is_locked(card))
        })
    }
}

/// For the log, where `journalctl` shows nothing but the message.
impl fmt::Display for Hold {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "uid={} pid={}", self.uid, self.process.pid)?;
        for job in &self.jobs {
            write!(out, " job={job}")?;
        }
        write!(out, " gpus={}", Vec::from_iter(self.cards.iter().map(String::as_str)).join(","))
    }
}

pub struct Holds {
    shared: Arc<Shared>,
    /// The list stays locked while the sampler is told of a change, so that changes reach it in order.
    holds: Mutex<Vec<Hold>>,
}

impl Holds {
    pub(super) fn load(shared: Arc<Shared>) -> Self {
        let store = &shared.store;
        let mut stored: Vec<Hold> =
            store.names(PREFIX).iter().filter_map(|name| store.read(name, "a hold", VERSION)).collect();
        for hold in stored.iter_mut().filter(|hold| hold.version == 1) {
            hold.version = VERSION;
            hold.since_boot = boot_clock_at(hold.since);
        }
        let holds = Self { shared, holds: Mutex::new(stored) };
        holds.tell_sampler(&lock(&holds.holds));
        holds
    }

    /// Makes a hold for each process that locked a GPU's file while there was no daemon to ask.
    pub(super) fn adopt_locks(&self) {
        let mut holds = lock(&self.holds);
        for (pid, cards) in lock_file::cards_by_taker() {
            let Some(process) = Process::find(pid) else { continue };
            if let Some(uid) = process.uid()
                && holds.iter().all(|hold| hold.process != process)
            {
                let hold = Hold::new(cards, uid, process, &[]);
                tracing::info!("hold found {hold}");
                self.save(&hold);
                holds.push(hold);
            }
        }
        self.tell_sampler(&holds);
    }

    /// The holds that are in force.
    pub fn list(&self) -> Vec<Hold> {
        self.forget_dead();
        lock(&self.holds).iter().filter(|hold| !hold.cards.is_empty()).cloned().collect()
    }

    /// Returns once no worker has the device locks of its cards, with a warning if the hold could not be saved.
    pub fn take(&self, hold: &Hold) -> Result<Option<Warning>, Error> {
        let mut holds = lock(&self.holds);
        for ended in holds.extract_if(.., |known| known.process == hold.process && known.cards.is_empty()) {
            self.shared.store.remove(&ended.file_name());
        }
        if holds.iter().filter(|known| known.uid == hold.uid).count() >= MAX_PER_USER {
            return Err(Error::TooMany("holds of yours"));
        }
        let unsaved = self.save(hold);
        holds.push(hold.clone());
        let release = self.tell_sampler(&holds);
        drop(holds);
        tracing::info!("hold taken {hold}");
        if !release.wait() {
            self.end(|known| known == hold, "the worker is stuck with its GPUs");
            return Err(Error::StillLocked);
        }
        Ok(unsaved.map(Warning::HoldUnsaved))
    }

    /// Ends some holds, though their processes live, and returns them as they were.
    pub fn end(&self, is_meant: impl Fn(&Hold) -> bool, why: &str) -> Vec<Hold> {
        let mut holds = lock(&self.holds);
        let mut ended = Vec::new();
        for hold in holds.iter_mut().filter(|hold| !hold.cards.is_empty() && is_meant(hold)) {
            tracing::info!("hold ended {hold}: {why}");
            ended.push(hold.clone());
            hold.cards.clear();
            self.save(hold);
        }
        if !ended.is_empty() {
            self.tell_sampler(&holds);
        }
        ended
    }

    pub(super) fn end_too_old(&self) {
        let longest = self.shared.settings().longest_hold;
        self.end(|hold| hold.age() > longest, "it is older than holds.max_age");
    }

    /// Takes from the holds each card that has gone to another user's job, unless the holder is using it.
    pub(super) fn yield_to_jobs(&self, assignments: &[Assignment]) {
        let mut holds = lock(&self.holds);
        let mut has_changed = false;
        for hold in holds.iter_mut() {
            for card in hold.cards.clone() {
                let Some(Assignment { job, owner, .. }) = hold.claimant(&card, assignments) else { continue };
                tracing::info!("hold ended on {card} {hold}: that GPU has gone to job {job} of user {owner}");
                hold.cards.remove(&card);
                self.save(hold);
                has_changed = true;
            }
        }
        if has_changed {
            self.tell_sampler(&holds);
        }
    }

    pub(super) fn forget_dead(&self) {
        let mut holds = lock(&self.holds);
        let dead: Vec<Hold> = holds.extract_if(.., |hold| !hold.process.is_alive()).collect();
        if dead.is_empty() {
            return;
        }
        for mut hold in dead {
            let file_name = hold.file_name();
            if let Some(surviving_child) = hold.surviving_child() {
                tracing::info!("hold passed on {hold}: its child {} still uses the GPU", surviving_child.pid);
                hold.process = surviving_child;
                self.save(&hold);
                holds.push(hold);
            } else if !hold.cards.is_empty() {
                tracing::info!("hold ended {hold}: its process has ended");
            }
            self.shared.store.remove(&file_name);
        }
        self.tell_sampler(&holds);
    }

    /// Returns what went wrong, which the store reports too.
    fn save(&self, hold: &Hold) -> Option<String> {
        self.shared.store.write(&hold.file_name(), hold).err()
    }

    fn tell_sampler(&self, holds: &[Hold]) -> PendingRelease {
        self.shared.sampler.hold(Holder::Processes, holds.iter().flat_map(|hold| hold.cards.clone()).collect())
    }
}
