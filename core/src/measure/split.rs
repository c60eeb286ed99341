//! Splits a metric that no pass holds into parts that each lie in one.
//!
//! Two runs of a program may do different amounts of work, so counts from two passes cannot simply be combined. Each
//! part therefore has a **basis** that its own pass measures too, and is restated as if that had been the same in all
//! passes. With the formula's denominator as the basis, this is the same as dividing each term by the denominator of
//! its own pass.

use super::{Leaf, Measure, reads_time};
use crate::expr::{Expr, Function, Operator};
use crate::hash::IndexSet;

/// Says of some inputs, by their positions, whether one pass has room for them all.
pub type Fits<'a> = &'a dyn Fn(&[usize]) -> bool;

/// Says how a metric lies in the passes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Placement {
    NoCounters,
    Whole,
    FromParts,
    /// The metric mixes passes, although one could hold it.
    Mixed,
    /// The metric mixes passes, since it fits none, and has no parts that the passes hold.
    TooBig,
}

/// Says which of a metric's counters are read together, and from where.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Reading {
    pub placement: Placement,
    /// A whole metric has one, and one that mixes passes has one for each input.
    pub parts: Vec<Part>,
    /// A ratio or a difference has its sides in different parts, which only the durations of their passes relate.
    pub rests_on_durations: bool,
    /// The part of each mention of a counter; empty if there is one part.
    pub(super) part_at: Vec<usize>,
}

/// A part is a term of a metric whose counters are all read from one pass.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Part {
    /// Positions among the metric's inputs, in order.
    pub inputs: Vec<usize>,
    pub basis: Basis,
    /// The part is read from this pass, as the caller numbers them.
    pub pass: usize,
}

/// Says how a part is made comparable with those from other passes, whose runs may have done more or less work.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Basis {
    /// The part's counts are not rescaled.
    AsCounted,
    /// For a plain count, which is the same in every run that repeats the same dispatches.
    Dispatches,
    Duration,
    /// An input that this earlier part has too.
    Counter {
        input: usize,
        part: usize,
    },
}

impl Reading {
    /// Returns the passes that it is read from, in order.
    pub fn passes(&self) -> Vec<usize> {
        let mut passes: Vec<usize> = self.parts.iter().map(|part| part.pass).collect();
        passes.sort_unstable();
        passes.dedup();
        passes
    }

    /// The pass that gives the durations, and to which the other parts are restated.
    pub fn main_pass(&self) -> usize {
        let restated = self.parts.iter().find(|part| part.basis != Basis::AsCounted);
        restated.or(self.parts.first()).map_or(0, |part| part.pass)
    }

    /// Says whether it combines counts from different passes in a way that may make its value wrong.
    pub fn mixes_passes(&self) -> bool {
        matches!(self.placement, Placement::Mixed | Placement::TooBig)
    }
}

impl Measure {
    /// Returns the best way to read it. `fits` is what the hardware allows, and `holds` what the passes at hand have; a
    /// planner gives the same for both. Each part's pass is left at 0.
    pub fn split(&self, fits: Fits, holds: Fits) -> Reading {
        let all: Vec<usize> = (0..self.inputs.len()).collect();
        let part = |inputs, basis| Part { inputs, basis, pass: 0 };
        let reading = |placement, parts, part_at| Reading { placement, parts, rests_on_durations: false, part_at };
        if all.is_empty() {
            return reading(Placement::NoCounters, Vec::new(), Vec::new());
        } else if holds(&all) {
            return reading(Placement::Whole, vec![part(all, Basis::AsCounted)], Vec::new());
        }
        let (parts, part_at) = (IndexSet::default(), vec![0; self.input_at.len()]);
        let mut splitter = Splitter { measure: self, fits, holds, parts, part_at, rests_on_durations: false };
        if self.formulas.iter().all(|formula| splitter.field(formula).is_ok()) {
            let Splitter { parts, part_at, rests_on_durations, .. } = splitter;
            return Reading {
                rests_on_durations,
                ..reading(Placement::FromParts, parts.into_iter().collect(), part_at)
            };
        }
        let placement = if fits(&all) { Placement::Mixed } else { Placement::TooBig };
        // Even a formula that mixes passes takes each rate over its own pass's time.
        let basis = if self.formulas.iter().any(reads_time) { Basis::Duration } else { Basis::AsCounted };
        reading(placement, all.into_iter().map(|input| part(vec![input], basis)).collect(), self.input_at.to_vec())
    }
}

type Formula = Expr<Leaf>;

struct Unsplittable;

type Outcome = Result<(), Unsplittable>;

/// What the terms of a formula are set against.
enum Reference<'a> {
    Run(Basis),
    /// A denominator or a total that is one counter.
    Counter {
        input: usize,
        part: usize,
        /// Terms of other blocks go with it too, since the whole of them fits a pass.
        in_any_block: bool,
        /// For the terms that do not go with it.
        otherwise: &'a Reference<'a>,
    },
}

struct Splitter<'a> {
    measure: &'a Measure,
    fits: Fits<'a>,
    holds: Fits<'a>,
    parts: IndexSet<Part>,
    part_at: Vec<usize>,
    rests_on_durations: bool,
}

impl Splitter<'_> {
    fn field(&mut self, formula: &Formula) -> Outcome {
        let is_plain_count = self.measure.degree(formula) == Some(1) && !reads_time(formula);
        let against = Reference::Run(if is_plain_count { Basis::Dispatches } else { Basis::Duration });
        self.keep_together(&[formula], &against).or_else(|_| self.node(formula, &against))
    }

    fn node(&mut self, node: &Formula, against: &Reference) -> Outcome {
        if !has_counters(node) {
            return Ok(());
        }
        match node {
            Expr::Leaf(_) | Expr::Reduce { .. } | Expr::Select { .. } => self.keep_together(&[node], against),
            Expr::Inlined(inner) => self.keep_together(&[node], against).or_else(|_| self.node(inner, against)),
            Expr::Negate(operand) => self.node(operand, against),
            // The condition is a guard, and the second argument of a clamp only says how much is noise.
            Expr::If { .. } | Expr::Call(Function::NoiseClamp, _) => self.each(&node.operands(), against),
            Expr::Chain(..) if node.is_sum() => self.sum(node, against),
            _ => self.combination(node, against),
        }
    }

    fn each(&mut self, nodes: &[&Formula], against: &Reference) -> Outcome {
        nodes.iter().try_for_each(|node| self.node(node, against))
    }

    /// Terms of one sign each go their own way, which leaves the planner the most freedom.
    fn sum(&mut self, node: &Formula, against: &Reference) -> Outcome {
        let mut terms = node.terms();
        terms.retain(|(_, term)| has_counters(term));
        let nodes: Vec<&Formula> = terms.iter().map(|(_, term)| *term).collect();
        if terms.iter().all(|(sign, _)| *sign == terms[0].0) {
            return self.each(&nodes, against);
        } else if self.keep_together(&nodes, against).is_ok() {
            return Ok(());
        }
        // What is subtracted goes with the term before it, or with the first that is added.
        let first_added = terms.iter().position(|(sign, _)| *sign == Operator::Add).unwrap_or(0);
        terms[..=first_added].rotate_right(1);
        for difference in terms.chunk_by(|_, (sign, _)| *sign == Operator::Subtract) {
            let nodes: Vec<&Formula> = difference.iter().map(|(_, term)| *term).collect();
            if nodes.len() == 1 {
                self.each(&nodes, against)?;
            } else if self.keep_together(&nodes, against).is_err() {
                self.set_against(&nodes[1..], nodes[0], against)?;
            }
        }
        Ok(())
    }

    /// A product, a quotient, a comparison or a function.
    fn combination(&mut self, node: &Formula, against: &Reference) -> Outcome {
        let as_factors = || node.operands().into_iter().map(|operand| (Operator::Multiply, operand)).collect();
        let mut operands = node.factors().unwrap_or_else(as_factors);
        operands.retain(|(_, operand)| has_counters(operand));
        if operands.len() > 1 && self.keep_together(&[node], against).is_ok() {
            return Ok(());
        }
        // A ratio is the same in a large run as in a small one, and so may come from any.
        let (ratios, counts): (Vec<_>, Vec<_>) =
            operands.into_iter().partition(|(_, operand)| self.measure.is_timeless_ratio(operand));
        for (_, ratio) in ratios {
            self.node(ratio, against)?;
        }
        match counts[..] {
            [] => Ok(()),
            [(_, only)] => self.node(only, against),
            [(Operator::Multiply, above), (Operator::Divide, below)]
            | [(Operator::Divide, below), (Operator::Multiply, above)] => self.set_against(&[above], below, against),
            _ => Err(Unsplittable),
        }
    }

    /// `terms` are divided by `reference`, or subtracted from it, and no pass holds them all.
    fn set_against(&mut self, terms: &[&Formula], reference: &Formula, against: &Reference) -> Outcome {
        let all = [terms, &[reference]].concat();
        if all.iter().all(|node| self.measure.is_timeless_ratio(node)) {
            return self.each(&all, against);
        }
        let fits_whole = (self.fits)(&self.inputs_of(&all));
        if let [mention] = mentions(reference)[..]
            && let input = self.measure.input_at[mention]
            && self.measure.inputs[input].degree == Some(1)
        {
            self.node(reference, against)?;
            let part = self.part_at[mention];
            return self.each(terms, &Reference::Counter { input, part, in_any_block: fits_whole, otherwise: against });
        }
        // Durations follow the work only roughly. They are for what no pass could hold, and no excuse for a poor plan.
        if fits_whole && matches!(against, Reference::Run(_)) {
            return Err(Unsplittable);
        }
        self.rests_on_durations |= matches!(against, Reference::Run(_));
        self.each(&all, against)
    }

    /// Makes one part of `nodes`, if a pass holds them with their basis.
    fn keep_together(&mut self, nodes: &[&Formula], against: &Reference) -> Outcome {
        let mut inputs = self.inputs_of(nodes);
        if inputs.is_empty() {
            return Ok(());
        }
        let is_ratio = nodes.iter().all(|node| self.measure.is_timeless_ratio(node));
        if !is_ratio && inputs.iter().any(|input| self.measure.inputs[*input].degree.is_none()) {
            return Err(Unsplittable);
        }
        let basis = if is_ratio { Basis::AsCounted } else { self.basis(&inputs, against) };
        let position = match basis {
            Basis::Counter { input, part } if inputs == [input] => part,
            _ => {
                if let Basis::Counter { input, .. } = basis {
                    inputs = with(&inputs, input);
                }
                if !(self.holds)(&inputs) {
                    return Err(Unsplittable);
                }
                let falls_back = matches!((against, basis), (Reference::Counter { .. }, Basis::Duration));
                self.rests_on_durations |= falls_back;
                self.parts.insert_full(Part { inputs, basis, pass: 0 }).0
            }
        };
        for mention in nodes.iter().flat_map(|node| mentions(node)) {
            self.part_at[mention] = position;
        }
        Ok(())
    }

    fn basis(&self, inputs: &[usize], against: &Reference) -> Basis {
        match *against {
            Reference::Run(basis) => basis,
            Reference::Counter { input, part, in_any_block, otherwise } => {
                let block = self.measure.inputs[input].block;
                let is_in_block = inputs.iter().all(|term| self.measure.inputs[*term].block == block);
                // Several inputs that leave no room for the counter can still be taken apart.
                let has_room = || inputs.len() > 1 || (self.fits)(&with(inputs, input));
                if (in_any_block || is_in_block) && has_room() {
                    Basis::Counter { input, part }
                } else {
                    self.basis(inputs, otherwise)
                }
            }
        }
    }

    fn inputs_of(&self, nodes: &[&Formula]) -> Vec<usize> {
        let mentions = nodes.iter().flat_map(|node| mentions(node));
        let mut inputs: Vec<usize> = mentions.map(|mention| self.measure.input_at[mention]).collect();
        inputs.sort_unstable();
        inputs.dedup();
        inputs
    }
}

fn mentions(node: &Formula) -> Vec<usize> {
    let mut mentions = Vec::new();
    node.visit(&mut |node| {
        if let Expr::Leaf(Leaf::Counter(mention)) = node {
            mentions.push(*mention);
        }
    });
    mentions
}

fn has_counters(node: &Formula) -> bool {
    !mentions(node).is_empty()
}

/// The sorted `inputs`, and `one` among them.
fn with(inputs: &[usize], one: usize) -> Vec<usize> {
    let mut inputs = inputs.to_vec();
    if let Err(position) = inputs.binary_search(&one) {
        inputs.insert(position, one);
    }
    inputs
}
