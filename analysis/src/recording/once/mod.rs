//! The files of a run in which the passes took turns: one for each process, as `rocpmc_tool::format` describes.

mod file;
mod runs;
pub(super) mod stored;
mod weights;

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::io::{self, ErrorKind};
use std::mem;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use file::{Places, Tables, TurnsFile};
use indexmap::IndexMap;
use rayon::prelude::*;
use regex::Regex;
use rocpmc_core::catalog::{Gpu, Topology};
use rocpmc_core::files::Error;
use rocpmc_tool::OTHER_RANGES;
use rocpmc_tool::format::{self, Heading, SUFFIX};
use runs::KernelRuns;
use stored::{Digest, SourceFile, Stored};

use super::builder::{Fault, MAX_COUNTERS, MAX_KERNELS};
use super::folder::name_of;
use super::process::{Process, ProcessKernel};
use super::warning::{Shortfall, Warning};
use super::{Filter, Kernel};

/// Samples are kept in memory if all their files together have no more bytes. They take about three times as many there.
const MAX_BYTES_TO_KEEP: u64 = 32 << 20;
/// Files are gone through side by side as long as they have no more bytes together.
const MAX_BYTES_AT_ONCE: u64 = 64 << 20;

/// Names the processes and kernels that have each shortfall.
#[derive(Default)]
pub(super) struct Shortfalls(BTreeMap<Shortfall, BTreeSet<String>>);

/// The kernels of one name on one GPU, which may differ in their registers.
struct Named<'a> {
    gpu: usize,
    name: &'a str,
    region: Arc<str>,
    tallies: Vec<usize>,
    places: Places,
    /// Its runs and its timing are empty unless samples are kept in memory.
    recorded: KernelRuns,
    /// No sample of it is left once the dispatches have been chosen.
    is_empty: bool,
    digest: Digest,
    seconds: Option<f64>,
}

pub(super) fn writes(path: &Path) -> bool {
    name_of(path).ends_with(SUFFIX)
}

pub(super) fn has_counters(path: &Path) -> bool {
    file::has_samples(path)
}

/// Gives the process of each file, unless it has no sample. A kernel is read only if its name has a match of the
/// pattern that `wanted_in` gives for the file, if any.
pub(super) fn read_all(
    paths: &[PathBuf],
    filter: &Filter,
    wanted_in: impl Fn(&Path) -> Result<Option<Regex>, Error> + Sync,
) -> Vec<Result<(Option<Process>, Shortfalls), Error>> {
    let sizes: Vec<u64> = paths.iter().map(|path| path.metadata().map_or(0, |file| file.len())).collect();
    let keeps_samples = !filter.saves_memory && sizes.iter().sum::<u64>() <= MAX_BYTES_TO_KEEP;
    let at_once = MAX_BYTES_AT_ONCE / sizes.into_iter().fold(1, u64::max);
    let read_one = |path: &PathBuf| {
        read(path, filter, wanted_in(path)?.as_ref(), keeps_samples).map_err(|cause| match cause.kind() {
            ErrorKind::InvalidData => Error::content(path, cause),
            _ => Error::read(path, cause),
        })
    };
    let mut contents = Vec::new();
    for paths in paths.chunks(at_once.max(1) as usize) {
        contents.par_extend(paths.par_iter().map(read_one));
    }
    contents
}

fn read(
    path: &Path,
    filter: &Filter,
    wanted: Option<&Regex>,
    keeps_samples: bool,
) -> io::Result<(Option<Process>, Shortfalls)> {
    let bytes = file::bytes_of(path)?;
    let (file, tables) = TurnsFile::read(&bytes)?;
    let by_name = tallies_by_name(&file, &tables, filter, wanted);
    check_limits(by_name.len(), &tables).map_err(|fault| io::Error::new(ErrorKind::InvalidData, fault))?;
    let read_kernel = |(key, tallies): (_, Vec<usize>)| {
        let places = file.places_of(&tallies);
        let samples = places.offsets.iter().map(|offset| tables.sample(&bytes[*offset as usize..]));
        let recorded = runs::of(&tables, &tallies, samples.collect::<io::Result<_>>()?, filter)?;
        Ok(Named::new(key, tallies, places, recorded, keeps_samples))
    };
    let mut kernels: Vec<Named> = by_name.into_par_iter().map(read_kernel).collect::<io::Result<_>>()?;
    let shortfalls = shortfalls(&file, &tables, &kernels, filter);
    kernels.retain(|kernel| !kernel.is_empty);
    let source =
        SourceFile { path: path.into(), length: bytes.len(), tables, filter: filter.clone(), failure: OnceLock::new() };
    // The process is there, with its lifetime, even if the filter leaves it no kernel.
    let has_samples = source.tables.origin.is_some();
    Ok((has_samples.then(|| process_of(&file, source.into(), kernels)), shortfalls))
}

/// The position of a GPU, the name of a kernel, and its region.
type KernelOnGpu<'a> = (usize, &'a str, Arc<str>);

fn tallies_by_name<'a>(
    file: &'a TurnsFile,
    tables: &Tables,
    filter: &Filter,
    wanted: Option<&Regex>,
) -> Vec<(KernelOnGpu<'a>, Vec<usize>)> {
    let in_region = filter.region.as_ref().map(|region| file.ranges_within(|name| region.is_match(name)));
    let mut by_name: IndexMap<KernelOnGpu, Vec<usize>> = IndexMap::new();
    for (position, (tally, places)) in tables.tallies.iter().zip(&file.places).enumerate() {
        let is_in_region = in_region.as_ref().is_none_or(|within| tally.range.is_some_and(|range| within[range]));
        if is_in_region && (tally.totals.dispatches() > 0 || !places.offsets.is_empty()) {
            let region = file.region(if filter.by_region { tally.range } else { None });
            by_name
                .entry((tables.kernels[tally.kernel].0, &file.names[tally.kernel], region))
                .or_default()
                .push(position);
        }
    }
    by_name.into_iter().filter(|((_, name, _), _)| wanted.is_none_or(|wanted| wanted.is_match(name))).collect()
}

fn check_limits(kernels: usize, tables: &Tables) -> Result<(), Fault> {
    if kernels > MAX_KERNELS {
        return Err(Fault::TooLarge);
    }
    let counters = BTreeSet::from_iter(tables.passes.iter().flatten().flat_map(|names| names.iter()));
    if counters.len() > MAX_COUNTERS { Err(Fault::TooManyCounters) } else { Ok(()) }
}

impl<'a> Named<'a> {
    fn new(
        (gpu, name, region): KernelOnGpu<'a>,
        tallies: Vec<usize>,
        places: Places,
        mut recorded: KernelRuns,
        keeps_samples: bool,
    ) -> Self {
        let kernel = Kernel {
            runs: mem::take(&mut recorded.runs),
            timing: mem::take(&mut recorded.timing),
            ..Kernel::default()
        };
        let (is_empty, digest, seconds) = (kernel.runs.is_empty(), Digest::of(&kernel.runs), kernel.exact_seconds());
        if keeps_samples {
            (recorded.runs, recorded.timing) = (kernel.runs, kernel.timing);
        }
        Self { gpu, name, region, tallies, places, recorded, is_empty, digest, seconds }
    }
}

fn process_of(file: &TurnsFile, source: Arc<SourceFile>, mut kernels: Vec<Named>) -> Process {
    let Heading { pid, host, rank } = file.heading.clone();
    let (first_dispatch, lifetime) = file.lifetime.map(|(first, last)| (first, first..=last)).unzip();
    let mut process =
        Process { id: pid, host, rank, first_dispatch, lifetime, takes_turns: true, ..Process::default() };

    let mut digests: HashMap<usize, Digest> = HashMap::new();
    for kernel in &mut kernels {
        digests.entry(kernel.gpu).or_default().add(mem::take(&mut kernel.digest));
    }
    let describe =
        |(gpu, digest): (usize, Digest)| (gpu, (Arc::new(facts(&file.gpus[gpu])), Arc::new(digest.into_run())));
    let gpus: HashMap<usize, _> = digests.into_iter().map(describe).collect();
    gpus.values().for_each(|(_, digest)| process.note(&digest.counters));
    process.kernels.reserve_exact(kernels.len());
    for Named { gpu, name, region, tallies, places, recorded: KernelRuns { runs, timing, .. }, seconds, .. } in kernels
    {
        let ((facts, digest), format::Gpu { node, index, .. }) = (gpus[&gpu].clone(), &file.gpus[gpu]);
        process.kernels.push(ProcessKernel {
            name: name.into(),
            region,
            gpu: format!("Agent {node}"),
            gpu_number: *index,
            facts: Some(facts),
            stored: runs
                .is_empty()
                .then(|| Arc::new(Stored { file: source.clone(), tallies, places, seconds, digest })),
            runs,
            timing,
        });
    }
    process
}

fn facts(gpu: &format::Gpu) -> Gpu {
    let topology = Topology {
        compute_units: gpu.compute_units,
        xccs: gpu.xccs,
        shader_engines: gpu.shader_engines,
        arrays_per_engine: gpu.arrays_per_engine,
        simds_per_cu: gpu.simds_per_cu,
        wave_size: gpu.wave_size,
        waves_per_simd: gpu.waves_per_simd,
        max_clock_mhz: gpu.max_clock_mhz,
    };
    Gpu::new(&gpu.arch, &gpu.product, topology)
}

fn shortfalls(file: &TurnsFile, tables: &Tables, kernels: &[Named], filter: &Filter) -> Shortfalls {
    let mut shortfalls = Shortfalls::default();
    let Heading { pid, host, rank } = &file.heading;
    let process = rank.map_or_else(|| format!("process {pid} on {host}"), |rank| format!("rank {rank}"));
    for note in &file.notes {
        shortfalls.add(Shortfall::CaptureTrouble, format!("{process} ({note:.200})"));
    }
    if filter.region.is_some() && file.ranges_within(|name| name == OTHER_RANGES).contains(&true) {
        shortfalls.add(Shortfall::RangesMerged, process.clone());
    }
    match &file.end {
        None => shortfalls.add(Shortfall::CutShort, process),
        Some(end) if !end.failure.is_empty() => {
            shortfalls.add(Shortfall::Failed, format!("{process} ({:.200})", end.failure))
        }
        Some(end) if end.unfinished > 0 => {
            shortfalls.add(Shortfall::Unfinished, format!("{process} ({})", end.unfinished))
        }
        Some(_) => {}
    }
    for Named { gpu, name, recorded, is_empty, .. } in kernels {
        let (had, all) = (recorded.passes, tables.passes[*gpu].len());
        if *is_empty && filter.dispatches.is_empty() {
            shortfalls.add(Shortfall::NeverCounted, format!("{name:.80}"));
        } else if *is_empty && filter.count_among(recorded.dispatches) > 0 {
            shortfalls.add(Shortfall::MissedByRange, format!("{name:.80}"));
        } else if (1..all).contains(&had) {
            shortfalls.add(Shortfall::TooFewDispatches, format!("{name:.80} ({had} of {all} passes)"));
        }
    }
    shortfalls
}

impl Shortfalls {
    fn add(&mut self, shortfall: Shortfall, subject: String) {
        self.0.entry(shortfall).or_default().insert(subject);
    }

    pub(super) fn extend(&mut self, other: Self) {
        for (shortfall, subjects) in other.0 {
            self.0.entry(shortfall).or_default().extend(subjects);
        }
    }

    pub(super) fn warnings(self) -> impl Iterator<Item = Warning> {
        self.0.into_iter().filter_map(|(shortfall, mut subjects)| {
            Some(Warning::Shortfall { shortfall, first: subjects.pop_first()?, others: subjects.len() })
        })
    }
}
