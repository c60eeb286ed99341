//! Counting for one turn in each period, since even idle profiling queues are reported to slow jobs.
//!
//! A turn has a pseudo-random place in its period, so that no periodic load is always seen in the same phase. The place
//! depends on the wall clock alone, so all nodes count at once, and a job on many is disturbed only once per period.

use std::time::{Duration, SystemTime};

/// A worker may take this long to start for a turn.
const SLOW_START: Duration = Duration::from_secs(10);

#[derive(Clone, Copy, Debug)]
pub struct DutyCycle {
    pub count_for: Duration,
    pub period: Duration,
}

impl DutyCycle {
    /// When the turn of the period that holds `time` begins.
    fn turn_around(&self, time: SystemTime) -> SystemTime {
        let since_epoch = time.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default().as_nanos();
        let period = self.period.as_nanos();
        let places = period / self.count_for.as_nanos();
        let place = fastrand::Rng::with_seed((since_epoch / period) as u64).u128(..places);
        time - Duration::from_nanos((since_epoch % period) as u64)
            + Duration::from_nanos((period / places * place) as u64)
    }

    pub fn turn_of_next_period(&self, now: SystemTime) -> SystemTime {
        self.turn_around(now + self.period)
    }

    pub fn first_turn_after(&self, now: SystemTime) -> SystemTime {
        let in_this_period = self.turn_around(now);
        if in_this_period >= now { in_this_period } else { self.turn_of_next_period(now) }
    }

    /// A turn ends on the nearest whole sample of each GPU, since a part of one may lack some passes.
    pub fn is_turn_over<'a>(&self, mut covered: impl Iterator<Item = &'a Duration>, interval: Duration) -> bool {
        covered.all(|covered| *covered + interval / 2 >= self.count_for)
    }

    /// A longer time without samples is no rest between two turns, but a gap.
    pub fn longest_rest(&self) -> Duration {
        2 * self.period + SLOW_START
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_period_has_one_turn_and_each_place_is_as_likely() {
        let duty = DutyCycle { count_for: Duration::from_secs(5), period: Duration::from_secs(60) };
        let mut turn = duty.first_turn_after(SystemTime::UNIX_EPOCH + Duration::from_secs(1_800_000_000));
        let mut turns_at = [0; 12];
        for period in 30_000_000..30_012_000 {
            let seconds = turn.duration_since(SystemTime::UNIX_EPOCH).unwrap().as_secs();
            assert_eq!(seconds / 60, period);
            turns_at[(seconds % 60 / 5) as usize] += 1;
            turn = duty.turn_of_next_period(turn + Duration::from_millis(200));
        }
        assert!(turns_at.iter().all(|turns| (900..1100).contains(turns)), "{turns_at:?}");
    }
}
