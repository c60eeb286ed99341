//! Leaving GPUs to profilers, whether they took a hold or a scan found them.
//!
//! No window reaches a stream before a scan that began after its end. So whatever a profiler may have disturbed is
//! dropped before it is added to anything, and nothing has to be taken back.

use std::collections::BTreeSet;
use std::time::Duration;

use super::Engine;
use crate::device::profilers::Scanner;
use crate::sampler::window_check::DISTURBED;
use crate::sampler::{Cause, Gap};

/// A little longer than the usual window, whose own scan then makes this one needless.
const SCAN_EVERY: Duration = Duration::from_millis(60);
const NOT_CHECKED: &str = "a process on this GPU could not be checked in time for being a profiler";

impl Engine {
    /// Replaces the held cards, and tells their workers to end.
    pub fn hold(&mut self, cards: BTreeSet<String>) {
        self.end_workers_on(&cards);
        self.held = cards;
    }

    /// Leaves the mock GPUs that their script holds.
    pub(super) fn follow_script(&mut self) {
        self.scripted = if self.sampled_gpus.is_empty() { Default::default() } else { self.backend.scripted_holds() };
        self.end_workers_on(&self.scripted.cards.clone());
    }

    /// Leaves the cards whose windows no clock could give, until their pause is over.
    pub(super) fn leave_disturbed_cards(&mut self, now: Duration) {
        let paused = self.sampled_gpus.values().filter(|sampled| sampled.window_check.is_paused(now));
        let disturbed: BTreeSet<String> = paused.map(|sampled| sampled.agent.card().into()).collect();
        for card in disturbed.difference(&self.disturbed) {
            tracing::warn!(card, "sampling pauses: {DISTURBED}");
        }
        self.end_workers_on(&disturbed);
        self.disturbed = disturbed;
    }

    pub(super) fn scan_if_due(&mut self, now: Duration) {
        if self.next_scan.is_none_or(|due| now >= due) {
            self.scan();
        }
    }

    /// Drops the windows that a profiler may have disturbed, and ends the workers that are in its way.
    pub(super) fn scan(&mut self) {
        if self.sampled_gpus.values().all(|sampled| sampled.agent.mock) {
            self.scanner = Scanner::default();
            self.next_scan = None;
            return;
        }
        self.next_scan = Some((self.clock)() + SCAN_EVERY);
        let workers = self.cards.values().filter_map(|card| card.worker.as_ref()?.session.usage());
        let unchecked = self.scanner.scan(&workers.map(|usage| usage.pid).collect::<Vec<_>>());
        for sampled in self.sampled_gpus.values_mut().filter(|sampled| unchecked.contains(sampled.agent.card())) {
            sampled.withdraw_window(Gap::new(Cause::NotScheduled, NOT_CHECKED));
        }
        self.end_workers_on(&self.scanner.cards());
    }

    /// Why a card is left to a profiler, if it is.
    pub(super) fn why_held(&self, card: &str) -> Option<Gap> {
        if self.held.contains(card) {
            return Some(Gap::new(Cause::Held, "the GPU is held for a profiler; `rocpmc status` shows by whom"));
        }
        if self.scripted.cards.contains(card) {
            return Some(Gap::new(Cause::Held, "the GPU is held, as its mock load says"));
        }
        let Some(profiler) = self.scanner.profilers().find(|profiler| profiler.cards.contains(card)) else {
            return self.disturbed.contains(card).then(|| Gap::new(Cause::Failed, DISTURBED));
        };
        let reason = format!("a profiler that took no hold is using the GPU (pid {})", profiler.pid);
        Some(Gap::new(Cause::Held, reason))
    }
}
