//! The passes that take turns on a GPU: which, for how long, and in what order.

use std::collections::BTreeSet;
use std::sync::atomic::AtomicBool;
use std::time::Duration;

use indexmap::IndexSet;
use rocpmc_core::catalog::{Catalog, Register};
use rocpmc_core::plan::{self, Options, Rules, verify};
use rocpmc_core::request::{Demand, Group, Item, JobSettings, Origin};

use super::recipe::Groups;
use super::{repeats, window_check};
use crate::device::PassRegisters;

/// Changing passes is reported to take 0.55 ms, which is then about 5% of a window.
const MIN_WINDOW: Duration = Duration::from_millis(10);
/// One thread changes the passes of all GPUs in turn, and must get round them within a window.
const WINDOW_PER_GPU: Duration = Duration::from_micros(750);
/// Many short windows follow a bursty load better than a few long ones.
const MAX_WINDOW: Duration = Duration::from_millis(50);
/// The longest rotation. The limit applies to a single pass too, since the open window is lost to a subscriber that
/// comes or goes, and when the worker ends.
const MAX_ROTATION: Duration = Duration::from_millis(100);
/// A 32-bit SQ_WAVE_CYCLES is reported to saturate after 34 ms at the earliest.
const MAX_WINDOW_AT_32_BITS: Duration = Duration::from_millis(20);
/// The sampler waits for the plan, so it gets about ten milliseconds.
const PLANNING_STEPS: u64 = 2_000_000;

#[derive(Clone, Default)]
pub struct Plan {
    pub passes: Vec<PassRegisters>,
    /// The same passes, before their free registers were filled.
    pub without_repeats: Vec<PassRegisters>,
}

/// The fewest passes in which each group is whole, and has the clock counters that its own GRBM counters leave room
/// for. Free registers count groups once more, which lowers their error. The most wanted must come first in `groups`.
pub fn plan(catalog: &Catalog, groups: &Groups) -> Plan {
    let rules = Rules::of(catalog);
    let with_clock_counters = |items: &[Item]| {
        let mut items = items.to_vec();
        for counter in window_check::counters(catalog).map(Item::of) {
            if items.contains(&counter) {
                continue;
            }
            items.push(counter);
            if !verify::faults(catalog, &rules, &items).is_empty() {
                items.pop();
            }
        }
        items
    };
    let rows: Vec<Vec<Item>> = groups.values().map(|items| with_clock_counters(items)).collect();
    let group = |(row, items)| Group { origin: Origin::Row(row), job: 0, loose: false, items };
    let demand = Demand {
        groups: rows.iter().cloned().enumerate().map(group).collect(),
        jobs: vec![JobSettings::default()],
        ..Demand::default()
    };
    let plan = plan::plan(
        catalog,
        &demand,
        &rules,
        Options { steps: PLANNING_STEPS, ..Options::default() },
        &AtomicBool::new(false),
    );
    let planned = plan.expect("only a budget or a cancellation fails a plan").passes;
    let without_repeats = planned.iter().map(|pass| registers_of(catalog, &pass.items)).collect();

    let items_of = |groups: &[usize]| {
        Vec::from_iter(groups.iter().flat_map(|group| &rows[*group]).copied().collect::<IndexSet<Item>>())
    };
    let groups_in = |pass: &plan::Pass| {
        (0..rows.len()).filter(|group| rows[*group].iter().all(|item| pass.items.contains(item))).collect()
    };
    let mut passes: Vec<Vec<usize>> = planned.iter().map(groups_in).collect();
    repeats::fill(&mut passes, rows.len(), &|groups| verify::faults(catalog, &rules, &items_of(groups)).is_empty());
    Plan { passes: passes.iter().map(|groups| registers_of(catalog, &items_of(groups))).collect(), without_repeats }
}

fn registers_of(catalog: &Catalog, items: &[Item]) -> PassRegisters {
    let registers = items.iter().flat_map(|item| catalog.counters[item.counter].uses()).copied();
    BTreeSet::<Register>::from_iter(registers).into_iter().collect()
}

fn min_window(gpus: usize) -> Duration {
    MIN_WINDOW.max(WINDOW_PER_GPU * gpus as u32)
}

/// The shortest interval in which every pass gets a window, while `gpus` are being sampled.
pub fn shortest_interval(passes: usize, gpus: usize) -> Duration {
    min_window(gpus) * passes as u32
}

/// The length of window at which a whole number of rotations fills `interval`.
pub fn window(catalog: &Catalog, passes: &[PassRegisters], interval: Duration, gpus: usize) -> Duration {
    let longest = match passes {
        _ if passes.iter().flat_map(|pass| pass.iter()).any(|used| catalog.ceiling(*used).is_some()) => {
            MAX_WINDOW_AT_32_BITS
        }
        [_] => MAX_ROTATION,
        _ => MAX_WINDOW.min(MAX_ROTATION / passes.len().max(1) as u32),
    };
    let per_pass = interval / passes.len().max(1) as u32;
    (per_pass / per_pass.div_duration_f64(longest).ceil().max(1.0) as u32).max(min_window(gpus))
}

/// When a window that opens at `now` ends. Windows lie on a grid from `origin`, so that lateness does not add up and
/// GPUs that began together change passes in one message.
pub fn end_of_window(now: Duration, window: Duration, origin: Duration) -> Duration {
    let past = Duration::from_nanos((now.saturating_sub(origin).as_nanos() % window.as_nanos()) as u64);
    now - past + if past > window / 2 { 2 * window } else { window }
}

/// Gives every pass once per rotation. The order is random, or a load with the rotation's period would show each
/// pass the same phase for ever.
pub struct Order {
    random: fastrand::Rng,
    left: Vec<PassRegisters>,
    given: usize,
}

impl Order {
    pub fn new(seed: u64) -> Self {
        Self { random: fastrand::Rng::with_seed(seed), left: Vec::new(), given: 0 }
    }

    pub fn is_at_end(&self) -> bool {
        self.left.is_empty()
    }

    pub fn has_just_begun(&self) -> bool {
        self.given == 1
    }

    pub fn begin(&mut self, passes: Vec<PassRegisters>) {
        self.given = 0;
        self.left = passes;
        self.random.shuffle(&mut self.left);
    }

    /// Makes `pass` the next one again.
    pub fn repeat(&mut self, pass: PassRegisters) {
        self.left.push(pass);
    }

    pub fn next(&mut self) -> Option<PassRegisters> {
        self.given += 1;
        self.left.pop()
    }
}
