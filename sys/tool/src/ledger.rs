//! All that one process knows of its dispatches, and what it has yet to write. It calls neither the SDK nor the system.

use std::collections::HashMap;
use std::mem;

use crate::format::{self, Encoder, End, Entry, Gpu, Heading, Kernel, Launch, Range, Registers, Sample, Totals};
use crate::table::Table;
use crate::turns::{Random, Rotation, Turns};

/// Later kernels are tallied together, under [`OTHER_KERNELS`].
const MAX_KERNELS: usize = 20_000;
const OTHER_KERNELS: &str = "(all further kernels)";
/// Later stacks of ranges are tallied together, under [`OTHER_RANGES`].
const MAX_RANGES: usize = 20_000;
/// Stands for every stack of ranges after the most that are kept apart.
pub const OTHER_RANGES: &str = "(all further ranges)";
/// A kernel's later shapes take their turns together with those whose grids are within a factor of two.
const MAX_SHAPES_OF_KERNEL: usize = 64;
/// Past so many tallies, every new shape and every new stack of ranges counts as a later one.
const MAX_TALLIES: usize = 50_000;
/// While the GPU or the disk is this far behind, dispatches are only tallied.
const MAX_AWAITED: usize = 50_000;
const MAX_UNWRITTEN_BYTES: usize = 16 << 20;

/// A kernel that the program has loaded.
#[derive(Clone, Debug, Default)]
pub struct Symbol {
    pub name: String,
    pub registers: Registers,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Dispatch {
    /// As [`Ledger::add_gpu`] gave it.
    pub gpu: usize,
    pub kernel_id: u64,
    pub id: u64,
    pub launch: Launch,
    /// The innermost open range, as [`Ledger::range`] gave it.
    pub range: Option<usize>,
    pub is_outside_capture: bool,
}

pub struct Ledger {
    random: Random,
    /// Gives the name to show for a symbol's.
    demangle: fn(&str) -> String,
    gpus: Vec<Gpu>,
    symbols: Table<u64, Loaded>,
    kernels: Vec<KernelState>,
    /// A kernel that is loaded again has another id, and carries on where it was.
    kernel_places: HashMap<Kernel, usize>,
    /// How many dispatches each name has had on each GPU, and where in that list each is.
    dispatches_of_names: Vec<u64>,
    name_places: HashMap<(usize, String), usize>,
    range_places: HashMap<Range, usize>,
    shape_places: Table<Shape, usize>,
    tallies: Vec<Tally>,
    /// By shape and range.
    tally_places: Table<(usize, Option<usize>), usize>,
    changed_tallies: Vec<usize>,
    /// By the id of the dispatch: those that have not finished, and those whose counts have not come.
    running: Table<u64, Running>,
    awaited: Table<u64, Sample>,
    unwritten: Encoder,
    /// How many bytes went before `unwritten`.
    written: u64,
}

struct Loaded {
    symbol: Symbol,
    /// The kernel that it was at its last dispatch.
    kernel: Option<usize>,
}

struct KernelState {
    gpu: usize,
    name: usize,
    shapes: usize,
    counting: Rotation,
    /// Outside captures one pass, which counts nothing, picks the dispatches whose durations are kept.
    timing: Rotation,
}

/// A workgroup of zero stands for a class of shapes, and `grid` is then the logarithm of theirs.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Shape {
    kernel: usize,
    grid: u64,
    workgroup: u64,
}

#[derive(Default)]
struct Tally {
    totals: Totals,
    counting: Turns,
    timing: Turns,
    /// Where in the file its totals are.
    offset: u64,
    has_changed: bool,
}

struct Running {
    tally: usize,
    is_outside_capture: bool,
    timed: Option<Box<Sample>>,
}

/// What has changed in the file.
pub struct Changes {
    pub(crate) offset: u64,
    pub(crate) appended: Vec<u8>,
    /// With the offset of each.
    pub(crate) totals: Vec<(u64, Totals)>,
}

impl Ledger {
    pub fn new(heading: &Heading, seed: u64, demangle: fn(&str) -> String) -> Self {
        let mut unwritten = Encoder::default();
        unwritten.heading(heading);
        Self {
            random: Random(seed),
            demangle,
            gpus: Vec::new(),
            symbols: Table::default(),
            kernels: Vec::new(),
            kernel_places: HashMap::new(),
            dispatches_of_names: Vec::new(),
            name_places: HashMap::new(),
            range_places: HashMap::new(),
            shape_places: Table::default(),
            tallies: Vec::new(),
            tally_places: Table::default(),
            changed_tallies: Vec::new(),
            running: Table::default(),
            awaited: Table::default(),
            unwritten,
            written: 0,
        }
    }

    /// The GPU must have a pass.
    pub fn add_gpu(&mut self, gpu: Gpu) -> usize {
        self.unwritten.entry(&Entry::Gpu(gpu.clone()));
        self.gpus.push(gpu);
        self.gpus.len() - 1
    }

    pub fn load_kernel(&mut self, kernel_id: u64, symbol: Symbol) {
        self.symbols.insert(kernel_id, Loaded { symbol, kernel: None });
    }

    pub fn unload_kernel(&mut self, kernel_id: u64) {
        self.symbols.remove(&kernel_id);
    }

    /// The place of the range with this name inside `outer`.
    pub fn range(&mut self, outer: Option<usize>, name: &str) -> usize {
        let range = Range { outer, name: name.into() };
        match self.range_places.get(&range) {
            Some(place) => *place,
            None if self.range_places.len() < MAX_RANGES => self.place_of_range(range),
            None => self.other_ranges(),
        }
    }

    /// Takes note of a launch, and gives the pass to count it with, if any.
    #[inline]
    pub fn launch(&mut self, dispatch: &Dispatch) -> Option<usize> {
        let kernel = match self.symbols.get(&dispatch.kernel_id) {
            Some(&Loaded { kernel: Some(kernel), .. }) if self.kernels[kernel].gpu == dispatch.gpu => kernel,
            _ => self.find_kernel(dispatch),
        };
        let place = self.find_tally(kernel, dispatch);
        let (kernel, tally) = (&mut self.kernels[kernel], &mut self.tallies[place]);
        self.dispatches_of_names[kernel.name] += 1;
        let turn = if dispatch.is_outside_capture {
            tally.timing.next(&mut kernel.timing, &mut self.random)
        } else {
            tally.counting.next(&mut kernel.counting, &mut self.random)
        };
        let has_room = self.awaited.len() < MAX_AWAITED && self.unwritten.0.len() < MAX_UNWRITTEN_BYTES;
        let mut running = Running { tally: place, is_outside_capture: dispatch.is_outside_capture, timed: None };
        let mut pass = None;
        if let Some(turn) = turn.filter(|_| has_room) {
            let sample = Sample {
                tally: place,
                number: self.dispatches_of_names[kernel.name],
                stands_for: turn.length,
                launch: dispatch.launch,
                ..Sample::default()
            };
            if dispatch.is_outside_capture {
                running.timed = Some(Box::new(sample));
            } else {
                pass = Some(turn.pass);
                self.awaited.insert(dispatch.id, Sample { pass, ..sample });
            }
        }
        self.running.insert(dispatch.id, running);
        pass
    }

    /// Adds a dispatch that has run to its tally.
    #[inline]
    pub fn finish(&mut self, dispatch_id: u64, start: u64, end: u64) {
        let Some(running) = self.running.remove(&dispatch_id) else { return };
        let (tally, nanoseconds) = (&mut self.tallies[running.tally], end.saturating_sub(start));
        let total = if running.is_outside_capture { &mut tally.totals.outside } else { &mut tally.totals.captured };
        total.dispatches += 1;
        total.nanoseconds = total.nanoseconds.saturating_add(nanoseconds);
        if !mem::replace(&mut tally.has_changed, true) {
            self.changed_tallies.push(running.tally);
        }
        if let Some(sample) = running.timed {
            self.unwritten.entry(&Entry::Sample(Sample { start, nanoseconds, ..*sample }));
        }
    }

    /// Keeps what a dispatch counted. `values_of` is told its pass.
    pub fn count(&mut self, dispatch_id: u64, start: u64, end: u64, values_of: impl FnOnce(usize) -> Vec<f64>) {
        if let Some(sample @ Sample { pass: Some(pass), .. }) = self.awaited.remove(&dispatch_id) {
            let (nanoseconds, values) = (end.saturating_sub(start), values_of(pass));
            self.unwritten.entry(&Entry::Sample(Sample { start, nanoseconds, values, ..sample }));
        }
    }

    pub(crate) fn running(&self) -> usize {
        self.running.len()
    }

    /// How many dispatches that were given a pass have yet to bring their counts.
    pub(crate) fn awaited(&self) -> usize {
        self.awaited.len()
    }

    /// The ids of those dispatches.
    pub(crate) fn awaited_ids(&self) -> impl Iterator<Item = u64> {
        self.awaited.keys().copied()
    }

    pub(crate) fn note(&mut self, note: &str) {
        self.unwritten.entry(&Entry::Note(note.into()));
    }

    /// `failure` is empty if the process is ending in good order.
    pub fn end(&mut self, failure: &str) {
        self.unwritten.entry(&Entry::End(End { failure: failure.into(), unfinished: self.running.len() as u64 }));
    }

    pub fn take_changes(&mut self) -> Changes {
        let (offset, appended) = (self.written, mem::take(&mut self.unwritten.0));
        self.written += appended.len() as u64;
        let mut totals = Vec::new();
        for place in self.changed_tallies.drain(..) {
            let tally = &mut self.tallies[place];
            tally.has_changed = false;
            totals.push((tally.offset, tally.totals));
        }
        Changes { offset, appended, totals }
    }

    fn other_ranges(&mut self) -> usize {
        self.place_of_range(Range { outer: None, name: OTHER_RANGES.into() })
    }

    fn place_of_range(&mut self, range: Range) -> usize {
        let next = self.range_places.len();
        *self.range_places.entry(range).or_insert_with_key(|range| {
            self.unwritten.entry(&Entry::Range(range.clone()));
            next
        })
    }

    #[cold]
    fn find_kernel(&mut self, dispatch: &Dispatch) -> usize {
        let unnamed = || Symbol { name: format!("(kernel {})", dispatch.kernel_id), ..Symbol::default() };
        let loaded =
            self.symbols.entry(dispatch.kernel_id).or_insert_with(|| Loaded { symbol: unnamed(), kernel: None });
        let gpu = dispatch.gpu;
        let mut key = Kernel { gpu, name: loaded.symbol.name.clone(), registers: loaded.symbol.registers };
        if self.kernels.len() >= MAX_KERNELS && !self.kernel_places.contains_key(&key) {
            key = Kernel { gpu, name: OTHER_KERNELS.into(), registers: Registers::default() };
        }
        let place = *self.kernel_places.entry(key).or_insert_with_key(|key| {
            let name = (self.demangle)(&key.name);
            self.unwritten.entry(&Entry::Kernel(Kernel { name: name.clone(), ..*key }));
            let name = *self.name_places.entry((gpu, name)).or_insert_with(|| {
                self.dispatches_of_names.push(0);
                self.dispatches_of_names.len() - 1
            });
            let passes = &self.gpus[gpu].passes;
            let counting = Rotation::new(passes.len(), passes.iter().map(Vec::len).sum());
            self.kernels.push(KernelState { gpu, name, shapes: 0, counting, timing: Rotation::new(1, 1) });
            self.kernels.len() - 1
        });
        loaded.kernel = Some(place);
        place
    }

    fn find_tally(&mut self, kernel: usize, dispatch: &Dispatch) -> usize {
        let is_full = self.tallies.len() >= MAX_TALLIES;
        let shape = self.find_shape(Shape { kernel, grid: dispatch.launch.grid, workgroup: dispatch.launch.workgroup });
        if let Some(place) = self.tally_places.get(&(shape, dispatch.range)) {
            return *place;
        }
        let range = dispatch.range.map(|range| if is_full { self.other_ranges() } else { range });
        *self.tally_places.entry((shape, range)).or_insert_with(|| {
            let entry = format::Tally { kernel, shape: Some(shape), range, totals: Totals::default() };
            self.unwritten.entry(&Entry::Tally(entry));
            let offset = self.written + (self.unwritten.0.len() - Totals::BYTES) as u64;
            self.tallies.push(Tally { offset, ..Tally::default() });
            self.tallies.len() - 1
        })
    }

    fn find_shape(&mut self, mut shape: Shape) -> usize {
        if let Some(place) = self.shape_places.get(&shape) {
            return *place;
        }
        let (kernel, next) = (&mut self.kernels[shape.kernel], self.shape_places.len());
        if kernel.shapes >= MAX_SHAPES_OF_KERNEL || self.tallies.len() >= MAX_TALLIES {
            shape = Shape { grid: shape.grid.max(1).ilog2().into(), workgroup: 0, ..shape };
        }
        *self.shape_places.entry(shape).or_insert_with(|| {
            kernel.shapes += 1;
            next
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ranges_and_tallies_are_bounded_and_no_dispatch_is_lost() {
        let mut ledger = Ledger::new(&Heading::default(), 1, str::to_owned);
        ledger.add_gpu(Gpu { passes: vec![vec!["SQ_WAVES".into()]], ..Gpu::default() });
        let mut id = 0;
        for step in 0..2 * MAX_RANGES {
            let range = Some(ledger.range(None, &format!("step {step}")));
            for kernel_id in 0..4 {
                id += 1;
                ledger.launch(&Dispatch { kernel_id, id, range, is_outside_capture: true, ..Dispatch::default() });
                ledger.finish(id, 0, 1);
            }
        }
        assert_eq!((ledger.range_places.len(), ledger.tallies.len()), (MAX_RANGES, MAX_TALLIES + 4));
        assert_eq!(ledger.tallies.iter().map(|tally| tally.totals.outside.dispatches).sum::<u64>(), id);
    }
}
