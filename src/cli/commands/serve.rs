//! `rocpmc serve`

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use crate::cli::failure::{Failure, Outcome};
use crate::cli::output;
use crate::cli::source::SourceArgs;
use crate::daemon::{self, Address, ConfigSource, DEFAULT_CONFIG, Overrides, UnitSandbox};
use crate::device::{profilers, ptrace};

#[derive(clap::Args)]
pub struct Args {
    /// Listen here: unix:PATH, https://HOST:PORT, or http:// on loopback [default: unix:/run/rocpmc/rocpmc.sock]
    #[arg(long, value_name = "ADDR")]
    listen: Vec<Address>,
    /// The configuration file [default: /etc/rocpmc/rocpmc.toml if it exists, unless --mock is given]
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    /// Check the configuration and the files that it names, and exit
    #[arg(long)]
    check_config: bool,
}

pub fn run(args: Args, source: &SourceArgs) -> Outcome {
    if source.server().is_some() || source.arch.is_some() {
        return Err(Failure::bad_request(
            "`serve` takes neither --server nor --arch: see --listen, and it plans for any architecture",
        ));
    }
    source.install()?;
    let rocm_path = source.given_rocm_path().map(Into::into);
    let SourceArgs { config_dir, metric_files, mock, mock_load, sdk_timeout, .. } = source.clone();
    // A mock daemon beside a real one must not take over its state and its listeners.
    let file =
        args.config.or_else(|| (mock.is_none() && Path::new(DEFAULT_CONFIG).exists()).then(|| DEFAULT_CONFIG.into()));
    let config = ConfigSource {
        file,
        overrides: Overrides {
            listen: args.listen,
            rocm_path,
            config_dir,
            metric_files,
            mock,
            mock_load,
            sdk_timeout,
            release: source.rocm_version,
        },
    };
    if args.check_config {
        return check(&config);
    }
    // The unit has the capability for the sake of older kernels. No thread has started yet, so all lose it.
    let may_help = profilers::shows_initial_pid_namespace() && !ptrace::is_needless();
    if !may_help && !rustix::process::geteuid().is_root() {
        ptrace::give_up().map_err(Failure::environment)?;
    }
    let activated = daemon::activated_sockets()
        .map_err(|error| Failure::Environment(format!("systemd passed an unusable socket: {error}")))?;
    daemon::init_logging("info");
    let runtime = tokio::runtime::Runtime::new().map_err(Failure::environment)?;
    let served = runtime.block_on(daemon::serve(config, activated));
    // A call that is stuck in the SDK must not keep the daemon from stopping.
    runtime.shutdown_timeout(std::time::Duration::from_millis(500));
    Ok(served.map(|()| ExitCode::SUCCESS)?)
}

fn check(source: &ConfigSource) -> Outcome {
    output::warn(&daemon::check(source)?);
    // The service gets neither this command's flags nor its environment.
    let of_file =
        ConfigSource { file: source.file.clone(), overrides: Overrides::default() }.load().unwrap_or_default();
    let installed = UnitSandbox::installed();
    let is_the_services = installed.is_some() && source.file.as_deref() == Some(Path::new(DEFAULT_CONFIG));
    let hidden = installed.unwrap_or_else(UnitSandbox::shipped).hidden_paths(&of_file);
    let hidden: Vec<String> = hidden.iter().map(ToString::to_string).collect();
    if is_the_services && !hidden.is_empty() {
        return Err(Failure::BadRequest(hidden.join("\n")));
    }
    // Any other file may be meant for a daemon that systemd does not run.
    output::warn(&hidden);
    output::print("The configuration is good.\n")?;
    Ok(ExitCode::SUCCESS)
}

impl From<daemon::Error> for Failure {
    fn from(error: daemon::Error) -> Self {
        match error {
            daemon::Error::Config(error) => error.into(),
            daemon::Error::Host(error) => error.into(),
            _ => Self::environment(error),
        }
    }
}
