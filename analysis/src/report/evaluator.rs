//! One kernel's runs, indexed so that any metric finds the columns that it reads.

use std::cmp::Reverse;
use std::collections::HashSet;
use std::sync::Arc;

use super::cycles;
use super::passes::Work;
use super::rows::{Context, Row, Rows, Source};
use super::turns::{Scaling, Turns};
use crate::recording::{Kernel, Run};
use rocpmc_core::catalog::{Fact, Gpu};
use rocpmc_core::measure::{Gap, common_passes};

/// The dispatches that metrics are worked out for, with what is known about them.
#[derive(Clone, Copy)]
pub(crate) struct Subject<'a> {
    pub kernel: &'a Kernel,
    pub turns: &'a Turns,
    pub gpu: &'a Gpu,
    /// The recorded names that did not count.
    pub silent: Option<&'a HashSet<&'a Arc<str>>>,
    pub may_pair_passes: bool,
}

/// Works out any metric for one subject.
pub(crate) struct Evaluator<'a> {
    pub context: &'a Context<'a>,
    pub subject: Subject<'a>,
    /// Those with the most dispatches come first, and so are preferred.
    pub runs: Vec<&'a Run>,
    /// By run: the first whose dispatches pair up with its own.
    pub first_alike: Vec<usize>,
    /// By run: how much work it saw.
    pub works: Vec<Work>,
    /// By run: the ways in which it can stand for all the dispatches of its pass. None if it saw them all.
    pub scalings: Vec<Vec<Scaling<'a>>>,
    /// By recorded name: its column in each run that has it, in order.
    columns: Vec<Vec<Column<'a>>>,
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
    /// For each of its run's scalings, how badly that fits.
    misfits: Vec<f64>,
}

impl<'a> Evaluator<'a> {
    pub(crate) fn new(rows: &Rows, context: &'a Context<'a>, subject: Subject<'a>) -> Self {
        let mut runs: Vec<&Run> = subject.kernel.runs.iter().chain(&subject.turns.wholes).collect();
        runs.sort_by_key(|run| Reverse(run.len()));
        let first_alike =
            runs.iter().map(|run| runs.iter().position(|other| other.matches(run)).unwrap_or(0)).collect();
        let works = runs.iter().map(|run| Work::of(subject.turns.whole_of(run))).collect();
        let scalings: Vec<Vec<Scaling>> = runs.iter().map(|run| subject.turns.scalings(run)).collect();
        let mut columns = vec![Vec::new(); rows.recorded.len()];
        for (position, run) in runs.iter().enumerate() {
            for (name, values) in run.columns() {
                let is_silent = subject.silent.is_some_and(|silent| silent.contains(name));
                let misfits = scalings[position].iter().map(|scaling| scaling.misfit(values)).collect();
                let column =
                    Column { run: position, values, total: run.total(values.iter().copied()), is_silent, misfits };
                columns[rows.recorded.get_index_of(name).expect("all names are listed")].push(column);
            }
        }
        Self { context, subject, runs, first_alike, works, scalings, columns, dispatches: subject.kernel.dispatches() }
    }

    /// For each input of `row`, the runs that give it. If a run that was planned for it is as good as any, only that.
    pub(crate) fn holders(&self, row: &Row) -> Vec<Vec<usize>> {
        let has_all =
            |source: &Source, run| !source.is_empty() && source.iter().all(|names| self.column(names, run).is_some());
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
        let misfit = |scaling: &usize| columns().map(|column| column.misfits[*scaling]).sum::<f64>();
        let best = (0..self.scalings[run].len()).min_by(|a, b| misfit(a).total_cmp(&misfit(b)))?;
        Some(&self.scalings[run][best])
    }

    pub(crate) fn column(&self, names: &[usize], run: usize) -> Option<&Column<'a>> {
        names.iter().flat_map(|name| &self.columns[*name]).find(|column| column.run == run)
    }

    pub(crate) fn fact(&self, fact: &Fact) -> Option<f64> {
        // The number of channels may be known only from the catalog, and is the same for GPUs of one kind.
        if *fact == Fact::L2Channels { self.context.gpu.fact(fact) } else { self.subject.gpu.fact(fact) }
    }

    pub(crate) fn possible_cycles(&self, column: &Column) -> Result<f64, Gap> {
        cycles::possible(column.values, self.runs[column.run], self.subject.gpu)
    }
}
