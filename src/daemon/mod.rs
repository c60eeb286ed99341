//! The daemon around the services: its configuration, listeners and signals, and its dealings with systemd.

mod address;
mod config;
mod connection;
mod listen;
mod prometheus;
mod reload;
mod server;
mod servers;
mod systemd;
mod tls;
mod unit_sandbox;

use std::io;

pub use address::{Address, DEFAULT_SOCKET};
pub use config::{Config, ConfigSource, DEFAULT_CONFIG, Overrides};
pub use reload::check;
pub use server::{allow_many_connections, serve};
pub use systemd::{activated_sockets, init_logging};
pub use unit_sandbox::UnitSandbox;

use crate::service::HostError;
use crate::tenancy::store::InUse;
use rocpmc_core::files;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{0}")]
    Config(#[from] files::Error),
    #[error("{0}")]
    Host(#[from] HostError),
    #[error("{0}")]
    State(#[from] InUse),
    #[error("cannot listen on {address}: {cause}")]
    Listen { address: Address, cause: io::Error },
    #[error("cannot serve: {0}")]
    Io(#[from] io::Error),
}
