//! What a report leaves out by default, its Markdown, and the names that it shows.

use crate::made_up::{GFX942, launch, record};
use crate::support::Sandbox;

const COUNTS: [(&str, f64); 10] = [
    ("TCC_HIT_sum", 300.0),
    ("TCC_MISS_sum", 100.0),
    ("SQ_INSTS_VALU", 1.0),
    ("SQ_INSTS_SALU", 2.0),
    ("SQ_INSTS_LDS", 3.0),
    ("SQ_INSTS_SMEM", 4.0),
    ("SQ_INSTS_VMEM", 5.0),
    ("SQ_INSTS_BRANCH", 6.0),
    ("SQ_INSTS_SENDMSG", 7.0),
    ("SQ_INSTS_FLAT", 8.0),
];

fn recorded(names: &[&str]) -> Sandbox {
    let sandbox = Sandbox::new();
    record(&sandbox, "out", GFX942, &Vec::from_iter(names.iter().map(|name| launch(name).counting(&COUNTS))));
    sandbox
}

#[test]
fn a_table_has_a_few_metrics_unless_more_are_named_or_asked_for() {
    let sandbox = recorded(&["step"]);
    let table = |options: &str| sandbox.run(&format!("report out {options}")).succeeds().stdout;
    let (short, whole, named) = (table(""), table("--details"), table("SQ_INSTS_SALU"));
    assert!(
        short.contains("l2_hit_rate") && !short.contains("SQ_INSTS_SALU") && short.contains("--details shows"),
        "{short}"
    );
    assert!(
        whole.contains("l2_hit_rate") && whole.contains("SQ_INSTS_SALU") && !whole.contains("--details"),
        "{whole}"
    );
    assert!(named.contains("SQ_INSTS_SALU") && !named.contains("--details"), "{named}");
}

#[test]
fn a_table_shows_the_counters_of_a_recording_that_has_few() {
    let sandbox = Sandbox::new();
    record(&sandbox, "out", GFX942, &[launch("step").counting(&COUNTS[..4])]);
    sandbox.run("report out").succeeds().prints("SQ_INSTS_SALU").prints("--details shows");
}

#[test]
fn json_has_every_metric_unless_it_is_brief() {
    let sandbox = recorded(&["step"]);
    let [whole, brief] = ["", "--brief"].map(|option| {
        let text = sandbox.run(&format!("report out --format json --by kernel {option}")).succeeds().stdout;
        serde_json::from_str::<serde_json::Value>(&text).unwrap()
    });
    let mut expected = whole.clone();
    let metrics = expected["kernels"][0]["metrics"].as_array_mut().unwrap();
    assert!(metrics.len() > COUNTS.len());
    metrics.retain(|metric| metric["id"] == "l2_hit_rate");
    assert_eq!(brief, expected);
}

#[test]
fn markdown_has_the_table_and_keeps_names_as_text() {
    let sandbox = recorded(&["a|b<i>*c*"]);
    sandbox.run("report out -o report.md").succeeds();
    let text = std::fs::read_to_string(sandbox.root().join("report.md")).unwrap();
    assert!(text.starts_with("## 1 kernel on ") && text.contains("| a\\|b\\<i\\>\\*c\\* |\n"), "{text}");
    assert!(text.contains("| l2_hit_rate | L2 hit rate | 75 | % |"), "{text}");
}

#[test]
fn a_name_as_it_is_shown_selects_its_kernel_in_a_report_and_a_comparison() {
    let name = |tile| format!("batched_matrix_multiplication_on_matrix_core_with_bias_and_gelu_{tile}_128u");
    let sandbox = recorded(&[&name("128x128x16"), &name("64x64x32")]);
    let table = sandbox.run("report out --top 1").succeeds().stdout;
    let shown = table.lines().find_map(|line| line.strip_prefix("#1 ")).unwrap();
    assert_eq!(shown, "batched_matrix_multiplicatio..128x128x16");
    for command in ["report out", "diff out out"] {
        let chosen = sandbox.run(&format!("{command} --format json --kernel {shown}")).succeeds().stdout;
        assert!(chosen.contains("128x128x16") && !chosen.contains("64x64x32"), "{chosen}");
    }
}
