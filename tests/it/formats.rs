//! Recordings of older profilers, kernel traces, and files in awkward states.

use std::fmt::Write as _;
use std::io::Write;

use serde_json::json;

use crate::recordings::database;
use crate::report::{AGENTS, HEADINGS, counted, field, record, value};
use crate::support::Sandbox;

/// Writes a trace of 20 dispatches that spill to scratch, each of which takes about so many `nanoseconds`.
fn trace(sandbox: &Sandbox, start: &str, nanoseconds: u64) {
    let mut text =
        "Kind,Agent_Id,Thread_Id,Dispatch_Id,Kernel_Name,Start_Timestamp,End_Timestamp,Scratch_Size,VGPR_Count,\
                    Workgroup_Size_X,Workgroup_Size_Y,Workgroup_Size_Z,Grid_Size_X,Grid_Size_Y,Grid_Size_Z\n"
            .to_owned();
    for id in 1..=20 {
        let (start, end) = (id << 30, (id << 30) + nanoseconds + id % 2);
        writeln!(text, "KERNEL_DISPATCH,Agent 1,9,{id},\"f(a, b)\",{start},{end},512,32,16,16,1,4096,1024,2").unwrap();
    }
    sandbox.write(&format!("{start}_kernel_trace.csv"), text);
    sandbox.write(&format!("{start}_agent_info.csv"), AGENTS);
}

fn names_in(sandbox: &Sandbox, folder: &str) -> Vec<std::ffi::OsString> {
    let mut names: Vec<_> = sandbox.path(folder).read_dir().unwrap().map(|entry| entry.unwrap().file_name()).collect();
    names.sort();
    names
}

#[test]
fn a_kernel_trace_gives_times_launches_and_a_gate() {
    let sandbox = Sandbox::new();
    trace(&sandbox, "before/t", 1_000_000);
    trace(&sandbox, "after/t", 1_300_000);
    for path in ["before", "before/t_kernel_trace.csv"] {
        let kernel = &sandbox.json(&format!("report {path}"))["kernels"][0];
        assert_eq!(
            [&kernel["seconds"], &kernel["grid_size"], &kernel["workgroup_size"]],
            [0.02000001, 8388608.0, 256.0]
        );
        assert!(kernel["findings"].to_string().contains("scratch"), "{kernel}");
    }
    sandbox.run("diff before after --fail-if time>+5%").exits(1).prints("+30.0%");
    sandbox.run("diff after before --fail-if time>+5%").succeeds();

    database(&sandbox, "traced.db", "(1, 10, 1, NULL)").execute("DELETE FROM rocpd_pmc_event_X", []).unwrap();
    let kernel = &sandbox.json("report traced.db")["kernels"][0];
    assert_eq!([&kernel["seconds"], &kernel["dispatches"], &kernel["grid_size"]], [2e-6, 2.0, 64.0]);
}

#[test]
fn a_trace_gives_way_to_counters() {
    let sandbox = Sandbox::new();
    record(&sandbox, "h/9", &[counted(&[("SQ_WAVES", 1)])]);
    trace(&sandbox, "out/h/9", 1000);
    assert_eq!(sandbox.run("report out").prints("1 kernel").stderr, "");
    trace(&sandbox, "out/h/12", 1000);
    sandbox.run("report out").prints("1 kernel").tells("12_kernel_trace.csv: it has no counters");
}

#[test]
fn the_folders_of_rocprofv2_are_passes() {
    let sandbox = Sandbox::new();
    for (pass, counter, count) in [(1, "TCC_HIT_sum", 30), (2, "TCC_MISS_sum", 10)] {
        let headings = "Dispatch_ID,GPU_ID,Queue_ID,PID,TID,Grid_Size,Arch_VGPR,Wave_Size,Kernel_Name,Start_Timestamp,End_Timestamp";
        let row = format!("0,2,1,7{pass},7{pass},4096,16,64,\"k(a, b) (.kd)\",{pass}000,{pass}500,{count}.000000");
        sandbox.write(&format!("out/pmc_{pass}/results_7{pass}.csv"), format!("{headings},{counter}\n\n{row}\n"));
    }
    let report = sandbox.json("report out --arch mi210");
    assert_eq!((&report["passes"], value(&report, 0, "l2_hit_rate", "Value")), (&json!(["pmc_1", "pmc_2"]), 75.0));
    assert_eq!(value(&sandbox.json("report out/pmc_1/results_71.csv --arch mi210"), 0, "TCC_HIT_sum", "Total"), 30.0);
}

#[test]
fn a_pivoted_table_has_merged_its_passes() {
    let sandbox = Sandbox::new();
    sandbox.write(
        "p.csv",
        "Dispatch_Id,Agent_Id,Kernel_Name,Queue_Id,TCC_HIT_sum,TCC_MISS_sum\n1,2,\"k(a, b)\",1,3.0,1.0\n",
    );
    sandbox.run("report p.csv --arch mi300x --format csv").prints("Value,75,mixed_passes").tells("collected together");
}

#[test]
fn the_system_file_of_omniperf_gives_the_facts_of_its_gpu() {
    let sandbox = Sandbox::new();
    sandbox.write(
        "w/sysinfo.csv",
        "host_name,gpu_soc,numSE,numCU,numSIMD,sclk,mclk,name,hbmBW\nnode,gfx90a,8,104,4,1700,1600,mi200,1638.4\n",
    );
    sandbox.write("w/pmc_perf.csv", "Index,KernelName,gpu-id,SQ_INSTS_VALU_MFMA_MOPS_F64,BeginNs,EndNs\n0,k,0,1,5,9\n");
    let report = sandbox.json("report w");
    assert_eq!((&report["peak_bytes_per_second"], &report["kernels"][0]["host"]), (&json!(1638.4e9), &json!("node")));
    assert_eq!(value(&report, 0, "mfma_f64_rate", "Peak"), 104.0 * 1700e6 * 256.0);
}

#[test]
fn a_gpu_has_the_number_that_agents_shows_however_the_profiler_labels_it() {
    let agents = "Node_Id,Logical_Node_Id,Agent_Type,Name\n0,0,CPU,c\n2,1,GPU,gfx90a\n9,2,GPU,gfx942\n";
    for label in ["Agent 2", "Agent 9", "GPU 1", "2"] {
        let sandbox = Sandbox::new();
        sandbox.write("out/9_agent_info.csv", agents);
        sandbox.write("out/9_counter_collection.csv", format!("{HEADINGS}\n1,{label},9,64,k,SQ_WAVES,1,5,9\n"));
        let report = sandbox.json("report out --gpu 1");
        assert_eq!([&report["arch"], &report["kernels"][0]["gpu"]], ["gfx942", "GPU 1"], "{label}");
    }
}

#[test]
fn kernels_that_share_a_name_keep_their_own_registers() {
    let sandbox = Sandbox::new();
    let other = "INSERT INTO rocpd_info_kernel_symbol_X VALUES (2, '_Z1k', 'k', 0, 64, 0, 16);
                 UPDATE rocpd_kernel_dispatch_X SET kernel_id = 2 WHERE dispatch_id = 2";
    database(&sandbox, "tuned.db", "(1, 10, 1, NULL), (2, 10, 1, NULL)").execute_batch(other).unwrap();
    let rows = "1,1,9,64,k,TCC_HIT,1,10,20,8,0\n2,1,9,64,k,TCC_HIT,1,30,40,64,0";
    sandbox.write("tuned.csv", format!("{HEADINGS},VGPR_Count,Accum_VGPR_Count\n{rows}\n"));
    for path in ["tuned.db", "tuned.csv"] {
        let report = sandbox.json(&format!("report {path} vector_registers --by dispatch --arch gfx942"));
        assert_eq!([0, 1].map(|entry| value(&report, entry, "vector_registers", "Value")), [8.0, 64.0]);
    }
}

#[test]
fn a_region_holds_only_the_kernels_of_its_own_thread() {
    let sandbox = Sandbox::new();
    let rows = "1,1,9,64,k,SQ_WAVES,1,110,120,9\n2,1,9,64,k,SQ_WAVES,2,130,140,10";
    sandbox.write("out/9_counter_collection.csv", format!("{HEADINGS},Thread_Id\n{rows}\n"));
    let markers = "Function,Thread_Id,Correlation_Id,Start_Timestamp,End_Timestamp\nsolve,9,7,100,200\n";
    sandbox.write("out/9_marker_api_trace.csv", markers);
    assert_eq!(value(&sandbox.json("report out --arch gfx942 --region solve"), 0, "SQ_WAVES", "Total"), 1.0);

    let connection = database(&sandbox, "marked.db", "(1, 10, 1, NULL), (2, 10, 2, NULL)");
    let on_two_threads = "UPDATE rocpd_region_X SET start = 500; UPDATE rocpd_event_X SET stack_id = 22 WHERE id = 1; \
                          UPDATE rocpd_kernel_dispatch_X SET tid = 10 WHERE event_id = 1";
    for (change, hits) in [(on_two_threads, 2.0), ("UPDATE rocpd_region_X SET name_id = 2", 3.0)] {
        connection.execute_batch(change).unwrap();
        assert_eq!(value(&sandbox.json("report marked.db --region solve"), 0, "TCC_HIT", "Total"), hits);
    }
}

#[test]
fn a_packed_or_logged_database_is_read_and_nothing_is_left_beside_it() {
    let sandbox = Sandbox::new();
    let connection = database(&sandbox, "live/9_results.db", "(1, 10, 4, NULL)");
    let copy = |name: &str, to: &str| {
        sandbox.write(&format!("{to}/{name}"), std::fs::read(sandbox.path("live").join(name)).unwrap())
    };
    let mut packed = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    packed.write_all(&std::fs::read(sandbox.path("live/9_results.db")).unwrap()).unwrap();
    sandbox.write("packed/9_results.db.gz", packed.finish().unwrap());

    connection.execute_batch("PRAGMA journal_mode = wal; UPDATE rocpd_pmc_event_X SET value = 5").unwrap();
    copy("9_results.db", "with_log");
    copy("9_results.db-wal", "with_log");
    drop(connection);
    copy("9_results.db", "closed?#%");
    for (folder, hits) in [("packed", 4.0), ("with_log", 5.0), ("closed?#%", 5.0)] {
        let before = names_in(&sandbox, folder);
        assert_eq!(value(&sandbox.json(&format!("report {folder}")), 0, "TCC_HIT", "Total"), hits);
        assert_eq!(names_in(&sandbox, folder), before);
    }
}

#[test]
fn a_file_that_cannot_be_read_is_called_what_it_is() {
    let sandbox = Sandbox::new();
    let connection = database(&sandbox, "locked.db", "(1, 10, 4, NULL)");
    connection.execute_batch("BEGIN EXCLUSIVE").unwrap();
    sandbox.write("a/out.tgz", "a;b");
    sandbox.write("b/out.tar.gz", "a;b");
    sandbox.write("9_results.json", "{}");
    for (path, cause) in
        [("locked.db", "locked"), ("a/out.tgz", "archive"), ("b", "archive"), ("9_results.json", "output-format")]
    {
        assert!(!sandbox.run(&format!("report {path}")).exits(2).tells(cause).stderr.contains("damaged"));
    }
}

#[test]
fn a_table_that_lacks_rows_at_random_gives_estimates_of_every_counter() {
    let (sandbox, mut chance) = (Sandbox::new(), fastrand::Rng::with_seed(1));
    let mut text = format!("{HEADINGS}\n");
    for id in 1..=500 {
        for channel in (0..12).filter(|_| chance.u8(..5) > 0) {
            writeln!(text, "{id},1,9,64,k,TCC_HIT[{channel}],{channel},{id}000,{id}500").unwrap();
        }
    }
    sandbox.write("sparse.csv", text);
    let report = sandbox.json("report sparse.csv --arch gfx942");
    assert_eq!(report["kernels"][0]["dispatches"], 500);
    for channel in 0..12 {
        let total = field(&report, 0, &format!("TCC_HIT[{channel}]"), "Total");
        assert_eq!(total["value"].as_f64().unwrap().round(), f64::from(500 * channel));
        assert_eq!(total["flags"], json!(["FIELD_FLAG_SCALED"]));
    }
}
