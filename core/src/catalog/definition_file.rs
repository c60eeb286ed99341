//! Reads and writes the SDK's counter definition files: schema 1 (`counter_defs.yaml`, `config.yaml`) and the shape
//! before ROCm 7.0.

use std::collections::BTreeMap;
use std::ops::Range;

use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use super::{Definition, Source};
use crate::files::{self, Text, outline, yaml};

const ENTRIES_PER_PART: usize = 64;

/// Holds one counter in a file, on every architecture that has it.
#[derive(Debug, Deserialize, Serialize)]
pub struct Entry {
    pub name: String,
    #[serde(default)]
    pub(crate) description: Option<String>,
    #[serde(default)]
    definitions: Vec<Variant>,
}

#[derive(Debug, Deserialize, Serialize)]
struct Variant {
    #[serde(default)]
    architectures: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    block: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    event: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    expression: Option<String>,
}

#[derive(Deserialize)]
struct File {
    #[serde(rename = "rocprofiler-sdk")]
    root: Option<Root>,
}

#[derive(Deserialize)]
struct Root {
    counters: Vec<Entry>,
}

#[derive(Deserialize)]
struct OldEntry {
    description: Option<String>,
    /// Keyed by names joined with slashes.
    architectures: BTreeMap<String, Variant>,
}

impl Entry {
    pub(crate) fn architectures(&self) -> impl Iterator<Item = &str> {
        self.definitions.iter().flat_map(|variant| &variant.architectures).map(String::as_str)
    }

    /// Returns its definition on `arch`. The SDK matches architectures exactly: a `gfx9` entry is no fallback for
    /// gfx942.
    pub fn on(&self, arch: &str) -> Option<Definition> {
        let variant =
            self.definitions.iter().find(|variant| variant.architectures.iter().any(|listed| listed == arch))?;
        let source = Source::from_parts(variant.block.as_deref(), variant.event, variant.expression.as_deref());
        let description = self.description.as_deref().unwrap_or_default().trim().into();
        Some(Definition { name: self.name.clone(), description, source, extra: false })
    }
}

/// Reads the definitions for one architecture. Others are cut out unparsed, so a fault in them goes unseen.
pub fn read_for(text: &Text, arch: &str) -> Result<Vec<Definition>, files::Error> {
    read_some_for(text, arch, |_| true)
}

/// Like [`read_for`], but it may also leave out the entries whose text `wanted` refuses.
pub(crate) fn read_some_for(
    text: &Text,
    arch: &str,
    wanted: impl Fn(&str) -> bool + Sync,
) -> Result<Vec<Definition>, files::Error> {
    let may_concern = |text: &str| text.contains(arch) || has_alias(text);
    let cut = |entry: &str| {
        if !wanted(entry) || !may_concern(entry) {
            return None;
        }
        Some(outline::retain_items(entry, "definitions:", may_concern))
    };
    Ok(parse_cut(text, cut)?.iter().filter_map(|entry| entry.on(arch)).collect())
}

fn has_alias(text: &str) -> bool {
    let starts_value = |before: &str| before.trim_end_matches(' ').ends_with([':', '-', '[', ',']);
    text.match_indices('*').any(|(star, _)| starts_value(&text[..star]))
}

/// At least the entries that `cut` makes something of, parsed in parallel from what it makes of their text.
pub(crate) fn parse_cut(text: &Text, cut: impl Fn(&str) -> Option<String> + Sync) -> Result<Vec<Entry>, files::Error> {
    let parse_part = |entries: &[Range<usize>]| {
        let part: String = entries.iter().filter_map(|entry| cut(&text.content[entry.clone()])).collect();
        if part.is_empty() {
            Some(Vec::new())
        } else {
            yaml::parse_generated::<Vec<Entry>>(&Text::new(&text.path, part)).ok()
        }
    };
    let parts = outline::items(&text.content, "counters:")
        .and_then(|entries| entries.par_chunks(ENTRIES_PER_PART).map(parse_part).collect::<Option<Vec<_>>>());
    parts.map_or_else(|| parse(text), |parts| Ok(parts.into_iter().flatten().collect()))
}

/// The name on the first line of an entry's text, where AMD's files have it.
pub(crate) fn leading_name(entry: &str) -> Option<&str> {
    entry.lines().next()?.trim().strip_prefix("- name: ")
}

/// Reads every counter of a file in either shape. [`read_for`] is faster if one architecture is enough.
pub fn parse(text: &Text) -> Result<Vec<Entry>, files::Error> {
    if let Some(root) = yaml::parse::<File>(text)?.root {
        return Ok(root.counters);
    }
    let variant = |(joined, variant): (String, Variant)| Variant {
        architectures: joined.split('/').map(String::from).collect(),
        ..variant
    };
    let entry = |(name, old): (String, OldEntry)| Entry {
        name,
        description: old.description,
        definitions: old.architectures.into_iter().map(variant).collect(),
    };
    Ok(yaml::parse::<BTreeMap<String, OldEntry>>(text)?.into_iter().map(entry).collect())
}

/// Returns a schema 1 file that defines each counter on the architecture beside it.
///
/// Entries are JSON, which is YAML too: rocprofv3 passes the whole file in one environment variable, so size counts.
pub fn write<'a>(definitions: impl IntoIterator<Item = (&'a str, &'a Definition)>) -> String {
    let mut text = String::from("rocprofiler-sdk:\n  counters-schema-version: 1\n  counters:\n");
    for (arch, definition) in definitions.into_iter().filter(|(_, found)| found.source != Source::Constant) {
        let (block, event, expression) = definition.source.to_parts();
        let definitions = vec![Variant { architectures: vec![arch.into()], block, event, expression }];
        let entry =
            Entry { name: definition.name.clone(), description: Some(definition.description.clone()), definitions };
        text += &format!("  - {}\n", yaml::flow(&serde_json::json!(entry)));
    }
    text
}

#[cfg(test)]
mod tests {
    use super::*;

    const SCHEMA_1: &str = "
rocprofiler-sdk:
  counters-schema-version: 1
  fw-restriction-schema-version: 1
  firmware_restrictions: [{firmware_type: CP, min_version: 186}]
  counters:
  - name: A
    description: first
    properties: []
    definitions:
    - {architectures: [gfx9], block: SQ, event: 1}
    - {architectures: [gfx940, gfx942], block: SQC, event: 7}
  - name: B
    description: second
    definitions: [{architectures: [gfx942], expression: 'reduce(A,sum)'}]
";
    const OLD_SHAPE: &str = "
A:
  architectures:
    gfx9: {block: SQ, event: 1}
    gfx940/gfx942: {block: SQ, event: 7}
  description: first
B:
  architectures:
    gfx942:
      expression: reduce(A,sum)
  description: second
";

    fn read(content: &str, arch: &str) -> Vec<Definition> {
        read_for(&Text::new("defs.yaml", content), arch).unwrap()
    }

    #[test]
    fn cutting_entries_out_changes_nothing() {
        let whole = |content: &str| -> Vec<Definition> {
            parse(&Text::new("defs.yaml", content)).unwrap().iter().filter_map(|entry| entry.on("gfx942")).collect()
        };
        let list_after = format!("{SCHEMA_1}  firmware_notes:\n  - affected: [gfx942]\n");
        let anchored = SCHEMA_1.replace("[gfx940, gfx942]", "&a [gfx940, gfx942]").replace("[gfx942]", "*a");
        let in_block_style = SCHEMA_1.replace(
            "- {architectures: [gfx940, gfx942], block: SQC, event: 7}",
            "- architectures:\n      - gfx940\n      - gfx942\n      block: SQC\n      event: 7",
        );
        for content in [list_after, in_block_style, SCHEMA_1.replace('\n', "\r\n"), anchored] {
            assert_eq!(whole(&content).len(), 2);
            assert_eq!(read(&content, "gfx942"), whole(&content), "{content}");
        }
        let error = read_for(&Text::new("defs.yaml", SCHEMA_1.replace("event: 7", "event: x")), "gfx942").unwrap_err();
        assert!(error.to_string().starts_with("defs.yaml:12:"), "{error}");
    }

    #[test]
    fn the_definitions_of_other_architectures_are_not_parsed() {
        let other =
            "    - architectures:\n      - gfx950\n      expression: A * B\n      event: not a number\n  - name: B";
        assert_eq!(read(&SCHEMA_1.replace("  - name: B", other), "gfx942"), read(SCHEMA_1, "gfx942"));
    }

    #[test]
    fn both_shapes_give_the_same_definitions() {
        let definitions = read(SCHEMA_1, "gfx942");
        assert_eq!(definitions[0].source, Source::Event { block: "SQ".into(), event: Some(7) });
        assert_eq!(definitions[1].source, Source::Formula("reduce(A,sum)".into()));
        assert_eq!(read(OLD_SHAPE, "gfx942"), definitions);
        assert_eq!(read(SCHEMA_1, "gfx950"), []);
    }

    #[test]
    fn what_is_written_reads_back() {
        let mut definitions = read(SCHEMA_1, "gfx942");
        definitions[0].description = "a: \"b\" # c\n- d".into();
        assert_eq!(read(&write(definitions.iter().map(|definition| ("gfx942", definition))), "gfx942"), definitions);
    }
}
