//! The runs of both sides, and a kernel's numbers in each. Every run is held against the first run of the base.

use rayon::prelude::*;
use rocpmc_core::catalog::Catalogs;
use rocpmc_core::measure::quantile;
use rocpmc_core::metrics::Library;

use super::launches::{self, Launches};
use super::noise::OverRuns;
use super::pairing::{self, Pair};
use super::{Change, Error, Pairing, Side};
use crate::recording::Recording;
use crate::report::{Query, Report, Reporter};

/// One run of one side.
pub(super) struct ComparedRun<'a> {
    pub reporter: Reporter<'a>,
    /// For each entry of its side's first run, the position of the same kernel here.
    positions: Vec<Option<usize>>,
    /// For each entry, the dispatches of its slowest rank.
    slowest: Vec<Vec<Launches>>,
}

/// Refers to one entry of one run.
#[derive(Clone, Copy)]
pub(super) struct RunEntry<'a> {
    pub reporter: &'a Reporter<'a>,
    pub position: usize,
    pub slowest_rank: &'a [Launches],
}

/// Opens the runs of one side, and gives the report of each.
pub(super) fn open<'a>(
    side: Side,
    recordings: &'a [Recording],
    query: &Query,
    library: &Library,
    catalogs: &Catalogs,
) -> Result<(Vec<ComparedRun<'a>>, Vec<Report>), Error> {
    let open_one = |recording: &'a Recording| {
        if let runs @ [_, _, ..] = recording.run_names() {
            return Err(Error::SeparateRuns { side, runs: runs.into() });
        }
        Reporter::new(recording, query, library, catalogs).map_err(|error| Error::Report(side, error))
    };
    let opened: Vec<_> = recordings.par_iter().map(open_one).collect::<Result<_, _>>()?;
    let (mut runs, mut reports) = (Vec::<ComparedRun>::new(), Vec::new());
    for (reporter, report) in opened {
        let positions = match runs.first() {
            Some(first) => positions_by_name(&first.reporter, &reporter)?,
            None => (0..reporter.entries.len()).map(Some).collect(),
        };
        let slowest = reporter.entries.par_iter().map(|entry| launches::of_slowest_rank(&entry.kernels())).collect();
        runs.push(ComparedRun { reporter, positions, slowest });
        reports.push(report);
    }
    Ok((runs, reports))
}

/// Repeats are of one program, so only a name makes two of their kernels one.
fn positions_by_name(first: &Reporter, repeat: &Reporter) -> Result<Vec<Option<usize>>, Error> {
    let mut positions = vec![None; first.entries.len()];
    for pair in pairing::pair(&pairing::candidates(first), &pairing::candidates(repeat), &[])? {
        if let Pair { base: Some(in_first), new, pairing: Pairing::Name } = pair {
            positions[in_first] = new;
        }
    }
    Ok(positions)
}

/// Returns the time of all dispatches in the median run, which one slow run does not move.
pub(super) fn recorded_seconds(runs: &[ComparedRun]) -> Option<f64> {
    let seconds =
        |run: &ComparedRun| run.reporter.entries.iter().filter_map(|entry| entry.seconds).reduce(|a, b| a + b);
    quantile(runs.iter().filter_map(seconds), 0.5)
}

/// Holds a pair's entry in each run of the base and of the new side, where the run has one.
pub(super) struct PairInRuns<'a>(pub [Vec<Option<RunEntry<'a>>>; 2]);

impl<'a> PairInRuns<'a> {
    pub(super) fn new(sides: &'a [Vec<ComparedRun<'a>>; 2], pair: Pair) -> Self {
        let entry = |run: &'a ComparedRun<'a>, in_first: Option<usize>| {
            let position = run.positions[in_first?]?;
            Some(RunEntry { reporter: &run.reporter, position, slowest_rank: &run.slowest[position] })
        };
        let [base, new] = sides;
        Self(
            [(base, pair.base), (new, pair.new)]
                .map(|(runs, in_first)| runs.iter().map(|run| entry(run, in_first)).collect()),
        )
    }

    /// Returns the entries of the first runs.
    pub(super) fn first(&self) -> [Option<RunEntry<'a>>; 2] {
        self.0.each_ref().map(|runs| runs[0])
    }

    /// Works a number out for every run, as `change` gives it against the base's first run.
    pub(super) fn measure(&self, change: impl Fn(RunEntry<'a>, RunEntry<'a>) -> Change) -> OverRuns {
        let [Some(base), Some(new)] = self.first() else { return OverRuns::default() };
        let first = change(base, new);
        let number = |entry: &Option<RunEntry<'a>>| {
            let (own, usual_base) = (change(base, (*entry)?), first.base?);
            // A run that lacks some shapes is compared over the others, which have another mean.
            if own.base? == usual_base { own.new } else { Some(own.new? * usual_base / own.base?) }
        };
        let side = |in_first: Option<f64>, runs: &[Option<RunEntry<'a>>]| {
            let numbers = [in_first].into_iter().chain(runs[1..].iter().map(number));
            numbers.map(|number| number.filter(|number| number.is_finite()).unwrap_or(f64::NAN)).collect()
        };
        OverRuns { first, sides: [side(first.base, &self.0[0]), side(first.new, &self.0[1])] }
    }
}
