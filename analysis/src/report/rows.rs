//! Metrics made ready for one recording: bound, one row per channel, and with the recorded names that give each input.

use std::borrow::Cow;
use std::collections::{HashMap, HashSet};
use std::sync::{Arc, OnceLock};

use indexmap::IndexSet;

use super::layout::Layout;
use super::units;
use crate::recording::Recording;
use crate::recording::manifest::pass_folder;
use rocpmc_core::catalog::{Catalog, CounterId, Defect, Event, Gpu};
use rocpmc_core::expr::Mode;
use rocpmc_core::measure::{Basis, Binder, Input, Measure, Reading, Scope, Unbound};
use rocpmc_core::metrics::{self, Metric, OneSided, Per, StandIn, unit_label};
use rocpmc_core::plan::verify;

/// The title of the table that counters are in.
pub(crate) const COUNTERS: &str = "Counters";
/// The sum of the rates of all precisions. A recording that lacks some of them still gives a lower bound.
pub(crate) const FLOP_RATE: &str = "flop_rate";
/// This metric adds up the same terms, each as a share of its peak.
const FLOP_PEAK_SHARE: &str = "flop_peak_share";
/// This metric is the count of the same operations, in two terms.
const FLOP_COUNT: &str = "flop_count";
/// A total is taken as saturated once its instances are this near their ceiling on average, as they never count alike.
const NEARLY_SATURATED: f64 = 0.9;
/// The counters of the GPU's cycles.
const CYCLES: [&str; 2] = ["GRBM_GUI_ACTIVE", "GRBM_COUNT"];

pub(crate) struct Row {
    /// A position among the metrics that the rows were made of.
    pub metric: usize,
    pub id: String,
    pub name: String,
    pub table: String,
    pub unit: String,
    pub counter_unit: String,
    pub is_part: bool,
    /// Fields without a formula are left out.
    pub fields: Vec<Field>,
    pub measure: Result<Measure, Unbound>,
    /// Says for each input of the measure which recorded names give it.
    pub sources: Vec<RecordedNames>,
    /// The passes that it is meant to be read from.
    pub planned: Vec<usize>,
    /// The names of all the recording's passes.
    pub pass_names: Arc<[Arc<str>]>,
    pub known_defect: Option<String>,
    /// Read from a table into which several passes were merged, it mixes them.
    pub mixes_when_merged: bool,
    /// Some input is a number for each instance of a block.
    pub reads_instances: bool,
    /// The inputs that count the GPU's cycles.
    pub cycle_inputs: Vec<usize>,
    /// Terms of a sum that its value only grows with. Without some of them, it is a lower bound.
    pub terms: Vec<Term>,
    /// What makes its value only a bound, each with the inputs that do so.
    pub one_sided: Vec<(&'static OneSided, Vec<usize>)>,
    /// How the first kernel was read, with the runs that held each input. Nearly all kernels are read alike.
    first_reading: OnceLock<(Vec<Vec<usize>>, Reading)>,
    /// The plan for kernels that have [`Rows::usual_layout`].
    pub usual_plan: OnceLock<ReadPlan>,
}

/// A plan says how a row is read from kernels of one layout.
#[derive(Clone)]
pub(crate) struct ReadPlan {
    pub reading: Reading,
    /// The positions of the runs that are read, and the names of their passes.
    pub runs: Vec<usize>,
    pub passes: Vec<Arc<str>>,
    /// The inputs that are taken as zero, which makes the value a lower bound.
    pub omitted: Vec<usize>,
    /// The terms that are left out, as positions in [`Row::terms`].
    pub lacking: Vec<usize>,
}

pub(crate) struct Field {
    /// The position among the measure's formulas.
    pub position: usize,
    pub label: String,
    pub is_total: bool,
}

pub(crate) struct Term {
    pub name: String,
    pub inputs: Vec<usize>,
}

/// For each column that an input needs, the recorded names that give it, as positions in [`Rows::recorded`]. The input's
/// own name comes first. It is empty unless the recording has them all.
pub(crate) type RecordedNames = Vec<Vec<usize>>;

pub(crate) struct Rows {
    pub rows: Vec<Row>,
    pub recorded: IndexSet<Arc<str>>,
    /// For each recorded total of 32-bit registers, the count from which it is taken as saturated.
    pub saturation: HashMap<Arc<str>, f64>,
    /// The layout of the first kernel that was worked out.
    pub usual_layout: OnceLock<Arc<Layout>>,
}

pub(crate) struct Context<'a> {
    pub recording: &'a Recording,
    /// With the formulas that the profiler's SDK had, right or wrong.
    pub as_recorded: &'a Catalog,
    pub catalog: &'a Catalog,
    pub gpu: &'a Gpu,
    pub per: Per,
}

/// What a name gives. A profiler that sums over instances gives the same for `X`, `X_sum` and another name of `X`.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Meaning<'a> {
    Total(Event, Mode),
    Named(&'a str),
}

/// Finds the recorded names of inputs.
struct Index<'a> {
    context: &'a Context<'a>,
    recorded: &'a IndexSet<Arc<str>>,
    by_meaning: HashMap<(Meaning<'a>, Option<u32>), Vec<usize>>,
    /// The names that are in a merged table.
    merged: HashSet<&'a str>,
    pass_names: Arc<[Arc<str>]>,
}

impl Rows {
    pub(crate) fn new(metrics: &[Metric], context: &Context) -> Self {
        let recorded = context.recording.counters(|_| true).into_iter().cloned().collect();
        let index = Index::new(context, &recorded);
        let metrics = &*index.with_stand_ins(metrics);
        let is_recorded = |input: &Input| !index.source(input).is_empty();
        let mut binder = Binder::new(context.catalog, metrics, context.per).with_available(&is_recorded);
        let mut rows = Vec::new();
        for (position, metric) in metrics.iter().enumerate() {
            match binder.metric(position, usize::MAX) {
                Ok(measure) if measure.is_per_channel() => {
                    rows.extend((0..context.gpu.channel_rows()).map(|channel| Row {
                        id: metric.id_of_channel(channel),
                        name: format!("Channel {channel}"),
                        ..index.row(position, metric, Ok(measure.of_channel(channel)))
                    }));
                }
                measure => rows.push(index.row(position, metric, measure)),
            }
        }
        for sum in [FLOP_RATE, FLOP_PEAK_SHARE, FLOP_COUNT] {
            find_terms(&mut rows, sum);
        }
        let saturation = recorded.iter().filter_map(|name| Some((name.clone(), saturation(name, context.catalog)?)));
        let saturation = saturation.collect();
        Self { rows, recorded, saturation, usual_layout: OnceLock::new() }
    }
}

fn saturation(name: &str, catalog: &Catalog) -> Option<f64> {
    let register = catalog.total_of(catalog.id(name)?)?;
    Some(
        NEARLY_SATURATED * catalog.ceiling(register)? as f64 * f64::from(catalog.counters[register.basic].instances()?),
    )
}

/// Gives the terms of the sum `id` to the rows that rest on it.
fn find_terms(rows: &mut [Row], id: &str) {
    let Some(sum) = rows.iter().find(|row| row.id == id) else { return };
    let mut terms: Vec<(String, Vec<Input>)> = Vec::new();
    for term in sum.measure.iter().flat_map(|measure| &measure.refers_to) {
        if let Some(Row { name, measure: Ok(measure), .. }) = rows.iter().find(|row| row.metric == *term) {
            terms.push((name.clone(), measure.inputs.clone()));
        }
    }
    let mut unvisited = vec![sum.metric];
    while let Some(referred_to) = unvisited.pop() {
        for row in rows.iter_mut().filter(|row| row.terms.is_empty()) {
            let Ok(measure) = &row.measure else { continue };
            if row.metric != referred_to && !measure.refers_to.contains(&referred_to) {
                continue;
            }
            let term = |(name, inputs): &(String, Vec<Input>)| {
                Some(Term { name: name.clone(), inputs: positions(inputs, measure)? })
            };
            row.terms = terms.iter().map(term).collect::<Option<_>>().unwrap_or_default();
            if !row.terms.is_empty() {
                unvisited.push(row.metric);
            }
        }
    }
}

/// Returns the positions of `inputs` among the measure's, if its value grows with each.
fn positions(inputs: &[Input], measure: &Measure) -> Option<Vec<usize>> {
    let position = |input| measure.inputs.iter().position(|own| own == input).filter(|at| measure.grows_with(*at));
    inputs.iter().map(position).collect()
}

impl Row {
    /// How to read `measure`, which is its own, from the runs that hold each input.
    pub(crate) fn reading(&self, measure: &Measure, holders: &[Vec<usize>], context: &Context) -> Reading {
        let choose = || measure.choose(holders, &|inputs| context.fits(measure, inputs));
        let (first_holders, first) = self.first_reading.get_or_init(|| (holders.to_vec(), choose()));
        if first_holders == holders { first.clone() } else { choose() }
    }

    /// Whether the recording has all that it reads, or enough for a lower bound.
    pub(crate) fn is_recorded(&self) -> bool {
        let has = |input: usize| !self.sources[input].is_empty();
        let lacking = self.lacking_terms(has);
        let is_omitted = |input| lacking.iter().any(|term| self.terms[*term].inputs.contains(&input));
        self.measure.is_ok() && (0..self.sources.len()).all(|input| has(input) || is_omitted(input))
    }

    /// Returns the positions of the terms whose inputs are missing, or none if that is all of them.
    pub(crate) fn lacking_terms(&self, has: impl Fn(usize) -> bool) -> Vec<usize> {
        let is_lacking = |term: &usize| !self.terms[*term].inputs.iter().all(|input| has(*input));
        let lacking: Vec<usize> = (0..self.terms.len()).filter(is_lacking).collect();
        if lacking.len() == self.terms.len() { Vec::new() } else { lacking }
    }
}

impl<'a> Index<'a> {
    fn new(context: &'a Context<'a>, recorded: &'a IndexSet<Arc<str>>) -> Self {
        let recording = context.recording;
        let merged = recording.counters(|pass| recording.passes[pass].merged_from.is_some());
        let merged = merged.into_iter().map(|name| &**name).collect();
        let pass_names = recording.passes.iter().map(|pass| pass.name.as_str().into()).collect();
        let mut index = Self { context, recorded, by_meaning: HashMap::new(), merged, pass_names };
        for (position, name) in recorded.iter().enumerate() {
            let (counter, channel) = split_channel(name);
            let meaning = index.meaning(counter);
            index.by_meaning.entry((meaning, channel)).or_default().push(position);
        }
        index
    }

    /// Returns `metrics`, with a stand-in for each that the recording cannot give otherwise.
    fn with_stand_ins<'m>(&self, metrics: &'m [Metric]) -> Cow<'m, [Metric]> {
        let mut metrics = Cow::Borrowed(metrics);
        let mut settled = HashSet::new();
        let Context { catalog, per, .. } = *self.context;
        let is_recorded = |input: &Input| !self.source(input).is_empty();
        for stand_in in StandIn::on(&self.context.gpu.arch) {
            let Some(position) = metrics.iter().position(|metric| metric.id == stand_in.metric) else { continue };
            if settled.contains(&position) {
                continue;
            }
            // A term counts only if its counters were recorded as such, and not if they can be worked out.
            let is_usable = |term: &&str| {
                let term = [Metric { fields: vec![metrics::Field::new("", *term)], ..Metric::default() }];
                let bound = Binder::new(catalog, &term, per).metric(0, 1);
                bound.is_ok_and(|term| term.inputs.iter().all(is_recorded) && self.defect_of(&term).is_none())
            };
            let terms: Vec<&str> = stand_in.terms.iter().copied().filter(is_usable).collect();
            let own = || Binder::new(catalog, &metrics, per).with_available(&is_recorded).metric(position, 1);
            let is_needed = || own().is_ok_and(|own| !own.inputs.iter().all(is_recorded));
            if !terms.is_empty() && (stand_in.is_better || is_needed()) {
                metrics.to_mut()[position].fields[0].formula = terms.join(" + ");
                settled.insert(position);
            }
        }
        metrics
    }

    fn meaning<'n>(&self, counter: &'n str) -> Meaning<'n>
    where
        'a: 'n,
    {
        let Context { recording, catalog, .. } = self.context;
        let twin = recording.manifest.as_ref().and_then(|manifest| manifest.read_from.get(counter));
        let counter = twin.map_or(counter, String::as_str);
        let total = catalog.id(counter).and_then(|id| catalog.total_of(id));
        total.map_or(Meaning::Named(counter), |register| Meaning::Total(register.event, register.mode))
    }

    fn source(&self, input: &Input) -> RecordedNames {
        let catalog = self.context.catalog;
        let channels: Vec<Option<u32>> = match (input.scope, input.id().map(|id| &catalog.counters[id])) {
            (Scope::Total, _) => vec![None],
            (Scope::Channel(channel), _) => vec![Some(channel)],
            (Scope::Instances, Some(counter)) if counter.has_a_channel_per_instance() => match counter.channels() {
                1 => vec![None],
                channels => (0..channels).map(Some).collect(),
            },
            (Scope::Instances | Scope::EachChannel, _) => Vec::new(),
        };
        let name = input.name(catalog);
        let meaning = self.meaning(name);
        let names_of = |channel| {
            let mut names = self.by_meaning.get(&(meaning, channel))?.clone();
            names.sort_by_key(|position| split_channel(&self.recorded[*position]).0 != name);
            Some(names)
        };
        channels.into_iter().map(names_of).collect::<Option<_>>().unwrap_or_default()
    }

    fn row(&self, position: usize, metric: &Metric, measure: Result<Measure, Unbound>) -> Row {
        let recording = self.context.recording;
        let mut stored = recording.manifest.iter().flat_map(|manifest| &manifest.metrics);
        let stored = stored.find(|stored| stored.id() == metric.id);
        let planned = stored.iter().flat_map(|stored| &stored.passes).map(|number| pass_folder(*number as usize));
        let pass_named = |name: String| recording.passes.iter().position(|pass| pass.name == name);
        let inputs = || measure.iter().flat_map(|measure| &measure.inputs);
        let sources: Vec<RecordedNames> = inputs().map(|input| self.source(input)).collect();
        let stored_defect = stored.map(|stored| stored.known_defect.clone()).filter(|defect| !defect.is_empty());
        let has_formula = |field: &usize| measure.as_ref().map_or(true, |measure| measure.has_field(*field));
        let fields = (0..metric.fields.len()).filter(has_formula);
        let field = |position: usize| Field {
            position,
            label: metric.fields[position].label.clone(),
            is_total: measure.as_ref().is_ok_and(|measure| measure.is_total(position)),
        };
        Row {
            metric: position,
            id: metric.id.clone(),
            name: metric.name.clone(),
            table: metric.table.clone(),
            unit: unit_label(&metric.unit, self.context.per),
            counter_unit: self.counter_unit(metric),
            is_part: metric.is_part,
            fields: fields.map(field).collect(),
            planned: planned.chain(metric.level.clone()).filter_map(pass_named).collect(),
            known_defect: stored_defect.or_else(|| self.defect_of(measure.as_ref().ok()?)),
            mixes_when_merged: measure.as_ref().is_ok_and(|measure| self.mixes_when_merged(measure, &sources)),
            cycle_inputs: (0..)
                .zip(inputs())
                .filter(|(_, input)| self.counts_cycles(input))
                .map(|(at, _)| at)
                .collect(),
            reads_instances: inputs().any(|input| input.scope == Scope::Instances),
            pass_names: self.pass_names.clone(),
            terms: Vec::new(),
            one_sided: measure.iter().flat_map(|measure| self.one_sided(metric, measure)).collect(),
            first_reading: OnceLock::new(),
            usual_plan: OnceLock::new(),
            sources,
            measure,
        }
    }

    fn counter_unit(&self, metric: &Metric) -> String {
        if metric.table != COUNTERS || metric.id != metric.name {
            return String::new();
        }
        let ((counter, _), adds_up) = (split_channel(&metric.id), !metric.unit.is_empty());
        unit_label(&units::of_counter(counter, adds_up, self.context.catalog), self.context.per)
    }

    fn counts_cycles(&self, input: &Input) -> bool {
        let meaning = self.meaning(input.name(self.context.catalog));
        input.scope == Scope::Total && CYCLES.iter().any(|cycles| self.meaning(cycles) == meaning)
    }

    fn one_sided(&self, metric: &Metric, measure: &Measure) -> Vec<(&'static OneSided, Vec<usize>)> {
        let with_inputs = |entry: &'static OneSided| {
            let is_among = |input: &usize| {
                let name = measure.inputs[*input].name(self.context.catalog);
                entry.counters.contains(&name.trim_end_matches("_sum"))
            };
            (entry, (0..measure.inputs.len()).filter(is_among).collect::<Vec<_>>())
        };
        OneSided::of(metric, &self.context.gpu.arch).map(with_inputs).filter(|(_, inputs)| !inputs.is_empty()).collect()
    }

    fn defect_of(&self, measure: &Measure) -> Option<String> {
        measure.inputs.iter().find_map(|input| self.defect(input.id()?, measure))
    }

    fn defect(&self, counter: CounterId, measure: &Measure) -> Option<String> {
        let Context { catalog, .. } = self.context;
        // The profiler had a definition of what it recorded, if only one that came with it and not with ROCm.
        let is_recorded = self.recorded.contains(catalog.counters[counter].name());
        let unusable = match &catalog.counters[counter].uses {
            Err(Defect::Undefined(_) | Defect::Later(..)) if is_recorded => None,
            uses => uses.as_ref().err().map(ToString::to_string),
        };
        let known = self.context.as_recorded.counters[counter].known_defect;
        known.filter(|defect| !measure.cancels(defect)).map(ToString::to_string).or(unusable)
    }

    /// A merged table has one column for each counter and one duration, so it cannot restate a part.
    fn mixes_when_merged(&self, measure: &Measure, sources: &[RecordedNames]) -> bool {
        let Some(passes) = self.context.recording.passes.iter().find_map(|pass| pass.merged_from.as_ref()) else {
            return false;
        };
        let name_in_table = |source: &RecordedNames| {
            let mut names = source.first()?.iter().map(|position| &*self.recorded[*position]);
            names.find(|name| self.merged.contains(name))
        };
        let names: Vec<Option<&str>> = sources.iter().map(name_in_table).collect();
        let holders_of = |name: &str| {
            let known: Vec<usize> = (0..passes.len()).filter(|pass| passes[*pass].contains(name)).collect();
            // One whose pass is not known counts as having had a pass of its own.
            if known.is_empty() { vec![passes.len() + self.recorded.get_index_of(name).unwrap_or(0)] } else { known }
        };
        let holders: Vec<Vec<usize>> = names.iter().map(|name| name.map(holders_of).unwrap_or_default()).collect();
        let reading = measure.choose(&holders, &|inputs| self.context.fits(measure, inputs));
        let is_restated = reading.parts.iter().any(|part| matches!(part.basis, Basis::Counter { .. }));
        reading.passes().len() > 1
            && (reading.mixes_passes() || reading.rests_on_durations || is_restated || passes.is_empty())
    }
}

impl Context<'_> {
    pub(crate) fn fits(&self, measure: &Measure, inputs: &[usize]) -> bool {
        verify::has_room_for(self.catalog, inputs.iter().map(|input| &measure.inputs[*input]))
    }
}

/// `TCC_HIT[3]` as `TCC_HIT` and 3.
fn split_channel(name: &str) -> (&str, Option<u32>) {
    let parts = name.strip_suffix(']').and_then(|name| name.split_once('['));
    parts.and_then(|(counter, channel)| Some((counter, Some(channel.parse().ok()?)))).unwrap_or((name, None))
}
