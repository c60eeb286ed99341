//! `pmc:` files as rocprof v1 and rocprofv3 take them, and bare lists of names.

use std::collections::HashMap;

use super::file_problems::{FileFault, FileWarning};
use super::file_rows::{Format, RequestFile, Word, code_lines, placed_words, span_of, unknown_separator, words};
use super::name::Name;
use super::{JobSettings, Misreading, TooLarge};
use crate::files::{Encoding, Text};

/// One of rocprof v1's filters, and how to say the same to rocprofv3.
struct FilterKey {
    key: &'static str,
    remedy: &'static str,
}

const FILTER_KEYS: [FilterKey; 3] = [
    FilterKey { key: "kernel", remedy: "in YAML it is `kernel_include_regex`" },
    FilterKey { key: "gpu", remedy: "write NAME:device=N" },
    FilterKey {
        key: "range",
        remedy: "YAML has `kernel_iteration_range`, which counts each kernel's dispatches apart",
    },
];

/// A line such as `gpu: 0`.
pub(super) struct KeyLine<'a> {
    /// In lower case, and without blanks.
    pub key: String,
    pub value: &'a str,
}

impl<'a> KeyLine<'a> {
    /// `NAME:device=1` has no key.
    pub(crate) fn parse(line: &'a str) -> Option<Self> {
        let (key, value) = line.split_once(':')?;
        let key = key.trim().to_ascii_lowercase();
        let is_word = !key.is_empty() && key.bytes().all(|byte| byte.is_ascii_alphabetic() || byte == b'_');
        let is_qualifier = value.split_once('=').is_some_and(|(word, _)| word.trim().eq_ignore_ascii_case("device"));
        if is_word && !is_qualifier { Some(Self { key, value: value.trim() }) } else { None }
    }
}

/// Whether `content` has a row, even a mistyped one, or else has nothing but names and rocprof v1's filters.
pub(super) fn is_rows_or_list(content: &str) -> bool {
    let has_other_syntax = |word: &str| {
        let is_code =
            word.contains(['=', '$', '/', '(', '{', '<', ':']) || word.starts_with('[') || word.ends_with('.');
        is_code && Name::parse(word).is_err()
    };
    let is_of_list = |line: &str| match KeyLine::parse(line) {
        Some(line) => FILTER_KEYS.iter().any(|filter| filter.key == line.key),
        None => !words(line).any(has_other_syntax),
    };
    code_lines(content).filter_map(KeyLine::parse).any(|line| may_be_meant_as_row(&line.key))
        || code_lines(content).all(is_of_list)
}

pub(super) fn read(text: &Text, file: &mut RequestFile) -> Result<(), TooLarge> {
    let content = &text.content;
    let has_rows = code_lines(content).filter_map(KeyLine::parse).any(|line| line.key == "pmc");
    let mut filters = Filters { job: JobSettings::default(), seen: HashMap::new() };
    let mut rows = Vec::new();
    let mut bare_lines = Vec::new();
    for line in code_lines(content) {
        let span = span_of(content, line);
        let Some(KeyLine { key, value }) = KeyLine::parse(line) else {
            if words(line).next().is_some() {
                bare_lines.push(line);
            }
            continue;
        };
        if key == "pmc" {
            if words(value).next().is_some() {
                judge_row(text, line, value, file.rows.len() + rows.len(), file);
                rows.push(placed_words(content, value));
            }
        } else if let Some(filter) = FILTER_KEYS.iter().find(|filter| filter.key == key) {
            if let Err(problem) = filters.set(filter.key, value) {
                file.faults.push((span, problem));
            } else if !value.is_empty() {
                file.add_finding(span, None, Misreading::Filter { key: filter.key, remedy: filter.remedy });
            }
        } else if has_rows && !may_be_meant_as_row(&key) {
            file.warn(text, span.start, FileWarning::IgnoredKey(key));
        } else {
            file.faults.push((span, FileFault::UnknownKey(key)));
        }
    }
    let lacks_colon = |line: &&str| words(line).next().is_some_and(|word| word.eq_ignore_ascii_case("pmc"));
    if !has_rows && !bare_lines.iter().any(lacks_colon) {
        file.format = Format::List;
        let names: Vec<Word> = bare_lines.into_iter().flat_map(|line| placed_words(content, line)).collect();
        if let Some(first) = names.first() {
            file.add_finding(first.span.clone(), Some(0), Misreading::BareList);
        }
        return file.add_row(names, &filters.job, true);
    }
    for names in rows {
        file.add_row(names, &filters.job, false)?;
    }
    for line in bare_lines {
        file.faults.push((span_of(content, line), FileFault::StrayLine));
    }
    file.faults.sort_by_key(|(span, _)| span.start);
    Ok(())
}

/// Ignoring a mistyped `pmc:` would lose its counters.
fn may_be_meant_as_row(key: &str) -> bool {
    key.contains("pmc") || strsim::osa_distance(key, "pmc") == 1
}

fn judge_row(text: &Text, line: &str, names: &str, row: usize, file: &mut RequestFile) {
    let span = span_of(&text.content, line);
    let Some(rest) = line.strip_prefix("pmc:") else {
        let written = line.split_inclusive(':').next().unwrap_or(line);
        return file.add_finding(span, Some(row), Misreading::RowKey(written.into()));
    };
    // rocprofv3 cuts out `pmc:`, which leaves the mark as a harmless word of its own unless a name follows at once.
    if text.encoding == Encoding::Utf8WithMark && span.start == 0 && !rest.starts_with([' ', '\t']) {
        file.add_finding(span.clone(), Some(row), Misreading::ByteOrderMark);
    }
    if let Some(misreading) = unknown_separator(names) {
        file.add_finding(span, Some(row), misreading);
    }
}

/// rocprof v1's filters, which hold for the whole file.
struct Filters {
    job: JobSettings,
    seen: HashMap<&'static str, Vec<String>>,
}

impl Filters {
    fn set(&mut self, key: &'static str, value: &str) -> Result<(), FileFault> {
        let values: Vec<String> =
            value.split([' ', '\t', ',']).filter(|word| !word.is_empty()).map(Into::into).collect();
        match key {
            "kernel" => self.job.kernels = values.clone(),
            "gpu" => {
                let gpus = values.iter().map(|index| index.parse()).collect::<Result<_, _>>();
                self.job.gpus = gpus.map_err(|_| FileFault::Gpus)?;
            }
            _ => self.job.range = range(value).ok_or(FileFault::Range)?,
        }
        match self.seen.insert(key, values.clone()) {
            Some(earlier) if earlier != values => Err(FileFault::FiltersDiffer(key)),
            _ => Ok(()),
        }
    }
}

fn number(text: &str) -> Option<u64> {
    match text.strip_prefix("0x").or_else(|| text.strip_prefix("0X")) {
        Some(digits) => u64::from_str_radix(digits, 16).ok(),
        None => text.parse().ok(),
    }
}

/// Rewrites a range in decimal, since its ends may be in hex. `None` if it is no range.
fn range(text: &str) -> Option<String> {
    match text.split(':').map(str::trim).collect::<Vec<_>>()[..] {
        [""] => Some(String::new()),
        [only] => Some(number(only)?.to_string()),
        [first, ""] => Some(format!("{}:", number(first)?)),
        [first, end] => Some(format!("{}:{}", number(first)?, number(end)?)),
        _ => None,
    }
}
