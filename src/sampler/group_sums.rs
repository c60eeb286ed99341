//! What one group of registers has counted, over the windows that held all of it.

use std::sync::Arc;
use std::time::Duration;

use rocpmc_core::catalog::{Catalog, Dimension};
use rocpmc_core::measure::{RatioEstimator, Sizes};

use super::activity::{IDLE_SHARE, REMEMBERED_WINDOWS};
use super::recipe::Column;
use super::window::{ClosedWindow, ValidWindow, position_in_pass};
use super::{Cause, Gap};
use crate::device::{GpuProblem, RegisterCounts};

/// A counter that has more than this share of its counts in idle windows does not follow the work, whatever its name.
/// Copies by the DMA engines and by other GPUs are such counts.
const MOST_COUNTS_WHEN_IDLE: f64 = 0.25;

pub struct GroupSums {
    /// The sum of each column.
    pub registers: Vec<RegisterSum>,
    pub running: Duration,
    /// Why a window was lost.
    pub failure: Option<Gap>,
    /// The sizes of this interval's windows.
    pub seconds: Sizes,
    pub work: Sizes,
    /// Every one of those windows counted busy cycles.
    pub knows_work: bool,
    /// The GPU was busy in at least one of the windows.
    pub saw_work: bool,
    /// The seconds by which the length of the windows may be off.
    pub length_error: f64,
    /// The busy time in the windows, and the seconds by which it may be off.
    busy_seconds: f64,
    busy_error: f64,
    /// The rates in this interval's windows, and in the latest windows before it.
    pub by_time: RatioEstimator,
    pub by_work: RatioEstimator,
    /// The columns, sorted.
    columns: Vec<Column>,
    keeps_instances: bool,
}

pub struct RegisterSum {
    pub total: f64,
    pub ticks_when_idle: bool,
    total_when_idle: f64,
    pub shape: Arc<[Dimension]>,
    /// The sum of each instance, if the group keeps them.
    pub instances: Vec<f64>,
}

impl GroupSums {
    pub fn new(columns: Vec<Column>, keeps_instances: bool) -> Self {
        Self {
            registers: Vec::new(),
            running: Duration::ZERO,
            failure: None,
            seconds: Sizes::default(),
            work: Sizes::default(),
            knows_work: true,
            saw_work: false,
            length_error: 0.0,
            busy_seconds: 0.0,
            busy_error: 0.0,
            by_time: RatioEstimator::new(columns.len()),
            by_work: RatioEstimator::new(columns.len()),
            columns,
            keeps_instances,
        }
    }

    pub fn begin_interval(&mut self) {
        self.registers.clear();
        self.running = Duration::ZERO;
        self.failure = None;
        self.seconds = Sizes::default();
        self.work = Sizes::default();
        self.knows_work = true;
        self.saw_work = false;
        self.length_error = 0.0;
        self.busy_seconds = 0.0;
        self.busy_error = 0.0;
        self.by_time.fade_to(REMEMBERED_WINDOWS);
        self.by_work.fade_to(REMEMBERED_WINDOWS);
    }

    pub fn position_of(&self, column: Column) -> usize {
        self.columns.partition_point(|other| *other < column)
    }

    /// The share by which the sum at `position` may be off, because the clock changed within windows.
    pub fn clock_error(&self, position: usize) -> f64 {
        let is_busy_time = self.columns[position].is_timed && !self.registers[position].ticks_when_idle;
        if is_busy_time && self.busy_seconds > 0.0 { self.busy_error / self.busy_seconds } else { 0.0 }
    }

    /// Whether work is the better basis for the registers that are not known to tick when idle. All take the same
    /// basis, which keeps their ratios as they were counted.
    pub fn follows_work(&self) -> bool {
        let fits = |sum: &RegisterSum| sum.ticks_when_idle || sum.total_when_idle <= MOST_COUNTS_WHEN_IDLE * sum.total;
        self.knows_work && self.registers.iter().all(fits)
    }

    /// The windows that did not saturate are the quiet ones, so they cannot stand for the rest.
    pub fn is_saturated(&self) -> bool {
        self.failure.as_ref().is_some_and(|failure| failure.cause == Cause::Saturated)
    }

    /// Takes `closed` if it has all of the group.
    pub fn offer(&mut self, catalog: &Catalog, closed: &ClosedWindow) {
        if self.is_saturated()
            || !self.columns.iter().all(|column| position_in_pass(closed.pass, &column.register).is_some())
        {
            return;
        }
        if let Err(failure) = self.add(catalog, closed) {
            self.failure = Some(failure);
        }
    }

    fn add(&mut self, catalog: &Catalog, closed: &ClosedWindow) -> Result<(), Gap> {
        let ValidWindow { counts, start, end, work, busy_time, length_error, .. } =
            closed.outcome.map_err(Clone::clone)?;
        let columns = &self.columns;
        let uses = columns.iter().map(|column| &column.register);
        let affects =
            |problem: &&GpuProblem| uses.clone().any(|used| problem.affects(&catalog.blocks[used.event.block].name));
        if let Some(problem) = closed.problems.iter().find(affects) {
            return Err(Gap::new(Cause::Failed, problem));
        }
        let counts = uses.clone().filter_map(|used| counts.get(position_in_pass(closed.pass, used)?));
        if let Some((used, _)) = uses
            .clone()
            .zip(counts.clone())
            .find(|(used, counts)| counts.highest >= catalog.ceiling(**used).unwrap_or(u64::MAX))
        {
            return Err(Gap::new(
                Cause::Saturated,
                format!("{} reached the top of its register", catalog.name(used.basic)),
            ));
        }
        if self.registers.is_empty() {
            let instances = |count| if self.keeps_instances { vec![0.0; count] } else { Vec::new() };
            self.registers.extend(uses.clone().zip(counts.clone()).map(|(used, counts)| RegisterSum {
                total: 0.0,
                ticks_when_idle: catalog.counters[used.basic].ticks_when_idle(),
                total_when_idle: 0.0,
                shape: counts.shape.clone(),
                instances: instances(counts.values.len()),
            }));
        }
        let differs = |(register, counts): (&RegisterSum, &RegisterCounts)| {
            !Arc::ptr_eq(&register.shape, &counts.shape) && register.shape != counts.shape
        };
        if self.registers.len() != columns.len() || self.registers.iter().zip(counts.clone()).any(differs) {
            return Err(Gap::new(Cause::Failed, "rocprofiler-sdk gave another number of records than before"));
        }
        let length = end.saturating_sub(start);
        let seconds = length.as_secs_f64();
        let mut totals = Vec::with_capacity(columns.len());
        let was_idle = work.is_some_and(|work| work < IDLE_SHARE * seconds);
        for ((register, counts), column) in self.registers.iter_mut().zip(counts).zip(columns) {
            let factor = match busy_time.filter(|_| column.is_timed) {
                Some(time) if register.ticks_when_idle => time.all_factor,
                Some(time) => time.busy_factor,
                None => 1.0,
            };
            let total = counts.total * factor;
            totals.push(total);
            register.total += total;
            if was_idle {
                register.total_when_idle += total;
            }
            register.instances.iter_mut().zip(&counts.values).for_each(|(sum, value)| *sum += *value as f64 * factor);
        }
        self.running += length;
        self.length_error += length_error;
        if let Some(time) = busy_time {
            self.busy_seconds += time.seconds;
            self.busy_error += time.error;
        }
        self.seconds.add(seconds);
        self.by_time.add(seconds, &totals);
        self.knows_work &= work.is_some();
        self.saw_work |= work.is_some() && !was_idle;
        self.work.add(work.unwrap_or(0.0));
        self.by_work.add(work.unwrap_or(0.0), &totals);
        Ok(())
    }
}
