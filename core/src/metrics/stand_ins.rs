//! Other ways to a built-in metric, for recordings that lack its counters. Most people record the SDK's derived
//! counters, and not the events that those are made of.

use super::written_formula::matches_any;

/// A stand-in gives the value of a built-in metric from other counters.
pub struct StandIn {
    pub metric: &'static str,
    /// Patterns, as in the keys of a metric file.
    architectures: &'static str,
    /// The value is the sum of those terms that were recorded.
    pub terms: &'static [&'static str],
    /// The stand-in is closer to the truth than the metric's own formula, whose counters more releases have.
    pub is_better: bool,
}

const fn stand_in(metric: &'static str, architectures: &'static str, terms: &'static [&'static str]) -> StandIn {
    StandIn { metric, architectures, terms, is_better: false }
}

/// Of several for one metric, the first that was recorded counts.
static STAND_INS: &[StandIn] = &[
    stand_in("hbm_read_bytes", "*", &["1024 * FETCH_SIZE"]),
    stand_in("hbm_read_bytes", "*", &["1024 * FetchSize"]),
    stand_in("hbm_read_bytes", "gfx950", &["32 * TCC_EA0_RDREQ_DRAM_32B"]),
    StandIn { is_better: true, ..stand_in("hbm_write_bytes", "gfx125*", &["32 * GC_EA_SE_SARB_DRAM_WR_SIZE_REQ_sum"]) },
    stand_in("hbm_write_bytes", "gfx9* gfx10* gfx11*", &["1024 * WRITE_SIZE"]),
    stand_in("hbm_write_bytes", "gfx9* gfx10* gfx11*", &["1024 * WriteSize"]),
    stand_in("hbm_write_bytes", "gfx950", &["32 * (TCC_EA0_WRREQ_WRITE_DRAM_32B + TCC_EA0_WRREQ_ATOMIC_DRAM_32B)"]),
    stand_in("l2_hit_rate", "*", &["L2CacheHit"]),
    stand_in("occupancy", "*", &["OccupancyPercent"]),
    stand_in("mfma_utilisation", "*", &["MfmaUtil"]),
    stand_in("valu_utilisation", "gfx9*", &["VALUBusy"]),
    // On RDNA 4 the SDK adds up the four SIMDs of a WGP.
    stand_in("valu_utilisation", "gfx120*", &["VALUBusy / 4"]),
    stand_in("active_lanes", "*", &["VALUUtilization"]),
    stand_in("memory_unit_busy", "*", &["MemUnitBusy"]),
    stand_in("lds_utilisation", "*", &["LdsUtil"]),
    // LDSBankConflict is a share of the GPU's time on CDNA, and of the LDS's own cycles on RDNA.
    stand_in("lds_conflict_time", "gfx9*", &["LDSBankConflict"]),
    stand_in("lds_bank_conflicts", "gfx10* gfx11* gfx120*", &["LDSBankConflict"]),
    stand_in("lds_bandwidth", "gfx908 gfx90a gfx94*", &["128 * (SQ_LDS_IDX_ACTIVE - SQ_LDS_BANK_CONFLICT) / $seconds"]),
    // These sums do not say which unit did the work, so each is set against the faster one.
    stand_in(
        "flop_peak_share",
        "gfx90a",
        &[
            "100 * TOTAL_16_OPS / (1024 * $cu_per_gpu * $max_sclk * 1e6 * $seconds)",
            "100 * TOTAL_32_OPS / (256 * $cu_per_gpu * $max_sclk * 1e6 * $seconds)",
            "100 * TOTAL_64_OPS / (256 * $cu_per_gpu * $max_sclk * 1e6 * $seconds)",
        ],
    ),
    stand_in(
        "flop_peak_share",
        "gfx94*",
        &[
            "100 * TOTAL_16_OPS / (2048 * $cu_per_gpu * $max_sclk * 1e6 * $seconds)",
            "100 * TOTAL_32_OPS / (256 * $cu_per_gpu * $max_sclk * 1e6 * $seconds)",
            "100 * TOTAL_64_OPS / (256 * $cu_per_gpu * $max_sclk * 1e6 * $seconds)",
        ],
    ),
    stand_in(
        "flop_peak_share",
        "gfx950",
        &[
            "100 * TOTAL_16_OPS / (4096 * $cu_per_gpu * $max_sclk * 1e6 * $seconds)",
            "100 * TOTAL_32_OPS / (256 * $cu_per_gpu * $max_sclk * 1e6 * $seconds)",
            "100 * TOTAL_64_OPS / (128 * $cu_per_gpu * $max_sclk * 1e6 * $seconds)",
        ],
    ),
];

impl StandIn {
    /// Goes through the stand-ins that `arch` has, the preferred ones first.
    pub fn on(arch: &str) -> impl Iterator<Item = &'static Self> {
        STAND_INS.iter().filter(move |stand_in| matches_any(stand_in.architectures, arch))
    }
}
