//! `rocpmc run --once`: how far its estimates are from the truth, and the room that its library takes.
//!
//!     TIMELINES=FOLDER cargo bench --bench once
//!
//! Each `.csv.gz` in the folder with the columns `start,ns,kernel,grid,workgroup,op` is one program's kernels. Without
//! `TIMELINES`, the room is measured instead.

#[allow(dead_code, reason = "shared with the tests")]
#[path = "../tests/it/support.rs"]
mod support;
#[path = "once/timelines.rs"]
mod timelines;

use std::error::Error;
use std::path::Path;

use rocpmc_core::catalog::builtin;
use rocpmc_double::{APP, Gpu, Install, Release};
use support::{Sandbox, definitions};
use timelines::{Scores, Timeline};

const TRIALS: u64 = 5;
/// A long run repeats its timeline until it has about this many dispatches.
const LONG_RUN: usize = 40_000;
const KERNELS: usize = 50;
const DISPATCHES: usize = 10_000_000;
const PASSES: usize = 13;

fn main() -> Result<(), Box<dyn Error>> {
    if let Some(folder) = std::env::var_os("TIMELINES") {
        return accuracy(Path::new(&folder));
    }
    let sandbox = Sandbox::new();
    sandbox.install(&Install::new(definitions(&["gfx942"])).gpu(Gpu::mi300x()).release(Release::Rocm714));
    space(&sandbox);
    Ok(())
}

fn accuracy(folder: &Path) -> Result<(), Box<dyn Error>> {
    println!("In percent, weighted by kernel time: the error, the interval, what it covers, and what has no value.");
    println!(
        "{:16}{:>11}{:>7}{:>24}{:>30}{:>16}",
        "Program", "Dispatches", "Passes", "Seconds", "Counters", "Multiplexed"
    );
    let mut paths = rocpmc_core::files::list(folder)?;
    paths.retain(|path| path.extension().is_some_and(|suffix| suffix == "gz"));
    for path in paths {
        let Some(timeline) = Timeline::read(&path)? else { continue };
        let name = path.file_prefix().unwrap_or_default().to_string_lossy();
        let long = LONG_RUN / timeline.dispatches();
        for (rounds, passes) in [(1, 3), (1, PASSES), (long, PASSES)].into_iter().filter(|(rounds, _)| *rounds > 0) {
            let mut scores = Scores::default();
            for seed in 0..TRIALS {
                timeline.trial(rounds, passes, seed, &mut scores)?;
            }
            let [seconds, once] = [&scores.seconds, &scores.once].map(|score| {
                let [error, width, covered] = score.percentages();
                format!("{error:8.2}{width:8.2}{covered:8.0}")
            });
            println!(
                "{name:16}{:>11}{passes:>7}{seconds}{once}{:6.1}{:10.2}{:6.1}",
                rounds * timeline.dispatches(),
                scores.missing(&scores.once),
                scores.multiplexed.percentages()[0],
                scores.missing(&scores.multiplexed),
            );
        }
    }
    Ok(())
}

/// The arguments with which the double's program goes round all kernels for so many dispatches.
fn steps(dispatches: usize) -> String {
    let kernels: Vec<String> = (0..KERNELS).map(|number| format!("kernel{number}")).collect();
    format!("{} rounds={}", kernels.join(" "), dispatches / KERNELS)
}

fn space(sandbox: &Sandbox) {
    let mut names = Vec::new();
    for (block, registers) in [("SQ", 7), ("TCC", 4), ("TCP", 4), ("SPI", 2), ("TA", 2), ("CPC", 2), ("CPF", 2)] {
        let all = builtin::definitions("gfx942").into_iter();
        let of_block = all.filter(|found| {
            found.source.to_parts().0.as_deref() == Some(block) && !found.extra && !found.name.contains("ACCUM_PREV")
        });
        names.extend(of_block.map(|found| found.name).take(registers * PASSES));
    }
    let steps = format!("{} peak {} peak", steps(DISPATCHES / 10), steps(DISPATCHES / 10 * 9));
    let ran = sandbox.run(&format!("run --once -d long -o long.txt {} -- {APP} {steps}", names.join(" "))).succeeds();
    let manifest: serde_json::Value = serde_json::from_str(&sandbox.read("long/rocpmc.json")).expect("it is JSON");
    let files = rocpmc_core::files::list(&sandbox.path("long/once")).expect("the run made it");
    let bytes: u64 = files.iter().map(|path| path.metadata().expect("it was listed").len()).sum();
    let passes = manifest["passes"].as_array().map_or(0, Vec::len);
    println!("{DISPATCHES} dispatches of {KERNELS} kernels, {} counters in {passes} passes:", names.len());
    println!("  {:.1} MB of results", bytes as f64 / 1e6);
    println!("  peak KiB of the program, after a tenth and at the end: {}", ran.stdout.replace('\n', " "));
}
