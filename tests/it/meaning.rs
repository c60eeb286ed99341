//! A formula has one meaning in `plan`, `watch` and `report`, and one that fits no pass is read in parts.

use std::collections::HashMap;
use std::time::Duration;

use rocpmc::device::Workload;
use rocpmc::sampler::WatchSpec;
use rocpmc_core::metrics::{Field, Metric};
use serde_json::{Value, json};

use crate::plans::{column, each};
use crate::report::{field, value};
use crate::simulation::{Simulation, phase};
use crate::support::Sandbox;

const L1_MISSES: &str =
    "(TCP_TCC_READ_REQ + TCP_TCC_WRITE_REQ + TCP_TCC_ATOMIC_WITH_RET_REQ + TCP_TCC_ATOMIC_WITHOUT_RET_REQ)";
const FIVE_OF_L2: &str = "(TCC_HIT + TCC_MISS + TCC_READ + TCC_WRITE + TCC_REQ)";

/// A sandbox whose `mine.toml` has the metrics `m0`, `m1` and so on, and the set `mine` of them all.
fn with_metrics(formulas: &[impl AsRef<str>]) -> Sandbox {
    let ids: Vec<String> = (0..formulas.len()).map(|position| format!("m{position}")).collect();
    let mut text = format!("version = 1\n[set.mine]\nmetrics = {ids:?}\n");
    for (id, formula) in ids.iter().zip(formulas) {
        text += &format!("[metric.{id}]\nformula = '{}'\n", formula.as_ref());
    }
    let sandbox = Sandbox::new();
    sandbox.write("mine.toml", text);
    sandbox
}

fn plan(sandbox: &Sandbox, options: &str) -> Value {
    sandbox.json(&format!("plan --arch gfx942 --metric-file mine.toml --set mine {options}"))
}

fn report(sandbox: &Sandbox) -> Value {
    sandbox.json("report out --arch gfx942 --metric-file mine.toml --set mine")
}

fn counters_by_pass(plan: &Value) -> Vec<Vec<String>> {
    each(&plan["passes"]).map(|pass| serde_json::from_value(pass["counters"].clone()).unwrap()).collect()
}

/// Writes a pass in which one kernel ran once for each of `nanoseconds`.
fn record(sandbox: &Sandbox, pass: usize, counts: &[(&str, f64)], nanoseconds: &[u128]) {
    let mut text =
        "Dispatch_Id,Agent_Id,Kernel_Name,Counter_Name,Counter_Value,Start_Timestamp,End_Timestamp\n".to_owned();
    for (id, length) in (1_u128..).zip(nanoseconds) {
        for (name, count) in counts {
            text += &format!("{id},Agent 1,k,{name},{count},{},{}\n", id << 40, (id << 40) + length);
        }
    }
    sandbox.write(&format!("out/pass_{}/1_counter_collection.csv", pass + 1), text);
}

fn random_formula(random: &mut fastrand::Rng, depth: u32) -> String {
    const LEAVES: [&str; 31] = [
        "TCC_HIT",
        "TCC_MISS_sum",
        "TCC_READ",
        "TCC_WRITE",
        "TCC_REQ",
        "TCC_HIT[17]",
        "SQ_WAVES",
        "SQ_INSTS_VALU",
        "TA_TA_BUSY",
        "GRBM_GUI_ACTIVE",
        "WRITE_SIZE",
        "reduce(TCC_HIT, max)",
        "reduce(TCC_HIT * TCC_MISS, sum)",
        "reduce(TCC_READ + 2 * TCC_WRITE, sum)",
        "select(TCC_HIT, [DIMENSION_XCC=[0, 5]])",
        "select(hbm_read_bytes, [DIMENSION_XCC=[0]])",
        "select(l2_hit_rate, [DIMENSION_XCC=[1, 2]])",
        "select(FETCH_SIZE, [DIMENSION_XCC=[3]])",
        "reduce(hbm_read_bytes, max)",
        "reduce(TCC_HIT_sum, max)",
        "reduce(l2_hit_rate, min)",
        "reduce(hbm_rate, sum)",
        "accumulate(SQ_LEVEL_WAVES, HIGH_RES)",
        "hbm_rate",
        "vector_l1_hit_rate",
        "simd_count",
        "$seconds",
        "$max_mclk",
        "$GRBM_GUI_ACTIVE_PER_XCD",
        "(End_Timestamp - Start_Timestamp)",
        "2.5",
    ];
    if depth == 0 {
        return random.choice(LEAVES).unwrap().into();
    }
    let [a, b] = [depth - 1, random.u32(..depth)].map(|depth| random_formula(random, depth));
    match random.u8(..8) {
        0 | 1 => format!("{a} + {b}"),
        2 => format!("({a} - 0.3 * ({b}))"),
        3 => format!("({a}) * ({b})"),
        4 | 5 => format!("({a}) / ({b})"),
        6 => format!("MAX({a}, {b})"),
        _ => format!("({a} if {b} != 0 else None)"),
    }
}

#[test]
fn watch_and_report_give_the_same_value_for_whatever_plan_accepts() {
    let mut random = fastrand::Rng::with_seed(11);
    let formulas: Vec<String> = (0..200).map(|position| random_formula(&mut random, position % 5)).collect();
    let sandbox = with_metrics(&formulas);
    let plan = plan(&sandbox, "--effort 1");
    let placements = column(&plan["metrics"], "placement");
    assert!(!placements.contains(&"PLACEMENT_UNPLANNABLE"), "{}", plan["warnings"]);
    for placement in ["PLACEMENT_WHOLE", "PLACEMENT_FROM_PARTS", "PLACEMENT_TOO_BIG"] {
        assert!(placements.iter().filter(|found| **found == placement).count() >= 5, "few are {placement}");
    }

    let passes = counters_by_pass(&plan);
    let define = |(position, formula): (usize, &String)| Metric {
        id: format!("m{position}"),
        fields: vec![Field::new("Value", formula)],
        ..Metric::default()
    };
    let mut wanted = WatchSpec {
        counters: passes.concat(),
        definitions: formulas.iter().enumerate().map(define).collect(),
        ..WatchSpec::default()
    };
    wanted.selection.metrics =
        ["hbm_rate", "hbm_read_bytes", "l2_hit_rate", "vector_l1_hit_rate"].map(Into::into).into();
    let mut simulation = Simulation::new("mi300x", Workload(vec![phase(1000, 0.8)]));
    let (_, received) = simulation.subscribe(&wanted, Duration::from_secs(2)).unwrap();
    simulation.run_for(Duration::from_secs(3));
    let (_, sample) = received.lock().unwrap().remove(0);
    let watched: HashMap<&str, _> = sample.values.iter().map(|found| (&*found.label.name, &found.outcome)).collect();

    for (position, names) in passes.iter().enumerate() {
        let counts: Vec<_> = names.iter().map(|name| (&**name, watched[&**name].number().unwrap())).collect();
        record(&sandbox, position, &counts, &[sample.length.as_nanos()]);
    }
    let report = sandbox.json("report out --arch mi300x --metric-file mine.toml --set mine");
    for (position, formula) in formulas.iter().enumerate() {
        let id = format!("m{position}");
        let (watched, reported) = (watched[&*id].number.clone().unwrap(), value(&report, 0, &id, "Value"));
        assert!((watched - reported).abs() <= 1e-3 * watched.abs(), "{formula}: {watched} and {reported}");
    }
}

#[test]
fn a_metric_in_parts_does_not_depend_on_how_much_each_run_did() {
    let ratios = [
        format!("100 - 100 * {L1_MISSES} / TCP_TOTAL_CACHE_ACCESSES"),
        format!("(TCP_TOTAL_CACHE_ACCESSES - {L1_MISSES}) / TCP_TOTAL_CACHE_ACCESSES"),
        "((TD_LOAD_WAVEFRONT - TD_STORE_WAVEFRONT) - TD_ATOMIC_WAVEFRONT) / TD_LOAD_WAVEFRONT".into(),
        "TCC_HIT / TCC_REQ - TCC_READ / TCC_WRITE * (TCC_MISS / TCC_CYCLE)".into(),
    ];
    let rates = ["arithmetic_intensity".into(), format!("{FIVE_OF_L2} / $seconds"), format!("SQ_WAVES / {FIVE_OF_L2}")];
    for (formulas, time_follows) in [(&ratios[..], false), (&rates[..], true)] {
        let values = [false, true].map(|runs_differ| {
            let sandbox = with_metrics(formulas);
            let plan = plan(&sandbox, "");
            assert!(
                column(&plan["metrics"], "placement")[..formulas.len()].iter().all(|found| found.ends_with("PARTS"))
            );
            for (position, names) in counters_by_pass(&plan).iter().enumerate() {
                let work = if runs_differ { 2 + 3 * position } else { 1 };
                let count = |name: &str| {
                    name.bytes().map(f64::from).sum::<f64>() * if name.contains("TOTAL") { 9.0 } else { 1.0 }
                };
                let counts: Vec<_> = names.iter().map(|name| (&**name, count(name) * work as f64)).collect();
                // The runs need not even have the same dispatches.
                let dispatches = if runs_differ { 1 + position % 2 } else { 1 };
                record(
                    &sandbox,
                    position,
                    &counts,
                    &vec![1000 * if time_follows { work as u128 } else { 1 }; dispatches],
                );
            }
            let report = report(&sandbox);
            let ids = (0..formulas.len()).map(|position| format!("m{position}"));
            ids.inspect(|id| assert!(!field(&report, 0, id, "Value")["flags"].to_string().contains("MIXED")))
                .map(|id| value(&report, 0, &id, "Value"))
                .collect::<Vec<f64>>()
        });
        for (formula, (truth, found)) in formulas.iter().zip(values[0].iter().zip(&values[1])) {
            assert!((found / truth - 1.0).abs() < 1e-9, "{formula}: {found}, and {truth} if the runs agree");
        }
    }
}

#[test]
fn a_plain_count_in_parts_is_not_skewed_by_the_durations_of_its_passes() {
    let sandbox = with_metrics(&[FIVE_OF_L2]);
    record(&sandbox, 0, &[("TCC_HIT", 1.0), ("TCC_MISS", 2.0), ("TCC_READ", 3.0)], &[1000]);
    record(&sandbox, 1, &[("TCC_WRITE", 4.0), ("TCC_REQ", 5.0)], &[1300]);
    assert_eq!(value(&report(&sandbox), 0, "m0", "Value"), 15.0);
}

#[test]
fn a_ratio_that_fits_a_pass_is_never_pieced_together_from_durations() {
    let sandbox = with_metrics(&["TCC_HIT / (TCC_HIT + TCC_MISS)", "(TCC_HIT + TCC_MISS) / TCC_REQ"]);
    record(&sandbox, 0, &[("TCC_HIT", 30.0), ("TCC_REQ", 40.0)], &[1000]);
    record(&sandbox, 1, &[("TCC_MISS", 100.0), ("TCC_REQ", 400.0)], &[1000]);
    let report = report(&sandbox);
    assert_eq!(field(&report, 0, "m0", "Value")["flags"], json!(["FIELD_FLAG_MIXED_PASSES"]));
    assert_eq!((value(&report, 0, "m1", "Value"), &field(&report, 0, "m1", "Value")["flags"]), (1.0, &json!([])));
}

#[test]
fn scarce_passes_keep_most_metrics_whole_and_put_the_rest_in_parts() {
    let sandbox = with_metrics(&[
        "(TCC_HIT + TCC_MISS + TCC_READ) / TCC_REQ",
        "(TCC_HIT + TCC_MISS + TCC_WRITE) / TCC_REQ",
        "(TCC_HIT + TCC_READ + TCC_WRITE) / TCC_REQ",
    ]);
    assert_eq!(counters_by_pass(&plan(&sandbox, "")).len(), 3);
    let plan = plan(&sandbox, "--max-passes 2");
    let mut placements = column(&plan["metrics"], "placement");
    placements.sort_unstable();
    assert_eq!(placements, ["PLACEMENT_FROM_PARTS", "PLACEMENT_WHOLE", "PLACEMENT_WHOLE"]);
}

#[test]
fn a_metric_or_a_derived_counter_is_taken_apart_by_reduce_and_select() {
    // Channel n has n + 1 hits, one miss and n + 1 reads of 64 bytes. An XCC has 16 channels.
    let (of_first_xcc, of_two_xccs, of_all) = (136.0, 528.0, 8256.0);
    let cases = [
        ("select(hbm_read_bytes, [DIMENSION_XCC=[0]])", 64.0 * of_first_xcc),
        ("select(hbm_read_bytes / $seconds, [DIMENSION_XCC=[0]])", 64.0 * of_first_xcc),
        ("select(FETCH_SIZE, [DIMENSION_XCC=[0]])", of_first_xcc / 16.0),
        ("select(TCC_HIT_sum, [DIMENSION_XCC=[0, 1]])", of_two_xccs),
        ("select(l2_hit_rate, [DIMENSION_XCC=[0, 1]])", 100.0 * of_two_xccs / (of_two_xccs + 32.0)),
        ("select(TCC_HIT / TCC_HIT_sum, [DIMENSION_XCC=[0]])", of_first_xcc / of_all),
        ("reduce(hbm_read_bytes, max)", 64.0 * 128.0),
        ("reduce(TCC_HIT_sum, max)", 128.0),
        ("reduce(l2_hit_rate, min)", 50.0),
        ("reduce(reduce(hbm_read_bytes, sum, [DIMENSION_INSTANCE]), min)", 64.0 * of_first_xcc),
        ("reduce(TCC_HIT / TCC_HIT_sum, max)", 128.0 / of_all),
        ("reduce(hbm_read_bytes, sum)", 64.0 * of_all),
        ("SUM(2 * TCC_HIT_sum)", 2.0 * of_all),
    ];
    let sandbox = with_metrics(&cases.map(|(formula, _)| formula));
    for (position, names) in counters_by_pass(&plan(&sandbox, "")).iter().enumerate() {
        let count = |name: &str| {
            let channel = name.split(['[', ']']).nth(1).map(|channel| channel.parse::<f64>().unwrap());
            match name.split('[').next().unwrap().trim_end_matches("_sum") {
                "TCC_HIT" | "TCC_EA0_RDREQ" => channel.map_or(of_all, |channel| channel + 1.0),
                "TCC_MISS" => channel.map_or(128.0, |_| 1.0),
                _ => 0.0,
            }
        };
        let counts: Vec<_> = names.iter().map(|name| (&**name, count(name))).collect();
        record(&sandbox, position, &counts, &[1_000_000_000]);
    }
    let report = report(&sandbox);
    for (position, (formula, expected)) in cases.into_iter().enumerate() {
        let found = value(&report, 0, &format!("m{position}"), "Value");
        assert!((found / expected - 1.0).abs() < 1e-9, "{formula}: {found}, and not {expected}");
    }
}

#[test]
fn what_has_no_instances_or_no_dispatches_is_refused_everywhere() {
    let cases = [
        ("select(TCC_HIT_sum, [DIMENSION_XCC=[99]])", "no position 99"),
        ("reduce(occupancy, max)", "occupancy is one number"),
        ("select(TA_BUSY_max, [DIMENSION_XCC=[0]])", "TA_BUSY_max is one number"),
        ("select(TCC_HIT[3], [DIMENSION_XCC=[0]])", "is one number"),
        ("reduce(reduce(TCC_HIT, sum), max)", "is one number"),
        ("MAX(SQ_WAVES)", "over dispatches"),
        ("1 + AVG(SQ_WAVES)", "over dispatches"),
        ("STD(SQ_WAVES)", "over dispatches"),
        ("SUM(SQ_WAVES * SQ_WAVES)", "over dispatches"),
    ];
    let sandbox = with_metrics(&cases.map(|(formula, _)| formula));
    record(&sandbox, 0, &[("TCC_HIT_sum", 30.0), ("SQ_WAVES", 10.0)], &[1000, 1000]);
    let (report, plan) = (report(&sandbox), plan(&sandbox, "SQ_WAVES"));
    let sample =
        sandbox.json("watch --mock mi300x --metric-file mine.toml --set mine SQ_WAVES --count 1 --interval 100ms");
    for (position, (formula, reason)) in cases.into_iter().enumerate() {
        let reported = field(&report, 0, &format!("m{position}"), "Value");
        for found in [reported, &plan["metrics"][position], &sample["values"][position]] {
            assert!(found.get("value").is_none() && found.to_string().contains(reason), "{formula}: {found}");
        }
    }
}

#[test]
fn instances_that_were_not_recorded_or_do_not_exist_give_no_value() {
    let sandbox = with_metrics(&[
        "reduce(TCC_HIT, max)",
        "select(TCC_HIT, [DIMENSION_XCC=[8]])",
        "select(TCC_HIT, [DIMENSION_XCD=[0]])",
        "accumulate(SQ_WAVES, LOW_RES)",
    ]);
    record(&sandbox, 0, &[("TCC_HIT_sum", 30.0)], &[1000]);
    let (report, plan) = (report(&sandbox), plan(&sandbox, ""));
    let reasons =
        ["each instance of TCC_HIT", "no position 8", "there is no DIMENSION_XCD", "no counter is accumulate("];
    for (position, reason) in reasons.iter().enumerate() {
        let found = field(&report, 0, &format!("m{position}"), "Value");
        assert!(found.get("value").is_none() && found["detail"].as_str().unwrap().contains(reason), "{found}");
        assert_eq!(plan["metrics"][position]["reason"].as_str().unwrap().contains(reason), position > 0);
    }
}

#[test]
fn each_gpu_of_a_daemon_gets_the_formula_of_its_own_architecture() {
    let sandbox = Sandbox::new();
    let formulas = "gfx942 = '2 * GRBM_COUNT / GRBM_COUNT'\ngfx90a = '3 * GRBM_COUNT / GRBM_COUNT'";
    sandbox.write("mine.toml", format!("version = 1\n[metric.m]\nunit = '128B lines'\n[metric.m.formula]\n{formulas}"));
    let _daemon = sandbox.serve("--mock mi300x,mi210");
    let watch = "watch --server unix:rocpmc.sock --metric-file mine.toml --count 1 --interval 100ms m";
    let ran = sandbox.run(&format!("{watch} --format json")).succeeds();
    for line in ran.stdout.lines() {
        let sample: Value = serde_json::from_str(line).unwrap();
        assert_eq!(sample["values"][0]["value"], if sample["arch"] == "gfx942" { 2.0 } else { 3.0 });
    }
    assert_eq!(ran.stdout.lines().count(), 2);
    sandbox.run(watch).succeeds().prints(" 128B lines");
}

#[test]
fn watch_knows_the_facts_that_report_does_and_warns_of_an_unknown_panel() {
    let sandbox = Sandbox::new();
    let row = "metric: {Share: {avg: SUM(TCC_HIT_sum) / SUM(TCC_HIT_sum) * $total_l2_chan * $lds_banks_per_cu}}";
    sandbox.write(
        "panels/gfx942/0100_a.yaml",
        format!("Panel Config:\n  data source:\n  - metric_table: {{id: 101, {row}}}"),
    );
    let ran =
        sandbox.run("watch --mock mi300x --config-dir panels --block 1,77 --count 1 --interval 100ms --format json");
    assert_eq!(ran.succeeds().tells("have no 77").json()["values"][0]["value"], 128.0 * 32.0);
}
