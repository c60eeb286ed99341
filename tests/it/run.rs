//! `rocpmc run`, against a stand-in for rocprofv3.

mod inputs;

use std::fs::{self, File, Permissions};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::process::{Command, Stdio};

use rustix::process::Signal;
use serde_json::{Value, json};

use crate::report::{field, value};
use crate::run_ranks::under;
use crate::support::{ROCPMC, Ran, Running, Sandbox, wait_until};

/// It takes two passes.
pub const RUN: &str = "run --mock mi300x -d out --set overview";

pub fn sandbox() -> Sandbox {
    let sandbox = Sandbox::new();
    fs::create_dir_all(sandbox.path("rocm/bin")).unwrap();
    let stand_in = std::path::Path::new(ROCPMC).with_file_name("examples/rocprofv3_stand_in");
    assert!(stand_in.exists(), "`cargo test --test it` builds no examples; run `cargo build --examples` first");
    symlink(stand_in, sandbox.path("rocm/bin/rocprofv3")).unwrap();
    sandbox
}

pub fn calls(sandbox: &Sandbox) -> Vec<Value> {
    sandbox.read("calls.jsonl").lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

#[test]
fn a_ratio_is_true_where_merged_passes_would_put_it_above_100() {
    let sandbox = sandbox();
    sandbox.write("mine.toml", "version = 1\n[metric.hits]\nunit = '%'\nformula = '100 * TCC_HIT / TCC_REQ'");
    let options = "--metric-file mine.toml --together TCC_REQ,TCC_READ,TCC_WRITE,TCC_ATOMIC --format json";
    let report = sandbox.run(&format!("run --mock mi300x -d out hits {options} -- true")).succeeds().json();
    assert_eq!(field(&report, 0, "hits", "Value")["value"], 75.0);
    assert_eq!(field(&report, 0, "hits", "Value")["flags"], json!([]));

    // A merge keeps one column of each name, so it may divide the second run's hits by the first run's requests.
    let total = |pass: &str, counter| value(&sandbox.json(&format!("report out/{pass}")), 0, counter, "Total");
    assert_eq!(100.0 * total("pass_2", "TCC_HIT") / total("pass_1", "TCC_REQ"), 300.0);
}

#[test]
fn results_remember_which_rocm_made_them() {
    for (release, is_flagged) in [("7.2.0", true), ("7.14.0", false)] {
        let sandbox = sandbox();
        sandbox.write("rocm/.info/version", release);
        sandbox.run("run --mock mi350x -d out FETCH_SIZE -- true").succeeds();
        // The stand-in knows only one GPU.
        for path in rocpmc_core::files::list(&sandbox.path("out/pass_1/host")).unwrap() {
            fs::write(&path, fs::read_to_string(&path).unwrap().replace("gfx942", "gfx950")).unwrap();
        }
        sandbox.write("rocm/.info/version", "10.0.0");
        let report = sandbox.run("report out --format csv").succeeds();
        assert_eq!(report.stdout.contains("known_defect"), is_flagged, "{release}");
    }
}

#[test]
fn a_translated_name_is_reported_as_its_metric() {
    let report =
        sandbox().run("run --mock mi300x L2CacheHit VALUInsts --translate --format json -- true").succeeds().json();
    let total = |counter| value(&report, 0, counter, "Value");
    assert!((0.0..=100.0).contains(&total("l2_hit_rate")) && total("VALUInsts") > 0.0, "{report}");
}

#[test]
fn each_rate_has_the_duration_of_its_own_pass_and_the_results_need_no_rocm() {
    let sandbox = sandbox();
    sandbox.run("run --mock mi300x -- true").succeeds().prints("gfx942 (mock)").tells("pass 2 of 2");
    assert!(calls(&sandbox).iter().all(|call| call["pmc"].as_array().unwrap().contains(&json!("SQ_WAVES"))));
    fs::remove_dir_all(sandbox.path("rocm")).unwrap();
    let report = sandbox.json("report rocpmc-results");
    assert_eq!((&report["mock"], &report["kernels"][0]["name"]), (&json!(true), &json!(r#"big<"a", 2>(int, int)"#)));
    // In every run, one request of 64 bytes goes each way per nanosecond.
    for rate in ["hbm_read_rate", "hbm_write_rate"] {
        assert!((value(&report, 1, rate, "Value") / 64e9 - 1.0).abs() < 1e-12, "{report}");
    }
    assert!(!report.to_string().contains("hbm_read_bytes"), "a part is not shown");
    sandbox.run("report rocpmc-results --format csv").prints(",GPU 0,1,1,true,");
    sandbox.run("report rocpmc-results --format html").prints("Mock data");
}

#[test]
fn arguments_and_input_reach_every_pass_untouched() {
    let sandbox = sandbox();
    sandbox.write("input", "data\n");
    let mut command = sandbox.command(&format!("{RUN} --format json -- sh -c 'cat; printf \"<%s>\" \"$@\"' sh"));
    command.args(["a b", "$HOME;*", "", "--", "-d"]).stdin(File::open(sandbox.path("input")).unwrap());
    let ran = Ran::of(&mut command).succeeds();
    assert_eq!(ran.stderr.matches("data\n<a b><$HOME;*><><--><-d>").count(), 2, "{}", ran.stderr);
    assert_eq!(ran.json()["command"], json!(["sh", "..."]));
}

#[test]
fn a_failed_pass_gives_its_status_and_the_same_command_resumes() {
    let sandbox = sandbox();
    let command = format!("{RUN} -- sh -c 'test $(wc -l < calls.jsonl) != 2 || exit 7'");
    sandbox.run(&command).exits(7).tells("out has 1 of 2 passes");
    let partial = sandbox.run("report out --format csv").succeeds().tells("pass 2 has not finished");
    partial.prints(",,not_collected,");
    sandbox.run(&format!("{RUN} -- true")).exits(2).tells("another command");
    sandbox.run(&command.replace("overview", "memory")).exits(2).tells("another plan");
    let resumed = sandbox.run(&command).succeeds().tells("Resuming");
    assert!(!resumed.stdout.contains("not collected"), "{}", resumed.stdout);
    let calls = calls(&sandbox);
    assert_eq!((calls.len(), &calls[1]["pmc"]), (3, &calls[2]["pmc"]));
}

#[test]
fn a_rebuilt_program_is_not_resumed() {
    let sandbox = sandbox();
    let build = |body: &str| {
        let app = sandbox.write("app", format!("#!/bin/sh\n{body}\n"));
        fs::set_permissions(app, Permissions::from_mode(0o755)).unwrap();
    };
    build("test $(wc -l < calls.jsonl) = 1");
    sandbox.run(&format!("{RUN} -- ./app")).exits(1);
    build("true");
    sandbox.run(&format!("{RUN} -- ./app")).exits(2).tells("before the program changed");
}

#[test]
fn other_results_are_never_overwritten() {
    let sandbox = sandbox();
    sandbox.write("out/notes.txt", "mine");
    sandbox.run(&format!("{RUN} -- true")).exits(2).tells("out is not empty");
    sandbox.run("run --mock mi300x SQ_WAVES -- true").succeeds().tells("report rocpmc-results ");
    sandbox.run("run --mock mi300x SQ_WAVES -- true").succeeds().tells("report rocpmc-results-2 ");
    sandbox.run("run --mock mi300x SQ_WAVES -d rocpmc-results -- true").exits(2).tells("holds a finished run");
    sandbox.run("report rocpmc-results -o rocpmc-results/rocpmc.json").exits(2);
    assert_eq!((sandbox.read("out/notes.txt"), calls(&sandbox).len()), ("mine".into(), 2));
}

#[test]
fn what_is_missing_is_an_error_before_anything_starts() {
    let bare = Sandbox::new();
    Ran::of(bare.command(&format!("{RUN} -- /bin/true")).env("PATH", bare.root()))
        .exits(3)
        .tells("rocprofv3 is neither");
    let sandbox = sandbox();
    sandbox.run(&format!("{RUN} -- ./typo")).exits(2).tells("./typo is not a program");
    sandbox.run(&format!("{RUN} -o report.pdf -- true")).exits(2).tells("--format");
    assert!(!bare.path("out").exists() && !sandbox.path("out").exists());
}

#[test]
fn a_dropped_counter_is_noticed_and_is_not_zero() {
    let sandbox = sandbox();
    let ran = Ran::of(sandbox.command(&format!("{RUN} --format csv -- true")).env("STAND_IN_DROPS", "TCC_MISS"));
    ran.succeeds()
        .tells("rocprofv3 did not record TCC_MISS in pass")
        .prints("L2 hit rate,Value,,not_collected,%,TCC_MISS");
}

#[test]
fn named_counters_are_reported_with_their_definitions_supplied() {
    let sandbox = sandbox();
    let names = "tcc_hit_sum 'TCC_MISS[2-3]' SQ_INST_LEVEL_LDS_ACCUM";
    let report = sandbox.run(&format!("run --mock mi300x -d out {names} --format json -- true")).succeeds().json();
    let ids: Vec<_> = report["kernels"][0]["metrics"].as_array().unwrap().iter().map(|metric| &metric["id"]).collect();
    assert_eq!(ids, ["TCC_HIT_sum", "TCC_MISS[2]", "TCC_MISS[3]", "SQ_INST_LEVEL_LDS_ACCUM"]);
    assert_eq!((value(&report, 0, "TCC_MISS[3]", "Total"), &report["warnings"]), (4000.0, &json!([])));
    assert_eq!(value(&sandbox.json("report out --per wave"), 0, "TCC_HIT_sum", "Avg"), 75.0);
}

#[test]
fn filters_reach_rocprofv3_or_are_refused() {
    let sandbox = sandbox();
    let report = sandbox.run("run --mock mi300x SQ_WAVES --kernel '^sm' --format json -- true").succeeds().json();
    assert_eq!((report["kernels"].as_array().unwrap().len(), &report["kernels"][0]["dispatches"]), (1, &json!(2)));
    sandbox.run("run --mock mi300x --kernel nothing -- true").exits(3).tells("recorded nothing in pass 1");

    sandbox.write("job.yaml", "jobs:\n- {pmc: [SQ_WAVES], kernel_iteration_range: '[1-2]', output_directory: x}");
    sandbox.run("run --mock mi300x -d job -i job.yaml -- true").succeeds().tells("output_directory is ignored");
    assert_eq!(calls(&sandbox)[2]["kernel_iteration_range"], "[1-2]");
    assert!(sandbox.path("job/pass_1/host").is_dir());

    sandbox.write("v1.txt", "pmc: SQ_WAVES\nkernel: small(\ngpu: 0");
    sandbox.run("run --mock mi300x -i v1.txt -- true").succeeds();
    let call = &calls(&sandbox)[3];
    assert_eq!((&call["kernel_include_regex"], &call["pmc"][0]), (&json!(r"small\("), &json!("SQ_WAVES:device=0")));
    sandbox.run("run --mock mi300x -i v1.txt --kernel big -- true").exits(2).tells("keep one of them");
    sandbox.write("range.txt", "pmc: SQ_WAVES\nrange: 3:9");
    sandbox.run("run --mock mi300x -i range.txt -- true").exits(2).tells("cannot express `range: 3:9`");
}

#[test]
fn a_dry_run_prints_commands_that_work_and_writes_nothing() {
    let sandbox = sandbox();
    let script = sandbox.run(&format!("{RUN} --dry-run --kernel 'big<' -- touch 'a; b'")).succeeds().stdout;
    assert!(!sandbox.path("out").exists() && !sandbox.path("calls.jsonl").exists());
    Ran::of(Command::new("sh").args(["-ec", &script]).current_dir(sandbox.root())).succeeds();
    assert!(sandbox.path("a; b").exists());
    assert_eq!(value(&sandbox.json("report out"), 0, "l2_hit_rate", "Value"), 75.0);
}

#[test]
fn a_daemon_plans_and_supplies_the_metrics() {
    let sandbox = sandbox();
    let _daemon = sandbox.serve("--mock mi300x");
    let report = sandbox.run("run hbm_read_rate --set lds --format json -- true").succeeds().json();
    let metrics = report["kernels"][0]["metrics"].as_array().unwrap();
    assert_eq!((metrics.len(), &report["mock"]), (6, &json!(true)));
    assert!(value(&report, 0, "hbm_read_rate", "Value") > 0.0);
}

#[test]
fn the_gpus_are_held_for_as_long_as_the_passes_run() {
    let sandbox = sandbox();
    let _daemon = sandbox.serve("--mock mi300x:2");
    sandbox
        .run(&format!("run SQ_WAVES --device 1 -- sh -c '\"$0\" status --format json > status.json' {ROCPMC}"))
        .succeeds();
    assert_eq!(serde_json::from_str::<Value>(&sandbox.read("status.json")).unwrap()["holds"][0]["devices"], json!([1]));
    wait_until("the hold ends", || sandbox.json("status")["holds"] == json!([]));
}

#[test]
fn a_files_filter_that_matches_nothing_stops_the_run_at_once() {
    let sandbox = sandbox();
    sandbox.write("in.txt", "pmc: FETCH_SIZE\npmc: WRITE_SIZE\nkernel: nothing");
    sandbox.run("run --mock mi300x -d out -i in.txt -- true").exits(3).tells("recorded nothing in pass 1");
    assert_eq!(calls(&sandbox).len(), 1);
}

#[test]
fn an_output_that_cannot_be_written_is_found_before_the_command_runs() {
    let sandbox = sandbox();
    for command in [RUN, "stat --mock mi300x"] {
        let ran = sandbox.run(&format!("{command} -o no/x.txt -- touch ran")).exits(3).tells("cannot write no/x.txt");
        assert!(!sandbox.path("ran").exists() && !ran.stderr.contains("unfinished"));
    }
    sandbox.run("run --mock mi300x -d new -o new/x.txt -- true").succeeds();
}

/// A script that fails in the second call of rocprofv3.
pub const FAILS_SECOND: &str = "test $(wc -l < calls.jsonl) != 2";

#[test]
fn the_stand_in_can_be_called_many_times_in_one_folder() {
    let sandbox = sandbox();
    sandbox.write("calls.jsonl", "{}\n".repeat(100));
    let report = sandbox.run(&format!("{RUN} --format json -- true")).succeeds().json();
    assert_eq!(value(&report, 0, "l2_hit_rate", "Value"), 75.0);
}

#[test]
fn one_rank_alone_gets_its_report_and_ranks_that_record_nothing_have_not_finished() {
    let sandbox = sandbox();
    let as_rank = |rank, options| under(&format!("env PMI_RANK={rank} PMI_SIZE=2"), &sandbox, options);
    let alone = as_rank(1, "run --mock mi300x -d own -o own.json -- true").succeeds().tells("rank 0 of 2");
    assert!(!alone.stderr.contains("has not finished"), "{}", alone.stderr);
    assert_eq!(value(&serde_json::from_str(&sandbox.read("own.json")).unwrap(), 0, "l2_hit_rate", "Value"), 75.0);

    as_rank(0, "run --mock mi300x -d out -k nothing -- true").succeeds();
    as_rank(1, "run --mock mi300x -d out -k nothing -- true").exits(3).tells("recorded nothing");
    as_rank(0, "run --mock mi300x -d out -- true").succeeds();
    as_rank(1, "run --mock mi300x -d out -- true").succeeds().prints("L2 hit rate");
}

#[test]
fn passes_that_did_very_different_work_are_named_and_never_combined() {
    let sandbox = sandbox();
    let rates = "run --mock mi300x hbm_read_rate hbm_write_rate both --metric-file both.toml --format json -- true";
    sandbox.write("both.toml", "version = 1\n[metric.both]\nformula = 'hbm_read_rate + hbm_write_rate'");
    let report = Ran::of(sandbox.command(rates).env("STAND_IN_GROWTH", "1000")).succeeds();
    let report = report.tells("differ by a factor of 1000 between pass_1 and pass_2").json();
    assert_eq!(field(&report, 0, "both", "Value")["status"], "FIELD_STATUS_RUNS_DIFFER");
    assert!((value(&report, 0, "hbm_write_rate", "Value") / 64e9 - 1.0).abs() < 1e-12);
}

#[test]
fn what_a_killed_run_leaves_running_cannot_write_into_the_resumed_pass() {
    let sandbox = sandbox();
    sandbox.write("job.sh", "test -e pid || { echo $$ > pid; exec sleep 60; }");
    let command = format!("{RUN} -- sh job.sh");
    let mut running = Running::start(sandbox.command(&command).stderr(Stdio::null()));
    wait_until("the program starts", || fs::read_to_string(sandbox.path("pid")).is_ok_and(|pid| pid.ends_with('\n')));
    running.signal(Signal::KILL);
    running.wait();
    let command_line = format!("/proc/{}/cmdline", sandbox.read("pid").trim());
    wait_until("the profiler ends too", || fs::read(&command_line).unwrap_or_default().is_empty());
    sandbox.run(&command).succeeds();
    let calls = calls(&sandbox);
    assert_ne!(calls[0]["output_directory"], calls[1]["output_directory"]);
}

#[test]
fn ranks_share_a_folder_whether_the_launcher_is_outside_or_inside() {
    let ranks = |report: Value| -> Vec<u64> {
        let of_big = report["kernels"].as_array().unwrap().iter().filter(|kernel| kernel["dispatches"] == 1);
        let mut ranks: Vec<u64> = of_big.map(|kernel| kernel["rank"].as_u64().unwrap()).collect();
        ranks.sort();
        ranks
    };
    let sandbox = sandbox();
    let as_rank =
        |rank| under(&format!("env PMI_RANK={rank} PMI_SIZE=2"), &sandbox, &format!("{RUN} --format json -- true"));
    assert_eq!(as_rank(0).succeeds().stdout, "");
    assert_eq!(ranks(as_rank(1).succeeds().json()), [0, 1]);
    as_rank(0).exits(2).tells("holds a finished run");

    let srun = sandbox.write("srun", "#!/bin/sh\nshift 2\nfor rank in 0 1; do SLURM_PROCID=$rank \"$@\"; done\n");
    fs::set_permissions(srun, Permissions::from_mode(0o755)).unwrap();
    let report = sandbox.run("run --mock mi300x SQ_WAVES --format json -- ./srun -n 2 true").succeeds().json();
    assert_eq!(ranks(report), [0, 1]);
    sandbox.run("run --mock mi300x SQ_WAVES -- ./srun -p test true").succeeds().tells("rocprofv3 goes outside srun");
    let wrapped = "run --mock mi300x SQ_WAVES --format json -- timeout 600 env A=1 ./srun -n 2 true";
    assert_eq!(ranks(sandbox.run(wrapped).succeeds().json()), [0, 1]);
    sandbox.run("run --mock mi300x SQ_WAVES -- sh -c './srun -n 2 true'").tells("another program starts srun");
}

#[test]
fn only_the_named_gpu_is_profiled_and_a_release_with_a_database_writes_one() {
    let sandbox = sandbox();
    let command = "run --mock mi300x:2 SQ_WAVES --device 1 --dry-run -- true";
    sandbox.run(command).succeeds().prints("SQ_WAVES:device=1").prints("--output-format csv");
    fs::create_dir_all(sandbox.path("rocm/share/rocprofiler-sdk-rocpd")).unwrap();
    sandbox.run(command).succeeds().prints("--output-format rocpd");
}

#[test]
fn a_manifest_of_version_1_opens_whole() {
    let sandbox = sandbox();
    let report = sandbox.run(&format!("{RUN} --format json -- true")).succeeds().json();
    let mut manifest: serde_json::Map<String, Value> = serde_json::from_str(&sandbox.read("out/rocpmc.json")).unwrap();
    manifest.retain(|key, _| !["file_stamps", "once", "ranks", "command_digest", "outputs"].contains(&key.as_str()));
    manifest["version"] = json!(1);
    sandbox.write("out/rocpmc.json", json!(manifest).to_string());
    assert_eq!(sandbox.json("report out"), report);
}

/// A command with a secret on each side of its program.
const WITH_SECRETS: &str = "env TOKEN=hush1 true --api-key hush2";

#[test]
fn a_manifest_of_version_2_opens_and_shows_its_arguments_only_if_asked() {
    let sandbox = sandbox();
    let options = "run --mock mi300x -d out l2_hit_rate --format json";
    let mut report = sandbox.run(&format!("{options} --with-arguments -- {WITH_SECRETS}")).succeeds().json();
    assert_eq!(report["command"], json!(WITH_SECRETS.split(' ').collect::<Vec<_>>()));
    sandbox.write("out/rocpmc.json", include_str!("../data/manifest-v2.json"));
    assert_eq!(sandbox.json("report out --with-arguments")["command"], report["command"]);
    let hidden = sandbox.json("report out");
    assert!(!hidden.to_string().contains("hush"), "{hidden}");
    assert_eq!((&hidden["command"], &hidden["kernels"]), (&json!(["env", "..."]), &report["kernels"].take()));
}

#[test]
fn arguments_are_in_no_file_and_no_report() {
    let sandbox = sandbox();
    sandbox.write("hush3", "");
    let ran = sandbox.run(&format!("{RUN} -- {WITH_SECRETS} hush3")).succeeds();
    let mut texts = vec![ran.stdout, ran.stderr, sandbox.read("out/rocpmc.json")];
    texts.extend(["json", "html", "csv"].map(|format| sandbox.run(&format!("report out --format {format}")).stdout));
    assert!(texts.iter().all(|text| !text.is_empty() && !text.contains("hush")), "{texts:?}");
    assert_eq!(sandbox.json("report out")["command"], json!(["env", "...", "true", "..."]));
}

#[test]
fn a_request_files_options_reach_the_passes_of_a_set_too() {
    let sandbox = sandbox();
    sandbox.write("job.yaml", "jobs:\n- {pmc: [SQ_WAVES], selected_regions: true, kernel_iteration_range: '[1-2]'}");
    sandbox.run(&format!("{RUN} -i job.yaml -- true")).succeeds();
    let calls = calls(&sandbox);
    assert!(calls.len() > 1);
    assert!(calls.iter().all(|call| call["selected_regions"] == true && call["kernel_iteration_range"] == "[1-2]"));

    sandbox.write("two.yaml", "jobs:\n- {pmc: [SQ_WAVES], kernel_include_regex: big}\n- {pmc: [SQ_WAVES]}");
    sandbox.run("run --mock mi300x -i two.yaml --set overview -- true").exits(2).tells("jobs have different options");
    sandbox.run("run --mock mi300x -i two.yaml -- true").succeeds();
}

#[test]
fn run_and_check_agree_on_kernel_patterns() {
    let sandbox = sandbox();
    for (pattern, is_good) in [("(?i)big", false), ("*big*", false), (r"\bbig", false), (r"big\<|{lambda", true)] {
        sandbox.write(
            "job.json",
            json!({ "jobs": [{ "pmc": ["SQ_WAVES"], "kernel_include_regex": pattern }] }).to_string(),
        );
        sandbox.run("check --mock mi300x -i job.json").exits(if is_good { 0 } else { 1 });
        for options in ["-i job.json".into(), format!("-k '{pattern}'"), format!("--once -k '{pattern}'")] {
            sandbox.run(&format!("run --mock mi300x --dry-run {options} -- true")).exits(if is_good { 0 } else { 2 });
        }
    }
}

#[test]
fn a_file_that_was_left_half_written_does_not_block_a_rerun() {
    let sandbox = sandbox();
    sandbox.write("out/.rocpmc-unfinished-a1b2c3", "");
    sandbox.run(&format!("{RUN} -- true")).succeeds();
}

#[test]
fn each_repeat_is_a_whole_run_and_a_failed_one_is_resumed() {
    let sandbox = sandbox();
    let command = format!("{RUN} --repeat 3 -- sh -c 'test $(wc -l < calls.jsonl) != 4'");
    sandbox.run(&command).exits(1).tells("out/run_2 has 1 of 2 passes; the same command with `-d out` resumes");
    sandbox.run(&format!("{RUN} --repeat 3 -- true")).exits(2).tells("another command");
    assert!(!sandbox.run(&command).succeeds().tells("Run 3 of 3").stderr.contains("--as-ranks"));
    sandbox.run("diff out out").succeeds().prints("over 3 and 3 runs");
    assert_eq!(calls(&sandbox).len(), 7);
    for number in 1..=3 {
        assert_eq!(value(&sandbox.json(&format!("report out/run_{number}")), 0, "l2_hit_rate", "Value"), 75.0);
    }
    sandbox.run(&command).exits(2).tells("holds a finished run");
    sandbox.run(&format!("{RUN} -- true")).exits(2).tells("out is not empty");
    for folder in ["rocpmc-results", "rocpmc-results-2"] {
        sandbox.run("run --mock mi300x SQ_WAVES --repeat 2 -- true").succeeds();
        assert!(sandbox.path(folder).join("run_2/rocpmc.json").exists());
    }
}

#[test]
fn a_run_in_turns_is_repeated_too() {
    let sandbox = crate::once::mi300x();
    sandbox.run(&format!("{} --repeat 2 -- {} k rounds=4", crate::once::ONCE, rocpmc_double::APP)).succeeds();
    for folder in ["out/run_1", "out/run_2"] {
        assert_eq!(sandbox.json(&format!("report {folder}"))["kernels"][0]["dispatches"], 4);
    }
}
