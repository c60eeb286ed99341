//! Packs sets of slots into bins. It knows nothing of counters; `docs/architecture.md` explains the method.

mod arrangement;
mod bound;
mod effort;
mod exact;
mod greedy;
mod problem;
mod scales;
mod search;
mod spread;

use std::collections::{BTreeMap, BTreeSet};

pub use effort::Effort;
pub(crate) use effort::Share;
use exact::Outcome;
pub use problem::{Bin, Problem, Set, Slot, SlotId, union};
pub(crate) use problem::{Index, is_subset};
pub(crate) use spread::gather;

/// Says that no packing has fewer than `bins` bins.
#[derive(Clone, Copy, Debug, Default)]
pub struct BinBound {
    pub bins: usize,
    /// The block that needs that many on its own, if one does.
    pub block: Option<usize>,
}

/// Holds the best bins that a search found, and how few there could be at best.
#[derive(Clone, Debug)]
pub struct Packing {
    pub bins: Vec<Bin>,
    pub bound: BinBound,
}

/// A soft set is a set that should be whole, with what it costs if it is not.
#[derive(Clone, Copy, Debug)]
pub struct SoftSet<'a> {
    pub set: &'a [SlotId],
    pub weight: u64,
}

/// Adds up the weights of the soft sets that no bin holds whole.
fn lost_weight(soft_sets: &[SoftSet], bins: &[Bin]) -> u64 {
    soft_sets.iter().filter(|soft| !bins.iter().any(|bin| bin.holds(soft.set))).map(|soft| soft.weight).sum()
}

/// A block that may need more bins than the bound says.
struct TightBlock<'a> {
    block: usize,
    /// The part of each set that lies in it.
    runs: Vec<&'a [SlotId]>,
    /// This many bins are known to do.
    enough: usize,
}

impl BinBound {
    /// Rises to what each block needs on its own, as far as that shows without a search.
    fn weigh_blocks<'a>(
        &mut self,
        problem: &'a Problem,
        sets: &[&'a [SlotId]],
        effort: &mut Effort,
    ) -> Vec<TightBlock<'a>> {
        let mut tight_blocks = Vec::new();
        for (block, runs) in runs_by_block(problem, sets) {
            let (runs, capacity) = (problem.maximal(runs), problem.capacities[block]);
            let enough = greedy::pack(problem, &runs).len();
            self.raise(bound::by_counting(problem, capacity, &runs) as usize, Some(block));
            for method in [bound::by_weighing, bound::around_hub] {
                // A block that packs within the bound cannot raise it.
                if enough > self.bins {
                    let bins =
                        effort.with_share(Share::SIDE_PROBLEM, |effort| method(problem, capacity, &runs, effort));
                    self.raise(bins as usize, Some(block));
                }
            }
            if enough > self.bins {
                tight_blocks.push(TightBlock { block, runs, enough });
            }
        }
        tight_blocks
    }

    fn raise(&mut self, bins: usize, block: Option<usize>) {
        if bins > self.bins {
            *self = Self { bins, block };
        }
    }
}

/// Returns the fewest bins that hold every set. Each set must fit a bin, and `sets` come from [`Problem::maximal`].
pub fn fewest_bins(problem: &Problem, sets: &[&[SlotId]], effort: &mut Effort) -> Packing {
    let mut packing = Packing { bins: greedy::pack(problem, sets), bound: BinBound::default() };
    let all = union(sets.iter().copied());
    let needs = problem
        .by_block(&all)
        .map(|(block, slots)| (f64::from(problem.cost(slots)) / f64::from(problem.capacities[block]), block));
    if let Some((need, block)) = needs.max_by(|a, b| a.0.total_cmp(&b.0)) {
        packing.bound.raise(need.ceil() as usize, Some(block));
    }
    if packing.is_proven() {
        return packing;
    }
    let tight_blocks = packing.bound.weigh_blocks(problem, sets, effort);

    // A short search usually meets the bound. If not, try to prove that nothing can, and only then search on.
    effort.with_share(Share::SHORT_SEARCH, |effort| packing.descend(problem, sets, effort));
    for TightBlock { block, runs, enough } in tight_blocks {
        effort.with_share(Share::SIDE_PROBLEM, |effort| {
            while packing.bound.bins < enough.min(packing.bins.len())
                && matches!(exact::search(problem, &runs, &[], packing.bound.bins, 0, effort), Outcome::Impossible)
            {
                packing.bound.raise(packing.bound.bins + 1, Some(block));
            }
        });
    }
    effort.with_share(Share::STAGE, |effort| packing.settle(problem, sets, effort));
    effort.with_share(Share::LAST_DESCENT, |effort| packing.descend(problem, sets, effort));
    packing
}

impl Packing {
    /// Says whether it meets its bound, so that no packing has fewer bins.
    pub fn is_proven(&self) -> bool {
        self.bins.len() <= self.bound.bins
    }

    /// Dissolves the emptiest bins for as long as the others can absorb them: more at once while far from the bound.
    fn descend(&mut self, problem: &Problem, sets: &[&[SlotId]], effort: &mut Effort) {
        let mut stride = 1;
        while !self.is_proven() && effort.spend(sets.len() * self.bins.len()) {
            let mut fewer = self.bins.clone();
            fewer.sort_by_key(|bin| {
                std::cmp::Reverse((self.bound.block.map(|block| bin.load(block)), bin.slots().len()))
            });
            fewer.truncate(fewer.len() - stride);
            let Some(repaired) = search::repair(problem, sets, &fewer, effort) else { return };
            self.bins = repaired;
            stride = (2 * stride).min((self.bins.len() - self.bound.bins).div_ceil(4));
        }
    }

    fn settle(&mut self, problem: &Problem, sets: &[&[SlotId]], effort: &mut Effort) {
        while !self.is_proven() {
            match exact::search(problem, sets, &[], self.bound.bins, 0, effort) {
                Outcome::Found(bins) => self.bins = bins,
                Outcome::Impossible => self.bound.raise(self.bound.bins + 1, None),
                Outcome::GaveUp => return,
            }
        }
    }
}

/// Rearranges `start`, which holds every required set, to break the least weight of soft sets in as many bins.
/// No arrangement is known to lose less than `floor`. Also says whether the result is proven the best.
pub fn keep_most_whole(
    problem: &Problem,
    required: &[&[SlotId]],
    soft_sets: &[SoftSet],
    start: Vec<Bin>,
    floor: u64,
    effort: &mut Effort,
) -> (Vec<Bin>, bool) {
    let (mut bins, mut loss) =
        effort.with_share(Share::GLANCE, |effort| search::anneal(problem, required, soft_sets, start, floor, effort));
    let proven = effort.with_share(Share::SHORT_SEARCH, |effort| {
        while loss > floor {
            match exact::search(problem, required, soft_sets, bins.len(), loss - 1, effort) {
                Outcome::Found(better) => (loss, bins) = (lost_weight(soft_sets, &better), better),
                Outcome::Impossible => break,
                Outcome::GaveUp => return false,
            }
        }
        true
    });
    if !proven {
        let focused = effort
            .with_share(Share::ALTERNATIVE, |effort| anneal_the_hard_ones(problem, required, soft_sets, &bins, effort));
        if let Some(better) = focused.filter(|focused| lost_weight(soft_sets, focused) < loss) {
            bins = better;
        }
        (bins, loss) = effort.with_share(Share::LAST_ANNEALING, |effort| {
            search::anneal(problem, required, soft_sets, bins, floor, effort)
        });
    }
    (bins, proven || loss <= floor)
}

/// Holds fast every soft set that crowds no block which is short of registers, and anneals only the others. Annealing
/// all of them would keep breaking those of a block that only just fits.
fn anneal_the_hard_ones(
    problem: &Problem,
    required: &[&[SlotId]],
    soft_sets: &[SoftSet],
    start: &[Bin],
    effort: &mut Effort,
) -> Option<Vec<Bin>> {
    let sets = problem.maximal(required.iter().copied().chain(soft_sets.iter().map(|soft| soft.set)));
    let is_short = |(block, runs): (usize, Vec<&[SlotId]>)| {
        let packing =
            effort.with_share(Share::SHORT_SEARCH, |effort| fewest_bins(problem, &problem.maximal(runs), effort));
        if packing.bins.len() > start.len() { Some(block) } else { None }
    };
    let short: BTreeSet<usize> = runs_by_block(problem, &sets).into_iter().filter_map(is_short).collect();
    let crowds =
        |soft: &&SoftSet| problem.by_block(soft.set).any(|(block, run)| run.len() > 1 && short.contains(&block));
    let (hard, easy): (Vec<SoftSet>, Vec<SoftSet>) = soft_sets.iter().partition(crowds);
    let held = problem.maximal(required.iter().copied().chain(easy.iter().map(|soft| soft.set)));
    let bins = effort.with_share(Share::STAGE, |effort| search::repair(problem, &held, start, effort))?;
    Some(search::anneal(problem, &held, &hard, bins, 0, effort).0)
}

/// The part of each set that lies in each block.
fn runs_by_block<'a>(problem: &'a Problem, sets: &[&'a [SlotId]]) -> BTreeMap<usize, Vec<&'a [SlotId]>> {
    let mut runs: BTreeMap<usize, Vec<&[SlotId]>> = BTreeMap::new();
    for (block, run) in sets.iter().flat_map(|set| problem.by_block(set)) {
        runs.entry(block).or_default().push(run);
    }
    runs
}
