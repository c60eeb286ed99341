//! Files that script what mock GPUs do.

use crate::sampling_support::value;
use crate::support::Sandbox;

fn load(phases: &[&str]) -> String {
    phases
        .iter()
        .fold("version = 1\n".into(), |file, phase| format!("{file}[[phase]]\n{}\n", phase.replace("; ", "\n")))
}

#[test]
fn the_gpus_do_what_the_file_says_however_it_was_saved() {
    let sandbox = Sandbox::new();
    let file = load(&["length = '1ms'; busy = 1; hits = 0.25", "length = '3ms'; busy = 0"]);
    sandbox.write("load.toml", format!("\u{feff}{}", file.replace('\n', "\r\n")));
    let sample = sandbox.json("watch --mock mi300x --mock-load load.toml -n 1 --interval 400ms gpu_busy l2_hit_rate");
    for name in ["gpu_busy", "l2_hit_rate"] {
        assert!((value(&sample, name)["value"].as_f64().unwrap() - 25.0).abs() < 1.0, "{sample}");
    }
}

#[test]
fn a_phase_has_its_own_clock() {
    let sandbox = Sandbox::new();
    sandbox.write("load.toml", load(&["length = '1s'; busy = 1; clock = 0.5"]));
    sandbox
        .run("watch --mock mi300x --mock-load load.toml -n 1 --interval 200ms")
        .prints("gpu_clock")
        .prints("1.05 GHz");
}

#[test]
fn a_daemon_shows_each_scheduled_fault_and_recovers() {
    for (fault, status, reason) in
        [("crash", "FAILED", "crashed"), ("held", "HELD", "mock load"), ("saturated", "SATURATED", "SQ_WAVES")]
    {
        let sandbox = Sandbox::new();
        let faulty = format!("length = '500ms'; busy = 0.5; fault = '{fault}'; devices = [1]");
        sandbox.write("load.toml", load(&[&faulty, "length = '1h'; busy = 0.5"]));
        sandbox.write("rocpmc.toml", "mock = 'mi300x:2'\nmock_load = 'load.toml'");
        let _daemon = sandbox.serve("");
        let mut watcher = sandbox.watch("SQ_WAVES");
        watcher.rates.clear();
        watcher.until_status(1, "SQ_WAVES", status, reason);
        watcher.until("it is over", |sample| sample["agent"] == 1 && value(sample, "SQ_WAVES")["value"].is_number());
    }
}

#[test]
fn a_faulty_file_is_refused_with_the_cause() {
    let sandbox = Sandbox::new();
    for (file, cause) in [
        (load(&["length = '20ms'; busy = 50"]), "50 is not from 0 to 1"),
        (load(&["length = '20ms'; busy = nan"]), "not from 0 to 1"),
        (load(&["length = 20; busy = 1"]), "such as \"20ms\""),
        (load(&["length = '0s'; busy = 1"]), "from a microsecond"),
        (load(&["length = '1s'"]), "busy"),
        (load(&["length = '1s'; busy = 1; hit = 1"]), "`hits`"),
        (load(&["length = '1s'; busy = 1; fault = 'fire'"]), "`crash`"),
        (load(&["length = '1s'; busy = 1; fault = 'held'; devices = [1]"]), "there is no GPU 1"),
        (load(&[]), "[[phase]]"),
        ("version = 2\nloop = true".into(), "version 2"),
        (String::new(), "version = 1"),
    ] {
        sandbox.write("load.toml", file);
        sandbox.run("watch --mock mi300x --mock-load load.toml").exits(2).tells("load.toml").tells(cause);
    }
    sandbox.run("serve --mock mi300x --mock-load load.toml --check-config").exits(2).tells("version = 1");
    sandbox.run("watch --mock-load load.toml").exits(2).tells("goes with --mock");
    sandbox.run("serve --mock-load load.toml --check-config").exits(2).tells("needs mock");
}
