//! The holds that jobs ask for.
//!
//! A hold takes a whole card, and any user can ask for one. So on a card that another user's job has too, it is in
//! force only while the job really uses that card. A hold also hides the job from the monitor, so a site may limit it.

use std::collections::BTreeSet;
use std::time::Duration;

use super::{Assignment, Job, JobHold, Jobs, Mode, NO_OWNER};
use crate::device::queues::{self, Queues};
use crate::sampler::{Holder, PendingRelease, lock};
use crate::tenancy::process::Process;
use crate::tenancy::{Settings, Warning};

impl Job {
    pub fn holds(&self, card: &str) -> bool {
        self.hold.as_ref().is_some_and(|hold| hold.cards.contains(card))
    }

    pub fn age_of_hold(&self) -> Option<Duration> {
        self.now().duration_since(self.hold.as_ref()?.since).ok()
    }

    /// Names the GPUs that it asked to hold and does not, if there are any.
    pub(super) fn warning_of_hold(&self) -> Option<Warning> {
        let gpus: Vec<String> =
            self.gpus.iter().filter(|gpu| !self.holds(gpu.card())).map(|gpu| gpu.index.to_string()).collect();
        if self.asked_mode() != Mode::Held || gpus.is_empty() {
            return None;
        }
        let why = if self.is_hold_revoked {
            "the site's jobs.max_hold allows it no more"
        } else {
            "another user's job has the same card; it will while it has a queue there"
        };
        Some(Warning::HoldNotApplied { job: self.id.clone(), gpus: gpus.join(","), why })
    }

    /// Turns a job whose hold is past the site's limit into one that asked for nothing. Returns whether it did.
    pub(super) fn limit_hold(&mut self, settings: &Settings) -> bool {
        let is_past = self.mode == Mode::Held && settings.longest_hold_of_job.is_some_and(|limit| self.age() >= limit);
        if is_past {
            self.mode = Mode::of_site(settings);
            self.is_hold_revoked = true;
            self.hold = None;
            let now = self.now();
            self.gpus.iter_mut().for_each(|gpu| gpu.skip_to(now, "the job held its GPUs"));
            tracing::info!("hold ended by jobs.max_hold {self}");
        }
        is_past
    }

    fn cards_to_hold(&self, assignments: &[Assignment]) -> BTreeSet<String> {
        // Jobs that have no owner may be anyone's.
        let is_anothers =
            |other: &Assignment| other.job != self.id && (other.owner != self.owner || other.owner == NO_OWNER);
        let mut cards: BTreeSet<String> = self.gpus.iter().map(|gpu| gpu.card().into()).collect();
        cards.retain(|card| {
            let is_shared = assignments.iter().any(|other| other.card() == card && is_anothers(other));
            !is_shared || self.has_queue_on(card)
        });
        cards
    }

    fn has_queue_on(&self, card: &str) -> bool {
        let daemon = Process::find(std::process::id() as i32);
        let mut queues = Queues::default();
        for process in queues::processes().into_iter().filter_map(Process::find) {
            let descends_from = |ancestor: &Option<Process>| {
                ancestor.as_ref().is_some_and(|ancestor| ancestor.is_or_started(process.pid))
            };
            let is_of_job = process.uid() == Some(self.owner) || descends_from(&self.process);
            // The worker has queues too, and may run as the job's owner.
            if is_of_job && !descends_from(&daemon) && queues.cards_of(process.pid).contains(card) {
                return true;
            }
        }
        false
    }

    fn set_held_cards(&mut self, cards: BTreeSet<String>) {
        let since = self.hold.as_ref().map_or(self.now(), |hold| hold.since);
        let hold = if cards.is_empty() { None } else { Some(JobHold { cards, since }) };
        if hold == self.hold {
            return;
        }
        self.hold = hold;
        match self.warning_of_hold() {
            Some(warning) => tracing::info!("{warning}"),
            None => tracing::info!("hold taken {self}"),
        }
    }
}

impl Jobs {
    /// Works out anew which cards each job holds, and tells the sampler.
    pub(super) fn apply_holds(&self) -> PendingRelease {
        let _applying = lock(&self.applying_holds);
        let assignments = self.assignments();
        let asking: Vec<Job> =
            lock(&self.table).running().filter(|run| run.job.mode == Mode::Held).map(|run| run.job.clone()).collect();
        let mut all_cards = BTreeSet::new();
        for job in asking {
            let cards = job.cards_to_hold(&assignments);
            all_cards.extend(cards.clone());
            if let Some(run) = lock(&self.table).run(job.serial) {
                run.job.set_held_cards(cards);
            }
        }
        self.shared.sampler.hold(Holder::Jobs, all_cards)
    }

    pub(in crate::tenancy) fn end_long_holds(&self) {
        let settings = self.shared.settings();
        let mut has_any_ended = false;
        for run in lock(&self.table).running() {
            has_any_ended |= run.job.limit_hold(&settings);
        }
        if has_any_ended {
            self.apply_holds();
            self.resume_sampling();
        }
    }

    /// Queues come and go with no word to the daemon.
    pub(in crate::tenancy) fn follow_queues(&self) {
        let is_any_asked_for = lock(&self.table).running().any(|run| run.job.mode == Mode::Held);
        if is_any_asked_for {
            self.apply_holds();
        }
    }
}
