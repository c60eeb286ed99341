//! Whether a capture is due: by the clock, by the program's ROCTx calls, or because `rocpmc capture` asked for one.
//!
//! Everything here is atomic, since a program may fork while another of its threads opens a range.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize};
use std::time::{Duration, Instant};

use crate::Captures;

/// How many captures the program has begun through this library's own functions. It may do so before the SDK starts.
pub static OPEN_CAPTURES: AtomicUsize = AtomicUsize::new(0);

pub struct Schedule {
    pub captures: Captures,
    origin: Instant,
    open_regions: AtomicUsize,
    is_paused: AtomicBool,
    is_cancelled: AtomicBool,
    /// When the latest window that began late ends, and the latest request, in nanoseconds from `origin`.
    late_until: AtomicU64,
    requested_until: AtomicU64,
}

pub fn nanoseconds(time: Duration) -> u64 {
    time.as_nanos().try_into().unwrap_or(u64::MAX)
}

impl Schedule {
    pub fn new(captures: Captures) -> Self {
        Self {
            is_paused: captures.paused.into(),
            captures,
            origin: Instant::now(),
            open_regions: 0.into(),
            is_cancelled: false.into(),
            late_until: 0.into(),
            requested_until: 0.into(),
        }
    }

    fn now(&self) -> u64 {
        nanoseconds(self.origin.elapsed())
    }

    pub fn is_due(&self) -> bool {
        !self.is_cancelled.load(Relaxed) && (self.captures.is_whole_run() || self.is_due_at(self.now()))
    }

    fn is_due_at(&self, now: u64) -> bool {
        let has_region = self.captures.region.is_none() || self.open_regions.load(Relaxed) > 0;
        let is_in_window = self.left_of_window(now) > 0 || now < self.late_until.load(Relaxed);
        let is_asked_for = now < self.requested_until.load(Relaxed) || OPEN_CAPTURES.load(Relaxed) > 0;
        is_asked_for || (has_region && is_in_window && !self.is_paused.load(Relaxed))
    }

    /// Zero outside the windows of time.
    fn left_of_window(&self, now: u64) -> u64 {
        let Captures { delay, duration, every, .. } = self.captures;
        let Some(since_first) = now.checked_sub(delay.map_or(0, nanoseconds)) else { return 0 };
        let since_latest = every.and_then(|every| since_first.checked_rem(nanoseconds(every))).unwrap_or(since_first);
        duration.map_or(u64::MAX, nanoseconds).saturating_sub(since_latest)
    }

    /// Says that a capture has just begun, `lateness` after it was due. It then lasts that much longer.
    pub fn extend(&self, lateness: Duration) {
        self.extend_at(self.now(), nanoseconds(lateness));
    }

    fn extend_at(&self, now: u64, lateness: u64) {
        let due = now.saturating_sub(lateness);
        self.late_until.store(now.saturating_add(self.left_of_window(due)), Relaxed);
        let left_of_request = self.requested_until.load(Relaxed).saturating_sub(due);
        self.requested_until.fetch_max(now.saturating_add(left_of_request), Relaxed);
    }

    /// Ends the capture that is under way, and allows no other.
    pub fn cancel(&self) {
        self.is_cancelled.store(true, Relaxed);
    }

    pub fn request(&self, duration: Duration) {
        self.requested_until.fetch_max(self.now().saturating_add(nanoseconds(duration)), Relaxed);
    }

    pub fn is_requested(&self) -> bool {
        self.now() < self.requested_until.load(Relaxed)
    }

    /// A run that did not start paused pays no heed to this.
    pub fn set_paused(&self, is_paused: bool) {
        self.is_paused.store(is_paused && self.captures.paused, Relaxed);
    }

    /// Returns whether the range is one of those to capture, which must then be closed here too.
    pub fn open_range(&self, name: &[u8]) -> bool {
        let matches = self.captures.region.as_ref().is_some_and(|region| region.matches(name));
        if matches {
            self.open_regions.fetch_add(1, Relaxed);
        }
        matches
    }

    pub fn close_range(&self) {
        self.open_regions.fetch_sub(1, Relaxed);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The times before 12 at which a capture is due, if the first, due at 1, begins `lateness` after that.
    fn due_times(captures: Captures, lateness: u64) -> Vec<u64> {
        let schedule = Schedule::new(captures);
        schedule.extend_at(1 + lateness, lateness);
        (1 + lateness..12).filter(|now| schedule.is_due_at(*now)).collect()
    }

    #[test]
    fn windows_follow_the_delay_and_recur_and_only_a_late_one_ends_later() {
        let time = |count| Some(Duration::from_nanos(count));
        let once = Captures { delay: time(1), duration: time(2), ..Captures::default() };
        assert_eq!(due_times(once.clone(), 0), [1, 2]);
        assert_eq!(due_times(once.clone(), 3), [4, 5]);
        assert_eq!(due_times(Captures { every: time(5), ..once.clone() }, 0), [1, 2, 6, 7, 11]);
        assert_eq!(due_times(Captures { every: time(3), ..once }, 2), [3, 4, 5, 7, 8, 10, 11]);
        assert_eq!(due_times(Captures { delay: time(10), ..Captures::default() }, 0), [10, 11]);
        assert!(due_times(Captures { paused: true, ..Captures::default() }, 3).is_empty());
    }
}
