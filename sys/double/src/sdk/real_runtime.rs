//! What the real HSA runtime costs a process that samples: the memory of its queues, and a handler thread that spins
//! from the first read on.

use std::collections::{HashMap, VecDeque};
use std::sync::mpsc;
use std::sync::{Arc, Condvar, Mutex};
use std::{hint, thread};

use super::agents::PlacedGpu;

/// A queue of an MI300X has 177 MiB in which to save the state of its 304 compute units.
const QUEUE_BYTES_PER_CU: usize = (177 << 20) / 304;

type Task = Box<dyn FnOnce() + Send>;

#[derive(Default)]
pub(super) struct RealRuntime {
    queues_by_gpu: Mutex<HashMap<u32, Vec<Vec<u8>>>>,
    handler: Arc<Handler>,
}

#[derive(Default)]
struct Handler {
    work: Mutex<Work>,
    has_work: Condvar,
}

#[derive(Default)]
struct Work {
    tasks: VecDeque<Task>,
    is_spinning: bool,
}

impl RealRuntime {
    pub fn start() -> Self {
        let runtime = Self::default();
        let handler = runtime.handler.clone();
        thread::spawn(move || handler.run());
        runtime
    }

    /// Gives the GPU so many queues, unless it has them. Their pages are resident, as the driver keeps them.
    pub fn make_queues(&self, gpu: &PlacedGpu, count: usize) {
        let mut queues_by_gpu = self.queues_by_gpu.lock().unwrap();
        let queues = queues_by_gpu.entry(gpu.index).or_default();
        queues.resize_with(count.max(queues.len()), || vec![1; QUEUE_BYTES_PER_CU * gpu.model.cu_count as usize]);
    }

    pub fn run_on_handler_thread(&self, task: impl FnOnce() + Send + 'static) {
        self.handler.work.lock().unwrap().tasks.push_back(Box::new(task));
        self.handler.has_work.notify_one();
    }

    /// The SDK decodes each read on the handler thread, so this hangs while that thread is kept from running.
    pub fn await_read(&self) {
        self.handler.work.lock().unwrap().is_spinning = true;
        let (done, decoded) = mpsc::channel();
        self.run_on_handler_thread(move || done.send(()).unwrap());
        decoded.recv().unwrap();
    }
}

impl Handler {
    fn run(&self) {
        loop {
            let is_idle = |work: &mut Work| work.tasks.is_empty() && !work.is_spinning;
            let task = self.has_work.wait_while(self.work.lock().unwrap(), is_idle).unwrap().tasks.pop_front();
            match task {
                Some(task) => task(),
                // The pause leaves the lock free most of the time.
                None => (0..1000).for_each(|_| hint::spin_loop()),
            }
        }
    }
}
