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
    for expected in ["gone=came GIVEN", "v1= ONLY_IN_BASE", "early=v2 ONLY_ONE_LEFT"] {
        assert!(given.contains(&expected.into()), "{given:?}");
    }
    sandbox.run("diff a b --pair t=v2").exits(2).tells("2 kernels of the base recording match `t`");
}

#[test]
fn a_reader_sees_at_once_that_fixing_the_conflicts_cost_time() {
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
fn a_gate_is_decided_only_if_the_scatter_stays_on_one_side_of_its_threshold() {
    for (base, new, status) in [
        (&[100.0][..], &[106.0][..], 1),
        (&[100.0], &[104.0], 0),
        (&[100.0], &[50.0], 0),
        (&[100.0, 101.0, 99.0], &[110.0, 111.0, 109.0], 1),
        (&[100.0, 130.0, 70.0], &[110.0, 80.0, 140.0], 4),
        (&[100.0, 130.0, 70.0], &[110.0, 140.0, 80.0], 1),
        (&[100.0, 130.0, 70.0], &[110.0], 4),
        (&[100.0; 4], &[100.0; 40], 4),
    ] {
        recorded(&timed(base), &timed(new)).run("diff a b --fail-if time>+5%").exits(status);
    }
}

#[test]
fn a_gate_that_demands_an_improvement_fails_if_nothing_changed() {
    for (new, status) in [([100.0, 101.0, 99.0], 1), ([90.0, 89.0, 91.0], 4), ([80.0, 81.0, 79.0], 0)] {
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
    steady.run("diff a b --fail-if TCC_MISS>+130%").succeeds();
    let noisy = recorded(&hitting(&[100.0, 50.0, 90.0]), &hitting(&[20.0, 90.0, 70.0]));
    noisy.run("diff a b --fail-if l2_hit_rate<-15").exits(4).prints("Cannot tell l2_hit_rate<-15");
}

#[test]
fn a_gate_that_could_never_fail_is_refused() {
    let sandbox = recorded(&[launch("k")], &[launch("k")]);
    sandbox.run("diff a b --fail-if l2_hit_rat<-5").exits(2).tells("did you mean l2_hit_rate");
    sandbox.run("diff a b --fail-if l2_hit_rate<-5").exits(2).tells("--fail-if would check nothing");
    sandbox.run("diff a b --pair k= --fail-if time>+5us").exits(2).tells("--pair");
}

#[test]
fn a_failure_outlives_a_reader_that_stops_early() {
    for (new, status) in [(&[200.0][..], 1), (&[50.0, 150.0], 4)] {
        let sandbox = recorded(&timed(&[100.0]), &timed(new));
        let (reader, writer) = std::io::pipe().unwrap();
        drop(reader);
        Ran::of(sandbox.command("diff a b --fail-if time>+5%").stdout(writer)).exits(status);
    }
}

#[test]
fn a_rate_has_not_moved_if_only_the_time_scattered_and_a_changed_amount_is_shown() {
    let sandbox = Sandbox::new();
    let runs = [("a1", 100.0), ("a2", 140.0), ("a3", 180.0), ("b1", 170.0), ("b2", 140.0), ("b3", 110.0)];
    for (folder, microseconds) in runs {
        let counts = [("WRITE_SIZE", 1e5), ("FETCH_SIZE", if folder.starts_with('a') { 1e4 } else { 1e6 })];
        record(&sandbox, folder, GFX942, &[launch("k").counting(&counts).taking(microseconds)]);
    }
    let sides = runs.map(|(folder, _)| format!("--{} {folder}", if folder.starts_with('a') { "base" } else { "new" }));
    let diff = sandbox.json(&format!("diff {}", sides.join(" ")));
    let has_moved = |id| find(&diff["kernels"][0]["metrics"], "id", id)["has_moved"] == true;
    assert_eq!(["hbm_write_rate", "hbm_read_rate", "hbm_read_bytes"].map(has_moved), [false, true, true]);
}

#[test]
fn counts_are_compared_for_one_dispatch_even_across_gpus() {
    let sandbox = Sandbox::new();
    let written = [("TCC_EA0_WRREQ", 10.0), ("TCC_EA0_WRREQ_64B", 10.0)];
    record(&sandbox, "a", GFX942, &vec![launch("k").counting(&written); 5]);
    record(&sandbox, "b", GFX90A, &[launch("k").counting(&[("TCC_EA_WRREQ", 20.0), ("TCC_EA_WRREQ_64B", 20.0)])]);
    let diff = sandbox.json("diff a b");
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
    let kernel = sandbox.run("diff a b TCC_MISS --fail-if TCC_MISS>+9000% --format json").json()["kernels"][0].take();
    assert_change(&kernel["time"], expected.map(|microseconds| microseconds / 1e6));
    assert_change(find(&kernel["metrics"], "id", "TCC_MISS"), expected);
    assert_change(&kernel["judgements"][0]["change"], expected);
    kernel
}

/// Checks the status of the usual gate, and that JSON has the same outcome.
#[track_caller]
fn gate(sandbox: &Sandbox, sides: &str, status: i32) -> Ran {
    let command = format!("diff {sides} --fail-if time>+5%");
    let outcome = ["PASSED", "FAILED", "", "", "UNDECIDED"][status as usize];
    let diff = sandbox.run(&format!("{command} --format json")).exits(status).json();
    assert_eq!((&diff["outcome"], &diff["failed"]), (&json!(format!("OUTCOME_{outcome}")), &json!(status == 1)));
    sandbox.run(&command).exits(status)
}

#[test]
fn one_outlier_neither_hides_a_change_nor_fails_a_gate() {
    let with_outlier = |usual, outlier| sized(&[(7, 9, usual), (1, 9, outlier), (12, 9, usual)]);
    for (base, new, status) in [
        ((100.0, 100.0), (150.0, 1500.0), 1),
        ((100.0, 50_000.0), (150.0, 150.0), 1),
        ((100.0, 2000.0), (100.0, 2000.0), 0),
        ((100.0, 2000.0), (100.0, 100.0), 0),
        ((100.0, 100.0), (100.0, 2000.0), 4),
    ] {
        let sandbox = recorded(&with_outlier(base.0, base.1), &with_outlier(new.0, new.1));
        assert_change(&sandbox.json("diff a b")["kernels"][0]["time"], [base.0 / 1e6, new.0 / 1e6]);
        gate(&sandbox, "a b", status);
    }
}

#[test]
fn a_first_dispatch_whose_like_keeps_coming_is_no_warm_up() {
    let step = sized(&[(1, 9, 1600.0), (4, 9, 200.0)]);
    assert_microseconds(&recorded(&step, &vec![step.clone(); 9].concat()), [480.0, 480.0]);
}

#[test]
fn what_both_runs_repeat_is_no_scatter() {
    let steps = |usual: f64| vec![sized(&[(19, 9, usual), (1, 9, 2000.0)]); 2].concat();
    let sandbox = recorded(&steps(100.0), &steps(300.0));
    assert_microseconds(&sandbox, [195.0, 385.0]);
    sandbox.run("diff a b --fail-if time>+5%").exits(1);
    sandbox.run("diff a b --fail-if TCC_MISS>+5%").exits(1);
}

#[test]
fn a_gate_has_not_passed_if_the_scatter_is_too_wide_to_tell() {
    for new in [[110.0, 80.0, 140.0], [100.0, 70.0, 130.0]] {
        let sandbox = recorded(&timed(&[100.0, 130.0, 70.0]), &timed(&new));
        let ran = gate(&sandbox, "a b", 4).tells("time>+5% is neither shown nor ruled out for 1 kernel");
        ran.prints("Undecided: time>+5% is ruled out for 0.0% of the time");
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
    let ran = gate(&sandbox, "a b", 4);
    ran.prints("only in new: 10 dispatches, 10 ms in all").tells("left out of the time of 1 kernel");
}

#[test]
fn launches_whose_grid_was_tuned_are_still_compared() {
    for (base, new, expected) in [
        (&[(3, 80, 100.0)][..], &[(3, 40, 150.0)][..], [100.0, 150.0]),
        (&[(2, 80, 100.0), (2, 4, 10.0)], &[(2, 40, 150.0), (6, 4, 10.0)], [55.0, 80.0]),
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
    gate(&slower, "a b", 4).prints("400 us -> 500 us, +25.0%").prints("kept their time");
    let shared = recorded(&sized(&[(9, 4, 400.0), (9, 2, 200.0)]), &sized(&[(9, 2, 300.0), (9, 1, 150.0)]));
    gate(&shared, "a b", 4);
    let tuned = recorded(&base, &sized(&[(10, 16, 110.0), (10, 32, 200.0), (10, 2048, 450.0)]));
    tuned.run("diff a b --fail-if time>+5% --fail-if time>-10%").succeeds().prints("Passed: ");
}

/// Each kernel has a shape of its own, and runs three times.
fn program(kernels: &[(&str, f64)]) -> Vec<Launch> {
    let shape = |name: &str| name.bytes().map(u32::from).sum();
    kernels.iter().flat_map(|(name, time)| vec![launch(name).of_workgroups(shape(name)).taking(*time); 3]).collect()
}

#[test]
fn kernels_that_came_went_or_were_renamed_are_judged() {
    let base = program(&[("gemm", 70.0), ("add", 10.0), ("relu", 10.0), ("copy", 10.0)]);
    for (new, status, words) in [
        (&[("gemm", 70.0), ("add", 10.0), ("relu", 10.0), ("copy", 10.0), ("slow", 832.0)][..], 1, "in the total time"),
        (&[("gemm", 70.0), ("add", 10.0), ("relu", 10.0), ("copy", 10.0), ("tiny", 1.0)], 0, "99.0% of the time"),
        (&[("tiled", 210.0), ("add", 10.0), ("relu", 10.0), ("copy", 10.0)], 1, "only one left"),
        (&[("tiled", 35.0), ("add", 10.0), ("relu", 10.0), ("copy", 10.0)], 0, "only one left"),
        (&[("gemm", 70.0), ("fused", 15.0), ("copy", 10.0)], 0, "100.0% of the time"),
        (&[("gemm", 30.0), ("fused", 40.0), ("copy", 10.0)], 4, "66.7% of the time."),
    ] {
        gate(&recorded(&base, &program(new)), "a b", status).prints(words);
    }
}

#[test]
fn the_slowest_rank_is_judged_and_a_missing_one_decides_nothing() {
    let sandbox = Sandbox::new();
    for rank in 0..64 {
        record(&sandbox, &format!("a/rank_{rank}"), GFX942, &timed(&[100.0; 3]));
        record(&sandbox, &format!("b/rank_{rank}"), GFX942, &timed(&[if rank == 5 { 300.0 } else { 100.0 }; 3]));
    }
    gate(&sandbox, "a b", 1).prints("100 us -> 300 us").prints("slowest rank");
    gate(&sandbox, "b a", 0);
    std::fs::remove_dir_all(sandbox.path("b/rank_5")).unwrap();
    gate(&sandbox, "a b", 4).prints("a recording is incomplete");
}

#[test]
fn repeats_tell_noise_between_runs_from_a_change() {
    let sides = "--base a0 --base a1 --base a2 --new b0 --new b1 --new b2";
    for (base, new, status) in [
        ([100.0, 112.0, 94.0], [113.0, 96.0, 101.0], 4),
        ([100.0, 101.0, 99.0], [100.0, 101.0, 99.0], 0),
        ([100.0, 101.0, 99.0], [120.0, 121.0, 119.0], 1),
    ] {
        let sandbox = Sandbox::new();
        for (side, times) in [("a", base), ("b", new)] {
            for (run, time) in times.into_iter().enumerate() {
                let launch = launch("k").taking(time).counting(&[("TCC_MISS", time)]);
                record(&sandbox, &format!("{side}{run}"), GFX942, &vec![launch; 5]);
            }
        }
        assert!(!gate(&sandbox, sides, status).prints("over 3 and 3 runs").stderr.contains("--repeat"));
        sandbox.run(&format!("diff {sides} TCC_MISS SQ_WAVES --fail-if TCC_MISS>+5%")).exits(status);
        gate(&sandbox, "a0 b0", i32::from(status != 0)).tells("one run a side cannot show");
        sandbox.run("diff --base a0 --base ./a0 --new b0").exits(2).tells("named twice");
        sandbox.run("diff --base a0 b0").exits(2).tells("--new");
    }
}

#[test]
fn with_one_run_a_side_the_other_kernels_show_the_noise() {
    let names = ["a", "b", "c", "d", "e", "f", "g", "h"];
    let taking = |times: [f64; 8]| program(&Vec::from_iter(names.into_iter().zip(times)));
    for (new, status) in [
        ([112.0, 100.0, 100.0, 100.0, 100.0, 100.0, 100.0, 100.0], 1),
        ([112.0, 93.0, 106.0, 95.0, 104.0, 91.0, 100.0, 99.0], 4),
        ([300.0, 93.0, 106.0, 95.0, 104.0, 91.0, 100.0, 99.0], 1),
        ([50.0, 30.0, 60.0, 100.0, 100.0, 100.0, 100.0, 100.0], 0),
        ([150.0; 8], 1),
    ] {
        gate(&recorded(&taking([100.0; 8]), &taking(new)), "a b", status);
    }
    let mut one_faster = [100.0; 8];
    one_faster[0] = 82.0;
    gate(&recorded(&taking([100.0; 8])[..15], &taking(one_faster)[..15]), "a b", 0);
}

#[test]
fn every_format_says_how_little_was_judged() {
    let base = [launch("v1").taking(990.0), launch("fill").taking(10.0)];
    let sandbox = recorded(&base, &base[1..]);
    for file in ["d.txt", "d.md", "d.html"] {
        sandbox.run(&format!("diff a b --fail-if SQ_WAVES>+5% -o {file}")).exits(4);
        let text = sandbox.read(file);
        assert!(text.contains("ruled out for 1.0% of the time") && !text.contains("Passed"), "{text}");
        assert!(text.contains("was not judged for 1 kernel, with 98.0% of the time"), "{text}");
    }
}

#[test]
fn more_dispatches_are_shown_although_each_takes_as_long() {
    let sandbox = recorded(&timed(&[100.0; 10]), &timed(&[100.0; 40]));
    let ran = sandbox.run("diff a b").succeeds().tells("the number of dispatches changed for 1 kernel");
    ran.prints("Dispatches: 10 -> 40. In all: 1 ms -> 4 ms, +300.0%.").prints("all kernels: 1 ms -> 4 ms, +300.0%.");
}
