//! The server's side of mutual TLS.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use rocpmc_core::files::{Error, Text};
use serde::Deserialize;
use tokio::net::TcpStream;
use tokio_rustls::TlsAcceptor;
use tokio_rustls::rustls::crypto::{CryptoProvider, ring};
use tokio_rustls::rustls::pki_types::pem::PemObject;
use tokio_rustls::rustls::pki_types::{CertificateDer, PrivateKeyDer, UnixTime};
use tokio_rustls::rustls::server::WebPkiClientVerifier;
use tokio_rustls::rustls::server::danger::ClientCertVerifier;
use tokio_rustls::rustls::{self, CertificateError, RootCertStore, ServerConfig};
use tokio_rustls::server::TlsStream;

/// PEM files.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Tls {
    pub certificate: PathBuf,
    pub key: PathBuf,
    /// A client whose certificate this authority signed is an administrator.
    pub client_ca: Option<PathBuf>,
    /// One whose certificate this authority signed may only read.
    pub reader_ca: Option<PathBuf>,
}

#[derive(Clone)]
pub struct Acceptor {
    tls: TlsAcceptor,
    readers: Option<Arc<dyn ClientCertVerifier>>,
    administrators: Option<Arc<dyn ClientCertVerifier>>,
    clients: Arc<dyn ClientCertVerifier>,
    /// The server's own certificates, and their file.
    chain: Arc<[CertificateDer<'static>]>,
    chain_file: PathBuf,
}

impl Acceptor {
    /// Says so if clients would refuse the server's certificate for its dates.
    pub fn problem(&self) -> Option<String> {
        let date = |time: UnixTime| {
            humantime::format_rfc3339_seconds(SystemTime::UNIX_EPOCH + Duration::from_secs(time.as_secs()))
        };
        // A verifier checks the dates first, whoever signed the certificate and for whatever use.
        let fault =
            self.chain.iter().find_map(|own| match self.clients.verify_client_cert(own, &[], UnixTime::now()) {
                Err(rustls::Error::InvalidCertificate(CertificateError::ExpiredContext { not_after, .. })) => {
                    Some(format!("expired at {}; renew it, and reload", date(not_after)))
                }
                Err(rustls::Error::InvalidCertificate(CertificateError::NotValidYetContext { not_before, .. })) => {
                    Some(format!("is not valid before {}; check this host's clock", date(not_before)))
                }
                _ => None,
            })?;
        Some(format!("a certificate in {} {fault}", self.chain_file.display()))
    }

    pub async fn accept(&self, stream: TcpStream) -> io::Result<TlsStream<TcpStream>> {
        self.tls.accept(stream).await
    }

    /// A certificate that both authorities vouch for, as when one has signed the other, only reads.
    pub fn is_administrator(&self, stream: &TlsStream<TcpStream>) -> bool {
        let Some([own, chain @ ..]) = stream.get_ref().1.peer_certificates() else { return false };
        let vouches =
            |verifier: &Arc<dyn ClientCertVerifier>| verifier.verify_client_cert(own, chain, UnixTime::now()).is_ok();
        match &self.readers {
            Some(readers) if vouches(readers) => false,
            Some(_) => self.administrators.as_ref().is_some_and(vouches),
            // The handshake has checked it against the only authority.
            None => true,
        }
    }
}

fn certificates(path: &Path) -> Result<Vec<CertificateDer<'static>>, Error> {
    let found = CertificateDer::pem_slice_iter(Text::read(path)?.content.as_bytes()).collect::<Result<Vec<_>, _>>();
    found
        .ok()
        .filter(|found| !found.is_empty())
        .ok_or_else(|| Error::content(path, "expected certificates in PEM form"))
}

/// The verifier admits what any of the authorities in `files` signed. `None` if there is no file.
fn verifier(
    files: &[&Option<PathBuf>],
    provider: &Arc<CryptoProvider>,
) -> Result<Option<Arc<dyn ClientCertVerifier>>, Error> {
    let files: Vec<&PathBuf> = files.iter().copied().flatten().collect();
    let Some(first) = files.first() else { return Ok(None) };
    let mut authorities = RootCertStore::empty();
    for file in &files {
        authorities.add_parsable_certificates(certificates(file)?);
    }
    let built = WebPkiClientVerifier::builder_with_provider(Arc::new(authorities), provider.clone()).build();
    built.map(Some).map_err(|error| Error::content(first, error))
}

impl Tls {
    pub fn acceptor(&self) -> Result<Acceptor, Error> {
        #[allow(deprecated, reason = "ring lacks post-quantum key exchange, but builds with a C compiler alone")]
        let provider = Arc::new(ring::default_provider());
        let administrators = verifier(&[&self.client_ca], &provider)?;
        let readers = verifier(&[&self.reader_ca], &provider)?;
        let clients = verifier(&[&self.client_ca, &self.reader_ca], &provider)?;
        let clients = clients.expect("a configuration with no authority is refused");
        let key = PrivateKeyDer::from_pem_slice(Text::read(&self.key)?.content.as_bytes());
        let key =
            key.map_err(|_| Error::content(&self.key, "expected a private key in PEM form, with no passphrase"))?;
        let chain = certificates(&self.certificate)?;
        let versions = ServerConfig::builder_with_provider(provider).with_safe_default_protocol_versions();
        let config = versions
            .expect("ring has the default versions")
            .with_client_cert_verifier(clients.clone())
            .with_single_cert(chain.clone(), key);
        let mut config = config
            .map_err(|error| Error::content(&self.key, format!("it does not go with the certificate: {error}")))?;
        config.alpn_protocols = vec![b"h2".into(), b"http/1.1".into()];
        Ok(Acceptor {
            tls: Arc::new(config).into(),
            readers,
            administrators,
            clients,
            chain: chain.into(),
            chain_file: self.certificate.clone(),
        })
    }
}
