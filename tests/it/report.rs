//! `rocpmc report`, on small recordings of each kind.

use serde_json::{Value, json};

use crate::support::Sandbox;

pub const HEADINGS: &str =
    "Dispatch_Id,Agent_Id,Process_Id,Grid_Size,Kernel_Name,Counter_Name,Counter_Value,Start_Timestamp,End_Timestamp";
pub const AGENTS: &str = "\
Node_Id,Logical_Node_Id,Agent_Type,Cu_Count,Num_Xcc,Num_Shader_Banks,Simd_Per_Cu,Max_Engine_Clk_Fcompute,Name,Product_Name
0,0,CPU,64,1,0,0,0,A processor,
1,1,GPU,100,8,32,4,2000,gfx942,AMD Instinct MI300X
2,2,GPU,100,8,32,4,2000,gfx942,AMD Instinct MI300X
3,3,GPU,2,1,1,2,2000,gfx1100,A small one
";
const PANEL: &str = "
Panel Config:
  data source:
  - metric_table:
      id: 101
      title: Cache
      header: {avg: Avg}
      metric:
        Hit share: {avg: AVG(100 * TCC_HIT_sum / TCC_REQ_sum), unit: Percent}
        Misses: {avg: SUM(TCC_MISS_sum) / SUM($denom), unit: (Misses + $normUnit)}
        Rest: {avg: 'SUM(NOISE_CLAMP(TCC_REQ_sum - TCC_HIT_sum, TCC_REQ_sum))'}
        Waves: {avg: AVG(SQ_ACCUM_PREV_HIRES / $GRBM_GUI_ACTIVE_PER_XCD), coll_level: SQ_LEVEL_WAVES}
        Unnamed level: {avg: AVG(SQ_ACCUM_PREV_HIRES)}
        Bandwidth: {avg: $hbmBandwidth}
        Guarded: {avg: AVG(TCC_READ_sum if TCC_REQ_sum == 0 else 0)}
        Miss share: {avg: AVG(TCC_MISS_sum / TCC_REQ_sum)}
  - metric_table:
      id: 102
      title: By channel
      cli_style: simple_box
      metric:
        ::_1: {expr: 'TCC_HIT[::_1]'}
";

#[track_caller]
fn metric<'a>(report: &'a Value, kernel: usize, id: &str) -> &'a Value {
    let metrics = report["kernels"][kernel]["metrics"].as_array().unwrap();
    metrics.iter().find(|metric| metric["id"] == id).unwrap_or_else(|| panic!("no {id} in {report}"))
}

#[track_caller]
pub fn field<'a>(report: &'a Value, kernel: usize, id: &str, label: &str) -> &'a Value {
    metric(report, kernel, id)["values"].as_array().unwrap().iter().find(|value| value["field"] == label).unwrap()
}

#[track_caller]
pub fn value(report: &Value, kernel: usize, id: &str, label: &str) -> f64 {
    let field = field(report, kernel, id, label);
    field["value"].as_f64().unwrap_or_else(|| panic!("{id} has no value: {field}"))
}

#[derive(Clone, Copy)]
pub struct Dispatch<'a> {
    pub kernel: &'a str,
    pub agent: u32,
    pub grid: u32,
    pub nanoseconds: u64,
    pub counts: &'a [(&'a str, u64)],
}

pub fn counted<'a>(counts: &'a [(&'a str, u64)]) -> Dispatch<'a> {
    Dispatch { kernel: "k", agent: 1, grid: 64, nanoseconds: 1000, counts }
}

pub fn csv(dispatches: &[Dispatch]) -> String {
    let mut text = format!("{HEADINGS}\n");
    for (id, Dispatch { kernel, agent, grid, nanoseconds, counts }) in (1_u64..).zip(dispatches) {
        // Too large for a float to hold exactly.
        let start = (1 << 60) + 1_000_001 * id;
        for (name, count) in *counts {
            let end = start + nanoseconds;
            text += &format!("{id},\"Agent {agent}\",9,{grid},\"{kernel}\",\"{name}\",{count}.000000,{start},{end}\n");
        }
    }
    text
}

/// Writes one process's files, whose paths in `out` begin with `start`.
pub fn record(sandbox: &Sandbox, start: &str, dispatches: &[Dispatch]) {
    sandbox.write(&format!("out/{start}_counter_collection.csv"), csv(dispatches));
    sandbox.write(&format!("out/{start}_agent_info.csv"), AGENTS);
}

fn with_panel() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write("configs/gfx942/0100_cache.yaml", PANEL);
    sandbox
}

fn workload() -> Sandbox {
    let sandbox = with_panel();
    sandbox.write("w/sysinfo.csv", "command,gpu_arch,num_xcd,total_l2_chan,max_mclk\n\"a, b\",gfx942,2,2,0\n");
    sandbox.write(
        "w/pmc_perf.csv",
        "Dispatch_ID,Kernel_Name,GPU_ID,TCC_HIT_sum,obj_1,TCC_REQ_sum,TCC_MISS_sum,SQ_WAVES,GRBM_GUI_ACTIVE,TCC_HIT[0],\
         TCC_HIT[1],Start_Timestamp,End_Timestamp\n\
         0,\"k(int, int)\",2,30,0x7f,10,2,2,999,1,10,0,100.5\n1,\"k(int, int)\",2,10,0x7f,20,10,4,999,3,30,200,300\n",
    );
    sandbox.write(
        "w/SQ_LEVEL_WAVES.csv",
        "Dispatch_ID,Kernel_Name,GPU_ID,GRBM_GUI_ACTIVE,SQ_LEVEL_WAVES,SQ_ACCUM_PREV_HIRES\n\
         0,\"k(int, int)\",2,20,0,50\n1,\"k(int, int)\",2,20,0,70\n",
    );
    sandbox.write("w/perfmon/pmc_perf_0.txt", "pmc: TCC_HIT_sum TCC_HIT[0] TCC_HIT[1] GRBM_GUI_ACTIVE\n");
    sandbox.write("w/perfmon/pmc_perf_1.txt", "pmc: TCC_REQ_sum TCC_MISS_sum SQ_WAVES\n");
    sandbox
}

#[test]
fn a_workload_is_read_as_merged_and_its_split_metrics_are_marked() {
    let sandbox = workload();
    let ran = sandbox.run("report w --config-dir configs --block all --format csv").succeeds();
    for row in [
        "1.1.0,Hit share,Avg,175,mixed_passes out_of_range,Percent",
        "1.1.1,Misses,Avg,6,ok,Misses per kernel",
        "1.1.2,Rest,Avg,10,mixed_passes clamped",
        "1.1.3,Waves,Avg,6,ok,,,SQ_LEVEL_WAVES",
        "1.1.4,Unnamed level,Avg,,bad_formula",
        "1.1.5,Bandwidth,Avg,,unknown_fact,,max_mclk",
        "1.1.6,Guarded,Avg,,not_collected,,TCC_READ_sum",
        "1.1.7,Miss share,Avg,0.35,ok",
        "1.2.1,Channel 1,Q1,15,ok",
    ] {
        assert!(ran.stdout.contains(row), "no {row} in\n{}", ran.stdout);
    }
    let report = sandbox.json("report w --config-dir configs -b 1 --per wave --fact max_mclk=1000,num_hbm_channels=2");
    assert_eq!([value(&report, 0, "1.1.1", "Avg"), value(&report, 0, "1.1.5", "Avg")], [2.0, 64.0]);

    std::fs::remove_dir_all(sandbox.path("w/perfmon")).unwrap();
    let ran = sandbox.run("report w --config-dir configs 1.1.7 --format csv");
    ran.tells("perfmon is missing").prints("0.35,mixed_passes");
}

#[test]
fn a_stored_manifest_of_version_1_is_enough_for_a_report() {
    let sandbox = Sandbox::new();
    let manifest = include_str!("../data/manifest-v1.json");
    sandbox.write("out/rocpmc.json", manifest);
    for (pass, count) in [(1, 100), (2, 600)] {
        let counts = [("A_ONE", count), ("SQ_WAVES", 2)];
        sandbox.write(&format!("out/pass_{pass}/h/9_counter_collection.csv"), csv(&[counted(&counts)]));
    }
    for selection in ["", "--block 5"] {
        let ran = sandbox.run(&format!("report out {selection} --format csv")).succeeds().tells("it counts twice");
        ran.prints("k,5.1.0,Ones,Avg,30,known_defect,Ones per wave,,pass_2,Agent 1,1,1,true");
    }
    sandbox.run("report out --block 6").exits(3).tells("--config-dir");
    sandbox.write("out/rocpmc.json", manifest.replace("\"version\": 1", "\"version\": 4"));
    sandbox.run("report out").exits(2).tells("upgrade rocpmc");
}

#[test]
fn a_sum_of_parts_may_span_passes_and_a_ratio_of_them_is_marked() {
    let sandbox = Sandbox::new();
    let metrics = "version = 1\nmetric.a.formula = 'TCC_HIT / $seconds'\nmetric.b.formula = 'TCC_MISS / $seconds'\n\
                   metric.sum.formula = 'a + b'\nmetric.ratio.formula = 'a / b'\nmetric.gap.formula = 'a - b'\n\
                   metric.loop.formula = 'loop + a'";
    sandbox.write("mine.toml", metrics);
    record(&sandbox, "pmc_1/h/9", &[Dispatch { nanoseconds: 1_000_000_000, ..counted(&[("TCC_HIT_sum", 30)]) }]);
    record(&sandbox, "pmc_2/h/9", &[Dispatch { nanoseconds: 2_000_000_000, ..counted(&[("TCC_MISS", 20)]) }]);
    let ran = sandbox.run("report out --metric-file mine.toml sum ratio gap loop --format csv").succeeds();
    let ran = ran.prints("sum,Value,40,ok,,,pmc_1 pmc_2").prints("ratio,Value,3,mixed_passes");
    ran.prints("gap,Value,20,mixed_passes").prints("loop,Value,,bad_formula");
}

#[test]
fn dispatches_pair_up_by_kernel_and_order_and_runs_that_differ_are_not_mixed() {
    let sandbox = with_panel();
    let other = Dispatch { kernel: "other", nanoseconds: 1, ..counted(&[("TCC_REQ_sum", 7)]) };
    let (requests, more) = (counted(&[("TCC_REQ_sum", 10)]), counted(&[("TCC_REQ_sum", 100)]));
    record(&sandbox, "pass_1/h/9", &[counted(&[("TCC_HIT_sum", 1)]), counted(&[("TCC_HIT_sum", 50)])]);
    record(&sandbox, "pass_2/h/9", &[other, requests, other, more]);
    let command = "report out --config-dir configs 1.1.0 TCC_HIT_sum --kernel '^k' --format csv";
    sandbox.run(command).succeeds().prints("Hit share,Avg,30,mixed_passes");

    for (dispatches, how) in [
        (&[requests][..], "number 2 in pass_1, but 1 in pass_2"),
        (&[requests, Dispatch { grid: 9, ..more }], "other sizes"),
    ] {
        record(&sandbox, "pass_2/h/9", dispatches);
        sandbox.run(command).succeeds().tells(how).prints("Hit share,Avg,,runs_differ").prints("Total,51,ok");
    }
}

#[test]
fn counters_that_take_turns_are_not_divided_by_all_dispatches() {
    let sandbox = Sandbox::new();
    let (vector, waves) = (counted(&[("SQ_INSTS_VALU", 5)]), counted(&[("SQ_WAVES", 1)]));
    record(&sandbox, "h/9", &[vector, Dispatch { nanoseconds: 9000, ..waves }, vector]);
    let report = sandbox.json("report out");
    let rate = field(&report, 0, "valu_instruction_rate", "Value");
    assert_eq!((&rate["value"], &rate["flags"]), (&json!(5e6), &json!(["FIELD_FLAG_PARTIAL"])));
    sandbox.run("report out --details").succeeds().prints("partial (from some of the dispatches");
}

#[test]
fn gpus_and_processes_stay_apart() {
    let sandbox = Sandbox::new();
    let on = |agent, nanoseconds, counts| Dispatch { agent, nanoseconds, ..counted(counts) };
    record(&sandbox, "a/9", &[on(1, 40, &[("SQ_WAVES", 1)]), on(2, 30, &[("SQ_WAVES", 2)])]);
    record(&sandbox, "b/9", &[on(1, 20, &[("SQ_WAVES", 3)]), on(3, 10, &[("SQ_WAVES", 4)])]);
    let ran = sandbox.run("report out --format json").succeeds().tells("GPU 2 are left out");
    let report = ran.json();
    for (kernel, (gpu, process, waves)) in
        [("GPU 0", 1, 1.0), ("GPU 1", 1, 2.0), ("GPU 0", 2, 3.0)].into_iter().enumerate()
    {
        assert_eq!(
            (&report["kernels"][kernel]["gpu"], &report["kernels"][kernel]["process"]),
            (&json!(gpu), &json!(process))
        );
        assert_eq!(value(&report, kernel, "SQ_WAVES", "Total"), waves);
    }
    assert_eq!(sandbox.json("report out --gpu 2")["arch"], "gfx1100");
    assert_eq!(sandbox.json("report out --arch gfx1100")["kernels"][0]["gpu"], "GPU 2");
    sandbox.run("report out --by rank --top 1").prints("2 more kernels not shown");
    sandbox.run("report out --kernel nothing").exits(2).tells("no kernel matches");
    sandbox.run("report out SQ_WAVSE").exits(2).tells("did you mean SQ_WAVES");
}

#[test]
fn kernel_names_stay_text_in_every_format() {
    let sandbox = Sandbox::new();
    let name = "=f<\"a\", b>(</code><script>\u{1b}[2J)";
    let counts = [("TCC_HIT", 9), ("TCC_MISS", 1)];
    record(&sandbox, "h/9", &[Dispatch { kernel: name, ..counted(&counts) }]);
    assert_eq!(sandbox.json("report out")["kernels"][0]["name"], name);
    sandbox.run("report out --format csv").prints("\n\"'=f<\"\"a\"\", b>(</code><script>\\u{1b}[2J)\",l2_hit_rate,");
    assert!(!sandbox.run("report out").succeeds().stdout.contains('\u{1b}'));
    sandbox.run("report out -o page.html").succeeds();
    let page = sandbox.read("page.html");
    assert!(page.contains("&lt;/code&gt;&lt;script&gt;") && page.contains("width:90.0%"), "{page}");
    assert!(!page.contains("<script") && !page.contains("http") && !page.contains("<svg"), "{page}");
}

#[test]
fn the_roofline_is_drawn_when_the_counters_allow_whatever_is_selected() {
    let sandbox = Sandbox::new();
    let plan = sandbox.json("plan --arch gfx942 --set roofline");
    for (number, pass) in (1..).zip(plan["passes"].as_array().unwrap()) {
        let names = pass["counters"].as_array().unwrap().iter().map(|name| name.as_str().unwrap());
        let counts: Vec<_> = names
            .map(|name| (name, 1000 * u64::from(["SQ_INSTS_VALU_FMA_F64", "TCC_EA0_RDREQ"].contains(&name))))
            .collect();
        record(&sandbox, &format!("pass_{number}/h/9"), &[counted(&counts)]);
    }
    let report = sandbox.json("report out hbm_rate");
    assert_eq!(report["kernels"][0]["roofline"]["flops_per_byte"], 2.0);
    assert_eq!(report["arithmetic_roofs"], json!([{"name": "VALU F64", "flops_per_second": 128.0 * 100.0 * 2e9}]));
    sandbox.run("report out --format html").prints("<circle").prints("<b>Memory</b> 5.32 TB/s");
}

#[test]
fn a_file_that_was_saved_again_gives_the_same_report() {
    let sandbox = Sandbox::new();
    let (first, second) = ([("TCC_HIT", 9), ("TCC_MISS", 1)], [("TCC_HIT", 2), ("TCC_MISS", 8)]);
    let original = csv(&[&first, &second].map(|counts| Dispatch { kernel: "é<\"a\", 1>", ..counted(counts) }));
    let report = |content: &[u8]| {
        sandbox.write("saved.csv", content);
        sandbox.json("report saved.csv --arch gfx942")
    };
    let expected = report(original.as_bytes());
    assert_eq!((value(&expected, 0, "l2_hit_rate", "Value"), &expected["kernels"][0]["seconds"]), (55.0, &json!(2e-6)));
    let lines: Vec<&str> = original.lines().collect();
    let utf16: Vec<u8> = format!("\u{feff}{original}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    assert_eq!(report(&utf16), expected);
    for saved in [
        format!("\u{feff}{}\r\n,,,,,,,,\r\n\r\n", lines.join("\r\n")),
        [0, 3, 1, 4, 2].map(|line| lines[line]).join("\n"),
        original.replace("\"a\"", "\"\"a\"\"").replace(".000000", ""),
    ] {
        assert_eq!(report(saved.as_bytes()), expected, "{saved}");
    }
}

#[test]
fn a_file_that_cannot_be_trusted_is_refused_with_its_line() {
    let sandbox = Sandbox::new();
    let good = csv(&[counted(&[("TCC_HIT", 9), ("TCC_MISS", 1)])]);
    for (content, message) in [
        (good.replace(',', ";"), "its cells are separated by semicolons"),
        (good.replace(',', "\t"), "its cells are separated by tabs"),
        (format!("Results\n{good}"), "it has no column Kernel_Name or KernelName"),
        (good.replace("9.000000", "9 000"), "bad.csv:2: Counter_Value is `9 000`"),
        (good.replace("9.000000", "\"9,5\""), "bad.csv:2: this row has 10 cells under 9 headings"),
        (good[..good.len() - 45].into(), "bad.csv:3: this row has 7 cells"),
        (format!("{HEADINGS}\n"), "it has no dispatch"),
        (String::new(), "it is empty"),
    ] {
        sandbox.write("bad.csv", content);
        sandbox.run("report bad.csv --arch gfx942").exits(2).tells(message);
    }
    sandbox.write("good.csv", &good);
    sandbox.run("report good.csv").exits(2).tells("give --arch");
    sandbox.run("report good.csv --arch gfx942 -o good.csv").exits(2).tells("profilers record");
}

#[test]
fn timestamps_that_a_spreadsheet_rounded_give_no_rate() {
    let sandbox = Sandbox::new();
    sandbox.write("saved.csv", format!("{HEADINGS}\n1,Agent 1,9,64,k,SQ_INSTS_VALU,5,8.1097E+14,8.1098E+14\n"));
    let ran = sandbox.run("report saved.csv --arch gfx942 --format csv").succeeds().tells("rounded by a spreadsheet");
    ran.prints("VALU instructions,Value,,no_duration").prints("Total,5,ok");
}

#[test]
fn a_counter_with_a_known_defect_is_flagged() {
    let sandbox = Sandbox::new();
    sandbox.write("saved.csv", csv(&[counted(&[("SQ_WAVE_CYCLES", 2048), ("GRBM_GUI_ACTIVE", 8)])]));
    let ran = sandbox.run("report saved.csv --arch gfx1200 --format csv").succeeds();
    ran.tells("known defect: SQ_WAVE_CYCLES").prints("Occupancy,Value,25,known_defect").prints("Occupancy,Peak,100,ok");
}

#[test]
fn a_derived_counter_is_worked_out_from_totals_but_not_guessed_from_them() {
    let sandbox = Sandbox::new();
    let counts = [("TCC_EA0_WRREQ_sum", 48), ("TCC_EA0_WRREQ_64B", 16), ("GRBM_COUNT", 8), ("GRBM_GUI_ACTIVE", 4)];
    sandbox.write("out/1_counter_collection.csv", csv(&[counted(&counts)]));
    let report = sandbox.json("report out --arch gfx942 WRITE_SIZE FETCH_SIZE GPU_UTIL");
    // 32 writes of 32 bytes and 16 of 64, in KiB.
    assert_eq!(value(&report, 0, "WRITE_SIZE", "Avg"), 2.0);
    // The first lacks its inputs, and the second needs the busiest instance.
    assert!(["FETCH_SIZE", "GPU_UTIL"].iter().all(|name| field(&report, 0, name, "Avg").get("value").is_none()));
}

#[test]
fn a_count_over_a_field_of_the_launch_is_no_total() {
    let sandbox = Sandbox::new();
    let formulas = [("per_item", "SQ_WAVES / Grid_Size"), ("each", "SQ_WAVES / Dispatch_Unit"), ("items", "Grid_Size")];
    let metrics = formulas.map(|(id, formula)| format!("[metric.{id}]\nformula = '{formula}'\n"));
    sandbox.write("mine.toml", format!("version = 1\n{}", metrics.concat()));
    for (folder, dispatches) in [("few", 2), ("many", 6)] {
        sandbox
            .write(&format!("{folder}/1_counter_collection.csv"), csv(&vec![counted(&[("SQ_WAVES", 8)]); dispatches]));
    }
    let request = "--arch gfx942 --metric-file mine.toml per_item each items";
    let report = sandbox.json(&format!("report many {request}"));
    let is_total = formulas.map(|(id, _)| field(&report, 0, id, "Value")["is_total"] == true);
    assert_eq!((is_total, value(&report, 0, "each", "Value")), ([false, false, true], 8.0));
    let gates = "--fail-if per_item<-1% --fail-if each<-1% --fail-if items>+1%";
    sandbox.run(&format!("diff few many {request} {gates}")).succeeds();
}

#[test]
fn reads_of_256_bytes_count_on_gfx12() {
    let sandbox = Sandbox::new();
    let counts = [("GL2C_EA_RDREQ", 10), ("GL2C_EA_RDREQ_32B", 1), ("GL2C_EA_RDREQ_64B", 0), ("GL2C_EA_RDREQ_128B", 0)];
    sandbox.write("out/1_counter_collection.csv", csv(&[counted(&counts)]));
    let report = sandbox.json("report out --arch gfx1201 hbm_read_bytes");
    assert_eq!(value(&report, 0, "hbm_read_bytes", "Value"), 32.0 + 9.0 * 256.0);
}
