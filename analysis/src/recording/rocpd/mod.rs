//! rocprofv3's SQLite database, of schema 3.
//!
//! The tables are scanned, since the view `counters_collection` is many times slower, spills to disk, and adds up
//! replays. The process's environment is in the file too. It may hold secrets, and is never read.

mod batches;
mod values;

use std::collections::HashMap;
use std::path::Path;
use std::sync::Arc;

use rusqlite::config::DbConfig;
use rusqlite::{Connection, OpenFlags, OptionalExtension, Row};
use serde::Deserialize;

use super::builder::{Builder, Dispatch, Fault};
use super::filter::{Call, Filter, Regions};
use super::folder::name_of;
use super::process::Process;
use super::run::allotted_lds;
use rocpmc_core::catalog::{Architecture, Fact, Gpu, Release, Topology, Typical};
use rocpmc_core::files::Error;

const SCHEMA: &str = "3";
const VALUES_TABLE: &str = "rocpd_pmc_event";

#[derive(Debug, thiserror::Error)]
enum Problem {
    #[error("not a rocpd database of rocprofv3, or a damaged one: {0}")]
    Sql(#[from] rusqlite::Error),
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

/// The tables of one process, whose names all end alike. `rocpd merge` puts several such sets in a file.
struct Tables<'a> {
    connection: &'a Connection,
    suffix: &'a str,
}

struct Agent {
    label: String,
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
    path.extension().is_some_and(|suffix| suffix == "db" || suffix == "rocpd")
}

pub(super) fn read(path: &Path, filter: &Filter) -> Result<Vec<Process>, Error> {
    // SQLite would only say that it is unable to open the file.
    std::fs::File::open(path).map_err(|cause| Error::read(path, cause))?;
    let read_all = || {
        let connection = open(path)?;
        let mut processes = Vec::new();
        for suffix in suffixes(&connection)? {
            processes.extend(Tables { connection: &connection, suffix: &suffix }.read(filter)?);
        }
        Ok(processes)
    };
    read_all().map_err(|problem: Problem| Error::content(path, problem))
}

/// Says whether the database has any counts. One that was only traced has none.
pub(super) fn has_counters(path: &Path) -> bool {
    let look = || {
        let connection = open(path)?;
        for suffix in suffixes(&connection)? {
            let table = Tables { connection: &connection, suffix: &suffix }.name(VALUES_TABLE);
            if connection.prepare(&format!("SELECT 1 FROM {table}"))?.exists([])? {
                return Ok(true);
            }
        }
        Ok::<_, Problem>(false)
    };
    look().unwrap_or(false)
}

fn open(path: &Path) -> Result<Connection, Problem> {
    // A relative name that starts with `file:` would be taken for a URI.
    let path = Path::new(".").join(path);
    let connection =
        Connection::open_with_flags(path, OpenFlags::SQLITE_OPEN_READ_ONLY | OpenFlags::SQLITE_OPEN_NO_MUTEX)?;
    // A view is a program, which need not end.
    connection.set_db_config(DbConfig::SQLITE_DBCONFIG_ENABLE_VIEW, false)?;
    connection.set_db_config(DbConfig::SQLITE_DBCONFIG_TRUSTED_SCHEMA, false)?;
    // Each page is read once, so a small cache is enough, and stays in the processor's.
    connection.pragma_update(None, "cache_size", 32)?;
    Ok(connection)
}

/// ROCm 10.0 brought schema 3.0.3. Earlier schemas cannot be tied to a release.
fn first_release_with(schema: &str) -> Option<Release> {
    let numbers: Vec<u32> = schema.split('.').map_while(|number| number.parse().ok()).collect();
    if numbers >= vec![3, 0, 3] { Some(Release::new(10, 0)) } else { None }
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

    fn read(&self, filter: &Filter) -> Result<Vec<Process>, Problem> {
        let metadata = self.name("rocpd_metadata");
        let version = self.text(&format!("SELECT CAST(value AS TEXT) FROM {metadata} WHERE tag = 'schema_version'"))?;
        if version.split('.').next() != Some(SCHEMA) {
            return Err(Problem::Schema(version));
        }
        let mut builder = Builder::new(filter);
        self.read_regions(&mut builder)?;
        let agents = self.agents()?;
        let dispatches = self.dispatches(&agents, &mut builder)?;
        self.read_values(&agents, &dispatches, &mut builder)?;
        drop(dispatches);
        let host = self.text(&format!("SELECT hostname FROM {}", self.name("rocpd_info_node")))?;
        let mut processes = builder.finish()?;
        for process in &mut processes {
            process.host.clone_from(&host);
            process.oldest_release = first_release_with(&version);
            process.describe_gpus(|label| Some(agents.values().find(|agent| agent.label == label)?.gpu.clone()));
        }
        Ok(processes)
    }

    fn agents(&self) -> Result<HashMap<i64, Agent>, Problem> {
        let table = self.name("rocpd_info_agent");
        let query = format!("SELECT id, logical_index, name, product_name, extdata FROM {table} WHERE type = 'GPU'");
        let mut agents = HashMap::new();
        self.each_row(&query, |row| {
            let text = |column| Ok::<_, Problem>(row.get::<_, Option<String>>(column)?.unwrap_or_default());
            let description: Description = serde_json::from_str(&text(4)?)?;
            let gpu = Arc::new(description.gpu(&text(2)?, &text(3)?));
            agents.insert(row.get(0)?, Agent { label: format!("Agent {}", row.get::<_, i64>(1)?), gpu });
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
    ) -> Result<HashMap<i64, Dispatch>, Problem> {
        let correlation = match builder.filter().region {
            Some(_) => format!("(SELECT stack_id FROM {} AS e WHERE e.id = d.event_id)", self.name("rocpd_event")),
            None => "NULL".into(),
        };
        let query = format!(
            "SELECT event_id, pid, agent_id, kernel_id, dispatch_id, start, \"end\", \
             grid_size_x * grid_size_y * grid_size_z, workgroup_size_x * workgroup_size_y * workgroup_size_z, \
             group_segment_size, private_segment_size, {correlation} FROM {} AS d WHERE event_id IS NOT NULL",
            self.name("rocpd_kernel_dispatch")
        );
        let symbols = self.symbols()?;
        let mut dispatches = HashMap::new();
        self.each_row(&query, |row| {
            let (agent, symbol) = (row.get(2)?, row.get(3)?);
            let agent = agents.get(&agent).ok_or(Problem::Dangling("GPU", agent))?;
            let symbol = symbols.get(&symbol).ok_or(Problem::Dangling("kernel", symbol))?;
            // The dispatch's size includes what the launch added to the kernel's own.
            let lds_bytes = allotted_lds(number(row, 9)?.max(symbol.lds_bytes));
            let [vector, accumulator, scalar] = symbol.registers;
            let dispatch = Dispatch {
                kernel: builder.kernel(unsigned(row, 1)?, agent.label.as_bytes(), symbol.name.as_bytes())?,
                id: unsigned(row, 4)?,
                correlation: row.get::<_, Option<i64>>(11)?.map(i64::cast_unsigned),
                start: builder.time(unsigned(row, 5)?),
                end: builder.time(unsigned(row, 6)?),
                launch: [number(row, 7)?, number(row, 8)?, lds_bytes, number(row, 10)?, vector, accumulator, scalar],
            };
            dispatches.insert(row.get(0)?, dispatch);
            Ok(())
        })?;
        Ok(dispatches)
    }

    fn read_regions(&self, builder: &mut Builder) -> Result<(), Problem> {
        let Some(wanted) = &builder.filter().region else { return Ok(()) };
        let query = format!(
            "SELECT coalesce(e.stack_id, 0), r.start, r.\"end\", json_extract(e.extdata, '$.message') \
             FROM {} AS r JOIN {} AS e ON e.id = r.event_id",
            self.name("rocpd_region"),
            self.name("rocpd_event")
        );
        let mut calls = Vec::new();
        self.each_row(&query, |row| {
            calls.push(Call {
                correlation: unsigned(row, 0)?,
                start: builder.time(unsigned(row, 1)?),
                end: builder.time(unsigned(row, 2)?),
                is_wanted: row.get::<_, Option<String>>(3)?.is_some_and(|message| wanted.is_match(&message)),
            });
            Ok(())
        })?;
        builder.set_regions(Regions::new(calls));
        Ok(())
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
