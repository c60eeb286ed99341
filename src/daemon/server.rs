//! Serves until a signal ends it, and reloads the configuration at SIGHUP.

use std::io;
use std::os::unix::net::UnixListener;
use std::sync::Arc;
use std::time::Duration;

use sd_notify::NotifyState;
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::watch;
use tokio::task::JoinSet;
use tokio_rustls::TlsAcceptor;
use tonic::service::Routes;
use tonic::transport::Server;
use tonic_health::ServingStatus;

use super::listen::Listener;
use super::tls::Tls;
use super::{Config, ConfigSource, Error, systemd};
use crate::api::DESCRIPTORS;
use crate::api::v1::counters_server;
use crate::metrics::Library;
use crate::service::{self, Caller, Host, Quotas};

/// How long calls in progress may take to finish after SIGTERM.
const DRAIN_TIMEOUT: Duration = Duration::from_secs(2);
/// A peer that has vanished is found out after this, and its streams are closed.
const KEEPALIVE: Duration = Duration::from_secs(60);

/// A configuration with the files that it names read.
struct Loaded {
    config: Config,
    library: Arc<Library>,
    acceptor: Option<TlsAcceptor>,
}

fn load(source: &ConfigSource) -> Result<Loaded, Error> {
    let config = source.load()?;
    let library = Arc::new(Library::new(config.sources().install, &config.metric_files)?);
    Ok(Loaded { acceptor: config.tls.as_ref().map(Tls::acceptor).transpose()?, library, config })
}

/// Reads the configuration and every file that it names, and starts nothing.
pub fn check(source: &ConfigSource) -> Result<(), Error> {
    Host::new(&load(source)?.config.sources())?;
    Ok(())
}

/// Adds health and reflection.
async fn with_standard_services(routes: Routes) -> io::Result<Routes> {
    let (health, health_service) = tonic_health::server::health_reporter();
    health.set_service_status(counters_server::SERVICE_NAME, ServingStatus::Serving).await;
    let reflection = || {
        let builder = tonic_reflection::server::Builder::configure().register_encoded_file_descriptor_set(DESCRIPTORS);
        builder.register_encoded_file_descriptor_set(tonic_health::pb::FILE_DESCRIPTOR_SET)
    };
    let (current, older) =
        (reflection().build_v1().map_err(io::Error::other)?, reflection().build_v1alpha().map_err(io::Error::other)?);
    Ok(routes.add_service(health_service).add_service(current).add_service(older))
}

pub async fn serve(source: ConfigSource, activated: Vec<UnixListener>) -> Result<(), Error> {
    let [mut terminate, mut interrupt, mut hangup] =
        [signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?, signal(SignalKind::hangup())?];
    let Loaded { config, acceptor, .. } = load(&source)?;
    let host = Arc::new(Host::new(&config.sources())?);
    let certificates = watch::Sender::new(acceptor);
    let mut listeners: Vec<Listener> = activated.into_iter().map(Listener::activated).collect::<Result<_, _>>()?;
    for address in config.addresses(&listeners.iter().map(Listener::address).collect::<Result<Vec<_>, _>>()?) {
        listeners.push(Listener::bind(&address, &certificates.subscribe()).await?);
    }

    let routes = with_standard_services(service::routes(host.clone())).await?;
    let quotas = Arc::new(Quotas::default());
    let stop = watch::Sender::new(());
    let mut servers = JoinSet::new();
    for listener in listeners {
        tracing::info!(address = %listener.address()?, "listening");
        let mut stopped = stop.subscribe();
        let mut server = Server::builder().http2_keepalive_interval(Some(KEEPALIVE)).trace_fn(|request| {
            tracing::info_span!("call", method = request.uri().path(), peer = ?request.extensions().get::<Caller>().map(|caller| caller.peer))
        });
        let connections = listener.into_connections(quotas.clone());
        servers.spawn(
            server
                .add_routes(routes.clone())
                .serve_with_incoming_shutdown(connections, async move { drop(stopped.changed().await) }),
        );
    }
    tokio::spawn(systemd::feed_watchdog());
    systemd::notify(&[NotifyState::Ready]);

    loop {
        tokio::select! {
            _ = terminate.recv() => break,
            _ = interrupt.recv() => break,
            _ = hangup.recv() => match load(&source) {
                Ok(loaded) => {
                    host.set_library(loaded.library);
                    certificates.send_replace(loaded.acceptor);
                    tracing::info!("reloaded the configuration");
                }
                Err(error) => tracing::error!("keeping the old configuration: {error}"),
            },
        }
    }
    tracing::info!("stopping");
    systemd::notify(&[NotifyState::Stopping]);
    drop(stop);
    tokio::time::timeout(DRAIN_TIMEOUT, servers.join_all()).await.ok();
    Ok(())
}
