//! The daemon's life, its configuration, and how it shares itself between clients.

use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};
use std::os::unix::net::{UnixDatagram, UnixListener, UnixStream};
use std::time::Duration;

use rocpmc::api::v1::collector_client::CollectorClient;
use rocpmc::api::v1::counters_client::CountersClient;
use rocpmc::api::v1::{GetCounterRequest, PlanRequest, Row, WatchRequest};
use rocpmc_double::{Fault, Release};
use rustix::process::Signal;
use serde_json::json;
use tonic::Code;
use tonic_health::pb::HealthCheckRequest;
use tonic_health::pb::health_check_response::ServingStatus;
use tonic_health::pb::health_client::HealthClient;
use tonic_types::StatusExt;

use crate::support::{Running, Sandbox, wait_until};

const MOCK: &str = "--mock mi300x";

/// Rows so tangled that the search would run to its limit of many seconds.
fn heavy_plan() -> PlanRequest {
    let catalog = rocpmc_core::catalog::Catalogs::builtin().typical("gfx942").unwrap();
    let names: Vec<&str> =
        catalog.counters.iter().map(|counter| counter.name()).filter(|name| name.starts_with("SQ_INSTS")).collect();
    let mut random = fastrand::Rng::with_seed(1);
    let row = |_| Row { counters: random.choose_multiple(names.iter().map(ToString::to_string), 3), ..Row::default() };
    PlanRequest { rows: (0..300).map(row).collect(), effort: 2000, ..PlanRequest::default() }
}

fn small_plan() -> PlanRequest {
    PlanRequest {
        arch: "gfx1100".into(),
        counters: vec!["FETCH_SIZE".into(), "WRITE_SIZE".into()],
        ..PlanRequest::default()
    }
}

#[test]
fn systemd_hears_of_readiness_life_and_a_clean_stop() {
    let sandbox = Sandbox::new();
    let systemd = UnixDatagram::bind(sandbox.path("notify")).unwrap();
    systemd.set_read_timeout(Some(Duration::from_secs(60))).unwrap();
    let hears = |message: &str| {
        let mut buffer = [0; 256];
        while !systemd.recv(&mut buffer).map(|length| buffer[..length].starts_with(message.as_bytes())).unwrap() {}
    };
    let mut command = sandbox.command("serve --mock mi300x --listen unix:rocpmc.sock");
    let mut daemon = Running::start(
        command.env("NOTIFY_SOCKET", sandbox.path("notify")).env("WATCHDOG_USEC", "100000").env("ROCPMC_LOG", "off"),
    );
    hears("READY=1");
    sandbox.run("plan SQ_WAVES").succeeds().prints("(mock)");
    (0..3).for_each(|_| hears("WATCHDOG=1"));
    daemon.signal(Signal::TERM);
    hears("STOPPING=1");
    assert!(daemon.wait().success() && !sandbox.path("rocpmc.sock").exists());
}

#[test]
fn a_stale_socket_is_replaced_but_a_live_one_or_another_file_is_not() {
    let sandbox = Sandbox::new();
    drop(UnixListener::bind(sandbox.path("rocpmc.sock")).unwrap());
    let _daemon = sandbox.serve(MOCK);
    sandbox.run("serve --mock mi210 --listen unix:rocpmc.sock").exits(3).tells("another daemon is listening there");
    sandbox.write("second.toml", format!("state_dir = {:?}", sandbox.path("state")));
    sandbox
        .run("serve --mock mi210 --config second.toml --listen unix:second.sock")
        .exits(3)
        .tells("another rocpmc daemon uses the state directory");
    sandbox.run("serve --mock mi210 --listen unix:second.toml").exits(3).tells("not a socket");
    assert!(sandbox.read("second.toml").starts_with("state_dir") && !sandbox.path("second.sock").exists());
    assert_eq!(sandbox.json("agents")["agents"][0]["arch"], "gfx942");
}

#[test]
fn a_bad_configuration_is_refused_with_its_cause() {
    let sandbox = Sandbox::new();
    let ids = Vec::from_iter((0..300).map(|number| format!("waves{number}")));
    let metrics = String::from_iter(ids.iter().map(|id| format!("[metric.{id}]\nformula = 'SQ_WAVES'\n")));
    sandbox.write("many.toml", format!("version = 1\n{metrics}"));
    let too_many = format!("mock = 'mi300x-cpx:8'\nmetric_files = ['many.toml']\n[jobs]\nmetrics = {ids:?}");
    for (config, cause) in [
        ("\n[jobs]\nsampel = true", "rocpmc.toml:3: unknown field `sampel`"),
        ("version = 2", "version 1"),
        ("listen = ['http://0.0.0.0:9465']", "for loopback alone"),
        ("listen = ['https://127.0.0.1:9465']", "needs a [tls] section"),
        ("[metrics]\nlisten = '127.0.0.1:9464'", "allow_unauthenticated"),
        ("[monitor]\ninterval = '0s'", "above zero"),
        ("[holds]\nmax_age = '0s'", "above zero"),
        ("[monitor]\nperiod = '1m'", "go together"),
        ("[monitor]\ncount_for = '2m'\nperiod = '1m'", "count_for < period"),
        ("[monitor]\nsets = ['overveiw']", "[monitor]: there is no set overveiw"),
        ("[jobs]\ncounters = ['SQ_WAVSE']", "did you mean SQ_WAVES"),
        ("mock = 'mi300x'\n[monitor]\ndevices = [1]", "there is no GPU 1"),
        (&too_many, "[jobs]: a job's report may have 16384 values, and these are 19200 on 64 GPUs"),
        ("metric_files = ['gone.toml']", "cannot read gone.toml"),
        ("[tls]\ncertificate = 'rocpmc.toml'\nkey = 'rocpmc.toml'\nclient_ca = 'rocpmc.toml'", "PEM"),
    ] {
        sandbox.write("rocpmc.toml", config);
        sandbox.run("serve --check-config --config rocpmc.toml").exits(2).tells(cause);
    }
}

#[test]
fn the_shipped_configuration_is_good_and_so_is_each_line_that_it_shows() {
    let (sandbox, shipped) = (Sandbox::new(), include_str!("../../systemd/rocpmc.toml"));
    sandbox.write("rocpmc.toml", shipped);
    sandbox.run("serve --check-config --config rocpmc.toml").succeeds();
    let switched_on: Vec<&str> = shipped.lines().map(|line| line.strip_prefix('#').unwrap_or(line)).collect();
    let source = rocpmc::daemon::ConfigSource {
        file: Some(sandbox.write("all.toml", switched_on.join("\n"))),
        ..Default::default()
    };
    assert!(source.load().unwrap().tls.is_some());
}

pub fn scrape(address: &str) -> String {
    let (mut stream, mut response) = (TcpStream::connect(address).unwrap(), String::new());
    stream.write_all(b"GET /metrics HTTP/1.0\r\n\r\n").unwrap();
    stream.read_to_string(&mut response).unwrap();
    response
}

#[test]
fn the_status_and_the_metrics_name_the_sdk_and_come_even_if_it_hangs() {
    let install = crate::sampling_support::mi300x(1).release(Release::Rocm714);
    for (install, version) in [(install.clone(), "1.3.2"), (install.fault("dlopen", Fault::Hang), "")] {
        let sandbox = Sandbox::sampling(&install);
        sandbox.write("rocpmc.toml", "[metrics]\nlisten = '127.0.0.1:0'\nallow_unauthenticated = true");
        let _daemon = sandbox.serve("--sdk-timeout 10m");
        let metrics = scrape(&sandbox.logged_address("address=http://"));
        assert!(metrics.contains(&format!("sdk_version=\"{version}\"")), "{metrics}");
        assert_eq!(sandbox.json("status")["sdk_version"], version);
        sandbox.run("status").prints(if version.is_empty() { "none could be loaded" } else { "rocprofiler-sdk 1.3.2" });
    }
}

#[test]
fn a_reload_applies_a_good_configuration_and_keeps_the_old_one_otherwise() {
    let sandbox = Sandbox::new();
    let configure = |rest: &str| {
        sandbox.write("rocpmc.toml", format!("[metrics]\nlisten = '127.0.0.1:0'\nallow_unauthenticated = true\n{rest}"))
    };
    configure("");
    let daemon = sandbox.serve(MOCK);
    let address = sandbox.logged_address("address=http://");
    let exports = |name: &str| scrape(&address).contains(&format!("name=\"{name}\""));
    assert!(scrape(&address).contains("rocpmc_worker_starts_total") && sandbox.json("status")["gpus"] == json!([]));

    configure("[monitor]\ncounters = ['SQ_WAVES']\ninterval = '50ms'");
    daemon.signal(Signal::HUP);
    wait_until("the monitor starts", || exports("SQ_WAVES"));
    for (number, bad) in
        (1..).zip(["[monitor]\ncounters = ['NOPE']", "[monitor", "[monitor]\ncounters = ['GRBM_COUNT']\n[tls]"])
    {
        configure(bad);
        daemon.signal(Signal::HUP);
        wait_until("it is refused", || {
            sandbox.read("daemon.log").matches("keeping the old configuration").count() == number
        });
        wait_until("the old monitor still runs", || exports("SQ_WAVES"));
    }
    sandbox.write("rocpmc.toml", "");
    daemon.signal(Signal::HUP);
    wait_until("a restart is asked for", || {
        sandbox.read("daemon.log").contains("[metrics] has changed, which takes a restart")
    });
    configure("");
    daemon.signal(Signal::HUP);
    wait_until("the monitor stops", || !exports("SQ_WAVES") && sandbox.json("status")["gpus"] == json!([]));
}

#[tokio::test(flavor = "multi_thread")]
async fn statuses_have_the_right_code_and_name_the_field() {
    let sandbox = Sandbox::new();
    let _daemon = sandbox.serve("");
    let health = HealthClient::new(sandbox.channel().await)
        .check(HealthCheckRequest { service: "rocpmc.v1.Counters".into() })
        .await;
    assert_eq!(health.unwrap().get_ref().status(), ServingStatus::Serving);

    let mut client = CountersClient::new(sandbox.channel().await);
    assert_eq!(client.plan(small_plan()).await.unwrap().get_ref().passes.len(), 2);
    let rows = vec![Row::default(), Row { counters: vec!["SQ_WAVES".into(), "NOPE".into()], ..Row::default() }];
    let refusals = [
        (
            client.plan(PlanRequest { rows, ..small_plan() }).await.unwrap_err(),
            Code::InvalidArgument,
            "rows[1].counters[1]",
        ),
        (
            client.plan(PlanRequest { arch: "gfx1".into(), ..small_plan() }).await.unwrap_err(),
            Code::InvalidArgument,
            "arch",
        ),
        (
            client
                .get_counter(GetCounterRequest {
                    arch: "gfx942".into(),
                    device: None,
                    names: vec!["NOPE".into()],
                    ..Default::default()
                })
                .await
                .unwrap_err(),
            Code::NotFound,
            "names[0]",
        ),
    ];
    for (status, code, field) in refusals {
        assert_eq!(
            (status.code(), status.get_details_bad_request().unwrap().field_violations[0].field.as_str()),
            (code, field)
        );
    }
    assert_eq!(
        client.plan(PlanRequest { arch: String::new(), ..small_plan() }).await.unwrap_err().code(),
        Code::FailedPrecondition
    );
    assert_eq!(
        client.plan(PlanRequest { counters: vec!["A".repeat(5 << 20)], ..small_plan() }).await.unwrap_err().code(),
        Code::OutOfRange
    );
    // Ordinary clients take no more than 8 kB of trailers.
    let many = client
        .plan(PlanRequest { counters: (0..90).map(|n| format!("SQ_WAVES_{n}")).collect(), ..small_plan() })
        .await
        .unwrap_err();
    assert!(many.message().ends_with(" more") && many.message().len() + many.details().len() * 4 / 3 < 7000, "{many}");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_plan_past_its_deadline_gives_up_its_turn() {
    let sandbox = Sandbox::new();
    let _daemon = sandbox.serve(MOCK);
    let mut client = CountersClient::new(sandbox.channel().await);
    // A connection has two turns, so the last call is answered only if these searches really stop.
    for _ in 0..4 {
        let mut request = tonic::Request::new(heavy_plan());
        request.set_timeout(Duration::from_millis(300));
        assert!(matches!(client.plan(request).await.unwrap_err().code(), Code::Cancelled | Code::DeadlineExceeded));
    }
    let answer = tokio::time::timeout(Duration::from_secs(30), client.plan(small_plan())).await;
    assert!(answer.unwrap().unwrap().get_ref().optimal);
}

#[tokio::test(flavor = "multi_thread")]
async fn heavy_plans_and_idle_connections_hold_up_neither_calls_nor_samples() {
    let sandbox = Sandbox::new();
    let _daemon = sandbox.serve(MOCK);
    let greedy = CountersClient::new(sandbox.channel().await);
    let plan = |_| {
        let mut greedy = greedy.clone();
        tokio::spawn(async move { greedy.plan(heavy_plan()).await })
    };
    let heavy: Vec<_> = (0..20).map(plan).collect();
    let _idle: Vec<_> = (0..200).map(|_| UnixStream::connect(sandbox.path("rocpmc.sock")).unwrap()).collect();
    sandbox.run("plan SQ_WAVES").succeeds();
    sandbox.run("watch -n 3 --interval 50ms").succeeds();
    assert!(heavy.iter().all(|call| !call.is_finished()));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_user_has_only_so_many_streams_and_connections() {
    let sandbox = Sandbox::new();
    let _daemon = sandbox.serve(MOCK);
    let (mut streams, request) = (
        Vec::new(),
        WatchRequest { counters: vec!["GRBM_COUNT".into()], interval_seconds: 0.01, ..Default::default() },
    );
    let refusal = 'opening: loop {
        // HTTP/2 has a limit of its own for each connection.
        let mut client = CollectorClient::new(sandbox.channel().await);
        for _ in 0..100 {
            let interval_seconds = if streams.is_empty() { request.interval_seconds } else { 3600.0 };
            match client.watch(WatchRequest { interval_seconds, ..request.clone() }).await {
                Ok(stream) if streams.len() < 300 => streams.push(stream),
                outcome => break 'opening outcome.unwrap_err(),
            }
        }
    };
    assert_eq!((streams.len(), refusal.code()), (256, Code::ResourceExhausted));
    drop(streams);
    let idle: Vec<_> = (0..512).map(|_| UnixStream::connect(sandbox.path("rocpmc.sock")).unwrap()).collect();
    sandbox.run("status").exits(3);
    drop(idle);
    wait_until("there is room again", || sandbox.run("watch -n 1 --interval 20ms").code == Some(0));
}

#[test]
fn a_refused_reload_fails_and_is_a_problem_until_one_succeeds() {
    let sandbox = Sandbox::new();
    let good = "[metrics]\nlisten = '127.0.0.1:0'\nallow_unauthenticated = true";
    sandbox.write("rocpmc.toml", good);
    let _daemon = sandbox.serve("--mock mi300x");
    let address = sandbox.logged_address("/metrics address=http://");
    sandbox.write("rocpmc.toml", format!("sdk_timeout = '1s'\n{good}"));
    sandbox.run("reload").exits(3).tells("sdk_timeout has changed, which takes a restart");
    sandbox.run("status").succeeds().prints("Problem: keeping the old configuration");
    assert!(scrape(&address).contains("\nrocpmc_problems 1"));
    sandbox.write("rocpmc.toml", good);
    sandbox.run("reload").succeeds();
    assert!(scrape(&address).contains("\nrocpmc_problems 0"));
}

#[test]
fn a_check_of_the_configuration_names_what_the_unit_would_hide() {
    let sandbox = Sandbox::new();
    sandbox.write("rocpmc.toml", "rocm_path = '/home/someone/rocm'");
    sandbox.run("serve --check-config --config rocpmc.toml").succeeds().tells("cannot see /home/someone/rocm");
}

#[test]
fn a_port_that_is_taken_is_a_problem_until_it_is_free_and_jobs_are_recorded_meanwhile() {
    let sandbox = Sandbox::new();
    let taken = [(); 2].map(|()| TcpListener::bind("127.0.0.1:0").unwrap());
    let [metrics, grpc] = taken.each_ref().map(|port| port.local_addr().unwrap().to_string());
    sandbox.write("rocpmc.toml", format!("[metrics]\nlisten = '{metrics}'\nallow_unauthenticated = true"));
    let _daemon = sandbox.serve(&format!("{MOCK} --listen http://{grpc}"));
    sandbox.run("job start 1 --owner 1 --gpu renderD128").succeeds();
    let cannot_listen = |address| format!("cannot listen on http://{address}");
    sandbox.run("status").prints(&cannot_listen(&metrics)).prints(&cannot_listen(&grpc));
    drop(taken);
    wait_until("both are bound", || sandbox.json("status")["problems"] == json!([]));
    assert!(scrape(&metrics).contains("job_id=\"1\""));
    sandbox.run(&format!("plan SQ_WAVES --server http://{grpc}")).succeeds();
}

#[test]
fn an_expired_certificate_fails_the_check_and_is_a_problem_of_a_daemon_until_it_is_renewed() {
    let sandbox = Sandbox::new();
    crate::access::write_certificates(&sandbox, "server");
    let (mut expired, key) = (rcgen::CertificateParams::default(), rcgen::KeyPair::generate().unwrap());
    expired.not_after = rcgen::date_time_ymd(2020, 1, 2);
    sandbox.write("server.pem", expired.self_signed(&key).unwrap().pem());
    sandbox.write("server.key", key.serialize_pem());
    sandbox.write("rocpmc.toml", "[tls]\ncertificate = 'server.pem'\nkey = 'server.key'\nreader_ca = 'server-ca.pem'");
    let check = || sandbox.run("serve --check-config --config rocpmc.toml");
    check().exits(2).tells("server.pem expired at 2020-01-02");
    let _daemon = sandbox.serve(MOCK);
    wait_until("it is a problem", || sandbox.run("status").stdout.contains("server.pem expired"));
    crate::access::write_certificates(&sandbox, "server");
    check().succeeds();
    sandbox.run("reload").succeeds();
    assert_eq!(sandbox.json("status")["problems"], json!([]));
}

#[test]
fn a_metric_that_only_the_daemon_has_is_planned_and_watched_by_its_id() {
    let sandbox = Sandbox::new();
    sandbox.write("site.toml", "version = 1\n[metric.site_waves]\nformula = '2 * SQ_WAVES'");
    sandbox.write("mine.toml", "version = 1\n[metric.my_cycles]\nformula = '2 * GRBM_COUNT'");
    let _daemon = sandbox.serve(&format!("{MOCK} --metric-file site.toml"));
    sandbox.run("metrics").succeeds().prints("site_waves");
    for names in ["site_waves", "site_waves my_cycles --metric-file mine.toml"] {
        sandbox.run(&format!("plan {names}")).succeeds().prints("SQ_WAVES");
        sandbox.run(&format!("watch -n 1 --interval 100ms {names}")).succeeds().prints("site_waves");
    }
}
