//! Checks whether rocprof-compute's sets name metrics that exist, and each fit the one pass that they promise.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use indexmap::IndexSet;

use super::{Rules, aliases, verify};
use crate::catalog::{Architecture, Catalog, Catalogs, Install};
use crate::files::{self, Text};
use crate::metrics::panel::Table;
use crate::metrics::sets::{self, Set, label_matches};
use crate::metrics::{self, Library, Metric, PanelId};
use crate::request::{self, Item, MetricNeed, Request};

/// Holds one thing that is wrong in a file of sets.
#[derive(Debug, PartialEq, Eq, Hash)]
pub struct Fault {
    /// The name is empty for a fault of the whole file.
    pub set: String,
    pub problem: String,
}

impl Fault {
    /// Makes a fault that is no one set's.
    fn of_file(problem: impl ToString) -> Self {
        Self { set: String::new(), problem: problem.to_string() }
    }
}

fn config_name(path: &Path) -> Option<&str> {
    path.file_name()?.to_str()?.strip_suffix("_sets.yaml")
}

/// In a checkout of rocprof-compute, a set's ids refer to that checkout's panels.
fn panels_beside(sets_file: &Path) -> Option<PathBuf> {
    Some(files::folder_of(sets_file).join("../../analysis_configs")).filter(|folder| folder.is_dir())
}

/// Returns the files of sets that `install` has.
pub fn installed_files(install: &Install) -> Result<Vec<PathBuf>, files::Error> {
    let mut paths = Vec::new();
    for folder in install.sets_folders().into_iter().filter(|folder| folder.is_dir()) {
        paths.extend(files::list(&folder)?.into_iter().filter(|path| config_name(path).is_some()));
    }
    Ok(paths)
}

/// Returns the number of sets in the file at `path`, and their faults.
pub fn check_file(install: &Install, path: &Path) -> Result<(usize, Vec<Fault>), metrics::Error> {
    let install = Install { config_dir: install.config_dir.clone().or_else(|| panels_beside(path)), ..install.clone() };
    match (config_name(path), sets::parse(&Text::read(path)?)) {
        (Some(name), Ok(sets)) => {
            Ok((sets.len(), faults(&Catalogs::new(install.clone()), &Library::new(install, &[])?, name, &sets)?))
        }
        (None, _) => Ok((0, vec![Fault::of_file("its name must be an architecture followed by _sets.yaml")])),
        (_, Err(files::Error::Content { problem, .. })) => Ok((0, vec![Fault::of_file(problem)])),
        (_, Err(error)) => Err(error.into()),
    }
}

/// Checks the `sets` of one file, and returns each fault once. `config_name` is the architecture in the file's name.
fn faults(
    catalogs: &Catalogs,
    library: &Library,
    config_name: &str,
    sets: &[Set],
) -> Result<Vec<Fault>, metrics::Error> {
    let mut faults = IndexSet::new();
    let spec = catalogs.spec()?;
    let architectures = Architecture::sharing_panels(config_name);
    for arch in &architectures {
        if spec.is_empty() {
            faults.insert(Fault::of_file("no mi_gpu_spec.yaml was found to take the limits from"));
        } else if !spec.has(arch) {
            faults.insert(Fault::of_file(format!("mi_gpu_spec.yaml has no architecture {arch}")));
        }
    }
    let tables = match library.tables(architectures[0], |_| true) {
        Err(error @ metrics::Error::NoPanels { .. }) if !spec.is_empty() => {
            faults.insert(Fault::of_file(error));
            return Ok(faults.into_iter().collect());
        }
        tables => tables?,
    };
    let mut of_each_arch = Vec::new();
    for arch in architectures.iter().filter(|arch| spec.has(arch)) {
        match catalogs.typical(arch) {
            Ok(catalog) => of_each_arch.push(catalog),
            Err(error) => {
                faults.insert(Fault::of_file(error));
            }
        }
    }
    let mut names = HashSet::new();
    for set in sets {
        let mut problems = Vec::new();
        if !names.insert(&set.name) {
            problems.push("an earlier set has the same name".into());
        }
        if set.members().next().is_none() {
            problems.push("it has no `metric` list, or an empty one".into());
        }
        let metrics: Vec<Metric> =
            set.members().filter_map(|(id, label)| member(&tables, id, label, &mut problems)).cloned().collect();
        let request = Request { metrics, ..Request::default() };
        for catalog in &of_each_arch {
            fit(catalog, &request, &mut problems);
        }
        faults.extend(problems.into_iter().map(|problem| Fault { set: set.name.clone(), problem }));
    }
    Ok(faults.into_iter().collect())
}

fn member<'a>(tables: &'a [Table], id: &str, label: &str, problems: &mut Vec<String>) -> Option<&'a Metric> {
    let Some(PanelId { panel, table, row: Some(row) }) = PanelId::parse(id) else {
        problems.push(format!("`{id}` is not an id of the form X.Y.Z"));
        return None;
    };
    let wanted = PanelId { panel, table, row: None };
    let Some(table) = tables.iter().find(|table| table.id == wanted) else {
        problems.push(format!("{id}: the panels have no table {wanted}"));
        return None;
    };
    let metric = table.metrics.get(row as usize);
    match metric {
        None => {
            let rows: Vec<String> =
                table.metrics.iter().enumerate().map(|(index, metric)| format!("{index} {}", metric.name)).collect();
            problems.push(format!("{id}: index {row} is out of range; table {wanted} has {}", rows.join(", ")));
        }
        Some(metric) if !label_matches(label, &metric.name) => {
            problems.push(format!("{id} is labelled `{label}`, but is `{}`", metric.name))
        }
        Some(_) => {}
    }
    metric
}

fn fit(catalog: &Catalog, request: &Request, problems: &mut Vec<String>) {
    let demand = match request::resolve(catalog, request) {
        Ok(demand) => demand,
        Err(violations) => return problems.extend(violations.iter().map(ToString::to_string)),
    };
    for (metric, need) in request.metrics.iter().zip(&demand.metrics) {
        if let Err(reason) = need {
            problems.push(format!("{} cannot be collected: {reason}", metric.id));
        }
    }
    let items = demand.metrics.iter().flatten().flat_map(MetricNeed::all_items);
    let read_from = aliases::choose(catalog, items.clone().map(|item| item.counter));
    let items: Vec<Item> = items.map(|item| aliases::stand_in(&read_from, item)).collect();
    let faults = verify::faults(catalog, &Rules::of(catalog), &items);
    problems.extend(faults.iter().map(|fault| format!("it does not fit one pass: {fault}")));
}
