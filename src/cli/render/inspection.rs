//! The inspection report: a plan's passes, and how its metrics lie in them.

use rocpmc_core::catalog::{Release, Releases};

use super::{Document, arch_label, count, joined};
use crate::api::v1::{self, Placement};

/// Before SDK 1.3.0 the last `--pmc` silently wins.
pub const REPEATED_PMC: &str = "Repeated --pmc needs ROCm 7.13 or later; an older rocprofv3 runs only the last.";

/// Whether none of the plan's releases would run all of its passes from the command line.
pub fn needs_file(plan: &v1::PlanResponse) -> bool {
    plan.passes.len() > 1 && Releases::from(plan).newest < Release::FIRST_TO_RUN_EVERY_PMC
}

/// Whether one of them would not.
pub fn may_need_file(plan: &v1::PlanResponse) -> bool {
    plan.passes.len() > 1 && Releases::from(plan).oldest < Release::FIRST_TO_RUN_EVERY_PMC
}

/// rocprofv3's options for `passes`.
pub fn pmc_arguments(passes: &[v1::Pass]) -> Vec<&str> {
    let mut arguments = Vec::new();
    for pass in passes {
        arguments.push("--pmc");
        arguments.extend(pass.counters.iter().map(String::as_str));
    }
    arguments
}

/// Returns the `--pmc` options, quoted for a shell.
pub fn pmc_flags(passes: &[v1::Pass]) -> String {
    // A counter's name holds no NUL, which alone cannot be quoted.
    shlex::try_join(pmc_arguments(passes)).unwrap_or_default()
}

/// Such as `12 passes for gfx942`.
pub fn title(plan: &v1::PlanResponse) -> String {
    format!("{} for {}", count(plan.passes.len(), "pass"), arch_label(&plan.arch, plan.mock))
}

/// What is proven about the number of passes; nothing for passes as written.
pub fn proof(plan: &v1::PlanResponse) -> Option<String> {
    let (bound, reason) = (plan.lower_bound, &plan.bound_reason);
    match plan.optimal {
        _ if bound == 0 => None,
        true => Some(format!("Optimal: the lower bound is {bound}, because {reason}.")),
        false => Some(format!("Not proven optimal: the lower bound is {bound}, because {reason}.")),
    }
}

pub fn totals(plan: &v1::PlanResponse) -> String {
    let names = plan.passes.iter().flat_map(|pass| &pass.counters);
    let distinct = names.clone().collect::<std::collections::HashSet<_>>().len();
    format!(
        "{} of {} in {}.",
        count(names.count(), "counter assignment"),
        count(distinct, "counter"),
        count(plan.passes.len(), "pass")
    )
}

/// The metrics of each kind that there is any of, under a heading with their count and share.
pub fn metric_sections(plan: &v1::PlanResponse) -> Vec<(String, Placement, Vec<&v1::MetricReading>)> {
    let sections: [(&str, &[Placement]); 5] = [
        ("Metrics that span several passes", &[Placement::Split, Placement::TooBig]),
        ("Metrics made of parts, each from its own pass", &[Placement::FromParts]),
        ("Metrics in one pass", &[Placement::Whole]),
        ("Metrics whose counters are missing", &[Placement::Missing]),
        ("Metrics that cannot be planned", &[Placement::Unplannable]),
    ];
    let total = plan.metrics.iter().filter(|metric| metric.placement() != Placement::NoCounters).count();
    let section = |(title, placements): (&str, &[Placement])| {
        let metrics: Vec<_> = plan.metrics.iter().filter(|metric| placements.contains(&metric.placement())).collect();
        let share = 100.0 * metrics.len() as f64 / total as f64;
        (!metrics.is_empty())
            .then(|| (format!("{title}: {} of {total} ({share:.1}%)", metrics.len()), placements[0], metrics))
    };
    sections.into_iter().filter_map(section).collect()
}

pub fn remark(metric: &v1::MetricReading) -> &str {
    match metric.placement() {
        Placement::Unplannable => &metric.reason,
        _ if !metric.known_defect.is_empty() => &metric.known_defect,
        Placement::TooBig => "too big for one pass",
        Placement::Split => "would fit one pass",
        _ => "",
    }
}

pub fn job_text(job: &v1::Job) -> String {
    let lists = [("kernel", job.kernels.join(" ")), ("gpu", joined(&job.gpus, " ")), ("range", job.range.clone())];
    let filters =
        lists.into_iter().filter(|(_, value)| !value.is_empty()).map(|(key, value)| format!("{key}: {value}"));
    let options = job.options.iter().map(|(key, value)| format!("{key}: {value}"));
    joined(filters.chain(options).chain(job.rotates.then(|| "takes turns within one run".into())), "; ")
}

/// `verbose` spells out every channel, and each metric's counters.
pub fn add_report(document: &mut Document, plan: &v1::PlanResponse, verbose: bool) {
    for (number, pass) in (1..).zip(&plan.passes) {
        document.heading(format!("Pass {number}"));
        pass.job.iter().for_each(|job| document.text(job_text(job)));
        let list = |load: &v1::BlockLoad| {
            std::iter::once(format!("{} {}/{}", load.block, load.used, load.limit))
                .chain(load.counters.clone())
                .collect()
        };
        document.lists(pass.blocks.iter().map(list).collect());
        if verbose || pass.blocks.is_empty() {
            document.code(pass.counters.chunks(6).map(|names| names.join(" ")).collect());
        }
    }
    for (heading, _, metrics) in metric_sections(plan) {
        document.heading(heading);
        let row = |metric: &&v1::MetricReading| {
            let cells = [
                metric.id.clone(),
                metric.name.clone(),
                joined(&metric.passes, ","),
                metric.passes.len().to_string(),
                remark(metric).into(),
            ];
            cells.into_iter().chain(verbose.then(|| joined(metric.counters.iter().chain(&metric.parts), " ")))
        };
        let header = ["Id", "Name", "Passes", "Count", "Note", "Counters"];
        document.table(&header[..5 + usize::from(verbose)], metrics.iter().map(row));
    }
    document.heading(title(plan));
    proof(plan).into_iter().for_each(|proof| document.text(proof));
    document.text(totals(plan));
    if plan.lower_bound > 0 && plan.metrics.iter().any(|metric| metric.placement() == Placement::Split) {
        document.text(if plan.fewest_split {
            "No plan of this length splits fewer metrics."
        } else {
            "The search found no plan of this length that splits fewer metrics."
        });
    }
    if plan.confirmed {
        document.text("rocprofiler-sdk on this host accepts every pass.");
    }
    for twin in &plan.read_from {
        document.text(format!("{} is read from {}: both count one event.", twin.requested, twin.collected));
    }
}

/// How to run a plan. rocprofv3 has deprecated `pmc:` text, so this gives its jobs and its options.
pub fn add_how_to_run(document: &mut Document, plan: &v1::PlanResponse) {
    if plan.passes.is_empty() {
        return;
    }
    document.heading("To run it");
    let runs = plan.passes.len();
    if runs > 1 {
        document.text(format!("Each pass is another run of the application: {runs} in all."));
    }
    let command = format!("rocprofv3 {} -- ./app", pmc_flags(&plan.passes));
    if !plan.definitions.is_empty() || plan.passes.iter().any(|pass| pass.job.is_some()) {
        document.text("Add `-o plan.yaml` to write rocprofv3's input, with its filters and the definitions that the");
        document.text("SDK lacks; or let `rocpmc run` do all of it.");
    } else if runs == 1 {
        document.code(vec![command]);
    } else {
        document.text("Save this as plan.yaml, or add `-o plan.yaml`:");
        let jobs = plan.passes.iter().map(|pass| format!("- pmc: {}", serde_json::json!(pass.counters)));
        document.code(std::iter::once("jobs:".into()).chain(jobs).collect());
        document.text("Then run one of:");
        let mut commands = vec!["rocprofv3 -i plan.yaml -- ./app".into(), "rocprof-compute profile -- ./app".into()];
        if !needs_file(plan) {
            commands.insert(1, command);
        }
        document.code(commands);
        if may_need_file(plan) && !needs_file(plan) {
            document.text(REPEATED_PMC);
        }
    }
}

pub fn of_plan(plan: &v1::PlanResponse, verbose: bool) -> Document {
    let mut document = Document::default();
    add_report(&mut document, plan, verbose);
    if plan.passes.len() > 1 {
        add_how_to_run(&mut document, plan);
    }
    document
}
