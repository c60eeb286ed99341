//! What `reduce` and `select` mean, and the names within them.

use super::{Binder, Binding, Context, Mention, Unbound, is_linear};
use crate::catalog::{Counter, CounterId, DIMENSIONS};
use crate::expr::{Expr, Reduction};
use crate::measure::{Input, Leaf, Scope};
use crate::metrics::DispatchField;

impl Binder<'_> {
    /// `node` is a `reduce` or a `select` of `operand`.
    pub(super) fn over_instances(&mut self, node: &Expr, operand: &Expr, context: Context) -> Binding {
        let is_of_sdk = context.in_counter.is_some();
        let is_over_all = matches!(node, Expr::Reduce { dimensions, .. } if dimensions.is_empty());
        let is_total = is_over_all && matches!(node, Expr::Reduce { reduction: Reduction::Sum, .. });
        let names_instances = operand.names().any(|name| self.stands_for_instances(name));
        if is_total && !is_of_sdk && !names_instances && !has_reduce_or_select(operand) {
            return self.node(operand, Context { wants_instances: false, ..context });
        }

        let first = self.draft.mentions.len();
        let inside = Context { wants_instances: true, keeps_sums: names_instances, ..context };
        let bound = match node.with_operands(|operand| self.node(operand, inside))? {
            Expr::Reduce { operand, .. } if is_total => return Ok(self.summed(*operand)),
            bound => bound,
        };
        let has_counters = self.draft.mentions.len() > first;
        if !is_of_sdk && has_counters && !bound.operands().into_iter().any(|operand| self.has_instances(operand)) {
            return Err(Unbound::OneNumber("the operand".into()));
        } else if is_over_all {
            return Ok(bound);
        }
        for Mention { input, .. } in &self.draft.mentions[first..] {
            if input.scope == Scope::Instances {
                self.check_labels(input)?;
                self.check_positions(node, input)?;
            }
        }
        match bound {
            Expr::Select { operand, positions } if !is_of_sdk => self.over_chosen(&operand, &positions, context),
            _ if context.wants_instances => Ok(bound),
            _ => Ok(self.as_one_number(bound)),
        }
    }

    /// `formula` with each of its counters cut down to `positions`, so that a ratio is that of the chosen counts.
    fn over_chosen(&mut self, formula: &Expr<Leaf>, positions: &[(String, Vec<u32>)], context: Context) -> Binding {
        if !self.has_instances(formula) {
            return Ok(formula.clone());
        } else if !matches!(formula, Expr::Leaf(_) | Expr::Reduce { .. } | Expr::Select { .. }) {
            return formula.with_operands(|operand| self.over_chosen(operand, positions, context));
        }
        self.add_nodes(positions.iter().map(|(_, all)| 1 + all.len()).sum(), context)?;
        let chosen = Expr::Select { operand: formula.clone().into(), positions: positions.into() };
        Ok(if context.wants_instances { chosen } else { self.as_one_number(chosen) })
    }

    /// Whether `name` has instances as it is. One that the catalog lacks is taken for a basic counter.
    fn stands_for_instances(&self, name: &str) -> bool {
        let is_other = || self.by_id.contains_key(name) || DispatchField::named(name).is_some();
        self.catalog.get(name).map_or_else(|| !is_other(), Counter::has_instances)
    }

    /// Whether `name` is a metric or a derived counter that is one number as it is, where instances are wanted.
    pub(super) fn is_to_be_taken_apart(&self, name: &str, context: Context) -> bool {
        if !context.wants_instances || context.in_counter.is_some() || self.stands_for_instances(name) {
            return false;
        }
        let is_sum = self.catalog.id(name).and_then(|id| self.catalog.total_of(id)).is_some();
        !(is_sum && context.keeps_sums)
    }

    /// The formula of `name` for each instance. That has a meaning if it reads the totals of one block, and nothing
    /// that belongs to the whole GPU.
    pub(super) fn for_each_instance(&mut self, name: &str, context: Context) -> Binding {
        let first = self.draft.mentions.len();
        let formula = self.name(name, Context { wants_instances: false, wants_registers: true, ..context })?;
        let mentions = &mut self.draft.mentions[first..];
        let is_uncollectable = |id: CounterId| self.catalog.counters[id].uses.is_err();
        // A counter that is unknown or cannot be collected has a better reason to give.
        let has_fault = mentions.iter().any(|mention| mention.input.id().is_none_or(is_uncollectable));
        if !has_fault && let Some(block) = mentions.first().map(|mention| mention.input.block) {
            let is_total_of_block = |Mention { input, .. }: &Mention| {
                input.scope == Scope::Total && input.block == block && input.register(self.catalog).is_some()
            };
            let has_fact = formula.leaves().into_iter().any(Leaf::is_fixed);
            if has_fact || has_reduce_or_select(&formula) || !mentions.iter().all(is_total_of_block) {
                return Err(Unbound::OneNumber(name.into()));
            }
        }
        for mention in mentions {
            mention.input.scope = Scope::Instances;
        }
        Ok(formula)
    }

    pub(super) fn check_labels(&self, input: &Input) -> Result<(), Unbound> {
        match input.block {
            Some(block) if self.catalog.mislabels_instances(block) => {
                Err(Unbound::Mislabelled(self.catalog.blocks[block].name.clone()))
            }
            _ => Ok(()),
        }
    }

    /// A dimension that a GPU lacks has one position, as the XCC of a partition has.
    fn check_positions(&self, node: &Expr, input: &Input) -> Result<(), Unbound> {
        let last_positions: Vec<(&String, u32)> = match node {
            Expr::Reduce { dimensions, .. } => dimensions.iter().map(|dimension| (dimension, 0)).collect(),
            Expr::Select { positions, .. } => {
                positions.iter().map(|(dimension, all)| (dimension, all.iter().copied().fold(0, u32::max))).collect()
            }
            _ => Vec::new(),
        };
        for (dimension, position) in last_positions {
            if !DIMENSIONS.contains(&dimension.as_str()) {
                return Err(Unbound::NoDimension(dimension.clone()));
            }
            if input.id().is_some_and(|id| position >= self.catalog.counters[id].size_of(dimension)) {
                let counter = input.name(self.catalog).into();
                return Err(Unbound::NoPosition { counter, dimension: dimension.clone(), position });
            }
        }
        Ok(())
    }

    /// Adds up the instances that are left of a count or a rate, and averages those of anything else.
    pub(super) fn as_one_number(&mut self, formula: Expr<Leaf>) -> Expr<Leaf> {
        let degree_in_counters = |leaf: &Leaf| match leaf {
            Leaf::Counter(mention) => self.draft.mentions[*mention].input.degree,
            _ => Some(0),
        };
        if !self.has_instances(&formula) {
            formula
        } else if formula.degree(&degree_in_counters) == Some(1) {
            self.summed(formula)
        } else {
            Expr::Reduce { operand: formula.into(), reduction: Reduction::Average, dimensions: Vec::new() }
        }
    }

    /// The sum over all instances. Where totals give it, it asks for those, which is all that a profiler keeps.
    fn summed(&mut self, formula: Expr<Leaf>) -> Expr<Leaf> {
        if !self.has_instances(&formula) {
            return formula;
        } else if !self.is_linear(&formula) {
            return Expr::Reduce { operand: formula.into(), reduction: Reduction::Sum, dimensions: Vec::new() };
        }
        for leaf in formula.leaves() {
            if let Leaf::Counter(mention) = leaf {
                self.draft.mentions[*mention].input.scope = Scope::Total;
            }
        }
        formula
    }

    fn has_instances(&self, formula: &Expr<Leaf>) -> bool {
        match formula {
            Expr::Leaf(Leaf::Counter(mention)) => self.draft.mentions[*mention].input.scope == Scope::Instances,
            Expr::Reduce { dimensions, .. } if dimensions.is_empty() => false,
            _ => formula.operands().into_iter().any(|operand| self.has_instances(operand)),
        }
    }

    /// Whether it only adds up multiples of the instances of counts.
    fn is_linear(&self, formula: &Expr<Leaf>) -> bool {
        let is_count = |leaf: &Leaf| match leaf {
            Leaf::Counter(mention) => {
                let input = &self.draft.mentions[*mention].input;
                (input.scope, input.degree) == (Scope::Instances, Some(1))
            }
            _ => false,
        };
        is_linear(formula, &is_count, &|leaf| !matches!(leaf, Leaf::Counter(_)))
    }
}

fn has_reduce_or_select<Leaf>(formula: &Expr<Leaf>) -> bool {
    let mut found = false;
    formula.visit(&mut |node| found |= matches!(node, Expr::Reduce { .. } | Expr::Select { .. }));
    found
}
