//! The passes that would settle the rules for which a recording lacks counters.

use std::path::PathBuf;

use indexmap::IndexSet;
use rocpmc_core::catalog::Catalog;
use rocpmc_core::export::shell_command;
use rocpmc_core::measure::BoundRule;
use rocpmc_core::plan::verify;
use rocpmc_tool::Rank;

use super::rulebook::Rulebook;
use crate::recording::manifest::Manifest;
use crate::report::NextPass;

/// A pass that is being filled.
#[derive(Default)]
struct Draft {
    rules: Vec<String>,
    rows: IndexSet<usize>,
}

/// Each rule goes into the first pass that has room for it. One that fits no pass is in none.
pub(crate) fn next_passes(
    book: &Rulebook,
    catalog: &Catalog,
    manifest: Option<&Manifest>,
    metric_files: &[PathBuf],
) -> Vec<NextPass> {
    let mut drafts: Vec<Draft> = Vec::new();
    for rule in &book.rules.rules {
        if rule.needed_metrics().all(|row| book.rows[row].is_recorded()) {
            continue;
        }
        let wanted = counted_rows(book, rule);
        let fits_with = |others: &IndexSet<usize>| {
            let measures = wanted.union(others).flat_map(|row| &book.rows[*row].measure);
            verify::has_room_for(catalog, measures.flat_map(|measure| &measure.inputs))
        };
        let position = match drafts.iter().position(|draft| fits_with(&draft.rows)) {
            Some(position) => position,
            None if fits_with(&IndexSet::new()) => {
                drafts.push(Draft::default());
                drafts.len() - 1
            }
            None => continue,
        };
        drafts[position].rules.push(rule.rule.id.clone());
        drafts[position].rows.extend(wanted);
    }
    let finish = |Draft { rules, rows }| {
        let metrics: Vec<String> = rows.into_iter().map(|row| book.rows[row].id.clone()).collect();
        NextPass { rules, command: command_of(&metrics, manifest, metric_files), metrics }
    };
    drafts.into_iter().map(finish).collect()
}

/// The rows of its condition that take counters.
fn counted_rows(book: &Rulebook, rule: &BoundRule) -> IndexSet<usize> {
    let takes_counters = |row: &usize| book.rows[*row].measure.as_ref().is_ok_and(|measure| !measure.inputs.is_empty());
    rule.needed_metrics().filter(takes_counters).collect()
}

/// The command that records `metrics` as the run of `manifest` was recorded: with its launcher, GPU, kernels and program.
fn command_of(metrics: &[String], manifest: Option<&Manifest>, metric_files: &[PathBuf]) -> String {
    let mut words: Vec<String> = Vec::new();
    if let Some(Manifest { launcher: Some(launcher), ranks: Some(ranks), .. }) = manifest {
        words.extend(Rank::launch_words(launcher, *ranks));
    }
    words.extend(["rocpmc".into(), "run".into()]);
    for file in metric_files {
        words.extend(["--metric-file".into(), file.to_string_lossy().into()]);
    }
    if manifest.is_some_and(|manifest| manifest.once) {
        words.push("--once".into());
    }
    if let Some(device) = manifest.and_then(Manifest::device) {
        words.extend(["--device".into(), device.to_string()]);
    }
    if let Some(pattern) = manifest.and_then(Manifest::kernel_filter) {
        // A pattern that starts with a dash would be taken for an option.
        let pattern = if pattern.starts_with('-') { format!("\\{pattern}") } else { pattern.into() };
        words.extend(["--kernel".into(), pattern]);
    }
    words.extend(metrics.iter().cloned());
    words.push("--".into());
    words.extend(manifest.map_or(vec!["PROGRAM".into()], |manifest| manifest.command.clone()));
    shell_command(words.iter().map(String::as_str))
}
