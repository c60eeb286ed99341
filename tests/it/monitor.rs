//! The monitor's totals, when it does not count all the time.

mod overhead;

use crate::daemon::scrape;
use crate::holds::{LASTING, started};
use crate::sampling_support::mi300x;
use crate::support::{Sandbox, wait_until};

const CONFIG: &str = "[metrics]\nlisten = '127.0.0.1:0'\nallow_unauthenticated = true\n\
    [monitor]\ncounters = ['GRBM_COUNT']\ninterval = '100ms'\n";

/// The value of the first series of a family.
fn number(metrics: &str, family: &str) -> Option<f64> {
    metrics.lines().find(|line| line.starts_with(family))?.rsplit(' ').next()?.parse().ok()
}

#[test]
fn a_total_over_its_sampled_seconds_is_the_true_rate_across_a_hold() {
    let sandbox = Sandbox::new();
    sandbox.write("rocpmc.toml", CONFIG);
    let _daemon = sandbox.serve("--mock mi300x");
    let address = sandbox.logged_address("/metrics address=http://");
    let now = |family| number(&scrape(&address), family);
    wait_until("it counts", || now("rocpmc_events_total").is_some());
    let held = started(&sandbox, sandbox.command(&format!("hold -- {LASTING}")));
    wait_until("the hold is old", || now("rocpmc_oldest_hold_seconds") > Some(0.5));
    drop(held);
    wait_until("it counts again", || now("rocpmc_events_total").is_some());
    let metrics = scrape(&address);
    let [cycles, seconds, hold] = ["rocpmc_events_total", "rocpmc_sampled_seconds_total", "rocpmc_oldest_hold_seconds"]
        .map(|family| number(&metrics, family).unwrap());
    assert!((cycles / seconds / (8.0 * 2.1e9) - 1.0).abs() < 1e-3 && hold == 0.0, "{metrics}");
}

#[test]
fn between_its_turns_a_monitor_has_no_worker_and_keeps_its_totals() {
    let sandbox = Sandbox::sampling(&mi300x(1));
    sandbox.write("rocpmc.toml", format!("{CONFIG}count_for = '300ms'\nperiod = '3s'"));
    let _daemon = sandbox.serve("");
    let address = sandbox.logged_address("/metrics address=http://");
    let mut earlier = Some(0.0);
    for turn in 1..=2 {
        wait_until("a worker starts", || sandbox.workers().len() >= turn);
        wait_until("it has left", || sandbox.machine().lock_is_free(0).unwrap());
        let sampled = number(&scrape(&address), "rocpmc_sampled_seconds_total");
        assert!(sampled > earlier, "{sampled:?}");
        earlier = sampled;
    }
}

#[test]
fn by_default_it_has_flops_and_the_shares_of_peak_in_three_passes_on_any_gpu() {
    for model in ["mi210", "mi300x", "mi355x", "mi100", "rx7900xtx"] {
        let sandbox = Sandbox::new();
        sandbox.write("rocpmc.toml", &CONFIG[..CONFIG.find("counters").unwrap()]);
        let _daemon = sandbox.serve(&format!("--mock {model}"));
        let address = sandbox.logged_address("/metrics address=http://");
        let names: &[&str] = match model {
            "rx7900xtx" => &["gpu_busy"],
            "mi100" => &["cus_active", "hbm_peak_share"],
            _ => &["gpu_busy", "flop_rate", "cus_active", "flop_peak_share", "hbm_peak_share", "l2_peak_share"],
        };
        wait_until(&format!("{model} has {names:?}"), || {
            let metrics = scrape(&address);
            names.iter().all(|name| metrics.contains(&format!("name=\"{name}\"")))
        });
        let passes = sandbox.json("status")["gpus"][0]["passes"].as_u64().unwrap();
        assert!((1..=3).contains(&passes), "{model} takes {passes}");
    }
}

#[test]
fn a_resting_monitor_keeps_its_health_and_credits_no_job_with_the_gauges_of_another() {
    let sandbox = Sandbox::new();
    sandbox.write("rocpmc.toml", format!("{CONFIG}metrics = ['gpu_busy']"));
    let _daemon = sandbox.serve("--mock mi300x");
    let address = sandbox.logged_address("/metrics address=http://");
    let now = |family| number(&scrape(&address), family);
    let start = |job: &str| sandbox.run(&format!("job start {job} --gpu 0000:05:00.0 --owner 1")).succeeds();
    start("old");
    sandbox.write("rocpmc.toml", format!("{CONFIG}metrics = ['gpu_busy']\ncount_for = '500ms'\nperiod = '1h'"));
    sandbox.run("reload").succeeds();
    wait_until("it rests", || {
        now("rocpmc_ratio").is_some() && sandbox.json("status")["gpus"].as_array().unwrap().is_empty()
    });
    let health = || ["rocpmc_gpu_sampled", "rocpmc_gpu_held", "rocpmc_gpu_doubts"].map(now);
    assert_eq!(health(), [Some(1.0), Some(0.0), Some(0.0)]);

    sandbox.run("job stop old").succeeds();
    start("new --hold");
    assert!(now("rocpmc_ratio").is_none() && now("rocpmc_events_total").is_some());
    assert_eq!(health(), [Some(0.0), Some(1.0), Some(0.0)]);
}

#[test]
fn raw_counters_come_on_request_and_a_gpu_has_the_labels_of_amds_exporter() {
    let sandbox = Sandbox::sampling(&mi300x(1));
    sandbox.write("rocpmc.toml", CONFIG.replace("counters = ['GRBM_COUNT']", "metrics = ['l2_hit_rate']"));
    let _daemon = sandbox.serve("");
    let card = sandbox.json("agents")["agents"][0]["pci_address"].as_str().unwrap().to_owned();
    sandbox.write(&format!("host/sys/bus/pci/devices/{card}/serial_number"), "692251001124\n");
    let address = sandbox.logged_address("/metrics address=http://");
    wait_until("it counts", || scrape(&address).contains("l2_hit_rate"));
    let metrics = scrape(&address);
    assert!(metrics.contains(r#"serial_number="692251001124",gpu_partition_id="0""#), "{metrics}");
    assert!(!metrics.contains("TCC_HIT") && !metrics.contains("rocpmc_counted_seconds"), "{metrics}");

    sandbox.write("rocpmc.toml", sandbox.read("rocpmc.toml") + "raw_counters = true");
    sandbox.run("reload").succeeds();
    wait_until("it has them", || scrape(&address).contains("TCC_HIT"));
}
