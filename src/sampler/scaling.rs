//! From what a group's windows counted to the whole interval: the factor, and the error that it leaves.

use rocpmc_core::measure::{RatioEstimator, Sizes, Slope, Variance};

use super::activity::{Activity, IDLE_SHARE};
use super::group_sums::GroupSums;
use super::recipe::Recipe;

/// A pass that saw this many times less work than the others may have seen another kind of it.
const UNTYPICAL: f64 = 2.0;
/// The smallest relative error, since the ends of a window are never known exactly.
const LEAST_ERROR: f64 = 0.001;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Basis {
    Work,
    Time,
}

/// The work of one sample, in seconds at the top clock, and whether the passes of a value saw any of it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Work {
    /// No work is known.
    Idle,
    Seen(f64),
    Missed(f64),
}

/// One group in one interval.
#[derive(Clone, Copy)]
pub struct Scaling<'a> {
    pub sums: &'a GroupSums,
    pub activity: &'a Activity,
}

impl Scaling<'_> {
    /// `register` is a position in the group.
    pub fn basis(&self, register: usize) -> Basis {
        let follows_work = self.sums.follows_work() && !self.sums.registers[register].ticks_when_idle;
        if follows_work && self.sums.work.sum > 0.0 { Basis::Work } else { Basis::Time }
    }

    pub fn factor(&self, basis: Basis) -> f64 {
        self.all(basis).sum / self.seen(basis).sum
    }

    /// Whether all its registers are scaled alike, which keeps their ratios as they were counted.
    pub fn has_one_factor(&self) -> bool {
        let factor = |register| self.factor(self.basis(register));
        (1..self.sums.registers.len()).all(|register| (factor(register) / factor(0) - 1.0).abs() < 1e-9)
    }

    /// Whether the GPU worked only outside these windows, so that they say nothing of what the work counted.
    pub fn missed_all_work(&self) -> bool {
        let own_share = self.sums.work.sum / self.sums.seconds.sum;
        self.sums.knows_work
            && own_share < IDLE_SHARE
            && own_share * UNTYPICAL < self.activity.busy_share()
            && self.sums.registers.iter().any(|register| !register.ticks_when_idle)
    }

    /// The interval's work, and whether these windows saw or missed it.
    pub fn work(&self) -> Work {
        let all = self.activity.all_work().sum;
        if self.missed_all_work() {
            // The little work that the windows saw is in their counts already, which are scaled by time.
            Work::Missed(all - self.sums.work.sum * self.factor(Basis::Time))
        } else if self.sums.saw_work {
            Work::Seen(all)
        } else {
            Work::Idle
        }
    }

    /// The relative variance that is presumed of a ratio, while too few windows show its scatter.
    fn presumed_variance_of_ratio(&self) -> f64 {
        let basis = self.basis(0);
        let all = self.all(basis);
        Variance::presumed(1.0, self.recent(basis).sizes().effective_count()).value * self.seen(basis).leverage(all)
            / all.sum.powi(2)
    }

    fn recent(&self, basis: Basis) -> &RatioEstimator {
        match basis {
            Basis::Work => &self.sums.by_work,
            Basis::Time => &self.sums.by_time,
        }
    }

    fn seen(&self, basis: Basis) -> Sizes {
        match basis {
            Basis::Work => self.sums.work,
            Basis::Time => self.sums.seconds,
        }
    }

    fn all(&self, basis: Basis) -> Sizes {
        match basis {
            Basis::Work => self.activity.all_work(),
            Basis::Time => self.activity.all_seconds(),
        }
    }

    /// The weighted sum of the registers, per work or per second of this interval's windows.
    fn rate(&self, basis: Basis, weights: &[f64]) -> f64 {
        let totals = self.sums.registers.iter().map(|register| register.total);
        weights.iter().zip(totals).map(|(weight, total)| weight * total).sum::<f64>() / self.seen(basis).sum
    }

    /// The variance of a weighted sum of the scaled registers, all of which have this basis.
    fn variance(&self, basis: Basis, weights: &[f64]) -> Variance {
        let recent = self.recent(basis);
        let variance = recent.scatter(weights).times(self.seen(basis).leverage(self.all(basis)));
        if self.factor(basis) <= UNTYPICAL * self.factor(Basis::Time) {
            return variance;
        }
        // The work that the pass missed may well have been like that of earlier intervals, so the error reaches that
        // far.
        let missed = self.all(basis).sum - self.seen(basis).sum;
        let deviation = (recent.rate(weights) - self.rate(basis, weights)) * missed / 2.0;
        [variance, Variance::known(deviation * deviation)].into_iter().sum()
    }
}

/// Half the width of a 95% interval around `number`, which is the value of `recipe`.
pub fn error(
    recipe: &Recipe,
    number: f64,
    slopes: &[Slope],
    group_sums: &[Option<GroupSums>],
    activity: &Activity,
) -> f64 {
    let mut variances = Vec::new();
    let mut per_work = 0.0;
    let mut timing = LEAST_ERROR;
    let mut of_clock = 0.0;
    for &group in &recipe.groups {
        let Some(sums) = group_sums[group].as_ref().filter(|sums| sums.seconds.sum > 0.0) else { continue };
        let scaling = Scaling { sums, activity };
        timing += sums.length_error / sums.seconds.sum;
        // The slopes of a ratio cancel out in its own windows, so nothing would be presumed of it below.
        if recipe.measure.is_ratio() && scaling.has_one_factor() {
            variances.push(Variance::known(number * number * scaling.presumed_variance_of_ratio()));
        }
        for basis in [Basis::Work, Basis::Time] {
            let mut weights = vec![0.0; sums.registers.len()];
            for slope in slopes.iter().filter(|slope| slope.pass == group) {
                let register = sums.position_of(recipe.columns[slope.input]);
                if scaling.basis(register) != basis {
                    continue;
                }
                let factor = scaling.factor(basis);
                let (counted, total) = (slope.count / factor, sums.registers[register].total);
                of_clock += (slope.count * slope.per_count).abs() * sums.clock_error(register);
                // One channel is taken to scatter as its whole register does.
                weights[register] += slope.per_count * if total > 0.0 { counted / total } else { 1.0 };
                // A rare event falls into a window by chance, and may have happened although none did.
                let by_chance = counted.max(1.0) * factor * (factor - 1.0);
                variances.push(Variance::known(by_chance * slope.per_count.powi(2)));
            }
            if weights.iter().all(|weight| *weight == 0.0) {
                continue;
            }
            variances.push(scaling.variance(basis, &weights));
            if basis == Basis::Work {
                per_work += scaling.rate(basis, &weights);
            }
        }
    }
    if per_work != 0.0 {
        variances.push(activity.variance().times(per_work * per_work));
    }
    variances.into_iter().sum::<Variance>().error() + timing * number.abs() + of_clock
}
