//! The options that name many daemons.

use rayon::prelude::*;
use tonic::transport::Endpoint;

use super::failure::Failure;
use super::source::SourceArgs;
use crate::api::v1;
use crate::cluster::host_list;
use crate::cluster::job_choice::JobChoice;
use crate::cluster::nodes::{self, NodeError};
use crate::daemon::{self, Address};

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
    choice: &JobChoice,
    source: &SourceArgs,
) -> Result<Vec<Result<Vec<v1::JobReport>, Failure>>, Failure> {
    daemon::allow_many_connections();
    let endpoints: Vec<Endpoint> =
        nodes.par_iter().map(|node| source.endpoint(&node.address)).collect::<Result<_, _>>()?;
    let answers = nodes::job_reports(endpoints, choice, source.timeout).await.map_err(Failure::environment)?;
    Ok(answers.into_iter().map(|answer| Ok(answer?)).collect())
}

impl From<NodeError> for Failure {
    fn from(error: NodeError) -> Self {
        match error {
            NodeError::Refused(status) => status.into(),
            _ => Self::environment(error),
        }
    }
}
