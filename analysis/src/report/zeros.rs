//! Finds the counters of an RDNA GPU that did not count.
//!
//! Outside a stable power state these GPUs switch counters off with their blocks, and the profiler records zeros. Some
//! zeros give that away, since no program can run without those events.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use crate::recording::{KernelId, Recording};
use rocpmc_core::catalog::Architecture;

/// Counters that cannot all be zero in all of a process's kernels.
struct Certainty {
    counters: &'static [&'static str],
    /// The start of the names of the counters whose zeros are in doubt if they are.
    family: &'static str,
    /// Whether the other counters show that the kernels really did none of this.
    is_excused: fn(&Activity) -> bool,
}

const fn certain(counters: &'static [&'static str], family: &'static str) -> Certainty {
    Certainty { counters, family, is_excused: |_| false }
}

const CERTAINTIES: [Certainty; 12] = [
    certain(&["GRBM_COUNT"], "GRBM_"),
    certain(&["GRBM_GUI_ACTIVE"], "GRBM_"),
    certain(&["SQ_WAVES"], "SQ_"),
    certain(&["SQ_BUSY_CYCLES"], "SQ_BUSY_CYCLES"),
    certain(&["SQ_WAVE_CYCLES"], "SQ_WAVE_CYCLES"),
    certain(&["SQ_INSTS_ALL"], "SQ_INST"),
    certain(&["SQC_ICACHE_REQ"], "SQC_ICACHE_"),
    certain(&["SQC_ICACHE_HITS", "SQC_ICACHE_MISSES"], "SQC_ICACHE_"),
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

/// For each recorded name, whether it counted anything in any kernel of one process on one GPU.
#[derive(Default)]
struct Activity<'a>(HashMap<&'a Arc<str>, bool>);

/// The recorded names that did not count, by GPU and process.
#[derive(Default)]
pub(crate) struct Silent<'a>(HashMap<(&'a str, u32), HashSet<&'a Arc<str>>>);

impl<'a> Silent<'a> {
    pub(crate) fn find(recording: &'a Recording, arch: &str) -> Self {
        if !Architecture::of(arch).needs_stable_power {
            return Self::default();
        }
        let mut activities: HashMap<(&str, u32), Activity> = HashMap::new();
        for (id, kernel) in &recording.kernels {
            let activity = activities.entry((&id.gpu, id.process)).or_default();
            for (name, values) in kernel.runs.iter().flat_map(|run| run.columns()) {
                *activity.0.entry(name).or_default() |= values.iter().any(|value| *value > 0.0);
            }
        }
        Self(activities.into_iter().map(|(place, activity)| (place, activity.silent())).collect())
    }

    pub(crate) fn of(&self, kernel: &'a KernelId) -> Option<&HashSet<&'a Arc<str>>> {
        self.0.get(&(&kernel.gpu[..], kernel.process)).filter(|names| !names.is_empty())
    }
}

impl<'a> Activity<'a> {
    /// Whether any counter whose name starts with `family` counted. `None` if none was recorded.
    fn counted(&self, family: &str) -> Option<bool> {
        self.0.iter().filter(|(name, _)| name.starts_with(family)).map(|(_, counted)| *counted).max()
    }

    fn is_zero(&self, counter: &str) -> bool {
        let is_it = |name: &str| matches!(name.strip_prefix(counter), Some("" | "_sum" | "_avr" | "_max"));
        self.0.iter().filter(|(name, _)| is_it(name)).map(|(_, counted)| *counted).max() == Some(false)
    }

    fn silent(&self) -> HashSet<&'a Arc<str>> {
        let mut families = Vec::new();
        for certainty in &CERTAINTIES {
            if certainty.counters.iter().all(|counter| self.is_zero(counter)) && !(certainty.is_excused)(self) {
                families.push(certainty.family);
            }
        }
        let mut silent = HashSet::new();
        if families.is_empty() {
            return silent;
        }
        // Once some counters are known to be off, a block that counted nothing at all cannot be trusted either.
        for (name, _) in self.0.iter().filter(|(_, counted)| !**counted) {
            let block = name.split_inclusive('_').next().unwrap_or(name);
            if families.iter().any(|family| name.starts_with(family)) || self.counted(block) == Some(false) {
                silent.insert(*name);
            }
        }
        silent
    }
}
