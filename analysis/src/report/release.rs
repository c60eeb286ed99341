//! Which ROCm made a recording. The one that is installed where it is read says nothing of that.

use super::{Query, Warning};
use crate::recording::Recording;
use rocpmc_core::catalog::{Catalog, Release, Releases};

/// The releases that may have made `recording`.
pub(crate) fn of(recording: &Recording, query: &Query) -> Releases {
    if let Some(release) = query.release.or(recording.release) {
        return Releases::only(release);
    }
    let floors = [recording.oldest_release, planned_for(recording)];
    Releases::since(floors.into_iter().flatten().fold(Release::OLDEST_BUILT_IN, Release::max))
}

fn planned_for(recording: &Recording) -> Option<Release> {
    recording.manifest.as_ref()?.oldest_rocm.as_ref()?.parse().ok()
}

/// Warns if a recorded counter is flagged only because nothing says that the release was recent enough.
pub(crate) fn warning(recording: &Recording, query: &Query, catalog: &Catalog) -> Option<Warning> {
    if query.release.or(recording.release).or(planned_for(recording)).is_some() {
        return None;
    }
    let recorded = recording.counters(|_| true).into_iter().filter_map(|name| catalog.get(name));
    let fixed_in = recorded.filter_map(|counter| counter.known_defect?.fixed_in).max()?;
    Some(Warning::UnknownRelease { fixed_in })
}
