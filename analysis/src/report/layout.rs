//! Which counters each of a kernel's runs has. Nearly all kernels of a recording have the same layout, so whatever
//! follows from a layout is worked out once.

use std::sync::Arc;

use indexmap::IndexSet;

use crate::recording::Run;

/// A layout says where each recorded name is among the columns of a kernel's runs.
pub(crate) struct Layout {
    runs: Vec<RunLayout>,
    /// For each recorded name, the runs that have it, each with a position among the columns of all runs.
    places: Vec<Vec<(usize, usize)>>,
}

struct RunLayout {
    pass: usize,
    /// The position of the first run that has as many dispatches.
    length_rank: usize,
    counters: Arc<IndexSet<Arc<str>>>,
}

impl Layout {
    /// `runs` are sorted by their number of dispatches, and `recorded` has all their names.
    pub(crate) fn new(runs: &[&Run], recorded: &IndexSet<Arc<str>>) -> Self {
        let mut places = vec![Vec::new(); recorded.len()];
        let names =
            runs.iter().enumerate().flat_map(|(position, run)| run.counters.iter().map(move |name| (position, name)));
        for (column, (run, name)) in names.enumerate() {
            places[recorded.get_index_of(name).expect("all names are listed")].push((run, column));
        }
        let of_run = |run: &&Run| RunLayout {
            pass: run.pass,
            length_rank: length_rank(run, runs),
            counters: run.counters.clone(),
        };
        Self { runs: runs.iter().map(of_run).collect(), places }
    }

    /// Says whether `runs` have this layout.
    pub(crate) fn describes(&self, runs: &[&Run]) -> bool {
        let is_alike = |(own, run): (&RunLayout, &&Run)| {
            let has_same_counters = Arc::ptr_eq(&own.counters, &run.counters) || own.counters.iter().eq(&*run.counters);
            own.pass == run.pass && own.length_rank == length_rank(run, runs) && has_same_counters
        };
        self.runs.len() == runs.len() && self.runs.iter().zip(runs).all(is_alike)
    }

    /// Returns the position of the column that `run` has for the first of `names` that it has.
    pub(crate) fn column(&self, names: &[usize], run: usize) -> Option<usize> {
        names.iter().find_map(|name| self.places[*name].iter().find(|(own, _)| *own == run)).map(|(_, column)| *column)
    }
}

fn length_rank(run: &Run, runs: &[&Run]) -> usize {
    runs.partition_point(|other| other.len() > run.len())
}
