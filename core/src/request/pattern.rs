//! rocprofv3's grammar for patterns of kernel names, as in the SDK's `lib/common/regex.cpp`.
//!
//! The grammar has groups, alternatives, classes, anchors, counts, and `\d`, `\w` and `\s` with their opposites.
//! rocprofv3 takes anything else for plain text, so that `(?i)gemm` or `*gemm*` silently matches no kernel. Such
//! patterns are refused here.

use std::sync::LazyLock;

use regex::Regex;

use super::Misreading;
use super::file_problems::FileWarning;
use super::file_rows::{RequestFile, Span};

/// A token is an escape, a class, a count, or any other character.
static TOKEN: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(?s)\\.|\[(?:\\.|[^\]\\])*\]|\{[0-9]+(?:,[0-9]*)?\}|.").expect("the pattern is well formed")
});
/// A member of a class is an escape or a character, which may be the start of a range.
static MEMBER: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"(?s)(\\[dDwWsS])|\\?(.)(?:-\\?(.))?").expect("the pattern is well formed"));

/// Notes the fault of `pattern`, which is written at `span`, if it has one.
pub(super) fn judge(pattern: &str, span: Span, file: &mut RequestFile) {
    if let Err(fault) = compile(pattern) {
        let misreading = Misreading::Pattern { pattern: pattern.into(), fault };
        file.warn_of_whole(FileWarning::Carried(misreading.clone()));
        file.add_finding(span, None, misreading);
    }
}

/// Returns a matcher for the names that `pattern` means, or what is wrong with it.
pub fn compile(pattern: &str) -> Result<Regex, &'static str> {
    let (mut translated, mut open_groups, mut before) = (String::from("(?s)"), 0, "(");
    let mut is_lazy = false;
    for token in TOKEN.find_iter(pattern).map(|token| token.as_str()) {
        let can_repeat = !is_quantifier(before) && !["(", "|", "^", "$"].contains(&before);
        is_lazy = token == "?" && is_quantifier(before) && !is_lazy;
        match token {
            "[" => return Err("a `[` is not closed; put a backslash before it"),
            ")" if open_groups == 0 => return Err("a `)` closes nothing; put a backslash before it"),
            "?" if before == "(" => return Err("it has no flags, look-arounds or other groups that start with `(?`"),
            _ if is_quantifier(token) && !can_repeat && !is_lazy => {
                return Err("a `*`, `+`, `?` or count has nothing to repeat; any text is `.*`");
            }
            "(" => open_groups += 1,
            ")" => open_groups -= 1,
            _ => {}
        }
        translated += &translate(token)?;
        before = token;
    }
    if open_groups > 0 {
        return Err("a `(` is not closed; put a backslash before it");
    }
    Regex::new(&translated).map_err(|_| "a count runs backwards, or the pattern is too large")
}

fn is_quantifier(token: &str) -> bool {
    ["*", "+", "?"].contains(&token) || (token.starts_with('{') && token.len() > 1)
}

/// Returns a token in the grammar of the `regex` crate.
fn translate(token: &str) -> Result<String, &'static str> {
    if let Some(members) = token.strip_prefix('[').and_then(|rest| rest.strip_suffix(']')) {
        return translate_class(members);
    }
    match token.strip_prefix('\\') {
        Some("d" | "D" | "w" | "W" | "s" | "S" | "n" | "t" | "r" | "f" | "v") => Ok(token.into()),
        Some(other) if other.starts_with(|first: char| first.is_ascii_alphanumeric()) => {
            Err(r"it has no `\b`, back-references or other escapes of letters and digits, beside `\d`, `\w` and `\s`")
        }
        Some("") => Ok(regex::escape(token)),
        Some(other) => Ok(regex::escape(other)),
        None if ["{", "}", "]"].contains(&token) => Ok(regex::escape(token)),
        None => Ok(token.into()),
    }
}

fn translate_class(class: &str) -> Result<String, &'static str> {
    let (opening, members) = class.strip_prefix('^').map_or(("[", class), |members| ("[^", members));
    if members.is_empty() {
        return Err("`[]` is an empty class; put a backslash before each bracket");
    }
    if members.contains("[:") && members.ends_with(':') {
        return Err("it has no named classes such as `[[:alpha:]]`; write `[a-zA-Z]`");
    }
    let mut translated = String::from(opening);
    for member in MEMBER.captures_iter(members) {
        match member.get(2).map(|first| first.as_str()) {
            Some(first) => {
                let last = member.get(3).map_or(first, |last| last.as_str());
                translated += &format!("{}-{}", regex::escape(first.min(last)), regex::escape(first.max(last)));
            }
            None => translated += &member[1],
        }
    }
    Ok(translated + "]")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pattern_matches_what_it_does_in_rocprofv3() {
        for (pattern, matching, other) in [
            (".*gemm.*?", "sgemm_nt", "gemv"),
            (r"^(a|b)+\d{2,}$", "ab12", "ab1"),
            (r"\{lambda\(", "main::{lambda(int)#1}", "lambda("),
            ("{lambda", "main::{lambda(int)#1}", "lambda"),
            (r"k\<float\>", "k<float>", "k float"),
            (r"^[(*\]z-x\d&&[-]+$", "(*]y7&[-", "a"),
            ("^[^a-c]", "d", "b"),
        ] {
            let regex = compile(pattern).unwrap();
            assert!(regex.is_match(matching) && !regex.is_match(other), "{pattern}");
        }
    }

    #[test]
    fn what_rocprofv3_refuses_or_takes_for_text_is_refused() {
        for pattern in [
            "gemm(",
            "a)",
            "[a",
            "*gemm*",
            "a|+b",
            "a**",
            "a*??",
            "(?i)a",
            "(?:a)",
            "^(?!a)",
            r"\bk",
            r"(a)\1",
            "[[:alpha:]]",
            "a[]",
        ] {
            assert!(compile(pattern).is_err(), "{pattern}");
        }
    }
}
