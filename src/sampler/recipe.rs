//! Turns a metric into groups of registers, each of which is to be counted in the same windows.

use indexmap::{IndexMap, IndexSet};
use rocpmc_core::catalog::{Catalog, Gpu, Register};
use rocpmc_core::measure::{Cause, Gap, Leaf, Measure, Reading, Scope};
use rocpmc_core::metrics::{DispatchField, LAUNCH_FIELDS};
use rocpmc_core::plan::verify;
use rocpmc_core::request::{Item, MetricNeed};

/// Registers to count in the same windows, each with the counters that use exactly those registers.
pub type Groups = IndexMap<Vec<Register>, Vec<Item>>;

/// One of the sums that are kept for a group of registers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Column {
    pub register: Register,
    /// The register is a clock counter, and each window's cycles are corrected to be in proportion to time.
    pub is_timed: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Recipe {
    pub measure: Measure,
    /// How the measure is split into parts. A part's `pass` is a position among the groups.
    pub reading: Reading,
    /// The sum that each input reads.
    pub columns: Vec<Column>,
    pub groups: Vec<usize>,
    /// The formula has a meaning for each instance of its block.
    pub has_instance_values: bool,
}

impl Recipe {
    /// Adds the recipe's groups to `groups`. A counter that is known to read wrongly is not sampled at all.
    pub fn new(catalog: &Catalog, gpu: &Gpu, measure: Measure, groups: &mut Groups) -> Result<Self, Gap> {
        let measure = MetricNeed::new(catalog, measure, false).map_err(unsupported)?.measure;
        if let Some(defect) = measure.known_defect(catalog) {
            return Err(unsupported(defect));
        }
        for leaf in measure.leaves() {
            match leaf {
                Leaf::Fact(fact) if gpu.fact(fact).is_none() => return Err(unknown(&format!("${fact}"))),
                Leaf::Dispatch(DispatchField::Launch(field)) => return Err(unknown(LAUNCH_FIELDS[*field])),
                _ => {}
            }
        }
        let mut columns = Vec::new();
        for input in &measure.inputs {
            let register = input.register(catalog).ok_or_else(|| unknown(input.name(catalog)))?;
            columns.push(Column { register, is_timed: input.is_timed });
        }
        let fits = |inputs: &[usize]| verify::has_room_for(catalog, inputs.iter().map(|input| &measure.inputs[*input]));
        let mut reading = measure.split(&fits, &fits);
        if reading.mixes_passes() && !reading.parts.iter().all(|part| fits(&part.inputs)) {
            return Err(unsupported("one of its counters needs more registers than a pass has"));
        }
        for part in &mut reading.parts {
            let items: IndexSet<Item> =
                part.inputs.iter().filter_map(|input| measure.inputs[*input].id()).map(Item::of).collect();
            let mut group: Vec<Register> = part.inputs.iter().map(|input| columns[*input].register).collect();
            group.sort_unstable();
            group.dedup();
            part.pass = groups.insert_full(group, items.into_iter().collect()).0;
        }
        let has_instance_values = measure.block_of_instances().is_some_and(|block| !catalog.mislabels_instances(block));
        Ok(Self { groups: reading.passes(), measure, reading, columns, has_instance_values })
    }

    /// Most formulas need only totals, which spares each subscriber the adding up of every instance.
    pub fn needs_instances(&self) -> bool {
        self.measure.inputs.iter().any(|input| input.scope != Scope::Total)
    }
}

pub fn unsupported(reason: impl ToString) -> Gap {
    Gap::new(Cause::Unsupported, reason)
}

fn unknown(name: &str) -> Gap {
    unsupported(format!("{name} is not known when sampling a whole GPU"))
}
