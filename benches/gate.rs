//! How often `rocpmc diff --fail-if` is wrong or undecided on repeated runs of real programs.
//!
//!     TIMELINES=FOLDER cargo bench --bench gate
//!
//! The folder has `repeats.csv.gz`, with a row for each dispatch and the columns of [`Dispatch`].

#[allow(dead_code, reason = "shared with the tests")]
#[path = "../tests/it/support.rs"]
mod support;

use std::collections::BTreeMap;
use std::error::Error;
use std::fs::File;
use std::path::Path;

use flate2::read::GzDecoder;
use support::Sandbox;

type Fallible<T> = Result<T, Box<dyn Error>>;

const DRAWS: usize = 100;
const SLOWDOWN: f64 = 1.2;
const HEADINGS: &str =
    "Dispatch_ID,Kernel_Name,GPU_ID,Grid_Size,Workgroup_Size,GRBM_COUNT,Start_Timestamp,End_Timestamp";

#[derive(serde::Deserialize)]
struct Dispatch {
    /// The name of the program.
    set: String,
    run: String,
    kernel: String,
    grid: u64,
    workgroup: u64,
    ns: u64,
}

fn main() -> Fallible<()> {
    let folder = std::env::var_os("TIMELINES").ok_or("set TIMELINES to the folder that has repeats.csv.gz")?;
    let file = GzDecoder::new(File::open(Path::new(&folder).join("repeats.csv.gz"))?);
    let mut programs: BTreeMap<String, BTreeMap<String, Vec<Dispatch>>> = BTreeMap::new();
    for dispatch in csv::Reader::from_reader(file).deserialize() {
        let dispatch: Dispatch = dispatch?;
        programs.entry(dispatch.set.clone()).or_default().entry(dispatch.run.clone()).or_default().push(dispatch);
    }
    println!("Of {DRAWS} draws, how many passed, failed and were undecided at time>+5%.");
    println!("{:24}{:>12}{:>16}{:>24}", "Program", "Runs a side", "Unchanged", "A kernel 20% slower");
    for (name, runs) in &programs {
        for repeats in [1, 3].into_iter().filter(|repeats| 2 * repeats <= runs.len()) {
            let counts = |factor| Fallible::Ok(format!("{:?}", outcomes(runs.values().collect(), repeats, factor)?));
            println!("{name:24}{repeats:>12}{:>16}{:>24}", counts(1.0)?, counts(SLOWDOWN)?);
        }
    }
    Ok(())
}

/// Each draw takes other runs for both sides, and slows one kernel by `factor`. Kernels are drawn by their time.
fn outcomes(mut runs: Vec<&Vec<Dispatch>>, repeats: usize, factor: f64) -> Fallible<[usize; 3]> {
    let (sandbox, mut random, mut counts) = (Sandbox::new(), fastrand::Rng::with_seed(1), [0; 3]);
    for _ in 0..DRAWS {
        random.shuffle(&mut runs);
        let (moment, mut elapsed) = (random.u64(..runs[0].iter().map(|one| one.ns).sum::<u64>()), 0);
        let is_running = |dispatch: &&Dispatch| {
            elapsed += dispatch.ns;
            elapsed > moment
        };
        let slowed = &runs[0].iter().find(is_running).ok_or("a run takes no time")?.kernel;
        let mut command = sandbox.command("diff --arch mi300x --top 0 --fail-if time>+5%");
        for (number, run) in runs[..2 * repeats].iter().enumerate() {
            let (side, factor) = if number < repeats { ("--base", 1.0) } else { ("--new", factor) };
            let path = sandbox.path(&format!("{number}.csv"));
            write(&path, run, |dispatch| if dispatch.kernel == *slowed { factor } else { 1.0 })?;
            command.arg(side).arg(path);
        }
        let output = command.output()?;
        let outcome = [0, 1, 4].into_iter().position(|status| output.status.code() == Some(status));
        counts[outcome.ok_or_else(|| String::from_utf8_lossy(&output.stderr).into_owned())?] += 1;
    }
    Ok(counts)
}

fn write(path: &Path, run: &[Dispatch], factor_of: impl Fn(&Dispatch) -> f64) -> Fallible<()> {
    let (mut file, mut start) = (csv::Writer::from_path(path)?, 1);
    file.write_record(HEADINGS.split(','))?;
    for (id, dispatch) in run.iter().enumerate() {
        let end = start + (dispatch.ns as f64 * factor_of(dispatch)) as u64;
        file.serialize((id, &dispatch.kernel, 1, dispatch.grid, dispatch.workgroup, end - start, start, end))?;
        start = end;
    }
    Ok(file.flush()?)
}
