//! Counters that count rightly, but tell only the least or the most that a quantity can have been.

use super::Metric;
use super::written_formula::matches_any;
use crate::measure::Flag;

/// Says which metrics are only a bound, as far as they rest on certain counters.
pub struct OneSided {
    /// Either [`Flag::LowerBound`] or [`Flag::UpperBound`].
    pub flag: Flag,
    pub reason: &'static str,
    /// Patterns, as in the keys of a metric file.
    architectures: &'static str,
    pub counters: &'static [&'static str],
    is_affected: fn(&Metric) -> bool,
}

static ONE_SIDED: &[OneSided] = &[
    OneSided {
        flag: Flag::LowerBound,
        reason: "packed FLOPs count as half",
        architectures: "gfx9*",
        counters: &[
            "SQ_INSTS_VALU_ADD_F16",
            "SQ_INSTS_VALU_MUL_F16",
            "SQ_INSTS_VALU_FMA_F16",
            "SQ_INSTS_VALU_ADD_F32",
            "SQ_INSTS_VALU_MUL_F32",
            "SQ_INSTS_VALU_FMA_F32",
        ],
        is_affected: |metric| metric.unit.to_ascii_lowercase().contains("flop"),
    },
    OneSided {
        flag: Flag::LowerBound,
        reason: "TOTAL_*_OPS, integers included, over the matrix peak",
        architectures: "gfx9*",
        counters: &["TOTAL_16_OPS", "TOTAL_32_OPS", "TOTAL_64_OPS"],
        is_affected: |metric| metric.id == "flop_peak_share",
    },
    OneSided {
        flag: Flag::UpperBound,
        reason: "each write taken as 256 bytes",
        architectures: "gfx120*",
        counters: &["GL2C_EA_WRREQ"],
        is_affected: |metric| metric.id.starts_with("hbm_"),
    },
    OneSided {
        flag: Flag::UpperBound,
        reason: "all writes into L2",
        architectures: "gfx125*",
        counters: &["GL2C_WRITE_SECTORS"],
        is_affected: |metric| metric.id.starts_with("hbm_"),
    },
    OneSided {
        flag: Flag::UpperBound,
        reason: "unaligned stalls not counted",
        architectures: "gfx9*",
        counters: &["SQ_LDS_IDX_ACTIVE"],
        is_affected: |metric| {
            metric.id == "lds_bandwidth" && !metric.fields.iter().any(|field| field.formula.contains("UNALIGNED"))
        },
    },
];

impl OneSided {
    /// Goes through what would make `metric` a bound on `arch`, if it read the counters.
    pub fn of(metric: &Metric, arch: &str) -> impl Iterator<Item = &'static Self> {
        ONE_SIDED.iter().filter(move |entry| matches_any(entry.architectures, arch) && (entry.is_affected)(metric))
    }
}
