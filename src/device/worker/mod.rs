//! The child process that loads rocprofiler-sdk, which may abort or hang at any call.
//!
//! The worker is this same binary. Its standard input is a socket, on which each question and answer is a
//! frame: a length, and a postcard message. Standard output cannot serve, since the SDK may print.

mod call_times;
mod child;
mod counting;
mod error;
mod failure;
mod idle_worker;
mod layout;
mod log;
mod messages;
mod parent;
mod survey;

pub use child::serve;
pub use failure::Failure;
pub use idle_worker::IdleWorker;
pub use messages::*;
pub use parent::{DEATH_TIMEOUT, Worker};
