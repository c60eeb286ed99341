//! A limit on how much something may change, such as `time>+5%`.

use std::fmt;
use std::str::FromStr;

use super::Change;

const TIME: &str = "time";
/// With the seconds in each. A longer one comes before any that it ends in.
const TIME_UNITS: [(&str, f64); 5] = [("ns", 1e-9), ("us", 1e-6), ("µs", 1e-6), ("ms", 1e-3), ("s", 1.0)];
/// A change of just the threshold must not pass it, or fall short of it, by rounding.
const ROUNDING: f64 = 1e-9;
/// The chance that a change of just the threshold fails. The kernels divide it by their shares of the time.
const CHANCE_OF_FALSE_FAILURE: f64 = 0.025;
/// A kernel with less of the time counts as this much, so that it can still fail.
const LEAST_SHARE: f64 = 1e-4;

/// A gate is a change that makes a comparison fail. It is parsed from text such as `time>+5%`.
#[derive(Clone, Debug, PartialEq, serde_with::SerializeDisplay)]
pub struct Gate {
    written: String,
    subject: String,
    is_upper: bool,
    is_inclusive: bool,
    threshold: Threshold,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Threshold {
    /// A share of the base.
    Relative(f64),
    /// In the metric's own unit, or in seconds.
    Absolute(f64),
}

/// A judgement is what one gate says of one pair of kernels, or of their total.
#[derive(Clone, Debug, serde::Serialize)]
pub struct Judgement {
    pub gate: Gate,
    pub change: Change,
    pub passes_threshold: bool,
    /// The change is beyond the threshold by more than noise explains.
    pub failed: bool,
    /// The change has not failed, but the threshold is not ruled out.
    pub is_undecided: bool,
}

/// Says why text is not a gate, and how to write one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum MalformedGate {
    #[error("write a metric or time, > or <, and a change, in quotes: 'time>+5%', 'l2_hit_rate<-10' or 'time>+2us'")]
    Syntax,
    #[error("the threshold is a change and not a level, so give it a sign, as in 'occupancy<-10' or 'occupancy>+10'")]
    NoSign,
    #[error("a change in time is in %, ns, us, ms or s")]
    NoUnit,
}

impl FromStr for Gate {
    type Err = MalformedGate;

    fn from_str(text: &str) -> Result<Self, MalformedGate> {
        let written: String = text.split_whitespace().collect();
        let (subject, rest) = written.split_once(['>', '<']).ok_or(MalformedGate::Syntax)?;
        let (is_upper, is_inclusive) = (written[subject.len()..].starts_with('>'), rest.starts_with('='));
        let amount = rest.strip_prefix('=').unwrap_or(rest);
        let number =
            |digits: &str| digits.parse().ok().filter(|number: &f64| number.is_finite()).ok_or(MalformedGate::Syntax);
        let threshold = if let Some(percent) = amount.strip_suffix('%') {
            Threshold::Relative(number(percent)? / 100.0)
        } else if subject == TIME {
            let with_unit = TIME_UNITS.iter().find_map(|(unit, seconds)| Some((amount.strip_suffix(unit)?, seconds)));
            let (digits, seconds) = with_unit.ok_or(MalformedGate::NoUnit)?;
            Threshold::Absolute(number(digits)? * seconds)
        } else {
            Threshold::Absolute(number(amount)?)
        };
        if subject.is_empty() {
            return Err(MalformedGate::Syntax);
        }
        // Time is no percentage, so `time>5%` can only be a change. `occupancy>50%` looks like a level.
        let is_plainly_a_rise = subject == TIME && is_upper && matches!(threshold, Threshold::Relative(_));
        if !amount.starts_with(['+', '-']) && !is_plainly_a_rise {
            return Err(MalformedGate::NoSign);
        }
        Ok(Self { subject: subject.into(), is_upper, is_inclusive, threshold, written })
    }
}

impl fmt::Display for Gate {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str(&self.written)
    }
}

impl Gate {
    pub(crate) fn subject(&self) -> &str {
        &self.subject
    }

    /// Returns the metric or counter that the gate limits, or `None` if it limits time.
    pub fn metric(&self) -> Option<&str> {
        if self.subject == TIME { None } else { Some(&self.subject) }
    }

    /// Says whether the gate also limits the total time. A threshold in seconds is only one of a dispatch.
    pub(super) fn limits_total(&self) -> bool {
        self.subject == TIME && matches!(self.threshold, Threshold::Relative(_))
    }

    /// Judges a change in something that has this `share` of the time. Returns `None` if a side has no value.
    pub(super) fn judge(&self, change: Change, share: f64) -> Option<Judgement> {
        let passes_threshold = self.is_passed_by(&change)?;
        let towards_failure = if self.is_upper { 1.0 } else { -1.0 };
        let allowed = match self.threshold {
            Threshold::Relative(share) => share * change.base?.abs(),
            Threshold::Absolute(amount) => amount,
        };
        let excess = towards_failure * (change.difference()? - allowed);
        let scatter = change.variance.filter(|variance| variance.value > 0.0);
        let tolerated = CHANCE_OF_FALSE_FAILURE * share.max(LEAST_SHARE);
        let failed = passes_threshold && scatter.is_none_or(|variance| variance.chance_beyond(excess) < tolerated);
        let at_worst = change.new? + towards_failure * change.error().unwrap_or(0.0);
        let is_undecided = !failed && self.is_passed_by(&Change { new: Some(at_worst), ..change })?;
        Some(Judgement { gate: self.clone(), change, passes_threshold, failed, is_undecided })
    }

    /// Returns the judgement on a change that cannot rule the threshold out, whatever its size.
    pub(super) fn undecided(&self, change: Change) -> Judgement {
        let passes_threshold = self.is_passed_by(&change) == Some(true);
        Judgement { gate: self.clone(), change, passes_threshold, failed: false, is_undecided: true }
    }

    /// Says whether the gate would fail if the base of `change` stayed as it is.
    pub(super) fn demands_a_change(&self, change: &Change) -> bool {
        self.is_passed_by(&Change { new: change.base, ..*change }) == Some(true)
    }

    /// Whether `change` is beyond the threshold. `None` if a side has no value.
    pub(super) fn is_passed_by(&self, change: &Change) -> Option<bool> {
        let (amount, threshold) = match self.threshold {
            Threshold::Relative(share) => (change.relative_or_infinite()?, share),
            Threshold::Absolute(amount) => (change.difference()?, amount),
        };
        let excess = if self.is_upper { amount - threshold } else { threshold - amount };
        let margin = ROUNDING * threshold.abs();
        Some(if self.is_inclusive { excess >= -margin } else { excess > margin })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_gate_is_passed_only_beyond_its_threshold() {
        for (gate, base, new, expected) in [
            ("time>+5%", 1.0, 1.05, false),
            ("time >= 5 %", 1.0, 1.05, true),
            ("time>5%", 1.0, 1.06, true),
            ("time>-10%", 1.0, 0.95, true),
            ("time>+2us", 1e-6, 4e-6, true),
            ("time>+2ms", 1e-6, 4e-6, false),
            ("l2_hit_rate<-10", 50.0, 42.0, false),
            ("l2_hit_rate<-10%", 50.0, 42.0, true),
            ("scratch_per_item>+50%", 0.0, 8.0, true),
            ("scratch_per_item>+0", 0.0, 0.0, false),
        ] {
            let change = Change::exact(Some(base), Some(new));
            assert_eq!(gate.parse::<Gate>().unwrap().is_passed_by(&change), Some(expected), "{gate}");
        }
    }

    #[test]
    fn what_could_be_misread_is_refused() {
        for (gate, expected) in [
            ("time", MalformedGate::Syntax),
            (">+5%", MalformedGate::Syntax),
            ("time>+nan%", MalformedGate::Syntax),
            ("occupancy>+5us", MalformedGate::Syntax),
            ("time>+5", MalformedGate::NoUnit),
            ("time>5ms", MalformedGate::NoSign),
            ("occupancy<50%", MalformedGate::NoSign),
        ] {
            assert_eq!(gate.parse::<Gate>(), Err(expected), "{gate}");
        }
    }
}
