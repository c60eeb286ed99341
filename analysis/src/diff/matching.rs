//! Which dispatches of two paired kernels are compared with which, and how much each weighs.
//!
//! The average dispatch changes with the mix of sizes even if no launch got faster or slower. So like is compared with
//! like, and both sides are given the mix of the base. The shapes that are left on each side are compared by their total.

use std::borrow::Cow;
use std::collections::HashMap;

use super::Side;
use super::launches::{self, Launches, Portion};
use crate::recording::{Kernel, Run, Shape};
use crate::report::launches::Dispatch;

/// Weights that are closer than this share differ only by rounding.
const ROUNDING: f64 = 1e-9;

/// Says how the dispatches that were compared differ from all that were recorded.
#[serde_with::skip_serializing_none]
#[derive(Clone, Copy, Debug, Default, PartialEq, serde::Serialize)]
pub struct Scope {
    /// Left out, as the other side has no launch like them.
    pub only_in_base: Option<Portion>,
    pub only_in_new: Option<Portion>,
    /// Launches are compared with those that took their place, although the grid or the workgroup differs.
    pub is_reshaped: bool,
    /// The new side had another mix of shapes.
    pub is_reweighted: bool,
    /// Reshaped launches differ in number too, so their total time is compared, for each dispatch of the base.
    pub is_by_total: bool,
    /// How many dispatches were compared.
    pub base_dispatches: usize,
    pub new_dispatches: usize,
}

/// Launches that do the same work on both sides. Each side has one shape, unless they were reshaped. Outliers are capped.
pub(super) struct Match {
    pub base: Vec<Launches>,
    pub new: Vec<Launches>,
    pub is_reshaped: bool,
    /// How many new dispatches do the work of one of the base. It is 1 unless they were reshaped.
    pub split: f64,
}

pub(super) struct Matching {
    pub matches: Vec<Match>,
    pub scope: Scope,
}

impl Match {
    fn alike(base: &Launches, new: &Launches) -> Self {
        let mut ceilings = [base.ceiling(), new.ceiling()];
        // A slow step that a long run repeats is no outlier in a short run, which may have it only once.
        if base.recorded.len() != new.recorded.len() {
            ceilings = [ceilings[0].max(ceilings[1]); 2];
        }
        Self {
            base: vec![base.capped(ceilings[0])],
            new: vec![new.capped(ceilings[1])],
            is_reshaped: false,
            split: 1.0,
        }
    }

    /// Half the grid in twice the launches is the same work, so only the totals can be compared.
    fn leftovers(base: &[&Launches], new: &[&Launches]) -> Self {
        let [base, new] = [base, new].map(|side| Vec::from_iter(side.iter().map(|one| one.capped(one.ceiling()))));
        // Some recordings do not tell the shape.
        let is_reshaped = base.iter().chain(&new).all(|launches| launches.key.grid().is_some());
        let split = launches::dispatches(&new).round() / launches::dispatches(&base).round();
        Self { base, new, is_reshaped, split: if is_reshaped { split } else { 1.0 } }
    }

    /// How many dispatches of the base each new one stands for.
    fn factor(&self) -> f64 {
        launches::dispatches(&self.base) / launches::dispatches(&self.new)
    }

    /// Whether each dispatch has its counterpart, at the same position.
    pub(super) fn is_in_step(&self) -> bool {
        let ([base], [new]) = (&self.base[..], &self.new[..]) else { return false };
        let is_counterpart =
            |(base, new): (&Dispatch, &Dispatch)| base.rank == new.rank && base.weight == 1.0 && new.weight == 1.0;
        base.recorded.len() == new.recorded.len() && base.recorded.iter().zip(&new.recorded).all(is_counterpart)
    }
}

impl Matching {
    pub(super) fn of(base: &[Launches], new: &[Launches]) -> Self {
        let mut unmatched: HashMap<Shape, &Launches> = new.iter().map(|launches| (launches.key, launches)).collect();
        let (mut matches, mut base_rest) = (Vec::new(), Vec::new());
        for launches in base {
            match unmatched.remove(&launches.key) {
                Some(same) => matches.push(Match::alike(launches, same)),
                None => base_rest.push(launches),
            }
        }
        let mut new_rest: Vec<&Launches> = new.iter().filter(|one| unmatched.contains_key(&one.key)).collect();
        if !base_rest.is_empty() && !new_rest.is_empty() {
            matches.push(Match::leftovers(&std::mem::take(&mut base_rest), &std::mem::take(&mut new_rest)));
        }
        let factors: Vec<f64> = matches.iter().map(Match::factor).collect();
        let scope = Scope {
            only_in_base: Portion::of(base_rest.into_iter()),
            only_in_new: Portion::of(new_rest.into_iter()),
            is_reshaped: matches.iter().any(|one| one.is_reshaped),
            is_reweighted: factors.iter().any(|factor| (factor / factors[0] - 1.0).abs() > ROUNDING),
            is_by_total: matches.iter().any(|one| one.split != 1.0),
            base_dispatches: matches.iter().map(|one| launches::dispatches(&one.base)).sum::<f64>().round() as usize,
            new_dispatches: matches.iter().map(|one| launches::dispatches(&one.new)).sum::<f64>().round() as usize,
        };
        Self { matches, scope }
    }

    /// The dispatches of each rank that are compared, with their weights. `None` if that is all, as they were recorded.
    pub(super) fn restate(&self, side: Side, ranks: &[Cow<Kernel>]) -> Option<Vec<Cow<'static, Kernel>>> {
        let (unmatched, is_reweighted) = match side {
            Side::Base => (self.scope.only_in_base, false),
            Side::New => (self.scope.only_in_new, self.scope.is_reweighted),
        };
        if unmatched.is_none() && !is_reweighted {
            return None;
        }
        let mut factors: HashMap<Shape, f64> = HashMap::new();
        for one in &self.matches {
            let (own, factor) = (if side == Side::Base { &one.base } else { &one.new }, one.factor());
            factors.extend(own.iter().map(|launches| (launches.key, factor)));
        }
        let mut restated = Vec::new();
        for kernel in ranks {
            let mut kept = only(kernel, |shape| factors.contains_key(&shape));
            if is_reweighted {
                reweigh(&mut kept, &factors);
            }
            restated.push(Cow::Owned(kept));
        }
        Some(restated)
    }
}

/// The dispatches whose shape `is_kept` accepts, in every pass.
fn only(kernel: &Kernel, is_kept: impl Fn(Shape) -> bool) -> Kernel {
    let mut runs = Vec::new();
    for run in &kernel.runs {
        let rows: Vec<usize> =
            run.shapes().enumerate().filter(|(_, shape)| is_kept(*shape)).map(|(row, _)| row).collect();
        if !rows.is_empty() {
            runs.push(run.only(&rows));
        }
    }
    kernel.with_runs(runs)
}

/// Each pass keeps its number of dispatches, so that exact counts are not taken for a sample.
fn reweigh(kernel: &mut Kernel, factors: &HashMap<Shape, f64>) {
    for pass in kernel.runs.chunk_by_mut(|one, other| one.pass == other.pass) {
        let before: f64 = pass.iter().map(Run::stands_for).sum();
        for run in pass.iter_mut() {
            run.weights = run.weights().zip(run.shapes()).map(|(weight, shape)| weight * factors[&shape]).collect();
        }
        let after: f64 = pass.iter().map(Run::stands_for).sum();
        for weight in pass.iter_mut().flat_map(|run| &mut run.weights) {
            *weight *= before / after;
        }
    }
}
