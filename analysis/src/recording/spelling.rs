//! The names of counters as the profilers spell them, for files in which another program has changed their case.

use std::collections::{HashMap, HashSet};
use std::sync::LazyLock;

use rocpmc_core::catalog::builtin;

static KNOWN: LazyLock<HashSet<&str>> = LazyLock::new(|| builtin::names().collect());
static BY_LOWER_CASE: LazyLock<HashMap<String, &str>> =
    LazyLock::new(|| builtin::names().map(|name| (name.to_ascii_lowercase(), name)).collect());

/// Whether some GPU has a counter of this name, which may end in a channel.
pub(super) fn is_known(name: &str) -> bool {
    KNOWN.contains(split_channel(name).0)
}

/// A name that no GPU has in any case is left as it is.
pub(super) fn restored(name: &str) -> String {
    let (counter, channel) = split_channel(name);
    if is_known(counter) {
        return name.into();
    }
    BY_LOWER_CASE.get(&counter.to_ascii_lowercase()).map_or_else(|| name.into(), |known| format!("{known}{channel}"))
}

fn split_channel(name: &str) -> (&str, &str) {
    name.split_at(name.find('[').unwrap_or(name.len()))
}
