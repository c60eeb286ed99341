//! How the counters of one architecture differ between the releases that a catalog is for.

use std::collections::BTreeSet;

use super::builtin::{self, Dated};
use super::{Definition, Release, Releases, block_names};
use crate::hash::{HashMap, HashSet};

#[derive(Clone, Debug)]
pub(super) struct History {
    pub releases: Releases,
    /// The names that the oldest of them lacks, each with the release that it came with.
    pub recent: HashMap<String, Release>,
    /// The same for names that all of them lack. No plan may define these, since the releases that have them die of it.
    pub later: HashMap<String, Release>,
    /// The formulas that may be in force in place of the catalog's own.
    pub variants: Vec<Variant>,
    /// The installed ROCm was asked, and has no counters for the architecture.
    pub is_beyond_install: bool,
}

/// The definitions of one release that differ from a catalog's.
#[derive(Clone, Debug)]
pub(super) struct Variant {
    pub release: Release,
    pub definitions: Vec<Definition>,
}

impl History {
    /// For definitions that come from the very SDK that will run them.
    pub(crate) fn exact(releases: Releases) -> Self {
        Self {
            releases,
            recent: HashMap::default(),
            later: HashMap::default(),
            variants: Vec::new(),
            is_beyond_install: false,
        }
    }

    /// The built-in definitions of the newest of `releases`, and how the others differ.
    pub(crate) fn built_in(arch: &str, releases: Releases) -> (Vec<Definition>, Self) {
        let mut all = builtin::history(arch);
        all.retain(|dated| !dated.definition.extra);
        let mut history = Self::exact(releases);
        let renewed: HashSet<&str> =
            all.iter().filter(|dated| dated.replaced_in.is_some()).map(|dated| &*dated.definition.name).collect();
        for Dated { definition, since, .. } in all.iter().filter(|dated| dated.is_in(releases.newest)) {
            if *since > releases.oldest && !renewed.contains(&*definition.name) {
                history.recent.insert(definition.name.clone(), *since);
            }
        }
        let others = || all.iter().filter(|dated| renewed.contains(&*dated.definition.name));
        let others = || others().filter(|dated| !dated.is_in(releases.newest) && may_be_in_force(dated, releases));
        for release in others().map(|dated| dated.since).collect::<BTreeSet<_>>() {
            let definitions = others().filter(|dated| dated.is_in(release)).map(|dated| dated.definition.clone());
            history.variants.push(Variant { release, definitions: definitions.collect() });
        }
        let newest = all.into_iter().filter(|dated| dated.is_in(releases.newest));
        (newest.map(|dated| dated.definition).collect(), history)
    }

    /// The built-in names that `definitions` lack: rocprof-compute's, and those of later releases.
    pub(crate) fn add_missing_names(&mut self, arch: &str, definitions: &[Definition]) -> Vec<Definition> {
        let known: HashSet<&str> = definitions.iter().map(|definition| &*definition.name).collect();
        let blocks = block_names(definitions);
        let mut missing = Vec::new();
        for Dated { definition, since, replaced_in } in builtin::history(arch) {
            // The SDK aborts on a block that its release does not know.
            let is_in_new_block = definition.block().is_some_and(|block| !blocks.contains(block));
            if replaced_in.is_some() || is_in_new_block || known.contains(&*definition.name) {
                continue;
            }
            if !definition.extra {
                self.later.insert(definition.name.clone(), since);
            }
            missing.push(Definition { extra: true, ..definition });
        }
        missing
    }
}

/// The dates are those of AMD's development branch, from which a point release may have taken a mended formula early.
fn may_be_in_force(dated: &Dated, releases: Releases) -> bool {
    match dated.replaced_in {
        Some(replaced) => releases.oldest < replaced,
        None => releases.newest > Release::OLDEST_BUILT_IN,
    }
}
