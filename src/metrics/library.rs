//! Every metric that a host knows, and the selection of some by id, set or panel.

use std::collections::{BTreeMap, HashSet};
use std::path::PathBuf;

use indexmap::IndexMap;
use rayon::prelude::*;

use super::panel::{self, Table};
use super::{Metric, PanelId, Per, config_name, own, panel_filter, references, sets};
use crate::catalog::{Install, lookup};
use crate::files::{self, Text};

/// rocprof-compute leaves this panel out unless it is named.
const OPT_IN_PANEL: u32 = 30;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{0}")]
    File(#[from] files::Error),
    #[error(
        "rocprof-compute's panels for {arch} are not in {}; give --rocm-path or --config-dir, \
         or use a built-in set such as --set overview", folder.display()
    )]
    NoPanels { arch: String, folder: PathBuf },
    #[error("`{token}` is not a panel id or alias; the aliases are all, {known}")]
    UnknownAlias { token: String, known: String },
    #[error("the panels for {arch} have no {id}; `rocpmc metrics --block all` lists what they have")]
    UnknownId { arch: String, id: PanelId },
    #[error("there is no set {name} for {arch}; the sets are {known}")]
    UnknownSet { name: String, arch: String, known: String },
    #[error("there is no metric {name}; {hint}")]
    UnknownMetric { name: String, hint: String },
    #[error("metric {name} has no formula for {arch}; `rocpmc metrics` lists those that do")]
    NotOnArch { name: String, arch: String },
}

#[derive(Clone, Debug, Default)]
pub struct Selection {
    /// Panel ids and aliases; one string may hold several, separated by commas or spaces.
    pub blocks: Vec<String>,
    pub sets: Vec<String>,
    /// Ids of single metrics, of either kind.
    pub metrics: Vec<String>,
}

impl Selection {
    pub fn is_empty(&self) -> bool {
        self.blocks.is_empty() && self.sets.is_empty() && self.metrics.is_empty()
    }
}

#[derive(Debug, Default)]
pub struct Selected {
    /// Own metrics as they were named, then the parts that they refer to, then panel rows by id.
    pub metrics: Vec<Metric>,
    pub warnings: Vec<String>,
}

#[derive(Debug)]
pub struct SetSummary {
    pub name: String,
    pub description: String,
    pub metrics: Vec<String>,
}

#[derive(Clone, Debug)]
pub struct Library {
    install: Install,
    /// A later file overrides an earlier one, and any overrides the built-in metrics.
    user_files: Vec<own::File>,
}

/// A part of the panels that was asked for.
struct Wanted {
    id: PanelId,
    /// The alias or the set's label that it was asked for by.
    label: Option<String>,
}

impl Library {
    pub fn new(install: Install, metric_files: &[PathBuf]) -> Result<Self, files::Error> {
        let user_files =
            metric_files.iter().map(|path| own::File::parse(&Text::read(path)?)).collect::<Result<_, _>>()?;
        Ok(Self { install, user_files })
    }

    pub fn has_panels(&self, arch: &str) -> bool {
        self.panel_files(arch).is_ok()
    }

    /// Whether `id` is one of rocpmc's own metrics or a user's, on any architecture.
    pub fn has_own(&self, id: &str) -> bool {
        self.own_files().any(|file| file.has(id))
    }

    pub fn select(&self, arch: &str, selection: &Selection) -> Result<Selected, Error> {
        let mut own = IndexMap::new();
        let mut wanted = Vec::new();
        let mut warnings = Vec::new();
        for name in &selection.sets {
            match self.own_files().find_map(|file| file.sets.get(name)) {
                Some(set) => {
                    let members: Vec<_> =
                        set.metrics.iter().map(|id| self.own_metric(id, arch)).collect::<Result<_, _>>()?;
                    if members.iter().all(Option::is_none) {
                        warnings.push(format!("{arch} has the counters for none of the metrics in set {name}"));
                    }
                    own.extend(members.into_iter().flatten().map(|metric| (metric.id.clone(), metric)));
                }
                None => wanted.extend(self.compute_set(arch, name)?),
            }
        }
        for name in &selection.metrics {
            if let Some(id) = PanelId::parse(name) {
                wanted.push(Wanted { id, label: None });
                continue;
            }
            let absent = || Error::NotOnArch { name: name.clone(), arch: arch.into() };
            own.insert(name.clone(), self.own_metric(name, arch)?.ok_or_else(absent)?);
        }
        let mut metrics = self.with_parts(arch, own);
        if !(selection.blocks.is_empty() && wanted.is_empty()) {
            metrics.extend(self.panel_metrics(arch, &selection.blocks, wanted, &mut warnings)?);
        }
        Ok(Selected { metrics, warnings })
    }

    /// Everything that `arch` has, panels included if there are any.
    pub fn everything(&self, arch: &str) -> Selection {
        let files: Vec<&own::File> = self.own_files().collect();
        let ids = files.into_iter().rev().flat_map(own::File::ids);
        let metrics = ids.filter(|id| matches!(self.own_metric(id, arch), Ok(Some(_)))).map(Into::into).collect();
        Selection {
            blocks: self.has_panels(arch).then(|| "all".into()).into_iter().collect(),
            sets: Vec::new(),
            metrics,
        }
    }

    pub fn sets(&self, arch: &str) -> Result<Vec<SetSummary>, Error> {
        let on_arch = |id: &&String| matches!(self.own_metric(id, arch), Ok(Some(_)));
        let own = self.own_files().flat_map(|file| &file.sets).map(|(name, set)| SetSummary {
            name: name.clone(),
            description: set.description.clone(),
            metrics: set.metrics.iter().filter(on_arch).cloned().collect(),
        });
        let compute = self.compute_sets(arch)?.into_iter().map(|set| SetSummary {
            metrics: set.members().map(|(id, _)| id.clone()).collect(),
            name: set.name,
            description: set.title,
        });
        let mut seen = HashSet::new();
        Ok(own.chain(compute).filter(|set| seen.insert(set.name.clone())).collect())
    }

    /// The tables of those panels that `wanted` accepts, in order.
    pub fn tables(&self, arch: &str, wanted: impl Fn(u32) -> bool) -> Result<Vec<Table>, Error> {
        let paths: Vec<PathBuf> = self
            .panel_files(arch)?
            .into_iter()
            .filter(|((panel, _), _)| wanted(*panel))
            .map(|(_, path)| path)
            .collect();
        let panels: Vec<_> = paths.par_iter().map(|path| panel::parse(&Text::read(path)?)).collect();
        Ok(panels.into_iter().collect::<Result<Vec<_>, _>>()?.into_iter().flatten().collect())
    }

    fn own_files(&self) -> impl Iterator<Item = &own::File> {
        self.user_files.iter().rev().chain([&*own::BUILT_IN])
    }

    /// `None` if the metric exists, but not on `arch`.
    fn own_metric(&self, id: &str, arch: &str) -> Result<Option<Metric>, Error> {
        if let Some(file) = self.own_files().find(|file| file.has(id)) {
            return Ok(file.metric(id, arch));
        }
        let hint = match &lookup::near_misses(id, self.own_files().flat_map(own::File::ids))[..] {
            [] => "`rocpmc metrics` lists them".into(),
            near => format!("did you mean {}?", near.join(", ")),
        };
        Err(Error::UnknownMetric { name: id.into(), hint })
    }

    fn with_parts(&self, arch: &str, mut metrics: IndexMap<String, Metric>) -> Vec<Metric> {
        let mut next = 0;
        while let Some((_, metric)) = metrics.get_index(next) {
            let formulas = metric.formulas(Per::Kernel).unwrap_or_default();
            for name in references(&formulas).into_iter().map(|found| found.name).filter(|name| self.has_own(name)) {
                if let Ok(Some(part)) = self.own_metric(name, arch) {
                    metrics.entry(name.into()).or_insert(Metric { is_part: true, ..part });
                }
            }
            next += 1;
        }
        metrics.into_values().collect()
    }

    fn compute_sets(&self, arch: &str) -> Result<Vec<sets::Set>, files::Error> {
        let path = [arch, config_name(arch)].iter().find_map(|name| self.install.sets(&format!("{name}_sets.yaml")));
        path.map_or(Ok(Vec::new()), |path| sets::parse(&Text::read(&path)?))
    }

    fn compute_set(&self, arch: &str, name: &str) -> Result<Vec<Wanted>, Error> {
        let Some(set) = self.compute_sets(arch)?.into_iter().find(|set| set.name == name) else {
            let known: Vec<String> = self.sets(arch)?.into_iter().map(|set| set.name).collect();
            return Err(Error::UnknownSet { name: name.into(), arch: arch.into(), known: known.join(", ") });
        };
        let member = |(id, label): (&String, &String)| match PanelId::parse(id) {
            Some(id) => Ok(Wanted { id, label: Some(label.clone()) }),
            None => Err(Error::UnknownMetric {
                name: id.clone(),
                hint: format!("mend set {name}; `rocpmc validate-sets` checks it"),
            }),
        };
        set.members().map(member).collect()
    }

    /// By panel and file name. The configured folder may also be one architecture's own.
    fn panel_files(&self, arch: &str) -> Result<BTreeMap<(u32, String), PathBuf>, Error> {
        let configs = self.install.configs();
        let is_own_folder = |name: &&str| configs.file_name().is_some_and(|folder| folder == *name);
        let names = [arch, config_name(arch)];
        let folder = names.iter().map(|name| configs.join(name)).find(|folder| folder.is_dir());
        let folder = folder.or_else(|| names.iter().any(is_own_folder).then(|| configs.clone()));
        let numbered = |path: PathBuf| {
            let name = path.file_name()?.to_str().filter(|name| name.ends_with(".yaml"))?.to_owned();
            Some(((name.get(..4)?.parse::<u32>().ok()? / 100, name), path))
        };
        let found: BTreeMap<_, _> =
            folder.map_or(Ok(Vec::new()), |folder| files::list(&folder))?.into_iter().filter_map(numbered).collect();
        if found.is_empty() { Err(Error::NoPanels { arch: arch.into(), folder: configs }) } else { Ok(found) }
    }

    fn config_file(&self, name: &str) -> Result<Option<Text>, files::Error> {
        Some(self.install.configs().join(name)).filter(|path| path.exists()).map(|path| Text::read(&path)).transpose()
    }

    fn alias(&self, arch: &str, token: &str) -> Result<PanelId, Error> {
        let family = arch.get(..arch.len().saturating_sub(2)).unwrap_or_default();
        let aliases = panel_filter::aliases(self.config_file(&format!("{family}_config_template.yaml"))?.as_ref())?;
        let known = || aliases.keys().cloned().collect::<Vec<_>>().join(", ");
        let panel = aliases
            .get(&token.to_ascii_lowercase())
            .ok_or_else(|| Error::UnknownAlias { token: token.into(), known: known() });
        panel.copied().map(PanelId::whole)
    }

    fn panel_metrics(
        &self,
        arch: &str,
        blocks: &[String],
        mut wanted: Vec<Wanted>,
        warnings: &mut Vec<String>,
    ) -> Result<Vec<Metric>, Error> {
        let mut all = false;
        let mut seen = HashSet::new();
        for token in blocks
            .iter()
            .flat_map(|list| list.split([',', ' ']))
            .filter(|token| !token.is_empty() && seen.insert(*token))
        {
            match PanelId::parse(token) {
                Some(id) => wanted.push(Wanted { id, label: None }),
                None if token.eq_ignore_ascii_case("all") => all = true,
                None => wanted.push(Wanted { id: self.alias(arch, token)?, label: Some(token.into()) }),
            }
        }
        let in_all = |panel: u32| all && panel != OPT_IN_PANEL;
        let panels: HashSet<u32> = self.panel_files(arch)?.into_keys().map(|(panel, _)| panel).collect();
        let tables = self.tables(arch, |panel| in_all(panel) || wanted.iter().any(|one| one.id.panel == panel))?;

        let mut ids = HashSet::new();
        for Wanted { id, label } in &wanted {
            let table = tables.iter().find(|table| table.id == PanelId { row: None, ..*id });
            // Any channel's row stands for the whole table.
            let row = id.row.map(|row| if table.is_some_and(|table| table.per_channel) { 0 } else { row });
            let metric = table.zip(row).and_then(|(table, row)| table.metrics.get(row as usize));
            let exists = if id.row.is_some() {
                metric.is_some()
            } else if id.table.is_some() {
                table.is_some()
            } else {
                panels.contains(&id.panel)
            };
            match (exists, label, metric) {
                (false, None, _) if wanted.len() == 1 && !all => {
                    return Err(Error::UnknownId { arch: arch.into(), id: *id });
                }
                (false, None, _) => warnings.push(format!("the panels for {arch} have no {id}; it is skipped")),
                (false, Some(label), _) => {
                    warnings.push(format!("the panels for {arch} have no {id} ({label}); it is skipped"))
                }
                (true, Some(label), Some(metric)) if !sets::label_matches(label, &metric.name) => {
                    warnings.push(format!("a set calls {id} `{label}`, but in these panels it is `{}`", metric.name));
                }
                _ => {}
            }
            ids.insert(PanelId { row, ..*id });
        }

        let policy = self.config_file("profiling_counter_grouping_policy.yaml")?;
        let priorities = policy.map_or(Ok(Vec::new()), |policy| sets::priorities(&policy, arch))?;
        let priorities: HashSet<PanelId> = priorities.iter().filter_map(|id| PanelId::parse(id)).collect();
        let mut metrics = Vec::new();
        for table in tables {
            for (row, metric) in (0..).zip(table.metrics) {
                let names = [PanelId::whole(table.id.panel), table.id, PanelId { row: Some(row), ..table.id }];
                if in_all(table.id.panel) || names.iter().any(|name| ids.contains(name)) {
                    metrics.push(Metric { priority: names.iter().any(|name| priorities.contains(name)), ..metric });
                }
            }
        }
        Ok(metrics)
    }
}
