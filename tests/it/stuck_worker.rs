//! A worker that is stuck in the driver outlives SIGKILL, which no test double in user space can do.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use rocpmc::api::status_of;
use rocpmc::api::v1::Status;
use rocpmc::device::Workload;

use crate::faulty_mock::{Fault, Faulty};
use crate::simulation::{Simulation, phase, wanted};

#[test]
fn its_gpu_is_neither_lent_nor_sampled_until_it_ends() {
    let is_stuck = Arc::new(AtomicBool::new(true));
    let mut simulation = Simulation::through("mi300x", Workload(vec![phase(1000, 0.8)]), |mock| {
        Arc::new(Faulty { inner: mock, fault: Fault::StuckWorker, is_on: is_stuck.clone() })
    });
    let (_, received) = simulation.subscribe(&wanted(&["GRBM_COUNT"], &[]), Duration::from_secs(1)).unwrap();
    let mut after = |is_held: bool| {
        simulation.engine.hold(is_held.then(|| "0000:05:00".to_owned()).into_iter().collect());
        simulation.run_for(Duration::from_secs(7));
        let status = status_of(&received.lock().unwrap().pop().unwrap().1.values[0].outcome);
        (status, !is_held || simulation.has_released_its_card(), simulation.engine.health().starts)
    };
    assert_eq!(after(false), (Status::Measured, true, 1));
    assert_eq!(after(true), (Status::Held, false, 1));
    assert_eq!(after(false), (Status::Failed, true, 1));
    is_stuck.store(false, Relaxed);
    assert_eq!(after(false), (Status::Measured, true, 2));
}
