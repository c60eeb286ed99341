//! What sampling costs the daemon and its workers, through the test double with and without the SDK's
//! reported delays. The double sleeps through those, which costs processor time that is not rocpmc's.
//!
//!     cargo bench --bench sampling
//!
//! `RIVAL` may name another build of rocpmc, such as the last release, which is then measured in turn with this one.

#[allow(dead_code, reason = "shared with the tests")]
#[path = "../tests/it/sampling_support.rs"]
mod sampling_support;
#[allow(dead_code, reason = "shared with the tests")]
#[path = "../tests/it/support.rs"]
mod support;

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

use rocpmc::api::v1::collector_client::CollectorClient;
use rocpmc::api::v1::{GetStatusRequest, WatchRequest};
use rocpmc_double::{Gpu, Install};
use sampling_support::mi300x;
use support::{ROCPMC, Running, Sandbox, wait_until};

const WARM_UP: Duration = Duration::from_secs(3);
const MEASURED: Duration = Duration::from_secs(10);

struct Cost {
    /// Complete ones, for each subscriber and GPU.
    samples_per_second: f64,
    cores: f64,
    bytes: f64,
}

fn serve(sandbox: &Sandbox, program: &Path) -> Running {
    sandbox.write("rocpmc.toml", "state_dir = 'state'");
    let own = sandbox.command("serve --config rocpmc.toml --listen unix:rocpmc.sock");
    let mut command = Command::new(program);
    command.args(own.get_args()).current_dir(sandbox.root()).stderr(Stdio::null());
    command.envs(own.get_envs().filter_map(|(name, value)| Some((name, value?))));
    let daemon = Running::start(&mut command);
    wait_until("the daemon listens", || std::os::unix::net::UnixStream::connect(sandbox.path("rocpmc.sock")).is_ok());
    daemon
}

async fn measure(program: &Path, install: Install, gpus: usize, subscribers: usize) -> Cost {
    let sandbox = Sandbox::sampling(&install);
    let _daemon = serve(&sandbox, program);
    let complete = Arc::new(AtomicU64::new(0));
    let mut streams = tokio::task::JoinSet::new();
    for _ in 0..subscribers {
        let (mut client, complete) = (CollectorClient::new(sandbox.channel().await), complete.clone());
        let mut samples = client
            .watch(WatchRequest { interval_seconds: 0.1, ..Default::default() })
            .await
            .expect("Watch starts")
            .into_inner();
        streams.spawn(async move {
            while let Ok(Some(sample)) = samples.message().await {
                complete.fetch_add(sample.values.iter().all(|value| value.value.is_some()).into(), Ordering::Relaxed);
            }
        });
    }
    let mut client = CollectorClient::new(sandbox.channel().await);
    let mut reading_after = async |time| {
        tokio::time::sleep(time).await;
        let status = client.get_status(GetStatusRequest {}).await.expect("the status comes").into_inner();
        let both = [status.daemon, status.worker].map(|usage| usage.expect("both are running"));
        (
            Instant::now(),
            complete.load(Ordering::Relaxed),
            both[0].cpu_seconds + both[1].cpu_seconds,
            both[0].resident_bytes + both[1].resident_bytes,
        )
    };
    let (before, after) = (reading_after(WARM_UP).await, reading_after(MEASURED).await);
    let seconds = (after.0 - before.0).as_secs_f64();
    Cost {
        samples_per_second: (after.1 - before.1) as f64 / seconds / (gpus * subscribers) as f64,
        cores: (after.2 - before.2) / seconds,
        bytes: after.3,
    }
}

#[tokio::main(flavor = "current_thread")]
async fn main() {
    println!(
        "The overview set, ten times a second. Costs are the daemon's and the workers' together, the double's included."
    );
    println!(" GPUs  Subscribers Delays  Build  Samples/s  Of a core       MB");
    let mut builds = vec![("this", PathBuf::from(ROCPMC))];
    if let Some(rival) = std::env::var_os("RIVAL") {
        builds.push(("rival", std::path::absolute(rival).expect("RIVAL is a path")));
    }
    for (gpus, subscribers, delays) in [(8, 1, false), (64, 100, false), (8, 1, true), (64, 100, true)] {
        for (build, program) in &builds {
            let install = if gpus == 8 { mi300x(8) } else { mi300x(0).partitioned_gpus(Gpu::mi300x(), 8) };
            let install = if delays { install.reported_delays() } else { install };
            let Cost { samples_per_second, cores, bytes } = measure(program, install, gpus, subscribers).await;
            let (percent, megabytes) = (100.0 * cores, bytes / 1e6);
            println!(
                "{gpus:>5} {subscribers:>12} {delays:>6} {build:>6} {samples_per_second:>10.2} {percent:>9.2}% {megabytes:>8.1}"
            );
        }
    }
}
