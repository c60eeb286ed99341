//! What earlier releases stored, or took from their users, still opens whole. `stored_jobs.rs` has its job reports and holds.

use std::path::Path;
use std::process::Command;

use serde_json::Value;

use crate::plans::{column, each};
use crate::report::value;
use crate::support::{Sandbox, wait_until};

/// A sandbox with a copy of one release's files. The counts in them are made up, or of an emulator.
fn with_files(release: &str) -> Sandbox {
    let (sandbox, folder) =
        (Sandbox::new(), Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("tests/data/{release}/.")));
    assert!(Command::new("cp").arg("-R").arg(folder).arg(sandbox.path("")).status().unwrap().success());
    sandbox
}

#[test]
fn a_runs_folder_gives_the_values_that_it_gave() {
    let sandbox = with_files("0.1.0");
    assert_same_values(&sandbox.read("run.report.csv"), &sandbox.run("report run --format csv").succeeds().stdout);
}

#[test]
fn a_metric_file_of_version_2_gives_the_values_and_findings_that_it_gave() {
    let sandbox = with_files("0.2.0");
    let now = sandbox.run("report once --metric-file metrics.toml --set mine SQ_WAVES --format csv").succeeds();
    assert_same_values(&sandbox.read("once.report.csv"), &now.prints("little_to_read").stdout);
}

#[track_caller]
fn assert_same_values(then: &str, now: &str) {
    // The GPU now has the number that `rocpmc agents` shows, where the recording tells it.
    let [then, now] = [then, now].map(|table| table.replace(",Agent 1,", ",GPU 0,"));
    assert_eq!(then.lines().count(), now.lines().count());
    for (then, now) in then.lines().zip(now.lines()) {
        // Later columns follow the earlier ones, and sums may be rounded in another order.
        for (then, now) in then.split(',').zip(now.split(',')) {
            match (then.parse::<f64>(), now.parse::<f64>()) {
                (Ok(then), Ok(now)) => assert!((then - now).abs() <= 1e-12 * then, "{then} is now {now}"),
                _ => assert_eq!(then, now),
            }
        }
    }
}

#[test]
fn a_snapshot_gives_every_counter_that_it_has() {
    let sandbox = with_files("0.1.0");
    let stored: Value = serde_json::from_str(&sandbox.read("snapshot.json")).unwrap();
    let listed = sandbox.json("list --mock snapshot.json --extra");
    let names = column(&listed["agents"][0]["counters"], "name");
    let counters = each(&stored["kinds"][0]["counters"]);
    let with_events: Vec<&Value> = counters.filter(|counter| counter["event"].is_number()).collect();
    assert!(
        with_events.len() > 30 && with_events.iter().all(|counter| names.contains(&counter["name"].as_str().unwrap()))
    );
    sandbox.run("watch --mock snapshot.json --count 1 --interval 100ms gpu_busy").succeeds();
}

#[test]
fn a_configuration_with_a_metric_file_serves_its_metrics() {
    let sandbox = with_files("0.1.0");
    sandbox.write("panels/none", "");
    sandbox.write("rocm/none", "");
    let _daemon = sandbox.serve("");
    let watched = sandbox.json("watch --server unix:rocpmc.sock --device 1 --set mine --count 1 --interval 100ms");
    assert_eq!(column(&watched["values"], "name"), ["valu_per_wave", "busy_with_valu", "l2_hit_rate"]);
    assert!(each(&watched["values"]).all(|value| value["value"].is_number()), "{watched}");
}

#[test]
fn the_configuration_of_release_0_2_0_starts_its_monitor() {
    let sandbox = with_files("0.2.0");
    let _daemon = sandbox.serve("");
    wait_until("the monitor samples", || each(&sandbox.json("status")["gpus"]).count() == 1);
    assert_eq!(sandbox.json("status")["problems"], serde_json::json!([]));
}

#[test]
fn the_turns_of_release_0_2_0_give_the_values_that_they_gave() {
    // Three kernels of known waves and bytes ran 40 times each, on an emulated MI300X.
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/data/0.2.0/once");
    let report = Sandbox::new().json(&format!("report {} SQ_WAVES FETCH_SIZE", folder.display()));
    for (kernel, name, seconds, waves, kibibytes) in [
        (0, "fmas", 0.039507236, 640.0, 0.0),
        (1, "copy", 0.032484538, 2560.0, 64.0),
        (2, "waves", 0.002454502, 320.0, 0.0),
    ] {
        let entry = &report["kernels"][kernel];
        assert!(entry["name"] == name && entry["dispatches"] == 40 && entry["seconds"] == seconds, "{entry}");
        assert_eq!(
            (value(&report, kernel, "SQ_WAVES", "Total"), value(&report, kernel, "FETCH_SIZE", "Avg")),
            (waves, kibibytes)
        );
    }
}
