//! The ROCTx ranges that a program has open.

use std::cell::RefCell;
use std::sync::{Mutex, PoisonError};

use crate::Ledger;
use crate::schedule::Schedule;

/// A program that pushes and never pops must not fill the memory. Deeper ranges are only counted.
pub const MAX_RANGE_DEPTH: usize = 256;
const MAX_NAME_BYTES: usize = 1024;
/// PyTorch appends these to an operator's name, with a number that is new at each call.
const PYTORCH_SUFFIXES: [&str; 2] = [", seq = ", ", op_id = "];

thread_local! {
    static STACK: RefCell<Stack> = const { RefCell::new(Stack { open: Vec::new(), too_deep: 0, early: 0 }) };
}

/// The ids of the regions that `roctxRangeStart` began. Any thread may stop them, so they are in no stack.
static STARTED: Mutex<Vec<(u64, Region)>> = Mutex::new(Vec::new());

struct Stack {
    open: Vec<Open>,
    too_deep: usize,
    /// So many of the outermost ranges were opened before the SDK started, and are not yet matched.
    early: usize,
}

struct Open {
    name: String,
    /// The range's place in the ledger. It gets one with its first dispatch.
    place: Option<usize>,
    region: Option<Region>,
}

/// A range that keeps a capture going until it is dropped, which also happens when its thread ends.
struct Region(&'static Schedule);

impl Region {
    fn open(schedule: &'static Schedule, name: &[u8]) -> Option<Self> {
        schedule.open_range(name).then(|| Self(schedule))
    }
}

impl Drop for Region {
    fn drop(&mut self) {
        self.0.close_range();
    }
}

fn with_stack<T>(change: impl FnOnce(&mut Stack) -> T) -> Option<T> {
    STACK.try_with(|stack| Some(change(&mut *stack.try_borrow_mut().ok()?))).ok()?
}

/// Returns the name of the range that has this `message`, which is the same at each call of a PyTorch operator.
pub fn range_name(message: &[u8]) -> String {
    let text = String::from_utf8_lossy(&message[..message.len().min(MAX_NAME_BYTES)]);
    let end = PYTORCH_SUFFIXES.iter().filter_map(|suffix| text.find(suffix)).min();
    text[..end.unwrap_or(text.len())].into()
}

/// There is no schedule before the SDK has started. A range that opens then waits for [`open_early_regions`].
pub fn push(schedule: Option<&'static Schedule>, message: &[u8]) {
    let name = range_name(message);
    with_stack(|stack| {
        if stack.open.len() < MAX_RANGE_DEPTH {
            let region = schedule.and_then(|schedule| Region::open(schedule, name.as_bytes()));
            stack.open.push(Open { name, place: None, region });
            stack.early += usize::from(schedule.is_none());
        } else {
            stack.too_deep += 1;
        }
    });
}

pub fn pop() {
    with_stack(|stack| match stack.too_deep.checked_sub(1) {
        Some(fewer) => stack.too_deep = fewer,
        None => {
            stack.open.pop();
            stack.early = stack.early.min(stack.open.len());
        }
    });
}

/// To be called before each launch, with no lock held: a thread's first use of its stack takes the loader's lock.
pub fn open_early_regions(schedule: &'static Schedule) {
    with_stack(|stack| {
        for open in &mut stack.open[..std::mem::take(&mut stack.early)] {
            open.region = Region::open(schedule, open.name.as_bytes());
        }
    });
}

pub fn start(schedule: &'static Schedule, name: &[u8], id: u64) {
    if let Some(region) = Region::open(schedule, name) {
        STARTED.lock().unwrap_or_else(PoisonError::into_inner).push((id, region));
    }
}

pub fn stop(schedule: &Schedule, id: u64) {
    if schedule.captures.region.is_some() {
        let mut started = STARTED.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(position) = started.iter().rposition(|(own, _)| *own == id) {
            started.remove(position);
        }
    }
}

/// The place in `ledger` of the innermost range that this thread has open.
pub fn innermost(ledger: &mut Ledger) -> Option<usize> {
    with_stack(|stack| {
        let known = stack.open.iter().rposition(|open| open.place.is_some());
        let mut place = known.and_then(|known| stack.open[known].place);
        for open in &mut stack.open[known.map_or(0, |known| known + 1)..] {
            place = Some(ledger.range(place, &open.name));
            open.place = place;
        }
        place
    })?
}
