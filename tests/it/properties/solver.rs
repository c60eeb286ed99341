//! The solver against brute force, which knows sets only as bits.

use std::sync::atomic::AtomicBool;

use proptest::collection::{btree_set, vec};
use proptest::prelude::*;
use rocpmc_core::plan::solver::{self, Bin, Effort, Packing, Problem, Set, Slot, SoftSet};

use super::{holds, samples};

const CASES: u32 = 250;
const SLOTS: usize = 11;
/// The slots before this one are in the first block, and the others in the second.
const SECOND_BLOCK: usize = 8;
const AMPLE: u64 = 10_000_000;

#[derive(Clone, Debug)]
struct Case {
    problem: Problem,
    sets: Vec<Set>,
}

/// Slot 0 is a hub in some cases, slots 1 and 2 may conflict, and slots 2 and 3 may cost two.
fn case() -> impl Strategy<Value = Case> {
    let sets = vec((btree_set(1..SLOTS, 1..=3), prop::bool::weighted(0.7)), 4..=10);
    (3..=5_u32, 1..=2_u32, any::<[bool; 4]>(), sets).prop_map(
        |(first, second, [has_hub, has_conflicts, doubles @ ..], sets)| {
            let slot = |id: usize| Slot {
                block: usize::from(id >= SECOND_BLOCK),
                cost: 1 + u32::from((2..4).contains(&id) && doubles[id - 2]),
                conflicts: (has_conflicts && (1..3).contains(&id)).then(|| 3 - id).into_iter().collect(),
            };
            let problem = Problem { capacities: vec![first, second], slots: (0..SLOTS).map(slot).collect() };
            let sets =
                sets.into_iter().map(|(set, on_hub)| (has_hub && on_hub).then_some(0).into_iter().chain(set).collect());
            let sets = sets.filter(|set: &Set| fits(&problem, bits(set))).collect();
            Case { problem, sets }
        },
    )
}

fn bits(set: &[usize]) -> u32 {
    set.iter().map(|slot| 1 << slot).sum()
}

fn fits(problem: &Problem, bin: u32) -> bool {
    let slots = || (0..SLOTS).filter(|slot| bin >> slot & 1 == 1).map(|slot| &problem.slots[slot]);
    let load = |block| slots().filter(|slot| slot.block == block).map(|slot| slot.cost).sum::<u32>();
    (0..2).all(|block| load(block) <= problem.capacities[block]) && slots().all(|slot| bits(&slot.conflicts) & bin == 0)
}

/// Whether `sets` can be added to `bins`, by trying every way.
fn can_place(problem: &Problem, sets: &[u32], bins: &mut [u32]) -> bool {
    let Some((set, rest)) = sets.split_first() else { return true };
    (0..bins.len()).any(|bin| {
        let before = bins[bin];
        let is_worth_trying = !bins[..bin].contains(&before) && fits(problem, before | set);
        bins[bin] |= set;
        let placed = is_worth_trying && can_place(problem, rest, bins);
        bins[bin] = before;
        placed
    })
}

impl Case {
    fn fewest_bins(&self, sets: &[u32]) -> usize {
        (0..).find(|bins| can_place(&self.problem, sets, &mut vec![0; *bins])).unwrap()
    }

    fn whole(&self) -> Vec<u32> {
        self.sets.iter().map(|set| bits(set)).collect()
    }

    fn singles(&self) -> Vec<Set> {
        solver::union(self.sets.iter().map(Vec::as_slice)).into_iter().map(|slot| vec![slot]).collect()
    }

    fn solve(&self, sets: &[Set], steps: u64) -> Packing {
        let sets = self.problem.maximal(sets.iter().map(Vec::as_slice));
        solver::fewest_bins(&self.problem, &sets, &mut Effort::new(steps, &AtomicBool::new(false)))
    }

    fn holds_all(&self, bins: &[Bin], sets: &[Set]) -> bool {
        bins.iter().all(|bin| fits(&self.problem, bits(bin.slots()))) && sets.iter().all(|set| is_whole(bins, set))
    }

    /// The least weight that must be split within `bins`, when set n weighs 1 + n mod 2.
    fn least_loss(&self, bins: usize) -> u64 {
        let loss = |split: &u32| (0..self.sets.len()).filter(|set| split >> set & 1 == 1).map(weight).sum::<u64>();
        let mut choices: Vec<u32> = (0..1 << self.sets.len()).collect();
        choices.sort_by_key(loss);
        let is_possible = |split: &&u32| {
            let whole =
                self.whole().into_iter().enumerate().filter(|(set, _)| *split >> set & 1 == 0).map(|(_, set)| set);
            let whole: Vec<u32> = whole.collect();
            let covered = whole.iter().fold(0, |all, set| all | set);
            let singles = self.singles().into_iter().map(|set| bits(&set)).filter(|slot| slot & covered == 0);
            can_place(&self.problem, &whole.into_iter().chain(singles).collect::<Vec<_>>(), &mut vec![0; bins])
        };
        loss(choices.iter().find(is_possible).unwrap())
    }
}

fn weight(set: usize) -> u64 {
    1 + set as u64 % 2
}

fn is_whole(bins: &[Bin], set: &[usize]) -> bool {
    bins.iter().any(|bin| bits(set) & !bits(bin.slots()) == 0)
}

#[test]
fn the_cases_are_hard() {
    let (mut beyond_counting, mut beyond_greed) = (0, 0);
    for case in samples(CASES, case()) {
        let (optimum, effortless) = (case.fewest_bins(&case.whole()), case.solve(&case.sets, 0));
        beyond_counting += usize::from(effortless.bound.bins < optimum);
        beyond_greed += usize::from(effortless.bins.len() > optimum);
    }
    assert!(beyond_counting >= 25 && beyond_greed >= 5, "{beyond_counting} {beyond_greed}");
}

#[test]
fn no_bound_is_above_the_optimum_at_any_step_limit_and_ample_steps_reach_it() {
    holds(4 * CASES, case(), |case| {
        let optimum = case.fewest_bins(&case.whole());
        for steps in [0, 300, 3_000, 30_000, AMPLE] {
            let packing = case.solve(&case.sets, steps);
            prop_assert!(case.holds_all(&packing.bins, &case.sets));
            prop_assert!(packing.bound.bins <= optimum, "a bound of {} after {steps} steps", packing.bound.bins);
            prop_assert!(steps < AMPLE || packing.is_proven());
        }
        Ok(())
    });
}

#[test]
fn the_least_loss_is_claimed_only_when_it_is_reached() {
    holds(CASES / 2, case(), |case| {
        let (singles, never) = (case.singles(), AtomicBool::new(false));
        let (start, required) =
            (case.solve(&singles, AMPLE).bins, singles.iter().map(Vec::as_slice).collect::<Vec<_>>());
        let soft_sets: Vec<SoftSet> =
            case.sets.iter().enumerate().map(|(number, set)| SoftSet { set, weight: weight(number) }).collect();
        let least = case.least_loss(start.len());
        for steps in [0, 20_000, AMPLE] {
            let (bins, proven) = solver::keep_most_whole(
                &case.problem,
                &required,
                &soft_sets,
                start.clone(),
                0,
                &mut Effort::new(steps, &never),
            );
            let loss: u64 = soft_sets.iter().filter(|soft| !is_whole(&bins, soft.set)).map(|soft| soft.weight).sum();
            prop_assert!(bins.len() == start.len() && case.holds_all(&bins, &singles));
            prop_assert!(loss == least || (!proven && steps < AMPLE), "{loss} against {least} after {steps} steps");
        }
        Ok(())
    });
}
