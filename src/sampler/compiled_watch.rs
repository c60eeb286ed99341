//! What one subscriber wants, compiled for one kind of GPU.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use indexmap::IndexSet;
use rocpmc_core::catalog::{Agent, Catalog, Gpu, Register};
use rocpmc_core::measure::{Binder, Flag, Gap, Input, Measure, Unbound};
use rocpmc_core::metrics::{self, Library, Metric, OneSided, Per, Selected, Selection, unit_label};
use rocpmc_core::request::{self, Item, Request};

use super::recipe::{Column, Groups, Recipe, unsupported};

/// The most values in one sample: every channel of 32 counters of an MI300X.
const MAX_OUTPUTS: usize = 4096;

#[derive(Clone, Debug, Default)]
pub struct WatchSpec {
    pub counters: Vec<String>,
    pub selection: Selection,
    /// Metrics from the client's own files.
    pub definitions: Vec<Metric>,
    /// The client's metrics for the GPUs of one architecture, which replace `selection` on those GPUs.
    pub by_arch: HashMap<String, Vec<Metric>>,
    /// The dimensions to give separate values along, by the SDK's names.
    pub dimensions: Vec<String>,
    /// Also give the metrics that those refer to, and the counters that they read. Neither takes more registers.
    pub with_parts: bool,
    pub with_inputs: bool,
    /// Give each value the counts behind it, so that samples can be added up.
    pub with_contributions: bool,
}

#[derive(Debug, thiserror::Error)]
pub enum WatchError {
    #[error("{0}")]
    Metrics(#[from] metrics::Error),
    /// Each problem, with the position of its counter.
    #[error("{}", .0.iter().map(|(_, problem)| problem.to_string()).collect::<Vec<_>>().join("\n"))]
    Counters(Vec<(usize, request::Problem)>),
    #[error("a sample may have at most {MAX_OUTPUTS} values; ask for fewer")]
    TooMany,
    #[error("none of this can be sampled{0}")]
    Nothing(String),
}

/// The compiled watch of each GPU. GPUs of one kind share the same watch.
pub type CompiledWatches = Vec<(Arc<Agent>, Arc<CompiledWatch>)>;

#[derive(Debug)]
pub struct CompiledWatch {
    pub catalog: Arc<Catalog>,
    /// Registers to count in the same windows, each with the counters that use exactly those registers.
    pub groups: Vec<(Vec<Register>, Vec<Item>)>,
    pub warnings: Vec<metrics::Warning>,
    /// The names of the values that cannot be given along any dimension.
    pub whole_only: Vec<String>,
    pub(super) gpu: Gpu,
    pub(super) outputs: Vec<Output>,
    pub(super) dimensions: Vec<String>,
    pub(super) with_contributions: bool,
    /// The counters that this kind of GPU lacks, by position.
    unknown: Vec<(usize, request::Problem)>,
}

#[derive(Debug, PartialEq)]
pub(super) struct Output {
    pub label: Arc<Label>,
    /// The one GPU that the value is for, or `None` for all.
    pub device: Option<u32>,
    /// How to compute the value, or why it cannot be sampled.
    pub recipe: Result<Arc<Recipe>, Gap>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Label {
    /// A counter's name or a metric's id.
    pub name: String,
    pub unit: String,
    /// The value grows with the interval, unlike a ratio or a rate.
    pub is_count: bool,
    /// The value is given only because a metric that was asked for refers to it.
    pub is_part: bool,
    /// The counters give only a lower or an upper bound, for this reason.
    pub bound: Option<(Flag, &'static str)>,
}

impl Label {
    fn named(name: String) -> Self {
        Self { name, unit: String::new(), is_count: false, is_part: false, bound: None }
    }

    pub fn is(&self, bound: Flag) -> bool {
        self.bound.is_some_and(|(own, _)| own == bound)
    }
}

impl WatchSpec {
    /// Whether nothing is named, which means the `overview` set and the clock.
    pub fn is_default(&self) -> bool {
        self.counters.is_empty() && self.selection.is_empty() && self.definitions.is_empty() && self.by_arch.is_empty()
    }

    /// Compiles a watch for each of `agents` that can give any of the values. A counter need only exist on one of them.
    pub fn compile(&self, agents: &[Agent], library: &Library) -> Result<CompiledWatches, WatchError> {
        let mut by_catalog: HashMap<(*const Catalog, &str), Arc<CompiledWatch>> = HashMap::new();
        let mut watches = Vec::new();
        for (agent, catalog) in agents.iter().filter_map(|agent| Some((agent, agent.catalog.as_ref().ok()?))) {
            let kind = (Arc::as_ptr(catalog), agent.product.as_str());
            let watch = match by_catalog.get(&kind) {
                Some(known) => known.clone(),
                None => Arc::new(self.for_gpu(agent, catalog.corrected(), library)?),
            };
            by_catalog.insert(kind, watch.clone());
            watches.push((Arc::new(agent.clone()), watch));
        }
        let Some((_, first)) = watches.first().cloned() else {
            return Err(WatchError::Nothing(
                agents
                    .iter()
                    .find_map(|agent| agent.catalog.as_ref().err())
                    .map(|why| format!(": {why}"))
                    .unwrap_or_default(),
            ));
        };
        let lacks = |watch: &Arc<CompiledWatch>, position| {
            watch.unknown.binary_search_by_key(&position, |(position, _)| *position).is_ok()
        };
        let nowhere: Vec<_> = first
            .unknown
            .iter()
            .filter(|(position, _)| by_catalog.values().all(|watch| lacks(watch, *position)))
            .map(|(position, problem)| (*position, problem.clone().with_suggestions_from(library)))
            .collect();
        if !nowhere.is_empty() {
            return Err(WatchError::Counters(nowhere));
        }
        watches.retain(|(agent, watch)| !watch.groups_on(agent.index).is_empty());
        if watches.is_empty() {
            let why = first.unsupported().next().map(|(name, reason)| format!(": {name}: {reason}"));
            let needs_none = first.groups.is_empty() && !first.outputs.is_empty();
            let otherwise =
                if needs_none { " alone, since it reads no counter; name one too" } else { " on these GPUs" };
            return Err(WatchError::Nothing(why.unwrap_or_else(|| otherwise.into())));
        }
        Ok(watches)
    }

    fn metrics(&self, arch: &str, library: &Library) -> Result<Selected, metrics::Error> {
        let overview =
            Selection { sets: vec!["overview".into()], metrics: vec!["gpu_clock".into()], ..Selection::default() };
        let mut selected = match self.by_arch.get(arch) {
            Some(metrics) => Selected { metrics: metrics.clone(), warnings: Vec::new() },
            None => library.select_formulas(arch, if self.is_default() { &overview } else { &self.selection })?,
        };
        let sent: BTreeSet<&str> = self.definitions.iter().map(|metric| metric.id.as_str()).collect();
        selected.metrics.retain(|metric| !sent.contains(metric.id.as_str()));
        selected.metrics.extend(self.definitions.iter().cloned());
        Ok(selected)
    }

    fn for_gpu(&self, agent: &Agent, catalog: Arc<Catalog>, library: &Library) -> Result<CompiledWatch, WatchError> {
        let Selected { metrics, warnings } = self.metrics(&catalog.arch, library)?;
        if self.counters.len() + metrics.len() > MAX_OUTPUTS {
            return Err(WatchError::TooMany);
        }
        let (mut items, mut unknown) = (IndexSet::new(), Vec::new());
        for (position, name) in self.counters.iter().enumerate() {
            match request::resolve(&catalog, &Request { counters: vec![name.clone()], ..Request::default() }) {
                Ok(demand) => items.extend(demand.groups.into_iter().flat_map(|group| group.items)),
                Err(violations) => unknown.extend(violations.first().map(|found| (position, found.problem.clone()))),
            }
            if items.len() > MAX_OUTPUTS {
                return Err(WatchError::TooMany);
            }
        }
        if self.with_inputs {
            let mut by_name = Binder::new(&catalog, &metrics, Per::Kernel);
            for measure in (0..metrics.len()).flat_map(|position| by_name.metric(position, 1)) {
                items.extend(measure.inputs.iter().filter_map(Input::id).map(Item::of));
            }
        }

        let gpu = Gpu::new(&agent.arch, &agent.product, catalog.topology).completed_from(&catalog);
        // The SDK is asked only for registers, since its own arithmetic swaps operands and truncates fractions.
        let is_register = |input: &Input| input.register(&catalog).is_some();
        let mut binder = Binder::new(&catalog, &metrics, Per::Kernel).with_available(&is_register);
        let mut outputs = Outputs { catalog: &catalog, gpu: &gpu, groups: Groups::new(), outputs: Vec::new() };
        for (position, metric) in metrics.iter().enumerate().filter(|(_, metric)| self.with_parts || !metric.is_part) {
            let unit = unit_label(&metric.unit, Per::Kernel);
            let measure = binder.metric(position, 1);
            let bound = measure.as_ref().ok().and_then(|measure| bound_of(metric, measure, &catalog));
            let label = |name| Label { name, unit: unit.to_string(), is_count: false, is_part: metric.is_part, bound };
            match measure {
                Ok(measure) if measure.is_per_channel() => {
                    for channel in 0..gpu.channel_rows() {
                        outputs.add(label(metric.id_of_channel(channel)), None, Ok(measure.of_channel(channel)))?;
                    }
                }
                measure => outputs.add(label(metric.id.clone()), None, measure)?,
            }
        }
        for item in &items {
            let on_any_gpu = Item { device: None, ..*item };
            // A name for one GPU adds nothing to the same name for all.
            if item.device.is_none() || !items.contains(&on_any_gpu) {
                outputs.add(
                    Label::named(on_any_gpu.name(&catalog)),
                    item.device,
                    binder.counter(item.counter, item.channel),
                )?;
            }
        }
        let Outputs { groups, mut outputs, .. } = outputs;
        for (position, why) in &unknown {
            let label = Label::named(self.counters[*position].clone());
            outputs.push(Output { label: label.into(), device: None, recipe: Err(unsupported(why)) });
        }
        let has_no_parts = |output: &&Output| output.recipe.as_ref().is_ok_and(|recipe| !recipe.has_instance_values);
        let whole_only = outputs.iter().filter(has_no_parts).map(|output| output.label.name.clone()).collect();
        let (groups, dimensions) = (groups.into_iter().collect(), self.dimensions.clone());
        Ok(CompiledWatch {
            with_contributions: self.with_contributions,
            catalog: catalog.clone(),
            groups,
            warnings,
            whole_only,
            gpu,
            outputs,
            dimensions,
            unknown,
        })
    }
}

fn bound_of(metric: &Metric, measure: &Measure, catalog: &Catalog) -> Option<(Flag, &'static str)> {
    let is_read = |bound: &OneSided| measure.inputs.iter().any(|input| bound.counters.contains(&input.name(catalog)));
    OneSided::of(metric, &catalog.arch).find(|bound| is_read(bound)).map(|bound| (bound.flag, bound.reason))
}

/// The outputs for one kind of GPU so far.
struct Outputs<'a> {
    catalog: &'a Catalog,
    gpu: &'a Gpu,
    groups: Groups,
    outputs: Vec<Output>,
}

impl Outputs<'_> {
    fn add(&mut self, label: Label, device: Option<u32>, measure: Result<Measure, Unbound>) -> Result<(), WatchError> {
        if self.outputs.len() == MAX_OUTPUTS {
            return Err(WatchError::TooMany);
        }
        let recipe = measure
            .map_err(unsupported)
            .and_then(|measure| Recipe::new(self.catalog, self.gpu, measure, &mut self.groups))
            .map(Arc::new);
        let is_count = recipe.as_ref().is_ok_and(|recipe| recipe.measure.is_count());
        self.outputs.push(Output { label: Arc::new(Label { is_count, ..label }), device, recipe });
        Ok(())
    }
}

impl CompiledWatch {
    /// Whether one GPU's samples for `other` would serve this watch too. A job or the monitor shares with nobody.
    pub(super) fn gives_same_as(&self, other: &Self) -> bool {
        !self.with_contributions
            && !other.with_contributions
            && Arc::ptr_eq(&self.catalog, &other.catalog)
            && self.dimensions == other.dimensions
            && self.outputs == other.outputs
            && self.groups == other.groups
    }

    /// How many values a sample of this GPU has.
    pub fn value_count_on(&self, gpu: u32) -> usize {
        self.outputs_on(gpu).count()
    }

    /// The name of each value that cannot be sampled, with the reason.
    pub fn unsupported(&self) -> impl Iterator<Item = (&str, &str)> {
        self.outputs
            .iter()
            .filter_map(|output| Some((output.label.name.as_str(), &*output.recipe.as_ref().err()?.detail)))
    }

    pub(super) fn outputs_on(&self, gpu: u32) -> impl Iterator<Item = &Output> {
        self.outputs.iter().filter(move |output| output.device.is_none_or(|device| device == gpu))
    }

    /// The positions of the groups of which some value needs more than totals.
    pub(super) fn groups_with_instances(&self) -> BTreeSet<usize> {
        let recipes = self.outputs.iter().flat_map(|output| &output.recipe);
        let needy = recipes.filter(|recipe| recipe.needs_instances() || !self.dimensions.is_empty());
        needy.flat_map(|recipe| &recipe.groups).copied().collect()
    }

    /// The sums that each group needs: one for each of its registers, and the timed ones that some value reads.
    pub(super) fn columns(&self) -> Vec<BTreeSet<Column>> {
        let plain = |register: &Register| Column { register: *register, is_timed: false };
        let mut columns: Vec<BTreeSet<Column>> =
            self.groups.iter().map(|(registers, _)| registers.iter().map(plain).collect()).collect();
        for recipe in self.outputs.iter().flat_map(|output| &output.recipe) {
            for part in &recipe.reading.parts {
                columns[part.pass].extend(part.inputs.iter().map(|input| recipe.columns[*input]));
            }
        }
        columns
    }

    /// The positions of the groups that the outputs for `gpu` read.
    pub(super) fn groups_on(&self, gpu: u32) -> BTreeSet<usize> {
        self.groups_read_on(gpu).collect()
    }

    /// The same positions, once for each output that reads the group.
    pub(super) fn groups_read_on(&self, gpu: u32) -> impl Iterator<Item = usize> {
        self.outputs_on(gpu).flat_map(|output| &output.recipe).flat_map(|recipe| &recipe.groups).copied()
    }
}
