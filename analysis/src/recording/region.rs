//! A region is the names of the open ranges, joined by `/`. A slash within a name, as in a URL, is written `%2F`.

const SLASH_IN_NAME: &str = "%2F";

/// Returns the region of one range that has no other around it.
pub(super) fn of_name(name: &str) -> String {
    name.replace('/', SLASH_IN_NAME)
}

/// Returns the names of the region's ranges, outermost first.
pub(crate) fn names(region: &str) -> impl Iterator<Item = String> {
    region.split('/').map(|name| name.replace(SLASH_IN_NAME, "/"))
}

/// Returns the region as people are shown it.
pub(crate) fn shown(region: &str) -> String {
    crate::text::joined(names(region), " / ")
}
