//! Finds profilers that took no hold. Such profilers take no device lock either, so only their libraries reveal them.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, File};
use std::io::{BufRead, BufReader};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::thread;
use std::time::{Duration, Instant};

use super::queues::{self, Queues};
use super::system;

/// The libraries of rocprofv3, rocprof-compute and rocpmc. The SDK's own library proves nothing, since PyTorch loads
/// it.
const TOOL_LIBRARIES: [&str; 3] =
    ["librocprofiler-sdk-tool.so", "librocprofiler-compute-tool.so", rocpmc_tool::LIBRARY_NAME];
/// The longest that one scan waits for memory maps. A process can make reading its own take any time.
const MAPS_TIMEOUT: Duration = Duration::from_millis(20);

pub const UNSEEN: &str = "profilers that take no hold cannot be seen, so their values and rocpmc's would both be wrong";

/// Why a process does not see every profiler.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Blindness {
    #[error("the host's processes are hidden; in a container, share the host's PID namespace")]
    OtherPidNamespace,
    #[error(
        "other users' memory maps cannot be read; keep CAP_SYS_PTRACE in the unit's AmbientCapabilities and \
         CapabilityBoundingSet"
    )]
    MapsUnreadable,
}

/// `None` if this process sees all of the host's, and may read the memory maps of other users', such as root's first.
pub fn why_unseen() -> Option<Blindness> {
    if !shows_initial_pid_namespace() {
        return Some(Blindness::OtherPidNamespace);
    }
    File::open(system::path("proc/1/maps")).err().map(|_| Blindness::MapsUnreadable)
}

pub fn can_see_all() -> bool {
    why_unseen().is_none()
}

/// The driver names processes by their pids there. No other namespace has the kernel's threads, and unlike the link
/// to a process's namespace, they can be read with no privilege and through a mount of the host's `/proc`.
pub fn shows_initial_pid_namespace() -> bool {
    fs::read(system::path("proc/2/stat")).is_ok_and(|stat| stat.starts_with(b"2 (kthreadd) "))
}

fn is_in_initial_pid_namespace() -> bool {
    let own = fs::read_link(system::path("proc/self"));
    shows_initial_pid_namespace() && own.is_ok_and(|pid| pid.as_os_str() == std::process::id().to_string().as_str())
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Profiler {
    pub pid: i32,
    pub uid: Option<u32>,
    /// The name of its program, which the user chose.
    pub name: String,
    /// The cards on which the profiler has had a queue, and may make a new one at any time.
    pub cards: BTreeSet<String>,
}

#[derive(Default)]
pub struct Scanner {
    queues: Queues,
    known: BTreeMap<i32, ScannedProcess>,
    shares_drivers_pids: Option<bool>,
}

/// What earlier scans have learnt of a process.
#[derive(Default)]
struct ScannedProcess {
    /// The size of its libraries when its maps were last read. The maps are read again only when that changes, since
    /// reading them holds the process up.
    library_kib: Option<u64>,
    /// The answer to whether it has a tool's library, while that is awaited.
    reading: Option<Receiver<bool>>,
    profiler: Option<Profiler>,
}

impl Scanner {
    /// Looks at every process that uses the driver, but for the workers. Returns the cards of those that it could not
    /// judge in time.
    pub fn scan(&mut self, workers: &[u32]) -> BTreeSet<String> {
        let mut pids = queues::processes();
        // In another PID namespace a worker's pid may be anyone's in the driver's list.
        if *self.shares_drivers_pids.get_or_insert_with(is_in_initial_pid_namespace) {
            pids.retain(|pid| !workers.contains(&pid.unsigned_abs()));
        }
        self.known.retain(|pid, _| pids.contains(pid));
        let deadline = Instant::now() + MAPS_TIMEOUT;
        let mut unchecked = BTreeSet::new();
        for pid in pids {
            let known = self.known.entry(pid).or_default();
            let is_sure = known.update(pid, deadline);
            if let Some(profiler) = &mut known.profiler {
                let earlier = profiler.cards.len();
                profiler.cards.extend(self.queues.cards_of(pid));
                if profiler.cards.len() > earlier {
                    let user = profiler.uid.map_or("unknown".into(), |uid| uid.to_string());
                    let Profiler { name, cards, .. } = profiler;
                    tracing::info!("giving way to the profiler {name:?} of user {user}, pid {pid}, on {cards:?}");
                }
            } else if !is_sure {
                unchecked.extend(self.queues.cards_of(pid));
            }
        }
        unchecked
    }

    /// The profilers that the last scan found.
    pub fn profilers(&self) -> impl Iterator<Item = &Profiler> {
        self.known.values().filter_map(|known| known.profiler.as_ref()).filter(|profiler| !profiler.cards.is_empty())
    }

    pub fn cards(&self) -> BTreeSet<String> {
        self.profilers().flat_map(|profiler| profiler.cards.clone()).collect()
    }
}

impl ScannedProcess {
    /// Returns whether what is known now holds for the process as it is now.
    fn update(&mut self, pid: i32, deadline: Instant) -> bool {
        let status = fs::read(system::path(&format!("proc/{pid}/status"))).unwrap_or_default();
        let status = String::from_utf8_lossy(&status);
        let field = |name: &str| status.lines().find_map(|line| line.strip_prefix(name)).map(str::trim);
        let number = |name: &str| field(name)?.split_whitespace().next()?.parse::<u64>().ok();
        let library_kib = number("VmLib:");
        let mut is_current = library_kib.is_some() && library_kib == self.library_kib;
        if !is_current && self.reading.is_none() {
            self.library_kib = library_kib;
            self.reading = Some(start_reading_maps(pid));
            is_current = true;
        }
        let Some(reading) = &self.reading else { return true };
        match reading.recv_timeout(deadline.saturating_duration_since(Instant::now())) {
            Err(RecvTimeoutError::Timeout) => return false,
            Err(RecvTimeoutError::Disconnected) => {
                self.library_kib = None;
                is_current = false;
            }
            Ok(true) => {
                let profiler = self.profiler.get_or_insert_default();
                profiler.pid = pid;
                profiler.uid = number("Uid:").map(|uid| uid as u32);
                profiler.name = field("Name:").unwrap_or_default().into();
            }
            Ok(false) => self.profiler = None,
        }
        self.reading = None;
        is_current
    }
}

/// No answer ever comes if no thread can be started.
fn start_reading_maps(pid: i32) -> Receiver<bool> {
    let (answer, reading) = mpsc::channel();
    thread::Builder::new().name("maps".into()).spawn(move || answer.send(has_tool_library(pid))).ok();
    reading
}

fn has_tool_library(pid: i32) -> bool {
    let Ok(maps) = File::open(system::path(&format!("proc/{pid}/maps"))) else { return false };
    BufReader::new(maps).split(b'\n').map_while(Result::ok).any(|line| {
        let file_name = line.rsplit(|byte| *byte == b'/').next().unwrap_or_default();
        TOOL_LIBRARIES.iter().any(|library| file_name.starts_with(library.as_bytes()))
    })
}
