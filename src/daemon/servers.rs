//! A server for each listener. An address that cannot be bound is a problem, and is tried again.

use std::io::{self, ErrorKind};
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::watch;
use tokio::task::JoinSet;
use tonic::service::Routes;
use tonic::transport::Server;

use super::listen::{Certificates, Listener};
use super::{Address, Error};
use crate::service::{Caller, Quotas};
use crate::tenancy::Collector;

/// A peer that has vanished is found out after this, and its streams are closed.
const KEEPALIVE: Duration = Duration::from_secs(60);
const BIND_AGAIN_AFTER: Duration = Duration::from_secs(2);

/// An address, with its listener if it could be bound.
pub struct Binding {
    address: Address,
    outcome: Result<Listener, Error>,
    certificates: Certificates,
}

impl Binding {
    pub async fn attempt(address: Address, certificates: Certificates) -> Self {
        Self { outcome: Listener::bind(&address, &certificates).await, address, certificates }
    }

    /// The bindings for gRPC. A daemon does not start if nobody could reach it, or if another has its socket.
    pub async fn for_clients(
        activated: Vec<Listener>,
        addresses: Vec<Address>,
        certificates: &Certificates,
    ) -> Result<Vec<Self>, Error> {
        let mut bindings = Vec::new();
        for listener in activated {
            bindings.push(Self {
                address: listener.address()?,
                outcome: Ok(listener),
                certificates: certificates.clone(),
            });
        }
        for address in addresses {
            bindings.push(Self::attempt(address, certificates.clone()).await);
        }
        let is_any_bound = bindings.iter().any(|binding| binding.outcome.is_ok());
        match bindings.iter().position(|binding| !is_any_bound || binding.is_another_daemons()) {
            Some(fatal) => bindings.swap_remove(fatal).outcome.map(|_| bindings),
            None => Ok(bindings),
        }
    }

    fn is_another_daemons(&self) -> bool {
        matches!(&self.outcome, Err(Error::Listen { address: Address::Unix(_), cause }) if cause.kind() == ErrorKind::AddrInUse)
    }

    fn note_outcome(&self, collector: &Collector) {
        let problem = self.outcome.as_ref().err().map(|error| format!("{error}; the daemon keeps trying"));
        if collector.note_problem(&self.address.to_string(), problem.clone())
            && let Some(problem) = problem
        {
            tracing::error!("{problem}");
        }
    }

    async fn once_bound(mut self, collector: &Collector) -> Listener {
        loop {
            if let Ok(listener) = self.outcome {
                return listener;
            }
            tokio::time::sleep(BIND_AGAIN_AFTER).await;
            self.outcome = Listener::bind(&self.address, &self.certificates).await;
            self.note_outcome(collector);
        }
    }
}

pub struct Servers {
    collector: Arc<Collector>,
    tasks: JoinSet<io::Result<()>>,
    /// The servers stop accepting when this is dropped.
    stop: watch::Sender<()>,
}

impl Servers {
    pub fn new(collector: Arc<Collector>) -> Self {
        Self { collector, tasks: JoinSet::new(), stop: watch::Sender::new(()) }
    }

    /// The log says `activity` once the address is bound.
    pub fn spawn(
        &mut self,
        activity: &'static str,
        server: Server,
        routes: Routes,
        binding: Binding,
        quotas: Arc<Quotas>,
    ) {
        let mut server = server.http2_keepalive_interval(Some(KEEPALIVE)).trace_fn(|request| {
            let peer = request.extensions().get::<Caller>().map(|caller| caller.peer);
            tracing::info_span!("call", method = request.uri().path(), ?peer)
        });
        binding.note_outcome(&self.collector);
        let (collector, mut stopped) = (self.collector.clone(), self.stop.subscribe());
        self.tasks.spawn(async move {
            let listener = tokio::select! {
                listener = binding.once_bound(&collector) => listener,
                _ = stopped.changed() => return Ok(()),
            };
            tracing::info!(address = %listener.address()?, "{activity}");
            let signal = async move { drop(stopped.changed().await) };
            let connections = listener.into_connections(quotas);
            server.add_routes(routes).serve_with_incoming_shutdown(connections, signal).await.map_err(io::Error::other)
        });
    }

    /// Stops accepting, and waits for the calls in progress.
    pub async fn drain(self) {
        drop(self.stop);
        self.tasks.join_all().await;
    }
}
