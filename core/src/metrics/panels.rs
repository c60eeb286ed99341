//! rocprof-compute's files for one architecture: where its panels and sets are, and the rows that ids choose.

use std::collections::BTreeMap;
use std::path::PathBuf;

use indexmap::{IndexMap, IndexSet};
use rayon::prelude::*;

use super::panel::Table;
use super::{Error, Metric, PanelId, Warning, panel_filter, sets};
use crate::catalog::{Architecture, Install};
use crate::files::{self, Text};
use crate::hash::HashSet;

/// rocprof-compute leaves this panel out unless it is named.
const OPT_IN_PANEL: u32 = 30;

pub(crate) type Parser = fn(&Text) -> Result<Vec<Table>, files::Error>;

#[derive(PartialEq, Eq)]
pub(crate) enum PanelChoice {
    All,
    /// `label` is the alias, or the set's label, that it was asked for by.
    Part {
        id: PanelId,
        label: Option<String>,
    },
}

pub(crate) struct Panels<'a> {
    pub install: &'a Install,
    pub arch: &'a str,
}

impl Panels<'_> {
    pub(crate) fn exist(&self) -> bool {
        self.files().is_ok()
    }

    pub(crate) fn sets(&self) -> Result<Vec<sets::Set>, files::Error> {
        let names = [self.arch, Architecture::panels_of(self.arch)];
        let path = names.iter().find_map(|name| self.install.sets(&format!("{name}_sets.yaml")));
        path.map_or(Ok(Vec::new()), |path| sets::parse(&Text::read(&path)?))
    }

    /// The tables of those panels that `wanted` accepts, in order.
    pub(crate) fn tables(&self, wanted: impl Fn(u32) -> bool, parse: Parser) -> Result<Vec<Table>, Error> {
        let files = self.files()?.into_iter().filter(|((panel, _), _)| wanted(*panel));
        let paths: Vec<PathBuf> = files.map(|(_, path)| path).collect();
        let panels: Vec<_> = paths.par_iter().with_max_len(1).map(|path| parse(&Text::read(path)?)).collect();
        Ok(panels.into_iter().collect::<Result<Vec<_>, _>>()?.into_iter().flatten().collect())
    }

    /// What each id or alias means.
    pub(crate) fn named<'a>(&self, tokens: impl Iterator<Item = &'a str>) -> Result<Vec<PanelChoice>, Error> {
        let tokens: IndexSet<&str> = tokens.collect();
        let plain = |token: &str| match PanelId::parse(token) {
            Some(id) => Some(PanelChoice::Part { id, label: None }),
            None if token.eq_ignore_ascii_case("all") => Some(PanelChoice::All),
            None => None,
        };
        let aliases = if tokens.iter().all(|token| plain(token).is_some()) { IndexMap::new() } else { self.aliases()? };
        let aliased = |token: &str| {
            let known = || aliases.keys().cloned().collect::<Vec<_>>().join(", ");
            let panel = aliases.get(&token.to_ascii_lowercase());
            let panel = panel.ok_or_else(|| Error::UnknownAlias { token: token.into(), known: known() })?;
            Ok(PanelChoice::Part { id: PanelId::whole(*panel), label: Some(token.into()) })
        };
        tokens.into_iter().map(|token| plain(token).map_or_else(|| aliased(token), Ok)).collect()
    }

    /// The rows that are wanted, in the order of their ids.
    pub(crate) fn metrics(
        &self,
        wanted: &[PanelChoice],
        parse: Parser,
        warnings: &mut Vec<Warning>,
    ) -> Result<Vec<Metric>, Error> {
        let parts = wanted.iter().filter_map(|wanted| match wanted {
            PanelChoice::Part { id, label } => Some((*id, label.as_deref())),
            PanelChoice::All => None,
        });
        let present: HashSet<u32> = self.files()?.into_keys().map(|(panel, _)| panel).collect();
        let in_all = present.iter().filter(|panel| **panel != OPT_IN_PANEL && wanted.contains(&PanelChoice::All));
        let mut ids: HashSet<PanelId> = in_all.copied().map(PanelId::whole).collect();
        let to_read: HashSet<u32> =
            ids.iter().copied().chain(parts.clone().map(|(id, _)| id)).map(|id| id.panel).collect();
        let tables = self.tables(|panel| to_read.contains(&panel), parse)?;

        for (id, label) in parts.clone() {
            let found = locate(&present, &tables, id);
            warnings.extend(self.remark(id, label, found.map(|(_, row)| row)));
            ids.extend(found.map(|(id, _)| id));
        }
        if ids.is_empty()
            && let Some((id, _)) = parts.clone().find(|(_, label)| label.is_none())
        {
            return Err(Error::UnknownId { arch: self.arch.into(), id });
        }
        Ok(rows(tables, &ids, &self.priorities()?))
    }

    /// What to say of an id that was not found, or that is not the row which its label says.
    fn remark(&self, id: PanelId, label: Option<&str>, found: Option<Option<&Metric>>) -> Option<Warning> {
        match (found, label) {
            (None, _) => Some(Warning::PanelSkipped { arch: self.arch.into(), id, label: label.map(Into::into) }),
            (Some(Some(row)), Some(label)) if !sets::label_matches(label, &row.name) => {
                Some(Warning::LabelDiffers { id, label: label.into(), name: row.name.clone() })
            }
            _ => None,
        }
    }

    /// By panel and file name. The configured folder may also be one architecture's own.
    fn files(&self) -> Result<BTreeMap<(u32, String), PathBuf>, Error> {
        let configs = self.install.configs();
        let is_own_folder = |name: &&str| configs.file_name().is_some_and(|folder| folder == *name);
        let names = [self.arch, Architecture::panels_of(self.arch)];
        let mut folder = names.iter().map(|name| configs.join(name)).find(|folder| folder.is_dir());
        if folder.is_none() && names.iter().any(is_own_folder) {
            folder = Some(configs.clone());
        }
        let numbered = |path: PathBuf| {
            let name = path.file_name()?.to_str().filter(|name| name.ends_with(".yaml"))?.to_owned();
            Some(((name.get(..4)?.parse::<u32>().ok()? / 100, name), path))
        };
        let found: BTreeMap<_, _> =
            folder.map_or(Ok(Vec::new()), |folder| files::list(&folder))?.into_iter().filter_map(numbered).collect();
        if found.is_empty() { Err(Error::NoPanels { arch: self.arch.into(), folder: configs }) } else { Ok(found) }
    }

    fn config_file(&self, name: &str) -> Result<Option<Text>, files::Error> {
        Some(self.install.configs().join(name)).filter(|path| path.exists()).map(|path| Text::read(&path)).transpose()
    }

    fn aliases(&self) -> Result<IndexMap<String, u32>, files::Error> {
        let family = self.arch.get(..self.arch.len().saturating_sub(2)).unwrap_or_default();
        panel_filter::aliases(self.config_file(&format!("{family}_config_template.yaml"))?.as_ref())
    }

    fn priorities(&self) -> Result<HashSet<PanelId>, files::Error> {
        let policy = self.config_file("profiling_counter_grouping_policy.yaml")?;
        let ids = policy.map_or(Ok(Vec::new()), |policy| sets::priorities(&policy, self.arch))?;
        Ok(ids.iter().filter_map(|id| PanelId::parse(id)).collect())
    }
}

/// The id that `id` stands for, with its metric if it is a row's; `None` if there is no such part.
fn locate<'a>(panels: &HashSet<u32>, tables: &'a [Table], id: PanelId) -> Option<(PanelId, Option<&'a Metric>)> {
    if id.table.is_none() {
        return if panels.contains(&id.panel) { Some((id, None)) } else { None };
    }
    let table = tables.iter().find(|table| table.id == PanelId { row: None, ..id })?;
    // Any channel's row stands for the whole table.
    let Some(row) = id.row.map(|row| if table.per_channel { 0 } else { row }) else { return Some((id, None)) };
    Some((PanelId { row: Some(row), ..id }, Some(table.metrics.get(row as usize)?)))
}

fn rows(tables: Vec<Table>, wanted: &HashSet<PanelId>, priorities: &HashSet<PanelId>) -> Vec<Metric> {
    let mut metrics = Vec::new();
    for table in tables {
        for (row, metric) in (0..).zip(table.metrics) {
            let names = [PanelId::whole(table.id.panel), table.id, PanelId { row: Some(row), ..table.id }];
            let is_in = |ids: &HashSet<PanelId>| names.iter().any(|name| ids.contains(name));
            if is_in(wanted) {
                metrics.push(Metric { priority: is_in(priorities), ..metric });
            }
        }
    }
    metrics
}
