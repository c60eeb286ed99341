//! Load and soak: 256 clients mix calls on a daemon that samples 8 cards of the test double, with the real runtime's
//! queues and spinning thread, while a worker is killed every six seconds. The benchmark fails on a failed call, a wrong
//! value, or a worker that fails without being killed. It takes 3 GB.
//!
//!     cargo bench --bench soak [-- MINUTES]

#[allow(dead_code, reason = "shared with the tests")]
#[path = "../tests/it/sampling_support.rs"]
mod sampling_support;
#[allow(dead_code, reason = "shared with the tests")]
#[path = "../tests/it/support.rs"]
mod support;

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use rocpmc::api::v1::collector_client::CollectorClient;
use rocpmc::api::v1::counters_client::CountersClient;
use rocpmc::api::v1::*;
use rustix::process::{Pid, Signal, kill_process};
use sampling_support::{MI300X_RATES, mi300x};
use support::Sandbox;
use tokio::task::JoinSet;
use tonic::transport::Channel;
use tonic_health::pb::HealthCheckRequest;
use tonic_health::pb::health_client::HealthClient;

const CLIENTS: u64 = 256;
const KILL_EVERY: Duration = Duration::from_secs(6);
/// The mean pause between a client's calls. With none, the clients alone would take a small machine.
const PAUSE_MILLIS: u64 = 200;
/// A count of a full interval may be off by this much, since the double counts in real time and a loaded machine
/// stalls it between a count and its timestamp.
const TOLERANCE: f64 = 0.1;
const TEN_COUNTERS: &str = "SQ_WAVES SQ_INSTS_VALU SQ_INSTS_SALU GRBM_COUNT GRBM_GUI_ACTIVE TCC_HIT_sum TCC_MISS_sum FETCH_SIZE WRITE_SIZE VALUBusy";

#[derive(Default)]
struct Outcomes {
    calls: AtomicU64,
    failed_calls: AtomicU64,
    values: AtomicU64,
    wrong_values: AtomicU64,
    withheld_values: AtomicU64,
    worst_error_ppm: AtomicU64,
}

fn ten_counters() -> PlanRequest {
    PlanRequest { counters: TEN_COUNTERS.split(' ').map(Into::into).collect(), ..Default::default() }
}

/// Whether a call of this kind gave the right answer.
async fn call(
    kind: u64,
    channel: Channel,
    expected: &PlanResponse,
    outcomes: &Outcomes,
) -> Result<bool, tonic::Status> {
    let (mut counters, mut collector) = (CountersClient::new(channel.clone()), CollectorClient::new(channel.clone()));
    Ok(match kind {
        0..30 => counters.plan(ten_counters()).await?.get_ref() == expected,
        30..40 => {
            counters.plan(PlanRequest { sets: vec!["roofline".into()], ..Default::default() }).await?.get_ref().optimal
        }
        40..50 => {
            !counters.check(CheckRequest { request: Some(ten_counters()), ..Default::default() }).await?.get_ref().ok
        }
        50..60 => counters.list_agents(ListAgentsRequest::default()).await?.get_ref().agents.len() == 8,
        60..70 => {
            counters
                .list_counters(ListCountersRequest {
                    device: Some(3),
                    pattern: "TCC_HIT*".into(),
                    ..Default::default()
                })
                .await?
                .get_ref()
                .agents[0]
                .counters
                .len()
                == 2
        }
        70..80 => !counters.list_metrics(ListMetricsRequest::default()).await?.get_ref().metrics.is_empty(),
        80..90 => collector.get_status(GetStatusRequest {}).await?.get_ref().problems.is_empty(),
        90..98 => HealthClient::new(channel).check(HealthCheckRequest::default()).await.map(|_| true)?,
        _ => watch(collector, outcomes).await.map(|()| true)?,
    })
}

async fn watch(mut collector: CollectorClient<Channel>, outcomes: &Outcomes) -> Result<(), tonic::Status> {
    let request = WatchRequest {
        counters: MI300X_RATES.map(|(name, _)| name.into()).into(),
        interval_seconds: 0.5,
        ..Default::default()
    };
    let mut samples = collector.watch(request).await?.into_inner();
    for _ in 0..24 {
        let sample = samples.message().await?.ok_or(tonic::Status::aborted("the stream ended"))?;
        for (value, (_, rate)) in sample.values.iter().zip(MI300X_RATES) {
            let Some(count) = value.value else {
                outcomes.withheld_values.fetch_add(1, Relaxed);
                continue;
            };
            // As a share of a full interval, so that the short samples beside a gap are judged alike.
            let error = (count / rate - sample.seconds).abs() / sample.seconds.max(0.5);
            outcomes.values.fetch_add(1, Relaxed);
            outcomes.wrong_values.fetch_add((error > TOLERANCE || count == 0.0).into(), Relaxed);
            outcomes.worst_error_ppm.fetch_max((error * 1e6) as u64, Relaxed);
        }
    }
    Ok(())
}

async fn soak(sandbox: &Sandbox, channels: &[Channel], minutes: u32) -> bool {
    let outcomes = Arc::new(Outcomes::default());
    let expected = CountersClient::new(channels[0].clone()).plan(ten_counters()).await.expect("a plan").into_inner();
    let mut clients = JoinSet::new();
    for (seed, channel) in (0..).zip(channels) {
        let (channel, expected, outcomes, mut random) =
            (channel.clone(), expected.clone(), outcomes.clone(), fastrand::Rng::with_seed(seed));
        clients.spawn(async move {
            loop {
                tokio::time::sleep(Duration::from_millis(random.u64(..2 * PAUSE_MILLIS))).await;
                let outcome = call(random.u64(..100), channel.clone(), &expected, &outcomes).await;
                outcomes.calls.fetch_add(1, Relaxed);
                if !matches!(outcome, Ok(true)) && outcomes.failed_calls.fetch_add(1, Relaxed) < 10 {
                    eprintln!("{outcome:?}");
                }
            }
        });
    }
    println!(
        "{:>6} {:>10} {:>7} {:>6} {:>10} {:>12} {:>11} {:>15}",
        "Minute", "Calls", "Failed", "Kills", "Daemon MB", "Descriptors", "Workers MB", "Workers' cores"
    );
    let (mut status, mut kills, mut ticks) =
        (CollectorClient::new(sandbox.channel().await), 0, tokio::time::interval(KILL_EVERY));
    let mut last = GetStatusResponse::default();
    ticks.tick().await;
    for minute in 1..=minutes {
        for _ in 0..60 / KILL_EVERY.as_secs() {
            ticks.tick().await;
            last = status.get_status(GetStatusRequest {}).await.expect("the status").into_inner();
            let victim = fastrand::choice(&last.workers).and_then(|worker| Pid::from_raw(worker.pid as i32));
            kills += u32::from(victim.is_some_and(|victim| kill_process(victim, Signal::KILL).is_ok()));
        }
        let [daemon, workers] = [last.daemon, last.worker].map(Option::unwrap_or_default);
        let descriptors = std::fs::read_dir(format!("/proc/{}/fd", daemon.pid)).map_or(0, Iterator::count);
        let [calls, failed] = [&outcomes.calls, &outcomes.failed_calls].map(|count| count.load(Relaxed));
        println!(
            "{minute:>6} {calls:>10} {failed:>7} {kills:>6} {:>10.1} {descriptors:>12} {:>11.0} {:>15.2}",
            daemon.resident_bytes / 1e6,
            workers.resident_bytes / 1e6,
            workers.cpu_seconds / f64::from(60 * minute),
        );
    }
    clients.shutdown().await;
    let [values, wrong, withheld, worst] =
        [&outcomes.values, &outcomes.wrong_values, &outcomes.withheld_values, &outcomes.worst_error_ppm]
            .map(|count| count.load(Relaxed));
    println!(
        "{values} values, {wrong} wrong (the worst is off by {:.2}%), and {withheld} withheld in gaps",
        worst as f64 / 1e4
    );
    println!("{} failures of workers, after {kills} kills", last.worker_failures);
    outcomes.failed_calls.load(Relaxed) == 0 && wrong == 0 && values > 0 && last.worker_failures <= kills
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> std::process::ExitCode {
    let minutes = std::env::args().find_map(|argument| argument.parse().ok()).unwrap_or(10);
    let sandbox = Sandbox::sampling(&mi300x(8).reported_delays().real_runtime());
    sandbox.write("rocpmc.toml", "[monitor]");
    let _daemon = sandbox.serve("");
    let mut channels = Vec::new();
    for _ in 0..CLIENTS {
        channels.push(sandbox.channel().await);
    }
    let is_clean = soak(&sandbox, &channels, minutes).await;
    u8::from(!is_clean).into()
}
