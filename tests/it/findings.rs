//! How a report gives verdicts and findings, and users' own rules.

use rocpmc_core::catalog::builtin;
use serde_json::json;

use crate::made_up::{CYCLES, GFX942, GFX950, GFX1151, Launch, PERCENT, launch, record};
use crate::plans::{column, each, passes};
use crate::report::{field, value};
use crate::support::Sandbox;

const OWN_RULES: &str = "version = 2
[metric.valu_per_wave]
formula = 'SQ_INSTS_VALU / SQ_WAVES'
[metric.waves]
formula = 'SQ_WAVES'
[rule.short_waves]
title = 'Waves do <little>'
when = 'valu_per_wave < 10 and waves < 150'
evidence = ['valu_per_wave', 'waves']
gain = '100 - 10 * valu_per_wave'
[rule.scratch_spills]
when = '0'
";

fn recorded(launches: &[Launch]) -> Sandbox {
    let sandbox = Sandbox::new();
    record(&sandbox, "out", GFX942, launches);
    sandbox
}

fn conflicted(name: &str) -> Launch {
    launch(name).counting(&[
        ("GRBM_GUI_ACTIVE", 8.0 * CYCLES),
        ("SQ_LDS_BANK_CONFLICT", 35.0 * PERCENT),
        ("SQ_LDS_IDX_ACTIVE", 80.0 * PERCENT),
    ])
}

#[test]
fn a_kernel_opens_with_its_verdict_and_the_three_findings_with_most_at_stake() {
    let lanes = [("SQ_ACTIVE_INST_VALU", 44.0 * PERCENT), ("SQ_THREAD_CYCLES_VALU", 32.0 * 44.0 * PERCENT)];
    let stalls = [("SQ_LDS_UNALIGNED_STALL", 30.0 * PERCENT)];
    let sandbox = recorded(&[Launch { scratch: 8, ..conflicted("k").counting(&lanes).counting(&stalls) }]);
    for selection in ["", "SQ_WAVES"] {
        let kernel = &sandbox.json(&format!("report out {selection}"))["kernels"][0];
        assert_eq!(column(&kernel["findings"], "id"), ["lds_bank_conflicts", "lds_unaligned_access", "divergence"]);
        assert_eq!(column(&kernel["more_findings"], "id"), ["scratch_spills"]);
        assert_eq!(kernel["verdict"]["bound"], "BOUND_LDS");
    }
    let table = sandbox.run("report out").succeeds().stdout;
    let opening = "#1 k
  1 ms a dispatch. Of the FLOP peak: not counted. Of the memory's peak: not counted.
  Bound by LDS. The busiest unit that was counted is the LDS, at 89% of what it can reach. LDS utilisation 80.0%,";
    assert!(table.contains(opening), "{table}");
    assert!(table.contains("1. LDS bank conflicts (lds_bank_conflicts): fixing it saves at most 35.0%"), "{table}");
    sandbox
        .run("report out --format csv")
        .prints(",lds,lds_bank_conflicts lds_unaligned_access divergence scratch_spills,,\n");
}

#[test]
fn launches_of_different_sizes_are_each_judged_and_weigh_as_their_time() {
    let sandbox = recorded(&[launch("k").of_workgroups(10), launch("k").taking(3000.0), launch("k").of_workgroups(20)]);
    let kernel = &sandbox.json("report out")["kernels"][0];
    let finding = &kernel["findings"][0];
    assert_eq!((&finding["id"], &finding["extent"]), (&json!("grid_too_small"), &json!(0.4)));
    assert_eq!((100.0 * finding["most_gain"].as_f64().unwrap()).round(), (90.0 + 80.0) / 5.0);
    assert!(kernel["verdict"].is_null());
    let sandbox = recorded(&[launch("k").of_workgroups(10).taking(40.0), launch("k")]);
    assert_eq!(sandbox.json("report out")["kernels"][0]["findings"], json!([]));
}

#[test]
fn a_finding_is_shown_only_if_the_user_can_fix_it_and_the_program_would_gain() {
    let small = |name: &str, microseconds| launch(name).of_workgroups(10).taking(microseconds);
    let others = [small("__amd_rocclr_copyBuffer", 3000.0), small("ncclDevKernel_Generic", 2000.0)];
    let sandbox = recorded(&[&others[..], &[small("hot", 1000.0), small("cold", 50.0)]].concat());
    let report = sandbox.json("report out");
    let counts = |key: &str| Vec::from_iter(each(&report["kernels"]).map(|kernel| each(&kernel[key]).count()));
    assert_eq!([counts("findings"), counts("more_findings")], [[0, 0, 1, 0], [0, 0, 0, 1]]);
    assert!(report["kernels"][1]["verdict"].is_null());
    assert_eq!(sandbox.run("report out").succeeds().stdout.matches("grid_too_small").count(), 1);
    sandbox.run("report out --kernel cold").prints("(grid_too_small)");
}

#[test]
fn durations_are_given_with_their_range_if_the_mean_stands_for_few_of_them() {
    let sandbox = recorded(&[launch("k").taking(430_600.0), launch("k").taking(630.0)]);
    sandbox.run("report out").prints("215.6 ms a dispatch on average, but from 630 us to 430.6 ms.");
    sandbox.run("report out --format html").prints("a dispatch on average, but from 630 us to 430.6 ms");
    let sandbox = recorded(&[vec![launch("k"); 20], vec![launch("k").taking(10_000.0)]].concat());
    assert!(sandbox.json("report out")["kernels"][0]["differing_seconds"].is_null());
}

#[test]
fn a_unit_is_set_against_the_roof_that_was_measured() {
    let sandbox = Sandbox::new();
    sandbox.write("w/sysinfo.csv", "gpu_arch,gpu_model,cu_per_gpu,num_xcd,max_sclk\ngfx942,MI300X_A1,100,8,2000\n");
    let headings = "Dispatch_ID,Kernel_Name,GPU_ID,TCP_TOTAL_CACHE_ACCESSES_sum,Start_Timestamp,End_Timestamp";
    sandbox.write("w/pmc_perf.csv", format!("{headings}\n0,k,2,{},1,1000001\n", 60.0 * PERCENT));
    sandbox.run("report w").prints("No verdict. The busiest unit that was counted is the vector L1 cache, at 75%");
    sandbox.write("w/roofline.csv", "device,L1Bw\n0,8000\n");
    sandbox.run("report w").prints("Bound by memory. The busiest unit that was counted is the vector L1 cache, at 96%");
}

#[test]
fn a_defect_reaches_every_formula_on_its_event_but_for_ratios_that_cancel_it() {
    let sandbox = Sandbox::new();
    sandbox.write(
        "mine.toml",
        "version = 1\nmetric.wide.formula = '128 * TCC_BUBBLE_sum'\nmetric.hits.formula = 'GL2C_HIT'",
    );
    let flags = |gpu, counts: &[(&str, f64)], arguments: &str| {
        record(&sandbox, "out", gpu, &[launch("k").counting(counts)]);
        sandbox.json(&format!("report out --metric-file mine.toml {arguments}"))["kernels"][0]["metrics"][0]["values"]
            [0]["flags"]
            .clone()
    };
    let (defect, none) = (json!(["FIELD_FLAG_KNOWN_DEFECT"]), json!([]));
    assert_eq!(flags(GFX950, &[("TCC_BUBBLE_sum", 0.0)], "wide"), defect);
    assert_eq!(flags(GFX942, &[("TCC_BUBBLE_sum", 0.0)], "wide"), none);
    let lookups = [("GL2C_HIT", 3.0), ("GL2C_MISS", 1.0)];
    assert_eq!(flags(GFX1151, &lookups, "hits --rocm-version 7.2"), defect);
    assert_eq!(flags(GFX1151, &lookups, "hits --rocm-version 7.12"), none);
    assert_eq!(flags(GFX1151, &lookups, "l2_hit_rate --rocm-version 7.2"), none);
}

#[test]
fn nvidias_names_lead_to_ours() {
    let sandbox = recorded(&[launch("k")]);
    for command in ["metrics --arch gfx942", "plan --arch gfx942", "report out"] {
        sandbox.run(&format!("{command} dram__bytes_read.sum")).tells("hbm_read_bytes");
        sandbox.run(&format!("{command} achieved_occupancy")).tells(" occupancy");
    }
}

#[test]
fn a_rule_that_lacks_counters_gives_no_finding_but_the_one_pass_that_settles_it() {
    let sandbox = recorded(&[launch("k").counting(&[("SQ_LDS_BANK_CONFLICT", 0.0)])]);
    let report = sandbox.json("report out");
    let open: Vec<_> = each(&report["kernels"][0]["open_rules"]).collect();
    assert_eq!(report["kernels"][0]["findings"], json!([]));
    assert!(open.contains(&&json!("uncoalesced_access")) && !open.contains(&&json!("lds_bank_conflicts")), "{open:?}");
    for pass in each(&report["next_passes"]) {
        let command = pass["command"].as_str().unwrap();
        let names = command.strip_prefix("rocpmc run ").unwrap().strip_suffix(" -- PROGRAM").unwrap();
        assert_eq!(passes(&sandbox.json(&format!("plan --arch gfx942 {names}"))).len(), 1, "{command}");
    }
    sandbox.run("report out").prints("One more pass settles lds_unaligned_access, ").prints("\n    rocpmc run ");
}

#[test]
fn the_set_diagnose_leaves_no_rule_open_on_any_architecture() {
    for arch in builtin::architectures() {
        let sandbox = Sandbox::new();
        let count = |name: &str| match name {
            _ if name.contains("WAIT") => 900.0,
            "SQ_INSTS_MFMA" => 0.0,
            _ => 1000.0,
        };
        for (number, pass) in (1..).zip(passes(&sandbox.json(&format!("plan --arch {arch} --set diagnose")))) {
            let counts = pass.split(' ').map(|name| (name.into(), count(name))).collect();
            let folder = format!("out/pass_{number}");
            record(&sandbox, &folder, GFX942, &[Launch { counts, registers: 256, ..launch("k") }]);
            // It is read as from the GPU that the plan is for.
            std::fs::remove_file(sandbox.path(&format!("{folder}/9_agent_info.csv"))).unwrap();
        }
        let report = sandbox.json(&format!("report out --arch {arch} --fact max_mclk=1000,num_hbm_channels=32"));
        assert_eq!([&report["kernels"][0]["open_rules"], &report["next_passes"]], [&json!([]), &json!([])], "{arch}");
        if ["gfx908", "gfx90a", "gfx942", "gfx950"].contains(&arch) {
            assert_eq!(report["kernels"][0]["verdict"]["bound"], "BOUND_LATENCY", "{arch}");
        }
    }
}

#[test]
fn a_launch_is_blamed_only_for_its_own_counts() {
    let lds = |conflicts: f64| conflicted("k").counting(&[("SQ_LDS_BANK_CONFLICT", conflicts * PERCENT)]);
    let sandbox = recorded(&[lds(2.0), lds(0.0).counting(&[("SQ_LDS_IDX_ACTIVE", PERCENT)]).of_workgroups(1)]);
    assert_eq!(column(&sandbox.json("report out")["kernels"][0]["findings"], "id"), ["grid_too_small"]);

    // Grids that fill the GPU about as often are judged together.
    let sandbox = recorded(&[lds(40.0), lds(40.0).of_workgroups(10_001), lds(0.0).of_workgroups(200).taking(2000.0)]);
    let finding = &sandbox.json("report out")["kernels"][0]["findings"][0];
    assert_eq!([&finding["extent"], &finding["evidence"][2]["value"]], [0.5, 40.0]);
    assert_eq!((100.0 * finding["most_gain"].as_f64().unwrap()).round(), 20.0);
}

#[test]
fn dispatches_are_too_short_only_if_the_short_ones_take_most_of_the_time() {
    for (long, expected) in [(500.0, json!(null)), (100.0, json!("short_dispatch"))] {
        let sandbox = recorded(&[vec![launch("k").taking(2.0); 100], vec![launch("k").taking(long)]].concat());
        assert_eq!(sandbox.json("report out")["kernels"][0]["verdict"]["rule"], expected);
    }
}

#[test]
fn the_fault_of_a_straggler_is_found_among_any_number_of_ranks() {
    let sound = conflicted("k").counting(&[("SQ_LDS_BANK_CONFLICT", 0.0)]).taking(500.0);
    for (ranks, share) in [(3, "50.0%"), (49, "4.0%")] {
        let sandbox = Sandbox::new();
        for rank in 0..ranks {
            let one = if rank == 2 { conflicted("k") } else { sound.clone() };
            record(&sandbox, &format!("out/rank_{rank}"), GFX942, &[one]);
        }
        let ran = sandbox.run("report out").prints(&format!("in launches that take {share} of the time, as in rank 2"));
        ran.prints("Time in bank conflicts 35.0%");
    }
}

#[test]
fn users_add_rules_and_switch_built_in_ones_off() {
    let one = Launch { scratch: 8, ..launch("k").counting(&[("SQ_WAVES", 100.0), ("SQ_INSTS_VALU", 400.0)]) }
        .of_workgroups(100);
    let sandbox = recorded(&[one.clone(), one]);
    sandbox.write("mine.toml", OWN_RULES);
    let findings = &sandbox.json("report out --metric-file mine.toml")["kernels"][0]["findings"];
    assert_eq!(column(findings, "id"), ["short_waves"]);
    assert_eq!([&findings[0]["most_gain"], &findings[0]["evidence"][1]["value"]], [0.6, 100.0]);
    sandbox.run("report out --metric-file mine.toml --format html").prints("Waves do &lt;little&gt;");
    for (from, to, fault) in [
        (
            "version = 2",
            "version = 1",
            "mine.toml:6: rule short_waves: a file with such a rule starts with `version = 2`",
        ),
        ("waves < 150", "SQ_WAVES < 150", "there is no metric SQ_WAVES; a rule names only metrics"),
        ("waves < 150", "TCC_HIT[0] < 150", "reads a counter"),
        ("waves < 150", "waves <", "mine.toml:6: rule short_waves: expected"),
        ("waves < 150", "$busiest_load < 50", "a file with such a rule starts with `version = 3`"),
        ("gain =", "gian =", "unknown field `gian`"),
    ] {
        sandbox.write("mine.toml", OWN_RULES.replace(from, to));
        sandbox.run("report out --metric-file mine.toml").exits(2).tells(fault);
    }
}

#[test]
fn a_file_from_before_rules_changes_its_own_rows_and_no_finding() {
    let sandbox = recorded(&[launch("k")]);
    for (version, expected) in [(1, &[][..]), (2, &["grid_too_small"])] {
        sandbox.write("mine.toml", format!("version = {version}\n[metric.workgroups]\nformula = '7'"));
        let report = sandbox.json("report out --metric-file mine.toml");
        assert_eq!(value(&report, 0, "workgroups", "Value"), 7.0);
        assert_eq!(column(&report["kernels"][0]["findings"], "id"), expected);
    }
}

#[test]
fn registers_that_an_older_sdk_halved_on_gfx950_are_made_whole() {
    let sandbox = Sandbox::new();
    let registers = |other, options: &str| {
        let launches = [Launch { registers: 128, ..launch("a") }, Launch { registers: other, ..launch("b") }];
        record(&sandbox, "out", GFX950, &launches);
        field(&sandbox.json(&format!("report out -k a {options}")), 0, "vector_registers", "Value").clone()
    };
    assert_eq!(registers(28, "")["value"], 256.0);
    assert_eq!(registers(24, "")["detail"], "vgprs_per_count");
    for (options, expected) in
        [("--rocm-version 7.2", 256.0), ("--rocm-version 10.0", 128.0), ("--fact vgprs_per_count=1", 128.0)]
    {
        assert_eq!(registers(24, options)["value"], expected);
    }
    // Only a fixed SDK reports accumulation registers.
    let path = "out/9_counter_collection.csv";
    sandbox.write(path, sandbox.read(path).replace(",24,0,16,", ",20,4,16,"));
    assert_eq!(value(&sandbox.json("report out -k a"), 0, "vector_registers", "Value"), 128.0);
}

#[test]
fn the_sdks_own_sums_of_traffic_give_the_share_of_the_memorys_peak_unless_they_are_faulty() {
    // A percent of what an MI300X moves in a millisecond, in KiB.
    let traffic =
        |counters: &[&str]| launch("k").counting(&Vec::from_iter(counters.iter().map(|name| (*name, 35.0 * 52e3))));
    let sandbox = recorded(&[traffic(&["FETCH_SIZE"])]);
    sandbox.run("report out").prints("Of the memory's peak: 35.0% in reads.");
    record(&sandbox, "out", GFX942, &[traffic(&["FETCH_SIZE", "WRITE_SIZE"])]);
    sandbox.run("report out").prints("Of the memory's peak: 70.0%.").prints("Bound by memory.");
    record(&sandbox, "out", GFX950, &[traffic(&["FETCH_SIZE", "WRITE_SIZE"])]);
    sandbox.run("report out --rocm-version 7.0").prints("Of the memory's peak: not counted.");
}

#[test]
fn a_gpu_with_no_name_has_the_memory_of_the_products_of_its_shape_if_they_agree() {
    let sandbox = Sandbox::new();
    for (gpu, expected) in
        [("256,8,32,4,64,8,32,2200,gfx950", json!(8.192e12)), ("304,8,32,4,64,8,32,2100,gfx942", json!(null))]
    {
        record(&sandbox, "out", &format!("{gpu},AMD Radeon Graphics"), &[launch("k")]);
        assert_eq!(sandbox.json("report out")["peak_bytes_per_second"], expected);
    }
}

#[test]
fn the_table_has_short_names_and_units_and_folds_its_zeros() {
    let name =
        |functor| format!("void at::each<4, {}at::{functor}<float>>(int, float*)", "at::Wrapper<int>, ".repeat(50));
    let counts = [
        ("SQ_INSTS_LDS", 0.0),
        ("SQ_INSTS_SALU", 5.0),
        ("SQ_WAIT_ANY", 5.0),
        ("TCC_MISS_sum", 1.0),
        ("FETCH_SIZE", 2.0),
    ];
    let sandbox = recorded(&[launch(&name("Add")).counting(&counts), launch(&name("Fill")).counting(&counts)]);
    let ran = sandbox.run("report out --details").prints("#1 each<..Add..>\n").prints("#2 each<..Fill..>\n");
    let ran = ran.prints("  Zero: SQ_INSTS_LDS.\n").prints("instructions per kernel").prints("quad-cycles per kernel");
    let table = ran.prints("misses per kernel").prints("KiB").stdout;
    assert!(table.lines().all(|line| line.len() <= 120 || line.contains("rocpmc run ")), "{table}");
    sandbox.run("report out --format csv").prints(&name("Add")).prints(",SQ_INSTS_LDS,Avg,0,");
}

#[test]
fn a_note_that_many_rows_have_is_given_once() {
    let sandbox = recorded(&[conflicted("k").counting(&[
        ("GRBM_GUI_ACTIVE", 80.0 * CYCLES),
        ("SQ_WAVE_CYCLES", 9.0),
        ("SQ_BUSY_CU_CYCLES", 9.0),
    ])]);
    for (names, expected) in
        [("--details", "  * cycles capped\n"), ("occupancy cus_active", "  All rows: cycles capped.\n")]
    {
        assert_eq!(
            sandbox.run(&format!("report out {names}")).prints(expected).stdout.matches("cycles capped").count(),
            1
        );
    }
}

#[test]
fn each_level_that_was_counted_has_a_roofline_with_its_measured_roofs() {
    let sandbox = Sandbox::new();
    let facts =
        "gpu_arch,gpu_model,cu_per_gpu,num_xcd,max_sclk,max_mclk,total_l2_chan\ngfx942,MI300X_A1,304,8,2100,1300,128\n";
    sandbox.write("w/sysinfo.csv", facts);
    sandbox.write("w/roofline.csv", "device,HBMBw,L1Bw,MFMABF16Flops\n0,4000,30000,516000\n");
    sandbox.write(
        "w/pmc_perf.csv",
        "Dispatch_ID,Kernel_Name,GPU_ID,SQ_INSTS_VALU_MFMA_MOPS_BF16,TCP_TOTAL_CACHE_ACCESSES_sum,Start_Timestamp,End_Timestamp\n\
         0,k,2,1000,2000,1,1001\n",
    );
    let report = sandbox.json("report w");
    let point = &report["kernels"][0]["cache_roofline"][0];
    assert_eq!([&point["level"], &point["flops_per_byte"]], [&json!("MEMORY_LEVEL_VECTOR_L1"), &json!(4.0)]);
    assert_eq!(report["peak_bytes_per_second"], 5.3248e12);
    let page = sandbox.run("report w --format html").prints("<b>Vector L1</b> 40.9 TB/s, measured 30.0 TB/s");
    let page = page.prints("MFMA BF16: 1.31 PFLOP/s, measured 516 TFLOP/s").prints("≤ 128 GB/s").stdout;
    assert_eq!(page.matches("<svg").count(), 1);
}
