//! The wording of a comparison, which the table and the page share.

use rocpmc_core::measure::Flag;

use crate::diff::{Change, Diff, Judgement, KernelDiff, MetricChange, Pairing, Portion, RegionDiff};
use crate::recording::region;
use crate::render::report::diagnosis::{self, amount};
use crate::render::report::wording::{ShortNames, gpu_name};
use crate::report::{By, Finding, KernelReport};
use crate::text::{count, joined, number, or_dash, percent, time};

/// How many of the metrics that moved are shown: percentages, and others.
const SHOWN_PERCENTAGES: usize = 10;
const SHOWN_OTHERS: usize = 5;
/// So many regions whose kernels changed have a sentence, besides those that fail a gate.
const SHOWN_REGIONS: usize = 10;
/// Less noise than this share would be printed as zero.
const NOTABLE_NOISE: f64 = 0.0005;

/// A comparison, made ready for people.
pub(super) struct View<'a> {
    pub diff: &'a Diff,
    pub names: ShortNames,
    /// The positions of the kernels that are shown in full. Each has the metrics that moved.
    pub detailed: Vec<usize>,
}

/// Two kernels that were paired.
pub(super) struct Pair<'a> {
    /// From 1, in the list of all.
    pub number: usize,
    pub diff: &'a KernelDiff,
    base: &'a KernelReport<'a>,
    new: &'a KernelReport<'a>,
    /// The scatter is that among runs, and not among dispatches.
    is_repeated: bool,
}

impl<'a> View<'a> {
    pub(super) fn new(diff: &'a Diff, detailed: Vec<usize>) -> Self {
        let kernels = diff.kernels.iter().flat_map(|kernel| kernel.base.iter().chain(&kernel.new));
        Self { diff, names: ShortNames::new(kernels), detailed }
    }

    pub(super) fn title(&self) -> String {
        format!("{} -> {}", self.diff.base_path, self.diff.new_path)
    }

    /// How many kernels there are, and what they ran on.
    pub(super) fn subtitle(&self) -> String {
        let pairs = self.diff.kernels.iter().filter(|kernel| kernel.is_paired()).count();
        let unpaired = match self.diff.kernels.len() - pairs {
            0 => String::new(),
            unpaired => format!(" and {unpaired} unpaired"),
        };
        let [base, new] = [&self.diff.base, &self.diff.new].map(gpu_name);
        format!(
            "{} of kernels{unpaired}, on {}. Times are of one dispatch.",
            count(pairs, "pair"),
            from_to(&base, &new)
        )
    }

    /// Says how the total time changed, where the scatter comes from, which gates the total did not pass, and
    /// what became of the regions whose kernels changed.
    pub(super) fn total_sentences(&self) -> Vec<String> {
        let (diff, mut sentences) = (self.diff, Vec::new());
        if let Some((base, new)) = diff.recorded_time.base.zip(diff.recorded_time.new) {
            let of_run = if self.is_repeated() { ", in the median run" } else { "" };
            sentences.push(format!("All dispatches of all kernels{of_run}: {}.", change_in_total(base, new)));
        }
        if self.is_repeated() {
            let (base, new) = (diff.base_runs, diff.new_runs);
            sentences.push(format!(
                "Times and gates are over {base} and {new} runs. Metrics and findings are of each side's first."
            ));
        }
        if let Some(noise) = diff.noise.filter(|noise| *noise >= NOTABLE_NOISE) {
            sentences.push(format!("The scatter includes a noise of {}, which the kernels show.", percent(noise)));
        }
        for judgement in diff.total_judgements.iter().filter(|one| one.failed || one.is_undecided) {
            let is_as_recorded = judgement.change == diff.recorded_time;
            let proviso = if is_as_recorded {
                " in total, with outliers and added dispatches"
            } else {
                " in total, with outliers capped"
            };
            sentences.push(gate_sentence(judgement, proviso));
        }
        let (failed, others): (Vec<_>, Vec<_>) = diff.regions.iter().partition(|region| region.has_failed());
        for RegionDiff { region, time, judgements } in failed.into_iter().chain(others.into_iter().take(SHOWN_REGIONS))
        {
            let (Some(base), Some(new), region) = (time.base, time.new, region::shown(region)) else { continue };
            sentences
                .push(format!("Other kernels run in {region}. All of its kernels: {}.", change_in_total(base, new)));
            let failures = judgements.iter().filter(|judgement| judgement.failed);
            sentences.extend(failures.map(|judgement| gate_sentence(judgement, &format!(" in {region}"))));
        }
        sentences
    }

    fn is_repeated(&self) -> bool {
        self.diff.base_runs > 1 || self.diff.new_runs > 1
    }

    /// Both names, if they differ; with the shape or the region, if kernels are split by that.
    pub(super) fn name(&self, kernel: &KernelDiff) -> String {
        let by_shape = self.diff.new.by == By::Shape;
        let name = |side: &KernelReport| match (side.grid_size, side.workgroup_size) {
            (Some(grid), Some(workgroup)) if by_shape => format!("{} [{grid}/{workgroup}]", self.names.of(side)),
            _ => self.names.of(side).to_owned(),
        };
        let both = |text: &dyn Fn(&KernelReport) -> String| match (&kernel.base, &kernel.new) {
            (Some(base), Some(new)) => from_to(&text(base), &text(new)),
            (base, new) => base.as_ref().or(new.as_ref()).map(text).unwrap_or_default(),
        };
        match both(&|side| region::shown(&side.region)) {
            region if region.is_empty() => both(&name),
            region => format!("{} in {region}", both(&name)),
        }
    }

    pub(super) fn pairs(&self) -> impl Iterator<Item = Pair<'a>> {
        self.detailed.iter().filter_map(|position| {
            let diff = &self.diff.kernels[*position];
            Some(Pair {
                number: position + 1,
                diff,
                base: diff.base.as_ref()?,
                new: diff.new.as_ref()?,
                is_repeated: self.is_repeated(),
            })
        })
    }

    /// Sentences for below the list of kernels.
    pub(super) fn hints(&self) -> Vec<String> {
        let mut hints = Vec::new();
        let has = |pairing| self.diff.kernels.iter().any(|kernel| kernel.pairing == pairing);
        if has(Pairing::PlaceAndShape)
            || has(Pairing::BareName)
            || has(Pairing::OnlyOneLeft)
            || (has(Pairing::OnlyInBase) && has(Pairing::OnlyInNew))
        {
            hints.push("To pair kernels differently, give --pair BASE=NEW.".into());
        }
        let left_out = self.diff.kernels.iter().filter(|kernel| kernel.is_paired()).count() - self.detailed.len();
        if left_out > 0 {
            hints.push(format!(
                "For details of {}, raise --top, or choose with --kernel.",
                count(left_out, "more pair")
            ));
        }
        hints
    }
}

impl<'a> Pair<'a> {
    pub(super) fn time_sentence(&self) -> String {
        let change = self.diff.time;
        let times = format!("{} -> {}", or_dash(change.base, time), or_dash(change.new, time));
        if change.relative().is_none() {
            return format!("Time: {times}.");
        }
        format!("Time: {times}, {}; {}.", relative(change.relative()), self.against_scatter())
    }

    pub(super) fn against_scatter(&self) -> String {
        let change = self.diff.time;
        let (base, new) = (self.diff.scope.base_dispatches, self.diff.scope.new_dispatches);
        let among = if self.is_repeated { "the runs".into() } else { format!("{base} and {new} dispatches") };
        match scatter(&change) {
            None => "no launch was repeated, so the scatter is not known".into(),
            Some(scatter) if change.is_within_scatter() => format!("within the scatter of {scatter} among {among}"),
            Some(scatter) => format!("beyond the scatter of {scatter} among {among}"),
        }
    }

    /// What the time of one dispatch does not show, then the gates, then the verdicts.
    pub(super) fn sentences(&self) -> Vec<String> {
        let mut sentences = self.scope_sentences();
        sentences.extend(self.gate_sentences());
        sentences.extend(self.bound_sentence());
        sentences
    }

    fn scope_sentences(&self) -> Vec<String> {
        let (scope, mut sentences) = (self.diff.scope, Vec::new());
        if self.diff.has_other_count() {
            let total = match self.base.seconds.zip(self.new.seconds) {
                Some((base, new)) => format!(" In all: {}.", change_in_total(base, new)),
                None => String::new(),
            };
            sentences.push(format!("Dispatches: {}.{total}", dispatches(self.diff)));
        }
        if scope.is_reshaped {
            sentences
                .push("The grid or workgroup changed; the launches that have no like are compared together.".into());
        }
        if scope.is_by_total {
            sentences.push(
                "Their number changed too, so the time is their total for each dispatch of the base; metrics are of one \
                 dispatch."
                    .into(),
            );
        }
        if scope.is_reweighted {
            sentences.push("The mix of sizes changed; each size weighs as much as in the base.".into());
        }
        for (side, portion) in [("base", scope.only_in_base), ("new", scope.only_in_new)] {
            if let Some(Portion { dispatches, seconds }) = portion {
                let (dispatches, seconds) = (count(dispatches, "dispatch"), or_dash(seconds, time));
                sentences.push(format!("Left out, as their size is only in {side}: {dispatches}, {seconds} in all."));
            }
        }
        if self.base.ranks.is_some() || self.new.ranks.is_some() {
            sentences.push("The time is that of the slowest rank.".into());
        }
        sentences
    }

    /// `None` if neither side has a verdict.
    fn bound_sentence(&self) -> Option<String> {
        self.base.diagnosis.verdict.as_ref().or(self.new.diagnosis.verdict.as_ref())?;
        let bound =
            |side: &KernelReport| if side.diagnosis.verdict.is_some() { diagnosis::bound(side) } else { "not known" };
        Some(format!("Bound by: {}.", from_to(bound(self.base), bound(self.new))))
    }

    /// One for each gate that it failed, or may have.
    fn gate_sentences(&self) -> impl Iterator<Item = String> {
        self.diff.judgements.iter().filter(|judgement| judgement.failed || judgement.is_undecided).map(|judgement| {
            let is_of_like_launches = judgement.gate.metric().is_none() && judgement.change != self.diff.time;
            gate_sentence(
                judgement,
                if is_of_like_launches { ", had the reshaped launches kept their time" } else { "" },
            )
        })
    }

    /// The few that moved most.
    pub(super) fn moved(&self) -> impl Iterator<Item = &'a MetricChange> {
        let of_kind =
            |is_percentage| self.diff.metrics.iter().filter(move |metric| metric.is_percentage == is_percentage);
        of_kind(true).take(SHOWN_PERCENTAGES).chain(of_kind(false).take(SHOWN_OTHERS))
    }

    /// `None` if all that moved are shown.
    pub(super) fn more_moved(&self) -> Option<String> {
        match self.diff.metrics.len() - self.moved().count() {
            0 if self.diff.metrics.is_empty() => Some("No metric that both sides have moved much.".into()),
            0 => None,
            more => Some(format!("{} moved too; JSON has them all.", count(more, "other metric"))),
        }
    }

    /// Each with the word for what became of it, and as the side that has it gives it.
    pub(super) fn findings(&self) -> Vec<(&'static str, &'a Finding)> {
        let mut findings = Vec::new();
        for finding in self.base.diagnosis.all_findings().filter(|finding| !self.new.diagnosis.has_finding(&finding.id))
        {
            findings
                .push((if self.diff.findings_went.contains(&finding.id) { "gone" } else { "not judged now" }, finding));
        }
        for finding in self.new.diagnosis.all_findings() {
            let fate = if self.base.diagnosis.has_finding(&finding.id) {
                "remains"
            } else if self.diff.findings_came.contains(&finding.id) {
                "new"
            } else {
                "not judged before"
            };
            findings.push((fate, finding));
        }
        findings
    }
}

/// Words a gate that failed or is undecided.
fn gate_sentence(judgement: &Judgement, proviso: &str) -> String {
    let Judgement { gate, change, failed, .. } = judgement;
    let (Some(base), Some(new)) = (change.base, change.new) else {
        return format!("Cannot tell {gate}: its counters did not count.");
    };
    let [base, new] = [base, new].map(if gate.metric().is_none() { time } else { number });
    let verdict = if *failed { "FAILS" } else { "Cannot tell" };
    let scatter = scatter(change).map_or(String::new(), |scatter| format!(" {scatter}"));
    format!("{verdict} {gate}: {base} -> {new}, {}{scatter}{proviso}.", relative(change.relative()))
}

/// Both numbers, if they differ.
pub(super) fn dispatches(kernel: &KernelDiff) -> String {
    let mut numbers: Vec<usize> = kernel.base.iter().chain(&kernel.new).map(|side| side.dispatches).collect();
    numbers.dedup();
    joined(numbers, " -> ")
}

fn change_in_total(base: f64, new: f64) -> String {
    format!("{} -> {}, {}", time(base), time(new), relative(Some(new / base - 1.0)))
}

/// Just one of them, if they are the same.
fn from_to(base: &str, new: &str) -> String {
    if base == new { base.into() } else { format!("{base} -> {new}") }
}

pub(super) fn pairing(kernel: &KernelDiff) -> String {
    <&str>::from(kernel.pairing).replace('_', " ")
}

fn relative(share: Option<f64>) -> String {
    share.map_or("from zero".into(), |share| format!("{:+.1}%", 100.0 * share))
}

/// As a share of the base.
fn scatter(change: &Change) -> Option<String> {
    share_of_base(change.error()?, change.base?)
}

fn share_of_base(error: f64, base: f64) -> Option<String> {
    if base == 0.0 { None } else { Some(format!("±{}", percent(error / base.abs()))) }
}

/// What became of a kernel's time, in a word or two.
pub(super) fn time_verdict(kernel: &KernelDiff) -> &'static str {
    let change = kernel.time;
    match change.relative() {
        _ if kernel.has_failed() => "FAILS",
        _ if kernel.judgements.iter().any(|judgement| judgement.is_undecided) => "undecided",
        None => "",
        Some(0.0) => "same",
        Some(_) if change.is_within_scatter() => "in scatter",
        Some(share) if share > 0.0 => "slower",
        Some(_) => "faster",
    }
}

/// The cells of a kernel's times: before, after, the change, and the scatter.
pub(super) fn time_cells(kernel: &KernelDiff) -> [String; 4] {
    let change = kernel.time;
    let by = or_dash(change.relative(), |share| relative(Some(share)));
    [or_dash(change.base, time), or_dash(change.new, time), by, scatter(&change).unwrap_or("-".into())]
}

/// The cells of a metric: before, after, and the change.
pub(super) fn metric_cells(metric: &MetricChange) -> [String; 3] {
    let unit = if metric.is_percentage { "%" } else { &metric.unit };
    let [base, new] = [metric.base, metric.new].map(|side| side.map_or("-".into(), |value| amount(value, unit)));
    let change = match metric.base.zip(metric.new) {
        Some((base, new)) if metric.is_percentage => format!("{:+.1} points", new - base),
        _ => relative(metric.relative),
    };
    let error = match metric.error.zip(metric.base) {
        Some((error, _)) if metric.is_percentage => Some(format!("±{error:.1}")),
        Some((error, base)) => share_of_base(error, base),
        None => None,
    };
    match error {
        Some(error) => [base, new, format!("{change} {error}")],
        None => [base, new, change],
    }
}

/// Names the flags that make a change less certain. Flags that only tell how a value was read are left to `report`.
pub(super) fn metric_caveats(metric: &MetricChange) -> String {
    let caveats = [
        Flag::OutOfRange,
        Flag::KnownDefect,
        Flag::LowerBound,
        Flag::UpperBound,
        Flag::SuspectZero,
        Flag::ExcessCycles,
    ];
    let applies = |flag: &Flag| metric.base_flags.contains(flag) || metric.new_flags.contains(flag);
    joined(caveats.into_iter().filter(applies).map(|flag| <&str>::from(flag).replace('_', " ")), ", ")
}
