//! Any bytes, under the name of any file that a profiler writes, give an error or a report in every format.
//!
//! The first byte picks the name, so a seed is one byte and then a real file.

#![no_main]

use std::io;
use std::path::Path;
use std::sync::LazyLock;

use rocpmc_analysis::recording::Recording;
use rocpmc_analysis::recording::pc_samples::PcSamples;
use rocpmc_analysis::render::report::{self, Format};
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
const BESIDE: [&str; 5] =
    ["1_marker_api_trace.csv", "1_hip_api_trace.csv", "1_agent_info.csv", "sysinfo.csv", "rocpmc.json"];
const COUNTERS: &str = "\
    Correlation_Id,Dispatch_Id,Agent_Id,Process_Id,Thread_Id,Grid_Size,Kernel_Name,Counter_Name,Counter_Value,\
    Start_Timestamp,End_Timestamp\n2,1,Agent 1,1,1,64,k,SQ_WAVES,2,100,200\n";
const GROUPINGS: [By; 5] = [By::Kernel, By::Shape, By::Rank, By::Dispatch, By::Region];
const FORMATS: [Format; 5] = [Format::Table, Format::Markdown, Format::Csv, Format::Json, Format::Html];

static LIBRARY: LazyLock<Library> =
    LazyLock::new(|| Library::new(Install { root: "/nonexistent".into(), config_dir: None }, &[]).unwrap());
static CATALOGS: LazyLock<Catalogs> = LazyLock::new(Catalogs::builtin);

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let Some((choice, content)) = bytes.split_first() else { return };
    let name = ALONE.into_iter().chain(BESIDE).cycle().nth(usize::from(*choice)).unwrap();
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join(name), content).unwrap();
    if BESIDE.contains(&name) {
        std::fs::write(folder.path().join(ALONE[0]), COUNTERS).unwrap();
    }
    // The length picks the rest, since most changes to an input change it too.
    let (by, format) = (GROUPINGS[bytes.len() % 5], FORMATS[bytes.len() / 5 % 5]);
    let query = Query { arch: Some("gfx942".into()), top: Some(4), figures: format.figures_by(by), ..Query::default() };
    report_on(folder.path(), &query.grouped_by(by), format);
});

fn report_on(folder: &Path, query: &Query, format: Format) {
    if let Ok(Some(samples)) = PcSamples::read(folder, &query.filter)
        && let Ok(report) = samples.report(query)
    {
        report::write_samples(&report, format, None, &mut io::sink()).unwrap();
    }
    let Ok(recording) = Recording::read(folder, &query.filter) else { return };
    let Ok((reporter, report)) = Reporter::new(&recording, query, &LIBRARY, &CATALOGS) else { return };
    for field in (0..report.kernels.len()).flat_map(|entry| reporter.metrics(entry)).flat_map(|metric| metric.values) {
        assert!(field.value.number().is_none_or(f64::is_finite));
    }
    report::write(&reporter, report, format, None, &mut io::sink()).unwrap();
}
