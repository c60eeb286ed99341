//! Changing passes. Each worker is asked in turn, and one that is slow to answer is left to answer later, so that it
//! holds up no other card.

use std::time::Duration;

use super::Engine;
use super::card::{Call, Card};
use crate::device::worker::Failure;
use crate::device::{Turn, TurnResult};
use crate::sampler::restarts::Backoff;
use crate::sampler::{Cause, Gap};

/// Earlier failures are forgotten once a worker has counted this long.
const PROVEN_AFTER: Duration = Duration::from_secs(3);

impl Engine {
    pub(super) fn turn(&mut self, now: Duration) {
        self.queue_due_turns(now);
        loop {
            let patience = self.patience();
            let mut answers = Vec::new();
            for name in self.card_names() {
                answers.extend(self.advance(&name, patience).map(|answer| (name, answer)));
            }
            if answers.is_empty() {
                return;
            }
            self.scan();
            let now = (self.clock)();
            for (name, (call, results)) in answers {
                self.take_results(&name, call, results, now);
                self.check_worker(&name, now);
            }
        }
    }

    /// How long to wait for each worker. Waiting for all of them takes half of the shortest window at most.
    fn patience(&self) -> Duration {
        let window = self.sampled_gpus.values().map(|sampled| sampled.window).min().unwrap_or_default();
        let workers = self.cards.values().filter(|card| card.worker.is_some()).count().max(1);
        window / (2 * workers as u32)
    }

    fn queue_due_turns(&mut self, now: Duration) {
        for (name, card) in &mut self.cards {
            let mut is_isolated = now < card.isolate_calls_until;
            let Some(worker) = card.counting().filter(|worker| worker.calls.is_empty()) else { continue };
            let mut turns = Vec::new();
            for (gpu, sampled) in &mut self.sampled_gpus {
                if sampled.is_served && sampled.next_turn <= now && sampled.agent.card() == name {
                    is_isolated |= sampled.has_failures();
                    sampled.schedule_next_turn(now);
                    turns.push(Turn { gpu: *gpu, next: sampled.choose(now) });
                }
            }
            let call = |turns| Call { turns, is_isolated, sent: None };
            if is_isolated {
                let halves = turns.into_iter().flat_map(|turn| [Turn { gpu: turn.gpu, next: None }, turn]);
                worker.calls.extend(halves.map(|half| call(vec![half])));
            } else if !turns.is_empty() {
                worker.calls.push_back(call(turns));
            }
        }
    }

    fn advance(&mut self, name: &str, patience: Duration) -> Option<(Call, Vec<TurnResult>)> {
        let worker = self.cards.get_mut(name)?.counting().filter(|worker| !worker.calls.is_empty())?;
        let now = (self.clock)();
        let failure = match worker.advance(patience, now) {
            Ok(answer) => return answer,
            Err(failure) => failure,
        };
        for Turn { gpu, next } in
            worker.calls.pop_front().into_iter().filter(|call| call.is_isolated).flat_map(|call| call.turns)
        {
            if let Some(sampled) = self.sampled_gpus.get_mut(&gpu) {
                sampled.blame_crash(next, &Gap::new(Cause::Failed, &failure), now);
            }
        }
        self.fail(name, &failure, now);
        None
    }

    fn take_results(&mut self, name: &str, call: Call, results: Vec<TurnResult>, now: Duration) {
        let Some(worker) = self.cards.get_mut(name).and_then(Card::counting) else { return };
        for (turn, result) in call.turns.into_iter().zip(results) {
            let Some(sampled) = self.sampled_gpus.get_mut(&turn.gpu).filter(|sampled| sampled.is_served) else {
                continue;
            };
            sampled.close(result.ended, worker.session.problems(turn.gpu), now);
            if let Some(pass) = turn.next {
                sampled.opened(pass, result.refused, call.sent.unwrap_or(now));
            }
        }
    }

    fn check_worker(&mut self, name: &str, now: Duration) {
        let max_growth = self.max_worker_growth;
        let card = self.card(name);
        let Some(worker) = card.counting() else { return };
        let growth = worker.growth();
        if growth > max_growth {
            let grown = format!("rocprofiler-sdk grew by {} MiB, which is past max_worker_mib", growth >> 20);
            self.fail(name, &Failure::Refused(grown), now);
        } else if now >= worker.since + PROVEN_AFTER {
            card.backoff = Backoff::default();
        }
    }
}
