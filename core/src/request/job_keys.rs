//! The settings of a rocprofv3 job, beside its counters, and what rocprofv3 makes of them.

use std::sync::LazyLock;

use regex::Regex;
use serde::Deserialize;
use serde_json::Value;

use super::Misreading;
use crate::files::{Text, yaml};

/// The keys that decide what is counted and where it goes. rocprofv3 has many more, which differ by release.
const KNOWN_KEYS: [&str; 10] = [
    "pmc",
    "pmc_groups",
    "pmc_group_interval",
    "extra_counters",
    "kernel_include_regex",
    "kernel_exclude_regex",
    "kernel_iteration_range",
    "output_directory",
    "output_file",
    "output_format",
];

/// The values that are text, as they were typed. Read without a type, `0123` would be a number and `no` a boolean.
#[derive(Default, Deserialize)]
pub(super) struct TextValues {
    output_file: Option<String>,
    output_directory: Option<String>,
    kernel_include_regex: Option<String>,
    kernel_exclude_regex: Option<String>,
}

impl TextValues {
    /// Returns the values of each job. There are none if a value is a list or a map, which is then carried as it is.
    pub(crate) fn of_jobs(text: &Text, has_jobs_key: bool) -> Vec<Self> {
        #[derive(Deserialize)]
        struct Top {
            jobs: Vec<TextValues>,
        }
        if has_jobs_key {
            yaml::parse::<Top>(text).map(|top| top.jobs).unwrap_or_default()
        } else {
            yaml::parse::<Self>(text).into_iter().collect()
        }
    }

    pub(crate) fn get(&self, key: &str) -> Option<&str> {
        match key {
            "output_file" => self.output_file.as_deref(),
            "output_directory" => self.output_directory.as_deref(),
            "kernel_include_regex" => self.kernel_include_regex.as_deref(),
            "kernel_exclude_regex" => self.kernel_exclude_regex.as_deref(),
            _ => None,
        }
    }
}

/// Whether rocprofv3 gets the same text back from a value that was typed without quotes. It reads YAML 1.1, in which
/// `0123` is 83, `1.10` is 1.1, `12:30` is 750, `no` is false and `2026-01-01` is a date.
pub(super) fn survives_without_quotes(written: &str) -> bool {
    static NOT_TEXT: LazyLock<Regex> = LazyLock::new(|| {
        let kinds = [
            r"[-+]?(?:0b[01_]+|0x[0-9a-fA-F_]+|0[0-7_]*|[1-9][0-9_]*(?::[0-5]?[0-9])*)",
            r"(?:[-+]?[0-9][0-9_]*\.[0-9_]*|\.[0-9][0-9_]*)(?:[eE][-+][0-9]+)?",
            r"[-+]?[0-9][0-9_]*(?::[0-5]?[0-9])+\.[0-9_]*",
            r"[0-9]{4}-[0-9]{2}-[0-9]{2}",
            r"[0-9]{4}-[0-9]{1,2}-[0-9]{1,2}(?:[Tt]|[ \t]+)[0-9]{1,2}:[0-9]{2}:[0-9]{2}(?:[. Z+-].*)?",
            r"(?i:yes|no|on|off|true|false|[-+]?\.inf|\.nan)|=|<<",
        ];
        Regex::new(&format!("^(?:{})$", kinds.join("|"))).expect("the pattern is well formed")
    });
    let is_plain_integer = written.parse::<i128>().is_ok_and(|number| number.to_string() == written);
    let is_plain_fraction = written.parse::<f64>().is_ok_and(|number| format!("{number:?}") == written);
    is_plain_integer || is_plain_fraction || !NOT_TEXT.is_match(written)
}

/// The key that `written` stands for: rocprofv3's are in lower case, with underscores.
pub(super) fn exact_key(written: &str) -> String {
    written.trim_start_matches('-').to_ascii_lowercase().replace('-', "_")
}

/// The key that `key` is probably a typo for. The typo is not corrected, since a later release may have both.
pub(super) fn likely_key(key: &str) -> Option<&'static str> {
    match key {
        _ if KNOWN_KEYS.contains(&key) => None,
        "kernel" | "kernels" | "kernel_name" | "kernel_names" | "kernel_regex" => Some("kernel_include_regex"),
        "range" => Some("kernel_iteration_range"),
        _ => KNOWN_KEYS.into_iter().find(|known| strsim::osa_distance(key, known) == 1),
    }
}

/// `value` as the list of strings that rocprofv3 needs for `key`, if it is written in a way that rocprofv3 misreads.
pub(super) fn corrected_list(key: &str, value: &Value) -> Option<(Value, Misreading)> {
    let not_text = || Misreading::NotText { key: key.into(), written: value.to_string() };
    let as_text = |item: &Value| if item.is_number() { item.to_string().into() } else { item.clone() };
    match (key, value) {
        ("output_format", Value::String(formats)) => {
            let formats = formats.split([',', ' ']).filter(|format| !format.is_empty());
            Some((formats.collect(), Misreading::NotAList(key.into())))
        }
        ("kernel_iteration_range", Value::Number(_)) => Some((vec![as_text(value)].into(), not_text())),
        ("kernel_iteration_range", Value::Array(items)) if items.iter().any(Value::is_number) => {
            Some((items.iter().map(as_text).collect(), not_text()))
        }
        _ => None,
    }
}
