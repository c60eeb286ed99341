//! A list of numbers that needs no allocation if it is borrowed or has one number, as most in a formula do.

use std::ops::Deref;

/// A series holds the numbers of [`super::Numbers`].
#[derive(Clone, Debug)]
pub enum Series<'a> {
    One(f64),
    Borrowed(&'a [f64]),
    Owned(Vec<f64>),
}

impl Deref for Series<'_> {
    type Target = [f64];

    #[inline]
    fn deref(&self) -> &[f64] {
        match self {
            Self::One(number) => std::slice::from_ref(number),
            Self::Borrowed(numbers) => numbers,
            Self::Owned(numbers) => numbers,
        }
    }
}

impl PartialEq for Series<'_> {
    fn eq(&self, other: &Self) -> bool {
        **self == **other
    }
}

impl<'a> From<&'a [f64]> for Series<'a> {
    fn from(numbers: &'a [f64]) -> Self {
        Self::Borrowed(numbers)
    }
}

impl From<Vec<f64>> for Series<'_> {
    fn from(numbers: Vec<f64>) -> Self {
        Self::Owned(numbers)
    }
}

impl FromIterator<f64> for Series<'_> {
    #[inline]
    fn from_iter<I: IntoIterator<Item = f64>>(numbers: I) -> Self {
        let mut numbers = numbers.into_iter();
        if numbers.size_hint() == (1, Some(1))
            && let Some(only) = numbers.next()
        {
            return Self::One(only);
        }
        Self::Owned(numbers.collect())
    }
}
