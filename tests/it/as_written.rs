//! `check` judges a file as rocprofv3 would read it, while `plan` reads what was meant.

use serde_json::{Value, json};

use crate::plans::{each, passes};
use crate::support::Sandbox;

const CHECK: &str = "check --arch gfx942";

const ROOT: &str = "rocprofiler-sdk:\n  counters-schema-version: 1\n  counters:\n";

fn entry(name: &str, expression: &str) -> String {
    let definitions = format!("[{{architectures: [gfx942], expression: {expression}}}]");
    format!("  - name: {name}\n    description: Mine\n    definitions: {definitions}\n")
}

/// Each finding as `id file:line`.
fn findings(answer: &Value) -> Vec<String> {
    let brief = |finding: &Value| {
        format!("{} {}:{}", finding["id"].as_str().unwrap(), finding["file"].as_str().unwrap(), finding["line"])
    };
    each(&answer["findings"]).map(brief).collect()
}

#[test]
fn what_rocprofv3_would_misread_is_a_no_with_its_line_although_the_rows_fit() {
    let utf16: Vec<u8> = "\u{feff}pmc: SQ_WAVES".encode_utf16().flat_map(u16::to_le_bytes).collect();
    let cases: &[(&str, &[u8], &str, u32)] = &[
        ("a.txt", b"pmc: GRBM_COUNT\npmc : SQ_WAVES", "skipped", 2),
        ("a.txt", b"#\nPMC: SQ_WAVES", "skipped", 2),
        ("a.txt", b"pmc: sq_waves", "spelling", 1),
        ("a.txt", b"pmc: SQ_WAVES : device = 0", "spelling", 1),
        ("a.txt", b"pmc: SQ_WAVES\npmc: TCC_HIT[3]", "undefined", 2),
        ("a.txt", b"pmc: SQ_LEVEL_WAVES_ACCUM", "undefined", 1),
        ("a.txt", b"pmc: \"SQ_WAVES\"", "syntax", 1),
        ("a.txt", "pmc: SQ_WAVES\u{a0}GRBM_COUNT".as_bytes(), "syntax", 1),
        ("a.txt", b"pmc: SQ_WAVES\nkernel: gemm", "ignored_key", 2),
        ("a.txt", b"\nSQ_WAVES GRBM_COUNT", "no_passes", 2),
        ("a.txt", "\u{feff}pmc:SQ_WAVES".as_bytes(), "encoding", 1),
        ("a.txt", b"pmc: SQ_WAVES\n# caf\xe9", "encoding", 2),
        ("a.txt", &utf16, "encoding", 1),
        ("a.TXT", b"pmc: SQ_WAVES", "suffix", 1),
        ("a.pmc", b"pmc: SQ_WAVES", "suffix", 1),
        ("a.txt", b"jobs:\n- pmc: [SQ_WAVES]", "suffix", 1),
        ("a.json", "\u{feff}{\"jobs\": [{\"pmc\": [\"SQ_WAVES\"]}]}".as_bytes(), "encoding", 1),
        ("a.json", b"{\"jobs\":\n[{\"pmc\": [\"SQ_WAVES\",]}]}", "syntax", 2),
        ("a.yaml", b"jobs:\n- pmc: [SQ_WAVES,\tGRBM_COUNT]", "syntax", 2),
        ("a.yaml", b"pmc: [SQ_WAVES]", "no_passes", 1),
        ("a.yaml", b"jobs:\n- pmc: SQ_WAVES", "value_type", 2),
        ("a.yaml", b"jobs:\n- pmc_groups:\n  - [GRBM_COUNT]\n  - SQ_WAVES", "value_type", 4),
        ("a.yaml", b"jobs:\n- PMC: [SQ_WAVES]", "ignored_key", 2),
        ("a.yaml", b"jobs:\n- pmc: [SQ_WAVES]\n  kernel-include-regex: a", "ignored_key", 3),
        ("a.yaml", b"jobs:\n- pmc: [SQ_WAVES]\n  output_format: csv", "value_type", 3),
        ("a.yaml", b"jobs:\n- pmc: [SQ_WAVES]\n  output_file: 0123", "value_type", 3),
        ("a.yaml", b"jobs:\n- pmc: [SQ_WAVES]\n  output_file: 12:30", "value_type", 3),
        ("a.yaml", b"jobs:\n- pmc: [SQ_WAVES]\n  output_directory: 2026-01-01", "value_type", 3),
        ("a.yaml", b"jobs:\n- pmc: [SQ_WAVES]\n  output_directory: .5", "value_type", 3),
        ("a.yaml", b"jobs:\n- pmc: [SQ_WAVES]\n  kernel_iteration_range: [1, 2]", "value_type", 3),
        ("a.yaml", b"jobs:\n- pmc: [SQ_WAVES]\n- pmc_groups: [[GRBM_COUNT]]", "skipped", 3),
        ("a.yaml", b"jobs:\n- pmc: [SQ_WAVES]\n- sys_trace: true", "skipped", 3),
        ("a.sh", b"cd run\nrocprofv3 --pmc sq_waves -- ./app", "spelling", 2),
    ];
    for (name, content, id, line) in cases {
        let (sandbox, shown) = (Sandbox::new(), String::from_utf8_lossy(content));
        sandbox.write(name, content);
        let answer = sandbox.run(&format!("{CHECK} -i {name} --format json")).exits(1).json();
        assert_eq!(findings(&answer), [format!("{id} {name}:{line}")], "{shown}");
        assert!(answer["ok"] == false && each(&answer["rows"]).all(|row| row["fits"] == true), "{shown}");
        let written = sandbox.run(&format!("plan --arch gfx942 -i {name} -o fixed.yaml")).succeeds();
        let commands: Vec<&str> =
            written.stderr.lines().filter_map(|line| line.strip_prefix("    rocprofv3 ")).collect();
        assert!(!commands.is_empty());
        for command in commands {
            sandbox.run(&format!("{CHECK} {}", command.trim_end_matches("-- ./app"))).succeeds();
        }
    }
}

#[test]
fn what_rocprofv3_takes_is_a_yes_however_it_looks() {
    for (name, content) in [
        ("a.txt", "\u{feff}pmc: SQ_WAVES,GRBM_COUNT;\tTCC_HIT:device=01 # why\r\n\r\ngpu:\r\nkernels: a\r\n"),
        ("a.text", "  pmc:SQ_WAVES\r#pmc : nothing"),
        ("a.yml", "\u{feff}jobs:\n- pmc: [SQ_WAVES GRBM_COUNT] # a\ttab\n  output_file: '0123'\n  output_directory: 7"),
        ("a.yaml", "jobs:\n- pmc_groups: [[FETCH_SIZE], [WRITE_SIZE]]\n  kernel_iteration_range: '[1-2]'"),
        ("a.yaml", "jobs:\n- pmc: [SQ_WAVES]\n  output_file: '12:30'\n  output_directory: 2026-01-01a"),
        ("a.yaml", "jobs:\n- pmc: [SQ_WAVES]\n  output_file: 1e3\n  output_directory: 1.5"),
        ("a.json", "{\n\t\"jobs\": [{\"pmc\": [\"SQ_WAVES\"]}]\n}"),
    ] {
        let sandbox = Sandbox::new();
        sandbox.write(name, content);
        sandbox.run(&format!("{CHECK} -i {name}")).succeeds().prints("Every pass works as written");
    }
}

#[test]
fn a_pattern_that_does_not_compile_is_a_no() {
    let sandbox = Sandbox::new();
    sandbox.write("a.yaml", "jobs:\n- pmc: [SQ_WAVES]\n  kernel_include_regex: '*gemm*'");
    sandbox.write("a.sh", "rocprofv3 --pmc SQ_WAVES --kernel-exclude-regex 'gemm(' -- ./app");
    let answer = sandbox.run(&format!("{CHECK} -i a.yaml -i a.sh --format json")).exits(1).json();
    assert_eq!(findings(&answer), ["syntax a.yaml:3", "syntax a.sh:1"]);
    sandbox.run("plan --arch gfx942 -i a.yaml").succeeds().tells("any text is `.*`");
}

#[test]
fn a_finding_gives_the_row_to_use_in_the_syntax_of_its_file() {
    let sandbox = Sandbox::new();
    sandbox.write("a.txt", "pmc: sq_level_waves SQ_ACCUM_PREV_HIRES TCC_HIT[0-1]");
    sandbox.write("b.yaml", "jobs:\n- pmc: sq_waves GRBM_COUNT");
    sandbox
        .run(&format!("{CHECK} GRBM_COUNT -i a.txt -i b.yaml --pmc tcc_hit"))
        .exits(1)
        .prints("a.txt:1: `SQ_LEVEL_WAVES SQ_ACCUM_PREV_HIRES` reads zero")
        .prints("a.txt:1: rocprofv3 has no ranges of channels")
        .prints("Use: pmc: SQ_LEVEL_WAVES_ACCUM TCC_HIT[0] TCC_HIT[1]\n")
        .prints("Use: pmc: [\"SQ_WAVES\",\"GRBM_COUNT\"]\n")
        .prints("Use: --pmc TCC_HIT\n");
    sandbox.run(&format!("{CHECK} -i b.yaml -o fixed.yaml")).exits(1).tells("b.yaml:2: rocprofv3 needs a list");
}

#[test]
fn a_definition_counts_only_for_the_runs_that_are_given_it() {
    let sandbox = Sandbox::new();
    let definitions = [ROOT, &entry("HALF", "SQ_WAVES/2"), &entry("LEVEL", "SQ_LEVEL_WAVES_ACCUM/2")].concat();
    sandbox.write("mine.yaml", definitions);
    sandbox.write("a.yaml", "jobs:\n- {pmc: [HALF], extra_counters: mine.yaml}\n- pmc: [HALF]");
    let answer = sandbox.run(&format!("{CHECK} -i a.yaml --format json")).exits(1).json();
    assert_eq!(findings(&answer), ["undefined a.yaml:3"]);
    sandbox.run(&format!("{CHECK} -i a.yaml -E mine.yaml")).succeeds();
    sandbox.run(&format!("{CHECK} LEVEL -E mine.yaml")).exits(1).prints("drops SQ_LEVEL_WAVES_ACCUM");
    sandbox.write("study/beside.yaml", sandbox.read("mine.yaml"));
    sandbox.write("study/b.yaml", "jobs: [{pmc: [HALF], extra_counters: beside.yaml}]");
    sandbox.run(&format!("{CHECK} -i study/b.yaml")).exits(1).prints("in the folder that it is started in");
}

#[test]
fn definitions_that_rocprofv3_would_not_take_are_a_no() {
    let good = [ROOT, &entry("HALF", "SQ_WAVES/2")].concat();
    for (content, others, line) in [
        (good.replace("    description: Mine\n", ""), "", 4),
        ("HALF: {description: Mine, architectures: {gfx942: {expression: SQ_WAVES/2}}}".into(), "", 1),
        (format!("{good}# {}", "x".repeat(128 << 10)), "", 1),
        (good.clone(), "-E good.yaml", 1),
    ] {
        let sandbox = Sandbox::new();
        sandbox.write("mine.yaml", content);
        sandbox.write("good.yaml", &good);
        let answer = sandbox.run(&format!("{CHECK} HALF -E mine.yaml {others} --format json")).exits(1).json();
        assert_eq!(findings(&answer), [format!("definitions mine.yaml:{line}")]);
    }
}

#[test]
fn the_daemon_judges_the_names_that_it_is_sent() {
    let sandbox = Sandbox::new();
    let _daemon = sandbox.serve("--mock mi300x");
    let answer = sandbox.run("check SQ_WAVES 'tcc_hit[3]' --format json").exits(1).json();
    let brief = |finding: &Value| json!([finding["id"], finding["field"], finding["row_to_use"]]);
    let row = "pmc: SQ_WAVES TCC_HIT[3]";
    assert_eq!(
        each(&answer["findings"]).map(brief).collect::<Vec<_>>(),
        [json!(["spelling", "counters[1]", row]), json!(["undefined", "counters", row])]
    );
}

#[test]
fn each_pmc_option_is_a_row_with_or_without_quotes() {
    let sandbox = Sandbox::new();
    let answer =
        sandbox.json(&format!("{CHECK} --pmc 'SQ_WAVES GRBM_COUNT' --pmc FETCH_SIZE SQ_CYCLES --pmc WRITE_SIZE"));
    assert_eq!(passes(&answer["as_written"]), ["SQ_WAVES GRBM_COUNT", "FETCH_SIZE SQ_CYCLES", "WRITE_SIZE"]);
    sandbox.run(&format!("{CHECK} --pmc SQ_WAVES --pmc FETCH_SIZE WRITE_SIZE")).exits(1).prints("Pass 2 (--pmc:2)");
    sandbox.write("a.yaml", "jobs: [pmc_groups: [[GRBM_COUNT]]]");
    sandbox.run(&format!("{CHECK} -i a.yaml --pmc SQ_WAVES")).exits(1).prints("run them apart");
}
