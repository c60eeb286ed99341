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
    /// Replaces the held cards, and ends a worker that has any of them.
    pub fn hold(&mut self, cards: BTreeSet<String>) {
        self.held = cards;
        if self.worker.as_ref().is_some_and(|worker| worker.has_any(&self.held)) {
            self.end_worker();
        }
    }

    /// Leaves the mock GPUs that their script holds.
    pub(super) fn follow_script(&mut self) {
        self.scripted = if self.sampled_gpus.is_empty() { Default::default() } else { self.backend.scripted_holds() };
        if self.worker.as_ref().is_some_and(|worker| worker.has_any(&self.scripted.cards)) {
            self.end_worker();
        }
    }

    /// Leaves the cards whose windows no clock could give, until their pause is over.
    pub(super) fn leave_disturbed_cards(&mut self, now: Duration) {
        let paused = self.sampled_gpus.values().filter(|sampled| sampled.window_check.is_paused(now));
        self.disturbed = paused.map(|sampled| sampled.agent.card().into()).collect();
        if self.worker.as_ref().is_some_and(|worker| worker.has_any(&self.disturbed)) {
            tracing::warn!(cards = ?self.disturbed, "sampling pauses: {DISTURBED}");
            self.end_worker();
        }
    }

    pub(super) fn scan_if_due(&mut self) {
        // A worker is never started on the result of an old scan.
        if self.worker.is_none() || self.next_scan.is_none_or(|due| (self.clock)() >= due) {
            self.scan();
        }
    }

    /// Drops the windows that a profiler may have disturbed, and ends a worker that is in its way.
    pub(super) fn scan(&mut self) {
        if self.sampled_gpus.values().all(|sampled| sampled.agent.mock) {
            self.scanner = Scanner::default();
            self.next_scan = None;
            return;
        }
        self.next_scan = Some((self.clock)() + SCAN_EVERY);
        let unchecked = self.scanner.scan();
        for sampled in self.sampled_gpus.values_mut().filter(|sampled| unchecked.contains(sampled.agent.card())) {
            sampled.withdraw_window(Gap::new(Cause::NotScheduled, NOT_CHECKED));
        }
        if self.worker.as_ref().is_some_and(|worker| worker.has_any(&self.scanner.cards())) {
            self.end_worker();
        }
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
