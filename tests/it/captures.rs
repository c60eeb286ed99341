//! Captures: the only times at which `run --once` counts and serialises kernels.

use std::io::{BufRead, BufReader};
use std::process::Stdio;

use rocpmc_double::{APP, Gpu};
use rustix::process::Signal;
use serde_json::{Value, json};

use crate::once::{EACH_SECOND, ONCE, assert_near, column, host, mi300x};
use crate::report::{field, value};
use crate::support::{Ran, Running, Sandbox, wait_until};

fn capture(sandbox: &Sandbox, options: &str, steps: &str) -> Ran {
    sandbox.run(&format!("{ONCE} {options} --format json -- {APP} {steps}"))
}

/// How many dispatches of each kernel were in captures.
fn captured(report: &Value) -> Vec<u64> {
    let of_kernel =
        |kernel: &Value| kernel["captured"].get("dispatches").unwrap_or(&kernel["dispatches"]).as_u64().unwrap();
    report["kernels"].as_array().unwrap().iter().map(of_kernel).collect()
}

#[test]
fn outside_a_capture_every_dispatch_is_timed_and_gets_no_extra_packet() {
    let steps = "k:1024:3 rounds=500 packets push=hot k:1024:3 rounds=4 pop packets k:1024:3 other rounds=248 packets";
    let ran = capture(&mi300x(), "--region '^hot$'", steps).succeeds().tells("500\n528\n1024\n");
    let report = ran.json();
    assert_eq!(
        (column(&report, "dispatches"), column(&report, "seconds")),
        (json!([752, 248]), json!([2256.0, 248.0]))
    );
    assert_eq!((captured(&report), column(&report, "seconds_error")), (vec![4, 0], json!([null, null])));
    assert_eq!((&report["kernels"][0]["captured"]["seconds"], &report["warnings"]), (&json!(12.0), &json!([])));
    assert_near(value(&report, 0, "TCC_READ", "Total"), 2256.0 * EACH_SECOND);
    assert_eq!(field(&report, 1, "l2_hit_rate", "Value")["status"], "FIELD_STATUS_NOT_COLLECTED");
}

#[test]
fn long_dispatches_in_a_capture_do_not_stand_for_short_ones_of_their_shape() {
    let sandbox = mi300x();
    let steps = "push=decode k:1024:1 rounds=400 profiler-resume k:1024:100 rounds=40 profiler-pause pop";
    let report = capture(&sandbox, "--paused", steps).succeeds().json();
    assert_near(value(&report, 0, "TCC_READ", "Avg"), 100.0 * EACH_SECOND);
    assert_eq!(field(&report, 0, "TCC_READ", "Total")["status"], "FIELD_STATUS_NOT_COLLECTED");
}

#[test]
fn a_capture_that_is_asked_for_at_once_waits_for_the_first_kernel() {
    let sandbox = mi300x();
    let mut command = sandbox.command(&format!("{ONCE} --paused -- sh -c 'sleep 4; exec {APP} k:1024:2 serve'"));
    let mut running = Running::start(command.stdout(Stdio::null()).stderr(Stdio::null()));
    sandbox.run("capture out --duration 500ms").succeeds().tells("Waiting for").tells("in 1 process");
    running.signal(Signal::TERM);
    running.wait();
}

#[test]
fn what_a_capture_saw_stands_only_for_its_own_shapes() {
    let sandbox = mi300x();
    let steps = "k:1024:1 k:4096:50 rounds=10 profiler-resume k:1024:1 rounds=4 profiler-pause k:1024:1 rounds=6";
    let report = capture(&sandbox, "--paused", steps).succeeds().json();
    assert_eq!(report["kernels"][0]["captured"], json!({"dispatches": 4, "seconds": 4.0, "unseen_dispatches": 10}));
    assert_eq!(field(&report, 0, "TCC_READ", "Total")["status"], "FIELD_STATUS_NOT_COLLECTED");
    sandbox.run("report out").prints("10 have shapes that no capture saw").prints("rates are of the 4");

    let shapes = sandbox.json("report out --by shape");
    assert_eq!((column(&shapes, "seconds"), captured(&shapes)), (json!([500.0, 20.0]), vec![0, 4]));
    assert_eq!(field(&shapes, 0, "TCC_READ", "Avg")["status"], "FIELD_STATUS_NOT_COLLECTED");
    assert_near(value(&shapes, 1, "TCC_READ", "Total"), 20.0 * EACH_SECOND);
    assert_eq!(sandbox.json("diff out out")["kernels"].as_array().map(Vec::len), Some(1));
}

#[test]
fn ranges_of_either_roctx_open_captures_and_select_dispatches() {
    let steps = "a rounds=1 push=step 'push=aten::mm, seq = 4' b rounds=2 pop c rounds=3 pop start=step d rounds=4 stop e rounds=5";
    for library in ["", "older-roctx"] {
        let sandbox = mi300x();
        let report = capture(&sandbox, "--region step", &format!("{library} {steps}")).succeeds().json();
        assert_eq!(captured(&report), [0, 4, 3, 2, 0]);
        assert_eq!(column(&sandbox.json("report out --region step"), "name"), json!(["c", "b"]));
        assert_eq!(column(&sandbox.json("report out --region 'mm$'"), "name"), json!(["b"]));
    }
}

#[test]
fn many_captures_under_four_threads_with_graphs_on_two_gpus_lose_nothing() {
    let sandbox = host(|install| install.gpus(Gpu::mi300x(), 2));
    let steps = "threads=4 graph a:256:4:0 b:256:3:0 rounds=1500 c:256:2:1 d:256:1:1 rounds=1500";
    let report = capture(&sandbox, "--duration 200us --every 500us", steps).succeeds().json();
    assert_eq!((column(&report, "dispatches"), &report["warnings"]), (json!([6000, 6000, 6000, 6000]), &json!([])));
    assert!(captured(&report).iter().all(|captured| (1..6000).contains(captured)), "{:?}", captured(&report));
    for kernel in 0..4 {
        assert_near(value(&report, kernel, "TCC_READ", "Avg"), (4 - kernel) as f64 * EACH_SECOND);
    }
}

#[test]
fn a_delay_and_a_duration_leave_out_what_comes_before_and_after() {
    let late = capture(&mi300x(), "--delay 1h", "k rounds=3").succeeds().json();
    assert_eq!((column(&late, "dispatches"), captured(&late)), (json!([3]), vec![0]));
    let ended = capture(&mi300x(), "--delay 1ms --duration 1ms", "sleep=50 k rounds=3").succeeds().json();
    let begun = capture(&mi300x(), "--delay 1ms --duration 1h", "sleep=50 k rounds=3").succeeds().json();
    assert_eq!((captured(&ended), captured(&begun)), (vec![0], vec![3]));
}

#[test]
fn a_kernel_that_does_not_finish_puts_a_capture_off_and_holds_nothing_up() {
    let steps = "async slow=3000 long:256:9:1 rounds=1 slow=0 push=hot k rounds=5 pop packets push=hot k rounds=2";
    let sandbox = host(|install| install.gpus(Gpu::mi300x(), 2));
    let ran = capture(&sandbox, "--region hot", steps).succeeds().tells("a capture began late or not at all");
    assert_eq!((column(&ran.json(), "dispatches"), captured(&ran.json())), (json!([1, 7]), vec![0, 2]));
    sandbox.run("report out").tells("captures did not go as asked");
}

#[test]
fn a_runtime_that_was_not_checked_is_only_timed_unless_the_user_insists() {
    let steps = "runtime=19900 push=hot k rounds=4";
    let ran =
        capture(&mi300x(), "--region hot", steps).succeeds().tells("HSA runtime 1.99.0").tells("--allow-unchecked");
    assert_eq!((column(&ran.json(), "dispatches"), captured(&ran.json())), (json!([4]), vec![0]));
    for options in ["--region hot --allow-unchecked", ""] {
        assert_eq!(captured(&capture(&mi300x(), options, steps).succeeds().json()), [4]);
    }
}

#[test]
fn a_running_server_is_captured_on_all_its_ranks_and_reported_while_it_runs() {
    let sandbox = mi300x();
    sandbox.run("capture out").exits(2).tells("not the folder");
    let rank = |rank| format!("PMI_SIZE=2 PMI_RANK={rank} {APP} k:1024:2 serve");
    let server =
        format!("sh -c 'trap \"kill \\$a \\$b; wait; exit 143\" TERM; {} & a=$!; {} & b=$!; wait'", rank(0), rank(1));
    let mut command = sandbox.command(&format!("{ONCE} --paused -o final.json -- {server}"));
    let mut running = Running::start(command.stdout(Stdio::piped()).stderr(Stdio::null()));
    assert_eq!(BufReader::new(running.0.stdout.take().unwrap()).lines().take(2).count(), 2);
    let by_rank = || sandbox.run("report out --by rank --format json");
    wait_until("both ranks are timed", || by_rank().stdout.matches("\"unseen_dispatches\"").count() == 2);
    assert_eq!(captured(&by_rank().json()), [0, 0]);

    sandbox.run("capture out --duration 500ms").succeeds().tells("in 2 processes");
    let report = by_rank().succeeds().json();
    for rank in 0..2 {
        assert_near(value(&report, rank, "TCC_READ", "Avg"), 2.0 * EACH_SECOND);
    }
    running.signal(Signal::TERM);
    assert_eq!(running.wait().code(), Some(143));
    let total: Value = serde_json::from_str(&sandbox.read("final.json")).unwrap();
    assert!(
        captured(&total).iter().sum::<u64>() >= captured(&report).iter().sum(),
        "{:?} of {:?}",
        captured(&total),
        captured(&report)
    );
    sandbox.run("capture out").exits(3).tells("is still running");
}

#[test]
fn a_program_that_ends_during_a_capture_has_been_captured() {
    let sandbox = mi300x();
    let mut command = sandbox.command(&format!("{ONCE} --paused -o final.json -- {APP} k:1024:2 serve"));
    let mut server = Running::start(command.stdout(Stdio::null()).stderr(Stdio::null()));
    let report = || sandbox.run("report out --format json").stdout;
    wait_until("it is timed", || report().contains("\"unseen_dispatches\""));
    let mut asking = Running::start(sandbox.command("capture out --duration 1h").stderr(Stdio::null()));
    wait_until("it is counted", || captured(&serde_json::from_str(&report()).unwrap()) != [0]);
    server.signal(Signal::TERM);
    assert_eq!((server.wait().code(), asking.wait().code()), (Some(143), Some(0)));
}

#[test]
fn a_region_that_is_chosen_among_too_many_ranges_draws_a_warning() {
    let sandbox = mi300x();
    let steps = format!("{APP} $(seq -f \"push=step%g push=decode k rounds=1 pop pop\" 10001)");
    sandbox.run(&format!("{ONCE} --paused -- sh -c '{steps}'")).succeeds();
    sandbox.run("report out --region decode").tells("the later ranges lost their names");
}

#[test]
fn a_replay_gets_the_options_that_rocprofv3_has_and_refuses_the_others() {
    let sandbox = mi300x();
    let replay = |options: &str| sandbox.run(&format!("run --dry-run -d out FETCH_SIZE WRITE_SIZE {options} -- true"));
    assert_eq!(replay("--paused").succeeds().stdout.matches("\"selected_regions\":true").count(), 2);
    let periods = r#""collection_period":["30:0.5:1","9.5:0.5:0"]"#;
    assert_eq!(replay("--delay 30s --duration 500ms --every 10s").succeeds().stdout.matches(periods).count(), 2);
    replay("--region step").exits(2).tells("--once");
    replay("--once --duration 2s --every 1s").exits(2).tells("--every must be longer");
    replay("--once --region '('").exits(2).tells("unclosed group");
}
