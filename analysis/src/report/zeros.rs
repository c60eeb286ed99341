//! Finds the counters that did not count.
//!
//! A profiler records zeros for counters that are switched off, as those of RDNA are outside a stable power state, or
//! that another tool has taken over. Some counts give that away, since no launch can cause them.

use std::collections::HashMap;
use std::sync::Arc;

use crate::recording::{KernelId, Recording, Run};
use rocpmc_core::catalog::{Architecture, Fact, Gpu};
use rocpmc_core::metrics::GRID_SIZE;

/// No wave has more work items than this, so a grid in waves of 32 or in partial workgroups only has more waves.
const WIDEST_WAVE: f64 = 64.0;

/// Counters that cannot all be zero in all of a process's kernels.
struct Certainty {
    counters: &'static [&'static str],
    /// The start of the names of the counters whose zeros are withheld if these are all zero.
    family: &'static str,
    /// Whether the other counters show that the kernels really did none of this.
    is_excused: fn(&Activity) -> bool,
}

const fn certain(counters: &'static [&'static str], family: &'static str) -> Certainty {
    Certainty { counters, family, is_excused: |_| false }
}

/// Even an empty kernel causes these events.
const ON_EVERY_GPU: [Certainty; 9] = [
    certain(&["SQ_BUSY_CU_CYCLES"], "SQ_BUSY_CU_CYCLES"),
    certain(&["GRBM_COUNT"], "GRBM_"),
    certain(&["GRBM_GUI_ACTIVE"], "GRBM_"),
    certain(&["SQ_WAVES"], "SQ_"),
    certain(&["SQ_BUSY_CYCLES"], "SQ_BUSY_CYCLES"),
    certain(&["SQ_WAVE_CYCLES"], "SQ_WAVE_CYCLES"),
    certain(&["SQ_INSTS_ALL"], "SQ_INST"),
    certain(&["SQC_ICACHE_REQ"], "SQC_ICACHE_"),
    certain(&["SQC_ICACHE_HITS", "SQC_ICACHE_MISSES"], "SQC_ICACHE_"),
];

/// On a GPU that switches counters off, these zeros are far more likely false than true.
const WITHOUT_STABLE_POWER: [Certainty; 5] = [
    certain(&["SPI_CSN_WAVE"], "SPI_CSN_"),
    certain(&["GL2C_REQ"], "GL2C_"),
    certain(&["GL2C_HIT", "GL2C_MISS"], "GL2C_"),
    Certainty {
        counters: &["SQ_INSTS_VALU"],
        family: "SQ_INST",
        is_excused: |all| all.counted("SQ_INSTS_") == Some(true),
    },
    Certainty {
        counters: &["TCP_REQ"],
        family: "TCP_",
        is_excused: |all| {
            all.counted("SQ_INSTS_") == Some(true)
                && all.counted("SQ_INSTS_FLAT") == Some(false)
                && all.counted("SQ_INSTS_TEX") != Some(true)
        },
    },
];

/// How the names of counters start that are switched off outside a stable power state. One that counts shows that state.
const NEED_STABLE_POWER: [&str; 6] = ["GL2C_", "FETCH_SIZE", "WRITE_SIZE", "L2CacheHit", "TCP_", "SQ_INSTS_"];

/// For each recorded name, whether it counted anything in any kernel of one process on one GPU.
#[derive(Default)]
struct Activity<'a>(HashMap<&'a Arc<str>, bool>);

/// Says how far to trust a counter that read zero in every kernel of a process.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Zero {
    /// The counter did not count.
    False,
    /// The kernels may have had no such event, or the counter may have been switched off.
    Suspect,
}

/// The recorded names of one process on one GPU whose zeros are not to be trusted.
pub(crate) type Zeros<'a> = HashMap<&'a Arc<str>, Zero>;

/// The untrusted zeros, by GPU and process.
#[derive(Default)]
pub(crate) struct Silent<'a>(HashMap<(&'a str, u32), Zeros<'a>>);

impl<'a> Silent<'a> {
    pub(crate) fn find(recording: &'a Recording, arch: &str) -> Self {
        let needs_stable_power = Architecture::of(arch).needs_stable_power;
        let mut activities: HashMap<(&str, u32), HashMap<_, _>> = HashMap::new();
        for (id, kernel) in &recording.kernels {
            let activity = activities.entry((&id.gpu, id.process)).or_default();
            for run in kernel.runs_or_digest() {
                // Runs share their sets of names, so a name is looked up once for a whole process.
                let (_, counted) = activity
                    .entry(Arc::as_ptr(&run.counters))
                    .or_insert_with(|| (run, vec![false; run.counters.len()]));
                for (counted, (_, values)) in counted.iter_mut().zip(run.columns()) {
                    *counted = *counted || values.iter().any(|value| *value > 0.0);
                }
            }
        }
        Self(
            activities
                .into_iter()
                .map(|(place, sets)| (place, Activity::of(sets.into_values()).zeros(needs_stable_power)))
                .collect(),
        )
    }

    pub(crate) fn of(&self, kernel: &'a KernelId) -> Option<&Zeros<'a>> {
        self.0.get(&(&kernel.gpu[..], kernel.process)).filter(|names| !names.is_empty())
    }
}

impl<'a> Activity<'a> {
    /// Takes a run for each set of names, and whether each of the names counted.
    fn of(sets: impl Iterator<Item = (&'a Run, Vec<bool>)>) -> Self {
        let mut activity = Self::default();
        for (name, counted) in sets.flat_map(|(run, counted)| run.counters.iter().zip(counted)) {
            *activity.0.entry(name).or_default() |= counted;
        }
        activity
    }

    /// Whether any counter whose name starts with `family` counted. `None` if none was recorded.
    fn counted(&self, family: &str) -> Option<bool> {
        self.0.iter().filter(|(name, _)| name.starts_with(family)).map(|(_, counted)| *counted).max()
    }

    fn is_zero(&self, counter: &str) -> bool {
        let is_it = |name: &str| matches!(name.strip_prefix(counter), Some("" | "_sum" | "_avr" | "_max"));
        self.0.iter().filter(|(name, _)| is_it(name)).map(|(_, counted)| *counted).max() == Some(false)
    }

    fn zeros(&self, needs_stable_power: bool) -> Zeros<'a> {
        let of_power: &[_] = if needs_stable_power { &WITHOUT_STABLE_POWER } else { &[] };
        let mut families = Vec::new();
        for certainty in ON_EVERY_GPU.iter().chain(of_power) {
            if certainty.counters.iter().all(|counter| self.is_zero(counter)) && !(certainty.is_excused)(self) {
                families.push(certainty.family);
            }
        }
        let mut zeros = Zeros::new();
        if families.is_empty() && !needs_stable_power {
            return zeros;
        }
        let seems_stable =
            families.is_empty() && NEED_STABLE_POWER.iter().any(|start| self.counted(start) == Some(true));
        for (name, _) in self.0.iter().filter(|(_, counted)| !**counted) {
            let block = name.split_inclusive('_').next().unwrap_or(name);
            // Once some counters are known to be off, a block that counted nothing at all cannot be trusted either.
            let is_in_dead_block = !families.is_empty() && self.counted(block) == Some(false);
            if is_in_dead_block || families.iter().any(|family| name.starts_with(family)) {
                zeros.insert(*name, Zero::False);
            } else if needs_stable_power && !seems_stable {
                zeros.insert(*name, Zero::Suspect);
            }
        }
        zeros
    }
}

/// The dispatches of a run that counted fewer waves than their launch must have had.
pub(crate) struct MissingWaves(Vec<usize>);

impl MissingWaves {
    /// A profiler that samples only one XCC, or even one shader engine, still sees that part's share of the waves.
    /// There is no upper limit, since a wave counts again whenever its context is restored.
    pub(crate) fn of(run: &Run, gpu: &Gpu) -> Self {
        let Some((_, waves)) = run.columns().find(|(name, _)| matches!(&***name, "SQ_WAVES" | "SQ_WAVES_sum")) else {
            return Self(Vec::new());
        };
        let engines = gpu.fact(&Fact::ShaderEngines).unwrap_or(f64::INFINITY);
        let fewest = |grid: f64| if grid == 0.0 { 0.0 } else { (grid / WIDEST_WAVE / engines).floor().max(1.0) };
        let dispatches = waves.iter().zip(run.launch_field(GRID_SIZE)).enumerate();
        Self(dispatches.filter(|(_, (waves, grid))| **waves < fewest(*grid)).map(|(row, _)| row).collect())
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Says whether a column of the run is withheld: it is of the block that counts waves, or is zero where they are
    /// missing.
    pub(crate) fn spoils(&self, name: &str, values: &[f64]) -> bool {
        !self.is_empty() && (name.starts_with("SQ_") || self.0.iter().all(|row| values[*row] == 0.0))
    }
}
