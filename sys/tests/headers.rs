//! Holds our header against ROCm's.
//!
//! One C program prints each size, offset and constant in the bindings, and is compiled against either
//! side. The compiler compares the signatures, except two that ROCm declares only in a header that
//! needs HIP: `rocprofiler_get_version` and `rocprofiler_get_status_name`. The HSA runtime's tables are
//! declared in C++, so they have a program of their own.

use std::fmt::Write;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

const OUR_INCLUDE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/include");
const BINDINGS: &str = include_str!("../src/raw/types.rs");
const ROCM_HEADERS: [&str; 10] = [
    "agent.h",
    "callback_tracing.h",
    "context.h",
    "counters.h",
    "counter_config.h",
    "device_counting_service.h",
    "dispatch_counting_service.h",
    "experimental/counters.h",
    "intercept_table.h",
    "registration.h",
];

/// Releases append to the agent and to the runtime's tables, so ROCm's may be larger than ours here, and only here.
const MAY_GROW: [&str; 5] = [
    "sizeof(rocprofiler_agent_v0_t)",
    "FIELD_SIZE(rocprofiler_agent_v0_t, uuid)",
    "sizeof(HsaApiTable)",
    "sizeof(CoreApiTable)",
    "sizeof(AmdExtTable)",
];

const PROBE_MACROS: &str = r"
#include <stddef.h>
#include <stdio.h>
#define FIELD_SIZE(type, field) sizeof(((type *)0)->field)
static size_t first_set_bit(const void *memory) {
    size_t bit = 0;
    while (!(((const unsigned char *)memory)[bit / 8] >> bit % 8 & 1)) bit++;
    return bit;
}
#define BIT(type, ours, theirs, mask) ({ static type zeroed; zeroed.SET(ours, theirs, mask); first_set_bit(&zeroed); })
#define FLAG_BIT(field, mask) BIT(rocprofiler_counter_info_v0_t, flags, field, mask)
#define VISIBILITY_BIT(field, mask) BIT(rocprofiler_agent_v0_t, runtime_visibility, runtime_visibility.field, mask)
";

/// A C expression for everything that the bindings assume, so that a new declaration is compared unasked.
fn measurements() -> Vec<String> {
    let mut expressions = Vec::new();
    for label in BINDINGS.split('"') {
        if let Some(name) = label.strip_prefix("Size of ") {
            expressions.extend([format!("sizeof({name})"), format!("__alignof__({name})")]);
        } else if let Some((name, field)) = label.strip_prefix("Offset of field: ").and_then(|f| f.split_once("::"))
            && !field.starts_with("unused_")
            && field != "flags"
        {
            // bindgen escapes a Rust keyword with a trailing underscore.
            let field = if field == "type_" { "type" } else { field };
            expressions.extend([format!("offsetof({name}, {field})"), format!("FIELD_SIZE({name}, {field})")]);
        }
    }
    for (name, _) in BINDINGS.lines().filter_map(|line| line.strip_prefix("pub const ")?.split_once(':')) {
        expressions.push(match (name.strip_prefix("ROCPMC_COUNTER_"), name.strip_prefix("ROCPMC_VISIBLE_TO_")) {
            (Some(flag), _) => format!("FLAG_BIT({}, {name})", flag.to_lowercase()),
            (_, Some(runtime)) => format!("VISIBILITY_BIT({}, {name})", runtime.to_lowercase()),
            _ => name.to_owned(),
        });
    }
    // A type whose name starts so is ours alone.
    expressions.retain(|expression| !expression.contains("(rocpmc_"));
    expressions
}

fn is_of_runtime(expression: &str) -> bool {
    expression.starts_with("HSA_") || expression.contains("(hsa_") || expression.contains("Table")
}

/// The value of each expression after `prelude`, or the compiler's complaint.
fn evaluate(compiler: &str, prelude: &str, include: &Path, expressions: &[String]) -> Result<Vec<u64>, String> {
    let mut source = format!("{prelude}{PROBE_MACROS}int main(void) {{\n");
    for expression in expressions {
        writeln!(source, r#"printf("%zu\n", (size_t){expression});"#).unwrap();
    }
    let build = tempfile::tempdir().unwrap();
    fs::write(build.path().join("probe.c"), source + "}\n").unwrap();
    let mut compiler = Command::new(compiler);
    compiler
        .args(["-w", "-D__HIP_PLATFORM_AMD__", "probe.c", "-o", "probe", "-iquote", OUR_INCLUDE, "-I"])
        .arg(include);
    let compiled = compiler.current_dir(&build).output().unwrap();
    if !compiled.status.success() {
        return Err(String::from_utf8_lossy(&compiled.stderr).into_owned());
    }
    let printed = Command::new(build.path().join("probe")).output().unwrap().stdout;
    let values: Vec<_> = String::from_utf8(printed).unwrap().lines().map(|line| line.parse().unwrap()).collect();
    assert_eq!(values.len(), expressions.len());
    Ok(values)
}

/// How the SDK's headers in `include` differ from ours, a line for each difference.
fn differences(include: &Path) -> String {
    let their_prelude = ROCM_HEADERS.map(|header| format!("#include <rocprofiler-sdk/{header}>\n")).concat()
        + "#include \"functions.h\"\n#define SET(ours, theirs, mask) theirs = 1\n";
    compare("cc", &their_prelude, include, |expression| !is_of_runtime(expression))
}

fn compare(compiler: &str, their_prelude: &str, include: &Path, is_wanted: fn(&str) -> bool) -> String {
    let expressions: Vec<String> = measurements().into_iter().filter(|expression| is_wanted(expression)).collect();
    assert!(!expressions.is_empty());
    let our_prelude = "#include \"rocprofiler.h\"\n#define SET(ours, theirs, mask) ours = mask\n";
    let ours = evaluate("cc", our_prelude, Path::new(OUR_INCLUDE), &expressions).unwrap();
    let theirs = match evaluate(compiler, their_prelude, include, &expressions) {
        Ok(theirs) => theirs,
        Err(complaint) => return complaint,
    };
    let mut report = String::new();
    for ((expression, ours), theirs) in expressions.iter().zip(ours).zip(theirs) {
        if theirs < ours || (theirs > ours && !MAY_GROW.contains(&expression.as_str())) {
            writeln!(report, "{expression}: ours {ours}, ROCm's {theirs}").unwrap();
        }
    }
    report
}

/// Compares with a copy of our header that is dressed as ROCm's, and has `from` replaced by `to`.
fn differences_after_edit(from: &str, to: &str) -> String {
    let ours = ["types.h", "functions.h"].map(|name| fs::read_to_string(Path::new(OUR_INCLUDE).join(name)).unwrap());
    // The table of pointers is ours alone, and may be declared only once.
    let header = ours
        .concat()
        .replace("rocpmc_tool_calls_t", "theirs_t")
        .replace("uint8_t flags;", "uint8_t is_constant : 1, is_derived : 1;");
    let header =
        header.replace("uint32_t runtime_visibility;", "struct { uint32_t hsa : 1, hip : 1; } runtime_visibility;");
    assert!(header.contains(from), "nothing to edit: {from}");
    let include = tempfile::tempdir().unwrap();
    let directory = include.path().join("rocprofiler-sdk");
    fs::create_dir_all(directory.join("experimental")).unwrap();
    for name in ROCM_HEADERS {
        fs::write(directory.join(name), "").unwrap();
    }
    fs::write(directory.join(ROCM_HEADERS[0]), header.replace(from, to)).unwrap();
    differences(include.path())
}

#[test]
#[ignore = "needs the headers of ROCm 7.0 or later in $ROCM_PATH/include (default /opt/rocm)"]
fn our_header_matches_installed_rocm() {
    let rocm = env::var_os("ROCM_PATH").map_or("/opt/rocm".into(), PathBuf::from);
    let include = std::path::absolute(rocm.join("include")).unwrap();
    let of_runtime =
        compare("c++", "#define AMD_INTERNAL_BUILD\n#include <hsa/hsa_api_trace.h>\n", &include, is_of_runtime);
    let differences = differences(&include) + &of_runtime;
    assert!(differences.is_empty(), "{differences}");
}

#[test]
fn the_comparison_lets_the_agent_grow() {
    assert_eq!(differences_after_edit("uint64_t uuid;", "uint8_t uuid[16]; uint64_t added;"), "");
}

#[test]
fn the_comparison_reports_each_kind_of_difference() {
    for (from, to, reported) in [
        ("HW_LIMIT = 38", "HW_LIMIT = 37", "EXCEEDS_HW_LIMIT: ours 38, ROCm's 37"),
        ("unused_28[5]", "unused_28[7]", "offsetof(rocprofiler_agent_v0_t, cu_count): ours 72, ROCm's 80"),
        ("uint32_t fw_version", "uint16_t fw_version", "fw_version): ours 4, ROCm's 2"),
        ("uint64_t id;", "uint64_t id, added;", "dimension_info_t): ours 24, ROCm's 32"),
        ("is_constant : 1, is_derived : 1", "is_derived : 1, is_constant : 1", "IS_DERIVED): ours 321, ROCm's 320"),
        ("hsa : 1, hip : 1", "hip : 1, hsa : 1", "TO_HSA): ours 2336, ROCm's 2337"),
        ("size_t agent_size", "int agent_size", "rocprofiler_query_available_agents"),
    ] {
        let differences = differences_after_edit(from, to);
        assert!(differences.contains(reported), "{to} gave: {differences}");
    }
}
