//! Finds the processes that a folder has more than once: `rocpd convert` and `rocpd merge` write them again under other
//! names, and people keep copies.

use std::collections::{HashMap, HashSet};

use super::folder::ONLY_PASS;
use super::process::{Found, Process};

/// `files` has the processes of each file. Of one that is there several times, a database's is kept, since that says
/// the most; and of those, the one whose path gives its rank and pass.
pub(super) fn remove(files: &mut [Vec<Process>], is_database: impl Fn(usize) -> bool) {
    let mut all: Vec<(usize, usize, &Process)> = Vec::new();
    for (file, processes) in files.iter().enumerate() {
        all.extend(processes.iter().enumerate().map(|(position, process)| (file, position, process)));
    }
    all.sort_by_key(|(file, _, process)| (!is_database(*file), process.rank.is_none(), process.pass == ONLY_PASS));
    let mut kept: HashMap<_, Vec<(usize, &Process)>> = HashMap::new();
    let mut copies = HashSet::new();
    for (file, position, process) in all {
        let namesakes = kept.entry((process.id, process.lifetime.clone())).or_default();
        // A conversion has neither the database's host nor all its digits.
        let is_original = |(other_file, other): &(usize, &Process)| {
            (is_database(*other_file) && !is_database(file)) || is_copy(process, other)
        };
        if namesakes.iter().any(is_original) {
            copies.insert((file, position));
        } else {
            namesakes.push((file, process));
        }
    }
    for (file, processes) in files.iter_mut().enumerate() {
        let mut positions = 0..;
        processes.retain(|_| positions.next().is_some_and(|position| !copies.contains(&(file, position))));
    }
}

/// The two have the same id and lifetime.
fn is_copy(copy: &Process, original: &Process) -> bool {
    copy.host == original.host
        && copy.replay == original.replay
        && (copy.rank.is_none() || copy.rank == original.rank)
        && (copy.pass == ONLY_PASS || copy.pass == original.pass)
        && copy.counters == original.counters
        && copy.kernels.len() == original.kernels.len()
        && copy.kernels.iter().zip(&original.kernels).all(|(one, other)| counted_the_same(one, other))
}

fn counted_the_same(one: &Found, other: &Found) -> bool {
    fn bits(kernel: &Found) -> impl Iterator<Item = u64> {
        kernel.runs.iter().flat_map(|run| &run.values).map(|value| value.to_bits())
    }
    one.name == other.name && one.gpu == other.gpu && bits(one).eq(bits(other))
}
