//! Quantiles, of plain numbers and of numbers that have weights. Both skip NaN, which stands for a missing number.

/// Returns the number below which this `share` of `numbers` lies, interpolated between the two nearest. The answer is
/// `None` if there are no numbers, or if the share is not from 0 to 1.
pub fn quantile(numbers: impl IntoIterator<Item = f64>, share: f64) -> Option<f64> {
    let mut present = numbers.into_iter().filter(|number| !number.is_nan());
    let first = present.next().filter(|_| (0.0..=1.0).contains(&share))?;
    let mut numbers: Vec<f64> = present.collect();
    if numbers.is_empty() {
        return Some(first);
    }
    numbers.push(first);
    let rank = share * (numbers.len() - 1) as f64;
    let (_, &mut below, above) = numbers.select_nth_unstable_by(rank as usize, f64::total_cmp);
    Some(below + rank.fract() * (above.iter().copied().reduce(f64::min).unwrap_or(below) - below))
}

/// Takes pairs of a number and its weight. Returns the least number that, with those below it, has this `share` of the
/// weight.
pub fn weighted_quantile(pairs: impl IntoIterator<Item = (f64, f64)>, share: f64) -> Option<f64> {
    let mut pairs: Vec<(f64, f64)> = pairs.into_iter().filter(|(number, _)| !number.is_nan()).collect();
    pairs.sort_by(|(one, _), (other, _)| one.total_cmp(other));
    let (wanted, mut so_far) = (share * pairs.iter().map(|(_, weight)| weight).sum::<f64>(), 0.0);
    for (number, weight) in pairs {
        so_far += weight;
        if so_far >= wanted && share >= 0.0 {
            return Some(number);
        }
    }
    None
}
