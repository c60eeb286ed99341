//! What an entry of a report is: ranks, shapes, dispatches, and passes that take turns.

use rocpmc_tool::format::{Gpu, Heading};
use rocpmc_tool::{Ledger, Symbol, Writer};
use serde_json::json;

use crate::recordings::database;
use crate::report::{AGENTS, Dispatch, HEADINGS, counted, field, record, value};
use crate::support::Sandbox;

#[test]
fn a_table_shows_a_kernel_once_and_names_the_straggler() {
    let sandbox = Sandbox::new();
    for (rank, (host, nanoseconds, hits)) in [("a", 1000, 10), ("b", 9000, 90), ("b", 2000, 20)].into_iter().enumerate()
    {
        let counts = [("TCC_HIT", hits), ("TCC_MISS", 100 - hits)];
        record(&sandbox, &format!("{host}/rank_{rank}/9"), &[Dispatch { nanoseconds, ..counted(&counts) }]);
    }
    for format in ["table", "html"] {
        let ran = sandbox.run(&format!("report out --format {format}")).prints("1 kernel on").prints("3 ranks");
        ran.prints("least 1 us, median 2 us, most 9 us, in rank 1 on b, GPU 0").prints("Most rank");
    }
    let report = sandbox.json("report out --by kernel");
    let rate = field(&report, 0, "l2_hit_rate", "Value");
    assert_eq!([&rate["least"], &rate["value"], &rate["most"]], [10.0, 20.0, 90.0]);
    assert_eq!((&report["kernels"][0]["share"], &report["kernels"][0]["dispatches"]), (&json!(1.0), &json!(3)));

    let report = sandbox.json("report out");
    assert_eq!([0, 1, 2].map(|kernel| report["kernels"][kernel]["rank"].clone()), [1, 2, 0]);
    sandbox.run("report out --format csv").prints(",GPU 0,2,1,false,0.000009,0.75,false,1,b,64,");
}

#[test]
fn hosts_that_differ_in_clock_are_each_read_with_their_own() {
    let sandbox = Sandbox::new();
    for host in ["a", "b"] {
        record(&sandbox, &format!("{host}/9"), &[counted(&[("SQ_INSTS_VALU_MFMA_MOPS_F64", 1)])]);
    }
    sandbox.write("out/b/9_agent_info.csv", AGENTS.replace("2000", "1000"));
    let report = sandbox.json("report out mfma_f64_rate");
    assert_eq!([0, 1].map(|kernel| value(&report, kernel, "mfma_f64_rate", "Peak")), [51.2e12, 25.6e12]);
    assert_eq!(report["kernels"][1]["facts"], json!([{"name": "max_sclk", "value": 1000.0}]));
    assert_eq!(sandbox.json("report out --by kernel --as-ranks")["kernels"][0]["ranks"]["count"], 2);
}

#[test]
fn launches_of_very_different_sizes_are_pointed_out_and_can_be_split() {
    let sandbox = Sandbox::new();
    let small = counted(&[("TCC_HIT", 1), ("TCC_MISS", 1)]);
    let large = Dispatch { grid: 6400, nanoseconds: 8000, ..counted(&[("TCC_HIT", 90), ("TCC_MISS", 10)]) };
    record(&sandbox, "h/9", &[small, large, small]);
    sandbox.run("report out").tells("--by shape").prints("from 64 to 6400 work items");

    let report = sandbox.json("report out --by shape");
    assert_eq!([0, 1].map(|entry| value(&report, entry, "l2_hit_rate", "Value")), [90.0, 50.0]);
    assert_eq!((&report["kernels"][1]["grid_size"], &report["kernels"][1]["dispatches"]), (&json!(64.0), &json!(2)));
    assert_eq!(report["warnings"], json!([]));

    let report = sandbox.json("report out --by dispatch");
    assert_eq!([0, 1, 2].map(|entry| report["kernels"][entry]["dispatch"].clone()), [2, 1, 3]);
    assert_eq!([0, 1, 2].map(|entry| value(&report, entry, "TCC_HIT", "Avg")), [90.0, 1.0, 1.0]);
}

#[test]
fn dispatches_are_chosen_by_range_and_by_region() {
    let sandbox = Sandbox::new();
    let counts = [[("SQ_WAVES", 1000)], [("SQ_WAVES", 1)], [("SQ_WAVES", 2)], [("SQ_WAVES", 4)]];
    record(&sandbox, "h/9", &counts.each_ref().map(|counts| counted(counts)));
    let waves = |options: &str| value(&sandbox.json(&format!("report {options}")), 0, "SQ_WAVES", "Total");
    assert_eq!([waves("out --dispatches 2-"), waves("out --dispatches 1,3-3")], [7.0, 1002.0]);
    sandbox.run("report out --dispatches 5-").exits(2).tells("no kernel has a dispatch in that range");
    sandbox.run("report out --dispatches 0-2").exits(2).tells("counting from 1");
    sandbox.run("report out --region solve").exits(2).tells("marker tracing");

    // The second dispatch starts after its region has ended, and the third was launched before the region began.
    let rows = "1,Agent 1,9,64,k,SQ_WAVES,1,110,120,50\n2,Agent 1,9,64,k,SQ_WAVES,2,210,220,7\n3,Agent 1,9,64,k,SQ_WAVES,4,150,160,6\n";
    sandbox.write("marked/9_counter_collection.csv", format!("{HEADINGS},Correlation_Id\n{rows}"));
    let markers = "Function,Correlation_Id,Start_Timestamp,End_Timestamp\nsetup,6,10,20\n\"solve, fast\",7,100,200\n";
    sandbox.write("marked/9_marker_api_trace.csv", markers);
    assert_eq!(waves("marked --arch gfx942 --region solve"), 3.0);

    database(&sandbox, "marked.db", "(1, 10, 1, NULL), (2, 10, 2, NULL)");
    assert_eq!(value(&sandbox.json("report marked.db --region solve"), 0, "TCC_HIT", "Total"), 2.0);
}

#[test]
fn totals_of_groups_that_take_turns_are_scaled_to_all_dispatches() {
    let sandbox = Sandbox::new();
    let metrics = "version = 1\nmetric.hits.formula = 'TCC_HIT'\nmetric.ratio.formula = 'TCC_HIT / SQ_WAVES'";
    sandbox.write("mine.toml", metrics);
    let groups = [counted(&[("TCC_HIT", 6), ("TCC_MISS", 2)]), counted(&[("SQ_WAVES", 3)])];
    for count in [100, 101] {
        let dispatches: Vec<_> = groups.into_iter().cycle().take(count).collect();
        record(&sandbox, "h/9", &dispatches);
        let report = sandbox.json("report out --metric-file mine.toml hits ratio l2_hit_rate SQ_WAVES");
        let near = |id, label, expected: f64| (value(&report, 0, id, label) / expected - 1.0).abs() < 1e-12;
        assert!(near("hits", "Value", 6.0 * count as f64) && near("SQ_WAVES", "Total", 3.0 * count as f64), "{report}");
        assert!(near("hits", "Per dispatch", 6.0) && near("SQ_WAVES", "Avg", 3.0), "{report}");
        assert!(near("ratio", "Value", 2.0) && near("l2_hit_rate", "Value", 75.0), "{report}");
        for total in [field(&report, 0, "hits", "Value"), field(&report, 0, "SQ_WAVES", "Total")] {
            assert_eq!((&total["is_total"], &total["flags"]), (&json!(true), &json!(["FIELD_FLAG_SCALED"])));
        }
        assert_eq!(field(&report, 0, "l2_hit_rate", "Value")["flags"], json!(["FIELD_FLAG_PARTIAL"]));
    }
}

#[test]
fn one_tiny_dispatch_gives_its_ratios_but_does_not_stand_for_large_ones() {
    let sandbox = Sandbox::new();
    let large = Dispatch { grid: 64_000, nanoseconds: 2000, ..counted(&[("TCP_TOTAL_READ", 3)]) };
    let report_with = |grid| {
        record(&sandbox, "h/9", &[Dispatch { grid, ..counted(&[("TCC_HIT", 6), ("TCC_MISS", 2)]) }, large, large]);
        sandbox.json("report out l2_hit_rate TCC_HIT")
    };
    // By work items the total would be 12,006, and by time 30.
    let report = report_with(64);
    assert_eq!(value(&report, 0, "l2_hit_rate", "Value"), 75.0);
    assert!(
        ["Total", "Avg"].iter().all(|label| field(&report, 0, "TCC_HIT", label).get("value").is_none()),
        "{report}"
    );
    assert_eq!(value(&report_with(32_000), 0, "TCC_HIT", "Total"), 30.0);
}

#[test]
fn built_in_metrics_divide_by_no_more_cycles_than_the_kernel_lasted() {
    let sandbox = Sandbox::new();
    let panel = "Panel Config:\n  data source:\n  - metric_table:\n      id: 101\n      title: T\n      \
                 metric:\n        Busy: {avg: AVG(SQ_ACTIVE_INST_VALU / $GRBM_GUI_ACTIVE_PER_XCD)}\n";
    sandbox.write("configs/gfx942/0100_t.yaml", panel);
    // A microsecond at 2 GHz has 2,000 cycles in each of 8 XCCs, and the counter has ten times that.
    record(&sandbox, "h/9", &[counted(&[("SQ_ACTIVE_INST_VALU", 100_000), ("GRBM_GUI_ACTIVE", 160_000)])]);
    let ran = sandbox.run("report out --config-dir configs valu_utilisation 1.1.0 GRBM_GUI_ACTIVE --format csv");
    ran.prints("Value,50,cycles_capped").prints("Busy,avg,5,excess_cycles").prints("Total,160000,");
}

#[test]
fn cycles_are_checked_without_a_clock_and_not_trusted_without_a_duration() {
    let sandbox = Sandbox::new();
    let short = counted(&[("SQ_ACTIVE_INST_VALU", 105_000), ("GRBM_GUI_ACTIVE", 160_000)]);
    record(&sandbox, "h/9", &[short]);
    sandbox.write("out/h/9_agent_info.csv", AGENTS.replace("2000", "0"));
    // The fastest gfx942 has 2,100 cycles in a microsecond.
    sandbox.run("report out valu_utilisation --format csv").prints("Value,50,cycles_capped");

    record(&sandbox, "h/9", &[Dispatch { nanoseconds: 0, ..short }]);
    sandbox.run("report out valu_utilisation --format csv").prints("Value,,no_duration");

    let long = counted(&[("SQ_ACTIVE_INST_VALU", 1_000_000_000), ("GRBM_GUI_ACTIVE", 160_000_000)]);
    record(&sandbox, "h/9", &[Dispatch { nanoseconds: 0, ..long }]);
    sandbox.run("report out valu_utilisation --format csv").prints("Value,50,ok");
}

#[test]
fn a_zero_that_cannot_be_true_is_withheld() {
    let sandbox = Sandbox::new();
    let on_rdna = |counts| Dispatch { agent: 3, ..counted(counts) };
    record(&sandbox, "h/9", &[on_rdna(&[("SQ_WAVES", 8), ("SQ_INSTS_VALU", 0), ("GL2C_EA_WRREQ_64B", 0)])]);
    let ran = sandbox.run("report out --format csv").succeeds().tells("power state");
    ran.prints("SQ_INSTS_VALU,Avg,,not_counting").prints("GL2C_EA_WRREQ_64B,Avg,,not_counting").prints("Avg,8,");

    // A kernel need not write.
    record(&sandbox, "h/9", &[on_rdna(&[("SQ_WAVES", 8), ("SQ_INSTS_VALU", 9), ("GL2C_EA_WRREQ_64B", 0)])]);
    sandbox.run("report out --format csv").prints("GL2C_EA_WRREQ_64B,Avg,0,");
}

#[test]
fn a_precision_that_was_not_collected_leaves_a_lower_bound() {
    let sandbox = Sandbox::new();
    let traffic = ["TCC_EA0_RDREQ_32B", "TCC_BUBBLE", "TCC_EA0_WRREQ", "TCC_EA0_WRREQ_64B"].map(|name| (name, 0));
    let counts = [&traffic[..], &[("TCC_EA0_RDREQ", 4), ("SQ_INSTS_VALU_MFMA_MOPS_F16", 1)]].concat();
    record(&sandbox, "h/9", &[counted(&counts)]);
    let report = sandbox.json("report out");
    let rate = field(&report, 0, "flop_rate", "Value");
    assert_eq!((&rate["value"], &rate["flags"]), (&json!(512e6), &json!(["FIELD_FLAG_LOWER_BOUND"])));
    let lacking = rate["detail"].as_str().unwrap();
    assert!(lacking.contains("MFMA F8") && !lacking.contains("MFMA F16"), "{lacking}");
    let point = &report["kernels"][0]["roofline"];
    assert_eq!((&point["flops_per_byte"], &point["is_lower_bound"]), (&json!(2.0), &json!(true)));
}

#[test]
fn an_architecture_that_does_not_exist_has_no_typical_facts() {
    let sandbox = Sandbox::new();
    sandbox.write("saved.csv", crate::report::csv(&[counted(&[("SQ_WAVES", 1)])]));
    sandbox.run("report saved.csv --arch gfx9999").exits(2).tells("gfx9999");
}

#[test]
fn json_has_a_line_for_each_metric_and_the_indents_that_python_looks_for() {
    let sandbox = Sandbox::new();
    let named = |kernel| Dispatch { kernel, ..counted(&[("SQ_WAVES", 1)]) };
    record(&sandbox, "h/9", &[named("a"), named("b")]);
    let ran = sandbox.run("report out --format json").succeeds();
    let metric = &ran.json()["kernels"][1]["metrics"][0];
    assert!(ran.stdout.contains(&format!("\n      \"metrics\": [\n        {metric}")), "{}", ran.stdout);
    let (_, kernels) = ran.stdout.split_once("\n  \"kernels\": [\n").unwrap();
    assert_eq!(kernels.matches("\n    },\n    {\n      \"name\": \"").count(), 1);
    assert_eq!(kernels.split_once("\n  ]").unwrap().1, "\n}\n");
}

#[test]
fn active_compute_units_follow_the_generation_of_the_panels() {
    let sandbox = Sandbox::new();
    let busy =
        [[("SQ_BUSY_CU_CYCLES", 160), ("GRBM_GUI_ACTIVE", 80)], [("SQ_BUSY_CU_CYCLES", 0), ("GRBM_GUI_ACTIVE", 240)]];
    record(&sandbox, "h/9", &busy.each_ref().map(|counts| counted(counts)));
    // The mean of the two ratios is 32 waves, and the ratio of the sums is 16.
    for (reduction, expected) in [("AVG", 8.0), ("SUM", 12.0)] {
        let rows = format!("Active: {{avg: $numActiveCUs}}\n        Other: {{avg: {reduction}(SQ_WAVES)}}");
        let panel =
            format!("Panel Config:\n  data source:\n  - metric_table:\n      id: 101\n      metric:\n        {rows}");
        sandbox.write("configs/gfx942/0100_t.yaml", panel);
        let report = sandbox.json("report out --config-dir configs 1.1.0 --fact max_waves_per_cu=32");
        assert_eq!(value(&report, 0, "1.1.0", "avg"), expected);
    }
}

#[test]
fn a_counter_that_was_recorded_is_not_called_undefined() {
    let sandbox = Sandbox::new();
    sandbox.write("saved.csv", crate::report::csv(&[counted(&[("TCP_REQ_sum", 0), ("TCP_GL1_REQ_READ_sum", 5)])]));
    let ran = sandbox.run("report saved.csv --arch gfx1151 --rocm-version 7.12 --format csv").tells("power state");
    assert!(
        !ran.stderr.contains("not defined") && ran.stdout.contains("TCP_GL1_REQ_READ_sum,Avg,5,ok"),
        "{}",
        ran.stderr
    );
}

#[test]
fn one_process_on_two_gpus_is_not_called_two_ranks() {
    let sandbox = Sandbox::new();
    let on_both = [1, 2].map(|agent| Dispatch { agent, ..counted(&[("SQ_WAVES", 1)]) });
    record(&sandbox, "rank_0/9", &on_both);
    sandbox.run("report out").prints("medians over 2 GPUs;");
    record(&sandbox, "rank_1/9", &on_both);
    sandbox.run("report out").prints("medians over 4 GPUs of 2 ranks;");
}

#[test]
fn the_time_of_an_untimed_dispatch_is_estimated_from_those_like_it() {
    let sandbox = Sandbox::new();
    let one = |kernel, grid, nanoseconds| Dispatch { kernel, grid, nanoseconds, ..counted(&[("SQ_WAVES", 1)]) };
    let hot = [one("hot", 64, 2000), one("hot", 64, 0), one("hot", 64, 4000), one("hot", 1, 1000)];
    record(&sandbox, "h/9", &[&hot[..], &[one("cold", 64, 2500), one("lost", 64, 0)]].concat());
    let ran = sandbox.run("report out --format json").tells("some dispatches of hot have no duration");
    let report = ran.tells("the dispatches of lost have no duration").json();
    let [hot, cold, lost] = [0, 1, 2].map(|position| &report["kernels"][position]);
    assert_eq!((&hot["name"], &hot["seconds"]), (&json!("hot"), &json!(1e-5)));
    assert_eq!([hot, cold].map(|kernel| (100.0 * kernel["share"].as_f64().unwrap()).round()), [80.0, 20.0]);
    assert!(
        hot["seconds_error"].as_f64().unwrap() > 0.0 && cold["seconds_error"].is_null() && lost["seconds"].is_null()
    );

    record(&sandbox, "base/9", &[one("hot", 64, 1000); 4]);
    record(&sandbox, "new/9", &[one("hot", 64, 5000), one("hot", 64, 5000), one("hot", 64, 0)]);
    sandbox.run("diff out/base out/new --fail-if time>+5%").exits(1);
}

#[test]
fn the_error_of_a_percentage_stays_within_what_is_possible() {
    let sandbox = Sandbox::new();
    record(&sandbox, "h/9", &[counted(&[("TCC_HIT", 9)]), counted(&[("TCC_MISS", 6)]), counted(&[("SQ_WAVES", 1)])]);
    let report = sandbox.json("report out l2_hit_rate");
    assert_eq!(field(&report, 0, "l2_hit_rate", "Value")["error"], 60.0);
    sandbox.run("report out l2_hit_rate").prints("60 (0 to 100)");
}

#[test]
fn a_range_of_sampled_dispatches_has_as_many_as_it_names() {
    let heading = Heading { pid: 1, host: "host".into(), rank: None };
    let mut ledger = Ledger::new(&heading, 7, str::to_owned);
    ledger.add_gpu(Gpu { arch: "gfx942".into(), passes: vec![vec!["SQ_WAVES".into()]], ..Gpu::default() });
    ledger.load_kernel(0, Symbol { name: "k".into(), ..Symbol::default() });
    let mut last_counted = 0;
    for id in 1..=5000 {
        if ledger.launch(&rocpmc_tool::Dispatch { id, ..Default::default() }).is_some() {
            last_counted = id;
        }
        let end = if id == 1 { 2_000_000_001 } else { 1001 };
        ledger.finish(id, 1, end);
        ledger.count(id, 1, end, |_| vec![3.0]);
    }
    ledger.end("");
    let sandbox = Sandbox::new();
    std::fs::create_dir(sandbox.path("out")).unwrap();
    Writer::create(&sandbox.path("out"), &heading).unwrap().write(&ledger.take_changes()).unwrap();

    let around_last = format!("{}-{last_counted}", last_counted - 10);
    for (range, dispatches, seconds) in
        [("1-", 5000, 2.004999), ("1", 1, 2.0), ("2-100,50-200,4901-", 299, 299e-6), (&around_last, 11, 11e-6)]
    {
        let report = sandbox.json(&format!("report out --dispatches {range}"));
        assert_eq!(report["kernels"][0]["dispatches"], dispatches);
        assert!((report["kernels"][0]["seconds"].as_f64().unwrap() - seconds).abs() < 1e-9, "{report}");
        assert_eq!(value(&report, 0, "SQ_WAVES", "Total").round(), 3.0 * f64::from(dispatches));
    }
    sandbox.run(&format!("report out --dispatches {}", last_counted - 1)).exits(2).tells("widen the range");
}
