//! Who has a GPU: the holds of profilers, batch jobs, and the monitor.

mod collector;
mod duty_cycle;
mod error;
pub mod holds;
pub mod jobs;
pub mod monitor;
pub mod process;
mod settings;
mod shared;
pub mod store;
mod warning;

pub use collector::Collector;
pub use duty_cycle::DutyCycle;
pub use error::Error;
pub use settings::{MonitorSettings, Settings};
pub use warning::Warning;
