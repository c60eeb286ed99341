//! Each card has its own worker, so nothing that happens on one costs another a window.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use rocpmc::api::status_of;
use rocpmc::api::v1::Status;
use rocpmc::device::Workload;
use rocpmc_double::{DEFAULT_RATE, Fault, Gpu, When};

use crate::faulty_mock::{self, Faulty};
use crate::holds::{LASTING, hold, started};
use crate::sampling_support::mi300x;
use crate::simulation::{Simulation, phase, wanted};
use crate::support::{Sandbox, wait_until};

const SECOND: Duration = Duration::from_secs(1);

#[test]
fn a_card_is_measured_all_the_time_while_another_hangs_or_is_held() {
    let hangs = Arc::new(AtomicBool::new(false));
    let mut simulation = Simulation::through("mi300x:2", Workload(vec![phase(1000, 0.8)]), |mock| {
        Arc::new(Faulty { inner: mock, fault: faulty_mock::Fault::Hang, is_on: hangs.clone() })
    });
    let (_, received) = simulation.subscribe(&wanted(&["GRBM_COUNT"], &[]), SECOND).unwrap();
    for (is_hanging, is_held) in [(false, false), (true, false), (true, true), (false, false)] {
        hangs.store(is_hanging, Relaxed);
        simulation.engine.hold(is_held.then(|| "0000:05:00".to_owned()).into_iter().collect());
        simulation.run_for(3 * SECOND);
    }
    let statuses = |gpu: u32| -> Vec<Status> {
        let samples = received.lock().unwrap();
        let of_gpu = samples.iter().filter(|(_, sample)| sample.agent.index == gpu);
        of_gpu.map(|(_, sample)| status_of(&sample.values[0].outcome)).collect()
    };
    assert!(statuses(0).contains(&Status::Held) && statuses(0).ends_with(&[Status::Measured]), "{:?}", statuses(0));
    assert_eq!(statuses(1), [Status::Measured; 11]);
    assert_eq!(simulation.engine.health().starts, 3);
}

#[test]
fn a_crash_a_hang_a_hold_or_a_new_subscriber_on_one_card_leaves_the_others_worker_alone() {
    let sample = "rocprofiler_sample_device_counting_service";
    let install = mi300x(4).fault_when(sample, When::default().gpu(0).nth(5), Fault::Abort);
    let sandbox = Sandbox::sampling(&install.fault_when(sample, When::default().gpu(1).nth(5), Fault::Hang));
    let _daemon = sandbox.serve("");
    let bystander = sandbox.watch("SQ_WAVES --device 3");
    bystander.until_right(3, "SQ_WAVES");

    let watcher = sandbox.watch("SQ_WAVES --device 0,1,2");
    watcher.until_status(0, "SQ_WAVES", "FAILED", "injected abort");
    let _held = hold(&sandbox, "--device 2");
    watcher.until_status(1, "SQ_WAVES", "FAILED", "hung");

    // The hang took five seconds, which is fifty of the bystander's samples.
    for _ in 0..50 {
        let sample = bystander.until("there is a sample", |_| true);
        assert!(sample["gap"] == "" && sample["seconds"].as_f64() < Some(2.5), "{sample}");
    }
    assert_eq!(sandbox.workers().iter().filter(|gpus| gpus.contains(&3)).collect::<Vec<_>>(), [&[3]]);
}

/// Makes the sandbox's one card whole or partitioned, to the SDK and in sysfs.
fn repartition(sandbox: &Sandbox, partitions: u32) {
    sandbox.install(&if partitions == 1 { mi300x(1) } else { mi300x(0).partitioned_gpus(Gpu::mi300x(), 1) });
    sandbox.write("host/sys/class/kfd/kfd/topology/nodes/1/gpu_id", format!("{partitions}000\n"));
}

#[test]
fn after_repartitioning_no_subscriber_gets_the_counts_of_another_gpu() {
    let sandbox = Sandbox::sampling(&mi300x(1));
    repartition(&sandbox, 1);
    let _daemon = sandbox.serve("");
    // This watcher fails on any value that is not the whole GPU's.
    let of_whole = sandbox.watch("SQ_WAVES");
    of_whole.until_right(0, "SQ_WAVES");

    let mut command = sandbox.command(&format!("hold --all -- {LASTING}"));
    command.env("ROCR_VISIBLE_DEVICES", "");
    let held = started(&sandbox, command);
    assert!(sandbox.machine().lock_is_free(0).unwrap());
    repartition(&sandbox, 8);
    drop(held);
    of_whole.until_status(0, "SQ_WAVES", "FAILED", "repartitioned");

    assert_eq!(sandbox.json("agents")["agents"].as_array().unwrap().len(), 8);
    let mut of_partition = sandbox.watch("SQ_WAVES --device 0");
    of_partition.rates = vec![("SQ_WAVES", 4.0 * DEFAULT_RATE)];
    of_partition.until_right(0, "SQ_WAVES");
    for _ in 0..20 {
        of_whole.until_status(0, "SQ_WAVES", "FAILED", "repartitioned");
    }
}

#[test]
fn the_monitor_follows_a_card_that_is_repartitioned() {
    let sandbox = Sandbox::sampling(&mi300x(1));
    repartition(&sandbox, 1);
    sandbox.write("rocpmc.toml", "[monitor]\ncounters = ['SQ_WAVES']");
    let _daemon = sandbox.serve("");
    let has_counting = |count: usize| {
        let status = sandbox.json("status");
        status["gpus"].as_array().unwrap().iter().filter(|gpu| gpu["gap"] == "").count() == count
    };
    wait_until("the whole GPU counts", || has_counting(1));
    let held = started(&sandbox, sandbox.command(&format!("hold --all -- {LASTING}")));
    repartition(&sandbox, 8);
    drop(held);
    wait_until("eight partitions count", || has_counting(8));
}

#[test]
fn a_duty_cycle_on_partitions_draws_a_warning() {
    let sandbox = Sandbox::new();
    sandbox.write("rocpmc.toml", "[monitor]\ncount_for = '5s'\nperiod = '1m'");
    let check =
        |mock: &str| sandbox.run(&format!("serve --check-config --config rocpmc.toml --mock {mock}")).succeeds();
    check("mi300x-cpx").tells("count_for loses the shader values");
    assert_eq!(check("mi300x:2").stderr, "");
    sandbox.write("rocpmc.toml", "[jobs]\ncount_for = '5s'\nperiod = '1m'");
    check("mi300x-cpx").tells("[jobs]: GPUs 0 and 1 are partitions");
}
