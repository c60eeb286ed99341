//! The client of both services, whether they are in a daemon or in this process.

use std::error::Error;
use std::sync::Arc;

use tonic::body::Body;
use tonic::codegen::http::{HeaderValue, Request, Response};
use tonic::service::Routes;
use tonic::transport::Channel;
use tower::util::BoxCloneSyncService;
use tower::{BoxError, ServiceExt};

use super::v1::collector_client::CollectorClient;
use super::v1::counters_client::CountersClient;
use super::{FULL_DETAILS_HEADER, v1};
use crate::tenancy::Collector;

pub const MAX_RESPONSE_BYTES: usize = 256 << 20;

type Transport = BoxCloneSyncService<Request<Body>, Response<Body>, BoxError>;

pub struct Client {
    transport: Transport,
    /// A daemon cannot read the user's files, so their content must be sent.
    pub is_daemon: bool,
    own_collector: Option<Arc<Collector>>,
}

impl Drop for Client {
    /// The worker must stop its counters before this process ends, which would kill it.
    fn drop(&mut self) {
        self.own_collector.iter().for_each(|collector| collector.stop());
    }
}

impl Client {
    pub fn of_daemon(channel: Channel) -> Self {
        let transport = Transport::new(channel.map_err(Into::into).map_request(with_full_details));
        Self { transport, is_daemon: true, own_collector: None }
    }

    /// Every request carries `caller` as an extension. The client stops `own_collector` when it is dropped.
    pub fn in_process(
        routes: Routes,
        caller: impl Clone + Send + Sync + 'static,
        own_collector: Option<Arc<Collector>>,
    ) -> Self {
        let service = routes.map_request(move |mut request: Request<Body>| {
            request.extensions_mut().insert(caller.clone());
            with_full_details(request)
        });
        Self { transport: Transport::new(service.map_err(Into::into)), is_daemon: false, own_collector }
    }

    pub fn counters(&self) -> CountersClient<Transport> {
        CountersClient::new(self.transport.clone()).max_decoding_message_size(MAX_RESPONSE_BYTES)
    }

    pub fn collector(&self) -> CollectorClient<Transport> {
        CollectorClient::new(self.transport.clone()).max_decoding_message_size(MAX_RESPONSE_BYTES)
    }

    /// Returns `None` if the daemon does not tell this caller.
    pub async fn status(&self) -> Option<v1::GetStatusResponse> {
        Some(self.collector().get_status(v1::GetStatusRequest {}).await.ok()?.into_inner())
    }
}

fn with_full_details(mut request: Request<Body>) -> Request<Body> {
    request.headers_mut().insert(FULL_DETAILS_HEADER, HeaderValue::from_static("1"));
    request
}

/// Returns the innermost cause, since a transport error says no more than "transport error".
pub fn root_cause<'a>(error: &'a (dyn Error + 'static)) -> &'a (dyn Error + 'static) {
    std::iter::successors(Some(error), |error| (*error).source()).last().unwrap_or(error)
}
