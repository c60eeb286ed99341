//! All that rocpmc knows of launchers of parallel jobs, and a process's place in such a job.

use std::env;
use std::fs::{self, File};
use std::path::Path;

/// A program that starts the ranks of a job, and the variables that it gives each.
struct Launcher {
    /// The command that starts a job.
    name: &'static str,
    /// The options that come before the number of ranks in that command.
    count_options: &'static str,
    rank_variable: &'static str,
    count_variable: &'static str,
    /// Returns what is the same for all ranks of this launch, and for no other.
    launch_id: fn() -> Option<String>,
}

/// Job scripts set torchrun's variables by hand too, so they count only beside this one.
const TORCHRUN_MARK: &str = "TORCHELASTIC_RUN_ID";
const TORCHRUN: &str = "torchrun";
const SRUN: &str = "srun";

/// A launcher that may run inside another comes first, since it inherits the other's variables.
static LAUNCHERS: [Launcher; 6] = [
    Launcher {
        name: TORCHRUN,
        count_options: "--no-python --nproc-per-node",
        rank_variable: "RANK",
        count_variable: "WORLD_SIZE",
        launch_id: id_of_torchrun,
    },
    Launcher::new("mpirun", "OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE", || read("PMIX_NAMESPACE")),
    Launcher::new("mpirun", "MV2_COMM_WORLD_RANK", "MV2_COMM_WORLD_SIZE", || None),
    // These are the variables of MPICH, and of the libraries that derive from it.
    Launcher::new("mpirun", "PMI_RANK", "PMI_SIZE", id_of_hydra),
    Launcher::new("flux run", "FLUX_TASK_RANK", "FLUX_JOB_SIZE", || read("FLUX_JOB_ID")),
    // A batch script has SLURM_PROCID and SLURM_NTASKS too, but is no step.
    Launcher::new(SRUN, "SLURM_PROCID", "SLURM_STEP_NUM_TASKS", || {
        Some(format!("{}.{}", read("SLURM_JOB_ID")?, read("SLURM_STEP_ID")?))
    }),
];

/// Commands whose ranks [`Rank::in_shell`] tells apart. They take options, and then a program.
const COMMANDS: [&str; 7] = [SRUN, "flux run", "mpirun", "mpiexec", "orterun", "prterun", "oshrun"];
const OTHER_COMMANDS: [&str; 8] =
    ["aprun", "jsrun", "lrun", "ibrun", "mpirun_rsh", TORCHRUN, "deepspeed", "horovodrun"];
/// MPI's commands may be named for their maker, as in `mpirun.mpich`.
const MAKERS: [&str; 7] = ["mpich", "mpich2", "hydra", "gforker", "openmpi", "mvapich", "mvapich2"];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Rank {
    /// Ranks count from 0.
    pub number: u32,
    /// There are at least two ranks.
    pub count: u32,
}

impl Launcher {
    const fn new(
        name: &'static str,
        rank_variable: &'static str,
        count_variable: &'static str,
        launch_id: fn() -> Option<String>,
    ) -> Self {
        Self { name, count_options: "-n", rank_variable, count_variable, launch_id }
    }

    fn rank(&self) -> Option<Rank> {
        let is_misleading = match self.name {
            TORCHRUN => read(TORCHRUN_MARK).is_none(),
            // The shell of `srun -n 4 --pty bash` is the first of four tasks, but what is typed there runs alone.
            SRUN => read("SLURM_PTY_PORT").is_some() && File::open("/dev/tty").is_ok(),
            _ => false,
        };
        let number_in = |name| read(name)?.trim().parse::<u32>().ok();
        let (number, count) = (number_in(self.rank_variable)?, number_in(self.count_variable)?);
        if count >= 2 && number < count && !is_misleading { Some(Rank { number, count }) } else { None }
    }
}

impl Rank {
    /// Returns `None` unless a launcher started this process as one of several.
    pub fn of_this_process() -> Option<Self> {
        // torchrun's only worker is alone, whichever launcher started torchrun.
        let launchers = if read(TORCHRUN_MARK).is_some() { &LAUNCHERS[..1] } else { &LAUNCHERS };
        launchers.iter().find_map(Launcher::rank)
    }

    /// Whether a command of this name starts ranks.
    pub fn is_launcher(name: &str) -> bool {
        Self::is_known_under(name) || OTHER_COMMANDS.contains(&name)
    }

    /// Whether [`Rank::in_shell`] works in the ranks that this command starts.
    pub fn is_known_under(name: &str) -> bool {
        COMMANDS.contains(&name)
            || matches!(name.split_once('.'), Some(("mpirun" | "mpiexec", maker)) if MAKERS.contains(&maker))
    }

    /// Returns the words with which the launcher of this name starts so many ranks.
    pub fn launch_words(name: &str, ranks: u32) -> Vec<String> {
        let known = LAUNCHERS.iter().find(|launcher| launcher.name == name);
        let options = known.map_or("-n", |launcher| launcher.count_options);
        format!("{name} {options} {ranks}").split(' ').map(Into::into).collect()
    }

    /// Returns the name of the launcher that started this process, and its id for the launch if it has one.
    pub fn launch(self) -> Option<(&'static str, Option<String>)> {
        // Slurm and Flux set MPICH's variables too. An outer launcher with another count did not start these ranks.
        let mut fitting =
            LAUNCHERS.iter().filter(|launcher| launcher.rank().is_some_and(|own| own.count == self.count));
        let with_id = fitting.clone().find_map(|launcher| Some((launcher.name, Some((launcher.launch_id)()?))));
        with_id.or_else(|| Some((fitting.next()?.name, None)))
    }

    /// Returns what a POSIX shell expands to the rank of a process that Slurm, Flux or MPI has started, or else to 0.
    pub fn in_shell() -> String {
        let launchers = LAUNCHERS.iter().rev().filter(|launcher| launcher.name != TORCHRUN);
        launchers.fold("0".into(), |otherwise, launcher| format!("${{{}:-{otherwise}}}", launcher.rank_variable))
    }
}

fn read(variable: &str) -> Option<String> {
    env::var(variable).ok()
}

/// torchrun's own id is `none` by default. Each launch has a new log folder, which all ranks share if they are on one
/// host, and a rank's error file is at `attempt_N/RANK/error.json` in that folder.
fn id_of_torchrun() -> Option<String> {
    if read("LOCAL_WORLD_SIZE")? != read("WORLD_SIZE")? {
        return None;
    }
    Some(Path::new(&read("TORCHELASTIC_ERROR_FILE")?).ancestors().nth(3)?.file_name()?.to_str()?.into())
}

/// MPICH has no variable for the launch, but its proxy on every host is given the port that `mpiexec` listens on.
fn id_of_hydra() -> Option<String> {
    let parent_of = |process: &String| {
        let status = fs::read_to_string(format!("/proc/{process}/status")).ok()?;
        Some(status.lines().find_map(|line| line.strip_prefix("PPid:"))?.trim().to_owned())
    };
    std::iter::successors(Some("self".to_owned()), parent_of).find_map(|process| {
        let command = fs::read_to_string(format!("/proc/{process}/cmdline")).ok()?;
        let mut words = command.split('\0');
        words.next().filter(|program| program.ends_with("hydra_pmi_proxy"))?;
        let address = words.skip_while(|word| *word != "--control-port").nth(1)?;
        Some(format!("port {}", address.rsplit(':').next()?))
    })
}
