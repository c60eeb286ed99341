//! What a caller should know about a hold or a job that was granted.

/// A variant's name is its stable code.
#[derive(Debug, thiserror::Error, strum::IntoStaticStr, strum::VariantNames)]
#[strum(serialize_all = "SCREAMING_SNAKE_CASE")]
pub enum Warning {
    #[error("this hold would not outlast a restart of the daemon: {0}")]
    HoldUnsaved(String),
    #[error("the report is kept in memory until it can be saved: {0}")]
    ReportUnsaved(String),
    #[error("job {0} was running with other options; that run is closed, and its report is kept as an earlier run")]
    JobRestarted(String),
    #[error("job {job} does not hold GPU {gpus}, since {why}")]
    HoldNotApplied { job: String, gpus: String, why: &'static str },
    #[error("GPU {gpu} is noted as the job's, and not sampled: {why}")]
    GpuNotSampled { gpu: u32, why: String },
}
