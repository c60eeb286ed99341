//! The whole process `rocpmc plan --block all` against a rival, by medians of interleaved runs.
//!
//!     ROCM_PATH=/opt/rocm RIVAL='python3 allocate.py {arch}' cargo bench --bench cold_start
//!
//! `{arch}` in the rival's command stands for the architecture. Without a rival, only rocpmc is timed.

use std::env;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

const ARCHITECTURES: [&str; 3] = ["gfx90a", "gfx942", "gfx950"];
const RUNS: usize = 21;

fn time(words: &[String]) -> Duration {
    let started = Instant::now();
    let output = Command::new(&words[0]).args(&words[1..]).stdout(Stdio::null()).output();
    let elapsed = started.elapsed();
    let output = output.unwrap_or_else(|error| panic!("cannot run {}: {error}", words[0]));
    assert!(output.status.success(), "{words:?} failed: {}", String::from_utf8_lossy(&output.stderr));
    elapsed
}

/// The commands take turns, so that a change in the machine's load reaches all. A first round fills the page cache.
fn medians(commands: &[Vec<String>]) -> Vec<Duration> {
    let rounds: Vec<Vec<Duration>> = (0..=RUNS).map(|_| commands.iter().map(|words| time(words)).collect()).collect();
    let median = |command| {
        let mut times: Vec<Duration> = rounds[1..].iter().map(|round| round[command]).collect();
        times.sort();
        times[RUNS / 2]
    };
    (0..commands.len()).map(median).collect()
}

fn main() {
    let rival = env::var("RIVAL").ok().filter(|command| !command.trim().is_empty());
    for arch in ARCHITECTURES {
        let ours = [env!("CARGO_BIN_EXE_rocpmc"), "plan", "--arch", arch, "--block", "all"].map(String::from).into();
        let theirs =
            rival.iter().map(|command| shlex::split(&command.replace("{arch}", arch)).expect("RIVAL is a command"));
        let times = medians(&std::iter::once(ours).chain(theirs).collect::<Vec<_>>());
        let comparison =
            |theirs: &Duration| format!(", rival {theirs:.1?}: {:.1} times faster", theirs.div_duration_f64(times[0]));
        println!("{arch}: rocpmc {:.1?}{}", times[0], times.get(1).map(comparison).unwrap_or_default());
    }
}
