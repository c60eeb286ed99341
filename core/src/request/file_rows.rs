//! The rows of a request file, which remember where each name was written.

use std::ops::Range;
use std::path::PathBuf;
use std::sync::LazyLock;

use regex::Regex;

use super::file_problems::{FileFault, FileWarning, PlacedWarning};
use super::{JobSettings, MAX_GROUPS, MAX_JOB_BYTES, MAX_VIOLATIONS, Misreading, Row, TooLarge};
use crate::files::{self, Text};

/// A span is a place in a file, in bytes of its text once that is decoded to UTF-8.
pub type Span = Range<usize>;

/// Names a kind of request file.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    /// `pmc:` lines.
    Rows,
    /// Names, and nothing else.
    List,
    /// rocprofv3's JSON or YAML.
    Jobs,
    /// Literal rocprofv3 commands.
    Command,
    /// The settings of the tool that is named. Only their counters are read.
    Settings(&'static str),
    /// Any other script or text. Only its counters are read, and not how it groups them.
    Script,
}

/// Marks a place at which rocprofv3 would not read the file as rocpmc does.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct FileFinding {
    pub span: Span,
    /// A position in [`RequestFile::rows`], if the finding is about one row.
    pub row: Option<usize>,
    pub misreading: Misreading,
}

/// Holds a file of extra counter definitions that a job or a command names.
#[derive(Clone, Debug)]
pub struct NamedDefinitions {
    pub path: PathBuf,
    /// The positions in [`RequestFile::rows`] whose runs are given it.
    pub rows: Range<usize>,
}

/// A request file holds the rows that a user wrote for some profiler, with the place of each name and fault.
#[derive(Debug)]
pub struct RequestFile {
    pub text: Text,
    pub format: Format,
    pub rows: Vec<Row>,
    /// Where each name of each row is.
    pub spans: Vec<Vec<Span>>,
    /// What could not be understood. The rows are still given, so that their faults can be reported too.
    pub faults: Vec<(Span, FileFault)>,
    pub warnings: Vec<PlacedWarning>,
    /// What was understood, but would not be by rocprofv3.
    pub findings: Vec<FileFinding>,
    pub definition_files: Vec<NamedDefinitions>,
    /// The positions in `rows` of each `--pmc` that another follows in the same command.
    pub followed_rows: Vec<usize>,
    /// The file is a pass of a perfmon folder, which rocprof-compute runs.
    pub is_of_perfmon: bool,
}

/// A name, and where it was written.
#[derive(Clone, Debug)]
pub(super) struct Word<'a> {
    pub span: Span,
    pub text: &'a str,
}

/// A name with any spaces inside its qualifiers, or else any other run of text between separators.
static WORD: LazyLock<Regex> = LazyLock::new(|| {
    let name = r"[A-Za-z0-9_]+(?:[ \t]*\[[ \t0-9:*-]*\]|\[)?(?:[ \t]*:[ \t]*[A-Za-z]+[ \t]*=[ \t]*[0-9]+)?";
    Regex::new(&format!(r#"(?:{name})?[^\s,;"'\\]*"#)).expect("the pattern is well formed")
});

/// Returns the names in `text`, however they are separated.
pub fn words(text: &str) -> impl Iterator<Item = &str> {
    WORD.find_iter(text).filter(|word| !word.is_empty()).map(|word| word.as_str())
}

/// Where `part`, which is a slice of `content`, lies in it.
pub(super) fn span_of(content: &str, part: &str) -> Span {
    let start = part.as_ptr().addr() - content.as_ptr().addr();
    start..start + part.len()
}

/// The names in `part`, which is a slice of `content`.
pub(super) fn placed_words<'a>(content: &str, part: &'a str) -> Vec<Word<'a>> {
    words(part).map(|text| Word { span: span_of(content, text), text }).collect()
}

/// Each line of `content`, without its `#` comment and the blanks around it.
pub(super) fn code_lines(content: &str) -> impl Iterator<Item = &str> {
    content.split(['\n', '\r']).map(|line| line.split('#').next().unwrap_or(line).trim())
}

/// The first name in `list` that touches a separator which rocprofv3 does not have, such as a quote.
pub(super) fn unknown_separator(list: &str) -> Option<Misreading> {
    for name in words(list) {
        let span = span_of(list, name);
        let neighbours = [list[..span.start].chars().next_back(), list[span.end..].chars().next()];
        for neighbour in neighbours.into_iter().flatten() {
            if !neighbour.is_ascii_whitespace() && neighbour != ',' && neighbour != ';' {
                return Some(Misreading::Separator { name: name.into(), neighbour });
            }
        }
    }
    None
}

impl RequestFile {
    /// Makes a file with no rows yet. Its content is added once that has been read.
    pub(super) fn new(text: &Text, format: Format) -> Self {
        Self {
            text: Text::new(&text.path, ""),
            format,
            rows: Vec::new(),
            spans: Vec::new(),
            faults: Vec::new(),
            warnings: Vec::new(),
            findings: Vec::new(),
            definition_files: Vec::new(),
            followed_rows: Vec::new(),
            is_of_perfmon: false,
        }
    }

    /// A row of no names asks for nothing, and is not added.
    pub(super) fn add_row(&mut self, names: Vec<Word>, job: &JobSettings, loose: bool) -> Result<(), TooLarge> {
        if names.is_empty() {
            return Ok(());
        }
        if job.bytes() > MAX_JOB_BYTES {
            return Err(TooLarge::JobSettings);
        }
        self.rows.push(Row { counters: names.iter().map(|name| name.text.into()).collect(), job: job.clone(), loose });
        self.spans.push(names.into_iter().map(|name| name.span).collect());
        if self.rows.len() > MAX_GROUPS { Err(TooLarge::Groups) } else { Ok(()) }
    }

    pub(super) fn add_finding(&mut self, span: Span, row: Option<usize>, misreading: Misreading) {
        if self.findings.len() < MAX_VIOLATIONS {
            self.findings.push(FileFinding { span, row, misreading });
        }
    }

    pub(super) fn warn(&mut self, text: &Text, offset: usize, warning: FileWarning) {
        if self.warnings.len() < MAX_VIOLATIONS && self.warnings.iter().all(|earlier| earlier.warning != warning) {
            self.warnings.push(PlacedWarning { path: text.path.clone(), line: Some(text.line_at(offset)), warning });
        }
    }

    pub(super) fn warn_of_whole(&mut self, warning: FileWarning) {
        if self.warnings.len() < MAX_VIOLATIONS {
            self.warnings.push(PlacedWarning { path: self.text.path.clone(), line: None, warning });
        }
    }

    /// rocprofv3 looks for `path`, written at `span`, in the current folder. rocpmc also looks beside this file.
    pub(super) fn add_definition_file(&mut self, path: &str, span: Span, rows: Range<usize>) {
        let mut found = PathBuf::from(path);
        if !found.exists() {
            found = files::folder_of(&self.text.path).join(path);
            self.add_finding(span, None, Misreading::DefinitionsElsewhere(path.into()));
        }
        self.definition_files.push(NamedDefinitions { path: found, rows });
    }
}
