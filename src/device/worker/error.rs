//! Why the worker cannot answer a question. The error reaches the parent as text.

use std::path::PathBuf;

#[derive(Debug, thiserror::Error)]
pub enum WorkerError {
    #[error("{0}")]
    Sdk(#[from] rocpmc_sys::Error),
    #[error("GPU {0} has gone or has been repartitioned; run the command again")]
    NoSuchGpu(u32),
    #[error("rocprofiler-sdk does not know {0}; restart rocpmc after upgrading ROCm")]
    NoSuchCounter(String),
    #[error("rocprofiler-sdk left out records of {0}, or gave ones that make no sense")]
    BadRecords(String),
    #[error("the HSA runtime (libhsa-runtime64.so.1) is not beside {}; install it", .0.display())]
    NoRuntime(PathBuf),
    #[error("counting has not been opened")]
    NotOpen,
}
