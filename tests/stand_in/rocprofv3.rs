//! Stands in for rocprofv3 1.0 in the tests: the flags that rocpmc uses, and the files that they lead to.
//!
//! It makes up a workload that grows from run to run, fourfold or by `STAND_IN_GROWTH`,
//! of which three quarters always hit in L2. It logs each call to
//! `calls.jsonl`, leaves out the counter that `STAND_IN_DROPS` names, and then becomes the program, as rocprofv3 does.

use std::error::Error;
use std::ffi::OsString;
use std::fs;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{self, Command};

use clap::Parser;
use regex::Regex;
use serde::Serialize;
use serde_json::{Value, json};

/// The work stops growing here, so that no count or timestamp overflows.
const MOST_GROWTH: u64 = 1 << 30;
/// Each with the size of its work.
const KERNELS: [(&str, u64); 3] = [("small(int)", 1), (r#"big<"a", 2>(int, int)"#, 4), ("small(int)", 1)];
const COUNTER_HEADINGS: &str = "Correlation_Id Dispatch_Id Agent_Id Queue_Id Process_Id Thread_Id Grid_Size Kernel_Id \
    Kernel_Name Workgroup_Size LDS_Block_Size Scratch_Size VGPR_Count Accum_VGPR_Count SGPR_Count Counter_Name \
    Counter_Value Start_Timestamp End_Timestamp";
const AGENT_HEADINGS: &str = "Node_Id Logical_Node_Id Agent_Type Max_Waves_Per_Simd Wave_Front_Size Num_Xcc Cu_Count \
    Num_Shader_Banks Simd_Per_Cu Max_Engine_Clk_Fcompute Name Product_Name";

#[derive(Parser, Serialize)]
struct Options {
    #[arg(long, num_args = 0..)]
    pmc: Option<Vec<String>>,
    #[arg(long, short)]
    input: Option<PathBuf>,
    #[arg(long, short = 'E')]
    extra_counters: Option<PathBuf>,
    #[arg(long, short = 'd')]
    output_directory: PathBuf,
    #[arg(long, num_args = 1.., required = true, value_parser = ["csv"])]
    output_format: Vec<String>,
    #[arg(long)]
    kernel_include_regex: Option<String>,
    #[arg(last = true, required = true)]
    #[serde(skip)]
    program: Vec<OsString>,
}

fn main() -> Result<(), Box<dyn Error>> {
    let options = Options::parse();
    let (mut job, mut folder) = (json!(options), options.output_directory.join("host"));
    if let Some(input) = &options.input {
        let mut file: Value = serde_json::from_slice(&fs::read(input)?)?;
        let [only]: [serde_json::Map<String, Value>; 1] = serde_json::from_value(file["jobs"].take())?;
        for (key, value) in only {
            assert!(std::mem::replace(&mut job[&key], value).is_null(), "conflicting value for {key}");
        }
        folder = options.output_directory.join("pass_1/host");
    }
    job["has_signal_handlers"] = json!(std::env::var("ROCPROF_SIGNAL_HANDLERS").as_deref() != Ok("0"));
    let log = format!("{}{job}\n", fs::read_to_string("calls.jsonl").unwrap_or_default());
    fs::write("calls.jsonl", &log)?;

    let defined = options.extra_counters.map(fs::read_to_string).transpose()?.unwrap_or_default();
    let dropped = std::env::var("STAND_IN_DROPS").unwrap_or_default();
    let asked = job["pmc"].as_array().into_iter().flatten().filter_map(Value::as_str).filter(|name| *name != dropped);
    let is_known = |name: &&str| defined.contains(name) || !(name.ends_with("_ACCUM") || name.contains('['));
    let names: Vec<&str> = asked.filter_map(|name| name.split(':').next()).filter(is_known).collect();
    let rows = rows(
        &names,
        &Regex::new(job["kernel_include_regex"].as_str().unwrap_or_default())?,
        log.lines().count() as u32,
    );
    if !rows.is_empty() {
        write(&folder, "counter_collection", COUNTER_HEADINGS, &rows)?;
        write(
            &folder,
            "agent_info",
            AGENT_HEADINGS,
            r#"1,1,"GPU",8,64,8,304,32,4,2100,"gfx942","AMD Instinct MI300X""#,
        )?;
    }
    Err(Command::new(&options.program[0]).args(&options.program[1..]).exec().into())
}

/// Text is put in quotes, and those inside it are not escaped.
fn rows(names: &[&str], kernels: &Regex, run: u32) -> String {
    let growth: u64 = std::env::var("STAND_IN_GROWTH").map_or(4, |factor| factor.parse().unwrap());
    let grown = growth.saturating_pow(run - 1).min(MOST_GROWTH);
    let (pid, mut rows) = (process::id(), Vec::new());
    for (number, (kernel, size)) in (1..).zip(KERNELS).filter(|(_, (kernel, _))| kernels.is_match(kernel)) {
        let (work, start) = (1000 * size * grown, 10_u64.pow(17) + number * 10_u64.pow(9));
        for name in names {
            let share = match name.trim_end_matches("_sum") {
                "TCC_HIT" => 0.75,
                "TCC_MISS" => 0.25,
                "TCC_EA0_RDREQ_32B" | "TCC_BUBBLE" => 0.0,
                "SQ_WAVES" => 0.01,
                _ => 1.0,
            };
            let launch = format!(r#"{number},{number},"Agent 1",1,{pid},{pid},1024,{size},"{kernel}",256,0,0,8,0,16"#);
            rows.push(format!(r#"{launch},"{name}",{:.6},{start},{}"#, work as f64 * share, start + work));
        }
    }
    rows.join("\n")
}

fn write(folder: &Path, name: &str, headings: &str, rows: &str) -> std::io::Result<()> {
    fs::create_dir_all(folder)?;
    fs::write(
        folder.join(format!("{}_{name}.csv", process::id())),
        format!("\"{}\"\n{rows}\n", headings.replace(' ', "\",\"")),
    )
}
