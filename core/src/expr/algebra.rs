//! A formula seen as a sum or a product, and how it grows with its leaves.

use super::{Expr, Function, Operator};

impl<Leaf> Expr<Leaf> {
    pub(crate) fn is_sum(&self) -> bool {
        matches!(self, Self::Chain(_, rest) if matches!(rest[..], [(Operator::Add | Operator::Subtract, _), ..]))
    }

    /// What a sum adds and subtracts, each with its sign. `(A - B) - C` has three terms, and `A - (B + C)` too, but a
    /// bracket that is added stays one: it is a difference of its own.
    pub(crate) fn terms(&self) -> Vec<(Operator, &Self)> {
        let (Self::Chain(first, rest), true) = (self, self.is_sum()) else {
            return match self {
                Self::Negate(operand) => vec![(Operator::Subtract, operand)],
                _ => vec![(Operator::Add, self)],
            };
        };
        let mut terms = first.terms();
        for (sign, term) in rest {
            let inner = term.terms();
            if *sign == Operator::Subtract && inner.iter().all(|(sign, _)| *sign == Operator::Add) {
                terms.extend(inner.into_iter().map(|(_, term)| (Operator::Subtract, term)));
            } else {
                terms.push((*sign, term));
            }
        }
        terms
    }

    /// What it multiplies and divides by; `None` if it does anything else.
    pub fn factors(&self) -> Option<Vec<(Operator, &Self)>> {
        let Self::Chain(first, rest) = self else { return None };
        let mut factors = vec![(Operator::Multiply, &**first)];
        for (operator, factor) in rest {
            if !matches!(operator, Operator::Multiply | Operator::Divide) {
                return None;
            }
            factors.push((*operator, factor));
        }
        Some(factors)
    }

    /// Measuring twice as long multiplies it by two to this power: 1 for a count, and 0 for a ratio or a rate. `None` if it
    /// does not grow evenly, as when it adds a number to a count.
    pub(crate) fn degree(&self, of_leaf: &impl Fn(&Leaf) -> Option<i32>) -> Option<i32> {
        // Zero and no value are the same at any scale.
        let common = |operands: Vec<&Self>| {
            let scaled = operands.into_iter().filter(|operand| !matches!(operand, Self::Missing | Self::Number(0.0)));
            let mut degrees = scaled.map(|operand| operand.degree(of_leaf));
            let first = degrees.next().unwrap_or(Some(0));
            if degrees.all(|degree| degree == first) { first } else { None }
        };
        if let Some(factors) = self.factors() {
            return factors.into_iter().try_fold(0_i32, |degree, (operator, factor)| match operator {
                Operator::Divide => degree.checked_sub(factor.degree(of_leaf)?),
                _ => degree.checked_add(factor.degree(of_leaf)?),
            });
        }
        match self {
            Self::Leaf(leaf) => of_leaf(leaf),
            Self::If { then, otherwise, .. } => common(vec![then, otherwise]),
            Self::Call(Function::Min | Function::Max, _) => common(self.operands()),
            Self::Call(_, arguments) => arguments.first()?.degree(of_leaf),
            Self::Chain(_, rest) if !self.is_sum() && rest.iter().all(|(sign, _)| *sign != Operator::Remainder) => {
                common(self.operands()).map(|_| 0)
            }
            _ => common(self.operands()),
        }
    }
}
