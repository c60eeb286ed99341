//! The rules, applied to the counters of some dispatches: those of one portion, or all of an entry's.

use std::cell::OnceCell;

use super::portions::Time;
use super::rulebook::Rulebook;
use crate::report::evaluator::Evaluator;
use crate::report::values::over_ranks;
use crate::report::{FieldValue, Figure, MetricReport};
use rocpmc_core::catalog::{Fact, Gpu};
use rocpmc_core::measure::{Cause, Gap, Judgement, Known, Ruling, Value};
use rocpmc_core::metrics::TYPICAL_SECONDS;

pub(crate) struct Case<'a> {
    book: &'a Rulebook,
    /// One for each rank.
    evaluators: &'a [Evaluator<'a>],
    /// The metrics that the report shows for the same dispatches, if they have been worked out already.
    shown: &'a [MetricReport<'a>],
    /// By row. Each is worked out when a rule first asks for it.
    values: Vec<OnceCell<FieldValue<'a>>>,
}

/// What the rules say of one portion.
pub(crate) struct Judged {
    pub judgement: Judgement,
    /// By rule: the evidence for a finding that holds, or for the verdict.
    pub evidence: Vec<Vec<Figure>>,
}

/// All that a rule may ask about a portion.
struct Circumstances<'a, 'c> {
    case: &'a Case<'c>,
    time: Time,
    gpu: &'a Gpu,
}

impl<'a> Case<'a> {
    pub(crate) fn new(book: &'a Rulebook, evaluators: &'a [Evaluator<'a>], shown: &'a [MetricReport<'a>]) -> Self {
        Self { book, evaluators, shown, values: vec![OnceCell::new(); book.rows.len()] }
    }

    /// Applies the book's rules to dispatches that took `time`.
    pub(crate) fn judge(&self, time: Time, gpu: &Gpu) -> Judged {
        let judgement = self.book.rules.judge(&Circumstances { case: self, time, gpu });
        let concluded = judgement.verdict.as_ref().ok().map(|conclusion| conclusion.rule);
        let mut evidence = vec![Vec::new(); judgement.rulings.len()];
        for (position, (bound, ruling)) in self.book.rules.rules.iter().zip(&judgement.rulings).enumerate() {
            let is_finding = bound.rule.bound.is_none() && matches!(ruling, Ruling::Holds { .. });
            if is_finding || concluded == Some(position) {
                let figures = bound.evidence.iter().map(|row| self.figure(*row));
                evidence[position] = figures.filter(|figure| figure.value.is_some()).collect();
            }
        }
        Judged { judgement, evidence }
    }

    /// Works out the metrics that come with every diagnosis.
    pub(crate) fn figures(&self) -> Vec<Figure> {
        // The reader can supply a fact, and a figure that lacks only a duration must not seem to lack counters.
        let is_worth_telling = |row: &&usize| {
            self.value(**row).value.gap().is_none_or(|gap| matches!(gap.cause, Cause::UnknownFact | Cause::NoDuration))
        };
        self.book.figures.iter().filter(is_worth_telling).map(|row| self.figure(*row)).collect()
    }

    fn value(&self, position: usize) -> &FieldValue<'a> {
        let row = &self.book.rows[position];
        if let Some(shown) = self.book.shown_at[position].and_then(|shown| self.shown.get(shown)) {
            return shown.for_one_dispatch();
        }
        self.values[position].get_or_init(|| {
            if row.measure.is_ok() && !row.is_recorded() {
                return FieldValue::new("", Gap::from(Cause::NotCollected).into());
            }
            over_ranks(row, self.evaluators).for_one_dispatch().clone()
        })
    }

    fn figure(&self, position: usize) -> Figure {
        let (row, value) = (&self.book.rows[position], self.value(position));
        Figure {
            id: row.id.clone(),
            name: row.name.clone(),
            unit: row.unit.clone(),
            value: value.number(),
            detail: value.detail().into(),
            flags: value.value.flags,
        }
    }
}

impl Known for Circumstances<'_, '_> {
    fn metric(&self, position: usize) -> &Value {
        &self.case.value(position).value
    }

    fn fact(&self, fact: &Fact) -> Option<f64> {
        match fact {
            Fact::Other(name) if &**name == TYPICAL_SECONDS => self.time.typical,
            _ => self.gpu.fact(fact),
        }
    }

    fn seconds(&self) -> Option<f64> {
        self.time.mean
    }
}
