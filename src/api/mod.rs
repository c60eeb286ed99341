//! The gRPC contract: generated types, their JSON form, and conversions to and from the domain.

mod catalog;
mod client;
mod codes;
mod collect;
mod encoded_sample;
mod metrics;
mod plan;
mod request;
pub mod self_test;

use std::sync::LazyLock;

pub use catalog::{agent, block_load, counter, counter_details, symbol};
pub use client::{Client, MAX_RESPONSE_BYTES, root_cause};
pub use codes::{ERROR_DOMAIN, Reason, messages, warning};
pub use collect::{hold, job_hold, job_report, job_without_values, profiler, status_of};
pub use encoded_sample::EncodedSample;
pub use plan::plan;
use prost::Name;
use prost_reflect::{DescriptorPool, DynamicMessage, Kind, MessageDescriptor, SerializeOptions};
pub use request::{check_request, field_path, finding, given_definitions, in_pass};

#[allow(clippy::all, reason = "generated")]
pub mod v1 {
    tonic::include_proto!("rocpmc.v1");
    include!(concat!(env!("OUT_DIR"), "/servers/rocpmc.v1.rs"));
}

pub const DESCRIPTORS: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/descriptors.bin"));

/// The largest request that the daemon takes. One for all of gfx950's panels, read by the client, has 0.3 MiB.
pub const MAX_REQUEST_BYTES: usize = 4 << 20;

/// A client that sends this header takes long trailers, and is given every field violation.
pub const FULL_DETAILS_HEADER: &str = "rocpmc-full-details";

static POOL: LazyLock<DescriptorPool> =
    LazyLock::new(|| DescriptorPool::decode(DESCRIPTORS).expect("protox wrote them"));

fn descriptor<M: Name>() -> MessageDescriptor {
    POOL.get_message_by_name(&M::full_name()).expect("the message was generated from these descriptors")
}

/// Protobuf JSON, with the `.proto`'s own field names and with default values written out.
pub fn to_json<M: Name>(message: &M) -> serde_json::Value {
    let dynamic = DynamicMessage::decode(descriptor::<M>(), &message.encode_to_vec()[..]).expect("it was just encoded");
    let options = SerializeOptions::new().use_proto_field_name(true).skip_default_fields(false);
    let mut json =
        dynamic.serialize_with_options(serde_json::value::Serializer, &options).expect("every message has a JSON form");
    sort_maps(&mut json, &descriptor::<M>());
    json
}

/// prost-reflect keeps maps in hash order, and the same answer must always print the same.
fn sort_maps(json: &mut serde_json::Value, message: &MessageDescriptor) {
    for field in message.fields() {
        match (json.get_mut(field.name()), field.kind()) {
            (Some(map), _) if field.is_map() => map.sort_all_objects(),
            (Some(serde_json::Value::Array(items)), Kind::Message(inner)) => {
                items.iter_mut().for_each(|item| sort_maps(item, &inner))
            }
            (Some(item), Kind::Message(inner)) => sort_maps(item, &inner),
            _ => {}
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn maps_are_printed_in_the_order_of_their_keys() {
        let job =
            v1::Job { options: ('a'..='z').map(|key| (key.into(), String::new())).collect(), ..Default::default() };
        let plan =
            v1::PlanResponse { passes: vec![v1::Pass { job: Some(job), ..Default::default() }], ..Default::default() };
        assert!(to_json(&plan)["passes"][0]["job"]["options"].as_object().unwrap().keys().is_sorted());
    }
}
