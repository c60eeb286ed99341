//! How a metric's value grows with the number of dispatches, and with its counters.

use super::{Leaf, Measure};
use crate::expr::{Expr, Function, Operator};

impl Measure {
    /// Whether its formulas take a number for each dispatch, as those of panels do, and not totals.
    pub fn takes_dispatches(&self) -> bool {
        self.per_dispatch
    }

    /// Whether the value of `field` is a sum over the dispatches.
    pub fn is_total(&self, field: usize) -> bool {
        let formula = &self.formulas[field];
        if self.per_dispatch {
            return power_of_sums(formula) == 1;
        }
        let of_leaf = |leaf: &Leaf| match leaf {
            // A report sums each field of a launch over the dispatches, as it does a counter.
            Leaf::Dispatch(_) => Some(1),
            _ => leaf.degree(|mention| self.inputs[self.input_at[mention]].degree),
        };
        formula.degree(&of_leaf) == Some(1)
    }

    /// Whether no field can fall when `input` rises, given that counts and facts are not negative.
    pub fn grows_with(&self, input: usize) -> bool {
        let is_it = |leaf: &Leaf| matches!(leaf, Leaf::Counter(mention) if self.input_at[*mention] == input);
        self.formulas.iter().all(|formula| grows_with(formula, &is_it))
    }
}

/// Twice the dispatches multiply a formula over dispatches by two to this power: 1 for a sum, and 0 for a mean.
pub(super) fn power_of_sums(formula: &Expr<Leaf>) -> i32 {
    if let Some(factors) = formula.factors() {
        let signed = |(operator, factor)| {
            if operator == Operator::Divide { -power_of_sums(factor) } else { power_of_sums(factor) }
        };
        return factors.into_iter().map(signed).sum();
    }
    match formula {
        Expr::Call(Function::Sum, _) => 1,
        Expr::If { then, .. } => power_of_sums(then),
        _ => formula.operands().into_iter().map(power_of_sums).find(|power| *power != 0).unwrap_or(0),
    }
}

fn grows_with(formula: &Expr<Leaf>, is_it: &dyn Fn(&Leaf) -> bool) -> bool {
    let reads_it = |operand: &Expr<Leaf>| operand.leaves().into_iter().any(is_it);
    let operands = match formula {
        _ if !reads_it(formula) => return true,
        Expr::Leaf(_) => return true,
        Expr::Inlined(inner) => return grows_with(inner, is_it),
        _ if formula.is_sum() => Some(formula.terms()),
        _ => formula.factors(),
    };
    operands.is_some_and(|operands| {
        operands.into_iter().all(|(operator, operand)| match operator {
            Operator::Add | Operator::Multiply => grows_with(operand, is_it),
            _ => !reads_it(operand),
        })
    })
}
