//! The outcome of every measurement: a number with its flags, or the reason for none.

use std::sync::Arc;

use strum::VariantArray;

/// A value is the outcome of a measurement: a number with its flags, or the reason for none.
#[derive(Clone, Debug, PartialEq)]
pub struct Value {
    pub number: Result<f64, Gap>,
    pub flags: Flags,
    /// The share of the time, or of the dispatches, in which its scarcest counter was counted.
    pub coverage: f64,
    /// Half the width of a 95% interval around an estimate, in the value's unit.
    pub error: Option<f64>,
}

/// Says why there is no value.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Gap {
    pub cause: Cause,
    /// The counter or the fact that is lacking, or else a sentence. It may be empty.
    pub detail: Arc<str>,
}

/// Names the kind of reason for which there is no value.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cause {
    /// The formula is faulty, or asks for something that cannot be had.
    Unsupported,
    UnknownFact,
    /// It divides by zero, or its formula gives nothing for these counts.
    Undefined,
    /// No pass has one of its counters.
    NotCollected,
    NoDuration,
    /// One of its counters read zero, which cannot be true.
    NotCounting,
    /// It would have to combine passes whose dispatches do not pair up.
    RunsDiffer,
    /// Its pass had no turn.
    NotScheduled,
    Saturated,
    /// Somebody else had the GPU's counters.
    Held,
    Failed,
}

/// A flag marks a number that is to be read with care.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, strum::IntoStaticStr, VariantArray)]
#[strum(serialize_all = "snake_case")]
pub enum Flag {
    MixedPasses,
    /// Negative, above its peak, or a percentage above 100.
    OutOfRange,
    /// `NOISE_CLAMP` raised a negative difference to zero.
    Clamped,
    KnownDefect,
    /// Only some of the dispatches went into it.
    Partial,
    /// It is estimated from a part of the time, or of the dispatches.
    Scaled,
    /// The GPU counted more cycles than the dispatches can have lasted, and they were cut to that.
    CyclesCapped,
    /// It rests on such cycles as they were counted.
    ExcessCycles,
    /// The truth may be higher, as when some terms of a sum were not collected.
    LowerBound,
    /// The truth may be lower.
    UpperBound,
    /// One of its counters read zero throughout, which may be true or may mean that it was switched off.
    SuspectZero,
}

/// A set of flags, which takes no allocation.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Flags(u16);

impl Flags {
    /// Says whether the set has `flag`.
    pub fn contains(self, flag: &Flag) -> bool {
        self.0 & 1 << *flag as u16 != 0
    }

    /// Says whether the set has no flag.
    pub fn is_empty(self) -> bool {
        self.0 == 0
    }

    /// Adds `flag`.
    pub fn insert(&mut self, flag: Flag) {
        self.0 |= 1 << flag as u16;
    }

    /// Takes `flag` out.
    pub fn remove(&mut self, flag: Flag) {
        self.0 &= !(1 << flag as u16);
    }

    /// Returns the flags that either set has.
    pub fn union(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }

    /// Goes through the flags in the order of their declaration.
    pub fn iter(self) -> impl Iterator<Item = Flag> {
        let candidates = &Flag::VARIANTS[..(u16::BITS - self.0.leading_zeros()) as usize];
        candidates.iter().copied().filter(move |flag| self.contains(flag))
    }
}

impl FromIterator<Flag> for Flags {
    fn from_iter<I: IntoIterator<Item = Flag>>(flags: I) -> Self {
        Self(flags.into_iter().fold(0, |bits, flag| bits | 1 << flag as u16))
    }
}

impl Gap {
    /// Takes the cause, with the counter or fact that is lacking, or a sentence, as its `detail`.
    pub fn new(cause: Cause, detail: impl ToString) -> Self {
        Self { cause, detail: detail.to_string().into() }
    }
}

impl From<Cause> for Gap {
    fn from(cause: Cause) -> Self {
        Self { cause, detail: Arc::default() }
    }
}

impl From<Gap> for Value {
    fn from(gap: Gap) -> Self {
        Self { number: Err(gap), flags: Flags::default(), coverage: 0.0, error: None }
    }
}

impl Value {
    /// Returns the number, for a caller that does not care why there may be none.
    pub fn number(&self) -> Option<f64> {
        self.number.as_ref().ok().copied()
    }

    /// Returns the reason why there is no number, if there is none.
    pub fn gap(&self) -> Option<&Gap> {
        self.number.as_ref().err()
    }

    /// Says whether it has [`Flag::MixedPasses`].
    pub fn mixes_passes(&self) -> bool {
        self.flags.contains(&Flag::MixedPasses)
    }
}
