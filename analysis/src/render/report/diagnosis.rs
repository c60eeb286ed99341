//! The wording of verdicts and findings.

use rocpmc_core::measure::Flag;
use rocpmc_core::metrics::Bound;

use super::wording::name_of_rank;
use crate::report::{Figure, Finding, KernelReport, Report, Spread};
use crate::text::{joined, number, percent, quantity, time};

pub(crate) const FLOP_SHARE: &str = "flop_peak_share";
pub(crate) const MEMORY_SHARE: &str = "hbm_peak_share";
/// The share of reads stands in where writes were not counted.
const READ_SHARE: &str = "hbm_read_peak_share";
/// The metrics that every kernel opens with.
pub(crate) const FIGURES: [&str; 3] = [FLOP_SHARE, MEMORY_SHARE, READ_SHARE];

pub(crate) const FULL_DIAGNOSIS: &str = "`rocpmc run --set diagnose` has the counters for every built-in rule.";

pub(crate) fn figure<'a>(kernel: &'a KernelReport<'a>, id: &str) -> Option<&'a Figure> {
    let found = kernel.diagnosis.figures.iter().find(|figure| figure.id == id);
    if found.is_none() && id == MEMORY_SHARE { figure(kernel, READ_SHARE) } else { found }
}

/// Such as `too little work`, or a dash.
pub(crate) fn bound(kernel: &KernelReport) -> &'static str {
    match kernel.diagnosis.verdict.as_ref().map(|verdict| verdict.bound) {
        None => "-",
        Some(Bound::Compute) => "compute",
        Some(Bound::Memory) => "memory",
        Some(Bound::Lds) => "LDS",
        Some(Bound::Latency) => "latency",
        Some(Bound::TooLittleWork) => "too little work",
    }
}

/// Its time, and its shares of the peaks.
pub(crate) fn headline(kernel: &KernelReport) -> String {
    let Some(each) = kernel.seconds_of_dispatch().map(time) else {
        return "Its dispatches were not timed, so its shares of the peaks are not known.".into();
    };
    let [flops, memory] = [FLOP_SHARE, MEMORY_SHARE].map(|id| share(kernel, id));
    format!("{each} a dispatch{}. Of the FLOP peak: {flops}. Of the memory's peak: {memory}.", range(kernel))
}

/// Follows the time of a dispatch, and is empty unless the dispatches lie far apart.
pub(crate) fn range(kernel: &KernelReport) -> String {
    let range = |spread: Spread| format!(" on average, but from {} to {}", time(spread.least), time(spread.most));
    kernel.differing_seconds.map(range).unwrap_or_default()
}

/// A share of a peak, or why there is none.
pub(crate) fn share(kernel: &KernelReport, id: &str) -> String {
    let Some(figure) = figure(kernel, id) else {
        return if kernel.seconds.is_some() { "not counted" } else { "not timed" }.into();
    };
    match figure.value {
        Some(value) if figure.id == READ_SHARE => qualified(figure, format!("{value:.1}% in reads")),
        Some(value) => qualified(figure, format!("{value:.1}%")),
        None if figure.detail.is_empty() => "not every dispatch was timed".into(),
        None => format!("needs --fact {}", figure.detail),
    }
}

/// Adds to the `text` of a figure what its flags say of its truth.
fn qualified(figure: &Figure, text: String) -> String {
    let has = |flag| figure.flags.contains(&flag);
    if has(Flag::KnownDefect) || has(Flag::SuspectZero) {
        format!("{text} (see the warnings)")
    } else if has(Flag::UpperBound) {
        format!("at most {text}")
    } else if has(Flag::LowerBound) {
        format!("at least {text}")
    } else {
        text
    }
}

pub(crate) fn verdict(kernel: &KernelReport) -> String {
    match &kernel.diagnosis.verdict {
        None if kernel.diagnosis.no_verdict_reason.is_empty() => "The counters do not show what bounds it.".into(),
        None => format!("No verdict. {}.", kernel.diagnosis.no_verdict_reason),
        Some(verdict) if verdict.evidence.is_empty() => format!("Bound by {}. {}.", bound(kernel), verdict.reason),
        Some(verdict) => format!("Bound by {}. {}. {}.", bound(kernel), verdict.reason, evidence(&verdict.evidence)),
    }
}

/// What is at stake, as far as that can be said. It may be empty.
pub(crate) fn stake(finding: &Finding) -> String {
    let mut clauses = Vec::new();
    if finding.extent < 0.9995 {
        let example = finding.location.as_ref().map(|location| format!(", as in {}", name_of_rank(location)));
        clauses.push(format!(
            "in launches that take {} of the time{}",
            percent(finding.extent),
            example.unwrap_or_default()
        ));
    }
    if let Some(gain) = finding.most_gain {
        clauses.push(format!("fixing it saves at most {} of the time", percent(gain)));
    }
    clauses.join("; ")
}

pub(crate) fn evidence(figures: &[Figure]) -> String {
    let one = |figure: &Figure| Some(labelled(&figure.name, figure.value?, &figure.unit));
    let mixes_passes = figures.iter().any(|figure| figure.flags.contains(&Flag::MixedPasses));
    joined(figures.iter().filter_map(one), ", ") + if mixes_passes { " (from several passes)" } else { "" }
}

/// Such as `Read latency 418 cycles`, without the unit if the name has it.
pub(crate) fn labelled(name: &str, value: f64, unit: &str) -> String {
    let says_unit = unit.len() > 1 && name.to_lowercase().contains(unit);
    format!("{name} {}", amount(value, if says_unit { "" } else { unit }))
}

/// A number with its unit. Only symbols take an SI prefix.
pub(crate) fn amount(value: f64, unit: &str) -> String {
    if ["%", "B", "B/s", "FLOP/s", "OP/s", "1/s"].contains(&unit) {
        quantity(value, unit)
    } else {
        format!("{} {unit}", number(value)).trim_end().into()
    }
}

/// Names the rules that could not be judged for the kernels that are shown, if there are any.
pub(crate) fn open_rules(report: &Report) -> Option<String> {
    let open = report.open_rules();
    open.first()?;
    Some(format!("Not judged, as counters are missing: {}.", joined(&open, ", ")))
}

/// Returns a sentence on what one more pass would settle, and the command that records the pass.
pub(crate) fn next_pass(report: &Report) -> Option<(String, &str)> {
    let (pass, settled) = report.best_next_pass()?;
    let which = if settled.len() == report.open_rules().len() { "that".into() } else { joined(settled, ", ") };
    Some((format!("One more pass settles {which}:"), &pass.command))
}
