//! Who is calling.

use std::net::IpAddr;
use std::sync::Arc;

use super::quota::{Quotas, Share};

/// What the connection proves about the other end.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Peer {
    /// The CLI, calling services in its own process.
    Itself,
    /// By the credentials of a Unix socket. `pid` is absent from another PID namespace.
    User { uid: u32, gid: u32, pid: Option<i32> },
    /// It has shown a client certificate that the configured authority signed.
    Certified(IpAddr),
    /// Plain TCP, which any local user can open.
    Loopback,
}

/// One connection.
#[derive(Clone)]
pub struct Caller {
    pub peer: Peer,
    pub(super) share: Arc<Share>,
}

impl Caller {
    pub fn itself() -> Self {
        Quotas::default().admit(Peer::Itself).expect("a first connection is within the limits")
    }
}
