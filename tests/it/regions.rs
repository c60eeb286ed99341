//! `rocpmc report --by region`, and `rocpmc diff` likewise.

use rocpmc_double::APP;
use serde_json::{Value, json};

use crate::made_up::{GFX942, Launch, launch, record};
use crate::once::{ONCE, mi300x};
use crate::recordings::database;
use crate::report::{HEADINGS, value};
use crate::support::Sandbox;

const MARKERS: &str = "Function,Thread_Id,Correlation_Id,Start_Timestamp,End_Timestamp";

/// Gives the region and the dispatches of each entry, sorted by region.
fn regions(report: &Value) -> Value {
    let entries = report["kernels"].as_array().unwrap().iter();
    let mut regions = Vec::from_iter(entries.map(|entry| (entry["region"].as_str(), entry["dispatches"].as_u64())));
    regions.sort();
    json!(regions)
}

/// Records one dispatch for each correlation id and start, on thread 9, with these rows of markers.
fn with_markers(dispatches: &[(u64, u64)], markers: &str) -> Sandbox {
    let mut table = format!("{HEADINGS},Thread_Id,Correlation_Id\n");
    for (id, (correlation, start)) in (1..).zip(dispatches) {
        table += &format!("{id},1,9,64,k,SQ_WAVES,{id},{start},{},9,{correlation}\n", start + 1);
    }
    let sandbox = Sandbox::new();
    sandbox.write("out/9_counter_collection.csv", table);
    sandbox.write("out/9_marker_api_trace.csv", format!("{MARKERS}\n{markers}\n"));
    sandbox
}

fn by_region(sandbox: &Sandbox, options: &str) -> Value {
    sandbox.json(&format!("report out --arch gfx942 --by region {options}"))
}

/// Records each launch inside the ranges that its path names.
fn record_in_ranges(sandbox: &Sandbox, folder: &str, launches: &[(&str, Launch)]) {
    record(sandbox, folder, GFX942, &Vec::from_iter(launches.iter().map(|(_, launch)| launch.clone())));
    let mut markers = format!("{MARKERS}\n");
    for (id, (path, _)) in (1_u64..).zip(launches) {
        for (depth, name) in (0..).zip(path.split('/')) {
            let (start, end) = (1_000_000_007 * id - 100 + depth, 1_000_000_007 * id + 100 - depth);
            markers += &format!("{name},9,{},{start},{end}\n", 100 * id + depth);
        }
    }
    sandbox.write(&format!("{folder}/9_marker_api_trace.csv"), markers);
}

/// Gives the words of the line of the tree that ends in `label`.
fn line_of(table: &str, label: &str) -> String {
    let line = table.lines().find(|line| line.ends_with(label)).unwrap_or_else(|| panic!("no {label} in {table}"));
    Vec::from_iter(line.split_whitespace()).join(" ")
}

#[test]
fn a_dispatch_has_the_ranges_that_were_open_at_its_launch() {
    // Every kernel starts after its own range has ended, and the first was launched before any began.
    let markers = "\"aten::mm, seq = 1, op_id = 4\",9,3,110,120\n\"aten::mm, op_id = 5\",9,4,120,130\n\
                   other thread,8,5,135,900\nstep,9,2,100,200";
    let sandbox = with_markers(&[(1, 115), (3, 125), (4, 300), (2, 310), (6, 320)], markers);
    let report = by_region(&sandbox, "");
    assert_eq!(regions(&report), json!([["", 2], ["step", 1], ["step/aten::mm", 2]]));
    let position = (0..3).find(|entry| report["kernels"][entry]["region"] == "step/aten::mm").unwrap();
    assert_eq!(value(&report, position, "SQ_WAVES", "Total"), 5.0);

    assert_eq!(regions(&by_region(&sandbox, "--region mm --dispatches 3-")), json!([["step/aten::mm", 1]]));
    assert_eq!(regions(&sandbox.json("report out --arch gfx942")), json!([["", 5]]));
    sandbox.run("report out --arch gfx942 --by region --format csv").prints(",region\n").prints(",step/aten::mm\n");
}

#[test]
fn a_traced_call_of_the_runtime_gives_the_time_of_the_launch() {
    let sandbox = with_markers(&[(2, 300)], "step,9,1,100,200");
    sandbox.write("out/9_hip_api_trace.csv", format!("{MARKERS}\nhipLaunchKernel,9,2,150,160\n"));
    assert_eq!(regions(&by_region(&sandbox, "")), json!([["step", 1]]));
}

#[test]
fn ranges_need_not_nest_and_only_the_outermost_of_very_many_are_named() {
    let sandbox = with_markers(&[(3, 160), (4, 250)], "a,9,1,100,200\nb,9,2,150,300");
    assert_eq!(regions(&by_region(&sandbox, "")), json!([["a/b", 1], ["b", 1]]));

    let nested = Vec::from_iter((1..=2000).map(|id| format!("r,9,{id},{id},{}", 9000 - id)));
    let report = by_region(&with_markers(&[(2000, 9500)], &nested.join("\n")), "");
    let path = ["r"; 256].join("/");
    assert_eq!(regions(&report), json!([[path, 1]]));
}

#[test]
fn rocprof_computes_markers_have_whole_paths_and_ids_of_their_own_database() {
    let sandbox = Sandbox::new();
    let headings =
        "GPU_ID,GUID,Correlation_Id,Dispatch_ID,Kernel_Name,Start_Timestamp,End_Timestamp,Counter_Name,Counter_Value";
    let rows = "2,x,2,0,k,500,510,SQ_WAVES,1\n2,y,2,1,k,600,610,SQ_WAVES,1";
    sandbox.write("out/results_pmc_perf_0.csv", format!("{headings}\n{rows}\n"));
    let markers = "Net.forward:#1@a.py:5,9,1,100,200,x\nNet.forward/aten::mm:#1@a.py:5/#7@aten:0,9,2,110,120,x\n\
                   issue:#7,10,2,100,200,y";
    sandbox.write("out/ml_api_trace_pmc_perf_0_marker_api_trace.csv", format!("{MARKERS},GUID\n{markers}\n"));
    assert_eq!(regions(&by_region(&sandbox, "")), json!([["Net.forward/aten::mm", 1], ["issue:#7", 1]]));
}

#[test]
fn a_range_of_the_whole_process_is_around_those_of_its_threads() {
    let sandbox = Sandbox::new();
    let connection = database(&sandbox, "out/9_results.db", "(1, 10, 1, NULL), (2, 10, 2, NULL)");
    assert_eq!(regions(&by_region(&sandbox, "")), json!([["", 1], ["solve", 1]]));
    let range = r#"INSERT INTO rocpd_event_X VALUES (4, 5, '{"message": "job"}');
                   INSERT INTO rocpd_region_X VALUES (4, 10, 9000, 77, 2)"#;
    connection.execute_batch(range).unwrap();
    assert_eq!(regions(&by_region(&sandbox, "")), json!([["job", 1], ["job/solve", 1]]));
}

#[test]
fn one_run_gives_each_region_its_own_dispatches_and_time() {
    let steps = "k:1024:1 rounds=3 push=step k:1024:2 rounds=500 push=mm k:1024:4 rounds=2 pop pop";
    let sandbox = mi300x();
    let report = sandbox.run(&format!("{ONCE} --by region --format json -- {APP} {steps}")).succeeds().json();
    assert_eq!(regions(&report), json!([["", 3], ["step", 500], ["step/mm", 2]]));
    assert_eq!([0, 1, 2].map(|entry| report["kernels"][entry]["seconds"].clone()), [1000.0, 8.0, 3.0]);
    assert_eq!(value(&report, 1, "l2_hit_rate", "Value"), 75.0);
}

#[test]
fn a_replay_by_region_has_markers_traced() {
    mi300x().run("run --by region --dry-run SQ_WAVES -- true").succeeds().prints("marker");
}

#[test]
fn a_recording_without_usable_ranges_says_what_to_do() {
    let report = |markers| with_markers(&[(5, 500)], markers).run("report out --arch gfx942 --by region");
    report("a,9,1,100,200").exits(2).tells("emit_nvtx");
    report("a,9,5,1.2E+15,1.2E+15").exits(2).tells("spreadsheet");
}

#[test]
fn the_tree_adds_up_all_kernels_and_all_ranks() {
    // 5,324.8 GB/s is the peak, so these take a half and a tenth of it.
    let moving = |name, kibibytes| launch(name).counting(&[("FETCH_SIZE", kibibytes), ("WRITE_SIZE", 0.0)]);
    let mut computing = moving("gemm", 2.6e6);
    let operations = ["F8", "BF16", "F16", "F32", "F64"].map(|kind| (format!("SQ_INSTS_VALU_MFMA_MOPS_{kind}"), 2e5));
    computing.counts.extend(operations);
    let sandbox = Sandbox::new();
    for rank in 0..2 {
        let launches = [
            ("net/<b>", computing.clone()),
            ("net/<b>", computing.clone()),
            ("net/act/relu", moving("relu", 5.2e5)),
            ("net/tiny", moving("tiny", 0.0).taking(1.0)),
        ];
        record_in_ranges(&sandbox, &format!("out/rank_{rank}"), &launches);
    }
    let command = "report out --by region --top 1 --fact max_mclk=1300,num_hbm_channels=128";
    let table = sandbox.run(command).succeeds().stdout;
    assert_eq!(line_of(&table, " net"), "6.002 ms 100.0% >=2.05 G 11.7 GB >=36.7% 8 net");
    assert_eq!(line_of(&table, "<b>"), "4 ms 66.6% >=2.05 G 10.6 GB >=50.0% 4 . <b>");
    assert!(line_of(&table, "act / relu").starts_with("2 ms 33.3% "), "{table}");
    assert!(line_of(&table, ". . #1 gemm (2 ranks)").starts_with("4 ms 66.6% "), "{table}");
    assert!(line_of(&table, ". (1 smaller kernel)").starts_with("2 us 0.0% "), "{table}");
    let page = sandbox.run(&format!("{command} --format html")).succeeds().stdout;
    assert!(page.contains("<b>&lt;b&gt;</b>") && page.contains("href=\"#kernel-1\"") && !page.contains("#kernel-2"));
}

#[test]
fn a_slash_in_a_name_opens_no_range_and_a_region_is_chosen_by_the_name_that_is_shown() {
    let sandbox = with_markers(&[(1, 110), (2, 210), (3, 310)], "/v1/chat,9,1,100,150\n\"mm, seq = 4\",9,2,200,250");
    assert_eq!(regions(&by_region(&sandbox, "")), json!([["", 1], ["%2Fv1%2Fchat", 1], ["mm", 1]]));
    let table = sandbox.run("report out --arch gfx942 --by region").succeeds().stdout;
    assert!(
        ["  /v1/chat", "(outside any range)"].iter().all(|label| line_of(&table, label).contains("33.3%")),
        "{table}"
    );
    assert_eq!(regions(&by_region(&sandbox, "--region ^mm$")), json!([["mm", 1]]));

    let sandbox = with_markers(&[(1, 110)], "Net/mm:#1@net.py:5/#7@aten:0,9,1,100,150");
    assert_eq!(regions(&by_region(&sandbox, "--region ^mm$")), json!([["Net/mm", 1]]));
    sandbox.run("report out --arch gfx942 --region net.py").exits(2);
}

#[test]
fn passes_whose_ranges_differ_count_no_time_twice() {
    let sandbox = Sandbox::new();
    let counting = |counter| launch("k").counting(&[(counter, 5.0)]);
    for (pass, counter, ranges) in [(1, "TCC_HIT", ["a", "a", "b", "id 7"]), (2, "TCC_MISS", ["a", "b", "b", "id 8"])] {
        record_in_ranges(&sandbox, &format!("out/pass_{pass}"), &ranges.map(|range| (range, counting(counter))));
    }
    let report = by_region(&sandbox, "");
    assert_eq!(regions(&report), json!([["a", 2], ["b", 1], ["id 7", 1]]));
    assert_eq!(report["kernels"][0]["share"], 0.5);
    assert!(report["coded_warnings"].to_string().contains("REGIONS_DIFFER"), "{report}");
}

#[test]
fn the_tree_marks_what_is_scaled_up_from_some_dispatches() {
    let (counted, other) =
        (launch("k").counting(&[("FETCH_SIZE", 1e6), ("WRITE_SIZE", 0.0)]), launch("k").counting(&[("TCC_HIT", 1.0)]));
    let sandbox = Sandbox::new();
    record_in_ranges(&sandbox, "out", &[("net", counted), ("net", other)]);
    let table = sandbox.run("report out --by region").succeeds().prints("with ~ is estimated").stdout;
    assert!(line_of(&table, " net").starts_with("2 ms 100.0% - ~2.05 GB"), "{table}");
}

#[test]
fn a_region_whose_kernels_were_split_or_fused_is_gated_by_their_sum() {
    let sandbox = Sandbox::new();
    let record = |folder, linear: &[(&'static str, f64)], conv: (&'static str, f64)| {
        let launches = linear.iter().map(|kernel| ("linear", *kernel)).chain([("conv", conv), ("conv", (conv.0, 0.5))]);
        let launches = Vec::from_iter(launches.map(|(range, (name, time))| (range, launch(name).taking(time))));
        record_in_ranges(&sandbox, folder, &launches);
    };
    record("base", &[("gemm", 100.0), ("bias", 10.0)], ("direct", 500.0));
    let gated = |new| sandbox.run(&format!("diff base {new} --by region --fail-if time>+5%"));
    record("fused", &[("gemm_bias", 107.0)], ("direct", 500.0));
    gated("fused").succeeds().prints("Other kernels run in linear. All of its kernels: 110 us -> 107 us, -2.7%.");
    record("swapped", &[("fill", 5.0), ("tiled", 80.0)], ("direct", 500.0));
    assert!(!gated("swapped").succeeds().stderr.contains("not judged"));
    // The total is faster, which must not hide that one operator doubled.
    record("split", &[("part", 100.0), ("reduce", 100.0), ("add", 20.0)], ("winograd", 200.0));
    gated("split").exits(1).prints("Failed: time>+5% in 1 region").prints("+100.0% in linear");
}

#[test]
fn no_sum_spans_separate_runs() {
    let sandbox = Sandbox::new();
    record_in_ranges(&sandbox, "out/before", &[("net", launch("k"))]);
    record_in_ranges(&sandbox, "out/after", &[("net", launch("k").taking(3000.0))]);
    let table = sandbox.run("report out --by region").succeeds().stdout;
    assert!(line_of(&table, "Run before").starts_with("1 ms 100.0% "), "{table}");
    assert!(line_of(&table, "Run after").starts_with("3 ms 100.0% "), "{table}");
}

#[test]
fn diff_pairs_by_region_when_a_library_chooses_other_kernels() {
    let sandbox = Sandbox::new();
    let base = [("up", launch("tile_a")), ("down", launch("tile_b").taking(500.0)), ("gone", launch("x").taking(9.0))];
    record_in_ranges(&sandbox, "base", &base);
    let new =
        [("down", launch("tile_a").taking(400.0)), ("up", launch("tile_c").taking(2000.0)), ("came", launch("x"))];
    record_in_ranges(&sandbox, "new", &new);
    let diff = sandbox.json("diff base new --by region");
    let row = |pair: &Value| json!([pair["base"]["name"], pair["new"]["name"], pair["new"]["region"], pair["pairing"]]);
    let expected = [
        json!(["tile_a", "tile_c", "up", "PAIRING_REGION"]),
        json!([null, "x", "came", "PAIRING_ONLY_IN_NEW"]),
        json!(["tile_b", "tile_a", "down", "PAIRING_REGION"]),
        json!(["x", null, null, "PAIRING_ONLY_IN_BASE"]),
    ];
    assert_eq!(Vec::from_iter(diff["kernels"].as_array().unwrap().iter().map(row)), expected);
    assert_eq!(diff["kernels"][0]["time"]["relative"], 1.0);
    sandbox.run("diff base new --by region").succeeds().prints("tile_a -> tile_c in up");
}
