//! The options that name many daemons, and asking them all at once.

use std::io::{self, ErrorKind};
use std::time::Duration;

use rayon::prelude::*;
use tokio::task::JoinSet;
use tonic::transport::Endpoint;

use super::failure::{Failure, root_cause};
use super::source::SourceArgs;
use crate::api::MAX_RESPONSE_BYTES;
use crate::api::v1;
use crate::api::v1::collector_client::CollectorClient;
use crate::cluster::host_list;
use crate::daemon::{self, Address};

/// A node that is switched off never refuses a connection, and should not keep the report waiting for long.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);

#[derive(clap::Args)]
pub struct NodeArgs {
    /// Ask these nodes over https://, as a Slurm host list such as 'node[01-16]'. --server may be repeated too
    #[arg(long, value_name = "HOSTLIST")]
    nodes: Option<String>,
    /// The port on which their daemons listen
    #[arg(long, default_value_t = 9465, requires = "nodes")]
    port: u16,
}

pub struct Node {
    pub name: String,
    address: Address,
}

impl NodeArgs {
    /// `None` if just one daemon is meant: the local one, or that of a single `--server`.
    pub fn several(&self, source: &SourceArgs) -> Result<Option<Vec<Node>>, Failure> {
        if self.nodes.is_none() && source.servers.len() < 2 {
            return Ok(None);
        }
        if source.mock.is_some() || source.arch.is_some() {
            return Err(Failure::bad_request("this asks daemons, so it takes neither --mock nor --arch"));
        }
        let mut nodes = Vec::new();
        for address in &source.servers {
            nodes.push(Node { name: address.to_string(), address: address.clone() });
        }
        if let Some(list) = &self.nodes {
            for host in host_list::expand(list).map_err(|error| Failure::BadRequest(format!("--nodes: {error}")))? {
                nodes.push(Node { address: Address::Tls(format!("{host}:{}", self.port)), name: host });
            }
        }
        Ok(Some(nodes))
    }
}

/// An answer for each node, in their order. `--timeout` bounds the whole.
pub async fn job_reports(
    nodes: &[Node],
    request: &v1::GetJobReportRequest,
    source: &SourceArgs,
) -> Result<Vec<Result<v1::JobReport, Failure>>, Failure> {
    daemon::allow_many_connections();
    // Nearly all the work is the arithmetic of TLS, so it is spread over the cores.
    let endpoints: Vec<Endpoint> =
        nodes.par_iter().map(|node| source.endpoint(&node.address)).collect::<Result<_, _>>()?;
    let threads = tokio::runtime::Runtime::new().map_err(Failure::environment)?;
    let mut calls = JoinSet::new();
    for (position, endpoint) in endpoints.into_iter().enumerate() {
        let (request, timeout) = (request.clone(), source.timeout);
        let call = async move {
            let answer = tokio::time::timeout(timeout, job_report(endpoint, request)).await;
            (position, answer.unwrap_or_else(|_| Err(silent_for(timeout))))
        };
        calls.spawn_on(call, threads.handle());
    }
    let mut answers = calls.join_all().await;
    threads.shutdown_background();
    answers.sort_by_key(|(position, _)| *position);
    Ok(answers.into_iter().map(|(_, answer)| answer).collect())
}

fn silent_for(time: Duration) -> Failure {
    Failure::Environment(format!("no answer in {}", humantime::format_duration(time)))
}

fn cannot_connect(error: &tonic::transport::Error) -> Failure {
    let cause = root_cause(error);
    // TCP is off by default, so this is what a new cluster answers.
    let is_refused =
        cause.downcast_ref::<io::Error>().is_some_and(|cause| cause.kind() == ErrorKind::ConnectionRefused);
    let advice = if is_refused { "; its daemon must run, with this address in `listen`" } else { "" };
    Failure::Environment(format!("cannot connect: {cause}{advice}"))
}

async fn job_report(endpoint: Endpoint, request: v1::GetJobReportRequest) -> Result<v1::JobReport, Failure> {
    let connected = tokio::time::timeout(CONNECT_TIMEOUT, endpoint.connect()).await;
    let channel = connected.map_err(|_| silent_for(CONNECT_TIMEOUT))?.map_err(|error| cannot_connect(&error))?;
    let mut collector = CollectorClient::new(channel).max_decoding_message_size(MAX_RESPONSE_BYTES);
    let response = collector.get_job_report(request).await?;
    response.into_inner().job.ok_or_else(|| Failure::environment("its answer has no report"))
}
