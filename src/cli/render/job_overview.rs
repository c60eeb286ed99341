//! The lines with which a job's report opens, for its owner.

use indexmap::IndexMap;
use rocpmc_analysis::text::percent;

use super::values::estimate;
use super::{Document, count, joined};
use crate::api::v1::{self, Bottleneck};

/// So many precisions, nodes with idle GPUs, and findings are named.
const MOST_NAMED: usize = 3;
/// Totals that stand for less of the job's GPU time come with a warning.
const NEARLY_ALL: f64 = 0.95;
/// A smaller share of the FLOPs is not worth its line.
const NOTABLE_SHARE: f64 = 0.01;

pub fn add(document: &mut Document, report: &v1::ClusterJobReport) {
    let Some(overview) = &report.overview else { return };
    let mut rows: Vec<[String; 2]> = Vec::new();
    let mut row = |label: &str, text: String| rows.push([label.into(), text]);
    if let Some(flops) = &overview.flops {
        row("FLOPs", format!("{}. These are the hardware's FLOPs, and not a model's", amount(flops)));
    }
    let all: f64 = overview.by_precision.iter().map(|part| part.total).sum();
    let is_notable = |part: &&v1::Achieved| part.total >= NOTABLE_SHARE * all;
    let (named, others) =
        overview.by_precision.split_at(overview.by_precision.iter().take(MOST_NAMED).take_while(is_notable).count());
    for part in named {
        row(&format!("  {}", part.name), with_caveat(part));
    }
    let rest = v1::Achieved {
        total: others.iter().map(|part| part.total).sum(),
        unit: others.first().map(|part| part.unit.clone()).unwrap_or_default(),
        peak_share: others.iter().map(|part| part.peak_share).sum(),
        ..Default::default()
    };
    if !others.is_empty() && (is_notable(&&rest) || rest.peak_share >= Some(NOTABLE_SHARE)) {
        row("  Other precisions", amount(&rest));
    }
    if let Some(memory) = &overview.memory {
        row("Memory traffic", with_caveat(memory));
    }
    if let Some(busy) = overview.busy_share {
        let clock = overview.clock_share.map(|share| format!(", at {} of the top clock", percent(share)));
        row("Busy", format!("{} of the time{}", percent(busy), clock.unwrap_or_default()));
        row("Idle GPUs", idle_gpus(report, overview.idle_gpus as usize));
    }
    if let Some(straggler) = &report.straggler {
        row("Straggler", format!("{}, {}", gpus_on(report, &straggler.node, &[straggler.agent]), lag(straggler)));
    }
    if !overview.while_busy.is_empty() {
        row("While busy", overview.while_busy.clone());
    }
    for finding in overview.findings.iter().take(MOST_NAMED) {
        row("Finding", format!("{}. {}", finding.title, finding.advice));
    }
    if overview.busy_share.is_some() {
        row("Likely limit", bottleneck(overview));
    }
    if rows.is_empty() {
        return;
    }
    document.heading("What the job achieved");
    if report.mock {
        document.text("Mock data: these GPUs are simulated.");
    }
    let width = rows.iter().map(|[label, _]| label.len()).max().unwrap_or(0);
    for [label, text] in rows {
        document.text(format!("  {label:width$}  {text}"));
    }
    if overview.covered_share < NEARLY_ALL {
        document.text(format!("These cover {} of the job's GPU time.", percent(overview.covered_share)));
    }
    let sampled_seconds: f64 = report.gpus.iter().map(|gpu| gpu.sampled_share * gpu.job_seconds).sum();
    let rest_seconds: f64 = report.gpus.iter().map(|gpu| gpu.rest_seconds).sum();
    if rest_seconds > 0.0 {
        let share = percent(sampled_seconds / (sampled_seconds + rest_seconds));
        document.text(format!("These are estimates from a duty cycle, which counted for {share} of the time."));
    }
    if report.gpus.iter().any(|gpu| gpu.includes_shared) {
        document.text("These include the work of other jobs that shared a GPU.");
    }
}

fn amount(achieved: &v1::Achieved) -> String {
    let share = achieved.peak_share.map(|share| format!(", {} of the peak", percent(share)));
    estimate(achieved.total, achieved.error, &achieved.unit) + &share.unwrap_or_default()
}

fn with_caveat(achieved: &v1::Achieved) -> String {
    if achieved.caveat.is_empty() { amount(achieved) } else { format!("{} ({})", amount(achieved), achieved.caveat) }
}

/// Such as `GPUs 1,2 of node07`. The only node needs no name.
fn gpus_on(report: &v1::ClusterJobReport, node: &str, agents: &[u32]) -> String {
    let of_node = if report.nodes.len() > 1 { format!(" of {node}") } else { String::new() };
    format!("GPU{} {}{of_node}", if agents.len() > 1 { "s" } else { "" }, joined(agents, ","))
}

fn idle_gpus(report: &v1::ClusterJobReport, idle: usize) -> String {
    if idle == 0 {
        return "None".into();
    }
    let mut by_node: IndexMap<&str, Vec<u32>> = IndexMap::new();
    for gpu in report.gpus.iter().filter(|gpu| gpu.idle) {
        by_node.entry(&gpu.node).or_default().push(gpu.agent);
    }
    let mut named = Vec::from_iter(by_node.iter().take(MOST_NAMED).map(|(node, agents)| gpus_on(report, node, agents)));
    if by_node.len() > MOST_NAMED {
        named.push(format!("others on {}", count(by_node.len() - MOST_NAMED, "node")));
    }
    format!("{idle} of {} had little or no work: {}", report.gpus.len(), named.join("; "))
}

pub fn lag(straggler: &v1::Straggler) -> String {
    let measure = if straggler.name == "gpu_clock" { "its clock" } else { "FLOPs for each busy second" };
    format!("{:.0}% below the median in {measure}", 100.0 * straggler.shortfall)
}

fn bottleneck(overview: &v1::JobOverview) -> String {
    match (overview.bottleneck(), overview.bound.as_str()) {
        (Bottleneck::IdleGpus, _) => "Idle GPUs. Ask for fewer, or check that the program uses all",
        (Bottleneck::Straggler, _) => "The straggler, if the other GPUs wait for it",
        (Bottleneck::Waiting, _) => "Waiting for work. Look at the host's code, the input and communication",
        (Bottleneck::Clock, _) => "A low clock. Ask the site about power caps and cooling",
        (Bottleneck::InKernels, "lds") => "The kernels are bound by the LDS",
        (Bottleneck::InKernels, bound) => return format!("The kernels are bound by {}", bound.replace('_', " ")),
        (Bottleneck::Unspecified, _) => {
            "These counters do not settle it. `rocpmc run --set diagnose` judges each kernel"
        }
    }
    .into()
}
