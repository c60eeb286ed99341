//! Listening sockets, and the connections that they admit.

use std::fs::{self, Permissions};
use std::io::{self, ErrorKind};
use std::os::unix::fs::{FileTypeExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use rocpmc_core::files;
use tokio::net::{TcpListener, UnixListener};
use tokio::sync::{mpsc, watch};
use tokio_stream::wrappers::ReceiverStream;

use super::connection::Connection;
use super::tls::Acceptor;
use super::{Address, Error};
use crate::service::{Peer, Quotas};

const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(10);
/// The pause after a failed accept, which usually means that descriptors have run out.
const ACCEPT_PAUSE: Duration = Duration::from_millis(100);

/// The certificates in force, which a reload replaces.
pub type Certificates = watch::Receiver<Option<Acceptor>>;

pub enum Listener {
    /// With the socket's file, if that is ours to remove.
    Unix(UnixListener, Option<PathBuf>),
    Plain(TcpListener),
    Tls(TcpListener, Certificates),
}

impl Drop for Listener {
    fn drop(&mut self) {
        if let Self::Unix(_, Some(path)) = self {
            fs::remove_file(path).ok();
        }
    }
}

impl Listener {
    pub async fn bind(address: &Address, certificates: &Certificates) -> Result<Self, Error> {
        let bound = match address {
            Address::Unix(path) => Self::bind_unix(path),
            Address::Plain(authority) => TcpListener::bind(authority).await.map(Self::Plain),
            Address::Tls(authority) => {
                TcpListener::bind(authority).await.map(|socket| Self::Tls(socket, certificates.clone()))
            }
        };
        bound.map_err(|cause| Error::Listen { address: address.clone(), cause })
    }

    fn bind_unix(path: &Path) -> io::Result<Self> {
        fs::create_dir_all(files::folder_of(path))?;
        remove_if_stale(path)?;
        let listener = Self::Unix(UnixListener::bind(path)?, Some(path.into()));
        // Anyone may connect; each call is then judged by the peer's credentials.
        fs::set_permissions(path, Permissions::from_mode(0o666))?;
        Ok(listener)
    }

    pub fn activated(socket: std::os::unix::net::UnixListener) -> io::Result<Self> {
        socket.set_nonblocking(true)?;
        Ok(Self::Unix(UnixListener::from_std(socket)?, None))
    }

    /// With the port that the system chose, if it was asked to.
    pub fn address(&self) -> io::Result<Address> {
        Ok(match self {
            Self::Unix(socket, _) => {
                Address::Unix(socket.local_addr()?.as_pathname().unwrap_or(Path::new("(unnamed)")).into())
            }
            Self::Plain(socket) => Address::Plain(socket.local_addr()?.to_string()),
            Self::Tls(socket, _) => Address::Tls(socket.local_addr()?.to_string()),
        })
    }

    /// Accepts until the stream is dropped.
    pub fn into_connections(self, quotas: Arc<Quotas>) -> ReceiverStream<io::Result<Connection>> {
        let (admitted, connections) = mpsc::channel(64);
        tokio::spawn(async move {
            loop {
                let accepted = tokio::select! {
                    accepted = self.accept(&quotas, &admitted) => accepted,
                    () = admitted.closed() => return,
                };
                if let Err(error) = accepted {
                    tracing::warn!(%error, "cannot accept a connection");
                    tokio::time::sleep(ACCEPT_PAUSE).await;
                }
            }
        });
        ReceiverStream::new(connections)
    }

    async fn accept(&self, quotas: &Quotas, admitted: &mpsc::Sender<io::Result<Connection>>) -> io::Result<()> {
        let admit = |peer| {
            quotas.admit(peer).or_else(|| {
                tracing::debug!(?peer, "refusing a connection: the peer has too many");
                None
            })
        };
        let connection = match self {
            Self::Unix(socket, _) => {
                let (stream, _) = socket.accept().await?;
                let user = stream.peer_cred()?;
                let peer = Peer::on_unix_socket(user.uid(), user.gid(), user.pid().filter(|pid| *pid > 0));
                admit(peer).map(|caller| Connection::new(stream, caller))
            }
            Self::Plain(socket) => {
                let (stream, from) = socket.accept().await?;
                stream.set_nodelay(true)?;
                admit(Peer::Anonymous(from.ip())).map(|caller| Connection::new(stream, caller))
            }
            Self::Tls(socket, certificates) => {
                let (stream, from) = socket.accept().await?;
                stream.set_nodelay(true)?;
                let Some((mut caller, acceptor)) = admit(Peer::Reader(from.ip())).zip(certificates.borrow().clone())
                else {
                    return Ok(());
                };
                let admitted = admitted.clone();
                // A slow handshake must not hold up the next connection.
                tokio::spawn(async move {
                    match tokio::time::timeout(HANDSHAKE_TIMEOUT, acceptor.accept(stream))
                        .await
                        .unwrap_or_else(|late| Err(late.into()))
                    {
                        Ok(stream) => {
                            if acceptor.is_administrator(&stream) {
                                caller.peer = Peer::Certified(from.ip());
                            }
                            admitted.send(Ok(Connection::new(stream, caller))).await.ok();
                        }
                        Err(error) => tracing::debug!(%from, %error, "TLS handshake failed"),
                    }
                });
                None
            }
        };
        if let Some(connection) = connection {
            admitted.send(Ok(connection)).await.ok();
        }
        Ok(())
    }
}

fn remove_if_stale(path: &Path) -> io::Result<()> {
    let Ok(existing) = fs::symlink_metadata(path) else { return Ok(()) };
    if !existing.file_type().is_socket() {
        return Err(io::Error::other("a file that is not a socket is there; move it, or choose another path"));
    }
    match std::os::unix::net::UnixStream::connect(path) {
        Ok(_) => {
            let advice = "another daemon is listening there; stop it, or choose another path";
            Err(io::Error::new(ErrorKind::AddrInUse, advice))
        }
        Err(error) if error.kind() == ErrorKind::ConnectionRefused => {
            tracing::info!(path = %path.display(), "replacing a stale socket");
            fs::remove_file(path)
        }
        Err(error) => Err(error),
    }
}
