//! Asking whether counters fit one pass.

mod support;

use rocpmc_double::{Gpu, Install};
use rocpmc_sys::raw::{Rocprofiler, rocprofiler_agent_id_t, rocprofiler_counter_config_id_t, rocprofiler_counter_id_t};
use rocpmc_sys::{AgentId, CounterId, Error};
use support::{DEFINITIONS, Host, gfx12_with_many_sq_counters, mi300x};

fn fits(host: &Host, names: &str) -> bool {
    match host.sdk.create_config(host.agent(0), &host.ids(0, names)) {
        Ok(_) => true,
        Err(Error::ExceedsHardwareLimit) => false,
        Err(error) => panic!("{error}"),
    }
}

#[test]
fn a_block_holds_as_many_counters_as_it_has_registers() {
    let host = Host::new(mi300x());
    assert!(fits(&host, ""));
    assert!(fits(&host, "CYCLES BUSY WAVES HITS"));
    assert!(!fits(&host, "CYCLES BUSY COMMANDS"));
}

#[test]
fn duplicates_constants_and_shared_inputs_are_free() {
    let host = Host::new(mi300x());
    assert!(fits(&host, "CYCLES CYCLES BUSY UTILISATION UTILISATION_PER_CU simd_count"));
    assert!(!fits(&host, "UTILISATION_PER_CU COMMANDS"));
}

#[test]
fn the_sdk_counts_an_accumulator_as_one_register_of_its_own() {
    let host = Host::new(Install::new(DEFINITIONS).gpu(Gpu::mi300x().with_registers("SQ", 2)));
    assert!(fits(&host, "WAVES OCCUPANCY"));
    assert!(!fits(&host, "WAVES OCCUPANCY LEVEL"));
}

#[test]
fn the_sdk_believes_that_gfx12_has_sixteen_sq_registers() {
    let (install, names) = gfx12_with_many_sq_counters();
    let host = Host::new(install);
    assert!(fits(&host, &names[..16].join(" ")));
    assert!(!fits(&host, &names.join(" ")));
}

#[test]
fn wrong_handles_keep_their_status() {
    let host = Host::new(mi300x().gpu(Gpu::mi210()));
    let cycles = host.counter(0, "CYCLES").id;
    for (agent, counter, expected) in
        [(AgentId(0), cycles, 7), (host.agent(0), CounterId(0xffff), 8), (host.agent(1), cycles, 20)]
    {
        let error = host.sdk.create_config(agent, &[counter]).unwrap_err();
        assert!(matches!(error, Error::Call { status, .. } if status == expected), "{error}");
    }
}

#[test]
fn the_library_merges_a_live_config_but_the_wrapper_never_asks_it_to() {
    let host = Host::new(mi300x());
    let full = host.sdk.create_config(host.agent(0), &host.ids(0, "CYCLES BUSY")).unwrap();
    assert!(fits(&host, "COMMANDS"));

    // SAFETY: the library is the double, and no other thread uses this copy of it.
    let raw = unsafe { Rocprofiler::new(&host.library) }.unwrap();
    let add_to_first_config = || {
        let agent = rocprofiler_agent_id_t { handle: host.agent(0).0 };
        let mut counter = rocprofiler_counter_id_t { handle: host.counter(0, "COMMANDS").id.0 };
        let mut config = rocprofiler_counter_config_id_t { handle: 1 };
        // SAFETY: one counter and a writable config.
        unsafe { raw.rocprofiler_create_counter_config(agent, &mut counter, 1, &mut config) }
    };
    assert_eq!(add_to_first_config(), 38);
    drop(full);
    assert_eq!(add_to_first_config(), 0, "a dropped config is destroyed");
}
