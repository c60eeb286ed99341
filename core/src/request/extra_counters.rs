//! Judges a file of extra counter definitions as rocprofv3's `-E` would take it.

use super::file_rows::FileFinding;
use super::{GivenDefinitions, MAX_VIOLATIONS, Misreading};
use crate::catalog::definition_file::Entry;
use crate::catalog::{Catalog, Definition, Release};
use crate::files::{Encoding, Text};

/// rocprofv3 puts the whole file in one environment variable, which Linux caps at 128 KiB.
pub(crate) const MAX_EXTRA_BYTES: usize = 127 << 10;

/// Earlier releases keep their own definition, and carry on.
const FIRST_TO_REFUSE_REDEFINITIONS: Release = Release::new(10, 2);

/// Finds what rocprofv3 would not read as written in `text`, which defines `entries`.
pub(super) fn judge_definitions(text: &Text, entries: &[Entry]) -> Vec<FileFinding> {
    let at = |offset: usize, misreading| FileFinding { span: offset..offset, row: None, misreading };
    if text.encoding == Encoding::Other {
        return vec![at(0, Misreading::Encoding)];
    }
    if text.content.len() > MAX_EXTRA_BYTES {
        return vec![at(0, Misreading::DefinitionsTooLarge)];
    }
    let has_root = |line: &str| !line.trim_start().starts_with('#') && line.contains("rocprofiler-sdk");
    if !text.content.lines().any(has_root) {
        return vec![at(0, Misreading::OldDefinitions)];
    }
    let undescribed = entries.iter().filter(|entry| entry.description.is_none()).take(MAX_VIOLATIONS);
    let finding =
        |entry: &Entry| at(offset_of_definition(text, &entry.name), Misreading::NoDescription(entry.name.clone()));
    undescribed.map(finding).collect()
}

/// Returns where `text` defines `name`, as nearly as shows without parsing it again.
pub fn offset_of_definition(text: &Text, name: &str) -> usize {
    let is_defined_at = |offset: &usize| {
        let before = text.content[..*offset].trim_end_matches([' ', ':', '"', '\'']);
        let goes_on =
            text.content[offset + name.len()..].starts_with(|next: char| next.is_alphanumeric() || next == '_');
        before.ends_with("name") && !goes_on
    };
    let offsets = || text.content.match_indices(name).map(|(offset, _)| offset);
    offsets().find(is_defined_at).or_else(|| offsets().next()).unwrap_or_default()
}

/// Returns the positions of the `definitions` that one of the catalog's releases would die of, each with its finding.
pub fn judge_redefinitions(
    catalog: &Catalog,
    definitions: &[Definition],
    given: &GivenDefinitions,
) -> Vec<(usize, Misreading)> {
    if catalog.releases().newest < FIRST_TO_REFUSE_REDEFINITIONS {
        return Vec::new();
    }
    let mut findings = Vec::new();
    for (position, definition) in definitions.iter().enumerate() {
        let Some(stock) = catalog.get(&definition.name).filter(|counter| !counter.definition.extra) else { continue };
        // The SDK allows an exact copy, description and all.
        let is_copy =
            stock.definition.source == definition.source && stock.definition.description == definition.description;
        if !is_copy && given.reaches_a_run(&definition.name) && findings.len() < MAX_VIOLATIONS {
            findings.push((position, Misreading::Redefinition(definition.name.clone())));
        }
    }
    findings
}
