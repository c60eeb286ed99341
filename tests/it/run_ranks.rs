//! Ranks of a launcher that each run `rocpmc run`, and share a results folder.

use std::fs;
use std::process::Stdio;

use rocpmc_double::{APP, Gpu};
use serde_json::json;

use crate::once::{EACH_SECOND, ONCE, assert_near, column, host, mi300x};
use crate::report::value;
use crate::support::{ROCPMC, Ran, Sandbox};

/// Runs rocpmc inside `launcher`.
pub fn under(launcher: &str, sandbox: &Sandbox, arguments: &str) -> Ran {
    let template = sandbox.command(arguments);
    let mut words = launcher.split(' ');
    let mut command = std::process::Command::new(words.next().unwrap());
    command.args(words).arg(ROCPMC).args(template.get_args()).current_dir(sandbox.root()).stdin(Stdio::null());
    Ran::of(command.envs(template.get_envs().filter_map(|(name, value)| Some((name, value?)))))
}

#[test]
fn ranks_share_a_folder_and_the_last_one_reports() {
    let sandbox = mi300x();
    let as_rank = |rank: u32| {
        let arguments = format!("run --once l2_hit_rate --format json -- {APP} k rounds={}", 2 + rank);
        under(&format!("env SLURM_PROCID={rank} SLURM_STEP_NUM_TASKS=2"), &sandbox, &arguments).succeeds()
    };
    for folder in ["rocpmc-results ", "rocpmc-results-2 "] {
        assert_eq!(as_rank(1).stdout, "");
        let report = as_rank(0).tells(folder).json();
        assert_eq!((column(&report, "rank"), column(&report, "dispatches")), (json!([1, 0]), json!([3, 2])));
    }
}

fn as_rank(rank: u32, sandbox: &Sandbox, arguments: &str) -> Ran {
    under(&format!("env PMI_RANK={rank} PMI_SIZE=2"), sandbox, &format!("run --once l2_hit_rate {arguments}"))
}

#[test]
fn a_rank_that_counted_nothing_does_not_join_the_results_of_its_earlier_launch() {
    for (idle, obstacle) in [("true", "holds a finished run"), ("false", "has not finished")] {
        let sandbox = mi300x();
        as_rank(0, &sandbox, &format!("-d out -- {APP} old rounds=2")).succeeds();
        as_rank(1, &sandbox, &format!("-d out -- {idle}"));
        for rank in [1, 0] {
            as_rank(rank, &sandbox, &format!("-d out -- {APP} new rounds=2")).exits(2).tells(obstacle);
        }
        assert_eq!(column(&sandbox.json("report out"), "name"), json!(["old"]));
    }
}

#[test]
fn a_rank_does_not_join_a_launch_that_ended_long_ago() {
    let sandbox = mi300x();
    as_rank(0, &sandbox, &format!("-- {APP} old rounds=2")).succeeds().tells("Only 1 of 2 ranks came");
    let mark = fs::File::open(sandbox.path("rocpmc-results/.ranks/finished/rank_0")).unwrap();
    mark.set_modified(std::time::UNIX_EPOCH).unwrap();
    as_rank(1, &sandbox, &format!("-d rocpmc-results -- env {APP} new rounds=2")).exits(2).tells("another launch");
    as_rank(1, &sandbox, &format!("-- env {APP} new rounds=2")).succeeds().tells("rocpmc-results-2");

    // Ranks that run in turn may have arguments of their own, but none comes twice.
    let shard = format!("-d rocpmc-results --format json -- {APP} shard rounds=2");
    as_rank(0, &sandbox, &shard).exits(2).tells("holds a finished run");
    assert_eq!(column(&as_rank(1, &sandbox, &shard).succeeds().json(), "rank"), json!([0, 1]));
}

#[test]
fn the_launchers_own_id_tells_launches_apart() {
    let sandbox = mi300x();
    let in_step = |step: u32, rank: u32, program: &str| {
        let launcher = format!("env SLURM_JOB_ID=7 SLURM_STEP_ID={step} SLURM_PROCID={rank} SLURM_STEP_NUM_TASKS=2");
        under(&launcher, &sandbox, &format!("run --once l2_hit_rate -d out -- {program} k rounds=2"))
    };
    in_step(0, 0, APP).succeeds();
    in_step(1, 1, APP).exits(2).tells("another launch");
    let mark = fs::File::open(sandbox.path("out/.ranks/finished/rank_0")).unwrap();
    mark.set_modified(std::time::UNIX_EPOCH).unwrap();
    in_step(0, 1, &format!("env {APP}")).succeeds().prints("L2 hit rate");
}

#[test]
fn a_launch_that_counted_nothing_can_be_repeated_in_its_folder() {
    let sandbox = mi300x();
    as_rank(0, &sandbox, "-d out -- true").succeeds();
    as_rank(1, &sandbox, "-d out -- true").exits(3).tells("nothing was recorded");
    let again = format!("-d out --format json -- {APP} k rounds=2");
    assert_eq!(as_rank(0, &sandbox, &again).succeeds().stdout, "");
    assert_eq!(column(&as_rank(1, &sandbox, &again).succeeds().json(), "rank"), json!([0, 1]));
}

#[test]
fn a_report_file_is_written_even_if_the_other_ranks_never_come() {
    let sandbox = mi300x();
    let command = format!("-d out -o report.json -- {APP} k rounds=2");
    let ranks = || column(&serde_json::from_str(&sandbox.read("report.json")).unwrap(), "rank");
    as_rank(0, &sandbox, &command).succeeds().tells("nothing was recorded for rank 1 of 2");
    assert_eq!(ranks(), json!([0]));
    as_rank(1, &sandbox, &command).succeeds();
    assert_eq!(ranks(), json!([0, 1]));
}

#[test]
fn a_rank_says_so_if_its_own_report_file_will_not_be_written() {
    // The second rank comes and goes while the first one's program runs.
    let second = format!("env PMI_RANK=1 {ROCPMC} run --once l2_hit_rate -d out -o 1.json -- true");
    let sandbox = mi300x();
    let ran = as_rank(0, &sandbox, &format!("-d out -o 0.json -- sh -c '{second}; {APP} k rounds=2'"));
    ran.succeeds().tells("1.json is not written");
    assert!(sandbox.path("0.json").exists());
}

#[test]
fn one_more_pass_is_of_the_same_gpu_kernels_and_ranks() {
    let sandbox = host(|install| install.gpus(Gpu::mi300x(), 2));
    as_rank(0, &sandbox, &format!("-d out --device 1 -k big -- {APP} big:256:1:1 rounds=2")).succeeds();
    let report = sandbox.json("report out");
    let command = report["next_passes"][0]["command"].as_str().unwrap();
    assert!(command.starts_with("mpirun -n 2 rocpmc run --once --device 1 --kernel big "), "{command}");
    assert!(command.ends_with(" big:256:1:1 'rounds=2'"), "{command}");
}

#[test]
#[ignore = "needs MPICH's mpirun"]
fn four_ranks_are_known_by_rank_on_either_side_of_mpirun() {
    let program = format!("sh -c 'exec {APP} k:1024:$((4 - PMI_RANK)) rounds=20'");
    let inside = mi300x().run(&format!("{ONCE} --format json -- mpirun.mpich -n 4 {program}"));
    let outside = under("mpirun.mpich -n 4", &mi300x(), &format!("{ONCE} --format json -- {program}"));
    for report in [inside, outside].map(|ran| ran.succeeds().json()) {
        assert_eq!((column(&report, "rank"), &report["warnings"]), (json!([0, 1, 2, 3]), &json!([])));
        assert_near(value(&report, 0, "TCC_READ", "Total"), 80.0 * EACH_SECOND);
    }
}
