//! The two counters that go into every pass. GRBM_GUI_ACTIVE says how much work a window saw, and GRBM_COUNT whether
//! the registers counted for just as long as the window is thought to have lasted.
//!
//! A profiler that counts dispatches clears and stops the same registers around each kernel, which leaves a window with
//! too few cycles. So does a clock that slows down, and only the clock's history tells the two apart.

use rocpmc_core::catalog::{Catalog, CounterId};

use super::clock_history::{ClockHistory, Cycles};
use super::dropped_windows::DroppedWindows;
use super::window::{ValidWindow, position_in_pass};
use super::{Cause, Gap};
use crate::device::{PassRegisters, Window};

/// The first has the first claim on a free register.
const NAMES: [&str; 2] = [BUSY, CYCLES];
const BUSY: &str = "GRBM_GUI_ACTIVE";
const CYCLES: &str = "GRBM_COUNT";

// The limits of any engine clock, as multiples of the top one that the driver states. They are generous on purpose.
const FASTEST_CLOCK: f64 = 1.5;
const SLOWEST_BUSY_CLOCK: f64 = 0.15;
const SLOWEST_IDLE_CLOCK: f64 = 0.005;
/// For a GPU whose driver states none.
const TYPICAL_TOP_HERTZ: f64 = 2e9;

/// The time by which even quick calls may lengthen a window.
const CALL_SECONDS: f64 = 0.0005;
/// The share of a window by which slow calls may have lengthened it.
const MOST_SLACK: f64 = 0.02;
/// For each window whose cycles do not fit, so many that do are dropped as well, since they may fit by chance.
const PROBATION_WINDOWS: u32 = 2;
const LONGEST_PROBATION: u32 = 16;

const SLOW_CALL: &str = "a call into rocprofiler-sdk took so long that the length of its window is not sure";
const DISTURBED: &str = "GRBM_COUNT does not fit the length of its window: another profiler may be using the counters, \
                         or the clock has just dropped. Run profilers under `rocpmc hold`";

/// Those of the two that a GPU has.
pub fn counters(catalog: &Catalog) -> impl Iterator<Item = CounterId> {
    NAMES.into_iter().filter_map(|name| catalog.id(name)).filter(|id| catalog.counters[*id].uses().len() == 1)
}

/// Judges the windows of one GPU, in the order in which they were counted. It outlives the GPU's subscribers.
#[derive(Default)]
pub struct WindowCheck {
    pub dropped: DroppedWindows,
    history: ClockHistory,
    /// How many windows that fit are still to be dropped.
    probation: u32,
}

impl WindowCheck {
    pub fn judge<'a>(
        &mut self,
        catalog: &Catalog,
        pass: &PassRegisters,
        window: &'a Window,
    ) -> Result<ValidWindow<'a>, Gap> {
        let stated_hertz = f64::from(catalog.topology.max_clock_mhz) * 1e6;
        let seconds_of = |name: &str| {
            let counts = window.counts.get(position_in_pass(pass, catalog.get(name)?.uses().first()?)?)?;
            let hertz = if stated_hertz > 0.0 { stated_hertz } else { TYPICAL_TOP_HERTZ };
            Some(counts.total / counts.values.len().max(1) as f64 / hertz)
        };
        let (work, cycles) = (seconds_of(BUSY), seconds_of(CYCLES));
        let length = window.end.saturating_sub(window.start).as_secs_f64();
        let mut slack = window.slack.as_secs_f64();
        if cycles.is_some_and(|cycles| self.history.confirms(cycles / length)) {
            slack = 0.0;
        }
        if slack > CALL_SECONDS.max(MOST_SLACK * length) {
            return Err(Gap::new(Cause::Failed, SLOW_CALL));
        }
        let is_trusted = match cycles {
            Some(cycles) if length > CALL_SECONDS => self.trusts(cycles, work.unwrap_or(0.0), length, slack),
            _ => self.serve_probation(),
        };
        if !is_trusted {
            return Err(Gap::new(Cause::Failed, DISTURBED));
        }
        Ok(ValidWindow { window, work, slack })
    }

    fn trusts(&mut self, cycles: f64, busy: f64, length: f64, slack: f64) -> bool {
        let per_second = Cycles { all: cycles / length, busy: busy / length };
        if !is_possible(cycles, busy, length, slack) {
            self.history.forget_unexpected();
        } else if self.history.expects(per_second) {
            // A window that may have fitted by chance must not lower what is expected of the next.
            let is_trusted = self.serve_probation();
            if is_trusted {
                self.history.remember(per_second);
            }
            return is_trusted;
        } else if self.history.settles_at(per_second) {
            self.probation = 0;
            return true;
        }
        self.probation = (self.probation + PROBATION_WINDOWS).min(LONGEST_PROBATION);
        false
    }

    /// Counts a window that fits, and returns whether the probation was over before it.
    fn serve_probation(&mut self) -> bool {
        let is_over = self.probation == 0;
        self.probation = self.probation.saturating_sub(1);
        is_over
    }
}

/// Whether any clock gives these cycles in a window. All are in seconds, and cycles count at the top clock.
fn is_possible(cycles: f64, busy: f64, length: f64, slack: f64) -> bool {
    let shortest = cycles / FASTEST_CLOCK;
    let longest = busy / SLOWEST_BUSY_CLOCK + (cycles - busy).max(0.0) / SLOWEST_IDLE_CLOCK;
    busy <= cycles + CALL_SECONDS && shortest <= length + slack + CALL_SECONDS && length <= longest
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;
    use std::time::Duration;

    use rocpmc_core::catalog::Catalogs;

    use super::*;
    use crate::device::RegisterCounts;

    const LENGTH: Duration = Duration::from_millis(50);

    struct Gpu {
        catalog: Arc<Catalog>,
        window_check: WindowCheck,
        now: Duration,
    }

    impl Gpu {
        fn new() -> Self {
            let catalog = Catalogs::builtin().typical("gfx942").unwrap();
            Self { catalog, window_check: WindowCheck::default(), now: Duration::ZERO }
        }

        fn passes(&mut self, clock: f64, busy_share: f64) -> bool {
            let pass = counters(&self.catalog).map(|id| self.catalog.counters[id].uses()[0]).collect();
            let cycles = clock * f64::from(self.catalog.topology.max_clock_mhz) * 1e6 * LENGTH.as_secs_f64();
            let counts =
                [cycles * busy_share, cycles].map(|count| RegisterCounts::new(Arc::new([]), vec![count as u64]));
            let window =
                Window { start: self.now, end: self.now + LENGTH, slack: Duration::ZERO, counts: counts.into() };
            self.now += LENGTH;
            self.window_check.judge(&self.catalog, &pass, &window).is_ok()
        }

        /// How many of so many windows pass, with clocks drawn from between the two.
        fn passed(&mut self, windows: usize, lowest: f64, highest: f64, busy_share: f64) -> usize {
            let mut random = fastrand::Rng::with_seed(self.now.as_millis() as u64);
            let mut passed = 0;
            for _ in 0..windows {
                if self.passes(lowest + (highest - lowest) * random.f64(), busy_share) {
                    passed += 1;
                }
            }
            passed
        }
    }

    #[test]
    fn a_clock_that_follows_the_load_costs_few_windows() {
        let (mut gpu, mut random, mut dropped) = (Gpu::new(), fastrand::Rng::with_seed(1), 0);
        for _ in 0..100 {
            let (clock, busy_share) = [(0.07, 0.0), (0.9, 0.5), (0.7, 1.0), (0.95, 1.0)][random.usize(..4)];
            dropped += (0..40).filter(|_| !gpu.passes(clock * (0.95 + 0.1 * random.f64()), busy_share)).count();
        }
        assert!(dropped < 100, "{dropped} of 4000");
    }

    #[test]
    fn registers_that_are_cleared_or_given_to_other_events_are_noticed() {
        let (mut gpu, mut random) = (Gpu::new(), fastrand::Rng::with_seed(1));
        for _ in 0..100 {
            gpu.passed(LONGEST_PROBATION as usize, 1.0, 1.0, 1.0);
            assert!((0..10).all(|_| gpu.passes(1.0, 1.0)));
            let busy_share = [0.0, 0.5, 1.0][random.usize(..3)];
            assert!((0..20).all(|_| !gpu.passes(0.97 * random.f64(), busy_share)));
        }
    }

    #[test]
    fn a_profiler_is_never_believed_however_early_it_came_and_however_long_it_stays() {
        for busy_share in [0.0, 0.5, 1.0] {
            for windows_before in [0, 1, 100] {
                let mut gpu = Gpu::new();
                assert_eq!(gpu.passed(windows_before, 1.0, 1.0, busy_share), windows_before);
                assert_eq!(gpu.passed(20_000, 0.0, 0.95, busy_share), 0, "{busy_share}, {windows_before}");
                assert_eq!(gpu.passed(100, 1.0, 1.0, busy_share), 100 - LONGEST_PROBATION as usize);
            }
        }
    }

    #[test]
    fn a_clock_that_has_slept_or_wandered_does_not_open_the_gate() {
        for (lowest, highest, busy_share) in [(0.06, 0.06, 0.0), (0.7, 1.0, 1.0)] {
            let mut gpu = Gpu::new();
            assert!(gpu.passed(200, lowest, highest, busy_share) > 150);
            // Nothing betrays the first windows, if they happen to have a clock that the GPU has had.
            gpu.passed(10, 0.0, 0.9, 1.0);
            assert_eq!(gpu.passed(20_000, 0.0, 0.9, 1.0), 0, "{lowest}");
        }
    }

    #[test]
    fn a_clock_that_is_throttled_pinned_or_asleep_comes_to_be_believed() {
        let clocks =
            [(0.6, 0.6, 1.0, 4), (0.6, 0.85, 1.0, 30), (0.3, 0.3, 1.0, 63), (0.06, 0.06, 0.0, 4), (0.05, 0.1, 0.0, 40)];
        for (lowest, highest, busy_share, most_dropped) in clocks {
            for windows_before in [0, 100] {
                let mut gpu = Gpu::new();
                gpu.passed(windows_before, 1.0, 1.0, busy_share);
                let dropped = 1000 - gpu.passed(1000, lowest, highest, busy_share);
                assert!(dropped <= most_dropped, "{dropped} from {lowest} to {highest}");
            }
        }
    }

    #[test]
    fn a_gpu_that_sleeps_between_bursts_keeps_the_windows_that_have_both() {
        let (mut gpu, mut random) = (Gpu::new(), fastrand::Rng::with_seed(1));
        gpu.passed(10, 0.06, 0.06, 0.0);
        for _ in 0..1000 {
            let awake = random.f64();
            let clock = awake + 0.06 * (1.0 - awake);
            assert!(gpu.passes(clock, awake / clock), "{awake}");
        }
    }
}
