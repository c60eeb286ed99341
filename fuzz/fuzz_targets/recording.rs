//! Any bytes, under the name of any file that a profiler writes, give an error or a report.

#![no_main]

use std::sync::LazyLock;

use rocpmc_analysis::recording::{Filter, Recording};
use rocpmc_analysis::report::{By, Query, Reporter};
use rocpmc_core::catalog::{Catalogs, Install};
use rocpmc_core::metrics::Library;

const ALONE: [&str; 9] = [
    "1_counter_collection.csv",
    "1_results.db",
    "results_pmc_perf_0.csv",
    "pmc_perf.csv",
    "rocprof.csv",
    "1.turns",
    "1_kernel_trace.csv",
    "1_pc_sampling_stochastic.csv",
    "ps_file_results.json",
];
/// These are read only beside a file of counters.
const BESIDE: [&str; 4] = ["1_marker_api_trace.csv", "1_hip_api_trace.csv", "1_agent_info.csv", "sysinfo.csv"];
const COUNTERS: &str = "\
    Correlation_Id,Dispatch_Id,Agent_Id,Process_Id,Thread_Id,Grid_Size,Kernel_Name,Counter_Name,Counter_Value,\
    Start_Timestamp,End_Timestamp\n2,1,Agent 1,1,1,64,k,SQ_WAVES,2,100,200\n";

static LIBRARY: LazyLock<Library> =
    LazyLock::new(|| Library::new(Install { root: "/nonexistent".into(), config_dir: None }, &[]).unwrap());
static CATALOGS: LazyLock<Catalogs> = LazyLock::new(Catalogs::builtin);

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    for name in ALONE.into_iter().chain(BESIDE) {
        let folder = tempfile::tempdir().unwrap();
        std::fs::write(folder.path().join(name), bytes).unwrap();
        if BESIDE.contains(&name) {
            std::fs::write(folder.path().join(ALONE[0]), COUNTERS).unwrap();
        }
        let filter = Filter { by_region: name.contains("_api_"), ..Filter::default() };
        let Ok(recording) = Recording::read(folder.path(), &filter) else { continue };
        for by in [By::Kernel, By::Shape, By::Rank, By::Dispatch, By::Region] {
            let query = Query { by, arch: Some("gfx1100".into()), top: Some(4), ..Query::default() };
            let Ok((reporter, report)) = Reporter::new(&recording, &query, &LIBRARY, &CATALOGS) else { continue };
            for field in
                (0..report.kernels.len()).flat_map(|entry| reporter.metrics(entry)).flat_map(|metric| metric.values)
            {
                assert!(field.value.number().is_none_or(f64::is_finite));
            }
        }
    }
});
