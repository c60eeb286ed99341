//! How many bins one block needs at least.
//!
//! The sets in a bin form pieces: unions of overlapping sets. A scale gives each size of piece a weight, such that
//! no bin can hold more than one unit of weight (a dual feasible function, after Fekete and Schepers). The least
//! total weight over all ways to cut the sets into pieces is then a bound. Sets that never overlap are cut
//! separately, which is what makes the exact minimum cheap.

use std::collections::{BTreeMap, HashMap};

use super::effort::Effort;
use super::problem::{Problem, SlotId, union};

const SCALES: usize = 16;
const STEPS_PER_CLUSTER: u64 = 400_000;

/// A weight on each scale.
type Weights = [u32; SCALES];
/// A subset of one cluster's slots, or of its sets.
type Mask = u128;

/// The bound from counting registers, with a slot counted as often as its companions force it to appear.
pub fn by_counting(problem: &Problem, block: usize, sets: &[&[SlotId]]) -> u32 {
    let capacity = problem.capacities[block];
    let (registers, most_copies) = with_copies(problem, capacity, sets);
    let slots = union(sets.iter().copied());
    let present_rivals =
        |slot: &SlotId| problem.slots[*slot].rivals.iter().filter(|rival| slots.binary_search(rival).is_ok()).count();
    let rivals = slots.iter().map(|slot| present_rivals(slot) as u32 + 1).max().unwrap_or(0);
    registers.div_ceil(capacity).max(most_copies).max(rivals)
}

/// Total registers with forced copies, and the most copies of any slot.
fn with_copies(problem: &Problem, capacity: u32, sets: &[&[SlotId]]) -> (u32, u32) {
    let mut pairs: Vec<_> = sets.iter().flat_map(|set| set.iter().flat_map(|a| set.iter().map(|b| (*a, *b)))).collect();
    pairs.sort_unstable();
    pairs.dedup();
    pairs.chunk_by(|a, b| a.0 == b.0).fold((0, 0), |(registers, most), run| {
        let cost = problem.slots[run[0].0].cost;
        let companions = run.iter().map(|(_, other)| problem.slots[*other].cost).sum::<u32>() - cost;
        let copies = companions.div_ceil((capacity - cost).max(1)).max(1);
        (registers + cost * copies, most.max(copies))
    })
}

/// The bound from weighing pieces. `sets` lie in `block`, and none contains another.
pub fn by_weighing(problem: &Problem, block: usize, sets: &[&[SlotId]], effort: &mut Effort) -> u32 {
    let capacity = problem.capacities[block];
    let scales = scales(capacity);
    let mut total = [0; SCALES];
    for cluster in clusters(sets) {
        let exact =
            effort.at_most(STEPS_PER_CLUSTER, |effort| Cutter::least_weight(problem, &scales, &cluster, effort));
        let weights = exact.unwrap_or_else(|| {
            // The first scale is plain size, for which counting gives a floor.
            let mut floor = scales[problem.cost(cluster[0]) as usize];
            floor[0] = with_copies(problem, capacity, &cluster).0;
            floor
        });
        total = add(total, weights);
    }
    let units = scales[capacity as usize];
    total.into_iter().zip(units).map(|(weight, unit)| weight.div_ceil(unit)).max().unwrap_or(0)
}

fn add(a: Weights, b: Weights) -> Weights {
    std::array::from_fn(|scale| a[scale] + b[scale])
}

/// The weights of each size up to `capacity`, whose own weights are the units. Every scale is superadditive.
fn scales(capacity: u32) -> Vec<Weights> {
    let rounded = |size: u32, k: u32| match (k + 1) * size {
        scaled if scaled % capacity == 0 => size * k,
        scaled => scaled / capacity * capacity,
    };
    let without_crumbs = |size: u32, crumb: u32| match crumb.min(capacity / 2) {
        crumb if size < crumb => 0,
        crumb if size > capacity - crumb => capacity,
        _ => size,
    };
    let weights = |size: u32| {
        let [halves, thirds, quarters, fifths] = [1, 2, 3, 4].map(|k| rounded(size, k));
        let [over_1, over_2, over_3] = [2, 3, 4].map(|crumb| without_crumbs(size, crumb));
        let pure = [size, halves, thirds, quarters, fifths, over_1, over_2, over_3];
        let mixed = [
            size + halves,
            3 * size + halves,
            size + 3 * halves,
            2 * size + thirds,
            3 * size + quarters,
            size + over_1,
            size + over_2,
            2 * halves + thirds,
        ];
        std::array::from_fn(|scale| if scale < pure.len() { pure[scale] } else { mixed[scale - pure.len()] })
    };
    (0..=capacity).map(weights).collect()
}

/// `sets` grouped so that sets in different groups share no slot.
fn clusters<'a>(sets: &[&'a [SlotId]]) -> Vec<Vec<&'a [SlotId]>> {
    let slots = union(sets.iter().copied());
    let mut parents: Vec<usize> = (0..slots.len()).collect();
    let root = |parents: &mut [usize], slot: &SlotId| {
        let mut node = slots.partition_point(|other| other < slot);
        while parents[node] != node {
            parents[node] = parents[parents[node]];
            node = parents[node];
        }
        node
    };
    for pair in sets.iter().flat_map(|set| set.windows(2)) {
        let (a, b) = (root(&mut parents, &pair[0]), root(&mut parents, &pair[1]));
        parents[b] = a;
    }
    let mut clusters: BTreeMap<usize, Vec<&[SlotId]>> = BTreeMap::new();
    sets.iter().for_each(|set| clusters.entry(root(&mut parents, &set[0])).or_default().push(set));
    clusters.into_values().collect()
}

fn members(mut mask: Mask) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let lowest = (mask != 0).then(|| mask.trailing_zeros() as usize)?;
        mask &= mask - 1;
        Some(lowest)
    })
}

/// Finds the lightest way to cut one cluster into pieces.
struct Cutter<'a> {
    scales: &'a [Weights],
    /// The slots of each set, and the slots that may not join them.
    sets: Vec<(Mask, Mask)>,
    /// The slots that take a second register.
    double: Mask,
    known: HashMap<Mask, Weights>,
}

impl<'a> Cutter<'a> {
    /// `None` if the cluster is too big or too tangled.
    fn least_weight(
        problem: &Problem,
        scales: &'a [Weights],
        cluster: &[&[SlotId]],
        effort: &mut Effort,
    ) -> Option<Weights> {
        let slots = union(cluster.iter().copied());
        if slots.len().max(cluster.len()) >= Mask::BITS as usize {
            return None;
        }
        let mask = |of: &mut dyn Iterator<Item = &SlotId>| {
            of.filter_map(|slot| slots.binary_search(slot).ok()).fold(0, |mask: Mask, bit| mask | 1 << bit)
        };
        let with_rivals = |set: &&[SlotId]| {
            (mask(&mut set.iter()), mask(&mut set.iter().flat_map(|slot| &problem.slots[*slot].rivals)))
        };
        let double = mask(&mut slots.iter().filter(|slot| problem.slots[**slot].cost > 1));
        let mut cutter =
            Cutter { scales, sets: cluster.iter().map(with_rivals).collect(), double, known: HashMap::new() };
        cutter.weigh((1 << cluster.len()) - 1, effort)
    }

    fn size(&self, slots: Mask) -> usize {
        (slots.count_ones() + (slots & self.double).count_ones()) as usize
    }

    fn weigh(&mut self, mut sets: Mask, effort: &mut Effort) -> Option<Weights> {
        let mut total = [0; SCALES];
        while let Some(first) = members(sets).next() {
            let (mut connected, mut slots): (Mask, Mask) = (0, self.sets[first].0);
            while let Some(next) = members(sets & !connected).find(|set| self.sets[*set].0 & slots != 0) {
                connected |= 1 << next;
                slots |= self.sets[next].0;
            }
            effort.spend(2 * sets.count_ones() as usize).then_some(())?;
            total = add(total, self.weigh_connected(connected, first, effort)?);
            sets &= !connected;
        }
        Some(total)
    }

    /// Tries every piece that could hold the `first` set.
    fn weigh_connected(&mut self, sets: Mask, first: usize, effort: &mut Effort) -> Option<Weights> {
        if let Some(known) = self.known.get(&sets) {
            return Some(*known);
        }
        let mut least = [u32::MAX; SCALES];
        let mut pieces = vec![self.sets[first].0];
        let mut next = 0;
        while let Some(&piece) = pieces.get(next) {
            next += 1;
            let mut rest = 0;
            for set in members(sets).filter(|set| self.sets[*set].0 & !piece != 0) {
                rest |= 1 << set;
                let (slots, rivals) = self.sets[set];
                let grown = piece | slots;
                let allowed = slots & piece != 0 && rivals & piece == 0 && self.size(grown) < self.scales.len();
                if allowed && !pieces.contains(&grown) {
                    pieces.push(grown);
                }
            }
            effort.spend(sets.count_ones() as usize + pieces.len()).then_some(())?;
            let weights = add(self.scales[self.size(piece)], self.weigh(rest, effort)?);
            least = std::array::from_fn(|scale| least[scale].min(weights[scale]));
        }
        self.known.insert(sets, least);
        Some(least)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_scale_is_superadditive_with_a_positive_unit() {
        for capacity in 1..=64 {
            let scales = scales(capacity as u32);
            assert!(scales[capacity].iter().all(|unit| *unit > 0), "{capacity}");
            for (a, b) in (0..=capacity).flat_map(|a| (0..=capacity - a).map(move |b| (a, b))) {
                let apart = add(scales[a], scales[b]);
                assert!(
                    apart.iter().zip(scales[a + b]).all(|(apart, joined)| *apart <= joined),
                    "{a}+{b} of {capacity}"
                );
            }
        }
    }
}
