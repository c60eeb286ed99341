//! For how much of a window's time the GPU was busy, given that its counters count only cycles.
//!
//! At one clock, the share of time is the share of cycles. A GPU that sleeps between bursts of work counts few idle
//! cycles, so in a window in which it wakes or falls asleep, the busy cycles are taken to have run at the top clock.
//! Such a window shows by a clock that is far from that of the window before.
//!
//! A GPU that sleeps in every window looks just like one that is throttled. A short window, the **probe**, tells the
//! two apart: it catches the first asleep or awake, and the second at the same clock as ever.

use std::ops::RangeInclusive;
use std::time::Duration;

/// Sleep divides the clock by more than ten, while the power limit takes no more than a third off it.
const WAKING_FACTOR: f64 = 1.5;
/// The share by which two readings of one steady clock may differ.
pub const STEADY_CLOCK: f64 = 0.01;
/// A sleeping GPU's clock is at least this share of the top one. An MI300X's is 6%.
const SLEEPING_CLOCK: f64 = 0.04;
/// Probes differ in length, or a periodic load could show every one of them its mean clock.
const PROBE_MILLIS: RangeInclusive<u64> = 3..=9;
/// A window of up to this length serves as a probe.
pub const LONGEST_PROBE: Duration = Duration::from_millis(25);
const PROBE_EVERY: Duration = Duration::from_secs(1);
/// A probe costs a change of passes, so it is made only if it could move the busy share by more than this.
const WORTH_A_PROBE: f64 = 0.02;

/// The cycles of one window, as seconds at the top clock.
#[derive(Clone, Copy)]
pub struct Cycles {
    pub all: f64,
    pub busy: f64,
}

#[derive(Clone, Copy)]
pub struct BusyTime {
    pub seconds: f64,
    /// The seconds by which that may be off.
    pub error: f64,
    /// What the busy cycles, and what all cycles, are multiplied by to be in proportion to time.
    pub busy_factor: f64,
    pub all_factor: f64,
}

/// Follows the windows of one GPU, in the order in which they were counted.
#[derive(Default)]
pub struct BusyTimer {
    /// The mean clock of the last window, as a share of the top one.
    pub last_clock: Option<f64>,
    /// When the last probe ended.
    probed_at: Option<Duration>,
    /// Whether each of the last two probes found another clock. One alone may find the mean clock by chance.
    probes_differed: [bool; 2],
    /// The last window's busy time depends on whether the GPU slept.
    is_ambiguous: bool,
}

impl BusyTimer {
    /// The length of the probe that is due, if one is.
    pub fn due_probe(&self, now: Duration) -> Option<Duration> {
        let is_due = self.is_ambiguous && self.probed_at.is_none_or(|ended| now >= ended + PROBE_EVERY);
        is_due.then(|| Duration::from_millis(fastrand::Rng::with_seed(now.as_nanos() as u64).u64(PROBE_MILLIS)))
    }

    pub fn add(&mut self, cycles: Cycles, length: Duration, end: Duration) -> BusyTime {
        let window = length.as_secs_f64();
        let clock = cycles.all / window;
        let change = self.last_clock.replace(clock).map(|last| (clock / last).max(last / clock));
        let has_jumped = change.is_some_and(|change| change > WAKING_FACTOR);
        if length <= LONGEST_PROBE && change.is_some() {
            self.probed_at = Some(end);
            self.probes_differed = [has_jumped, self.probes_differed[0]];
        }
        let at_one_clock = (cycles.busy / clock).min(window);
        let longest_sleep = (cycles.all - cycles.busy) / SLEEPING_CLOCK;
        let with_sleep = cycles.busy.max(window - longest_sleep).min(at_one_clock);
        let difference = at_one_clock - with_sleep;
        self.is_ambiguous = difference > WORTH_A_PROBE * window;

        let is_probed = self.probed_at.is_some_and(|ended| end < ended + 2 * PROBE_EVERY);
        let has_slept = has_jumped || (is_probed && self.probes_differed.contains(&true));
        let seconds = if has_slept { with_sleep } else { at_one_clock };
        let below = match change {
            Some(change) if is_probed && !has_slept => difference * (1.0 - 1.0 / change),
            _ => difference,
        };
        // A clock that follows the load is lower in the busy cycles than in the idle ones, which makes them last longer.
        let longest = (window - (cycles.all - cycles.busy)).min(WAKING_FACTOR * at_one_clock);
        let is_steady = change.is_some_and(|change| change < 1.0 + STEADY_CLOCK);
        let error = if is_steady { below } else { below.max(longest - at_one_clock) };
        let busy_factor = if cycles.busy > 0.0 { seconds / cycles.busy } else { 1.0 };
        BusyTime { seconds, error, busy_factor, all_factor: 1.0 / clock }
    }
}
