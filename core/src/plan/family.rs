//! One packing problem: the counters that may share passes with each other, from groups to finished passes.

use std::cell::LazyCell;
use std::collections::BTreeMap;

use super::Bound;
use super::assign::{self, Unit};
use super::encoding::{Resource, SlotEncoding};
use super::solver::{self, Bin, Effort, Packing, Set, SlotId, SoftSet, union};
use crate::request::Item;

/// The steps in which parts are fitted in among the metrics that stay whole.
const STEPS_FOR_PARTS: u64 = 4_000_000;

/// How strongly a group's items belong together.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Cohesion {
    Loose,
    /// In as few passes as the others leave room for.
    Near,
    /// A part of a metric: whole unless passes are scarce, and then only after every soft set.
    Part,
    /// Whole unless passes are scarce, at this price for splitting it.
    Soft(u64),
    /// Whole if it fits a pass.
    Firm,
}

/// The items of one group that are in one family.
pub(crate) struct Piece {
    owner: usize,
    cohesion: Cohesion,
    items: Vec<Item>,
    /// `None` if it need not be whole, or is too big for a pass.
    set: Option<Set>,
}

impl Piece {
    pub(crate) fn new(encoding: &SlotEncoding, owner: usize, cohesion: Cohesion, items: Vec<Item>) -> Self {
        let set = match cohesion {
            Cohesion::Loose | Cohesion::Near => None,
            _ => Some(union(encoding.sets_of(&items))).filter(|set| encoding.problem.fits(set)),
        };
        Self { owner, cohesion, items, set }
    }
}

pub(crate) struct PassFamily<'a> {
    encoding: &'a SlotEncoding<'a>,
    pieces: Vec<Piece>,
    packing: Packing,
}

impl<'a> PassFamily<'a> {
    /// The fewest passes in which every piece that can be whole is.
    pub(crate) fn whole(encoding: &'a SlotEncoding<'a>, pieces: Vec<Piece>, effort: &mut Effort) -> Self {
        let packing = solver::fewest_bins(&encoding.problem, &sets(encoding, &pieces, |_, _| true), effort);
        Self { encoding, pieces, packing }
    }

    /// Constants take no register, but still need a pass to be read in.
    pub(crate) fn len(&self) -> usize {
        self.packing.bins.len().max(1)
    }

    /// Splits soft sets and parts to get down to `allowed` passes, or as near as it can. True if it is proven that no
    /// soft set was split needlessly.
    pub(crate) fn shrink(&mut self, allowed: usize, effort: &mut Effort) -> bool {
        let (encoding, problem) = (self.encoding, &self.encoding.problem);
        let required = sets(encoding, &self.pieces, |piece, _| piece.cohesion == Cohesion::Firm);
        let fewest = effort.with_share(solver::Share::STAGE, |effort| solver::fewest_bins(problem, &required, effort));
        let mut with_soft_sets = std::mem::replace(&mut self.packing, fewest);
        if self.len() > allowed {
            return false;
        }
        let parts = soft_sets(&self.pieces, |cohesion| if cohesion == Cohesion::Part { Some(1) } else { None });
        if !parts.is_empty() {
            let wholes = sets(encoding, &self.pieces, |piece, _| piece.cohesion != Cohesion::Part);
            with_soft_sets =
                effort.with_share(solver::Share::SIDE_PROBLEM, |effort| solver::fewest_bins(problem, &wholes, effort));
        }
        let are_all_whole = with_soft_sets.bins.len() <= allowed;
        let mut bins = if are_all_whole { with_soft_sets.bins } else { std::mem::take(&mut self.packing.bins) };
        bins.resize(allowed, Bin::empty(problem));
        let mut is_proven = true;
        if !are_all_whole {
            let soft_sets =
                soft_sets(
                    &self.pieces,
                    |cohesion| if let Cohesion::Soft(weight) = cohesion { Some(weight) } else { None },
                );
            let lightest = soft_sets.iter().map(|soft| soft.weight).min().unwrap_or(0);
            let floor = if with_soft_sets.bound.bins > allowed { lightest } else { 0 };
            // A soft set outranks every part, so the parts never take more than a sixteenth of its steps.
            let steps = effort.remaining() - STEPS_FOR_PARTS.min(effort.remaining() / 16);
            (bins, is_proven) = effort
                .at_most(steps, |effort| solver::keep_most_whole(problem, &required, &soft_sets, bins, floor, effort));
        }
        if !parts.is_empty() {
            let index = solver::Index::new(problem, &bins);
            let whole = sets(encoding, &self.pieces, |piece, set| {
                piece.cohesion != Cohesion::Part && index.holders(&bins, set).next().is_some()
            });
            let steps = STEPS_FOR_PARTS.min(effort.remaining());
            (bins, _) =
                effort.at_most(steps, |effort| solver::keep_most_whole(problem, &whole, &parts, bins, 0, effort));
        }
        self.packing.bins = bins;
        is_proven
    }

    /// The items of each pass, and an (owner, pass) pair for each pass that a piece is read from.
    pub(crate) fn into_passes(self, effort: &mut Effort) -> (Vec<Vec<Item>>, Vec<(usize, usize)>) {
        let Self { encoding, pieces, packing: Packing { mut bins, .. } } = self;
        bins.resize(bins.len().max(1), Bin::empty(&encoding.problem));
        let index = LazyCell::new(|| solver::Index::new(&encoding.problem, &bins));
        let is_whole = |set: &[SlotId]| index.holders(&bins, set).next().is_some();
        let is_split = |piece: &Piece| piece.cohesion != Cohesion::Loose && !piece.set.as_deref().is_some_and(is_whole);
        let split: Vec<bool> = pieces.iter().map(is_split).collect();
        let split_pieces = pieces.iter().zip(&split).filter(|(_, split)| **split);
        let groups: Vec<Vec<&[SlotId]>> =
            split_pieces.map(|(piece, _)| encoding.problem.maximal(encoding.sets_of(&piece.items))).collect();
        let kept = if groups.is_empty() { Vec::new() } else { sets(encoding, &pieces, |_, set| is_whole(set)) };
        drop(index);
        let mut shares = solver::gather(&encoding.problem, &kept, &groups, &mut bins, effort).into_iter();

        let (mut units, mut owners) = (Vec::new(), Vec::new());
        for (piece, split) in pieces.iter().zip(split) {
            if split {
                let shares = shares.next().unwrap_or_default();
                units.extend(divide(encoding, &piece.items, &shares).map(|items| Unit::new(encoding, items.into())));
            } else if piece.cohesion == Cohesion::Loose {
                let runs = piece.items.chunk_by(Item::is_sibling);
                units.extend(runs.map(|run| Unit::new(encoding, run.into())));
            } else {
                units.push(Unit::new(encoding, piece.items.as_slice().into()));
            }
            owners.resize(units.len(), piece.owner);
        }
        let (passes, homes) = assign::to_passes(&encoding.problem, &units, &bins);
        (passes, owners.into_iter().zip(homes).filter_map(|(owner, home)| Some((owner, home?))).collect())
    }

    fn bound(&self) -> Bound {
        let solver::BinBound { bins, block } = self.packing.bound;
        let problem = &self.encoding.problem;
        let Some(block) = block else {
            let reason = if bins > 1 { "no fewer can keep the groups whole" } else { "there is something to collect" };
            return Bound { passes: bins.max(1), block: None, reason: reason.into() };
        };
        let slots = union(self.pieces.iter().flat_map(|piece| self.encoding.sets_of(&piece.items)));
        let needed: u32 = slots
            .iter()
            .map(|slot| &problem.slots[*slot])
            .filter(|slot| slot.block == block)
            .map(|slot| slot.cost)
            .sum();
        let limit = problem.capacities[block];
        let Resource::Registers(id) = self.encoding.resources[block] else {
            return Bound {
                passes: bins,
                block: Some("SQ".into()),
                reason: format!("the policy gives each of {needed} accumulators its own pass"),
            };
        };
        let name = &self.encoding.catalog.blocks[id].name;
        let registers = if needed == 1 { "register" } else { "registers" };
        let grouped = if (needed.div_ceil(limit) as usize) < bins { ", and its groups pack no tighter" } else { "" };
        let under = self.encoding.releases[block].map(|release| format!(" under ROCm {release}")).unwrap_or_default();
        let reason = format!("{name} needs {needed} {registers}{under} and has {limit} per pass{grouped}");
        Bound { passes: bins, block: Some(name.clone()), reason }
    }
}

/// The sets of several slots whose pieces have a weight, with those weights added up.
fn soft_sets(pieces: &[Piece], weight_of: impl Fn(Cohesion) -> Option<u64>) -> Vec<SoftSet<'_>> {
    let mut weights: BTreeMap<&[SlotId], u64> = BTreeMap::new();
    for piece in pieces {
        if let (Some(weight), Some(set @ [_, _, ..])) = (weight_of(piece.cohesion), piece.set.as_deref()) {
            *weights.entry(set).or_default() += weight;
        }
    }
    weights.into_iter().map(|(set, weight)| SoftSet { set, weight }).collect()
}

/// `items`, each with the first of `shares` that has all its slots.
fn divide(encoding: &SlotEncoding, items: &[Item], shares: &[Set]) -> impl Iterator<Item = Vec<Item>> {
    let mut holders: BTreeMap<SlotId, Vec<usize>> = BTreeMap::new();
    for (position, share) in shares.iter().enumerate() {
        for slot in share {
            holders.entry(*slot).or_default().push(position);
        }
    }
    let mut divided: BTreeMap<usize, Vec<Item>> = BTreeMap::new();
    for run in items.chunk_by(Item::is_sibling) {
        let set = encoding.set_of(run[0]);
        let rarest = set.iter().map(|slot| &holders[slot]).min_by_key(|holders| holders.len());
        let share = rarest.into_iter().flatten().find(|share| solver::is_subset(set, &shares[**share]));
        // A constant has no slots, and can be read anywhere.
        divided.entry(share.copied().unwrap_or(0)).or_default().extend(run);
    }
    divided.into_values()
}

/// What the bins must hold: the whole set of each piece that `keep` accepts, and the single items of the others.
fn sets<'a>(
    encoding: &'a SlotEncoding,
    pieces: &'a [Piece],
    keep: impl Fn(&Piece, &[SlotId]) -> bool,
) -> Vec<&'a [SlotId]> {
    let mut sets = Vec::new();
    for piece in pieces {
        match piece.set.as_deref().filter(|set| keep(piece, set)) {
            Some(set) => sets.push(set),
            None => sets.extend(encoding.sets_of(&piece.items)),
        }
    }
    encoding.problem.maximal(sets)
}

/// Families share no pass, so their bounds add up.
pub(crate) fn bound(families: &[PassFamily], several_jobs: bool) -> Bound {
    let bounds: Vec<Bound> = families.iter().map(PassFamily::bound).collect();
    let passes = bounds.iter().map(|bound| bound.passes).sum();
    let Some(mut longest) = bounds.into_iter().min_by_key(|bound| std::cmp::Reverse(bound.passes)) else {
        return Bound::default();
    };
    if families.len() > 1 {
        let apart = if several_jobs {
            "jobs with different settings share no pass"
        } else {
            "the policy puts FETCH_SIZE and WRITE_SIZE alone"
        };
        longest = match longest.passes {
            1 => Bound { passes, block: None, reason: apart.into() },
            _ => Bound { reason: format!("{}; and {apart}", longest.reason), ..longest },
        };
    }
    Bound { passes, ..longest }
}
