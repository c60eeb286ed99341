//! The table of values, which has a row for each instance of each counter of each dispatch.

use std::collections::HashMap;
use std::sync::{Arc, LazyLock};

use indexmap::IndexMap;

use super::batches::{self, ValueRow};
use super::{Agent, Problem, Tables, VALUES_TABLE};
use crate::recording::builder::{Builder, CounterKey, Dispatch};
use rocpmc_core::catalog::{Catalog, Catalogs};

static BUILT_IN: LazyLock<Catalogs> = LazyLock::new(Catalogs::builtin);

#[derive(Clone, Copy)]
struct Counter {
    key: CounterKey,
    /// For a basic counter, its block's number in this file.
    block: Option<usize>,
    /// How many rows it has for one dispatch, if that is known.
    instances: Option<u32>,
}

/// The sum of one counter's instances, which are rows that follow each other.
struct Sum {
    id: i64,
    counter: Counter,
    value: f64,
    instances: u32,
}

impl Tables<'_> {
    /// Reads the counters that the file describes, sorted by their ids.
    fn counters(&self, agents: &HashMap<i64, Agent>, builder: &mut Builder) -> Result<Vec<(i64, Counter)>, Problem> {
        let query = format!("SELECT id, name, block, is_derived FROM {} ORDER BY id", self.name("rocpd_info_pmc"));
        let catalog_of = |agent: &Agent| BUILT_IN.catalog(&agent.gpu.arch, agent.gpu.topology(), None).ok();
        let catalogs: Vec<Arc<Catalog>> = agents.values().map(catalog_of).collect::<Option<_>>().unwrap_or_default();
        let mut blocks = indexmap::IndexSet::new();
        let mut counters = Vec::new();
        self.each_row(&query, |row| {
            let block = match (row.get::<_, Option<String>>(2)?, row.get::<_, Option<i64>>(3)?) {
                (Some(block), Some(0)) if !block.is_empty() => Some(blocks.insert_full(block).0),
                _ => None,
            };
            let name: String = row.get(1)?;
            // Among unequal GPUs the most is safe, since it never takes one count for several.
            let instances = catalogs.iter().filter_map(|catalog| catalog.get(&name)?.instances()).max();
            counters.push((row.get(0)?, Counter { key: builder.counter(&name)?, block, instances }));
            Ok(())
        })?;
        Ok(counters)
    }

    /// `may_be_replayed` says whether the schema has kernel replay. Otherwise all a counter's rows are its instances.
    pub(super) fn read_values(
        &self,
        agents: &HashMap<i64, Agent>,
        dispatches: &IndexMap<i64, Dispatch>,
        may_be_replayed: bool,
        builder: &mut Builder,
    ) -> Result<(), Problem> {
        let counters = self.counters(agents, builder)?;
        let mut sums: Vec<Sum> = Vec::new();
        let (mut current_event, mut position) = (None, 0);
        let mut flush = |event: Option<i64>, sums: &mut Vec<Sum>| {
            if let Some(dispatch) = event.and_then(|event| dispatches.get(&event)) {
                builder.begin(dispatch)?;
                // Replay needs two groups, so a dispatch with one counter had none.
                if may_be_replayed && sums.len() > 1 {
                    add_replays(sums, builder);
                } else {
                    add_instances(sums, builder);
                }
            }
            sums.clear();
            Ok::<_, Problem>(())
        };
        batches::each_row(self.connection, &self.name(VALUES_TABLE), |ValueRow { event, counter: id, value }| {
            if Some(event) != current_event {
                flush(current_event, &mut sums)?;
                current_event = Some(event);
            }
            if let Some(sum) = sums.last_mut()
                && sum.id == id
            {
                sum.value += value;
                sum.instances = sum.instances.saturating_add(1);
                return Ok(());
            }
            // Counters mostly come in the order of their ids.
            position += 1;
            if counters.get(position).is_none_or(|(next, _)| *next != id) {
                let found = counters.binary_search_by_key(&id, |(id, _)| *id);
                position = found.map_err(|_| Problem::Dangling("counter", id))?;
            }
            sums.push(Sum { id, counter: counters[position].1, value, instances: 1 });
            Ok(())
        })?;
        flush(current_event, &mut sums)
    }
}

fn add_instances(sums: &mut [Sum], builder: &mut Builder) {
    sums.sort_by_key(|sum| sum.id);
    for of_counter in sums.chunk_by(|a, b| a.id == b.id) {
        builder.add(of_counter[0].counter.key, of_counter.iter().map(|sum| sum.value).sum());
    }
}

/// Under kernel replay one group may end with the counter with which the next begins. Its rows then run together, and
/// are a multiple of those of the other counters in its block, or of the instances that it is known to have.
fn add_replays(sums: &[Sum], builder: &mut Builder) {
    for sum in sums {
        let mut replays = 1;
        if sum.instances > 1 && Some(sum.instances) != sum.counter.instances {
            let in_block =
                sums.iter().filter(|other| other.counter.block.is_some_and(|block| Some(block) == sum.counter.block));
            let of_others = in_block.filter(|other| other.id != sum.id).map(|other| other.instances).min();
            let instances = of_others.or(sum.counter.instances).unwrap_or(sum.instances);
            if sum.instances.is_multiple_of(instances) {
                replays = sum.instances / instances;
            }
        }
        for _ in 0..replays {
            builder.add(sum.counter.key, sum.value / f64::from(replays));
        }
    }
}
