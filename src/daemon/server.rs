//! Serves until a signal ends it, and reloads the configuration at SIGHUP or when a client asks.

use std::io;
use std::os::unix::net::UnixListener;
use std::sync::Arc;
use std::time::Duration;

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use sd_notify::NotifyState;
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::watch;
use tokio::task::block_in_place;
use tonic::service::Routes;
use tonic::transport::Server;
use tonic_health::ServingStatus;

use super::listen::Listener;
use super::reload::{self, Loaded};
use super::servers::{Binding, Servers};
use super::tls::Acceptor;
use super::{Address, ConfigSource, Error, prometheus, systemd};
use crate::api::DESCRIPTORS;
use crate::api::v1::{collector_server, counters_server};
use crate::sampler::LockFiles;
use crate::service::{self, Collecting, Quotas};
use crate::tenancy::Collector;
use crate::tenancy::store::Store;

/// How long calls in progress may take to finish after SIGTERM.
const DRAIN_TIMEOUT: Duration = Duration::from_secs(2);
const CHECK_CERTIFICATE_EVERY: Duration = Duration::from_secs(60);

/// Adds health and reflection.
async fn with_standard_services(routes: Routes) -> io::Result<Routes> {
    let (health, health_service) = tonic_health::server::health_reporter();
    for name in [counters_server::SERVICE_NAME, collector_server::SERVICE_NAME] {
        health.set_service_status(name, ServingStatus::Serving).await;
    }
    let reflection = || {
        let builder = tonic_reflection::server::Builder::configure().register_encoded_file_descriptor_set(DESCRIPTORS);
        let builder = builder.register_encoded_file_descriptor_set(tonic_health::pb::FILE_DESCRIPTOR_SET);
        // So that a client can decode the details of a refusal.
        builder.register_encoded_file_descriptor_set(tonic_types::pb::FILE_DESCRIPTOR_SET)
    };
    let (current, older) =
        (reflection().build_v1().map_err(io::Error::other)?, reflection().build_v1alpha().map_err(io::Error::other)?);
    Ok(routes.add_service(health_service).add_service(current).add_service(older))
}

pub async fn serve(source: ConfigSource, activated: Vec<UnixListener>) -> Result<(), Error> {
    let [mut terminate, mut interrupt, mut hangup] =
        [signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?, signal(SignalKind::hangup())?];
    tokio::spawn(systemd::feed_watchdog());
    allow_many_connections();
    let (Loaded { config, settings, acceptor }, host) = block_in_place(|| reload::load_first(&source))?;
    let (host, certificates) = (Arc::new(host), watch::Sender::new(acceptor));
    let activated: Vec<Listener> = activated.into_iter().map(Listener::activated).collect::<Result<_, _>>()?;
    let addresses = config.addresses(&activated.iter().map(Listener::address).collect::<Result<Vec<_>, _>>()?);
    let bindings = Binding::for_clients(activated, addresses, &certificates.subscribe()).await?;

    let store = config.state_dir().map(|folder| Store::open(&folder)).transpose()?.unwrap_or_default();
    // The lock files are about real GPUs, whose addresses mock ones may happen to have.
    let lock_files = if host.is_mock { LockFiles::default() } else { LockFiles::of_daemon() };
    let collector =
        Collector::start(host.backend.clone().expect("a daemon has live or mock GPUs"), store, lock_files, settings)?;
    let collecting = Arc::new(Collecting::new(host.clone(), collector.clone(), config.group()));
    let mut reload_requests = collecting.reload_requests();
    let routes = with_standard_services(service::routes(host.clone(), Some(collecting.clone()))).await?;
    let mut servers = Servers::new(collector.clone());
    if let Some(metrics) = &config.metrics {
        let scheme = if metrics.allow_unauthenticated { Address::Plain } else { Address::Tls };
        let binding = Binding::attempt(scheme(metrics.listen.to_string()), certificates.subscribe()).await;
        let (server, routes) = (Server::builder().accept_http1(true), prometheus::router(collector.clone()).into());
        servers.spawn("serving /metrics", server, routes, binding, Arc::default());
    }
    let quotas = Arc::new(Quotas::default());
    for binding in bindings {
        servers.spawn("listening", Server::builder(), routes.clone(), binding, quotas.clone());
    }
    systemd::notify(&[NotifyState::Ready]);

    let check_certificate = || {
        let problem = certificates.borrow().as_ref().and_then(Acceptor::problem);
        if collector.note_problem("certificate", problem.clone())
            && let Some(problem) = problem
        {
            tracing::error!("{problem}");
        }
    };
    check_certificate();
    let reload = || {
        let loaded = reload::load_again(&source, &config, &host).map_err(|error| {
            let problem = format!("keeping the old configuration, since the new one is refused: {error}");
            tracing::error!("{problem}");
            // The file no longer says what the daemon does, until a reload succeeds.
            collector.note_problem("reload", Some(problem.clone()));
            problem
        })?;
        host.set_library(loaded.settings.library.clone());
        collecting.set_group(loaded.config.group());
        certificates.send_replace(loaded.acceptor);
        collector.reconfigure(loaded.settings);
        collector.note_problem("reload", None);
        check_certificate();
        tracing::info!("reloaded the configuration");
        Ok(())
    };
    loop {
        tokio::select! {
            _ = terminate.recv() => break,
            _ = interrupt.recv() => break,
            _ = hangup.recv() => {
                block_in_place(reload).ok();
            }
            () = tokio::time::sleep(CHECK_CERTIFICATE_EVERY) => check_certificate(),
            Some(reply) = reload_requests.recv() => {
                reply.send(block_in_place(reload)).ok();
            }
        }
    }
    tracing::info!("stopping");
    systemd::notify(&[NotifyState::Stopping]);
    block_in_place(|| collector.stop());
    tokio::time::timeout(DRAIN_TIMEOUT, servers.drain()).await.ok();
    Ok(())
}

/// The usual soft limit of 1024 descriptors is less than two users' share, or a large job's nodes.
pub fn allow_many_connections() {
    let maximum = getrlimit(Resource::Nofile).maximum;
    if let Err(error) = setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum }) {
        tracing::warn!(%error, "cannot raise the limit on open files");
    }
}
