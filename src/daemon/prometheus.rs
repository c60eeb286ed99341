//! `/metrics`: the monitor's totals, the jobs' GPUs, and the daemon's own health and cost.

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::fmt;
use std::sync::Arc;
use std::time::Instant;

use axum::Router;
use axum::http::{StatusCode, header};
use axum::routing::get;
use indexmap::IndexMap;
use prometheus_client::encoding::DescriptorEncoder;
use prometheus_client::encoding::prometheus_text::{self, CONTENT_TYPE};
use prometheus_client::metrics::MetricType;
use prometheus_client::registry::Registry;
use rocpmc_core::catalog::Agent;

use crate::device::{Usage, system};
use crate::sampler::{Cause, Label};
use crate::tenancy::Collector;
use crate::tenancy::jobs::{Job, NO_OWNER};

pub fn router(collector: Arc<Collector>) -> Router {
    // The first scrape may wait for the SDK to tell its version.
    let scrape = move || async move {
        match tokio::task::spawn_blocking(move || encode(&collector)).await {
            Ok(Ok(body)) => Ok(([(header::CONTENT_TYPE, CONTENT_TYPE)], body)),
            _ => Err(StatusCode::INTERNAL_SERVER_ERROR),
        }
    };
    Router::new().route("/metrics", get(scrape))
}

fn encode(collector: &Collector) -> Result<String, fmt::Error> {
    let mut registry = Registry::with_prefix("rocpmc");
    registry.register_collector(Box::new(Families::of(collector)));
    let mut body = String::new();
    prometheus_text::encode(&mut body, &registry)?;
    Ok(body)
}

/// A metric family: its name, whether it is a counter, and its help.
type Family = (&'static str, bool, &'static str);
type Labels = Vec<(Cow<'static, str>, String)>;

const EVENTS: Family =
    ("events", true, "A counter or a counting metric, scaled to the time in which the GPU was sampled");
const BYTES: Family = ("bytes", true, "A metric that counts bytes, scaled to the time in which the GPU was sampled");
const RATIO: Family = ("ratio", false, "A percentage as a share of 1, over the monitor's last interval");
const BYTE_RATE: Family = ("bytes_per_second", false, "A rate of bytes, over the monitor's last interval");
const OPERATION_RATE: Family =
    ("operations_per_second", false, "A rate of operations, over the monitor's last interval");
const VALUE: Family = ("value", false, "Any other metric, in its own unit, over the monitor's last interval");
const UTILISED: Family = (
    "utilised_seconds",
    true,
    "A utilisation summed over time: how long the same work would take at 100% and the top clock",
);
const COUNTED: Family = ("counted_seconds", true, "The time for which a counter or metric was really being counted");
const SAMPLED: Family =
    ("sampled_seconds", true, "The time that a total stands for, which its rate is to be divided by");
const OLDEST_HOLD: Family = ("oldest_hold_seconds", false, "The age of the oldest hold, or 0 if there is none");
const GPU_INFO: Family = ("gpu_info", false, "A GPU that the monitor covers");
const TOP_CLOCK: Family = ("gpu_top_clock_hertz", false, "The highest clock of a GPU's shaders");
const GPU_UP: Family = ("gpu_sampled", false, "Whether a GPU that has subscribers is being sampled");
const GPU_HELD: Family = ("gpu_held", false, "Whether a GPU that has subscribers is lent to a profiler");
const GPU_DOUBTS: Family =
    ("gpu_doubts", false, "Reasons for which a GPU's values are withheld; `rocpmc status` gives them");
const JOB_INFO: Family = ("job_info", false, "The job that has a GPU; the jobs of a shared one are joined by commas");
const BUILD_INFO: Family = ("build_info", false, "The versions of the daemon and of rocprofiler-sdk");
const STARTS: Family = ("worker_starts", true, "Starts of the process that loads rocprofiler-sdk");
const FAILURES: Family = ("worker_failures", true, "Its crashes, hangs and other failures");
const CPU: Family = ("cpu_seconds", true, "Processor time of the daemon, and of all its workers");
const MEMORY: Family = ("resident_memory_bytes", false, "Memory of the daemon, and of its worker");
const PROBLEMS: Family = (
    "problems",
    false,
    "Faults of the state directory, the monitor, the devices or a reload; `rocpmc status` gives them",
);

/// The percentages that have a total beside their gauge. A mean of gauges runs high on a sparse load, since the light
/// intervals are those that have no value.
const UTILISATIONS: [&str; 5] =
    ["occupancy", "valu_utilisation", "mfma_utilisation", "flop_peak_share", "hbm_peak_share"];

fn label(name: impl Into<Cow<'static, str>>, value: impl ToString) -> (Cow<'static, str>, String) {
    (name.into(), value.to_string())
}

fn gpu_labels(index: u32, uuid: &str, mock: bool) -> Labels {
    [label("gpu", index), label("uuid", uuid)].into_iter().chain(mock.then(|| label("mock", true))).collect()
}

/// The labels that tell GPUs apart in AMD's device metrics exporter, if the card has a serial number.
fn labels_of_amd(agent: &Agent) -> Option<Labels> {
    let (card, partition) = agent.pci_address.rsplit_once('.').filter(|_| !agent.mock)?;
    let serial = std::fs::read_to_string(system::path(&format!("sys/bus/pci/devices/{card}.0/serial_number"))).ok()?;
    Some(vec![label("serial_number", serial.trim()), label("gpu_partition_id", partition)])
}

/// The family of a value, and the factor that brings it to that family's base unit.
fn family_of(label: &Label) -> (Family, f64) {
    match (label.is_count, label.unit.to_ascii_lowercase().as_str()) {
        (true, "b") => (BYTES, 1.0),
        (true, _) => (EVENTS, 1.0),
        (_, "%" | "pct" | "percent") => (RATIO, 0.01),
        (_, "b/s") => (BYTE_RATE, 1.0),
        (_, "flop/s" | "op/s" | "1/s") => (OPERATION_RATE, 1.0),
        _ => (VALUE, 1.0),
    }
}

#[derive(Debug, Default)]
struct Families(IndexMap<Family, Vec<(Labels, f64)>>);

impl Families {
    fn of(collector: &Collector) -> Self {
        let mut families = Self::default();
        let jobs = collector.jobs.running();
        families.add_monitor(collector, &jobs);
        families.add_jobs(&jobs);
        families.add_health(collector);
        families
    }

    fn add(&mut self, family: Family, labels: Labels, value: impl Into<f64>) {
        self.0.entry(family).or_default().push((labels, value.into()));
    }

    fn add_monitor(&mut self, collector: &Collector, jobs: &[Job]) {
        let has_raw_counters = collector.monitor.has_raw_counters();
        for gpu in collector.monitor.readings().0.into_values().filter(|gpu| Instant::now() < gpu.stale_at) {
            let Agent { index, uuid, pci_address, product, arch, mock, topology, .. } = &*gpu.agent;
            let with = |more: &[_]| [&gpu_labels(*index, uuid, *mock), more].concat();
            let mut info = with(&[label("pci_address", pci_address), label("product", product), label("arch", arch)]);
            info.extend(labels_of_amd(&gpu.agent).unwrap_or_default());
            self.add(GPU_INFO, info, 1);
            if topology.max_clock_mhz > 0 {
                self.add(TOP_CLOCK, with(&[]), f64::from(topology.max_clock_mhz) * 1e6);
            }
            // A join would credit the job that has the GPU now with the gauges of the one before.
            let is_of_other_jobs = jobs.iter().any(|job| job.has_changed_since(&gpu.agent, gpu.began));
            for series in gpu.series.values() {
                let Label { name, is_count, is_part, .. } = &*series.label;
                let ((family, factor), labels) = (family_of(&series.label), with(&[label("name", name)]));
                // Bytes are the only totals behind the rates of memory traffic.
                let is_wanted = !is_part || family == BYTES || has_raw_counters;
                let Some(total) = series.total.filter(|_| is_wanted) else { continue };
                if let Some(last) = series.last.filter(|_| !is_count && !is_of_other_jobs) {
                    self.add(family, labels.clone(), last * factor);
                }
                if *is_count || (family == RATIO && UTILISATIONS.contains(&name.as_str())) {
                    self.add(if *is_count { family } else { UTILISED }, labels.clone(), total * factor);
                    self.add(SAMPLED, labels.clone(), series.sampled.as_secs_f64());
                }
                if has_raw_counters {
                    self.add(COUNTED, labels, series.counted.as_secs_f64());
                }
            }
        }
    }

    /// One series per GPU, so that joining on it never multiplies another.
    fn add_jobs(&mut self, jobs: &[Job]) {
        let mut by_gpu: IndexMap<_, Vec<&Job>> = IndexMap::new();
        for (job, gpu) in jobs.iter().flat_map(|job| job.gpus.iter().map(move |gpu| (job, gpu))) {
            by_gpu.entry((gpu.index, &gpu.uuid, gpu.mock, gpu.card())).or_default().push(job);
        }
        for ((index, uuid, mock, card), jobs) in by_gpu {
            let of_each = |text: &dyn Fn(&Job) -> String| Vec::from_iter(jobs.iter().map(|job| text(job))).join(",");
            let owner = |job: &Job| if job.owner == NO_OWNER { String::new() } else { job.owner.to_string() };
            let held = jobs.iter().any(|job| job.holds(card));
            // Prometheus keeps `job` for the scrape's own name.
            let mut more = vec![
                label("job_id", of_each(&|job| job.id.clone())),
                label("owner", of_each(&owner)),
                label("shared", jobs.len() > 1),
                label("held", held),
            ];
            for name in jobs.iter().flat_map(|job| job.labels.keys()).collect::<BTreeSet<_>>() {
                more.push(label(name.clone(), of_each(&|job| job.labels.get(name).cloned().unwrap_or_default())));
            }
            self.add(JOB_INFO, [gpu_labels(index, uuid, mock), more].concat(), 1);
        }
    }

    fn add_health(&mut self, collector: &Collector) {
        let (health, daemon) = (collector.health_through_rests(), Usage::of_this_process());
        for gpu in &health.gpus {
            let labels = gpu_labels(gpu.agent.index, &gpu.agent.uuid, gpu.agent.mock);
            self.add(GPU_UP, labels.clone(), gpu.gap.is_none());
            self.add(GPU_HELD, labels.clone(), gpu.gap.as_ref().is_some_and(|gap| gap.cause == Cause::Held));
            self.add(GPU_DOUBTS, labels, gpu.problems.len() as f64);
        }
        let versions = vec![label("version", env!("CARGO_PKG_VERSION")), label("sdk_version", collector.sdk_version())];
        self.add(BUILD_INFO, versions, 1);
        self.add(STARTS, Vec::new(), health.starts as f64);
        self.add(FAILURES, Vec::new(), health.failures as f64);
        self.add(PROBLEMS, Vec::new(), collector.problems().len() as f64);
        self.add(OLDEST_HOLD, Vec::new(), collector.age_of_oldest_hold().as_secs_f64());
        let worker = Usage { cpu: health.worker_cpu, ..health.worker.unwrap_or_default() };
        for (process, usage) in [("daemon", daemon), ("worker", worker)] {
            self.add(CPU, vec![label("process", process)], usage.cpu.as_secs_f64());
            self.add(MEMORY, vec![label("process", process)], usage.resident_bytes as f64);
        }
    }
}

impl prometheus_client::collector::Collector for Families {
    fn encode(&self, mut encoder: DescriptorEncoder) -> fmt::Result {
        for (&(name, is_counter, help), series) in &self.0 {
            let mut family = encoder.encode_descriptor(
                name,
                help,
                None,
                if is_counter { MetricType::Counter } else { MetricType::Gauge },
            )?;
            for (labels, value) in series {
                let mut one = family.encode_family(labels)?;
                if is_counter {
                    one.encode_counter::<prometheus_client::encoding::NoLabelSet, _, f64>(value, None)
                } else {
                    one.encode_gauge(value)
                }?;
            }
        }
        Ok(())
    }
}
