//! Tells the kinds of request file apart, and has each read.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

pub use super::file_problems::{FileFault, FileWarning, PlacedWarning};
pub use super::file_rows::{FileFinding, Format, NamedDefinitions, RequestFile, Span, words};
use super::file_rows::{code_lines, placed_words, unknown_separator};
pub use super::script::ForeignName;
use super::{JobSettings, MAX_ITEMS, Misreading, command, jobs_file, script, text_file};
use crate::files::{self, Encoding, Text};

/// Text that only another tool's settings have, and that tool.
const OTHER_TOOLS: [(&str, &str); 6] = [
    ("_ROCM_EVENTS", "rocprof-sys"),
    ("[omnistat.", "omnistat"),
    (":::", "PAPI"),
    ("ROCM_METRICS", "TAU"),
    ("CALI_ROCPROFILER", "Caliper"),
    ("EVENTSET", "LIKWID"),
];

impl RequestFile {
    /// Reads the rows of `text`. The kind of file is told by its suffix or, failing that, by its content.
    pub fn parse(text: Text) -> Result<Self, files::Error> {
        Self::parse_with(text, &HashSet::new())
    }

    /// `defined` has the names of the user's own counters, which a script may have among its other words.
    pub(super) fn parse_with(text: Text, defined: &HashSet<String>) -> Result<Self, files::Error> {
        if words(&text.content).nth(MAX_ITEMS).is_some() {
            return Err(files::Error::content(&text.path, format!("it has more than {MAX_ITEMS} words; split it")));
        }
        if text.content.contains('\0') {
            return Err(files::Error::content(&text.path, "it is not text; save it as UTF-8"));
        }
        let mut file = Self::new(&text, format_of(&text));
        let too_large = |limit| files::Error::content(&text.path, limit);
        let is_understood = match file.format {
            Format::Jobs => jobs_file::read(&text, &mut file)?,
            Format::Rows | Format::List => text_file::read(&text, &mut file).map(|()| true).map_err(too_large)?,
            Format::Command => command::read(&text, defined, &mut file).map_err(too_large)?,
            Format::Settings(_) | Format::Script => false,
        };
        if !is_understood {
            if !matches!(file.format, Format::Settings(_)) {
                file.format = Format::Script;
                file.warn_of_whole(FileWarning::OnlyNames(command::options_in_script(&text.content)));
            }
            script::read(&text, defined, &mut file).map_err(too_large)?;
        }
        let is_readable = matches!(text.encoding, Encoding::Utf8 | Encoding::Utf8WithMark);
        if !is_readable && matches!(file.format, Format::Rows | Format::List | Format::Jobs) {
            let first_bad = text.content.find(char::REPLACEMENT_CHARACTER).unwrap_or_default();
            file.add_finding(first_bad..first_bad, None, Misreading::Encoding);
        }
        Ok(Self { text, ..file })
    }

    /// Makes a row of each list of names, as when each is given to rocprofv3's `--pmc`. Messages call them lines of
    /// `name`.
    pub(super) fn of_lists(name: &str, lists: &[String]) -> Result<Self, files::Error> {
        let lines: Vec<String> = lists.iter().map(|list| list.replace('\n', " ")).collect();
        let text = Text::new(name, lines.join("\n"));
        let mut file = Self::new(&text, Format::Command);
        for line in text.content.split('\n') {
            let names = placed_words(&text.content, line);
            let Some(first) = names.first() else {
                return Err(files::Error::content(&text.path, "each one must name a counter"));
            };
            if let Some(misreading) = unknown_separator(line) {
                file.add_finding(first.span.clone(), Some(file.rows.len()), misreading);
            }
            file.add_row(names, &JobSettings::default(), false)
                .map_err(|limit| files::Error::content(&text.path, limit))?;
        }
        file.followed_rows.extend(0..file.rows.len().saturating_sub(1));
        Ok(Self { text, ..file })
    }

    /// Adds what goes wrong when rocprofv3 is given this file and also rows on its command line.
    pub(super) fn judge_beside_options(&mut self) {
        if let Some(row) = self.rows.iter().position(|row| row.job.rotates) {
            self.add_finding(self.spans[row][0].clone(), None, Misreading::RotationWithOptions);
        }
    }

    /// rocprofv3 chooses its parser by the suffix alone.
    fn judge_suffix(&mut self) {
        let suffix = self.text.path.extension().unwrap_or_default();
        let is_one_of = |known: &[&str]| known.iter().any(|known| suffix == *known);
        let wanted = match self.format {
            Format::Rows | Format::List if !is_one_of(&["txt", "text"]) => ".txt",
            Format::Jobs if !is_one_of(&["yaml", "yml", "json"]) => ".yaml or .json",
            _ => return,
        };
        self.add_finding(0..0, None, Misreading::Suffix(wanted));
    }
}

fn format_of(text: &Text) -> Format {
    let content = &text.content;
    let is_script = content.starts_with("#!") || has_suffix(&text.path, &["sh", "bash", "sbatch", "slurm"]);
    let is_marked = |marker: &str| content.contains(marker) && code_lines(content).any(|line| line.contains(marker));
    let has_rows = || code_lines(content).any(|line| line.starts_with("pmc:"));
    if serde_json::from_str::<Vec<Vec<String>>>(content).is_ok() {
        Format::Settings("another tool")
    } else if has_suffix(&text.path, &["json", "yaml", "yml"]) || looks_like_jobs(content) {
        Format::Jobs
    } else if is_script || command::is_mentioned(content) {
        Format::Command
    } else if let Some((_, tool)) = OTHER_TOOLS.iter().find(|(marker, _)| is_marked(marker) && !has_rows()) {
        // A variable may hold more counters.
        if is_marked("$") { Format::Script } else { Format::Settings(tool) }
    } else if text_file::is_rows_or_list(content) {
        Format::Rows
    } else {
        Format::Script
    }
}

fn has_suffix(path: &Path, suffixes: &[&str]) -> bool {
    path.extension().is_some_and(|found| suffixes.iter().any(|suffix| found.eq_ignore_ascii_case(suffix)))
}

fn looks_like_jobs(content: &str) -> bool {
    let first = content.lines().map(str::trim).find(|line| !line.is_empty() && !line.starts_with('#'));
    first.is_some_and(|line| ["{", "jobs", "---"].iter().any(|start| line.starts_with(start)))
}

/// Reads one file, or every pass of a rocprof-compute `perfmon` folder or of the workload that holds one.
pub fn read(path: &Path) -> Result<Vec<RequestFile>, files::Error> {
    read_with(path, &HashSet::new())
}

pub(super) fn read_with(path: &Path, defined: &HashSet<String>) -> Result<Vec<RequestFile>, files::Error> {
    if !path.is_dir() {
        let mut file = RequestFile::parse_with(Text::read(path)?, defined)?;
        // What comes through a pipe has no name yet.
        if path.is_file() && path != Path::new("/dev/stdin") {
            file.judge_suffix();
        }
        return Ok(vec![file]);
    }
    let folder = Some(path.join("perfmon")).filter(|inner| inner.is_dir()).unwrap_or_else(|| path.into());
    // The other YAML files there are counter definitions.
    let is_pass = |path: &PathBuf| match path.file_name().and_then(|name| name.to_str()) {
        Some(name) if has_suffix(path, &["txt"]) => !name.starts_with('.'),
        Some(name) => {
            name.starts_with("pmc_perf") && has_suffix(path, &["yaml"]) && !path.with_extension("txt").exists()
        }
        None => false,
    };
    let mut paths: Vec<PathBuf> = files::list(&folder)?.into_iter().filter(is_pass).collect();
    // Numbered files come first, and 2 before 10.
    paths.sort_by_cached_key(|path| {
        let number = path.file_stem().and_then(|stem| stem.to_str()?.rsplit('_').next()?.parse::<u32>().ok());
        (number.is_none(), number)
    });
    // rocprof-compute reads these itself, so what rocprofv3 would make of them does not matter.
    let read_pass = |path: &PathBuf| {
        Ok(RequestFile { is_of_perfmon: true, findings: Vec::new(), ..RequestFile::parse(Text::read(path)?)? })
    };
    paths.iter().map(read_pass).collect()
}
