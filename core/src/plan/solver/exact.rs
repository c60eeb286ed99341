//! Exhaustive search. It settles small problems, where the bounds and the local searches may leave a gap.

use super::SoftSet;
use super::effort::Effort;
use super::problem::{Bin, Problem, SlotId, union};

/// Beyond this many sets no step limit would be enough, and the recursion would be deep.
const MAX_SETS: usize = 200;

pub(crate) enum Outcome {
    Found(Vec<Bin>),
    Impossible,
    GaveUp,
}

/// Looks for `bins` bins that hold every required set and break soft sets of at most `allowance` weight.
pub(crate) fn search(
    problem: &Problem,
    required: &[&[SlotId]],
    soft_sets: &[SoftSet],
    bins: usize,
    allowance: u64,
    effort: &mut Effort,
) -> Outcome {
    let open: Vec<SoftSet> =
        required.iter().map(|set| SoftSet { set, weight: u64::MAX }).chain(soft_sets.iter().copied()).collect();
    if open.len() > MAX_SETS {
        return Outcome::GaveUp;
    }
    let needed = union(required.iter().copied());
    Search { problem, needed, bins: vec![Bin::empty(problem); bins] }.place(&open, allowance, effort)
}

struct Search<'a> {
    problem: &'a Problem,
    /// Every slot of a required set.
    needed: Vec<SlotId>,
    bins: Vec<Bin>,
}

impl Search<'_> {
    fn has_room_for_the_rest(&self) -> bool {
        self.problem.by_block(&self.needed).all(|(block, slots)| {
            let absent = slots.iter().filter(|slot| !self.bins.iter().any(|bin| bin.has(**slot)));
            let free: u32 = self.bins.iter().map(|bin| self.problem.capacities[block] - bin.load(block)).sum();
            absent.map(|slot| self.problem.slots[*slot].cost).sum::<u32>() <= free
        })
    }

    fn place(&mut self, open: &[SoftSet], mut allowance: u64, effort: &mut Effort) -> Outcome {
        if !effort.spend((self.needed.len() + 3 * open.len()) * self.bins.len() + 50) {
            return Outcome::GaveUp;
        }
        if !self.has_room_for_the_rest() {
            return Outcome::Impossible;
        }
        // Empty bins are alike, so only the first is tried.
        let usable = (self.bins.iter().filter(|bin| !bin.slots().is_empty()).count() + 1).min(self.bins.len());
        let mut undecided: Vec<(SoftSet, Vec<(u32, usize)>)> = Vec::new();
        for soft in open {
            let priced = (0..usable).filter_map(|bin| Some((self.bins[bin].price(self.problem, soft.set)?, bin)));
            let options: Vec<(u32, usize)> = priced.collect();
            if options.is_empty() {
                let Some(left) = allowance.checked_sub(soft.weight) else { return Outcome::Impossible };
                allowance = left;
            } else if options.iter().all(|(price, _)| *price > 0) {
                undecided.push((*soft, options));
            }
        }
        let choices = |(soft, options): &(SoftSet, Vec<_>)| {
            (soft.set.len() == 1, options.len() + usize::from(soft.weight <= allowance))
        };
        let Some(tightest) = (0..undecided.len()).min_by_key(|index| choices(&undecided[*index])) else {
            return Outcome::Found(self.bins.clone());
        };
        let (soft, mut options) = undecided.remove(tightest);
        let rest: Vec<SoftSet> = undecided.into_iter().map(|(soft, _)| soft).collect();
        options.sort_unstable();
        for (_, bin) in options {
            let before = self.bins[bin].clone();
            self.bins[bin].add(self.problem, soft.set);
            match self.place(&rest, allowance, effort) {
                Outcome::Impossible => self.bins[bin] = before,
                settled => return settled,
            }
        }
        allowance.checked_sub(soft.weight).map_or(Outcome::Impossible, |left| self.place(&rest, left, effort))
    }
}
