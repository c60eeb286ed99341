//! Request files of any kind, read into rows that remember where each name was written.

use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use regex::Regex;

use super::{Job, MAX_GROUPS, MAX_ITEMS, MAX_JOB_BYTES, Row, TooLarge, jobs_file, text_file};
use crate::files::{self, Text};

/// Bytes of the decoded file.
pub type Span = Range<usize>;

#[derive(Debug)]
pub struct RequestFile {
    pub text: Text,
    pub rows: Vec<Row>,
    /// Where each name of each row is.
    pub spans: Vec<Vec<Span>>,
    /// What could not be understood. The rows are still given, so that their faults can be reported too.
    pub faults: Vec<(Span, String)>,
    pub warnings: Vec<String>,
    /// The files of extra counter definitions that its jobs name.
    pub(super) definition_files: Vec<PathBuf>,
}

/// A name with any spaces inside its qualifiers, or else any other run of text between separators.
static WORD: LazyLock<Regex> = LazyLock::new(|| {
    let name = r"[A-Za-z0-9_]+(?:[ \t]*\[[ \t0-9:*-]*\]|\[)?(?:[ \t]*:[ \t]*[A-Za-z]+[ \t]*=[ \t]*[0-9]+)?";
    Regex::new(&format!(r#"(?:{name})?[^\s,;"'\\]*"#)).expect("the pattern is well formed")
});

/// The words of `text`, each with its offset.
pub(super) fn words(text: &str) -> impl Iterator<Item = (usize, &str)> {
    WORD.find_iter(text).filter(|word| !word.is_empty()).map(|word| (word.start(), word.as_str()))
}

impl RequestFile {
    /// The kind of file is told by its suffix or, failing that, by how it starts.
    pub fn parse(text: Text) -> Result<Self, files::Error> {
        if words(&text.content).nth(MAX_ITEMS).is_some() {
            return Err(files::Error::content(&text.path, format!("it has more than {MAX_ITEMS} words; split it")));
        }
        if text.content.contains('\0') {
            return Err(files::Error::content(&text.path, "it is not text; save it as UTF-8"));
        }
        let mut file = Self {
            text: Text::new(&text.path, ""),
            rows: Vec::new(),
            spans: Vec::new(),
            faults: Vec::new(),
            warnings: Vec::new(),
            definition_files: Vec::new(),
        };
        if has_suffix(&text.path, &["json", "yaml", "yml"]) || looks_like_jobs(&text.content) {
            jobs_file::read(&text, &mut file)?;
        } else {
            text_file::read(&text.content, &mut file).map_err(|limit| files::Error::content(&text.path, limit))?;
        }
        Ok(Self { text, ..file })
    }

    /// rocprofv3 seeks these in the current folder. Failing that, they are sought beside this file.
    pub fn definition_paths(&self) -> impl Iterator<Item = PathBuf> {
        let beside = |path: &PathBuf| files::folder_of(&self.text.path).join(path);
        self.definition_files.iter().map(move |path| if path.exists() { path.clone() } else { beside(path) })
    }

    /// Each name comes with its place. A row of no names asks for nothing, and is not added.
    pub(super) fn add_row<'a>(
        &mut self,
        names: impl IntoIterator<Item = (Span, &'a str)>,
        job: &Job,
        loose: bool,
    ) -> Result<(), TooLarge> {
        let (spans, counters): (Vec<Span>, Vec<String>) =
            names.into_iter().map(|(span, name)| (span, name.into())).unzip();
        if counters.is_empty() {
            return Ok(());
        }
        if job.bytes() > MAX_JOB_BYTES {
            return Err(TooLarge::Job);
        }
        self.rows.push(Row { counters, job: job.clone(), loose });
        self.spans.push(spans);
        if self.rows.len() > MAX_GROUPS { Err(TooLarge::Groups) } else { Ok(()) }
    }
}

fn has_suffix(path: &Path, suffixes: &[&str]) -> bool {
    path.extension().is_some_and(|found| suffixes.iter().any(|suffix| found.eq_ignore_ascii_case(suffix)))
}

fn looks_like_jobs(content: &str) -> bool {
    let first = content.lines().map(str::trim).find(|line| !line.is_empty() && !line.starts_with('#'));
    first.is_some_and(|line| ["{", "jobs", "---"].iter().any(|start| line.starts_with(start)))
}

/// One file, or every pass of a rocprof-compute `perfmon` folder or of the workload that holds one.
pub fn read(path: &Path) -> Result<Vec<RequestFile>, files::Error> {
    if !path.is_dir() {
        return Ok(vec![RequestFile::parse(Text::read(path)?)?]);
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
    paths.iter().map(|path| RequestFile::parse(Text::read(path)?)).collect()
}
