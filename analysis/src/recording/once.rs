//! The files of a run in which the passes took turns: one for each process, as `rocpmc_tool::format` describes.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::io::{self, BufReader, ErrorKind, Read};
use std::path::Path;
use std::sync::Arc;

use regex::Regex;
use rocpmc_tool::format::{self, Counted, Decoder, Entry, Heading, SUFFIX};

use super::Filter;
use super::builder::{Builder, Dispatch, Fault, Sample};
use super::folder::name_of;
use super::process::Process;
use super::run::allotted_lds;
use super::warning::{Shortfall, Warning};
use rocpmc_core::catalog::{Gpu, Topology};
use rocpmc_core::files::Error;

/// Far more than the library writes for any program.
const MAX_BYTES: u64 = 1 << 30;

/// All that one file holds.
#[derive(Default)]
struct Contents {
    heading: Heading,
    gpus: Vec<format::Gpu>,
    kernels: Vec<format::Kernel>,
    tallies: Vec<Tally>,
    counted: Vec<Counted>,
    /// Absent if the process never wrote its end.
    failure: Option<String>,
}

struct Tally {
    kernel: usize,
    dispatches: u64,
    /// How many of them were counted.
    counted: u64,
}

/// Names the processes and kernels that have each shortfall.
#[derive(Default)]
pub(super) struct Shortfalls(BTreeMap<Shortfall, BTreeSet<String>>);

pub(super) fn writes(path: &Path) -> bool {
    name_of(path).ends_with(SUFFIX)
}

/// False for the file of a process that ended before any counts came. A damaged file may have some.
pub(super) fn has_counters(path: &Path) -> bool {
    let look = || -> io::Result<()> {
        let mut file = Decoder(BufReader::new(File::open(path)?));
        file.heading()?;
        while !matches!(file.entry()?, Entry::Counted(_)) {}
        Ok(())
    };
    !look().is_err_and(|cause| cause.kind() == ErrorKind::UnexpectedEof)
}

/// Only the kernels whose names have a match of `wanted` are read.
pub(super) fn read(path: &Path, filter: &Filter, wanted: Option<&Regex>) -> Result<(Vec<Process>, Shortfalls), Error> {
    let mut contents = Contents::read(path).map_err(|cause| match cause.kind() {
        ErrorKind::InvalidData => Error::content(path, cause),
        _ => Error::read(path, cause),
    })?;
    let is_wanted: Vec<bool> =
        contents.kernels.iter().map(|kernel| wanted.is_none_or(|wanted| wanted.is_match(&kernel.name))).collect();
    contents.counted.retain(|counted| is_wanted[contents.tallies[counted.tally].kernel]);
    contents.counted.sort_by_key(|counted| counted.number);
    let mut processes = contents.build(filter).map_err(|fault| Error::content(path, fault))?;
    let gpus: Vec<(String, Arc<Gpu>)> = contents.gpus.iter().map(|gpu| (label(gpu), Arc::new(facts(gpu)))).collect();
    for process in &mut processes {
        process.host.clone_from(&contents.heading.host);
        process.rank = contents.heading.rank;
        process.takes_turns = true;
        process.describe_gpus(|wanted| Some(gpus.iter().find(|(label, _)| label == wanted)?.1.clone()));
    }
    Ok((processes, contents.shortfalls(&is_wanted, filter)))
}

fn number_of(counted: &Counted) -> u32 {
    counted.number.try_into().unwrap_or(u32::MAX)
}

/// Makes the weights at `positions` add up to `dispatches`. Each keeps the one that is itself, and the dispatches that
/// were not counted go to those that already stand for others. So a slow first dispatch is never taken for several.
fn share_out(dispatches: u64, positions: &[usize], weights: &mut [f64]) {
    let uncounted = dispatches.saturating_sub(positions.len() as u64) as f64;
    let others: f64 = positions.iter().map(|position| weights[*position] - 1.0).sum();
    if others > 0.0 {
        for position in positions {
            weights[*position] = 1.0 + (weights[*position] - 1.0) * uncounted / others;
        }
        return;
    }
    // The uncounted ones came last, and are most like the later half.
    let later = &positions[positions.len() / 2..];
    for position in later {
        weights[*position] += uncounted / later.len() as f64;
    }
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

impl Contents {
    /// A file that ends early is that of a process that was killed, and gives what it has.
    fn read(path: &Path) -> io::Result<Self> {
        let file = File::open(path)?;
        if file.metadata()?.len() > MAX_BYTES {
            return Err(io::Error::new(ErrorKind::InvalidData, "it is larger than any that rocpmc writes"));
        }
        let mut contents = Self::default();
        match contents.fill(Decoder(BufReader::new(file.take(MAX_BYTES)))) {
            Err(cause) if cause.kind() != ErrorKind::UnexpectedEof => Err(cause),
            _ => Ok(contents),
        }
    }

    fn fill(&mut self, mut file: Decoder<impl io::BufRead>) -> io::Result<()> {
        self.heading = file.heading()?;
        while self.failure.is_none() {
            match file.entry()? {
                Entry::Gpu(gpu) => self.gpus.push(gpu),
                Entry::Kernel(kernel) if kernel.gpu < self.gpus.len() => self.kernels.push(kernel),
                Entry::Tally { kernel, dispatches } if kernel < self.kernels.len() => {
                    self.tallies.push(Tally { kernel, dispatches, counted: 0 });
                }
                Entry::Counted(counted) if self.is_sound(&counted) => {
                    let tally = &mut self.tallies[counted.tally];
                    tally.counted += 1;
                    // A kill may have come between this entry and the tally's new count.
                    tally.dispatches = tally.dispatches.max(tally.counted);
                    self.counted.push(counted);
                }
                Entry::End { failure } => self.failure = Some(failure),
                _ => return Err(format::damaged()),
            }
        }
        Ok(())
    }

    fn is_sound(&self, counted: &Counted) -> bool {
        let Some(tally) = self.tallies.get(counted.tally) else { return false };
        let counters = self.gpus[self.kernels[tally.kernel].gpu].passes.get(counted.pass);
        counted.stands_for > 0 && counters.is_some_and(|counters| counters.len() == counted.values.len())
    }

    fn build(&self, filter: &Filter) -> Result<Vec<Process>, Fault> {
        let mut builder = Builder::new(filter);
        // By GPU and pass.
        let mut keys = Vec::new();
        for gpu in &self.gpus {
            let keys_of = |names: &Vec<String>| names.iter().map(|name| builder.counter(name)).collect();
            keys.push(gpu.passes.iter().map(keys_of).collect::<Result<Vec<Vec<_>>, _>>()?);
        }
        let labels: Vec<String> = self.gpus.iter().map(label).collect();
        for ((id, counted), weight) in (1..).zip(&self.counted).zip(self.weights(filter)) {
            let tally = &self.tallies[counted.tally];
            let format::Kernel { gpu, name, registers } = &self.kernels[tally.kernel];
            let format::Launch { grid, workgroup, lds_bytes, scratch_bytes } = counted.launch;
            let start = builder.time(counted.start);
            let dispatch = Dispatch {
                kernel: builder.kernel(self.heading.pid, labels[*gpu].as_bytes(), name.as_bytes())?,
                id,
                is_in_region: filter.region.is_none(),
                start,
                end: start + counted.nanoseconds as f64,
                launch: [
                    grid as f64,
                    workgroup as f64,
                    allotted_lds(lds_bytes.into()),
                    scratch_bytes.into(),
                    registers.vector.into(),
                    registers.accumulator.into(),
                    registers.scalar.into(),
                ],
            };
            builder.begin_sample(&dispatch, Sample { number: number_of(counted), weight })?;
            for (key, value) in keys[*gpu][counted.pass].iter().zip(&counted.values) {
                if !value.is_nan() {
                    builder.add(*key, *value);
                }
            }
        }
        builder.finish()
    }

    /// For each counted dispatch that `filter` wants, how many of the wanted ones it stands for.
    fn weights(&self, filter: &Filter) -> Vec<f64> {
        let mut weights: Vec<f64> = self.counted.iter().map(|counted| counted.stands_for as f64).collect();
        let mut of_tallies = vec![Vec::new(); self.tallies.len()];
        let mut of_kernels = vec![Vec::new(); self.kernels.len()];
        for (position, counted) in self.counted.iter().enumerate() {
            of_tallies[counted.tally].push(position);
            if filter.wants_number(number_of(counted)) {
                of_kernels[self.tallies[counted.tally].kernel].push(position);
            }
        }
        // The last turn of a tally is cut short.
        for (tally, positions) in self.tallies.iter().zip(of_tallies) {
            share_out(tally.dispatches, &positions, &mut weights);
        }
        // A range cuts through turns, and the counts of some shapes may never have come.
        for (dispatches, positions) in self.wanted_dispatches(filter).into_iter().zip(of_kernels) {
            share_out(dispatches, &positions, &mut weights);
        }
        weights
    }

    /// Counts the dispatches of each kernel that `filter` wants, whether they were sampled or not.
    fn wanted_dispatches(&self, filter: &Filter) -> Vec<u64> {
        let mut all = vec![0_u64; self.kernels.len()];
        for tally in &self.tallies {
            all[tally.kernel] = all[tally.kernel].saturating_add(tally.dispatches);
        }
        all.into_iter().map(|dispatches| filter.count_among(dispatches)).collect()
    }

    fn shortfalls(&self, is_wanted: &[bool], filter: &Filter) -> Shortfalls {
        let mut shortfalls = Shortfalls::default();
        let Heading { pid, host, rank } = &self.heading;
        let process = rank.map_or_else(|| format!("process {pid} on {host}"), |rank| format!("rank {rank}"));
        match self.failure.as_deref() {
            None => shortfalls.add(Shortfall::CutShort, process),
            Some("") => {}
            Some(failure) => shortfalls.add(Shortfall::Failed, format!("{process} ({failure:.200})")),
        }
        let mut passes_had = vec![Vec::new(); self.kernels.len()];
        let mut is_missed: Vec<bool> = self.wanted_dispatches(filter).iter().map(|wanted| *wanted > 0).collect();
        for counted in &self.counted {
            let kernel = self.tallies[counted.tally].kernel;
            if !passes_had[kernel].contains(&counted.pass) {
                passes_had[kernel].push(counted.pass);
            }
            if filter.wants_number(number_of(counted)) {
                is_missed[kernel] = false;
            }
        }
        for (position, kernel) in self.kernels.iter().enumerate().filter(|(position, _)| is_wanted[*position]) {
            let (name, had, all) = (&kernel.name, passes_had[position].len(), self.gpus[kernel.gpu].passes.len());
            if had == 0 {
                shortfalls.add(Shortfall::NeverCounted, format!("{name:.80}"));
            } else if is_missed[position] {
                shortfalls.add(Shortfall::MissedByRange, format!("{name:.80}"));
            } else if had < all {
                shortfalls.add(Shortfall::TooFewDispatches, format!("{name:.80} ({had} of {all} passes)"));
            }
        }
        shortfalls
    }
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
