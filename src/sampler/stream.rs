//! One request on one GPU: adds up windows, and turns them into samples.
//!
//! A group of registers takes every window that has all of it. So a ratio never mixes windows, whatever the plan
//! is and however often it changes.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use rocpmc_core::catalog::Agent;
use rocpmc_core::measure::Flag;

use super::activity::Activity;
use super::compiled_watch::Output;
use super::estimate::Interval;
use super::group_sums::GroupSums;
use super::recipient::Recipient;
use super::window::ClosedWindow;
use super::window_check::DISTURBED;
use super::{Cause, CompiledWatch, Contribution, Gap, Sample, Value};

pub struct Stream {
    /// One for each subscriber.
    pub recipients: Vec<Recipient>,
    pub interval: Duration,
    pub watch: Arc<CompiledWatch>,
    agent: Arc<Agent>,
    cumulative: bool,
    /// One for each group of the watch; `None` for those of other GPUs.
    group_sums: Vec<Option<GroupSums>>,
    activity: Activity,
    /// A first window that was cut short has been left out, which is done only once.
    has_skipped_short_window: bool,
    state: State,
    /// The time since the last sample that went to dropped windows. No count is scaled across it.
    dropped: Duration,
    /// A cumulative stream keeps its loss for good.
    loss: Option<Loss>,
    /// Everything before this has been given out.
    reported_until: Duration,
    counted_until: Duration,
    due: Duration,
    /// For a cumulative stream: when it began, and the time counted before `reported_until`.
    began: Option<Duration>,
    enabled_before: Duration,
}

enum State {
    Starting,
    Counting,
    Paused(Gap),
}

/// Why some time or some counts are missing from a sample.
struct Loss {
    why: Gap,
    /// Registers may have been cleared, which lowers rates as well as counts.
    lowers_rates: bool,
}

impl Stream {
    pub fn new(
        recipient: Recipient,
        agent: Arc<Agent>,
        watch: Arc<CompiledWatch>,
        interval: Duration,
        cumulative: bool,
        now: Duration,
    ) -> Self {
        let (wanted, with_instances) = (watch.groups_on(agent.index), watch.groups_with_instances());
        let columns = watch.columns();
        let sums =
            |group: usize| GroupSums::new(Vec::from_iter(columns[group].clone()), with_instances.contains(&group));
        let group_sums = (0..watch.groups.len()).map(|group| wanted.contains(&group).then(|| sums(group))).collect();
        Self {
            recipients: vec![recipient],
            interval,
            watch,
            agent,
            cumulative,
            group_sums,
            activity: Activity::new(),
            has_skipped_short_window: false,
            state: State::Starting,
            dropped: Duration::ZERO,
            loss: None,
            reported_until: now,
            counted_until: now,
            due: now + interval,
            began: None,
            enabled_before: Duration::ZERO,
        }
    }

    /// Whether a window is counting for this stream, or else the stream knows why none is.
    pub fn is_underway(&self, open_since: Option<Duration>) -> bool {
        !matches!(self.state, State::Starting) || open_since.is_some_and(|start| start >= self.reported_until)
    }

    pub fn serves(&self, subscriber: u64) -> bool {
        self.recipients.iter().any(|recipient| recipient.subscriber == subscriber)
    }

    /// Whether a sample has just ended. Two such streams of one watch and interval give the same from then on.
    pub fn is_between_samples(&self) -> bool {
        matches!(self.state, State::Counting) && !self.cumulative && self.reported_until == self.counted_until
    }

    /// Whether the first sample should wait for a later window than `closed`. Samples end with a rotation, so one that
    /// began within a rotation, or with a short window, would not cover its interval.
    pub fn skips(
        &mut self,
        closed: &ClosedWindow,
        window: Duration,
        rotation: Duration,
        begins_rotation: bool,
    ) -> bool {
        let is_first = matches!(self.state, State::Starting) && closed.start >= self.reported_until;
        if !is_first || self.cumulative || closed.outcome.is_err() || rotation > self.interval {
            return false;
        }
        if !begins_rotation {
            return true;
        }
        let is_short = window.saturating_sub(closed.end.saturating_sub(closed.start)) > self.interval / 10;
        if !is_short || self.has_skipped_short_window {
            return false;
        }
        self.has_skipped_short_window = true;
        true
    }

    pub fn add(&mut self, closed: &ClosedWindow) {
        // Such a window shows what ran before the subscriber came, which may be another user's job.
        if closed.start < self.reported_until {
            return;
        }
        if !matches!(self.state, State::Counting) {
            if let State::Paused(gap) = &self.state {
                self.emit(closed.start, Some(gap.clone()), closed.end);
            }
            self.state = State::Counting;
            self.reported_until = closed.start;
            self.counted_until = closed.start;
            self.due = closed.start + self.interval;
        }
        match closed.outcome {
            Ok(valid) => {
                self.activity.add(closed.start.saturating_sub(self.counted_until), None);
                self.activity.add(closed.end.saturating_sub(closed.start), valid.work);
                if valid.is_suspect {
                    self.note_loss(&Gap::new(Cause::Failed, DISTURBED), true);
                }
            }
            Err(why) => {
                self.dropped += closed.end.saturating_sub(self.counted_until);
                self.note_loss(why, &*why.detail == DISTURBED);
            }
        }
        self.counted_until = closed.end;
        self.note(closed);
    }

    /// Keeps the first loss, unless a later one is worse.
    fn note_loss(&mut self, why: &Gap, lowers_rates: bool) {
        if self.loss.as_ref().is_none_or(|first| lowers_rates && !first.lowers_rates) {
            self.loss = Some(Loss { why: why.clone(), lowers_rates });
        }
    }

    /// Gives `closed` to the groups that it has, with no effect on the time.
    pub fn note(&mut self, closed: &ClosedWindow) {
        for sums in self.group_sums.iter_mut().flatten() {
            sums.offer(&self.watch.catalog, closed);
        }
    }

    /// A sample ends with the rotation that ends nearest to its time, so that every pass is in it. A sample does not
    /// wait if other subscribers have made the rotation longer than its interval.
    pub fn emit_if_due(&mut self, rotation: Duration, ends_rotation: bool, now: Duration) {
        let is_complete =
            || self.group_sums.iter().flatten().all(|sums| !sums.running.is_zero() || sums.failure.is_some());
        let is_due = if rotation > self.interval {
            self.counted_until >= self.due
        } else {
            self.counted_until >= self.due + 2 * rotation
                || (ends_rotation && self.counted_until + rotation / 2 >= self.due && is_complete())
        };
        if is_due && matches!(self.state, State::Counting) {
            self.flush(now);
            self.due += self.interval;
            if self.due <= self.counted_until {
                self.due = self.counted_until + self.interval;
            }
        }
    }

    /// With `flush`, the subscriber first gets a last sample, of the interval so far.
    pub fn remove(&mut self, subscriber: u64, flush: bool, now: Duration) {
        let Some(position) = self.recipients.iter().position(|recipient| recipient.subscriber == subscriber) else {
            return;
        };
        if flush
            && let Some((end, gap)) = self.unreported(now)
            && let Some(sample) = self.sample(end, gap, now)
        {
            self.recipients[position].give(&sample);
        }
        self.recipients.swap_remove(position);
    }

    /// Where the time that has not been given out ends, and why nothing was counted in it.
    fn unreported(&self, now: Duration) -> Option<(Duration, Option<Gap>)> {
        match &self.state {
            State::Starting => None,
            State::Counting => {
                let is_all_dropped = self.reported_until + self.dropped >= self.counted_until;
                Some((self.counted_until, self.loss.as_ref().filter(|_| is_all_dropped).map(|loss| loss.why.clone())))
            }
            State::Paused(gap) => Some((now, Some(gap.clone()))),
        }
    }

    fn flush(&mut self, now: Duration) {
        if let Some((end, gap)) = self.unreported(now) {
            self.emit(end, gap, now);
        }
    }

    /// Called for as long as the GPU is not sampled. Returns when to call again.
    pub fn pause(&mut self, gap: &Gap, now: Duration) -> Duration {
        match &self.state {
            State::Starting if gap.cause == Cause::NotScheduled => return now + self.interval,
            State::Paused(earlier) if earlier.cause == gap.cause => {}
            _ => self.flush(now),
        }
        self.state = State::Paused(gap.clone());
        if now >= self.reported_until + self.interval {
            self.flush(now);
        }
        self.reported_until + self.interval
    }

    fn emit(&mut self, end: Duration, gap: Option<Gap>, now: Duration) {
        let Some(sample) = self.sample(end, gap, now) else { return };
        if self.cumulative {
            self.began.get_or_insert(self.reported_until);
            if sample.gap.is_none() {
                self.enabled_before += (end - self.reported_until).saturating_sub(self.dropped);
            }
        } else {
            self.group_sums.iter_mut().flatten().for_each(GroupSums::begin_interval);
            self.activity.begin_interval();
            self.loss = None;
        }
        self.reported_until = end;
        self.dropped = Duration::ZERO;
        for recipient in &mut self.recipients {
            recipient.give(&sample);
        }
    }

    /// The sample until `end`, or `None` if that time is too short for one.
    fn sample(&mut self, end: Duration, gap: Option<Gap>, now: Duration) -> Option<Sample> {
        let start = self.reported_until;
        let is_first = !self.recipients.iter().any(Recipient::has_given_any);
        if end <= start || (gap.is_some() && is_first && end - start < Duration::from_millis(1)) {
            return None;
        }
        if self.cumulative
            && let Some(why) = &gap
        {
            self.note_loss(why, false);
        }
        let enabled = self.enabled_before
            + if gap.is_some() { Duration::ZERO } else { (end - start).saturating_sub(self.dropped) };
        let length = end - self.began.unwrap_or(start);
        let withheld = gap.as_ref().filter(|_| enabled.is_zero());
        let values = self
            .watch
            .outputs_on(self.agent.index)
            .map(|output| self.value(output, enabled, length, withheld))
            .collect();
        let end = SystemTime::now() - now.saturating_sub(end);
        Some(Sample { agent: self.agent.clone(), sequence: 0, end, length, gap, values, encoded: Arc::default() })
    }

    fn value(&self, output: &Output, enabled: Duration, length: Duration, gap: Option<&Gap>) -> Value {
        let label = output.label.clone();
        match (&output.recipe, gap) {
            (Err(gap), _) | (_, Some(gap)) => Value {
                label,
                outcome: gap.clone().into(),
                enabled,
                running: Duration::ZERO,
                parts: Vec::new(),
                contribution: None,
                caveat: None,
            },
            (Ok(recipe), None) => {
                let interval = Interval {
                    watch: &self.watch,
                    recipe,
                    group_sums: &self.group_sums,
                    activity: &self.activity,
                    enabled,
                    length,
                    kept: &[],
                };
                let mut outcome = interval.value();
                let caveat = self.loss.as_ref().map(|loss| &loss.why).or(interval.why_dropped());
                let caveat = caveat.filter(|_| outcome.number.is_ok()).map(|why| why.detail.clone());
                let is_lowered = |loss: &Loss| label.is_count || (loss.lowers_rates && !recipe.measure.is_ratio());
                if outcome.number.is_ok() && self.loss.as_ref().is_some_and(is_lowered) {
                    outcome.flags.insert(Flag::LowerBound);
                }
                let parts = interval.parts(&outcome);
                let contribution =
                    if self.watch.with_contributions { Contribution::of(&interval, &self.watch) } else { None };
                Value {
                    label,
                    outcome,
                    enabled,
                    running: interval.running(),
                    parts,
                    caveat,
                    contribution: contribution.map(Box::new),
                }
            }
        }
    }
}
