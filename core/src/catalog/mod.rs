//! Says what a GPU can count: its blocks, their limits, and each counter's hardware events.

mod agent;
mod block;
pub mod builtin;
mod catalogs;
pub mod definition_file;
pub mod descriptions;
mod equivalents;
mod expand;
pub mod extras;
mod gpu;
mod hardware;
mod history;
mod install;
mod known_defects;
pub mod lookup;
mod release;
pub(crate) mod spec_file;

use std::collections::BTreeSet;
use std::sync::{Arc, OnceLock};

pub use agent::{Agent, Topology, Unsupported, card_of};
pub use block::{Block, DIMENSIONS, INSTANCE, Limit, LimitError, LimitSource, Limits, LiveLimit, XCC};
pub use catalogs::{CatalogError, Catalogs};
pub use equivalents::{Equivalent, EquivalentMetric, equivalent};
pub use expand::Defect;
pub use gpu::{Fact, Gpu};
pub use hardware::{Architecture, Memory, PRODUCTS, Product, Typical};
use history::History;
pub use install::Install;
use known_defects::DefectScope;
pub use known_defects::KnownDefect;
pub use release::{NotARelease, Release, Releases};

pub use crate::expr::Dimension;
use crate::expr::{Expr, Mode, Reduction, Symbol};
use crate::hash::{HashMap, HashSet};

/// A definition is a counter as a file states it, before its formula is checked or expanded.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Definition {
    pub name: String,
    pub description: String,
    pub source: Source,
    /// The stock SDK lacks this name and must be given its definition.
    pub extra: bool,
}

impl Definition {
    /// Only a basic counter has a block.
    pub(crate) fn block(&self) -> Option<&str> {
        match &self.source {
            Source::Event { block, .. } => Some(block),
            _ => None,
        }
    }
}

/// Says where a counter's value comes from: a hardware event, a formula or a constant of the GPU.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Source {
    /// A basic counter. The event number is unknown when a live SDK lists a name that its file does not explain.
    Event {
        block: String,
        event: Option<u32>,
    },
    Formula(String),
    /// A property of the GPU, such as `simd_count`.
    Constant,
}

impl Source {
    /// Takes the block, event and expression by which files and messages state a source. Empty text counts as none.
    pub fn from_parts(block: Option<&str>, event: Option<u32>, expression: Option<&str>) -> Self {
        match [expression, block].map(|text| text.filter(|text| !text.is_empty())) {
            [Some(expression), _] => Self::Formula(expression.into()),
            [None, Some(block)] => Self::Event { block: block::register_owner(block).into(), event },
            [None, None] => Self::Constant,
        }
    }

    /// Returns the block, event and expression that [`Self::from_parts`] takes.
    pub fn to_parts(&self) -> (Option<String>, Option<u32>, Option<String>) {
        match self {
            Self::Event { block, event } => (Some(block.clone()), *event, None),
            Self::Formula(expression) => (None, None, Some(expression.clone())),
            Self::Constant => (None, None, None),
        }
    }
}

/// A counter's id is its position in [`Catalog::counters`].
pub type CounterId = usize;
/// A block's id is its position in [`Catalog::blocks`].
pub type BlockId = usize;

/// A basic counter that is programmed in one mode takes a register, and this stands for that use of it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Register {
    pub event: Event,
    pub mode: Mode,
    pub basic: CounterId,
}

/// An event is what the hardware counts. Several basic counters may be names of the same one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Event {
    pub block: BlockId,
    /// The first basic counter that counts it.
    pub first_name: CounterId,
}

/// A counter is a name that the SDK takes, with the registers and dimensions that follow from its definition.
#[derive(Clone, Debug)]
pub struct Counter {
    pub definition: Definition,
    pub formula: Option<Expr>,
    pub dimensions: Vec<Dimension>,
    /// This is the power by which it grows with the work measured: 1 for a count, and 0 for a ratio.
    pub degree: Option<i32>,
    /// Sorted and distinct, or why the counter cannot be collected.
    pub uses: Result<Vec<Register>, Defect>,
    /// What it takes instead under releases that have another formula for it. A pass must fit under each.
    pub other_uses: Vec<(Release, Vec<Register>)>,
    /// The first release that has it, if the catalog is also for older ones.
    pub since: Option<Release>,
    /// What is wrong with its values, or with those of a counter that it is computed from.
    pub known_defect: Option<&'static KnownDefect>,
}

impl Counter {
    /// Returns the name as the SDK spells it.
    pub fn name(&self) -> &str {
        &self.definition.name
    }

    /// Says whether it is one hardware event, and not a formula or a constant.
    pub fn is_basic(&self) -> bool {
        matches!(self.definition.source, Source::Event { .. })
    }

    /// Whether it is what one register counts: a basic counter, or an accumulator.
    pub(crate) fn is_register(&self) -> bool {
        self.is_basic() || matches!(self.formula, Some(Expr::Leaf(Symbol::Accumulate(..))))
    }

    /// Whether the SDK gives it for each instance, and not as one number.
    pub(crate) fn has_instances(&self) -> bool {
        self.is_register() || self.dimensions.iter().any(|dimension| dimension.size > 1)
    }

    /// Says whether its name shows that it counts cycles in which the GPU has no work.
    pub fn ticks_when_idle(&self) -> bool {
        let ends =
            ["_CYCLE", "_IDLE", "_ALWAYS_COUNT", "GRBM_COUNT", "GRBMA_COUNT", "GRBMH_COUNT", "SQ_CYCLES", "SQG_CYCLES"];
        ends.iter().any(|end| self.name().ends_with(end))
    }

    /// Says whether it is a property of the GPU, which takes no register.
    pub fn is_constant(&self) -> bool {
        self.definition.source == Source::Constant
    }

    /// Returns the registers that it takes. A constant has none, and nor has a counter that cannot be collected.
    pub fn uses(&self) -> &[Register] {
        self.uses.as_deref().unwrap_or_default()
    }

    /// What it takes under `release`, which is one of some counter's `other_uses`, or else under the catalog's own.
    pub(crate) fn uses_under(&self, release: Option<Release>) -> &[Register] {
        let other = self.other_uses.iter().find(|(other, _)| Some(*other) == release);
        other.map_or(self.uses(), |(_, uses)| uses)
    }

    pub(crate) fn size_of(&self, dimension: &str) -> u32 {
        self.dimensions.iter().find(|found| found.name == dimension).map_or(1, |found| found.size)
    }

    /// The dimensions that `NAME[i]` runs through, outermost first. None unless it is basic.
    pub fn channel_dimensions(&self) -> impl DoubleEndedIterator<Item = &Dimension> {
        let names: &[&str] = if self.is_basic() { &[XCC, block::AID, INSTANCE] } else { &[] };
        names.iter().filter_map(|name| self.dimensions.iter().find(|dimension| dimension.name == *name))
    }

    /// How many values `NAME[i]` chooses from; zero if that is unknown.
    pub fn channels(&self) -> u32 {
        self.channel_dimensions().map(|dimension| dimension.size).reduce(u32::saturating_mul).unwrap_or(0)
    }

    /// How many values it has, if its dimensions are known.
    pub fn instances(&self) -> Option<u32> {
        self.dimensions.iter().map(|dimension| dimension.size).reduce(u32::saturating_mul)
    }

    /// Whether its channels tell all its instances apart.
    pub fn has_a_channel_per_instance(&self) -> bool {
        Some(self.channels()) == self.instances()
    }

    /// Returns where `channel` lies along each dimension that channels run through, outermost first.
    pub fn position_of_channel(&self, mut channel: u32) -> Vec<(&str, u32)> {
        let mut position = Vec::new();
        for dimension in self.channel_dimensions().rev() {
            position.insert(0, (dimension.name.as_str(), channel % dimension.size.max(1)));
            channel /= dimension.size.max(1);
        }
        position
    }
}

/// A catalog has the counters and blocks of one kind of GPU. It never changes, and identical agents share it.
#[derive(Debug)]
pub struct Catalog {
    pub arch: String,
    pub architecture: &'static Architecture,
    pub topology: Topology,
    /// The blocks that have counters, by name.
    pub blocks: Vec<Block>,
    /// Basic counters, then derived ones, then constants; each by name.
    pub counters: Vec<Counter>,
    by_name: HashMap<String, CounterId>,
    /// By name in upper case. Most requests never need it.
    by_upper_name: OnceLock<HashMap<String, Vec<CounterId>>>,
    history: History,
    /// `None` inside if there is nothing to correct.
    corrected: OnceLock<Option<Arc<Catalog>>>,
}

impl Catalog {
    /// Expands `definitions` into counters. Of two definitions with one name the first wins. A block not in `blocks`
    /// gets its built-in facts.
    pub fn new(arch: &str, topology: Topology, definitions: Vec<Definition>, blocks: &[Block]) -> Self {
        Self::with_history(arch, topology, definitions, blocks, History::exact(Releases::ALL))
    }

    fn with_history(
        arch: &str,
        topology: Topology,
        mut definitions: Vec<Definition>,
        blocks: &[Block],
        history: History,
    ) -> Self {
        let mut seen = HashSet::default();
        definitions.retain(|definition| seen.insert(definition.name.clone()));
        let rank = |definition: &Definition| match definition.source {
            Source::Event { .. } => 0,
            Source::Formula(_) => 1,
            Source::Constant => 2,
        };
        definitions.sort_unstable_by(|a, b| (rank(a), &a.name).cmp(&(rank(b), &b.name)));

        let architecture = Architecture::of(arch);
        let block = |name: &str| match blocks.iter().find(|known| known.name == name) {
            Some(known) => known.clone(),
            None => architecture.block(name, &topology),
        };
        let blocks: Vec<Block> = block_names(&definitions).into_iter().map(block).collect();
        let by_name = definitions.iter().enumerate().map(|(id, definition)| (definition.name.clone(), id)).collect();
        let scope = DefectScope { architecture, topology: &topology, releases: history.releases };
        let counters = expand::counters(definitions, &by_name, &blocks, &scope, &history);
        let (by_upper_name, corrected) = Default::default();
        Self { arch: arch.into(), architecture, topology, blocks, counters, by_name, history, by_upper_name, corrected }
    }

    /// This catalog plus names that the SDK lacks. They replace other extra names, never the SDK's own.
    pub fn with_extras(&self, extras: Vec<Definition>) -> Self {
        let (ours, stock): (Vec<_>, Vec<_>) =
            self.counters.iter().map(|counter| counter.definition.clone()).partition(|definition| definition.extra);
        let mut history = self.history.clone();
        for definition in extras.iter().filter(|definition| !self.is_stock(&definition.name)) {
            history.later.remove(&definition.name);
        }
        let extras = extras.into_iter().map(|definition| Definition { extra: true, ..definition });
        let definitions = stock.into_iter().chain(extras).chain(ours).collect();
        Self::with_history(&self.arch, self.topology, definitions, &self.blocks, history)
    }

    /// Returns the catalog for when rocpmc reads registers under names of its own, and works derived counters out
    /// itself. Each has one formula there, which is the right one, and the counters of later releases can be used.
    /// Counters and blocks keep their ids.
    pub fn corrected(self: &Arc<Self>) -> Arc<Self> {
        self.corrected.get_or_init(|| self.correct().map(Arc::new)).clone().unwrap_or_else(|| self.clone())
    }

    fn correct(&self) -> Option<Self> {
        let is_faulty = |definition: &Definition| known_defects::of_formula(self.architecture, definition).is_some();
        let is_exact = self.history.variants.is_empty() && self.history.later.is_empty();
        if is_exact && !self.counters.iter().any(|counter| is_faulty(&counter.definition)) {
            return None;
        }
        let newest = builtin::definitions(&self.arch);
        let mut definitions: Vec<Definition> = self.counters.iter().map(|counter| counter.definition.clone()).collect();
        for faulty in definitions.iter_mut().filter(|definition| is_faulty(definition)) {
            if let Some(right) = newest.iter().find(|right| right.name == faulty.name) {
                faulty.source = right.source.clone();
            }
        }
        let history = History::exact(self.history.releases);
        Some(Self::with_history(&self.arch, self.topology, definitions, &self.blocks, history))
    }

    /// Returns the counter with exactly this name; see [`lookup`] for names as people type them.
    pub fn id(&self, name: &str) -> Option<CounterId> {
        self.by_name.get(name).copied()
    }

    /// The counters whose names differ from `name` at most in letter case.
    fn ignoring_case(&self, name: &str) -> &[CounterId] {
        let by_upper_name = self.by_upper_name.get_or_init(|| {
            let mut ids: HashMap<String, Vec<CounterId>> = HashMap::default();
            for id in 0..self.counters.len() {
                ids.entry(self.name(id).to_ascii_uppercase()).or_default().push(id);
            }
            ids
        });
        by_upper_name.get(&name.to_ascii_uppercase()).map_or(&[], Vec::as_slice)
    }

    /// Returns the counter with exactly this name.
    pub fn get(&self, name: &str) -> Option<&Counter> {
        self.id(name).map(|id| &self.counters[id])
    }

    /// Returns the name of the counter `id` as the SDK spells it.
    pub fn name(&self, id: CounterId) -> &str {
        self.counters[id].name()
    }

    /// The one register whose total over all instances `id` is: true of `X`, `X_sum` and `X_ACCUM`.
    pub fn total_of(&self, id: CounterId) -> Option<Register> {
        let counter = &self.counters[id];
        let &[only] = counter.uses() else { return None };
        let mut formula = counter.formula.as_ref();
        while let Some(Expr::Reduce { operand, reduction: Reduction::Sum, .. }) = formula {
            formula = Some(operand);
        }
        match formula {
            None | Some(Expr::Leaf(Symbol::Accumulate(..))) => Some(only),
            Some(Expr::Leaf(Symbol::Name(name))) => self.total_of(self.id(name)?),
            _ => None,
        }
    }

    /// Returns the count at which a register saturates, if it can.
    pub fn ceiling(&self, used: Register) -> Option<u64> {
        if self.architecture.is_32_bit(&self.blocks[used.event.block].name) { Some(u32::MAX.into()) } else { None }
    }

    /// Says whether the SDK gives a block's counts the wrong positions, so that only values over all of them are right.
    /// aqlprofile reads the blocks that sit in a WGP in one order, and numbers their records in another.
    pub fn mislabels_instances(&self, block: BlockId) -> bool {
        self.architecture.is_in_wgps(&self.blocks[block])
    }

    /// Returns the releases of ROCm that it must be right for.
    pub fn releases(&self) -> Releases {
        self.history.releases
    }

    /// Says whether it is made of built-in facts because the installed ROCm cannot count on its architecture.
    pub fn is_beyond_install(&self) -> bool {
        self.history.is_beyond_install
    }

    /// Says whether the SDK knows `name` without being given a definition.
    pub fn is_stock(&self, name: &str) -> bool {
        self.get(name).is_some_and(|counter| !counter.definition.extra)
    }
}

fn block_names(definitions: &[Definition]) -> BTreeSet<&str> {
    definitions.iter().filter_map(Definition::block).collect()
}
