//! The built-in metrics that come nearest to the names that people know from NVIDIA's Nsight Compute and nvprof.

/// The start of a name there, and the metric here. The first that fits counts.
const NEAREST: [(&str, &str); 32] = [
    ("dram__bytes_read", "hbm_read_bytes"),
    ("dram__bytes_write", "hbm_write_bytes"),
    ("dram__bytes", "hbm_rate"),
    ("dram__throughput", "hbm_peak_share"),
    ("gpu__dram_throughput", "hbm_peak_share"),
    ("gpu__compute_memory_throughput", "hbm_peak_share"),
    ("lts__t_sector_hit_rate", "l2_hit_rate"),
    ("lts__throughput", "l2_peak_share"),
    ("lts__t_bytes", "l2_rate"),
    ("l1tex__t_sector_hit_rate", "vector_l1_hit_rate"),
    ("l1tex__throughput", "vector_l1_peak_share"),
    ("l1tex__t_bytes", "vector_l1_rate"),
    ("l1tex__data_bank_conflicts", "lds_bank_conflicts"),
    ("l1tex__average_t_sectors_per_request", "lookups_per_instruction"),
    ("sm__throughput", "valu_utilisation"),
    ("sm__warps_active", "occupancy"),
    ("sm__cycles_active", "cus_active"),
    ("sm__pipe_tensor", "mfma_utilisation"),
    ("sm__inst_executed_pipe_tensor", "mfma_instruction_rate"),
    ("sm__inst_executed", "ipc"),
    ("smsp__inst_executed", "ipc"),
    ("sm__sass_thread_inst_executed_op", "flop_count"),
    ("smsp__sass_thread_inst_executed_op", "flop_count"),
    ("smsp__thread_inst_executed_per_inst_executed", "active_lanes"),
    ("smsp__warp_issue_stalled_long_scoreboard", "dependency_wait"),
    ("launch__registers_per_thread", "vector_registers"),
    ("launch__occupancy_limit_registers", "occupancy_by_registers"),
    ("launch__shared_mem_per_block", "lds_per_workgroup"),
    ("achieved_occupancy", "occupancy"),
    ("flop_count_", "flop_count"),
    ("gld_efficiency", "coalescing"),
    ("warp_execution_efficiency", "active_lanes"),
];

/// Returns the id of the built-in metric that is nearest to `name`, if that is one of NVIDIA's.
pub fn nearest_to_nvidia_name(name: &str) -> Option<&'static str> {
    NEAREST.iter().find(|(start, _)| name.starts_with(start)).map(|(_, id)| *id)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::metrics::own::BUILT_IN;

    #[test]
    fn each_name_leads_to_its_own_built_in_metric() {
        for (name, id) in NEAREST {
            assert_eq!(nearest_to_nvidia_name(&format!("{name}.sum")), Some(id));
            assert!(BUILT_IN.has(id), "{id}");
        }
    }
}
