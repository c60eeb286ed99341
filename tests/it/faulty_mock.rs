//! Mock GPUs with a fault that a test switches on and off.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use rocpmc::device::worker::Failure;
use rocpmc::device::{Backend, Error, GpuProblem, GpuToCount, Mock, RegisterCounts, Session, Turn, TurnResult, Usage};
use rocpmc_core::catalog::{Agent, Register};

const LAST_KERNEL: Duration = Duration::from_micros(100);

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Fault {
    /// Only a window's last kernel is counted, as when a profiler clears the registers for each.
    ClearedRegisters,
    /// A session cannot be ended.
    StuckWorker,
    /// The first card's worker does not answer.
    Hang,
}

/// It has its fault while the flag is set.
pub struct Faulty<T> {
    pub inner: T,
    pub fault: Fault,
    pub is_on: Arc<AtomicBool>,
}

impl<T> Faulty<T> {
    fn has(&self, fault: Fault) -> bool {
        self.fault == fault && self.is_on.load(Relaxed)
    }
}

impl Backend for Faulty<Mock> {
    fn agents(&self) -> Result<Arc<[Agent]>, Error> {
        self.inner.agents()
    }

    fn confirm(&self, agent: &Agent, passes: &[Vec<String>]) -> Result<Option<Vec<bool>>, Error> {
        self.inner.confirm(agent, passes)
    }

    fn open(&self, gpus: &[GpuToCount]) -> Result<Box<dyn Session>, Error> {
        Ok(Box::new(Faulty { inner: self.inner.open(gpus)?, fault: self.fault, is_on: self.is_on.clone() }))
    }
}

impl Session for Faulty<Box<dyn Session>> {
    fn begin(&mut self) -> Result<bool, Failure> {
        self.inner.begin()
    }

    fn turn(&mut self, turns: &[Turn], patience: Duration) -> Result<Option<Vec<TurnResult>>, Failure> {
        if self.has(Fault::Hang) && turns[0].gpu == 0 {
            return Ok(None);
        }
        let mut answers = self.inner.turn(turns, patience)?;
        if !self.has(Fault::ClearedRegisters) {
            return Ok(answers);
        }
        for window in answers.iter_mut().flatten().filter_map(|answer| answer.ended.as_mut()?.as_mut().ok()) {
            let left = LAST_KERNEL.div_duration_f64(window.end - window.start);
            for counts in &mut window.counts {
                let values = counts.values.iter().map(|value| (*value as f64 * left) as u64).collect();
                *counts = RegisterCounts::new(counts.shape.clone(), values);
            }
        }
        Ok(answers)
    }

    fn can_count(&self, gpu: u32, used: Register) -> bool {
        self.inner.can_count(gpu, used)
    }

    fn problems(&self, gpu: u32) -> Vec<GpuProblem> {
        self.inner.problems(gpu)
    }

    fn usage(&self) -> Option<Usage> {
        self.inner.usage()
    }

    fn end(&mut self) -> bool {
        !self.has(Fault::StuckWorker) && self.inner.end()
    }
}
