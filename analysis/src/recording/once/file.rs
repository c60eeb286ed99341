//! Reads one `.turns` file into memory, and checks that its entries refer to each other rightly.

use std::fs::File;
use std::io::{self, BufReader, ErrorKind, Read};
use std::path::Path;

use rocpmc_tool::format::{self, Decoder, End, Entry, Gpu, Heading, Kernel, Range, Sample, Tally};

/// Far more than the library writes for any program.
const MAX_BYTES: u64 = 1 << 30;

/// All that one file holds.
#[derive(Default)]
pub(super) struct TurnsFile {
    pub heading: Heading,
    pub gpus: Vec<Gpu>,
    pub kernels: Vec<Kernel>,
    pub ranges: Vec<Range>,
    pub tallies: Vec<Tally>,
    pub samples: Vec<Sample>,
    pub notes: Vec<String>,
    /// Absent if the process never wrote its end.
    pub end: Option<End>,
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

impl TurnsFile {
    /// A file that ends early is that of a process that was killed or still runs, and gives what it has.
    pub(super) fn read(path: &Path) -> io::Result<Self> {
        let file = File::open(path)?;
        if file.metadata()?.len() > MAX_BYTES {
            return Err(io::Error::new(ErrorKind::InvalidData, "it is larger than any that rocpmc writes"));
        }
        let mut contents = Self::default();
        match contents.fill(BufReader::new(file.take(MAX_BYTES))) {
            Err(cause) if cause.kind() != ErrorKind::UnexpectedEof => Err(cause),
            _ => Ok(contents),
        }
    }

    fn fill(&mut self, file: impl io::BufRead) -> io::Result<()> {
        let (mut file, heading) = Decoder::open(file)?;
        self.heading = heading;
        let is_known = |place: Option<usize>, count: usize| place.is_none_or(|place| place < count);
        while self.end.is_none() {
            match file.entry()? {
                Entry::Gpu(gpu) => self.gpus.push(gpu),
                Entry::Kernel(kernel) if kernel.gpu < self.gpus.len() => self.kernels.push(kernel),
                Entry::Range(range) if is_known(range.outer, self.ranges.len()) => self.ranges.push(range),
                Entry::Tally(tally)
                    if tally.kernel < self.kernels.len() && is_known(tally.range, self.ranges.len()) =>
                {
                    self.tallies.push(tally);
                }
                Entry::Sample(sample) if self.is_valid(&sample) => self.samples.push(sample),
                Entry::Note(note) => self.notes.push(note),
                Entry::End(end) => self.end = Some(end),
                _ => return Err(format::damaged()),
            }
        }
        Ok(())
    }

    fn is_valid(&self, sample: &Sample) -> bool {
        let Some(tally) = self.tallies.get(sample.tally) else { return false };
        let passes = &self.gpus[self.kernels[tally.kernel].gpu].passes;
        let counters = sample.pass.map_or(Some(0), |pass| passes.get(pass).map(Vec::len));
        sample.stands_for > 0 && counters == Some(sample.values.len())
    }

    /// For each range, whether it or one around it has a name that `is_wanted` accepts.
    pub(super) fn ranges_within(&self, is_wanted: impl Fn(&str) -> bool) -> Vec<bool> {
        let mut within: Vec<bool> = Vec::new();
        for range in &self.ranges {
            within.push(range.outer.is_some_and(|outer| within[outer]) || is_wanted(&range.name));
        }
        within
    }
}
