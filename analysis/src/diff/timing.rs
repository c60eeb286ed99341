//! The time of a pair of kernels in every run, and what a gate says of it.

use super::matching::{Match, Matching};
use super::noise::OverRuns;
use super::runs::{PairInRuns, RunEntry};
use super::{Gate, Judgement, Portion, Scope, scatter};

/// Holds the seconds of the slowest rank's average dispatch.
pub(super) struct Timing {
    pub time: OverRuns,
    /// The time had the reshaped launches kept theirs, if there are any.
    like_launches: Option<OverRuns>,
    pub scope: Scope,
    /// How many dispatches the time stands for in the total.
    pub dispatches: f64,
}

impl Timing {
    pub(super) fn of(pair: &PairInRuns) -> Self {
        let [Some(base), Some(new)] = pair.first() else { return Self::unpaired(pair) };
        let matching = |base: RunEntry, new: RunEntry| Matching::of(base.slowest_rank, new.slowest_rank);
        let measure = |may_change: fn(&Match) -> bool| {
            pair.measure(|base, new| scatter::change_in_time(&matching(base, new).matches, may_change))
        };
        let scope = matching(base, new).scope;
        let like_launches = scope.is_reshaped.then(|| measure(|one| !one.is_reshaped));
        Self { time: measure(|_| true), like_launches, scope, dispatches: scope.base_dispatches as f64 }
    }

    fn unpaired(pair: &PairInRuns) -> Self {
        let portion = |entry: Option<RunEntry>| Portion::of(entry?.slowest_rank.iter());
        let [only_in_base, only_in_new] = pair.first().map(portion);
        let dispatches = only_in_base.or(only_in_new).map_or(0.0, |portion| portion.dispatches as f64);
        let seconds = |entry: &Option<RunEntry>| Some(portion(*entry)?.seconds? / dispatches);
        let sides = pair.0.each_ref().map(|runs| runs.iter().map(|entry| seconds(entry).unwrap_or(f64::NAN)).collect());
        let scope = Scope { only_in_base, only_in_new, ..Scope::default() };
        Self { time: OverRuns { sides, ..OverRuns::default() }, like_launches: None, scope, dispatches }
    }

    /// A reshaped launch may simply do less work, so a gate cannot pass on what it gains while the others lose.
    pub(super) fn judge(&self, gate: &Gate, noise: Option<f64>, share: f64) -> Option<Judgement> {
        let of_all = gate.judge(self.time.change(noise), share)?;
        let is_cleared = !of_all.failed && !of_all.is_undecided && !gate.demands_a_change(&of_all.change);
        if !is_cleared {
            return Some(of_all);
        }
        match self.like_launches.as_ref().and_then(|time| gate.judge(time.change(noise), share)) {
            Some(of_like) if of_like.failed || of_like.is_undecided => Some(gate.undecided(of_like.change)),
            _ => Some(of_all),
        }
    }
}
