//! The Collector service: who may make each call, and the calls about jobs and status.

use std::sync::{Arc, Mutex, OnceLock, PoisonError};
use std::time::Duration;

use rocpmc_core::catalog::Agent;
use tokio::sync::{mpsc, oneshot};
use tonic::{Request, Response};

use super::call::{Call, Reply, answer};
use super::confinement::Confinement;
use super::host::inventory;
use super::refusal::Refusal;
use super::{Host, Peer, holding};
use super::{Samples, watch};
use crate::api::v1::collector_server;
use crate::api::{self, Reason, v1};
use crate::device::{Usage, profilers};
use crate::tenancy::Collector;
use crate::tenancy::jobs::{self, Job, JobStart, Mode};
use crate::tenancy::process::Process;

/// A client waits here for the outcome of the reload that it asked for.
pub type ReloadReply = oneshot::Sender<Result<(), String>>;

pub struct Collecting {
    pub host: Arc<Host>,
    pub collector: Arc<Collector>,
    /// The group whose members are administrators.
    group: Mutex<String>,
    /// Only a daemon has a configuration to reload.
    reloads: OnceLock<mpsc::UnboundedSender<ReloadReply>>,
}

pub(super) struct CollectorService(pub Arc<Collecting>);

impl Collecting {
    pub fn new(host: Arc<Host>, collector: Arc<Collector>, group: String) -> Self {
        Self { host, collector, group: Mutex::new(group), reloads: OnceLock::new() }
    }

    /// The reloads that clients ask for from now on.
    pub fn reload_requests(&self) -> mpsc::UnboundedReceiver<ReloadReply> {
        let (sender, requests) = mpsc::unbounded_channel();
        self.reloads.set(sender).ok();
        requests
    }

    pub fn set_group(&self, group: String) {
        *self.group.lock().unwrap_or_else(PoisonError::into_inner) = group;
    }

    fn group(&self) -> String {
        self.group.lock().unwrap_or_else(PoisonError::into_inner).clone()
    }

    pub(super) fn is_administrator(&self, call: &Call) -> bool {
        call.caller.peer.is_administrator(&self.group())
    }

    /// Mock GPUs have nothing to hide.
    pub(super) fn may_see_all(&self, call: &Call) -> bool {
        self.host.is_mock || matches!(call.caller.peer, Peer::Reader(_)) || self.is_administrator(call)
    }

    pub(super) fn denial(&self, call: &Call, action: &str) -> Refusal {
        tracing::info!("refused to {action}: {:?}", call.caller.peer);
        Refusal::Denied(match call.caller.peer {
            Peer::Anonymous(_) => {
                format!("plain TCP may only list and plan; to {action}, use the Unix socket or a client certificate")
            }
            Peer::Reader(_) => format!("this certificate may only read; to {action}, use one that client_ca signed"),
            Peer::User { confinement: Confinement::Container, .. } => format!(
                "only an administrator may {action}, and nobody is one from outside the daemon's PID namespace, as in \
                 a container; run this on the host, or use a client certificate"
            ),
            Peer::User { confinement: Confinement::PowerlessRoot, .. } => format!(
                "to {action}, root needs CAP_SYS_ADMIN in the daemon's user namespace, or `{}` as its primary group",
                self.group()
            ),
            _ => format!(
                "only root and members of the group `{}` may {action}, since counters show what other users run",
                self.group()
            ),
        })
    }

    fn require_administrator(&self, call: &Call, action: &str) -> Result<(), Refusal> {
        if self.is_administrator(call) { Ok(()) } else { Err(self.denial(call, action)) }
    }

    /// The GPUs with these indices, or all if there are none.
    pub(super) fn devices(&self, indices: &[u32]) -> Result<Vec<Agent>, Refusal> {
        let all = self.host.agents()?;
        if let Some(index) = indices.iter().find(|index| all.iter().all(|agent| agent.index != **index)) {
            return Err(Refusal::invalid("devices", format!("there is no GPU {index}; {}", inventory(all.iter()))));
        }
        Ok(all.iter().filter(|agent| indices.is_empty() || indices.contains(&agent.index)).cloned().collect())
    }

    fn start_job(&self, request: v1::StartJobRequest, call: &Call) -> Result<v1::StartJobResponse, Refusal> {
        self.require_administrator(call, "start jobs")?;
        if !jobs::is_valid_id(&request.id) {
            return Err(Refusal::invalid("id", "a job's id is 1 to 64 letters, digits and `._+-`"));
        }
        jobs::check_labels(&request.labels).map_err(|error| Refusal::invalid("labels", error))?;
        let mode = match v1::JobMode::try_from(request.mode).map_err(|error| Refusal::invalid("mode", error))? {
            v1::JobMode::Unspecified => None,
            v1::JobMode::Recorded => Some(Mode::Recorded),
            v1::JobMode::Sampled => Some(Mode::Sampled),
            v1::JobMode::Held => Some(Mode::Held),
        };
        let process = request
            .pid
            .map(|pid| Process::find(pid).ok_or_else(|| Refusal::invalid("pid", format!("there is no process {pid}"))))
            .transpose()?;
        let time_limit = request.time_limit_seconds.map(|seconds| Duration::from_secs(seconds.into()));
        let agents = named_gpus(&self.host.agents()?, &request.gpus)?;
        let (job, warnings) = self.collector.start_job(JobStart {
            id: request.id,
            owner: request.owner,
            labels: request.labels,
            agents,
            mode,
            process,
            time_limit,
        })?;
        let coded_warnings: Vec<_> = warnings.iter().map(api::warning).collect();
        let warnings = api::messages(&coded_warnings);
        Ok(v1::StartJobResponse { job: Some(api::job_report(&job, true)), warnings, coded_warnings })
    }

    fn stop_job(&self, request: v1::StopJobRequest, call: &Call) -> Result<v1::StopJobResponse, Refusal> {
        self.require_administrator(call, "stop jobs")?;
        let (job, warning) = self.collector.jobs.stop(&request.id)?;
        let coded_warnings: Vec<_> = warning.iter().map(api::warning).collect();
        let warnings = api::messages(&coded_warnings);
        Ok(v1::StopJobResponse { job: Some(api::job_report(&job, true)), warnings, coded_warnings })
    }

    fn job_report(&self, request: v1::GetJobReportRequest, call: &Call) -> Result<v1::GetJobReportResponse, Refusal> {
        let (sees_all, job) =
            (self.may_see_all(call), self.collector.jobs.report(&request.id, request.earlier as usize));
        // Whether another user's job exists is hidden too.
        if !sees_all && job.as_ref().ok().is_none_or(|job| Some(job.owner) != call.caller.peer.uid()) {
            return Err(self.denial(call, "read a report unless this host has a job of their own by that id"));
        }
        Ok(v1::GetJobReportResponse { job: Some(api::job_report(&job?, sees_all && !request.for_owner)) })
    }

    fn list_jobs(&self, request: v1::ListJobsRequest, call: &Call) -> Result<v1::ListJobsResponse, Refusal> {
        let sees_all = self.may_see_all(call);
        if !sees_all && matches!(call.caller.peer, Peer::Anonymous(_)) {
            return Err(self.denial(call, "list jobs"));
        }
        let running = self.collector.jobs.running().into_iter().rev();
        let jobs: Box<dyn Iterator<Item = Job>> = if request.only_running {
            Box::new(running)
        } else {
            Box::new(running.chain(self.collector.jobs.closed()))
        };
        let limit = if request.limit == 0 { usize::MAX } else { request.limit as usize };
        let mut listed = Vec::new();
        for job in jobs.filter(|job| sees_all || Some(job.owner) == call.caller.peer.uid()).take(limit) {
            let mut report = api::job_without_values(&job, sees_all);
            report.gpus.iter_mut().for_each(|gpu| gpu.gaps.clear());
            listed.push(report);
        }
        Ok(v1::ListJobsResponse { jobs: listed })
    }

    fn ask_for_reload(&self, call: &Call) -> Result<oneshot::Receiver<Result<(), String>>, Refusal> {
        self.require_administrator(call, "reload the configuration")?;
        let (reply, outcome) = oneshot::channel();
        if let Some(reloads) = self.reloads.get() {
            reloads.send(reply).ok();
        }
        Ok(outcome)
    }

    fn status(&self, call: &Call) -> Result<v1::GetStatusResponse, Refusal> {
        let sees_all = self.may_see_all(call);
        if !sees_all && matches!(call.caller.peer, Peer::Anonymous(_)) {
            return Err(self.denial(call, "see the status"));
        }
        let (health, holds) = (self.collector.health(), self.collector.holds.list());
        let running = self.collector.jobs.running();
        let has_holds = !holds.is_empty() || running.iter().any(|job| job.hold.is_some());
        // With nobody's GPUs to name, they are not listed, so that the status comes even if the SDK hangs.
        let agents = if !has_holds && health.profilers.is_empty() {
            Arc::default()
        } else {
            self.host.agents().unwrap_or_default()
        };
        let mut jobs = Vec::new();
        let mut job_holds = Vec::new();
        for job in &running {
            let may_see = sees_all || Some(job.owner) == call.caller.peer.uid();
            if may_see {
                jobs.push(api::job_without_values(job, sees_all));
            }
            job_holds.extend(api::job_hold(job, may_see, &agents));
        }
        Ok(v1::GetStatusResponse {
            version: env!("CARGO_PKG_VERSION").into(),
            sdk_version: self.collector.sdk_version(),
            rocm_path: self.host.rocm_path.display().to_string(),
            mock: self.host.is_mock,
            daemon: Some(Usage::of_this_process().into()),
            worker: health.worker.map(Into::into),
            workers: health.workers.into_iter().map(Into::into).collect(),
            worker_starts: health.starts as u32,
            worker_failures: health.failures as u32,
            last_failure: health.last_failure.as_deref().unwrap_or_default().into(),
            gpus: health.gpus.into_iter().map(Into::into).collect(),
            holds: holds.iter().map(|hold| api::hold(hold, &agents)).collect(),
            profilers: health.profilers.into_iter().map(|profiler| api::profiler(profiler, &agents)).collect(),
            sees_all_profilers: profilers::can_see_all(),
            jobs,
            job_holds,
            // They name the files of jobs.
            problems: if sees_all { self.collector.problems() } else { Vec::new() },
        })
    }
}

/// A UUID that partitions share names them all. A device file is matched by its name, and never opened.
fn named_gpus(all: &[Agent], names: &[String]) -> Result<Vec<Agent>, Refusal> {
    let is_named = |agent: &Agent, name: &str| {
        let is_file = name.rsplit('/').next().and_then(|file| file.strip_prefix("renderD")?.parse().ok())
            == Some(agent.render_minor);
        !name.is_empty()
            && (is_file || [&agent.uuid, &agent.pci_address].iter().any(|known| known.eq_ignore_ascii_case(name)))
    };
    let how = "name each GPU by its UUID or PCI address, which `rocpmc agents` shows, or by its /dev/dri/renderD file";
    match names.iter().position(|name| !all.iter().any(|agent| is_named(agent, name))) {
        _ if names.is_empty() => Err(Refusal::invalid("gpus", format!("a job needs a GPU; {how}"))),
        Some(position) if names[position].parse::<u32>().is_ok() => {
            Err(Refusal::invalid(&format!("gpus[{position}]"), format!("programs number GPUs differently, so {how}")))
        }
        Some(position) => Err(Refusal::invalid(
            &format!("gpus[{position}]"),
            format!("no GPU is called `{:.80}`; {how}", names[position]),
        )),
        None => Ok(all.iter().filter(|agent| names.iter().any(|name| is_named(agent, name))).cloned().collect()),
    }
}

#[tonic::async_trait]
impl collector_server::Collector for CollectorService {
    type WatchStream = Samples;

    async fn watch(&self, request: Request<v1::WatchRequest>) -> Reply<Samples> {
        let starting = answer(&self.0, request, watch::subscribe).await?.into_inner();
        Ok(Response::new(starting.once_underway().await?))
    }

    async fn hold(&self, request: Request<v1::HoldRequest>) -> Reply<v1::HoldResponse> {
        answer(&self.0, request, holding::hold).await
    }

    async fn release_hold(&self, request: Request<v1::ReleaseHoldRequest>) -> Reply<v1::ReleaseHoldResponse> {
        answer(&self.0, request, holding::release).await
    }

    async fn start_job(&self, request: Request<v1::StartJobRequest>) -> Reply<v1::StartJobResponse> {
        answer(&self.0, request, Collecting::start_job).await
    }

    async fn stop_job(&self, request: Request<v1::StopJobRequest>) -> Reply<v1::StopJobResponse> {
        answer(&self.0, request, Collecting::stop_job).await
    }

    async fn get_job_report(&self, request: Request<v1::GetJobReportRequest>) -> Reply<v1::GetJobReportResponse> {
        answer(&self.0, request, Collecting::job_report).await
    }

    async fn list_jobs(&self, request: Request<v1::ListJobsRequest>) -> Reply<v1::ListJobsResponse> {
        answer(&self.0, request, Collecting::list_jobs).await
    }

    async fn reload(&self, request: Request<v1::ReloadRequest>) -> Reply<v1::ReloadResponse> {
        let outcome = answer(&self.0, request, |collecting, _, call| collecting.ask_for_reload(call)).await?;
        match outcome.into_inner().await {
            Ok(Ok(())) => Ok(Response::new(v1::ReloadResponse {})),
            Ok(Err(why)) => Err(Refusal::Environment(Reason::ReloadFailed, why).into()),
            Err(_) => Err(Refusal::stopping().into()),
        }
    }

    async fn get_status(&self, request: Request<v1::GetStatusRequest>) -> Reply<v1::GetStatusResponse> {
        answer(&self.0, request, |collecting, _, call| collecting.status(call)).await
    }
}
