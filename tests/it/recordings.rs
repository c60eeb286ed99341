//! The formats that `rocpmc report` reads.

use std::io::Write;

use rusqlite::Connection;
use serde_json::{Value, json};

use crate::report::{AGENTS, Dispatch, HEADINGS, counted, csv, field, record, value};
use crate::support::Sandbox;

const LONG_HEADINGS: &str =
    "GPU_ID,Dispatch_ID,Grid_Size,Kernel_Name,Start_Timestamp,End_Timestamp,Counter_Name,Counter_Value";
const SYSINFO: &str = "gpu_arch,hostname,cu_per_gpu,max_sclk,num_xcd\ngfx942,node,100,2000,8\n";

/// The tables of a rocpd database that are read, with one GPU and one kernel. `X` stands for the file's uuid.
const DATABASE: &str = r#"
CREATE TABLE rocpd_metadata_X (tag, value);
INSERT INTO rocpd_metadata_X VALUES ('schema_version', '3.0.3');
CREATE TABLE rocpd_info_node_X (hostname);
INSERT INTO rocpd_info_node_X VALUES ('h');
CREATE TABLE rocpd_info_agent_X (id, type, logical_index, name, product_name, type_index, extdata);
INSERT INTO rocpd_info_agent_X VALUES (7, 'GPU', 1, 'gfx942', 'A new one', 0,
    '{"cu_count": 100, "num_xcc": 8, "mem_banks": [{"width": 8192, "mem_clk_max": 1500}]}');
CREATE TABLE rocpd_info_kernel_symbol_X
    (id, kernel_name, display_name, group_segment_size, arch_vgpr_count, accum_vgpr_count, sgpr_count);
INSERT INTO rocpd_info_kernel_symbol_X VALUES (1, '_Z1k', 'k', 0, 8, 0, 16);
CREATE TABLE rocpd_info_pmc_X (id, name, block, is_derived);
INSERT INTO rocpd_info_pmc_X VALUES (10, 'TCC_HIT', 'TCC', 0), (11, 'TCC_MISS', 'TCC', 0), (12, 'TCC_REQ', 'TCC', 0);
CREATE TABLE rocpd_kernel_dispatch_X (event_id, dispatch_id, start, "end", pid DEFAULT 9, agent_id DEFAULT 7,
    kernel_id DEFAULT 1, grid_size_x DEFAULT 8, grid_size_y DEFAULT 8, grid_size_z DEFAULT 1, workgroup_size_x DEFAULT 1,
    workgroup_size_y DEFAULT 1, workgroup_size_z DEFAULT 1, group_segment_size DEFAULT 0, private_segment_size DEFAULT 0,
    tid DEFAULT 9);
INSERT INTO rocpd_kernel_dispatch_X (event_id, dispatch_id, start, "end") VALUES (1, 1, 1000, 2000), (2, 2, 5000, 6000);
CREATE TABLE rocpd_pmc_event_X (event_id, pmc_id, value, sample_id);
CREATE TABLE rocpd_event_X (id, stack_id, extdata);
INSERT INTO rocpd_event_X VALUES (1, 20, '{}'), (2, 21, '{}'), (3, 21, '{"message": "solve"}');
CREATE TABLE rocpd_region_X (event_id, start, "end", tid, name_id);
INSERT INTO rocpd_region_X VALUES (3, 3000, 4000, 9, 1);
CREATE TABLE rocpd_string_X (id, string);
INSERT INTO rocpd_string_X VALUES (1, 'roctxThreadRangeA'), (2, 'roctxProcessRangeA');
"#;

/// `values` are rows of event, counter, value and sample.
pub fn database(sandbox: &Sandbox, path: &str, values: &str) -> Connection {
    sandbox.write(path, "");
    let connection = Connection::open(sandbox.path(path)).unwrap();
    connection.execute_batch(&format!("{DATABASE} INSERT INTO rocpd_pmc_event_X VALUES {values};")).unwrap();
    connection
}

/// A long table of rocprof-compute, whose dispatches start from `time` on.
fn long(time: u64, dispatches: &[Dispatch]) -> String {
    let mut text = format!("{LONG_HEADINGS}\n");
    for (id, Dispatch { kernel, agent, grid, nanoseconds, counts }) in (0..).zip(dispatches) {
        let start = time + 100_000 * id;
        for (name, count) in *counts {
            text += &format!("{agent},{id},{grid},\"{kernel}\",{start},{},{name},{count}.0\n", start + nanoseconds);
        }
    }
    text
}

fn kernels(report: &Value) -> &Vec<Value> {
    report["kernels"].as_array().unwrap()
}

#[test]
fn the_schema_of_a_database_can_show_that_a_defect_was_fixed() {
    let sandbox = Sandbox::new();
    let connection = database(&sandbox, "out/9_results.db", "(1, 10, 4, NULL), (2, 10, 5, NULL)");
    let on_gfx950 = "UPDATE rocpd_info_agent_X SET name = 'gfx950'";
    connection
        .execute_batch(&format!("{on_gfx950}; UPDATE rocpd_info_pmc_X SET name = 'FETCH_SIZE' WHERE id = 10"))
        .unwrap();
    for (schema, is_flagged) in [("3", true), ("3.0.3", false)] {
        connection.execute("UPDATE rocpd_metadata_X SET value = ?", [schema]).unwrap();
        let report = sandbox.run("report out --format csv").succeeds();
        assert_eq!(report.stdout.contains("known_defect"), is_flagged, "{schema}");
    }
}

#[test]
fn a_database_gives_sums_over_instances_and_the_memory_roof() {
    let sandbox = Sandbox::new();
    let values = "(1, 10, 4, NULL), (1, 10, 5, NULL), (1, 11, 1, NULL), (1, 11, 0, NULL), (1, 10, 999, 1), \
                  (2, 10, 1, NULL), (2, 10, 1, NULL), (2, 11, 4, NULL), (2, 11, 4, NULL)";
    let connection = database(&sandbox, "out/h/9_results.db", values);
    // The other form of the same process is not counted again.
    record(&sandbox, "h/9", &[counted(&[("TCC_HIT", 1)])]);
    let report = sandbox.json("report out");
    assert_eq!((kernels(&report).len(), value(&report, 0, "l2_hit_rate", "Value")), (1, 55.0));
    assert_eq!((&report["kernels"][0]["gpu"], &report["kernels"][0]["seconds"]), (&json!("GPU 0"), &json!(2e-6)));
    assert_eq!(report["peak_bytes_per_second"], 1500e6 * 4.0 * 8192.0 / 8.0);

    connection.execute("UPDATE rocpd_metadata_X SET value = '4.0.0'", []).unwrap();
    sandbox.run("report out/h/9_results.db").exits(2).tells("schema is version 4.0.0");
    sandbox.write("text_results.db", "not a database, but long enough to be taken for the header of one");
    sandbox.run("report text_results.db").exits(2).tells("not a rocpd database");
}

#[test]
fn a_database_and_its_conversion_count_once() {
    let sandbox = Sandbox::new();
    database(&sandbox, "out/h/9_results.db", "(1, 10, 4, NULL)");
    let converted = format!("{HEADINGS}\n1,Agent 1,9,64,k,TCC_HIT,4,1000,2000\n").replace("Dispatch_Id", "dispatch_id");
    sandbox.write("out/csv/out_counter_collection_trace.csv", converted);
    sandbox.write("out/csv/out_agent_info.csv", AGENTS);
    assert_eq!(kernels(&sandbox.json("report out")).len(), 1);
    assert_eq!(value(&sandbox.json("report out/csv"), 0, "TCC_HIT", "Total"), 4.0);
}

#[test]
fn a_replayed_counter_is_not_multiplied() {
    let sandbox = Sandbox::new();
    // Two instances each. The first group ends with TCC_MISS, and the second begins with it.
    let values = "(1, 10, 1, NULL), (1, 10, 2, NULL), (1, 11, 3, NULL), (1, 11, 4, NULL), \
                  (1, 11, 3, NULL), (1, 11, 4, NULL), (1, 12, 5, NULL), (1, 12, 5, NULL)";
    let replayed = |path: &str, values: &str| {
        database(&sandbox, path, values).execute("UPDATE rocpd_metadata_X SET value = '3.0.4'", []).unwrap();
        sandbox.run(&format!("report {path} --format csv")).succeeds()
    };
    let ran = replayed("replay.db", values).tells("kernel replay");
    ran.prints("TCC_MISS,Total,7,ok").prints("L2 hit rate,Value,30,mixed_passes");

    // Neither an earlier schema nor a lone counter can have been replayed.
    database(&sandbox, "earlier.db", values);
    sandbox.run("report earlier.db --format csv").prints("TCC_MISS,Total,14,ok");
    replayed("alone.db", &vec!["(1, 10, 1, NULL)"; 2 * 128].join(", ")).prints("TCC_HIT,Total,256,ok");

    // Replays that have their own times are passes.
    let rows =
        ["SQ_WAVES,2,100,200", "TCC_REQ,9,100,200", "SQ_WAVES,2,300,400", "TCC_HIT,3,300,400", "TCC_MISS,1,300,400"];
    sandbox
        .write("replay.csv", format!("{HEADINGS}\n{}", rows.map(|row| format!("1,Agent 1,9,64,k,{row}\n")).concat()));
    let ran = sandbox.run("report replay.csv --arch gfx942 --format csv").succeeds();
    ran.prints("SQ_WAVES,Total,2,ok").prints("L2 hit rate,Value,75,ok,%,,pass.2,Agent 1,1,1,");
}

#[test]
fn each_table_of_a_workload_is_a_pass_with_its_own_times() {
    let sandbox = Sandbox::new();
    let first = long(1000, &[counted(&[("SQ_WAVES", 1), ("SQ_INSTS_VALU", 10)]); 3]);
    let second = long(9_000_000, &[Dispatch { nanoseconds: 4000, ..counted(&[("SQ_INSTS_LDS", 20)]) }; 3]);
    let rates = |folder: &str| {
        let report = sandbox.json(&format!("report {folder}"));
        ["valu_instruction_rate", "lds_instruction_rate"].map(|id| value(&report, 0, id, "Value").round())
    };
    sandbox.write("w/MI300X/sysinfo.csv", SYSINFO);
    sandbox.write("w/MI300X/results_pmc_perf_0.csv", first.replacen("\n1,1,", "\n1.0,1,", 1).replace('\n', "\r\n"));
    let mut packed = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    packed.write_all(second.as_bytes()).unwrap();
    let packed = packed.finish().unwrap();
    sandbox.write("w/MI300X/results_pmc_perf_1.csv.gz", &packed);
    assert_eq!(rates("w"), [1e7, 5e6]);
    assert_eq!(kernels(&sandbox.json("report w")).len(), 1);

    // `analyze` joins the tables end to end.
    sandbox.write("w/joined/sysinfo.csv", SYSINFO);
    sandbox.write("w/joined/pmc_perf.csv", first + second.split_once('\n').unwrap().1);
    assert_eq!(rates("w/joined"), [1e7, 5e6]);
    sandbox.run("report w").succeeds().tells("2 separate runs (MI300X, joined)");

    sandbox.write("w/MI300X/results_pmc_perf_1.csv.gz", &packed[..packed.len() - 12]);
    assert!(!sandbox.run("report w/MI300X").tells("results_pmc_perf_1.csv.gz").stdout.contains("LDS"));
}

#[test]
fn a_long_table_is_read_alike_across_the_ends_of_its_buffer() {
    let sandbox = Sandbox::new();
    let counts: Vec<_> = (0..6000).map(|count| [("TCC_HIT", count), ("TCC_HIT_sum", 1), ("TCC_MISS", 3)]).collect();
    let dispatches: Vec<_> = counts.iter().map(|counts| Dispatch { kernel: "f(a, b)", ..counted(counts) }).collect();
    sandbox.write("w/sysinfo.csv", SYSINFO);
    for ending in ["\n", "\r\n"] {
        let table = long(0, &dispatches).replace('\n', ending);
        sandbox.write("w/results_pmc_perf_0.csv", table.trim_end());
        let report = sandbox.json("report w TCC_HIT TCC_MISS");
        assert_eq!(["TCC_HIT", "TCC_MISS"].map(|id| value(&report, 0, id, "Total")), [5999.0 * 3000.0, 18_000.0]);
        sandbox.write("w/results_pmc_perf_0.csv", format!("{}x", table.trim_end()));
        sandbox.run("report w").exits(2).tells("results_pmc_perf_0.csv:18001: Counter_Value is `3.0x`");
    }
}

#[test]
fn numbered_accumulators_and_measured_peaks_reach_formulas() {
    let sandbox = Sandbox::new();
    let panel = "Panel Config:\n  data source:\n  - metric_table:\n      id: 101\n      title: T\n      header: {avg: Avg}\n      \
                 metric:\n        Level: {avg: AVG(SQ_ACCUM_PREV_HIRES), coll_level: SQ_LEVEL_WAVES}\n        \
                 Peak: {avg: $HBMBw_empirical_peak / $num_xcd}\n";
    sandbox.write("configs/gfx90a/0100_t.yaml", panel);
    sandbox.write("w/sysinfo.csv", "gpu_arch\ngfx90a\n");
    sandbox.write("w/roofline.csv", "device,HBMBw,HBMBwLow\n0,1388.5,1300\n1,7,7\n");
    let headings =
        "Dispatch_ID,Kernel_Name,GPU_ID,SQ_INST_LEVEL_LDS,SQ_ACCUM_PREV_HIRES,SQ_LEVEL_WAVES,SQ_ACCUM_PREV_HIRES_1";
    sandbox.write("w/pmc_perf.csv", format!("{headings}\n0,k,2,0,5,0,70\n"));
    let report = sandbox.json("report w --config-dir configs --block 1");
    assert_eq!(["1.1.0", "1.1.1"].map(|id| value(&report, 0, id, "Avg")), [70.0, 1388.5]);
}

#[test]
fn the_first_profilers_file_is_read_by_its_headings() {
    let sandbox = Sandbox::new();
    let table = "Index,KernelName,gpu-id,queue-id,pid,grd,wgr,vgpr,sig,obj,L2CacheHit,SQ_INSTS_VALU,DispatchNs,BeginNs,EndNs\n\
                 0,\"k(int, int) [clone .kd]\",0,0,5,64,64,4,0x0,0x7f,12.5,30,1,1000,4000\n\
                 1,\"k(int,\u{a0}int) [clone .kd]\",0,0,5,64,64,4,0x0,0x7f,14.5,30,1,5000,8000\n";
    sandbox.write("old/counters.csv", table);
    for path in ["old", "old/counters.csv"] {
        let report = sandbox.json(&format!("report {path} --arch gfx90a"));
        assert_eq!(value(&report, 0, "L2CacheHit", "Avg"), 13.5);
        assert_eq!(value(&report, 0, "valu_instruction_rate", "Value").round(), 1e7);
    }
    sandbox.run("report old --arch gfx90a -o old/counters.csv").exits(2).tells("profilers record");

    let expected = sandbox.json("report old --arch gfx90a");
    let (headings, rows) = table.split_once('\n').unwrap();
    for saved in [
        format!("{}\n{rows}", headings.to_lowercase()),
        format!("{}\n{rows}", headings.to_uppercase()),
        format!("{headings},Remarks\n{}", rows.replace('\n', ",looks fine\n")),
    ] {
        sandbox.write("old/counters.csv", &saved);
        assert_eq!(sandbox.json("report old --arch gfx90a"), expected, "{saved}");
    }
    sandbox.write("old/counters.csv", table.replace("12.5", "high"));
    sandbox.run("report old --arch gfx90a").exits(2).tells("L2CacheHit is `high`");
}

#[test]
fn a_workload_may_have_a_folder_for_each_rank() {
    let sandbox = Sandbox::new();
    for (rank, waves) in [(0, 20), (10, 100)] {
        sandbox.write(&format!("w/{rank}/sysinfo.csv"), SYSINFO);
        sandbox.write(&format!("w/{rank}/results_pmc_perf_0.csv"), long(0, &[counted(&[("SQ_WAVES", waves)])]));
    }
    let report = sandbox.json("report w SQ_WAVES --as-ranks");
    assert_eq!([0, 1].map(|kernel| value(&report, kernel, "SQ_WAVES", "Total")), [20.0, 100.0]);
    assert_eq!([0, 1].map(|kernel| &report["kernels"][kernel]["rank"]), [0, 10]);
}

#[test]
fn a_dispatch_that_is_there_twice_is_refused() {
    let sandbox = Sandbox::new();
    let once = csv(&[counted(&[("TCC_HIT", 9)])]);
    sandbox.write("twice.csv", format!("{once}1,Agent 1,9,64,k,TCC_HIT,9,5,6\n"));
    sandbox.run("report twice.csv --arch gfx942").exits(2).tells("dispatch 1 is there twice");
}

#[test]
fn a_dispatch_whose_only_value_is_missing_still_took_place() {
    let sandbox = Sandbox::new();
    let table = csv(&[&[("SQ_WAVES", 7)], &[("SQ_WAVES", 5)], &[("SQ_WAVES", 5)]].map(|counts| counted(counts)));
    for missing in ["", "nan"] {
        sandbox.write("saved.csv", table.replace("7.000000", missing));
        let report = sandbox.json("report saved.csv --arch gfx942");
        assert_eq!([&report["kernels"][0]["dispatches"], &report["kernels"][0]["seconds"]], [3.0, 3e-6]);
        let total = field(&report, 0, "SQ_WAVES", "Total");
        assert_eq!((&total["value"], &total["flags"]), (&json!(15.0), &json!(["FIELD_FLAG_SCALED"])));
    }
}
