//! `job export` and `job report --from`, and jobs that are named by a label.

use std::fs::{self, Permissions};
use std::os::unix::fs::{MetadataExt, PermissionsExt, chown, symlink};

use serde_json::{Value, json};

use crate::plans::column;
use crate::support::{Sandbox, wait_until};

const OWNER: u32 = 61_011;
const STRANGER: u32 = 61_012;

fn run_job(sandbox: &Sandbox, id: &str, options: &str) {
    sandbox.run(&format!("job start {id} --gpu renderD128 --sample {options}")).succeeds();
    wait_until("it is sampled", || sandbox.json(&format!("job report {id}"))["job"]["gpus"][0]["values"] != json!([]));
    sandbox.run(&format!("job stop {id}")).succeeds();
}

#[test]
fn files_give_the_report_that_the_daemon_gives_and_name_what_is_missing() {
    let sandbox = Sandbox::new();
    let daemon = sandbox.serve("--mock mi300x");
    run_job(&sandbox, "7", "--owner 0");
    run_job(&sandbox, "8", "--owner 0");
    let (table, json) = (sandbox.run("job report 7").succeeds().stdout, sandbox.json("job report 7"));
    sandbox.run("job export 7 -o part").succeeds();
    sandbox.run("job export 8 -o other").succeeds();
    sandbox.run("job export 7 --into . --node n1 --job-nodes n[1-3]").succeeds().prints("./7\n");
    sandbox.run("job export 9 -o never").exits(2).tells("job 9 is not known");
    drop(daemon);
    assert_eq!(sandbox.path("part").metadata().unwrap().mode() & 0o777, 0o600);
    assert_eq!(sandbox.run("job report --from part").succeeds().stdout, table);
    let joined = sandbox.json("job report 7 --from part other");
    assert_eq!((&joined["nodes"][0]["job"], &joined["overview"]), (&json["job"], &json["overview"]));
    sandbox.run("job report --from part other").exits(2).tells("several jobs, such as 7 and 8");

    let whole = fs::read(sandbox.path("part")).unwrap();
    sandbox.write("7/n2.job", &whole[..whole.len() / 2]);
    sandbox.write("7/notes.txt", "not an export");
    let report = sandbox.run("job report 7 --from . --format json").exits(1).json();
    assert_eq!(column(&report["nodes"], "name"), ["n1", "n2", "n3"]);
    sandbox.run("job report --from 7").prints("damaged or cut short").prints("has not exported its part");
    sandbox.run("job report --from 7/notes.txt").exits(2).tells("not a file that `rocpmc job export` wrote");
    sandbox.write("newer", b"rocpmc job export\n\x08\x63");
    sandbox.run("job report --from newer").exits(2).tells("version 99");
}

#[test]
fn an_export_leaves_out_the_work_of_a_job_that_shared_the_gpu() {
    let sandbox = Sandbox::new();
    let _daemon = sandbox.serve("--mock mi300x");
    sandbox.run("job start other --gpu renderD128 --owner 5").succeeds();
    run_job(&sandbox, "7", "--owner 0");
    sandbox.run("job export 7 -o part").succeeds();
    let gpu = sandbox.json("job report --from part")["nodes"][0]["job"]["gpus"][0].take();
    assert!(gpu["values"] == json!([]) && gpu["shared_seconds"].as_f64() > Some(0.0), "{gpu}");
}

#[test]
fn pods_are_joined_by_a_label_from_a_daemon_or_from_files() {
    let sandbox = Sandbox::new();
    let _daemon = sandbox.serve("--mock mi300x");
    for (namespace, pod) in [("ml", "train-0"), ("ml", "train-1"), ("ml", "retrain-0"), ("web", "train-0")] {
        let id = format!("{namespace}_{pod}");
        run_job(&sandbox, &id, &format!("--owner 4294967295 --label namespace={namespace} --label pod={pod}"));
        sandbox.run(&format!("job export {id} -o {id}.job")).succeeds();
    }
    for source in ["", "--from .", "--server unix:rocpmc.sock --server unix:./rocpmc.sock"] {
        let report = sandbox.json(&format!("job report --label namespace=ml --label 'pod=train-*' {source}"));
        let ids: Vec<&Value> = report["nodes"].as_array().unwrap().iter().map(|part| &part["job"]["id"]).collect();
        assert_eq!(ids, ["ml_train-0", "ml_train-1"]);
        sandbox.run(&format!("job report --label pod=train {source}")).exits(2).tells("no job there matches pod=train");
    }
}

#[test]
#[ignore = "needs root, to be other users"]
fn an_owner_asks_for_a_task_by_its_array_id() {
    let sandbox = Sandbox::sampling(&crate::sampling_support::mi300x(1)).open_to_all();
    let _daemon = sandbox.serve("");
    sandbox.run(&format!("job start 105 --gpu renderD128 --owner {OWNER} --label array_id=100_4")).succeeds();
    for _ in 0..2 {
        sandbox.run_as(OWNER, OWNER, "job report 100_4").succeeds().prints("Job 105");
        sandbox.run_as(STRANGER, STRANGER, "job report 100_4").exits(3);
        sandbox.run("job stop 105").succeeds();
    }
}

#[test]
#[ignore = "needs root, to be other users"]
fn root_exports_for_the_owner_alone_whatever_is_in_its_way() {
    let sandbox = Sandbox::new().open_to_all();
    let _daemon = sandbox.serve("--mock mi300x");
    run_job(&sandbox, "7", &format!("--owner {OWNER}"));
    let folder = |name: &str, uid, mode| {
        fs::create_dir(sandbox.path(name)).unwrap();
        chown(sandbox.path(name), Some(uid), None).unwrap();
        fs::set_permissions(sandbox.path(name), Permissions::from_mode(mode)).unwrap();
    };
    let export = |place: &str| sandbox.run(&format!("job export 7 --node n {place}"));
    for (name, mode) in [("open", 0o1777), ("closed", 0o755)] {
        folder(name, 0, mode);
        export(&format!("--into {name}")).succeeds();
        export(&format!("--into {name}")).succeeds();
        sandbox.run_as(OWNER, OWNER, &format!("job report --from {name}/7")).succeeds().prints("FLOPs");
        sandbox.run_as(STRANGER, STRANGER, &format!("job report --from {name}/7/n.job")).exits(2).tells("denied");
    }

    folder("roots", 0, 0o755);
    let roots_file = sandbox.write("roots/file", "kept");
    folder("home", OWNER, 0o755);
    symlink(sandbox.path("roots"), sandbox.path("home/7")).unwrap();
    export("--into home").exits(3).tells("is not a folder of the job's owner");
    export("--into home/7").exits(3).tells("denied");
    export("-o home/7/file").exits(3).tells("denied");
    symlink(&roots_file, sandbox.path("home/link")).unwrap();
    export("-o home/link").exits(3).tells("a link");
    fs::hard_link(&roots_file, sandbox.path("home/hard")).unwrap();
    export("-o home/hard").succeeds();
    assert_eq!((sandbox.read("roots/file"), fs::read_dir(sandbox.path("roots")).unwrap().count()), ("kept".into(), 1));

    folder("taken", 0, 0o1777);
    folder("taken/7", STRANGER, 0o777);
    export("--into taken").exits(3).tells("is not a folder of the job's owner");
    assert_eq!(fs::read_dir(sandbox.path("taken/7")).unwrap().count(), 0);
}
