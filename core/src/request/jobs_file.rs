//! rocprofv3's JSON and YAML input: a list of jobs, each with `pmc` or `pmc_groups` among its options.

use std::sync::LazyLock;

use regex::Regex;
use serde_json::{Map, Value};

use super::file_problems::FileWarning;
use super::file_rows::{RequestFile, Span, Word, unknown_separator, words};
use super::finder::Finder;
use super::job_keys::{self, TextValues};
use super::{JobSettings, Misreading, TooLarge, pattern};
use crate::files::{self, Encoding, Text, yaml};

#[derive(Debug, thiserror::Error)]
enum JobFault {
    #[error("it has both `pmc` and `pmc_groups`; keep one")]
    TwoKinds,
    #[error("`pmc_groups` must be a list of lists of names")]
    Groups,
    #[error("a pass must be a flat list of counter names")]
    Pass,
    #[error("{0}")]
    TooLarge(#[from] TooLarge),
}

/// Reads `text` if it has rocprofv3's jobs, and says whether it had. Other tools have JSON and YAML too.
pub(super) fn read(text: &Text, file: &mut RequestFile) -> Result<bool, files::Error> {
    let fault = |problem: &str| files::Error::content(&text.path, problem);
    let mut top = match yaml::parse::<Value>(text)? {
        Value::Null => return Ok(true),
        Value::Object(top) => top,
        _ => return Ok(false),
    };
    let has_jobs_key = top.contains_key("jobs");
    let jobs = match top.remove("jobs") {
        None if top.keys().any(|key| job_keys::exact_key(key).starts_with("pmc")) => vec![Value::Object(top)],
        None => return Ok(false),
        Some(Value::Array(jobs)) if top.is_empty() => jobs,
        Some(Value::Array(_)) => {
            return Err(fault("only `jobs` may stand at the top; move the other keys into each job"));
        }
        Some(_) => return Err(fault("`jobs` must be a list; start each job with `- `")),
    };
    judge_syntax(text, file);
    let text_values = TextValues::of_jobs(text, has_jobs_key);
    let mut reader = JobReader { finder: Finder::new(&text.content), file, is_only_job: jobs.len() == 1 };
    for (position, job) in jobs.iter().enumerate() {
        let number = position + 1;
        let Value::Object(keys) = job else {
            return Err(fault(&format!("job {number} must be a map with a `pmc` key")));
        };
        let read = reader.read_job(number, keys, text_values.get(position).unwrap_or(&TextValues::default()));
        read.map_err(|problem| fault(&format!("job {number}: {problem}")))?;
    }
    if !has_jobs_key && let Some(spans) = file.spans.first() {
        file.add_finding(spans[0].clone(), Some(0), Misreading::NoJobs);
    }
    Ok(true)
}

/// rocprofv3 reads JSON with Python's strict parser, and YAML with PyYAML.
fn judge_syntax(text: &Text, file: &mut RequestFile) {
    static QUOTED_OR_TAB: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r#""(?:\\.|[^"\\])*"|'[^']*'|#.*|\t"#).expect("the pattern is well formed"));
    if text.path.extension().is_none_or(|suffix| suffix != "json") {
        let is_yaml = text.path.extension().is_some() || !text.content.trim_start().starts_with('{');
        if is_yaml && let Some(tab) = QUOTED_OR_TAB.find_iter(&text.content).find(|found| found.as_str() == "\t") {
            file.add_finding(tab.range(), None, Misreading::Tab);
        }
        return;
    }
    if text.encoding == Encoding::Utf8WithMark {
        file.add_finding(0..0, None, Misreading::ByteOrderMark);
    }
    if let Err(error) = serde_json::from_str::<Value>(&text.content) {
        let start = text.content.split_inclusive('\n').take(error.line().saturating_sub(1)).map(str::len).sum();
        file.add_finding(start..start, None, Misreading::NotJson(error.to_string()));
    }
}

struct JobReader<'a> {
    finder: Finder<'a>,
    file: &'a mut RequestFile,
    is_only_job: bool,
}

impl JobReader<'_> {
    fn read_job(&mut self, number: usize, keys: &Map<String, Value>, texts: &TextValues) -> Result<(), JobFault> {
        let first_row = self.file.rows.len();
        let mut job = JobSettings::default();
        let mut passes = None;
        let mut definitions = None;
        let mut job_span = None;
        for (written, value) in keys {
            let (key, span) = (job_keys::exact_key(written), self.finder.next_key(written));
            job_span.get_or_insert(span.clone());
            let meant = job_keys::likely_key(&key).unwrap_or(&key);
            if meant != written {
                self.file.add_finding(
                    span.clone(),
                    None,
                    Misreading::Key { written: written.clone(), key: meant.into() },
                );
            }
            match (key.as_str(), value) {
                ("pmc" | "pmc_groups", Value::Null) => {}
                ("pmc" | "pmc_groups", _) if passes.is_some() => return Err(JobFault::TwoKinds),
                ("pmc", names) => passes = Some(self.passes(&key, std::slice::from_ref(names))?),
                ("pmc_groups", Value::Array(groups)) => {
                    job.rotates = true;
                    passes = Some(self.passes(&key, groups)?);
                    if !self.is_only_job {
                        self.file.add_finding(span, None, Misreading::RotationAmongJobs);
                    }
                }
                ("pmc_groups", _) => return Err(JobFault::Groups),
                ("extra_counters", Value::String(path)) => definitions = Some(Word { span, text: path }),
                _ => {
                    let value = self.option(&key, value, texts.get(written), span);
                    job.options.insert(key, value.to_string());
                }
            }
        }
        for names in passes.unwrap_or_default() {
            self.file.add_row(names, &job, false)?;
        }
        if let Some(path) = definitions {
            self.file.add_definition_file(path.text, path.span, first_row..self.file.rows.len());
        }
        if self.file.rows.len() == first_row {
            self.file
                .warn_of_whole(FileWarning::JobWithoutCounters { number, keys: job.options.into_keys().collect() });
            // An empty list still gets its run.
            if !keys.get("pmc").is_some_and(Value::is_array) {
                self.file.add_finding(job_span.unwrap_or_default(), None, Misreading::JobWithoutCounters(number));
            }
        }
        Ok(())
    }

    /// The names of each list that has any. They become the file's next rows.
    fn passes<'v>(&mut self, key: &str, lists: &'v [Value]) -> Result<Vec<Vec<Word<'v>>>, JobFault> {
        let mut passes = Vec::new();
        for list in lists {
            let mut names = Vec::new();
            let mut misreading = if list.is_string() { Some(Misreading::NotAList(key.into())) } else { None };
            for item in list.as_array().map_or(std::slice::from_ref(list), Vec::as_slice) {
                let item = item.as_str().ok_or(JobFault::Pass)?;
                names.extend(words(item).map(|text| Word { span: self.finder.next(text), text }));
                misreading = misreading.or_else(|| unknown_separator(item));
            }
            let Some(first) = names.first() else { continue };
            if let Some(misreading) = misreading {
                self.file.add_finding(first.span.clone(), Some(self.file.rows.len() + passes.len()), misreading);
            }
            passes.push(names);
        }
        Ok(passes)
    }

    /// The value as it was meant. `typed` is its source, if the key takes text.
    fn option(&mut self, key: &str, value: &Value, typed: Option<&str>, span: Span) -> Value {
        if let Some((list, misreading)) = job_keys::corrected_list(key, value) {
            self.file.add_finding(span, None, misreading);
            return list;
        }
        // Under any key, YAML 1.1 takes numbers with colons between them for one in base 60.
        let Some(typed) = typed.or(value.as_str().filter(|text| text.contains(':'))) else { return value.clone() };
        if key.ends_with("_regex") {
            pattern::judge(typed, span.clone(), self.file);
        }
        if (!value.is_string() || self.finder.is_unquoted(&span, typed)) && !job_keys::survives_without_quotes(typed) {
            self.file.add_finding(span, None, Misreading::NotText { key: key.into(), written: typed.into() });
        }
        typed.into()
    }
}
