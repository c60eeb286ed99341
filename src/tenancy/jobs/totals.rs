//! What a job's samples of one GPU add up to.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::error_estimate::ErrorEstimate;
use super::turn_scatter::{TurnScatter, WeightedSum};
use crate::sampler::{Contribution, DIVIDES_BY_ZERO, Label, MISSED_ALL_WORK, Sample, Totals, Value};

/// A shorter sample, as at the end of a job, may have caught nothing but one burst.
const SHORTEST_FOR_A_PEAK: Duration = Duration::from_millis(500);

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct JobTotals {
    /// The seconds for which the GPU was sampled.
    pub seconds: f64,
    /// The seconds between the turns of a duty cycle, which the sampled ones stand for.
    #[serde(default)]
    pub rest_seconds: f64,
    pub entries: Vec<JobValue>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct JobValue {
    pub name: String,
    pub unit: String,
    pub is_count: bool,
    /// The value is something per time.
    #[serde(default)]
    pub is_rate: bool,
    /// The seconds of the samples in which the value's counters were counted.
    pub seconds: f64,
    pub mixes_passes: bool,
    /// Why there is no value, or why some time is missing from it.
    pub reason: String,
    /// The counts that later samples add to, which a closed job no longer needs.
    #[serde(skip_serializing_if = "Option::is_none")]
    totals: Option<Totals>,
    /// The formula's value on the totals, which is stored because the formula may change before the report is read.
    value: Option<f64>,
    /// The highest value of a rate in one sample.
    peak: Option<f64>,
    errors: Option<ErrorEstimate>,
    #[serde(skip_serializing_if = "Option::is_none")]
    turns: Option<TurnScatter>,
    /// What version 1 kept in place of the totals and errors: the total of a count, and for anything else the sum of each
    /// value times the seconds that it stood for.
    #[serde(skip_serializing_if = "Option::is_none")]
    sum: Option<f64>,
}

/// A value over the sampled time and the rests.
pub struct Estimate {
    pub number: Option<f64>,
    pub seconds: f64,
    pub error: Option<f64>,
    /// The part of the error that is due to the rests.
    pub rest_error: Option<f64>,
}

impl JobTotals {
    /// Ends a turn of the duty cycle, with the rest after it.
    pub(super) fn add_rest(&mut self, length: Duration) {
        self.rest_seconds += length.as_secs_f64();
        for entry in &mut self.entries {
            entry.turns = entry.turns_so_far();
        }
    }

    /// `entry` is one of this account's.
    pub fn estimate(&self, entry: &JobValue) -> Estimate {
        let (number, error) = (entry.value(), entry.error());
        if self.rest_seconds == 0.0 || self.seconds == 0.0 {
            return Estimate { number, seconds: entry.seconds, error, rest_error: None };
        }
        let counted_share = self.seconds / (self.seconds + self.rest_seconds);
        let seconds = entry.seconds / counted_share;
        let (factor, weight) = if entry.is_count { (1.0 / counted_share, seconds) } else { (1.0, 1.0) };
        let rest_error = entry.turns_so_far().and_then(|turns| turns.error(counted_share)).map(|error| error * weight);
        let errors = [error.map(|error| error * factor), rest_error];
        let error = errors.into_iter().flatten().reduce(f64::hypot);
        Estimate { number: number.map(|number| number * factor), seconds, error, rest_error }
    }

    pub fn add(&mut self, sample: &Sample) {
        self.seconds += sample.length.as_secs_f64();
        for value in sample.values.iter() {
            self.entry(&value.label, value.contribution.as_deref()).add(value, sample.length);
        }
    }

    /// Drops what only a further sample would need.
    pub(super) fn close(&mut self) {
        for entry in &mut self.entries {
            entry.totals = None;
        }
    }

    /// A metric that is redefined during a job gets an entry for each meaning.
    fn entry(
        &mut self,
        Label { name, unit, is_count, .. }: &Label,
        contribution: Option<&Contribution>,
    ) -> &mut JobValue {
        let is_it = |entry: &JobValue| {
            (&entry.name, &entry.unit, &entry.is_count) == (name, unit, is_count)
                && entry
                    .totals
                    .as_ref()
                    .zip(contribution)
                    .is_none_or(|(old, new)| old.are_of_same_counters(&new.totals))
        };
        let position = self.entries.iter().rposition(is_it).unwrap_or_else(|| {
            self.entries.push(JobValue {
                name: name.clone(),
                unit: unit.clone(),
                is_count: *is_count,
                ..JobValue::default()
            });
            self.entries.len() - 1
        });
        &mut self.entries[position]
    }

    /// Both must be of version 1, whose entries are plain sums.
    pub(super) fn merged(&self, other: &Self) -> Self {
        let mut both = Self { seconds: self.seconds + other.seconds, ..self.clone() };
        for added in &other.entries {
            let label = Label {
                name: added.name.clone(),
                unit: added.unit.clone(),
                is_count: added.is_count,
                is_part: false,
                bound: None,
            };
            let entry = both.entry(&label, None);
            *entry.sum.get_or_insert(0.0) += added.sum.unwrap_or(0.0);
            entry.seconds += added.seconds;
            entry.mixes_passes |= added.mixes_passes;
            if entry.reason.is_empty() {
                entry.reason.clone_from(&added.reason);
            }
        }
        both
    }
}

impl JobValue {
    /// The value over all the sampled seconds.
    pub fn value(&self) -> Option<f64> {
        match self.sum {
            None => self.value,
            Some(_) if self.seconds == 0.0 => None,
            Some(sum) if self.is_count => Some(sum),
            Some(sum) => Some(sum / self.seconds),
        }
    }

    pub fn peak(&self) -> Option<f64> {
        Some(self.peak?.max(self.value?))
    }

    /// The turns, with the one that is under way taken as ended. `None` while there is no value.
    fn turns_so_far(&self) -> Option<TurnScatter> {
        let value = self.value()?;
        let weight = match &self.errors {
            Some(errors) if !self.is_count => errors.weights,
            _ => self.seconds,
        };
        let mut turns = self.turns.clone().unwrap_or_else(TurnScatter::new);
        turns.end_turn(WeightedSum { sum: if self.is_count { value } else { value * weight }, weight });
        Some(turns)
    }

    pub fn error(&self) -> Option<f64> {
        self.errors.as_ref()?.of_value(self.value?, self.is_count)
    }

    pub fn is_mean_of_samples(&self) -> bool {
        self.sum.is_some() && !self.is_count && self.seconds > 0.0
    }

    fn add(&mut self, value: &Value, length: Duration) {
        let seconds = length.as_secs_f64();
        self.mixes_passes |= value.outcome.mixes_passes();
        match (&mut self.sum, &value.contribution, &value.outcome.number) {
            // A job that began under version 1 has no totals to add to.
            (Some(sum), _, Ok(number)) => {
                *sum += if self.is_count { *number } else { number * seconds };
                self.seconds += seconds;
            }
            (None, Some(contribution), _) => self.add_totals(contribution, value, length),
            (_, _, Err(gap)) => self.reason = gap.detail.to_string(),
            (None, None, Ok(_)) => self.reason = "its counters gave no totals".into(),
        }
    }

    fn add_totals(&mut self, contribution: &Contribution, value: &Value, length: Duration) {
        let had_no_value = self.totals.is_some() && self.value.is_none();
        let mut totals = contribution.totals.clone();
        if let Some(earlier) = &self.totals {
            totals.add(earlier);
        }
        self.value = if totals.has_unknown_work() { None } else { contribution.evaluate(&totals).number() };
        if totals.has_unknown_work() {
            self.reason = MISSED_ALL_WORK.into();
        } else if self.value.is_none() {
            self.reason = DIVIDES_BY_ZERO.into();
        } else if had_no_value {
            self.reason.clear();
        }
        self.totals = Some(totals);
        self.is_rate = contribution.is_rate();
        if let Some(why) = &value.caveat
            && self.value.is_some()
        {
            self.reason = why.to_string();
        }
        self.seconds += value.enabled.as_secs_f64();
        self.errors.get_or_insert_with(ErrorEstimate::new).add(value, contribution, length);
        if let Some(rate) = value.outcome.number()
            && contribution.is_rate()
            && length >= SHORTEST_FOR_A_PEAK
        {
            self.peak = Some(self.peak.map_or(rate, |peak| peak.max(rate)));
        }
    }
}
