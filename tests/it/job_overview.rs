//! What a job's report tells its owner, and the samples that it rests on: its own, a duty cycle's or the monitor's.

use serde_json::{Value, json};

use crate::sampling_support::{mi300x, value};
use crate::support::{Running, Sandbox, wait_until};

const CYCLES_PER_SECOND: f64 = 8.0 * 2.1e9;
const BOTH_GPUS: &str = "--owner 0 --gpu renderD128,renderD129";

fn number(value: &Value) -> f64 {
    value.as_f64().unwrap_or_else(|| panic!("{value} is no number"))
}

/// A mock node whose GPUs do one thing all the time.
fn node(config: &str, phase: &str) -> (Sandbox, Running) {
    let sandbox = Sandbox::new();
    sandbox.write("rocpmc.toml", config);
    sandbox.write("load.toml", format!("version = 1\n[[phase]]\nlength = '1s'\n{}", phase.replace(", ", "\n")));
    let daemon = sandbox.serve("--mock mi300x:2 --mock-load load.toml");
    (sandbox, daemon)
}

fn first_gpu(sandbox: &Sandbox, id: &str) -> Value {
    sandbox.json(&format!("job report {id}"))["job"]["gpus"][0].take()
}

fn await_seconds(sandbox: &Sandbox, id: &str, seconds: f64) {
    wait_until("it is sampled", || number(&first_gpu(sandbox, id)["sampled_seconds"]) > seconds);
}

/// Runs job 7 on a node for each phase, and returns a sandbox that has their exports in `7`.
fn exported(phases: &[&str]) -> Sandbox {
    let (client, nodes) = (Sandbox::new(), Vec::from_iter(phases.iter().map(|phase| node("", phase))));
    for (node, _) in &nodes {
        node.run(&format!("job start 7 {BOTH_GPUS} --sample")).succeeds();
    }
    for (position, (node, _)) in nodes.iter().enumerate() {
        await_seconds(node, "7", 2.5);
        node.run("job stop 7").succeeds();
        node.run(&format!("job export 7 --into {} --node n{position}", client.root().display())).succeeds();
    }
    client
}

#[test]
fn a_report_opens_with_the_flops_by_precision_and_the_shares_of_peak() {
    let client = exported(&["busy = 0.8, matrix = 0.9, vector = 0, memory = 0.2"]);
    let report = client.json("job report --from 7");
    let (overview, seconds) = (&report["overview"], number(&report["gpus"][0]["values"][0]["seconds"]));
    // A mock does 1.8 matrix operations of 512 FLOPs in a cycle of each of 304 CUs, whose peak is 2,048.
    let (share, largest) = (0.8 * 0.9 * 1.8 * 512.0 / 2048.0, &overview["by_precision"][0]);
    let is_near = |found: &Value, expected: f64| (number(found) / expected - 1.0).abs() < 0.03;
    assert!(largest["id"] == "mfma_bf16_rate" && is_near(&largest["peak_share"], share), "{overview}");
    assert!(is_near(&overview["flops"]["total"], 2.0 * seconds * share * 2048.0 * 304.0 * 2.1e9), "{overview}");
    assert!(is_near(&overview["flops"]["peak_share"], share) && is_near(&overview["busy_share"], 0.8), "{overview}");
    assert!(is_near(&overview["memory"]["total"], 2.0 * seconds * 5.3e12 * number(&overview["memory"]["peak_share"])));
    assert_eq!((&overview["bottleneck"], &overview["bound"]), (&json!("BOTTLENECK_IN_KERNELS"), &json!("compute")));
    let summary = client.run("job report --from 7 --format summary").succeeds().prints("MFMA BF16");
    let summary = summary.prints("Mock data");
    assert_eq!(largest["caveat"], "");
    assert!(!summary.prints("the hardware's FLOPs, and not a model's").stdout.contains("gpu_busy"));
}

#[test]
fn the_likely_limit_is_idle_gpus_waiting_or_the_clock_before_it_is_the_kernels() {
    std::thread::scope(|scope| {
        for (phases, words) in [
            (&["busy = 0.9", "busy = 0.01"][..], "2 of 4 had little or no work: GPUs 0,1 of n1"),
            (&["busy = 0.2"], "Waiting for work"),
            (&["busy = 0.9, clock = 0.33"], "A low clock"),
            (&["busy = 0.6, matrix = 0.1, vector = 0.1, memory = 1, hits = 0"], "bound by memory"),
            (&["busy = 1, matrix = 0.1, vector = 0.1, memory = 0.1"], "bound by latency"),
        ] {
            scope.spawn(move || {
                assert!(
                    !exported(phases).run("job report --from 7").succeeds().prints(words).stdout.contains("Straggler")
                );
            });
        }
    });
}

/// All ranks do the same FLOPs, so the node with the low clock is the busiest.
#[test]
fn a_job_on_four_nodes_names_its_slow_one() {
    let client = exported(&["busy = 0.6", "busy = 0.6", "busy = 1, clock = 0.6", "busy = 0.6"]);
    let report = client.json("job report --from 7");
    let straggler = &report["straggler"];
    assert_eq!((&straggler["node"], &straggler["name"]), (&json!("n2"), &json!("gpu_clock")));
    assert!((number(&straggler["shortfall"]) - 0.4).abs() < 0.02, "{straggler}");
    client
        .run("job report --from 7")
        .succeeds()
        .prints("of n2, 40% below the median in its clock")
        .prints("The straggler");
}

#[test]
fn traffic_that_the_counters_only_bound_is_marked() {
    let sandbox = Sandbox::new();
    let _daemon = sandbox.serve("--mock gfx1201");
    sandbox.run("job start 1 --owner 0 --gpu renderD128 --sample").succeeds();
    wait_until("it has traffic", || sandbox.run("job report 1 --format summary").stdout.contains("Memory traffic"));
    sandbox.run("job stop 1").succeeds().prints("(at most: ");
}

#[test]
fn a_job_takes_the_monitors_samples_of_its_own_time_and_subscribes_to_nothing() {
    let (sandbox, _daemon) = node("[monitor]\ninterval = '500ms'", "busy = 0.5");
    wait_until("the monitor counts", || sandbox.json("status")["gpus"] != json!([]));
    sandbox.run(&format!("job start 1 {BOTH_GPUS}")).succeeds();
    await_seconds(&sandbox, "1", 0.9);
    assert_eq!(sandbox.json("status")["gpus"][0]["subscribers"], 1);
    sandbox.run("job stop 1").succeeds().prints("sampled by the monitor").prints("MFMA BF16");
    let gpu = sandbox.json("job report 1 --server unix:rocpmc.sock --server unix:rocpmc.sock")["gpus"][0].take();
    assert!(number(&value(&gpu, "gpu_busy")["seconds"]) <= number(&gpu["job_seconds"]), "{gpu}");
}

#[test]
fn under_a_duty_cycle_a_total_is_that_of_the_whole_job_and_has_an_error() {
    let values = "counters = ['GRBM_COUNT']\ncount_for = '1s'\nperiod = '3s'";
    std::thread::scope(|scope| {
        for config in [format!("[jobs]\nsample = true\n{values}"), format!("[monitor]\n{values}")] {
            scope.spawn(move || {
                let (sandbox, _daemon) = node(&config, "busy = 0.5");
                sandbox.run(&format!("job start 1 {BOTH_GPUS}")).succeeds();
                await_seconds(&sandbox, "1", 2.5);
                sandbox.run("job stop 1").succeeds().prints("between the turns of a duty cycle");
                let gpu =
                    sandbox.json("job report 1 --server unix:rocpmc.sock --server unix:rocpmc.sock")["gpus"][0].take();
                let cycles = value(&gpu, "GRBM_COUNT");
                let whole_job = CYCLES_PER_SECOND * number(&gpu["job_seconds"]);
                assert!((number(&cycles["value"]) / whole_job - 1.0).abs() < 0.05, "{gpu}");
                assert!(number(&gpu["sampled_share"]) < 0.8 && number(&cycles["rest_error"]) > 0.0, "{gpu}");
            });
        }
    });
}

#[test]
fn between_the_turns_of_its_duty_cycle_a_job_has_no_worker() {
    let sandbox = Sandbox::sampling(&mi300x(1));
    sandbox.write("rocpmc.toml", "[jobs]\ncounters = ['GRBM_COUNT']\ncount_for = '1s'\nperiod = '4s'");
    let _daemon = sandbox.serve("");
    sandbox.run("job start 1 --owner 1 --gpu renderD128 --sample").succeeds();
    for turn in 1..=2 {
        wait_until("a worker starts", || sandbox.workers().len() >= turn);
        wait_until("it has left", || {
            sandbox.machine().lock_is_free(0).unwrap() && sandbox.json("status")["gpus"] == json!([])
        });
    }
    assert!(number(&first_gpu(&sandbox, "1")["sampled_seconds"]) > 1.0);
}

#[test]
fn a_site_can_forbid_or_limit_the_hold_of_a_job() {
    let (sandbox, _daemon) = node("[jobs]\nmax_hold = '0s'", "busy = 0.5");
    let start = |id: &str| sandbox.run(&format!("job start {id} {BOTH_GPUS} --hold")).succeeds();
    start("1").tells("jobs.max_hold").prints("not sampled");
    assert_eq!(sandbox.json("status")["job_holds"], json!([]));
    sandbox.run("job stop 1").succeeds();

    sandbox.write("rocpmc.toml", "[jobs]\nmax_hold = '2s'\nsample = true");
    sandbox.run("reload").succeeds();
    assert_eq!(start("2").prints("hold asked for").stderr, "");
    await_seconds(&sandbox, "2", 0.0);
    assert_eq!(first_gpu(&sandbox, "2")["gaps"][0]["reason"], "the job held its GPUs");
    // Starting the job again does not renew its hold.
    start("2").tells("jobs.max_hold");
    assert_eq!(sandbox.json("status")["job_holds"], json!([]));
}
