//! Where the facts come from: a daemon, or the same services in this process.

use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Once};
use std::time::Duration;

use rocpmc_core::catalog::{Catalogs, Install, Release};
use rocpmc_core::files::Text;
use rocpmc_core::metrics::Library;
use tonic::transport::{Certificate, ClientTlsConfig, Endpoint, Identity};

use super::failure::Failure;
use super::output;
pub use crate::api::Client;
use crate::api::{root_cause, v1};
use crate::daemon::{Address, DEFAULT_SOCKET};
use crate::device::{DEFAULT_SDK_TIMEOUT, Live, THIS_PROGRAM};
use crate::sampler::LockFiles;
use crate::service::{self, Caller, Collecting, Gpus, Host, Sources};
use crate::tenancy::store::Store;
use crate::tenancy::{Collector, Settings};

const MAX_TRAILER_BYTES: u32 = 4 << 20;

#[derive(Clone, clap::Args)]
#[command(next_help_heading = "Where the facts come from")]
pub struct SourceArgs {
    /// Work without a GPU, for an architecture or a product, such as gfx942 or mi355x
    #[arg(long, global = true)]
    pub arch: Option<String>,
    /// Simulate GPUs: MODEL[:COUNT], such as mi300x:8, or a file from `rocpmc snapshot`
    #[arg(long, global = true, value_name = "MODEL")]
    pub mock: Option<String>,
    /// A TOML file that scripts the mock GPUs, such as: version = 1, then phase = [{ length = "20ms", busy = 0.9 }]
    #[arg(long, global = true, value_name = "FILE")]
    pub mock_load: Option<PathBuf>,
    /// The release of ROCm, such as 7.2, to plan for with --arch or --mock [default: the install's, or else all], or that
    /// made a recording
    #[arg(long, global = true, value_name = "X.Y")]
    pub rocm_version: Option<Release>,
    /// Ask this daemon: unix:PATH, https://HOST:PORT, or http:// on loopback
    #[arg(long = "server", global = true, value_name = "ADDR", conflicts_with = "mock")]
    pub servers: Vec<Address>,
    /// The ROCm install, for the SDK and rocprof-compute's files [default: ROCM_PATH, that of the rocprofv3 on PATH, or
    /// /opt/rocm]
    #[arg(long, global = true, value_name = "DIR", value_parser = any_path)]
    pub rocm_path: Option<PathBuf>,
    /// The install that the user's surroundings name. Unlike a typed one it need not exist, and yields to a daemon's.
    #[arg(skip = std::env::var_os("ROCM_PATH").map(PathBuf::from))]
    pub ambient_rocm_path: Option<PathBuf>,
    /// Take rocprof-compute's panels from this folder, which has a folder per architecture
    #[arg(long, global = true, value_name = "DIR")]
    pub config_dir: Option<PathBuf>,
    /// A TOML file of your own metrics, sets and rules
    #[arg(long = "metric-file", global = true, value_name = "FILE")]
    pub metric_files: Vec<PathBuf>,
    /// The local daemon's socket
    #[arg(long, global = true, hide_short_help = true, value_name = "PATH", env = "ROCPMC_SOCKET", default_value = DEFAULT_SOCKET)]
    pub socket: PathBuf,
    /// How long to wait for a daemon's answer
    #[arg(long, global = true, hide_short_help = true, value_name = "TIME", default_value = "60s", value_parser = duration)]
    pub timeout: Duration,
    /// How long a call into rocprofiler-sdk may take [default: 20s]
    #[arg(long, global = true, hide_short_help = true, value_name = "TIME", value_parser = duration)]
    pub sdk_timeout: Option<Duration>,
    /// For https://, the authority that signed the daemon's certificate
    #[arg(long, global = true, hide_short_help = true, value_name = "PEM", env = "ROCPMC_TLS_CA")]
    pub tls_ca: Option<PathBuf>,
    /// For https://, this client's certificate
    #[arg(long, global = true, hide_short_help = true, value_name = "PEM", env = "ROCPMC_TLS_CERT")]
    pub tls_cert: Option<PathBuf>,
    /// For https://, this client's key
    #[arg(long, global = true, hide_short_help = true, value_name = "PEM", env = "ROCPMC_TLS_KEY")]
    pub tls_key: Option<PathBuf>,
}

/// Unlike clap's own parser it takes an empty path, since shells often leave `ROCM_PATH` empty.
fn any_path(text: &str) -> Result<PathBuf, std::convert::Infallible> {
    Ok(text.into())
}

/// Such as `100ms` or `2s`; a bare number is seconds.
pub fn duration(text: &str) -> Result<Duration, &'static str> {
    let seconds = text.parse().ok().and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    let time = seconds.or_else(|| humantime::parse_duration(text).ok());
    time.filter(|time| !time.is_zero() && time.as_secs() <= u32::MAX.into())
        .ok_or("write a time above zero, such as 100ms or 2s")
}

impl Client {
    /// The GPU that a plan would be for.
    pub async fn agent(&self, source: &SourceArgs, device: Option<u32>) -> Result<v1::Agent, Failure> {
        let request = v1::ListAgentsRequest {
            arch: source.arch(),
            rocm_version: source.rocm_version(),
            device,
            ..Default::default()
        };
        let v1::ListAgentsResponse { agents, warnings, .. } = self.counters().list_agents(request).await?.into_inner();
        agents
            .into_iter()
            .find(|agent| agent.unsupported.is_empty())
            .ok_or_else(|| Failure::Environment(warnings.join("\n")))
    }
}

impl SourceArgs {
    /// Only `job report` is given more than one.
    pub fn server(&self) -> Option<&Address> {
        self.servers.first()
    }

    pub fn arch(&self) -> String {
        self.arch.clone().unwrap_or_default()
    }

    pub fn rocm_version(&self) -> String {
        self.rocm_version.map(|release| release.to_string()).unwrap_or_default()
    }

    pub fn typed_rocm_path(&self) -> Option<&Path> {
        self.rocm_path.as_deref().filter(|path| !path.as_os_str().is_empty())
    }

    pub fn given_rocm_path(&self) -> Option<&Path> {
        self.typed_rocm_path().or(self.ambient_rocm_path.as_deref().filter(|path| !path.as_os_str().is_empty()))
    }

    /// A folder that was typed must exist; one from `ROCM_PATH` may be for other nodes.
    pub fn install(&self) -> Result<Install, Failure> {
        let typed = [self.typed_rocm_path(), self.config_dir.as_deref()];
        if let Some(missing) = typed.into_iter().flatten().find(|path| !path.is_dir()) {
            return Err(Failure::BadRequest(format!(
                "{} is not a folder; check --rocm-path and --config-dir",
                missing.display()
            )));
        }
        Ok(Install::find(self.given_rocm_path(), self.config_dir.clone()))
    }

    pub fn library(&self) -> Result<Library, Failure> {
        Ok(Library::new(self.install()?, &self.metric_files)?)
    }

    /// What this process can know by itself.
    pub fn host(&self) -> Result<Host, Failure> {
        let gpus = match (&self.mock, &self.arch) {
            (None, Some(_)) => Gpus::None,
            _ => Gpus::of_this_host(self.mock.clone(), self.sdk_timeout.unwrap_or(DEFAULT_SDK_TIMEOUT)),
        };
        Ok(Host::new(&Sources {
            install: self.install()?,
            metric_files: self.metric_files.clone(),
            gpus,
            mock_load: self.mock_load.clone(),
            release: self.rocm_version,
        })?)
    }

    pub fn live(&self) -> Result<Live, Failure> {
        let (install, timeout) = (self.install()?, self.sdk_timeout.unwrap_or(DEFAULT_SDK_TIMEOUT));
        Ok(Live::new(install.clone(), Arc::new(Catalogs::new(install)), THIS_PROGRAM.into(), timeout))
    }

    pub fn in_process(&self) -> Result<Client, Failure> {
        Ok(Client::in_process(service::routes(Arc::new(self.host()?), None), Caller::itself(), None))
    }

    /// Like [`Self::connect`], for sampling. Where a daemon exists this process never samples, whatever it answers.
    pub async fn connect_to_sample(&self) -> Result<Client, Failure> {
        if self.arch.is_some() {
            return Err(Failure::bad_request("--arch has no GPU to sample; leave it out, or try --mock mi300x"));
        }
        if let Some(daemon) = self.daemon().await? {
            self.warn_of_other_rocm(&daemon).await?;
            return Ok(daemon);
        }
        let host = Arc::new(self.host()?);
        let start = |backend| {
            Collector::start(backend, Store::default(), LockFiles::default(), Settings::new(host.library()))
                .map_err(Failure::environment)
        };
        let collector = host.backend.clone().map(start).transpose()?;
        let collecting =
            collector.clone().map(|collector| Arc::new(Collecting::new(host.clone(), collector, String::new())));
        Ok(Client::in_process(service::routes(host, collecting), Caller::itself(), collector))
    }

    /// The daemon, for what only a daemon can do.
    pub async fn require_daemon(&self) -> Result<Client, Failure> {
        let absent = || {
            Failure::Environment(format!(
                "no daemon listens on {}; start one with `systemctl start rocpmc`, or give --server",
                self.socket.display()
            ))
        };
        if self.server().is_none() && (self.mock.is_some() || self.arch.is_some()) {
            return Err(Failure::bad_request(
                "this needs a daemon, so it takes neither --mock nor --arch; try `rocpmc serve --mock`",
            ));
        }
        let daemon = self.daemon().await?.ok_or_else(absent)?;
        self.warn_of_other_rocm(&daemon).await?;
        Ok(daemon)
    }

    /// For listing and planning. Those take no device lock, so this process does them itself when the user names
    /// another SDK than the local daemon's, or other definitions for it.
    pub async fn connect(&self) -> Result<Client, Failure> {
        let install = self.install()?;
        let Some(daemon) = self.daemon().await? else {
            self.warn_of_empty_install(&install);
            return self.in_process();
        };
        let other_rocm = self.status_if_other_rocm(&daemon).await?;
        let wants_own = other_rocm.is_some() || install.replacement_definitions().is_some();
        if wants_own && self.server().is_none() && install.has_sdk() {
            let is_mock = match &other_rocm {
                Some(status) => status.mock,
                None => daemon.status().await.unwrap_or_default().mock,
            };
            if !is_mock {
                return self.in_process();
            }
        }
        if let Some(status) = &other_rocm {
            tell_of_other_rocm(status);
        }
        Ok(daemon)
    }

    /// With no GPU to ask, nothing else would show that the folder is the wrong one.
    fn warn_of_empty_install(&self, install: &Install) {
        static TOLD: Once = Once::new();
        let needs_definitions = (self.arch.is_some() || self.mock.is_some()) && self.rocm_version.is_none();
        if let Some(path) = self.typed_rocm_path()
            && needs_definitions
            && install.own_definitions().is_none()
        {
            let path = path.display();
            let warning =
                format!("{path} has no counter definitions, so the built-in facts are used; check --rocm-path");
            TOLD.call_once(|| output::warn(&[warning]));
        }
    }

    /// For holding GPUs, which a daemon must hear of whatever its ROCm.
    pub async fn connect_to_hold(&self) -> Result<Client, Failure> {
        self.daemon().await?.map_or_else(|| self.in_process(), Ok)
    }

    /// The daemon's status, if a ROCm install was typed that is not known to be the daemon's.
    async fn status_if_other_rocm(&self, daemon: &Client) -> Result<Option<v1::GetStatusResponse>, Failure> {
        if self.typed_rocm_path().is_none() {
            return Ok(None);
        }
        let ours = self.install()?.root.canonicalize().map_err(Failure::environment)?;
        let status = daemon.status().await.unwrap_or_default();
        let is_same = Path::new(&status.rocm_path).canonicalize().is_ok_and(|theirs| theirs == ours);
        Ok(if is_same { None } else { Some(status) })
    }

    async fn warn_of_other_rocm(&self, daemon: &Client) -> Result<(), Failure> {
        if let Some(status) = self.status_if_other_rocm(daemon).await? {
            tell_of_other_rocm(&status);
        }
        Ok(())
    }

    /// The daemon that the options mean, if there is one. One that exists but does not let us in is an error.
    pub async fn daemon(&self) -> Result<Option<Client>, Failure> {
        let address = match self.server() {
            Some(address) => address.clone(),
            None if self.mock.is_some() || self.arch.is_some() || !is_served(&self.socket).await => return Ok(None),
            None => Address::Unix(self.socket.clone()),
        };
        let channel = self.endpoint(&address)?.connect().await.map_err(|error| unreachable(&address, &error))?;
        Ok(Some(Client::of_daemon(channel)))
    }

    pub fn endpoint(&self, address: &Address) -> Result<Endpoint, Failure> {
        let unreachable = |error| unreachable(address, &error);
        let mut endpoint = Endpoint::from_shared(address.to_string()).map_err(unreachable)?;
        if let Address::Tls(_) = address {
            endpoint = endpoint.tls_config(self.tls()?).map_err(unreachable)?;
        }
        Ok(endpoint.connect_timeout(self.timeout).timeout(self.timeout).http2_max_header_list_size(MAX_TRAILER_BYTES))
    }

    fn tls(&self) -> Result<ClientTlsConfig, Failure> {
        let (Some(authority), Some(certificate), Some(key)) = (&self.tls_ca, &self.tls_cert, &self.tls_key) else {
            return Err(Failure::bad_request(
                "https:// needs --tls-ca, --tls-cert and --tls-key, or ROCPMC_TLS_CA, ROCPMC_TLS_CERT and \
                 ROCPMC_TLS_KEY; the section TLS of the manual's operating.md says how to make those files",
            ));
        };
        let [authority, certificate, key] =
            [authority, certificate, key].map(|path| Text::read(path).map(|text| text.content));
        Ok(ClientTlsConfig::new()
            .ca_certificate(Certificate::from_pem(authority?))
            .identity(Identity::from_pem(certificate?, key?)))
    }
}

fn unreachable(address: &Address, error: &tonic::transport::Error) -> Failure {
    Failure::Environment(format!("cannot reach the daemon at {address}: {}", root_cause(error)))
}

/// Says it once, though a command may connect several times.
fn tell_of_other_rocm(status: &v1::GetStatusResponse) {
    static TOLD: Once = Once::new();
    let place = if status.rocm_path.is_empty() { String::new() } else { format!(" in {}", status.rocm_path) };
    let warning = format!(
        "the daemon answers with its own ROCm{place}, so --rocm-path gives only rocprof-compute's files; to change \
         that, set rocm_path in the daemon's configuration"
    );
    TOLD.call_once(|| output::warn(&[warning]));
}

async fn is_served(socket: &Path) -> bool {
    let error = tokio::net::UnixStream::connect(socket).await.err();
    !error.is_some_and(|error| matches!(error.kind(), ErrorKind::NotFound | ErrorKind::ConnectionRefused))
}
