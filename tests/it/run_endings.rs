//! Programs that fail, are signalled or are killed under `rocpmc run`.

use std::io::{BufRead, BufReader};
use std::process::Stdio;

use rocpmc_double::{APP, Fault, Gpu, Install, Release};
use rustix::process::{Pid, Signal, kill_process};
use serde_json::json;

use crate::once::{EACH_SECOND, ONCE, assert_near, column, host, mi300x, profile};
use crate::report::value;
use crate::support::{Running, definitions, wait_until};

#[test]
fn a_killed_program_leaves_what_it_had_counted() {
    let sandbox = mi300x();
    let mut command = sandbox.command(&format!("{ONCE} -- {APP} k rounds=5000 pause"));
    let mut running = Running::start(command.stdout(Stdio::piped()).stderr(Stdio::null()));
    let pid = BufReader::new(running.0.stdout.take().unwrap()).lines().next().unwrap().unwrap();
    wait_until("the tally is written", || sandbox.run("report out --format csv").stdout.contains(",5000,"));
    kill_process(Pid::from_raw(pid.parse().unwrap()).unwrap(), Signal::KILL).unwrap();
    assert_eq!(running.wait().code(), Some(137));
    let report = sandbox.run("report out --format json").succeeds().tells("the last moments are missing").json();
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
