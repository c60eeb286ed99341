//! Weights for pieces of each size, such that no bin holds more than one unit of weight.
//!
//! These are dual feasible functions, after Fekete and Schepers. Several scales are weighed at once.

pub(crate) const SCALES: usize = 16;

/// A weight on each scale.
pub(crate) type Weights = [u64; SCALES];

pub(crate) fn add(a: Weights, b: Weights) -> Weights {
    std::array::from_fn(|scale| a[scale] + b[scale])
}

/// Each list is indexed by size, up to the largest that fits.
pub(crate) struct Scales {
    pub plain: Vec<Weights>,
    /// For pieces that must share their bin with the hub.
    pub beside_hub: Vec<Weights>,
}

impl Scales {
    pub(crate) fn new(capacity: u32) -> Self {
        Self { plain: superadditive(capacity), beside_hub: Vec::new() }
    }

    /// A bin that has the hub has only `smaller` registers for the rest. Its pieces are weighed against that, and
    /// a piece that could go in either kind of bin gets the lesser weight.
    pub(crate) fn with_hub(capacity: u32, smaller: u32) -> Self {
        let [large, small] = [capacity, smaller].map(superadditive);
        let in_common_units = |weights: &[Weights], other: &[Weights]| -> Vec<Weights> {
            let units = other[other.len() - 1];
            weights.iter().map(|weights| std::array::from_fn(|scale| weights[scale] * units[scale])).collect()
        };
        let (mut plain, beside_hub) = (in_common_units(&large, &small), in_common_units(&small, &large));
        for (plain, beside_hub) in plain.iter_mut().zip(&beside_hub) {
            *plain = std::array::from_fn(|scale| plain[scale].min(beside_hub[scale]));
        }
        Self { plain, beside_hub }
    }

    /// The bins that `total` needs on the scale where it needs the most.
    pub(crate) fn bins_for(&self, total: Weights) -> u32 {
        let units = self.plain[self.plain.len() - 1];
        total.into_iter().zip(units).map(|(weight, unit)| weight.div_ceil(unit) as u32).max().unwrap_or(0)
    }
}

/// The weights of each size up to `capacity`, whose own weights are the units. Every scale is superadditive.
fn superadditive(capacity: u32) -> Vec<Weights> {
    let rounded = |size: u32, k: u32| match (k + 1) * size {
        scaled if scaled % capacity == 0 => size * k,
        scaled => scaled / capacity * capacity,
    };
    let without_small = |size: u32, smallest: u32| match smallest.min(capacity / 2) {
        smallest if size < smallest => 0,
        smallest if size > capacity - smallest => capacity,
        _ => size,
    };
    let weights = |size: u32| {
        let [halves, thirds, quarters, fifths] = [1, 2, 3, 4].map(|k| rounded(size, k));
        let [over_1, over_2, over_3] = [2, 3, 4].map(|smallest| without_small(size, smallest));
        let pure = [size, halves, thirds, quarters, fifths, over_1, over_2, over_3];
        let mixed = [
            size + halves,
            3 * size + halves,
            size + 3 * halves,
            2 * size + thirds,
            3 * size + quarters,
            size + over_1,
            size + over_2,
            2 * halves + thirds,
        ];
        std::array::from_fn(|scale| if scale < pure.len() { pure[scale] } else { mixed[scale - pure.len()] }.into())
    };
    (0..=capacity).map(weights).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_scale_is_superadditive_with_a_positive_unit() {
        for capacity in 1..=64 {
            let scales = superadditive(capacity as u32);
            assert!(scales[capacity].iter().all(|unit| *unit > 0), "{capacity}");
            for (a, b) in (0..=capacity).flat_map(|a| (0..=capacity - a).map(move |b| (a, b))) {
                let apart = add(scales[a], scales[b]);
                assert!(
                    apart.iter().zip(scales[a + b]).all(|(apart, joined)| *apart <= joined),
                    "{a}+{b} of {capacity}"
                );
            }
        }
    }
}
