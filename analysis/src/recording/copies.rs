//! Finds the processes that a folder has more than once: `rocpd convert` and `rocpd merge` write them again under other
//! names, and people keep copies.

use std::collections::HashMap;

use super::process::{Process, ProcessKernel};

/// Of a process that is there several times, a database's is kept, since that says the most; and of those, the one
/// whose path gives its manifest, rank, pass and host.
pub(super) fn remove(processes: &mut Vec<Process>) {
    let mut best_first: Vec<(usize, &Process)> = processes.iter().enumerate().collect();
    best_first.sort_by_key(|(_, one)| {
        (
            !one.is_from_database,
            one.place.results.is_none(),
            one.rank.is_none(),
            !one.place.is_in_pass(),
            one.host.is_empty(),
        )
    });
    let mut kept: HashMap<Option<u64>, Vec<&Process>> = HashMap::new();
    let mut is_kept = vec![false; processes.len()];
    for (position, process) in best_first {
        let namesakes = kept.entry(process.first_dispatch).or_default();
        if !namesakes.iter().any(|original| is_copy(process, original)) {
            namesakes.push(process);
            is_kept[position] = true;
        }
    }
    let mut is_kept = is_kept.into_iter();
    processes.retain(|_| is_kept.next() == Some(true));
}

/// The first dispatches of the two began at the same time.
fn is_copy(copy: &Process, original: &Process) -> bool {
    // A kernel trace does not name its process, and a conversion lacks some of the database's digits.
    let is_other_form = copy.first_dispatch.is_some()
        && (copy.id == original.id || copy.counters.is_empty())
        && original.is_from_database
        && !copy.is_from_database;
    let is_same_file = || {
        (copy.id, copy.replay, &copy.counters) == (original.id, original.replay, &original.counters)
            && (copy.host.is_empty() || copy.host == original.host)
            && (!copy.place.is_in_pass() || copy.place.pass == original.place.pass)
            && copy.kernels.len() == original.kernels.len()
            && copy.kernels.iter().zip(&original.kernels).all(|(one, other)| recorded_the_same(one, other))
    };
    (copy.rank.is_none() || copy.rank == original.rank)
        && (copy.place.results.is_none() || copy.place.names == original.place.names)
        && (is_other_form || is_same_file())
}

fn recorded_the_same(one: &ProcessKernel, other: &ProcessKernel) -> bool {
    fn bits(kernel: &ProcessKernel) -> impl Iterator<Item = u64> {
        kernel.runs.iter().flat_map(|run| run.values.iter().copied().chain(run.nanoseconds())).map(f64::to_bits)
    }
    one.name == other.name && one.gpu == other.gpu && one.stored == other.stored && bits(one).eq(bits(other))
}
