//! Stands in for rocprofv3 1.0 in the tests: the flags that rocpmc uses, and the files that they lead to.
//!
//! It makes up a workload that grows from run to run, fourfold or by `STAND_IN_GROWTH`,
//! of which three quarters always hit in L2. It logs each call to
//! `calls.jsonl`, leaves out the counter that `STAND_IN_DROPS` names, and then becomes the program, as rocprofv3 does.
//!
//! Called as `info --pc-sampling`, it is rocprofv3-avail, and lists the methods in `STAND_IN_SAMPLES` or else both.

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

const TRACE_HEADINGS: &str = "Kind Agent_Id Dispatch_Id Kernel_Name Start_Timestamp End_Timestamp Grid_Size_X";
const HOST_TRAP_HEADINGS: &str =
    "Sample_Timestamp Exec_Mask Dispatch_Id Instruction Instruction_Comment Correlation_Id";
const STOCHASTIC_HEADINGS: &str = "Wave_Issued_Instruction Instruction_Type Stall_Reason Wave_Count";
const AGENT: &str = r#"1,1,"GPU",8,64,8,304,32,4,2100,"gfx942","AMD Instinct MI300X""#;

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
    #[arg(long, conflicts_with_all = ["pmc", "input"])]
    #[arg(requires_all = ["pc_sampling_method", "pc_sampling_unit", "pc_sampling_interval"])]
    pc_sampling_beta_enabled: bool,
    #[arg(long, requires = "pc_sampling_beta_enabled", value_parser = ["stochastic", "host_trap"])]
    pc_sampling_method: Option<String>,
    #[arg(long, value_parser = ["instructions", "cycles", "time"])]
    pc_sampling_unit: Option<String>,
    #[arg(long)]
    pc_sampling_interval: Option<u64>,
    #[arg(long)]
    kernel_trace: bool,
    #[arg(last = true, required = true)]
    #[serde(skip)]
    program: Vec<OsString>,
}

fn main() -> Result<(), Box<dyn Error>> {
    if std::env::args().skip(1).eq(["info", "--pc-sampling"]) {
        list_sampling_methods();
        return Ok(());
    }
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
        write(&folder, "agent_info", AGENT_HEADINGS, AGENT)?;
    }
    if let Some(method) = &options.pc_sampling_method {
        write_samples(&folder, method, options.kernel_trace)?;
    }
    Err(Command::new(&options.program[0]).args(&options.program[1..]).exec().into())
}

fn list_sampling_methods() {
    let wanted = std::env::var("STAND_IN_SAMPLES").unwrap_or("host_trap stochastic".into());
    let offers = [("host_trap", "time", 1, u64::MAX, "none"), ("stochastic", "cycle", 256, 1 << 31, "interval pow2")];
    if !wanted.is_empty() {
        println!("GPU     :\t0\nName    :\tgfx942\nconfigs :");
    }
    for (method, unit, least, most, flags) in offers.into_iter().filter(|offer| wanted.contains(offer.0)) {
        let values = [method.into(), unit.into(), least.to_string(), most.to_string(), flags.into()];
        for (key, value) in ["Method", "Unit", "Min_Interval", "Max_Interval", "Flags"].iter().zip(values) {
            println!("   {key:20}:\t{value}");
        }
        println!("\n");
    }
}

/// Three of each dispatch's four samples wait on line 7. With `STAND_IN_DROPS=samples` the kernels are too short for any.
fn write_samples(folder: &Path, method: &str, traces_kernels: bool) -> std::io::Result<()> {
    let (mut trace, mut samples, is_stochastic) = (Vec::new(), Vec::new(), method == "stochastic");
    for (number, (kernel, _)) in (1..).zip(KERNELS) {
        trace.push(format!(r#""KERNEL_DISPATCH","Agent 1",{number},"{kernel}",{number}000,{number}500,1024"#));
        let (waiting, adding) = (("s_waitcnt vmcnt(0)", 7, 0, "WAITCNT"), ("v_add_f32 v0, v0, v1", 8, 1, "OTHER_WAIT"));
        for (instruction, line, issued, reason) in [waiting, waiting, waiting, adding] {
            let mut row = format!(r#"{number}100,15,{number},"{instruction}","/src/app.hip:{line}",{number}"#);
            if is_stochastic {
                let prefix = "ROCPROFILER_PC_SAMPLING_INSTRUCTION";
                row += &format!(r#",{issued},"{prefix}_TYPE_NONE","{prefix}_NOT_ISSUED_REASON_{reason}",4"#);
            }
            samples.push(row);
        }
    }
    write(folder, "agent_info", AGENT_HEADINGS, AGENT)?;
    if traces_kernels {
        write(folder, "kernel_trace", TRACE_HEADINGS, &trace.join("\n"))?;
    }
    if std::env::var("STAND_IN_DROPS").as_deref() == Ok("samples") {
        return Ok(());
    }
    let headings =
        if is_stochastic { format!("{HOST_TRAP_HEADINGS} {STOCHASTIC_HEADINGS}") } else { HOST_TRAP_HEADINGS.into() };
    write(folder, &format!("pc_sampling_{method}"), &headings, &samples.join("\n"))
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
