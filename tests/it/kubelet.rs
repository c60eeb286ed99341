//! `job follow-kubelet`, against a stand-in for the kubelet.
//!
//! Its messages share no code with the follower's. They have the field numbers of Kubernetes 1.34's
//! `podresources/v1/api.proto`, with fields that the follower must pass over.

use std::fs::{self, File};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};

use serde_json::{Value, json};
use tokio::runtime::Runtime;
use tokio_stream::wrappers::UnixListenerStream;
use tonic::server::Grpc;
use tonic::transport::Server;
use tonic_prost::ProstCodec;

use crate::daemon::scrape;
use crate::support::{Running, Sandbox, wait_until};

#[derive(Clone, prost::Message)]
struct ListPodResourcesResponse {
    #[prost(message, repeated, tag = "1")]
    pod_resources: Vec<PodResources>,
}

#[derive(Clone, prost::Message)]
struct PodResources {
    #[prost(string, tag = "1")]
    name: String,
    #[prost(string, tag = "2")]
    namespace: String,
    #[prost(message, repeated, tag = "3")]
    containers: Vec<ContainerResources>,
}

#[derive(Clone, prost::Message)]
struct ContainerResources {
    #[prost(string, tag = "1")]
    name: String,
    #[prost(message, repeated, tag = "2")]
    devices: Vec<ContainerDevices>,
    #[prost(int64, repeated, tag = "3")]
    cpu_ids: Vec<i64>,
    #[prost(message, repeated, tag = "5")]
    dynamic_resources: Vec<DynamicResource>,
}

#[derive(Clone, prost::Message)]
struct ContainerDevices {
    #[prost(string, tag = "1")]
    resource_name: String,
    #[prost(string, repeated, tag = "2")]
    device_ids: Vec<String>,
}

#[derive(Clone, prost::Message)]
struct DynamicResource {
    #[prost(string, tag = "2")]
    claim_name: String,
    #[prost(message, repeated, tag = "4")]
    claim_resources: Vec<ClaimResource>,
}

#[derive(Clone, prost::Message)]
struct ClaimResource {
    #[prost(string, tag = "2")]
    driver_name: String,
    #[prost(string, tag = "3")]
    pool_name: String,
    #[prost(string, tag = "4")]
    device_name: String,
}

/// As the kubelet does, it gives each id an entry of its own.
fn with_devices(name: &str, resource: &str, ids: &[&str]) -> ContainerResources {
    let entry = |id: &&str| ContainerDevices { resource_name: resource.into(), device_ids: vec![id.to_string()] };
    ContainerResources { name: name.into(), devices: ids.iter().map(entry).collect(), ..Default::default() }
}

fn with_claim(name: &str, driver: &str, device: &str) -> ContainerResources {
    let claimed = ClaimResource { driver_name: driver.into(), pool_name: "node1".into(), device_name: device.into() };
    let claim = DynamicResource { claim_name: "gpus".into(), claim_resources: vec![claimed] };
    ContainerResources { name: name.into(), dynamic_resources: vec![claim], ..Default::default() }
}

fn pod(name: &str, containers: &[ContainerResources]) -> PodResources {
    PodResources { name: name.into(), namespace: "ml".into(), containers: containers.into() }
}

/// With one of the first two mock GPUs.
fn pod_on(name: &str, gpu: usize) -> PodResources {
    pod(name, &[with_devices("main", "amd.com/gpu", &[["0000:05:00.0", "0000:25:00.0"][gpu]])])
}

/// It serves until it is dropped.
struct Kubelet {
    pods: Arc<Mutex<Vec<PodResources>>>,
    calls: Arc<AtomicUsize>,
    _runtime: Runtime,
}

impl Kubelet {
    fn start(sandbox: &Sandbox, pods: Vec<PodResources>) -> Self {
        let (pods, calls) = (Arc::new(Mutex::new(pods)), Arc::new(AtomicUsize::new(0)));
        let (served, counted) = (pods.clone(), calls.clone());
        let list = tower::service_fn(move |_: tonic::Request<()>| {
            let pod_resources = served.lock().unwrap().clone();
            counted.fetch_add(1, Ordering::SeqCst);
            async { Ok::<_, tonic::Status>(tonic::Response::new(ListPodResourcesResponse { pod_resources })) }
        });
        let handler = move |request: axum::extract::Request| async move {
            Grpc::new(ProstCodec::<ListPodResourcesResponse, ()>::default()).unary(list, request).await
        };
        let router = axum::Router::new().route("/v1.PodResourcesLister/List", axum::routing::post(handler));
        let runtime = Runtime::new().unwrap();
        fs::remove_file(sandbox.path("kubelet.sock")).ok();
        let socket = runtime.block_on(async { tokio::net::UnixListener::bind(sandbox.path("kubelet.sock")) }).unwrap();
        runtime.spawn(Server::builder().add_routes(router.into()).serve_with_incoming(UnixListenerStream::new(socket)));
        Self { pods, calls, _runtime: runtime }
    }

    /// Returns once the follower has been through a whole round with them.
    fn set(&self, pods: Vec<PodResources>) {
        *self.pods.lock().unwrap() = pods;
        self.await_round();
    }

    fn await_round(&self) {
        let before = self.calls.load(Ordering::SeqCst);
        wait_until("the follower has made a round", || self.calls.load(Ordering::SeqCst) >= before + 3);
    }
}

fn follow(sandbox: &Sandbox) -> Running {
    let log = File::options().create(true).append(true).open(sandbox.path("follower.log")).unwrap();
    Running::start(sandbox.command("job follow-kubelet --kubelet-socket kubelet.sock --interval 20ms").stderr(log))
}

/// The GPUs of each running job.
fn running(sandbox: &Sandbox) -> Value {
    let mut jobs = json!({});
    for job in sandbox.json("job list --running")["jobs"].as_array().unwrap() {
        let gpus = job["gpus"].as_array().unwrap().iter().map(|gpu| gpu["agent"].clone());
        jobs[job["id"].as_str().unwrap()] = gpus.collect();
    }
    jobs
}

#[test]
fn each_pod_gets_the_gpus_that_its_ids_mean() {
    let sandbox = Sandbox::new();
    sandbox.write("rocpmc.toml", "[metrics]\nlisten = '127.0.0.1:0'\nallow_unauthenticated = true");
    sandbox.write("host/sys/devices/platform/amdgpu_xcp_9/drm/card12/dev", "");
    sandbox.write("host/sys/devices/platform/amdgpu_xcp_9/drm/renderD139/dev", "");
    let _daemon = sandbox.serve("--mock mi300x-cpx:2");
    let sidecar = ContainerResources { name: "proxy".into(), ..Default::default() };
    let pods = vec![
        pod("first", &[sidecar, with_devices("main", "amd.com/gpu", &["0000:05:00.0"])]),
        pod("parts", &[with_devices("main", "amd.com/cpx_nps4", &["0000:25:00.0", "amdgpu_xcp_9"])]),
        pod("claims", &[with_claim("b", "gpu.amd.com", "gpu-3-130"), with_claim("a", "gpu.amd.com", "gpu-4-131")]),
        pod("partly", &[with_claim("a", "gpu.amd.com", "gpu-5-132"), with_claim("b", "gpu.amd.com", "gpu-0-cpx-nps4")]),
        pod(
            "others",
            &[with_devices("a", "amd.com/nic", &["0000:05:00.5"]), with_claim("b", "gpu.example", "gpu-7-134")],
        ),
        pod("machine", &[with_claim("a", "gpu.amd.com", "gpu-vfio-135")]),
    ];
    let kubelet = Kubelet::start(&sandbox, pods);
    let _follower = follow(&sandbox);
    kubelet.await_round();
    assert_eq!(running(&sandbox), json!({"ml_first": [0], "ml_parts": [8, 11], "ml_claims": [2, 3], "ml_partly": [4]}));
    let log = sandbox.read("follower.log");
    assert!(log.matches("WARN").count() == 1 && log.contains("`gpu-0-cpx-nps4` matches none"), "{log}");

    let metrics = scrape(&sandbox.logged_address("/metrics address=http://"));
    let series: Vec<&str> = metrics.lines().filter(|line| line.starts_with("rocpmc_job_info")).collect();
    let has = |gpu: u32, labels: &str| {
        series.iter().any(|line| line.contains(&format!("gpu=\"{gpu}\"")) && line.contains(labels))
    };
    assert!(series.len() == 6 && has(0, r#"container="main",namespace="ml",pod="first""#), "{metrics}");
    assert!(has(3, r#"container="a+b""#) && has(3, r#"owner="""#), "{metrics}");
}

#[test]
fn jobs_follow_pods_and_leave_other_jobs_alone() {
    let sandbox = Sandbox::new();
    let _daemon = sandbox.serve("--mock mi300x:3");
    let kubelet = Kubelet::start(&sandbox, vec![pod_on("a", 0)]);
    sandbox.run("job start ml_own --gpu /dev/dri/renderD130 --owner 7 --label namespace=ml --label pod=own").succeeds();
    let _follower = follow(&sandbox);
    kubelet.await_round();
    assert_eq!(running(&sandbox), json!({"ml_own": [2], "ml_a": [0]}));
    kubelet.set(vec![pod_on("a", 1), pod_on("b", 0)]);
    assert_eq!(running(&sandbox), json!({"ml_own": [2], "ml_a": [1], "ml_b": [0]}));

    // A negative number takes ten bytes, so this answer is past gRPC's usual limit.
    let large = pod("large", &[ContainerResources { cpu_ids: vec![-1; 450_000], ..Default::default() }]);
    kubelet.set(vec![large]);
    assert_eq!(running(&sandbox), json!({"ml_own": [2]}));
    assert_eq!(sandbox.json("job report ml_b")["job"]["end_missed"], "");
}

#[test]
fn it_catches_up_after_any_side_restarts() {
    let sandbox = Sandbox::new();
    let follower = follow(&sandbox);
    let kubelet = Kubelet::start(&sandbox, vec![pod_on("a", 0), pod_on("b", 1)]);
    kubelet.await_round();
    let daemon = sandbox.serve("--mock mi300x:2");
    wait_until("the daemon has both", || running(&sandbox) == json!({"ml_a": [0], "ml_b": [1]}));
    let began = || sandbox.json("job report ml_a")["job"]["start_time"].take();
    let first_start = began();

    drop(daemon);
    kubelet.set(vec![pod_on("a", 0), pod_on("c", 1)]);
    let _daemon = sandbox.serve("--mock mi300x:2");
    wait_until("the new daemon knows", || running(&sandbox) == json!({"ml_a": [0], "ml_c": [1]}));

    drop(follower);
    *kubelet.pods.lock().unwrap() = vec![pod_on("a", 0), pod_on("d", 1)];
    let _follower = follow(&sandbox);
    kubelet.await_round();
    assert_eq!(running(&sandbox), json!({"ml_a": [0], "ml_d": [1]}));

    // A new kubelet has not heard of `a` yet. It has given away the GPU of `d`, so that one has surely ended.
    drop(kubelet);
    let kubelet = Kubelet::start(&sandbox, vec![pod_on("e", 1)]);
    kubelet.await_round();
    assert_eq!((running(&sandbox), began()), (json!({"ml_a": [0], "ml_e": [1]}), first_start));
    let an_hour_ago = rustix::fs::Timespec { tv_sec: unix_now() - 3600, tv_nsec: 0 };
    let times = rustix::fs::Timestamps { last_access: an_hour_ago, last_modification: an_hour_ago };
    rustix::fs::utimensat(rustix::fs::CWD, sandbox.path("kubelet.sock"), &times, rustix::fs::AtFlags::empty()).unwrap();
    kubelet.await_round();
    assert_eq!(running(&sandbox), json!({"ml_e": [1]}));
}

#[test]
fn leases_are_renewed_while_the_kubelet_is_down() {
    let sandbox = Sandbox::new();
    let _daemon = sandbox.serve("--mock mi300x");
    let pod = format!("--owner {} --label namespace=ml --label pod=a", u32::MAX);
    sandbox.run(&format!("job start ml_a --gpu 0000:05:00.0 {pod} --time-limit 10h")).succeeds();
    let file = rocpmc_core::files::list(&sandbox.path("state")).unwrap().pop().unwrap();
    let _follower = follow(&sandbox);
    wait_until("the job has a new lease", || {
        let job: Value = serde_json::from_reader(flate2::read::GzDecoder::new(fs::File::open(&file).unwrap())).unwrap();
        job["state"] == "running" && job["time_limit"] != "10h"
    });
    wait_until("the outage is logged", || sandbox.read("follower.log").contains("the jobs stay as they are"));
}

fn unix_now() -> i64 {
    std::time::UNIX_EPOCH.elapsed().unwrap().as_secs() as i64
}
