//! How `rocpmc report` scales, and how it compares with `rocprof-compute analyze`. See `docs/performance.md`.
//!
//! Usage: `cargo bench --bench report [-- WORKLOAD [ROCPROF_COMPUTE...]]`, with rocprof-compute's panels in
//! `ROCM_PATH`. The workload is in the long form. With `-- findings RECORDING...` it times findings and `diff`,
//! with `-- regions` a million ROCTx ranges, and with `-- ranks` the results of `run --once` on many ranks.
//! `-- lines` times a report on PC samples.

mod findings;
mod lines;
#[path = "../../tests/it/made_up_ranks.rs"]
mod made_up_ranks;
mod regions;
mod workloads;

use std::error::Error;
use std::fs::{self, File};
use std::io::{BufWriter, Write};
use std::path::Path;
use std::process::{Command, Stdio};
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};
use std::{env, thread};

type Fallible<T> = Result<T, Box<dyn Error>>;

const ROCPMC: &str = env!("CARGO_BIN_EXE_rocpmc");
const WORKLOAD_DISPATCHES: u64 = 10_000;
const KERNELS: u64 = 50;

struct Cost {
    seconds: f64,
    megabytes: f64,
}

fn main() -> Fallible<()> {
    let arguments: Vec<String> = env::args().skip(1).filter(|word| word != "--bench").collect();
    match &arguments[..] {
        [] => scaling().and_then(|()| missing_rows()),
        [word] if word == "ranks" => many_ranks(),
        [word] if word == "regions" => regions::costs(),
        [word] if word == "lines" => lines::costs(),
        [word, recordings @ ..] if word == "findings" => {
            recordings.iter().try_for_each(|recording| findings::costs(Path::new(recording)))
        }
        [workload, theirs @ ..] => {
            many_dispatches(Path::new(workload), theirs)?;
            many_kernels(Path::new(workload))
        }
    }
}

fn scaling() -> Fallible<()> {
    let mut smaller: Option<Cost> = None;
    for dispatches in [100_000, 1_000_000] {
        let folder = tempfile::tempdir()?;
        write_overview(folder.path(), dispatches)?;
        let cost = median_of(3, report(folder.path()).args(["--arch", "mi300x", "--set", "overview"]))?;
        let growth = smaller.map(|smaller| format!(", {:.1} times as long", cost.seconds / smaller.seconds));
        println!(
            "{dispatches} dispatches: {:.2} s, {:.0} MB{}",
            cost.seconds,
            cost.megabytes,
            growth.unwrap_or_default()
        );
        smaller = Some(cost);
    }
    Ok(())
}

/// Times a long table that lacks a fifth of its rows, at two sizes and beside the whole table.
fn missing_rows() -> Fallible<()> {
    let names: Vec<String> = (0..16).map(|channel| format!("TCC_HIT[{channel}]")).collect();
    let counters = names.iter().map(String::as_str).collect();
    let (folder, mut chance) = (tempfile::tempdir()?, fastrand::Rng::with_seed(1));
    let path = folder.path().join("1_counter_collection.csv");
    let time = || Ok::<_, Box<dyn Error>>(median_of(3, report(&path).args(["--arch", "mi300x"]))?.seconds);
    let mut smaller = None;
    for dispatches in [20_000, 200_000] {
        write_pass(&path, &counters, dispatches)?;
        let whole = time()?;
        let table = fs::read_to_string(&path)?;
        let kept = table.split_inclusive('\n').enumerate().filter(|(line, _)| *line == 0 || chance.u8(..5) > 0);
        fs::write(&path, kept.map(|(_, row)| row).collect::<String>())?;
        let seconds = time()?;
        let growth = smaller.map(|smaller| format!(", and {:.1} times the smaller one", seconds / smaller));
        println!(
            "{dispatches} dispatches without a fifth of their rows: {seconds:.2} s, {:.1} times the whole table{}",
            seconds / whole,
            growth.unwrap_or_default()
        );
        smaller = Some(seconds);
    }
    Ok(())
}

/// The files of 256 ranks take 4 GB.
fn many_ranks() -> Fallible<()> {
    let planned = passes_of(&["--set", "diagnose,monitor,flops,memory,lds"])?;
    for ranks in [32, 256] {
        let folder = tempfile::tempdir()?;
        made_up_ranks::Job { ranks, kernels: 250, dispatches: 3_600, passes: planned.clone(), has_gaps: false }
            .record(folder.path());
        for format in ["table", "json"] {
            let cost = measure(report(folder.path()).args(["--format", format]))?;
            println!("{ranks} ranks of 250 kernels as {format}: {:.1} s, {:.0} MB", cost.seconds, cost.megabytes);
        }
    }
    Ok(())
}

/// Returns the counters of each pass that `plan` gives an MI300X for `request`.
fn passes_of(request: &[&str]) -> Fallible<Vec<Vec<String>>> {
    let plan = Command::new(ROCPMC).args(["plan", "--arch", "mi300x", "--format", "json"]).args(request).output()?;
    let plan: serde_json::Value = serde_json::from_slice(&plan.stdout)?;
    let passes = plan["passes"].as_array().ok_or("the plan has no passes")?;
    passes.iter().map(|pass| Ok(serde_json::from_value(pass["counters"].clone())?)).collect()
}

/// `theirs` is rocprof-compute's command, or empty.
fn many_dispatches(workload: &Path, theirs: &[String]) -> Fallible<()> {
    let folder = tempfile::tempdir()?;
    let (as_csv, as_rocpd) = (folder.path().join("csv"), folder.path().join("rocpd"));
    workloads::write_csv(workload, &as_csv, WORKLOAD_DISPATCHES, false)?;
    let ours = median_of(5, report(&as_csv).args(["--block", "all"]))?;
    println!("rocpmc report: {:.2} s, {:.0} MB", ours.seconds, ours.megabytes);
    workloads::write_rocpd(workload, &as_rocpd, WORKLOAD_DISPATCHES)?;
    let Cost { seconds, megabytes } = median_of(5, report(&as_rocpd).args(["--block", "all"]))?;
    println!("the same as rocpd: {seconds:.2} s, {megabytes:.0} MB, {:.2} times as long", seconds / ours.seconds);
    if let [program, words @ ..] = theirs {
        let theirs = median_of(1, Command::new(program).args(words).args(["analyze", "-p"]).arg(&as_csv))?;
        println!("rocprof-compute analyze: {:.2} s, {:.0} MB", theirs.seconds, theirs.megabytes);
        println!("{:.0} times as fast", theirs.seconds / ours.seconds);
    }
    Ok(())
}

fn many_kernels(workload: &Path) -> Fallible<()> {
    let folder = tempfile::tempdir()?;
    let copy = folder.path().join("csv");
    workloads::write_csv(workload, &copy, WORKLOAD_DISPATCHES, true)?;
    let all = WORKLOAD_DISPATCHES.to_string();
    for format in ["table", "csv", "json", "html"] {
        let cost = measure(report(&copy).args(["--block", "all", "--top", &all, "--format", format]))?;
        println!("{all} kernels as {format}: {:.1} s, {:.0} MB", cost.seconds, cost.megabytes);
    }
    Ok(())
}

fn report(folder: &Path) -> Command {
    let mut command = Command::new(ROCPMC);
    command.arg("report").arg(folder);
    command
}

fn median_of(runs: usize, command: &mut Command) -> Fallible<Cost> {
    let mut costs = (0..runs).map(|_| measure(command)).collect::<Fallible<Vec<_>>>()?;
    costs.sort_by(|a, b| a.seconds.total_cmp(&b.seconds));
    Ok(costs.swap_remove(runs / 2))
}

fn measure(command: &mut Command) -> Fallible<Cost> {
    let began = Instant::now();
    let child = command.stdout(Stdio::null()).stderr(Stdio::piped()).spawn()?;
    let (id, ended) = (child.id(), AtomicBool::new(false));
    thread::scope(|scope| {
        let watcher = scope.spawn(|| {
            let mut megabytes = 0.0;
            while !ended.load(Ordering::Relaxed) {
                megabytes = peak_megabytes(id).unwrap_or(megabytes);
                thread::sleep(Duration::from_millis(5));
            }
            megabytes
        });
        let output = child.wait_with_output();
        let seconds = began.elapsed().as_secs_f64();
        ended.store(true, Ordering::Relaxed);
        match output? {
            output if output.status.success() => Ok(Cost { seconds, megabytes: watcher.join().unwrap_or(f64::NAN) }),
            output => Err(format!("{command:?} failed: {}", String::from_utf8_lossy(&output.stderr)).into()),
        }
    })
}

fn peak_megabytes(process: u32) -> Option<f64> {
    let status = fs::read_to_string(format!("/proc/{process}/status")).ok()?;
    let kibibytes = status.lines().find_map(|line| line.strip_prefix("VmHWM:"))?.split_whitespace().next()?;
    Some(kibibytes.parse::<f64>().ok()? * 1024.0 / 1e6)
}

/// Made-up counts for the passes of the set `overview`, as rocprofv3 lays them out.
fn write_overview(folder: &Path, dispatches: u64) -> Fallible<()> {
    for (number, pass) in (1..).zip(passes_of(&["--set", "overview"])?) {
        let planned = pass.iter().map(String::as_str);
        let counters: indexmap::IndexSet<&str> = planned.chain(["SQ_WAVES", "GRBM_GUI_ACTIVE"]).collect();
        let folder = folder.join(format!("pass_{number}"));
        fs::create_dir(&folder)?;
        write_pass(&folder.join("1_counter_collection.csv"), &counters, dispatches)?;
    }
    Ok(())
}

fn write_pass(path: &Path, counters: &indexmap::IndexSet<&str>, dispatches: u64) -> Fallible<()> {
    let mut file = BufWriter::new(File::create(path)?);
    writeln!(
        file,
        "Correlation_Id,Dispatch_Id,Agent_Id,Queue_Id,Process_Id,Thread_Id,Grid_Size,Kernel_Id,Kernel_Name,\
         Workgroup_Size,LDS_Block_Size,Scratch_Size,VGPR_Count,Accum_VGPR_Count,SGPR_Count,Counter_Name,Counter_Value,\
         Start_Timestamp,End_Timestamp"
    )?;
    for id in 1..=dispatches {
        let (kernel, start) = (id % KERNELS, 1_400_000_000_000_000 + 50_000 * id);
        let end = start + 10_000 + 500 * kernel;
        let dispatch =
            format!("{id},{id},\"Agent 2\",1,77,77,1048576,{kernel},\"step<{kernel}>(double*, int)\",256,0,0,8,0,16");
        for (position, counter) in (1..).zip(counters) {
            writeln!(file, "{dispatch},\"{counter}\",{}.000000,{start},{end}", 10_000 + id * position % 9_973)?;
        }
    }
    Ok(file.flush()?)
}
