//! Adding counters to the SDK's own.

mod support;

use rocpmc_double::{Gpu, Install, Release};
use rocpmc_sys::Error;
use support::{Host, OLD_DEFINITIONS, define, mi300x};

#[test]
fn added_counters_are_sampled_beside_the_files_own() {
    let host = Host::new(mi300x().rate("LEVEL", 0.0).rate("LEVEL_ACCUM", 1e9).rate("MISSES", 0.0));
    let added = [("OURS", "expression: 'accumulate(LEVEL, HIGH_RES)'"), ("MISSES", "block: TCC, event: 19")];
    host.sdk.load_definitions(&define("gfx942", &added)).unwrap();
    assert_eq!(host.counting(&mut host.sampler(&[0]).unwrap(), 0, "OURS MISSES HITS"), [true, false, true]);
}

#[test]
fn rocm_6_4_takes_its_own_shape_even_after_an_unfinished_line() {
    let host = Host::new(Install::new(OLD_DEFINITIONS.trim_end()).gpu(Gpu::mi300x()).release(Release::Rocm64));
    host.sdk.load_definitions("WAVES:\n  architectures:\n    gfx942: {block: SQ, event: 4}\n").unwrap();
    assert_eq!(host.counting(&mut host.sampler(&[0]).unwrap(), 0, "WAVES CYCLES"), [true, true]);
}

#[test]
fn it_is_too_late_after_a_counter_query_or_a_sampler() {
    let (queried, sampling) = (Host::new(mi300x()), Host::new(mi300x()));
    queried.counter(0, "HITS");
    sampling.sampler(&[0]).unwrap();
    for host in [queried, sampling] {
        assert!(matches!(host.sdk.load_definitions(""), Err(Error::Call { status: 1, .. })));
    }
}
