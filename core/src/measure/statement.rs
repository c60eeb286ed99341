//! What a rule's formula means. It reads no counter, but the values of metrics, each of which came from its own pass.

use std::cell::Cell;

use super::{Cause, Flag, Value};
use crate::catalog::Fact;
use crate::expr::{self, Expr, Numbers, Operator, Symbol};

/// This number stands for the most that a lower bound might really be.
const VERY_LARGE: f64 = 1e100;

/// A rule's formula, bound to some metrics.
#[derive(Clone, Debug)]
pub struct Statement(Expr<Term>);

#[derive(Clone, Debug, PartialEq)]
enum Term {
    /// A position among the metrics that it was bound to; `None` for one that this GPU lacks.
    Metric(Option<usize>),
    Fact(Fact),
    Seconds,
}

/// In this order, `and` gives the least of its operands, and `or` the most.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Truth {
    /// The statement is false, or no counter could show it to be true.
    No,
    /// The statement depends on counters that are missing.
    Open,
    Yes,
}

/// What is known about a kernel. Only what a statement needs is asked for.
pub trait Known {
    /// A count is that of one dispatch.
    fn metric(&self, position: usize) -> &Value;
    fn fact(&self, fact: &Fact) -> Option<f64>;
    /// The time of one dispatch.
    fn seconds(&self) -> Option<f64>;
}

impl Statement {
    pub fn bind(formula: &Expr, position_of: &dyn Fn(&str) -> Option<usize>) -> Self {
        Self(bound(formula, position_of))
    }

    /// The positions of the metrics that it reads, with repeats.
    pub fn metrics(&self) -> impl Iterator<Item = usize> {
        self.0.leaves().into_iter().filter_map(|term| match term {
            Term::Metric(position) => *position,
            _ => None,
        })
    }

    pub fn truth(&self, known: &dyn Known) -> Truth {
        truth(&self.0, known)
    }

    pub fn number(&self, known: &dyn Known) -> Option<f64> {
        Some(TruthEvaluation::new(known).number(&self.0, None)).filter(|number| number.is_finite())
    }
}

fn bound(node: &Expr, position_of: &dyn Fn(&str) -> Option<usize>) -> Expr<Term> {
    match node {
        Expr::Leaf(Symbol::Name(name)) => Expr::Leaf(Term::Metric(position_of(name))),
        Expr::Leaf(Symbol::Variable(name)) if name == "seconds" => Expr::Leaf(Term::Seconds),
        Expr::Leaf(Symbol::Variable(name)) => Expr::Leaf(Term::Fact(Fact::named(name))),
        _ => {
            let Ok(node) = node.with_operands(|operand| Ok::<_, std::convert::Infallible>(bound(operand, position_of)));
            node
        }
    }
}

/// `a and b` is false if either is, whether or not the other was counted; and likewise for `or`.
fn truth(node: &Expr<Term>, known: &dyn Known) -> Truth {
    let (first, rest) = match node {
        Expr::Chain(first, rest) if matches!(rest[..], [(Operator::And | Operator::Or, _), ..]) => (first, rest),
        _ => return TruthEvaluation::new(known).truth(node),
    };
    let mut so_far = truth(first, known);
    for (operator, operand) in rest {
        so_far = match (operator, so_far) {
            (Operator::And, Truth::No) | (Operator::Or, Truth::Yes) => so_far,
            (Operator::And, _) => so_far.min(truth(operand, known)),
            _ => so_far.max(truth(operand, known)),
        };
    }
    so_far
}

/// One formula being worked out, with what its terms have shown.
struct TruthEvaluation<'a> {
    known: &'a dyn Known,
    lacks_counters: Cell<bool>,
    /// A term has no value, and another pass would give it none.
    is_unmeasurable: Cell<bool>,
    has_lower_bound: Cell<bool>,
}

impl<'a> TruthEvaluation<'a> {
    fn new(known: &'a dyn Known) -> Self {
        Self { known, lacks_counters: false.into(), is_unmeasurable: false.into(), has_lower_bound: false.into() }
    }

    fn truth(&self, node: &Expr<Term>) -> Truth {
        let number = self.number(node, None);
        if number.is_nan() {
            return if self.lacks_counters.get() && !self.is_unmeasurable.get() { Truth::Open } else { Truth::No };
        }
        if self.has_lower_bound.get() && (self.number(node, Some(VERY_LARGE)) == 0.0) != (number == 0.0) {
            return Truth::Open;
        }
        if number == 0.0 { Truth::No } else { Truth::Yes }
    }

    /// NaN if there is none.
    fn number(&self, node: &Expr<Term>, for_lower_bounds: Option<f64>) -> f64 {
        let term = |term: &Term| {
            let number = match term {
                Term::Metric(Some(position)) => self.metric(self.known.metric(*position), for_lower_bounds),
                Term::Metric(None) => None,
                Term::Fact(fact) => self.known.fact(fact),
                Term::Seconds => self.known.seconds(),
            };
            self.is_unmeasurable.set(self.is_unmeasurable.get() || number.is_none());
            Numbers::one(number.unwrap_or(f64::NAN))
        };
        expr::evaluate(node, &term).mean()
    }

    /// Returns NaN if counters are missing, and `None` for any other reason.
    fn metric(&self, value: &Value, for_lower_bounds: Option<f64>) -> Option<f64> {
        match &value.number {
            Err(gap) if matches!(gap.cause, Cause::NotCollected | Cause::RunsDiffer) => {
                self.lacks_counters.set(true);
                Some(f64::NAN)
            }
            Err(_) => None,
            Ok(_) if value.flags.contains(&Flag::KnownDefect) => None,
            Ok(number) if value.flags.contains(&Flag::LowerBound) => {
                self.has_lower_bound.set(true);
                Some(for_lower_bounds.unwrap_or(*number))
            }
            Ok(number) => Some(*number),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::measure::Gap;

    const NAMES: [&str; 5] = ["five", "uncounted", "undefined", "at_least_five", "defective"];

    struct Values([Value; NAMES.len()]);

    impl Known for Values {
        fn metric(&self, position: usize) -> &Value {
            &self.0[position]
        }

        fn fact(&self, _: &Fact) -> Option<f64> {
            None
        }

        fn seconds(&self) -> Option<f64> {
            Some(2.0)
        }
    }

    #[test]
    fn a_question_is_open_only_if_counters_could_settle_it() {
        let five = |flags: &[Flag]| Value {
            number: Ok(5.0),
            flags: flags.iter().copied().collect(),
            coverage: 1.0,
            error: None,
        };
        let [uncounted, undefined] = [Cause::NotCollected, Cause::Undefined].map(|cause| Gap::from(cause).into());
        let values = Values([five(&[]), uncounted, undefined, five(&[Flag::LowerBound]), five(&[Flag::KnownDefect])]);
        for (formula, expected) in [
            ("five > $seconds", Truth::Yes),
            ("uncounted > 1 and five > 1", Truth::Open),
            ("uncounted > 1 and five > 9", Truth::No),
            ("uncounted > 1 or five > 1", Truth::Yes),
            ("five > 9 or (uncounted > 1 and five > 1)", Truth::Open),
            ("uncounted > undefined", Truth::No),
            ("uncounted > $max_sclk", Truth::No),
            ("of_another_gpu < 1", Truth::No),
            ("defective > 1", Truth::No),
            ("at_least_five > 1", Truth::Yes),
            ("at_least_five < 1", Truth::No),
            ("at_least_five < 9", Truth::Open),
        ] {
            let position_of = |name: &str| NAMES.iter().position(|known| *known == name);
            let statement = Statement::bind(&expr::parse(formula).unwrap(), &position_of);
            assert_eq!(statement.truth(&values), expected, "{formula}");
        }
    }
}
