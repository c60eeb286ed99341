//! The Counters service, which anyone may call.

use std::sync::Arc;

use tonic::Request;

use super::call::{Reply, answer};
use super::{Host, listing, planning};
use crate::api::v1::counters_server::Counters;
use crate::api::v1::*;

pub struct CountersService(pub Arc<Host>);

#[tonic::async_trait]
impl Counters for CountersService {
    async fn list_agents(&self, request: Request<ListAgentsRequest>) -> Reply<ListAgentsResponse> {
        answer(&self.0, request, |host, request, _| listing::list_agents(host, request)).await
    }

    async fn list_counters(&self, request: Request<ListCountersRequest>) -> Reply<ListCountersResponse> {
        answer(&self.0, request, |host, request, _| listing::list_counters(host, request)).await
    }

    async fn get_counter(&self, request: Request<GetCounterRequest>) -> Reply<GetCounterResponse> {
        answer(&self.0, request, |host, request, _| listing::get_counter(host, request)).await
    }

    async fn list_metrics(&self, request: Request<ListMetricsRequest>) -> Reply<ListMetricsResponse> {
        answer(&self.0, request, |host, request, _| listing::list_metrics(host, request)).await
    }

    async fn plan(&self, request: Request<PlanRequest>) -> Reply<PlanResponse> {
        answer(&self.0, request, |host, request, call| planning::plan(host, request, &call.cancelled)).await
    }

    async fn check(&self, request: Request<CheckRequest>) -> Reply<CheckResponse> {
        answer(&self.0, request, |host, request, call| planning::check(host, request, &call.cancelled)).await
    }
}
