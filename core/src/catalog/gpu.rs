//! The facts of a GPU that formulas refer to as `$name`.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{Architecture, Catalog, Product, Topology, Typical};

/// Far more than any GPU has. They bound what a damaged file can ask for.
const MAX_XCCS: u32 = 64;
const MAX_CHANNELS: u32 = 1024;

/// A fact is a constant of a GPU that formulas use, such as its number of compute units.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(from = "String", into = "String")]
pub enum Fact {
    ComputeUnits,
    LdsBanks,
    MemoryClockMhz,
    ClockMhz,
    WavesPerComputeUnit,
    MemoryChannels,
    Xccs,
    Pipes,
    ShaderEngines,
    SimdsPerComputeUnit,
    ScalarCaches,
    L2Channels,
    WaveSize,
    /// The bytes that a memory channel moves in one cycle of its clock.
    MemoryChannelBytes,
    /// How many vector registers each one stands for that the profiler reports.
    RegistersPerCount,
    /// The share of its nominal bandwidth that device memory can really reach, from 0 to 1. Likewise for the caches.
    MemoryReach,
    L2Reach,
    L1Reach,
    /// A fact that only a recording can give, such as a measured peak.
    Other(Arc<str>),
}

impl Fact {
    /// These are the names of facts, which are rocprof-compute's where it has one. Of two names the first is the usual
    /// one.
    pub const NAMED: [(&str, Self); 19] = [
        ("cu_per_gpu", Self::ComputeUnits),
        ("num_xcd", Self::Xccs),
        ("se_per_gpu", Self::ShaderEngines),
        ("simd_per_cu", Self::SimdsPerComputeUnit),
        ("wave_size", Self::WaveSize),
        ("max_waves_per_cu", Self::WavesPerComputeUnit),
        ("max_sclk", Self::ClockMhz),
        ("max_mclk", Self::MemoryClockMhz),
        ("num_hbm_channels", Self::MemoryChannels),
        ("num_memory_channels", Self::MemoryChannels),
        ("total_l2_chan", Self::L2Channels),
        ("lds_banks_per_cu", Self::LdsBanks),
        ("sqc_per_gpu", Self::ScalarCaches),
        ("pipes_per_gpu", Self::Pipes),
        ("memory_channel_bytes", Self::MemoryChannelBytes),
        ("vgprs_per_count", Self::RegistersPerCount),
        ("hbm_reach", Self::MemoryReach),
        ("l2_reach", Self::L2Reach),
        ("l1_reach", Self::L1Reach),
    ];

    /// Returns the fact that `$name` stands for. A name that is not known becomes [`Fact::Other`].
    pub fn named(name: &str) -> Self {
        let known = Self::NAMED.into_iter().find(|(known, _)| *known == name);
        known.map_or_else(|| Self::Other(name.into()), |(_, fact)| fact)
    }
}

impl fmt::Display for Fact {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Other(name) => out.write_str(name),
            _ => out.write_str(Self::NAMED.iter().find(|(_, fact)| fact == self).map_or("", |(name, _)| name)),
        }
    }
}

impl From<String> for Fact {
    fn from(name: String) -> Self {
        Self::named(&name)
    }
}

impl From<Fact> for String {
    fn from(fact: Fact) -> Self {
        fact.to_string()
    }
}

/// Describes a GPU by what formulas need to know of it, so that a recording can be read without the GPU.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Gpu {
    pub arch: String,
    pub product: String,
    /// A fact that is unknown is absent.
    pub facts: BTreeMap<Fact, f64>,
}

impl Gpu {
    /// Works the facts out from `topology` and from the hardware table.
    pub fn new(arch: &str, product: &str, topology: Topology) -> Self {
        let (architecture, Topology { compute_units, shader_engines, .. }) = (Architecture::of(arch), topology);
        let mut facts = vec![
            (Fact::ComputeUnits, compute_units),
            (Fact::Xccs, topology.xccs),
            (Fact::ShaderEngines, shader_engines),
            (Fact::SimdsPerComputeUnit, topology.simds_per_cu),
            (Fact::WaveSize, topology.wave_size),
            (Fact::WavesPerComputeUnit, topology.waves_per_simd.saturating_mul(topology.simds_per_cu)),
            (Fact::ClockMhz, topology.max_clock_mhz),
        ];
        if shader_engines > 0 {
            facts.extend([(Fact::LdsBanks, architecture.lds_banks), (Fact::Pipes, architecture.pipes)]);
        }
        if shader_engines > 0 && architecture.compute_units_per_scalar_cache > 0 {
            let in_engine =
                compute_units.div_ceil(shader_engines).div_ceil(architecture.compute_units_per_scalar_cache);
            facts.push((Fact::ScalarCaches, in_engine.saturating_mul(shader_engines)));
        }
        let described = Product::described(product, arch, &topology).map(|product| product.memory);
        if let Some(memory) = described.or_else(|| Product::memory_by_shape(arch, &topology)) {
            facts.extend([(Fact::MemoryClockMhz, memory.clock_mhz), (Fact::MemoryChannels, memory.channels)]);
        }
        let known = facts.into_iter().filter(|(_, value)| *value > 0).map(|(fact, value)| (fact, value.into()));
        Self { arch: arch.into(), product: product.into(), facts: known.collect() }
    }

    /// Returns the value of `fact`, or `None` if it is not known for this GPU.
    pub fn fact(&self, fact: &Fact) -> Option<f64> {
        match (self.facts.get(fact), fact) {
            (Some(value), _) => Some(*value),
            (None, Fact::MemoryChannelBytes) => Some(Architecture::of(&self.arch).channel_bytes.into()),
            // Without a measurement, each is about what rocprof-compute's benchmarks reach on an MI210 and an MI300X.
            (None, Fact::MemoryReach) => Some(self.reach("HBMBw", self.memory_peak()).unwrap_or(0.8)),
            (None, Fact::L2Reach) => {
                Some(self.reach("L2Bw", self.cache_peak(128.0, &Fact::L2Channels)).unwrap_or(0.75))
            }
            (None, Fact::L1Reach) => {
                Some(self.reach("L1Bw", self.cache_peak(64.0, &Fact::ComputeUnits)).unwrap_or(0.8))
            }
            (None, _) => None,
        }
    }

    /// Returns the nominal bandwidth of the device's memory, in bytes per second.
    pub fn memory_peak(&self) -> Option<f64> {
        let factors = [Fact::MemoryClockMhz, Fact::MemoryChannels, Fact::MemoryChannelBytes];
        factors.iter().map(|fact| self.fact(fact)).product::<Option<f64>>().map(|rate| rate * 1e6)
    }

    /// Returns the peak, per second, that rocprof-compute measured and wrote in `column` of its `roofline.csv`.
    pub fn measured_peak(&self, column: &str) -> Option<f64> {
        self.fact(&Fact::Other(format!("{column}_empirical_peak").into())).map(|peak| peak * 1e9)
    }

    fn cache_peak(&self, bytes_per_cycle: f64, instances: &Fact) -> Option<f64> {
        Some(bytes_per_cycle * self.fact(instances)? * self.fact(&Fact::ClockMhz)? * 1e6)
    }

    /// A benchmark that reached under half the `nominal` peak was disturbed, and one above it measured something else.
    fn reach(&self, column: &str, nominal: Option<f64>) -> Option<f64> {
        Some(self.measured_peak(column)? / nominal?).filter(|share| (0.5..=1.0).contains(share))
    }

    /// Adds what only the counters' dimensions say.
    pub fn completed_from(mut self, catalog: &Catalog) -> Self {
        let channels = ["TCC_HIT", "GL2C_HIT"].iter().find_map(|name| Some(catalog.get(name)?.channels()));
        if let Some(channels @ 1..) = channels {
            self.facts.entry(Fact::L2Channels).or_insert(channels.into());
        }
        self
    }

    /// Says how many rows a metric has that has one for each channel.
    pub fn channel_rows(&self) -> u32 {
        (self.fact(&Fact::L2Channels).unwrap_or(1.0) as u32).min(MAX_CHANNELS)
    }

    /// What the facts do not say is as on the architecture's typical GPU, or else unknown.
    pub fn topology(&self) -> Topology {
        let fact = |fact| self.fact(&fact).unwrap_or(0.0) as u32;
        let simds_per_cu = fact(Fact::SimdsPerComputeUnit);
        Topology {
            compute_units: fact(Fact::ComputeUnits),
            xccs: fact(Fact::Xccs).min(MAX_XCCS),
            shader_engines: fact(Fact::ShaderEngines),
            simds_per_cu,
            wave_size: fact(Fact::WaveSize),
            waves_per_simd: fact(Fact::WavesPerComputeUnit).checked_div(simds_per_cu).unwrap_or(0),
            max_clock_mhz: fact(Fact::ClockMhz),
            ..Typical::named(&self.arch).topology
        }
    }
}
