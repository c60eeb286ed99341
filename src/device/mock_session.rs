//! Counting on mock GPUs: each window gives what the workload did in it.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use rocpmc_core::catalog::{Catalog, Register};

use super::mock_load::MockLoad;
use super::worker::Failure;
use super::{Clock, GpuProblem, PassRegisters, RegisterCounts, Session, Turn, TurnResult, Usage, Window, Workload};

pub struct MockSession {
    pub clock: Clock,
    /// When the loads began, by that clock.
    pub origin: Duration,
    /// The time of the load up to which crashes have been looked for.
    pub alive_until: Duration,
    pub gpus: BTreeMap<u32, MockGpu>,
}

pub struct MockGpu {
    pub catalog: Arc<Catalog>,
    pub load: Arc<MockLoad>,
    pub open: Option<(PassRegisters, Duration)>,
}

impl MockGpu {
    fn read(&self, gpu: u32, program: &PassRegisters, start: Duration, end: Duration) -> Vec<RegisterCounts> {
        let (done, saturates) = (self.load.workload.between(start, end), self.load.saturates(gpu, start..end));
        program.iter().map(|used| self.counts(*used, &done, saturates)).collect()
    }

    fn counts(&self, used: Register, done: &Workload, saturates: bool) -> RegisterCounts {
        let block = &self.catalog.blocks[used.event.block];
        let instances: usize = block.dimensions.iter().map(|dimension| dimension.size as usize).product();
        let total = if saturates && block.name == "SQ" { f64::INFINITY } else { done.count(&self.catalog, used) };
        // L2 channels take unequal shares, which cancel out in pairs.
        let skew =
            if matches!(block.name.as_str(), "TCC" | "GL2C") && instances.is_multiple_of(2) { 0.01 } else { 0.0 };
        let share =
            |instance: usize| (1.0 + skew * (instance / 2 % 5) as f64 * [1.0, -1.0][instance % 2]) / instances as f64;
        let ceiling = self.catalog.ceiling(used).unwrap_or(u64::MAX);
        let values = (0..instances).map(|instance| ((total * share(instance)).round() as u64).min(ceiling));
        RegisterCounts::new(block.dimensions.clone().into(), values.collect())
    }
}

impl MockSession {
    fn check_alive(&mut self) -> Result<(), Failure> {
        let now = (self.clock)() - self.origin;
        let since = std::mem::replace(&mut self.alive_until, now);
        if self.gpus.iter().any(|(index, gpu)| gpu.load.crashes(*index, since..now)) {
            let status = "as the mock load says".into();
            return Err(Failure::Crashed { activity: "counting", status, crash_message: String::new() });
        }
        Ok(())
    }
}

impl Session for MockSession {
    fn begin(&mut self) -> Result<bool, Failure> {
        Ok(true)
    }

    fn turn(&mut self, turns: &[Turn], _: Duration) -> Result<Option<Vec<TurnResult>>, Failure> {
        self.check_alive()?;
        let take = |turn: &Turn| {
            let gpu = self
                .gpus
                .get_mut(&turn.gpu)
                .ok_or_else(|| Failure::Refused(format!("GPU {} is not being sampled", turn.gpu)))?;
            let end = (self.clock)();
            let ended = gpu.open.take().map(|(program, start)| {
                let counts = gpu.read(turn.gpu, &program, start - self.origin, end - self.origin);
                Ok(Window { start, end, slack: Duration::ZERO, counts })
            });
            gpu.open = turn.next.clone().map(|program| (program, (self.clock)()));
            Ok(TurnResult { ended, refused: None })
        };
        turns.iter().map(take).collect::<Result<_, _>>().map(Some)
    }

    fn can_count(&self, gpu: u32, _: Register) -> bool {
        self.gpus.contains_key(&gpu)
    }

    fn problems(&self, _: u32) -> Vec<GpuProblem> {
        Vec::new()
    }

    fn usage(&self) -> Option<Usage> {
        None
    }

    fn end(&mut self) -> bool {
        true
    }
}
