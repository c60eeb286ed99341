//! Takes the names of counters from a script, or from another tool's settings, without understanding the rest.
//!
//! Every word outside comments that is a counter of some GPU is taken. So is a word that looks like one, so that
//! looking it up gives an error where leaving it out would lose a counter.

use std::collections::HashSet;
use std::sync::LazyLock;

use regex::{Captures, Regex};

use super::file_problems::{FileFault, FileWarning};
use super::file_rows::{Format, RequestFile, Span, Word};
use super::{JobSettings, TooLarge};
use crate::catalog::builtin;
use crate::files::Text;

/// Counters follow these words, so a name after one is taken although no built-in table has it.
const LIST_KEYS: [&str; 5] = ["--pmc", "pmc", "_ROCM_EVENTS", "ROCM_METRICS", "CALI_ROCPROFILER_COUNTERS"];

/// A shorter word is too often one letter away from a counter by chance.
const MIN_MISTYPED_LENGTH: usize = 8;

/// An escape such as `\n` or a colour, a variable, or a word with what may qualify a counter. PAPI and LIKWID have prefixes.
static TOKEN: LazyLock<Regex> = LazyLock::new(|| {
    let escape = r"\\[nrt]|(?:\x1b|\\033|\\e)\[[0-9;]*m";
    let prefix = "(?:(?<papi>(?:rocp_sdk|rocm):::)|ROCP_)?";
    let name = r"(?<word>\w+)(?<channels>\[[0-9:*-]*\]?)?(?<qualifiers>(?::[A-Za-z_]+=[0-9]+)*)";
    Regex::new(&format!(r"(?-u){escape}|\$\{{?[#!]?(?<variable>\w+)|{prefix}{name}"))
        .expect("the pattern is well formed")
});

/// Holds a counter's name in rocpmc's terms, without what another tool writes around it.
pub struct ForeignName {
    /// The name keeps its channels and its device.
    pub name: String,
    /// Set if one instance of the counter was asked for, since rocprofv3 gives only their sum.
    pub warning: Option<FileWarning>,
}

impl ForeignName {
    /// Translates an event such as `rocp_sdk:::SQ_WAVES:device=0`. Any other word gives `None`.
    pub fn of_papi_event(word: &str) -> Option<Self> {
        let token = word.contains(":::").then(|| TOKEN.captures(word))??;
        (token.name("papi").is_some() && &token[0] == word).then(|| Self::of(&token))
    }

    fn of(token: &Captures) -> Self {
        let mut name = token["word"].to_owned() + token.name("channels").map_or("", |channels| channels.as_str());
        let mut warning = None;
        for qualifier in token["qualifiers"].split(':').skip(1) {
            if qualifier.to_ascii_lowercase().starts_with("device=") {
                name = format!("{name}:{qualifier}");
            } else {
                warning = Some(FileWarning::AllInstances(token["word"].into()));
            }
        }
        Self { name, warning }
    }
}

/// The counters of every built-in GPU.
struct Vocabulary {
    names: HashSet<&'static str>,
    in_capitals: HashSet<String>,
    /// What names start with, such as `SQ` and `TCC`.
    blocks: HashSet<&'static str>,
    /// The names that start with no block, such as `VALUBusy`.
    irregular: Vec<&'static str>,
}

static VOCABULARY: LazyLock<Vocabulary> = LazyLock::new(|| {
    let names: HashSet<&str> = builtin::names().collect();
    let blocks: HashSet<&str> = builtin::event_names().filter_map(block_of).collect();
    let is_irregular = |name: &&str| block_of(name).is_none_or(|block| !blocks.contains(block));
    let irregular = names.iter().copied().filter(is_irregular).collect();
    Vocabulary { in_capitals: names.iter().map(|name| name.to_ascii_uppercase()).collect(), names, blocks, irregular }
});

fn block_of(name: &str) -> Option<&str> {
    Some(name.split_once('_')?.0)
}

impl Vocabulary {
    fn has_block_of(&self, word: &str) -> bool {
        block_of(word).is_some_and(|block| self.blocks.contains(block))
    }

    fn has_in_any_case(&self, word: &str) -> bool {
        self.in_capitals.contains(&word.to_ascii_uppercase())
    }

    /// Whether `word` starts as a block's counters do, or is one letter away from another counter.
    fn resembles(&self, word: &str) -> bool {
        if self.has_block_of(word) {
            let event = word.split_once('_').map_or("", |(_, event)| event);
            return event.starts_with(|first: char| first.is_ascii_uppercase()) || self.has_in_any_case(word);
        }
        let is_near = |name: &&str| name.len().abs_diff(word.len()) <= 1 && strsim::osa_distance(name, word) == 1;
        word.len() >= MIN_MISTYPED_LENGTH && has_form_of_counter(word) && self.irregular.iter().any(is_near)
    }
}

/// Counters are named like `SQ_WAVES` or `FetchSize`, and unlike `LIST` or `counters`.
fn has_form_of_counter(word: &str) -> bool {
    let has_inner_capital = word.bytes().skip(1).any(|byte| byte.is_ascii_uppercase());
    let has_more_than_capitals = word.bytes().any(|byte| byte == b'_' || byte.is_ascii_lowercase());
    word.starts_with(|first: char| first.is_ascii_uppercase()) && has_inner_capital && has_more_than_capitals
}

/// Returns `content` with blanks in place of its comments, so that every offset stays the same.
pub(super) fn without_comments(content: &str) -> String {
    // LIKWID's groups end with prose, after a line `LONG`.
    static QUOTED_OR_COMMENT: LazyLock<Regex> = LazyLock::new(|| {
        let quoted = r#""(?:\\.|[^"\\\r\n])*"|'[^'\r\n]*'"#;
        let comment = r"(?:^|[\t\p{Zs};])#.*|^[ \t]*(?:;|//).*|^LONG[ \t]*$(?s:.*)";
        Regex::new(&format!("(?mR){quoted}|{comment}")).expect("the pattern is well formed")
    });
    let mut code = String::with_capacity(content.len());
    for found in QUOTED_OR_COMMENT.find_iter(content).filter(|found| !found.as_str().starts_with(['"', '\''])) {
        code += &content[code.len()..found.start()];
        code += &" ".repeat(found.len());
    }
    let rest = &content[code.len()..];
    code + rest
}

/// Says what a word of a script is, if it has to do with counters.
pub(super) enum ScriptWord {
    Counter(ForeignName),
    /// A part of a counter's name, whose rest is in a variable.
    Incomplete,
    /// A counter's name but for its letter case, which may as well be a folder's or a variable's.
    OtherCase,
}

/// Finds the counters in `code`, which has no comments. `defined` has the names of the user's own counters.
pub(super) fn mentions(code: &str, format: Format, defined: &HashSet<String>) -> Vec<(Span, ScriptWord)> {
    let tokens: Vec<Captures> = TOKEN.captures_iter(code).collect();
    let variables: HashSet<&str> =
        tokens.iter().filter_map(|token| token.name("variable")).map(|name| name.as_str()).collect();
    let mut mentions = Vec::new();
    let mut is_in_list = false;
    let mut previous: Option<&Captures> = None;
    for token in &tokens {
        let span = token.get_match().range();
        let gap = &code[previous.map_or(0, |previous| previous.get_match().end())..span.start];
        let follows_variable =
            previous.is_some_and(|previous| previous.name("variable").is_some()) && matches!(gap, "}" | "}\"" | "\"");
        previous = Some(token);
        let (before, after) = (&code[..span.start], &code[span.end..]);
        is_in_list &= continues_list(gap);
        let Some(word) = token.name("word").map(|word| word.as_str()) else { continue };

        let is_known = VOCABULARY.names.contains(word) || defined.contains(word) || token.name("papi").is_some();
        let is_path = before.ends_with('/') || after.starts_with('/') || starts_with_suffix(after);
        let is_other_word = is_path || variables.contains(word);
        let is_listed = (is_in_list && has_form_of_counter(word)) || (format != Format::Script && is_list_item(before));
        let is_counter = is_known || (!is_other_word && (is_listed || VOCABULARY.resembles(word)));
        let mention = if is_assigned(after) {
            None
        } else if !is_path && precedes_variable(after) && (is_counter || VOCABULARY.has_block_of(word)) {
            Some(ScriptWord::Incomplete)
        } else if is_counter {
            Some(ScriptWord::Counter(ForeignName::of(token)))
        } else if !is_path
            && follows_variable
            && word.len() > 3
            && VOCABULARY.names.iter().any(|name| name.ends_with(word))
        {
            Some(ScriptWord::Incomplete)
        } else if !is_other_word && word.contains('_') && VOCABULARY.has_in_any_case(word) {
            Some(ScriptWord::OtherCase)
        } else {
            None
        };
        is_in_list = (is_in_list && mention.is_some()) || LIST_KEYS.iter().any(|key| code[..span.end].ends_with(key));
        mentions.extend(mention.map(|mention| (span, mention)));
    }
    mentions
}

fn continues_list(gap: &str) -> bool {
    gap.replace("\\\r\n", "").replace("\\\n", "").chars().all(|character| " \t,:=\"'[".contains(character))
}

fn starts_with_suffix(text: &str) -> bool {
    text.strip_prefix('.').is_some_and(|suffix| suffix.starts_with(|first: char| first.is_ascii_lowercase()))
}

/// Whether the word after `before` is in quotes within brackets, as in `["A", "B"]`.
fn is_list_item(before: &str) -> bool {
    before.strip_suffix(['"', '\'']).is_some_and(|before| before.trim_end().ends_with(['[', ',']))
}

fn is_assigned(after: &str) -> bool {
    after.trim_start_matches([' ', '\t', '+']).starts_with('=')
}

/// Whether a name goes on with a variable, a command, a shell's or Python's braces, or a format's `%s`.
fn precedes_variable(after: &str) -> bool {
    let after = after.strip_prefix(":device=").unwrap_or(after);
    after.starts_with(['`', '{'])
        || ["${", "%s", "%d", "\"$"].iter().any(|start| after.starts_with(start))
        || after
            .strip_prefix('$')
            .is_some_and(|name| name.starts_with(|first: char| first.is_alphanumeric() || "(_".contains(first)))
}

/// A script's names are one list, in any order. In settings, each list in brackets is a row.
pub(super) fn read(text: &Text, defined: &HashSet<String>, file: &mut RequestFile) -> Result<(), TooLarge> {
    let code = without_comments(&text.content);
    let add_row = |file: &mut RequestFile, names: Vec<(String, Span)>, loose| {
        let words = names.iter().map(|(name, span)| Word { span: span.clone(), text: name }).collect();
        file.add_row(words, &JobSettings::default(), loose)
    };
    let mut row = Vec::new();
    let mut in_row = HashSet::new();
    for (span, mention) in mentions(&code, file.format, defined) {
        let written = code[span.clone()].to_owned();
        match mention {
            ScriptWord::Incomplete => file.faults.push((span, FileFault::BuiltFromVariable(written))),
            ScriptWord::OtherCase => file.warn(text, span.start, FileWarning::OtherCase(written)),
            ScriptWord::Counter(ForeignName { name, warning }) => {
                if let Some(warning) = warning {
                    file.warn(text, span.start, warning);
                }
                let ends_row =
                    code[span.end..].trim_start_matches(['"', '\'', ',', ' ', '\t', '\r', '\n']).starts_with(']');
                if in_row.insert(name.clone()) {
                    row.push((name, span));
                }
                if ends_row && file.format != Format::Script {
                    add_row(file, std::mem::take(&mut row), false)?;
                    in_row.clear();
                }
            }
        }
    }
    add_row(file, row, true)
}
