//! How the counters of one architecture differ between the releases that a catalog is for.

use std::collections::BTreeSet;

use super::builtin::{self, ReleasedDefinition};
use super::{Definition, Release, Releases, block_names};
use crate::hash::{HashMap, HashSet};

#[derive(Clone, Debug)]
pub(super) struct History {
    pub releases: Releases,
    /// The names that the oldest of them lacks, each with the release that it came with.
    pub recent: HashMap<String, Release>,
    /// The first release of each name that all the releases lack. A plan may not define one, since a later SDK would
    /// abort.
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
        all.retain(|released| !released.definition.extra);
        let mut history = Self::exact(releases);
        let renewed: HashSet<&str> = all
            .iter()
            .filter(|released| released.replaced_in.is_some())
            .map(|released| &*released.definition.name)
            .collect();
        for ReleasedDefinition { definition, since, .. } in
            all.iter().filter(|released| released.is_in(releases.newest))
        {
            if *since > releases.oldest && !renewed.contains(&*definition.name) {
                history.recent.insert(definition.name.clone(), *since);
            }
        }
        let others = || all.iter().filter(|released| renewed.contains(&*released.definition.name));
        let others =
            || others().filter(|released| !released.is_in(releases.newest) && may_be_in_force(released, releases));
        for release in others().map(|released| released.since).collect::<BTreeSet<_>>() {
            let definitions =
                others().filter(|released| released.is_in(release)).map(|released| released.definition.clone());
            history.variants.push(Variant { release, definitions: definitions.collect() });
        }
        let newest = all.into_iter().filter(|released| released.is_in(releases.newest));
        (newest.map(|released| released.definition).collect(), history)
    }

    /// The built-in names that `definitions` lack: rocprof-compute's, and those of later releases.
    pub(crate) fn add_missing_names(&mut self, arch: &str, definitions: &[Definition]) -> Vec<Definition> {
        let known: HashSet<&str> = definitions.iter().map(|definition| &*definition.name).collect();
        let blocks = block_names(definitions);
        let mut missing = Vec::new();
        for ReleasedDefinition { definition, since, replaced_in } in builtin::history(arch) {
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

/// The dates are those of AMD's development branch, from which a point release may have taken a corrected formula
/// early.
fn may_be_in_force(released: &ReleasedDefinition, releases: Releases) -> bool {
    match released.replaced_in {
        Some(replaced) => releases.oldest < replaced,
        None => releases.newest > Release::OLDEST_BUILT_IN,
    }
}
