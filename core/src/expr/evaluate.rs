//! The value of a formula. NaN stands for a missing value: division by zero gives it, arithmetic passes it on,
//! and functions over dispatches skip it.

use super::numbers::{Numbers, Operand, reduce};
use super::{Expr, Function, Operator, Reduction, quantile};

/// `leaf` gives the value of each leaf.
pub(crate) fn evaluate<'a, Leaf>(formula: &Expr<Leaf>, leaf: &impl Fn(&Leaf) -> Numbers<'a>) -> Numbers<'a> {
    evaluate_weighted(formula, leaf, &[])
}

/// For dispatches that each stand for several, as `weights` says. With no weights, each stands for itself.
pub(crate) fn evaluate_weighted<'a, Leaf, N: Operand<'a>>(
    formula: &Expr<Leaf>,
    leaf: &impl Fn(&Leaf) -> N,
    weights: &[f64],
) -> N {
    // Most operands are numbers and leaves, which are not worth a call.
    let value = |operand: &Expr<Leaf>| match operand {
        Expr::Number(number) => N::one(*number),
        Expr::Leaf(found) => leaf(found),
        _ => evaluate_weighted(operand, leaf, weights),
    };
    match formula {
        Expr::Number(number) => N::one(*number),
        Expr::Missing | Expr::Text(_) => N::one(f64::NAN),
        Expr::Leaf(found) => leaf(found),
        Expr::Inlined(operand) => value(operand),
        Expr::Negate(operand) => value(operand).map(|number| -number),
        Expr::Chain(first, rest) => rest.iter().fold(value(first), |left, (operator, right)| match (operator, right) {
            // Comparing with the word None asks whether there is a value.
            (Operator::Equal, Expr::Missing) => left.map(|number| f64::from(number.is_nan())),
            (Operator::NotEqual, Expr::Missing) => left.map(|number| f64::from(!number.is_nan())),
            _ => apply(*operator, left, value(right)),
        }),
        Expr::If { then, condition, otherwise } => {
            let condition = value(condition);
            let only_if = |branch: &Expr<Leaf>, chosen: fn(f64) -> bool| {
                value(branch).zip(condition.clone(), move |number, test| if chosen(test) { number } else { f64::NAN })
            };
            // A missing condition chooses neither branch.
            let (then, otherwise) = (only_if(then, |test| test.abs() > 0.0), only_if(otherwise, |test| test == 0.0));
            then.zip(otherwise, |then, otherwise| if then.is_nan() { otherwise } else { then })
        }
        Expr::Call(function, arguments) => call(*function, arguments.iter().map(value), weights),
        Expr::Reduce { operand, reduction, dimensions } if dimensions.is_empty() => {
            N::one(reduce(value(operand).as_slice(), *reduction))
        }
        Expr::Reduce { operand, reduction, dimensions } => {
            let is_listed = |name: &str| dimensions.iter().any(|listed| listed == name);
            N::of(value(operand).into_numbers().collapse(is_listed, |_, _| true, *reduction))
        }
        Expr::Select { operand, positions } => {
            let listed =
                |name: &str| positions.iter().find(|(listed, _)| listed == name).map(|(_, positions)| positions);
            let wanted = |name: &str, position| listed(name).is_none_or(|positions| positions.contains(&position));
            N::of(value(operand).into_numbers().collapse(|name| listed(name).is_some(), wanted, Reduction::Sum))
        }
    }
}

fn apply<'a, N: Operand<'a>>(operator: Operator, left: N, right: N) -> N {
    fn test<'a, N: Operand<'a>>(left: N, right: N, holds: impl Fn(f64, f64) -> bool) -> N {
        left.zip(right, unless_missing(|a, b| f64::from(u8::from(holds(a, b)))))
    }
    match operator {
        Operator::Add => left.zip(right, |a, b| a + b),
        Operator::Subtract => left.zip(right, |a, b| a - b),
        Operator::Multiply => left.zip(right, |a, b| a * b),
        Operator::Divide => left.zip(right, |a, b| if b == 0.0 { f64::NAN } else { a / b }),
        // As in Python, the result has the sign of the divisor.
        Operator::Remainder => left.zip(right, |a, b| a - b * (a / b).floor()),
        Operator::Equal => test(left, right, |a, b| a == b),
        Operator::NotEqual => test(left, right, |a, b| a != b),
        Operator::Less => test(left, right, |a, b| a < b),
        Operator::LessOrEqual => test(left, right, |a, b| a <= b),
        Operator::Greater => test(left, right, |a, b| a > b),
        Operator::GreaterOrEqual => test(left, right, |a, b| a >= b),
        Operator::And => test(left, right, |a, b| a != 0.0 && b != 0.0),
        Operator::Or => test(left, right, |a, b| a != 0.0 || b != 0.0),
    }
}

fn unless_missing(function: impl Fn(f64, f64) -> f64) -> impl Fn(f64, f64) -> f64 {
    move |a, b| if a.is_nan() || b.is_nan() { f64::NAN } else { function(a, b) }
}

fn call<'a, N: Operand<'a>>(function: Function, mut arguments: impl Iterator<Item = N>, weights: &[f64]) -> N {
    let first = arguments.next().unwrap_or(N::one(f64::NAN));
    let second = arguments.next();
    if let Some(weighted) = first.weighted(weights) {
        match (function, &second) {
            (Function::Avg, _) => return N::one(weighted.mean()),
            (Function::Sum, _) => return N::one(weighted.sum()),
            (Function::Std, _) => return N::one(weighted.deviation()),
            (Function::Median, _) => return N::one(weighted.quantile(0.5)),
            (Function::Quantile, Some(share)) => return N::one(weighted.quantile(share.average())),
            _ => {}
        }
    }
    match (function, second) {
        (Function::Avg, _) => N::one(first.average()),
        (Function::Sum, _) => N::one(first.present().reduce(|a, b| a + b).unwrap_or(f64::NAN)),
        (Function::Median, _) => N::one(quantile(first.present(), 0.5).unwrap_or(f64::NAN)),
        (Function::Quantile, Some(share)) => N::one(quantile(first.present(), share.average()).unwrap_or(f64::NAN)),
        (Function::Std, _) => {
            let (centre, count) = (first.average(), first.present().count());
            let squares: f64 = first.present().map(|number| (number - centre).powi(2)).sum();
            N::one(if count < 2 { f64::NAN } else { (squares / (count - 1) as f64).sqrt() })
        }
        (Function::Min, None) => N::one(first.present().fold(f64::NAN, f64::min)),
        (Function::Max, None) => N::one(first.present().fold(f64::NAN, f64::max)),
        (Function::Min, Some(second)) => {
            std::iter::once(second).chain(arguments).fold(first, |a, b| a.zip(b, unless_missing(f64::min)))
        }
        (Function::Max, Some(second)) => {
            std::iter::once(second).chain(arguments).fold(first, |a, b| a.zip(b, unless_missing(f64::max)))
        }
        (Function::Round, digits) => first.zip(digits.unwrap_or(N::one(0.0)), |number, digits| {
            let scale = 10_f64.powf(digits);
            (number * scale).round_ties_even() / scale
        }),
        (Function::ToInt, _) => first.map(f64::trunc),
        (Function::Mod, Some(divisor)) => apply(Operator::Remainder, first, divisor),
        (Function::NoiseClamp, _) => first.map(|number| if number < 0.0 { 0.0 } else { number }),
        (Function::Concat | Function::Quantile | Function::Mod, _) => N::one(f64::NAN),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::expr::{Dimension, Symbol, parse};

    /// `X` is 1 to 6 over two XCCs of three instances, and `D` is a column of dispatches with a zero.
    fn numbers(formula: &str) -> Vec<Option<f64>> {
        let shape =
            [("DIMENSION_XCC", 2), ("DIMENSION_INSTANCE", 3)].map(|(name, size)| Dimension { name: name.into(), size });
        let leaf = |node: &Symbol| match node {
            Symbol::Name(name) if name == "X" => {
                Numbers { numbers: vec![1.0, 2.0, 3.0, 4.0, 5.0, 6.0].into(), shape: shape[..].into() }
            }
            Symbol::Name(name) if name == "D" => Numbers::column(&[4.0, 0.0, 1.0, 2.0]),
            _ => Numbers::MISSING,
        };
        evaluate(&parse(formula).unwrap(), &leaf)
            .numbers
            .iter()
            .map(|number| Some(*number).filter(|number| !number.is_nan()))
            .collect()
    }

    #[test]
    fn dimensions_reduce_and_select_as_written() {
        assert_eq!(numbers("reduce(X, sum, [DIMENSION_INSTANCE])"), [6.0, 15.0].map(Some));
        assert_eq!(numbers("reduce(X, avr, [DIMENSION_XCC])"), [2.5, 3.5, 4.5].map(Some));
        assert_eq!(numbers("select(X, [DIMENSION_XCC=[1], DIMENSION_INSTANCE=[0]])"), [Some(4.0)]);
        assert_eq!(numbers("reduce(100 - X, min) + 0.5"), [Some(94.5)]);
    }

    #[test]
    fn a_float_gives_what_a_column_of_one_does() {
        let formulas =
            ["AVG(X / 2) + STD(X)", "MEDIAN(X) * MIN(X, 1)", "SUM(X if X > 1 else None)", "reduce(X, max) % 2"];
        for (formula, number) in
            formulas.iter().flat_map(|formula| [0.0, 3.0, f64::NAN].map(|number| (formula, number)))
        {
            for weights in [&[][..], &[4.0]] {
                let (formula, column) = (parse(formula).unwrap(), [number]);
                let of_column = evaluate_weighted(&formula, &|_| Numbers::column(&column), weights).numbers[0];
                let of_float: f64 = evaluate_weighted(&formula, &|_| number, weights);
                assert!(of_float == of_column || (of_float.is_nan() && of_column.is_nan()), "{formula:?} of {number}");
            }
        }
    }

    #[test]
    fn missing_is_never_zero() {
        assert_eq!(numbers("4 / D"), [Some(1.0), None, Some(4.0), Some(2.0)]);
        for formula in ["SUM(GONE)", "1 if GONE > 0 else 0", "MAX(GONE, 0)", "STD(1)", "reduce(GONE, sum)", "0 * GONE"]
        {
            assert_eq!(numbers(formula), [None], "{formula}");
        }
    }

    #[test]
    fn functions_over_dispatches_skip_what_is_missing() {
        for (formula, expected) in [
            ("AVG(12 / D)", 7.0),
            ("MEDIAN(D)", 1.5),
            ("QUANTILE(D, 0.75)", 2.5),
            ("MIN(4 / D)", 1.0),
            ("SUM(D if D != 4 else None)", 3.0),
            ("SUM(1 if 4 / D != None else 10) + SUM(4 / D == None)", 14.0),
            ("STD(D if D < 3 else None)", 1.0),
            ("SUM(NOISE_CLAMP(D - 2, D))", 2.0),
            ("SUM(MAX(D, 2)) + SUM(MIN(D, 1))", 13.0),
            ("ROUND(2.5, 0) + MOD(-1, 8) + TO_INT(1.9)", 10.0),
        ] {
            assert_eq!(numbers(formula), [Some(expected)], "{formula}");
        }
    }
}
