//! Metrics: built-in sets, users' files and rocprof-compute's panels, listed and planned.

use rocpmc_core::catalog::builtin;
use serde_json::{Value, json};

use crate::plans::{COMPUTE, column, definition_file, each, find, passes};
use crate::support::Sandbox;

const OWN: &str = "version = 1
[set.mine]
metrics = ['per_wave', 'gpu_busy']
[metric.per_wave]
formula = 'twice / SQ_WAVES'
[metric.twice]
formula = '2 * SQ_INSTS_VALU'
";

fn with_placement<'a>(plan: &'a Value, placement: &str) -> Vec<&'a str> {
    let placed = each(&plan["metrics"]).filter(|metric| metric["placement"] == format!("PLACEMENT_{placement}"));
    placed.map(|metric| metric["id"].as_str().unwrap()).collect()
}

#[test]
fn every_built_in_set_plans_with_no_split_metric_on_every_architecture() {
    let sandbox = Sandbox::new();
    for arch in builtin::architectures() {
        let listed = sandbox.json(&format!("metrics --arch {arch}"));
        assert_eq!(
            column(&listed["sets"], "name"),
            ["overview", "monitor", "units", "flops", "memory", "lds", "roofline", "diagnose", "launch"]
        );
        assert!(each(&listed["metrics"]).all(|metric| metric["unit"] != "" && metric["description"] != ""));
        for set in each(&listed["sets"]).filter(|set| set["metrics"] != json!([])) {
            let plan = sandbox.json(&format!("plan --arch {arch} --set {}", set["name"]));
            let sound = ["WHOLE", "FROM_PARTS", "NO_COUNTERS"].map(|placement| with_placement(&plan, placement).len());
            let sound: usize = sound.iter().sum();
            assert!(sound == each(&plan["metrics"]).count() && plan["optimal"] == true, "{arch}: {plan}");
        }
    }
}

#[test]
fn a_diagnosis_takes_at_most_four_passes() {
    let sandbox = Sandbox::new();
    for arch in builtin::architectures() {
        assert!(passes(&sandbox.json(&format!("plan --arch {arch} --set diagnose"))).len() <= 4, "{arch}");
    }
}

#[test]
fn a_sum_that_is_too_big_for_a_pass_is_made_of_whole_parts() {
    let plan = Sandbox::new().json("plan --arch gfx942 flop_rate");
    assert_eq!(with_placement(&plan, "FROM_PARTS"), ["flop_rate"]);
    assert_eq!(json!(with_placement(&plan, "WHOLE")), plan["metrics"][0]["parts"]);
}

#[test]
fn metrics_are_searched_by_id_name_and_description() {
    let sandbox = Sandbox::with_panels();
    let ids = |pattern| column(&sandbox.json(&format!("metrics --arch gfx942 {pattern}"))["metrics"], "id").join(" ");
    assert_eq!(
        [ids("'2.2.?'"), ids("'flat to'"), ids("'INSTS_SALU does'")],
        ["2.2.0 2.2.1 2.2.2", "2.2.0 2.2.2", "2.1.0"]
    );
    sandbox
        .run("metrics --arch gfx942 -b 2.1.1 -v")
        .succeeds()
        .prints("Instr per kernel")
        .prints("Avg = AVG(SQ_INSTS_VALU / $denom)");
}

#[test]
fn blocks_are_ids_file_ids_aliases_or_all() {
    let sandbox = Sandbox::with_panels();
    let ids =
        |blocks| column(&sandbox.json(&format!("plan --arch gfx942 --block {blocks}"))["metrics"], "id").join(" ");
    assert_eq!(ids("2.2.1 2.1.0,12.3.7"), "2.1.0 2.2.1 12.3.0");
    assert_eq!([ids("0200"), ids("SOL"), ids("0201,2.2")], [(); 3].map(|()| ids("2")));
    assert_eq!(ids("all"), ids("2 lds"));
}

#[test]
fn what_a_block_does_not_name_is_an_error_or_a_warning() {
    let sandbox = Sandbox::with_panels();
    let plan = |blocks| sandbox.run(&format!("plan --arch gfx942 --block {blocks}"));
    plan("xgmi").exits(2).tells("`xgmi` is not a panel id or alias; the aliases are all, topstats");
    plan("2.9,9").exits(2).tells("the panels for gfx942 have no 2.9");
    plan("2,2.9,l2").succeeds().tells("have no 2.9; it is skipped").tells("have no 17 (l2); it is skipped");
    sandbox.run("plan --arch gfx950 --block 2").exits(3).tells("panels for gfx950 are not in");
}

#[test]
fn an_installed_template_overrides_the_aliases() {
    let sandbox = Sandbox::with_panels();
    sandbox.write_config(
        "gfx9_config_template.yaml",
        "panels:\n- {panel_id: 200, panel_alias: lds}\n- {panel_id: 12, panel_alias: new}\n",
    );
    assert_eq!([sandbox.passes("-b lds"), sandbox.passes("-b new")], [sandbox.passes("-b 2"), sandbox.passes("-b 12")]);
}

#[test]
fn panel_30_is_left_out_of_all() {
    let sandbox = Sandbox::with_panels();
    sandbox.write_config(
        "gfx942/3000_more.yaml",
        "Panel Config:\n  data source:\n  - metric_table: {id: 3001, metric: {A: {value: SQ_CYCLES}}}",
    );
    assert!(!sandbox.passes("-b all").concat().contains("SQ_CYCLES"));
    assert_eq!(sandbox.passes("-b 30"), ["SQ_CYCLES"]);
}

#[test]
fn four_architectures_share_gfx115x() {
    let sandbox = Sandbox::new();
    sandbox.write(
        "rocm/share/rocprofiler-sdk/config.yaml",
        definition_file("gfx1150, gfx1153", &[("GL2C_HIT", "block: GL2C, event: 1")]),
    );
    sandbox.write(
        "mine/gfx115x/0200_a.yaml",
        "Panel Config:\n  data source:\n  - metric_table: {id: 201, metric: {A: {value: GL2C_HIT}}}",
    );
    for arch in ["gfx1150", "gfx1153"] {
        assert_eq!(passes(&sandbox.json(&format!("plan --arch {arch} --config-dir mine -b 2"))), ["GL2C_HIT"]);
    }
}

#[test]
fn a_metric_needs_what_its_formulas_read_through_every_variable() {
    let sandbox = Sandbox::with_panels();
    for (arguments, expected) in [
        ("2.1.0", "TCC_HIT_sum TCC_MISS_sum"),
        ("2.1.0 --per wave", "TCC_HIT_sum TCC_MISS_sum"),
        ("2.1.1", "SQ_INSTS_VALU"),
        ("2.1.1 --per wave", "SQ_INSTS_VALU SQ_WAVES"),
        ("2.1.1 --per cycle", "SQ_INSTS_VALU GRBM_GUI_ACTIVE"),
        ("2.1.2", "SQ_BUSY_CU_CYCLES GRBM_GUI_ACTIVE"),
        ("12.1.0", "SQ_INST_LEVEL_LDS_ACCUM SQ_INSTS_LDS"),
        ("12.2", "SQ_INST_LEVEL_VMEM_ACCUM SQ_INSTS_VMEM"),
    ] {
        assert_eq!(sandbox.passes(arguments), [expected], "{arguments}");
    }
}

#[test]
fn a_metric_that_cannot_be_planned_says_why_and_the_rest_are_planned() {
    let sandbox = Sandbox::with_panels();
    let planned = sandbox.run("plan --arch gfx942 -b 12 --format json").succeeds();
    let plan = planned
        .tells("12.1.1 (No level) is left out: it reads SQ_ACCUM_PREV_HIRES")
        .tells("gfx942 has no counter GL2C_HIT_sum")
        .tells("is malformed")
        .json();
    assert_eq!(with_placement(&plan, "UNPLANNABLE"), ["12.1.1", "12.1.2", "12.1.3"]);
    assert_eq!(with_placement(&plan, "WHOLE"), ["12.1.0", "12.2.0", "12.3.0"]);
    assert_eq!(find(&plan["metrics"], "placement", "PLACEMENT_FROM_PARTS")["passes"], json!([1, 2]));
}

#[test]
fn metrics_that_need_no_counters_give_no_pass_and_a_warning() {
    let sandbox = Sandbox::with_panels();
    sandbox.run("plan --arch gfx942 -b 2.1.3").succeeds().prints("0 passes for gfx942").tells("needs no counters");
    sandbox.run("plan --arch gfx942 -b 2.1.3 -o plan.yaml").exits(2).tells("there is no pass to write");
}

#[test]
fn a_request_of_which_nothing_can_be_planned_is_refused_with_what_to_try() {
    let sandbox = Sandbox::new();
    let metrics = "typo.formula = 'SQ_WAVSE'\nclassic.formula = 'Wavefronts'\nlower.formula = 'sq_waves'";
    sandbox.write("mine.toml", format!("version = 1\nset.matrix.metrics = ['mfma_utilisation']\n[metric]\n{metrics}"));
    let plan = "plan --arch gfx942 --metric-file mine.toml typo classic lower";
    let refused = sandbox.run(plan).exits(2).tells("none of this can be counted on gfx942");
    refused.tells("did you mean SQ_WAVES").tells("here it is SQ_WAVES").tells("could be SQ_WAVES");
    let answer = sandbox.run(&format!("{plan} --format json")).exits(2).json();
    assert_eq!(with_placement(&answer, "UNPLANNABLE"), ["typo", "classic", "lower"]);
    sandbox.run(&format!("{plan} SQ_WAVES")).succeeds();
    let empty = sandbox.run("plan --arch gfx1201 --metric-file mine.toml --set matrix").exits(2);
    assert!(!empty.stderr.contains("needs no counters"), "{}", empty.stderr);
}

#[test]
fn a_name_that_is_nearly_a_metric_a_set_or_a_product_points_the_way() {
    let sandbox = Sandbox::new();
    let headings = "Dispatch_Id,Agent_Id,Kernel_Name,Counter_Name,Counter_Value";
    sandbox.write("out/1_counter_collection.csv", format!("{headings}\n1,Agent 1,k,SQ_WAVES,64\n"));
    for (arguments, code, advice) in [
        ("report out --arch gfx942 l2_hit_rat", 2, "did you mean l2_hit_rate"),
        ("info --arch gfx942 l2_hit_rate", 2, "is a metric, and not a counter; `rocpmc metrics --verbose`"),
        ("info --arch gfx942 l2_hit_rat", 2, "did you mean l2_hit_rate"),
        ("plan --arch gfx942 L2_HIT_RATE", 2, "did you mean l2_hit_rate"),
        ("plan --arch gfx942 overview", 2, "is a set of metrics, and not a counter; give it with --set"),
        ("watch --mock mi300x --count 1 l2_hit_rat", 2, "did you mean l2_hit_rate"),
        ("metrics --arch gfx942 nonsense", 0, "`rocpmc list`"),
        ("metrics --arch gfx942 l2_hit_rtae", 0, "Did you mean l2_hit_rate"),
        ("list --arch mi300", 2, "did you mean mi300a, mi300x?"),
        ("list --arch MI350", 2, "did you mean mi350x?"),
        ("list --arch gfx999", 2, "Built in: gfx900"),
    ] {
        sandbox.run(arguments).exits(code).tells(advice);
    }
}

#[test]
fn counters_are_repeated_to_keep_metrics_whole_unless_passes_are_scarce() {
    let sandbox = Sandbox::with_panels();
    let whole = sandbox.json("plan --arch gfx942 -b 2.2");
    assert_eq!((passes(&whole).len(), &whole["optimal"], with_placement(&whole, "WHOLE").len()), (3, &json!(true), 3));
    let scarce = sandbox.json("plan --arch gfx942 -b 2.2 --max-passes 2");
    assert_eq!(
        (passes(&scarce).len(), &scarce["fewest_split"], with_placement(&scarce, "SPLIT").len()),
        (2, &json!(true), 1)
    );
    sandbox.run("plan --arch gfx942 -b 2.2 --max-passes 1").exits(2).tells("TA needs 3 registers and has 2");
}

#[test]
fn a_budget_splits_priority_metrics_last() {
    let sandbox = Sandbox::with_panels();
    for (priorities, split) in [
        ("[2.2.0, 2.2.1]", "2.2.2"),
        ("{'2.2.1': {name: a}, '2.2.2': {name: b}}", "2.2.0"),
        ("[2.2.0, 2.2.2]", "2.2.1"),
    ] {
        let policy = format!("architectures:\n  gfx942:\n    same_bucket_priority_metric_ids: {priorities}\n");
        sandbox.write_config("profiling_counter_grouping_policy.yaml", &policy);
        assert_eq!(with_placement(&sandbox.json("plan --arch gfx942 -b 2.2 --max-passes 2"), "SPLIT"), [split]);
    }
}

#[test]
fn rocprof_computes_sets_and_extra_counters_come_from_the_install() {
    let sandbox = Sandbox::with_panels();
    let profile = format!("{COMPUTE}/rocprof_compute_soc/profile_configs");
    sandbox
        .write(&format!("{profile}/sets/gfx942_sets.yaml"), "sets:\n- {set_option: quick, metric: [2.1.1: Old name]}");
    sandbox.write(
        &format!("{profile}/sdk_config.yaml"),
        definition_file("gfx942", &[("SQ_NEW", "block: SQ, event: 999")]),
    );
    assert_eq!(sandbox.passes("SQ_NEW --set quick"), ["SQ_NEW SQ_INSTS_VALU"]);
    sandbox
        .run("plan --arch gfx942 --set quick")
        .succeeds()
        .tells("a set calls 2.1.1 `Old name`, but in these panels it is `Instructions`");
    sandbox
        .run("plan --arch gfx942 --set slow")
        .exits(2)
        .tells("the sets are overview, monitor, units, flops, memory, lds, roofline, diagnose, launch, quick");
}

#[test]
fn a_users_metrics_build_on_each_other_and_on_the_built_in_ones() {
    let sandbox = Sandbox::new();
    sandbox.write("mine.toml", OWN);
    assert_eq!(
        sandbox.passes("--metric-file mine.toml --set mine"),
        ["SQ_INSTS_VALU SQ_WAVES GRBM_GUI_ACTIVE GRBM_COUNT"]
    );
    sandbox.write("mine.toml", OWN.replace("'gpu_busy'", "'gpu_bsuy'"));
    sandbox.run("plan --arch gfx942 --metric-file mine.toml --set mine").exits(2).tells("did you mean gpu_busy");
    sandbox.run("plan --arch gfx1100 mfma_utilisation").exits(2).tells("has no formula for gfx1100");
}

#[test]
fn a_daemon_plans_the_clients_own_files_as_the_client_would() {
    let (client, server) = (Sandbox::with_panels(), Sandbox::new());
    let _daemon = server.serve("--mock mi300x");
    std::fs::rename(client.path(&format!("{COMPUTE}/rocprof_compute_soc/analysis_configs")), client.path("panels"))
        .unwrap();
    client.write("mine.toml", OWN);
    client.write("mine.yaml", definition_file("gfx942", &[("HALF", "expression: SQ_WAVES/2")]));
    let remote = format!("--server unix:{}", server.path("rocpmc.sock").display());
    let files = "--config-dir panels --metric-file mine.toml";
    for (command, fields) in [
        ("plan HALF -E mine.yaml --set mine -b all --per wave", ["passes", "metrics", "definitions"]),
        ("metrics", ["metrics", "sets", "arch"]),
        ("check TCC_HIT TCC_MISS SQ_INSTS_VALU", ["rows", "as_written", "ok"]),
    ] {
        let answer = |source: &str| {
            let answer = client.json(&format!("{command} {files} {source}"));
            fields.map(|field| answer[field].clone())
        };
        assert_eq!(answer(&remote), answer("--mock mi300x"), "{command}");
    }
}

#[test]
fn check_reports_which_metrics_a_file_splits() {
    let sandbox = Sandbox::with_panels();
    sandbox.write("in.txt", "pmc: TCC_HIT TA_FLAT_WAVEFRONTS_sum TA_TOTAL_WAVEFRONTS_sum\npmc: TCC_MISS_sum\n");
    let written = &sandbox.json("check --arch gfx942 -i in.txt")["as_written"];
    assert_eq!(
        [with_placement(written, "SPLIT"), with_placement(written, "WHOLE")],
        [vec!["l2_hit_rate", "2.1.0"], vec!["2.2.0"]]
    );
    let named = &sandbox.json("check --arch gfx942 -i in.txt -b 2.2")["as_written"];
    assert_eq!(with_placement(named, "MISSING"), ["2.2.1", "2.2.2"]);
}

#[test]
fn an_upper_bound_is_not_exported_to_prometheus() {
    let sandbox = Sandbox::new();
    let listening = "[metrics]\nlisten = '127.0.0.1:0'\nallow_unauthenticated = true\n";
    sandbox.write("rocpmc.toml", format!("{listening}[monitor]\nsets = ['memory']\ninterval = '100ms'\n"));
    let _daemon = sandbox.serve("--mock rx9070xt");
    let address = sandbox.logged_address("/metrics address=http://");
    crate::support::wait_until("it has counted", || crate::daemon::scrape(&address).contains("hbm_read"));
    assert!(!crate::daemon::scrape(&address).contains("hbm_write"));
}

#[test]
fn a_bound_is_marked_when_it_is_watched() {
    let watch = "watch --mock rx9070xt --count 1 --interval 100ms";
    let table = |metric: &str| Sandbox::new().run(&format!("{watch} {metric}")).succeeds().stdout;
    assert!(table("hbm_write_rate").lines().last().unwrap().contains('≤'));
    let packed = Sandbox::new().run("watch --mock mi300x --count 1 --interval 100ms flop_rate").succeeds();
    assert!(packed.tells("packed FLOPs count as half").stdout.lines().last().unwrap().contains('≥'));
    assert!(!table("hbm_read_rate").lines().last().unwrap().contains('≤'));
}
