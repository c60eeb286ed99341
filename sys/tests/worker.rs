//! What only a sampling process shows: its locks, its environment, its aborts and its growth.

mod support;

use std::io::{self, BufRead, BufReader, Write};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::Duration;
use std::{env, fs, thread};

use rocpmc_double::{Call, Fault, Gpu, Install, Machine, Release, When};
use rocpmc_sys::{SAMPLING_ENVIRONMENT, Sdk, find_hsa_library, is_lock_warning, lock_warning_agent};
use support::{DEFINITIONS, assert_aborts, define, gfx12_with_many_sq_counters, mi300x, write};

const LIBRARY: &str = "ROCPMC_TEST_LIBRARY";
const COUNTERS: &str = "ROCPMC_TEST_COUNTERS";
const START: &str = "rocprofiler_start_context";
const SAMPLE: &str = "rocprofiler_sample_device_counting_service";

/// Also the body of every worker. It samples each visible GPU twice, and between steps says where it is on stderr
/// and waits for a line on stdin, or for its end.
#[test]
fn every_visible_gpu_can_be_sampled() {
    let own = env::var_os(LIBRARY).is_none().then(|| write(&mi300x()));
    let library = own.as_ref().map_or_else(|| PathBuf::from(env::var_os(LIBRARY).unwrap()), |own| own.1.clone());
    let names = env::var(COUNTERS).unwrap_or("WAVES".into());
    let pause = |step| {
        eprintln!("{step}");
        own.is_none().then(|| io::stdin().read_line(&mut String::new()).unwrap())
    };

    let sdk = Sdk::open(&library).unwrap();
    sdk.load_definitions("rocprofiler-sdk: {counters: []}").unwrap();
    let gpus: Vec<_> = sdk.gpus().unwrap().into_iter().filter(|gpu| gpu.visible_to_hsa).collect();
    let agents: Vec<_> = gpus.iter().map(|gpu| gpu.id).collect();
    let mut sampler = sdk.sampler(&find_hsa_library(&library).unwrap(), &agents).unwrap();
    pause("configured");
    for gpu in gpus {
        let mut counters = sdk.counters(gpu.id).unwrap();
        counters.retain(|counter| names.split(' ').any(|name| name == counter.name));
        let config = sdk.create_config(gpu.id, &Vec::from_iter(counters.iter().map(|counter| counter.id))).unwrap();
        for _ in 0..2 {
            sampler.start(gpu.id, &config).unwrap();
            pause("started");
            thread::sleep(Duration::from_micros(10));
            let records = sampler.sample(gpu.id).unwrap();
            assert_eq!(records.iter().map(|record| sdk.position(record, 7)).min(), Some(0));
            let counts = |id| records.iter().any(|record| record.is_of(id) && record.value > 0.0);
            let counting =
                Vec::from_iter(counters.iter().filter(|counter| counts(counter.id)).map(|counter| &counter.name));
            eprintln!("{:?} is GPU {} and counts {counting:?}", gpu.id, gpu.gpu_index);
            sampler.stop(gpu.id).unwrap();
            pause("stopped");
        }
    }
    pause("finished");
}

fn worker(library: &Path, counters: &str) -> Command {
    let mut command = Command::new(env::current_exe().unwrap());
    command.args(["--exact", "every_visible_gpu_can_be_sampled", "--nocapture"]);
    command.env(LIBRARY, library).env(COUNTERS, counters).stdout(Stdio::null());
    command
}

/// The stderr of a worker that succeeds.
fn run(worker: &mut Command) -> String {
    let output = worker.output().unwrap();
    let stderr = String::from_utf8(output.stderr).unwrap();
    assert!(output.status.success(), "{stderr}");
    stderr
}

/// A worker that waits at each step, and is killed on drop.
struct Stepped(Child);

impl Stepped {
    fn spawn(worker: &mut Command) -> Self {
        Self(worker.stdin(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap())
    }

    /// Lets the worker run until it writes a line that ends with `step`.
    fn run_to(&mut self, step: &str) {
        // A byte at a time, so that nothing is read past the line.
        while let Some(Ok(line)) = BufReader::with_capacity(1, self.0.stderr.as_mut().unwrap()).lines().next() {
            if line.ends_with(step) {
                return;
            } else if ["configured", "started", "stopped"].contains(&line.as_str()) {
                self.resume();
            }
        }
        panic!("the worker ended before {step}");
    }

    fn resume(&mut self) {
        writeln!(self.0.stdin.as_ref().unwrap()).unwrap();
    }

    fn resident_mib(&self) -> u64 {
        let status = fs::read_to_string(format!("/proc/{}/status", self.0.id())).unwrap();
        let kib = status.lines().find_map(|line| line.strip_prefix("RssAnon:")?.strip_suffix("kB")).unwrap();
        kib.trim().parse::<u64>().unwrap() / 1024
    }
}

impl Drop for Stepped {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

#[test]
fn the_lock_lasts_until_exit_unless_a_recent_release_is_left_to_its_default() {
    for (release, environment, held) in [
        (Release::Rocm72, &[][..], [true, true, true]),
        (Release::Rocm721, &[], [false, true, false]),
        (Release::Rocm721, SAMPLING_ENVIRONMENT, [true, true, true]),
    ] {
        let (rocm, library) = write(&mi300x().release(release));
        let machine = Machine::at(&rocm);
        let mut worker = Stepped::spawn(worker(&library, "WAVES").envs(environment.iter().copied()));
        for (step, held) in ["configured", "started", "stopped"].into_iter().zip(held) {
            worker.run_to(step);
            assert_eq!(machine.take_lock(0).unwrap().is_none(), held, "{release:?} {environment:?} {step}");
            worker.resume();
        }
        drop(worker);
        assert!(machine.lock_is_free(0).unwrap());
    }
}

#[test]
fn a_rivals_lock_draws_one_warning_and_zeroes_that_gpus_shader_counters() {
    let (rocm, library) = write(&mi300x().gpu(Gpu::mi300x()));
    let _rival = Machine::at(&rocm).take_lock(1).unwrap().unwrap();
    let stderr = run(&mut worker(&library, "CYCLES WAVES HITS"));
    let [agent] = stderr.lines().filter_map(lock_warning_agent).collect::<Vec<_>>()[..] else { panic!("{stderr}") };
    assert!(stderr.contains(r#"is GPU 0 and counts ["CYCLES", "WAVES", "HITS"]"#), "{stderr}");
    assert!(stderr.contains(&format!(r#"{agent:?} is GPU 1 and counts ["CYCLES", "HITS"]"#)), "{stderr}");
}

#[test]
fn without_the_capability_each_attempt_to_lock_draws_a_warning() {
    for (release, attempts) in [(Release::Rocm70, 1), (Release::Rocm721, 2)] {
        let (_rocm, library) = write(&mi300x().release(release).without_capability());
        let stderr = run(&mut worker(&library, "CYCLES WAVES"));
        assert_eq!(stderr.lines().filter(|line| is_lock_warning(line)).count(), attempts, "{stderr}");
        assert!(stderr.contains(r#"counts ["CYCLES"]"#), "{stderr}");
    }
}

#[test]
fn a_worker_sees_only_the_gpus_named_by_index_or_unique_id() {
    let (rocm, library) = write(&Install::new(DEFINITIONS).gpus(Gpu::mi300x(), 3).partitioned_gpus(Gpu::mi300a(), 1));
    let stderr = run(worker(&library, "WAVES").env("ROCR_VISIBLE_DEVICES", "1,GPU-d0b1e00000000003"));
    let calls = Machine::at(&rocm).calls().unwrap();
    assert!(matches!(&calls[1], Call::HsaInit { gpus, .. } if gpus == &[1, 3, 4, 5, 6, 7, 8]), "{calls:?}");
    assert_eq!(stderr.matches(r#"counts ["WAVES"]"#).count(), 2 * 7, "{stderr}");
}

#[test]
fn passes_that_the_sdk_accepts_and_the_hardware_lacks_registers_for_abort_in_start() {
    let (_rocm, library) = write(&Install::new(DEFINITIONS).gpu(Gpu::mi300x().with_registers("SQ", 2)));
    run(&mut worker(&library, "OCCUPANCY"));
    assert_aborts(&mut worker(&library, "OCCUPANCY WAVES"), "needs 3 SQ registers");

    let (install, names) = gfx12_with_many_sq_counters();
    let (_rocm, library) = write(&install);
    run(&mut worker(&library, &names[..8].join(" ")));
    assert_aborts(&mut worker(&library, &names[..9].join(" ")), "needs 9 SQ registers");
}

#[test]
fn gfx12_cannot_accumulate() {
    let counters = [("LEVEL", "block: SQ, event: 5"), ("SUM", "expression: 'accumulate(LEVEL, HIGH_RES)'")];
    let (_rocm, library) = write(&Install::new(define("gfx1201", &counters)).gpu(Gpu::rx9070xt()));
    assert_aborts(&mut worker(&library, "SUM"), "cannot accumulate LEVEL");
}

#[test]
fn two_names_for_one_event_start_and_then_abort() {
    let counters = [("OLD", "block: TCC, event: 7"), ("NEW", "block: TCC, event: 7")];
    let (_rocm, library) = write(&Install::new(define("gfx942", &counters)).gpu(Gpu::mi300x()));
    assert!(assert_aborts(&mut worker(&library, "OLD NEW"), "another name").contains("started"));
}

#[test]
fn every_sampling_call_can_abort_or_hang() {
    for call in [
        "rocprofiler_load_counter_definition",
        "rocprofiler_force_configure",
        "rocprofiler_create_context",
        "rocprofiler_configure_device_counting_service",
        "hsa_init",
        START,
        "first_start_of_config",
        SAMPLE,
        "rocprofiler_query_record_dimension_position",
        "rocprofiler_stop_context",
    ] {
        let (_rocm, library) = write(&mi300x().fault(call, Fault::Abort));
        assert_aborts(&mut worker(&library, "WAVES"), call);

        let (_rocm, library) = write(&mi300x().fault(call, Fault::Hang));
        let mut hung = Stepped::spawn(&mut worker(&library, "WAVES"));
        hung.run_to(&format!("injected hang in {call}"));
        assert!(hung.0.try_wait().unwrap().is_none());
    }
}

#[test]
fn a_fault_in_hsa_init_can_follow_one_gpu() {
    let (_rocm, library) =
        write(&mi300x().gpu(Gpu::mi300x()).fault_when("hsa_init", When::default().gpu(1), Fault::Abort));
    run(worker(&library, "WAVES").env("ROCR_VISIBLE_DEVICES", "0"));
    assert_aborts(&mut worker(&library, "WAVES"), "hsa_init");
}

#[test]
fn a_fault_for_the_first_processes_spares_later_ones_until_the_install_is_written_again() {
    let install = mi300x().fault_when(START, When::default().first_processes(2), Fault::Abort);
    let (rocm, library) = write(&install);
    let succeeds = || worker(&library, "WAVES").output().unwrap().status.success();
    assert_eq!([succeeds(), succeeds(), succeeds()], [false, false, true]);
    install.write_to(&rocm).unwrap();
    assert!(!succeeds());
}

#[test]
fn memory_can_grow_with_each_sample_and_once_for_each_config() {
    const MIB: usize = 1 << 20;
    for (call, leaks) in [(SAMPLE, 2), ("first_start_of_config", 1)] {
        let (_rocm, library) = write(&mi300x().fault(call, Fault::Leak(32 * MIB)));
        let mut worker = Stepped::spawn(&mut worker(&library, "WAVES"));
        worker.run_to("finished");
        assert_eq!(worker.resident_mib() / 32, leaks, "{call}");
    }
}

#[test]
fn one_thread_spins_however_often_the_fault_strikes() {
    let (_rocm, library) = write(&mi300x().fault(START, Fault::SpinningThread));
    let mut worker = Stepped::spawn(&mut worker(&library, "WAVES"));
    worker.run_to("finished");
    let threads = fs::read_dir(format!("/proc/{}/task", worker.0.id())).unwrap();
    let names = threads.map(|thread| fs::read_to_string(thread.unwrap().path().join("comm")).unwrap());
    assert_eq!(names.filter(|name| name == "double-spin\n").count(), 1);
}
