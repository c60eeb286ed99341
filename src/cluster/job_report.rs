//! One report of a job, from those of its nodes.
//!
//! Counts and rates add up over GPUs. A ratio does not, and a mean of ratios would give an idle GPU the weight of a
//! busy one, so a ratio has only its median and its range.

use std::collections::HashMap;
use std::time::{Duration, SystemTime};

use indexmap::IndexMap;
use prost_types::Timestamp;
use rocpmc_core::measure::quantile;
use rocpmc_core::metrics::Library;

use super::values::own_error;
use super::{overview, straggler};
use crate::api::v1;

/// Runs on two nodes that are this far apart are not the same run, even if the nodes' clocks differ a little.
const RUNS_APART: Duration = Duration::from_secs(60);

/// Each of `nodes` has either a job or a problem. `library` has the rules and the peaks for the overview.
pub fn merge(id: String, mut nodes: Vec<v1::NodeAnswer>, library: &Library) -> v1::ClusterJobReport {
    remove_repeats(&mut nodes);
    set_aside_other_runs(&mut nodes);
    let jobs = || nodes.iter().filter_map(|node| node.job.as_ref());
    let mut gpus = Vec::new();
    for node in &nodes {
        let Some(job) = &node.job else { continue };
        for gpu in &job.gpus {
            gpus.push(compared(&node.name, gpu, seconds_between(job.start_time, job.end_time)));
        }
    }
    fill_in_medians(&mut gpus);
    straggler::mark_idle(&mut gpus);
    // Jobs that ran one after the other, as the tasks of an array may, never waited for each other.
    let last_start = jobs().map(|job| time(job.start_time)).max().unwrap_or(SystemTime::UNIX_EPOCH);
    let ran_together = jobs().all(|job| job.running || time(job.end_time) >= last_start);
    let mut report = v1::ClusterJobReport {
        id,
        complete: nodes.iter().all(|node| node.job.is_some()),
        mock: jobs().flat_map(|job| &job.gpus).any(|gpu| gpu.mock),
        running: jobs().any(|job| job.running),
        start_time: jobs().map(|job| time(job.start_time)).min().map(Into::into),
        end_time: jobs().map(|job| time(job.end_time)).max().map(Into::into),
        gap_seconds: gpus.iter().map(|gpu| gpu.gap_seconds).sum(),
        values: summaries(&gpus),
        straggler: if ran_together { straggler::find(&gpus) } else { None },
        overview: None,
        gpus,
        nodes,
    };
    report.overview = overview::of(&report, library);
    report
}

fn time(timestamp: Option<Timestamp>) -> SystemTime {
    timestamp.and_then(|timestamp| timestamp.try_into().ok()).unwrap_or(SystemTime::UNIX_EPOCH)
}

fn seconds_between(start: Option<Timestamp>, end: Option<Timestamp>) -> f64 {
    time(end).duration_since(time(start)).unwrap_or_default().as_secs_f64()
}

/// Samples and jobs are timed apart, so the part may be a little more than the whole.
fn share(part: f64, whole: f64) -> f64 {
    if whole > 0.0 { (part / whole).min(1.0) } else { 0.0 }
}

/// A daemon that was asked under two names must not count twice.
fn remove_repeats(nodes: &mut Vec<v1::NodeAnswer>) {
    let mut seen = std::collections::HashSet::new();
    nodes.retain(|node| match &node.job {
        Some(job) => seen.insert((time(job.start_time), Vec::from_iter(job.gpus.iter().map(|gpu| gpu.uuid.clone())))),
        None => true,
    });
}

/// A job that was requeued keeps its id, and leaves its earlier run on the nodes that it no longer has.
fn set_aside_other_runs(nodes: &mut [v1::NodeAnswer]) {
    let mut last_starts: HashMap<String, SystemTime> = HashMap::new();
    for job in nodes.iter().filter_map(|node| node.job.as_ref()) {
        let last_start = last_starts.entry(job.id.clone()).or_insert(SystemTime::UNIX_EPOCH);
        *last_start = time(job.start_time).max(*last_start);
    }
    for node in nodes {
        if node.job.as_ref().is_some_and(|job| ended_before(job, last_starts[&job.id])) {
            node.job = None;
            node.problem = "its run of this job ended before another node's began, so it is another run".into();
        }
    }
}

fn ended_before(job: &v1::JobReport, moment: SystemTime) -> bool {
    !job.running && moment.duration_since(time(job.end_time)).is_ok_and(|apart| apart > RUNS_APART)
}

fn compared(node: &str, gpu: &v1::JobGpu, job_seconds: f64) -> v1::ComparedGpu {
    // A metric that was redefined during the job has an entry for each meaning. The longest stands for it.
    let mut longest: IndexMap<&str, &v1::JobValue> = IndexMap::new();
    for value in &gpu.values {
        let kept = longest.entry(&value.name).or_insert(value);
        if value.seconds > kept.seconds {
            *kept = value;
        }
    }
    let values = longest.into_values().map(|value| v1::ComparedValue {
        name: value.name.clone(),
        unit: value.unit.clone(),
        is_count: value.total.is_some(),
        value: value.total.or(value.mean),
        median: None,
        seconds: value.seconds,
        mixes_passes: value.mixes_passes,
        reason: value.reason.clone(),
        error: value.error,
        rest_error: value.rest_error,
        is_rate: value.is_rate,
        peak: value.peak,
        is_mean_of_samples: value.is_mean_of_samples,
        sampled_share: share(value.seconds, job_seconds),
    });
    v1::ComparedGpu {
        node: node.into(),
        agent: gpu.agent,
        product: gpu.product.clone(),
        mock: gpu.mock,
        includes_shared: gpu.includes_shared,
        values: values.collect(),
        job_seconds,
        sampled_share: share(gpu.sampled_seconds, job_seconds),
        gap_seconds: gpu.gap_seconds,
        idle: false,
        rest_seconds: gpu.rest_seconds,
        gap_reason: main_reason(&gpu.gaps).into(),
    }
}

/// The reason for the most time, which is empty if there are no gaps.
fn main_reason(gaps: &[v1::Gap]) -> &str {
    let mut seconds: IndexMap<&str, f64> = IndexMap::new();
    for gap in gaps {
        *seconds.entry(&gap.reason).or_default() += seconds_between(gap.start_time, gap.end_time);
    }
    seconds.into_iter().max_by(|one, other| one.1.total_cmp(&other.1)).map_or("", |(reason, _)| reason)
}

/// What can be compared: one metric, on GPUs of one product.
#[derive(PartialEq, Eq, Hash)]
struct Peers<'a> {
    product: &'a str,
    name: &'a str,
    unit: &'a str,
}

impl<'a> Peers<'a> {
    fn of(gpu: &'a v1::ComparedGpu, value: &'a v1::ComparedValue) -> Self {
        Self { product: &gpu.product, name: &value.name, unit: &value.unit }
    }
}

fn each_value(gpus: &[v1::ComparedGpu]) -> impl Iterator<Item = (&v1::ComparedGpu, &v1::ComparedValue)> {
    gpus.iter().flat_map(|gpu| gpu.values.iter().map(move |value| (gpu, value)))
}

fn medians(gpus: &[v1::ComparedGpu]) -> HashMap<Peers<'_>, f64> {
    let mut numbers: HashMap<Peers, Vec<f64>> = HashMap::new();
    for (gpu, value) in each_value(gpus) {
        if let Some(number) = value.value {
            numbers.entry(Peers::of(gpu, value)).or_default().push(number);
        }
    }
    numbers.into_iter().filter_map(|(peers, numbers)| Some((peers, quantile(numbers, 0.5)?))).collect()
}

fn fill_in_medians(gpus: &mut [v1::ComparedGpu]) {
    let medians = medians(gpus);
    let in_order: Vec<_> = each_value(gpus).map(|(gpu, value)| medians.get(&Peers::of(gpu, value)).copied()).collect();
    for (value, median) in gpus.iter_mut().flat_map(|gpu| &mut gpu.values).zip(in_order) {
        value.median = median;
    }
}

/// The unit of what a rate counts, such as `B` for `B/s`. `None` if it is no rate.
fn counted_unit(unit: &str) -> Option<&str> {
    unit.strip_suffix("/s").map(|counted| if counted == "1" { "" } else { counted })
}

fn summaries(gpus: &[v1::ComparedGpu]) -> Vec<v1::JobSummary> {
    let mut by_metric: IndexMap<(&str, &str), Vec<&v1::ComparedValue>> = IndexMap::new();
    for (_, value) in each_value(gpus) {
        by_metric.entry((&value.name, &value.unit)).or_default().push(value);
    }
    // A GPU that was never sampled has no values, and its time is missing from each total all the same.
    let gpu_seconds = gpus.iter().map(|gpu| gpu.job_seconds).sum();
    by_metric.values().map(|values| summary(values, gpu_seconds)).collect()
}

/// The error of the weighted sum of `values`. `None` if no term is an estimate.
fn error_of_sum(values: &[&v1::ComparedValue], weight: fn(&v1::ComparedValue) -> f64) -> Option<f64> {
    let independent = values.iter().filter_map(|value| Some(own_error(value)? * weight(value))).reduce(f64::hypot)?;
    let common: f64 = values.iter().map(|value| value.rest_error() * weight(value)).sum();
    Some(independent.hypot(common))
}

/// `values` are those of one metric, and there is at least one. `gpu_seconds` is the time of all the job's GPUs.
fn summary(values: &[&v1::ComparedValue], gpu_seconds: f64) -> v1::JobSummary {
    let sampled_seconds = values.iter().filter(|value| value.value.is_some()).map(|value| value.seconds).sum();
    let numbers: Vec<f64> = values.iter().filter_map(|value| value.value).collect();
    let mut summary = v1::JobSummary {
        name: values[0].name.clone(),
        unit: values[0].unit.clone(),
        gpus: numbers.len() as u32,
        mixes_passes: values.iter().any(|value| value.mixes_passes),
        is_mean_of_samples: values.iter().any(|value| value.is_mean_of_samples),
        peak: values.iter().filter_map(|value| value.peak).reduce(f64::max),
        ..Default::default()
    };
    if numbers.is_empty() {
        summary.reason.clone_from(&values[0].reason);
        return summary;
    }
    summary.sampled_share = share(sampled_seconds, gpu_seconds);
    [summary.min, summary.median, summary.max] = [0.0, 0.5, 1.0].map(|share| quantile(numbers.iter().copied(), share));
    if values.iter().any(|value| value.is_count) {
        summary.total = Some(numbers.iter().sum());
        summary.total_error = error_of_sum(values, |_| 1.0);
        summary.total_unit.clone_from(&summary.unit);
    } else if let Some(counted) = counted_unit(&summary.unit) {
        summary.total = Some(values.iter().filter_map(|value| Some(value.value? * value.seconds)).sum());
        summary.total_error = error_of_sum(values, |value| value.seconds);
        summary.total_unit = counted.into();
        summary.rate = Some(numbers.iter().sum());
        summary.rate_error = error_of_sum(values, |_| 1.0);
    }
    summary
}

#[cfg(test)]
mod tests {
    use super::*;

    fn merge(id: String, nodes: Vec<v1::NodeAnswer>) -> v1::ClusterJobReport {
        super::merge(id, nodes, &Library::new(rocpmc_core::catalog::Install::find(None, None), &[]).unwrap())
    }

    fn mean(name: &str, unit: &str, mean: Option<f64>, seconds: f64) -> v1::JobValue {
        v1::JobValue { name: name.into(), unit: unit.into(), mean, seconds, ..Default::default() }
    }

    fn waves(total: f64, seconds: f64) -> v1::JobValue {
        v1::JobValue { name: "SQ_WAVES".into(), total: Some(total), seconds, ..Default::default() }
    }

    /// With one GPU, in a run of ten seconds.
    fn node(name: &str, product: &str, start: i64, values: Vec<v1::JobValue>) -> v1::NodeAnswer {
        let job = v1::JobReport {
            start_time: Some(Timestamp { seconds: start, nanos: 0 }),
            end_time: Some(Timestamp { seconds: start + 10, nanos: 0 }),
            gpus: vec![v1::JobGpu { uuid: name.into(), product: product.into(), values, ..Default::default() }],
            ..Default::default()
        };
        v1::NodeAnswer { name: name.into(), job: Some(job), ..Default::default() }
    }

    #[test]
    fn counts_and_rates_add_up_and_ratios_do_not() {
        let values = |busy, rate, seconds| {
            vec![mean("gpu_busy", "%", busy, seconds), mean("reads", "B/s", Some(rate), seconds), waves(rate, seconds)]
        };
        let nodes = vec![
            node("a", "X", 0, values(Some(90.0), 100.0, 10.0)),
            node("b", "X", 0, values(Some(30.0), 50.0, 6.0)),
            node("c", "X", 0, values(None, 70.0, 10.0)),
        ];
        let report = merge("1".into(), nodes);
        let [busy, reads, waves] = &report.values[..] else { panic!("{report:?}") };
        assert_eq!((busy.total, busy.rate, busy.median, busy.gpus), (None, None, Some(60.0), 2));
        assert_eq!((reads.total, reads.total_unit.as_str(), reads.rate), (Some(2000.0), "B", Some(220.0)));
        assert_eq!(
            (waves.total, waves.min, waves.median, waves.max),
            (Some(220.0), Some(50.0), Some(70.0), Some(100.0))
        );
    }

    #[test]
    fn errors_add_in_quadrature_and_each_total_says_how_much_of_the_job_it_covers() {
        let values = |error: f64, peak, seconds| {
            vec![
                v1::JobValue { error: Some(error), ..waves(100.0, seconds) },
                v1::JobValue { error: Some(error), peak: Some(peak), ..mean("reads", "B/s", Some(50.0), seconds) },
                v1::JobValue { is_mean_of_samples: peak > 80.0, ..mean("gpu_busy", "%", Some(50.0), seconds) },
            ]
        };
        let mut nodes = vec![
            node("a", "X", 0, values(4.0, 70.0, 10.0)),
            node("b", "X", 0, values(3.0, 90.0, 5.0)),
            node("never sampled", "X", 0, Vec::new()),
        ];
        let gap = |start, end, reason: &str| v1::Gap {
            start_time: Some(Timestamp { seconds: start, nanos: 0 }),
            end_time: Some(Timestamp { seconds: end, nanos: 0 }),
            reason: reason.into(),
        };
        let gpu = &mut nodes[1].job.as_mut().unwrap().gpus[0];
        (gpu.sampled_seconds, gpu.gap_seconds) = (5.0, 5.0);
        gpu.gaps = vec![gap(0, 1, "held"), gap(2, 4, "failed"), gap(5, 7, "held")];
        let report = merge("1".into(), nodes);
        let [waves, reads, busy] = &report.values[..] else { panic!("{report:?}") };
        assert_eq!((waves.total_error, waves.sampled_share, report.gap_seconds), (Some(5.0), 0.5, 5.0));
        assert_eq!((reads.rate_error, reads.peak), (Some(5.0), Some(90.0)));
        assert!((reads.total_error.unwrap() - 1825_f64.sqrt()).abs() < 1e-9);
        assert!(busy.is_mean_of_samples && !reads.is_mean_of_samples && busy.total_error.is_none());
        assert_eq!((report.gpus[1].sampled_share, report.gpus[1].gap_reason.as_str()), (0.5, "held"));
    }

    #[test]
    fn the_errors_of_rests_add_up_linearly() {
        let value = v1::JobValue { error: Some(5.0), rest_error: Some(4.0), ..waves(100.0, 10.0) };
        let nodes = ["a", "b", "c", "d"].map(|name| node(name, "X", 0, vec![value.clone()]));
        assert_eq!(merge("1".into(), nodes.into()).values[0].total_error, Some(16_f64.hypot(6.0)));
    }

    #[test]
    fn jobs_that_a_label_joins_may_have_run_one_after_the_other() {
        let mut nodes = vec![node("a", "X", 0, vec![waves(1.0, 10.0)]), node("a", "X", 1000, vec![waves(2.0, 10.0)])];
        nodes[1].job.as_mut().unwrap().id = "second".into();
        assert_eq!(merge("array_id=1_*".into(), nodes).values[0].total, Some(3.0));
    }

    #[test]
    fn neither_an_earlier_run_nor_a_second_name_adds_to_the_totals() {
        let a = node("a", "X", 1000, vec![waves(1.0, 10.0)]);
        let alias = v1::NodeAnswer { name: "a.site".into(), ..a.clone() };
        let nodes =
            vec![a, alias, node("b", "X", 1020, vec![waves(2.0, 10.0)]), node("c", "X", 0, vec![waves(4.0, 10.0)])];
        let report = merge("1".into(), nodes);
        assert_eq!((report.values[0].total, report.nodes.len(), report.complete), (Some(3.0), 3, false));
        assert!(report.nodes[2].problem.contains("another run"));
    }
}
