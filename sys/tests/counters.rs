//! Listing counters and their dimensions.

mod support;

use rocpmc_double::{Fault, Gpu, Release};
use rocpmc_sys::{AgentId, CounterId, Error};
use support::{Host, mi300x};

fn shape(host: &Host, gpu: usize, counter: &str) -> String {
    let dimensions = host.sdk.dimensions(host.counter(gpu, counter).id).unwrap();
    let described = dimensions.iter().map(|axis| format!("{}={}", &axis.name["DIMENSION_".len()..], axis.size));
    described.collect::<Vec<_>>().join(" ")
}

#[test]
fn hardware_derived_and_constant_counters_are_told_apart() {
    let host = Host::new(mi300x());
    let [hardware, derived, constant] = ["HITS", "OCCUPANCY", "simd_count"].map(|name| host.counter(0, name));
    assert_eq!([hardware.description, hardware.block, hardware.expression], ["Cache hits", "TCC", ""]);
    assert_eq!([derived.block, derived.expression], ["", "accumulate(LEVEL, HIGH_RES)"]);
    assert_eq!([hardware.is_derived, derived.is_derived, constant.is_derived], [false, true, false]);
    assert_eq!([hardware.is_constant, derived.is_constant, constant.is_constant], [false, false, true]);
}

#[test]
fn ids_start_at_zero_and_differ_by_architecture() {
    let host = Host::new(mi300x().gpu(Gpu::mi210()));
    assert_eq!(host.sdk.counters(host.agent(0)).unwrap()[0].id, CounterId(0));
    assert_ne!(host.counter(0, "CYCLES").id, host.counter(1, "CYCLES").id);
}

#[test]
fn a_gpu_without_counters_is_unsupported() {
    let host = Host::new(mi300x().gpu(Gpu::mi300x().named("gfx9")).gpu(Gpu::mi300x().with_unreadable_render_node()));
    for gpu in [1, 2] {
        assert!(matches!(host.sdk.counters(host.agent(gpu)), Err(Error::UnsupportedAgent)));
    }
}

#[test]
fn unknown_handles_give_the_librarys_status() {
    let host = Host::new(mi300x());
    assert_eq!(
        host.sdk.counters(AgentId(0)).unwrap_err().to_string(),
        "rocprofiler_iterate_agent_supported_counters failed with status 7 (ROCPROFILER_STATUS_ERROR_AGENT_NOT_FOUND)"
    );
    assert!(matches!(host.sdk.dimensions(CounterId(0xffff)), Err(Error::Call { status: 8, .. })));
}

#[test]
fn one_unreadable_counter_fails_the_listing() {
    let host = Host::new(mi300x().fault_on_nth("rocprofiler_query_counter_info", 3, Fault::Status(8)));
    let outcome = host.sdk.counters(host.agent(0));
    assert!(matches!(outcome, Err(Error::Call { function: "rocprofiler_query_counter_info", .. })));
}

#[test]
fn dimensions_are_sorted_however_they_arrive() {
    let host = Host::new(mi300x().gpu(Gpu::rx9070xt()));
    for _ in 0..20 {
        assert_eq!(shape(&host, 0, "WAVES"), "XCC=8 SHADER_ENGINE=4 INSTANCE=1");
        assert_eq!(shape(&host, 1, "WAVES"), "SHADER_ENGINE=4 SHADER_ARRAY=2 WGP=4");
    }
}

#[test]
fn derived_counters_keep_the_dimensions_that_their_expressions_leave() {
    let host = Host::new(mi300x());
    assert_eq!(shape(&host, 0, "UTILISATION_PER_CU"), "INSTANCE=1");
    assert_eq!(shape(&host, 0, "HITS_PER_XCC"), "XCC=8");
    assert_eq!(shape(&host, 0, "HITS_IN_XCC0"), "INSTANCE=16");
    assert_eq!(shape(&host, 0, "OCCUPANCY"), shape(&host, 0, "LEVEL"));
}

#[test]
fn a_counter_without_dimensions_has_an_empty_list() {
    let host = Host::new(mi300x().fault("rocprofiler_iterate_counter_dimensions", Fault::Status(23)));
    assert_eq!(shape(&host, 0, "HITS"), "");
}

#[test]
fn only_ids_with_agent_bits_give_unequal_gpus_their_own_dimensions() {
    for (release, xccs) in [(Release::Rocm70, [6, 6]), (Release::Rocm72, [8, 6]), (Release::Rocm714, [8, 8])] {
        let host = Host::new(mi300x().gpu(Gpu::mi300a()).release(release));
        assert_eq!([0, 1].map(|gpu| shape(&host, gpu, "HITS")), xccs.map(|xccs| format!("XCC={xccs} INSTANCE=16")));
    }
}
