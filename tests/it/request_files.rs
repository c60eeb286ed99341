//! Reading the request files that people have.

use std::fs::File;

use serde_json::json;

use crate::plans::{definition_file, each, passes};
use crate::support::{Ran, Sandbox};

fn plan(name: &str, content: impl AsRef<[u8]>, arguments: &str) -> Ran {
    let sandbox = Sandbox::new();
    sandbox.write(name, content);
    sandbox.run(&format!("plan --arch gfx942 -i {name} --format json {arguments}"))
}

#[test]
fn every_way_to_write_a_row_gives_the_same_pass() {
    let clean = "pmc: SQ_WAVES TCC_HIT[3] TCC_HIT[4] GRBM_COUNT:device=1\n";
    let utf16 =
        |encode: fn(u16) -> [u8; 2]| format!("\u{feff}{clean}").encode_utf16().flat_map(encode).collect::<Vec<u8>>();
    let names = r#"["SQ_WAVES", "TCC_HIT[3-4]", "GRBM_COUNT:device=1"]"#;
    let files: [(&str, Vec<u8>); 13] = [
        ("in.txt", clean.into()),
        ("in.txt", "# old\r\n#pmc: X\r\n  PMC : sq_waves,\ttcc_hit[3-4] , grbm_count : device = 1 # why\r\n".into()),
        ("in.txt", format!("\u{feff}{clean}\ngpu:\nrange:\nkernel:\n").into()),
        ("in.txt", clean.replace('\n', "\r").replace(' ', "\u{a0}").into()),
        ("in.txt", utf16(u16::to_le_bytes)),
        ("in.txt", utf16(u16::to_be_bytes)),
        ("in.list", "SQ_WAVES\n\nTCC_HIT[3:4]; GRBM_COUNT:device=1".into()),
        ("in.json", format!("{{\n\t\"jobs\": [{{\"pmc\": {names}}}]\n}}").into()),
        ("in.yaml", format!("jobs:\n  - pmc: {names}").into()),
        ("in.YML", "pmc: SQ_WAVES TCC_HIT[3-4] GRBM_COUNT:device=1".into()),
        ("in.yaml", "jobs:\n- pmc:\n  - SQ_WAVES # a\n  - TCC_HIT[3-4]\n  - GRBM_COUNT:device=1\n".into()),
        ("no-suffix", format!("# why\njobs: [pmc: {names}]").into()),
        ("in.yaml", format!("jobs:\n- pmc: &all {names}\n- pmc: *all").into()),
    ];
    for (name, content) in files {
        let planned = plan(name, &content, "").succeeds();
        assert_eq!(passes(&planned.json()), [clean[5..].trim()], "{}", String::from_utf8_lossy(&content));
        assert!(planned.stderr.lines().all(|line| line.contains("channels are numbered")), "{}", planned.stderr);
    }
}

#[test]
fn a_dash_is_standard_input() {
    let sandbox = Sandbox::new();
    let input = File::open(sandbox.write("in", r#"{"jobs": [{"pmc": ["SQ_WAVES"]}]}"#)).unwrap();
    let planned = Ran::of(sandbox.command("plan --arch gfx942 -i - --format json").stdin(input));
    assert_eq!(passes(&planned.succeeds().json()), ["SQ_WAVES"]);
}

#[test]
fn rows_stay_whole_and_are_merged_unless_repacked() {
    let rows = "pmc: GRBM_COUNT GRBM_GUI_ACTIVE\npmc: GRBM_COUNT GRBM_SPI_BUSY\npmc: GRBM_GUI_ACTIVE GRBM_SPI_BUSY\npmc: SQ_WAVES";
    let count = |arguments| passes(&plan("in.txt", rows, arguments).succeeds().json()).len();
    assert_eq!([count(""), count("--repack")], [3, 2]);
    plan("in.txt", rows, "--max-passes 2").exits(2).tells("--repack would let the rows be taken apart");
}

#[test]
fn an_overfull_row_is_split_and_said_so_but_a_bare_list_is_no_row() {
    let split = plan("in.txt", "pmc: SQ_WAVES\npmc: FETCH_SIZE WRITE_SIZE", "").succeeds();
    split.tells("row 2 does not fit one pass, and is split over 2: TCC needs 5 registers and has 4");
    assert_eq!(plan("in.txt", "FETCH_SIZE WRITE_SIZE", "").succeeds().stderr, "");
}

#[test]
fn filters_and_job_keys_are_carried_and_keep_jobs_apart() {
    let v1 = plan("in.txt", "pmc: SQ_WAVES\nrange: 2 : 6\ngpu: 0, 2\nkernel: halo pack", "").succeeds().json();
    let expected =
        json!({"kernels": ["halo", "pack"], "gpus": [0, 2], "range": "2:6", "options": {}, "rotates": false});
    assert_eq!(v1["passes"][0]["job"], expected);
    let jobs = "jobs:\n- {pmc: [SQ_WAVES], kernel_include_regex: a}\n- {pmc: [GRBM_COUNT], kernel_include_regex: b}\n\
                - {kernel_include_regex: a, pmc: [TCC_HIT]}\n- {sys_trace: true}";
    let v3 = plan("in.yaml", jobs, "")
        .succeeds()
        .tells("job 4 has no counters, and is left out with its keys (sys_trace)")
        .json();
    assert_eq!((passes(&v3), &v3["optimal"]), (vec!["SQ_WAVES TCC_HIT".into(), "GRBM_COUNT".into()], &json!(true)));
    assert_eq!(v3["passes"][1]["job"]["options"], json!({"kernel_include_regex": "\"b\""}));
}

#[test]
fn a_level_counter_before_the_accumulator_becomes_its_accumulated_name() {
    for (row, expected) in [
        ("SQ_INSTS_LDS SQ_INST_LEVEL_LDS SQ_ACCUM_PREV_HIRES", "SQ_INSTS_LDS SQ_INST_LEVEL_LDS_ACCUM"),
        ("SQ_LEVEL_WAVES GRBM_COUNT sq_accum_prev_hires", "SQ_LEVEL_WAVES_ACCUM GRBM_COUNT"),
        (
            "SQ_LEVEL_WAVES SQ_ACCUM_PREV_HIRES SQ_WAVES SQ_LEVEL_WAVES SQ_ACCUM_PREV_HIRES",
            "SQ_LEVEL_WAVES_ACCUM SQ_WAVES",
        ),
    ] {
        let planned = plan("in.txt", format!("pmc: {row}"), "").succeeds().tells("reads zero under rocprofv3");
        assert_eq!(passes(&planned.json()), [expected]);
    }
    plan("in.txt", "pmc: SQ_WAVES SQ_LEVEL_WAVES SQ_WAVES SQ_ACCUM_PREV_HIRES", "")
        .exits(2)
        .tells("whichever register");
}

#[test]
fn all_faults_come_at_once_with_file_line_and_text() {
    let refused = plan(
        "in.txt",
        "pmc: SQ_WAVES SQ_WAVSE\n  GRBM_COUNT\ngpu: all\nrange: 1-3\npcm: a\npmc: TCC_HIT[999] A:gpu=1\n",
        "",
    );
    let refused = refused.exits(2).tells("1 | pmc: SQ_WAVES SQ_WAVSE\n  |               ^^^^^^^^\n");
    let places: Vec<&str> = refused.stderr.lines().filter_map(|line| line.strip_prefix(" --> in.txt:")).collect();
    assert_eq!(places, ["1:15", "2:3", "3:1", "4:1", "5:1", "6:6", "6:19"]);
    refused
        .tells("this line is in no pass")
        .tells("`pcm:` means nothing here")
        .tells("`range:` takes")
        .tells("`gpu:` takes");
}

#[test]
fn a_fault_in_a_job_is_found_past_comments_and_through_aliases() {
    let comments = "# SQ_WAVSE was here\n".repeat(500);
    let jobs = format!(
        "jobs:\n- pmc: [SQ_WAVES]\n{comments}- pmc: &bad\n  - SQ_WAVES # SQ_WAVSE\n  - SQ_WAVSE\n- pmc: *bad\n"
    );
    assert_eq!(plan("in.yaml", jobs, "").exits(2).stderr.matches("in.yaml:505:5").count(), 2);
    plan("in.json", r#"{"pmc": ["\u0058Y", "é"]}"#, "")
        .exits(2)
        .tells("has no counter XY")
        .tells("`é` is not a counter name");
}

#[test]
fn a_file_that_cannot_be_understood_is_refused_with_the_reason() {
    for (name, content, message) in [
        ("in.txt", "# nothing\n", "in.txt: it names no counter"),
        ("in.txt", "pmc SQ_WAVES", "start it with `pmc:`"),
        ("in.txt", "p\0m\0c\0", "it is not text"),
        ("in.txt", "pmc: SQ_WAVES\ngpu: 0\npmc: GRBM_COUNT\ngpu: 1", "holds for the whole file"),
        ("in.json", "{\n\"jobs\": [", "in.json:2:"),
        ("in.yaml", "jobs:\n- pmc: [A]\n  pmc: [B]", "in.yaml:3:"),
        ("in.yaml", "jobs: {pmc: [A]}", "`jobs` must be a list"),
        ("in.yaml", "jobs: [A]", "job 1 must be a map"),
        ("in.yaml", "stats: true\njobs: []", "only `jobs` may stand at the top"),
        ("in.yaml", "jobs: [{pmc: [A], pmc_groups: [[B]]}]", "job 1: it has both"),
        ("in.yaml", "jobs: [{pmc: [[A]]}]", "a flat list"),
        ("in.yaml", "jobs: [{pmc_groups: A}]", "a list of lists"),
    ] {
        plan(name, content, "").exits(2).tells(message);
    }
    Sandbox::new().run("plan --arch gfx942 -i absent.txt").exits(2).tells("cannot read absent.txt");
}

#[test]
fn a_name_of_another_generation_is_explained_and_translated_only_if_that_is_sure() {
    let row = "pmc: TCC_EA_RDREQ_sum";
    plan("in.txt", row, "").exits(2).tells("here it is TCC_EA0_RDREQ_sum (`plan --translate` renames it)");
    let translated =
        plan("in.txt", row, "--translate").succeeds().tells("translated: TCC_EA_RDREQ_sum is now TCC_EA0_RDREQ_sum");
    assert_eq!(passes(&translated.json()), ["TCC_EA0_RDREQ_sum"]);
    let unsure = plan("in.txt", "pmc: GL2C_EA_RDREQ_32B", "--translate").exits(2);
    unsure.tells("the nearest in meaning is TCC_EA0_RDREQ_32B; it exists on gfx1010");
}

#[test]
fn a_jobs_extra_counters_are_read_from_beside_it() {
    let sandbox = Sandbox::new();
    sandbox.write("study/in.yaml", "jobs: [{pmc: [HALF], extra_counters: mine.yaml}]");
    sandbox.write("study/mine.yaml", definition_file("gfx942", &[("HALF", "expression: SQ_WAVES/2")]));
    assert_eq!(sandbox.json("plan --arch gfx942 -i study/in.yaml")["definitions"][0]["expression"], "SQ_WAVES/2");
}

#[test]
fn a_perfmon_folder_of_either_year_gives_its_passes_in_order() {
    let sandbox = Sandbox::new();
    sandbox.write("work/perfmon/pmc_perf_10.txt", "pmc: TCC_HIT[0]\n\ngpu:\nrange:\nkernel:\n");
    sandbox.write("work/perfmon/pmc_perf_10.yaml", "rocprofiler-sdk: {}");
    sandbox.write("work/perfmon/pmc_perf_2.yaml", "jobs: [pmc: [SQ_WAVES]]");
    sandbox.write("work/perfmon/counter_def_2.yaml", "rocprofiler-sdk: {}");
    sandbox.write("work/perfmon/SQ_LEVEL_WAVES.txt", "pmc: SQ_LEVEL_WAVES SQ_ACCUM_PREV_HIRES");
    let answer = sandbox.json("check --arch gfx942 -i work");
    assert_eq!(passes(&answer["as_written"]), ["SQ_WAVES", "TCC_HIT[0]", "SQ_LEVEL_WAVES_ACCUM"]);
    assert_eq!(each(&answer["rows"]).count(), 3);
}
