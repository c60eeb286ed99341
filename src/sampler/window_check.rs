//! Checks each window by the two clock counters that go into every pass: GRBM_GUI_ACTIVE for the busy cycles, and
//! GRBM_COUNT for all cycles.
//!
//! A window is dropped only if no clock could give its cycles. That happens when a profiler that counts dispatches
//! clears and stops the same registers around each kernel. A stricter check would drop the windows in which the clock
//! changes, which are those in which work starts and ends, and so bias every total.

use std::time::Duration;

use rocpmc_core::catalog::{Catalog, CounterId};

use super::busy_time::{BusyTimer, Cycles, STEADY_CLOCK};
use super::dropped_windows::DroppedWindows;
use super::restarts::Backoff;
use super::window::{ValidWindow, position_in_pass};
use super::{Cause, Gap};
use crate::device::{PassRegisters, Window};

const BUSY: &str = "GRBM_GUI_ACTIVE";
const CYCLES: &str = "GRBM_COUNT";

// The limits of any engine clock, as multiples of the top one that the driver states. They are generous on purpose.
const FASTEST_CLOCK: f64 = 1.5;
const SLOWEST_BUSY_CLOCK: f64 = 0.15;
const SLOWEST_IDLE_CLOCK: f64 = 0.005;
/// The top clock of a GPU whose driver states none.
const TYPICAL_TOP_HERTZ: f64 = 2e9;
/// The time by which even quick calls may lengthen a window.
const CALL_SECONDS: f64 = 0.0005;

/// After an impossible window a profiler is suspected, until possible windows have covered this much time.
const SUSPECTED_FOR: Duration = Duration::from_secs(5);
/// How long the card is left alone after a further impossible window: the first time, and at most.
const PAUSE: (Duration, Duration) = (Duration::from_secs(1), Duration::from_secs(60));
pub const DISTURBED: &str = "GRBM_COUNT does not fit the length of a window, so another profiler may be using the \
                             counters. Run profilers under `rocpmc hold`";

/// The clock counters that a GPU has, in the order in which they get free registers.
pub fn counters(catalog: &Catalog) -> impl Iterator<Item = CounterId> {
    let ids = [BUSY, CYCLES].into_iter().filter_map(|name| catalog.id(name));
    ids.filter(|id| catalog.counters[*id].uses().len() == 1)
}

/// Checks the windows of one GPU, in the order in which they were counted. The check outlives the GPU's subscribers.
#[derive(Default)]
pub struct WindowCheck {
    pub dropped: DroppedWindows,
    pub busy_timer: BusyTimer,
    last_end: Duration,
    /// How much time must still be counted before a profiler is no longer suspected.
    suspected_for: Duration,
    pause: Backoff,
}

impl WindowCheck {
    pub fn suspects_profiler(&self) -> bool {
        !self.suspected_for.is_zero()
    }

    /// Whether the card is to be left to the suspected profiler, whose values sampling would corrupt too.
    pub fn is_paused(&self, now: Duration) -> bool {
        self.pause.waiting(now).is_some()
    }

    /// `asked_at` is when the worker was asked to open the window.
    pub fn check<'a>(
        &mut self,
        catalog: &Catalog,
        pass: &PassRegisters,
        window: &'a Window,
        asked_at: Duration,
    ) -> Result<ValidWindow<'a>, Gap> {
        let stated_hertz = f64::from(catalog.topology.max_clock_mhz) * 1e6;
        let seconds_of = |name: &str| {
            let counts = window.counts.get(position_in_pass(pass, catalog.get(name)?.uses().first()?)?)?;
            let hertz = if stated_hertz > 0.0 { stated_hertz } else { TYPICAL_TOP_HERTZ };
            Some(counts.total / counts.values.len().max(1) as f64 / hertz)
        };
        let (work, cycles) = (seconds_of(BUSY), seconds_of(CYCLES));
        let (measured, slack) = (window.end.saturating_sub(window.start).as_secs_f64(), window.slack.as_secs_f64());
        if cycles.is_some_and(|all| !is_possible(Cycles { all, busy: work.unwrap_or(0.0) }, measured, slack)) {
            return Err(self.note_impossible(window.end));
        }

        let (overrun, length_error) = self.overrun(cycles, measured, slack);
        let overrun = Duration::from_secs_f64(overrun);
        // Which end overran is not known and does not matter, as long as no two windows overlap.
        let earlier = overrun.min(window.start.saturating_sub(asked_at.max(self.last_end)));
        let (start, end) = (window.start - earlier, window.end + (overrun - earlier));
        let length = end.saturating_sub(start);
        self.last_end = end;
        let busy_time = match (work, cycles) {
            (Some(busy), Some(all)) if all > 0.0 && !length.is_zero() => {
                Some(self.busy_timer.add(Cycles { all, busy }, length, end))
            }
            _ => None,
        };
        let is_suspect = self.suspects_profiler();
        self.suspected_for = self.suspected_for.saturating_sub(length);
        if !self.suspects_profiler() {
            self.pause = Backoff::default();
        }
        Ok(ValidWindow { counts: &window.counts, start, end, work, busy_time, length_error, is_suspect })
    }

    fn note_impossible(&mut self, now: Duration) -> Gap {
        let why = Gap::new(Cause::Failed, DISTURBED);
        if self.suspects_profiler() {
            self.pause.fail(why.clone(), now, PAUSE.0, PAUSE.1);
        }
        self.suspected_for = SUSPECTED_FOR;
        why
    }

    /// The seconds by which a slow call let a window count for longer than was `measured`, and how far off that may be.
    /// The window's cycles are taken to have run at the clock of the window before.
    fn overrun(&self, cycles: Option<f64>, measured: f64, slack: f64) -> (f64, f64) {
        let Some(cycles) = cycles else { return (slack / 2.0, slack / 2.0) };
        let by_clock = cycles / self.busy_timer.last_clock.unwrap_or(1.0) - measured;
        if by_clock.abs() < STEADY_CLOCK * measured {
            return (by_clock.clamp(0.0, slack), 0.0);
        }
        let least = (cycles - measured).clamp(0.0, slack);
        let overrun = by_clock.clamp(least, slack);
        (overrun, (overrun - least).max(slack - overrun))
    }
}

/// Whether any clock gives these cycles in a window of `length` seconds, which may have been `slack` seconds longer.
fn is_possible(Cycles { all, busy }: Cycles, length: f64, slack: f64) -> bool {
    let shortest = all / FASTEST_CLOCK;
    let longest = busy / SLOWEST_BUSY_CLOCK + (all - busy).max(0.0) / SLOWEST_IDLE_CLOCK;
    busy <= all + CALL_SECONDS && shortest <= length + slack + CALL_SECONDS && length <= longest + CALL_SECONDS
}
