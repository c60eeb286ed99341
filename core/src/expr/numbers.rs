//! The numbers that a formula works on. NaN stands for a missing one.

use std::borrow::Cow;

use super::weighted::Weighted;
use super::{Dimension, Reduction, Series};

/// An operand is what a node of a formula gives: any [`Numbers`], or a plain float, which is several times as fast.
pub(crate) trait Operand<'a>: Clone {
    fn one(number: f64) -> Self;
    /// A float takes the first of `numbers`, which should be the only one.
    fn of(numbers: Numbers<'a>) -> Self;
    fn into_numbers(self) -> Numbers<'a>;
    fn as_slice(&self) -> &[f64];
    /// Says whether the numbers are those of a counter's instances.
    fn has_shape(&self) -> bool;
    fn map(self, function: impl Fn(f64) -> f64) -> Self;
    /// Pairs by position; a single number pairs with all.
    fn zip(self, other: Self, function: impl Fn(f64, f64) -> f64) -> Self;

    fn present(&self) -> impl Iterator<Item = f64> {
        self.as_slice().iter().copied().filter(|number| !number.is_nan())
    }

    fn average(&self) -> f64 {
        let (sum, count) = self.present().fold((0.0, 0_usize), |(sum, count), number| (sum + number, count + 1));
        sum / count as f64
    }

    /// Pairs the numbers with `weights`, if those are for dispatches that each stand for several.
    #[inline]
    fn weighted(&self, weights: &[f64]) -> Option<Weighted> {
        if weights.is_empty() || self.has_shape() { None } else { Weighted::new(self.as_slice(), weights) }
    }

    fn weighted_mean(&self, weights: &[f64]) -> f64 {
        self.weighted(weights).map_or_else(|| self.average(), |weighted| weighted.mean())
    }
}

impl<'a> Operand<'a> for f64 {
    #[inline]
    fn one(number: f64) -> Self {
        number
    }

    #[inline]
    fn of(numbers: Numbers<'a>) -> Self {
        numbers.numbers.first().copied().unwrap_or(f64::NAN)
    }

    fn into_numbers(self) -> Numbers<'a> {
        Numbers::one(self)
    }

    #[inline]
    fn as_slice(&self) -> &[f64] {
        std::slice::from_ref(self)
    }

    #[inline]
    fn has_shape(&self) -> bool {
        false
    }

    fn map(self, function: impl Fn(f64) -> f64) -> Self {
        function(self)
    }

    fn zip(self, other: Self, function: impl Fn(f64, f64) -> f64) -> Self {
        function(self, other)
    }
}

impl<'a> Operand<'a> for Numbers<'a> {
    #[inline]
    fn one(number: f64) -> Self {
        Numbers::one(number)
    }

    #[inline]
    fn of(numbers: Self) -> Self {
        numbers
    }

    fn into_numbers(self) -> Self {
        self
    }

    #[inline]
    fn as_slice(&self) -> &[f64] {
        &self.numbers
    }

    #[inline]
    fn has_shape(&self) -> bool {
        !self.shape.is_empty()
    }

    fn map(self, function: impl Fn(f64) -> f64) -> Self {
        Numbers::map(self, function)
    }

    #[inline]
    fn zip(mut self, other: Self, function: impl Fn(f64, f64) -> f64) -> Self {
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
}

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
        self.average()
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

/// Over a counter's instances, one that is missing makes the whole missing.
pub(super) fn reduce(numbers: &[f64], reduction: Reduction) -> f64 {
    let sum: f64 = numbers.iter().sum();
    match reduction {
        _ if sum.is_nan() || numbers.is_empty() => f64::NAN,
        Reduction::Sum => sum,
        Reduction::Average => sum / numbers.len() as f64,
        Reduction::Min => numbers.iter().copied().fold(f64::INFINITY, f64::min),
        Reduction::Max => numbers.iter().copied().fold(f64::NEG_INFINITY, f64::max),
    }
}
