//! What a job achieved, and what most likely held it back: the lines with which its report opens.

use indexmap::IndexMap;
use rocpmc_core::catalog::{Fact, Gpu};
use rocpmc_core::measure::{Flag, quantile};
use rocpmc_core::metrics::{Library, Selection};

use super::diagnosis::{Diagnosis, diagnose, one_sided};
use super::values::{BUSY, CLOCK, FLOP_PEAK_SHARE, FLOP_RATE, busy_share, number_of, value_of};
use crate::api::v1::{self, Bottleneck};

/// Idle GPUs, waiting or a low clock are the bottleneck once they cost this share of what the GPUs could do.
const HALF: f64 = 0.5;

/// The job's GPUs of one kind. Partitions have their product's name, and other facts.
struct Kind<'a> {
    hardware: Gpu,
    gpus: Vec<&'a v1::ComparedGpu>,
}

/// `None` if nothing was sampled.
pub fn of(report: &v1::ClusterJobReport, library: &Library) -> Option<v1::JobOverview> {
    let covered_share = report.values.iter().map(|summary| summary.sampled_share).reduce(f64::max)?;
    let kinds = kinds(report);
    let (working, diagnosis, clock_share) = match kinds.iter().max_by_key(|kind| kind.working().len()) {
        Some(kind) if !kind.working().is_empty() => {
            (kind.working(), diagnose(&kind.working(), &kind.hardware, library), kind.clock_share())
        }
        _ => (Vec::new(), Diagnosis::default(), None),
    };
    let idle_gpus = report.gpus.iter().filter(|gpu| gpu.idle).count();
    let usual_busy_share = quantile(working.into_iter().filter_map(busy_share), 0.5);
    let bottleneck = if idle_gpus as f64 >= HALF * report.gpus.len() as f64 {
        Bottleneck::IdleGpus
    } else if report.straggler.is_some() {
        Bottleneck::Straggler
    } else if usual_busy_share.is_some_and(|share| share < HALF) {
        Bottleneck::Waiting
    } else if clock_share.is_some_and(|share| share < HALF) {
        Bottleneck::Clock
    } else if diagnosis.bound.is_some() {
        Bottleneck::InKernels
    } else {
        Bottleneck::Unspecified
    };
    let bound = diagnosis.bound.filter(|_| bottleneck == Bottleneck::InKernels);
    let with_caveat = |achieved: v1::Achieved| {
        let bound = kinds.iter().find_map(|kind| one_sided(&achieved.id, &kind.hardware.arch, library));
        let caveat = bound.map(|bound| {
            format!("{}: {}", if bound.flag == Flag::UpperBound { "at most" } else { "at least" }, bound.reason)
        });
        v1::Achieved { caveat: caveat.unwrap_or_default(), ..achieved }
    };
    Some(v1::JobOverview {
        flops: achieved(report, FLOP_RATE, "FLOPs", mean_share(report, FLOP_PEAK_SHARE)).map(with_caveat),
        by_precision: by_precision(report, &kinds, library).into_iter().map(with_caveat).collect(),
        memory: achieved(report, "hbm_rate", "Memory traffic", mean_share(report, "hbm_peak_share")).map(with_caveat),
        busy_share: mean_share(report, BUSY),
        clock_share,
        idle_gpus: idle_gpus as u32,
        while_busy: diagnosis.sentence,
        bottleneck: bottleneck.into(),
        bound: bound.map_or("", Into::into).into(),
        findings: diagnosis.findings,
        covered_share,
    })
}

fn kinds(report: &v1::ClusterJobReport) -> Vec<Kind<'_>> {
    let described = report.nodes.iter().flat_map(|node| &node.job).flat_map(|job| &job.gpus);
    let mut kinds: IndexMap<(&str, Vec<u64>), Kind> = IndexMap::new();
    for (v1::JobGpu { arch, product, facts, .. }, gpu) in described.zip(&report.gpus) {
        let new_kind = || {
            let facts = facts.iter().map(|(name, value)| (Fact::named(name), *value)).collect();
            Kind { hardware: Gpu { arch: arch.clone(), product: product.clone(), facts }, gpus: Vec::new() }
        };
        let key = (product.as_str(), facts.values().map(|value| value.to_bits()).collect());
        kinds.entry(key).or_insert_with(new_kind).gpus.push(gpu);
    }
    kinds.into_values().collect()
}

impl<'a> Kind<'a> {
    fn working(&self) -> Vec<&'a v1::ComparedGpu> {
        self.gpus.iter().copied().filter(|gpu| !gpu.idle && !gpu.values.is_empty()).collect()
    }

    fn clock_share(&self) -> Option<f64> {
        let clock = quantile(self.working().iter().filter_map(|gpu| number_of(gpu, CLOCK)), 0.5)?;
        // The clock is an estimate, which may come out a little above the top one.
        Some((clock / (1e6 * self.hardware.fact(&Fact::ClockMhz)?)).min(1.0))
    }
}

/// A percentage of the time, or of a peak, as a share over all the GPUs' time.
fn mean_share(report: &v1::ClusterJobReport, name: &str) -> Option<f64> {
    let values = || report.gpus.iter().filter_map(|gpu| value_of(gpu, name));
    let seconds: f64 = values().map(|value| value.seconds).sum();
    (seconds > 0.0).then(|| values().map(|value| value.value() * value.seconds).sum::<f64>() / seconds / 100.0)
}

fn achieved(report: &v1::ClusterJobReport, id: &str, name: &str, peak_share: Option<f64>) -> Option<v1::Achieved> {
    let summary = report.values.iter().find(|summary| summary.name == id)?;
    let (total, unit, error) = (summary.total?, summary.total_unit.clone(), summary.total_error);
    Some(v1::Achieved { id: id.into(), name: name.into(), total, unit, error, peak_share, caveat: String::new() })
}

fn by_precision(report: &v1::ClusterJobReport, kinds: &[Kind], library: &Library) -> Vec<v1::Achieved> {
    let selection = Selection { sets: vec!["flops".into()], ..Selection::default() };
    // By id: the name, and the operations that the GPUs could have done.
    let mut possible: IndexMap<String, (String, Option<f64>)> = IndexMap::new();
    for kind in kinds {
        let metrics = library.select_formulas(&kind.hardware.arch, &selection).unwrap_or_default().metrics;
        for metric in metrics.iter().filter(|metric| metric.id != FLOP_RATE && metric.unit.ends_with("OP/s")) {
            let seconds: f64 = kind.gpus.iter().filter_map(|gpu| Some(value_of(gpu, &metric.id)?.seconds)).sum();
            let (_, sum) = possible.entry(metric.id.clone()).or_insert((metric.name.clone(), Some(0.0)));
            *sum = sum.zip(metric.nominal_peak(&kind.hardware)).map(|(sum, peak)| sum + peak * seconds);
        }
    }
    let mut kinds_of_arithmetic = Vec::new();
    for (id, (name, possible)) in possible {
        if let Some(done) = achieved(report, &id, &name, None).filter(|done| done.total > 0.0) {
            kinds_of_arithmetic
                .push(v1::Achieved { peak_share: possible.map(|possible| done.total / possible), ..done });
        }
    }
    kinds_of_arithmetic.sort_by(|one, other| other.total.total_cmp(&one.total));
    kinds_of_arithmetic
}
