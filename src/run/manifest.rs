//! From a request and its plan to the manifest of a run.

use std::collections::HashSet;

use indexmap::IndexSet;
use rocpmc_analysis::recording::manifest::{KERNEL_FILTER, Manifest, Pass, PlannedMetric, VERSION};
use rocpmc_core::catalog::{Gpu, Topology};
use rocpmc_core::export::{NamedPass, NamedPlan, jobs};
use rocpmc_core::request::name::Name;
use rocpmc_core::request::{JobSettings, pattern};
use rocpmc_tool::Rank;

use super::error::Error;
use super::secrets;
use super::settings::Settings;
use super::stamps::{self, EditWatch};
use crate::api::v1;

/// With these in a pass, its metrics can be given per wave and per cycle later, and its size is known.
const SPARE: [&str; 2] = ["SQ_WAVES", "GRBM_GUI_ACTIVE"];
const PATTERN_KEYS: [&str; 2] = [KERNEL_FILTER, "kernel_exclude_regex"];
/// The keys of a job that a run decides itself.
const OVERRULED: [&str; 4] = ["output_directory", "output_file", "output_format", "pmc_group_interval"];

/// Asks the planner for what every run needs, beside what the user named.
pub fn complete_request(request: &mut v1::PlanRequest) {
    request.spare = SPARE.map(Into::into).into();
    request.describe_metrics = true;
}

/// Returns the keys of the plan's jobs that a run ignores.
pub fn overruled_keys(plan: &NamedPlan) -> Vec<&'static str> {
    let is_given = |key: &&str| plan.passes.iter().any(|pass| pass.job.options.contains_key(*key));
    OVERRULED.into_iter().filter(is_given).collect()
}

/// `agent` is the GPU that the plan is for.
pub fn of_plan(
    request: &v1::PlanRequest,
    plan: &v1::PlanResponse,
    agent: &v1::Agent,
    settings: &Settings,
    rank: Option<Rank>,
) -> Result<Manifest, Error> {
    let Settings { command, once, oldest_rocm, .. } = settings;
    if plan.metric_definitions.len() != plan.metrics.len() {
        return Err(Error::OldDaemon);
    }
    let passes = passes(request, plan, settings)?;
    let launch = rank.and_then(Rank::launch);
    let planned = |(reading, metric): (&v1::MetricReading, &v1::Metric)| {
        PlannedMetric::new(metric.clone().into(), reading.passes.clone(), reading.known_defect.clone())
    };
    let formulas =
        plan.definitions.iter().filter(|counter| !counter.name.contains('[') && !counter.expression.is_empty());
    let mut manifest = Manifest {
        version: VERSION,
        command: secrets::stored_words(command, settings.with_arguments),
        command_digest: secrets::digest(command),
        hidden_command: None,
        program_stamp: stamps::of_program(&command[0]).unwrap_or_default(),
        file_stamps: Default::default(),
        outputs: Default::default(),
        once: *once,
        ranks: rank.map(|rank| rank.count),
        launcher: launch.as_ref().map(|(name, _)| (*name).into()),
        launch_id: launch.and_then(|(_, id)| id),
        oldest_rocm: Some(oldest_rocm.to_string()),
        gpu: gpu(agent),
        mock: plan.mock,
        per: request.per().into(),
        passes,
        counters: named_counters(request, plan),
        metrics: plan.metrics.iter().zip(&plan.metric_definitions).map(planned).collect(),
        read_from: plan.read_from.iter().map(|twin| (twin.requested.clone(), twin.collected.clone())).collect(),
        definitions: formulas.map(|counter| (counter.name.clone(), counter.expression.clone())).collect(),
    };
    EditWatch::new(command, rank.is_some()).store(&mut manifest);
    Ok(manifest)
}

fn passes(request: &v1::PlanRequest, plan: &v1::PlanResponse, settings: &Settings) -> Result<Vec<Pass>, Error> {
    let job_of_file = job_for_other_names(request)?;
    let mut passes = Vec::new();
    for NamedPass { counters, job } in NamedPlan::from(plan).passes {
        let job = if job == JobSettings::default() { &job_of_file } else { &job };
        let mut pass = Pass { counters: jobs::on_gpus(&counters, &job.gpus)?, options: jobs::job_keys(job)? };
        pass.options.retain(|key, _| !OVERRULED.contains(&key.as_str()));
        for (key, value) in &settings.every_pass {
            if pass.options.insert(key.clone(), value.clone()).is_some_and(|own| own != *value) {
                return Err(Error::OptionGivenTwice(key.clone()));
            }
        }
        for pattern in PATTERN_KEYS.iter().filter_map(|key| pass.options.get(*key)?.as_str()) {
            pattern::compile(pattern).map_err(|fault| Error::KernelPattern { pattern: pattern.into(), fault })?;
        }
        if let Some(device) = request.device {
            pass.counters = pass.counters.iter().map(|counter| only_on(device, counter)).collect::<Result<_, _>>()?;
        }
        passes.push(pass);
    }
    Ok(passes)
}

/// Returns the request file's options, which also apply to the sets and names that are given outside the file.
fn job_for_other_names(request: &v1::PlanRequest) -> Result<JobSettings, Error> {
    let of_row = |row: &v1::Row| {
        let mut job = JobSettings { rotates: false, ..row.job.clone().unwrap_or_default().into() };
        job.options.retain(|key, _| !OVERRULED.contains(&key.as_str()));
        job
    };
    let jobs: IndexSet<JobSettings> = request.rows.iter().map(of_row).collect();
    if jobs.len() <= 1 {
        return Ok(jobs.into_iter().next().unwrap_or_default());
    }
    let has_other_names =
        [&request.counters, &request.sets, &request.blocks, &request.metrics].iter().any(|names| !names.is_empty())
            || !request.together.is_empty()
            || !request.metric_definitions.is_empty();
    if has_other_names { Err(Error::JobsDiffer) } else { Ok(JobSettings::default()) }
}

/// A counter with no device is counted on every GPU that the program uses.
fn only_on(device: u32, counter: &str) -> Result<String, Error> {
    match Name::parse(counter) {
        Ok(name) if name.device.is_none_or(|own| own == device) => {
            Ok(Name { device: Some(device), ..name }.to_string())
        }
        _ => Err(Error::OtherDevice { counter: counter.into(), device }),
    }
}

fn gpu(agent: &v1::Agent) -> Gpu {
    let &v1::Agent {
        compute_units, xccs, shader_engines, simds_per_cu, wave_size, waves_per_simd, max_clock_mhz, ..
    } = agent;
    let topology = Topology {
        compute_units,
        xccs,
        shader_engines,
        simds_per_cu,
        wave_size,
        waves_per_simd,
        max_clock_mhz,
        ..Topology::default()
    };
    Gpu::new(&agent.arch, &agent.product, topology)
}

/// The counters that were asked for by name, in the catalog's spelling.
fn named_counters(request: &v1::PlanRequest, plan: &v1::PlanResponse) -> Vec<String> {
    let grouped =
        request.rows.iter().map(|row| &row.counters).chain(request.together.iter().map(|group| &group.counters));
    let translated = plan.translations.iter().map(|renamed| &renamed.collected);
    let typed = request.counters.iter().chain(grouped.flatten()).chain(translated);
    let typed: HashSet<String> =
        typed.filter_map(|name| Some(Name::parse(name).ok()?.counter.to_lowercase())).collect();
    let mut named = IndexSet::new();
    for name in plan.passes.iter().flat_map(|pass| &pass.counters).filter_map(|name| Name::parse(name).ok()) {
        let twins = plan.read_from.iter().filter(|twin| twin.collected == name.counter).map(|twin| &*twin.requested);
        let asked =
            std::iter::once(name.counter).chain(twins).filter(|counter| typed.contains(&counter.to_lowercase()));
        named.extend(asked.map(|counter| Name { counter, device: None, ..name }.to_string()));
    }
    named.into_iter().collect()
}
