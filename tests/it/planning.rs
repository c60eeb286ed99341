//! `plan` and `check` for named counters.

use serde_json::{Value, json};

use crate::plans::{column, definition_file, each, passes};
use crate::support::Sandbox;

const FOUR: &str = "SQ_WAVES GRBM_COUNT FETCH_SIZE WRITE_SIZE";
const LEVELS: &str = "SQ_LEVEL_WAVES_ACCUM SQ_INST_LEVEL_LDS_ACCUM SQ_INST_LEVEL_VMEM_ACCUM SQ_INST_LEVEL_SMEM_ACCUM";

/// The registers that the first pass takes in its first block.
fn registers(names: &str) -> Value {
    Sandbox::new().json(&format!("plan --arch gfx942 {names}"))["passes"][0]["blocks"][0]["used"].clone()
}

#[test]
fn registers_are_counted_by_hardware_event() {
    assert_eq!(registers("TCC_HIT TCC_HIT_sum 'TCC_HIT[3]' tcc_hit"), 1);
    assert_eq!(registers("FETCH_SIZE TCC_EA0_RDREQ_sum"), 3);
    assert_eq!(registers("SQ_WAVES SQC_ICACHE_REQ simd_count"), 2);
    assert_eq!(registers("SQ_LEVEL_WAVES_ACCUM"), 2);
}

#[test]
fn a_plan_has_the_names_asked_for_once_each_and_nothing_else() {
    assert_eq!(Sandbox::new().passes("sq_waves,SQ_WAVES fetch_size simd_count"), ["SQ_WAVES FETCH_SIZE simd_count"]);
}

#[test]
fn an_open_bracket_means_every_channel() {
    let sandbox = Sandbox::new();
    let plan = sandbox.json("plan --arch gfx942 'TCC_HIT['");
    assert_eq!(
        (each(&plan["passes"][0]["counters"]).count(), &plan["passes"][0]["blocks"][0]["counters"]),
        (128, &json!(["TCC_HIT[0-127]"]))
    );
    assert_eq!(plan["definitions"][17]["expression"], "select(TCC_HIT,[DIMENSION_XCC=[1],DIMENSION_INSTANCE=[1]])");
    sandbox
        .run("plan --arch gfx90a 'TCC_HIT[32]' 'TCC_HIT_sum[0]'")
        .exits(2)
        .tells("channels 0 to 31")
        .tells("has no channels");
}

#[test]
fn the_default_policy_packs_what_the_conservative_one_isolates() {
    let sandbox = Sandbox::new();
    assert_eq!(
        sandbox.passes(&format!("{FOUR} --policy conservative")),
        ["SQ_WAVES GRBM_COUNT", "FETCH_SIZE", "WRITE_SIZE"]
    );
    assert_eq!(sandbox.passes(FOUR).len(), 2);
    assert_eq!(passes(&sandbox.json(&format!("plan --arch gfx90a {FOUR}"))), [FOUR]);
    assert_eq!([LEVELS, &format!("{LEVELS} --policy conservative")].map(|names| sandbox.passes(names).len()), [1, 4]);
    sandbox
        .run("check --arch gfx90a SQ_WAVES FETCH_SIZE --policy conservative")
        .exits(1)
        .prints("each in a pass alone");
}

#[test]
fn a_plan_shows_its_registers_its_bound_and_the_block_that_forces_it() {
    let sandbox = Sandbox::new();
    let shown = sandbox.run(&format!("plan --arch gfx942 {FOUR}")).succeeds().prints("GRBM 1/2    SQ 1/8    TCC 3/4\n");
    shown.prints("Optimal: the lower bound is 2, because TCC needs 5 registers and has 4 per pass.");
    let plan = sandbox.json("plan --arch gfx942 SQ_WAVES SQ_INSTS SQ_CYCLES --limit sq=1");
    assert_eq!(json!([plan["lower_bound"], plan["optimal"], plan["limiting_block"]]), json!([3, true, "SQ"]));
}

#[test]
fn only_a_plan_of_several_passes_carries_an_escalation() {
    let sandbox = Sandbox::new();
    let expected = json!({
        "pass_count": 2,
        "pmc_groups_path": "pmc_groups.txt",
        "pmc_groups": ["pmc: SQ_WAVES GRBM_COUNT FETCH_SIZE", "pmc: WRITE_SIZE"],
        "commands": ["rocprofv3 -i pmc_groups.txt -- ./app", "rocprof-compute profile -- ./app"],
    });
    assert_eq!(sandbox.json(&format!("plan --arch gfx942 {FOUR}"))["escalation"], expected);
    assert_eq!(sandbox.json(&format!("plan --arch gfx90a {FOUR}"))["escalation"], Value::Null);
}

#[test]
fn of_two_names_for_one_event_one_is_read_from_the_other() {
    let (sandbox, names) = (Sandbox::new(), "--arch gfx908 TCC_EA_WRREQ_STALL TCC_EA0_WRREQ_STALL");
    sandbox.run(&format!("check {names}")).exits(1).prints("are one event, and the SDK aborts");
    let plan = sandbox.json(&format!("plan {names}"));
    assert_eq!(passes(&plan), column(&plan["read_from"], "collected"));
    assert_ne!(plan["read_from"][0]["requested"], plan["read_from"][0]["collected"]);
    sandbox.run(&format!("plan {names}")).succeeds().prints("_STALL is read from TCC_EA");
}

#[test]
fn a_formula_over_a_second_name_gets_a_pass_apart() {
    let sandbox = Sandbox::new();
    let counters =
        [("TWIN", "block: SQ, event: 4"), ("HALF", "expression: TWIN/2"), ("DOUBLE", "expression: SQ_WAVES*2")];
    sandbox.write("mine.yaml", definition_file("gfx942", &counters));
    assert_eq!(sandbox.passes("-E mine.yaml HALF DOUBLE"), ["HALF", "DOUBLE"]);
    assert_eq!(sandbox.passes("-E mine.yaml HALF SQ_WAVES"), ["HALF TWIN"]);
}

#[test]
fn one_event_in_two_modes_never_shares_a_pass() {
    let (sandbox, names) = (Sandbox::new(), "SQ_LEVEL_WAVES MeanOccupancyPerCU");
    sandbox.run(&format!("check --arch gfx942 {names}")).exits(1).prints("one event in two modes");
    assert_eq!(sandbox.passes(names), ["SQ_LEVEL_WAVES", "MeanOccupancyPerCU"]);
}

#[test]
fn together_keeps_a_group_whole_or_says_why_it_cannot() {
    let sandbox = Sandbox::new();
    let planned = sandbox.passes("GRBM_COUNT GRBM_GUI_ACTIVE --together GRBM_SPI_BUSY,GRBM_COUNT");
    assert_eq!(planned, ["GRBM_COUNT GRBM_SPI_BUSY", "GRBM_GUI_ACTIVE"]);
    let refused = sandbox.run("plan --arch gfx942 --together FETCH_SIZE,WRITE_SIZE").exits(2);
    refused.tells("FETCH_SIZE, WRITE_SIZE cannot be together: TCC needs 5 registers and has 4");
}

#[test]
fn what_no_pass_can_hold_is_refused() {
    let sandbox = Sandbox::new();
    sandbox.run("plan --arch gfx942 FETCH_SIZE --limit TCC=2").exits(2).tells("FETCH_SIZE fits no pass, even alone");
    sandbox.run("plan --arch gfx942 SQ_ACCUM_PREV").exits(2).tells("whichever register happens to precede it");
    sandbox.run("plan --arch gfx942").exits(2).tells("no counter was asked for");
    sandbox
        .run("plan --arch gfx942 FETCH_SIZE WRITE_SIZE --max-passes 1")
        .exits(2)
        .tells("at least 2 are needed, because TCC");
}

#[test]
fn counters_on_different_devices_do_not_compete() {
    let sandbox = Sandbox::new();
    assert_eq!(
        sandbox.passes("FETCH_SIZE:device=0 WRITE_SIZE:device=70"),
        ["FETCH_SIZE:device=0 WRITE_SIZE:device=70"]
    );
    sandbox.run("check --arch gfx942 FETCH_SIZE WRITE_SIZE:device=1").exits(1).prints("has 4 on device 1");
    sandbox.run("plan --mock mi300x:2 SQ_WAVES:device=2").exits(2).tells("device=2 is not a gfx942 GPU");
}

#[test]
fn check_names_the_block_the_registers_and_the_counters_and_gives_a_plan() {
    let sandbox = Sandbox::new();
    sandbox.write("in.txt", format!("pmc: SQ_WAVES\n\npmc: {LEVELS} SQ_WAVES GRBM_COUNT\n"));
    let answer = sandbox.run("check --arch gfx942 -i in.txt --format json").exits(1).json();
    assert_eq!(
        json!([answer["ok"], answer["rows"][0]["fits"], answer["rows"][1]["fits"]]),
        json!([false, true, false])
    );
    let fault = &answer["rows"][1]["faults"][0];
    assert_eq!(json!([fault["block"], fault["needed"], fault["available"]]), json!(["SQ", 9, 8]));
    assert_eq!((each(&fault["counters"]).count(), passes(&answer["plan"]).len()), (5, 2));
    sandbox
        .run("check --arch gfx942 -i in.txt")
        .exits(1)
        .prints("Pass 2 (in.txt:3) does not work")
        .prints("Run this instead");
    sandbox.run("check --arch gfx942 SQ_WAVES FETCH_SIZE").succeeds().prints("Every pass works as written");
}

#[test]
fn a_known_defect_is_flagged_wherever_its_counter_is_used() {
    let sandbox = Sandbox::new();
    let defect = "SQ_WAVE_CYCLES is reported to read 0 on RDNA 4";
    sandbox.run("info --arch gfx1200 SQ_WAVE_CYCLES").succeeds().prints(defect);
    sandbox.run("check --arch gfx1200 SQ_WAVE_CYCLES").succeeds().tells(defect);
    sandbox.write("mine.yaml", definition_file("gfx1200", &[("HALF", "expression: SQ_WAVE_CYCLES/2")]));
    sandbox.run("plan --arch gfx1200 HALF -E mine.yaml").succeeds().tells("HALF is not to be trusted");
    sandbox
        .run("plan --arch gfx1200 occupancy")
        .succeeds()
        .tells("metric occupancy (Occupancy) is not to be trusted")
        .prints(defect);
    assert_eq!(sandbox.run("plan --arch gfx942 SQ_WAVE_CYCLES occupancy").succeeds().stderr, "");
    sandbox.run("plan --arch gfx1201 FETCH_SIZE").succeeds().tells("leaves out reads of 256 bytes");
    assert_eq!(sandbox.run("plan --arch gfx942 FETCH_SIZE").succeeds().stderr, "");
}

#[test]
fn no_definition_of_the_users_is_dropped_silently() {
    let sandbox = Sandbox::new();
    let plan = |arch, keys| {
        sandbox.write("mine.yaml", definition_file(arch, &[("SQ_WAVES", keys)]));
        sandbox.run("plan --arch gfx942 SQ_WAVES -E mine.yaml")
    };
    assert_eq!(plan("gfx942", "block: SQ, event: 4").succeeds().stderr, "");
    plan("gfx942", "block: SQ, event: 5")
        .succeeds()
        .tells("a definition of SQ_WAVES is ignored, since it differs from the SDK's own");
    plan("gfx90a", "block: SQ, event: 5").succeeds().tells("mine.yaml: it defines no counter for gfx942");
    plan("gfx942", "expresion: '1'").exits(2).tells("SQ_WAVES needs an `expression`, or a `block` and an `event`");
    plan("gfx90a", "block: SQ, event: x").exits(2).tells("mine.yaml:7:");
}
