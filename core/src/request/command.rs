//! Reads rocprofv3's command lines, if they are literal. Each `--pmc` is a row, and the other options are its job's.
//!
//! A file is literal if all its counters are arguments of such commands, and no variable stands among their options.
//! Nothing else of the shell is followed.

use std::collections::{BTreeMap, HashSet};
use std::sync::LazyLock;

use indexmap::IndexSet;
use regex::Regex;
use serde_json::Value;

use super::file_problems::FileWarning;
use super::file_rows::{Format, RequestFile, Word, code_lines, placed_words, span_of};
use super::script::{mentions, without_comments};
use super::text_file::KeyLine;
use super::{JobSettings, TooLarge, pattern};
use crate::files::Text;

const PMC: &str = "--pmc";

/// The options that have another name than their key in a job.
const SHORT_OPTIONS: [(&str, &str); 18] = [
    ("-i", "input"),
    ("-o", "output_file"),
    ("-d", "output_directory"),
    ("-f", "output_format"),
    ("-E", "extra_counters"),
    ("-r", "runtime_trace"),
    ("-s", "sys_trace"),
    ("-S", "summary"),
    ("-D", "summary_per_domain"),
    ("-u", "summary_units"),
    ("-M", "mangled_kernels"),
    ("-T", "truncate_kernels"),
    ("-P", "collection_period"),
    ("-L", "list_avail"),
    ("-A", "agent_index"),
    ("-p", "pid"),
    ("--attach", "pid"),
    ("--att", "advanced_thread_trace"),
];

/// These say only where results go. They differ between commands, so as a job's keys they would keep all rows apart.
const OUTPUT_KEYS: [&str; 3] = ["output_file", "output_directory", "output_format"];

/// rocprofv3 needs a list for these keys, even of one value.
const LIST_KEYS: [&str; 7] = [
    "kernel_iteration_range",
    "collection_period",
    "collection_period_unit",
    "summary_groups",
    "perfetto_backend",
    "preload",
    "att_library_path",
];

/// An option, and the words up to the next one, as they were written.
struct Flag<'a> {
    name: &'a str,
    values: Vec<&'a str>,
}

impl Flag<'_> {
    fn key(&self) -> Option<String> {
        let short = SHORT_OPTIONS.iter().find(|(name, _)| *name == self.name).map(|(_, key)| *key);
        let key = short.or(self.name.strip_prefix("--"))?.replace('-', "_");
        key.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_').then_some(key)
    }

    /// Returns its values without their quotes, or `None` if the shell would do more to one.
    fn literal_values(&self) -> Option<Vec<String>> {
        static QUOTED_OR_SPECIAL: LazyLock<Regex> = LazyLock::new(|| {
            let quoted = r#"'[^']*'|"(?:\\(?s:.)|[^"\\$`]|\$[|)])*\$?"|\\(?s:.)"#;
            Regex::new(&format!(r#"{quoted}|(?<special>["$`<>(){{}}]|^~)"#)).expect("the pattern is well formed")
        });
        let literal = |word: &&str| {
            let is_plain = QUOTED_OR_SPECIAL.captures_iter(word).all(|found| found.name("special").is_none());
            is_plain.then(|| shlex::split(word)?.pop())?
        };
        self.values.iter().map(literal).collect()
    }
}

/// Splits `code` into commands, and those into words that keep their quotes.
fn commands(code: &str) -> Vec<Vec<&str>> {
    static WORD_OR_END: LazyLock<Regex> = LazyLock::new(|| {
        let word = r#"(?:'[^']*'|"(?:\\(?s:.)|[^"\\])*"|\\[^\r\n]|[^\s;&|\\])+"#;
        Regex::new(&format!(r"\\\r?\n|{word}|[\n;&|]")).expect("the pattern is well formed")
    });
    let is_continuation = |token: &&str| matches!(*token, "\\\n" | "\\\r\n");
    let tokens: Vec<&str> = WORD_OR_END.find_iter(code).map(|token| token.as_str()).collect();
    let commands = tokens.split(|token| matches!(*token, "\n" | ";" | "&" | "|"));
    commands.map(|words| words.iter().copied().filter(|word| !is_continuation(word)).collect()).collect()
}

fn is_rocprofv3(word: &str) -> bool {
    word.trim_matches(['"', '\'']).rsplit('/').next() == Some("rocprofv3")
}

/// Whether `content` has rocprofv3 or its `--pmc` outside comments.
pub(super) fn is_mentioned(content: &str) -> bool {
    code_lines(content).any(|line| (line.contains("rocprofv3") || line.contains(PMC)) && KeyLine::parse(line).is_none())
}

/// Returns the options before `--`, where the application's own start, or `None` if another word comes first.
fn flags<'a>(arguments: &[&'a str]) -> Option<Vec<Flag<'a>>> {
    let mut flags: Vec<Flag> = Vec::new();
    for &word in arguments.iter().take_while(|word| **word != "--") {
        match word.split_once('=') {
            _ if !word.starts_with('-') => flags.last_mut()?.values.push(word),
            Some((name, value)) => flags.push(Flag { name, values: vec![value] }),
            None => flags.push(Flag { name: word, values: Vec::new() }),
        }
    }
    Some(flags)
}

/// Holds one literal command. Its spans are offsets in the file.
#[derive(Default)]
struct Command<'a> {
    rows: Vec<Vec<Word<'a>>>,
    /// Each option's name as written, and its values, by its key in a job.
    options: BTreeMap<String, (Word<'a>, Vec<String>)>,
}

impl<'a> Command<'a> {
    fn parse(code: &str, arguments: &[&'a str]) -> Option<Self> {
        let mut command = Self::default();
        for flag in flags(arguments)? {
            let key = flag.key().filter(|key| key != "input")?;
            let values = if OUTPUT_KEYS.contains(&&*key) { Vec::new() } else { flag.literal_values()? };
            if flag.name == PMC {
                command.rows.push(flag.values.iter().flat_map(|value| placed_words(code, value)).collect());
            } else {
                command.options.insert(key, (Word { span: span_of(code, flag.name), text: flag.name }, values));
            }
        }
        command.rows.retain(|row| !row.is_empty());
        Some(command)
    }
}

/// Returns the rocprofv3 commands in `code`, which has no comments, or `None` if it is not literal.
fn literal_commands<'a>(code: &'a str, defined: &HashSet<String>) -> Option<Vec<Command<'a>>> {
    // A here document may be edited, or never run.
    if code.contains("<<") {
        return None;
    }
    let mut found = Vec::new();
    for words in commands(code) {
        // Options alone are what `rocpmc plan` prints, and people paste.
        let is_options = words.first().is_some_and(|word| word.starts_with(PMC));
        let after_program = words.iter().position(|word| is_rocprofv3(word)).map(|position| position + 1);
        match if is_options { Some(0) } else { after_program } {
            // A quoted command, one that is kept in a variable and one that is printed may run with other words.
            Some(first) if words[..first].iter().any(|word| matches!(*word, "echo" | "printf")) => return None,
            Some(first) if first > 0 && words[first - 1].contains('=') => return None,
            Some(first) => found.push(Command::parse(code, &words[first..])?),
            None if words.iter().any(|word| word.contains("rocprofv3") || word.contains(PMC)) => return None,
            None => {}
        }
    }
    let names = found.iter().flat_map(|command| command.rows.iter().flatten());
    let spans: Vec<_> = names.map(|name| &name.span).collect();
    let is_in_a_row = |offset: usize| {
        spans.get(spans.partition_point(|span| span.end <= offset)).is_some_and(|span| span.contains(&offset))
    };
    let has_all = mentions(code, Format::Script, defined).iter().all(|(span, _)| is_in_a_row(span.start));
    (has_all && !spans.is_empty()).then_some(found)
}

/// Reads `text` if it is literal, and says whether it was.
pub(super) fn read(text: &Text, defined: &HashSet<String>, file: &mut RequestFile) -> Result<bool, TooLarge> {
    let code = without_comments(&text.content);
    let Some(commands) = literal_commands(&code, defined) else { return Ok(false) };
    let mut left_out = IndexSet::new();
    for Command { rows, options } in commands {
        let mut job = JobSettings::default();
        let first_row = file.rows.len();
        let mut definitions = None;
        for (key, (name, values)) in options {
            if rows.is_empty() || OUTPUT_KEYS.contains(&&*key) {
                left_out.insert(name.text.to_owned());
            } else if key == "extra_counters" {
                definitions = values.last().cloned().zip(Some(name.span));
            } else {
                if let (true, Some(pattern)) = (key.ends_with("_regex"), values.last()) {
                    pattern::judge(pattern, name.span, file);
                }
                let value = job_value(&key, values).to_string();
                job.options.insert(key, value);
            }
        }
        for names in rows {
            file.add_row(names, &job, false)?;
        }
        file.followed_rows.extend(first_row..file.rows.len().saturating_sub(1));
        if let Some((path, span)) = definitions {
            file.add_definition_file(&path, span, first_row..file.rows.len());
        }
    }
    if !left_out.is_empty() {
        file.warn_of_whole(FileWarning::OptionsLeftOut(left_out.into_iter().collect()));
    }
    Ok(true)
}

/// rocprofv3 converts the values on its command line, but takes those of a job as they are.
fn job_value(key: &str, values: Vec<String>) -> Value {
    match &values[..] {
        [] => true.into(),
        [only] if key.ends_with("_regex") || key == "profile_mpi_ranks" => only.as_str().into(),
        [only] if !LIST_KEYS.contains(&key) => match only.to_ascii_lowercase().as_str() {
            "true" | "t" | "yes" | "y" | "on" => true.into(),
            "false" | "f" | "no" | "n" | "off" => false.into(),
            _ => only.parse::<i64>().map_or_else(|_| only.as_str().into(), Into::into),
        },
        _ => values.into(),
    }
}

/// Returns the options that a script seems to give rocprofv3, for a warning that they are not followed.
pub(super) fn options_in_script(content: &str) -> Vec<String> {
    const FILTERS: [&str; 4] = ["--kernel-", "--selected-regions", "--collection-period", "--profile-mpi-ranks"];
    let code = without_comments(content).replace("\\\r\n", " ").replace("\\\n", " ");
    let mut options = IndexSet::new();
    for line in code.lines() {
        let mut is_in_command = false;
        for word in line.split([' ', '\t', '"', '\'', '=', '(', ')', ',']) {
            is_in_command =
                (is_in_command && !matches!(word, "--" | "|" | "&&" | "||")) || is_rocprofv3(word) || word == PMC;
            let is_filter = FILTERS.iter().any(|start| word.starts_with(start));
            if is_filter || (is_in_command && word.starts_with('-') && word != PMC) {
                options.insert(word);
            }
        }
    }
    options.into_iter().map(Into::into).collect()
}
