//! Which jobs one report is about, and asking a daemon for them.

use std::collections::HashSet;
use std::fmt;

use regex::Regex;
use tonic::Status;
use tonic::body::Body;
use tonic::client::GrpcService;

use crate::api::v1;
use crate::api::v1::collector_client::CollectorClient;
use crate::tenancy::jobs::ARRAY_ID;

#[derive(Clone)]
pub enum JobChoice {
    /// The run of a job that is so many `earlier` than its latest.
    Id { id: String, earlier: u32 },
    /// The latest run of each job that has all these labels.
    Labels(Vec<LabelPattern>),
}

/// A label whose value may have `*` and `?`.
#[derive(Clone)]
pub struct LabelPattern {
    name: String,
    written: String,
    value: Regex,
}

impl LabelPattern {
    pub fn new(name: String, written: String) -> Result<Self, regex::Error> {
        let expression = regex::escape(&written).replace(r"\*", ".*").replace(r"\?", ".");
        Ok(Self { value: Regex::new(&format!("^{expression}$"))?, name, written })
    }
}

impl fmt::Display for JobChoice {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Id { id, .. } => out.write_str(id),
            Self::Labels(labels) => {
                let each = labels.iter().map(|label| format!("{}={}", label.name, label.written));
                out.write_str(&Vec::from_iter(each).join(" "))
            }
        }
    }
}

impl JobChoice {
    pub fn matches(&self, job: &v1::JobReport) -> bool {
        match self {
            Self::Id { id, .. } => job.id == *id || job.labels.get(ARRAY_ID) == Some(id),
            Self::Labels(labels) => {
                labels.iter().all(|label| job.labels.get(&label.name).is_some_and(|value| label.value.is_match(value)))
            }
        }
    }

    /// An id that the daemon does not know is an error. Labels may match no job there.
    pub async fn ask<T>(&self, mut collector: CollectorClient<T>) -> Result<Vec<v1::JobReport>, Status>
    where
        T: GrpcService<Body, ResponseBody = Body>,
    {
        let wanted = match self {
            Self::Id { id, earlier } => vec![(id.clone(), *earlier)],
            Self::Labels(_) => {
                let mut jobs = collector.list_jobs(v1::ListJobsRequest::default()).await?.into_inner().jobs;
                let mut ids = HashSet::new();
                jobs.retain(|job| ids.insert(job.id.clone()) && self.matches(job));
                jobs.into_iter().rev().map(|job| (job.id, 0)).collect()
            }
        };
        let mut reports = Vec::new();
        for (id, earlier) in wanted {
            let request = v1::GetJobReportRequest { id, earlier, for_owner: false };
            reports.extend(collector.get_job_report(request).await?.into_inner().job);
        }
        Ok(reports)
    }
}
