//! Applies rules to the values of metrics, whether those are a kernel's or a job's. See `docs/findings.md`.
//!
//! A rule with a `load` describes a unit of the GPU. The busiest unit gives the verdict if it is near its limit, or if
//! all the others are known to be less busy and it is not mostly idle itself.

use super::statement::{Estimate, Known, Statement, Truth};
use super::{Cause, Flag, Gap, Value};
use crate::expr::Expr;
use crate::metrics::{Bound, Rule};

/// From this load on, in percent, a unit bounds a kernel whatever the units that were not counted do.
const NEAR_ITS_LIMIT: f64 = 80.0;
/// Below this load a unit bounds nothing. The built-in rules for latency have the same threshold.
const BUSY: f64 = 50.0;

/// Holds some rules, bound to positions among the metrics that a [`Known`] gives.
pub struct Rules {
    pub rules: Vec<BoundRule>,
}

/// A rule, with its formulas and its evidence bound to positions among some metrics.
pub struct BoundRule {
    pub rule: Rule,
    pub evidence: Vec<usize>,
    when: Statement,
    unless: Option<Statement>,
    load: Option<Statement>,
    gain: Option<Statement>,
    stake: Option<Statement>,
}

/// A judgement is all that the rules make of one set of values.
pub struct Judgement {
    /// One for each rule, in order. A unit's rule holds if its load is known.
    pub rulings: Vec<Ruling>,
    /// The busiest of the units that were counted, even if it gives no verdict.
    pub busiest: Option<UnitLoad>,
    /// The verdict, or a sentence on why there is none. The sentence is empty if no unit was counted.
    pub verdict: Result<Conclusion, String>,
}

/// A ruling says what one rule makes of the values.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Ruling {
    /// `gain` and `stake` are shares of the time, from 0 to 1. The stake is the gain, if there is one.
    Holds {
        gain: Option<f64>,
        stake: Option<f64>,
    },
    /// The answer depends on counters that are missing.
    Open,
    Fails,
}

/// Says how busy the unit is that the rule at position `rule` describes.
#[derive(Clone, Copy, Debug)]
pub struct UnitLoad {
    pub rule: usize,
    /// The share of what the unit can really reach.
    pub percent: f64,
    /// Half the width of a 95% interval around `percent`, which is zero unless that is an estimate.
    pub error: f64,
}

/// A conclusion is a verdict, with the position of the rule that gives it.
#[derive(Clone, Debug)]
pub struct Conclusion {
    pub rule: usize,
    pub bound: Bound,
    pub reason: String,
    /// The load of the busiest unit, in percent, if that is what the verdict rests on.
    pub load: Option<f64>,
}

/// The loads of the units that were counted.
struct Loads {
    units: Vec<UnitLoad>,
    /// No unit is missing that could be the busiest.
    is_complete: bool,
}

impl Rules {
    /// `position_of` gives `None` for a metric that cannot be had.
    pub fn bind(rules: Vec<Rule>, position_of: &dyn Fn(&str) -> Option<usize>) -> Self {
        let bind = |formula: &Expr| Statement::bind(formula, position_of);
        let bind_rule = |rule: Rule| BoundRule {
            evidence: rule.evidence.iter().filter_map(|id| position_of(id)).collect(),
            when: bind(&rule.when),
            unless: rule.unless.as_ref().map(bind),
            load: rule.load.as_ref().map(bind),
            gain: rule.gain.as_ref().map(bind),
            stake: rule.stake.as_ref().map(bind),
            rule,
        };
        Self { rules: rules.into_iter().map(bind_rule).collect() }
    }

    /// Applies every rule, and asks `known` only for the values that the answers need.
    pub fn judge(&self, known: &dyn Known) -> Judgement {
        let mut rulings = vec![Ruling::Fails; self.rules.len()];
        let mut loads = Loads { units: Vec::new(), is_complete: true };
        for (position, bound) in self.rules.iter().enumerate() {
            let Some(load) = &bound.load else { continue };
            let estimate = bound.estimate(load, known);
            loads.is_complete &= bound.rule.is_optional || estimate.is_ok_and(|estimate| !estimate.is_lower_bound);
            rulings[position] = match estimate {
                Ok(Estimate { number, error, .. }) => {
                    loads.units.push(UnitLoad { rule: position, percent: number, error });
                    Ruling::Holds { gain: None, stake: None }
                }
                Err(Truth::Open) if !bound.rule.is_optional => Ruling::Open,
                Err(_) => Ruling::Fails,
            };
        }
        let busiest_load = loads.busiest_as_value();
        for (ruling, bound) in rulings.iter_mut().zip(&self.rules).filter(|(_, bound)| bound.load.is_none()) {
            *ruling = bound.judge(known, &busiest_load);
        }
        Judgement { rulings, busiest: loads.busiest(), verdict: self.verdict(known, &loads) }
    }

    fn verdict(&self, known: &dyn Known, loads: &Loads) -> Result<Conclusion, String> {
        let busiest = loads.busiest().map(|unit| self.describe(unit, loads.is_complete));
        let Some((rule, bound)) = self.decide(known, loads) else {
            return Err(busiest.map(|busiest| format!("The {busiest}")).unwrap_or_default());
        };
        if loads.units.iter().any(|unit| unit.error > 0.0) {
            let least_favourable = |unit: &UnitLoad| {
                let change = if self.rules[unit.rule].rule.bound == Some(bound) { -unit.error } else { unit.error };
                UnitLoad { percent: unit.percent + change, ..*unit }
            };
            let worst_case = Loads { units: loads.units.iter().map(least_favourable).collect(), ..*loads };
            if self.decide(known, &worst_case).is_none_or(|(_, other)| other != bound) {
                return Err(format!("The {}, but the estimates are too rough to tell", busiest.unwrap_or_default()));
            }
        }
        let BoundRule { rule: Rule { title, .. }, load, when, .. } = &self.rules[rule];
        let (reason, rests_on_loads) = match busiest {
            Some(busiest) if load.is_some() => (format!("The {busiest}"), true),
            Some(busiest) if when.reads_busiest_load => (format!("{title}. The {busiest}"), true),
            _ => (title.clone(), false),
        };
        let load = loads.busiest().map(|unit| unit.percent).filter(|_| rests_on_loads);
        Ok(Conclusion { rule, bound, reason, load })
    }

    /// Returns the position and the bound of the rule with the highest stake, or else of the first that holds.
    fn decide(&self, known: &dyn Known, loads: &Loads) -> Option<(usize, Bound)> {
        let busiest_load = loads.busiest_as_value();
        let mut candidates = Vec::new();
        for (position, bound) in self.rules.iter().enumerate() {
            if bound.rule.bound.is_some()
                && bound.load.is_none()
                && let Ruling::Holds { stake, .. } = bound.judge(known, &busiest_load)
            {
                candidates.push((position, stake.unwrap_or(0.0)));
            }
        }
        match loads.busiest() {
            Some(unit) if unit.percent >= NEAR_ITS_LIMIT => candidates.push((unit.rule, unit.percent / 100.0)),
            Some(unit) if unit.percent >= BUSY && loads.is_complete => candidates.push((unit.rule, 0.0)),
            _ => {}
        }
        let (position, _) = candidates.into_iter().rev().max_by(|a, b| a.1.total_cmp(&b.1))?;
        Some((position, self.rules[position].rule.bound?))
    }

    /// Returns a sentence about the busiest unit, without its first word.
    fn describe(&self, unit: UnitLoad, is_complete: bool) -> String {
        let of_those_counted = if is_complete { "" } else { " that was counted" };
        let share = match unit {
            UnitLoad { percent: 99.5.., .. } => "the limit".into(),
            UnitLoad { percent, error: 0.5.., .. } => format!("{percent:.0} ±{:.0}%", unit.error),
            UnitLoad { percent, .. } => format!("{percent:.0}%"),
        };
        let name = &self.rules[unit.rule].rule.title;
        format!("busiest unit{of_those_counted} is {name}, at {share} of what it can reach")
    }
}

impl BoundRule {
    /// Goes through the positions of the metrics without which the rule stays open, with repeats.
    pub fn needed_metrics(&self) -> impl Iterator<Item = usize> {
        let can_be_open = !self.when.reads_busiest_load && !self.rule.is_optional;
        [&self.when].into_iter().chain(&self.load).filter(move |_| can_be_open).flat_map(Statement::metrics)
    }

    fn truth(&self, known: &dyn Known, busiest_load: &Value) -> Truth {
        match self.when.truth(known, busiest_load) {
            Truth::No => Truth::No,
            _ if self.unless.as_ref().is_some_and(|unless| unless.truth(known, busiest_load) == Truth::Yes) => {
                Truth::No
            }
            truth => truth,
        }
    }

    fn judge(&self, known: &dyn Known, busiest_load: &Value) -> Ruling {
        let share = |percent: &Option<Statement>| {
            Some(percent.as_ref()?.estimate(known, busiest_load).ok()?.number.clamp(0.0, 100.0) / 100.0)
        };
        match self.truth(known, busiest_load) {
            Truth::Yes => {
                let gain = share(&self.gain);
                Ruling::Holds { gain, stake: gain.or_else(|| share(&self.stake)) }
            }
            // The rules of the units say which of those are missing.
            Truth::Open if !self.when.reads_busiest_load => Ruling::Open,
            _ => Ruling::Fails,
        }
    }

    /// Works out the rule's `load`, or says whether more counters would give one.
    fn estimate(&self, load: &Statement, known: &dyn Known) -> Result<Estimate, Truth> {
        let not_yet_known = Gap::from(Cause::Undefined).into();
        match self.truth(known, &not_yet_known) {
            Truth::Yes => load.estimate(known, &not_yet_known),
            truth => Err(truth),
        }
    }
}

impl Loads {
    /// Of equally busy units, the first counts.
    fn busiest(&self) -> Option<UnitLoad> {
        self.units.iter().rev().max_by(|a, b| a.percent.total_cmp(&b.percent)).copied()
    }

    /// Returns what `$busiest_load` stands for.
    fn busiest_as_value(&self) -> Value {
        let Some(unit) = self.busiest() else { return Gap::from(Cause::NotCollected).into() };
        let flags = (!self.is_complete).then_some(Flag::LowerBound).into_iter().collect();
        Value { number: Ok(unit.percent), flags, coverage: 1.0, error: None }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::catalog::{Fact, Gpu, Install, Typical};
    use crate::metrics::Library;

    const SHARES: [&str; 6] = [
        "hbm_peak_share",
        "mfma_utilisation",
        "valu_utilisation",
        "l2_peak_share",
        "vector_l1_peak_share",
        "lds_utilisation",
    ];

    struct Shares([Value; SHARES.len()]);

    impl Known for Shares {
        fn metric(&self, position: usize) -> &Value {
            &self.0[position]
        }

        fn fact(&self, fact: &Fact) -> Option<f64> {
            Gpu::new("gfx942", "", Typical::named("gfx942").topology).fact(fact)
        }

        fn seconds(&self) -> Option<f64> {
            None
        }
    }

    #[test]
    fn a_verdict_is_given_only_if_it_holds_throughout_the_errors_of_the_estimates() {
        let library = Library::new(Install { root: "/nonexistent".into(), config_dir: None }, &[]).unwrap();
        let rules = Rules::bind(library.rules("gfx942"), &|id| SHARES.iter().position(|known| *known == id));
        for (memory, matrix, expected) in [
            ((58.0, 5.0), (46.0, 5.0), Some(Bound::Memory)),
            ((58.0, 16.0), (46.0, 5.0), None),
            ((58.0, 1.0), (46.0, 20.0), None),
            ((42.0, 3.0), (10.0, 0.0), None),
            ((38.0, 3.0), (10.0, 0.0), None),
            ((36.0, 3.0), (10.0, 0.0), Some(Bound::Latency)),
        ] {
            let idle = (0.0, 0.0);
            let estimate = |(number, error)| Value {
                number: Ok(number),
                flags: Default::default(),
                coverage: 0.25,
                error: Some(error),
            };
            let verdict = rules.judge(&Shares([memory, matrix, idle, idle, idle, idle].map(estimate))).verdict;
            assert_eq!(verdict.as_ref().ok().map(|conclusion| conclusion.bound), expected, "{verdict:?}");
        }
    }
}
