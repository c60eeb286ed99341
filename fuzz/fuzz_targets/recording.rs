//! Any bytes, under the name of any file that a profiler writes, give an error or a report.

#![no_main]

use std::sync::LazyLock;

use rocpmc_analysis::recording::{Filter, Recording};
use rocpmc_analysis::report::{By, Query, Reporter};
use rocpmc_core::catalog::{Catalogs, Install};
use rocpmc_core::metrics::Library;

const NAMES: [&str; 6] =
    ["1_counter_collection.csv", "1_results.db", "results_pmc_perf_0.csv", "pmc_perf.csv", "rocprof.csv", "1.turns"];

static LIBRARY: LazyLock<Library> =
    LazyLock::new(|| Library::new(Install { root: "/nonexistent".into(), config_dir: None }, &[]).unwrap());
static CATALOGS: LazyLock<Catalogs> = LazyLock::new(Catalogs::builtin);

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    for name in NAMES {
        let folder = tempfile::tempdir().unwrap();
        std::fs::write(folder.path().join(name), bytes).unwrap();
        let Ok(recording) = Recording::read(folder.path(), &Filter::default()) else { continue };
        for by in [By::Kernel, By::Shape, By::Rank, By::Dispatch] {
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
