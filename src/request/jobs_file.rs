//! rocprofv3's JSON and YAML input: a list of jobs, each with `pmc` or `pmc_groups` among its options.

use serde_json::{Map, Value};

use super::Job;
use super::file::{RequestFile, words};
use crate::files::{self, Text, yaml};

pub(super) fn read(text: &Text, file: &mut RequestFile) -> Result<(), files::Error> {
    let fault = |problem: &str| files::Error::content(&text.path, problem);
    let jobs = match yaml::parse::<Value>(text)? {
        Value::Null => Vec::new(),
        Value::Object(mut top) => match top.remove("jobs") {
            None => vec![Value::Object(top)],
            Some(Value::Array(jobs)) if top.is_empty() => jobs,
            Some(Value::Array(_)) => {
                return Err(fault("only `jobs` may stand at the top; move the other keys into each job"));
            }
            Some(_) => return Err(fault("`jobs` must be a list; start each job with `- `")),
        },
        _ => return Err(fault("expected `jobs:` and a list of jobs")),
    };
    let mut finder = Finder { content: &text.content, cursor: 0 };
    for (number, job) in (1..).zip(jobs) {
        let Value::Object(keys) = job else {
            return Err(fault(&format!("job {number} must be a map with a `pmc` key")));
        };
        read_job(number, &keys, &mut finder, file).map_err(|problem| fault(&format!("job {number}: {problem}")))?;
    }
    Ok(())
}

fn read_job(
    number: usize,
    keys: &Map<String, Value>,
    finder: &mut Finder,
    file: &mut RequestFile,
) -> Result<(), &'static str> {
    let mut job = Job::default();
    let mut passes: Option<Vec<&Value>> = None;
    for (key, value) in keys {
        match (key.to_ascii_lowercase().as_str(), value) {
            ("pmc" | "pmc_groups", Value::Null) => {}
            ("pmc" | "pmc_groups", _) if passes.is_some() => {
                return Err("it has both `pmc` and `pmc_groups`; keep one");
            }
            ("pmc", names) => passes = Some(vec![names]),
            ("pmc_groups", Value::Array(groups)) => (passes, job.rotates) = (Some(groups.iter().collect()), true),
            ("pmc_groups", _) => return Err("`pmc_groups` must be a list of lists of names"),
            ("extra_counters", Value::String(path)) => file.definition_files.push(path.into()),
            _ => drop(job.options.insert(key.clone(), value.to_string())),
        }
    }
    let rows_before = file.rows.len();
    for pass in passes.into_iter().flatten() {
        let texts = pass.as_array().map_or(std::slice::from_ref(pass), Vec::as_slice).iter().map(Value::as_str);
        let texts: Vec<&str> = texts.collect::<Option<_>>().ok_or("a pass must be a flat list of counter names")?;
        let names = texts.into_iter().flat_map(words).map(|(_, name)| (finder.next(name), name));
        file.add_row(names, job.clone(), false);
    }
    if file.rows.len() == rows_before {
        let keys: Vec<&str> = job.options.keys().map(String::as_str).collect();
        file.warnings
            .push(format!("job {number} has no counters, and is left out with its keys ({})", keys.join(", ")));
    }
    Ok(())
}

/// Finds the names of the parsed file in its text, in order, for error messages.
struct Finder<'a> {
    content: &'a str,
    cursor: usize,
}

impl Finder<'_> {
    /// How far ahead a name is sought. One that an alias or an escape supplied is not there at all.
    const REACH: usize = 4096;

    fn next(&mut self, name: &str) -> usize {
        let end =
            (0..=self.content.len().min(self.cursor + Self::REACH)).rfind(|end| self.content.is_char_boundary(*end));
        let ahead = &self.content[self.cursor..end.unwrap_or(self.cursor)];
        let in_word = |character: char| character.is_ascii_alphanumeric() || character == '_';
        let stands_alone = |start: &usize| {
            let before = ahead[..*start].rsplit('\n').next().unwrap_or_default();
            !before.contains('#') && !before.ends_with(in_word) && !ahead[start + name.len()..].starts_with(in_word)
        };
        let Some(start) = ahead.match_indices(name).map(|(start, _)| start).find(stands_alone) else {
            return self.cursor;
        };
        self.cursor += start + name.len();
        self.cursor - name.len()
    }
}
