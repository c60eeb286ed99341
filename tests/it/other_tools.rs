//! The files, names and habits that people bring from other tools.

use serde_json::json;

use crate::plans::{each, passes};
use crate::support::Sandbox;

/// The rows that `check` finds in a file.
fn rows(name: &str, content: &str) -> Vec<String> {
    let sandbox = Sandbox::new();
    sandbox.write(name, content);
    passes(&sandbox.json(&format!("check --arch gfx942 -i {name}"))["as_written"])
}

/// The counters that `plan` says it took from a script. `check` must not judge that script.
fn names(script: &str) -> String {
    let sandbox = Sandbox::new();
    sandbox.write("job.sh", script);
    sandbox.run("check --arch gfx942 -i job.sh").exits(4).tells("only running it would tell");
    let planned = sandbox.run("plan --arch gfx942 -i job.sh").succeeds().tells("only the names of counters are taken");
    planned.stderr.lines().find_map(|line| line.strip_prefix("Counters in job.sh: ")).unwrap().into()
}

#[test]
fn literal_commands_give_their_rows() {
    let script = "#!/bin/bash\n#SBATCH -N 1 # it's small\nmodule load rocm\n# rocprofv3 --pmc OLD -- ./app\n\
                  srun -n $N $ROCM/bin/rocprofv3 --pmc 'TCC_HIT TCC_MISS' \\\n  GRBM_COUNT -d $OUT \\\n\
                  --pmc=FETCH_SIZE -- ./app --size \"$1\" && rocprofv3 --pmc SQ_WAVES,SQ_CYCLES -- ./app >log 2>&1\n";
    for script in [script.into(), script.replace('\n', "\r\n")] {
        assert_eq!(rows("job.sh", &script), ["TCC_HIT TCC_MISS GRBM_COUNT", "FETCH_SIZE", "SQ_WAVES SQ_CYCLES"]);
    }
    assert_eq!(rows("flags", "--pmc SQ_WAVES --pmc TCC_HIT"), ["SQ_WAVES", "TCC_HIT"]);
}

#[test]
fn the_options_of_a_literal_command_become_those_of_its_job() {
    let sandbox = Sandbox::new();
    sandbox.write(
        "a.sh",
        "rocprofv3 --kernel-include-regex \"gemm.*$\" --selected-regions -T off --pmc SQ_WAVES -P 1:2:1 \
         --kernel-exclude-regex=123 --minimum-output-data 4 -d out -- ./app\nrocprofv3 --hip-trace -- ./app",
    );
    let planned = sandbox.run("plan --arch gfx942 -i a.sh --format rocprofv3-json").succeeds().tells("-d, --hip-trace");
    let job = json!({
        "pmc": ["SQ_WAVES"], "kernel_include_regex": "gemm.*$", "kernel_exclude_regex": "123", "selected_regions": true,
        "truncate_kernels": false, "collection_period": ["1:2:1"], "minimum_output_data": 4,
    });
    assert_eq!(planned.json()["jobs"], json!([job]));
}

#[test]
fn any_other_script_gives_the_words_that_are_counters() {
    for script in [
        "C=(\n TCC_HIT # hits (all), not SQ_CYCLES\n TCC_MISS\n)\nrocprofv3 --pmc \"${C[@]}\" -- ./app",
        "for c in TCC_HIT TCC_MISS; do rocprofv3 --pmc $c -d out/TCC_RUN_$c -- ./app; done",
        "rocprofv3 --pmc ${C:-TCC_HIT TCC_MISS} -- ./app; echo ${#C} ${C#x} TCC_HIT",
        "echo 'pmc: TCC_HIT' >in.txt\necho 'pmc: TCC_MISS' | tee -a in.txt\nrocprofv3 -i in.txt -- ./app",
        "printf 'pmc: TCC_HIT\\nTCC_MISS' >in.txt\nrocprofv3 -i in.txt -- ./app",
        "rocprofv3 --pmc TCC_HIT -- ./app\nsed -i s/x/TCC_MISS/ in.txt\n./profile in.txt",
        "rocprofv3 --pmc TCC_HIT TCC_MISS -- ./app\nrocprofv3 -i more.txt -- ./app",
        "rocprofv3 $MORE --pmc TCC_HIT TCC_MISS -- ./app",
        "srun bash -c \"rocprofv3 --pmc TCC_HIT TCC_MISS -- ./app\"",
        "sbatch <<END\nrocprofv3 --pmc TCC_HIT TCC_MISS -- ./app\nEND",
        "TCC_SET='TCC_HIT #1 TCC_MISS' WRITE_SIZE=4\nexport TCC_SET\n$PROF --pmc $TCC_SET -o TCC_OUT.csv -- ./app",
        "echo 'Usage: --pmc LIST'\nexport OMNITRACE_ROCM_EVENTS=\"TCC_HIT TCC_MISS\"\ngrep -c SQ_ log",
        "C='\x1b[1mTCC_HIT\x1b[0m TCC_MISS'\u{a0}# not SQ_CYCLES",
        "export PAPI_EVENTS=rocm:::TCC_HIT,PAPI_TOT_CYC,rocp_sdk:::TCC_MISS",
    ] {
        assert_eq!(names(script), "TCC_HIT TCC_MISS", "{script}");
    }
    assert_eq!(names("C='TCC_HIT[0-3] SQ_WAVES:device=1'"), "TCC_HIT[0-3] SQ_WAVES:device=1");
}

#[test]
fn a_script_loses_no_counter_and_no_option_in_silence() {
    let sandbox = Sandbox::new();
    let plan = |line: &str| {
        sandbox.write("job.sh", format!("C=SQ_WAVES\n{line}\nrocprofv3 --pmc $C -- ./app"));
        sandbox.run("plan --arch gfx942 -i job.sh -E mine.yaml")
    };
    let own = "{name: LOOKUPS, description: a, definitions: [{architectures: [gfx942], expression: TCC_HIT_sum}]}";
    sandbox.write("mine.yaml", format!("rocprofiler-sdk:\n  counters: [{own}]"));
    for built in ["TCC_${k}_sum", "TCC_{HIT,MISS}", "${c}_sum", "\"SQ_INSTS_\"$k", "TCC_HIT[$i]", "SQ_CYCLES:device=$d"]
    {
        plan(&format!("D={built}")).exits(2).tells("built from a variable").tells("job.sh:2");
    }
    for (mistyped, meant) in [("SQ_INST_VALU", "SQ_INSTS_VALU"), ("VALUBussy", "VALUBusy"), ("FETCH_SIZ", "FETCH_SIZE")]
    {
        plan(&format!("D={mistyped}")).exits(2).tells(meant).tells("job.sh:2");
    }
    plan("$PROF --pmc SQ_CYCLES MALL_HITS").exits(2).tells("no counter MALL_HITS");
    plan("D=LOOKUPS").succeeds().tells("SQ_WAVES LOOKUPS");
    plan("D=tcc_hit").succeeds().tells("tcc_hit is left out");
    plan("O=--selected-regions\nrocprofv3 $O -T -- ./app -x").succeeds().tells("such as --selected-regions, -T\n");
    sandbox.write("job.sh", "rocprofv3 -i pmc.txt -- ./app");
    sandbox.run("plan --arch gfx942 -i job.sh").exits(2).tells("another file");
    sandbox.run("check --arch gfx942 -i job.sh").exits(4);
}

#[test]
fn the_settings_of_other_tools_give_their_counters() {
    for (name, content) in [
        (
            "a.cfg",
            "# ROCPROFSYS_ROCM_EVENTS = OLD\nROCPROFSYS_TRACE = ON\nROCPROFSYS_ROCM_EVENTS = SQ_WAVES, TCC_HIT:device=0\r\n",
        ),
        ("a.env", "export OMNITRACE_ROCM_EVENTS=\"SQ_WAVES TCC_HIT:device=0\""),
        ("tau.conf", "ROCM_METRICS=SQ_WAVES:TCC_HIT:device=0"),
        ("caliper.config", "CALI_ROCPROFILER_COUNTERS=SQ_WAVES,TCC_HIT:device=0"),
        ("a.txt", "EVENTSET\nROCM0 ROCP_SQ_WAVES\nROCM1 ROCP_TCC_HIT:device=0\nLONG\nUnlike SQ_CYCLES."),
        ("a.txt", "PAPI_TOT_CYC\nrocp_sdk:::SQ_WAVES\nrocp_sdk:::TCC_HIT:DIMENSION_INSTANCE=1:device=0"),
        ("a.ini", "[omnistat.collectors.rocprofiler]\nmetrics = SQ_WAVES,TCC_HIT:device=0"),
    ] {
        assert_eq!(rows(name, content), ["SQ_WAVES TCC_HIT:device=0"], "{content}");
    }
    let omnistat = "[omnistat.collectors]\ncounters = 3\n[omnistat.collectors.rocprofiler.hbm]\ncounters = [\n  \
                    [\"FETCH_SIZE\",\n   \"SQ_WAVES\"],\n  [\"WRITE_SIZE\"]]\nsampling_mode = gpu-id\n\
                    [omnistat.collectors.rocprofiler.cycles]\n; counters = [\"OLD\"]\ncounters = [\"GRBM_COUNT\"]";
    assert_eq!(rows("omnistat.config", omnistat), ["FETCH_SIZE SQ_WAVES", "WRITE_SIZE", "GRBM_COUNT"]);
    assert_eq!(rows("a.json", r#"[["FETCH_SIZE", "SQ_WAVES"], ["SQ_WAVES"]]"#), ["FETCH_SIZE SQ_WAVES", "SQ_WAVES"]);
    let sandbox = Sandbox::new();
    sandbox.write("a.json", r#"[["SQ_WAVES", "bogus"]]"#);
    sandbox.run("plan --arch gfx942 -i a.json").exits(2).tells("no counter bogus");
}

#[test]
fn a_file_with_no_counter_gets_one_error() {
    for (name, content) in [
        ("a.xml", "<metric name=\"waves\" range=\"0:1\" gpu_index=\"0\"></metric>"),
        ("a.md", "# Notes\n\nWe count waves in the second run of the solver.\nTodo:\n"),
        ("a.sh", "#!/bin/sh\nmodule load rocm\nncu --metrics sm__cycles_active ./app"),
        ("a.yaml", "apiVersion: v1\nkind: Pod"),
        ("a.json", "[1, 2]"),
    ] {
        let sandbox = Sandbox::new();
        sandbox.write(name, content);
        let refused = sandbox.run(&format!("plan --arch gfx942 -i {name}")).exits(2).tells("names no counter");
        assert_eq!(refused.stderr.lines().count(), 1, "{}", refused.stderr);
    }
}

#[test]
fn an_ignored_line_is_a_warning_and_a_range_may_be_in_hex() {
    let sandbox = Sandbox::new();
    sandbox.write("a.txt", "pmc: SQ_WAVES\nhsa: hsa_queue_create\nrange: 0x2:0X20");
    let planned =
        sandbox.run("plan --arch gfx942 -i a.txt --format json").succeeds().tells("a.txt:2: `hsa:` is ignored");
    assert_eq!(planned.json()["passes"][0]["job"]["range"], "2:32");
}

#[test]
fn classic_names_become_counters_or_metrics_that_are_whole() {
    let sandbox = Sandbox::new();
    let names = "L2CacheHit Wavefronts GPUBusy VALUInsts MemUnitBusy gpu_prof_sm_active";
    sandbox.run(&format!("plan --arch gfx942 {names}")).exits(2).tells("L2CacheHit; here it is l2_hit_rate");
    let plan = sandbox.json(&format!("plan --arch gfx942 {names} --translate"));
    let metrics: Vec<_> = each(&plan["metrics"]).map(|metric| json!([metric["id"], metric["placement"]])).collect();
    assert_eq!(metrics, ["l2_hit_rate", "VALUInsts", "MemUnitBusy"].map(|id| json!([id, "PLACEMENT_WHOLE"])));
    let collected = passes(&plan).join(" ");
    assert!(["SQ_WAVES", "GPU_UTIL", "VALUBusy"].iter().all(|name| collected.contains(name)), "{collected}");
    sandbox.write("a.txt", "pmc: L2CacheHit\nkernel: gemm");
    let filtered = sandbox.json("plan --arch gfx942 -i a.txt --translate");
    assert_eq!(passes(&filtered), ["TCC_HIT TCC_MISS"]);
    sandbox.run("check --arch gfx942 Wavefronts --translate").exits(1).prints("here it is SQ_WAVES");
}

#[test]
fn the_habits_of_rocprofv3_avail_work_or_point_the_way() {
    let sandbox = Sandbox::new();
    let run = |arguments: &str| sandbox.run(&format!("{arguments} --mock mi300x:2"));
    run("list --pmc -d 1").succeeds().prints("SQ_WAVES:device=1");
    run("info --pmc -d 1 'SQ_WAVES rocp_sdk:::GRBM_COUNT'").succeeds().prints("GRBM_COUNT:device=1");
    run("pmc-check -d 1 'SQ_WAVES GRBM_COUNT'").succeeds();
    run("plan -d 1 SQ_WAVES").succeeds();
    run("agents -d 1").succeeds();
    run("-d 1 list").exits(2).tells("rocpmc list --device 1");
    run("list --agent").exits(2).tells("rocpmc agents");
    run("info --pmc").exits(2).tells("rocpmc list");
}

#[test]
fn list_searches_descriptions_and_says_what_to_try() {
    let list = |pattern: &str| Sandbox::new().run(&format!("list --arch gfx942 {pattern}")).succeeds();
    list("'waves launched'").prints("SQ_WAVES:");
    list("SQ_WAVSE").tells("Did you mean SQ_WAVES");
    list("L2CacheHit").tells("l2_hit_rate");
    list("tensor cores").tells("Try fewer words");
}

#[test]
fn identical_gpus_are_each_listed_whole_in_json() {
    let listed = Sandbox::new().run("list --mock mi300x:3 TCC_HIT --format json").succeeds();
    let answer = listed.json();
    assert_eq!(format!("{answer:#}\n"), listed.stdout);
    for (index, agent) in each(&answer["agents"]).enumerate() {
        assert_eq!(agent["counters"][0]["symbol"], format!("TCC_HIT:device={index}"));
        assert!(agent.get("counters_of").is_none());
    }
    assert_eq!(each(&answer["agents"]).count(), 3);
}
