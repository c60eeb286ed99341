//! Facts that know their release of ROCm, and the GPUs that came after 7.0.

use rocpmc_core::catalog::{Definition, Install, Release, Source, builtin, definition_file};
use rocpmc_core::files::Text;
use serde_json::{Value, json};

use crate::plans::{column, each, find, passes};
use crate::support::{Ran, Sandbox};

/// Makes the definitions of `release` the sandbox's ROCm install.
fn install_definitions(sandbox: &Sandbox, arch: &str, release: &str) {
    let stock = builtin::stock_definitions(arch, release.parse().unwrap());
    let text = definition_file::write(stock.iter().map(|definition| (arch, definition)));
    sandbox.write("rocm/share/rocprofiler-sdk/counter_defs.yaml", text);
}

fn watched(sandbox: &Sandbox, arguments: &str) -> Vec<Value> {
    let ran = sandbox.run(&format!("watch --count 1 --interval 100ms --format json {arguments}")).succeeds();
    each(&ran.json()["values"]).cloned().collect()
}

#[test]
fn a_pass_fits_under_every_release_that_it_may_run_on() {
    let sandbox = Sandbox::new();
    for (request, on_old, on_7_2, on_new) in [
        ("--arch gfx950 FETCH_SIZE TCC_HIT_sum TCC_EA0_RDREQ_sum", 1, 2, 2),
        ("--arch gfx950 FETCH_SIZE TCC_HIT_sum TCC_EA0_RDREQ_64B_sum", 2, 2, 1),
        ("--arch gfx950 FetchSize TCC_HIT_sum", 1, 1, 1),
        ("--arch gfx1201 FETCH_SIZE GL2C_HIT_sum", 1, 1, 2),
    ] {
        let length = |release: &str| passes(&sandbox.json(&format!("plan {request} {release}"))).len();
        let lengths = ["--rocm-version 7.0", "--rocm-version 10.1", "--rocm-version 7.2.1", ""].map(length);
        assert_eq!(lengths, [on_old, on_new, on_7_2, on_old.max(on_new)], "{request}");
    }
    let checked = sandbox.run("check --arch gfx950 FETCH_SIZE TCC_HIT_sum TCC_EA0_RDREQ_64B_sum").exits(1);
    checked.prints("TCC needs 5 registers and has 4 under ROCm 7.0");
}

#[test]
fn a_newer_name_is_said_to_be_one_and_is_never_defined() {
    let sandbox = Sandbox::new();
    let plan = sandbox.json("plan --arch gfx942 LdsUtil SQ_WAVES");
    assert_eq!(
        json!([plan["warnings"], plan["definitions"]]),
        json!([["ROCm 7.2 or later is needed for LdsUtil"], []])
    );
    assert_eq!(sandbox.json("plan --arch gfx942 LdsUtil --rocm-version 7.2")["warnings"], json!([]));
    sandbox.run("plan --arch gfx942 LdsUtil --rocm-version 7.0").exits(2).tells("LdsUtil came with ROCm 7.2");
    sandbox.run("plan --arch gfx1201 TCP_REQ --rocm-version 7.0").exits(2).tells("came with ROCm 7.2");
    sandbox.run("plan --arch gfx1151 SQ_WAVES --rocm-version 7.1").exits(2).tells("they came with ROCm 7.2");

    install_definitions(&sandbox, "gfx1151", "7.2");
    let plan = sandbox.json("plan --arch gfx1151 --set memory");
    assert_eq!(plan["definitions"], json!([]));
    let left_out = find(&plan["metrics"], "id", "scalar_l1_hit_rate");
    assert!(left_out["reason"].as_str().unwrap().contains("came with ROCm 10.0"), "{left_out}");
}

#[test]
fn a_release_needs_a_gpu_that_is_not_real() {
    let sandbox = Sandbox::new();
    sandbox.run("list --rocm-version 7.0").exits(2).tells("--rocm-version goes with --arch or --mock");
    sandbox.run("list --arch gfx942 --rocm-version 6.4").exits(2).tells("built in from ROCm 7.0 on");
    sandbox.run("list --arch gfx942 --rocm-version new").exits(2).tells("such as 7.2");
}

#[test]
fn a_daemon_plans_for_the_release_that_is_asked_for() {
    let sandbox = Sandbox::new();
    let _daemon = sandbox.serve("--mock mi350x --rocm-version 7.0");
    let request = "plan --server unix:rocpmc.sock --arch gfx950 FETCH_SIZE TCC_HIT_sum TCC_EA0_RDREQ_sum";
    let length = |release: &str| passes(&sandbox.json(&format!("{request} {release}"))).len();
    assert_eq!(["", "--rocm-version 10.0"].map(length), [1, 2]);
}

#[test]
fn a_defect_is_reported_for_the_releases_and_gpus_that_have_it() {
    let sandbox = Sandbox::new();
    for (arguments, defect) in [
        ("--arch gfx950 FetchSize", "before ROCm 7.12, FETCH_SIZE gives half"),
        ("--arch gfx950 FetchSize --rocm-version 7.12", ""),
        ("--arch gfx942 FETCH_SIZE", ""),
        ("--arch gfx1201 OccupancyPercent", "SQ_WAVE_CYCLES is reported to read 0"),
        ("--arch gfx1200 GL2C_EA_WRREQ_64B_sum", "GL2C_EA_WRREQ_64B is reported to read 0"),
        ("--arch 8050s SQ_WAVES", "before ROCm 10.0, the SDK reads some WGPs"),
        ("--arch rx7900xt SQ_WAVES", "before ROCm 10.0, the SDK reads some WGPs"),
        ("--arch 8050s SQ_WAVES --rocm-version 10.0", ""),
        ("--arch 8050s GL2C_HIT", "before ROCm 7.12, the SDK reads 4 of"),
        ("--arch 8050s GL2C_HIT --rocm-version 7.12", ""),
        ("--arch strix-halo SQ_WAVES", ""),
    ] {
        let details = &sandbox.json(&format!("info {arguments}"))["counters"][0];
        let found = details["known_defect"].as_str().unwrap();
        assert!(found.starts_with(defect) && found.is_empty() == defect.is_empty(), "{arguments}: {found}");
    }
    sandbox.run("plan --arch gfx1100 SQ_WAVES").succeeds().tells("stable power state");
}

#[test]
fn sampling_uses_the_right_formula_on_a_release_that_has_the_wrong_one() {
    let sandbox = Sandbox::new();
    for model in ["mi350x", "rx9070xt"] {
        let values = watched(&sandbox, &format!("--mock {model} --rocm-version 7.0 FETCH_SIZE hbm_read_bytes"));
        let value = |name| values.iter().find(|value| value["name"] == name).unwrap()["value"].as_f64().unwrap();
        let ratio = 1024.0 * value("FETCH_SIZE") / value("hbm_read_bytes");
        // On RDNA 4 the two take turns, and so may see different phases of the mock's work.
        assert!(if model == "mi350x" { (ratio - 1.0).abs() < 1e-9 } else { ratio > 0.0 }, "{model}: {ratio}");
    }
}

#[test]
fn no_block_in_a_wgp_is_given_by_engine() {
    let sandbox = Sandbox::new();
    let values = watched(&sandbox, "--mock strix-halo --by se TCP_REQ TD_TD_BUSY SQ_WAVES SPI_BUSY");
    assert_eq!(values.iter().map(|value| each(&value["parts"]).count()).collect::<Vec<_>>(), [0, 0, 0, 2]);
    assert!(values.iter().all(|value| value["value"].is_number()));
}

#[test]
fn mock_gpus_can_be_partitions_any_architecture_or_unable_to_count() {
    let listed = Sandbox::new().json("agents --mock mi300x-cpx:2,MI250X,gfx1250,raphael,gfx1399");
    let agents: Vec<&Value> = each(&listed["agents"]).collect();
    let facts = |index: usize| json!(["arch", "compute_units", "xccs", "pci_address"].map(|key| &agents[index][key]));
    assert_eq!(facts(15), json!(["gfx942", 38, 1, "0000:25:00.7"]));
    assert_eq!(facts(16), json!(["gfx90a", 110, 1, "0000:45:00.0"]));
    assert_eq!(agents[8]["uuid"], agents[15]["uuid"]);
    let unable: Vec<bool> = column(&listed["agents"], "unsupported").iter().map(|why| !why.is_empty()).collect();
    assert_eq!(unable[16..], [false, false, true, true]);
}

#[test]
fn a_later_chip_has_its_generations_limits_and_an_installs_counters() {
    let sandbox = Sandbox::new();
    let stock = builtin::stock_definitions("gfx1100", Release::new(10, 0));
    let text = definition_file::write(stock.iter().map(|definition| ("gfx1109", definition)));
    sandbox.write("rocm/share/rocprofiler-sdk/config.yaml", text);
    let plan = sandbox.json("plan --arch gfx1109 --set overview");
    assert_eq!(json!([plan["arch"], plan["optimal"], passes(&plan).len()]), json!(["gfx1109", true, 2]));
}

#[test]
fn the_channels_of_gfx1250_run_through_both_dies() {
    let plan = Sandbox::new().json("plan --arch mi455x GL2C_HIT[100]");
    assert_eq!(plan["definitions"][0]["expression"], "select(GL2C_HIT,[DIMENSION_AID=[1],DIMENSION_INSTANCE=[4]])");
}

#[test]
#[ignore = "needs an install of ROCm 7.0 or 10.0 in ROCM_PATH"]
fn the_built_in_table_has_what_an_install_defines() {
    let install = Install::new(std::env::var_os("ROCM_PATH").expect("ROCM_PATH is set"));
    let path = Install::definitions_in(&install.definitions_folder()).unwrap();
    let release = if path.ends_with("config.yaml") { Release::new(10, 0) } else { Release::new(7, 0) };
    let entries = definition_file::parse(&Text::read(&path).unwrap()).unwrap();
    let facts = |definitions: Vec<Definition>| {
        let fact = |Definition { name, source, .. }| match source {
            Source::Formula(formula) => (name, formula.split_whitespace().collect()),
            event => (name, format!("{event:?}")),
        };
        definitions.into_iter().map(fact).collect::<std::collections::BTreeMap<String, String>>()
    };
    for arch in builtin::architectures() {
        let installed = entries.iter().filter_map(|entry| entry.on(arch)).collect();
        assert_eq!(facts(builtin::stock_definitions(arch, release)), facts(installed), "{arch}");
    }
}

#[test]
fn redefining_a_name_of_the_sdk_is_found_unless_the_release_allows_it() {
    let sandbox = Sandbox::new();
    let defined = |name: &str| Definition {
        name: name.into(),
        description: "Mine".into(),
        source: Source::Formula("2*SQ_WAVES".into()),
        extra: true,
    };
    let text =
        definition_file::write([defined("VALUBusy_mine"), defined("VALUBusy")].iter().map(|one| ("gfx942", one)));
    let line = text.lines().collect::<Vec<_>>().iter().rposition(|line| line.contains("VALUBusy")).unwrap() + 1;
    sandbox.write("mine.yaml", text);
    let check = |release: &str| sandbox.run(&format!("check --arch gfx942 -E mine.yaml VALUBusy_mine {release}"));
    for release in ["", "--rocm-version 10.2"] {
        check(release).exits(1).prints(&format!("mine.yaml:{line}: the SDK has its own VALUBusy,"));
    }
    check("--rocm-version 10.1").succeeds().tells("a definition of VALUBusy is ignored");
}

#[test]
fn repeated_pmc_is_found_where_only_the_last_would_run() {
    let sandbox = Sandbox::new();
    sandbox.write("two.sh", "rocprofv3 --pmc SQ_WAVES -- ./a\nrocprofv3 --pmc GRBM_COUNT --pmc SQ_INSTS_VALU -- ./a\n");
    for (rows, pass) in [("--pmc SQ_WAVES --pmc GRBM_COUNT", 1), ("-i two.sh", 2)] {
        let check = |release: &str| sandbox.run(&format!("check --arch gfx942 {rows} --format json {release}"));
        let answer = check("--rocm-version 7.12").exits(1).json();
        let found: Vec<_> = each(&answer["findings"]).map(|finding| json!([finding["id"], finding["pass"]])).collect();
        assert_eq!(found, [json!(["skipped", pass])]);
        check("--rocm-version 7.13").succeeds();
        check("").succeeds().tells("repeated --pmc needs ROCm 7.13");
    }
}

#[test]
fn an_install_that_states_no_version_is_dated_by_the_name_of_its_definitions() {
    let sandbox = Sandbox::new();
    let check = "check --arch gfx942 --pmc FETCH_SIZE --pmc WRITE_SIZE";
    let plan = "plan --arch gfx942 FETCH_SIZE WRITE_SIZE";
    sandbox.run(&format!("{plan} --format rocprofv3-flags --rocm-version 7.2")).exits(2).tells("only the last --pmc");
    install_definitions(&sandbox, "gfx942", "7.0");
    sandbox.run(check).exits(1).prints("runs only the last --pmc");
    sandbox.run(&format!("{plan} --format rocprofv3-flags")).exits(2);
    assert!(!sandbox.run(plan).succeeds().stdout.contains("--pmc"));
    sandbox
        .write("rocm/share/rocprofiler-sdk/config.yaml", sandbox.read("rocm/share/rocprofiler-sdk/counter_defs.yaml"));
    assert_eq!(sandbox.run(check).succeeds().stderr, "");
    sandbox.run(&format!("{plan} --format rocprofv3-flags")).succeeds().prints("--pmc FETCH_SIZE --pmc WRITE_SIZE");
}

#[test]
fn built_in_facts_never_stand_in_for_an_install_in_silence() {
    let sandbox = Sandbox::new();
    sandbox.write("empty/nothing", "");
    sandbox.run("plan --arch gfx950 --rocm-path empty SQ_WAVES").succeeds().tells("empty has no counter definitions");
    install_definitions(&sandbox, "gfx942", "7.0");
    sandbox.run("plan --arch gfx1151 SQ_WAVES").succeeds().tells("the installed ROCm has no counters for gfx1151");
    sandbox.run("check --arch gfx1151 SQ_WAVES").exits(1).prints("defines none for gfx1151");
    sandbox.run("check --arch gfx1151 SQ_WAVES --rocm-version 7.2").succeeds();
    sandbox.run("check --mock strix-halo SQ_WAVES").succeeds();
}

/// So many channels that their definitions must replace the SDK's own.
const MANY_CHANNELS: &str =
    "TCC_HIT[*] TCC_MISS[*] TCC_REQ[*] TCC_READ[*] TCC_WRITE[*] TCC_ATOMIC[*] TCC_CYCLE[*] TCC_BUSY[*]";

#[test]
fn definitions_that_replace_the_sdks_are_those_of_the_release_that_was_planned_for() {
    let sandbox = Sandbox::new();
    let _daemon = sandbox.serve("--mock mi350x");
    let plan = "plan --server unix:rocpmc.sock --arch gfx950 --rocm-version 7.0 FETCH_SIZE -o plan.yaml";
    sandbox.run(&format!("{plan} {MANY_CHANNELS}")).succeeds();
    let written = sandbox.read("plan.counters/config.yaml");
    let fetch_size = written.lines().find(|line| line.contains(r#""name":"FETCH_SIZE""#)).unwrap();
    assert!(fetch_size.contains("TCC_BUBBLE"), "{fetch_size}");
}

#[test]
fn check_reads_the_definitions_that_replace_the_sdks() {
    let sandbox = Sandbox::new();
    for release in ["", "--rocm-version 7.2"] {
        let planned = sandbox.run(&format!("plan --arch gfx950 {release} {MANY_CHANNELS} -o plan.yaml"));
        planned.succeeds().tells("ROCPROFILER_METRICS_PATH=");
        let mut check = sandbox.command(&format!("check --arch gfx950 {release} -i plan.yaml --format json"));
        Ran::of(&mut check).exits(1).prints("rocprofv3 drops TCC_");
        let answer = Ran::of(check.env("ROCPROFILER_METRICS_PATH", "absent:plan.counters")).succeeds().json();
        assert_eq!(answer["plan"]["definitions"], json!([]));
    }
}

#[test]
fn a_product_has_its_own_channels_whatever_the_daemon_has() {
    let sandbox = Sandbox::new();
    let _daemon = sandbox.serve("--mock mi300x");
    for (arch, channels) in [("mi300a", 96), ("mi300x", 128), ("MI300X-CPX", 16), ("gfx942", 128)] {
        let plan = sandbox.json(&format!("plan --server unix:rocpmc.sock --arch {arch} TCC_HIT[*]"));
        assert_eq!((each(&plan["definitions"]).count(), &plan["warnings"]), (channels, &json!([])), "{arch}");
    }
    sandbox.run("plan --arch gfx942 TCC_HIT[*]").succeeds().tells("as on an unpartitioned MI300X");
}

#[test]
fn a_recording_is_not_judged_by_the_rocm_of_its_reader() {
    let sandbox = Sandbox::new();
    let header = "Dispatch_Id,Agent_Id,Kernel_Name,Counter_Name,Counter_Value,Start_Timestamp,End_Timestamp";
    sandbox.write("out/1_counter_collection.csv", format!("{header}\n1,Agent 1,k,FETCH_SIZE,1000,5000,9000\n"));
    install_definitions(&sandbox, "gfx950", "10.0");
    let report = |release: &str| sandbox.run(&format!("report out --arch gfx950 --format csv {release}")).succeeds();
    let flagged = report("").prints("known_defect").tells("7.12 or later, give it with --rocm-version");
    assert!(!flagged.stdout.contains("hbm_read_bytes"), "{}", flagged.stdout);
    let trusted = report("--rocm-version 7.12").prints("hbm_read_bytes");
    assert!(!trusted.stdout.contains("known_defect") && !trusted.stderr.contains("--rocm-version"), "{trusted:?}");
}

#[test]
fn a_perfmon_folder_follows_the_release_before_the_install() {
    let sandbox = Sandbox::new();
    let has_text = |release: &str| {
        sandbox.run(&format!("plan --arch gfx942 SQ_WAVES --format perfmon -o out {release}")).succeeds();
        sandbox.path("out/pmc_perf_0.txt").exists()
    };
    assert_eq!(["", "--rocm-version 7.2"].map(has_text), [false, true]);
    install_definitions(&sandbox, "gfx942", "7.0");
    assert_eq!(["", "--rocm-version 7.13"].map(has_text), [true, false]);
}
