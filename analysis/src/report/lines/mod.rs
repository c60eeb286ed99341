//! Turns PC samples into each kernel's hottest lines: as a report of their own, or as part of one on counters.

pub(super) mod answer;
mod ranking;
mod waits;

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap, HashSet};
use std::path::Path;

use indexmap::IndexSet;
use rocpmc_core::files::Text;

use self::answer::KernelSamples;
use super::answer::{KernelReport, Report};
use super::names::{self, without_suffix};
use super::query::{By, Error, Query};
use crate::recording::Recording;
use crate::recording::pc_samples::PcSamples;
use crate::recording::sample_counts::Counts;
use crate::text::{count, percent};
use crate::warning::CodedWarning;

/// A line is shown with this many before and after it.
const LINES_AROUND: u32 = 3;

/// A warning about PC samples. A variant's name is its stable code.
#[derive(Debug, thiserror::Error, strum::IntoStaticStr, strum::VariantNames)]
#[strum(serialize_all = "SCREAMING_SNAKE_CASE")]
pub enum Warning {
    #[error(
        "the PC samples do not name their kernels, so all are together; record them with rocprofv3's --kernel-trace"
    )]
    SamplesWithoutKernels,
    #[error("the PC samples are of each kernel's launches on all GPUs; --gpu, --dispatches and --region do not apply")]
    SamplesNotFiltered,
    #[error("the PC samples are of whole kernels, and cannot be split as --by asks")]
    SamplesNotSplit,
    #[error("a kernel's PC samples are of all its ranks, and each of its entries has them all; do not add them up")]
    SamplesOfAllRanks,
    #[error(
        "the database has only the addresses of sampled instructions; for their text and lines, record with \
         rocprofv3's --complete-isa-decode, or with --output-format csv"
    )]
    SamplesWithoutInstructions,
    #[error("the PC samples are left out: {0}")]
    SamplesUnreadable(String),
    #[error(
        "the PC samples are of {}, which are kept apart; if they are ranks of one run, give --as-ranks",
        count(*.0, "process")
    )]
    SamplesOfSeparateRuns(usize),
    #[error(
        "{} of the PC samples belong to no kernel with counters; report on their own folder or file to see them",
        percent(*.0)
    )]
    SamplesLeftOut(f64),
    #[error("the source file {0} cannot be read here, so its lines are not shown")]
    SourceNotFound(String),
}

impl PcSamples {
    /// Makes a report that has an entry for each sampled kernel, and nothing but its samples.
    pub fn report(&self, query: &Query) -> Result<Report, Error> {
        let runs = self.by_run();
        let all: IndexSet<&str> = runs.values().flat_map(BTreeMap::keys).copied().collect();
        let selected = query.kernel.as_ref().map(|pattern| names::select(pattern, &all)).transpose()?;
        let mut warnings = self.warnings(query);
        if runs.values().any(|kernels| kernels.keys().all(|name| name.is_empty())) {
            warnings.push(CodedWarning::of(&Warning::SamplesWithoutKernels));
        }
        let mut entries = Vec::new();
        for (run, kernels) in runs {
            let run = if self.runs.len() > 1 { run } else { "" };
            for (name, samples) in kernels {
                if selected.as_ref().is_none_or(|selected| selected.contains(name)) {
                    let pc_samples = Some(KernelSamples { findings: Vec::new(), ..samples });
                    entries.push(KernelReport { name: name.into(), run: run.into(), pc_samples, ..Default::default() });
                }
            }
        }
        if entries.is_empty() {
            return Err(Error::NoKernel);
        }
        entries.sort_by_key(|entry| Reverse(entry.pc_samples.as_ref().map(|samples| samples.samples)));
        let more_kernels = entries.drain(query.top.unwrap_or(usize::MAX).clamp(1, entries.len())..).count();
        Ok(Report { kernels: entries, more_kernels, warnings, by: By::Kernel, ..Report::default() })
    }

    /// Gives the entries of `report` the samples of their kernels. An entry for only some launches gets none.
    pub fn add_to(&self, report: &mut Report, recording: &Recording, query: &Query) {
        report.warnings.extend(self.warnings(query));
        if !is_by_whole_kernel(query) {
            return;
        }
        let runs = self.by_run();
        let is_one_run = runs.len() == 1 && recording.run_names().is_empty();
        // A run's samples are in its folder, or are the only ones below it.
        let sampled_run = |counted: &str| {
            let mut below =
                runs.keys().filter(|run| is_one_run || (!counted.is_empty() && Path::new(run).starts_with(counted)));
            if let (only, None) = (below.next(), below.next()) { only.copied() } else { None }
        };
        let mut names = Vec::from_iter(recording.run_names().iter().map(String::as_str));
        names.push("");
        let sampled_runs: HashMap<&str, &str> =
            names.iter().filter_map(|name| Some((*name, sampled_run(name)?))).collect();
        let is_counted = |run: &str| sampled_runs.values().any(|sampled| *sampled == run);
        let (mut given, mut is_repeated) = (HashSet::new(), false);
        for entry in &mut report.kernels {
            let (run, name) = (sampled_runs.get(entry.run.as_str()), without_suffix(&entry.name));
            entry.pc_samples = run.and_then(|run| runs[run].get(name)).cloned();
            is_repeated |= entry.pc_samples.is_some() && !given.insert((run, name.to_owned()));
        }
        if is_repeated {
            report.warnings.push(CodedWarning::of(&Warning::SamplesOfAllRanks));
        }
        let counted: HashSet<&str> = recording.kernels.keys().map(|id| without_suffix(&id.name)).collect();
        let (mut total, mut left_out) = (0, 0);
        for (run, kernels) in &runs {
            for (name, KernelSamples { samples, .. }) in kernels {
                total += samples;
                left_out += if is_counted(run) && counted.contains(name) { 0 } else { *samples };
            }
        }
        // A few samples always fall into the runtime's own code.
        if left_out * 100 > total {
            report.warnings.push(CodedWarning::of(&Warning::SamplesLeftOut(left_out as f64 / total as f64)));
        }
    }

    fn by_run(&self) -> BTreeMap<&str, BTreeMap<&str, KernelSamples>> {
        self.runs.iter().map(|(run, counts)| (run.as_str(), ranking::by_kernel(counts))).collect()
    }

    fn warnings(&self, query: &Query) -> Vec<CodedWarning> {
        let mut warnings = Vec::new();
        if let Some(fault) = &self.fault {
            warnings.push(CodedWarning::of(&Warning::SamplesUnreadable(fault.to_string())));
        }
        if self.runs.values().any(Counts::has_addresses) {
            warnings.push(CodedWarning::of(&Warning::SamplesWithoutInstructions));
        }
        if !is_by_whole_kernel(query) {
            warnings.push(CodedWarning::of(&Warning::SamplesNotSplit));
        }
        if query.gpu.is_some() || !query.filter.dispatches.is_empty() || query.filter.region.is_some() {
            warnings.push(CodedWarning::of(&Warning::SamplesNotFiltered));
        }
        if self.runs.len() > 1 {
            warnings.push(CodedWarning::of(&Warning::SamplesOfSeparateRuns(self.runs.len())));
        }
        warnings
    }
}

fn is_by_whole_kernel(query: &Query) -> bool {
    matches!(query.by, By::Kernel | By::Rank)
}

impl KernelReport<'_> {
    /// Keeps the lines of only the findings that the entry has, which are known once it has its diagnosis.
    pub(crate) fn match_lines_to_findings(&mut self) {
        if let Some(samples) = &mut self.pc_samples {
            samples.findings.retain(|finding| self.diagnosis.has_finding(finding.id));
        }
    }
}

impl Report {
    /// Reads the source around the first `most` lines of each entry, from the files as they are now.
    pub fn add_source(&mut self, most: usize) {
        let mut files: HashMap<String, Option<Text>> = HashMap::new();
        let kernels = self.kernels.iter_mut().filter_map(|kernel| kernel.pc_samples.as_mut());
        for line in kernels.flat_map(|samples| samples.lines.iter_mut().take(most)).filter(|line| line.line > 0) {
            let text = files.entry(line.file.clone()).or_insert_with(|| {
                let text =
                    Some(Path::new(&line.file)).filter(|path| path.is_file()).and_then(|path| Text::read(path).ok());
                if text.is_none() {
                    self.warnings.push(CodedWarning::of(&Warning::SourceNotFound(line.file.clone())));
                }
                text
            });
            let numbered = (1_u32..).zip(text.iter().flat_map(|text| text.content.lines()));
            let around = numbered.filter(|(number, _)| number.abs_diff(line.line) <= LINES_AROUND);
            line.source = around.map(|(number, text)| (number, text.into())).collect();
        }
    }
}
