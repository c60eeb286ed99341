//! Any text is a gate, a release or a host list, or is refused. Different kernels never get the same short name.

#![no_main]

#[path = "../../src/cluster/host_list.rs"]
mod host_list;

use std::collections::HashSet;

use rocpmc_analysis::diff::Gate;
use rocpmc_analysis::report::names;
use rocpmc_core::catalog::Release;

libfuzzer_sys::fuzz_target!(|text: &str| {
    drop((text.parse::<Gate>(), text.parse::<Release>()));
    if let Ok(hosts) = host_list::expand(text) {
        assert_eq!(host_list::expand(&hosts.join(",")), Ok(hosts));
    }
    let kernels: HashSet<&str> = text.lines().collect();
    let short = names::shorten(kernels.iter().copied());
    assert_eq!(HashSet::<&String>::from_iter(short.values()).len(), kernels.len(), "{short:?}");
});
