//! The one table of architectures and products. A new GPU is a new row.
//!
//! Registers and instances are as AMD's aqlprofile reports them, and the products' shapes, clocks and bandwidths as AMD
//! advertises them. Which counters each has is in `counters.txt`, and the formulas of metrics in `builtin.toml`.

use super::Axis::{Aids, Arrays, ComputeUnits, Engines, Instances, L2Channels, WgpSlots, Wgps};
use super::{Architecture, Axis, BlockFacts, Memory, Product};
use crate::catalog::known_defects::{KnownDefect, Subject};
use crate::catalog::{Release, Topology};

/// The first row that matches counts, so those for later chips of a generation come last.
pub(crate) static ARCHITECTURES: &[Architecture] = &[
    Architecture { name: "gfx900", typical: "mi25", ..GCN },
    Architecture { name: "gfx906", typical: "mi50", ..GCN },
    Architecture { name: "gfx908", typical: "mi100", l2_channels: 32, ..GCN },
    Architecture { name: "gfx90a", typical: "mi210", l2_channels: 32, ..GCN },
    Architecture { name: "gfx940", typical: "mi300a", ..CDNA3 },
    Architecture { name: "gfx941", ..CDNA3 },
    Architecture { name: "gfx942", ..CDNA3 },
    Architecture {
        name: "gfx950",
        typical: "mi350x",
        older_sdks_halve_registers: true,
        channel_bits: 64,
        lds_banks: 64,
        defects: &[HALF_FETCH_SIZE, BANDWIDTH_EA, NO_BUBBLES],
        ..GCN
    },
    Architecture { name: "gfx1010", typical: "rx5700xt", ..RDNA2 },
    Architecture { name: "gfx1030", ..RDNA2 },
    Architecture { name: "gfx1031", typical: "rx6700xt", ..RDNA2 },
    Architecture { name: "gfx1032", typical: "rx6600xt", ..RDNA2 },
    Architecture { name: "gfx1036", typical: "raphael", channel_bytes: 16, channel_bits: 0, ..RDNA2 },
    Architecture { name: "gfx1100", full_compute_units: 96, ..RDNA3 },
    Architecture { name: "gfx1101", typical: "rx7800xt", full_compute_units: 60, ..RDNA3 },
    Architecture { name: "gfx1102", typical: "rx7600", full_compute_units: 32, ..RDNA3 },
    Architecture {
        name: "gfx1103",
        typical: "phoenix",
        full_compute_units: 12,
        channel_bytes: 16,
        channel_bits: 0,
        ..RDNA3
    },
    Architecture { name: "gfx1150", typical: "strix-point", full_compute_units: 16, ..RDNA35 },
    Architecture { name: "gfx1151", full_compute_units: 40, defects: &[FUSED_OFF_WGPS, HALF_THE_CHANNELS], ..RDNA35 },
    Architecture { name: "gfx1152", typical: "krackan-point", full_compute_units: 8, ..RDNA35 },
    Architecture { name: "gfx1153", typical: "820m", ..RDNA35 },
    Architecture { name: "gfx1170", ..GFX117 },
    Architecture { name: "gfx1171", ..GFX117 },
    Architecture { name: "gfx1200", typical: "rx9060xt", l2_channels: 16, ..RDNA4 },
    Architecture { name: "gfx1201", ..RDNA4 },
    Architecture { name: "gfx1250", ..CDNA5 },
    Architecture { name: "gfx9??", ..GCN },
    Architecture { name: "gfx10??", ..RDNA2 },
    Architecture { name: "gfx115?", ..RDNA35 },
    Architecture { name: "gfx117?", ..GFX117 },
    Architecture { name: "gfx11??", ..RDNA3 },
    Architecture { name: "gfx120?", ..RDNA4 },
    Architecture { name: "gfx125?", ..CDNA5 },
];

/// These are the known products, each with its id, name, architecture, shape, memory clock in MHz and memory channels.
pub static PRODUCTS: &[Product] = &[
    product("mi25", "AMD Instinct MI25", "gfx900", gcn(64, 1, 4, 10, 1500), 945, 16),
    product("vega64", "AMD Radeon RX Vega 64", "gfx900", gcn(64, 1, 4, 10, 1546), 945, 16),
    product("mi50", "AMD Instinct MI50", "gfx906", gcn(60, 1, 4, 10, 1725), 1000, 32),
    product("mi60", "AMD Instinct MI60", "gfx906", gcn(64, 1, 4, 10, 1800), 1000, 32),
    product("radeon-vii", "AMD Radeon VII", "gfx906", gcn(60, 1, 4, 10, 1750), 1000, 32),
    product("mi100", "AMD Instinct MI100", "gfx908", gcn(120, 1, 8, 10, 1502), 1200, 32),
    product("mi210", "AMD Instinct MI210", "gfx90a", gcn(104, 1, 8, 8, 1700), 1600, 32),
    // Each of the two dies of these is a GPU of its own.
    product("mi250", "AMD Instinct MI250", "gfx90a", gcn(104, 1, 8, 8, 1700), 1600, 32),
    product("mi250x", "AMD Instinct MI250X", "gfx90a", gcn(110, 1, 8, 8, 1700), 1600, 32),
    product("mi300a", "AMD Instinct MI300A", "gfx942", gcn(228, 6, 24, 8, 2100), 1300, 128),
    product("mi300x", "AMD Instinct MI300X", "gfx942", gcn(304, 8, 32, 8, 2100), 1300, 128),
    product("mi308x", "AMD Instinct MI308X", "gfx942", gcn(80, 4, 16, 8, 1420), 1300, 128),
    product("mi325x", "AMD Instinct MI325X", "gfx942", gcn(304, 8, 32, 8, 2100), 1500, 128),
    product("mi350x", "AMD Instinct MI350X", "gfx950", gcn(256, 8, 32, 8, 2200), 2000, 128),
    product("mi355x", "AMD Instinct MI355X", "gfx950", gcn(256, 8, 32, 8, 2400), 2000, 128),
    product("mi455x", "AMD Instinct MI455X", "gfx1250", MI455X, 1900, 384),
    product("rx5700xt", "AMD Radeon RX 5700 XT", "gfx1010", RX_5700_XT, 875, 16),
    product("rx6950xt", "AMD Radeon RX 6950 XT", "gfx1030", rdna(80, 4, 2, 2310), 1125, 16),
    product("rx6900xt", "AMD Radeon RX 6900 XT", "gfx1030", rdna(80, 4, 2, 2250), 1000, 16),
    product("rx6800xt", "AMD Radeon RX 6800 XT", "gfx1030", rdna(72, 4, 2, 2250), 1000, 16),
    product("rx6800", "AMD Radeon RX 6800", "gfx1030", rdna(60, 3, 2, 2105), 1000, 16),
    product("w6800", "AMD Radeon PRO W6800", "gfx1030", rdna(60, 3, 2, 2320), 1000, 16),
    product("rx6700xt", "AMD Radeon RX 6700 XT", "gfx1031", rdna(40, 2, 2, 2581), 1000, 12),
    product("rx6600xt", "AMD Radeon RX 6600 XT", "gfx1032", rdna(32, 2, 2, 2589), 1000, 8),
    product("rx6600", "AMD Radeon RX 6600", "gfx1032", rdna(28, 2, 2, 2491), 875, 8),
    product("rx7900xtx", "AMD Radeon RX 7900 XTX", "gfx1100", rdna(96, 6, 2, 2500), 1250, 24),
    product("rx7900xt", "AMD Radeon RX 7900 XT", "gfx1100", rdna(84, 6, 2, 2400), 1250, 20),
    product("rx7900gre", "AMD Radeon RX 7900 GRE", "gfx1100", rdna(80, 6, 2, 2245), 1125, 16),
    product("w7900", "AMD Radeon PRO W7900", "gfx1100", rdna(96, 6, 2, 2495), 1125, 24),
    product("w7800", "AMD Radeon PRO W7800", "gfx1100", rdna(70, 5, 2, 2525), 1125, 16),
    product("rx7800xt", "AMD Radeon RX 7800 XT", "gfx1101", rdna(60, 3, 2, 2430), 1219, 16),
    product("rx7700xt", "AMD Radeon RX 7700 XT", "gfx1101", rdna(54, 3, 2, 2544), 1125, 12),
    product("rx7600xt", "AMD Radeon RX 7600 XT", "gfx1102", rdna(32, 2, 2, 2755), 1125, 8),
    product("rx7600", "AMD Radeon RX 7600", "gfx1102", rdna(32, 2, 2, 2655), 1125, 8),
    product("rx9070xt", "AMD Radeon RX 9070 XT", "gfx1201", rdna(64, 4, 2, 2970), 1250, 16),
    product("rx9070", "AMD Radeon RX 9070", "gfx1201", rdna(56, 4, 2, 2520), 1250, 16),
    product("r9700", "AMD Radeon AI PRO R9700", "gfx1201", rdna(64, 4, 2, 2920), 1250, 16),
    product("rx9060xt", "AMD Radeon RX 9060 XT", "gfx1200", rdna(32, 2, 2, 3130), 1250, 8),
    // The GPUs inside processors, with the fastest memory that each takes.
    product("raphael", "AMD Radeon 610M", "gfx1036", rdna(2, 1, 1, 2200), 1300, 4),
    product("phoenix", "AMD Radeon 780M", "gfx1103", rdna(12, 1, 2, 2700), 1875, 4),
    product("strix-point", "AMD Radeon 890M", "gfx1150", rdna(16, 1, 2, 2900), 2000, 4),
    product("880m", "AMD Radeon 880M", "gfx1150", rdna(12, 1, 2, 2900), 2000, 4),
    product("strix-halo", "AMD Radeon 8060S", "gfx1151", rdna(40, 2, 2, 2900), 2000, 8),
    product("8050s", "AMD Radeon 8050S", "gfx1151", rdna(32, 2, 2, 2800), 2000, 8),
    product("krackan-point", "AMD Radeon 860M", "gfx1152", rdna(8, 1, 1, 3000), 2000, 4),
    product("820m", "AMD Radeon 820M", "gfx1153", rdna(2, 1, 1, 2800), 2000, 4),
];

pub(super) const UNKNOWN: Architecture = Architecture {
    name: "",
    typical: "",
    shared_panels: None,
    blocks: &[],
    l2_channels: 0,
    full_compute_units: 0,
    accumulates: true,
    needs_stable_power: false,
    older_sdks_halve_registers: false,
    least_firmware: 0,
    cycles_per_count: 1,
    channel_bytes: 32,
    channel_bits: 0,
    pipes: 0,
    lds_banks: 0,
    compute_units_per_scalar_cache: 0,
    defects: &[],
};

/// Vega, and CDNA 1 to 4.
const GCN: Architecture = Architecture {
    channel_bits: 128,
    typical: "mi300x",
    blocks: &[
        blocks("GRBM CPC CPF", 2, ONE),
        blocks("GDS", 4, ONE),
        blocks("SQ", 8, IN_ENGINES),
        blocks("SPI", 6, IN_ENGINES),
        blocks("SX", 4, IN_ENGINES),
        blocks("TA TD", 2, &[Engines, ComputeUnits]),
        blocks("TCP", 4, &[Engines, ComputeUnits]),
        blocks("TCC", 4, &[L2Channels]),
        blocks("TCA", 4, &[Instances(32)]),
        blocks("GCEA", 2, &[]),
    ],
    l2_channels: 16,
    cycles_per_count: 4,
    pipes: 4,
    lds_banks: 32,
    compute_units_per_scalar_cache: 2,
    ..UNKNOWN
};

const CDNA3: Architecture = Architecture { least_firmware: 186, channel_bits: 64, defects: &[BANDWIDTH_EA], ..GCN };

/// RDNA 1 counts in the same way.
const RDNA2: Architecture = Architecture {
    channel_bits: 16,
    typical: "rx6900xt",
    blocks: &[
        blocks("GRBM CPC CPF", 2, ONE),
        blocks("GDS", 4, ONE),
        blocks("SQ", 8, IN_ENGINES),
        blocks("SPI", 6, IN_ENGINES),
        blocks("SX", 4, IN_ENGINES),
        blocks("TA", 2, &[Engines, Instances(16)]),
        blocks("TCP", 4, &[Engines, Arrays, Instances(16)]),
        blocks("GL2C", 4, &[L2Channels]),
        blocks("GL1A GL1C GL2A", 4, &[]),
        blocks("TD GCEA GCR GUS", 2, &[]),
    ],
    l2_channels: 32,
    needs_stable_power: true,
    ..UNKNOWN
};

const RDNA3: Architecture = Architecture {
    typical: "rx7900xtx",
    blocks: &[
        blocks("GRBM CPC CPF", 2, ONE),
        blocks("GDS", 4, ONE),
        narrow(blocks("SQ", 8, &[Engines, Arrays, Wgps])),
        blocks("SQG", 8, IN_ENGINES),
        blocks("SPI", 6, IN_ENGINES),
        blocks("SX", 4, IN_ENGINES),
        blocks("TA", 2, &[Engines, Instances(16)]),
        blocks("TD", 2, &[Engines, Arrays, Wgps, Instances(2)]),
        blocks("TCP", 4, &[Engines, Arrays, Wgps, Instances(2)]),
        blocks("GL2C", 4, &[L2Channels]),
        blocks("GL1A GL1C GL2A", 4, &[]),
        blocks("GCEA GCR GUS", 2, &[]),
    ],
    defects: &[FUSED_OFF_WGPS],
    ..RDNA2
};

const RDNA35: Architecture = Architecture {
    typical: "strix-halo",
    shared_panels: Some("gfx115x"),
    blocks: &[
        blocks("GRBM CPC CPF", 2, ONE),
        narrow(blocks("SQ", 8, &[Engines, Arrays, Wgps])),
        blocks("SQG", 8, IN_ENGINES),
        blocks("SPI", 6, IN_ENGINES),
        blocks("TA", 2, &[Engines, Instances(2)]),
        blocks("TD", 2, &[Engines, Arrays, Wgps, Instances(2)]),
        blocks("TCP", 4, &[Engines, Arrays, Wgps, Instances(2)]),
        blocks("GL1A GL1C", 4, &[Engines, Arrays, Instances(4)]),
        blocks("GL2A", 4, &[Instances(4)]),
        blocks("GL2C", 4, &[L2Channels]),
        blocks("GCEA", 2, &[Instances(16)]),
    ],
    l2_channels: 8,
    channel_bytes: 16,
    channel_bits: 0,
    pipes: 2,
    lds_banks: 32,
    compute_units_per_scalar_cache: 2,
    ..RDNA3
};

/// The SDK gives these the counters of gfx1150. No product is known, so that chip's shape stands in.
const GFX117: Architecture = Architecture { typical: "strix-point", shared_panels: None, defects: &[], ..RDNA35 };

const RDNA4: Architecture = Architecture {
    typical: "rx9070xt",
    blocks: &[
        blocks("GRBM CPC CPF", 2, ONE),
        // The SDK reports 16 registers here, and aborts at the ninth.
        narrow(blocks("SQ", 8, &[Engines, Arrays, Wgps])),
        blocks("SQG", 8, IN_ENGINES),
        blocks("SPI", 6, IN_ENGINES),
        blocks("TA TD", 2, &[Engines, Arrays, Wgps, Instances(2)]),
        blocks("TCP", 4, &[Engines, Arrays, Wgps, Instances(2)]),
        blocks("GL2C", 4, &[L2Channels]),
        blocks("GL1A GL1C GL2A CHA CHC GC_UTCL1 GC_UTCL2 RPB", 4, &[]),
        blocks("GCEA GCEA_SE GCR CPG GRBMH RLC SDMA", 2, &[]),
    ],
    accumulates: false,
    defects: &[NO_WAVE_CYCLES, NO_WRITE_SIZES, FETCH_SIZE_WITHOUT_256],
    ..RDNA2
};

const CDNA5: Architecture = Architecture {
    typical: "mi455x",
    blocks: &[
        blocks("GRBM CPC CPF", 2, ONE),
        blocks("GRBMH", 2, IN_ENGINES),
        blocks("GRBMA", 2, &[Aids, Instances(1)]),
        narrow(blocks("SQ", 8, &[Engines, Arrays, WgpSlots(9)])),
        blocks("SQG", 8, IN_ENGINES),
        blocks("SPI", 6, IN_ENGINES),
        blocks("TCP", 8, &[Engines, Arrays, WgpSlots(9), Instances(2)]),
        blocks("GL1A", 4, IN_ENGINES),
        blocks("GL1C", 4, &[Engines, Instances(12)]),
        blocks("GL2A", 4, &[Aids, Instances(24)]),
        blocks("GL2C", 4, &[Aids, Instances(96)]),
        blocks("GCEA_SE", 2, &[Aids, Instances(96)]),
        blocks("CHA", 4, ONE),
        blocks("CHC GLARBA", 4, &[Instances(2)]),
        blocks("GLARBC", 4, &[Instances(24)]),
        blocks("SDMA", 6, &[]),
        blocks("GC_UTCL1", 4, &[]),
        blocks("GCR", 2, &[]),
        blocks("GC_CANE", 1, &[]),
    ],
    pipes: 4,
    lds_banks: 32,
    ..UNKNOWN
};

const HALF_FETCH_SIZE: KnownDefect = KnownDefect {
    subject: Subject::Formula { counter: "FETCH_SIZE", faulty_part: "TCC_BUBBLE" },
    fixed_in: Some(Release::new(7, 12)),
    problem: "FETCH_SIZE gives half the bytes, as it reads an event that stays 0 on this GPU \
              (https://github.com/ROCm/rocm-systems/pull/2501); use hbm_read_bytes",
};

const NO_BUBBLES: KnownDefect = KnownDefect {
    subject: Subject::Event("TCC_BUBBLE"),
    fixed_in: None,
    problem: "TCC_BUBBLE stays 0 on this GPU, so a formula that takes it for the reads of 128 bytes gives half the \
              bytes (https://github.com/ROCm/rocm-systems/pull/2501); use hbm_read_bytes",
};

const HALF_THE_CHANNELS: KnownDefect = KnownDefect {
    subject: Subject::SomeChannelsOf("GL2C"),
    fixed_in: Some(Release::new(7, 12)),
    problem: "the SDK reads 4 of this GPU's 8 L2 channels, so their counts and the memory traffic are halved \
              (https://github.com/ROCm/rocm-systems/pull/3100)",
};

const BANDWIDTH_EA: KnownDefect = KnownDefect {
    subject: Subject::Formula { counter: "BANDWIDTH_EA", faulty_part: "(TCC_BUBBLE_sum-TCC_EA0_RDREQ_sum)" },
    fixed_in: Some(Release::new(7, 12)),
    problem: "BANDWIDTH_EA subtracts read requests where it should add them; use the metrics of the set `memory`",
};

const FUSED_OFF_WGPS: KnownDefect = KnownDefect {
    subject: Subject::BlocksInWgpsIfSomeAreFusedOff,
    fixed_in: Some(Release::new(10, 0)),
    problem: "the SDK reads some WGPs of this GPU twice and others never, since some are fused off, so even totals are \
              wrong (https://github.com/ROCm/rocm-systems/pull/8229)",
};

const NO_WAVE_CYCLES: KnownDefect = KnownDefect {
    subject: Subject::Event("SQ_WAVE_CYCLES"),
    fixed_in: None,
    problem: "SQ_WAVE_CYCLES is reported to read 0 on RDNA 4 (https://github.com/ROCm/rocm-systems/issues/8523)",
};

const NO_WRITE_SIZES: KnownDefect = KnownDefect {
    subject: Subject::Event("GL2C_EA_WRREQ_64B"),
    fixed_in: None,
    problem: "GL2C_EA_WRREQ_64B is reported to read 0 on RDNA 4 (https://github.com/ROCm/rocprofiler-sdk/issues/158)",
};

const FETCH_SIZE_WITHOUT_256: KnownDefect = KnownDefect {
    subject: Subject::Formula { counter: "FETCH_SIZE", faulty_part: "GL2C_EA_RDREQ_128B_sum*128)" },
    fixed_in: Some(Release::new(10, 0)),
    problem: "FETCH_SIZE leaves out reads of 256 bytes, and so is reported to read 0 \
              (https://github.com/ROCm/rocm-systems/pull/8022); use hbm_read_bytes",
};

/// This many XCCs share each of the dies that hold gfx1250's L2 cache.
pub(super) const XCCS_PER_AID: u32 = 4;

const ONE: &[Axis] = &[Instances(1)];
const IN_ENGINES: &[Axis] = &[Engines, Instances(1)];

const RX_5700_XT: Topology = Topology { waves_per_simd: 20, ..rdna(40, 2, 2, 1905) };
/// AMD has published its compute units, XCCs and peak rates. The engines and arrays are a guess.
const MI455X: Topology = Topology { xccs: 8, simds_per_cu: 4, ..rdna(256, 16, 2, 2400) };

const fn blocks(names: &'static str, registers: u32, axes: &'static [Axis]) -> BlockFacts {
    BlockFacts { names, registers, axes, is_32_bit: false }
}

const fn narrow(blocks: BlockFacts) -> BlockFacts {
    BlockFacts { is_32_bit: true, ..blocks }
}

const fn product(
    id: &'static str,
    name: &'static str,
    arch: &'static str,
    topology: Topology,
    clock_mhz: u32,
    channels: u32,
) -> Product {
    Product { id, name, arch, topology, memory: Memory { clock_mhz, channels } }
}

const fn gcn(compute_units: u32, xccs: u32, shader_engines: u32, waves_per_simd: u32, max_clock_mhz: u32) -> Topology {
    Topology {
        compute_units,
        xccs,
        shader_engines,
        arrays_per_engine: 1,
        simds_per_cu: 4,
        wave_size: 64,
        waves_per_simd,
        max_clock_mhz,
    }
}

const fn rdna(compute_units: u32, shader_engines: u32, arrays_per_engine: u32, max_clock_mhz: u32) -> Topology {
    Topology {
        compute_units,
        xccs: 1,
        shader_engines,
        arrays_per_engine,
        simds_per_cu: 2,
        wave_size: 32,
        waves_per_simd: 16,
        max_clock_mhz,
    }
}
