//! What is particular to an architecture or a product. The facts are in `table.rs`, and this file looks them up.

mod table;

pub(crate) use table::ARCHITECTURES;
pub use table::PRODUCTS;

use super::block::{AID, INSTANCE, WGP, XCC};
use super::{Agent, Block, Dimension, KnownDefect, Topology, lookup};

/// An architecture is one row of the hardware table: what is true of all GPUs with one `gfx` name.
#[derive(Debug)]
pub struct Architecture {
    /// In a row for the later chips of a generation, `?` stands for any character.
    pub name: &'static str,
    /// The product that stands for it when no GPU is at hand.
    pub typical: &'static str,
    /// The name of rocprof-compute's panels and sets for it, if that is not its own.
    shared_panels: Option<&'static str>,
    blocks: &'static [BlockFacts],
    /// Each XCC has this many channels of L2 cache.
    l2_channels: u32,
    /// The compute units of a chip with nothing fused off, where that matters and is known.
    full_compute_units: u32,
    /// Whether `accumulate` works. Where it does not, the SDK accepts it and then aborts.
    pub(crate) accumulates: bool,
    /// Whether it switches counters off with idle blocks, except in the driver's profiling states.
    pub needs_stable_power: bool,
    /// The GPU allots vector registers in eights, and older SDKs, which assume fours, report half of them.
    pub older_sdks_halve_registers: bool,
    /// The least firmware of the command processor that AMD asks for, since counting can reset older ones.
    pub least_firmware: u32,
    /// How many cycles one count of SQ_WAVE_CYCLES and its kin stands for.
    pub cycles_per_count: u32,
    /// The bytes that a memory channel moves in one cycle of its clock.
    pub(crate) channel_bytes: u32,
    /// The width of such a channel. Zero where the driver's figures do not give the bandwidth, as on an APU.
    pub channel_bits: u32,
    /// Pipes of the command processor, as rocprof-compute counts them. Zero is unknown, here and below.
    pub(crate) pipes: u32,
    pub(crate) lds_banks: u32,
    pub(crate) compute_units_per_scalar_cache: u32,
    pub(super) defects: &'static [KnownDefect],
}

#[derive(Debug)]
struct BlockFacts {
    /// The blocks that are alike, separated by spaces.
    names: &'static str,
    registers: u32,
    /// Outermost first; empty when unknown.
    axes: &'static [Axis],
    /// The SDK reads only the low word of its counters, which are reported to stick at the top of that.
    is_32_bit: bool,
}

/// A dimension of a block, with where its size comes from. XCCs come first, except in a block that is on an AID.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Axis {
    Aids,
    Engines,
    Arrays,
    Wgps,
    /// So many places for WGPs, however many are filled.
    WgpSlots(u32),
    /// An array's compute units and one more, since disabled ones leave gaps in the numbering.
    ComputeUnits,
    L2Channels,
    Instances(u32),
}

/// A product is a GPU as it is sold, such as the MI300X. Products of one architecture differ in size and clocks.
#[derive(Debug)]
pub struct Product {
    /// What people type for it, in lower case. Punctuation and the brand do not count.
    pub id: &'static str,
    pub name: &'static str,
    pub arch: &'static str,
    pub topology: Topology,
    pub memory: Memory,
}

/// Describes a product's memory. With the bytes that a channel moves in a cycle, these give the peak bandwidth.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Memory {
    pub(crate) clock_mhz: u32,
    pub channels: u32,
}

/// Holds the GPU that a user means by an architecture or a product.
#[derive(Clone, Debug)]
pub struct Typical {
    pub arch: String,
    /// Empty unless a product was named.
    pub product: &'static str,
    /// All unknown for an architecture of an unknown generation.
    pub topology: Topology,
}

impl Typical {
    /// Finds the GPU that a user means. `typed` is a product, with `-cpx` after it for one partition, or an
    /// architecture that may carry target features.
    pub fn named(typed: &str) -> Self {
        if let Some(product) = typed.trim().to_ascii_lowercase().strip_suffix("-cpx").and_then(Product::named) {
            return Self { arch: product.arch.into(), product: product.name, topology: product.topology.partition() };
        }
        if let Some(product) = Product::named(typed) {
            return Self { arch: product.arch.into(), product: product.name, topology: product.topology };
        }
        let arch = typed.split(':').next().unwrap_or_default().trim().to_ascii_lowercase();
        let topology = Product::named(Architecture::of(&arch).typical).map(|product| product.topology);
        Self { arch, product: "", topology: topology.unwrap_or_default() }
    }

    /// Says whether `agent` is such a GPU. Products of one architecture differ in their channels.
    pub fn describes(&self, agent: &Agent) -> bool {
        let shape = |topology: &Topology| (topology.compute_units, topology.xccs);
        agent.arch == self.arch && (self.product.is_empty() || shape(&agent.topology) == shape(&self.topology))
    }
}

impl Architecture {
    /// Returns the row of `arch`, or else that of its generation, or else one that knows nothing.
    pub fn of(arch: &str) -> &'static Self {
        let matches = |row: &&Self| {
            row.name.len() == arch.len()
                && row.name.bytes().zip(arch.bytes()).all(|(ours, theirs)| ours == b'?' || ours == theirs)
        };
        ARCHITECTURES.iter().find(matches).unwrap_or(&table::UNKNOWN)
    }

    /// Returns the names of the rows that are each for one architecture, oldest first.
    pub fn names() -> impl Iterator<Item = &'static str> {
        ARCHITECTURES.iter().map(|row| row.name).filter(|name| !name.contains('?'))
    }

    /// The name of the folder and the sets file that rocprof-compute has for `arch`.
    pub(crate) fn panels_of(arch: &str) -> &str {
        Self::of(arch).shared_panels.unwrap_or(arch)
    }

    /// The architectures for which rocprof-compute has the files of this name.
    pub(crate) fn sharing_panels(panels: &str) -> Vec<&str> {
        let sharing: Vec<&str> = Self::names().filter(|arch| Self::panels_of(arch) == panels).collect();
        if sharing.is_empty() { vec![panels] } else { sharing }
    }

    fn facts_of(&self, block: &str) -> Option<&BlockFacts> {
        self.blocks.iter().find(|facts| facts.names.split(' ').any(|name| name == block))
    }

    pub(super) fn is_32_bit(&self, block: &str) -> bool {
        self.facts_of(block).is_some_and(|facts| facts.is_32_bit)
    }

    /// Whether `block` is repeated in each WGP. Older SDKs do not give every such block that dimension.
    pub(super) fn is_in_wgps(&self, block: &Block) -> bool {
        let axes = self.facts_of(&block.name).map(|facts| facts.axes).unwrap_or_default();
        axes.iter().any(|axis| matches!(axis, Axis::Wgps | Axis::WgpSlots(_)))
            || block.dimensions.iter().any(|dimension| dimension.name == WGP)
    }

    pub(super) fn has_wgps_fused_off(&self, topology: &Topology) -> bool {
        let arrays = topology.shader_engines.saturating_mul(topology.arrays_per_engine);
        let is_uneven = arrays > 0 && !(topology.compute_units / 2).is_multiple_of(arrays);
        is_uneven || (1..self.full_compute_units).contains(&topology.compute_units)
    }

    /// What is known of a block without asking the SDK.
    pub(super) fn block(&self, name: &str, topology: &Topology) -> Block {
        let facts = self.facts_of(name);
        Block {
            name: name.into(),
            dimensions: facts.map(|facts| self.dimensions(facts.axes, topology)).unwrap_or_default(),
            spec: facts.map(|facts| facts.registers),
            live: None,
        }
    }

    fn dimensions(&self, axes: &[Axis], topology: &Topology) -> Vec<Dimension> {
        let arrays = topology.shader_engines.saturating_mul(topology.arrays_per_engine).max(1);
        let mut dimensions = Vec::new();
        if topology.xccs > 1 && axes.first().is_some_and(|axis| *axis != Axis::Aids) {
            dimensions.push(Dimension { name: XCC.into(), size: topology.xccs });
        }
        for axis in axes {
            let (name, size) = match *axis {
                Axis::Aids if topology.xccs <= table::XCCS_PER_AID => continue,
                Axis::Aids => (AID, topology.xccs.div_ceil(table::XCCS_PER_AID)),
                Axis::Engines => ("DIMENSION_SHADER_ENGINE", topology.shader_engines / topology.xccs.max(1)),
                Axis::Arrays => ("DIMENSION_SHADER_ARRAY", topology.arrays_per_engine),
                Axis::Wgps => (WGP, (topology.compute_units / 2).div_ceil(arrays)),
                Axis::WgpSlots(count) => (WGP, count),
                Axis::ComputeUnits => (INSTANCE, topology.compute_units.div_ceil(arrays).min(15) + 1),
                Axis::L2Channels => (INSTANCE, self.l2_channels),
                Axis::Instances(count) => (INSTANCE, count),
            };
            if size == 0 {
                return Vec::new();
            }
            dimensions.push(Dimension { name: name.into(), size });
        }
        dimensions
    }
}

impl Product {
    /// Takes `mi300x`, `AMD Instinct MI300X`, `RX 7900 XTX`, `7900xtx` and `strix-halo`.
    pub(crate) fn named(typed: &str) -> Option<&'static Self> {
        let typed = without_brand(typed);
        PRODUCTS.iter().find(|product| typed == without_brand(product.id) || typed == without_brand(product.name))
    }

    /// The ids of the products that `typed` is the start of, or else of those that look most like it.
    pub(super) fn like(typed: &str) -> Vec<String> {
        let start = without_brand(typed.trim_end_matches("-cpx"));
        let ids = PRODUCTS.iter().map(|product| product.id);
        let longer = ids.clone().filter(|id| !start.is_empty() && without_brand(id).starts_with(&start));
        let longer: Vec<String> = longer.map(Into::into).collect();
        if longer.is_empty() { lookup::near_misses(typed, ids) } else { longer }
    }

    /// The product that the driver or a recording describes. A partition is none, as it has only a share of the memory.
    pub fn described(name: &str, arch: &str, topology: &Topology) -> Option<&'static Self> {
        let name = without_brand(name);
        let fits = |product: &&Self| {
            product.arch == arch
                && product.topology.xccs == topology.xccs.max(1)
                && name.contains(&without_brand(product.name))
        };
        PRODUCTS.iter().filter(fits).max_by_key(|product| product.name.len())
    }

    /// For a GPU that its driver has no name for: the memory of the products that have just its compute units, XCCs and
    /// top clock, if they agree on that.
    pub(crate) fn memory_by_shape(arch: &str, topology: &Topology) -> Option<Memory> {
        let shape = |topology: &Topology| (topology.compute_units, topology.xccs, topology.max_clock_mhz);
        let mut alike =
            PRODUCTS.iter().filter(|product| product.arch == arch && shape(&product.topology) == shape(topology));
        let memory = alike.next()?.memory;
        if alike.all(|product| product.memory == memory) { Some(memory) } else { None }
    }
}

fn without_brand(name: &str) -> String {
    let mut key: String = name.chars().filter(char::is_ascii_alphanumeric).collect();
    key.make_ascii_lowercase();
    let mut rest = key.as_str();
    for brand in ["amd", "radeon", "instinct", "ai", "pro", "rx"] {
        rest = rest.strip_prefix(brand).unwrap_or(rest);
    }
    rest.trim_end_matches("graphics").into()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_product_is_found_as_people_write_it() {
        for (typed, arch) in [
            ("MI50", "gfx906"),
            ("AMD Instinct MI250X", "gfx90a"),
            ("mi-455x", "gfx1250"),
            ("Radeon RX 7900 XTX", "gfx1100"),
            ("9070xt", "gfx1201"),
            ("Radeon AI PRO R9700", "gfx1201"),
            ("Strix Halo", "gfx1151"),
            ("AMD Radeon 8060S Graphics", "gfx1151"),
            ("GFX942:sramecc+:xnack-", "gfx942"),
        ] {
            assert_eq!(Typical::named(typed).arch, arch);
        }
    }

    #[test]
    fn every_row_names_a_product_and_every_product_is_found_again() {
        for row in ARCHITECTURES {
            assert!(Product::named(row.typical).is_some(), "{}", row.name);
        }
        for product in PRODUCTS {
            assert_eq!(Product::named(product.id).unwrap().name, product.name);
            assert_eq!(Product::described(product.name, product.arch, &product.topology).unwrap().id, product.id);
        }
    }

    #[test]
    fn memory_roofs_are_the_advertised_bandwidths() {
        for (id, advertised) in [
            ("mi50", 1024.0),
            ("mi250x", 1638.0),
            ("mi325x", 6000.0),
            ("mi355x", 8000.0),
            ("mi455x", 23300.0),
            ("rx7900xtx", 960.0),
            ("strix-halo", 256.0),
        ] {
            let Product { memory, arch, .. } = Product::named(id).unwrap();
            let gigabytes = f64::from(memory.clock_mhz * memory.channels * Architecture::of(arch).channel_bytes) / 1e3;
            assert!((gigabytes / advertised - 1.0).abs() < 0.03, "{id}: {gigabytes}");
        }
    }

    #[test]
    fn a_later_chip_takes_after_its_generation() {
        let found = ["gfx1109", "gfx1159", "gfx1251", "gfx9999"].map(|arch| Architecture::of(arch).name);
        assert_eq!(found, ["gfx11??", "gfx115?", "gfx125?", ""]);
    }
}
