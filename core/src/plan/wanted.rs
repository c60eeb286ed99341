//! What each group and metric asks of the packer, once aliases stand in and what fits no pass is set aside.

use std::collections::BTreeMap;

use super::aliases;
use super::encoding::SlotEncoding;
use super::family::Cohesion;
use super::verify::{self, Fault};
use crate::catalog::CounterId;
use crate::hash::IndexSet;
use crate::measure::Placement;
use crate::request::{Group, Item, MetricNeed, Origin, Unplannable};

/// Items that would like to share a pass.
pub(crate) struct Wanted {
    pub job: usize,
    pub cohesion: Cohesion,
    pub items: Vec<Item>,
}

pub(crate) struct Grouper<'a> {
    pub encoding: &'a SlotEncoding<'a>,
    pub read_from: &'a BTreeMap<CounterId, CounterId>,
    /// A metric that fits a pass may have to be split, so its parts matter too.
    pub is_short_of_passes: bool,
}

impl Grouper<'_> {
    pub(crate) fn group(&self, group: &Group, repack: bool, unmet: &mut Vec<(Origin, Vec<Item>, Fault)>) -> Wanted {
        let mut items = self.stand_ins(&group.items);
        let mut is_met =
            |items: &[Item]| self.fault(items).map(|fault| unmet.push((group.origin, items.to_vec(), fault))).is_none();
        items.retain(|item| is_met(&[*item]));
        let together = matches!(group.origin, Origin::Together(_));
        if together {
            is_met(&items);
        }
        let cohesion = if group.loose || (repack && !together) { Cohesion::Loose } else { Cohesion::Firm };
        Wanted { job: group.job, cohesion, items }
    }

    /// A metric with a counter that fits no pass cannot be planned.
    pub(crate) fn checked<'n>(&self, need: &'n MetricNeed) -> Result<&'n MetricNeed, Unplannable> {
        for item in need.items.iter().map(|channels| aliases::stand_in(self.read_from, channels[0])) {
            if let Some(fault) = self.fault(&[item]) {
                return Err(Unplannable::Unfit {
                    counter: item.name(self.encoding.catalog),
                    reason: fault.to_string(),
                });
            }
        }
        Ok(need)
    }

    /// The whole metric if it fits a pass, and its parts if it may be read from those.
    pub(crate) fn metric(&self, need: &MetricNeed, weight: u64) -> Vec<Wanted> {
        let wanted =
            |cohesion, inputs: &[usize]| Wanted { job: 0, cohesion, items: self.stand_ins(&need.items_of(inputs)) };
        let all: Vec<usize> = (0..need.items.len()).collect();
        let whole = wanted(Cohesion::Soft(weight), &all);
        let fits_whole = self.encoding.fits(&whole.items);
        if fits_whole && !self.is_short_of_passes {
            return vec![whole];
        }
        let fits = |inputs: &[usize]| self.encoding.fits(&self.stand_ins(&need.items_of(inputs)));
        let reading = need.measure.split(&fits, &|inputs| inputs.len() < all.len() && fits(inputs));
        if reading.placement != Placement::FromParts {
            return vec![whole];
        }
        let joint: Vec<&[usize]> =
            reading.parts.iter().map(|part| &part.inputs[..]).filter(|part| part.len() > 1).collect();
        let joined: IndexSet<usize> = joint.concat().into_iter().collect();
        let single: Vec<usize> = all.iter().copied().filter(|input| !joined.contains(input)).collect();
        let mut entries = vec![if fits_whole { whole } else { wanted(Cohesion::Near, &single) }];
        entries.extend(joint.into_iter().map(|inputs| wanted(Cohesion::Part, inputs)));
        entries
    }

    /// Why `items` cannot be one pass, in the verifier's words.
    fn fault(&self, items: &[Item]) -> Option<Fault> {
        let SlotEncoding { catalog, rules, .. } = self.encoding;
        if self.encoding.fits(items) { None } else { verify::faults(catalog, rules, items).into_iter().next() }
    }

    pub(crate) fn stand_ins(&self, items: &[Item]) -> Vec<Item> {
        if !items.iter().any(|item| self.read_from.contains_key(&item.counter)) {
            return items.to_vec();
        }
        let distinct: IndexSet<Item> = items.iter().map(|item| aliases::stand_in(self.read_from, *item)).collect();
        distinct.into_iter().collect()
    }
}
