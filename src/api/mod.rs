//! The gRPC contract: generated types, their JSON form, and conversions to and from the domain.

mod catalog;
mod client;
mod codes;
mod collect;
mod encoded_sample;
mod json;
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
pub use json::{to_json, to_json_text};
pub use plan::plan;
use prost::Name;
use prost_reflect::{DescriptorPool, MessageDescriptor};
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
