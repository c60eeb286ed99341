//! Packs a demand into passes that the SDK can run, and proves how few there can be.

mod aliases;
mod assign;
mod complete;
mod encoding;
mod family;
mod pack;
mod reading;
pub mod set_check;
pub mod solver;
pub mod verify;
mod wanted;

use std::collections::BTreeMap;
use std::sync::atomic::AtomicBool;

pub use complete::{CompletePlan, Warning};
use encoding::SlotEncoding;
pub use reading::as_written;
use solver::Effort;
use verify::Fault;
use wanted::Grouper;

use crate::catalog::{Catalog, CounterId, Limits};
use crate::measure::Reading;
use crate::request::{Demand, Item, MetricNeed, Origin, Unplannable};

/// A search may take this many steps unless told otherwise, which is some tenths of a second.
pub const DEFAULT_STEPS: u64 = 40_000_000;
/// No request may have a search take more steps than this.
pub const MAX_STEPS: u64 = 50 * DEFAULT_STEPS;
/// The most passes in a plan. Each is a run of the application.
pub(crate) const MAX_PASSES: usize = 10_000;

/// A policy says whether a pass may hold all that the hardware has room for, or only what AMD's tools advise.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Policy {
    #[default]
    Fewest,
    /// As AMD's tools advise: FETCH_SIZE and WRITE_SIZE each alone, and one accumulator per pass.
    Conservative,
}

/// Says what a pass must obey.
#[derive(Clone, Debug)]
pub struct Rules {
    pub limits: Limits,
    pub policy: Policy,
}

/// Options say what a plan may give up to be shorter, and how long it is searched for.
#[derive(Clone, Copy, Debug)]
pub struct Options {
    /// Metrics are split if that is the only way to stay within this.
    pub max_passes: Option<usize>,
    /// Rows need not stay together.
    pub repack: bool,
    pub steps: u64,
}

impl Default for Options {
    fn default() -> Self {
        Self { max_passes: None, repack: false, steps: DEFAULT_STEPS }
    }
}

/// A pass is what is counted at one time.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Pass {
    pub items: Vec<Item>,
    /// A position in [`Demand::jobs`].
    pub job: usize,
}

/// Says why no plan has fewer than `passes`.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Bound {
    pub passes: usize,
    pub block: Option<String>,
    pub reason: String,
}

/// A plan has the passes that cover a demand, and says where each group and metric is read from.
#[derive(Clone, Debug, Default)]
pub struct Plan {
    pub passes: Vec<Pass>,
    pub bound: Bound,
    /// The search proved that no plan of this length splits fewer metrics.
    pub fewest_split: bool,
    /// For each group of the demand, the passes that it is read from.
    pub groups: Vec<Vec<usize>>,
    pub metrics: Vec<Result<Reading, Unplannable>>,
    /// Counters that are not collected under their own name, each with the one that counts the same.
    pub read_from: BTreeMap<CounterId, CounterId>,
    /// Named counters that no pass can hold, which are left out, and `together` groups that had to be split.
    pub unmet: Vec<(Origin, Vec<Item>, Fault)>,
}

impl Rules {
    /// Returns what the hardware allows, and no more.
    pub fn of(catalog: &Catalog) -> Self {
        Self { limits: Limits::of(catalog), policy: Policy::Fewest }
    }
}

impl Plan {
    /// Says whether it is proven that no plan has fewer passes.
    pub fn is_optimal(&self) -> bool {
        self.passes.len() == self.bound.passes
    }

    /// Returns the item that is collected for `item`.
    pub fn stand_in(&self, item: Item) -> Item {
        aliases::stand_in(&self.read_from, item)
    }
}

/// Says why there is no plan.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    #[error("no plan fits {allowed} passes: at least {} are needed, because {}", bound.passes, bound.reason)]
    BelowBound { allowed: usize, bound: Bound },
    #[error("no plan of {allowed} passes was found within the step limit; {found} passes would do")]
    NotFound { allowed: usize, found: usize },
    #[error("the request takes {0} passes, and a plan may have at most {MAX_PASSES}; split it")]
    TooLong(usize),
    #[error("planning was cancelled")]
    Cancelled,
}

/// Packs `demand` into as few passes as the search finds. The same arguments give the same plan on every machine.
pub fn plan(
    catalog: &Catalog,
    demand: &Demand,
    rules: &Rules,
    options: Options,
    cancelled: &AtomicBool,
) -> Result<Plan, Error> {
    let needs = demand.metrics.iter().flatten().flat_map(MetricNeed::all_items);
    let mut asked: Vec<Item> = demand.groups.iter().flat_map(|group| &group.items).copied().chain(needs).collect();
    asked.dedup_by(|a, b| a.is_sibling(b));
    let read_from = aliases::choose(catalog, asked.iter().map(|item| item.counter));
    let collected = asked.iter().map(|item| aliases::stand_in(&read_from, *item));
    let encoding = SlotEncoding::new(catalog, rules, collected.chain(demand.spare.iter().copied()));

    let grouper =
        Grouper { encoding: &encoding, read_from: &read_from, is_short_of_passes: options.max_passes.is_some() };
    let (mut unmet, mut needs) = (Vec::new(), Vec::new());
    let mut wanted: Vec<_> =
        demand.groups.iter().map(|group| grouper.group(group, options.repack, &mut unmet)).collect();
    for need in &demand.metrics {
        let need = need.as_ref().map_err(Clone::clone).and_then(|need| grouper.checked(need));
        if let Ok(need) = need {
            // A priority metric outweighs all the others together.
            wanted.extend(grouper.metric(need, if need.priority { demand.metrics.len() as u64 + 1 } else { 1 }));
        }
        needs.push(need);
    }

    let mut effort = Effort::new(options.steps.min(MAX_STEPS), cancelled);
    let packed = pack::pack(&encoding, &wanted, options.max_passes, &mut effort);
    if effort.is_cancelled() {
        return Err(Error::Cancelled);
    }
    let pack::Packed { mut passes, bound, fewest_split, places: mut groups } = packed?;
    for pass in &mut passes {
        add_spare(&encoding, pass, &demand.spare);
    }
    groups.truncate(demand.groups.len());
    let fits = |items: &[Item]| encoding.fits(&grouper.stand_ins(items));
    let metrics = reading::of_each(needs, &passes, |item| aliases::stand_in(&read_from, item), &fits);
    Ok(Plan { passes, bound, fewest_split, groups, metrics, read_from, unmet })
}

fn add_spare(encoding: &SlotEncoding, pass: &mut Pass, spare: &[Item]) {
    for item in spare {
        let is_new = !pass.items.contains(item);
        pass.items.push(*item);
        if !(is_new && encoding.fits(&pass.items)) {
            pass.items.pop();
        }
    }
}
