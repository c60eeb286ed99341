//! Eight GPUs, with the blocks that SDK 1.0.0 has counters for and the sizes it reports for them.

use crate::Dimension::{Instance, ShaderArray, ShaderEngine, Wgp};
use crate::{Block, Gpu};

impl Gpu {
    pub fn mi100() -> Self {
        let gpu = Self { cu_count: 120, cu_per_simd_array: 16, max_waves_per_simd: 10, ..Self::instinct(1, 8) };
        gpu.identified("gfx908", 90008, "AMD Instinct MI100", 0x738c).with_gfx9_blocks(16, 32)
    }

    pub fn mi210() -> Self {
        let gpu = Self { cu_count: 104, cu_per_simd_array: 14, ..Self::instinct(1, 8) };
        gpu.identified("gfx90a", 90010, "AMD Instinct MI210", 0x740f).with_gfx9_blocks(14, 32)
    }

    pub fn mi300a() -> Self {
        let gpu = Self { cu_count: 228, cu_per_simd_array: 10, ..Self::instinct(6, 4) };
        gpu.identified("gfx942", 90402, "AMD Instinct MI300A", 0x74a0).with_gfx9_blocks(11, 16)
    }

    pub fn mi300x() -> Self {
        let gpu = Self { cu_count: 304, cu_per_simd_array: 10, ..Self::instinct(8, 4) };
        gpu.identified("gfx942", 90402, "AMD Instinct MI300X", 0x74a1).with_gfx9_blocks(11, 16)
    }

    pub fn mi350x() -> Self {
        let gpu = Self { cu_count: 256, cu_per_simd_array: 9, ..Self::instinct(8, 4) };
        gpu.identified("gfx950", 90500, "AMD Instinct MI350X", 0x75a0).with_gfx9_blocks(9, 16)
    }

    pub fn rx6900xt() -> Self {
        Self::radeon(4, 10)
            .identified("gfx1030", 100300, "AMD Radeon RX 6900 XT", 0x73bf)
            .with_block("SQ", 8, &[(ShaderEngine, 4), (Instance, 1)])
            .with_block("TA", 2, &[(ShaderEngine, 4), (Instance, 16)])
    }

    pub fn rx7900xtx() -> Self {
        Self::radeon(6, 8)
            .identified("gfx1100", 110000, "AMD Radeon RX 7900 XTX", 0x744c)
            .with_block("SQ", 8, &[(ShaderEngine, 6), (ShaderArray, 2), (Wgp, 4)])
            .with_block("TA", 2, &[(ShaderEngine, 6), (Instance, 16)])
    }

    /// The SDK accepts 16 SQ counters here, though the hardware has 8 registers. TA has no WGP dimension, so
    /// the four WGPs of a shader array share their record ids.
    pub fn rx9070xt() -> Self {
        let mut gpu = Self::radeon(4, 8).identified("gfx1201", 120001, "AMD Radeon RX 9070 XT", 0x7550).with_block(
            "SQ",
            16,
            &[(ShaderEngine, 4), (ShaderArray, 2), (Wgp, 4)],
        );
        let dimensions = [(ShaderEngine, 4), (ShaderArray, 2), (Instance, 2)].into();
        gpu.blocks.insert("TA".into(), Block { registers: 2, dimensions, records_per_position: 4 });
        gpu
    }

    fn instinct(num_xcc: u32, engines_per_xcc: u32) -> Self {
        Self {
            name: String::new(),
            product_name: String::new(),
            gfx_target_version: 0,
            device_id: 0,
            num_xcc,
            num_shader_banks: num_xcc * engines_per_xcc,
            simd_arrays_per_engine: 1,
            cu_count: 0,
            cu_per_simd_array: 0,
            simd_per_cu: 4,
            wave_front_size: 64,
            max_waves_per_simd: 8,
            // Plausible rather than measured, and the same for every model.
            max_engine_clk_fcompute: 2100,
            fw_version: 192,
            has_unique_id: true,
            render_node_readable: true,
            hidden: false,
            blocks: Default::default(),
        }
        .with_block("GRBM", 2, &[(Instance, 1)])
    }

    fn radeon(engines: u32, cu_per_simd_array: u32) -> Self {
        Self {
            simd_arrays_per_engine: 2,
            cu_count: engines * 2 * cu_per_simd_array,
            cu_per_simd_array,
            simd_per_cu: 2,
            wave_front_size: 32,
            max_waves_per_simd: 16,
            ..Self::instinct(1, engines)
        }
        .with_block("GL2C", 4, &[(Instance, 32)])
    }

    fn identified(self, name: &str, gfx_target_version: u32, product_name: &str, device_id: u16) -> Self {
        Self { name: name.into(), gfx_target_version, product_name: product_name.into(), device_id, ..self }
    }

    fn with_gfx9_blocks(self, texture_units: usize, l2_channels: usize) -> Self {
        let engines = (ShaderEngine, (self.num_shader_banks / self.num_xcc) as usize);
        self.with_block("CPC", 2, &[(Instance, 1)])
            .with_block("CPF", 2, &[(Instance, 1)])
            .with_block("SPI", 6, &[engines, (Instance, 1)])
            .with_block("SQ", 8, &[engines, (Instance, 1)])
            .with_block("TA", 2, &[engines, (Instance, texture_units)])
            .with_block("TD", 2, &[engines, (Instance, texture_units)])
            .with_block("TCP", 4, &[engines, (Instance, texture_units)])
            .with_block("TCA", 4, &[(Instance, 32)])
            .with_block("TCC", 4, &[(Instance, l2_channels)])
    }
}
