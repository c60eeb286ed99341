//! The gRPC services. The daemon serves them on its listeners, and the CLI calls them in its own process.

mod access;
mod call;
mod collector;
mod confinement;
mod counters;
mod holding;
mod host;
mod listing;
mod own_gpus;
mod planning;
mod quota;
mod refusal;
mod warning;
mod watch;

use std::pin::Pin;
use std::sync::Arc;

pub use access::{Caller, Peer};
pub use collector::Collecting;
pub use host::{Gpus, Host, HostError, Sources};
pub use quota::Quotas;
pub use refusal::Refusal;
use tonic::service::Routes;
pub use warning::Warning;

use crate::api::v1::collector_server::CollectorServer;
use crate::api::v1::counters_server::CountersServer;
use crate::api::{EncodedSample, MAX_REQUEST_BYTES};

type Samples = Pin<Box<dyn tokio_stream::Stream<Item = Result<EncodedSample, tonic::Status>> + Send>>;

/// Each request must carry its [`Caller`] as an extension.
pub fn routes(host: Arc<Host>, collecting: Option<Arc<Collecting>>) -> Routes {
    let routes =
        Routes::new(CountersServer::new(counters::CountersService(host)).max_decoding_message_size(MAX_REQUEST_BYTES));
    let collector = collecting.map(|collecting| CollectorServer::new(collector::CollectorService(collecting)));
    collector
        .into_iter()
        .fold(routes, |routes, collector| routes.add_service(collector.max_decoding_message_size(MAX_REQUEST_BYTES)))
}
