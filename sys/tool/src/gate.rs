//! Starts and stops the SDK's counting at the only moments at which that cannot hang the program.
//!
//! The SDK deadlocks if it is switched while a dispatch is being enqueued or completed, or while kernels that wait for
//! each other are on either side of the switch. So every launch passes this gate first. The launch that finds a switch
//! due is held, with all that follow, until no kernel of the process is in flight. The runtime's handler thread then
//! switches, since only it knows that the last completion is over.
//!
//! No wait here is without a limit. If the kernels do not finish, the launches go on, and a later one tries again.

use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use crate::schedule::Schedule;

/// Launches are let go when no kernel has finished for this long. It doubles with each attempt that fails.
const FIRST_PATIENCE: Duration = Duration::from_secs(1);
const MAX_PATIENCE: Duration = Duration::from_secs(8);
/// The SDK makes up to nine packets of a dispatch, and the program's own barriers need room too.
const SLOTS_PER_DISPATCH: usize = 16;

pub struct Gate {
    pub schedule: Schedule,
    state: Mutex<State>,
    changed: Condvar,
}

/// One of the runtime's queues.
#[derive(Clone, Copy)]
pub struct Queue {
    pub id: u64,
    pub slots: usize,
}

/// What the gate lets a launching thread do.
pub struct Entry {
    /// False if the queue is so full that the runtime could reorder packets that are passed on in several calls.
    pub has_room: bool,
    /// Both stay so until the dispatches have finished.
    pub is_counting: bool,
    pub has_counted: bool,
}

#[derive(Default)]
struct State {
    is_counting: bool,
    has_counted: bool,
    /// A switch has become unsafe, and none is made any more.
    is_locked: bool,
    /// The process is ending, and launches wait until the SDK has.
    is_closed: bool,
    /// Those with dispatches that have entered and not finished.
    busy: Vec<Busy>,
    finished: u64,
    attempt: Option<Attempt>,
    attempts_ended: u64,
    failures: u32,
    has_missed: Missed,
    waiting_threads: usize,
}

struct Busy {
    queue: u64,
    in_flight: usize,
    /// How many of those outlasted a wait. Nothing waits again before they have finished.
    stragglers: usize,
    /// A launch waited in vain for room, and no kernel of the queue has finished since.
    is_stuck: bool,
}

struct Attempt {
    began: Instant,
    is_posted: bool,
}

#[derive(Clone, Copy, Default)]
pub struct Missed {
    pub start: bool,
    pub end: bool,
}

/// What the thread that writes the file needs to know.
pub struct Status {
    pub is_counting: bool,
    pub is_requested: bool,
    /// Whether a kernel that did not finish has ever kept a capture from beginning, and from ending.
    pub has_missed: Missed,
    pub in_flight: usize,
    pub finished: u64,
}

impl Queue {
    /// The most dispatches that may be in flight on it.
    pub fn capacity(self) -> usize {
        (self.slots / SLOTS_PER_DISPATCH).max(1)
    }
}

impl State {
    fn has_stragglers(&self) -> bool {
        self.busy.iter().any(|busy| busy.stragglers > 0)
    }

    fn has_room(&self, queue: Queue, dispatches: usize) -> bool {
        self.in_flight_on(queue) + dispatches <= queue.capacity()
    }

    fn in_flight_on(&self, queue: Queue) -> usize {
        self.busy.iter().find(|busy| busy.queue == queue.id).map_or(0, |busy| busy.in_flight)
    }

    fn add(&mut self, queue: u64, dispatches: usize) {
        match self.busy.iter_mut().find(|busy| busy.queue == queue) {
            Some(busy) => busy.in_flight += dispatches,
            None => self.busy.push(Busy { queue, in_flight: dispatches, stragglers: 0, is_stuck: false }),
        }
    }

    fn end_attempt(&mut self) -> Option<Attempt> {
        self.attempts_ended += 1;
        self.attempt.take()
    }
}

type Guard<'a> = MutexGuard<'a, State>;

impl Gate {
    pub fn new(schedule: Schedule) -> Self {
        Self { schedule, state: Mutex::default(), changed: Condvar::new() }
    }

    fn state(&self) -> Guard<'_> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Waits until `is_over` says so, or until `progress` has not changed for `patience`.
    fn wait<'a>(
        &self,
        mut state: Guard<'a>,
        patience: Duration,
        progress: impl Fn(&State) -> u64,
        mut is_over: impl FnMut(&mut State) -> bool,
    ) -> Guard<'a> {
        let (mut seen, mut deadline) = (progress(&state), Instant::now() + patience);
        state.waiting_threads += 1;
        while !is_over(&mut state) {
            if progress(&state) != seen {
                (seen, deadline) = (progress(&state), Instant::now() + patience);
            }
            let Some(left) = deadline.checked_duration_since(Instant::now()) else { break };
            state = self.changed.wait_timeout(state, left).unwrap_or_else(PoisonError::into_inner).0;
        }
        state.waiting_threads -= 1;
        state
    }

    fn is_switch_due(&self, state: &State) -> bool {
        !state.is_locked && self.schedule.is_due() != state.is_counting
    }

    /// Lets dispatches into a queue. `post` must have [`Self::switch`] called on the runtime's handler thread, which
    /// itself must come through [`Self::enter_at_once`].
    pub fn enter(&self, queue: Queue, dispatches: usize, post: impl Fn()) -> Entry {
        let mut state = self.state();
        // Only after the first capture do packets have to be passed on in several calls.
        if state.has_counted && !state.has_room(queue, dispatches) {
            state = self.await_room(state, queue, dispatches);
        }
        // The attempt of another thread may have been for the opposite switch.
        if state.attempt.is_some() {
            state = self.await_attempt(state, &post);
        }
        if state.attempt.is_some() || (self.is_switch_due(&state) && !state.has_stragglers()) {
            state.attempt.get_or_insert(Attempt { began: Instant::now(), is_posted: false });
            state = self.await_attempt(state, &post);
        }
        if state.is_closed {
            state = self.wait(state, MAX_PATIENCE, |state| state.finished, |state| !state.is_closed);
        }
        Self::admit(&mut state, queue, dispatches)
    }

    pub fn enter_at_once(&self, queue: Queue, dispatches: usize) -> Entry {
        Self::admit(&mut self.state(), queue, dispatches)
    }

    fn admit(state: &mut State, queue: Queue, dispatches: usize) -> Entry {
        let has_room = state.has_room(queue, dispatches);
        state.add(queue.id, dispatches);
        Entry { has_room, is_counting: state.is_counting, has_counted: state.has_counted }
    }

    fn await_room<'a>(&self, state: Guard<'a>, queue: Queue, dispatches: usize) -> Guard<'a> {
        let is_stuck = state.busy.iter().any(|busy| busy.queue == queue.id && busy.is_stuck);
        let patience = if is_stuck { Duration::ZERO } else { MAX_PATIENCE };
        let progress = |state: &State| state.in_flight_on(queue) as u64;
        let mut state = self.wait(state, patience, progress, |state| state.has_room(queue, dispatches));
        let is_stuck = !state.has_room(queue, dispatches);
        state.busy.iter_mut().filter(|busy| busy.queue == queue.id).for_each(|busy| busy.is_stuck = is_stuck);
        state
    }

    fn await_attempt<'a>(&self, state: Guard<'a>, post: impl Fn()) -> Guard<'a> {
        let ended = state.attempts_ended;
        let patience = MAX_PATIENCE.min(FIRST_PATIENCE * 2_u32.pow(state.failures.min(8)));
        let mut state = self.wait(
            state,
            patience,
            |state| state.finished,
            |state| {
                if state.busy.is_empty()
                    && let Some(attempt) = state.attempt.as_mut().filter(|attempt| !attempt.is_posted)
                {
                    attempt.is_posted = true;
                    post();
                }
                state.attempts_ended != ended
            },
        );
        if state.attempts_ended == ended {
            state.end_attempt();
            state.failures += 1;
            let State { is_counting, has_missed, .. } = &mut *state;
            *(if *is_counting { &mut has_missed.end } else { &mut has_missed.start }) = true;
            state.busy.iter_mut().for_each(|busy| busy.stragglers = busy.in_flight);
            self.changed.notify_all();
        }
        state
    }

    /// Makes the switch that is being attempted, if it still is and is still safe.
    pub fn switch(&self, set_counting: impl FnOnce(bool) -> Result<(), String>) -> Result<(), String> {
        let mut state = self.state();
        self.changed.notify_all();
        if !state.busy.is_empty() {
            state.attempt.iter_mut().for_each(|attempt| attempt.is_posted = false);
            return Ok(());
        }
        let Some(attempt) = state.end_attempt().filter(|_| !state.is_locked) else { return Ok(()) };
        set_counting(!state.is_counting).inspect_err(|_| state.is_locked = true)?;
        state.is_counting = !state.is_counting;
        (state.has_counted, state.failures) = (true, 0);
        if state.is_counting {
            self.schedule.extend(attempt.began.elapsed());
        }
        Ok(())
    }

    /// Says that counting was started before the first launch.
    pub fn start_counting(&self) {
        let mut state = self.state();
        (state.is_counting, state.has_counted) = (true, true);
    }

    /// Makes no more switches. Returns false if that was so already.
    pub fn lock(&self) -> bool {
        !std::mem::replace(&mut self.state().is_locked, true)
    }

    /// Says that a dispatch has finished, or was never enqueued.
    pub fn leave(&self, queue: u64) {
        let mut state = self.state();
        state.finished += 1;
        if let Some(position) = state.busy.iter().position(|busy| busy.queue == queue) {
            let busy = &mut state.busy[position];
            (busy.in_flight, busy.stragglers) = (busy.in_flight - 1, busy.stragglers.saturating_sub(1));
            busy.is_stuck = false;
            if busy.in_flight == 0 {
                state.busy.swap_remove(position);
            }
        }
        if state.waiting_threads > 0 {
            self.changed.notify_all();
        }
    }

    /// Runs `work` when the kernels in flight have finished, or none has for `patience`, with launches held back. It is
    /// told whether serialised kernels are still waiting for their turn.
    pub fn close_around(&self, patience: Duration, work: impl FnOnce(bool)) {
        let mut state = self.state();
        (state.is_closed, state.is_locked) = (true, true);
        let state = self.wait(state, patience, |state| state.finished, |state| state.busy.is_empty());
        let has_waiting = state.is_counting && state.busy.iter().map(|busy| busy.in_flight).sum::<usize>() > 1;
        drop(state);
        work(has_waiting);
        self.state().is_closed = false;
        self.changed.notify_all();
    }

    pub fn status(&self) -> Status {
        let state = self.state();
        Status {
            is_counting: state.is_counting,
            is_requested: self.schedule.is_requested() || (state.attempt.is_some() && !state.is_counting),
            has_missed: state.has_missed,
            in_flight: state.busy.iter().map(|busy| busy.in_flight).sum(),
            finished: state.finished,
        }
    }
}
