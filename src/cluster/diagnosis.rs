//! The rules of findings, applied to a job as if all its busy time were one kernel that fills the GPU.

use indexmap::IndexMap;
use rocpmc_core::catalog::{Fact, Gpu};
use rocpmc_core::measure::{Cause, Flag, Gap, Known, Rules, Ruling, Value, quantile};
use rocpmc_core::metrics::{Bound, Library, OneSided, Rule, Selection};

use super::values::{CLOCK, busy_share, value_of};
use crate::api::v1;

/// Rules scale their thresholds by this, and are strictest for a grid that reaches every compute unit.
const GRID_REACH: &str = "grid_reach";
/// Where some units were not counted, one that has this load, in percent, is the likely bound.
const LIKELY_LOAD: f64 = 50.0;

#[derive(Default)]
pub struct Diagnosis {
    /// The verdict, or else the bound of a unit that is busy.
    pub bound: Option<Bound>,
    /// The reason for the verdict, or why there is none. It is empty if no unit was counted.
    pub sentence: String,
    pub findings: Vec<v1::JobFinding>,
}

/// The median values of some GPUs while they were busy.
struct WhileBusy<'a> {
    hardware: &'a Gpu,
    values: IndexMap<String, Value>,
}

impl Known for WhileBusy<'_> {
    fn metric(&self, position: usize) -> &Value {
        &self.values[position]
    }

    fn fact(&self, fact: &Fact) -> Option<f64> {
        self.hardware.fact(fact)
    }

    fn seconds(&self) -> Option<f64> {
        None
    }
}

fn exact(number: f64) -> Value {
    Value { number: Ok(number), flags: Default::default(), coverage: 1.0, error: None }
}

/// What makes the metric `id` only a bound on `arch`, if anything does.
pub fn one_sided(id: &str, arch: &str, library: &Library) -> Option<&'static OneSided> {
    let selection = Selection { metrics: vec![id.into()], ..Selection::default() };
    let with_parts = library.select_formulas(arch, &selection).ok()?.metrics;
    let is_read = |counter: &&str| {
        with_parts.iter().flat_map(|metric| &metric.fields).any(|field| field.formula.contains(counter))
    };
    OneSided::of(with_parts.first()?, arch).find(|bound| bound.counters.iter().any(is_read))
}

/// A rule's count is that of one dispatch, which a job does not have.
fn while_busy(gpus: &[&v1::ComparedGpu], name: &str) -> Value {
    let (mut numbers, mut errors, mut is_percentage) = (Vec::new(), Vec::new(), false);
    for gpu in gpus {
        let (Some(value), Some(busy)) = (value_of(gpu, name), busy_share(gpu)) else { continue };
        if !value.is_count {
            let time = if value.is_rate && name != CLOCK { busy } else { 1.0 };
            numbers.push(value.value() / time);
            errors.extend(value.error.map(|error| error / time));
            is_percentage = value.unit == "%";
        }
    }
    let Some(number) = quantile(numbers, 0.5) else { return Gap::from(Cause::NotCollected).into() };
    let flags = (is_percentage && number > 100.0).then_some(Flag::OutOfRange).into_iter().collect();
    Value { error: quantile(errors, 0.5), flags, ..exact(number) }
}

/// `gpus` are of the kind that `hardware` describes, and none is idle.
pub fn diagnose(gpus: &[&v1::ComparedGpu], hardware: &Gpu, library: &Library) -> Diagnosis {
    let rules = library.rules(&hardware.arch);
    let mut values = IndexMap::from([(GRID_REACH.to_owned(), exact(100.0))]);
    for name in rules.iter().flat_map(Rule::metrics).filter(|name| library.has_own_on(name, &hardware.arch)) {
        values.entry(name.into()).or_insert_with(|| {
            let mut value = while_busy(gpus, name);
            if let Some(bound) = one_sided(name, &hardware.arch, library) {
                value.flags.insert(bound.flag);
            }
            value
        });
    }
    let rules = Rules::bind(rules, &|name| values.get_index_of(name));
    let judged = rules.judge(&WhileBusy { hardware, values });
    let mut findings = Vec::new();
    for (bound, ruling) in rules.rules.iter().zip(judged.rulings) {
        let Rule { id, title, advice, bound: None, .. } = bound.rule.clone() else { continue };
        if let Ruling::Holds { stake, .. } = ruling {
            findings.push((stake.unwrap_or(0.0), v1::JobFinding { id, title, advice }));
        }
    }
    findings.sort_by(|(one, _), (other, _)| other.total_cmp(one));
    let findings = findings.into_iter().map(|(_, finding)| finding).collect();
    match judged.verdict {
        Ok(verdict) => Diagnosis { bound: Some(verdict.bound), sentence: verdict.reason, findings },
        Err(sentence) => {
            let likely = judged.busiest.filter(|unit| unit.percent - unit.error >= LIKELY_LOAD);
            Diagnosis { bound: likely.and_then(|unit| rules.rules[unit.rule].rule.bound), sentence, findings }
        }
    }
}
