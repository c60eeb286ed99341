//! rocprofv3's SQLite database, of schema 3.
//!
//! The tables are scanned, since the view `counters_collection` is many times slower, spills to disk, and adds up
//! replays. The process's environment is in the file too. It may hold secrets, and is never read.

mod batches;
mod opening;
mod samples;
mod values;

use std::collections::HashMap;
use std::ops::RangeInclusive;
use std::path::Path;
use std::sync::Arc;

use indexmap::IndexMap;
use rusqlite::{Connection, OptionalExtension, Row};
use serde::Deserialize;

use self::opening::open;
pub(super) use self::samples::{SampledProcess, sampled_processes};
use super::builder::{Builder, Dispatch, Fault, RegionKey};
use super::filter::Filter;
use super::folder::name_of;
use super::process::Process;
use super::ranges::{Call, Caller, Ranges, Trace};
use super::run::allotted_lds;
use rocpmc_core::catalog::{Architecture, Fact, Gpu, Release, Topology, Typical};
use rocpmc_core::files::Error;

const SCHEMA: &str = "3";
/// ROCm 10.0 brought this schema. Earlier ones cannot be tied to a release.
const SCHEMA_OF_ROCM_10: [u32; 3] = [3, 0, 3];
const FIRST_SCHEMA_WITH_REPLAY: [u32; 3] = [3, 0, 4];
const VALUES_TABLE: &str = "rocpd_pmc_event";

#[derive(Debug, thiserror::Error)]
enum Problem {
    #[error("{0}")]
    Opening(#[from] opening::Problem),
    #[error("not a rocpd database of rocprofv3, or one that it did not finish: it has no table of counters")]
    NoTables,
    #[error("its schema is version {0:.20}, and this rocpmc reads {SCHEMA}; upgrade rocpmc, or use `rocpd convert`")]
    Schema(String),
    #[error("it is damaged: {0} {1} is referred to, and is not there")]
    Dangling(&'static str, i64),
    #[error("it is damaged: the description of a GPU is malformed: {0}")]
    Agent(#[from] serde_json::Error),
    #[error("{0}")]
    Builder(#[from] Fault),
}

impl Problem {
    fn in_file(self, path: &Path) -> Error {
        match self {
            Self::Opening(opening::Problem::Read(cause)) => Error::read(path, cause),
            problem => Error::content(path, problem),
        }
    }
}

impl From<rusqlite::Error> for Problem {
    fn from(error: rusqlite::Error) -> Self {
        Self::Opening(error.into())
    }
}

/// The tables of one process, whose names all end alike. `rocpd merge` puts several such sets in a file.
struct Tables<'a> {
    connection: &'a Connection,
    suffix: &'a str,
}

struct Agent {
    label: String,
    /// The GPU's place among the GPUs, from 0.
    number: Option<u32>,
    gpu: Arc<Gpu>,
}

struct Symbol {
    name: String,
    lds_bytes: f64,
    /// Vector, accumulator and scalar registers.
    registers: [f64; 3],
}

/// What is needed of the SDK's description of an agent.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Description {
    cu_count: u32,
    num_xcc: u32,
    num_shader_banks: u32,
    simd_arrays_per_engine: u32,
    simd_per_cu: u32,
    wave_front_size: u32,
    max_waves_per_simd: u32,
    max_engine_clk_fcompute: u32,
    mem_banks: Vec<MemoryBank>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct MemoryBank {
    /// The bus is this many bits wide.
    width: u32,
    mem_clk_max: u32,
}

/// For a database, the start of its name, which the CSV files of its process share.
pub(super) fn prefix_of(path: &Path) -> Option<&str> {
    let name = name_of(path);
    name.strip_suffix("results.db").or_else(|| name.strip_suffix(".rocpd"))
}

pub(super) fn is_database(path: &Path) -> bool {
    [".db", ".rocpd"].iter().any(|suffix| name_of(path).ends_with(suffix))
}

/// Says whether the file is rocprofv3's database, and not that of another program.
pub(super) fn has_tables(path: &Path) -> bool {
    open(path).is_ok_and(|connection| suffixes(&connection).is_ok())
}

pub(super) fn read(path: &Path, filter: &Filter) -> Result<Vec<Process>, Error> {
    let read_all = || {
        let connection = open(path)?;
        let mut processes = Vec::new();
        for suffix in suffixes(&connection)? {
            processes.extend(Tables { connection: &connection, suffix: &suffix }.read(filter)?);
        }
        Ok(processes)
    };
    read_all().map_err(|problem: Problem| problem.in_file(path))
}

/// Says whether the database has any counts. One that was only traced has none.
pub(super) fn has_counters(path: &Path) -> bool {
    let look = || {
        let connection = open(path)?;
        for suffix in suffixes(&connection)? {
            if (Tables { connection: &connection, suffix: &suffix }).has_values()? {
                return Ok(true);
            }
        }
        Ok::<_, Problem>(false)
    };
    look().unwrap_or(false)
}

fn suffixes(connection: &Connection) -> Result<Vec<String>, Problem> {
    let mut statement = connection.prepare("SELECT name FROM sqlite_master WHERE type = 'table' ORDER BY name")?;
    let mut suffixes = Vec::new();
    for name in statement.query_map([], |row| row.get::<_, String>(0))? {
        if let Some(suffix) = name?.strip_prefix(VALUES_TABLE) {
            suffixes.push(suffix.into());
        }
    }
    if suffixes.is_empty() { Err(Problem::NoTables) } else { Ok(suffixes) }
}

impl Tables<'_> {
    fn name(&self, table: &str) -> String {
        format!("\"{table}{}\"", self.suffix.replace('"', "\"\""))
    }

    fn each_row(&self, query: &str, mut take: impl FnMut(&Row) -> Result<(), Problem>) -> Result<(), Problem> {
        let mut statement = self.connection.prepare(query)?;
        let mut rows = statement.query([])?;
        while let Some(row) = rows.next()? {
            take(row)?;
        }
        Ok(())
    }

    fn text(&self, query: &str) -> Result<String, Problem> {
        let found: Option<Option<String>> = self.connection.query_row(query, [], |row| row.get(0)).optional()?;
        Ok(found.flatten().unwrap_or_default())
    }

    fn has_values(&self) -> Result<bool, Problem> {
        Ok(self.connection.prepare(&format!("SELECT 1 FROM {}", self.name(VALUES_TABLE)))?.exists([])?)
    }

    /// Finds when process `id` began and ended, which says more about overlap than its dispatches do.
    fn lifetime(&self, id: u64) -> Option<RangeInclusive<u64>> {
        let query =
            format!("SELECT start, \"end\" FROM {} WHERE pid = ? AND start > 0", self.name("rocpd_info_process"));
        let read = |row: &Row| Ok(unsigned(row, 0)?..=unsigned(row, 1)?);
        self.connection.query_row(&query, [id.cast_signed()], read).ok().filter(|times| !times.is_empty())
    }

    /// Returns the numbers of the schema's version, if it is one that can be read.
    fn schema(&self) -> Result<Vec<u32>, Problem> {
        let metadata = self.name("rocpd_metadata");
        let version = self.text(&format!("SELECT CAST(value AS TEXT) FROM {metadata} WHERE tag = 'schema_version'"))?;
        if version.split('.').next() != Some(SCHEMA) {
            return Err(Problem::Schema(version));
        }
        Ok(version.split('.').map_while(|number| number.parse().ok()).collect())
    }

    fn read(&self, filter: &Filter) -> Result<Vec<Process>, Problem> {
        let schema = self.schema()?;
        let mut builder = Builder::new(filter);
        let agents = self.agents()?;
        let dispatches = self.dispatches(&agents, &mut builder)?;
        if self.has_values()? {
            self.read_values(&agents, &dispatches, schema[..] >= FIRST_SCHEMA_WITH_REPLAY[..], &mut builder)?;
        } else {
            dispatches.values().try_for_each(|dispatch| builder.begin(dispatch))?;
        }
        drop(dispatches);
        let host = self.text(&format!("SELECT hostname FROM {}", self.name("rocpd_info_node")))?;
        let mut processes = builder.finish()?;
        for process in &mut processes {
            process.host.clone_from(&host);
            process.is_from_database = true;
            process.lifetime = self.lifetime(process.id).or(process.lifetime.take());
            process.oldest_release = Some(Release::new(10, 0)).filter(|_| schema[..] >= SCHEMA_OF_ROCM_10[..]);
            let agent_of = |label: &str| agents.values().find(|agent| agent.label == label);
            process.describe_gpus(|label| Some(agent_of(label)?.gpu.clone()));
            process.number_gpus(|label| agent_of(label)?.number);
        }
        Ok(processes)
    }

    fn agents(&self) -> Result<HashMap<i64, Agent>, Problem> {
        let table = self.name("rocpd_info_agent");
        let query = format!(
            "SELECT id, logical_index, name, product_name, extdata, type_index FROM {table} WHERE type = 'GPU'"
        );
        let mut agents = HashMap::new();
        self.each_row(&query, |row| {
            let text = |column| Ok::<_, Problem>(row.get::<_, Option<String>>(column)?.unwrap_or_default());
            let description: Description = serde_json::from_str(&text(4)?)?;
            let gpu = Arc::new(description.gpu(&text(2)?, &text(3)?));
            agents.insert(
                row.get(0)?,
                Agent { label: format!("Agent {}", row.get::<_, i64>(1)?), number: row.get(5)?, gpu },
            );
            Ok(())
        })?;
        Ok(agents)
    }

    fn symbols(&self) -> Result<HashMap<i64, Symbol>, Problem> {
        let query = format!(
            "SELECT id, coalesce(display_name, kernel_name, ''), group_segment_size, arch_vgpr_count, \
             accum_vgpr_count, sgpr_count FROM {}",
            self.name("rocpd_info_kernel_symbol")
        );
        let mut symbols = HashMap::new();
        self.each_row(&query, |row| {
            let name = String::from_utf8_lossy(row.get_ref(1)?.as_bytes().unwrap_or_default()).into();
            let registers = [number(row, 3)?, number(row, 4)?, number(row, 5)?];
            symbols.insert(row.get(0)?, Symbol { name, lds_bytes: number(row, 2)?, registers });
            Ok(())
        })?;
        Ok(symbols)
    }

    /// Reads the dispatches, keyed by the id of the event by which their values refer to them.
    fn dispatches(
        &self,
        agents: &HashMap<i64, Agent>,
        builder: &mut Builder,
    ) -> Result<IndexMap<i64, Dispatch>, Problem> {
        let mut ranges = builder.filter().needs_ranges().then(|| self.ranges(builder)).transpose()?;
        let caller = match ranges {
            Some(_) => format!("(SELECT stack_id FROM {} AS e WHERE e.id = d.event_id), tid", self.name("rocpd_event")),
            None => "NULL, NULL".into(),
        };
        let query = format!(
            "SELECT event_id, pid, agent_id, kernel_id, dispatch_id, start, \"end\", \
             grid_size_x * grid_size_y * grid_size_z, workgroup_size_x * workgroup_size_y * workgroup_size_z, \
             group_segment_size, private_segment_size, {caller} FROM {} AS d WHERE event_id IS NOT NULL",
            self.name("rocpd_kernel_dispatch")
        );
        let symbols = self.symbols()?;
        let mut dispatches = IndexMap::new();
        self.each_row(&query, |row| {
            let (agent, symbol) = (row.get(2)?, row.get(3)?);
            let agent = agents.get(&agent).ok_or(Problem::Dangling("GPU", agent))?;
            let symbol = symbols.get(&symbol).ok_or(Problem::Dangling("kernel", symbol))?;
            // The dispatch's size includes what the launch added to the kernel's own.
            let lds_bytes = allotted_lds(number(row, 9)?.max(symbol.lds_bytes));
            let [vector, accumulator, scalar] = symbol.registers;
            let start = builder.time(unsigned(row, 5)?);
            let caller = Caller { correlation: optional_id(row, 11)?, thread: optional_id(row, 12)? };
            let region = match &mut ranges {
                Some(ranges) => ranges.region_of(caller, start, builder.filter()).map(|name| builder.region(name)),
                None => Some(RegionKey::NONE),
            };
            let dispatch = Dispatch {
                kernel: builder.kernel(unsigned(row, 1)?, agent.label.as_bytes(), symbol.name.as_bytes())?,
                id: unsigned(row, 4)?,
                region,
                start,
                end: builder.time(unsigned(row, 6)?),
                launch: [number(row, 7)?, number(row, 8)?, lds_bytes, number(row, 10)?, vector, accumulator, scalar],
            };
            dispatches.insert(row.get(0)?, dispatch);
            Ok(())
        })?;
        Ok(dispatches)
    }

    fn ranges(&self, builder: &mut Builder) -> Result<Ranges, Problem> {
        // A range from roctxRangeStart belongs to no one thread.
        let query = format!(
            "SELECT coalesce(e.stack_id, 0), r.start, r.\"end\", json_extract(e.extdata, '$.message'), \
             iif(r.name_id IN (SELECT id FROM {} WHERE string = 'roctxProcessRangeA'), NULL, r.tid) \
             FROM {} AS r JOIN {} AS e ON e.id = r.event_id",
            self.name("rocpd_string"),
            self.name("rocpd_region"),
            self.name("rocpd_event")
        );
        let mut trace = Trace::default();
        self.each_row(&query, |row| {
            let call = Call {
                correlation: unsigned(row, 0)?,
                thread: optional_id(row, 4)?,
                start: builder.time(unsigned(row, 1)?),
                end: builder.time(unsigned(row, 2)?),
            };
            let message = row.get_ref(3)?.as_bytes().ok().map(String::from_utf8_lossy);
            trace.add(call, message.as_deref(), builder.filter());
            Ok(())
        })?;
        Ok(trace.into())
    }
}

/// Reads a number, with NaN for NULL and for what is not finite.
fn number(row: &Row, column: usize) -> rusqlite::Result<f64> {
    Ok(row.get::<_, Option<f64>>(column)?.filter(|number| number.is_finite()).unwrap_or(f64::NAN))
}

/// SQLite's integers are signed, and the profiler's are not.
fn unsigned(row: &Row, column: usize) -> rusqlite::Result<u64> {
    row.get(column).map(i64::cast_unsigned)
}

fn optional_id(row: &Row, column: usize) -> rusqlite::Result<Option<u64>> {
    Ok(row.get::<_, Option<i64>>(column)?.map(i64::cast_unsigned))
}

impl Description {
    fn gpu(&self, arch: &str, product: &str) -> Gpu {
        let topology = Topology {
            compute_units: self.cu_count,
            xccs: self.num_xcc,
            shader_engines: self.num_shader_banks,
            arrays_per_engine: self.simd_arrays_per_engine,
            simds_per_cu: self.simd_per_cu,
            wave_size: self.wave_front_size,
            waves_per_simd: self.max_waves_per_simd,
            max_clock_mhz: self.max_engine_clk_fcompute,
        };
        let mut gpu = Gpu::new(arch, product, topology);
        // A partition has only a share of the bus that the driver gives it.
        let is_whole =
            gpu.facts.contains_key(&Fact::MemoryClockMhz) || self.num_xcc >= Typical::named(arch).topology.xccs;
        if let Some(bank) = self.mem_banks.iter().find(|bank| bank.width > 0 && bank.mem_clk_max > 0)
            && let channel_bits @ 1.. = Architecture::of(arch).channel_bits
            && is_whole
        {
            gpu.facts.insert(Fact::MemoryClockMhz, bank.mem_clk_max.into());
            gpu.facts.insert(Fact::MemoryChannels, f64::from(bank.width) / f64::from(channel_bits));
        }
        gpu
    }
}
