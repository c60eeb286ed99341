//! A node's list of jobs, their labels, and one report over several nodes.

use serde_json::{Value, json};

use crate::access::write_certificates;
use crate::daemon::scrape;
use crate::support::{Running, Sandbox, wait_until};

const START: &str = "job start 7 --owner 1 --gpu /dev/dri/renderD128,/dev/dri/renderD129 --sample";

/// Two GPUs that have finished job 7.
struct Node {
    _daemon: Running,
    sandbox: Sandbox,
}

impl Node {
    fn after_job(config: &str, arguments: &str) -> Self {
        let sandbox = Sandbox::new();
        let sampled = "[jobs]\ncounters = ['GRBM_COUNT']\nmetrics = ['gpu_busy']";
        sandbox.write("rocpmc.toml", format!("{config}\n{sampled}"));
        let daemon = sandbox.serve(&format!("--mock mi300x:2 {arguments}"));
        sandbox.run(START).succeeds();
        let gpus = || sandbox.json("job report 7")["job"]["gpus"].take();
        wait_until("it is sampled", || gpus().as_array().unwrap().iter().all(|gpu| gpu["values"] != json!([])));
        sandbox.run("job stop 7").succeeds();
        Self { _daemon: daemon, sandbox }
    }

    fn server(&self) -> String {
        format!("--server unix:{}", self.sandbox.path("rocpmc.sock").display())
    }

    fn cycles(&self) -> f64 {
        let gpus = self.sandbox.json("job report 7")["job"]["gpus"].take();
        gpus.as_array().unwrap().iter().map(|gpu| named(&gpu["values"], "GRBM_COUNT")["total"].as_f64().unwrap()).sum()
    }
}

fn named<'a>(values: &'a Value, name: &str) -> &'a Value {
    values.as_array().unwrap().iter().find(|value| value["name"] == name).unwrap()
}

#[test]
fn one_report_sums_the_nodes_that_answer_and_names_the_rest() {
    let nodes = [(); 2].map(|()| Node::after_job("", ""));
    let client = Sandbox::new();
    let both = format!("job report 7 {} {}", nodes[0].server(), nodes[1].server());
    let report = client.json(&format!("{both} {}", nodes[0].server()));
    let total = named(&report["values"], "GRBM_COUNT")["total"].as_f64().unwrap();
    assert!((total / (nodes[0].cycles() + nodes[1].cycles()) - 1.0).abs() < 1e-12, "{report}");
    assert!(report["complete"] == true && report["mock"] == true && report["gpus"].as_array().unwrap().len() == 4);
    assert!(named(&report["values"], "gpu_busy").get("total").is_none());
    client.run(&both).succeeds().prints("4 GPUs (mock) on 2 nodes").prints("median");

    let _silent = std::os::unix::net::UnixListener::bind(client.path("silent.sock")).unwrap();
    let all = format!("{both} --server unix:gone.sock --server unix:silent.sock --timeout 3s");
    let csv = client.run(&format!("{all} --format csv")).exits(1);
    let csv = csv.prints("7,missing,unix:gone.sock,").prints("7,missing,unix:silent.sock,");
    csv.prints(&format!("7,total,,,,GRBM_COUNT,{total},"));

    client.run(&both.replace("report 7", "report 8")).exits(2).tells("job 8 is not known here; `rocpmc job list`");
    client.run("job report 7 --server unix:a --server unix:b").exits(3).tells("unix:b: cannot connect");
    client.run("status --server unix:a --server unix:b").exits(2).tells("only `job report`");
    nodes[0].sandbox.run("job report 7 --format csv").succeeds().prints("7,gpu,localhost,1,");
}

#[test]
fn a_report_with_no_values_or_no_answer_gives_the_next_step() {
    let node = Sandbox::new();
    let _daemon = node.serve("--mock mi300x");
    node.run("job start 7 --owner 1 --gpu /dev/dri/renderD128").succeeds();
    node.run("job report 7").succeeds().prints("rocpmc=sample");
    // A socket that nobody listens on refuses, as a node does whose daemon has no TCP listener.
    drop(std::os::unix::net::UnixListener::bind(node.path("deaf.sock")).unwrap());
    let both = node.run("job report 7 --server unix:rocpmc.sock --server unix:deaf.sock").exits(1);
    both.prints("rocpmc=sample").prints("with this address in `listen`");
}

#[test]
fn every_format_has_the_gaps_the_errors_and_the_peaks() {
    let nodes = [Sandbox::new(), Sandbox::new()];
    let _daemons = nodes.each_ref().map(|node| node.serve("--mock mi300x:2"));
    nodes[1].run("job start holder --owner 1 --gpu /dev/dri/renderD129 --hold").succeeds();
    for node in &nodes {
        node.run(START).succeeds();
    }
    for node in &nodes {
        wait_until("a rate has its peak", || node.run("job report 7 --format json").stdout.contains("\"peak\""));
        node.run("job stop 7").succeeds();
    }
    let ask =
        format!("job report 7 --server unix:rocpmc.sock --server unix:{}", nodes[1].path("rocpmc.sock").display());
    let report = nodes[0].json(&ask);
    let (reads, held) = (named(&report["values"], "hbm_read_rate"), &report["gpus"][3]);
    let number = |value: &Value| value.as_f64().unwrap();
    assert!(number(&reads["total_error"]) > 0.0 && number(&reads["peak"]) >= number(&reads["median"]) / 2.0, "{reads}");
    assert!(number(&reads["sampled_share"]) > 0.0 && number(&reads["sampled_share"]) < 1.0, "{reads}");
    assert!(held["sampled_share"] == 0.0 && number(&held["gap_seconds"]) > 0.0, "{held}");
    nodes[0].run(&ask).succeeds().prints("Gaps, which no total includes").prints("held for a profiler");

    let csv = nodes[0].run(&format!("{ask} --format csv")).succeeds().prints("mostly because the GPU is held").stdout;
    let cell = |row: &str, column: &str| -> f64 {
        let position = csv.lines().next().unwrap().split(',').position(|heading| heading == column).unwrap();
        csv.lines().find(|line| line.starts_with(row)).unwrap().split(',').nth(position).unwrap().parse().unwrap()
    };
    for (scope, column, field) in
        [("total", "error", "total_error"), ("total", "sampled_share", "sampled_share"), ("median", "peak", "peak")]
    {
        let in_csv = cell(&format!("7,{scope},,,,hbm_read_rate,"), column);
        assert!((in_csv / number(&reads[field]) - 1.0).abs() < 1e-12, "{column} in {csv}");
    }
}

#[test]
fn a_host_list_is_asked_over_tls() {
    let client = Sandbox::new();
    ["server", "reader"].into_iter().for_each(|name| write_certificates(&client, name));
    let folder = client.root().display();
    let tls = format!(
        "[tls]\ncertificate = '{folder}/server.pem'\nkey = '{folder}/server.key'\nreader_ca = '{folder}/reader-ca.pem'"
    );
    let first = Node::after_job(&tls, "--listen https://127.0.0.1:0");
    let port = first.sandbox.logged_address("address=https://127.0.0.1:");
    let _second = Node::after_job(&tls, &format!("--listen https://127.0.0.2:{port}"));
    let ask = format!("job report 7 --nodes '127.0.0.[1-2]' --port {port}");
    let report = client.json(&format!("{ask} --tls-ca server-ca.pem --tls-cert reader.pem --tls-key reader.key"));
    assert_eq!([&report["nodes"][1]["name"], &report["gpus"][3]["node"]], ["127.0.0.2", "127.0.0.2"]);
    client.run(&ask).exits(2).tells("needs --tls-ca");
    client.run("job report 7 --nodes 'n[2-1]'").exits(2).tells("--nodes: `2-1`");
}

#[test]
fn jobs_are_listed_with_their_labels_which_outlast_a_restart() {
    let sandbox = Sandbox::new();
    sandbox.write("rocpmc.toml", "[metrics]\nlisten = '127.0.0.1:0'\nallow_unauthenticated = true");
    let daemon = sandbox.serve("--mock mi300x");
    sandbox.run("job list").succeeds().prints("No jobs.");
    let start = |id: &str, labels: &str| sandbox.run(&format!("job start {id} --owner 1 --gpu 0000:05:00.0 {labels}"));
    start("a", r#"--label 'user=an "odd\ one' --label partition=gpu"#).succeeds();
    start("b", "--label user=bo").succeeds();
    let metrics = scrape(&sandbox.logged_address("/metrics address=http://"));
    assert!(metrics.contains(r#"partition="gpu,",user="an \"odd\\ one,bo"}"#), "{metrics}");
    for id in ["c", "d"] {
        start(id, "").succeeds();
        sandbox.run(&format!("job stop {id}")).succeeds();
    }
    for (bad, why) in
        [("gpu=1", "is taken"), ("a-b=1", "not a valid label name"), ("'a=1\n2'", "control"), ("a", "NAME=VALUE")]
    {
        start("e", &format!("--label {bad}")).exits(2).tells(why);
    }

    drop(daemon);
    let _daemon = sandbox.serve("--mock mi300x");
    let ids = |options: &str| -> String {
        let jobs = sandbox.json(&format!("job list {options}"))["jobs"].take();
        jobs.as_array().unwrap().iter().map(|job| job["id"].as_str().unwrap()).collect()
    };
    assert_eq!([ids(""), ids("--running"), ids("-n 3")], ["badc", "ba", "bad"]);
    sandbox.run("job list").succeeds().prints("user=bo");
    sandbox.run("job report b").succeeds().prints("Labels: user=bo");
}
