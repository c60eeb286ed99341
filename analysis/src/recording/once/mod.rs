//! The files of a run in which the passes took turns: one for each process, as `rocpmc_tool::format` describes.

mod file;
mod weights;

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::io::ErrorKind;
use std::path::Path;
use std::sync::Arc;

use file::TurnsFile;
use indexmap::IndexMap;
use regex::Regex;
use rocpmc_core::catalog::{Gpu, Topology};
use rocpmc_core::files::Error;
use rocpmc_core::metrics::LAUNCH_FIELDS;
use rocpmc_tool::format::{self, Heading, SUFFIX};
use weights::{Sampled, Weighted, Weights};

use super::Filter;
use super::builder::{Builder, Dispatch, Fault, Sample};
use super::folder::name_of;
use super::process::Process;
use super::run::{Launch, allotted_lds};
use super::timing::Timing;
use super::warning::{Shortfall, Warning};

/// Names the processes and kernels that have each shortfall.
#[derive(Default)]
pub(super) struct Shortfalls(BTreeMap<Shortfall, BTreeSet<String>>);

/// The kernels of one name on one GPU, which may differ in their registers.
struct Named<'a> {
    gpu: usize,
    name: &'a str,
    tallies: Vec<Sampled<'a>>,
    weights: Weights<'a>,
}

pub(super) fn writes(path: &Path) -> bool {
    name_of(path).ends_with(SUFFIX)
}

pub(super) fn has_counters(path: &Path) -> bool {
    file::has_samples(path)
}

/// Only the kernels whose names have a match of `wanted` are read.
pub(super) fn read(path: &Path, filter: &Filter, wanted: Option<&Regex>) -> Result<(Vec<Process>, Shortfalls), Error> {
    let mut file = TurnsFile::read(path).map_err(|cause| match cause.kind() {
        ErrorKind::InvalidData => Error::content(path, cause),
        _ => Error::read(path, cause),
    })?;
    file.samples.sort_by_key(|sample| sample.number);
    let kernels = sort_by_name(&file, filter, wanted);
    let mut processes = build(&file, &kernels, filter).map_err(|fault| Error::content(path, fault))?;
    // The process is there, with its lifetime, even if the filter leaves it no kernel.
    if processes.is_empty() && !file.samples.is_empty() {
        processes.push(Process { id: file.heading.pid, ..Process::default() });
    }
    let timed = || file.samples.iter().filter(|sample| sample.nanoseconds > 0);
    let first = timed().map(|sample| sample.start).min();
    let last = timed().map(|sample| sample.start.saturating_add(sample.nanoseconds)).max();
    let gpus: HashMap<String, _> =
        file.gpus.iter().map(|gpu| (label(gpu), (Arc::new(facts(gpu)), gpu.index))).collect();
    for process in &mut processes {
        process.host.clone_from(&file.heading.host);
        process.rank = file.heading.rank;
        process.takes_turns = true;
        (process.first_dispatch, process.lifetime) = (first, first.zip(last).map(|(first, last)| first..=last));
        process.describe_gpus(|label| Some(gpus.get(label)?.0.clone()));
        process.number_gpus(|label| gpus.get(label)?.1);
    }
    Ok((processes, shortfalls(&file, &kernels, filter)))
}

fn sort_by_name<'a>(file: &'a TurnsFile, filter: &Filter, wanted: Option<&Regex>) -> Vec<Named<'a>> {
    let mut tallies: Vec<Sampled> = file.tallies.iter().map(Sampled::new).collect();
    for sample in &file.samples {
        tallies[sample.tally].add(sample);
    }
    let in_region = filter.region.as_ref().map(|region| file.ranges_within(|name| region.is_match(name)));
    let mut by_name: IndexMap<(usize, &str), Vec<Sampled>> = IndexMap::new();
    for (tally, sampled) in file.tallies.iter().zip(tallies) {
        let is_in_region = in_region.as_ref().is_none_or(|within| tally.range.is_some_and(|range| within[range]));
        if is_in_region && sampled.totals().dispatches() > 0 {
            let kernel = &file.kernels[tally.kernel];
            by_name.entry((kernel.gpu, &kernel.name)).or_default().push(sampled);
        }
    }
    by_name.retain(|(_, name), _| wanted.is_none_or(|wanted| wanted.is_match(name)));
    let named =
        |((gpu, name), tallies): (_, Vec<_>)| Named { gpu, name, weights: weights::weigh(&tallies, filter), tallies };
    by_name.into_iter().map(named).collect()
}

fn label(gpu: &format::Gpu) -> String {
    format!("Agent {}", gpu.node)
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

fn launch_of(file: &TurnsFile, sample: &format::Sample) -> [f64; LAUNCH_FIELDS.len()] {
    let registers = file.kernels[file.tallies[sample.tally].kernel].registers;
    let format::Launch { grid, workgroup, lds_bytes, scratch_bytes } = sample.launch;
    [
        grid as f64,
        workgroup as f64,
        allotted_lds(lds_bytes.into()),
        scratch_bytes.into(),
        registers.vector.into(),
        registers.accumulator.into(),
        registers.scalar.into(),
    ]
}

/// Gives each kernel its counted samples as its runs, and its timing. One that no capture saw has its timed ones.
fn build(file: &TurnsFile, kernels: &[Named], filter: &Filter) -> Result<Vec<Process>, Fault> {
    let (mut counted, mut timed) = (Builder::new(filter), Builder::new(filter));
    // By GPU and pass.
    let mut keys = Vec::new();
    for gpu in &file.gpus {
        let keys_of = |names: &Vec<String>| names.iter().map(|name| counted.counter(name)).collect();
        keys.push(gpu.passes.iter().map(keys_of).collect::<Result<Vec<Vec<_>>, _>>()?);
    }
    // Both must take their times from the same origin.
    for builder in [&mut counted, &mut timed] {
        builder.time(file.samples.first().map_or(0, |first| first.start));
    }
    let mut timings = HashMap::new();
    for Named { gpu, name, tallies, weights } in kernels {
        let label = label(&file.gpus[*gpu]);
        let begin = |builder: &mut Builder, &Weighted { sample, weight }: &Weighted| {
            let (id, start) = (sample.number, builder.time(sample.start));
            let kernel = builder.kernel(file.heading.pid, label.as_bytes(), name.as_bytes())?;
            let (end, launch) = (start + sample.nanoseconds as f64, launch_of(file, sample));
            let dispatch = Dispatch { kernel, id, is_in_region: true, start, end, launch };
            builder.begin_sample(&dispatch, Sample { number: weights::number_of(sample), weight })
        };
        for weighted in &weights.counted {
            begin(&mut counted, weighted)?;
            let keys = weighted.sample.pass.map_or(&[][..], |pass| &keys[*gpu][pass]);
            for (key, value) in keys.iter().zip(&weighted.sample.values).filter(|(_, value)| !value.is_nan()) {
                counted.add(*key, *value);
            }
        }
        for weighted in &weights.all {
            begin(&mut timed, weighted)?;
            if weights.counted.is_empty() {
                begin(&mut counted, weighted)?;
            }
        }
        let mut timing = Timing::default();
        if filter.dispatches.is_empty() && tallies.iter().all(Sampled::is_timed) {
            timing.totals = tallies.iter().map(|tally| (launches_of(file, tally), tally.totals())).collect();
        }
        timings.insert((label, (*name).to_owned()), timing);
    }
    for kernel in timed.finish()?.into_iter().flat_map(|process| process.kernels) {
        let sample = kernel.runs.into_iter().next().map(Box::new);
        timings.entry((kernel.gpu, kernel.name)).and_modify(|timing| timing.sample = sample);
    }
    let mut processes = counted.finish()?;
    for kernel in processes.iter_mut().flat_map(|process| &mut process.kernels) {
        kernel.timing = timings.remove(&(kernel.gpu.clone(), kernel.name.clone())).unwrap_or_default();
    }
    Ok(processes)
}

fn launches_of(file: &TurnsFile, tally: &Sampled) -> Vec<Launch> {
    let samples = tally.counted.iter().chain(&tally.timed);
    Vec::from_iter(BTreeSet::from_iter(samples.map(|weighted| launch_of(file, weighted.sample).map(f64::to_bits))))
}

fn shortfalls(file: &TurnsFile, kernels: &[Named], filter: &Filter) -> Shortfalls {
    let mut shortfalls = Shortfalls::default();
    let Heading { pid, host, rank } = &file.heading;
    let process = rank.map_or_else(|| format!("process {pid} on {host}"), |rank| format!("rank {rank}"));
    for note in &file.notes {
        shortfalls.add(Shortfall::CaptureTrouble, format!("{process} ({note:.200})"));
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
    for Named { gpu, name, tallies, weights } in kernels {
        let counted = tallies.iter().flat_map(|tally| &tally.counted);
        let had = BTreeSet::from_iter(counted.map(|weighted| weighted.sample.pass)).len();
        let (all, is_shown) = (file.gpus[*gpu].passes.len(), !weights.counted.is_empty() || !weights.all.is_empty());
        let dispatches = tallies.iter().fold(0_u64, |sum, tally| sum.saturating_add(tally.totals().dispatches()));
        if !is_shown && filter.dispatches.is_empty() {
            shortfalls.add(Shortfall::NeverCounted, format!("{name:.80}"));
        } else if !is_shown && filter.count_among(dispatches) > 0 {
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
