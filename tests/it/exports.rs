//! Writing plans: for rocprofv3 and rocprof-compute, and as reports.

use std::fs;

use rocpmc_core::catalog::definition_file;
use rocpmc_core::files::{self, Text, yaml};
use serde_json::{Value, json};

use crate::plans::{definition_file, each, passes};
use crate::support::{Sandbox, definitions};

const PLAN: &str = "plan --arch gfx942";
const REQUEST: &str = "FETCH_SIZE WRITE_SIZE 'TCC_HIT[2-3]' SQ_LEVEL_WAVES_ACCUM GRBM_COUNT:device=1 --set roofline";

fn defined_names(sandbox: &Sandbox, name: &str) -> Vec<String> {
    let entries = definition_file::parse(&Text::read(&sandbox.path(name)).unwrap()).unwrap();
    entries.into_iter().map(|entry| entry.name).collect()
}

fn jobs(sandbox: &Sandbox, name: &str) -> Value {
    yaml::parse::<Value>(&Text::read(&sandbox.path(name)).unwrap()).unwrap()["jobs"].clone()
}

#[test]
fn what_is_written_reads_back_as_the_same_plan() {
    let sandbox = Sandbox::new();
    let expected = sandbox.passes(REQUEST);
    for (format, name) in [
        ("pmc", "a.txt"),
        ("rocprofv3-flags", "f.sh"),
        ("rocprofv3-yaml", "b.yaml"),
        ("rocprofv3-json", "c.json"),
        ("rocprofv3-yaml --pmc-groups", "d.yaml"),
        ("rocprofv3-json --pmc-groups", "e.json"),
    ] {
        sandbox.run(&format!("{PLAN} {REQUEST} --format {format} -o {name}")).succeeds();
        assert_eq!(sandbox.passes(&format!("-i {name}")), expected, "{format}");
        assert_eq!(sandbox.passes(&format!("-i {name} -E {}.extra.yaml", &name[..1])), expected, "{format}");
    }
}

#[test]
fn names_that_the_sdk_lacks_are_defined_beside_the_file_and_in_the_command() {
    let sandbox = Sandbox::new();
    sandbox.write(
        "mine.yaml",
        definition_file("gfx942", &[("A", "expression: B/2"), ("B", "expression: SQ_WAVES"), ("C", "expression: B")]),
    );
    let written =
        sandbox.run(&format!("{PLAN} A 'TCC_HIT[3]' SQ_LEVEL_WAVES_ACCUM -E mine.yaml -o 'my plan.yaml'")).succeeds();
    written.tells("rocprofv3 -E 'my plan.extra.yaml' -i 'my plan.yaml' -- ./app");
    assert_eq!(defined_names(&sandbox, "my plan.extra.yaml"), ["A", "TCC_HIT[3]", "SQ_LEVEL_WAVES_ACCUM", "B"]);
    sandbox
        .run(&format!("{PLAN} SQ_WAVES --output=-plain.yaml"))
        .succeeds()
        .tells("rocprofv3 -i ./-plain.yaml -- ./app");
    assert!(!sandbox.path("-plain.extra.yaml").exists());
}

#[test]
fn definitions_too_large_for_one_variable_replace_the_sdks_own() {
    let sandbox = Sandbox::new();
    let series = ["HIT", "MISS", "REQ", "READ", "WRITE", "ATOMIC", "BUSY", "CYCLE"]
        .map(|name| format!("'TCC_{name}['"))
        .join(" ");
    sandbox
        .run(&format!("{PLAN} {series} -o plan.yaml"))
        .succeeds()
        .tells("ROCPROFILER_METRICS_PATH=/")
        .tells("plan.counters rocprofv3 -i plan.yaml");
    let names = defined_names(&sandbox, "plan.counters/counter_defs.yaml");
    assert!(["SQ_WAVES", "TCC_CYCLE[127]"].iter().all(|name| names.contains(&name.to_string())));
    assert_eq!(defined_names(&sandbox, "plan.counters/config.yaml"), names);
    sandbox.run(&format!("{PLAN} {series} -o 12:30.yaml")).exits(2).tells("cannot hold the `:`");
}

#[test]
fn definitions_never_replace_a_users_file_or_those_of_another_plan() {
    let sandbox = Sandbox::new();
    sandbox.write("a.extra.yaml", "mine");
    sandbox.run(&format!("{PLAN} 'TCC_HIT[1]' -o a.yaml")).succeeds().tells("-E rocpmc-");
    assert_eq!(sandbox.read("a.extra.yaml"), "mine");
    sandbox.run(&format!("{PLAN} 'TCC_HIT[1]' -o b.yaml")).succeeds();
    sandbox.run(&format!("{PLAN} 'TCC_HIT[2]' -o b.yaml")).succeeds().tells("-E b.extra.yaml");
    sandbox.run(&format!("{PLAN} 'TCC_HIT[3]' -o b.txt --format pmc")).succeeds().tells("-E rocpmc-");
    assert_eq!(defined_names(&sandbox, "b.extra.yaml"), ["TCC_HIT[2]"]);
}

#[test]
fn an_input_is_never_replaced_by_another_kind_of_file() {
    let sandbox = Sandbox::new();
    sandbox.write("in.txt", "pmc: SQ_WAVES");
    sandbox.write("mine.yaml", "");
    sandbox.run(&format!("{PLAN} -i in.txt -o ./in.txt")).exits(2).tells("would replace the input with a report");
    sandbox.run(&format!("{PLAN} SQ_WAVES -E mine.yaml -o mine.yaml")).exits(2).tells("would replace the definitions");
    sandbox.run(&format!("{PLAN} GRBM_COUNT -o in.txt")).exits(2).tells("would replace a request file");
    assert_eq!(sandbox.read("in.txt"), "pmc: SQ_WAVES");
    for report in ["a.txt", "a.txt", "a.md", "a.md", "a.json", "a.json", "a.svg", "a.svg"] {
        sandbox.run(&format!("{PLAN} FETCH_SIZE WRITE_SIZE -o {report}")).succeeds();
    }
}

#[test]
fn job_keys_come_out_as_they_went_in() {
    let sandbox = Sandbox::new();
    let written = json!([
        {"pmc": ["SQ_WAVES"], "kernel_include_regex": "*a: \"b\" #c\n", "output_file": "no", "no": "1:30", "stats": true},
        {"pmc_groups": [["FETCH_SIZE"], ["WRITE_SIZE"]], "pmc_group_interval": 4, "output_format": ["csv"]},
    ]);
    sandbox.write("in.json", json!({ "jobs": written }).to_string());
    for (format, name) in [("rocprofv3-yaml", "out.yaml"), ("rocprofv3-json", "out.json")] {
        let second = name.replace('.', ".job2.");
        let ran = sandbox.run(&format!("{PLAN} -i in.json --format {format} -o {name}")).succeeds();
        ran.tells("needs 8 dispatches").tells(&format!("rocprofv3 -i {name} -- ./app\n    rocprofv3 -i {second} --"));
        assert_eq!([jobs(&sandbox, name), jobs(&sandbox, &second)], [json!([written[0]]), json!([written[1]])]);
    }
    assert!(sandbox.read("out.yaml").contains("\n  \"no\": \"1:30\"\n"));
    sandbox.run(&format!("{PLAN} -i in.json --format rocprofv3-yaml")).exits(2).tells("takes 2 files");
}

#[test]
fn text_that_looks_like_a_number_stays_as_it_was_typed() {
    let sandbox = Sandbox::new();
    for typed in ["0123", "1.10", "1e3", "0x1f", "no"] {
        sandbox.write("in.yaml", format!("jobs:\n- pmc: [SQ_WAVES]\n  output_file: {typed}"));
        sandbox.run(&format!("{PLAN} -i in.yaml -o out.yaml")).succeeds();
        assert_eq!(jobs(&sandbox, "out.yaml")[0]["output_file"], typed);
    }
}

#[test]
fn old_filters_are_kept_in_text_and_translated_for_rocprofv3() {
    let sandbox = Sandbox::new();
    sandbox.write("in.txt", "pmc: SQ_WAVES\ngpu: 0 2\nkernel: a.b c<1>\n");
    sandbox
        .run(&format!("{PLAN} -i in.txt --format pmc"))
        .succeeds()
        .prints(&sandbox.read("in.txt"))
        .tells("rocprofv3 ignores them");
    sandbox.run(&format!("{PLAN} -i in.txt -o out.yaml")).succeeds();
    let expected = json!([{"pmc": ["SQ_WAVES:device=0", "SQ_WAVES:device=2"], "kernel_include_regex": "a\\.b|c<1>"}]);
    assert_eq!(jobs(&sandbox, "out.yaml"), expected);
}

#[test]
fn a_filter_that_a_format_cannot_express_names_a_format_that_can() {
    let sandbox = Sandbox::new();
    sandbox.write("range.txt", "pmc: SQ_WAVES\nrange: 3:9");
    sandbox.write("gpu.txt", "pmc: SQ_WAVES:device=1\ngpu: 0");
    sandbox.write("in.yaml", "jobs: [{pmc: [SQ_WAVES], kernel_include_regex: a}]");
    for (arguments, message) in [
        ("-i range.txt --format rocprofv3-yaml", "Use --format pmc"),
        ("-i in.yaml --format pmc", "cannot express kernel_include_regex; use --format rocprofv3-yaml"),
        ("-i in.yaml --format rocprofv3-flags", "use --format rocprofv3-yaml"),
        ("-i range.txt GRBM_COUNT --format pmc", "use --format perfmon"),
        ("-i gpu.txt --format rocprofv3-json", "`gpu:` leaves out the device of SQ_WAVES:device=1"),
        ("SQ_WAVES --format pmc --pmc-groups", "--pmc-groups needs --format rocprofv3-yaml"),
    ] {
        sandbox.run(&format!("{PLAN} {arguments} -o out")).exits(2).tells(message);
        assert!(!sandbox.path("out").exists());
    }
}

#[test]
fn perfmon_has_the_counters_that_analysis_expects_and_no_pass_of_an_earlier_plan() {
    let sandbox = Sandbox::new();
    sandbox.write("rocm/share/rocprofiler-sdk/counter_defs.yaml", definitions(&["gfx942"]));
    let write = |names| sandbox.run(&format!("{PLAN} {names} --format perfmon -o work/perfmon"));
    write(REQUEST).succeeds();
    write("'TCC_HIT[1]'")
        .succeeds()
        .tells("rocprofv3 -E work/perfmon/counter_def_0.yaml -i work/perfmon/pmc_perf_0.txt");
    assert_eq!(files::list(&sandbox.path("work/perfmon")).unwrap().len(), 3);
    assert_eq!(
        sandbox.read("work/perfmon/pmc_perf_0.txt"),
        "pmc: TCC_HIT[1] SQ_WAVES GRBM_GUI_ACTIVE\n\ngpu:\nrange:\nkernel:\n"
    );
    assert_eq!(defined_names(&sandbox, "work/perfmon/pmc_perf_0.yaml"), ["TCC_HIT[1]"]);
    assert_eq!(sandbox.passes("-i work"), ["TCC_HIT[1] SQ_WAVES GRBM_GUI_ACTIVE"]);
    write("").exits(2).tells("no counter was asked for");
    sandbox.write("work/perfmon/notes.md", "mine");
    write("SQ_WAVES").exits(2).tells("notes.md is not part of a plan, and would be lost");
}

#[test]
fn perfmon_is_laid_out_as_jobs_for_todays_rocm_and_for_none() {
    for has_install in [true, false] {
        let sandbox = Sandbox::new();
        if has_install {
            sandbox.write("rocm/share/rocprofiler-sdk/config.yaml", definitions(&["gfx942"]));
        }
        let written = sandbox.run(&format!("{PLAN} 'TCC_HIT[1]' --format perfmon -o perfmon")).succeeds();
        written.tells("rocprofv3 -E perfmon/counter_def_0.yaml -i perfmon/pmc_perf_0.yaml");
        let expected = json!([{"pmc": ["TCC_HIT[1]", "SQ_WAVES", "GRBM_GUI_ACTIVE"]}]);
        assert_eq!(jobs(&sandbox, "perfmon/pmc_perf_0.yaml"), expected);
        assert_eq!(defined_names(&sandbox, "perfmon/counter_def_0.yaml"), ["TCC_HIT[1]"]);
        assert_eq!(files::list(&sandbox.path("perfmon")).unwrap().len(), 2);
    }
}

#[test]
fn the_suffix_chooses_the_format() {
    let sandbox = Sandbox::new();
    for (name, start) in [
        ("a.txt", "Pass 1\n"),
        ("a.md", "## Pass 1\n"),
        ("a.SVG", "<svg"),
        ("a.json", "{\n  \"arch\""),
        ("a.yaml", "# 1 pass"),
    ] {
        sandbox.run(&format!("{PLAN} SQ_WAVES -o {name}")).succeeds();
        assert!(sandbox.read(name).starts_with(start), "{name}");
    }
    assert_eq!(fs::read_dir(sandbox.root()).unwrap().count(), 5);
    sandbox.run(&format!("{PLAN} SQ_WAVES -o a.csv")).exits(2).tells("for any other, give --format");
    sandbox.run(&format!("{PLAN} SQ_WAVES -o absent/a.txt")).exits(3).tells("cannot write absent/a.txt");
}

#[test]
fn the_report_has_totals_then_split_metrics_then_whole_ones() {
    let sandbox = Sandbox::with_panels();
    let report = |arguments| sandbox.run(&format!("{PLAN} -b 2.2 12.3 --max-passes 2 {arguments}")).succeeds();
    let brief =
        report("").prints("132 counter assignments of 131 counters in 2 passes").prints("TCC_HIT[0-127]").stdout;
    let [split, whole] =
        ["span several passes: 1 of 4 (25.0%)", "in one pass: 3 of 4 (75.0%)"].map(|text| brief.find(text).unwrap());
    assert!(split < whole && !brief.contains("TCC_HIT[77]"));
    report("--verbose").prints("TCC_HIT[77]");
    report("--format markdown")
        .prints("| Id | Name | Passes | Count | Note |")
        .prints("| 1,2 | 2 | would fit one pass |");
}

#[test]
fn the_picture_has_a_square_for_each_register() {
    let sandbox = Sandbox::new();
    let squares = |command: &str| {
        let picture = sandbox
            .run(&format!("{command} --mock mi300x FETCH_SIZE WRITE_SIZE GRBM_COUNT --format svg"))
            .prints("gfx942 (mock)");
        ["used", "free", "limiting", "over"]
            .map(|class| picture.stdout.matches(&format!("<rect class=\"{class}\"")).count())
    };
    // The legend has one more of each kind that it explains.
    assert_eq!(squares("plan"), [1 + 1, 6 + 1, 5 + 1, 0]);
    assert_eq!(squares("check"), [5 + 1, 1 + 1, 0, 1 + 1]);
}

#[test]
fn a_users_text_stays_text_in_every_report() {
    let sandbox = Sandbox::new();
    sandbox.write("mine.toml", "version = 1\n[metric.a]\nname = \"<script>&|\\u001b[2J\"\nformula = 'SQ_WAVES'");
    let report = |format| sandbox.run(&format!("{PLAN} a --metric-file mine.toml --format {format}")).succeeds();
    report("svg").prints("&lt;script&gt;&amp;|\\u{1b}[2J");
    report("markdown").prints("\\<script\\>\\&\\|");
    report("table").prints("<script>&|\\u{1b}[2J");
}

#[test]
fn check_writes_the_plan_to_run_instead() {
    let sandbox = Sandbox::new();
    sandbox.run("check --arch gfx942 FETCH_SIZE WRITE_SIZE -o fixed.yaml").exits(1);
    let answer = sandbox.json("check --arch gfx942 -i fixed.yaml");
    assert_eq!((passes(&answer["as_written"]).len(), each(&answer["rows"]).count()), (2, 2));
}

#[test]
fn json_has_the_keys_of_a_job_in_order() {
    let (sandbox, keys) = (Sandbox::new(), ["a", "b", "c", "d", "e", "f", "g", "h"]);
    sandbox.write("in.yaml", format!("pmc: SQ_WAVES\n{}", keys.map(|key| format!("{key}: 1\n")).concat()));
    let plan = sandbox.json(&format!("{PLAN} -i in.yaml"));
    assert!(plan["passes"][0]["job"]["options"].as_object().unwrap().keys().eq(keys));
}

#[test]
fn output_to_a_descriptor_joins_the_log_that_it_has_open() {
    for (target, redirection) in [("/dev/stdout", ""), ("/proc/self/fd/2", "2>&1"), ("/dev/fd/7", "7>&1"), ("link", "")]
    {
        for command in ["plan --arch gfx942 'TCC_HIT[1]' --format rocprofv3-yaml", "snapshot --mock mi210"] {
            let folder = tempfile::tempdir().unwrap();
            let script = format!(
                "ln -s /dev/stdout link; exec >log; echo first; \"$0\" {command} -o {target} {redirection}; echo last"
            );
            let mut shell = std::process::Command::new("sh");
            shell.args(["-c", &script, env!("CARGO_BIN_EXE_rocpmc")]).current_dir(folder.path()).output().unwrap();
            let log = std::fs::read_to_string(folder.path().join("log")).unwrap();
            assert!(
                log.starts_with("first\n") && log.contains("TCC_HIT") && log.ends_with("\nlast\n"),
                "{script}\n{log:.300}"
            );
            assert!(!folder.path().join("link.extra.yaml").exists());
        }
    }
}
