//! Which dispatches of two paired kernels are compared with which, and how much each weighs.
//!
//! The average dispatch changes with the mix of sizes even if no launch got faster or slower. So like is compared with
//! like, and both sides are given the mix of the base.

use std::borrow::Cow;
use std::collections::{HashMap, HashSet};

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
    /// First dispatches, left out of both sides as they were far slower than the rest on either.
    pub first_in_base: Option<Portion>,
    pub first_in_new: Option<Portion>,
    /// Launches are compared with those that took their place, although the grid or the workgroup differs.
    pub is_reshaped: bool,
    /// The new side had another mix of shapes.
    pub is_reweighted: bool,
    /// Reshaped launches differ in number too, so their total time is compared, for each dispatch of the base.
    pub is_by_total: bool,
}

/// Launches that do the same work on both sides. Mostly each side has one shape.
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
    /// Metrics leave these slow first dispatches out too.
    first_in_base: Vec<Dispatch>,
    first_in_new: Vec<Dispatch>,
}

impl Match {
    fn alike(base: Vec<Launches>, new: Vec<Launches>) -> Self {
        Self { base, new, is_reshaped: false, split: 1.0 }
    }

    /// Half the grid in twice the launches is the same work, so only the totals can be compared.
    fn reshaped(base: Vec<Launches>, new: Vec<Launches>) -> Self {
        let split = launches::dispatches(&new).round() / launches::dispatches(&base).round();
        Self { base, new, is_reshaped: true, split }
    }

    fn of(base: Launches, new: Launches) -> Self {
        if base.key == new.key { Self::alike(vec![base], vec![new]) } else { Self::reshaped(vec![base], vec![new]) }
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
    /// Each side has a kernel for each of its ranks.
    pub(super) fn of(base: &[Cow<Kernel>], new: &[Cow<Kernel>]) -> Self {
        let (mut matches, mut scope) = match_shapes(launches::by_shape(base), launches::by_shape(new));
        let (mut first_in_base, mut first_in_new) = (Vec::new(), Vec::new());
        for one in &mut matches {
            if let ([base], [new]) = (&mut one.base[..], &mut one.new[..])
                && base.is_repeated()
                && new.is_repeated()
                && (base.starts_slowly(new) || new.starts_slowly(base))
            {
                first_in_base.extend(base.take_first());
                first_in_new.extend(new.take_first());
            }
        }
        scope.is_reshaped = matches.iter().any(|one| one.is_reshaped);
        scope.is_by_total = matches.iter().any(|one| one.split != 1.0);
        scope.first_in_base = Portion::of(&first_in_base);
        scope.first_in_new = Portion::of(&first_in_new);
        let factors: Vec<f64> = matches.iter().map(Match::factor).collect();
        scope.is_reweighted = factors.iter().any(|factor| (factor / factors[0] - 1.0).abs() > ROUNDING);
        // Where counters took turns, the first dispatch may be the only one that has some of them.
        let takes_turns = base.iter().chain(new).flat_map(|kernel| kernel.by_pass()).any(|runs| runs.len() > 1);
        if takes_turns {
            first_in_base.clear();
            first_in_new.clear();
        }
        Self { matches, scope, first_in_base, first_in_new }
    }

    /// The dispatches of each rank that are compared, with their weights. `None` if that is all, as they were recorded.
    pub(super) fn restate(&self, side: Side, ranks: &[Cow<Kernel>]) -> Option<Vec<Cow<'static, Kernel>>> {
        let (unmatched, first, is_reweighted) = match side {
            Side::Base => (self.scope.only_in_base, &self.first_in_base, false),
            Side::New => (self.scope.only_in_new, &self.first_in_new, self.scope.is_reweighted),
        };
        if unmatched.is_none() && first.is_empty() && !is_reweighted {
            return None;
        }
        let mut factors: HashMap<Shape, f64> = HashMap::new();
        for one in &self.matches {
            let (own, factor) = (if side == Side::Base { &one.base } else { &one.new }, one.factor());
            factors.extend(own.iter().map(|launches| (launches.key, factor)));
        }
        let first: HashSet<(usize, u32)> = first.iter().map(|dispatch| (dispatch.rank, dispatch.number)).collect();
        let mut restated = Vec::new();
        for (rank, kernel) in ranks.iter().enumerate() {
            let mut kept =
                only(kernel, |shape, number| factors.contains_key(&shape) && !first.contains(&(rank, number)));
            if is_reweighted {
                reweigh(&mut kept, &factors);
            }
            restated.push(Cow::Owned(kept));
        }
        Some(restated)
    }
}

fn match_shapes(base: Vec<Launches>, new: Vec<Launches>) -> (Vec<Match>, Scope) {
    let in_order = |base: Vec<Launches>, new: Vec<Launches>| base.into_iter().zip(new).map(|(a, b)| Match::of(a, b));
    let shapes = |side: &[Launches]| side.iter().map(|launches| launches.key).collect::<HashSet<_>>();
    let counts = |side: &[Launches]| side.iter().map(|launches| launches.dispatches().round()).collect::<Vec<_>>();
    // If every grid was halved, a shape that both sides have is not the same work.
    if counts(&base) == counts(&new) && shapes(&base) != shapes(&new) {
        return (in_order(base, new).collect(), Scope::default());
    }

    // The places are those among all shapes of a side, for the shapes that the other side lacks.
    let places_of_rest = |own: &[Launches], other: HashSet<Shape>| {
        Vec::from_iter((0..own.len()).filter(|place| !other.contains(&own[*place].key)))
    };
    let rests_line_up = places_of_rest(&base, shapes(&new)) == places_of_rest(&new, shapes(&base));
    let order_of_new: Vec<Shape> = new.iter().map(|launches| launches.key).collect();
    let mut unmatched: HashMap<Shape, Launches> = new.into_iter().map(|launches| (launches.key, launches)).collect();
    let (mut matches, mut base_rest) = (Vec::new(), Vec::new());
    for launches in base {
        match unmatched.remove(&launches.key) {
            Some(same) => matches.push(Match::of(launches, same)),
            None => base_rest.push(launches),
        }
    }
    let new_rest: Vec<Launches> = order_of_new.iter().filter_map(|shape| unmatched.remove(shape)).collect();

    let is_unknown = |side: &[Launches]| matches!(side, [only] if only.key.grid().is_none());
    let has_both = !base_rest.is_empty() && !new_rest.is_empty();
    let mut scope = Scope::default();
    if has_both && (is_unknown(&base_rest) || is_unknown(&new_rest)) {
        matches.push(Match::alike(base_rest, new_rest));
    } else if has_both && rests_line_up {
        matches.extend(in_order(base_rest, new_rest));
    } else if has_both {
        matches.push(Match::reshaped(base_rest, new_rest));
    } else {
        scope.only_in_base = Portion::of(base_rest.iter().flat_map(|launches| &launches.recorded));
        scope.only_in_new = Portion::of(new_rest.iter().flat_map(|launches| &launches.recorded));
    }
    (matches, scope)
}

/// The dispatches whose shape and number `is_kept` accepts, in every pass.
fn only(kernel: &Kernel, is_kept: impl Fn(Shape, u32) -> bool) -> Kernel {
    let mut runs = Vec::new();
    for run in &kernel.runs {
        let mut rows = Vec::new();
        for (row, shape) in run.shapes().enumerate() {
            if is_kept(shape, run.numbers[row]) {
                rows.push(row);
            }
        }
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
