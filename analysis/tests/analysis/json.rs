//! Reports and comparisons serialise exactly as protobuf would print the messages of the `.proto` files.

use std::collections::BTreeSet;

use prost_reflect::{DescriptorPool, DynamicMessage, Kind, MessageDescriptor, SerializeOptions};
use rocpmc_analysis::diff::{Outcome, Pairing};
use rocpmc_analysis::recording;
use rocpmc_analysis::report::{self, By, Level, Query, Status};
use rocpmc_core::measure::Flag;
use serde::Serialize;
use serde_json::{Value, json};
use strum::{VariantArray, VariantNames};

use crate::made_up::{GFX942, Launch, PERCENT, launch, record};
use crate::made_up_ranks::Job;
use crate::support::Sandbox;

fn descriptors() -> DescriptorPool {
    let mut compiler = protox::Compiler::new([concat!(env!("CARGO_MANIFEST_DIR"), "/../proto")]).unwrap();
    compiler.include_imports(true).open_file("rocpmc/v1/diff.proto").unwrap().descriptor_pool()
}

/// Adds the names of the messages that `json` has.
fn add_messages(json: &Value, message: &MessageDescriptor, seen: &mut BTreeSet<String>) {
    seen.insert(message.name().into());
    for field in message.fields() {
        if let (Some(value), Kind::Message(inner)) = (json.get(field.name()), field.kind()) {
            let items = value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice);
            items.iter().for_each(|item| add_messages(item, &inner, seen));
        }
    }
}

#[test]
fn every_message_is_printed_as_protobuf_would() {
    let sandbox = Sandbox::new();
    let counts = [
        ("SQ_INSTS_VALU_MFMA_MOPS_F16", PERCENT),
        ("SQ_LDS_BANK_CONFLICT", 50.0 * PERCENT),
        ("SQ_LDS_IDX_ACTIVE", 90.0 * PERCENT),
        ("GRBM_GUI_ACTIVE", 16e6),
        ("FETCH_SIZE", 4e6),
        ("WRITE_SIZE", 1e3),
    ];
    let gemm = Launch { scratch: 16, ..launch("gemm").counting(&counts) };
    record(&sandbox, "base", GFX942, &[gemm.clone(), gemm.clone().of_workgroups(10), launch("gone")]);
    record(&sandbox, "new", GFX942, &[gemm.clone().taking(2000.0), gemm.clone()]);
    record(&sandbox, "ranks/rank_0", GFX942, &[gemm.clone().taking(2000.0)]);
    record(&sandbox, "ranks/rank_1", GFX942, &[Launch { scratch: 0, ..gemm }]);
    let passes = vec![vec!["SQ_WAVES".into()]];
    Job { ranks: 1, kernels: 2, dispatches: 4, passes, has_gaps: true }.record(&sandbox.path("captures"));
    let mut answers = vec![("Diff", sandbox.diff("time>+5%").unwrap())];
    for side in ["base", "new"] {
        let range = format!("Function,Correlation_Id,Start_Timestamp,End_Timestamp\nall,0,1,{}\n", 1_u64 << 40);
        sandbox.write(&format!("{side}/9_marker_api_trace.csv"), range);
    }
    answers.push(("Diff", sandbox.diff_by(By::Region, "time>+5%").unwrap()));
    answers.push(("Report", sandbox.report("captures", Query::default())));
    for (folder, by) in [("base", By::Rank), ("base", By::Shape), ("base", By::Dispatch), ("ranks", By::Kernel)] {
        answers.push(("Report", sandbox.report(folder, Query { by, ..Query::default() })));
    }

    let (pool, mut seen) = (descriptors(), BTreeSet::new());
    let options = SerializeOptions::new().use_proto_field_name(true).skip_default_fields(false);
    for (name, json) in answers {
        let descriptor = pool.get_message_by_name(&format!("rocpmc.v1.{name}")).unwrap();
        let message = DynamicMessage::deserialize(descriptor.clone(), &json).unwrap();
        assert_eq!(json, message.serialize_with_options(serde_json::value::Serializer, &options).unwrap());
        add_messages(&json, &descriptor, &mut seen);
    }
    let is_ours = |message: &MessageDescriptor| {
        ["rocpmc/v1/report.proto", "rocpmc/v1/diff.proto"].contains(&message.parent_file().name())
    };
    let mut unseen: Vec<String> = pool.all_messages().filter(is_ours).map(|message| message.name().into()).collect();
    unseen.retain(|name| !seen.contains(name));
    assert!(unseen.is_empty(), "no answer had {unseen:?}");
}

#[test]
fn enums_have_the_names_of_the_proto_files() {
    fn check(name: &str, values: impl Serialize) {
        let descriptor = descriptors().get_enum_by_name(&format!("rocpmc.v1.{name}")).unwrap();
        let names: Vec<String> = descriptor.values().skip(1).map(|value| value.name().into()).collect();
        assert_eq!(json!(values), json!(names));
    }
    use {Pairing::*, Status::*};
    check("By", [By::Kernel, By::Shape, By::Rank, By::Dispatch, By::Region]);
    check("MemoryLevel", [Level::Hbm, Level::L2, Level::VectorL1, Level::Lds]);
    check("Pairing", [Given, Name, BareName, PlaceAndShape, OnlyInBase, OnlyInNew, OnlyOneLeft, Region]);
    check("Outcome", [Outcome::Passed, Outcome::Failed, Outcome::Undecided]);
    check(
        "FieldStatus",
        [Ok, NotCollected, UnknownFact, NoDuration, RunsDiffer, Undefined, BadFormula, NotCounting, Saturated],
    );
    check(
        "FieldFlag",
        Vec::from_iter(Flag::VARIANTS.iter().map(|flag| format!("FIELD_FLAG_{}", <&str>::from(flag).to_uppercase()))),
    );
}

#[test]
fn the_proto_lists_exactly_the_codes_of_warnings() {
    let lists =
        include_str!("../../../proto/rocpmc/v1/report.proto").lines().filter(|line| line.starts_with("  // - of "));
    let words = lists.flat_map(|line| line.split_once(':').unwrap().1.split([',', ' ']));
    let listed: BTreeSet<&str> = words.filter(|word| word.starts_with(char::is_uppercase)).collect();
    // A warning about one of several runs has the code of the warning inside.
    let codes = [recording::Warning::VARIANTS, report::Warning::VARIANTS, report::SamplesWarning::VARIANTS].concat();
    assert_eq!(listed, codes.into_iter().filter(|code| *code != "IN_RUN").collect());
}
