//! Asks the daemons of many nodes at once.

use std::io::{self, ErrorKind};
use std::time::Duration;

use tokio::task::JoinSet;
use tokio::time::timeout;
use tonic::transport::Endpoint;

use super::job_choice::JobChoice;
use crate::api::v1::collector_client::CollectorClient;
use crate::api::{MAX_RESPONSE_BYTES, root_cause, v1};

/// A node that is switched off never refuses a connection, and should not keep the report waiting for long.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);

#[derive(Debug, thiserror::Error)]
pub enum NodeError {
    #[error("no answer in {}", humantime::format_duration(*.0))]
    Silent(Duration),
    #[error("cannot connect: {}{}", root_cause(.0), advice(.0))]
    Unreachable(#[from] tonic::transport::Error),
    #[error("{0}")]
    Refused(#[from] tonic::Status),
}

/// TCP is off by default, so a new cluster refuses every connection.
fn advice(error: &tonic::transport::Error) -> &'static str {
    match root_cause(error).downcast_ref::<io::Error>().map(io::Error::kind) {
        Some(ErrorKind::ConnectionRefused) => "; its daemon must run, with this address in `listen`",
        _ => "",
    }
}

/// Returns an answer for each of `endpoints`, in their order, within `limit`.
pub async fn job_reports(
    endpoints: Vec<Endpoint>,
    choice: &JobChoice,
    limit: Duration,
) -> io::Result<Vec<Result<Vec<v1::JobReport>, NodeError>>> {
    // Nearly all the work is the arithmetic of TLS, so it is spread over the cores.
    let threads = tokio::runtime::Runtime::new()?;
    let mut calls = JoinSet::new();
    for (position, endpoint) in endpoints.into_iter().enumerate() {
        let answer = job_report(endpoint, choice.clone());
        let call = async move { (position, timeout(limit, answer).await.unwrap_or(Err(NodeError::Silent(limit)))) };
        calls.spawn_on(call, threads.handle());
    }
    let mut answers = calls.join_all().await;
    threads.shutdown_background();
    answers.sort_by_key(|(position, _)| *position);
    Ok(answers.into_iter().map(|(_, answer)| answer).collect())
}

async fn job_report(endpoint: Endpoint, choice: JobChoice) -> Result<Vec<v1::JobReport>, NodeError> {
    let channel =
        timeout(CONNECT_TIMEOUT, endpoint.connect()).await.map_err(|_| NodeError::Silent(CONNECT_TIMEOUT))??;
    Ok(choice.ask(CollectorClient::new(channel).max_decoding_message_size(MAX_RESPONSE_BYTES)).await?)
}
