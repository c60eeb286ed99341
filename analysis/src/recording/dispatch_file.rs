//! Tells the format of a file that holds the dispatches of a process, and has it read.

use std::path::{Path, PathBuf};

use rocpmc_core::files::Error;

use super::csv_file::CsvFile;
use super::folder::name_of;
use super::process::Process;
use super::table::{self, CallTables, Table};
use super::{Filter, rocpd, rocprofv3};

const ARCHIVES: [&str; 7] = [".tgz", ".tar", ".zip", ".tar.xz", ".tar.bz2", ".tar.zst", ".7z"];
/// rocprofv3's other outputs, which are for viewers.
const OTHER_OUTPUTS: [(&str, &str); 3] = [("results.json", "JSON"), (".pftrace", "Perfetto"), (".otf2", "OTF2")];

/// A process that is there in several formats is read in the first that has its counters.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum FileFormat {
    Rocpd,
    /// rocprofv3's table, with a row for each counter of a dispatch.
    LongTable,
    /// rocprofv2's table of one pass, with a column for each counter.
    WideTable,
    /// The same with all passes merged, as rocprof writes it and as the SDK's script pivots rocprofv3's.
    MergedTable,
    /// rocprofv3's table of dispatches, which has no counters.
    KernelTrace,
}

pub(super) struct DispatchFile {
    pub path: PathBuf,
    pub format: FileFormat,
    /// The start of its name, which the other files of its process share.
    pub prefix: String,
}

impl DispatchFile {
    fn new(path: &Path, format: FileFormat, prefix: &str) -> Self {
        Self { path: path.into(), format, prefix: prefix.trim_end_matches('_').into() }
    }

    /// Goes by the names that rocprofv3 gives its files.
    pub(super) fn by_name(path: &Path) -> Option<Self> {
        let (format, prefix) = match (rocpd::prefix_of(path), rocprofv3::prefix_of(path)) {
            (Some(prefix), _) => (FileFormat::Rocpd, prefix),
            (_, Some(prefix)) if rocprofv3::is_trace(path) => (FileFormat::KernelTrace, prefix),
            (_, prefix) => (FileFormat::LongTable, prefix?),
        };
        Some(Self::new(path, format, prefix))
    }

    /// Goes by what the file holds, since the older profilers and `rocpd merge` take any name.
    pub(super) fn by_content(path: &Path) -> Option<Self> {
        let (stem, suffix) = name_of(path).rsplit_once('.')?;
        let format = match suffix {
            "db" if rocpd::has_tables(path) => FileFormat::Rocpd,
            "csv" if !rocprofv3::writes(path) => FileFormat::of_table(path).ok()?,
            _ => return None,
        };
        Some(Self::new(path, format, stem.strip_suffix("results").unwrap_or(stem)))
    }

    /// Takes the one file that the user named, or says why it is no recording.
    pub(super) fn named(path: &Path) -> Result<Self, Error> {
        if let Some(problem) = why_unreadable(path) {
            return Err(Error::content(path, problem));
        }
        let format = if rocpd::is_database(path) {
            FileFormat::Rocpd
        } else if path.is_file() {
            FileFormat::of_table(path)?
        } else {
            // A pipe can be read only once, so its headings cannot be looked at first.
            FileFormat::LongTable
        };
        Ok(Self::new(path, format, ""))
    }

    pub(super) fn read(&self, filter: &Filter) -> Result<Vec<Process>, Error> {
        let path = &self.path;
        let read_wide =
            || Table::new(CsvFile::open(path)?, filter, &CallTables::default())?.read_wide(table::counter_at);
        match self.format {
            FileFormat::Rocpd => rocpd::read(path, filter),
            FileFormat::LongTable => rocprofv3::read(path, filter, |table| table.read_long(|name| name)),
            FileFormat::KernelTrace => rocprofv3::read(path, filter, |table| table.read_trace()),
            FileFormat::WideTable => read_wide(),
            FileFormat::MergedTable => {
                let merged = |process| Process { merged_from: Some(Vec::new()), ..process };
                Ok(read_wide()?.into_iter().map(merged).collect())
            }
        }
    }
}

impl FileFormat {
    fn of_table(path: &Path) -> Result<Self, Error> {
        let file = CsvFile::open(path)?;
        table::check_headings(&file)?;
        Ok(if file.has(table::COUNTER_NAME) || file.has(table::COUNTER_VALUE) {
            Self::LongTable
        } else if file.has("Grid_Size_X") {
            Self::KernelTrace
        } else if file.has("GPU_ID") && file.has("TID") && name_of(path).starts_with("results") {
            Self::WideTable
        } else {
            Self::MergedTable
        })
    }
}

/// Says what a file is that people may take for a recording, and what to do about it.
pub(super) fn why_unreadable(path: &Path) -> Option<String> {
    let name = name_of(path);
    if ARCHIVES.iter().any(|suffix| name.ends_with(suffix)) {
        return Some("it is an archive; unpack it, and name the folder".into());
    }
    let (_, kind) = OTHER_OUTPUTS.iter().find(|(ending, _)| name.ends_with(ending))?;
    Some(format!("it is rocprofv3's {kind} output; record with `rocprofv3 --output-format rocpd`, or csv"))
}
