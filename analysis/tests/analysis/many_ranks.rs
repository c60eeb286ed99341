//! Results of `run --once` whose samples stay in their files until they are needed.

use std::path::Path;
use std::{fs, io};

use rocpmc_analysis::recording::{Filter, Recording};
use rocpmc_analysis::render::report::{Format, write};
use rocpmc_analysis::report::{By, Query, Reporter};
use rocpmc_core::catalog::Catalogs;

use crate::made_up_ranks::Job;
use crate::support::library;

fn record(folder: &Path) {
    let passes = [["SQ_WAVES", "TCC_HIT_sum", "TCC_MISS_sum"], ["SQ_WAVES", "SQ_INSTS_VALU", "GRBM_GUI_ACTIVE"]];
    let passes = passes.map(|pass| pass.map(String::from).into()).into();
    Job { ranks: 3, kernels: 4, dispatches: 60, passes, has_gaps: true }.record(folder);
}

fn json(recording: &Recording, by: By) -> io::Result<String> {
    let query = Query { by, figures: Format::Json.figures(), top: Some(20), ..Query::default() };
    let (reporter, report) = Reporter::new(recording, &query, &library(), &Catalogs::builtin()).unwrap();
    let mut text = Vec::new();
    write(&reporter, report, Format::Json, None, &mut text)?;
    Ok(String::from_utf8(text).unwrap())
}

#[test]
fn a_report_is_the_same_whether_or_not_samples_are_kept_in_memory() {
    let folder = tempfile::tempdir().unwrap();
    record(folder.path());
    for dispatches in [Vec::new(), vec![4..=40]] {
        let [kept, stored] = [false, true].map(|saves_memory| {
            let filter = Filter { saves_memory, dispatches: dispatches.clone(), ..Filter::default() };
            Recording::read(folder.path(), &filter).unwrap()
        });
        for by in [By::Kernel, By::Rank, By::Shape, By::Dispatch] {
            let expected = json(&kept, by).unwrap();
            assert!(
                expected.contains("l2_hit_rate") && json(&stored, by).unwrap() == expected,
                "{by:?} of {dispatches:?}"
            );
        }
    }
}

#[test]
fn a_file_that_goes_away_during_a_report_is_an_error() {
    let folder = tempfile::tempdir().unwrap();
    record(folder.path());
    let recording = Recording::read(folder.path(), &Filter { saves_memory: true, ..Filter::default() }).unwrap();
    fs::remove_dir_all(folder.path().join("rank_1")).unwrap();
    for by in [By::Kernel, By::Rank, By::Shape, By::Dispatch] {
        let error = json(&recording, by).unwrap_err().to_string();
        assert!(error.contains("rank_1") && error.contains("went away"), "{error}");
    }
}
