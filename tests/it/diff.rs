//! `rocpmc diff`

use serde_json::{Value, json};

use crate::made_up::{CYCLES, GFX90A, GFX942, Launch, PERCENT, launch, record};
use crate::plans::{column, each, find};
use crate::support::{Ran, Sandbox};

fn recorded(base: &[Launch], new: &[Launch]) -> Sandbox {
    let sandbox = Sandbox::new();
    record(&sandbox, "a", GFX942, base);
    record(&sandbox, "b", GFX942, new);
    sandbox
}

fn timed(microseconds: &[f64]) -> Vec<Launch> {
    microseconds.iter().map(|time| launch("k").taking(*time)).collect()
}

/// A GEMM with these percentages of its LDS's cycles, and of its own.
fn gemm(microseconds: f64, conflicts: f64, lds: f64) -> Launch {
    let active = lds * PERCENT * microseconds / 1000.0;
    launch("gemm").taking(microseconds).counting(&[
        ("GRBM_GUI_ACTIVE", 8.0 * CYCLES * microseconds / 1000.0),
        ("SQ_LDS_IDX_ACTIVE", active),
        ("SQ_LDS_BANK_CONFLICT", active * conflicts / 100.0),
        ("SQ_INSTS_VALU_MFMA_MOPS_F16", PERCENT),
    ])
}

/// Such as `a=b NAME`, sorted.
fn pairs(diff: &Value) -> Vec<String> {
    let pair = |kernel: &Value| {
        let [base, new] = ["base", "new"].map(|side| kernel[side]["name"].as_str().unwrap_or_default());
        format!("{base}={new} {}", kernel["pairing"].as_str().unwrap().trim_start_matches("PAIRING_"))
    };
    let mut pairs: Vec<String> = each(&diff["kernels"]).map(pair).collect();
    pairs.sort();
    pairs
}

#[test]
fn kernels_are_paired_by_name_then_bare_name_then_place_and_shape() {
    let sized = |name, workgroups| launch(name).of_workgroups(workgroups);
    let base = [
        sized("early", 5),
        sized("same(int) [clone .kd]", 1),
        sized("v1", 5),
        sized("t<1>", 2),
        sized("t<2>", 3),
        sized("gone", 7),
    ];
    let new =
        [sized("same(int)", 9), sized("v2", 5), sized("void t<4>()", 3), sized("void t<3>()", 2), sized("came", 8)];
    let sandbox = recorded(&base, &new);
    assert_eq!(
        pairs(&sandbox.json("diff a b")),
        [
            "=came ONLY_IN_NEW",
            "early= ONLY_IN_BASE",
            "gone= ONLY_IN_BASE",
            "same(int) [clone .kd]=same(int) NAME",
            "t<1>=void t<3>() BARE_NAME",
            "t<2>=void t<4>() BARE_NAME",
            "v1=v2 PLACE_AND_SHAPE",
        ]
    );
    sandbox.run("diff a b --top 1").prints("place and shape  v1 -> v2").prints("only in base     early");
    let given = pairs(&sandbox.json("diff a b --pair gone=^c --pair v1="));
    for expected in ["gone=came GIVEN", "v1= ONLY_IN_BASE", "=v2 ONLY_IN_NEW"] {
        assert!(given.contains(&expected.into()), "{given:?}");
    }
    sandbox.run("diff a b --pair t=v2").exits(2).tells("2 kernels of the base recording match `t`");
}

#[test]
fn a_reader_sees_at_once_that_mending_the_conflicts_cost_time() {
    let sandbox = recorded(&[gemm(1000.0, 50.0, 19.0)], &[gemm(1290.0, 6.0, 78.0)]);
    let expected = "\
#1 gemm
  Time: 1 ms -> 1.29 ms, +29.0%; no launch was repeated, so the scatter is not known.
  Bound by: not known -> LDS.

  Moved most              Base          New           Change        Id
  LDS utilisation         19.0%         78.0%         +59.0 points  lds_utilisation
  LDS bank conflicts      50.0%         6.0%          -44.0 points  lds_bank_conflicts
";
    let words = |text: &str| text.split_whitespace().collect::<Vec<_>>().join(" ");
    let table = sandbox.run("diff a b").succeeds().prints("Finding gone: LDS bank conflicts").stdout;
    assert!(words(&table).contains(&words(expected)), "{table}");
    sandbox.run("diff a b --format markdown").prints("| LDS bank conflicts | 50.0% | 6.0% | -44.0 points |");
    sandbox.run("diff a b --format html").prints("<g class=\"arrow\"").prints("left:19.0%;width:59.0%");
    assert_eq!(sandbox.json("diff b a")["kernels"][0]["findings_came"], json!(["lds_bank_conflicts"]));
}

#[test]
fn a_finding_has_not_gone_if_its_counters_have() {
    let sandbox = recorded(&[gemm(1000.0, 50.0, 19.0)], &[launch("gemm")]);
    let kernel = &sandbox.json("diff a b")["kernels"][0];
    assert_eq!(kernel["findings_went"], json!([]));
    let conflicts = find(&kernel["metrics"], "id", "lds_bank_conflicts");
    assert_eq!([&conflicts["base"], &conflicts["new"]], [&json!(50.0), &Value::Null]);
}

#[test]
fn a_gate_fails_beyond_its_threshold_unless_that_is_within_the_scatter() {
    for (base, new, status) in [
        (&[100.0][..], &[106.0][..], 1),
        (&[100.0], &[104.0], 0),
        (&[100.0], &[50.0], 0),
        (&[100.0, 101.0, 99.0], &[110.0, 111.0, 109.0], 1),
        (&[100.0, 130.0, 70.0], &[110.0, 80.0, 140.0], 0),
        (&[100.0, 130.0, 70.0], &[110.0, 140.0, 80.0], 1),
        (&[100.0, 130.0, 70.0], &[110.0], 0),
        (&[100.0; 4], &[100.0; 40], 0),
    ] {
        recorded(&timed(base), &timed(new)).run("diff a b --fail-if time>+5%").exits(status);
    }
}

#[test]
fn a_gate_that_demands_an_improvement_fails_if_nothing_changed() {
    for (new, status) in [([100.0, 101.0, 99.0], 1), ([91.0, 90.0, 92.0], 0), ([80.0, 81.0, 79.0], 0)] {
        recorded(&timed(&[100.0, 101.0, 99.0]), &timed(&new)).run("diff a b --fail-if time>-10%").exits(status);
    }
}

#[test]
fn launches_of_different_sizes_are_no_scatter() {
    let mixed = |factor: f64| {
        let small_and_large =
            |noise: f64| [launch("k").of_workgroups(10).taking(10.0), launch("k").taking(factor * (1000.0 + noise))];
        [0.0, 5.0, -5.0].map(small_and_large).concat()
    };
    let sandbox = recorded(&mixed(1.0), &mixed(1.1));
    sandbox.run("diff a b --fail-if time>+5%").exits(1).tells("Failed: time>+5% in 1 kernel.");
    assert_eq!(column(&sandbox.json("diff a b --by shape")["kernels"], "name"), ["k", "k"]);
}

#[test]
fn any_metric_or_counter_is_gated_against_its_own_scatter() {
    let hitting = |rates: &[f64]| -> Vec<Launch> {
        rates.iter().map(|rate| launch("k").counting(&[("TCC_HIT", *rate), ("TCC_MISS", 100.0 - rate)])).collect()
    };
    let steady = recorded(&hitting(&[80.0, 81.0, 79.0]), &hitting(&[60.0, 61.0, 59.0, 60.0]));
    steady.run("diff a b --fail-if l2_hit_rate<-25").succeeds().prints("Passed: ");
    steady
        .run("diff a b SQ_WAVES --fail-if time>+5% --fail-if l2_hit_rate<-15")
        .exits(1)
        .prints("FAILS l2_hit_rate<-15: 80 -> 60");
    steady.run("diff a b --set lds --fail-if TCC_MISS>+90%").exits(1);
    steady.run("diff a b --fail-if TCC_MISS>+110%").succeeds();
    let noisy = recorded(&hitting(&[100.0, 50.0, 90.0]), &hitting(&[20.0, 90.0, 70.0]));
    noisy.run("diff a b --fail-if l2_hit_rate<-15").succeeds().prints("Too much scatter to tell l2_hit_rate<-15");
}

#[test]
fn a_gate_that_could_never_fail_is_refused() {
    let sandbox = recorded(&[launch("k")], &[launch("k")]);
    sandbox.run("diff a b --fail-if l2_hit_rat<-5").exits(2).tells("did you mean l2_hit_rate");
    sandbox.run("diff a b --fail-if l2_hit_rate<-5").exits(2).tells("--fail-if would check nothing");
    record(&sandbox, "b", GFX942, &[launch("other").of_workgroups(3)]);
    sandbox.run("diff a b --fail-if time>+5%").exits(2).tells("--pair");
}

#[test]
fn a_failure_outlives_a_reader_that_stops_early() {
    let sandbox = recorded(&timed(&[100.0]), &timed(&[200.0]));
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    Ran::of(sandbox.command("diff a b --fail-if time>+5%").stdout(writer)).exits(1);
}

#[test]
fn counts_are_compared_for_one_dispatch_even_across_gpus() {
    let sandbox = Sandbox::new();
    let written = [("TCC_EA0_WRREQ", 10.0), ("TCC_EA0_WRREQ_64B", 10.0)];
    record(&sandbox, "a", GFX942, &vec![launch("k").counting(&written); 5]);
    record(&sandbox, "b", GFX90A, &[launch("k").counting(&[("TCC_EA_WRREQ", 20.0), ("TCC_EA_WRREQ_64B", 20.0)])]);
    let ran = sandbox.run("diff a b --format json").succeeds();
    let diff = ran.json();
    assert_eq!(ran.stdout, format!("{diff:#}\n"));
    let bytes = find(&diff["kernels"][0]["metrics"], "id", "hbm_write_bytes");
    assert_eq!([&bytes["base"], &bytes["new"], &bytes["relative"]], [640.0, 1280.0, 1.0]);
    sandbox.run("diff a b").prints("AMD Instinct MI300X, gfx942 -> AMD Instinct MI210, gfx90a");
}

#[test]
fn names_stay_text_and_no_recording_is_overwritten() {
    let hostile = [launch("<script>|*x*\u{1b}[2J")];
    let sandbox = recorded(&hostile, &hostile);
    for file in ["d.txt", "d.md", "d.html"] {
        sandbox.run(&format!("diff a b -o {file}")).succeeds();
        let text = sandbox.read(file);
        assert!(!text.contains('\u{1b}') && (file == "d.txt" || !text.contains("<script>")), "{text}");
    }
    sandbox.run("diff a b -o b/9_counter_collection.csv --format table").exits(2);
}

/// So many dispatches of `k` for each number of workgroups and time. Each has a miss for every microsecond.
fn sized(launches: &[(usize, u32, f64)]) -> Vec<Launch> {
    let one = |workgroups, time| launch("k").of_workgroups(workgroups).taking(time).counting(&[("TCC_MISS", time)]);
    launches.iter().flat_map(|(times, workgroups, time)| vec![one(*workgroups, *time); *times]).collect()
}

#[track_caller]
fn assert_change(change: &Value, expected: [f64; 2]) {
    for (side, expected) in ["base", "new"].into_iter().zip(expected) {
        assert!((change[side].as_f64().unwrap() / expected - 1.0).abs() < 1e-9, "{side} is not {expected}: {change}");
    }
}

/// Of the first kernel, whose misses are as in [`sized`].
#[track_caller]
fn assert_microseconds(sandbox: &Sandbox, expected: [f64; 2]) -> Value {
    let kernel = sandbox.json("diff a b TCC_MISS --fail-if TCC_MISS>+9000%")["kernels"][0].take();
    assert_change(&kernel["time"], expected.map(|microseconds| microseconds / 1e6));
    assert_change(find(&kernel["metrics"], "id", "TCC_MISS"), expected);
    assert_change(&kernel["judgements"][0]["change"], expected);
    kernel
}

#[test]
fn a_slow_first_dispatch_neither_hides_a_change_nor_makes_one() {
    for (first, repeats) in [(2000.0, 19), (2000.0, 25), (300.0, 7), (50_000.0, 19)] {
        let base = sized(&[(1, 9, 2000.0), (19, 9, 100.0)]);
        let slower = recorded(&base, &sized(&[(1, 9, first), (repeats, 9, 300.0)]));
        assert_microseconds(&slower, [100.0, 300.0]);
        slower.run("diff a b --fail-if time>+5%").exits(1).prints("the first dispatch, 2 ms ->");
        let same = recorded(&base, &sized(&[(1, 9, first), (repeats, 9, 100.0)]));
        same.run("diff a b --fail-if time>+5%").succeeds();
    }
}

#[test]
fn a_first_dispatch_whose_like_keeps_coming_is_no_warm_up() {
    let step = sized(&[(1, 9, 1600.0), (4, 9, 200.0)]);
    assert_microseconds(&recorded(&step, &vec![step.clone(); 9].concat()), [480.0, 480.0]);
}

#[test]
fn what_both_runs_repeat_is_no_scatter() {
    let steps = |usual: f64| sized(&[(9, 9, usual), (1, 9, 2000.0), (10, 9, usual)]);
    let sandbox = recorded(&steps(100.0), &steps(300.0));
    assert_microseconds(&sandbox, [195.0, 385.0]);
    sandbox.run("diff a b --fail-if time>+5%").exits(1);
    sandbox.run("diff a b --fail-if TCC_MISS>+5%").exits(1);
}

#[test]
fn a_gate_has_not_passed_if_the_scatter_is_too_wide_to_tell() {
    for new in [[110.0, 80.0, 140.0], [100.0, 70.0, 130.0]] {
        let sandbox = recorded(&timed(&[100.0, 130.0, 70.0]), &timed(&new));
        let ran = sandbox.run("diff a b --fail-if time>+5%").succeeds().tells("too wide to tell time>+5% for 1 kernel");
        ran.prints("Undecided: time>+5% is ruled out for 0 of 1 kernel, with 0.0% of the time.");
    }
}

#[test]
fn a_changed_mix_of_sizes_is_no_change_in_time() {
    let base = sized(&[(10, 4000, 1000.0), (10, 4, 4.0)]);
    let sandbox = recorded(&base, &sized(&[(10, 4000, 1500.0), (30, 4, 4.0)]));
    let kernel = assert_microseconds(&sandbox, [502.0, 752.0]);
    assert!(find(&kernel["metrics"], "id", "TCC_MISS")["error"].is_null(), "{kernel}");
    sandbox.run("diff a b --fail-if time>+5%").exits(1).prints("The mix of sizes changed");

    let sandbox = recorded(&sized(&[(10, 4, 4.0)]), &base);
    let kernel = assert_microseconds(&sandbox, [4.0, 4.0]);
    assert_eq!(kernel["scope"]["only_in_new"]["dispatches"], 10);
    let ran = sandbox.run("diff a b --fail-if time>+5%").succeeds().prints("Undecided");
    ran.prints("only in new: 10 dispatches, 10 ms in all").tells("left out of 1 kernel, with 99.2% of the time");
}

#[test]
fn launches_whose_grid_was_tuned_are_still_compared() {
    for (base, new, expected) in [
        (&[(3, 80, 100.0)][..], &[(3, 40, 150.0)][..], [100.0, 150.0]),
        (&[(2, 80, 100.0), (2, 4, 10.0)], &[(2, 40, 150.0), (6, 4, 10.0)], [55.0, 80.0]),
        (&[(1, 80, 100.0), (3, 40, 60.0)], &[(1, 40, 100.0), (3, 20, 60.0)], [70.0, 70.0]),
        (&[(1, 80, 100.0), (1, 40, 60.0)], &[(2, 304, 90.0)], [80.0, 90.0]),
    ] {
        let kernel = assert_microseconds(&recorded(&sized(base), &sized(new)), expected);
        assert_eq!(kernel["scope"]["is_reshaped"], true);
    }
}

#[test]
fn launches_that_changed_in_shape_and_number_are_judged_by_their_total() {
    for (base, new, expected, status) in [
        (&[(10, 4, 100.0), (10, 16, 400.0)][..], &[(11, 8, 900.0)][..], [250.0, 495.0], 1),
        (&[(10, 80, 1000.0)], &[(20, 40, 900.0)], [1000.0, 1800.0], 1),
        (&[(10, 4, 10.0), (10, 80, 1000.0)], &[(10, 4, 10.0), (20, 40, 1500.0)], [505.0, 1505.0], 1),
        (&[(20, 40, 500.0)], &[(10, 80, 1000.0)], [500.0, 500.0], 0),
        (&[(1, 80, 9000.0), (9, 80, 1000.0)], &[(1, 40, 9000.0), (19, 40, 500.0)], [1000.0, 1000.0], 0),
    ] {
        let sandbox = recorded(&sized(base), &sized(new));
        assert_change(&sandbox.json("diff a b")["kernels"][0]["time"], expected.map(|time| time / 1e6));
        sandbox.run("diff a b --fail-if time>+5%").exits(status).prints("the time is their total");
    }
}

#[test]
fn what_a_reshaped_launch_gains_does_not_hide_what_the_others_lose() {
    let base = sized(&[(10, 16, 100.0), (10, 32, 200.0), (10, 4096, 900.0)]);
    let slower = recorded(&base, &sized(&[(10, 16, 200.0), (10, 32, 400.0), (10, 4, 50.0)]));
    slower.run("diff a b --fail-if time>+5%").exits(1).prints("400 us -> 500 us, +25.0%").prints("kept their time");
    let tuned = recorded(&base, &sized(&[(10, 16, 110.0), (10, 32, 200.0), (10, 2048, 450.0)]));
    tuned.run("diff a b --fail-if time>+5% --fail-if time>-10%").succeeds().prints("Passed: ");
}

#[test]
fn a_gate_has_passed_only_in_part_if_the_first_dispatch_changed() {
    let cold = sized(&[(1, 16, 800.0), (9, 16, 100.0)]);
    let ran = recorded(&sized(&[(10, 16, 100.0)]), &cold).run("diff a b --fail-if time>+5%").succeeds();
    ran.prints("Passed in part: ").tells("a first dispatch whose time changed is left out of 1 kernel, with 33.3%");
    recorded(&cold, &cold).run("diff a b --fail-if time>+5%").succeeds().prints("Passed: ");
}

#[test]
fn every_format_says_how_little_was_judged() {
    let base = [launch("v1").taking(990.0), launch("fill").taking(10.0)];
    let sandbox = recorded(&base, &[launch("v2").of_workgroups(7).taking(990.0), base[1].clone()]);
    for file in ["d.txt", "d.md", "d.html"] {
        sandbox.run(&format!("diff a b --fail-if time>+5% -o {file}")).succeeds();
        let text = sandbox.read(file);
        assert!(text.contains("ruled out for 1 of 3 kernels, with 1.0% of the time") && !text.contains("Passed"));
        assert!(text.contains("was not judged for 2 kernels, with 99.0% of the time"), "{text}");
    }
    record(&sandbox, "b", GFX942, &base[..1]);
    sandbox.run("diff a b --fail-if time>+5%").prints("Passed in part: time>+5% is ruled out for 1 of 2 kernels");
}

#[test]
fn more_dispatches_are_shown_although_each_takes_as_long() {
    let sandbox = recorded(&timed(&[100.0; 10]), &timed(&[100.0; 40]));
    let ran = sandbox.run("diff a b").succeeds().tells("the number of dispatches changed for 1 kernel");
    ran.prints("Dispatches: 10 -> 40. In all: 1 ms -> 4 ms, +300.0%.").prints("all kernels: 1 ms -> 4 ms, +300.0%.");
}
