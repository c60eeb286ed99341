//! `watch`, `stat` and `top` as their users see them, on mock GPUs.

use std::os::unix::net::UnixListener;
use std::process::Stdio;

use rocpmc::api::v1::WatchRequest;
use rocpmc::api::v1::collector_client::CollectorClient;
use rustix::process::Signal;
use serde_json::Value;
use tonic::transport::Endpoint;

use crate::sampling_support::{mi300x, value};
use crate::support::{Running, Sandbox, wait_until};

fn samples(sandbox: &Sandbox, arguments: &str) -> Vec<Value> {
    let ran = sandbox.run(&format!("watch --interval 50ms --format json {arguments}")).succeeds();
    ran.stdout.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

#[test]
fn each_gpu_gives_the_overview_as_often_as_asked() {
    let mut samples = samples(&Sandbox::new(), "--mock mi300x:3 --device 0,2 --count 2");
    samples.sort_by_key(|sample| (sample["agent"].as_u64(), sample["sequence"].as_u64()));
    let numbers: Vec<_> =
        samples.iter().map(|sample| format!("{} {} {}", sample["agent"], sample["sequence"], sample["mock"])).collect();
    assert_eq!(numbers, ["0 1 true", "0 2 true", "2 1 true", "2 2 true"]);
    let hits = value(&samples[3], "l2_hit_rate");
    assert!(
        hits["status"] == "STATUS_MEASURED"
            && hits["coverage"].as_f64() < Some(1.0)
            && hits["running_seconds"].as_f64() < hits["enabled_seconds"].as_f64()
    );
}

#[test]
fn the_parts_of_a_count_add_up_to_it() {
    for (by, parts) in [("xcc", 8), ("channel", 128)] {
        let sample = samples(
            &Sandbox::new(),
            &format!("--mock mi300x -n 1 --by {by} TCC_HIT_sum 'TCC_HIT[17]' gpu_busy occupancy"),
        )
        .remove(0);
        let (hits, part) = (value(&sample, "TCC_HIT_sum"), |part: &Value| part["value"].as_f64().unwrap());
        let each = hits["parts"].as_array().unwrap();
        assert!(each.len() == parts && (each.iter().map(part).sum::<f64>() / part(hits) - 1.0).abs() < 1e-9);
        assert!(by == "xcc" || part(&each[17]) == part(value(&sample, "TCC_HIT[17]")));
        // Occupancy divides by the CUs of the whole GPU, so it has no value for a part of it.
        assert_eq!(
            ["gpu_busy", "occupancy"].map(|name| value(&sample, name)["parts"].as_array().unwrap().len()),
            [8, 0]
        );
    }
}

#[test]
fn a_partition_is_its_own_one_xcc_and_a_value_without_parts_is_named() {
    let sandbox = Sandbox::new();
    let sample = samples(&sandbox, "--mock mi300x-cpx --device 3 -n 1 --by xcc SQ_WAVES").remove(0);
    let waves = value(&sample, "SQ_WAVES");
    assert_eq!(waves["parts"].as_array().unwrap().len(), 1);
    assert_eq!(waves["parts"][0]["position"], serde_json::json!({"DIMENSION_XCC": 0}));
    assert!((waves["parts"][0]["value"].as_f64().unwrap() / waves["value"].as_f64().unwrap() - 1.0).abs() < 1e-9);
    let ran = sandbox.run("watch --mock mi300x -n 1 --interval 50ms --by xcc SQ_WAVES occupancy").succeeds();
    ran.tells("have no parts").tells(": occupancy");
}

#[tokio::test(flavor = "multi_thread")]
async fn an_unknown_dimension_is_refused_with_those_that_exist() {
    let sandbox = Sandbox::new();
    let _daemon = sandbox.serve("--mock mi300x");
    let request = WatchRequest { dimensions: vec!["DIMENSION_XCD".into()], ..Default::default() };
    let refusal = CollectorClient::new(sandbox.channel().await).watch(request).await.unwrap_err();
    assert!(refusal.code() == tonic::Code::InvalidArgument && refusal.message().contains("DIMENSION_XCC"), "{refusal}");
}

#[test]
fn a_watch_gives_up_on_a_daemon_that_freezes() {
    let sandbox = Sandbox::new();
    let daemon = sandbox.serve("--mock mi300x");
    let mut watcher = sandbox.watch("gpu_busy --timeout 2s");
    watcher.until("anything comes", |_| true);
    daemon.signal(Signal::STOP);
    let code = watcher.process.wait().code();
    daemon.signal(Signal::CONT);
    assert_eq!(code, Some(3));
}

#[test]
fn a_rate_from_a_part_of_the_interval_is_an_estimate_in_json_and_csv() {
    let sandbox = Sandbox::new();
    let sample = samples(&sandbox, "--mock mi300x -n 1").remove(0);
    let rate = value(&sample, "hbm_read_rate");
    assert!(rate["status"] == "STATUS_SCALED" && rate["error"].as_f64() > Some(0.0), "{rate}");
    assert!(value(&sample, "l2_hit_rate")["error"].is_number());
    let csv = sandbox.run("watch --mock mi300x -n 1 --interval 50ms --format csv").succeeds().stdout;
    assert!(csv.lines().next().unwrap().ends_with(",error,at_least,at_most"));
    let row = csv.lines().find(|row| row.contains("hbm_read_rate")).unwrap();
    assert!(row.rsplit(',').nth(2).unwrap().parse::<f64>().unwrap() > 0.0, "{row}");
}

#[test]
fn a_block_whose_instances_the_sdk_mixes_up_gives_only_totals() {
    for (model, expected) in [("rx6900xt", [4, 4]), ("rx7900xtx", [0, 6]), ("rx9070xt", [0, 0])] {
        let arguments = format!("--mock {model} -n 1 --by se SQ_WAVES TA_TA_BUSY 'TA_TA_BUSY[1]'");
        let sample = samples(&Sandbox::new(), &arguments).remove(0);
        let totals = ["SQ_WAVES", "TA_TA_BUSY"].map(|name| value(&sample, name));
        assert!(totals.iter().all(|total| total["value"].is_number()));
        assert_eq!(totals.map(|total| total["parts"].as_array().unwrap().len()), expected, "{model}");
        assert_eq!(value(&sample, "TA_TA_BUSY[1]")["status"] == "STATUS_UNSUPPORTED", model == "rx9070xt");
    }
}

#[test]
fn a_counter_that_only_some_gpus_have_is_unsupported_on_the_others() {
    let sandbox = Sandbox::new();
    let samples = samples(&sandbox, "--mock mi300x,rx7900xtx -n 1 SQ_WAVES TCC_BUBBLE");
    let rdna = value(samples.iter().find(|sample| sample["agent"] == 1).unwrap(), "TCC_BUBBLE");
    assert!(rdna["status"] == "STATUS_UNSUPPORTED" && rdna.get("value").is_none());
    sandbox.run("watch --mock mi300x SQ_WAVSE NOPE").exits(2).tells("did you mean SQ_WAVES").tells("no counter NOPE");
    sandbox.run("watch --mock mi300x --interval 5ms").exits(2).tells("the shortest that works is 20ms");
    sandbox.run("watch --mock mi300x --device 1").exits(2).tells("there is no GPU 1");
    sandbox.run("watch --arch gfx942").exits(2).tells("--mock");
    sandbox.run("top --mock mi300x").exits(2).tells("needs a terminal");
}

#[test]
fn tables_and_csv_say_that_they_are_mock_and_keep_text_as_text() {
    let sandbox = Sandbox::new();
    sandbox.write("mine.toml", "version = 1\n[metric.mine]\nformula = '0 - TCC_HIT'\nunit = \"=cmd,\\u001b[2J\"");
    let _daemon = sandbox.serve("--mock mi300x");
    let watch = |format| {
        sandbox.run(&format!("watch --metric-file mine.toml mine -n 1 --interval 20ms --format {format}")).succeeds()
    };
    assert!(!watch("table").prints("mock0").stdout.contains('\u{1b}'));
    let csv = watch("csv").stdout;
    let row = csv::Reader::from_reader(csv.as_bytes()).records().next().unwrap().unwrap();
    assert_eq!((&row[5], &row[6], &row[9]), ("true", "mine", r"'=cmd,\u{1b}[2J"));
    assert!(row[8].parse::<f64>().unwrap() < 0.0);
}

#[test]
fn stat_covers_its_command_and_returns_its_status() {
    let sandbox = Sandbox::new();
    let ran = sandbox
        .run("stat --mock mi300x:2 GRBM_COUNT -o stat.json -- sh -c 'sleep 0.2; echo \"$0\"; exit 7' '$HOME;'")
        .exits(7);
    assert_eq!(ran.stdout, "$HOME;\n");
    let summary: Value = serde_json::from_str(&sandbox.read("stat.json")).unwrap();
    let (sample, seconds) = (&summary["samples"][1], |of: &Value| of["seconds"].as_f64().unwrap());
    assert!(summary["device_wide"] == true && seconds(sample) >= 0.2);
    assert!(
        (value(sample, "GRBM_COUNT")["value"].as_f64().unwrap() / (8.0 * 2.1e9 * seconds(sample)) - 1.0).abs() < 1e-3
    );
    sandbox.run("stat --mock mi300x -- true").succeeds().prints("Device-wide").prints("(mock)").prints("l2_hit_rate");
    sandbox.run("stat --mock mi300x -o stat.csv -- true").exits(2).tells("give --format");
    sandbox.run("stat --mock mi300x -- ./missing").exits(127).tells("cannot run ./missing");
}

#[test]
fn where_a_daemon_exists_nothing_is_sampled_locally_even_if_it_hangs() {
    let sandbox = Sandbox::sampling(&mi300x(1));
    let _silent = UnixListener::bind(sandbox.path("rocpmc.sock")).unwrap();
    sandbox.run("watch -n 1 --timeout 200ms").exits(3).tells("did not answer");
    sandbox.run("hold --timeout 200ms -- touch ran").exits(3);
    assert!(sandbox.machine().calls().unwrap().is_empty() && !sandbox.path("ran").exists());
}

#[test]
fn a_stream_ends_with_an_error_when_the_daemon_stops_and_quietly_when_its_reader_does() {
    let sandbox = Sandbox::new();
    let daemon = sandbox.serve("--mock mi300x");
    let mut unread = Running::start(sandbox.command("watch --interval 20ms").stdout(Stdio::piped()));
    drop(unread.0.stdout.take());
    assert!(unread.wait().success());
    let mut watcher = sandbox.watch("");
    watcher.until("anything comes", |_| true);
    daemon.signal(Signal::TERM);
    assert_eq!(watcher.process.wait().code(), Some(3));
}

#[test]
fn a_watch_whose_output_is_not_read_still_ends_at_a_signal() {
    let sandbox = Sandbox::new();
    let mut stalled = Running::start(
        sandbox
            .command("watch --mock mi300x 'TCC_HIT[' 'TCC_MISS[' 'TCC_REQ[' 'TCC_READ[' --interval 10ms --format json")
            .stdout(Stdio::piped()),
    );
    // One sample is more than a pipe holds.
    wait_until("it writes", || rustix::io::ioctl_fionread(stalled.0.stdout.as_ref().unwrap()).unwrap() > 0);
    stalled.signal(Signal::TERM);
    assert!(stalled.wait().success());
}

#[tokio::test(flavor = "multi_thread")]
async fn a_slow_client_loses_samples_is_told_and_delays_nobody() {
    let sandbox = Sandbox::new();
    let _daemon = sandbox.serve("--mock mi300x");
    let endpoint = Endpoint::from_shared(format!("unix:{}", sandbox.path("rocpmc.sock").display())).unwrap();
    let channel = endpoint.initial_stream_window_size(1024).connect().await.unwrap();
    let request = WatchRequest {
        counters: vec!["TCC_HIT[".into(), "TCC_MISS[".into()],
        interval_seconds: 0.01,
        ..Default::default()
    };
    let mut stalled = CollectorClient::new(channel).watch(request).await.unwrap().into_inner();

    let others = samples(&sandbox, "SQ_WAVES --count 40");
    assert!((1..).zip(&others).all(|(number, sample)| sample["sequence"] == number && sample["lost"] == 0));
    let mut received = 0;
    let after_the_hole = loop {
        let sample = stalled.message().await.unwrap().unwrap();
        received += 1;
        if sample.lost > 0 || received > 200 {
            break sample;
        }
    };
    assert!(
        after_the_hole.lost > 0 && after_the_hole.sequence == received + after_the_hole.lost,
        "{received}: {}",
        after_the_hole.sequence
    );
    drop(stalled);
    wait_until("the subscription ends with its stream", || sandbox.json("status")["gpus"] == serde_json::json!([]));
}
