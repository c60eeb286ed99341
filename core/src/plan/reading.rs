//! Which passes each metric is read from: in a plan, or in passes that somebody else wrote.

use std::hash::Hash;

use super::{Pass, Plan, Rules, verify};
use crate::catalog::{Catalog, CounterId, Event};
use crate::expr::Mode;
use crate::hash::HashMap;
use crate::measure::{Reading, common_passes};
use crate::request::{Demand, Item, MetricNeed, Unplannable};

/// Two items are interchangeable if `gives` says the same of both.
pub(super) fn of_each<Given: Eq + Hash>(
    needs: Vec<Result<&MetricNeed, Unplannable>>,
    passes: &[Pass],
    gives: impl Fn(Item) -> Given,
    fits: &dyn Fn(&[Item]) -> bool,
) -> Vec<Result<Reading, Unplannable>> {
    if needs.is_empty() {
        return Vec::new();
    }
    let mut holders: HashMap<Given, Vec<usize>> = HashMap::default();
    for (position, pass) in passes.iter().enumerate().filter(|(_, pass)| pass.job == 0) {
        for item in &pass.items {
            holders.entry(gives(*item)).or_default().push(position);
        }
    }
    let holders_of = |items: &Vec<Item>| {
        let lists: Option<Vec<&[usize]>> = items.iter().map(|item| Some(&holders.get(&gives(*item))?[..])).collect();
        let passes: Vec<usize> = common_passes(&lists.unwrap_or_default()).collect();
        if passes.is_empty() { Err(Unplannable::NotInPasses) } else { Ok(passes) }
    };
    let read = |need: &MetricNeed| {
        let holders: Vec<Vec<usize>> = need.items.iter().map(holders_of).collect::<Result<_, _>>()?;
        Ok(need.measure.choose(&holders, &|inputs| fits(&need.items_of(inputs))))
    };
    needs.into_iter().map(|need| need.and_then(read)).collect()
}

/// What an item gives. A tool that sums over instances gives the same for `X`, `X_sum` and another name of `X`.
#[derive(PartialEq, Eq, Hash)]
enum Quantity {
    Total(Event, Mode, Option<u32>),
    Counter(CounterId),
}

/// Returns the rows of `demand` as they stand, with the passes that each of its metrics would be read from.
pub fn as_written(catalog: &Catalog, demand: &Demand, rules: &Rules) -> Plan {
    let mut passes: Vec<Pass> = demand.groups.iter().map(|group| Pass { items: group.items.clone(), job: 0 }).collect();
    let gives = |item: Item| match catalog.total_of(item.counter) {
        Some(register) => Quantity::Total(register.event, register.mode, item.channel),
        None => Quantity::Counter(item.counter),
    };
    let needs = demand.metrics.iter().map(|need| need.as_ref().map_err(Clone::clone)).collect();
    let metrics = of_each(needs, &passes, gives, &|items| verify::faults(catalog, rules, items).is_empty());
    // A row that is filtered still gives metrics, for the kernels that it takes.
    for (pass, group) in passes.iter_mut().zip(&demand.groups) {
        pass.job = group.job;
    }
    Plan { groups: (0..passes.len()).map(|pass| vec![pass]).collect(), passes, metrics, ..Plan::default() }
}
