//! What a name from another GPU generation, or from one of AMD's monitors, is called on this GPU.
//!
//! The meanings of the names are from AMD's rocprofiler-sdk, device-metrics-exporter and RDC.

use super::{Catalog, CounterId, lookup};

/// An equivalent is what to suggest in place of a name that this GPU lacks.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Equivalent {
    /// A counter, a built-in metric or a formula, as it is shown to people.
    pub name: String,
    /// The equivalent counts the same thing, so it may replace the name.
    pub sure: bool,
    /// What must be collected for it.
    pub counters: Vec<CounterId>,
    /// How it is computed, if it takes several counters.
    pub metric: Option<EquivalentMetric>,
}

/// Says how to ask for an equivalent that is a metric and not a counter.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum EquivalentMetric {
    BuiltIn {
        id: &'static str,
    },
    /// The formula is in the language of rocpmc's own metrics.
    Formula {
        id: &'static str,
        formula: &'static str,
    },
}

/// Pairs of names that AMD defines alike, or whose totals are the same.
const SYNONYMS: [(&str, &str); 5] = [
    ("Wavefronts", "SQ_WAVES"),
    ("GPUBusy", "GPU_UTIL"),
    ("FetchSize", "FETCH_SIZE"),
    ("WriteSize", "WRITE_SIZE"),
    ("MemWrites32B", "WRITE_REQ_32B"),
];

/// A derived counter of older GPUs that can be computed on others too.
struct Classic {
    name: &'static str,
    formula: &'static str,
    /// The built-in metric that has this formula.
    built_in: Option<&'static str>,
    sure: bool,
}

const fn same(name: &'static str, formula: &'static str) -> Classic {
    Classic { name, formula, built_in: None, sure: true }
}

const fn near(name: &'static str, formula: &'static str) -> Classic {
    Classic { name, formula, built_in: None, sure: false }
}

/// Of the rows with one name, the first whose counters the GPU has wins.
const CLASSICS: [Classic; 17] = [
    Classic { built_in: Some("l2_hit_rate"), ..same("L2CacheHit", "100 * TCC_HIT / (TCC_HIT + TCC_MISS)") },
    Classic { built_in: Some("l2_hit_rate"), ..same("L2CacheHit", "100 * GL2C_HIT / (GL2C_HIT + GL2C_MISS)") },
    same("VALUInsts", "SQ_INSTS_VALU / SQ_WAVES"),
    same("SALUInsts", "SQ_INSTS_SALU / SQ_WAVES"),
    same("SFetchInsts", "SQ_INSTS_SMEM / SQ_WAVES"),
    same("GDSInsts", "SQ_INSTS_GDS / SQ_WAVES"),
    same("MemUnitBusy", "100 * TA_BUSY_max / $GRBM_GUI_ACTIVE_PER_XCD"),
    same("WriteUnitStalled", "100 * TCC_WRREQ_STALL_max / $GRBM_GUI_ACTIVE_PER_XCD"),
    // Newer GPUs cannot tell the flat instructions that reach only the LDS from the others.
    near("LDSInsts", "SQ_INSTS_LDS / SQ_WAVES"),
    near("FlatVMemInsts", "SQ_INSTS_FLAT / SQ_WAVES"),
    near("VFetchInsts", "SQ_INSTS_TEX_LOAD / SQ_WAVES"),
    near("VWriteInsts", "SQ_INSTS_TEX_STORE / SQ_WAVES"),
    // The unit of the waiting time differs between generations.
    near("ALUStalledByLDS", "SQ_WAIT_INST_LDS / SQ_WAVES / $GRBM_GUI_ACTIVE_PER_XCD"),
    near("VALUBusy", "SQ_INST_CYCLES_VALU / $GRBM_GUI_ACTIVE_PER_XCD"),
    near("VALUBusy", "SQ_INSTS_VALU / $GRBM_GUI_ACTIVE_PER_XCD"),
    near("SALUBusy", "SQ_INSTS_SALU / $GRBM_GUI_ACTIVE_PER_XCD"),
    near("WriteUnitStalled", "TCC_EA0_WRREQ_STALL / $GRBM_GUI_ACTIVE_PER_XCD"),
];

/// How the monitors' field names start: the exporter's, with and without its usual prefix, and RDC's.
const MONITOR_PREFIXES: [&str; 3] = ["AMD_GPU_PROF_", "GPU_PROF_", "RDC_FI_PROF_"];

/// The rest of a field's name, the counter behind it, and whether the field is just that counter. The other fields
/// are named after their counters.
const MONITOR_FIELDS: [(&str, &str, bool); 22] = [
    ("GUI_UTIL_PERCENT", "GPU_UTIL", true),
    ("GPU_UTIL_PERCENT", "GPU_UTIL", true),
    ("OCCUPANCY_PERCENT", "OccupancyPercent", true),
    ("TENSOR_ACTIVE_PERCENT", "MfmaUtil", true),
    ("VALU_PIPE_ISSUE_UTIL", "ValuPipeIssueUtil", true),
    ("SM_ACTIVE", "VALUBusy", true),
    ("OCCUPANCY_ELAPSED", "GRBM_GUI_ACTIVE", true),
    ("OCCUPANCY_PER_ACTIVE_CU", "MeanOccupancyPerActiveCU", true),
    ("OCC_PER_ACTIVE_CU", "MeanOccupancyPerActiveCU", true),
    ("OCCUPANCY_PER_CU", "MeanOccupancyPerCU", true),
    ("ACTIVE_CYCLES", "GRBM_GUI_ACTIVE", true),
    ("ACTIVE_WAVES", "SQ_WAVES", true),
    ("ELAPSED_CYCLES", "GRBM_COUNT", true),
    // RDC computes these from the counter, most as a rate.
    ("OCC_ELAPSED", "MeanOccupancyPerActiveCU", false),
    ("EVAL_MEM_R_BW", "FETCH_SIZE", false),
    ("EVAL_MEM_W_BW", "WRITE_SIZE", false),
    ("EVAL_FLOPS_16", "TOTAL_16_OPS", false),
    ("EVAL_FLOPS_32", "TOTAL_32_OPS", false),
    ("EVAL_FLOPS_64", "TOTAL_64_OPS", false),
    ("EVAL_FLOPS_16_PERCENT", "TOTAL_16_OPS", false),
    ("EVAL_FLOPS_32_PERCENT", "TOTAL_32_OPS", false),
    ("EVAL_FLOPS_64_PERCENT", "TOTAL_64_OPS", false),
];

/// Prefixes that stand for each other, and whether that is sure. The first that gives a counter wins.
const PREFIXES: [(&str, &str, bool); 10] = [
    ("TCC_EA_", "TCC_EA0_", true),
    ("GL2C_MC_", "GL2C_EA_", true),
    ("TCC_HIT", "GL2C_HIT", true),
    ("TCC_MISS", "GL2C_MISS", true),
    // CDNA and RDNA size their requests differently, so a formula does not carry over with the name.
    ("TCC_EA_", "GL2C_EA_", false),
    ("TCC_EA0_", "GL2C_EA_", false),
    ("TCC_EA_", "GL2C_MC_", false),
    ("TCC_EA0_", "GL2C_MC_", false),
    ("TCC_", "GL2C_", false),
    ("SQ_LDS_", "SQC_LDS_", false),
];

/// Returns what in `catalog` corresponds to `name`, which it lacks.
pub fn equivalent(catalog: &Catalog, name: &str) -> Option<Equivalent> {
    let Some(field) = MONITOR_PREFIXES.into_iter().find_map(|prefix| without_prefix(name, prefix)) else {
        return of_other_generation(catalog, name);
    };
    let listed = MONITOR_FIELDS.into_iter().find(|(known, ..)| known.eq_ignore_ascii_case(field));
    let (_, name, sure) = listed.unwrap_or((field, field, true));
    let found = counter(catalog, name, true).or_else(|| of_other_generation(catalog, name))?;
    Some(Equivalent { sure: sure && found.sure, ..found })
}

fn without_prefix<'a>(name: &'a str, prefix: &str) -> Option<&'a str> {
    let (start, rest) = name.split_at_checked(prefix.len())?;
    if start.eq_ignore_ascii_case(prefix) { Some(rest) } else { None }
}

fn counter(catalog: &Catalog, name: &str, sure: bool) -> Option<Equivalent> {
    let counter = lookup::find(catalog, name)?;
    Some(Equivalent { name: catalog.name(counter).into(), sure, counters: vec![counter], metric: None })
}

fn of_other_generation(catalog: &Catalog, name: &str) -> Option<Equivalent> {
    for (classic, modern) in SYNONYMS {
        if classic.eq_ignore_ascii_case(name) {
            return counter(catalog, modern, true);
        }
    }
    let mut classics = CLASSICS.iter().filter(|classic| classic.name.eq_ignore_ascii_case(name));
    if let Some(found) = classics.find_map(|classic| classic.on(catalog)) {
        return Some(found);
    }
    let mut both_ways = PREFIXES.into_iter().flat_map(|(a, b, sure)| [(a, b, sure), (b, a, sure)]);
    both_ways.find_map(|(from, to, sure)| counter(catalog, &format!("{to}{}", without_prefix(name, from)?), sure))
}

impl Classic {
    fn on(&self, catalog: &Catalog) -> Option<Equivalent> {
        let mut counters = Vec::new();
        for word in self.formula.split([' ', '(', ')']) {
            let name = if word == "$GRBM_GUI_ACTIVE_PER_XCD" { "GRBM_GUI_ACTIVE" } else { word };
            if name.starts_with(char::is_alphabetic) && !counters.contains(&catalog.id(name)?) {
                counters.push(catalog.id(name)?);
            }
        }
        let (name, metric) = match self.built_in {
            Some(id) => (id, EquivalentMetric::BuiltIn { id }),
            None => (self.formula, EquivalentMetric::Formula { id: self.name, formula: self.formula }),
        };
        Some(Equivalent { name: name.into(), sure: self.sure, counters, metric: Some(metric) })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::catalog::Catalogs;

    #[test]
    fn names_carry_over_in_both_directions() {
        for (arch, name, expected) in [
            ("gfx942", "TCC_EA_RDREQ_sum", Some(("TCC_EA0_RDREQ_sum", true))),
            ("gfx90a", "tcc_ea0_rdreq_sum", Some(("TCC_EA_RDREQ_sum", true))),
            ("gfx1100", "TCC_HIT_sum", Some(("GL2C_HIT_sum", true))),
            ("gfx942", "GL2C_EA_RDREQ_32B", Some(("TCC_EA0_RDREQ_32B", false))),
            ("gfx942", "TCC_EA_NOTHING", None),
            ("gfx942", "L2CacheHit", Some(("l2_hit_rate", true))),
            ("gfx950", "wavefronts", Some(("SQ_WAVES", true))),
            ("gfx942", "VALUInsts", Some(("SQ_INSTS_VALU / SQ_WAVES", true))),
            ("gfx942", "amd_gpu_prof_tensor_active_percent", Some(("MfmaUtil", true))),
            ("gfx942", "GPU_PROF_CPC_CPC_STAT_BUSY", Some(("CPC_CPC_STAT_BUSY", true))),
            ("gfx942", "RDC_FI_PROF_EVAL_MEM_R_BW", Some(("FETCH_SIZE", false))),
            ("gfx1100", "gpu_prof_tensor_active_percent", None),
        ] {
            let found = equivalent(&Catalogs::builtin().typical(arch).unwrap(), name);
            assert_eq!(found.as_ref().map(|found| (found.name.as_str(), found.sure)), expected, "{name} on {arch}");
        }
    }
}
