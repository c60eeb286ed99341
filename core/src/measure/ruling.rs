//! Applies a rule to the values of metrics, whether those are a kernel's or a job's.

use super::statement::{Known, Statement, Truth};
use crate::expr::Expr;
use crate::metrics::Rule;

/// A rule, with its formulas and its evidence bound to positions among some metrics.
pub struct BoundRule {
    pub rule: Rule,
    pub when: Statement,
    pub unless: Option<Statement>,
    pub gain: Option<Statement>,
    pub stake: Option<Statement>,
    pub evidence: Vec<usize>,
}

/// Says what one rule makes of some values.
pub enum Judgement {
    /// `gain` and `stake` are shares of the time, from 0 to 1.
    Holds {
        gain: Option<f64>,
        stake: f64,
    },
    /// The answer depends on counters that are missing.
    Open,
    Fails,
}

impl BoundRule {
    /// `position_of` gives `None` for a metric that the GPU lacks.
    pub fn new(rule: Rule, position_of: &dyn Fn(&str) -> Option<usize>) -> Self {
        let bind = |formula: &Expr| Statement::bind(formula, position_of);
        Self {
            when: bind(&rule.when),
            unless: rule.unless.as_ref().map(bind),
            gain: rule.gain.as_ref().map(bind),
            stake: rule.stake.as_ref().map(bind),
            evidence: rule.evidence.iter().filter_map(|id| position_of(id)).collect(),
            rule,
        }
    }

    /// Asks `known` only for the values that the answer needs.
    pub fn judge(&self, known: &dyn Known) -> Judgement {
        let truth = self.when.truth(known);
        if truth == Truth::No || self.unless.as_ref().is_some_and(|unless| unless.truth(known) == Truth::Yes) {
            return Judgement::Fails;
        }
        if truth == Truth::Open {
            return Judgement::Open;
        }
        let share = |percent: &Option<Statement>| Some(percent.as_ref()?.number(known)?.clamp(0.0, 100.0) / 100.0);
        let gain = share(&self.gain);
        Judgement::Holds { gain, stake: gain.or_else(|| share(&self.stake)).unwrap_or(0.0) }
    }
}
