//! The passes that would settle the rules for which a recording lacks counters.

use indexmap::IndexSet;

use super::rulebook::{BoundRule, Rulebook};
use rocpmc_core::catalog::Catalog;
use rocpmc_core::plan::verify;

/// Suggests one more pass to record. It has all that its rules read, so that its own report settles them.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct NextPass {
    pub rules: Vec<String>,
    pub metrics: Vec<String>,
}

/// A pass that is being filled.
#[derive(Default)]
struct Draft {
    rules: Vec<String>,
    rows: IndexSet<usize>,
}

impl Rulebook {
    /// Each rule goes into the first pass that has room for it. One that fits no pass is in none.
    pub(crate) fn next_passes(&self, catalog: &Catalog) -> Vec<NextPass> {
        let mut drafts: Vec<Draft> = Vec::new();
        for rule in &self.rules {
            if rule.when.metrics().all(|row| self.rows[row].is_recorded()) {
                continue;
            }
            let wanted = self.counted_rows(rule);
            let fits_with = |others: &IndexSet<usize>| {
                let measures = wanted.union(others).flat_map(|row| &self.rows[*row].measure);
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
        let finish = |Draft { rules, rows }| NextPass {
            rules,
            metrics: rows.into_iter().map(|row| self.rows[row].id.clone()).collect(),
        };
        drafts.into_iter().map(finish).collect()
    }

    /// The rows of its condition that take counters.
    fn counted_rows(&self, rule: &BoundRule) -> IndexSet<usize> {
        let takes_counters =
            |row: &usize| self.rows[*row].measure.as_ref().is_ok_and(|measure| !measure.inputs.is_empty());
        rule.when.metrics().filter(takes_counters).collect()
    }
}
