//! Joins the files of one request: their rows in order, and the files of definitions that those are given.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use indexmap::IndexMap;

use super::extra_counters::judge_definitions;
use super::file::{self, FileFinding, FileWarning, Format, PlacedWarning, RequestFile};
use super::{Misreading, Row, command};
use crate::catalog::{Definition, definition_file};
use crate::files::{self, Text};

const NO_COUNTER: &str = "it names no counter; a pass is a line such as `pmc: SQ_WAVES GRBM_COUNT`";

/// Holds a file of extra counters, from `-E` or from a job.
pub struct DefinitionFile {
    pub text: Text,
    entries: Vec<definition_file::Entry>,
    /// The positions of the rows whose runs are given the file, or `None` if all are.
    pub rows: Option<Vec<usize>>,
    /// What rocprofv3 would not read as written.
    pub findings: Vec<FileFinding>,
}

impl DefinitionFile {
    fn read(path: &Path, rows: Option<Vec<usize>>) -> Result<Self, files::Error> {
        let text = Text::read(path)?;
        let entries = definition_file::parse(&text)?;
        Ok(Self { findings: judge_definitions(&text, &entries), text, entries, rows })
    }

    /// Returns what the file defines for `arch`, and a warning if that is nothing.
    pub fn on(&self, arch: &str) -> (Vec<Definition>, Option<PlacedWarning>) {
        let definitions: Vec<Definition> = self.entries.iter().filter_map(|entry| entry.on(arch)).collect();
        let warning = FileWarning::NoDefinitions(arch.into());
        let warning =
            definitions.is_empty().then(|| PlacedWarning { path: self.text.path.clone(), line: None, warning });
        (definitions, warning)
    }
}

/// Holds the files of a request. A row's position counts through all of them.
pub struct RequestFiles {
    pub files: Vec<RequestFile>,
    pub definition_files: Vec<DefinitionFile>,
}

impl RequestFiles {
    /// The rows of `--pmc` come first, as under rocprofv3. A path may be a perfmon folder, or `-` for standard input.
    pub fn read(pmc_rows: &[String], paths: &[PathBuf], extra_counters: &[PathBuf]) -> Result<Self, files::Error> {
        let for_all = extra_counters.iter().map(|path| DefinitionFile::read(path, None));
        let mut all = Self { files: Vec::new(), definition_files: for_all.collect::<Result<_, _>>()? };
        let entries = all.definition_files.iter().flat_map(|file| &file.entries);
        let defined: HashSet<String> = entries.map(|entry| entry.name.clone()).collect();
        for path in paths {
            match path.to_str() {
                Some("-") => {
                    let text = Text::from_reader(Path::new("standard input"), std::io::stdin())?;
                    all.files.push(RequestFile::parse_with(text, &defined)?);
                }
                _ => match file::read_with(path, &defined)? {
                    files if path.is_dir() && files.iter().all(|file| file.rows.is_empty()) => {
                        return Err(files::Error::content(path, NO_COUNTER));
                    }
                    files => all.files.extend(files),
                },
            }
        }
        if !pmc_rows.is_empty() {
            all.files.iter_mut().for_each(RequestFile::judge_beside_options);
            all.files.insert(0, RequestFile::of_lists("--pmc", pmc_rows)?);
        }
        all.read_definitions_of_jobs(extra_counters)?;
        Ok(all)
    }

    fn read_definitions_of_jobs(&mut self, extra_counters: &[PathBuf]) -> Result<(), files::Error> {
        let mut rows_by_path: IndexMap<PathBuf, Vec<usize>> = IndexMap::new();
        for (first_row, file) in self.with_first_rows() {
            for named in file.definition_files.iter().filter(|named| !extra_counters.contains(&named.path)) {
                rows_by_path
                    .entry(named.path.clone())
                    .or_default()
                    .extend(named.rows.clone().map(|row| first_row + row));
            }
        }
        // Of several `-E` the last wins, and one that differs from a job's own file is an error.
        for file in &mut self.definition_files {
            if extra_counters.last() != Some(&file.text.path) || !rows_by_path.is_empty() {
                file.findings.push(FileFinding {
                    span: 0..0,
                    row: None,
                    misreading: Misreading::SeveralDefinitionFiles,
                });
            }
        }
        for (path, rows) in rows_by_path {
            self.definition_files.push(DefinitionFile::read(&path, Some(rows))?);
        }
        Ok(())
    }

    /// Fails on a file that names no counter, since it is probably the wrong file.
    pub fn require_counters(&self) -> Result<(), files::Error> {
        match self.files.iter().find(|file| file.rows.is_empty() && file.faults.is_empty() && !file.is_of_perfmon) {
            Some(file) if file.format == Format::Script => Err(files::Error::content(
                &file.text.path,
                "it names no counter; if another file has them, give that one",
            )),
            Some(file) => Err(files::Error::content(&file.text.path, NO_COUNTER)),
            None => Ok(()),
        }
    }

    /// Returns the first script, of which only running it would tell which passes it runs.
    pub fn script(&self) -> Option<&RequestFile> {
        let may_count = |file: &RequestFile| {
            !file.rows.is_empty() || !file.faults.is_empty() || command::is_mentioned(&file.text.content)
        };
        self.files.iter().find(|file| file.format == Format::Script && may_count(file))
    }

    /// Returns each file, with the position of its first row.
    pub fn with_first_rows(&self) -> impl Iterator<Item = (usize, &RequestFile)> {
        self.files.iter().scan(0, |next, file| Some((std::mem::replace(next, *next + file.rows.len()), file)))
    }

    /// Returns the rows of all the files.
    pub fn rows(&self) -> impl Iterator<Item = &Row> {
        self.files.iter().flat_map(|file| &file.rows)
    }

    /// Returns the positions of the rows that rocprof-compute runs.
    pub fn compute_rows(&self) -> impl Iterator<Item = usize> {
        let of_perfmon = self.with_first_rows().filter(|(_, file)| file.is_of_perfmon);
        of_perfmon.flat_map(|(first, file)| first..first + file.rows.len())
    }

    /// Returns the positions of the rows whose `--pmc` another follows.
    pub fn followed_rows(&self) -> impl Iterator<Item = usize> {
        self.with_first_rows().flat_map(|(first, file)| file.followed_rows.iter().map(move |row| first + row))
    }
}
