//! What a rule's formula means. It reads no counter, but the values of metrics, each of which came from its own pass.

use std::cell::Cell;

use super::{Cause, Flag, Value};
use crate::catalog::Fact;
use crate::expr::{self, Expr, Numbers, Operator, Symbol};
use crate::metrics::BUSIEST_LOAD;

/// This number stands for the most that a lower bound might really be.
const VERY_LARGE: f64 = 1e100;
/// Caches and dual issue can take a share a little past 100%. Beyond this, a counter or a fact must be wrong.
const HIGHEST_CREDIBLE_SHARE: f64 = 125.0;

/// A rule's formula, bound to some metrics.
#[derive(Clone, Debug)]
pub(super) struct Statement {
    formula: Expr<Term>,
    pub reads_busiest_load: bool,
}

#[derive(Clone, Debug, PartialEq)]
enum Term {
    /// A position among the metrics that it was bound to; `None` for one that this GPU lacks.
    Metric(Option<usize>),
    Fact(Fact),
    Seconds,
    BusiestLoad,
}

/// An estimate is the number that a formula gives, with what is known of its accuracy.
#[derive(Clone, Copy, Debug)]
pub(super) struct Estimate {
    pub number: f64,
    /// How far the errors of its metrics could move it.
    pub error: f64,
    pub is_lower_bound: bool,
}

/// Says which of the numbers that a metric may really have is put in for it.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Assumption {
    AsMeasured,
    /// A lower bound is taken as very large, and an upper bound as zero.
    FarEndOfBounds,
    PlusError,
}

/// In this order, `and` gives the least of its operands, and `or` the most.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Truth {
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
    pub(super) fn bind(formula: &Expr, position_of: &dyn Fn(&str) -> Option<usize>) -> Self {
        let formula = bound(formula, position_of);
        Self { reads_busiest_load: formula.leaves().contains(&&Term::BusiestLoad), formula }
    }

    /// The positions of the metrics that it reads, with repeats.
    pub(super) fn metrics(&self) -> impl Iterator<Item = usize> {
        self.formula.leaves().into_iter().filter_map(|term| match term {
            Term::Metric(position) => *position,
            _ => None,
        })
    }

    pub(super) fn truth(&self, known: &dyn Known, busiest_load: &Value) -> Truth {
        truth(&self.formula, known, busiest_load)
    }

    /// Works the formula out, or says whether more counters would give it a number. An upper bound gives none.
    pub(super) fn estimate(&self, known: &dyn Known, busiest_load: &Value) -> Result<Estimate, Truth> {
        let evaluation = Evaluation::new(known, busiest_load);
        let number = evaluation.number(&self.formula, Assumption::AsMeasured);
        if !number.is_finite() || evaluation.has_upper_bound.get() {
            return Err(evaluation.truth_without_a_number());
        }
        let mut error = 0.0;
        if evaluation.has_error.get() {
            error = (evaluation.number(&self.formula, Assumption::PlusError) - number).abs();
        }
        Ok(Estimate { number, error, is_lower_bound: evaluation.has_lower_bound.get() })
    }
}

fn bound(node: &Expr, position_of: &dyn Fn(&str) -> Option<usize>) -> Expr<Term> {
    match node {
        Expr::Leaf(Symbol::Name(name)) => Expr::Leaf(Term::Metric(position_of(name))),
        Expr::Leaf(Symbol::Variable(name)) if name == "seconds" => Expr::Leaf(Term::Seconds),
        Expr::Leaf(Symbol::Variable(name)) if name == BUSIEST_LOAD => Expr::Leaf(Term::BusiestLoad),
        Expr::Leaf(Symbol::Variable(name)) => Expr::Leaf(Term::Fact(Fact::named(name))),
        _ => {
            let Ok(node) = node.with_operands(|operand| Ok::<_, std::convert::Infallible>(bound(operand, position_of)));
            node
        }
    }
}

/// `a and b` is false if either is, whether or not the other was counted; and likewise for `or`.
fn truth(node: &Expr<Term>, known: &dyn Known, busiest_load: &Value) -> Truth {
    let (first, rest) = match node {
        Expr::Chain(first, rest) if matches!(rest[..], [(Operator::And | Operator::Or, _), ..]) => (first, rest),
        _ => return Evaluation::new(known, busiest_load).truth(node),
    };
    let mut so_far = truth(first, known, busiest_load);
    for (operator, operand) in rest {
        so_far = match (operator, so_far) {
            (Operator::And, Truth::No) | (Operator::Or, Truth::Yes) => so_far,
            (Operator::And, _) => so_far.min(truth(operand, known, busiest_load)),
            _ => so_far.max(truth(operand, known, busiest_load)),
        };
    }
    so_far
}

/// One formula being worked out, with what its terms have shown.
struct Evaluation<'a> {
    known: &'a dyn Known,
    busiest_load: &'a Value,
    lacks_counters: Cell<bool>,
    /// A term has no value, and another pass would give it none.
    is_unmeasurable: Cell<bool>,
    has_lower_bound: Cell<bool>,
    has_upper_bound: Cell<bool>,
    has_error: Cell<bool>,
}

impl<'a> Evaluation<'a> {
    fn new(known: &'a dyn Known, busiest_load: &'a Value) -> Self {
        let (lacks_counters, is_unmeasurable, has_lower_bound, has_upper_bound, has_error) = Default::default();
        Self { known, busiest_load, lacks_counters, is_unmeasurable, has_lower_bound, has_upper_bound, has_error }
    }

    fn truth(&self, node: &Expr<Term>) -> Truth {
        let number = self.number(node, Assumption::AsMeasured);
        if number.is_nan() {
            return self.truth_without_a_number();
        }
        let has_bound = self.has_lower_bound.get() || self.has_upper_bound.get();
        if has_bound && (self.number(node, Assumption::FarEndOfBounds) == 0.0) != (number == 0.0) {
            return if self.has_upper_bound.get() { Truth::No } else { Truth::Open };
        }
        if number == 0.0 { Truth::No } else { Truth::Yes }
    }

    fn truth_without_a_number(&self) -> Truth {
        if self.lacks_counters.get() && !self.is_unmeasurable.get() { Truth::Open } else { Truth::No }
    }

    /// Returns NaN if there is no number.
    fn number(&self, node: &Expr<Term>, assumption: Assumption) -> f64 {
        let term = |term: &Term| {
            let number = match term {
                Term::Metric(Some(position)) => self.metric(self.known.metric(*position), assumption),
                Term::Metric(None) => None,
                Term::Fact(fact) => self.known.fact(fact),
                Term::Seconds => self.known.seconds(),
                Term::BusiestLoad => self.metric(self.busiest_load, assumption),
            };
            self.is_unmeasurable.set(self.is_unmeasurable.get() || number.is_none());
            Numbers::one(number.unwrap_or(f64::NAN))
        };
        expr::evaluate(node, &term).mean()
    }

    /// Returns NaN if counters are missing, and `None` for a value that is absent or wrong for any other reason.
    fn metric(&self, value: &Value, assumption: Assumption) -> Option<f64> {
        let has = |flag| value.flags.contains(&flag);
        let number = match &value.number {
            Err(gap) if matches!(gap.cause, Cause::NotCollected | Cause::RunsDiffer) => {
                self.lacks_counters.set(true);
                return Some(f64::NAN);
            }
            Err(_) => return None,
            Ok(_) if has(Flag::KnownDefect) || has(Flag::SuspectZero) => return None,
            Ok(number) if has(Flag::OutOfRange) && !(0.0..=HIGHEST_CREDIBLE_SHARE).contains(number) => return None,
            Ok(number) => *number,
        };
        self.has_lower_bound.update(|so_far| so_far || has(Flag::LowerBound));
        self.has_upper_bound.update(|so_far| so_far || has(Flag::UpperBound));
        self.has_error.update(|so_far| so_far || value.error.is_some());
        Some(match assumption {
            Assumption::FarEndOfBounds if has(Flag::UpperBound) => 0.0,
            Assumption::FarEndOfBounds if has(Flag::LowerBound) => VERY_LARGE,
            Assumption::PlusError => number + value.error.unwrap_or(0.0),
            _ => number,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::measure::Gap;

    const NAMES: [&str; 6] = ["five", "uncounted", "undefined", "at_least_five", "at_most_five", "defective"];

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
        let values = Values([
            five(&[]),
            uncounted,
            undefined,
            five(&[Flag::LowerBound]),
            five(&[Flag::UpperBound]),
            five(&[Flag::KnownDefect]),
        ]);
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
            ("at_most_five < 9", Truth::Yes),
            ("at_most_five > 1", Truth::No),
        ] {
            let position_of = |name: &str| NAMES.iter().position(|known| *known == name);
            let statement = Statement::bind(&expr::parse(formula).unwrap(), &position_of);
            assert_eq!(statement.truth(&values, &five(&[])), expected, "{formula}");
        }
    }
}
