//! The calls that say what there is: agents, counters and metrics.

use std::collections::HashMap;

use regex::{Regex, RegexBuilder};
use rocpmc_core::catalog::{Agent, Catalog, Counter, Limits, equivalent, lookup};
use rocpmc_core::metrics::{Metric, Selection};
use rocpmc_core::request::name::Name;
use rocpmc_core::request::{MAX_VIOLATIONS, Problem};

use super::host::{Aim, Host, Target};
use super::refusal::{FieldFault, Refusal};
use crate::api::{self, v1};

const MAX_PATTERN_LENGTH: usize = 256;
const MAX_NAMES: usize = 1_000;

/// Part of a text, or the whole of it if there are wildcards.
fn matcher(pattern: &str) -> Result<Regex, Refusal> {
    if pattern.len() > MAX_PATTERN_LENGTH {
        return Err(Refusal::invalid("pattern", format!("a pattern may have at most {MAX_PATTERN_LENGTH} characters")));
    }
    let expression = regex::escape(pattern).replace(r"\*", ".*").replace(r"\?", ".");
    let expression = if pattern.contains(['*', '?']) { format!("^{expression}$") } else { expression };
    let built = RegexBuilder::new(&expression).case_insensitive(true).dot_matches_new_line(true).build();
    built.map_err(|error| Refusal::invalid("pattern", error))
}

pub fn list_agents(host: &Host, request: v1::ListAgentsRequest) -> Result<v1::ListAgentsResponse, Refusal> {
    let chosen = host.choose(Aim::new(&request.arch, request.device, &request.rocm_version)?)?;
    let describe = |agent: &Agent| {
        let limits = agent.catalog.as_ref().ok().map(|catalog| Limits::new(catalog, &request.limits)).transpose()?;
        Ok(api::agent(agent, chosen.present, limits.as_ref()))
    };
    let agents = chosen.agents().map(describe).collect::<Result<_, Refusal>>()?;
    Ok(v1::ListAgentsResponse { agents, warnings: api::messages(&chosen.warnings), coded_warnings: chosen.warnings })
}

/// What ListCounters looks for.
enum Search {
    Name(Regex),
    /// Each is in the name or in the description.
    Words(Vec<Regex>),
}

impl Search {
    fn new(request: &v1::ListCountersRequest) -> Result<Self, Refusal> {
        let pattern = &request.pattern;
        let by_name = matcher(pattern)?;
        let is_prose = pattern.contains(char::is_lowercase) && !pattern.contains(['_', '*', '?']);
        if request.search_descriptions && (is_prose || pattern.contains(' ')) {
            return Ok(Self::Words(pattern.split_whitespace().map(matcher).collect::<Result<_, _>>()?));
        }
        Ok(Self::Name(by_name))
    }

    fn finds(&self, counter: &Counter) -> bool {
        match self {
            Self::Name(pattern) => pattern.is_match(counter.name()),
            Self::Words(words) => {
                words.iter().all(|word| word.is_match(counter.name()) || word.is_match(&counter.definition.description))
            }
        }
    }
}

pub fn list_counters(host: &Host, request: v1::ListCountersRequest) -> Result<v1::ListCountersResponse, Refusal> {
    let search = Search::new(&request)?;
    let chosen = host.choose(Aim::new(&request.arch, request.device, &request.rocm_version)?)?;
    let is_listed = |counter: &&Counter| {
        !counter.is_constant() && (request.extra || !counter.definition.extra) && search.finds(counter)
    };
    let mut agents = Vec::new();
    // Identical GPUs have one catalog, which is known by its address.
    let mut first_with: HashMap<*const Catalog, u32> = HashMap::new();
    for agent in chosen.agents() {
        let catalog = agent.catalog.as_deref().ok();
        let mut message = api::agent(agent, chosen.present, catalog.map(Limits::of).as_ref());
        if let Some(catalog) = catalog {
            let first = *first_with.entry(catalog).or_insert(agent.index);
            if request.share_counters && first != agent.index {
                message.counters_of = Some(first);
            } else {
                let counters = catalog.counters.iter().filter(is_listed);
                message.counters = counters.map(|counter| api::counter(counter, agent.index)).collect();
            }
        }
        agents.push(message);
    }
    let mut hint = None;
    if request.search_descriptions && agents.iter().all(|agent| agent.counters.is_empty()) {
        let catalog = chosen.agents().find_map(|agent| agent.catalog.as_deref().ok());
        hint = catalog.map(|catalog| what_to_try(catalog, &request.pattern, &search));
    }
    Ok(v1::ListCountersResponse {
        agents,
        warnings: api::messages(&chosen.warnings),
        coded_warnings: chosen.warnings,
        hint,
    })
}

fn what_to_try(catalog: &Catalog, pattern: &str, search: &Search) -> String {
    let start = format!("No counter matches `{pattern}`.");
    let counters = catalog.counters.iter().filter(|counter| !counter.is_constant());
    if let Some(found) = equivalent(catalog, pattern) {
        return format!("{start} The nearest on {} is {}.", catalog.arch, found.name);
    }
    if let Some(extra) = counters.clone().find(|counter| search.finds(counter)) {
        return format!(
            "{start} Some that the stock SDK lacks do, such as {}; ask for the `extra` ones.",
            extra.name()
        );
    }
    match &lookup::near_misses(pattern, counters.map(Counter::name))[..] {
        [] => format!("{start} Try fewer words, a block such as SQ or TCP, or `rocpmc metrics` with the same words."),
        names => format!("{start} Did you mean {}?", names.join(", ")),
    }
}

pub fn get_counter(host: &Host, request: v1::GetCounterRequest) -> Result<v1::GetCounterResponse, Refusal> {
    if !(1..=MAX_NAMES).contains(&request.names.len()) {
        return Err(Refusal::invalid("names", format!("give 1 to {MAX_NAMES} counter names")));
    }
    let Target { agent, catalog, warnings, .. } =
        host.target(Aim::new(&request.arch, request.device, &request.rocm_version)?)?;
    let (mut ids, mut unknown) = (Vec::new(), Vec::new());
    for (position, written) in request.names.iter().enumerate() {
        if unknown.len() == MAX_VIOLATIONS {
            break;
        }
        let find = |name: Name| {
            lookup::find(&catalog, name.counter)
                .ok_or_else(|| Problem::Lookup(lookup::explain(&catalog, name.counter).into()))
        };
        match Name::parse(written).map_err(Problem::from).and_then(find) {
            Ok(id) => ids.push(id),
            Err(problem) => {
                let problem = problem.with_suggestions_from(&host.library());
                unknown.push(FieldFault::of_name(&format!("names[{position}]"), &problem));
            }
        }
    }
    if !unknown.is_empty() {
        return Err(Refusal::NotFound(unknown));
    }
    let architectures =
        host.catalogs.architectures_with(&ids.iter().map(|id| catalog.name(*id)).collect::<Vec<_>>())?;
    let counters = ids.into_iter().zip(architectures).map(|(id, mut having)| {
        if !having.contains(&agent.arch) {
            having.push(agent.arch.clone());
        }
        api::counter_details(&catalog, id, agent.index, having)
    });
    Ok(v1::GetCounterResponse {
        counters: counters.collect(),
        arch: agent.arch,
        mock: agent.mock,
        warnings: api::messages(&warnings),
        coded_warnings: warnings,
    })
}

pub fn list_metrics(host: &Host, request: v1::ListMetricsRequest) -> Result<v1::ListMetricsResponse, Refusal> {
    let (pattern, library) = (matcher(&request.pattern)?, host.library());
    let Target { agent: Agent { arch, mock, .. }, mut warnings, .. } =
        host.target(Aim::new(&request.arch, request.device, &request.rocm_version)?)?;
    let selection = Selection { blocks: request.blocks, sets: request.sets, metrics: Vec::new() };
    let selected = library.select(&arch, &if selection.is_empty() { library.everything(&arch) } else { selection })?;
    warnings.extend(selected.warnings.iter().map(api::warning));
    let is_match =
        |metric: &Metric| [&metric.id, &metric.name, &metric.description].iter().any(|text| pattern.is_match(text));
    let (found, others): (Vec<_>, Vec<_>) = selected.metrics.into_iter().partition(is_match);
    let sets: Vec<v1::MetricSet> = library.sets(&arch)?.into_iter().map(Into::into).collect();
    let hint = (found.is_empty() && !others.is_empty()).then(|| metrics_to_try(&request.pattern, &others, &sets));
    Ok(v1::ListMetricsResponse {
        arch,
        mock,
        metrics: found.into_iter().map(Into::into).collect(),
        hint,
        sets,
        warnings: api::messages(&warnings),
        coded_warnings: warnings,
    })
}

fn metrics_to_try(pattern: &str, metrics: &[Metric], sets: &[v1::MetricSet]) -> String {
    let start = format!("No metric matches `{pattern}`.");
    if let Some(set) = sets.iter().find(|set| set.name == pattern) {
        return format!("{start} The set of that name has {}.", set.metrics.join(", "));
    }
    if let Some(nearest) = rocpmc_core::metrics::nearest_to_nvidia_name(pattern) {
        return format!("{start} That is NVIDIA's name, and the nearest here is {nearest}.");
    }
    match &lookup::near_misses(pattern, metrics.iter().map(|metric| metric.id.as_str()))[..] {
        [] => format!("{start} Try one word, no pattern to see them all, or `rocpmc list` to search the counters."),
        ids => format!("{start} Did you mean {}?", ids.join(", ")),
    }
}
