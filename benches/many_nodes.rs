//! The whole process `rocpmc job report --nodes`, against a mock daemon of eight GPUs for each node, over mutual TLS;
//! and `rocpmc job report --from`, on the exports of as many nodes.
//!
//!     NODES=500 cargo bench --bench many_nodes [-- files]
//!
//! Each daemon has a loopback address of its own. They all share this machine's cores with the client.

use std::net::{TcpListener, TcpStream};
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};
use std::{env, fs, thread};

use prost::Message;
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, IsCa, KeyPair, SignatureAlgorithm};
use rocpmc::api::v1::JobExport;
use rocpmc::cluster::export;

const RUNS: usize = 5;
const NODES_PER_SUBNET: usize = 250;
/// So many nodes sample at a time, which a small machine keeps up with.
const SAMPLING_AT_ONCE: usize = 50;

struct Daemon(Child);

impl Drop for Daemon {
    fn drop(&mut self) {
        self.0.kill().ok();
        self.0.wait().ok();
    }
}

fn rocpmc(folder: &Path, arguments: &str) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_rocpmc"));
    command.args(arguments.split(' ')).current_dir(folder).env("ROCPMC_LOG", "error").stdout(Stdio::null());
    command
}

fn time(folder: &Path, arguments: &str) -> Duration {
    let started = Instant::now();
    assert!(rocpmc(folder, arguments).status().unwrap().success(), "`{arguments:.80}` failed");
    started.elapsed()
}

fn median(folder: &Path, arguments: &str) -> Duration {
    let mut times: Vec<Duration> = (0..RUNS).map(|_| time(folder, arguments)).collect();
    times.sort();
    times[RUNS / 2]
}

/// An authority, a certificate for each host, and one for the client.
fn write_certificates(folder: &Path, hosts: &[String], algorithm: &'static SignatureAlgorithm) {
    let mut authority = CertificateParams::default();
    authority.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    authority.distinguished_name.push(rcgen::DnType::CommonName, "authority");
    let authority = CertifiedIssuer::self_signed(authority, KeyPair::generate_for(algorithm).unwrap()).unwrap();
    fs::write(folder.join("ca.pem"), authority.pem()).unwrap();
    for name in hosts.iter().map(String::as_str).chain(["client"]) {
        let key = KeyPair::generate_for(algorithm).unwrap();
        let certificate = CertificateParams::new([name.to_owned()]).unwrap().signed_by(&key, &authority).unwrap();
        fs::write(folder.join(format!("{name}.pem")), certificate.pem()).unwrap();
        fs::write(folder.join(format!("{name}.key")), key.serialize_pem()).unwrap();
    }
}

fn start_daemon(folder: &Path, host: &str, port: u16) -> Daemon {
    let config = format!("[tls]\ncertificate = '{host}.pem'\nkey = '{host}.key'\nreader_ca = 'ca.pem'");
    fs::write(folder.join(format!("{host}.toml")), config).unwrap();
    let serve =
        format!("serve --mock mi300x:8 --config {host}.toml --listen unix:{host} --listen https://{host}:{port}");
    let mut daemon = Daemon(rocpmc(folder, &serve).spawn().unwrap());
    while TcpStream::connect((host, port)).is_err() {
        assert!(daemon.0.try_wait().unwrap().is_none(), "the daemon of {host} has ended");
        thread::sleep(Duration::from_millis(2));
    }
    daemon
}

/// The nodes take turns to sample. Runs that lie over a minute apart would count as different ones.
fn run_job(folder: &Path, hosts: &[String]) {
    let gpus = Vec::from_iter((128..136).map(|minor| format!("renderD{minor}"))).join(",");
    for batch in hosts.chunks(SAMPLING_AT_ONCE) {
        for host in batch {
            time(folder, &format!("job start 1 --server unix:{host} --owner 1 --sample --gpu {gpus}"));
        }
        thread::sleep(Duration::from_millis(1100));
        for host in batch {
            time(folder, &format!("job stop 1 --server unix:{host}"));
        }
    }
}

fn main() {
    let nodes: usize = env::var("NODES").map_or(500, |count| count.parse().expect("NODES is a number"));
    let host = |node| format!("127.0.{}.{}", 1 + node / NODES_PER_SUBNET, 1 + node % NODES_PER_SUBNET);
    let hosts: Vec<String> = (0..nodes).map(host).collect();
    measure_files(nodes);
    if env::args().any(|argument| argument == "files") {
        return;
    }
    println!("With P-256 keys, as the manual makes them:");
    measure(&hosts, &rcgen::PKCS_ECDSA_P256_SHA256);
    println!("With P-384 keys, whose arithmetic is much slower:");
    measure(&hosts, &rcgen::PKCS_ECDSA_P384_SHA384);
}

/// The nodes have one mock node's values, each off by up to 2%.
fn measure_files(nodes: usize) {
    let folder = tempfile::tempdir().unwrap();
    let (folder, host) = (folder.path(), "127.0.0.1".to_owned());
    let port = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
    write_certificates(folder, std::slice::from_ref(&host), &rcgen::PKCS_ECDSA_P256_SHA256);
    let daemon = start_daemon(folder, &host, port);
    run_job(folder, std::slice::from_ref(&host));
    time(folder, &format!("job export 1 --server unix:{host} -o one"));
    drop(daemon);
    let one = fs::read(folder.join("one")).unwrap();
    let job = JobExport::decode(one.splitn(2, |byte| *byte == b'\n').nth(1).unwrap()).unwrap().job.unwrap();
    let mut random = fastrand::Rng::with_seed(1);
    fs::create_dir(folder.join("all")).unwrap();
    for node in 1..=nodes {
        let mut job = job.clone();
        for gpu in &mut job.gpus {
            gpu.uuid += &format!("-{node}");
            for number in gpu.values.iter_mut().flat_map(|value| value.total.iter_mut().chain(&mut value.mean)) {
                *number *= 1.0 - 0.02 * random.f64();
            }
        }
        let content = export::encode(job, format!("node{node}"), format!("node[1-{nodes}]"));
        fs::write(folder.join(format!("all/node{node}.job")), content).unwrap();
    }
    println!("From files of {} kB, with {} values for each of 8 GPUs:", one.len() / 1000, job.gpus[0].values.len());
    let one = median(folder, "job report --from one");
    println!("1 node: {one:.1?}");
    for format in ["summary", "table", "csv", "json"] {
        let all = median(folder, &format!("job report --from all --format {format}"));
        let gain = nodes as f64 * one.div_duration_f64(all);
        println!("{nodes} nodes as {format}: {all:.1?}, {gain:.1} times faster than a command for each");
    }
}

fn measure(hosts: &[String], algorithm: &'static SignatureAlgorithm) {
    let nodes = hosts.len();
    let folder = tempfile::tempdir().unwrap();
    let folder = folder.path();
    let port = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
    write_certificates(folder, hosts, algorithm);
    let _daemons: Vec<Daemon> = hosts.iter().map(|host| start_daemon(folder, host, port)).collect();
    run_job(folder, hosts);

    let report = format!("job report 1 --tls-ca ca.pem --tls-cert client.pem --tls-key client.key --port {port}");
    let one = median(folder, &format!("{report} --nodes {}", hosts[0]));
    println!("1 node: {one:.1?}");
    for format in ["table", "csv", "json"] {
        let all = median(folder, &format!("{report} --format {format} --nodes {}", hosts.join(",")));
        let gain = nodes as f64 * one.div_duration_f64(all);
        println!("{nodes} nodes as {format}: {all:.1?}, {gain:.1} times faster than a command for each");
    }
}
