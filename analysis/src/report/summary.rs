//! Puts a report together: the entries that are asked for, hottest first, their metrics, and the warnings.

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet};
use std::slice;
use std::sync::Arc;

use indexmap::IndexSet;
use rayon::prelude::*;

use super::choice::{self, Choice};
use super::entries::{self, Entry, Member, TotalSeconds};
use super::evaluator::{Evaluator, Subject};
use super::findings::portions::{self, Portion};
use super::findings::{Case, Judged, Rulebook, next_passes, weighing};
use super::roofline::{Placement, Roofline, Roofs};
use super::rows::{Context, Rows};
use super::turns::Turns;
use super::values::over_ranks;
use super::warnings::LaunchFaults;
use super::zeros::{Silent, Zero};
use super::{
    By, Diagnosis, Error, Figure, GpuFact, KernelReport, Level, MetricReport, Query, Report, Warning, gpus, release,
    warnings,
};
use crate::recording::{self, Kernel, Recording};
use crate::warning::CodedWarning;
use rocpmc_core::catalog::{Architecture, Catalog, Catalogs, Gpu};
use rocpmc_core::metrics::{Library, Per};

/// Rows are shared out to threads in runs of this many.
const ROWS_PER_TASK: usize = 32;
/// Entries are worked out side by side as long as they read no more kernels from their files together.
const STORED_KERNELS_AT_ONCE: usize = 256;
const OUTLINES_AT_ONCE: usize = 1024;

/// Works out the metrics of a report's entries, one entry at a time. All of them together may not fit in memory.
pub struct Reporter<'a> {
    pub(crate) recording: &'a Recording,
    per: Per,
    /// The keys are the numbers in [`Member::kind`].
    kinds: BTreeMap<usize, Kind>,
    pub(crate) entries: Vec<Entry<'a>>,
    silent: Silent<'a>,
}

/// The metrics, made ready for one kind of GPU.
struct Kind {
    gpu: Gpu,
    as_recorded: Arc<Catalog>,
    catalog: Arc<Catalog>,
    /// Rows that the report does not show are left out.
    rows: Rows,
    /// A brief report shows only the rows at these positions. Its warnings cover the others too.
    shown: Vec<usize>,
    roofline: Roofline,
    rulebook: Rulebook,
}

impl<'a> Reporter<'a> {
    /// Chooses the entries and the metrics. The report that it returns has everything but the entries' metrics and
    /// diagnoses.
    pub fn new(
        recording: &'a Recording,
        query: &Query,
        library: &Library,
        catalogs: &Catalogs,
    ) -> Result<(Self, Report), Error> {
        let manifest = recording.manifest.as_ref();
        let mut of_gpus = Vec::new();
        let kernels = gpus::place(recording, query, catalogs, &mut of_gpus)?;
        let mut entries = entries::hottest_first(kernels, query.by, recording);
        let reported = query.top.unwrap_or(usize::MAX).clamp(1, entries.len());
        let more_kernels = entries.len() - reported;
        // A region's sums take in the entries that are not reported too.
        if query.by != By::Region {
            entries.truncate(reported);
        }
        let totals = TotalSeconds::of(recording);
        for entry in entries.iter_mut().filter(|_| query.kernel.is_none()) {
            entry.importance = totals.share_of_kernel(&entry.members[0]).unwrap_or(1.0);
        }
        let hottest = &entries[0].members[0];

        // Both parse YAML, which is most of the time that a small report takes.
        let catalog_of = |gpu: &Gpu| gpus::catalog_of(gpu, manifest, catalogs, release::of(recording, query));
        let (catalog, choice) =
            rayon::join(|| catalog_of(&hottest.gpu), || choice::choose(recording, query, library, &hottest.gpu.arch));
        let choice = choice?;
        of_gpus.extend(release::warning(recording, query, &catalog));
        choice::check_counters(&query.counters, recording, &catalog, library)?;
        let per = query.per.or(manifest.map(|manifest| manifest.per)).unwrap_or_default();
        let mut kinds = BTreeMap::new();
        for Member { gpu, kind, .. } in entries.iter().map(|entry| &entry.members[0]) {
            if !kinds.contains_key(kind) {
                kinds.insert(*kind, Kind::new(gpu, catalog_of(gpu), recording, &choice, per, library, query)?);
            }
        }
        let gpu = kinds[&hottest.kind].gpu.clone();
        let next_passes = next_passes(&kinds[&hottest.kind].rulebook, &catalog, manifest, &query.metric_files);
        let silent = Silent::find(recording, &gpu.arch);
        let reporter = Self { recording, per, kinds, entries, silent };
        let (kernels, roofs, launch_faults) = reporter.outlines(reported, &totals, &gpu, query);

        let coded = |warning: &recording::Warning| CodedWarning { code: warning.code(), message: warning.to_string() };
        let mut warnings: IndexSet<CodedWarning> = recording.warnings.iter().map(coded).collect();
        warnings.extend(choice.selected.warnings.iter().map(CodedWarning::of));
        let mut own = reporter.counter_warnings(&launch_faults);
        own.extend(warnings::of_differences(&kernels));
        own.extend(warnings::of_durations(recording));
        own.extend(of_gpus);
        own.extend(warnings::of_shapes(&kernels));
        warnings.extend(own.iter().map(CodedWarning::of));
        let report = Report {
            facts: gpu.facts.iter().map(GpuFact::from).collect(),
            arch: gpu.arch,
            product: gpu.product,
            mock: recording.is_mock,
            command: manifest.map(|manifest| manifest.command.clone()).unwrap_or_default(),
            per,
            by: query.by,
            passes: recording.passes.iter().map(|pass| pass.name.clone()).collect(),
            kernels,
            more_kernels,
            peak_bytes_per_second: roofs.memory[0].bytes_per_second,
            arithmetic_roofs: roofs.arithmetic,
            memory_roofs: roofs.memory,
            next_passes,
            warnings: warnings.into_iter().collect(),
        };
        Ok((reporter, report))
    }

    /// Works out the metrics of the entry at `position` in [`Report::kernels`].
    pub fn metrics(&self, position: usize) -> Vec<MetricReport<'_>> {
        let entry = &self.entries[position];
        self.with_evaluators(entry, &entry.kernels(), |evaluators| self.all_metrics(entry, evaluators))
    }

    /// Applies the rules to the entry at `position` in [`Report::kernels`].
    pub fn diagnosis(&self, position: usize) -> Diagnosis {
        let entry = &self.entries[position];
        let kernels = entry.kernels();
        self.with_evaluators(entry, &kernels, |evaluators| self.diagnose(entry, &kernels, evaluators, &[]))
    }

    /// Works out both, which is faster than each on its own, since the rules read many of the metrics.
    pub fn metrics_and_diagnosis(&self, position: usize) -> (Vec<MetricReport<'_>>, Diagnosis) {
        let entry = &self.entries[position];
        let kernels = entry.kernels();
        self.with_evaluators(entry, &kernels, |evaluators| {
            let metrics = self.all_metrics(entry, evaluators);
            let diagnosis = self.diagnose(entry, &kernels, evaluators, &metrics);
            (metrics, diagnosis)
        })
    }

    /// The shown metric `id`, over `kernels`, which stand in for the entry's members.
    pub(crate) fn metric_over(&self, position: usize, id: &str, kernels: &[Cow<Kernel>]) -> Option<MetricReport<'_>> {
        let entry = &self.entries[position];
        let row = self.kind_of(entry).rows.rows.iter().find(|row| row.id == id)?;
        Some(self.with_evaluators(entry, kernels, |evaluators| over_ranks(row, evaluators)))
    }

    /// Does what [`Self::metric_over`] does, for all shown metrics.
    pub(crate) fn metrics_over(&self, position: usize, kernels: &[Cow<Kernel>]) -> Vec<MetricReport<'_>> {
        let entry = &self.entries[position];
        self.with_evaluators(entry, kernels, |evaluators| self.all_metrics(entry, evaluators))
    }

    /// Whether the entry's GPU has the rule `id`.
    pub(crate) fn has_rule(&self, position: usize, id: &str) -> bool {
        self.kind_of(&self.entries[position]).rulebook.rules.rules.iter().any(|bound| bound.rule.id == id)
    }

    fn all_metrics(&self, entry: &Entry, evaluators: &[Evaluator]) -> Vec<MetricReport<'_>> {
        let Kind { rows, shown, .. } = self.kind_of(entry);
        let rows_per_task = ROWS_PER_TASK.div_ceil(evaluators.len().max(1));
        shown.par_iter().with_min_len(rows_per_task).map(|row| over_ranks(&rows.rows[*row], evaluators)).collect()
    }

    fn diagnose(
        &self,
        entry: &Entry<'a>,
        kernels: &[Cow<Kernel>],
        ranks: &[Evaluator],
        shown: &[MetricReport],
    ) -> Diagnosis {
        let book = &self.kind_of(entry).rulebook;
        let whole = Case::new(book, ranks, shown);
        let mut all = Vec::new();
        for (position, (member, kernel)) in entry.members.iter().zip(kernels).enumerate() {
            all.extend(portions::of(position, kernel, &member.gpu));
        }
        let judged = match &all[..] {
            [only] => vec![(only, whole.judge(only.time, &entry.members[only.member].gpu))],
            _ => all.par_iter().map(|portion| (portion, self.judge(entry, portion))).collect(),
        };
        Diagnosis { figures: whole.figures(), ..weighing::diagnosis(book, judged, entry) }
    }

    fn judge(&self, entry: &Entry<'a>, portion: &Portion) -> Judged {
        let (kind, member) = (self.kind_of(entry), &entry.members[portion.member]);
        self.with_evaluators_of(kind, slice::from_ref(member), slice::from_ref(&portion.kernel), |evaluators| {
            Case::new(&kind.rulebook, evaluators, &[]).judge(portion.time, &member.gpu)
        })
    }

    /// Works out the query's figures for one `member` of the entry, whose dispatches are in `kernel`.
    pub(super) fn figures_of(&self, entry: &Entry<'a>, member: &Member<'a>, kernel: &Kernel) -> Vec<Figure> {
        let kind = self.kind_of(entry);
        self.with_evaluators_of(kind, slice::from_ref(member), &[Cow::Borrowed(kernel)], |evaluators| {
            Case::new(&kind.rulebook, evaluators, &[]).figures()
        })
    }

    /// Returns the most values that one entry has.
    pub fn values_in_entry(&self) -> usize {
        let values = |kind: &Kind| kind.shown.iter().map(|row| kind.rows.rows[*row].fields.len()).sum();
        self.kinds.values().map(values).max().unwrap_or(0)
    }

    /// Says how many entries may be worked out at one time, for the memory that their kernels then take.
    pub fn entries_at_once(&self) -> usize {
        let most = self.entries.iter().map(Entry::stored_members).max().unwrap_or(0);
        STORED_KERNELS_AT_ONCE.checked_div(most).unwrap_or(usize::MAX).max(1)
    }

    /// Counts the metrics that a brief report leaves out of an entry.
    pub fn hidden_metrics(&self) -> usize {
        self.kinds.values().map(|kind| kind.rows.rows.len() - kind.shown.len()).max().unwrap_or(0)
    }

    fn kind_of(&self, entry: &Entry) -> &Kind {
        &self.kinds[&entry.members[0].kind]
    }

    /// Calls `work` with an evaluator for each of the entry's members, whose dispatches are in `kernels`.
    fn with_evaluators<T>(
        &self,
        entry: &Entry<'a>,
        kernels: &[Cow<Kernel>],
        work: impl FnOnce(&[Evaluator]) -> T,
    ) -> T {
        self.with_evaluators_of(self.kind_of(entry), &entry.members, kernels, work)
    }

    fn with_evaluators_of<T>(
        &self,
        kind: &Kind,
        members: &[Member<'a>],
        kernels: &[Cow<Kernel>],
        work: impl FnOnce(&[Evaluator]) -> T,
    ) -> T {
        let Kind { gpu, as_recorded, catalog, rows, .. } = kind;
        let context = Context { recording: self.recording, as_recorded, catalog, gpu, per: self.per };
        let turns: Vec<Turns> = kernels.par_iter().map(|kernel| Turns::of(kernel)).collect();
        let evaluator = |position: usize| {
            let (member, kernel, turns) = (&members[position], &*kernels[position], &turns[position]);
            let (silent, may_pair_passes) = (self.silent.of(member.id), member.may_pair_passes());
            let subject = Subject { kernel, turns, gpu: &member.gpu, silent, may_pair_passes };
            (!kernel.runs.is_empty()).then(|| Evaluator::new(rows, &context, subject))
        };
        let evaluators: Vec<Evaluator> = (0..kernels.len()).into_par_iter().filter_map(evaluator).collect();
        work(&evaluators)
    }

    fn outlines(
        &self,
        reported: usize,
        totals: &TotalSeconds,
        gpu: &Gpu,
        query: &Query,
    ) -> (Vec<KernelReport<'static>>, Roofs, Vec<LaunchFaults<'a>>) {
        let outline = |entry: &Entry<'a>| {
            let (roofline, kernels) = (&self.kind_of(entry).roofline, entry.kernels());
            let mut placement = Placement::default();
            if !query.skips_roofline && roofline.can_place() {
                let place = |evaluators: &[Evaluator]| roofline.place(evaluators, &entry.members[0].gpu);
                placement = self.with_evaluators(entry, &kernels, place);
            }
            let (in_memory, cache_roofline): (Vec<_>, _) =
                placement.points.into_iter().partition(|point| point.level == Level::Hbm);
            let roofline = in_memory.first().copied();
            let outline = KernelReport { roofline, cache_roofline, ..entry.outline(&kernels, totals, gpu) };
            (outline, placement.roofs, LaunchFaults::of(entry, &kernels))
        };
        let (mut kernels, mut roofs, mut faults) = (Vec::with_capacity(reported), Roofs::of(gpu), Vec::new());
        for entries in self.entries[..reported].chunks(self.entries_at_once().min(OUTLINES_AT_ONCE)) {
            for (kernel, of_entry, fault) in entries.par_iter().map(outline).collect::<Vec<_>>() {
                kernels.push(kernel);
                roofs.raise_to(of_entry);
                faults.push(fault);
            }
        }
        (kernels, roofs, faults)
    }

    /// What is wrong with the counters that the shown metrics read.
    fn counter_warnings(&self, launch_faults: &[LaunchFaults]) -> Vec<Warning> {
        let mut found = Vec::new();
        let mut zeros = BTreeSet::new();
        for member in self.entries.iter().flat_map(|entry| &entry.members) {
            zeros.extend(self.silent.of(member.id).into_iter().flatten().map(|(name, zero)| (&***name, *zero)));
        }
        let (mut withheld, mut suspect) = (BTreeSet::new(), BTreeSet::new());
        for Rows { rows, recorded, .. } in self.kinds.values().map(|kind| &kind.rows) {
            for row in rows {
                if let Some(defect) = &row.known_defect {
                    found.push(Warning::KnownDefect(defect.clone()));
                }
                let names = row.sources.iter().flatten().flatten().map(|name| &*recorded[*name]);
                withheld.extend(names.clone().filter(|name| zeros.contains(&(name, Zero::False))));
                suspect.extend(names.filter(|name| zeros.contains(&(name, Zero::Suspect))));
            }
        }
        let needs_stable_power = Architecture::of(&self.entries[0].members[0].gpu.arch).needs_stable_power;
        found.extend(warnings::of_zeros(withheld, needs_stable_power).or_else(|| warnings::of_suspect_zeros(suspect)));
        found.extend(warnings::of_launches(launch_faults, needs_stable_power));
        found
    }
}

impl Kind {
    fn new(
        gpu: &Gpu,
        as_recorded: Arc<Catalog>,
        recording: &Recording,
        choice: &Choice,
        per: Per,
        library: &Library,
        query: &Query,
    ) -> Result<Self, Error> {
        let catalog = as_recorded.corrected();
        let gpu = gpu.clone().completed_from(&catalog);
        let context = Context { recording, as_recorded: &as_recorded, catalog: &catalog, gpu: &gpu, per };
        let metrics = [choice.selected.metrics.clone(), choice::of_counters(&choice.counters, &catalog)?].concat();
        let ((mut rows, roofline), mut rulebook) = rayon::join(
            || (Rows::new(&metrics, &context), Roofline::new(library, &context)),
            || Rulebook::new(library, &query.figures, &context),
        );
        rows.rows.retain(|row| !row.is_part && !row.fields.is_empty() && (!choice.is_offer || row.is_recorded()));
        let shown = choice::shown(&rows.rows, query);
        if shown.len() == rows.rows.len() {
            rulebook.share_with(&metrics, &rows.rows);
        }
        Ok(Self { gpu, as_recorded, catalog, rows, shown, roofline: roofline?, rulebook })
    }
}
