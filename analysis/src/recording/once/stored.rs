//! Kernels whose samples stay in their file until they are needed. Those of hundreds of ranks would not fit in memory.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::path::PathBuf;
use std::sync::{Arc, OnceLock};

use indexmap::IndexMap;
use rocpmc_core::files::Error;
use rocpmc_core::metrics::{ACCUMULATION_REGISTERS, VECTOR_REGISTERS};

use super::file::{Places, Tables};
use super::runs::{self, KernelRuns};
use crate::recording::filter::Filter;
use crate::recording::run::{Launch, Run};
use crate::recording::timing::Timing;

/// Holds what the kernels of one file share.
#[derive(Debug)]
pub(super) struct SourceFile {
    pub path: PathBuf,
    /// How many bytes the file had. One whose process still runs has grown since.
    pub length: usize,
    pub tables: Tables,
    pub filter: Filter,
    /// Says why a kernel could not be read again.
    pub failure: OnceLock<String>,
}

/// Says where one kernel's samples are, and holds the little that is needed of every kernel.
#[derive(Debug)]
pub(crate) struct Stored {
    pub(super) file: Arc<SourceFile>,
    pub(super) tallies: Vec<usize>,
    pub(super) places: Places,
    /// The kernel's time, if all its dispatches were timed.
    pub seconds: Option<f64>,
    /// The [`Digest`] of all the kernels of its process on its GPU.
    pub digest: Arc<Run>,
}

/// A digest has the highest count of each counter in some runs, and a launch for each number of registers.
#[derive(Default)]
pub(super) struct Digest {
    highest: IndexMap<Arc<str>, f64>,
    launches: IndexMap<[u64; 2], Launch>,
}

impl Stored {
    /// Reads the kernel's runs, which are those of `pass`. If that fails, they have no value and no time, and
    /// [`Self::check`] says why.
    pub(crate) fn load(&self, pass: usize) -> (Vec<Run>, Timing) {
        let (mut runs, mut timing) = self.read().map(|kernel| (kernel.runs, kernel.timing)).unwrap_or_else(|cause| {
            self.file.failure.get_or_init(|| cause.to_string());
            let values = vec![f64::NAN; self.digest.values.len()];
            (vec![Run { values, ..Run::clone(&self.digest) }], Timing::default())
        });
        for run in runs.iter_mut().chain(timing.sample.as_deref_mut()) {
            run.pass = pass;
        }
        (runs, timing)
    }

    fn read(&self) -> io::Result<KernelRuns> {
        let SourceFile { path, length, tables, filter, .. } = &*self.file;
        // The file is not kept open, since there may be more ranks than a process has descriptors.
        let (file, mut buffer) = (File::open(path)?, vec![0; self.places.longest]);
        let mut samples = Vec::with_capacity(self.places.offsets.len());
        for &offset in &self.places.offsets {
            let bytes = &mut buffer[..self.places.longest.min(length - offset as usize)];
            file.read_exact_at(bytes, offset.into())?;
            samples.push(tables.sample(bytes)?);
        }
        runs::of(tables, &self.tallies, samples, filter)
    }

    pub(crate) fn check(&self) -> Result<(), Error> {
        let Some(cause) = self.file.failure.get() else { return Ok(()) };
        let problem = format!("it changed or went away while it was being read ({cause}); try again");
        Err(Error::content(&self.file.path, problem))
    }
}

impl PartialEq for Stored {
    fn eq(&self, other: &Self) -> bool {
        (&self.places, self.seconds) == (&other.places, other.seconds)
    }
}

impl Digest {
    pub(super) fn of(runs: &[Run]) -> Self {
        let mut digest = Self::default();
        for (name, values) in runs.iter().flat_map(Run::columns) {
            digest.raise(name.clone(), values.iter().copied().fold(0.0, f64::max));
        }
        // The runs of a kernel share their launches.
        for launch in runs.iter().take(1).flat_map(|run| &*run.launches) {
            digest.launches.entry([launch[VECTOR_REGISTERS], launch[ACCUMULATION_REGISTERS]]).or_insert(*launch);
        }
        digest
    }

    pub(super) fn add(&mut self, other: Self) {
        other.highest.into_iter().for_each(|(name, count)| self.raise(name, count));
        self.launches.extend(other.launches);
    }

    fn raise(&mut self, name: Arc<str>, count: f64) {
        let highest = self.highest.entry(name).or_default();
        *highest = highest.max(count);
    }

    /// Gives the digest the form of a run of one untimed dispatch, so that it can be searched as runs are.
    pub(super) fn into_run(self) -> Run {
        Run {
            pass: 0,
            numbers: vec![1],
            weights: Vec::new(),
            starts: vec![f64::NAN],
            ends: vec![f64::NAN],
            launch_of: vec![0],
            launches: self.launches.into_values().collect(),
            values: self.highest.values().copied().collect(),
            counters: Arc::new(self.highest.into_keys().collect()),
        }
    }
}
