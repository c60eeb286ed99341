//! `rocpmc overhead`, with a benchmark that is slower whenever the daemon has a worker.

use crate::sampling_support::mi300x;
use crate::support::{ROCPMC, Sandbox};

const QUICKLY: &str = "overhead --pairs 2 --interval 100ms";

#[test]
fn runs_alternate_and_only_the_sampled_ones_have_a_worker() {
    let sandbox = Sandbox::sampling(&mi300x(2));
    let _daemon = sandbox.serve("");
    let script = format!(
        "case $({ROCPMC} status) in *'Workers: none'*) speed=100 ;; *) speed=80 ;; esac\n\
         echo $speed >>order; echo warming up at speed=1; echo speed=$speed"
    );
    sandbox.write("benchmark", script);
    let result = sandbox.run(&format!("{QUICKLY} --throughput speed=([0-9]+) --format json -- /bin/sh benchmark"));
    let result = result.succeeds().json();
    assert_eq!(sandbox.read("order"), "80\n100\n80\n80\n100\n");
    for name in ["slowdown_percent", "low_percent", "high_percent"] {
        assert!((result[name].as_f64().unwrap() - 25.0).abs() < 1e-9, "{result}");
    }
}

#[test]
fn it_needs_no_daemon_and_compares_nothing_that_failed() {
    let sandbox = Sandbox::new();
    let run = |rest: &str| sandbox.run(&format!("{QUICKLY} --mock mi300x {rest}"));
    run("-- /bin/echo noise").succeeds().prints("95% interval").prints("mock").tells("noise");
    run("-- /bin/false").exits(1).tells("nothing is compared");
    run("--throughput x=(.+) -- /bin/echo x=1,200").exits(2).tells("no number");
    run("--throughput x -- /bin/echo").exits(2).tells("parentheses");
}

#[test]
fn a_monitor_leaves_no_run_to_compare_with() {
    let sandbox = Sandbox::new();
    sandbox.write("rocpmc.toml", "[monitor]");
    let _daemon = sandbox.serve("--mock mi300x");
    sandbox.run(&format!("{QUICKLY} -- /bin/echo")).exits(3).tells("[monitor]");
}
