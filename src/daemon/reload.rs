//! Reads a configuration with all the files that it names, so that it can be applied whole or not at all.

use std::sync::Arc;

use rocpmc_core::catalog::{Agent, builtin};
use rocpmc_core::metrics::Library;

use super::tls::{Acceptor, Tls};
use super::{Config, ConfigSource, Error};
use crate::service::Host;
use crate::tenancy::{self, Settings, jobs};

pub struct Loaded {
    pub config: Config,
    pub settings: Settings,
    pub acceptor: Option<Acceptor>,
}

/// With the host that it describes.
pub fn load_first(source: &ConfigSource) -> Result<(Loaded, Host), Error> {
    let config = source.load()?;
    let host = Host::new(&config.sources())?;
    Ok((complete(source, config, &host)?, host))
}

pub fn load_again(source: &ConfigSource, running: &Config, host: &Host) -> Result<Loaded, Error> {
    let config = source.load()?;
    match config.needs_restart(running) {
        Some(key) => Err(source.fault(format!("{key} has changed, which takes a restart")).into()),
        None => complete(source, config, host),
    }
}

/// Starts nothing, and returns any warnings. An expired certificate is refused here, while a daemon runs on with it for its local clients.
pub fn check(source: &ConfigSource) -> Result<Vec<String>, Error> {
    let (loaded, host) = load_first(source)?;
    match loaded.acceptor.as_ref().and_then(Acceptor::problem) {
        Some(problem) => Err(source.fault(problem).into()),
        None => Ok(duty_cycle_warning(&loaded.settings, &host).into_iter().collect()),
    }
}

/// The driver makes the older queues of only one partition count, and each stretch of a duty cycle begins afresh.
fn duty_cycle_warning(settings: &Settings, host: &Host) -> Option<String> {
    let monitor = settings.monitor.iter().filter(|monitor| monitor.duty.is_some());
    let jobs = settings.duty_of_jobs.map(|_| ("[jobs]", &[][..]));
    monitor.map(|monitor| ("[monitor]", &monitor.devices[..])).chain(jobs).find_map(|(section, devices)| {
        let mut agents = host.agents().ok()?.to_vec();
        agents.retain(|agent| devices.is_empty() || devices.contains(&agent.index));
        let pair = agents.windows(2).find(|pair| pair[0].card() == pair[1].card())?;
        Some(format!(
            "{section}: GPUs {} and {} are partitions of one card, where count_for loses the shader values of the \
             programs that are running on all partitions but one; leave count_for out",
            pair[0].index, pair[1].index
        ))
    })
}

fn complete(source: &ConfigSource, config: Config, host: &Host) -> Result<Loaded, Error> {
    let settings = config.settings(Arc::new(Library::new(config.sources().install, &config.metric_files)?));
    let monitor = settings.monitor.iter().map(|monitor| ("[monitor]", &monitor.wanted, &monitor.devices[..]));
    let for_jobs = config.names_values_for_jobs().then_some(("[jobs]", &settings.for_jobs, &[][..]));
    for (section, wanted, devices) in monitor.chain(for_jobs) {
        let check = |agents: &[Agent]| -> Result<(), tenancy::Error> {
            jobs::check_size(&wanted.compile(agents, &settings.library)?)
        };
        let outcome = match host.agents() {
            Ok(all) => {
                if let Some(missing) = devices.iter().find(|device| all.iter().all(|agent| agent.index != **device)) {
                    return Err(source.fault(format!("{section}: there is no GPU {missing}")).into());
                }
                // GPUs that are unreadable for now are no fault of the configuration.
                if all.iter().any(|agent| agent.catalog.is_ok()) { check(&all) } else { Ok(()) }
            }
            // It may be checked on a host that has no GPU; then it must suit some architecture.
            Err(_) => {
                let catalogs = builtin::architectures().filter_map(|arch| host.catalogs.typical(arch).ok());
                let outcomes = catalogs.map(|catalog| check(&[Agent::typical(catalog, 0)]));
                outcomes.reduce(|first, next| first.or_else(|error| next.map_err(|_| error))).unwrap_or(Ok(()))
            }
        };
        outcome.map_err(|error| source.fault(format!("{section}: {error}")))?;
    }
    if let Some(warning) = duty_cycle_warning(&settings, host) {
        tracing::warn!("{warning}");
    }
    Ok(Loaded { acceptor: config.tls.as_ref().map(Tls::acceptor).transpose()?, settings, config })
}
