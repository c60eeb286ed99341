//! Maps and sets with a faster hash than the standard one, for the code that a cold plan spends its time in.

use foldhash::fast::RandomState;
pub(crate) use foldhash::{HashMap, HashSet};

pub(crate) type IndexSet<T> = indexmap::IndexSet<T, RandomState>;
pub(crate) type IndexMap<K, V> = indexmap::IndexMap<K, V, RandomState>;
