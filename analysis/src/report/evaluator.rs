//! One kernel's runs, indexed so that any metric finds the columns that it reads.

use std::borrow::Cow;
use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::sync::{Arc, OnceLock};

use super::cycles;
use super::layout::Layout;
use super::passes::Work;
use super::rows::{Context, ReadPlan, RecordedNames, Row, Rows};
use super::turns::{ENOUGH_TO_COMPARE, Scaling, Turns};
use super::zeros::{MissingWaves, Zero, Zeros};
use crate::recording::{Kernel, Run};
use rocpmc_core::catalog::{Fact, Gpu};
use rocpmc_core::measure::{Gap, Measure, common_passes};

/// The dispatches that metrics are worked out for, with what is known about them.
#[derive(Clone, Copy)]
pub(crate) struct Subject<'a> {
    pub kernel: &'a Kernel,
    pub turns: &'a Turns,
    pub gpu: &'a Gpu,
    /// The recorded names that did not count.
    pub silent: Option<&'a Zeros<'a>>,
    pub may_pair_passes: bool,
}

/// Works out any metric for one subject.
pub(crate) struct Evaluator<'a> {
    pub context: &'a Context<'a>,
    pub subject: Subject<'a>,
    /// The runs with the most dispatches come first, and so are preferred.
    pub runs: Vec<&'a Run>,
    /// By run: the first whose dispatches pair up with its own.
    pub first_alike: Vec<usize>,
    /// By run: how much work it saw.
    pub works: Vec<Work>,
    /// By run: the ways in which it can stand for all the dispatches of its pass. None if it saw them all.
    pub scalings: Vec<Vec<Scaling<'a>>>,
    layout: Arc<Layout>,
    has_usual_layout: bool,
    /// The columns of all runs, one run after another.
    columns: Vec<Column<'a>>,
    pub dispatches: usize,
}

/// Holds what one run recorded under one name.
#[derive(Clone)]
pub(crate) struct Column<'a> {
    run: usize,
    pub values: &'a [f64],
    /// NaN unless every dispatch has its value.
    pub total: f64,
    pub is_silent: bool,
    pub is_suspect: bool,
    pub is_saturated: bool,
    /// For each of its run's scalings, how badly that fits. Only the columns that some metric reads need this.
    misfits: OnceLock<Vec<f64>>,
}

impl<'a> Evaluator<'a> {
    pub(crate) fn new(rows: &Rows, context: &'a Context<'a>, subject: Subject<'a>) -> Self {
        let mut runs: Vec<&Run> = subject.kernel.runs.iter().chain(&subject.turns.wholes).collect();
        runs.sort_by_key(|run| Reverse(run.len()));
        let first_alike =
            runs.iter().map(|run| runs.iter().position(|other| other.matches(run)).unwrap_or(0)).collect();
        let works = runs.iter().map(|run| Work::of(subject.turns.whole_of(run))).collect();
        let scalings: Vec<Vec<Scaling>> = runs.iter().map(|run| subject.turns.scalings(run)).collect();
        let new_layout = || Arc::new(Layout::new(&runs, &rows.recorded));
        let usual = rows.usual_layout.get_or_init(new_layout);
        let has_usual_layout = usual.describes(&runs);
        let layout = if has_usual_layout { usual.clone() } else { new_layout() };
        let mut columns = Vec::with_capacity(runs.iter().map(|run| run.counters.len()).sum());
        for (position, run) in runs.iter().enumerate() {
            let missing_waves = MissingWaves::of(run, subject.gpu);
            for (name, values) in run.columns() {
                let zero = subject.silent.and_then(|zeros| zeros.get(name)).copied();
                let is_silent = zero == Some(Zero::False) || missing_waves.spoils(name, values);
                columns.push(Column {
                    run: position,
                    values,
                    total: run.total(values.iter().copied()),
                    is_silent,
                    is_suspect: zero == Some(Zero::Suspect),
                    is_saturated: rows
                        .saturation
                        .get(name)
                        .is_some_and(|limit| values.iter().any(|count| count >= limit)),
                    misfits: OnceLock::new(),
                });
            }
        }
        Self {
            context,
            subject,
            runs,
            first_alike,
            works,
            scalings,
            layout,
            has_usual_layout,
            columns,
            dispatches: subject.kernel.dispatches(),
        }
    }

    /// Says how `row`, whose measure is given, is read from these runs.
    pub(crate) fn plan<'r>(&self, row: &'r Row, measure: &Measure) -> Cow<'r, ReadPlan> {
        let new_plan = || {
            let holders = self.holders(row);
            let reading = row.reading(measure, &holders, self.context);
            let runs = if holders.iter().all(Vec::is_empty) { Vec::new() } else { reading.passes() };
            let passes = BTreeSet::from_iter(runs.iter().map(|run| self.runs[*run].pass));
            let passes = passes.into_iter().map(|pass| row.pass_names[pass].clone()).collect();
            let lacking = row.lacking_terms(|input| !holders[input].is_empty());
            let inputs = lacking.iter().flat_map(|term| &row.terms[*term].inputs).copied();
            let omitted = inputs.filter(|input| holders[*input].is_empty()).collect();
            ReadPlan { reading, runs, passes, omitted, lacking }
        };
        if self.has_usual_layout { Cow::Borrowed(row.usual_plan.get_or_init(new_plan)) } else { Cow::Owned(new_plan()) }
    }

    /// For each input of `row`, the runs that give it. If a run that was planned for it is as good as any, only that.
    fn holders(&self, row: &Row) -> Vec<Vec<usize>> {
        let has_all = |source: &RecordedNames, run| {
            !source.is_empty() && source.iter().all(|names| self.column(names, run).is_some())
        };
        let holders_of = |source| (0..self.runs.len()).filter(|run| has_all(source, *run)).collect();
        let mut holders: Vec<Vec<usize>> = row.sources.iter().map(holders_of).collect();
        if !row.planned.is_empty() {
            let lists: Vec<&[usize]> = holders.iter().map(Vec::as_slice).filter(|runs| !runs.is_empty()).collect();
            let merit = |run: &usize| (Reverse(self.runs[*run].len()), !row.planned.contains(&self.runs[*run].pass));
            if let Some(best) = common_passes(&lists).min_by_key(merit) {
                for runs in &mut holders {
                    runs.retain(|run| *run == best);
                }
            }
        }
        holders
    }

    /// Chooses one scaling for all the counters that `row` reads of a run, so that their ratios stay as counted.
    pub(crate) fn best_scaling(&self, row: &Row, run: usize) -> Option<&Scaling<'a>> {
        let columns = || row.sources.iter().flatten().filter_map(|names| self.column(names, run));
        let scalings = &self.scalings[run];
        let of_column = |column: &Column, scaling: usize| {
            column.misfits.get_or_init(|| scalings.iter().map(|scaling| scaling.misfit(column.values)).collect())
                [scaling]
        };
        let misfit = |scaling: &usize| columns().map(|column| of_column(column, *scaling)).sum::<f64>();
        let plausible = (0..scalings.len()).filter(|scaling| misfit(scaling).is_finite());
        let choices = if self.runs[run].len() < ENOUGH_TO_COMPARE { 1 } else { scalings.len() };
        Some(&scalings[plausible.take(choices).min_by(|a, b| misfit(a).total_cmp(&misfit(b)))?])
    }

    /// Returns the scaling by time, if `run` has too few dispatches to show whether it fits better than `chosen`.
    pub(crate) fn rival_scaling(&self, run: usize, chosen: &Scaling) -> Option<&Scaling<'a>> {
        if !chosen.is_by_launch || self.runs[run].len() >= ENOUGH_TO_COMPARE {
            return None;
        }
        self.scalings[run].iter().find(|scaling| !scaling.is_by_launch)
    }

    /// Says whether `row` reads a counter from one of `runs` whose zeros may be false.
    pub(crate) fn reads_suspect_zeros(&self, row: &Row, runs: &[usize]) -> bool {
        let is_suspect =
            |names: &Vec<usize>| runs.iter().filter_map(|run| self.column(names, *run)).any(|column| column.is_suspect);
        self.subject.silent.is_some() && row.sources.iter().flatten().any(is_suspect)
    }

    pub(crate) fn column(&self, names: &[usize], run: usize) -> Option<&Column<'a>> {
        self.layout.column(names, run).map(|position| &self.columns[position])
    }

    pub(crate) fn fact(&self, fact: &Fact) -> Option<f64> {
        // The number of channels may be known only from the catalog, and is the same for GPUs of one kind.
        if *fact == Fact::L2Channels { self.context.gpu.fact(fact) } else { self.subject.gpu.fact(fact) }
    }

    pub(crate) fn possible_cycles(&self, column: &Column) -> Result<f64, Gap> {
        cycles::possible(column.values, self.runs[column.run], self.subject.gpu)
    }
}
