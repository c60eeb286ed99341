//! How many bins one block needs at least.
//!
//! The sets in a bin form pieces: unions of overlapping sets. [`Scales`] give each piece a weight, such that no bin
//! can hold more than one unit. The least total weight over all ways to cut the sets into pieces is then a bound.
//! Sets that never overlap are cut separately, which is what makes the exact minimum cheap.

use std::collections::BTreeMap;

use super::effort::Effort;
use super::problem::{Problem, Set, SlotId, union};
use super::scales::{SCALES, Scales, Weights, add};
use crate::hash::HashMap;

const STEPS_PER_CLUSTER: u64 = 400_000;

/// A subset of one cluster's slots, or of its sets.
type Mask = u128;
/// The hub's bit among the slots. It has no size, and joins no sets.
const HUB: Mask = 1 << (Mask::BITS - 1);

/// A set without the hub.
struct SetWithoutHub {
    slots: Set,
    needs_hub: bool,
}

/// The bound from counting registers, with a slot counted as often as its companions force it to appear.
pub(crate) fn by_counting(problem: &Problem, capacity: u32, sets: &[&[SlotId]]) -> u32 {
    let (registers, most_copies) = with_copies(problem, capacity, sets);
    let slots = union(sets.iter().copied());
    let present_conflicts = |slot: &SlotId| {
        problem.slots[*slot].conflicts.iter().filter(|other| slots.binary_search(other).is_ok()).count()
    };
    let conflicts = slots.iter().map(|slot| present_conflicts(slot) as u32 + 1).max().unwrap_or(0);
    registers.div_ceil(capacity).max(most_copies).max(conflicts)
}

/// Total registers with forced copies, and the most copies of any slot.
fn with_copies(problem: &Problem, capacity: u32, sets: &[&[SlotId]]) -> (u32, u32) {
    let mut holders: BTreeMap<SlotId, Vec<&[SlotId]>> = BTreeMap::new();
    for set in sets {
        for slot in *set {
            holders.entry(*slot).or_default().push(set);
        }
    }
    holders.into_iter().fold((0, 0), |(registers, most), (slot, holders)| {
        let cost = problem.slots[slot].cost;
        let companions = problem.cost(&union(holders)) - cost;
        let copies = companions.div_ceil((capacity - cost).max(1)).max(1);
        (registers + cost * copies, most.max(copies))
    })
}

/// The bound from weighing pieces. `sets` lie in one block of this capacity, and none contains another.
pub(crate) fn by_weighing(problem: &Problem, capacity: u32, sets: &[&[SlotId]], effort: &mut Effort) -> u32 {
    weigh(problem, &Scales::new(capacity), sets, None, effort)
}

/// Works like [`by_weighing`], without the slot that most sets share, such as the SQ_WAVES of metrics per wave. Such a
/// hub ties all sets into one cluster. Without it they fall apart again, and the bins that have it are just smaller.
pub(crate) fn around_hub(problem: &Problem, capacity: u32, sets: &[&[SlotId]], effort: &mut Effort) -> u32 {
    let mut uses: Vec<SlotId> = sets.concat();
    uses.sort_unstable();
    let Some(&[hub, _, ..]) = uses.chunk_by(|a, b| a == b).max_by_key(|uses| uses.len()) else { return 0 };
    weigh(problem, &Scales::with_hub(capacity, capacity - problem.slots[hub].cost), sets, Some(hub), effort)
}

fn weigh(problem: &Problem, scales: &Scales, sets: &[&[SlotId]], hub: Option<SlotId>, effort: &mut Effort) -> u32 {
    let part = |set: &&[SlotId]| {
        let slots: Set = set.iter().copied().filter(|slot| Some(*slot) != hub).collect();
        SetWithoutHub { needs_hub: slots.len() < set.len(), slots }
    };
    let weigh_cluster = |cluster: Vec<SetWithoutHub>| {
        let exact =
            effort.at_most(STEPS_PER_CLUSTER, |effort| PieceSearch::least_weight(problem, scales, &cluster, effort));
        exact.unwrap_or_else(|| {
            // The first scale is plain size, for which counting gives a floor.
            let sets: Vec<&[SlotId]> = cluster.iter().map(|part| part.slots.as_slice()).collect();
            let mut floor = scales.plain[problem.cost(sets[0]) as usize];
            floor[0] = scales.plain[1][0] * u64::from(with_copies(problem, scales.plain.len() as u32 - 1, &sets).0);
            floor
        })
    };
    scales.bins_for(clusters(sets.iter().map(part).collect()).into_iter().map(weigh_cluster).fold([0; SCALES], add))
}

/// `parts` grouped so that those in different groups share no slot.
fn clusters(parts: Vec<SetWithoutHub>) -> Vec<Vec<SetWithoutHub>> {
    let slots = union(parts.iter().map(|part| part.slots.as_slice()));
    let mut parents: Vec<usize> = (0..slots.len()).collect();
    let root = |parents: &mut [usize], slot: &SlotId| {
        let mut node = slots.partition_point(|other| other < slot);
        while parents[node] != node {
            parents[node] = parents[parents[node]];
            node = parents[node];
        }
        node
    };
    for pair in parts.iter().flat_map(|part| part.slots.windows(2)) {
        let (a, b) = (root(&mut parents, &pair[0]), root(&mut parents, &pair[1]));
        parents[b] = a;
    }
    let mut clusters: BTreeMap<usize, Vec<SetWithoutHub>> = BTreeMap::new();
    for part in parts {
        clusters.entry(root(&mut parents, &part.slots[0])).or_default().push(part);
    }
    clusters.into_values().collect()
}

fn members(mut mask: Mask) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        if mask == 0 {
            return None;
        }
        let lowest = mask.trailing_zeros() as usize;
        mask &= mask - 1;
        Some(lowest)
    })
}

/// Finds the lightest way to cut one cluster into pieces.
struct PieceSearch<'a> {
    scales: &'a Scales,
    /// The slots of each set, and the slots that may not join them.
    sets: Vec<(Mask, Mask)>,
    /// The slots that take a second register.
    double: Mask,
    known: HashMap<Mask, Weights>,
}

impl<'a> PieceSearch<'a> {
    /// `None` if the cluster is too big or too tangled.
    fn least_weight(
        problem: &Problem,
        scales: &'a Scales,
        cluster: &[SetWithoutHub],
        effort: &mut Effort,
    ) -> Option<Weights> {
        let slots = union(cluster.iter().map(|part| part.slots.as_slice()));
        if slots.len().max(cluster.len()) >= Mask::BITS as usize {
            return None;
        }
        let mask = |of: &mut dyn Iterator<Item = &SlotId>| {
            of.filter_map(|slot| slots.binary_search(slot).ok()).fold(0, |mask: Mask, bit| mask | 1 << bit)
        };
        let with_conflicts = |SetWithoutHub { slots: set, needs_hub }: &SetWithoutHub| {
            (
                mask(&mut set.iter()) | if *needs_hub { HUB } else { 0 },
                mask(&mut set.iter().flat_map(|slot| &problem.slots[*slot].conflicts)),
            )
        };
        let double = mask(&mut slots.iter().filter(|slot| problem.slots[**slot].cost > 1));
        let mut search = PieceSearch {
            scales,
            sets: cluster.iter().map(with_conflicts).collect(),
            double,
            known: HashMap::default(),
        };
        search.weigh((1 << cluster.len()) - 1, effort)
    }

    /// `None` if the piece fits no bin.
    fn weights(&self, piece: Mask) -> Option<&'a Weights> {
        let size = (piece & !HUB).count_ones() + (piece & self.double).count_ones();
        if piece & HUB == 0 { &self.scales.plain } else { &self.scales.beside_hub }.get(size as usize)
    }

    fn weigh(&mut self, mut sets: Mask, effort: &mut Effort) -> Option<Weights> {
        let mut total = [0; SCALES];
        while let Some(first) = members(sets).next() {
            let (mut connected, mut slots): (Mask, Mask) = (0, self.sets[first].0);
            while let Some(next) = members(sets & !connected).find(|set| self.sets[*set].0 & slots & !HUB != 0) {
                connected |= 1 << next;
                slots |= self.sets[next].0;
            }
            if !effort.spend(2 * sets.count_ones() as usize) {
                return None;
            }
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
        let mut least = [u64::MAX; SCALES];
        let mut pieces = vec![self.sets[first].0];
        let mut next = 0;
        while let Some(&piece) = pieces.get(next) {
            next += 1;
            let mut rest = 0;
            for set in members(sets).filter(|set| self.sets[*set].0 & !piece != 0) {
                rest |= 1 << set;
                let (slots, conflicts) = self.sets[set];
                let grown = piece | slots;
                let allowed = slots & piece & !HUB != 0 && conflicts & piece == 0 && self.weights(grown).is_some();
                if allowed && !pieces.contains(&grown) {
                    pieces.push(grown);
                }
            }
            if !effort.spend(sets.count_ones() as usize + pieces.len()) {
                return None;
            }
            let weights = add(*self.weights(piece)?, self.weigh(rest, effort)?);
            least = std::array::from_fn(|scale| least[scale].min(weights[scale]));
        }
        self.known.insert(sets, least);
        Some(least)
    }
}
