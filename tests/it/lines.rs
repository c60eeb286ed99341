//! PC samples: `report` on them, alone and beside counters, and `run --lines`.

use std::os::unix::fs::symlink;

use prost_reflect::{DescriptorPool, DynamicMessage, SerializeOptions};
use rusqlite::{Connection, params};
use serde_json::{Value, json};

use crate::made_up::{GFX942, PERCENT, launch, record};
use crate::recordings::database;
use crate::run::{self, calls};
use crate::support::{Ran, Sandbox};

const REASON: &str = "ROCPROFILER_PC_SAMPLING_INSTRUCTION_NOT_ISSUED_REASON_";
const HEADINGS: &str = "Sample_Timestamp,Exec_Mask,Dispatch_Id,Instruction,Instruction_Comment,Correlation_Id";
const KERNELS: [&str; 2] = ["gemm", "copy<int, 2>(int*)"];

/// A number of samples, with their dispatch, instruction, comment and reason. A wave with no reason has issued.
type Samples<'a> = (usize, u32, &'a str, &'a str, &'a str);

/// Dispatch 1 has 100 samples.
const PROFILE: [Samples; 7] = [
    (40, 1, "s_waitcnt lgkmcnt(0)", "/src/a,b/gemm.hip:12", "WAITCNT"),
    (10, 1, "ds_read_b32 v1, v0", "/src/a,b/gemm.hip:12", ""),
    (30, 1, "s_waitcnt vmcnt(0)", "/inc/tile.h:3 -> /inc/load.h:9 -> /src/a,b/gemm.hip:20", "WAITCNT"),
    (15, 1, "s_barrier", "/src/a,b/gemm.hip:?", "BARRIER_WAIT"),
    (5, 1, "", "Unrecognized code object id, physical virtual address of PC:140", "OTHER_WAIT"),
    (3, 2, "s_waitcnt vmcnt(0)", "", "WAITCNT"),
    (1, 2, "v_mov_b32 v0, v1", "", ""),
];

fn each<'a>(profile: &[Samples<'a>]) -> impl Iterator<Item = (u32, &'a str, &'a str, u8, String)> {
    profile.iter().flat_map(|&(count, dispatch, text, comment, reason)| {
        let written = format!("{REASON}{}", if reason.is_empty() { "OTHER_WAIT" } else { reason });
        std::iter::repeat_n((dispatch, text, comment, reason.is_empty().into(), written), count)
    })
}

fn stochastic_table(profile: &[Samples]) -> String {
    let mut table = format!("{HEADINGS},Wave_Issued_Instruction,Instruction_Type,Stall_Reason,Wave_Count\n");
    for (dispatch, text, comment, issued, reason) in each(profile) {
        table += &format!("5,15,{dispatch},\"{text}\",\"{comment}\",{dispatch},{issued},\"TYPE\",\"{reason}\",4\n");
    }
    table
}

fn write_trace(sandbox: &Sandbox, prefix: &str) {
    let trace = format!("Dispatch_Id,Kernel_Name,Agent_Id\n1,\"{}\",1\n2,\"{}\",1\n", KERNELS[0], KERNELS[1]);
    sandbox.write(&format!("{prefix}_kernel_trace.csv"), trace);
}

fn write_csv(sandbox: &Sandbox, prefix: &str, profile: &[Samples]) {
    sandbox.write(&format!("{prefix}_pc_sampling_stochastic.csv"), stochastic_table(profile));
    write_trace(sandbox, prefix);
}

fn json_output(profile: &[Samples]) -> String {
    let mut samples = Vec::new();
    for (position, (dispatch, text, _, issued, reason)) in each(profile).enumerate() {
        let record = json!({ "dispatch_id": dispatch, "wave_issued": issued, "snapshot": { "stall_reason": reason } });
        samples.push(json!({ "record": record, "inst_index": if text.is_empty() { -1 } else { position as i64 } }));
    }
    let (texts, comments): (Vec<_>, Vec<_>) = each(profile).map(|sample| (sample.1, sample.2)).unzip();
    let symbols = [0, 1].map(|at| json!({ "kernel_id": 7 + at, "formatted_kernel_name": KERNELS[at] }));
    let dispatches = [0, 1].map(|at| json!({ "dispatch_info": { "dispatch_id": 1 + at, "kernel_id": 7 + at } }));
    let process = json!({
        "strings": { "pc_sample_instructions": texts, "pc_sample_comments": comments },
        "kernel_symbols": symbols,
        "buffer_records": { "kernel_dispatch": dispatches, "pc_sample_stochastic": samples },
    });
    json!({ "rocprofiler-sdk-tool": [process] }).to_string()
}

/// A database of schema 3.1 with no counters. Each item of `profile` has an address of its own.
fn write_database(sandbox: &Sandbox, path: &str, profile: &[Samples]) -> Connection {
    let connection = database(sandbox, path, "(1, 10, 4, NULL)");
    let tables = "BEGIN; DELETE FROM rocpd_pmc_event_X; UPDATE rocpd_metadata_X SET value = '3.1.0';
        DELETE FROM rocpd_info_kernel_symbol_X; UPDATE rocpd_kernel_dispatch_X SET kernel_id = dispatch_id;
        CREATE TABLE rocpd_gpu_pc_sample_X
            (pid, dispatch_id, code_object_id, code_object_offset, wave_issued, stall_reason);
        CREATE TABLE rocpd_disassembly_data_X (code_object_id, code_object_offset, instruction, comment);";
    connection.execute_batch(tables).unwrap();
    for (id, name) in (1..).zip(KERNELS) {
        connection
            .execute("INSERT INTO rocpd_info_kernel_symbol_X VALUES (?, '', ?, 0, 8, 0, 16)", params![id, name])
            .unwrap();
    }
    for (offset, &(count, dispatch, text, comment, reason)) in (0..).step_by(16).zip(profile) {
        let object = i32::from(!text.is_empty());
        let number =
            [("WAITCNT", 3), ("BARRIER_WAIT", 5)].iter().find(|named| named.0 == reason).map_or(8, |named| named.1);
        for _ in 0..count {
            let sample = params![dispatch, object, offset, reason.is_empty(), number];
            connection.execute("INSERT INTO rocpd_gpu_pc_sample_X VALUES (9, ?, ?, ?, ?, ?)", sample).unwrap();
        }
        let code = params![object, offset, text, comment];
        connection.execute("INSERT INTO rocpd_disassembly_data_X VALUES (?, ?, ?, ?)", code).unwrap();
    }
    connection.execute_batch("COMMIT").unwrap();
    connection
}

fn samples_of(report: &Value, kernel: usize) -> &Value {
    &report["kernels"][kernel]["pc_samples"]
}

#[test]
fn each_kernel_has_its_hottest_lines_with_their_intervals_and_waits() {
    let sandbox = Sandbox::new();
    write_csv(&sandbox, "out/1", &PROFILE);
    let report = sandbox.json("report out");
    let (gemm, first) = (samples_of(&report, 0), &samples_of(&report, 0)["lines"][0]);
    assert_eq!((&gemm["samples"], &first["line"], &first["share"]), (&json!(100), &json!(12), &json!(0.5)));
    // A wave that issued has a reason in the file too, which means nothing.
    let states = json!([
        { "state": "waitcnt", "waits_for": "LDS or scalar loads", "samples": 40 },
        { "state": "issued", "waits_for": "", "samples": 10 },
    ]);
    assert_eq!(first["states"], states);
    assert_eq!(report["kernels"][1]["name"], KERNELS[1]);

    let table = sandbox.run("report out").succeeds().prints("50.0%  40.4 to 59.6%").prints("tile.h:3 in gemm.hip:20");
    let table = table.prints("100% wait at a barrier").prints("(not decoded)").prints("75.0%  30.1 to 95.4%");
    assert_eq!(table.stdout.matches("with -g").count(), 1, "only the second kernel lacks lines");
    sandbox
        .run("report out --format csv")
        .succeeds()
        .prints("gemm,,\"/src/a,b/gemm.hip\",12,,s_waitcnt lgkmcnt(0),50,0.5,");
    assert_eq!(sandbox.json("report out -k copy")["kernels"].as_array().unwrap().len(), 1);
    sandbox.run("report out --dispatches 2-").succeeds().tells("do not apply");
}

#[test]
fn every_format_and_a_file_that_was_saved_again_give_the_same_report() {
    let sandbox = Sandbox::new();
    write_csv(&sandbox, "csv/1", &PROFILE);
    sandbox.write("json/1_results.json", json_output(&PROFILE));
    write_csv(&sandbox, "both/1", &PROFILE);
    sandbox.write("both/1_results.json", json_output(&PROFILE));
    write_database(&sandbox, "both/1_results.db", &PROFILE);
    write_database(&sandbox, "rocpd/1_results.db", &PROFILE);
    write_database(&sandbox, "renamed/step.db", &PROFILE);
    write_database(&sandbox, "no-table/1_results.db", &PROFILE);
    sandbox.write("no-table/1_results.json", json_output(&PROFILE));
    let parsed: Value = serde_json::from_str(&json_output(&PROFILE)).unwrap();
    sandbox.write("indented/1_results.json", format!("{parsed:#}"));
    // With a column in front, no row takes the fast path.
    let saved: String = stochastic_table(&PROFILE).lines().map(|line| format!("x,{line}\r\n")).collect();
    sandbox.write("saved/1_pc_sampling_stochastic.csv", saved);
    write_trace(&sandbox, "saved/1");
    let expected = sandbox.json("report csv");
    let files = ["json/1_results.json", "rocpd/1_results.db", "csv/1_pc_sampling_stochastic.csv"];
    for path in ["json", "rocpd", "renamed", "both", "no-table", "saved", "indented"].into_iter().chain(files) {
        assert_eq!(sandbox.json(&format!("report {path}")), expected, "{path}");
    }
    for (name, content) in [("stalls.CSV", stochastic_table(&PROFILE)), ("stalls.json", json_output(&PROFILE))] {
        sandbox.write(name, content);
        sandbox.run(&format!("report {name}")).succeeds().prints("gemm.hip:12");
    }
    sandbox.run("report json -o json/1_results.json").exits(2).tells("another name");
}

#[test]
fn a_database_without_its_code_gives_addresses_and_says_how_to_get_lines() {
    let sandbox = Sandbox::new();
    let connection = write_database(&sandbox, "out/9_results.db", &PROFILE);
    connection.execute_batch("DELETE FROM rocpd_disassembly_data_X").unwrap();
    let table = sandbox.run("report out").succeeds().tells("--complete-isa-decode");
    let table = table.prints("(offset 0x20 in code object 1)").prints("100% wait (waitcnt)");
    assert!(!table.stdout.contains("with -g"), "the database does not show how the kernel was built");
}

#[test]
fn the_samples_in_a_database_join_the_counters_of_another() {
    let sandbox = Sandbox::new();
    write_database(&sandbox, "out/sampled/9_results.db", &PROFILE);
    let counted = database(&sandbox, "out/counted/9_results.db", "(1, 10, 4, NULL), (2, 10, 5, NULL)");
    counted.execute_batch("UPDATE rocpd_info_kernel_symbol_X SET display_name = 'gemm'").unwrap();
    let report = sandbox.json("report out");
    assert_eq!((&report["kernels"][0]["dispatches"], &samples_of(&report, 0)["samples"]), (&json!(2), &json!(100)));
    assert!(!report["warnings"].to_string().contains("no counters"), "{}", report["warnings"]);
}

#[test]
fn the_processes_of_a_merged_database_are_kept_apart() {
    let sandbox = Sandbox::new();
    let connection = write_database(&sandbox, "merged.db", &PROFILE);
    for table in ["metadata", "pmc_event", "kernel_dispatch", "info_kernel_symbol", "gpu_pc_sample", "disassembly_data"]
    {
        connection.execute_batch(&format!("CREATE TABLE rocpd_{table}_Y AS SELECT * FROM rocpd_{table}_X")).unwrap();
    }
    connection.execute_batch("UPDATE rocpd_gpu_pc_sample_Y SET pid = 10").unwrap();
    let apart = sandbox.json("report merged.db");
    assert_eq!((&apart["kernels"][0]["run"], &samples_of(&apart, 0)["samples"]), (&json!("merged/10"), &json!(100)));
    assert_eq!(samples_of(&sandbox.json("report merged.db --as-ranks"), 0)["samples"], 200);
}

#[test]
fn a_file_that_is_cut_short_or_has_no_samples_is_refused() {
    let sandbox = Sandbox::new();
    let (table, output) = (stochastic_table(&PROFILE), json_output(&PROFILE));
    sandbox.write("csv/1_pc_sampling_stochastic.csv", &table[..table.len() - 80]);
    sandbox.run("report csv").exits(2).tells("105").tells("cut short");
    sandbox.write("json/1_results.json", &output[..output.len() - 80]);
    sandbox.run("report json").exits(2).tells("cut short");
    write_csv(&sandbox, "none/1", &[]);
    sandbox.run("report none").exits(2).tells("no samples");
}

#[test]
fn a_host_trap_shows_only_waits_for_memory_and_needs_a_trace_for_its_kernels() {
    let sandbox = Sandbox::new();
    let rows = "1,1,4,\"s_wait_dscnt 0x0\",\"\",4\n".repeat(3) + "1,1,5,\"v_add_f32 v0, v0, v2\",\"\",5\n";
    sandbox.write("out/r_pc_sampling_host_trap.csv", format!("{HEADINGS}\n{rows}"));
    let report = sandbox.run("report out --format json").succeeds().tells("--kernel-trace").json();
    let lines = &samples_of(&report, 0)["lines"];
    assert_eq!(lines[0]["states"], json!([{ "state": "waitcnt", "waits_for": "LDS", "samples": 3 }]));
    assert_eq!(lines[1]["states"], json!([]));
}

#[test]
fn processes_are_added_up_only_if_they_are_ranks() {
    let sandbox = Sandbox::new();
    for prefix in ["two/before/1", "two/after/1", "ranks/rank_0/out", "ranks/rank_1/out"] {
        write_csv(&sandbox, prefix, &PROFILE);
    }
    let apart = sandbox.run("report two --format json").succeeds().tells("--as-ranks").json();
    assert_eq!((&apart["kernels"][0]["run"], &samples_of(&apart, 0)["samples"]), (&json!("after/1"), &json!(100)));
    for arguments in ["report two --as-ranks", "report ranks"] {
        assert_eq!(samples_of(&sandbox.json(arguments), 0)["samples"], 200);
    }
}

#[test]
fn a_finding_points_only_to_the_waits_that_fit_it() {
    let sandbox = Sandbox::new();
    let counts =
        [("SQ_LDS_BANK_CONFLICT", 50.0 * PERCENT), ("SQ_LDS_IDX_ACTIVE", 90.0 * PERCENT), ("GRBM_GUI_ACTIVE", 16e6)];
    record(&sandbox, "out", GFX942, &[launch("gemm").counting(&counts)]);
    write_csv(&sandbox, "out/samples/9", &PROFILE);
    let pointer = "waves wait for LDS or scalar loads at gemm.hip:12 (40.0%).";
    let markdown = sandbox.run("report out --format md").succeeds().prints(pointer).tells("3.8% of the PC samples");
    assert!(!markdown.stderr.contains("no counters"), "{}", markdown.stderr);
    for format in ["table", "html"] {
        sandbox
            .run(&format!("report out --format {format}"))
            .succeeds()
            .prints(pointer)
            .prints("tile.h:3 in gemm.hip:20");
    }

    let report = sandbox.json("report out");
    let samples = samples_of(&report, 0);
    let ids: Vec<&Value> = samples["findings"].as_array().unwrap().iter().map(|finding| &finding["id"]).collect();
    assert_eq!(ids, ["lds_bank_conflicts"]);
    assert!(samples_of(&sandbox.json("report out --by dispatch"), 0).is_null());

    let pool = DescriptorPool::decode(rocpmc::api::DESCRIPTORS).unwrap();
    let message = DynamicMessage::deserialize(pool.get_message_by_name("rocpmc.v1.KernelSamples").unwrap(), samples);
    let options = SerializeOptions::new().use_proto_field_name(true).skip_default_fields(false);
    assert_eq!(*samples, message.unwrap().serialize_with_options(serde_json::value::Serializer, &options).unwrap());

    write_csv(&sandbox, "out/samples/9", &PROFILE[1..3]);
    sandbox.run("report out").succeeds().prints("In 40 PC samples, no wave is seen to wait for LDS");
    write_csv(
        &sandbox,
        "out/samples/9",
        &[(9, 1, "s_waitcnt vmcnt(0) lgkmcnt(0)", "a.h:? -> k.hip:7", "WAITCNT"), PROFILE[1]],
    );
    sandbox.run("report out").succeeds().prints("Of 19 PC samples, 47.4% may wait for LDS").prints("k.hip:7");
    sandbox.write("out/samples/9_pc_sampling_stochastic.csv", format!("{HEADINGS}\n1,2"));
    sandbox.run("report out").succeeds().prints("lds_bank_conflicts").tells("PC samples are left out");
}

#[test]
fn each_of_two_runs_gets_the_samples_below_its_folder() {
    let sandbox = Sandbox::new();
    for (run, profile) in [("before", &PROFILE[..4]), ("after", &PROFILE[..1])] {
        record(&sandbox, &format!("out/{run}"), GFX942, &[launch("gemm").counting(&[("SQ_WAVES", 4.0)])]);
        write_csv(&sandbox, &format!("out/{run}/samples/9"), profile);
    }
    let report = sandbox.json("report out");
    let of_run = |run| (0..2).find(|entry| report["kernels"][entry]["run"] == run).unwrap();
    assert_eq!(["before", "after"].map(|run| samples_of(&report, of_run(run))["samples"].clone()), [95, 40]);
    sandbox.run("report out --as-ranks --by rank").succeeds().tells("do not add them up");
}

#[test]
fn a_page_has_source_only_if_asked_and_then_as_text() {
    let sandbox = Sandbox::new();
    let source = sandbox.write("k.hip", "far\n\n\n\nnear\nsecret<script>\n");
    let comment = format!("{}:6", source.display());
    write_csv(&sandbox, "out/1", &[(2, 1, "s_nop 0", &comment, ""), (1, 1, "s_nop 0", "/gone/<b>.hip:1", "")]);
    let plain = sandbox.run("report out --format html").succeeds().prints("k.hip:6").prints("&lt;b&gt;.hip:1");
    assert!(!plain.stdout.contains("secret"));
    let page = sandbox.run("report out --format html --with-source").succeeds().tells("/gone/<b>.hip");
    assert!(!page.prints("5  near").prints("6  secret&lt;script&gt;").stdout.contains("1  far"));
    sandbox.run("report out --with-source").exits(2).tells(".html");
}

fn with_lister() -> Sandbox {
    let sandbox = run::sandbox();
    symlink("rocprofv3", sandbox.path("rocm/bin/rocprofv3-avail")).unwrap();
    sandbox
}

#[test]
fn a_run_samples_last_and_by_the_best_method_that_the_gpu_has() {
    let cases = [
        ("host_trap stochastic", json!(["stochastic", "cycles", 1 << 20])),
        ("host_trap", json!(["host_trap", "time", 512])),
    ];
    for (offered, expected) in cases {
        let sandbox = with_lister();
        let mut command = sandbox.command(&format!("{} --lines -- true", run::RUN));
        let ran = Ran::of(command.env("STAND_IN_SAMPLES", offered).env("STAND_IN_GROWTH", "1")).succeeds();
        assert!(
            !ran.tells("will run 3 times")
                .prints("app.hip:7")
                .prints("wait for vector memory")
                .stderr
                .contains("warning")
        );
        let [first, _, last] = &calls(&sandbox)[..] else { panic!("two passes and one more run were expected") };
        assert!(first["pc_sampling_method"].is_null() && last["pmc"].is_null());
        assert_eq!(
            json!([last["pc_sampling_method"], last["pc_sampling_unit"], last["pc_sampling_interval"]]),
            expected
        );
        assert_eq!(samples_of(&sandbox.json("report out -k small"), 0)["samples"], 8);
        sandbox.run("report out/lines").succeeds().prints("PC samples of 2 kernels");
    }
}

#[test]
fn repeats_are_sampled_once_and_can_still_be_compared() {
    let sandbox = with_lister();
    let command = format!("{} --lines --repeat 2", run::RUN);
    let script = sandbox.run(&format!("{command} --dry-run -- true")).succeeds();
    assert_eq!(script.prints("out/run_2/lines").stdout.matches("--pc-sampling-method=stochastic").count(), 1);
    sandbox.run(&format!("{command} -- true")).succeeds().prints("app.hip:7");
    assert_eq!(calls(&sandbox).len(), 5);
    assert!(!sandbox.run("diff out/run_1 out/run_2").succeeds().stderr.contains("no counters"));
}

#[test]
fn a_gpu_that_cannot_sample_is_refused_before_anything_runs() {
    let command = format!("{} --lines -- true", run::RUN);
    let sandbox = with_lister();
    Ran::of(sandbox.command(&command).env("STAND_IN_SAMPLES", ""))
        .exits(3)
        .tells("no gfx942 that can sample")
        .tells("--lines");
    assert!(!sandbox.path("out").exists() && !sandbox.path("calls.jsonl").exists());
    run::sandbox().run(&command).exits(3).tells("rocprofv3-avail");
}

#[test]
fn the_counters_are_reported_although_sampling_gave_nothing() {
    let sandbox = with_lister();
    let mut command = sandbox.command(&format!("{} --lines -- true", run::RUN));
    Ran::of(command.env("STAND_IN_DROPS", "samples")).succeeds().prints("small").tells("no PC samples");

    // The run that samples reads the same input as the only pass, and then fails.
    let sandbox = with_lister();
    let script = "sh -c 'cat >> seen; test $(wc -l < calls.jsonl) = 1 || exit 7'";
    let mut command = sandbox.command(&format!("run --mock mi300x -d out SQ_WAVES --lines -- {script}"));
    command.stdin(std::fs::File::open(sandbox.write("input", "x")).unwrap());
    Ran::of(&mut command).exits(7).prints("small").tells("status 7");
    assert_eq!(sandbox.read("seen"), "xx");
    assert!(!sandbox.path("out/lines").exists());
}
