//! Functions over dispatches of which each stands for several.

use super::weighted_quantile;

struct Item {
    number: f64,
    weight: f64,
}

/// The numbers that are not missing. There is at least one.
pub(crate) struct Weighted(Vec<Item>);

impl Weighted {
    /// `None` unless there is a weight for each of the numbers, and one of them is present.
    pub(super) fn new(numbers: &[f64], weights: &[f64]) -> Option<Self> {
        if numbers.len() != weights.len() {
            return None;
        }
        let items = numbers.iter().zip(weights).map(|(&number, &weight)| Item { number, weight });
        let items: Vec<Item> = items.filter(|item| !item.number.is_nan()).collect();
        if items.is_empty() { None } else { Some(Self(items)) }
    }

    fn weight(&self) -> f64 {
        self.0.iter().map(|item| item.weight).sum()
    }

    pub(super) fn sum(&self) -> f64 {
        self.0.iter().map(|item| item.number * item.weight).sum()
    }

    pub(super) fn mean(&self) -> f64 {
        self.sum() / self.weight()
    }

    pub(super) fn deviation(&self) -> f64 {
        let (centre, count) = (self.mean(), self.0.len() as f64);
        let squares: f64 = self.0.iter().map(|item| (item.number - centre).powi(2) * item.weight).sum();
        if count < 2.0 { f64::NAN } else { (squares / self.weight() * count / (count - 1.0)).sqrt() }
    }

    pub(super) fn quantile(&self, share: f64) -> f64 {
        weighted_quantile(self.0.iter().map(|item| (item.number, item.weight)), share).unwrap_or(f64::NAN)
    }
}
