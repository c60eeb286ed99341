//! Plan and Check: from a request to the planner, past the live SDK, and back.

use std::collections::{BTreeSet, HashSet};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use rocpmc_core::catalog::{Agent, Catalog, Definition, EquivalentMetric, Limits, Release, Typical, extras};
use rocpmc_core::metrics::{self, Field, Metric, Selected, Selection};
use rocpmc_core::plan::{self, CompletePlan, Options, Pass, Plan, Policy, Rules, verify};
use rocpmc_core::request::{
    self, Demand, Item, MAX_VIOLATIONS, Misreading, NameFinding, Request, Violation, short_names,
};

use super::Warning;
use super::host::{Aim, Host, Target, inventory};
use super::refusal::{FieldFault, Refusal};
use crate::api::{self, Reason, field_path, v1};

const STEPS_PER_EFFORT: u64 = 1_000_000;

/// A request with its GPU chosen and its names resolved, ready to be planned or checked.
struct Prepared {
    target: Target,
    rules: Rules,
    options: Options,
    request: Request,
    demand: Demand,
    names_metrics: bool,
    describe_metrics: bool,
}

pub fn plan(host: &Host, request: v1::PlanRequest, cancelled: &AtomicBool) -> Result<v1::PlanResponse, Refusal> {
    let prepared = prepare(host, request)?;
    let plan = prepared.solve(cancelled)?;
    if !plan.unmet.is_empty() {
        return Err(Refusal::Invalid(prepared.unmet(&plan).collect()));
    }
    let verdicts = prepared.ask_sdk(host, &plan.passes)?;
    if let Some(refused) = verdicts.iter().flatten().position(|accepted| !accepted) {
        let names = short_names(&prepared.target.catalog, plan.passes[refused].items.iter().copied()).join(" ");
        let message = format!("rocprofiler-sdk refuses a pass that is within the known limits ({names})");
        return Err(Refusal::Environment(Reason::PassRefused, message));
    }
    Ok(v1::PlanResponse { confirmed: verdicts.is_some(), ..prepared.response(&plan) })
}

pub fn check(host: &Host, request: v1::CheckRequest, cancelled: &AtomicBool) -> Result<v1::CheckResponse, Refusal> {
    let given = api::given_definitions(&request);
    let message = request.request.unwrap_or_default();
    let definitions: Vec<Definition> = message.definitions.iter().cloned().map(Into::into).collect();
    let mut prepared = prepare(host, message)?;
    if prepared.demand.groups.is_empty() {
        return Err(Refusal::because(Reason::NothingToCheck, "counters", "there is no pass to check"));
    }
    let plan = prepared.solve(cancelled)?;
    let mut instead = prepared.response(&plan);
    instead.confirmed = prepared.ask_sdk(host, &plan.passes)?.is_some_and(|verdicts| !verdicts.contains(&false));
    let unmet = |fault: FieldFault| v1::Warning { code: fault.reason.to_string(), message: fault.problem };
    instead.coded_warnings.extend(prepared.unmet(&plan).map(unmet));
    if !prepared.names_metrics
        && let Some(error) = prepared.take_every_metric(host, request.known_metrics)?
    {
        instead.coded_warnings.push(api::warning(&Warning::MetricsUnread(error)));
    }
    let releases = prepared.target.catalog.releases();
    let repeats_since = Release::FIRST_TO_RUN_EVERY_PMC;
    if !request.followed_rows.is_empty() && releases.oldest < repeats_since && repeats_since <= releases.newest {
        instead.coded_warnings.push(api::warning(&Warning::RepeatedPmc));
    }
    instead.warnings = api::messages(&instead.coded_warnings);

    let catalog = &prepared.target.catalog;
    let written = plan::as_written(catalog, &prepared.demand, &prepared.rules);
    let verdicts = prepared.ask_sdk(host, &written.passes)?;
    let verdict = |(position, pass): (usize, &Pass)| {
        let mut faults: Vec<v1::Fault> =
            verify::faults(catalog, &prepared.rules, &pass.items).into_iter().map(Into::into).collect();
        if faults.is_empty() && verdicts.as_ref().is_some_and(|verdicts| !verdicts[position]) {
            faults.push(v1::Fault {
                message: "rocprofiler-sdk refuses it, within the known limits".into(),
                ..v1::Fault::default()
            });
        }
        v1::RowVerdict { fits: faults.is_empty(), faults }
    };
    let rows: Vec<v1::RowVerdict> = written.passes.iter().enumerate().map(verdict).collect();
    let mut as_written = v1::PlanResponse { escalation: None, ..api::plan(&prepared.complete(&written), instead.mock) };
    as_written.metrics.retain(|metric| prepared.names_metrics || !metric.passes.is_empty());
    let groups = &prepared.demand.groups;
    let finding = |found: NameFinding| {
        let finding = api::finding(&found.misreading, field_path(groups[found.group].origin, found.position));
        api::in_pass(finding, found.group, &as_written.passes)
    };
    let in_its_pass = |finding: v1::CheckFinding| match groups
        .iter()
        .position(|group| field_path(group.origin, None) == finding.field)
    {
        Some(group) => api::in_pass(finding, group, &as_written.passes),
        None => finding,
    };
    let mut findings: Vec<_> = request.file_findings.into_iter().take(MAX_VIOLATIONS).map(in_its_pass).collect();
    let followed_rows = request.followed_rows.iter().map(|row| *row as usize).collect();
    let mut of_rows = request::judge_repeated_options(catalog, &prepared.demand, &followed_rows);
    of_rows.extend(request::judge_names(catalog, &prepared.request, &prepared.demand, &given));
    findings.extend(of_rows.into_iter().map(finding));
    for (position, misreading) in request::judge_redefinitions(catalog, &definitions, &given) {
        findings.push(api::finding(&misreading, format!("definitions[{position}]")));
    }
    if catalog.is_beyond_install() && !prepared.target.present {
        findings.push(api::finding(&Misreading::ArchNotInstalled(catalog.arch.clone()), "arch".into()));
    }
    findings.truncate(MAX_VIOLATIONS);
    Ok(v1::CheckResponse {
        ok: findings.is_empty() && rows.iter().all(|row| row.fits),
        findings,
        rows,
        plan: Some(instead),
        as_written: Some(as_written),
    })
}

fn resolve(host: &Host, catalog: &Catalog, request: &Request) -> Result<Demand, Refusal> {
    let fault = |Violation { origin, position, problem }| {
        FieldFault::of_name(&field_path(origin, position), &problem.with_suggestions_from(&host.library()))
    };
    request::resolve(catalog, request)
        .map_err(|violations| Refusal::Invalid(violations.into_iter().map(fault).collect()))
}

/// The metrics that the host knows, and then those that the client sent, which win.
pub(super) fn with_definitions(selected: Vec<Metric>, sent: Vec<v1::Metric>) -> Vec<Metric> {
    let overridden: HashSet<String> = sent.iter().map(|metric| metric.id.clone()).collect();
    selected
        .into_iter()
        .filter(|metric| !overridden.contains(&metric.id))
        .chain(sent.into_iter().map(Into::into))
        .collect()
}

fn prepare(host: &Host, mut message: v1::PlanRequest) -> Result<Prepared, Refusal> {
    message.metrics.extend(host.take_metrics(&mut message.counters));
    let per = v1::Per::try_from(message.per).map_err(|error| Refusal::invalid("per", error))?.into();
    let (policy, options) = (policy(message.policy)?, options(&message)?);
    let selection = Selection { blocks: message.blocks, sets: message.sets, metrics: message.metrics };
    let names_metrics = !(selection.is_empty() && message.metric_definitions.is_empty());
    let aim = Aim::new(&message.arch, message.device, &message.rocm_version)?;
    let describe_metrics = message.describe_metrics;
    let (mut target, selected) = target_and_metrics(host, aim, &selection, describe_metrics)?;
    target.warnings.extend(selected.warnings.iter().map(api::warning));
    if !message.definitions.is_empty() {
        let added = extras::add(&target.catalog, message.definitions.into_iter().map(Into::into).collect());
        let (catalog, warnings) = added.map_err(|error| Refusal::invalid("definitions", error))?;
        target.catalog = Arc::new(catalog);
        target.warnings.extend(warnings.iter().map(api::warning));
    }
    let mut request = Request {
        counters: message.counters,
        rows: message.rows.into_iter().map(Into::into).collect(),
        together: message.together.into_iter().map(|group| group.counters).collect(),
        metrics: with_definitions(selected.metrics, message.metric_definitions),
        per,
        translate: message.translate,
        spare: message.spare,
    };
    let mut demand = resolve(host, &target.catalog, &request)?;
    let mut translated_metrics = translated_metrics(host, &target.catalog.arch, &demand)?;
    translated_metrics.retain(|metric| request.metrics.iter().all(|named| named.id != metric.id));
    if !translated_metrics.is_empty() {
        request.metrics.extend(translated_metrics);
        demand = resolve(host, &target.catalog, &request)?;
    }
    if !names_metrics && demand.groups.iter().all(|group| group.items.is_empty()) {
        return Err(Refusal::because(Reason::NothingToPlan, "counters", "no counter was asked for"));
    }
    check_devices(host, &target, &demand)?;
    let rules = Rules { limits: Limits::new(&target.catalog, &message.limits)?, policy };
    Ok(Prepared { target, rules, options, request, demand, names_metrics, describe_metrics })
}

/// The metrics that stand for names such as L2CacheHit. Being in the request keeps their counters in one pass.
fn translated_metrics(host: &Host, arch: &str, demand: &Demand) -> Result<Vec<Metric>, Refusal> {
    let mut metrics = Vec::new();
    for metric in demand.computed.iter().filter_map(|equivalent| equivalent.metric) {
        match metric {
            EquivalentMetric::BuiltIn { id } => {
                let selection = Selection { metrics: vec![id.into()], ..Selection::default() };
                metrics.extend(host.library().select_formulas(arch, &selection)?.metrics);
            }
            EquivalentMetric::Formula { id, formula } => {
                let fields = vec![Field::new("Value", formula)];
                metrics.push(Metric { id: id.into(), name: id.into(), fields, ..Metric::default() });
            }
        }
    }
    Ok(metrics)
}

fn policy(number: i32) -> Result<Policy, Refusal> {
    Ok(match v1::Policy::try_from(number).map_err(|error| Refusal::invalid("policy", error))? {
        v1::Policy::Unspecified | v1::Policy::Fewest => Policy::Fewest,
        v1::Policy::Conservative => Policy::Conservative,
    })
}

fn options(message: &v1::PlanRequest) -> Result<Options, Refusal> {
    let steps = if message.effort == 0 { plan::DEFAULT_STEPS } else { u64::from(message.effort) * STEPS_PER_EFFORT };
    if steps > plan::MAX_STEPS {
        let most = plan::MAX_STEPS / STEPS_PER_EFFORT;
        return Err(Refusal::invalid("effort", format!("the effort may be at most {most}")));
    }
    Ok(Options { max_passes: message.max_passes.map(|passes| passes as usize), repack: message.repack, steps })
}

fn target_and_metrics(
    host: &Host,
    aim: Aim,
    selection: &Selection,
    describe: bool,
) -> Result<(Target, Selected), Refusal> {
    let select = |arch: &str| {
        if describe { host.library().select(arch, selection) } else { host.library().select_formulas(arch, selection) }
    };
    if selection.is_empty() {
        return Ok((host.target(aim)?, Selected::default()));
    }
    if aim.arch.is_empty() || host.backend.is_some() {
        let target = host.target(aim)?;
        let selected = select(&target.agent.arch)?;
        return Ok((target, selected));
    }
    // Both parse YAML, which is most of a cold start.
    let (target, selected) = rayon::join(|| host.target(aim), || select(&Typical::named(aim.arch).arch));
    Ok((target?, selected?))
}

/// `NAME:device=N` must name a GPU like the one that is planned for, if the GPUs are known.
fn check_devices(host: &Host, target: &Target, demand: &Demand) -> Result<(), Refusal> {
    let mut seen = BTreeSet::new();
    let named =
        demand.groups.iter().flat_map(|group| group.items.iter().filter_map(|item| Some((group.origin, item.device?))));
    for (origin, device) in named.filter(|(_, device)| target.present && seen.insert(*device)) {
        let agents = host.agents()?;
        if !agents.iter().any(|agent| agent.index == device && agent.arch == target.agent.arch) {
            let problem = format!("device={device} is not a {} GPU; {}", target.agent.arch, inventory(agents.iter()));
            return Err(Refusal::invalid(&field_path(origin, None), problem));
        }
    }
    Ok(())
}

impl Prepared {
    /// Puts all the metrics that the client sent in the request, or else all that the host knows; or says why they cannot be read.
    fn take_every_metric(&mut self, host: &Host, sent: Vec<v1::Metric>) -> Result<Option<metrics::Error>, Refusal> {
        let (catalog, library) = (&self.target.catalog, host.library());
        let metrics = if sent.is_empty() {
            match library.select_formulas(&catalog.arch, &library.everything(&catalog.arch)) {
                Ok(selected) => selected.metrics,
                Err(error) => return Ok(Some(error)),
            }
        } else {
            sent.into_iter().map(Into::into).collect()
        };
        let request = Request { metrics, per: self.request.per, ..Request::default() };
        self.demand.metrics = resolve(host, catalog, &request)?.metrics;
        self.request.metrics = request.metrics;
        Ok(None)
    }

    fn solve(&self, cancelled: &AtomicBool) -> Result<Plan, Refusal> {
        plan::plan(&self.target.catalog, &self.demand, &self.rules, self.options, cancelled).map_err(
            |error| match error {
                plan::Error::Cancelled => Refusal::Cancelled,
                plan::Error::TooLong(_) => Refusal::because(Reason::TooLarge, "rows", error),
                _ if self.request.rows.is_empty() || self.options.repack => {
                    Refusal::because(Reason::TooFewPasses, "max_passes", error)
                }
                _ => Refusal::because(Reason::TooFewPassesForRows, "max_passes", error),
            },
        )
    }

    fn unmet<'a>(&'a self, plan: &'a Plan) -> impl Iterator<Item = FieldFault> {
        plan.unmet.iter().take(MAX_VIOLATIONS).map(|(origin, items, fault)| {
            let names = short_names(&self.target.catalog, items.iter().copied()).join(", ");
            let problem = if items.len() == 1 { "fits no pass, even alone" } else { "cannot be together" };
            FieldFault::new(Reason::FitsNoPass, &field_path(*origin, None), format!("{names} {problem}: {fault}"))
        })
    }

    /// Whether the live SDK accepts each pass on every device that it names; `None` without one.
    fn ask_sdk(&self, host: &Host, passes: &[Pass]) -> Result<Option<Vec<bool>>, Refusal> {
        let Some(backend) = &host.backend else { return Ok(None) };
        if !self.target.present || self.target.agent.mock {
            return Ok(None);
        }
        let catalog = &self.target.catalog;
        let (mut owners, mut offers) = (Vec::new(), Vec::new());
        for (position, pass) in passes.iter().enumerate() {
            for device in pass.items.iter().map(|item| item.device).collect::<BTreeSet<_>>() {
                let items = pass.items.iter().filter(|item| item.device.is_none() || item.device == device);
                owners.push(position);
                offers.push(
                    items
                        .flat_map(|item| stock_names(catalog, item))
                        .collect::<BTreeSet<_>>()
                        .into_iter()
                        .map(Into::into)
                        .collect(),
                );
            }
        }
        // ROCm 7.2 aborts when asked about its 64th agent, so the first of a kind answers for all.
        let (agents, chosen) = (backend.agents()?, &self.target.agent);
        let is_alike = |other: &&Agent| (&other.arch, other.topology) == (&chosen.arch, chosen.topology);
        Ok(backend.confirm(agents.iter().find(is_alike).unwrap_or(chosen), &offers)?.map(|answers| {
            let mut verdicts = vec![true; passes.len()];
            owners.into_iter().zip(answers).for_each(|(owner, accepted)| verdicts[owner] &= accepted);
            verdicts
        }))
    }

    fn complete<'a>(&'a self, plan: &'a Plan) -> CompletePlan<'a> {
        let Self { target, rules, demand, request, .. } = self;
        CompletePlan { plan, catalog: &target.catalog, rules, demand, metrics: &request.metrics }
    }

    /// A channel's definition names its XCC, and the GPUs of one architecture have different numbers of those.
    fn assumed_channels(&self, plan: &Plan) -> Option<Warning> {
        let Target { agent, catalog, present, .. } = &self.target;
        let has_channels = plan.passes.iter().flat_map(|pass| &pass.items).any(|item| item.channel.is_some());
        let (product, xccs) = (catalog.architecture.typical, agent.topology.xccs);
        let is_assumed = !present && agent.product.is_empty() && xccs > 1;
        (has_channels && is_assumed).then_some(Warning::ChannelsAssumed { product, xccs })
    }

    fn response(&self, plan: &Plan) -> v1::PlanResponse {
        let complete = self.complete(plan);
        let mut response = api::plan(&complete, self.target.agent.mock);
        response.coded_warnings = self.target.warnings.clone();
        response.coded_warnings.extend(self.demand.warnings.iter().map(api::warning));
        response.coded_warnings.extend(complete.warnings(self.options.repack).iter().map(api::warning));
        response.coded_warnings.extend(self.assumed_channels(plan).iter().map(api::warning));
        response.warnings = api::messages(&response.coded_warnings);
        if self.describe_metrics {
            response.metric_definitions = self.request.metrics.iter().cloned().map(Into::into).collect();
        }
        response
    }
}

/// The SDK's own names that take the same registers as `item`, as far as it has any.
fn stock_names<'a>(catalog: &'a Catalog, item: &Item) -> Vec<&'a str> {
    let counter = &catalog.counters[item.counter];
    if !counter.definition.extra {
        return vec![counter.name()];
    }
    counter.uses().iter().map(|used| catalog.name(used.basic)).filter(|name| catalog.is_stock(name)).collect()
}
