//! From a request and its plan to the manifest of a run.

use std::collections::HashSet;

use indexmap::IndexSet;
use rocpmc_analysis::recording::manifest::{Manifest, Pass, PlannedMetric, VERSION};
use rocpmc_core::catalog::{Gpu, Topology};
use rocpmc_core::export::{NamedPass, NamedPlan, jobs};
use rocpmc_core::request::name::Name;
use rocpmc_tool::Rank;

use super::error::Error;
use super::settings::Settings;
use super::{launcher, stamps};
use crate::api::v1;

/// With these in a pass, its metrics can be given per wave and per cycle later, and its size is known.
const SPARE: [&str; 2] = ["SQ_WAVES", "GRBM_GUI_ACTIVE"];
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
    Settings { command, every_pass, once, oldest_rocm, .. }: &Settings,
    rank: Option<Rank>,
) -> Result<Manifest, Error> {
    if plan.metric_definitions.len() != plan.metrics.len() {
        return Err(Error::OldDaemon);
    }
    let mut passes = Vec::new();
    for NamedPass { counters, job } in NamedPlan::from(plan).passes {
        let mut pass = Pass { counters: jobs::on_gpus(&counters, &job.gpus)?, options: jobs::job_keys(&job)? };
        pass.options.retain(|key, _| !OVERRULED.contains(&key.as_str()));
        for (key, value) in every_pass {
            if pass.options.insert(key.clone(), value.clone()).is_some_and(|own| own != *value) {
                return Err(Error::OptionGivenTwice(key.clone()));
            }
        }
        if let Some(device) = request.device {
            pass.counters = pass.counters.iter().map(|counter| only_on(device, counter)).collect::<Result<_, _>>()?;
        }
        passes.push(pass);
    }
    let planned = |(reading, metric): (&v1::MetricReading, &v1::Metric)| {
        PlannedMetric::new(metric.clone().into(), reading.passes.clone(), reading.known_defect.clone())
    };
    let formulas =
        plan.definitions.iter().filter(|counter| !counter.name.contains('[') && !counter.expression.is_empty());
    Ok(Manifest {
        version: VERSION,
        command: command.iter().map(|word| word.to_str().map_or_else(|| format!("{word:?}"), Into::into)).collect(),
        program_stamp: stamps::of_program(&command[0]).unwrap_or_default(),
        file_stamps: stamps::of_arguments(command),
        once: *once,
        ranks: rank.map(|rank| rank.count),
        launcher: rank.map(|rank| launcher::of_this_process(rank).into()),
        launch_id: rank.and_then(launcher::id_of_this_launch),
        oldest_rocm: Some(oldest_rocm.to_string()),
        gpu: gpu(agent),
        mock: plan.mock,
        per: request.per().into(),
        passes,
        counters: named_counters(request, plan),
        metrics: plan.metrics.iter().zip(&plan.metric_definitions).map(planned).collect(),
        read_from: plan.read_from.iter().map(|twin| (twin.requested.clone(), twin.collected.clone())).collect(),
        definitions: formulas.map(|counter| (counter.name.clone(), counter.expression.clone())).collect(),
    })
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
