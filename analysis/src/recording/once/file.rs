//! Goes through one `.turns` file, checks that its entries refer to each other rightly, and notes where its samples are.

use std::fs::{self, File};
use std::io::{self, BufReader, ErrorKind};
use std::mem;
use std::path::Path;
use std::sync::Arc;

use indexmap::IndexSet;
use rocpmc_tool::MAX_RANGE_DEPTH;
use rocpmc_tool::format::{self, Decoder, End, Entry, Gpu, Heading, Registers, Sample, Tally};

use crate::recording::region;

/// Far more than the library writes for any program. A position in a file so fits 32 bits.
const MAX_BYTES: u64 = 1 << 30;
/// A million launches a second take half a year to get there. The sums over all files so fit 64 bits.
const MAX_DISPATCHES: u64 = 1 << 44;

/// Holds what one file says, but for its samples.
#[derive(Default)]
pub(super) struct TurnsFile {
    pub heading: Heading,
    /// The counters of each GPU's passes have been moved to [`Tables::passes`].
    pub gpus: Vec<Gpu>,
    /// Each kernel's name.
    pub names: Vec<String>,
    pub ranges: Vec<format::Range>,
    /// For each tally, where its samples are.
    pub places: Vec<Places>,
    /// The first start and the last end of the samples that were timed.
    pub lifetime: Option<(u64, u64)>,
    pub notes: Vec<String>,
    /// Absent if the process never wrote its end.
    pub end: Option<End>,
}

/// Holds the part of a file that it takes to understand a sample.
#[derive(Debug, Default)]
pub(super) struct Tables {
    version: u64,
    /// The counters, by GPU and pass.
    pub passes: Vec<Vec<Arc<IndexSet<Arc<str>>>>>,
    /// Each kernel's GPU and registers.
    pub kernels: Vec<(usize, Registers)>,
    pub tallies: Vec<Tally>,
    /// The start of the first sample. Times are kept from here on, since a float cannot hold a whole timestamp.
    pub origin: Option<u64>,
}

/// Says where some samples are in a file.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(super) struct Places {
    pub offsets: Vec<u32>,
    /// No sample takes more bytes.
    pub longest: usize,
}

/// False for the file of a process that ended before any dispatch was counted or timed. A damaged file may have some.
pub(super) fn has_samples(path: &Path) -> bool {
    let look = || -> io::Result<()> {
        let (mut file, _) = Decoder::open(BufReader::new(File::open(path)?))?;
        while !matches!(file.entry()?, Entry::Sample(_)) {}
        Ok(())
    };
    !look().is_err_and(|cause| cause.kind() == ErrorKind::UnexpectedEof)
}

pub(super) fn bytes_of(path: &Path) -> io::Result<Vec<u8>> {
    if path.metadata()?.len() > MAX_BYTES {
        return Err(io::Error::new(ErrorKind::InvalidData, "it is larger than any that rocpmc writes"));
    }
    fs::read(path)
}

impl TurnsFile {
    /// A file that ends early is that of a process that was killed or still runs, and gives what it has.
    pub(super) fn read(bytes: &[u8]) -> io::Result<(Self, Tables)> {
        let (mut contents, mut tables) = (Self::default(), Tables::default());
        match contents.fill(bytes, &mut tables) {
            Err(cause) if cause.kind() != ErrorKind::UnexpectedEof => Err(cause),
            _ => Ok((contents, tables)),
        }
    }

    fn fill(&mut self, bytes: &[u8], tables: &mut Tables) -> io::Result<()> {
        let (mut file, heading) = Decoder::open(bytes)?;
        file.skip_values();
        (self.heading, tables.version) = (heading, file.version());
        let is_known = |place: Option<usize>, count: usize| place.is_none_or(|place| place < count);
        let mut claimed = 0_u64;
        while self.end.is_none() {
            let (left, entry) = (file.rest().len(), file.entry()?);
            claimed = claimed.saturating_add(match &entry {
                Entry::Tally(tally) => tally.totals.dispatches(),
                Entry::Sample(sample) => sample.stands_for,
                _ => 0,
            });
            match entry {
                _ if claimed > MAX_DISPATCHES => return Err(format::damaged()),
                Entry::Gpu(mut gpu) if self.gpus.iter().all(|other| other.node != gpu.node) => {
                    let set = |names: Vec<String>| Arc::new(names.into_iter().map(Into::into).collect());
                    tables.passes.push(mem::take(&mut gpu.passes).into_iter().map(set).collect());
                    self.gpus.push(gpu);
                }
                Entry::Kernel(kernel) if kernel.gpu < self.gpus.len() => {
                    tables.kernels.push((kernel.gpu, kernel.registers));
                    self.names.push(kernel.name);
                }
                Entry::Range(range) if is_known(range.outer, self.ranges.len()) => self.ranges.push(range),
                Entry::Tally(tally) if tally.kernel < self.names.len() && is_known(tally.range, self.ranges.len()) => {
                    tables.tallies.push(tally);
                    self.places.push(Places::default());
                }
                Entry::Sample(sample) if sample.tally < self.places.len() => {
                    tables.origin.get_or_insert(sample.start);
                    if sample.nanoseconds > 0 {
                        let (start, end) = (sample.start, sample.start.saturating_add(sample.nanoseconds));
                        let (first, last) = self.lifetime.unwrap_or((start, end));
                        self.lifetime = Some((first.min(start), last.max(end)));
                    }
                    let places = &mut self.places[sample.tally];
                    places.offsets.push((bytes.len() - left) as u32);
                    places.longest = places.longest.max(left - file.rest().len());
                }
                Entry::Note(note) => self.notes.push(note),
                Entry::End(end) => self.end = Some(end),
                _ => return Err(format::damaged()),
            }
        }
        Ok(())
    }

    /// For each range, whether it or one around it has a name that `is_wanted` accepts.
    pub(super) fn ranges_within(&self, is_wanted: impl Fn(&str) -> bool) -> Vec<bool> {
        let mut within: Vec<bool> = Vec::new();
        for range in &self.ranges {
            within.push(range.outer.is_some_and(|outer| within[outer]) || is_wanted(&range.name));
        }
        within
    }

    /// Joins the names of the range at `innermost` and of those around it.
    pub(super) fn region(&self, innermost: Option<usize>) -> Arc<str> {
        let outwards = std::iter::successors(innermost, |range| self.ranges[*range].outer).take(MAX_RANGE_DEPTH);
        let mut names = Vec::from_iter(outwards.map(|range| region::of_name(&self.ranges[range].name)));
        names.retain(|name| !name.is_empty());
        names.reverse();
        names.join("/").into()
    }

    /// Returns where the samples of all these tallies are, in the order of the file.
    pub(super) fn places_of(&self, tallies: &[usize]) -> Places {
        let of_tallies = || tallies.iter().map(|tally| &self.places[*tally]);
        let mut offsets = Vec::from_iter(of_tallies().map(|places| &places.offsets[..])).concat();
        offsets.sort_unstable();
        Places { offsets, longest: of_tallies().map(|places| places.longest).max().unwrap_or(0) }
    }
}

impl Tables {
    /// Reads the sample that `bytes` start with.
    pub(super) fn sample(&self, bytes: &[u8]) -> io::Result<Sample> {
        match Decoder::resume(bytes, self.version).entry() {
            Ok(Entry::Sample(sample)) if self.is_valid(&sample) => Ok(sample),
            _ => Err(format::damaged()),
        }
    }

    fn is_valid(&self, sample: &Sample) -> bool {
        let Some(tally) = self.tallies.get(sample.tally) else { return false };
        let passes = &self.passes[self.kernels[tally.kernel].0];
        let counters = sample.pass.map_or(Some(0), |pass| passes.get(pass).map(|names| names.len()));
        sample.stands_for > 0 && counters == Some(sample.values.len())
    }
}
