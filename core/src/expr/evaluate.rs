//! The value of a formula. NaN stands for a missing value: division by zero gives it, arithmetic passes it on,
//! and functions over dispatches skip it.

use std::borrow::Cow;

use super::weighted::Weighted;
use super::{Dimension, Expr, Function, Operator, Reduction, Series, quantile};

/// Holds one number, or one per dispatch, or one per instance of a counter.
#[derive(Clone, Debug, PartialEq)]
pub struct Numbers<'a> {
    pub numbers: Series<'a>,
    /// Of a counter's instances, outermost first; empty otherwise.
    pub shape: Cow<'a, [Dimension]>,
}

impl<'a> Numbers<'a> {
    pub const MISSING: Self = Self::one(f64::NAN);

    /// Holds a single number, which has no dimensions.
    #[inline]
    pub const fn one(number: f64) -> Self {
        Self { numbers: Series::One(number), shape: Cow::Borrowed(&[]) }
    }

    #[inline]
    pub const fn column(numbers: &'a [f64]) -> Self {
        Self { numbers: Series::Borrowed(numbers), shape: Cow::Borrowed(&[]) }
    }

    /// Returns the mean of the numbers that are not missing.
    pub fn mean(&self) -> f64 {
        let (sum, count) = self.present().fold((0.0, 0_usize), |(sum, count), number| (sum + number, count + 1));
        sum / count as f64
    }

    /// The same, for dispatches that each stand for several.
    pub(crate) fn weighted_mean(&self, weights: &[f64]) -> f64 {
        Weighted::new(self, weights).map_or_else(|| self.mean(), |weighted| weighted.mean())
    }

    /// Applies `function` to each number: in place if they are owned, and otherwise without copying them first.
    #[inline]
    pub fn map(mut self, function: impl Fn(f64) -> f64) -> Self {
        match &mut self.numbers {
            Series::One(number) => *number = function(*number),
            Series::Owned(numbers) => numbers.iter_mut().for_each(|number| *number = function(*number)),
            Series::Borrowed(numbers) => self.numbers = numbers.iter().map(|number| function(*number)).collect(),
        }
        self
    }

    /// Pairs by position; a single number pairs with all.
    #[inline]
    pub(crate) fn zip(mut self, other: Self, function: impl Fn(f64, f64) -> f64) -> Self {
        match (&*self.numbers, &*other.numbers) {
            (_, &[right]) => return self.map(|left| function(left, right)),
            (&[left], _) => return other.map(|right| function(left, right)),
            (left, right) if left.len() != right.len() => return Self::MISSING,
            _ => {}
        }
        let right = other.numbers.iter();
        match &mut self.numbers {
            Series::Owned(left) => left.iter_mut().zip(right).for_each(|(left, right)| *left = function(*left, *right)),
            left => *left = left.iter().zip(right).map(|(a, b)| function(*a, *b)).collect(),
        }
        self
    }

    pub(crate) fn has_negative(&self) -> bool {
        self.numbers.iter().any(|number| *number < 0.0)
    }

    fn present(&self) -> impl Iterator<Item = f64> {
        self.numbers.iter().copied().filter(|number| !number.is_nan())
    }

    /// Returns the position of number `index` along each dimension.
    pub fn position(&self, index: usize) -> Vec<u32> {
        let mut rest = index as u32;
        let inner_first = self.shape.iter().rev().map(|dimension| {
            let position = rest % dimension.size.max(1);
            rest /= dimension.size.max(1);
            position
        });
        let mut position: Vec<u32> = inner_first.collect();
        position.reverse();
        position
    }

    /// Folds away the dimensions that `dropped` accepts, using the numbers at the positions that `wanted` accepts.
    pub fn collapse(
        &self,
        dropped: impl Fn(&str) -> bool,
        wanted: impl Fn(&str, u32) -> bool,
        reduction: Reduction,
    ) -> Numbers<'static> {
        // Going inwards, each wanted position gets its place among the numbers and the group that it falls in.
        let (mut places, mut shape) = (vec![(0, 0)], Vec::new());
        for dimension in self.shape.iter() {
            let (size, is_dropped) = (dimension.size as usize, dropped(&dimension.name));
            let positions: Vec<usize> = (0..size).filter(|at| wanted(&dimension.name, *at as u32)).collect();
            let inwards = |(index, group): (usize, usize)| {
                positions.iter().map(move |at| (index * size + at, if is_dropped { group } else { group * size + at }))
            };
            places = places.into_iter().flat_map(inwards).collect();
            if !is_dropped {
                shape.push(dimension.clone());
            }
        }
        let mut groups = vec![Vec::new(); shape.iter().map(|dimension| dimension.size as usize).product()];
        for (index, group) in places {
            groups[group].push(self.numbers.get(index).copied().unwrap_or(f64::NAN));
        }
        Numbers { numbers: groups.iter().map(|group| reduce(group, reduction)).collect(), shape: shape.into() }
    }
}

/// `leaf` gives the value of each leaf.
pub(crate) fn evaluate<'a, Leaf>(formula: &Expr<Leaf>, leaf: &impl Fn(&Leaf) -> Numbers<'a>) -> Numbers<'a> {
    evaluate_weighted(formula, leaf, &[])
}

/// For dispatches that each stand for several, as `weights` says. With no weights, each stands for itself.
pub(crate) fn evaluate_weighted<'a, Leaf>(
    formula: &Expr<Leaf>,
    leaf: &impl Fn(&Leaf) -> Numbers<'a>,
    weights: &[f64],
) -> Numbers<'a> {
    // Most operands are numbers and leaves, which are not worth a call.
    let value = |operand: &Expr<Leaf>| match operand {
        Expr::Number(number) => Numbers::one(*number),
        Expr::Leaf(found) => leaf(found),
        _ => evaluate_weighted(operand, leaf, weights),
    };
    match formula {
        Expr::Number(number) => Numbers::one(*number),
        Expr::Missing | Expr::Text(_) => Numbers::MISSING,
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
            Numbers::one(reduce(&value(operand).numbers, *reduction))
        }
        Expr::Reduce { operand, reduction, dimensions } => {
            value(operand).collapse(|name| dimensions.iter().any(|listed| listed == name), |_, _| true, *reduction)
        }
        Expr::Select { operand, positions } => {
            let listed =
                |name: &str| positions.iter().find(|(listed, _)| listed == name).map(|(_, positions)| positions);
            let wanted = |name: &str, position| listed(name).is_none_or(|positions| positions.contains(&position));
            value(operand).collapse(|name| listed(name).is_some(), wanted, Reduction::Sum)
        }
    }
}

/// Over a counter's instances, one that is missing makes the whole missing.
fn reduce(numbers: &[f64], reduction: Reduction) -> f64 {
    let sum: f64 = numbers.iter().sum();
    match reduction {
        _ if sum.is_nan() || numbers.is_empty() => f64::NAN,
        Reduction::Sum => sum,
        Reduction::Average => sum / numbers.len() as f64,
        Reduction::Min => numbers.iter().copied().fold(f64::INFINITY, f64::min),
        Reduction::Max => numbers.iter().copied().fold(f64::NEG_INFINITY, f64::max),
    }
}

fn apply<'a>(operator: Operator, left: Numbers<'a>, right: Numbers<'a>) -> Numbers<'a> {
    fn test<'a>(left: Numbers<'a>, right: Numbers<'a>, holds: impl Fn(f64, f64) -> bool) -> Numbers<'a> {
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

fn call<'a>(function: Function, mut arguments: impl Iterator<Item = Numbers<'a>>, weights: &[f64]) -> Numbers<'a> {
    let first = arguments.next().unwrap_or(Numbers::MISSING);
    let second = arguments.next();
    if let Some(weighted) = Weighted::new(&first, weights) {
        match (function, &second) {
            (Function::Avg, _) => return Numbers::one(weighted.mean()),
            (Function::Sum, _) => return Numbers::one(weighted.sum()),
            (Function::Std, _) => return Numbers::one(weighted.deviation()),
            (Function::Median, _) => return Numbers::one(weighted.quantile(0.5)),
            (Function::Quantile, Some(share)) => return Numbers::one(weighted.quantile(share.mean())),
            _ => {}
        }
    }
    match (function, second) {
        (Function::Avg, _) => Numbers::one(first.mean()),
        (Function::Sum, _) => Numbers::one(first.present().reduce(|a, b| a + b).unwrap_or(f64::NAN)),
        (Function::Median, _) => Numbers::one(quantile(first.present(), 0.5).unwrap_or(f64::NAN)),
        (Function::Quantile, Some(share)) => Numbers::one(quantile(first.present(), share.mean()).unwrap_or(f64::NAN)),
        (Function::Std, _) => {
            let (centre, count) = (first.mean(), first.present().count());
            let squares: f64 = first.present().map(|number| (number - centre).powi(2)).sum();
            Numbers::one(if count < 2 { f64::NAN } else { (squares / (count - 1) as f64).sqrt() })
        }
        (Function::Min, None) => Numbers::one(first.present().fold(f64::NAN, f64::min)),
        (Function::Max, None) => Numbers::one(first.present().fold(f64::NAN, f64::max)),
        (Function::Min, Some(second)) => {
            std::iter::once(second).chain(arguments).fold(first, |a, b| a.zip(b, unless_missing(f64::min)))
        }
        (Function::Max, Some(second)) => {
            std::iter::once(second).chain(arguments).fold(first, |a, b| a.zip(b, unless_missing(f64::max)))
        }
        (Function::Round, digits) => first.zip(digits.unwrap_or(Numbers::one(0.0)), |number, digits| {
            let scale = 10_f64.powf(digits);
            (number * scale).round_ties_even() / scale
        }),
        (Function::ToInt, _) => first.map(f64::trunc),
        (Function::Mod, Some(divisor)) => apply(Operator::Remainder, first, divisor),
        (Function::NoiseClamp, _) => first.map(|number| if number < 0.0 { 0.0 } else { number }),
        (Function::Concat | Function::Quantile | Function::Mod, _) => Numbers::MISSING,
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::expr::{Symbol, parse};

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
