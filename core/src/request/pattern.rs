//! Whether rocprofv3 can compile a pattern for kernel names. Its grammar is ECMAScript's, which is not that of the
//! `regex` crate: it has look-ahead and references, and lacks flags such as `(?i)`.

use std::sync::LazyLock;

use regex::Regex;

use super::Misreading;
use super::file_problems::FileWarning;
use super::file_rows::{RequestFile, Span};

/// An escape, a class, a count, the start of a group, or any other character.
static TOKEN: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(?s)\\.|\[(?:\[:\w+:\]|\\.|[^\]\\])*\]|\{\d+(?:,\d*)?\}|\(\?[:=!]|.")
        .expect("the pattern is well formed")
});

/// Notes the fault of `pattern`, which is written at `span`, if it has one.
pub(super) fn judge(pattern: &str, span: Span, file: &mut RequestFile) {
    if let Some(fault) = fault_of(pattern) {
        let misreading = Misreading::Pattern { pattern: pattern.into(), fault };
        file.warn_of_whole(FileWarning::Carried(misreading.clone()));
        file.add_finding(span, None, misreading);
    }
}

fn fault_of(pattern: &str) -> Option<&'static str> {
    let (mut open_groups, mut can_repeat) = (0, false);
    for token in TOKEN.find_iter(pattern).map(|token| token.as_str()) {
        match token {
            "\\" => return Some("it ends in a backslash"),
            "[" => return Some("a `[` is not closed"),
            "{" => return Some("a `{` starts no count; put a backslash before it"),
            ")" if open_groups == 0 => return Some("a `)` closes nothing; put a backslash before it"),
            ")" => open_groups -= 1,
            _ if token.starts_with('(') => open_groups += 1,
            _ if token.starts_with(['*', '+', '?', '{']) && !can_repeat => {
                return Some("a `*`, `+` or `?` has nothing to repeat; any text is `.*`");
            }
            _ => {}
        }
        can_repeat = !token.starts_with(['(', '|', '^', '$']);
    }
    if open_groups > 0 { Some("a `(` is not closed; put a backslash before it") } else { None }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn patterns_are_judged_by_the_grammar_of_ecmascript() {
        for good in ["", ".*gemm.*?", r"^(?!copy)(a|b)+\1$", r"[(*\]]{2,}\(", "[[:alpha:]]+<float>}"] {
            assert_eq!(fault_of(good), None, "{good}");
        }
        for bad in ["*gemm*", "gemm(", "a)", "a|+b", "(?i)gemm", "[a", "a{b}", "a\\"] {
            assert!(fault_of(bad).is_some(), "{bad}");
        }
    }
}
