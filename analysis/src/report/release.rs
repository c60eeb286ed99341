//! Which ROCm made a recording. The one that is installed where it is read says nothing of that.

use super::{Notice, Query};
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

/// Set if a recorded counter is doubted only because nothing says that the release was recent enough.
pub(crate) fn doubt(recording: &Recording, query: &Query, catalog: &Catalog) -> Option<Notice> {
    if query.release.or(recording.release).or(planned_for(recording)).is_some() {
        return None;
    }
    let recorded = recording.counters(|_| true).into_iter().filter_map(|name| catalog.get(name));
    let mended_in = recorded.filter_map(|counter| counter.known_defect?.mended_in).max()?;
    Some(Notice::UnknownRelease { mended_in })
}
