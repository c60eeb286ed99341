//! Which metrics a report shows.

use super::Query;
use super::rows::{COUNTERS, Row};
use crate::recording::Recording;
use rocpmc_core::catalog::{Catalog, lookup};
use rocpmc_core::metrics::{self, Field, Library, Metric, PanelId, Selected, Selection};
use rocpmc_core::request::name::{Channels, Name};

/// A brief report has the first [`MOST_KEY_METRICS`] of these that the recording gives.
const KEY_METRICS: [&str; 7] =
    ["flop_rate", "hbm_read_rate", "hbm_write_rate", "l2_hit_rate", "occupancy", "hbm_read_bytes", "hbm_write_bytes"];
const MOST_KEY_METRICS: usize = 5;
/// So few metrics are all shown, and so are as few counters, which someone has named to a profiler.
const FEW_METRICS: usize = 8;

pub(crate) struct Choice {
    pub selected: Selected,
    pub counters: Vec<String>,
    /// Nobody asked for these, so those that the recording cannot give are left out.
    pub is_offer: bool,
}

pub(crate) fn choose(
    recording: &Recording,
    query: &Query,
    library: &Library,
    arch: &str,
) -> Result<Choice, metrics::Error> {
    let mut choice = asked_or_default(recording, query, library, arch)?;
    for name in &query.extra {
        choice.add(name, library, arch)?;
    }
    Ok(choice)
}

/// Returns the positions of the `rows` that `query` shows.
pub(crate) fn shown(rows: &[Row], query: &Query) -> Vec<usize> {
    let names_nothing = query.selection.is_empty() && query.counters.is_empty();
    let shows_all = !query.is_brief || !names_nothing || rows.len() <= FEW_METRICS;
    let is_counter = |row: &Row| &*row.table == COUNTERS;
    let has_few_counters = rows.iter().filter(|row| is_counter(row)).count() <= FEW_METRICS;
    let given = KEY_METRICS.into_iter().filter(|id| rows.iter().any(|row| &*row.id == *id));
    let key = Vec::from_iter(given.take(MOST_KEY_METRICS));
    let is_shown = |row: &Row| shows_all || key.contains(&&*row.id) || (has_few_counters && is_counter(row));
    (0..rows.len()).filter(|position| is_shown(&rows[*position])).collect()
}

impl Choice {
    /// A metric that `arch` lacks is left out.
    fn add(&mut self, name: &str, library: &Library, arch: &str) -> Result<(), metrics::Error> {
        let metrics = &mut self.selected.metrics;
        if let Some(metric) = metrics.iter_mut().find(|metric| metric.id == name) {
            metric.is_part = false;
        } else if library.has_own(name) || name.starts_with(|first: char| !first.is_uppercase()) {
            let selected = match library.select(arch, &Selection { metrics: vec![name.into()], ..Selection::default() })
            {
                Err(metrics::Error::NotOnArch { .. }) => return Ok(()),
                selected => selected?,
            };
            for metric in selected.metrics {
                if !metrics.iter().any(|known| known.id == metric.id) {
                    metrics.push(metric);
                }
            }
        } else if !self.counters.iter().any(|counter| counter == name) {
            self.counters.push(name.into());
        }
        Ok(())
    }
}

fn asked_or_default(
    recording: &Recording,
    query: &Query,
    library: &Library,
    arch: &str,
) -> Result<Choice, metrics::Error> {
    let manifest = recording.manifest.as_ref().filter(|manifest| manifest.gpu.arch == arch);
    let stored = || manifest.iter().flat_map(|manifest| &manifest.metrics).map(|metric| metric.definition());
    if !(query.selection.is_empty() && query.counters.is_empty()) {
        let selected = match library.select(arch, &query.selection) {
            Err(absent @ metrics::Error::NoPanels { .. }) => {
                from_stored_panels(stored(), &query.selection, library, arch).ok_or(absent)?
            }
            selected => selected?,
        };
        return Ok(Choice { selected, counters: query.counters.clone(), is_offer: false });
    }
    if let Some(manifest) = manifest {
        let selected = Selected { metrics: stored().collect(), warnings: Vec::new() };
        return Ok(Choice { selected, counters: manifest.counters.clone(), is_offer: false });
    }
    let selected = library.select(arch, &Selection { blocks: Vec::new(), ..library.everything(arch) })?;
    let mut counters = Vec::new();
    // A workload's counters, which are thousands, were chosen by its panels and not by a person.
    if !recording.is_workload {
        counters = recording.counters(|_| true).iter().map(ToString::to_string).collect();
    }
    Ok(Choice { selected, counters, is_offer: true })
}

/// A typed name that is neither known nor recorded is a slip, and not a counter that was not collected.
pub(crate) fn check_counters(
    typed: &[String],
    recording: &Recording,
    catalog: &Catalog,
    library: &Library,
) -> Result<(), metrics::Error> {
    for name in typed.iter().filter_map(|name| Name::parse(name).ok()) {
        let written = name.to_string();
        if lookup::find(catalog, name.counter).is_none()
            && !recording.runs().any(|run| run.counters.contains(&*written))
        {
            let mut unknown = lookup::explain(catalog, name.counter);
            library.suggest(&mut unknown);
            return Err(metrics::Error::UnknownMetric { name: written, hint: unknown.to_string() });
        }
    }
    Ok(())
}

/// `selection` with no panel files, from the panel rows that a run stored. `None` if it needs more than those.
fn from_stored_panels(
    stored: impl Iterator<Item = Metric>,
    selection: &Selection,
    library: &Library,
    arch: &str,
) -> Option<Selected> {
    let (rows, own): (Vec<_>, Vec<_>) = selection.metrics.iter().cloned().partition(|id| PanelId::parse(id).is_some());
    let tokens = selection.blocks.iter().chain(&rows).flat_map(|list| list.split([',', ' ']));
    let prefix =
        |token: &str| if token == "all" { Some(String::new()) } else { Some(format!("{}.", PanelId::parse(token)?)) };
    let prefixes: Vec<String> = tokens.filter(|token| !token.is_empty()).map(prefix).collect::<Option<_>>()?;
    let is_under =
        |metric: &Metric, prefix: &String| metric.per_dispatch && format!("{}.", metric.id).starts_with(prefix);
    let rows: Vec<Metric> = stored.filter(|metric| prefixes.iter().any(|prefix| is_under(metric, prefix))).collect();
    if !prefixes.iter().all(|prefix| rows.iter().any(|metric| is_under(metric, prefix))) {
        return None;
    }
    let own = Selection { blocks: Vec::new(), sets: selection.sets.clone(), metrics: own };
    let mut selected = library.select(arch, &own).ok()?;
    selected.metrics.extend(rows);
    Some(selected)
}

/// Counters as metrics: one for each name, or for each channel that it names.
pub(crate) fn of_counters(names: &[String], catalog: &Catalog) -> Result<Vec<Metric>, metrics::Error> {
    let mut found = Vec::new();
    for typed in names {
        let unknown = |hint: &str| metrics::Error::UnknownMetric { name: typed.clone(), hint: hint.into() };
        let name = Name::parse(typed).map_err(|malformed| unknown(&malformed.to_string()))?;
        let id = lookup::find(catalog, name.counter);
        let counter = id.map_or(name.counter, |id| catalog.name(id));
        let adds_up = id.is_some_and(|id| catalog.total_of(id).is_some());
        let last_channel = id.and_then(|id| catalog.counters[id].channels().checked_sub(1));
        let channels = match name.channels {
            None => {
                found.push(of_counter(counter.into(), adds_up));
                continue;
            }
            Some(Channels::Range(first, last)) if first == last || Some(last) <= last_channel => Some(first..=last),
            Some(Channels::Range(..)) => None,
            Some(Channels::All) => last_channel.map(|last| 0..=last),
        };
        let channels = channels.ok_or_else(|| unknown("this GPU has no such channels"))?;
        found.extend(channels.map(|channel| of_counter(format!("{counter}[{channel}]"), adds_up)));
    }
    Ok(found)
}

/// A derived counter may be a ratio, which has no total and is not to be divided further.
fn of_counter(name: String, adds_up: bool) -> Metric {
    let each = if adds_up { format!("{name} / $denom") } else { name.clone() };
    let spread = ["Avg", "Min", "Max"].map(|label| Field::new(label, format!("{}({each})", label.to_uppercase())));
    let mut fields = Vec::from(spread);
    if adds_up {
        fields.push(Field::new("Total", format!("SUM({name})")));
    }
    Metric {
        id: name.clone(),
        name,
        unit: if adds_up { "count + $normUnit" } else { "" }.into(),
        table: COUNTERS.into(),
        fields,
        per_dispatch: true,
        ..Metric::default()
    }
}
