//! Local searches within a fixed number of bins. Both are seeded, and so deterministic.

use super::arrangement::Arrangement;
use super::effort::Effort;
use super::problem::{Bin, Problem, SlotId};
use super::{SoftSet, lost_weight};

/// Rearranges `start` until every set is whole. Sets that stay broken gain weight until they push others aside.
pub(crate) fn repair(problem: &Problem, sets: &[&[SlotId]], start: &[Bin], effort: &mut Effort) -> Option<Vec<Bin>> {
    let mut arrangement = Arrangement::new(problem, sets, vec![1; sets.len()], start, effort)?;
    let mut steps = 0;
    while !arrangement.broken().is_empty() {
        if !effort.spend(steps) {
            return None;
        }
        let pick = arrangement.random(arrangement.broken().len());
        let set = arrangement.broken()[pick];
        let bin;
        (bin, steps) = arrangement.cheapest_bin(set);
        let tenure = 1 + arrangement.random(3) as u64;
        arrangement.force(set, bin, tenure);
        arrangement.commit();
        arrangement.raise_weights_of_broken();
        steps += arrangement.broken().len() + MOVE_STEPS;
    }
    Some(arrangement.to_bins())
}

/// What a move costs, beside the slots that it looks at.
const MOVE_STEPS: usize = 60;
/// How many required sets one move may displace in turn before it is taken back.
const CHAIN: u64 = 8;
/// One in this many moves that lose one more soft set is accepted, at each stage of a cooling cycle.
const ACCEPT_ONE_IN: [usize; 4] = [4, 10, 30, 100];
const MOVES_PER_STAGE: usize = 1_500;

/// Anneals `start`, which holds every required set, towards the least weight of broken soft sets.
/// Returns the best bins seen and that weight, and stops early at `floor`.
pub(crate) fn anneal(
    problem: &Problem,
    required: &[&[SlotId]],
    soft_sets: &[SoftSet],
    start: Vec<Bin>,
    floor: u64,
    effort: &mut Effort,
) -> (Vec<Bin>, u64) {
    let sets: Vec<&[SlotId]> = required.iter().copied().chain(soft_sets.iter().map(|soft| soft.set)).collect();
    let overriding = soft_sets.iter().map(|soft| soft.weight).sum::<u64>() + 1;
    let weights = required.iter().map(|_| overriding).chain(soft_sets.iter().map(|soft| soft.weight)).collect();
    let mut loss = lost_weight(soft_sets, &start);
    let Some(mut arrangement) = Arrangement::new(problem, &sets, weights, &start, effort) else {
        return (start, loss);
    };
    let mut best = (start, loss);
    let mut steps = 0;
    for one_in in ACCEPT_ONE_IN.iter().flat_map(|stage| std::iter::repeat_n(*stage, MOVES_PER_STAGE)).cycle() {
        if best.1 <= floor || !effort.spend(steps) {
            break;
        }
        steps = move_one_soft_set(&mut arrangement, required.len());
        let new_loss: u64 = arrangement.broken().iter().map(|set| arrangement.weight(*set)).sum();
        if new_loss >= overriding || (loss..new_loss).any(|_| arrangement.random(one_in) != 0) {
            arrangement.undo();
            continue;
        }
        arrangement.commit();
        loss = new_loss;
        if loss < best.1 {
            best = (arrangement.to_bins(), loss);
        }
    }
    best
}

/// Makes some broken soft set whole, then rehouses the required sets that this displaced. Returns the steps spent.
fn move_one_soft_set(arrangement: &mut Arrangement, required: usize) -> usize {
    let pick = arrangement.random(arrangement.broken().len());
    let soft = arrangement.broken()[pick];
    let (bin, mut steps) = match arrangement.random(4) {
        0 => (arrangement.random(arrangement.bin_count()), 0),
        1 => arrangement.cheapest_bin(soft),
        _ => (arrangement.random_bin_near(soft), 0),
    };
    arrangement.force(soft, bin, CHAIN);
    for _ in 0..CHAIN {
        steps += MOVE_STEPS + arrangement.broken().len();
        let Some(&displaced) = arrangement.broken().iter().find(|set| **set < required) else { break };
        let (bin, spent) = arrangement.cheapest_bin(displaced);
        arrangement.force(displaced, bin, CHAIN);
        steps += spent;
    }
    arrangement.expire(CHAIN);
    steps
}
