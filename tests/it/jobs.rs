//! Accounting to batch jobs, and the state directory that keeps their reports.

use std::fs;
use std::io::{Read, Write};
use std::os::unix::fs::MetadataExt;
use std::process::{Command, Stdio};

use rustix::process::Signal;
use serde_json::{Value, json};

use crate::holds::{LASTING, started};
use crate::plans::column;
use crate::sampling_support::value;
use crate::support::{Ran, Running, Sandbox, wait_until};

pub const MOCK: &str = "--mock mi300x:2";
const CYCLES_PER_SECOND: f64 = 8.0 * 2.1e9;
const GPU_0: &str = "--gpu GPU-6d6f636b00000000 --owner 1234";

pub fn with_config(config: &str) -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write("rocpmc.toml", format!("[jobs]\nsets = ['overview']\ncounters = ['GRBM_COUNT']\n{config}"));
    sandbox
}

pub fn report(sandbox: &Sandbox, id: &str) -> Value {
    sandbox.json(&format!("job report {id}"))["job"].take()
}

pub fn seconds(sandbox: &Sandbox, id: &str, kind: &str) -> f64 {
    report(sandbox, id)["gpus"][0][kind].as_f64().unwrap()
}

pub fn state_files(sandbox: &Sandbox) -> Vec<String> {
    let paths = rocpmc_core::files::list(&sandbox.path("state")).unwrap();
    paths
        .iter()
        .map(|path| format!("state/{}", path.file_name().unwrap().display()))
        .filter(|name| name.contains(".json"))
        .collect()
}

fn stored(sandbox: &Sandbox, name: &str) -> String {
    let mut text = String::new();
    flate2::read::GzDecoder::new(fs::File::open(sandbox.path(name)).unwrap()).read_to_string(&mut text).unwrap();
    text
}

fn store(sandbox: &Sandbox, name: &str, text: &str) {
    let mut compressed = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    compressed.write_all(text.as_bytes()).unwrap();
    sandbox.write(name, compressed.finish().unwrap());
}

#[test]
fn a_job_gets_the_totals_and_means_of_its_own_gpu() {
    let sandbox = with_config("");
    let _daemon = sandbox.serve(MOCK);
    sandbox.run("job start 81234 --gpu /dev/dri/renderD129 --owner 1234 --sample").succeeds();
    wait_until("it is sampled", || seconds(&sandbox, "81234", "sampled_seconds") > 0.0);
    let job = sandbox.json("job stop 81234")["job"].take();
    let gpu = &job["gpus"][0];
    assert_eq!(
        (&job["running"], &gpu["uuid"], &gpu["mock"], job["gpus"].as_array().unwrap().len()),
        (&json!(false), &json!("GPU-6d6f636b00000001"), &json!(true), 1)
    );
    let (cycles, busy) = (value(gpu, "GRBM_COUNT"), value(gpu, "gpu_busy"));
    assert!(
        (cycles["total"].as_f64().unwrap() / cycles["seconds"].as_f64().unwrap() / CYCLES_PER_SECOND - 1.0).abs()
            < 1e-3,
        "{gpu}"
    );
    assert!(
        (20.0..=100.0).contains(&busy["mean"].as_f64().unwrap()) && value(gpu, "hbm_read_bytes")["total"].is_number()
    );
    assert!(value(gpu, "hbm_read_bytes")["error"].as_f64() > Some(0.0), "{gpu}");
    assert_eq!((report(&sandbox, "81234"), &sandbox.json("job stop 81234")["job"]), (job.clone(), &job));
    sandbox.run("job report 81234").prints("(mock)").prints("gpu_busy");
}

#[test]
fn an_owner_may_be_named() {
    let sandbox = with_config("");
    let _daemon = sandbox.serve(MOCK);
    sandbox.run("job start 7 --gpu GPU-6d6f636b00000000 --owner no-such-user").exits(2).tells("a name that this host");
    sandbox.run("job start 7 --gpu GPU-6d6f636b00000000 --owner nobody").succeeds();
    assert_eq!(report(&sandbox, "7")["owner"], 65534);
    sandbox.run("job export 7").exits(2).tells("--into");
    sandbox.run("job export 7 --into absent").exits(3).tells("there is no folder absent");
}

#[test]
fn sampling_is_opt_in_and_a_job_can_opt_out() {
    let modes = |config, options| {
        let sandbox = with_config(config);
        let _daemon = sandbox.serve(MOCK);
        let mode = sandbox.json(&format!("job start 1 {GPU_0} {options}"))["job"]["mode"].take();
        let mut watcher = sandbox.watch("GRBM_COUNT --device 0");
        watcher.rates.clear();
        let is_held = watcher.until("anything comes", |_| true)["gap"] != "";
        (mode, sandbox.json("status")["gpus"][0]["subscribers"].take(), is_held)
    };
    assert_eq!(modes("", ""), (json!("JOB_MODE_RECORDED"), json!(1), false));
    assert_eq!(modes("sample = true", ""), (json!("JOB_MODE_SAMPLED"), json!(2), false));
    assert_eq!(modes("sample = true", "--hold"), (json!("JOB_MODE_HELD"), json!(1), true));
}

#[test]
fn a_gpu_that_cannot_be_sampled_is_still_the_jobs_and_says_why() {
    let sandbox = with_config("sample = true");
    let _daemon = sandbox.serve("--mock mi300x,gfx803");
    for (id, gpus) in [("alone", "renderD129"), ("among", "renderD128,renderD129")] {
        let started = sandbox.run(&format!("job start {id} --owner 1 --gpu {gpus}")).succeeds();
        assert!(!started.tells("GPU 1 is noted as the job's, and not sampled").stderr.contains("GPU 0"));
        assert_eq!(sandbox.json("status")["jobs"][0]["id"], id);
        for command in ["report", "stop"] {
            let job = sandbox.json(&format!("job {command} {id}"))["job"].take();
            let gaps = job["gpus"].as_array().unwrap().last().unwrap()["gaps"].as_array().unwrap();
            assert!(gaps.len() == 1 && gaps[0]["reason"].as_str().unwrap().contains("gfx803"), "{job}");
            assert_eq!((&gaps[0]["start_time"], &gaps[0]["end_time"]), (&job["start_time"], &job["end_time"]));
        }
        sandbox.run(&format!("job report {id}")).prints("none of this can be sampled");
    }
}

#[test]
fn gpus_are_never_named_by_a_bare_index() {
    let sandbox = Sandbox::new();
    let _daemon = sandbox.serve(MOCK);
    sandbox.run("job start 1 --gpu 0 --owner 1").exits(2).tells("programs number GPUs differently");
    sandbox.run("job start 1 --gpu GPU-nope --owner 1").exits(2).tells("no GPU is called `GPU-nope`");
    sandbox.run(&format!("job start ../x {GPU_0}")).exits(2).tells("letters, digits");
    sandbox.run("job report 1").exits(2).tells("job 1 is not known");
    assert_eq!(sandbox.json("job start 1 --gpu 0000:25:00.0 --owner 1")["job"]["gpus"][0]["agent"], 1);
}

#[test]
fn time_in_which_a_gpu_was_shared_is_marked_however_short() {
    let sandbox = with_config("sample = true");
    let _daemon = sandbox.serve(MOCK);
    sandbox.run(&format!("job start 1 {GPU_0}")).succeeds();
    wait_until("it is sampled", || seconds(&sandbox, "1", "sampled_seconds") > 0.0);
    assert_eq!(seconds(&sandbox, "1", "shared_seconds"), 0.0);
    sandbox.run(&format!("job start 2 {GPU_0}")).succeeds();
    sandbox.run("job stop 2").succeeds();
    wait_until("the shared time shows", || seconds(&sandbox, "1", "shared_seconds") > 0.0);
    sandbox.run("job stop 1").prints("Another job shared this GPU");
}

#[test]
fn a_job_whose_end_was_missed_is_closed() {
    let sandbox = with_config("");
    let daemon = sandbox.serve(MOCK);
    let step = Running::start(Command::new("cat").stdin(Stdio::piped()));
    for (id, options) in
        [("process", format!("--pid {}", step.0.id())), ("limit", "--time-limit 1s".into()), ("boot", String::new())]
    {
        sandbox.run(&format!("job start {id} {GPU_0} {options}")).succeeds();
    }
    drop((step, daemon));
    let file = state_files(&sandbox).into_iter().find(|name| name.ends_with("-boot.json.gz")).unwrap();
    store(&sandbox, &file, &stored(&sandbox, &file).replace("\"boot_id\":\"", "\"boot_id\":\"earlier-"));
    let _daemon = sandbox.serve(MOCK);
    for (id, how) in [
        ("process", "its process has ended"),
        ("limit", "it is past its time limit"),
        ("boot", "the host has rebooted"),
    ] {
        wait_until(how, || report(&sandbox, id)["end_missed"] == how);
    }
}

#[test]
fn a_report_survives_a_kill_and_shows_the_gap() {
    let sandbox = with_config("sample = true");
    let daemon = sandbox.serve(MOCK);
    sandbox.run(&format!("job start 1 {GPU_0}")).succeeds();
    wait_until("a sample is saved", || stored(&sandbox, &state_files(&sandbox)[0]).contains("GRBM_COUNT"));
    daemon.signal(Signal::KILL);
    drop(daemon);
    std::thread::sleep(std::time::Duration::from_millis(300));
    let _daemon = sandbox.serve(MOCK);
    let before = seconds(&sandbox, "1", "sampled_seconds");
    assert!(before > 0.0);
    wait_until("sampling resumes", || seconds(&sandbox, "1", "sampled_seconds") > before);
    assert!(seconds(&sandbox, "1", "gap_seconds") >= 0.3);
    sandbox.run("job report 1").prints("the daemon was not running");
}

#[test]
fn a_job_that_was_started_again_just_before_a_kill_runs_once() {
    let sandbox = Sandbox::new();
    let daemon = sandbox.serve(MOCK);
    sandbox.run("job start 1 --gpu 0000:05:00.0 --owner 10").succeeds();
    let first = state_files(&sandbox).remove(0);
    let while_running = stored(&sandbox, &first);
    sandbox.run("job start 1 --gpu 0000:05:00.0 --owner 11").succeeds();
    drop(daemon);
    store(&sandbox, &first, &while_running);
    let _daemon = sandbox.serve(MOCK);
    let running = sandbox.json("status")["jobs"].take();
    assert_eq!((running.as_array().unwrap().len(), &running[0]["owner"]), (1, &json!(11)));
    wait_until("the first run is closed", || stored(&sandbox, &first).contains("it was started again"));
}

#[test]
fn only_the_newest_reports_are_kept_and_a_requeued_job_reports_its_last_run() {
    let sandbox = with_config("keep = 2");
    let _daemon = sandbox.serve(MOCK);
    for (id, owner) in [(1, 10), (2, 20), (3, 30), (3, 31)] {
        sandbox.run(&format!("job start {id} --gpu 0000:05:00.0 --owner {owner}")).succeeds();
        sandbox.run(&format!("job stop {id}")).succeeds();
    }
    assert_eq!((state_files(&sandbox).len(), &report(&sandbox, "3")["owner"]), (2, &json!(31)));
    sandbox.run("job report 2").exits(2);
}

#[test]
fn neither_empty_records_nor_one_users_many_jobs_push_out_anothers_report() {
    let sandbox = with_config("keep = 3");
    let _daemon = sandbox.serve(MOCK);
    let run = |id: &str, owner: u32, is_sampled: bool| {
        let option = if is_sampled { "--sample" } else { "" };
        sandbox.run(&format!("job start {id} --gpu renderD128 --owner {owner} {option}")).succeeds();
        wait_until("it is sampled", || !is_sampled || seconds(&sandbox, id, "sampled_seconds") > 0.0);
        sandbox.run(&format!("job stop {id}")).succeeds();
    };
    run("rare", 1, true);
    run("rare-empty", 1, false);
    (0..3).for_each(|task| run(&format!("sampled{task}"), 2, true));
    (0..5).for_each(|task| run(&format!("empty{task}"), 2, false));
    let listed = sandbox.json("job list");
    let kept = column(&listed["jobs"], "id");
    assert_eq!(kept, ["empty4", "empty3", "sampled2", "sampled1", "rare-empty", "rare"]);
    assert_eq!(state_files(&sandbox).len(), kept.len());
}

/// Version 2 took 1,722,482 bytes for this job.
#[test]
fn a_jobs_file_is_small_even_while_it_runs_and_shares_its_gpus() {
    let sandbox = Sandbox::new();
    sandbox.write("rocpmc.toml", "[jobs]\nsets = ['diagnose']");
    let _daemon = sandbox.serve("--mock mi300x:8");
    let gpus = Vec::from_iter((128..136).map(|minor| format!("renderD{minor}"))).join(",");
    let start = |id: &str| sandbox.run(&format!("job start {id} --owner 1 --gpu {gpus}")).succeeds();
    let size = || fs::metadata(sandbox.path(&state_files(&sandbox)[0])).unwrap().len();
    start("1 --sample");
    wait_until("it is sampled", || seconds(&sandbox, "1", "sampled_seconds") > 1.5);
    start("2");
    wait_until("the shared time shows", || seconds(&sandbox, "1", "shared_seconds") > 0.0);
    // A repeated start saves the job.
    start("1 --sample");
    let running = size();
    sandbox.run("job stop 1").succeeds();
    assert!(running < 172_248 && size() < running, "{running} bytes, and then {}", size());
}

#[test]
fn reports_go_in_the_order_of_their_ends_on_disk_and_in_memory() {
    for has_disk in [true, false] {
        let sandbox = with_config("keep = 2");
        if !has_disk {
            sandbox.write("state", "a file");
        }
        let mut daemon = sandbox.serve(MOCK);
        let run_briefly = |id: &str| {
            sandbox.run(&format!("job start {id} {GPU_0}")).succeeds();
            sandbox.run(&format!("job stop {id}")).succeeds();
        };
        let kept = || -> Vec<Value> {
            sandbox.json("job list")["jobs"].as_array().unwrap().iter().map(|job| job["id"].clone()).collect()
        };
        sandbox.run(&format!("job start long {GPU_0}")).succeeds();
        run_briefly("a");
        run_briefly("b");
        assert_eq!(sandbox.json("job stop long")["job"]["running"], false);
        assert_eq!(kept(), ["b", "long"]);
        if has_disk {
            drop(daemon);
            daemon = sandbox.serve(MOCK);
        }
        run_briefly("c");
        assert_eq!(kept(), ["c", "long"]);
        run_briefly("d");
        assert_eq!(kept(), ["d", "c"]);
        drop(daemon);
    }
}

#[test]
fn a_repeated_start_renews_the_time_limit_or_keeps_the_earlier_run() {
    let sandbox = with_config("");
    let _daemon = sandbox.serve(MOCK);
    let start = |id: &str, options: &str| sandbox.run(&format!("job start {id} {GPU_0} {options}")).succeeds();
    start("1", "--time-limit 2s");
    assert_eq!(start("1", "--time-limit 1h").stderr, "");
    start("timer", "--time-limit 2s");
    wait_until("the first limit has passed", || report(&sandbox, "timer")["running"] == false);
    assert_eq!(report(&sandbox, "1")["running"], true);

    start("1", "--hold").tells("was running with other options");
    let earlier = report(&sandbox, "1 --earlier 1");
    assert!(earlier["mode"] == "JOB_MODE_RECORDED" && earlier["end_missed"] == "it was started again", "{earlier}");
    assert_eq!(report(&sandbox, "1")["mode"], "JOB_MODE_HELD");
    sandbox.run("job report 1 --earlier 2").exits(2).tells("it has 1 before its latest");
    assert!(sandbox.read("daemon.log").contains("job started job=1 uid=1234 gpus=0000:05:00.0"));
}

#[test]
fn stopping_a_job_leaves_the_files_of_others_alone() {
    let sandbox = with_config("");
    let _daemon = sandbox.serve(MOCK);
    sandbox.run(&format!("job start other {GPU_0}")).succeeds();
    let file = sandbox.path(&state_files(&sandbox)[0]);
    let rewrites = (0..10).filter(|id| {
        sandbox.run(&format!("job start {id} {GPU_0}")).succeeds();
        // While it is open, its inode cannot be reused.
        let before = fs::File::open(&file).unwrap();
        sandbox.run(&format!("job stop {id}")).succeeds();
        before.metadata().unwrap().ino() != fs::metadata(&file).unwrap().ino()
    });
    // The save that comes every five seconds may fall into a few.
    assert!(rewrites.count() < 5);
}

#[test]
fn a_step_of_the_wall_clock_makes_no_gap_closes_nothing_and_reorders_no_runs() {
    let sandbox = with_config("sample = true\n[holds]\nmax_age = '10m'");
    let source = sandbox.write("wall_clock.c", include_str!("../stand_in/wall_clock.c"));
    let library = sandbox.path("wall_clock.so");
    Ran::of(Command::new("cc").args(["-shared", "-fPIC", "-o"]).arg(&library).arg(source)).succeeds();
    let step_to = |offset: &str| fs::rename(sandbox.write("next", offset), sandbox.path("clock-offset")).unwrap();
    let daemon = sandbox.serve_with(MOCK, &[("LD_PRELOAD", &library)]);
    sandbox.run(&format!("job start 1 {GPU_0} --time-limit 10m")).succeeds();
    let _held = started(&sandbox, sandbox.command(&format!("hold --device 1 -- {LASTING}")));
    for offset in ["3600", "-3600"] {
        let before = seconds(&sandbox, "1", "sampled_seconds");
        step_to(offset);
        wait_until("it is sampled further", || seconds(&sandbox, "1", "sampled_seconds") > before);
        assert!(report(&sandbox, "1")["running"] == true && seconds(&sandbox, "1", "gap_seconds") < 60.0);
        assert_eq!(sandbox.json("status")["holds"][0]["devices"], json!([1]));
    }
    let first = sandbox.json("job stop 1")["job"].take();
    assert!(first["end_time"].as_str() > first["start_time"].as_str(), "{first}");
    let second = sandbox.json("job start 1 --gpu 0000:05:00.0 --owner 2")["job"].take();
    assert!(second["start_time"].as_str() < first["start_time"].as_str(), "the clock was not stepped");
    sandbox.run("job stop 1").succeeds();
    drop(daemon);
    let _daemon = sandbox.serve(MOCK);
    assert_eq!(report(&sandbox, "1")["owner"], 2);
}

/// The GPU's work changes from second to second, so that no mean of ratios would agree.
#[test]
fn a_ratio_is_that_of_the_jobs_totals_even_across_a_restart_and_a_rate_has_its_peak() {
    let sandbox = Sandbox::new();
    sandbox.write(
        "own.toml",
        "version = 1\n[metric.cycles_per_hit]\nformula = 'GRBM_COUNT / TCC_HIT_sum'\n\
         [metric.hit_rate]\nformula = 'TCC_HIT_sum / $seconds'\nunit = '1/s'",
    );
    let jobs = "[jobs]\nmetrics = ['cycles_per_hit', 'hit_rate']\ncounters = ['GRBM_COUNT', 'TCC_HIT_sum']";
    sandbox.write("rocpmc.toml", format!("metric_files = ['own.toml']\n{jobs}"));
    let mut daemon = sandbox.serve(MOCK);
    sandbox.run(&format!("job start 1 {GPU_0} --sample")).succeeds();
    wait_until("it is sampled", || seconds(&sandbox, "1", "sampled_seconds") > 1.5);
    daemon.signal(Signal::TERM);
    daemon.wait();
    let _daemon = sandbox.serve(MOCK);
    wait_until("it is sampled further", || seconds(&sandbox, "1", "sampled_seconds") > 3.5);
    let gpu = sandbox.json("job stop 1")["job"]["gpus"][0].take();
    let number = |name, field| value(&gpu, name)[field].as_f64().unwrap();
    let (cycles, hits) = (number("GRBM_COUNT", "total"), number("TCC_HIT_sum", "total"));
    assert!((number("cycles_per_hit", "mean") / (cycles / hits) - 1.0).abs() < 1e-9, "{gpu}");
    assert!((number("hit_rate", "mean") * number("hit_rate", "seconds") / hits - 1.0).abs() < 1e-6, "{gpu}");
    assert!(number("hit_rate", "peak") > number("hit_rate", "mean"), "{gpu}");
    assert!(value(&gpu, "cycles_per_hit").get("peak").is_none() && gpu["values"].as_array().unwrap().len() == 4);
}

#[test]
fn a_damaged_or_newer_file_is_reported_and_left_as_it_is() {
    let sandbox = with_config("keep = 1");
    let unreadable = [
        ("state/job-1-7.json", "{\"version\": 1, \"id"),
        ("state/job-2-8.json", "{\"version\": 99}"),
        ("state/hold-1-1.json", ""),
    ];
    unreadable.iter().for_each(|(name, content)| drop(sandbox.write(name, content)));
    let _daemon = sandbox.serve(MOCK);
    for id in [7, 8] {
        sandbox.run(&format!("job start {id} {GPU_0}")).succeeds();
        sandbox.run(&format!("job stop {id}")).succeeds();
    }
    sandbox
        .run("status")
        .prints("job-1-7.json: not a job's report, or a damaged one")
        .prints("its format is version 99")
        .prints("hold-1-1.json");
    assert!(unreadable.iter().all(|(name, content)| sandbox.read(name) == *content));
}

#[test]
fn a_state_directory_that_cannot_be_made_stops_nothing() {
    let sandbox = Sandbox::new();
    sandbox.write("state", "a file");
    let _daemon = sandbox.serve(MOCK);
    sandbox.run("plan SQ_WAVES").succeeds();
    sandbox.run("status").prints("cannot use the state directory");
    sandbox.run(&format!("job start 1 {GPU_0}")).succeeds().tells("kept in memory").tells("make it writable");
    sandbox.run("hold -- true").succeeds().tells("would not outlast a restart");
    assert_eq!((sandbox.read("state"), &sandbox.json("status")["jobs"][0]["id"]), ("a file".into(), &json!("1")));
}

struct Mount<'a>(&'a Sandbox);

impl Mount<'_> {
    fn set(&self, options: &str) {
        Ran::of(Command::new("mount").args(["-t", "tmpfs", "-o", options, "tmpfs"]).arg(self.0.path("state")))
            .succeeds();
    }
}

impl Drop for Mount<'_> {
    fn drop(&mut self) {
        Command::new("umount").arg("--lazy").arg(self.0.path("state")).status().ok();
    }
}

#[test]
#[ignore = "needs root, to mount a file system"]
fn a_full_or_read_only_state_directory_loses_no_report() {
    let sandbox = with_config("sample = true");
    fs::create_dir(sandbox.path("state")).unwrap();
    let mount = Mount(&sandbox);
    mount.set("size=1m");
    let _daemon = sandbox.serve(MOCK);
    let fill = || assert!(fs::write(sandbox.path("state/filler"), vec![0; 1 << 20]).is_err());
    let (empty, read_only) = (|| fs::remove_file(sandbox.path("state/filler")).unwrap(), || mount.set("remount,ro"));
    let outlast = |id: &str, spoil: &dyn Fn(), repair: &dyn Fn(), cause: &str| {
        sandbox.run(&format!("job start {id} {GPU_0}")).succeeds();
        spoil();
        let file = state_files(&sandbox).pop().unwrap();
        sandbox.run(&format!("job start after{id} {GPU_0}")).succeeds().tells("kept in memory").tells(cause);
        sandbox.run(&format!("job stop {id}")).succeeds().tells("kept in memory").tells(cause);
        sandbox.run("status").prints(cause);
        assert!(stored(&sandbox, &file).contains("\"running\"") && report(&sandbox, id)["running"] == false);
        repair();
        wait_until("the report is saved", || stored(&sandbox, &file).contains("\"stopped\""));
        wait_until("the problem clears", || sandbox.json("status")["problems"] == json!([]));
        assert!(state_files(&sandbox).pop().unwrap().ends_with(&format!("-after{id}.json.gz")));
    };
    outlast("1", &fill, &empty, "No space left");
    outlast("2", &read_only, &|| mount.set("remount,rw"), "Read-only");
}
