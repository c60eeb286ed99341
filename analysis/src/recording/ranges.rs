//! Which ROCTx ranges were open when a dispatch was launched. Their names, joined by `/`, are the dispatch's region.
//!
//! A kernel may start after its range has ended, so a dispatch goes by the call that launched it. The profiler gives it
//! the correlation id of that call or, if no call is traced, that of the innermost range.

use std::collections::{BTreeMap, HashMap};
use std::ops::RangeInclusive;
use std::sync::Arc;

use indexmap::IndexSet;
use regex::Regex;
use rocpmc_tool::{MAX_RANGE_DEPTH, range_name};

use super::filter::Filter;
use super::region;

/// rocprof-compute's message is the names of all open ranges, then this, and then where each was called from.
const CONTEXT_MARK: &str = ":#";

/// A range or a traced call. Its times are on the clock of the dispatches.
#[derive(Clone, Copy)]
pub(super) struct Call {
    pub correlation: u64,
    /// A range without a thread spans all the threads of its process.
    pub thread: Option<u64>,
    pub start: f64,
    pub end: f64,
}

/// Says who launched a dispatch, as far as its file does.
#[derive(Clone, Copy)]
pub(super) struct Caller {
    pub correlation: Option<u64>,
    pub thread: Option<u64>,
}

/// Takes the ranges and calls of one process, in any order.
#[derive(Default)]
pub(super) struct Trace {
    calls: Vec<TracedCall>,
    names: IndexSet<String>,
}

struct TracedCall {
    call: Call,
    /// The position of a range's name. Names are kept only if dispatches are grouped by region.
    name: Option<usize>,
    /// The name includes those of the ranges around it.
    is_whole_path: bool,
    /// The filter asks for this range.
    is_wanted: bool,
}

/// Holds the ranges of one process, ready to be looked up.
#[derive(Default)]
pub(super) struct Ranges {
    /// Each call with the stack that was open in it, sorted by correlation id.
    calls: Vec<(Call, Stack)>,
    threads: BTreeMap<Option<u64>, Timeline>,
    stacks: Stacks,
    /// The regions that dispatches have had, by the stacks of their process and of their thread.
    regions: HashMap<[Stack; 2], Arc<str>>,
}

/// A position in [`Stacks::tops`], unless no range is open.
type Stack = Option<usize>;

/// Has each stack of names once, however often it was open.
#[derive(Default)]
struct Stacks {
    names: IndexSet<String>,
    /// Each stack is the stack around it, and the position of its innermost name.
    tops: IndexSet<(Stack, usize)>,
}

/// The ranges of one thread over time.
#[derive(Default)]
struct Timeline {
    /// The times inside wanted ranges, which are sorted and apart from each other.
    wanted: Vec<RangeInclusive<f64>>,
    /// Each stack is open from its time until the next one's.
    changes: Vec<(f64, Stack)>,
    /// The ranges that are open while the timeline is being built, outermost first.
    open: Vec<OpenRange>,
}

struct OpenRange {
    name: usize,
    is_whole_path: bool,
    end: f64,
    stack: Stack,
}

impl Trace {
    /// A range has a `message`, and a call of the runtime has none.
    pub(super) fn add(&mut self, call: Call, message: Option<&str>, filter: &Filter) {
        let is_wanted = message.zip(filter.region.as_ref()).is_some_and(|(message, wanted)| matches(wanted, message));
        let message = message.filter(|message| filter.by_region && !message.is_empty());
        let path = message.and_then(whole_path);
        let name = path.map(String::from).or_else(|| Some(region::of_name(&range_name(message?.as_bytes()))));
        let name = name.map(|name| self.names.insert_full(name).0);
        self.calls.push(TracedCall { call, name, is_whole_path: path.is_some(), is_wanted });
    }
}

/// A pattern may match the name that a report shows. It never matches the callers that rocprof-compute appends.
fn matches(wanted: &Regex, message: &str) -> bool {
    match whole_path(message) {
        Some(path) => path.split('/').chain([path]).any(|name| wanted.is_match(name)),
        None => wanted.is_match(message) || wanted.is_match(&range_name(message.as_bytes())),
    }
}

fn whole_path(message: &str) -> Option<&str> {
    let (path, context) = message.split_once(CONTEXT_MARK)?;
    context.split_once('@')?.0.parse::<u64>().ok().map(|_| path)
}

impl From<Trace> for Ranges {
    fn from(Trace { mut calls, names }: Trace) -> Self {
        calls.sort_by(|a, b| a.call.start.total_cmp(&b.call.start).then(b.call.end.total_cmp(&a.call.end)));
        let mut ranges = Self { stacks: Stacks { names, ..Stacks::default() }, ..Self::default() };
        for traced in calls {
            let timeline = ranges.threads.entry(traced.call.thread).or_default();
            timeline.add(&traced, &mut ranges.stacks);
            ranges.calls.push((traced.call, timeline.innermost()));
        }
        for timeline in ranges.threads.values_mut() {
            timeline.close_until(f64::INFINITY, &mut ranges.stacks);
        }
        ranges.calls.sort_by_key(|(call, _)| call.correlation);
        ranges
    }
}

impl Ranges {
    /// Returns the region of a dispatch that ran from `start`, unless `filter` leaves the dispatch out.
    pub(super) fn region_of(&mut self, caller: Caller, start: f64, filter: &Filter) -> Option<Arc<str>> {
        let (call, launched) = self.launch(caller.correlation, start);
        let thread = caller.thread.or(call.and_then(|(call, _)| call.thread));
        let of_process = self.threads.get(&None);
        // A dispatch whose thread is not known may be from any.
        let of_threads = || {
            let threads = thread.map_or(Some(0)..=Some(u64::MAX), |thread| Some(thread)..=Some(thread));
            self.threads.range(threads).map(|(_, timeline)| timeline)
        };
        if filter.region.is_some() && !of_threads().chain(of_process).any(|timeline| timeline.is_wanted_at(launched)) {
            return None;
        }
        let mut open = of_threads().filter_map(|timeline| timeline.stack_at(launched));
        let only_open = if let (only, None) = (open.next(), open.next()) { only } else { None };
        let in_process = of_process.and_then(|timeline| timeline.stack_at(launched));
        let stacks = match call {
            Some((Call { thread: Some(_), .. }, own)) => [in_process, own],
            Some((_, own)) => [own, only_open],
            None => [in_process, only_open],
        };
        Some(self.regions.entry(stacks).or_insert_with(|| self.stacks.joined(stacks)).clone())
    }

    /// Finds the call that launched a dispatch, and the latest time at which the launch can have been.
    fn launch(&self, correlation: Option<u64>, start: f64) -> (Option<(Call, Stack)>, f64) {
        let Some(id) = correlation else { return (None, start) };
        match self.calls.get(self.calls.partition_point(|(call, _)| call.correlation < id)) {
            Some(own) if own.0.correlation == id => (Some(*own), own.0.start),
            // Ids rise with time, so a range with a higher one began after the launch.
            Some((later, _)) if later.start <= start => (None, later.start.next_down()),
            _ => (None, start),
        }
    }
}

impl Timeline {
    /// Calls must come in the order of their starts.
    fn add(&mut self, traced: &TracedCall, stacks: &mut Stacks) {
        let TracedCall { call: Call { start, end, .. }, name, is_whole_path, is_wanted } = *traced;
        if is_wanted {
            match self.wanted.last_mut() {
                Some(last) if last.contains(&start) => *last = *last.start()..=end.max(*last.end()),
                _ => self.wanted.push(start..=end),
            }
        }
        self.close_until(start, stacks);
        if let Some(name) = name
            && self.open.len() < MAX_RANGE_DEPTH
        {
            self.push(OpenRange { name, is_whole_path, end: end.max(start), stack: None }, stacks);
            self.changes.push((start, self.innermost()));
        }
    }

    fn push(&mut self, range: OpenRange, stacks: &mut Stacks) {
        let outer = if range.is_whole_path { None } else { self.innermost() };
        self.open.push(OpenRange { stack: Some(stacks.tops.insert_full((outer, range.name)).0), ..range });
    }

    /// Ranges from `roctxRangeStart` need not nest, so the one that ends first may be any of the open ones.
    fn close_until(&mut self, time: f64, stacks: &mut Stacks) {
        let first_to_end = |open: &[OpenRange]| {
            open.iter().map(|range| range.end).enumerate().rev().min_by(|(_, a), (_, b)| a.total_cmp(b))
        };
        while let Some((position, end)) = first_to_end(&self.open).filter(|(_, end)| *end <= time) {
            let inner = self.open.split_off(position + 1);
            self.open.pop();
            inner.into_iter().for_each(|range| self.push(range, stacks));
            self.changes.push((end, self.innermost()));
        }
    }

    fn innermost(&self) -> Stack {
        self.open.last()?.stack
    }

    fn stack_at(&self, time: f64) -> Stack {
        self.changes[..self.changes.partition_point(|(since, _)| *since <= time)].last()?.1
    }

    fn is_wanted_at(&self, time: f64) -> bool {
        let after = self.wanted.partition_point(|range| *range.start() <= time);
        self.wanted[..after].last().is_some_and(|range| range.contains(&time))
    }
}

impl Stacks {
    /// Joins the names of `stacks`, of which the first is the outer one.
    fn joined(&self, stacks: [Stack; 2]) -> Arc<str> {
        let outwards = |stack| std::iter::successors(stack, |top: &usize| self.tops[*top].0);
        let tops = stacks.into_iter().rev().flat_map(outwards);
        let mut names = Vec::from_iter(tops.map(|top| self.names[self.tops[top].1].as_str()));
        names.reverse();
        names.join("/").into()
    }
}
