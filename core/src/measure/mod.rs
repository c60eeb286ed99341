//! Says what a metric means. Planning, sampling and reports all come through here, so a formula has one meaning.
//!
//! 1. A [`Binder`] ties a metric's names to one catalog, which gives a [`Measure`].
//! 2. [`Measure::split`] or `Measure::choose` says which counters are read together, which gives a [`Reading`].
//! 3. [`Measure::evaluate`] works out a [`Value`] from the [`Counts`] of those passes.
//! 4. Where those are estimates, [`Measure::slopes`] and a [`RatioEstimator`] give the value's error.

mod bind;
mod choose;
mod evaluate;
mod growth;
mod ruling;
mod split;
mod statement;
mod statistics;
mod value;

use std::sync::Arc;

pub use bind::{Binder, Unbound};
pub use choose::common_passes;
pub use evaluate::{Counted, Counts, Form};
pub use ruling::{BoundRule, Conclusion, Judgement, Rules, Ruling, UnitLoad};
pub use split::{Basis, Fits, Part, Placement, Reading};
pub use statement::Known;
pub use statistics::{RatioEstimator, Sizes, Slope, Variance};
pub use value::{Cause, Flag, Flags, Gap, Value};

use crate::catalog::{BlockId, Catalog, CounterId, Fact, KnownDefect, Register};
use crate::expr::Expr;
pub use crate::expr::{quantile, weighted_quantile};
use crate::metrics::DispatchField;

/// A measure is a metric whose names are bound to the counters of one catalog.
#[derive(Clone, Debug, PartialEq)]
pub struct Measure {
    /// One for each field. The metrics that it refers to are written out in them.
    formulas: Arc<[Expr<Leaf>]>,
    traits: evaluate::CachedTraits,
    /// The position in `inputs` of each [`Leaf::Counter`].
    input_at: Arc<[usize]>,
    /// What it reads, each once.
    pub inputs: Vec<Input>,
    /// The positions of the inputs that its own formulas name.
    pub own_inputs: Vec<usize>,
    /// The metrics that its own formulas name, by their position among the binder's.
    pub refers_to: Vec<usize>,
    /// Its formulas take a number for each dispatch, and not totals.
    per_dispatch: bool,
}

/// Says what a name in a formula stands for.
#[derive(Clone, Debug, PartialEq)]
pub enum Leaf {
    /// Each mention of a counter has its own number, since two may be read from different passes.
    Counter(usize),
    Fact(Fact),
    /// One of the SDK's constants, such as `simd_count`.
    Constant(f64),
    Seconds,
    Dispatch(DispatchField),
}

/// An input is a count that some pass must give for a measure to have a value.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Input {
    pub counter: Named,
    pub scope: Scope,
    /// The cycles stand for time, so a sampler corrects them for a clock that changes. A dispatch has only one clock.
    pub is_timed: bool,
    /// This is the power by which it grows with the work measured: 1 for a count, and 0 for a ratio.
    pub degree: Option<i32>,
    /// Set if all its registers are in one block.
    block: Option<BlockId>,
}

/// Says which counter an input is.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Named {
    Known(CounterId),
    /// It has no name of its own, and is counted by asking for the derived counter that it is `inside`.
    Accumulator {
        register: Register,
        inside: CounterId,
    },
    /// The catalog lacks it. A recording may still have it.
    Unknown(Arc<str>),
}

/// Says which of a counter's instances are meant.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Scope {
    Total,
    Channel(u32),
    /// The metric has a row for each channel; see [`Measure::of_channel`].
    EachChannel,
    /// Each on its own, as `reduce` and `select` take them.
    Instances,
}

impl Input {
    /// Returns the catalog's counter that must be asked for to get it, if there is one.
    pub fn id(&self) -> Option<CounterId> {
        match self.counter {
            Named::Known(id) | Named::Accumulator { inside: id, .. } => Some(id),
            Named::Unknown(_) => None,
        }
    }

    /// Returns the one register that counts it, if it is not derived from any.
    pub fn register(&self, catalog: &Catalog) -> Option<Register> {
        match self.counter {
            Named::Known(id) if catalog.counters[id].is_register() => catalog.total_of(id),
            Named::Accumulator { register, .. } => Some(register),
            _ => None,
        }
    }

    /// Returns the name of its counter, without any channel.
    pub fn name<'a>(&'a self, catalog: &'a Catalog) -> &'a str {
        match &self.counter {
            Named::Known(id) | Named::Accumulator { inside: id, .. } => catalog.name(*id),
            Named::Unknown(name) => name,
        }
    }
}

impl Measure {
    /// Whether the formula of `field` is more than the word `None`.
    pub fn has_field(&self, field: usize) -> bool {
        self.formulas.get(field).is_some_and(|formula| *formula != Expr::Missing)
    }

    /// Says whether it stands for a table with a row for each channel, which [`Self::of_channel`] picks from.
    pub fn is_per_channel(&self) -> bool {
        self.inputs.iter().any(|input| input.scope == Scope::EachChannel)
    }

    /// Returns one row of a metric that has one for each channel.
    pub fn of_channel(&self, channel: u32) -> Self {
        let mut row = self.clone();
        for input in row.inputs.iter_mut().filter(|input| input.scope == Scope::EachChannel) {
            input.scope = Scope::Channel(channel);
        }
        row
    }

    /// Says whether its value grows with the time measured, unlike a ratio or a rate.
    pub fn is_count(&self) -> bool {
        self.formulas.first().is_some_and(|formula| self.degree(formula) == Some(1))
    }

    /// Says whether its value is the same for a part of a steady run as for all of it, with no time in it.
    pub fn is_ratio(&self) -> bool {
        self.formulas.first().is_some_and(|formula| self.is_timeless_ratio(formula))
    }

    /// Says whether its value means something for each instance of a block: it has one block's totals and nothing that
    /// belongs to the whole GPU. Returns the block.
    pub fn block_of_instances(&self) -> Option<BlockId> {
        let mut is_plain = true;
        self.formulas.first()?.visit(&mut |node| {
            is_plain &= !matches!(node, Expr::Call(..) | Expr::Leaf(Leaf::Fact(_) | Leaf::Constant(_)));
        });
        let block = self.inputs.first()?.block?;
        let all_are_totals = self.inputs.iter().all(|input| (input.scope, input.block) == (Scope::Total, Some(block)));
        if is_plain && all_are_totals { Some(block) } else { None }
    }

    /// Returns what is known to be wrong with one of its counters.
    pub fn known_defect(&self, catalog: &Catalog) -> Option<&'static KnownDefect> {
        let mut defects = self.inputs.iter().filter_map(|input| catalog.counters[input.id()?].known_defect);
        defects.find(|defect| !self.cancels(defect))
    }

    /// Says whether `defect` scales all that it reads alike, and so leaves its value right.
    pub fn cancels(&self, defect: &KnownDefect) -> bool {
        let is_in_one_block =
            self.inputs.iter().all(|input| input.block.is_some() && input.block == self.inputs[0].block);
        defect.spares_ratios() && is_in_one_block && self.is_ratio()
    }

    /// Goes through what the formulas of all its fields mention, with repeats.
    pub fn leaves(&self) -> impl Iterator<Item = &Leaf> {
        self.formulas.iter().flat_map(Expr::leaves)
    }

    fn degree(&self, formula: &Expr<Leaf>) -> Option<i32> {
        formula.degree(&|leaf| leaf.degree(|mention| self.inputs[self.input_at[mention]].degree))
    }

    fn is_timeless_ratio(&self, formula: &Expr<Leaf>) -> bool {
        self.degree(formula) == Some(0) && !reads_time(formula)
    }
}

impl Leaf {
    /// Whether it is a property of the GPU, and so the same whatever ran.
    fn is_fixed(&self) -> bool {
        matches!(self, Self::Fact(_) | Self::Constant(_))
    }

    fn is_time(&self) -> bool {
        matches!(self, Self::Seconds | Self::Dispatch(DispatchField::Start | DispatchField::End))
    }

    fn degree(&self, of_counter: impl Fn(usize) -> Option<i32>) -> Option<i32> {
        match self {
            Self::Counter(mention) => of_counter(*mention),
            _ => Some(self.is_time().into()),
        }
    }
}

fn reads_time(formula: &Expr<Leaf>) -> bool {
    formula.leaves().into_iter().any(Leaf::is_time)
}
