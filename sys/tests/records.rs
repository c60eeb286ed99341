//! What a sample holds.

mod support;

use std::collections::BTreeSet;
use std::time::Instant;

use rocpmc_double::{DEFAULT_RATE, Fault, Gpu, Install, Release};
use rocpmc_sys::Record;
use support::{Host, define, mi300x};

fn rx9070xt() -> Install {
    let counters = [("CYCLES", "GRBM"), ("HITS", "GL2C"), ("WAVES", "SQ"), ("LOADS", "TA")];
    let counters = counters.map(|(name, block)| (name, format!("block: {block}, event: 1")));
    Install::new(define("gfx1201, gfx942", &counters)).gpu(Gpu::rx9070xt())
}

fn sample(host: &Host, names: &str) -> Vec<Record> {
    let mut sampler = host.sampler(&[0]).unwrap();
    sampler.start(host.agent(0), &host.config(0, names)).unwrap();
    sampler.sample(host.agent(0)).unwrap().to_vec()
}

/// The distinct positions of a counter's records, and how many records it has.
fn positions(host: &Host, records: &[Record], name: &str) -> (BTreeSet<Vec<u32>>, usize) {
    let id = host.counter(0, name).id;
    let dimensions = host.sdk.dimensions(id).unwrap();
    let position = |record| dimensions.iter().map(|dimension| host.sdk.position(record, dimension.id)).collect();
    let all: Vec<_> = records.iter().filter(|record| record.is_of(id)).map(position).collect();
    (all.iter().cloned().collect(), all.len())
}

#[test]
fn every_instance_has_a_record_in_every_release() {
    let channels: BTreeSet<_> = (0..8).flat_map(|xcc| (0..16).map(move |channel| vec![xcc, channel])).collect();
    for release in [Release::Rocm70, Release::Rocm72, Release::Rocm721, Release::Rocm714] {
        let host = Host::new(mi300x().release(release));
        let records = sample(&host, "HITS CYCLES WAVES");
        assert_eq!(records.len(), 128 + 8 + 32);
        assert_eq!(positions(&host, &records, "HITS"), (channels.clone(), 128), "{release:?}");
        assert!(records.chunk_by(|a, b| a.key() == b.key()).count() > 3, "counters are interleaved");
    }
}

#[test]
fn records_that_share_an_id_are_all_kept() {
    let host = Host::new(rx9070xt());
    let (distinct, count) = positions(&host, &sample(&host, "LOADS"), "LOADS");
    assert_eq!((distinct.len(), count), (16, 64));
}

#[test]
fn a_missing_dimension_is_position_zero_and_a_refusal_is_no_position() {
    const WGP: u64 = 6;
    let host = Host::new(mi300x().fault_on_nth("rocprofiler_query_record_dimension_position", 2, Fault::Status(1)));
    let record = sample(&host, "HITS")[0];
    assert_eq!([WGP; 2].map(|dimension| host.sdk.position(&record, dimension)), [0, u32::MAX]);
}

#[test]
fn the_buffer_grows_for_a_large_pass_and_shows_nothing_stale_after_it() {
    let counters = [0, 1, 2, 3].map(|event| (format!("TCP_{event}"), format!("block: TCP, event: {event}")));
    let host = Host::new(Install::new(define("gfx942", &counters)).gpu(Gpu::mi300x()));
    let (mut sampler, agent) = (host.sampler(&[0]).unwrap(), host.agent(0));
    for (names, count) in [("TCP_0 TCP_1 TCP_2 TCP_3", 4 * 352), ("TCP_0", 352)] {
        sampler.start(agent, &host.config(0, names)).unwrap();
        assert_eq!(sampler.sample(agent).unwrap().len(), count);
        sampler.stop(agent).unwrap();
    }
}

/// The clock only brackets each call, so no delay can fail this.
#[test]
fn values_add_up_from_the_latest_start_at_their_rate() {
    let host = Host::new(mi300x().rate("HITS", 1e12).reported_delays());
    let (mut sampler, agent, config) = (host.sampler(&[0]).unwrap(), host.agent(0), host.config(0, "HITS WAVES"));
    let hits = host.counter(0, "HITS").id;
    for _restart in 0..2 {
        let before_start = Instant::now();
        sampler.start(agent, &config).unwrap();
        let after_start = Instant::now();
        for _sample in 0..3 {
            let shortest = after_start.elapsed().as_secs_f64();
            let records = sampler.sample(agent).unwrap();
            let longest = before_start.elapsed().as_secs_f64();
            for record in records {
                let rate = if record.is_of(hits) { 1e12 } else { DEFAULT_RATE };
                assert!(((rate * shortest).floor()..=rate * longest).contains(&record.value), "{record:?}");
            }
        }
        sampler.stop(agent).unwrap();
    }
}

#[test]
fn only_sq_on_rdna_saturates_at_32_bits() {
    let host = Host::new(rx9070xt().gpu(Gpu::mi300x()).rate("WAVES", 1e18).rate("CYCLES", 1e18));
    let mut sampler = host.sampler(&[0, 1]).unwrap();
    let [rdna, instinct] = [0, 1].map(|gpu| host.measure(&mut sampler, gpu, "WAVES CYCLES").unwrap());
    let ceiling = f64::from(u32::MAX);
    assert_eq!(rdna[0], [ceiling; 32]);
    assert!(rdna[1][0] > ceiling && instinct[0][0] > ceiling);
}

#[test]
fn an_unstable_power_state_zeroes_only_rdna_shader_counters() {
    let host = Host::new(rx9070xt().gpu(Gpu::mi300x()).unstable_power_state());
    let mut sampler = host.sampler(&[0, 1]).unwrap();
    assert_eq!(host.counting(&mut sampler, 0, "CYCLES HITS WAVES LOADS"), [true, true, false, false]);
    assert_eq!(host.counting(&mut sampler, 1, "WAVES"), [true]);
}

#[test]
fn a_level_and_its_accumulator_in_one_pass_each_get_both_series() {
    let host = Host::new(mi300x().rate("LEVEL", 0.0));
    for values in host.measure(&mut host.sampler(&[0]).unwrap(), 0, "LEVEL OCCUPANCY").unwrap() {
        assert_eq!((values.len(), values.iter().filter(|&&value| value == 0.0).count()), (64, 32));
    }
}
