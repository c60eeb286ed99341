//! Sums up the samples of each kernel by source line.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use super::answer::{FindingLines, KernelSamples, SampledLine, SampledState};
use super::waits::{self, FITTING_WAITS, Memory};
use crate::recording::sample_counts::{Counts, Instruction, WaveState};
use crate::report::names::without_suffix;

/// A kernel's report has at most this many lines, and a finding at most that many.
const MOST_LINES: usize = 100;
const MOST_LINES_OF_FINDING: usize = 3;
/// This quantile of the normal distribution gives 95% intervals.
const Z: f64 = 1.96;

/// The samples that found waves in one state at one instruction.
#[derive(Clone, Copy)]
struct Hits<'a> {
    instruction: &'a Instruction,
    state: WaveState,
    samples: u64,
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Position<'a> {
    Line { file: &'a str, line: u32, inlined_at: &'a str },
    Instruction(&'a str),
}

impl<'a> Position<'a> {
    fn of(Instruction { text, comment }: &'a Instruction) -> Self {
        let mut calls = comment.split(" -> ");
        // Code that the compiler made up has line 0, which is written `?`. The call that it is in then stands for it.
        let with_line = |(file, line): (&'a str, &str)| Some((file, line.parse().ok().filter(|line| *line > 0)?));
        match calls.find_map(|call| with_line(call.rsplit_once(':')?)) {
            Some((file, line)) => Self::Line { file, line, inlined_at: calls.last().unwrap_or_default() },
            None => Self::Instruction(text),
        }
    }
}

/// Returns each kernel's name and samples, with the lines of every finding that it could have.
pub(super) fn by_kernel(counts: &Counts) -> BTreeMap<&str, KernelSamples> {
    let mut kernels: BTreeMap<&str, Vec<Hits>> = BTreeMap::new();
    for (&(kernel, instruction, state), &samples) in &counts.samples {
        let instruction = &counts.instructions[instruction as usize];
        let hits = Hits { instruction, state: waits::state_at(&instruction.text, state), samples };
        kernels.entry(without_suffix(&counts.kernels[kernel as usize])).or_default().push(hits);
    }
    kernels.into_iter().map(|(name, hits)| (name, of_kernel(&hits))).collect()
}

fn of_kernel(all: &[Hits]) -> KernelSamples {
    let total = sum(all);
    let unclear = all.iter().filter(|hits| waits::is_unclear(hits.instruction, hits.state));
    let unclear_samples = unclear.map(|hits| hits.samples).sum();
    let mut findings = Vec::new();
    for (id, fitting) in FITTING_WAITS {
        let cause = |hits: &Hits| Memory::holding_up(&hits.instruction.text, hits.state);
        let fits = |hits: &&Hits| cause(hits).is_some_and(|memory| fitting.contains(&memory));
        let hits: Vec<Hits> = all.iter().filter(fits).copied().collect();
        let causes: Vec<Memory> = hits.iter().filter_map(cause).collect();
        // The wording has to cover every wait that is counted.
        let widest = [Memory::LdsOrScalar, Memory::Vector].into_iter().find(|memory| causes.contains(memory));
        let waits_for = widest.or(causes.first().copied()).unwrap_or(fitting[0]).name();
        let lines = hottest(&hits, total, MOST_LINES_OF_FINDING);
        findings.push(FindingLines { id, waits_for, lines, unclear_samples });
    }
    let has_lines = all.iter().any(|hits| matches!(Position::of(hits.instruction), Position::Line { .. }));
    let lacks_debug_info = !has_lines && all.iter().any(|hits| hits.instruction.is_decoded());
    KernelSamples { samples: total, has_lines, lacks_debug_info, lines: hottest(all, total, MOST_LINES), findings }
}

fn sum(hits: &[Hits]) -> u64 {
    hits.iter().map(|hits| hits.samples).sum()
}

fn hottest(all: &[Hits], total: u64, most: usize) -> Vec<SampledLine> {
    let mut positions: BTreeMap<Position, Vec<Hits>> = BTreeMap::new();
    for hits in all {
        positions.entry(Position::of(hits.instruction)).or_default().push(*hits);
    }
    let mut positions = Vec::from_iter(positions);
    positions.sort_by_cached_key(|(_, hits)| Reverse(sum(hits)));
    positions.iter().take(most).map(|(position, hits)| sampled_line(position, hits, total)).collect()
}

fn sampled_line(position: &Position, hits: &[Hits], total: u64) -> SampledLine {
    let (file, line, inlined_at) = match *position {
        Position::Line { file, line, inlined_at } => (file, line, inlined_at),
        Position::Instruction(_) => ("", 0, ""),
    };
    let awaited = |hits: &Hits| Memory::awaited_by(&hits.instruction.text).filter(|_| hits.state == WaveState::Waitcnt);
    let mut states = Vec::new();
    for ((state, memory), samples) in most_common_first(hits, |hits| (hits.state, awaited(hits))) {
        if state != WaveState::Unknown {
            states.push(SampledState { state: state.into(), waits_for: memory.map_or("", Memory::name), samples });
        }
    }
    let samples = sum(hits);
    let (least_share, most_share) = wilson_interval(samples as f64, total as f64);
    SampledLine {
        file: file.into(),
        line,
        inlined_at: inlined_at.into(),
        instruction: most_common_first(hits, |hits| &hits.instruction.text)[0].0.clone(),
        samples,
        share: samples as f64 / total as f64,
        least_share,
        most_share,
        states,
        source: Vec::new(),
    }
}

fn most_common_first<'a, K: Ord>(all: &[Hits<'a>], key_of: impl Fn(&Hits<'a>) -> K) -> Vec<(K, u64)> {
    let mut sums: BTreeMap<K, u64> = BTreeMap::new();
    for hits in all {
        *sums.entry(key_of(hits)).or_default() += hits.samples;
    }
    let mut sums = Vec::from_iter(sums);
    sums.sort_by_key(|(_, samples)| Reverse(*samples));
    sums
}

/// Wilson's score interval stays wide for few samples, and for shares near 0 or 1.
fn wilson_interval(hits: f64, total: f64) -> (f64, f64) {
    let half_width = Z * (hits * (total - hits) / total + Z * Z / 4.0).sqrt();
    let end = |offset: f64| ((hits + Z * Z / 2.0 + offset) / (total + Z * Z)).clamp(0.0, 1.0);
    (end(-half_width), end(half_width))
}
