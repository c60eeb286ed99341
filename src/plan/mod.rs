//! Packs a demand into passes that the SDK can run, and proves how few there can be.

mod aliases;
mod assign;
mod encoding;
mod lane;
mod reading;
pub mod set_check;
pub mod solver;
pub mod verify;

use std::collections::{BTreeMap, HashSet};
use std::sync::atomic::AtomicBool;

use encoding::Encoding;
use indexmap::IndexSet;
use lane::{Hold, Lane, Piece};
pub use reading::{Reading, as_written};
use solver::Effort;
use verify::Fault;

use crate::catalog::{Catalog, CounterId, Limits};
use crate::request::{Demand, Item, Origin, Unplannable};

/// The steps that a search may take unless told otherwise: some tenths of a second.
pub const DEFAULT_STEPS: u64 = 40_000_000;
pub const MAX_STEPS: u64 = 50 * DEFAULT_STEPS;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Policy {
    #[default]
    Fewest,
    /// As AMD's tools advise: FETCH_SIZE and WRITE_SIZE each alone, and one accumulator per pass.
    Conservative,
}

/// What a pass must obey.
#[derive(Clone, Debug)]
pub struct Rules {
    pub limits: Limits,
    pub policy: Policy,
}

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

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Pass {
    pub items: Vec<Item>,
    /// A position in [`Demand::jobs`].
    pub job: usize,
}

/// No plan has fewer than `passes`.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Bound {
    pub passes: usize,
    pub block: Option<String>,
    pub reason: String,
}

#[derive(Clone, Debug, Default)]
pub struct Plan {
    pub passes: Vec<Pass>,
    pub bound: Bound,
    /// It is proven that no plan of this length splits fewer metrics.
    pub fewest_split: bool,
    /// For each group of the demand, the passes that it is read from.
    pub groups: Vec<Vec<usize>>,
    pub metrics: Vec<Result<Reading, Unplannable>>,
    /// Counters that are not collected under their own name, each with the one that counts the same.
    pub read_from: BTreeMap<CounterId, CounterId>,
    /// Named counters that no pass can hold, which are left out, and `together` groups that had to be split.
    pub unmet: Vec<(Origin, Vec<Item>, Fault)>,
}

impl Plan {
    pub fn is_optimal(&self) -> bool {
        self.passes.len() == self.bound.passes
    }

    /// The item that is collected for `item`.
    pub fn stand_in(&self, item: Item) -> Item {
        Item { counter: self.read_from.get(&item.counter).copied().unwrap_or(item.counter), ..item }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    #[error("no plan fits {allowed} passes: at least {} are needed, because {}", bound.passes, bound.reason)]
    BelowBound { allowed: usize, bound: Bound },
    #[error("no plan of {allowed} passes was found within the step limit; {found} passes would do")]
    NotFound { allowed: usize, found: usize },
    #[error("planning was cancelled")]
    Cancelled,
}

/// Items that would like to share a pass, and the passes that they got.
struct Wanted {
    job: usize,
    hold: Hold,
    items: Vec<Item>,
}

pub fn plan(
    catalog: &Catalog,
    demand: &Demand,
    rules: &Rules,
    options: Options,
    cancelled: &AtomicBool,
) -> Result<Plan, Error> {
    let needs = demand.metrics.iter().flatten().flat_map(|need| &need.own);
    let asked = demand.groups.iter().flat_map(|group| &group.items).chain(needs);
    let mut plan =
        Plan { read_from: aliases::choose(catalog, asked.clone().map(|item| item.counter)), ..Plan::default() };
    let encoding =
        Encoding::new(catalog, rules, asked.map(|item| plan.stand_in(*item)).chain(demand.spare.iter().copied()));
    let first_fault = |items: &[Item]| verify::faults(catalog, rules, items).into_iter().next();
    let unfit = |item: &Item| if encoding.fits(&[*item]) { None } else { first_fault(&[*item]) };

    let mut wanted = Vec::new();
    for group in &demand.groups {
        let mut items = stand_ins(&plan, &group.items);
        items.retain(|item| unfit(item).map(|fault| plan.unmet.push((group.origin, vec![*item], fault))).is_none());
        let together = matches!(group.origin, Origin::Together(_));
        if together && !encoding.fits(&items) {
            plan.unmet.extend(first_fault(&items).map(|fault| (group.origin, items.clone(), fault)));
        }
        let hold = if group.loose || (options.repack && !together) { Hold::Loose } else { Hold::Firm };
        wanted.push(Wanted { job: group.job, hold, items });
    }
    // Each metric has two entries: its own counters and, if it has parts and they all fit a pass, everything.
    let mut needs = demand.metrics.clone();
    for outcome in &mut needs {
        let all = outcome.as_ref().map(|need| stand_ins(&plan, &need.all)).unwrap_or_default();
        let fits = encoding.fits(&all);
        if let Some((item, fault)) = all.iter().filter(|_| !fits).find_map(|item| Some((item, unfit(item)?))) {
            *outcome = Err(Unplannable::Unfit(format!("{} fits no pass: {fault}", item.name(catalog))));
        }
        let (own, all, priority) = match outcome {
            Ok(need) if need.parts.is_empty() => (all, Vec::new(), need.priority),
            Ok(need) if fits => (Vec::new(), all, need.priority),
            Ok(need) => (stand_ins(&plan, &need.own), Vec::new(), need.priority),
            Err(_) => Default::default(),
        };
        let weight = if priority { demand.metrics.len() as u64 + 1 } else { 1 };
        wanted.extend([own, all].map(|items| Wanted { job: 0, hold: Hold::Wish(weight), items }));
    }

    let mut effort = Effort::new(options.steps.min(MAX_STEPS), cancelled);
    let places = pack(&encoding, &wanted, options.max_passes, &mut effort, &mut plan);
    if effort.is_cancelled() {
        return Err(Error::Cancelled);
    }
    let mut places = places?;
    for pass in &mut plan.passes {
        for item in &demand.spare {
            pass.items.push(*item);
            if pass.items[..pass.items.len() - 1].contains(item) || !encoding.fits(&pass.items) {
                pass.items.pop();
            }
        }
    }
    let of_metrics = places.split_off(demand.groups.len());
    plan.groups = places;
    let entries = |position: usize| (&wanted[demand.groups.len() + 2 * position].items, &of_metrics[2 * position..]);
    plan.metrics = reading::of_each(&needs, |position| {
        let (own, places) = entries(position);
        let too_big = places[0].len() > 1 && !encoding.fits(own);
        reading::Found { own: places[0].clone(), all: places[1].clone(), too_big }
    });
    Ok(plan)
}

fn stand_ins(plan: &Plan, items: &[Item]) -> Vec<Item> {
    if plan.read_from.is_empty() {
        return items.to_vec();
    }
    items.iter().map(|item| plan.stand_in(*item)).collect::<IndexSet<_>>().into_iter().collect()
}

/// Fills in the plan's passes and bound, and returns the passes of each entry of `wanted`.
fn pack(
    encoding: &Encoding,
    wanted: &[Wanted],
    max_passes: Option<usize>,
    effort: &mut Effort,
    plan: &mut Plan,
) -> Result<Vec<Vec<usize>>, Error> {
    // Different jobs, and counters that must be alone, can never share a pass: each has a lane of its own.
    let mut lanes: BTreeMap<(usize, Option<CounterId>), Vec<Piece>> = BTreeMap::new();
    for (owner, Wanted { job, hold, items }) in wanted.iter().enumerate() {
        let isolations: IndexSet<_> = items.iter().map(|item| encoding.isolation(*item)).collect();
        for isolation in &isolations {
            let items = items.iter().copied().filter(|item| encoding.isolation(*item) == *isolation).collect();
            lanes.entry((*job, *isolation)).or_default().push(Piece::new(encoding, owner, *hold, items));
        }
    }
    let mut solved: Vec<Lane> = Vec::new();
    for (done, pieces) in lanes.values().enumerate() {
        let share = effort.remaining() / (lanes.len() - done).min(4) as u64 / if max_passes.is_some() { 4 } else { 1 };
        solved.push(effort.at_most(share, |effort| Lane::whole(encoding, pieces, effort)));
    }
    plan.fewest_split = true;
    let length = |lanes: &[Lane]| lanes.iter().map(Lane::len).sum::<usize>();
    let mut outcome = Ok(());
    if let Some(allowed) = max_passes.filter(|allowed| *allowed < length(&solved)) {
        // Only metrics may be split, and they are all in the first lane.
        let others = length(&solved[1..]);
        plan.fewest_split = solved[0].shrink(allowed.saturating_sub(others), effort);
        outcome = if length(&solved) > allowed { Err((allowed, length(&solved))) } else { Ok(()) };
    }
    plan.bound = lane::bound(&solved, lanes.keys().map(|(job, _)| job).collect::<HashSet<_>>().len());
    match outcome {
        Err((allowed, _)) if plan.bound.passes > allowed => {
            return Err(Error::BelowBound { allowed, bound: plan.bound.clone() });
        }
        Err((allowed, found)) => return Err(Error::NotFound { allowed, found }),
        Ok(()) => {}
    }

    let mut places = vec![Vec::new(); wanted.len()];
    for (lane, (job, _)) in solved.into_iter().zip(lanes.keys()) {
        let (passes, readers) = lane.into_passes(effort);
        readers.into_iter().for_each(|(owner, pass)| places[owner].push(plan.passes.len() + pass));
        plan.passes.extend(passes.into_iter().map(|items| Pass { items, job: *job }));
    }
    for passes in &mut places {
        passes.sort_unstable();
        passes.dedup();
    }
    Ok(places)
}
