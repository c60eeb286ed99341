//! Ranks of a launcher that each run `rocpmc run`, and share a results folder.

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

/// Returns a launcher that gives the variables of a step of Slurm.
fn in_step(step: usize, rank: u32) -> String {
    format!("env SLURM_JOB_ID=7 SLURM_STEP_ID={step} SLURM_PROCID={rank} SLURM_STEP_NUM_TASKS=2")
}

#[test]
fn ranks_share_a_folder_and_the_last_one_reports() {
    let sandbox = mi300x();
    let as_rank = |step: usize, rank: u32| {
        let arguments = format!("run --once l2_hit_rate --format json -- {APP} k rounds={}", 2 + rank);
        under(&in_step(step, rank), &sandbox, &arguments).succeeds()
    };
    for (step, folder) in ["rocpmc-results ", "rocpmc-results-2 "].into_iter().enumerate() {
        assert_eq!(as_rank(step, 1).stdout, "");
        let report = as_rank(step, 0).tells(folder).json();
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
        let launch = |step, rank, program: &str| under(&in_step(step, rank), &sandbox, &format!("{ONCE} -- {program}"));
        launch(0, 0, &format!("{APP} old rounds=2")).succeeds();
        launch(0, 1, idle);
        for rank in [1, 0] {
            launch(1, rank, &format!("{APP} new rounds=2")).exits(2).tells(obstacle);
        }
        assert_eq!(column(&sandbox.json("report out"), "name"), json!(["old"]));
    }
}

#[test]
fn with_no_id_of_the_launch_a_later_rank_joins_only_with_the_same_command() {
    let sandbox = mi300x();
    as_rank(0, &sandbox, &format!("-- {APP} old rounds=2")).succeeds().tells("Only 1 of 2 ranks came");
    as_rank(1, &sandbox, &format!("-d rocpmc-results -- {APP} new rounds=2")).exits(2).tells("another launch");
    as_rank(1, &sandbox, &format!("-- {APP} new rounds=2")).succeeds().tells("rocpmc-results-2");

    let same = format!("-d rocpmc-results --format json -- {APP} old rounds=2");
    as_rank(0, &sandbox, &same).exits(2).tells("holds a finished run");
    assert_eq!(column(&as_rank(1, &sandbox, &same).succeeds().json(), "rank"), json!([0, 1]));
}

#[test]
fn the_launchers_own_id_tells_launches_apart() {
    let under_torchrun: fn(usize, u32) -> String = |launch, rank| {
        let log = format!("TORCHELASTIC_ERROR_FILE=/tmp/torchelastic_a/none_{launch}/attempt_0/{rank}/error.json");
        format!("env TORCHELASTIC_RUN_ID=none RANK={rank} WORLD_SIZE=2 LOCAL_WORLD_SIZE=2 {log}")
    };
    for launcher in [in_step, under_torchrun] {
        let sandbox = mi300x();
        let launch =
            |id, rank, program| under(&launcher(id, rank), &sandbox, &format!("{ONCE} -- {program} k rounds=2"));
        launch(0, 0, APP.to_owned()).succeeds();
        launch(1, 1, APP.to_owned()).exits(2).tells("another launch");
        launch(0, 1, format!("env {APP}")).succeeds().prints("L2 hit rate");
    }
}

#[test]
fn a_rank_does_not_join_another_launch_that_has_counted_nothing_yet() {
    let sandbox = mi300x();
    let intruder = format!("{} {ROCPMC} {ONCE} -- {APP} new rounds=2", in_step(1, 1));
    let ran = under(&in_step(0, 0), &sandbox, &format!("{ONCE} -- sh -c '{intruder}; {APP} old rounds=2'"));
    ran.succeeds().tells("another launch");
    assert_eq!(column(&sandbox.json("report out"), "name"), json!(["old"]));
}

#[test]
#[ignore = "needs MPICH's mpirun"]
fn two_launches_of_mpich_are_told_apart_with_the_same_command() {
    let sandbox = mi300x();
    let only_rank = |rank: u32| {
        let script = sandbox.write("only.sh", format!("test $PMI_RANK != {rank} || exec \"$@\""));
        under(&format!("mpirun.mpich -n 2 sh {}", script.display()), &sandbox, &format!("{ONCE} -- {APP} k rounds=2"))
    };
    only_rank(0).succeeds();
    only_rank(1).tells("another launch");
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
    assert!(command.ends_with(&format!(" -- {APP} ...")), "{command}");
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
