//! What a mock GPU is doing: phases that repeat, and the rate of every event in each. The rates agree with each
//! other, so hits and misses add up to requests, and no utilisation passes 100%.

use std::time::Duration;

use rocpmc_core::catalog::{Catalog, Register, Topology};
use rocpmc_core::expr::Mode;

/// Every field but the length is a share, from 0 to 1.
#[derive(Clone, Copy, Debug)]
pub struct Phase {
    pub length: Duration,
    pub busy: f64,
    /// The clock, as a share of the top one.
    pub clock: f64,
    pub occupancy: f64,
    pub vector: f64,
    pub matrix: f64,
    pub memory: f64,
    pub hits: f64,
}

impl Phase {
    /// A middling mix of arithmetic and memory traffic.
    pub fn usual(length: Duration, busy: f64) -> Self {
        Self { length, busy, clock: 1.0, occupancy: 0.5, vector: 0.4, matrix: 0.3, memory: 0.6, hits: 0.7 }
    }
}

#[derive(Clone, Debug)]
pub struct Workload(pub Vec<Phase>);

impl Workload {
    /// A training loop of some twenty seconds: compute, memory traffic and waiting, in varying measure.
    pub fn seeded(seed: u64) -> Self {
        let mut random = fastrand::Rng::with_seed(seed);
        let kinds = [
            [0.98, 0.6, 0.35, 0.75, 0.25, 0.85],
            [0.95, 0.9, 0.25, 0.02, 0.9, 0.35],
            [0.3, 0.15, 0.1, 0.05, 0.15, 0.7],
        ];
        let phase = |shares: &[f64; 6]| {
            let [busy, occupancy, vector, matrix, memory, hits] =
                shares.map(|share| share * (0.8 + 0.2 * random.f64()));
            Phase {
                length: Duration::from_millis(random.u64(800..3500)),
                busy,
                clock: 1.0,
                occupancy,
                vector,
                matrix,
                memory,
                hits,
            }
        };
        Self(kinds.iter().cycle().take(9).map(phase).collect())
    }

    /// What is done between two times: each phase that has a part in it, with that part for its length.
    pub fn between(&self, start: Duration, end: Duration) -> Self {
        let period = self.0.iter().map(|phase| phase.length.as_nanos()).sum::<u128>().max(1);
        let [(rounds_before, into_first), (rounds, into_last)] =
            [start, end].map(|time| (time.as_nanos() / period, time.as_nanos() % period));
        let (mut done, mut offset) = (Vec::new(), 0);
        for phase in &self.0 {
            let length = phase.length.as_nanos();
            let spent = |rounds: u128, into: u128| rounds * length + into.saturating_sub(offset).min(length);
            let part = spent(rounds, into_last).saturating_sub(spent(rounds_before, into_first));
            if part > 0 {
                done.push(Phase { length: Duration::from_nanos(part as u64), ..*phase });
            }
            offset += length;
        }
        Self(done)
    }

    /// The true count of a register over all its instances, if each phase runs once.
    pub fn count(&self, catalog: &Catalog, used: Register) -> f64 {
        let (block, event) = (&catalog.blocks[used.event.block], Event::new(catalog, used));
        let instances: u32 = block.dimensions.iter().map(|dimension| dimension.size).product();
        let in_phase = |phase: &Phase| {
            let cycles = phase.length.as_nanos() as f64 * f64::from(catalog.topology.max_clock_mhz) / 1e3;
            cycles * phase.clock * event.per_cycle(phase, &catalog.topology, instances.into())
        };
        self.0.iter().map(in_phase).sum()
    }
}

struct Event<'a> {
    block: &'a str,
    /// The name without its prefix, so that the generations share their rules.
    name: &'a str,
    accumulated: bool,
    ticks_when_idle: bool,
    /// gfx9 counts some things once in four cycles.
    cycles_per_count: f64,
    /// A share from 0.1 to 1 that depends on the name, for the events that have no rule.
    arbitrary: f64,
}

impl<'a> Event<'a> {
    fn new(catalog: &'a Catalog, used: Register) -> Self {
        let whole = catalog.name(used.event.first_name);
        let name = whole.split_once('_').map_or(whole, |(_, name)| name);
        Self {
            block: &catalog.blocks[used.event.block].name,
            name: ["EA_", "EA0_", "EA1_", "MC_", "VMW_"]
                .iter()
                .find_map(|prefix| name.strip_prefix(prefix))
                .unwrap_or(name),
            ticks_when_idle: catalog.counters[used.basic].ticks_when_idle(),
            accumulated: used.mode != Mode::Plain,
            cycles_per_count: catalog.architecture.cycles_per_count.into(),
            arbitrary: 0.1 + f64::from(whole.bytes().fold(0, |sum, byte| (sum * 31 + u32::from(byte)) % 91)) / 100.0,
        }
    }

    /// The events in one cycle, over the whole GPU.
    fn per_cycle(&self, phase: &Phase, topology: &Topology, instances: f64) -> f64 {
        let compute_units = f64::from(topology.compute_units);
        match (self.block, self.name) {
            _ if self.ticks_when_idle => instances,
            ("GRBM", "GUI_ACTIVE") | ("SQ", "BUSY_CYCLES") => instances * phase.busy,
            ("SQ", _) => compute_units * phase.busy * self.of_shader(phase, topology),
            ("TCC" | "GL2C", _) => instances * phase.busy * 0.25 * phase.memory * self.of_l2(phase),
            ("TCP" | "TA" | "TD", _) => compute_units * phase.busy * 0.5 * phase.memory * self.of_l1(phase),
            _ => instances * phase.busy * 0.2 * self.arbitrary,
        }
    }

    /// Per compute unit and busy cycle.
    fn of_shader(&self, phase: &Phase, topology: &Topology) -> f64 {
        let waves = phase.occupancy * f64::from(topology.waves_per_simd * topology.simds_per_cu);
        let lookups = 0.05 * phase.vector;
        match self.name {
            "LEVEL_WAVES" if self.accumulated => waves,
            _ if self.accumulated => phase.memory * self.arbitrary,
            "WAVE_CYCLES" => waves / self.cycles_per_count,
            "WAIT_ANY" => 0.6 * waves / self.cycles_per_count,
            "WAIT_INST_ANY" => 0.2 * waves / self.cycles_per_count,
            "WAVES" => waves / 20_000.0,
            "BUSY_CU_CYCLES" => 1.0,
            "ACTIVE_INST_VALU" | "INSTS_VALU" => phase.vector,
            "THREAD_CYCLES_VALU" => 60.0 * phase.vector,
            "VALU_MFMA_BUSY_CYCLES" | "INST_CYCLES_VALU_WMMA" => phase.matrix * f64::from(topology.simds_per_cu),
            "INSTS_VALU_FMA_F32" => 0.4 * phase.vector,
            "INSTS_VALU_MFMA_MOPS_BF16" => 1.8 * phase.matrix,
            "VALU_WMMA_FLOP_BF16" => 3.6 * phase.matrix,
            "LDS_IDX_ACTIVE" => 0.4 * phase.matrix,
            "LDS_BANK_CONFLICT" => 0.03 * phase.matrix,
            "DCACHE_REQ" | "ICACHE_REQ" => lookups,
            "DCACHE_HITS" | "ICACHE_HITS" => lookups * (0.9 + 0.1 * phase.hits),
            "DCACHE_MISSES" | "ICACHE_MISSES" => lookups * 0.1 * (1.0 - phase.hits),
            "DCACHE_MISSES_DUPLICATE" | "ICACHE_MISSES_DUPLICATE" => 0.0,
            _ => 0.01 * phase.vector * self.arbitrary,
        }
    }

    /// Per L2 request.
    fn of_l2(&self, phase: &Phase) -> f64 {
        let (reads, writes) = (0.75 * (1.0 - phase.hits), 0.25 * (1.0 - phase.hits));
        match self.name {
            "REQ" => 1.0,
            "HIT" => phase.hits,
            "MISS" => 1.0 - phase.hits,
            "READ" => 0.75,
            "WRITE" => 0.25,
            "ATOMIC" | "RDREQ_96B" | "RDREQ_256B" => 0.0,
            "BUSY" => 3.0,
            "RDREQ" | "RDREQ_DRAM" => reads,
            "RDREQ_LEVEL" => 600.0 * reads,
            "RDREQ_32B" => 0.1 * reads,
            "RDREQ_64B" => 0.3 * reads,
            "RDREQ_128B" | "BUBBLE" => 0.6 * reads,
            "WRREQ" | "WRREQ_DRAM" => writes,
            "WRITE_SECTORS" => 1.8 * writes,
            "WRREQ_64B" => 0.8 * writes,
            _ => 0.05 * writes * self.arbitrary,
        }
    }

    /// Per access to the vector cache.
    fn of_l1(&self, phase: &Phase) -> f64 {
        match self.name {
            "REQ" | "TOTAL_CACHE_ACCESSES" | "TOTAL_ACCESSES" | "TA_BUSY" | "TD_BUSY" => 1.0,
            "TOTAL_WAVEFRONTS" => 0.1,
            "GATE_EN1" | "GATE_EN2" => 2.0,
            "REQ_MISS" => 0.8 * (1.0 - phase.hits),
            "TCC_READ_REQ" => 0.6 * (1.0 - phase.hits),
            "TCC_WRITE_REQ" => 0.2 * (1.0 - phase.hits),
            _ => 0.02 * self.arbitrary,
        }
    }
}
