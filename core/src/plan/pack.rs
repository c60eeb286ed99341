//! Sorts what is wanted into families of passes, solves each, and joins their passes.
//!
//! Different jobs, and counters that must be alone, can never share a pass: each has a family of its own.

use std::collections::{BTreeMap, BTreeSet};

use super::encoding::SlotEncoding;
use super::family::{self, PassFamily, Piece};
use super::solver::Effort;
use super::wanted::Wanted;
use super::{Bound, Error, MAX_PASSES, Pass};
use crate::catalog::CounterId;
use crate::request::Item;

/// The steps that are left are divided among at most this many families, since most need few and hand the rest on.
const FAMILIES_SHARING: usize = 4;
/// Under a limit on passes, keeping everything whole gets a quarter of the steps. Choosing what to split is harder.
const WHOLE_PLAN_DIVISOR: u64 = 4;

pub(crate) struct Packed {
    pub passes: Vec<Pass>,
    pub bound: Bound,
    pub fewest_split: bool,
    /// The passes of each entry that was wanted.
    pub places: Vec<Vec<usize>>,
}

/// By job and isolated counter: the position of each wanted entry that has items there, and those items.
type Families = BTreeMap<(usize, Option<CounterId>), Vec<(usize, Vec<Item>)>>;

pub(crate) fn pack(
    encoding: &SlotEncoding,
    wanted: &[Wanted],
    max_passes: Option<usize>,
    effort: &mut Effort,
) -> Result<Packed, Error> {
    let families = families(encoding, wanted);
    let jobs: Vec<usize> = families.keys().map(|(job, _)| *job).collect();
    // Numbering several families apart keeps the cost of each in proportion to its own size.
    let mut own_encodings = Vec::new();
    if families.len() > 1 {
        for entries in families.values() {
            let items = entries.iter().flat_map(|(_, items)| items).copied();
            own_encodings.push(SlotEncoding::new(encoding.catalog, encoding.rules, items));
        }
    }
    let mut solved = Vec::new();
    for (done, entries) in families.into_values().enumerate() {
        let encoding = own_encodings.get(done).unwrap_or(encoding);
        let pieces =
            entries.into_iter().map(|(owner, items)| Piece::new(encoding, owner, wanted[owner].cohesion, items));
        let mut share = effort.remaining() / (jobs.len() - done).min(FAMILIES_SHARING) as u64;
        if max_passes.is_some() {
            share /= WHOLE_PLAN_DIVISOR;
        }
        solved.push(effort.at_most(share, |effort| PassFamily::whole(encoding, pieces.collect(), effort)));
    }
    let over_budget = max_passes.filter(|allowed| *allowed < length(&solved));
    // Only metrics may be split, and they are all in the first family.
    let fewest_split = over_budget.is_none_or(|allowed| {
        let others = length(&solved[1..]);
        solved[0].shrink(allowed.saturating_sub(others), effort)
    });
    let bound = family::bound(&solved, jobs.first() != jobs.last());
    match (max_passes, length(&solved)) {
        (Some(allowed), _) if bound.passes > allowed => return Err(Error::BelowBound { allowed, bound }),
        (Some(allowed), found) if found > allowed => return Err(Error::NotFound { allowed, found }),
        (_, found) if found > MAX_PASSES => return Err(Error::TooLong(found)),
        _ => {}
    }
    let mut packed = Packed { passes: Vec::new(), bound, fewest_split, places: vec![Vec::new(); wanted.len()] };
    for (family, job) in solved.into_iter().zip(jobs) {
        let (passes, readers) = family.into_passes(effort);
        let readers: BTreeSet<(usize, usize)> = readers.into_iter().collect();
        for (owner, pass) in readers {
            packed.places[owner].push(packed.passes.len() + pass);
        }
        packed.passes.extend(passes.into_iter().map(|items| Pass { items, job }));
    }
    Ok(packed)
}

fn length(families: &[PassFamily]) -> usize {
    families.iter().map(PassFamily::len).sum()
}

fn families(encoding: &SlotEncoding, wanted: &[Wanted]) -> Families {
    let mut families = Families::new();
    for (owner, Wanted { job, items, .. }) in wanted.iter().enumerate() {
        for run in items.chunk_by(|a, b| encoding.isolation(*a) == encoding.isolation(*b)) {
            let family = families.entry((*job, encoding.isolation(run[0]))).or_default();
            match family.last_mut().filter(|(last, _)| *last == owner) {
                Some((_, items)) => items.extend(run),
                None => family.push((owner, run.to_vec())),
            }
        }
    }
    families
}
