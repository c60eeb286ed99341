//! Which processes `rocpmc report` adds up, which it shows apart, and how it names what is missing.

use std::path::Path;
use std::process::Command;

use rocpmc_analysis::recording::{Filter, Recording};
use serde_json::{Value, json};

use crate::recordings::database;
use crate::report::{AGENTS, HEADINGS, field, value};
use crate::support::Sandbox;

/// One process, which runs the kernel `k` once.
#[derive(Clone, Copy)]
struct Process {
    id: u32,
    agent: u32,
    /// It starts so many microseconds after its host did.
    start: u64,
    microseconds: u64,
    counter: &'static str,
    count: u32,
}

const FIRST: Process = Process { id: 1, agent: 1, start: 0, microseconds: 100, counter: "TCC_HIT", count: 10 };
const BESIDE_IT: Process = Process { id: 2, start: 10, microseconds: 50, ..FIRST };
const LATER: Process = Process { start: 101, ..BESIDE_IT };

impl Process {
    /// Writes its files, whose paths in `out` begin with `start`.
    fn write(self, sandbox: &Sandbox, start: &str) {
        let Self { id, agent, counter, count, .. } = self;
        let times = [self.start, self.start + self.microseconds].map(|time| 1_000_000 + 1000 * time);
        let row = format!("1,Agent {agent},{id},64,k,{counter},{count},{},{}", times[0], times[1]);
        sandbox.write(&format!("out/{start}_counter_collection.csv"), format!("{HEADINGS}\n{row}\n"));
        sandbox.write(&format!("out/{start}_agent_info.csv"), AGENTS);
    }

    fn missing(self, count: u32) -> Self {
        Self { counter: "TCC_MISS", count, ..self }
    }
}

fn folder_of(processes: &[(&str, Process)]) -> Sandbox {
    let sandbox = Sandbox::new();
    for (start, process) in processes {
        process.write(&sandbox, start);
    }
    sandbox
}

fn kernels(report: &Value) -> &Vec<Value> {
    report["kernels"].as_array().unwrap()
}

/// Gives the microseconds of each entry.
fn times(sandbox: &Sandbox, options: &str) -> Vec<f64> {
    let report = sandbox.json(&format!("report out --by kernel {options}"));
    kernels(&report).iter().map(|kernel| (1e6 * kernel["seconds"].as_f64().unwrap()).round()).collect()
}

#[test]
fn processes_are_added_up_if_they_have_folders_of_ranks_or_overlap_on_one_host() {
    for (first, second, other) in [
        ("h/1", "h/2", BESIDE_IT),
        ("0/h/1", "1/h/2", BESIDE_IT),
        ("out_a", "out_b", BESIDE_IT),
        ("rank_0/a/1", "rank_1/b/2", LATER),
        ("a/rank0/out", "b/rank1/out", LATER),
        ("rank_0", "rank_1", LATER),
    ] {
        let sandbox = folder_of(&[(first, FIRST), (second, other)]);
        assert_eq!(times(&sandbox, ""), [150.0], "{first}");
        assert_eq!(sandbox.run("report out").succeeds().stderr, "");
    }
}

#[test]
fn all_other_processes_are_separate_runs_unless_the_user_says_that_they_are_ranks() {
    for (first, second, other, names) in [
        ("naive/out", "tiled/out", LATER, ["naive", "tiled"]),
        ("h/1", "h/2", LATER, ["h/1", "h/2"]),
        ("a/1", "b/2", BESIDE_IT, ["a", "b"]),
        ("0/h/1", "1/h/2", LATER, ["0", "1"]),
        ("lora_rank8", "lora_rank16", LATER, ["lora_rank8", "lora_rank16"]),
        ("rank_0/a/1", "rank_0/b/2", LATER, ["a", "b"]),
    ] {
        let sandbox = folder_of(&[(first, FIRST), (second, other)]);
        assert_eq!(times(&sandbox, ""), [100.0, 50.0], "{first}");
        let ran = sandbox.run("report out --format json").tells("2 separate runs").tells("--as-ranks");
        let report = ran.json();
        assert_eq!([0, 1].map(|kernel| &report["kernels"][kernel]["run"]), names);
        assert_eq!(report["coded_warnings"][0]["code"], "SEPARATE_RUNS");
        assert!(kernels(&report).iter().all(|kernel| kernel["share"] == 1.0));
        sandbox.run("diff out out").exits(2).tells("2 separate runs").tells("--as-ranks");
        sandbox.run("diff out out --as-ranks").succeeds();
        assert_eq!(times(&sandbox, "--as-ranks"), [150.0]);
    }
}

#[test]
fn each_folder_of_results_is_a_run_that_can_be_loaded_apart() {
    let sandbox = Sandbox::new();
    let stored = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/data/0.1.0/run");
    std::fs::create_dir(sandbox.path("out")).unwrap();
    for copy in ["out/run_1", "out/run_2"] {
        assert!(Command::new("cp").arg("-R").arg(&stored).arg(sandbox.path(copy)).status().unwrap().success());
    }
    let (one, both) = (sandbox.json("report out/run_1"), sandbox.json("report out"));
    assert_eq!(kernels(&both).len(), 2 * kernels(&one).len());
    for (entry, run) in ["run_1", "run_2"].into_iter().enumerate() {
        let kernel = &both["kernels"][entry];
        assert_eq!((&kernel["run"], &kernel["metrics"]), (&json!(run), &one["kernels"][0]["metrics"]));
    }
    let each = Recording::read_repeats(&sandbox.path("out"), &Filter::default()).unwrap();
    assert!(each.len() == 2 && each.iter().all(|run| run.manifest().is_some() && run.run_names().is_empty()));
    assert!(!sandbox.run("report out").succeeds().stderr.contains("--as-ranks"));
    assert_eq!(sandbox.json("diff out out/run_1")["base_runs"], 2);

    std::fs::remove_dir_all(sandbox.path("out/run_2/pass_2")).unwrap();
    sandbox.run("report out").tells("in run_2, pass 2 has not finished");
    // What is put beside a manifest's passes is no part of its run.
    FIRST.write(&sandbox, "run_1/by_hand/1");
    sandbox.run("report out/run_1").tells("2 separate runs");
}

#[test]
fn a_filter_does_not_change_which_processes_are_one_run() {
    // Only the second process, which the filter leaves out, overlaps both of the others.
    let sandbox = folder_of(&[("h/2", Process { microseconds: 5000, ..BESIDE_IT })]);
    for (id, start) in [(1, 1_000_000), (3, 3_000_000)] {
        let row = |dispatch| format!("{dispatch},Agent 1,{id},64,k,TCC_HIT,1,{start},{}\n", start + 20_000);
        sandbox.write(&format!("out/h/{id}_counter_collection.csv"), format!("{HEADINGS}\n{}{}", row(1), row(2)));
    }
    assert_eq!(times(&sandbox, "--dispatches 2 --arch gfx942"), [40.0]);
}

#[test]
fn files_with_other_counters_are_passes_only_side_by_side() {
    let sandbox = folder_of(&[("hits", FIRST), ("misses", LATER.missing(90))]);
    let report = sandbox.json("report out");
    assert_eq!((&report["passes"], value(&report, 0, "l2_hit_rate", "Value")), (&json!(["hits", "misses"]), 10.0));

    let again = Process { id: 3, start: 900, ..FIRST };
    for processes in [
        &[("old/1", FIRST), ("new/2", LATER.missing(90))][..],
        &[("old/pass_1/h/1", FIRST), ("new/pass_2/h/2", LATER.missing(90))],
        &[("hits", FIRST), ("hits_again", again), ("misses", LATER.missing(90))],
    ] {
        let report = folder_of(processes).json("report out l2_hit_rate");
        assert_eq!(kernels(&report).len(), processes.len());
        assert!((0..processes.len()).all(|kernel| field(&report, kernel, "l2_hit_rate", "Value")["value"].is_null()));
    }

    let report = folder_of(&[("hits", FIRST), ("misses", BESIDE_IT.missing(90))]).json("report out");
    assert_eq!((&report["passes"], kernels(&report).len()), (&json!(["pass"]), 2));
}

#[test]
fn passes_are_paired_by_rank_or_host_and_otherwise_not_at_all() {
    // Each rank has a hit rate of 10%, and any other pairing gives another.
    let report_of = |hits: [&str; 2], misses: [&str; 2], options: &str| {
        let sandbox = Sandbox::new();
        for (rank, count) in [10, 1000].into_iter().enumerate() {
            Process { count, ..FIRST }.write(&sandbox, &format!("pass_1/{}/1", hits[rank]));
            LATER.missing(9 * count).write(&sandbox, &format!("pass_2/{}/2", misses[rank]));
        }
        sandbox.json(&format!("report out l2_hit_rate {options}"))
    };
    for report in [
        report_of(["a", "b"], ["a", "b"], ""),
        report_of(["a", "b"], ["a", "b"], "--as-ranks"),
        report_of(["a/rank_0", "b/rank_1"], ["c/rank_0", "b/rank_1"], ""),
        report_of(["0/a", "1/b"], ["0/c", "1/b"], "--as-ranks"),
    ] {
        assert_eq!(kernels(&report).len(), 2);
        assert_eq!([0, 1].map(|kernel| value(&report, kernel, "l2_hit_rate", "Value")), [10.0; 2]);
    }
    let report = report_of(["a", "b"], ["c", "b"], "--as-ranks");
    assert!(report["warnings"][0].as_str().unwrap().contains("not known which process is which"), "{report}");
    assert!((0..4).all(|kernel| field(&report, kernel, "l2_hit_rate", "Value").get("value").is_none()));
}

#[test]
fn passes_whose_processes_differ_are_not_added_up() {
    for (first, second, expected) in [(&[1, 1][..], &[1, 1, 1][..], [300.0, 200.0]), (&[1], &[2], [100.0, 100.0])] {
        let sandbox = Sandbox::new();
        for (pass, agents) in [(1, first), (2, second)] {
            for (id, &agent) in (10 * pass..).zip(agents) {
                Process { id, agent, ..FIRST }.write(&sandbox, &format!("pass_{pass}/h/{id}"));
            }
        }
        assert_eq!(times(&sandbox, ""), expected);
        sandbox.run("report out").tells("not known which process is which");
    }
}

#[test]
fn a_copy_counts_once_and_an_edited_one_is_another_run() {
    assert_eq!(times(&folder_of(&[("h/1", FIRST), ("h/kept", FIRST), ("backup/out", FIRST)]), ""), [100.0]);
    assert_eq!(times(&folder_of(&[("out", FIRST), ("edited", Process { count: 7, ..FIRST })]), ""), [100.0, 100.0]);

    let sandbox = Sandbox::new();
    for path in ["out/merged_results.db", "out/rank_3/9_results.db"] {
        database(&sandbox, path, "(1, 10, 4, NULL)");
    }
    let report = sandbox.json("report out");
    assert_eq!((kernels(&report).len(), &report["kernels"][0]["rank"]), (1, &json!(3)));
}

#[test]
fn the_databases_of_processes_that_were_alive_together_are_added_up() {
    let sandbox = Sandbox::new();
    for (id, delay) in [(8, 0), (9, 50_000)] {
        let connection = database(&sandbox, &format!("out/h/{id}_results.db"), "(1, 10, 4, NULL), (2, 10, 4, NULL)");
        let statements = format!(
            "UPDATE rocpd_kernel_dispatch_X SET pid = {id}, start = start + {delay}, \"end\" = \"end\" + {delay};
             CREATE TABLE rocpd_info_process_X AS SELECT {id} AS pid, 500 AS start, 90000 AS \"end\""
        );
        connection.execute_batch(&statements).unwrap();
    }
    assert_eq!(times(&sandbox, ""), [4.0]);
}

#[test]
fn missing_ranks_and_passes_are_named() {
    let sandbox = Sandbox::new();
    for (pass, rank) in [(1, 0), (1, 1), (1, 5), (2, 0), (2, 5)] {
        Process { id: 10 * pass + rank, ..FIRST }.write(&sandbox, &format!("pass_{pass}/rank_{rank}/h/1"));
    }
    std::fs::create_dir(sandbox.path("out/pass_3")).unwrap();
    let ran = sandbox.run("report out").succeeds().tells("out/pass_3 has no recording");
    ran.tells("ranks 2 to 4 of 6 in pass_1").tells("ranks 1 to 4 of 6 in pass_2");
}

#[test]
fn an_empty_database_stops_no_other_rank_and_does_not_beat_its_own_table() {
    let sandbox = folder_of(&[("rank_0/h/1", FIRST), ("rank_2/h/2", LATER)]);
    sandbox.write("out/rank_0/h/1_results.db", "");
    sandbox.write("out/rank_1/h/7_results.db", "");
    assert_eq!(times(&sandbox, ""), [150.0]);
    let ran = sandbox.run("report out").tells("7_results.db: it is empty").tells("rank 1 of 3");
    assert!(!ran.stderr.contains("1_results.db"), "{}", ran.stderr);
    sandbox.run("report out/rank_1").exits(2).tells("7_results.db: it is empty");
}

#[test]
fn a_file_of_turns_hides_no_other_recording() {
    let sandbox = folder_of(&[("h/1", FIRST)]);
    sandbox.write("out/h_2.turns", "not what the library writes, but long enough for a heading");
    assert_eq!(times(&sandbox, ""), [100.0]);
    sandbox.run("report out").tells("h_2.turns");
}

#[test]
fn links_add_nothing_and_are_named_if_a_part_of_the_recording_is_gone() {
    let sandbox = folder_of(&[("h/1", FIRST)]);
    let link = |name: &str, target: &str| std::os::unix::fs::symlink(target, sandbox.path(name)).unwrap();
    for (name, target) in [("out/previous", "gone"), ("out/latest", "h"), ("out/h/up", "..")] {
        link(name, target);
    }
    assert_eq!((times(&sandbox, ""), &*sandbox.run("report out").stderr), (vec![100.0], ""));
    for name in ["out/pass_2", "out/h/8_results.db"] {
        link(name, "gone");
        sandbox.run("report out").tells(name);
    }
}
