//! The CSV file of rocprof, the first profiler: one wide table, into which it has merged its passes.

use std::path::Path;

use super::builder::Builder;
use super::csv_file::CsvFile;
use super::filter::Filter;
use super::process::Process;
use super::table::{self, Headings};
use rocpmc_core::files::Error;
use rocpmc_core::request::name::Name;

const HEADINGS: Headings = Headings {
    dispatch: "Index",
    kernel: "KernelName",
    gpu: "gpu-id",
    process: Some("pid"),
    launch: ["grd", "wgr", "lds", "scr", "arch_vgpr", "accum_vgpr", "sgpr"],
    start: "BeginNs",
    end: "EndNs",
};

/// The columns that are not counters, separated by spaces.
const DESCRIPTIONS: &str = "Index KernelName gpu-id queue-id queue-index pid tid grd wgr lds scr vgpr arch_vgpr accum_vgpr \
                            sgpr fbar wave_size sig obj DispatchNs BeginNs EndNs CompleteNs DurationNs";

/// The headings of `file`, if they are rocprof's.
pub(super) fn headings_of(file: &CsvFile) -> Option<Headings> {
    if !file.has(HEADINGS.kernel) {
        return None;
    }
    // Older releases know only one kind of vector register.
    let launch = HEADINGS.launch.map(|name| if name == "arch_vgpr" && !file.has(name) { "vgpr" } else { name });
    Some(Headings { launch, ..HEADINGS })
}

pub(super) fn writes(path: &Path) -> bool {
    CsvFile::open(path).is_ok_and(|file| headings_of(&file).is_some())
}

pub(super) fn read(path: &Path, filter: &Filter) -> Result<Vec<Process>, Error> {
    let file = CsvFile::open(path)?;
    let headings = headings_of(&file).unwrap_or(HEADINGS);
    table::read_wide(file, &headings, Builder::new(filter), |headings, column| {
        let heading = &headings[column];
        let is_description = DESCRIPTIONS.split(' ').any(|known| known.eq_ignore_ascii_case(heading));
        let is_counter = heading.starts_with(char::is_alphabetic) && !is_description && Name::parse(heading).is_ok();
        if is_counter { Some(heading.clone()) } else { None }
    })
}
