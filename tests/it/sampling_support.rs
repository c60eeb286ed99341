//! Watching GPUs of the test double, and judging what is published against the double's known rates.

use std::io::{BufRead, BufReader};
use std::process::Stdio;
use std::sync::mpsc::{self, Receiver};
use std::time::{Duration, Instant};

use rocpmc_double::{Call, DEFAULT_RATE, Gpu, Install, Machine};
use serde_json::Value;
use tonic::transport::{Channel, Endpoint};

use crate::support::{Running, Sandbox, definitions};

const PATIENCE: Duration = Duration::from_secs(90);
const CAP_PERFMON: u64 = 1 << 38;

const MI300X_HERTZ: f64 = 2.1e9;
/// Counts of one MI300X per second, at the double's default rate: 8 XCCs, and 32 shader engines.
pub const MI300X_RATES: [(&str, f64); 2] = [("GRBM_COUNT", 8.0 * MI300X_HERTZ), ("SQ_WAVES", 32.0 * DEFAULT_RATE)];

pub fn mi300x(count: usize) -> Install {
    Install::new(definitions(&["gfx942"])).gpus(Gpu::mi300x(), count)
}

impl Sandbox {
    /// A host whose processes have CAP_PERFMON and see all others, whoever runs the tests.
    pub fn sampling(install: &Install) -> Self {
        let sandbox = Self::new();
        sandbox.install(install);
        sandbox.set_capable(true);
        sandbox.write("host/proc/1/maps", "");
        sandbox.write("host/proc/2/stat", "2 (kthreadd) S 0");
        sandbox
    }

    pub fn set_capable(&self, capable: bool) {
        self.write("host/proc/self/status", format!("CapEff:\t{:016x}\n", if capable { CAP_PERFMON } else { 0 }));
    }

    /// A new connection to this sandbox's daemon.
    pub async fn channel(&self) -> Channel {
        Endpoint::from_shared(format!("unix:{}", self.path("rocpmc.sock").display())).unwrap().connect().await.unwrap()
    }

    pub fn machine(&self) -> Machine {
        Machine::at(self.path("rocm"))
    }

    /// The GPUs that each sampling worker so far could see, sorted.
    pub fn workers(&self) -> Vec<Vec<u32>> {
        let gpus = |call| if let Call::HsaInit { gpus, .. } = call { Some(gpus) } else { None };
        let mut workers: Vec<_> = self.machine().calls().unwrap().into_iter().filter_map(gpus).collect();
        workers.sort();
        workers
    }

    /// Runs `rocpmc watch` until the result is dropped.
    pub fn watch(&self, arguments: &str) -> Watcher {
        let mut process = Running::start(
            self.command(&format!("watch --format json --interval 100ms {arguments}"))
                .stdout(Stdio::piped())
                .stderr(Stdio::null()),
        );
        let lines = BufReader::new(process.0.stdout.take().unwrap()).lines();
        let (sender, samples) = mpsc::channel();
        std::thread::spawn(move || {
            lines.map_while(Result::ok).try_for_each(|line| sender.send(serde_json::from_str(&line).unwrap()))
        });
        Watcher { process, samples, rates: MI300X_RATES.into() }
    }
}

pub struct Watcher {
    pub process: Running,
    samples: Receiver<Value>,
    /// The true count per second of some counters. Every sample that is read is held to them.
    pub rates: Vec<(&'static str, f64)>,
}

pub fn value<'a>(sample: &'a Value, name: &str) -> &'a Value {
    sample["values"]
        .as_array()
        .unwrap()
        .iter()
        .find(|value| value["name"] == name)
        .unwrap_or_else(|| panic!("no {name} in {sample}"))
}

impl Watcher {
    /// Reads samples up to the first that `wanted` accepts.
    #[track_caller]
    pub fn until(&self, what: &str, mut wanted: impl FnMut(&Value) -> bool) -> Value {
        let (deadline, mut last) = (Instant::now() + PATIENCE, Value::Null);
        while let Some(sample) =
            deadline.checked_duration_since(Instant::now()).and_then(|left| self.samples.recv_timeout(left).ok())
        {
            self.judge(&sample);
            if wanted(&sample) {
                return sample;
            }
            last = sample;
        }
        panic!("no sample in which {what}; the last was {last}");
    }

    /// The first value of this name on `gpu` that has this status, and `reason` in its reason.
    #[track_caller]
    pub fn until_status(&self, gpu: u32, name: &str, status: &str, reason: &str) -> Value {
        let has_it = |value: &Value| {
            value["status"] == format!("STATUS_{status}") && value["reason"].as_str().unwrap().contains(reason)
        };
        self.until(&format!("{name} is {status} on GPU {gpu} ({reason})"), |sample| {
            sample["agent"] == gpu && has_it(value(sample, name))
        })
    }

    /// Until `gpu` has given the right value for `name`, closely.
    #[track_caller]
    pub fn until_right(&self, gpu: u32, name: &str) -> Value {
        let is_right = |sample: &Value| self.error(value(sample, name)).is_some_and(|factor| factor < 1.02);
        self.until(&format!("{name} is right on GPU {gpu}"), |sample| sample["agent"] == gpu && is_right(sample))
    }

    /// The factor by which a published count is off, in either direction.
    fn error(&self, value: &Value) -> Option<f64> {
        let (_, rate) = self.rates.iter().find(|(name, _)| value["name"] == *name)?;
        let ratio = value["value"].as_f64()? / (rate * value["enabled_seconds"].as_f64()?);
        Some(ratio.max(1.0 / ratio))
    }

    fn judge(&self, sample: &Value) {
        for value in sample["values"].as_array().unwrap() {
            let has_number = ["STATUS_MEASURED", "STATUS_SCALED", "STATUS_MIXES_PASSES"]
                .iter()
                .any(|status| value["status"] == *status);
            assert_eq!(value.get("value").is_some(), has_number, "{sample}");
            assert!(value["reason"] != "" || (has_number && value["at_least"] == false), "{sample}");
            // However busy the machine is, a window's cycles tell its length.
            assert!(self.error(value).is_none_or(|factor| factor < 1.1), "a wrong value was published: {sample}");
        }
    }
}
