//! `rocpmc doctor`

use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::Duration;

use rocpmc_core::files;
use rocpmc_core::metrics::own::BUILT_IN;

use crate::api::self_test;
use crate::api::v1::{self, Verdict};
use crate::cli::failure::{Failure, NO, Outcome};
use crate::cli::output::{self, FormatArgs};
use crate::cli::render::{Document, joined};
use crate::cli::source::{Client, SourceArgs};
use crate::daemon::{ConfigSource, DEFAULT_CONFIG, UnitSandbox};
use crate::device::checkup::{self, Finding};
use crate::device::{profilers, ptrace};

const VERSION: u32 = 1;
const TRIAL: Duration = Duration::from_millis(100);
const SELF_TEST: Duration = Duration::from_secs(2);

#[derive(clap::Args)]
pub struct Args {
    /// Also sample every pass of the built-in sets for two seconds, and write a report to send to rocpmc's authors
    #[arg(long)]
    self_test: bool,
    /// Where the self-test's report goes
    #[arg(long, short, value_name = "FILE", default_value = "rocpmc-self-test.json", requires = "self_test")]
    output: PathBuf,
    /// The daemon's configuration, for its rocm_path [default: /etc/rocpmc/rocpmc.toml if it exists]
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    #[command(flatten)]
    format: FormatArgs,
}

pub async fn run(args: Args, source: &SourceArgs) -> Outcome {
    if source.arch.is_some() || source.server().is_some() {
        return Err(Failure::bad_request(
            "`doctor` checks the host that it runs on, so it takes neither --arch nor --server",
        ));
    }
    let mut diagnosis = v1::Diagnosis {
        version: VERSION,
        rocpmc_version: env!("CARGO_PKG_VERSION").into(),
        mock: source.mock.is_some(),
        ..Default::default()
    };
    let mut findings = Vec::new();
    let source = &mut source.clone();
    if source.mock.is_some() {
        findings.push(Finding::warning("host", "these GPUs are mock, so the host is not checked", "leave out --mock"));
    } else {
        match rocm_of_the_service(source, args.config.as_deref()).await {
            Ok(rocm_path) => source.ambient_rocm_path = rocm_path,
            Err(error) if args.config.is_some() => return Err(error.into()),
            Err(error) => findings.push(Finding::warning("configuration", error, "fix it, or give --rocm-path")),
        }
        let has_daemon = !matches!(source.daemon().await, Ok(None));
        findings.extend(checkup::run(&source.live()?, has_daemon));
        findings.push(checkup::profilers(sampler_sees_all_profilers(source).await));
        findings.extend(problems_of_the_daemon(source).await);
    }
    if findings.iter().all(|finding| finding.check != "GPUs" || finding.verdict != checkup::Verdict::Failure) {
        // Whether the lock can be had shows only in taking it.
        let trial = v1::WatchRequest { counters: vec!["GRBM_COUNT".into(), "SQ_WAVES".into()], ..Default::default() };
        findings.push(sample(source, "device lock", trial, TRIAL).await.0);
        if args.self_test {
            let all = v1::WatchRequest {
                sets: BUILT_IN.sets.keys().cloned().collect(),
                counters: vec!["GRBM_COUNT".into()],
                ..Default::default()
            };
            let (finding, samples) = sample(source, "self-test", all, SELF_TEST).await;
            findings.push(finding);
            diagnosis.samples = samples;
            diagnosis.agents = match source.connect_to_sample().await {
                Ok(client) => agents(&client).await.unwrap_or_default(),
                Err(_) => Vec::new(),
            };
        }
    }
    diagnosis.ok = findings.iter().all(|finding| finding.verdict != checkup::Verdict::Failure);
    diagnosis.findings = findings.into_iter().map(Into::into).collect();
    diagnosis
        .samples
        .iter_mut()
        .map(|sample| &mut sample.uuid)
        .chain(diagnosis.agents.iter_mut().map(|agent| &mut agent.uuid))
        .for_each(String::clear);
    if args.self_test {
        output::write(Some(&args.output), &output::json(&diagnosis))?;
        output::tell(format_args!(
            "Wrote {}. It has versions, GPU models and counter values, and no host name or UUID.",
            args.output.display()
        ));
    }
    args.format.print(&diagnosis, document)?;
    Ok(if diagnosis.ok { ExitCode::SUCCESS } else { NO.into() })
}

/// The ROCm install that the daemon uses, or would use if it were started. `None` if it would look for one.
async fn rocm_of_the_service(source: &SourceArgs, config: Option<&Path>) -> Result<Option<PathBuf>, files::Error> {
    if config.is_none()
        && let Ok(Some(daemon)) = source.daemon().await
        && let Some(status) = daemon.status().await
        && !status.rocm_path.is_empty()
    {
        return Ok(Some(status.rocm_path.into()));
    }
    let file = config.or(Some(Path::new(DEFAULT_CONFIG)).filter(|path| path.exists()));
    let configured = ConfigSource { file: file.map(Into::into), ..Default::default() }.load()?.rocm_path;
    // systemd does not pass this shell's ROCM_PATH on to the service.
    Ok(configured.or_else(|| source.ambient_rocm_path.clone()))
}

/// The daemon lives in a sandbox, so it may lack what this process has. It tells only administrators.
async fn problems_of_the_daemon(source: &SourceArgs) -> Vec<Finding> {
    let Ok(Some(daemon)) = source.daemon().await else { return Vec::new() };
    let problems = daemon.status().await.unwrap_or_default().problems;
    problems.iter().map(|problem| Finding::warning("daemon", problem, "do as it says")).collect()
}

/// The process that must see the profilers is the daemon, or else the service that is installed, or else this one.
async fn sampler_sees_all_profilers(source: &SourceArgs) -> bool {
    if let Ok(Some(daemon)) = source.daemon().await {
        return daemon.status().await.is_some_and(|status| status.sees_all_profilers);
    }
    match UnitSandbox::installed() {
        Some(unit) if unit.grants("cap_sys_ptrace") => profilers::shows_initial_pid_namespace(),
        Some(_) => ptrace::is_needless(),
        None => profilers::can_see_all(),
    }
}

async fn agents(client: &Client) -> Result<Vec<v1::Agent>, Failure> {
    Ok(client.counters().list_agents(v1::ListAgentsRequest::default()).await?.into_inner().agents)
}

/// Samples each GPU for `length`, and judges the samples.
async fn sample(
    source: &SourceArgs,
    check: &'static str,
    request: v1::WatchRequest,
    length: Duration,
) -> (Finding, Vec<v1::WatchResponse>) {
    let samples =
        async { Ok::<_, Failure>(self_test::sample(&source.connect_to_sample().await?, request, length).await?) };
    match samples.await {
        Ok(samples) => {
            samples.iter().for_each(|sample| output::warn(&sample.warnings));
            (self_test::judge(check, &samples), samples)
        }
        Err(failure) => {
            let fix = "run `sudo rocpmc doctor`, and see `journalctl -u rocpmc`";
            (Finding::failure(check, format!("not tried, since sampling did not start: {failure}"), fix), Vec::new())
        }
    }
}

fn document(diagnosis: &v1::Diagnosis) -> Document {
    let mut document = Document::default();
    let row = |finding: &v1::Finding| {
        let verdict = match finding.verdict() {
            Verdict::Failure => "FAILED",
            Verdict::Warning => "warning",
            _ => "ok",
        };
        let fix = (!finding.fix.is_empty()).then(|| format!("Fix: {}", finding.fix));
        [verdict.into(), finding.check.clone(), joined([finding.detail.clone()].into_iter().chain(fix), ". ")]
    };
    document.table(&["", "Check", ""], diagnosis.findings.iter().map(row));
    document.heading(if diagnosis.ok { "This host can count." } else { "This host cannot count everything yet." });
    document
}
