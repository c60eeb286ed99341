//! Parses YAML under the project's limits on nesting and aliases.

use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_saphyr::{Budget, Options, UserMessageFormatter};

use super::{Error, Text, block_yaml};

pub(crate) const MAX_DEPTH: usize = 32;
/// How many parser events aliases may repeat in all, which defuses alias bombs.
const MAX_ALIAS_EVENTS: usize = 100_000;

/// Parses YAML, and refuses what nests too deep or grows too large through aliases.
pub fn parse<'a, T: Deserialize<'a>>(text: &'a Text) -> Result<T, Error> {
    let mut budget = Budget::default();
    budget.max_depth = MAX_DEPTH;
    budget.enforce_alias_anchor_ratio = false;
    let mut options = Options::default();
    options.budget = Some(budget);
    options.alias_limits.max_total_replayed_events = MAX_ALIAS_EVENTS;
    options.with_snippet = false;
    // AMD's tools read with PyYAML, which lets flow lists continue at any indentation.
    options.strict_indentation = false;
    serde_saphyr::from_str_with_options(&text.content, options).map_err(|error| Error::Content {
        path: text.path.clone(),
        line: error.location().map(|location| location.line() as usize),
        problem: error.render_with_formatter(&UserMessageFormatter),
    })
}

/// Works like [`parse`], and is faster on the large files that AMD generates.
pub(crate) fn parse_generated<T: DeserializeOwned>(text: &Text) -> Result<T, Error> {
    read_block_style(text).and_then(|value| serde_json::from_value(value).ok()).map_or_else(|| parse(text), Ok)
}

fn read_block_style(text: &Text) -> Option<serde_json::Value> {
    block_yaml::read(&text.content, MAX_DEPTH / 2, |value| parse(&Text::new("", value)).ok())
}

/// `value` on one line, as JSON that every YAML reader takes for the same value. Plain YAML would not do: PyYAML
/// reads `no`, `1:30` and `2025-01-01` as other things than text.
pub(crate) fn flow(value: &serde_json::Value) -> String {
    let mut text = String::new();
    for character in value.to_string().chars() {
        match character {
            '\u{7f}'..='\u{9f}' | '\u{2028}' | '\u{2029}' | '\u{feff}' | '\u{fffe}' | '\u{ffff}' => {
                text += &format!("\\u{:04x}", u32::from(character));
            }
            _ => text.push(character),
        }
    }
    text
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::files::outline;

    fn refusal(content: String) -> String {
        parse::<serde_json::Value>(&Text::new("in.yaml", content)).unwrap_err().to_string()
    }

    #[test]
    fn an_alias_bomb_is_refused() {
        let levels = (1..12).map(|level| format!("l{level}: &l{level} [{}]\n", format!("*l{}, ", level - 1).repeat(9)));
        let message = refusal(format!("l0: &l0 [a]\n{}", levels.collect::<String>()));
        assert!(message.starts_with("in.yaml:") && message.contains("too large or too complex"), "{message}");
    }

    #[test]
    fn text_is_written_so_that_it_stays_text() {
        let value = serde_json::json!({"a: b": ["no", "1:30", "*x #y", "\u{85}\u{7f}\n\u{2028}", 1, true, null]});
        assert_eq!(parse::<serde_json::Value>(&Text::new("out.yaml", flow(&value))).unwrap(), value);
    }

    const BLOCK_STYLE: &str = "# top\nPanel Config:\n  id: 200\n  sources:\n  - table:\n      ::_1: 100 * A[::_1]\n\
        \x20       / (B + C)\n      peak: None\n      \"o\\u2122\": true\n      empty:\n    unit: 'Unit: cycles'\n  - 0.5\n\
        list:\n    - name: \"x\\ty\"\n      none: []\n      expression: \n        4*reduce(A,sum)\n";

    /// The fast reader may give up on any text, but what it returns is what the full parser does.
    #[test]
    fn the_block_reader_agrees_with_the_full_parser() {
        assert!(read_block_style(&Text::new("", BLOCK_STYLE)).is_some());
        let pieces = [
            " ",
            "  ",
            "\n",
            "\n  ",
            "\n\n",
            ":",
            ": ",
            "- ",
            "#",
            " #",
            "'",
            "\"",
            "\\",
            "&a ",
            "*a",
            "|",
            "[",
            "0",
            "~",
            "→",
            " \n      ",
        ];
        let mut random = fastrand::Rng::with_seed(1);
        let mut read = 0;
        for _ in 0..5_000 {
            let mut content = BLOCK_STYLE.to_owned();
            for _ in 0..random.usize(1..4) {
                let at = content.floor_char_boundary(random.usize(..content.len()));
                let end = content.floor_char_boundary(at + random.usize(..3));
                content.replace_range(at..end, pieces[random.usize(..pieces.len())]);
            }
            let text = Text::new("", content);
            if let Some(value) = read_block_style(&text) {
                assert_eq!(Some(value), parse(&text).ok(), "{}", text.content);
                read += 1;
            }
        }
        assert!(read > 500, "{read}");
    }

    #[test]
    #[ignore = "needs ROCM_PATH"]
    fn the_block_reader_agrees_on_an_installs_files() {
        let (mut folders, mut read) = (vec![std::path::PathBuf::from(std::env::var_os("ROCM_PATH").unwrap())], 0);
        while let Some(folder) = folders.pop() {
            for path in crate::files::list(&folder).unwrap().into_iter().filter(|path| !path.is_symlink()) {
                if path.is_dir() {
                    folders.push(path);
                } else if path.extension().is_some_and(|suffix| suffix == "yaml") {
                    let content = outline::without(&Text::read(&path).unwrap().content, "metrics_description:");
                    let text = Text::new(&path, content);
                    let Some(value) = read_block_style(&text) else { continue };
                    assert!(value == parse::<serde_json::Value>(&text).unwrap(), "{}", path.display());
                    read += 1;
                }
            }
        }
        assert!(read > 0);
    }

    #[test]
    fn deep_nesting_is_refused() {
        let message = refusal(format!("{}{}", "[".repeat(MAX_DEPTH + 1), "]".repeat(MAX_DEPTH + 1)));
        assert!(message.contains("too large or too complex"), "{message}");
    }
}
