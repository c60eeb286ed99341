//! Every metric that a host knows, and the selection of some by id, set or panel.

use std::collections::HashSet;
use std::path::PathBuf;

use indexmap::{IndexMap, IndexSet};

use super::panel::{self, Table};
use super::panels::{PanelChoice, Panels, Parser};
use super::{Error, Metric, PanelId, Per, Rule, Warning, nearest_to_nvidia_name, own};
use crate::catalog::Install;
use crate::catalog::lookup::{self, LookupError, OtherKind};
use crate::expr::Expr;
use crate::files::{self, Text};

/// The most ids, aliases and sets in a selection. All of gfx950's panels have about 500 rows.
pub(super) const MAX_SELECTED: usize = 10_000;

/// A selection names metrics as a user does: by panel, by set or by id.
#[derive(Clone, Debug, Default)]
pub struct Selection {
    /// Panel ids and aliases; one string may hold several, separated by commas or spaces.
    pub blocks: Vec<String>,
    pub sets: Vec<String>,
    /// Ids of single metrics, of either kind.
    pub metrics: Vec<String>,
}

impl Selection {
    /// Says whether it names nothing, so that a command should use its default.
    pub fn is_empty(&self) -> bool {
        self.blocks.is_empty() && self.sets.is_empty() && self.metrics.is_empty()
    }
}

/// Holds the metrics that a [`Selection`] stands for on one architecture.
#[derive(Debug, Default)]
pub struct Selected {
    /// Own metrics as they were named, then the parts that they refer to, then panel rows by id.
    pub metrics: Vec<Metric>,
    pub warnings: Vec<Warning>,
}

/// Describes a set of metrics for a listing.
#[derive(Debug)]
pub struct SetSummary {
    pub name: String,
    pub description: String,
    pub metrics: Vec<String>,
}

/// The library has every metric that a host knows: the built-in ones, the user's, and rocprof-compute's panels.
#[derive(Clone, Debug)]
pub struct Library {
    install: Install,
    /// A later file overrides an earlier one, and any overrides the built-in metrics.
    user_files: Vec<own::File>,
}

impl Library {
    /// Reads and checks the user's `metric_files` at once. The panels of `install` are read when they are selected
    /// from.
    pub fn new(install: Install, metric_files: &[PathBuf]) -> Result<Self, files::Error> {
        let texts: Vec<Text> = metric_files.iter().map(|path| Text::read(path)).collect::<Result<_, _>>()?;
        let library = Self { install, user_files: texts.iter().map(own::File::parse).collect::<Result<_, _>>()? };
        for (file, text) in library.user_files.iter().zip(&texts) {
            file.check_rules(text, |id| library.has_own(id))?;
        }
        Ok(library)
    }

    /// The built-in ones come first. A user's rule takes the place of an earlier one with its id.
    pub fn rules(&self, arch: &str) -> Vec<Rule> {
        let files = std::iter::once(&*own::BUILT_IN_RULES).chain(&self.user_files);
        let entries: IndexMap<&String, _> = files.flat_map(|file| &file.rules).collect();
        let is_built_in = |id: &String| !self.user_files.iter().any(|file| file.rules.contains_key(id));
        entries.into_iter().filter_map(|(id, entry)| entry.get_ref().on(id, arch, is_built_in(id))).collect()
    }

    /// Returns the metrics of `ids` that `arch` has, with their parts, as rules read them. A file from before there
    /// were rules cannot have meant to change what they see, so here it overrides no built-in metric.
    pub fn metrics_of_rules<'a>(&self, arch: &str, ids: impl Iterator<Item = &'a str>) -> Vec<Metric> {
        let mut library = self.clone();
        for file in library.user_files.iter_mut().filter(|file| !file.knows_of_rules()) {
            file.yield_to(&own::BUILT_IN);
        }
        let mut metrics = IndexMap::new();
        for id in ids.collect::<IndexSet<_>>() {
            if let Ok(Some(metric)) = library.own_metric(id, arch) {
                metrics.insert(id.to_owned(), metric);
            }
        }
        library.with_parts(arch, metrics)
    }

    /// Says whether the install has rocprof-compute's panels for `arch`.
    pub fn has_panels(&self, arch: &str) -> bool {
        self.panels(arch).exist()
    }

    /// Says whether `id` is one of rocpmc's own metrics or a user's, on any architecture.
    pub fn has_own(&self, id: &str) -> bool {
        self.own_files().any(|file| file.has(id))
    }

    pub fn has_own_on(&self, id: &str, arch: &str) -> bool {
        matches!(self.own_metric(id, arch), Ok(Some(_)))
    }

    /// Adds to the `error` for an unknown counter which metric or set may have been meant.
    pub fn suggest(&self, error: &mut LookupError) {
        let LookupError::Unknown(unknown) = error else { return };
        if self.has_own(&unknown.name) {
            unknown.other_kind = Some(OtherKind::Metric);
        } else if self.own_files().any(|file| file.sets.contains_key(&unknown.name)) {
            unknown.other_kind = Some(OtherKind::Set);
        }
        let ids: IndexSet<&str> = self.own_files().flat_map(own::File::ids).collect();
        let metrics =
            lookup::near_misses(&unknown.name, ids.into_iter().filter(|id| self.has_own_on(id, &unknown.arch)));
        let candidates = unknown.near_misses.iter().chain(&metrics).map(String::as_str);
        unknown.near_misses = match nearest_to_nvidia_name(&unknown.name) {
            Some(id) => vec![id.into()],
            None => lookup::near_misses(&unknown.name, candidates),
        };
    }

    /// Finds the metrics that `selection` names on `arch`, with those that they refer to.
    pub fn select(&self, arch: &str, selection: &Selection) -> Result<Selected, Error> {
        self.select_with(arch, selection, panel::parse)
    }

    /// Works like [`Library::select`], but faster, since the rows of panels may lack their descriptions.
    pub fn select_formulas(&self, arch: &str, selection: &Selection) -> Result<Selected, Error> {
        self.select_with(arch, selection, panel::parse_formulas)
    }

    fn select_with(&self, arch: &str, selection: &Selection, parse: Parser) -> Result<Selected, Error> {
        let tokens = selection.blocks.iter().flat_map(|list| list.split([',', ' '])).filter(|token| !token.is_empty());
        if tokens.clone().count() + selection.sets.len() + selection.metrics.len() > MAX_SELECTED {
            return Err(Error::TooMany);
        }
        let (mut own, mut wanted, mut warnings) = (IndexMap::new(), Vec::new(), Vec::new());
        for name in selection.sets.iter().collect::<IndexSet<_>>() {
            let Some(set) = self.own_files().find_map(|file| file.sets.get(name)) else {
                wanted.extend(self.compute_set(arch, name)?);
                continue;
            };
            let on_arch = set.metrics.iter().filter_map(|id| self.own_metric(id, arch).transpose());
            let members: Vec<Metric> = on_arch.collect::<Result<_, _>>()?;
            // Most GPUs lack a few, such as a precision, which is no news.
            if 2 * members.len() <= set.metrics.len() {
                warnings.push(Warning::SetIncomplete { arch: arch.into(), set: name.clone(), count: members.len() });
            }
            own.extend(members.into_iter().map(|metric| (metric.id.clone(), metric)));
        }
        for name in selection.metrics.iter().collect::<IndexSet<_>>() {
            let absent = || Error::NotOnArch { name: name.clone(), arch: arch.into() };
            if let Some(id) = PanelId::parse(name) {
                wanted.push(PanelChoice::Part { id, label: None });
            } else {
                own.insert(name.clone(), self.own_metric(name, arch)?.ok_or_else(absent)?);
            }
        }
        wanted.extend(self.panels(arch).named(tokens)?);
        let mut metrics = self.with_parts(arch, own);
        if !wanted.is_empty() {
            metrics.extend(self.panels(arch).metrics(&wanted, parse, &mut warnings)?);
        }
        Ok(Selected { metrics, warnings })
    }

    /// Returns a selection of everything that `arch` has, panels included if there are any.
    pub fn everything(&self, arch: &str) -> Selection {
        let files: Vec<&own::File> = self.own_files().collect();
        let ids = files.into_iter().rev().flat_map(own::File::ids);
        let metrics = ids.filter(|id| self.has_own_on(id, arch)).map(Into::into).collect();
        let blocks = if self.has_panels(arch) { vec!["all".into()] } else { Vec::new() };
        Selection { blocks, sets: Vec::new(), metrics }
    }

    /// Lists the sets that can be selected on `arch`.
    pub fn sets(&self, arch: &str) -> Result<Vec<SetSummary>, Error> {
        let on_arch = |id: &&String| self.has_own_on(id, arch);
        let own = self.own_files().flat_map(|file| &file.sets).map(|(name, set)| SetSummary {
            name: name.clone(),
            description: set.description.clone(),
            metrics: set.metrics.iter().filter(on_arch).cloned().collect(),
        });
        let compute = self.panels(arch).sets()?.into_iter().map(|set| SetSummary {
            metrics: set.members().map(|(id, _)| id.clone()).collect(),
            name: set.name,
            description: set.title,
        });
        let mut seen = HashSet::new();
        Ok(own.chain(compute).filter(|set| seen.insert(set.name.clone())).collect())
    }

    /// The tables of those panels that `wanted` accepts, in order.
    pub(crate) fn tables(&self, arch: &str, wanted: impl Fn(u32) -> bool) -> Result<Vec<Table>, Error> {
        self.panels(arch).tables(wanted, panel::parse)
    }

    fn panels<'a>(&'a self, arch: &'a str) -> Panels<'a> {
        Panels { install: &self.install, arch }
    }

    fn own_files(&self) -> impl Iterator<Item = &own::File> {
        self.user_files.iter().rev().chain([&*own::BUILT_IN])
    }

    /// `None` if the metric exists, but not on `arch`.
    fn own_metric(&self, id: &str, arch: &str) -> Result<Option<Metric>, Error> {
        if let Some(file) = self.own_files().find(|file| file.has(id)) {
            return Ok(file.metric(id, arch));
        }
        let near = lookup::near_misses(id, self.own_files().flat_map(own::File::ids));
        let hint = match nearest_to_nvidia_name(id) {
            Some(nearest) => format!("that is NVIDIA's name, and the nearest here is {nearest}"),
            None if near.is_empty() => "`rocpmc metrics` lists them".into(),
            None => format!("did you mean {}?", near.join(", ")),
        };
        Err(Error::UnknownMetric { name: id.into(), hint })
    }

    fn with_parts(&self, arch: &str, mut metrics: IndexMap<String, Metric>) -> Vec<Metric> {
        let mut next = 0;
        while let Some((_, metric)) = metrics.get_index(next) {
            let formulas = metric.formulas(Per::Kernel, usize::MAX).unwrap_or_default();
            for name in formulas.iter().flat_map(Expr::names).filter(|name| self.has_own(name)) {
                if !metrics.contains_key(name)
                    && let Ok(Some(part)) = self.own_metric(name, arch)
                {
                    metrics.insert(name.into(), Metric { is_part: true, ..part });
                }
            }
            next += 1;
        }
        metrics.into_values().collect()
    }

    fn compute_set(&self, arch: &str, name: &str) -> Result<Vec<PanelChoice>, Error> {
        let Some(set) = self.panels(arch).sets()?.into_iter().find(|set| set.name == name) else {
            let known: Vec<String> = self.sets(arch)?.into_iter().map(|set| set.name).collect();
            return Err(Error::UnknownSet { name: name.into(), arch: arch.into(), known: known.join(", ") });
        };
        let member = |(id, label): (&String, &String)| match PanelId::parse(id) {
            Some(id) => Ok(PanelChoice::Part { id, label: Some(label.clone()) }),
            None => Err(Error::UnknownMetric {
                name: id.clone(),
                hint: format!("fix set {name}; `rocpmc validate-sets` checks it"),
            }),
        };
        set.members().map(member).collect()
    }
}
