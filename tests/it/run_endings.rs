//! Programs that fail, are signalled or are killed under `rocpmc run`.

use std::fs::{self, File};
use std::io::{BufRead, BufReader};
use std::os::unix::process::CommandExt;
use std::process::Stdio;

use rocpmc_double::{APP, Fault, Gpu, Install, Release};
use rustix::process::{Pid, Signal, kill_process, kill_process_group};
use serde_json::json;

use crate::once::{EACH_SECOND, ONCE, assert_near, column, host, mi300x, profile};
use crate::report::value;
use crate::run::{self, RUN};
use crate::support::{Running, Sandbox, definitions, wait_until};

#[test]
fn a_killed_program_leaves_what_it_had_counted() {
    let sandbox = mi300x();
    let mut command = sandbox.command(&format!("{ONCE} -- {APP} k rounds=5000 pause"));
    let mut running = Running::start(command.stdout(Stdio::piped()).stderr(Stdio::null()));
    let pid = BufReader::new(running.0.stdout.take().unwrap()).lines().next().unwrap().unwrap();
    wait_until("the tally is written", || sandbox.run("report out --format csv").stdout.contains(",5000,"));
    sandbox.run("report out").succeeds().tells("the program is still running");
    kill_process(Pid::from_raw(pid.parse().unwrap()).unwrap(), Signal::KILL).unwrap();
    assert_eq!(running.wait().code(), Some(137));
    let report = sandbox.run("report out --format json").succeeds().tells("a signal ended the program").json();
    assert_near(value(&report, 0, "TCC_READ", "Total"), 5000.0 * EACH_SECOND);
    profile(&sandbox, "k rounds=1").exits(2).tells("a run that has not finished");
}

#[test]
fn a_run_that_counted_nothing_leaves_its_folder_to_the_next() {
    let sandbox = host(|install| install.gpu(Gpu::mi300x()).fault("records_of_dispatch", Fault::NoRecords));
    profile(&sandbox, "k rounds=4 exit=7").exits(7).tells("nothing was counted");
    profile(&sandbox, "k rounds=4").exits(3).tells("nothing was recorded");
    sandbox.install(&Install::new(definitions(&["gfx942"])).release(Release::Rocm714).gpu(Gpu::mi300x()));
    let report = profile(&sandbox, "k rounds=6").succeeds().json();
    assert_eq!((column(&report, "dispatches"), &report["warnings"]), (json!([6]), &json!([])));
    profile(&sandbox, "k rounds=6").exits(2).tells("holds a finished run");
}
/// This script notes each signal, and ends well a moment after the first.
const SERVER: &str = "trap 'echo >> signals; left=6' INT TERM; left=-1; echo $$ > started
while [ $left != 0 ]; do sleep 0.05; left=$((left - 1)); done";

/// Starts rocpmc in a process group of its own, and waits for the program to write the file `started`.
fn start(sandbox: &Sandbox, arguments: &str) -> Running {
    fs::remove_file(sandbox.path("started")).ok();
    let [report, log] = ["report", "log"].map(|name| File::create(sandbox.path(name)).unwrap());
    let running = Running::start(sandbox.command(arguments).process_group(0).stdout(report).stderr(log));
    wait_until("the program starts", || {
        fs::read_to_string(sandbox.path("started")).is_ok_and(|pid| pid.ends_with('\n'))
    });
    running
}

fn has_ended(pid: &str) -> bool {
    fs::read(format!("/proc/{}/cmdline", pid.trim())).unwrap_or_default().is_empty()
}

#[test]
fn a_signal_reaches_the_program_once_whether_it_was_sent_to_rocpmc_or_to_its_group() {
    for send in [kill_process, kill_process_group] {
        for signal in [Signal::INT, Signal::TERM] {
            let sandbox = mi300x();
            sandbox.write("server.sh", format!("{APP} k rounds=4\n{SERVER}"));
            let mut running = start(&sandbox, &format!("{ONCE} -- sh server.sh"));
            send(Pid::from_child(&running.0), signal).unwrap();
            assert_eq!((running.wait().code(), sandbox.read("signals")), (Some(0), "\n".into()));
            assert!(sandbox.read("report").contains("L2 hit rate"), "{}", sandbox.read("log"));
        }
    }
}

#[test]
fn a_server_gives_a_report_for_each_pass_that_a_signal_ends() {
    let sandbox = run::sandbox();
    sandbox.write("server.sh", SERVER);
    let command = format!("{RUN} -- sh server.sh");
    for number in [1, 2] {
        let mut running = start(&sandbox, &command);
        sandbox.run(&command).exits(2).tells("another run is using out");
        running.signal(Signal::TERM);
        assert_eq!(running.wait().code(), Some(0));
        let log = sandbox.read("log");
        assert!(log.contains(&format!("a signal ended the program in pass {number}")), "{log}");
        assert_eq!(log.contains("`-d out` resumes"), number == 1);
        assert!(sandbox.read("report").contains("small"));
    }
    sandbox.run(&command).exits(2).tells("holds a finished run");
}

#[test]
fn a_pass_that_a_signal_cut_short_is_made_again_if_the_program_can_end_by_itself() {
    let sandbox = run::sandbox();
    sandbox.write("job.sh", "test -e ran || { touch ran; kill $$; }");
    let command = format!("{RUN} -- sh job.sh");
    sandbox.run(&command).exits(143).tells("a signal ended the program in pass 1");
    assert!(!sandbox.run(&command).succeeds().stderr.contains("a signal"));
    let calls = run::calls(&sandbox);
    assert_eq!((calls.len(), &calls[0]["pmc"]), (3, &calls[2]["pmc"]));
}

#[test]
fn an_interrupted_pass_that_recorded_nothing_is_a_failure_even_if_the_program_ends_well() {
    let sandbox = run::sandbox();
    sandbox.write("server.sh", SERVER);
    let mut running = start(&sandbox, &format!("{RUN} -k nothing -- sh server.sh"));
    running.signal(Signal::TERM);
    assert_eq!(running.wait().code(), Some(143));
    sandbox.run(&format!("{RUN} -- true")).succeeds();
}

#[test]
fn a_replay_ends_although_rocprofv3_waits_for_the_children_of_a_signalled_program() {
    let sandbox = run::sandbox();
    // As in rocprofv3, the handler runs once, waits for the children, and raises the signal again.
    let handler = "trap 'trap - TERM; wait; kill $$' TERM";
    sandbox.write("job.sh", format!("{handler}; sleep 300 & (trap '' TERM; echo $$ > started; exec sleep 300) & wait"));
    let mut running = start(&sandbox, &format!("{RUN} -- sh job.sh"));
    running.signal(Signal::TERM);
    assert_eq!(running.wait().code(), Some(143));
    assert_eq!(run::calls(&sandbox)[0]["has_signal_handlers"], false);
}

#[test]
fn a_program_does_not_outlive_a_killed_rocpmc_and_its_folder_is_not_used_again() {
    for (steps, obstacle) in [("", "a run that was killed"), ("k rounds=4", "a run that has not finished")] {
        let sandbox = mi300x();
        let mut running =
            start(&sandbox, &format!("{ONCE} -- sh -c '{APP} {steps}; echo $$ > started; exec sleep 300'"));
        running.signal(Signal::KILL);
        running.wait();
        wait_until("the program ends too", || has_ended(&sandbox.read("started")));
        profile(&sandbox, "k rounds=4").exits(2).tells(obstacle);
        if !steps.is_empty() {
            sandbox.run("report out").succeeds().tells("rocpmc was killed");
        }
    }
}

#[test]
fn a_run_that_failed_or_filled_its_disk_says_so_later() {
    let sandbox = mi300x();
    profile(&sandbox, "k rounds=4 exit=7").exits(7);
    sandbox.run("report out").succeeds().tells("the program failed with status 7");
    fs::rename(sandbox.path("out/unfinished/ended-with-status-7"), sandbox.path("out/unfinished/disk-full")).unwrap();
    sandbox.run("report out").succeeds().tells("the disk was full");
}
