//! rocprofv3's CSV output: for each process, a long table of counters or a kernel trace, with a table of agents beside it.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::csv_file::CsvFile;
use super::filter::Filter;
use super::folder::{self, name_of};
use super::process::Process;
use super::table::{self, CallTables, Table};
use rocpmc_core::catalog::{Gpu, Topology};
use rocpmc_core::files::Error;

pub(super) const COUNTERS_SUFFIX: &str = "counter_collection.csv";
/// What later releases of `rocpd convert` call the same file.
const CONVERTED_SUFFIX: &str = "counter_collection_trace.csv";
pub(super) const TRACE_SUFFIX: &str = "kernel_trace.csv";
const AGENTS_SUFFIX: &str = "agent_info.csv";
pub(super) const MARKERS_SUFFIX: &str = "marker_api_trace.csv";
const RUNTIME_SUFFIXES: [&str; 2] = ["hip_api_trace.csv", "hsa_api_trace.csv"];

/// A GPU in the table of agents.
#[derive(Clone)]
struct Agent {
    /// The GPU's place among the GPUs, from 0.
    number: u32,
    facts: Arc<Gpu>,
}

/// `read_table` reads the rows of the table at `path`.
pub(super) fn read(
    path: &Path,
    filter: &Filter,
    read_table: impl FnOnce(Table) -> Result<Vec<Process>, Error>,
) -> Result<Vec<Process>, Error> {
    let file = CsvFile::open_with_unescaped(path, table::KERNEL)?;
    let runtimes = RUNTIME_SUFFIXES.iter().filter_map(|suffix| beside(path, suffix)).collect();
    let calls = CallTables { markers: beside(path, MARKERS_SUFFIX), runtimes };
    let mut processes = read_table(Table::new(file, filter, &calls)?)?;
    let agents = read_agents(path)?;
    for process in &mut processes {
        process.describe_gpus(|label| Some(agents.get(label)?.facts.clone()));
        process.number_gpus(|label| Some(agents.get(label)?.number));
    }
    Ok(processes)
}

pub(super) fn is_trace(path: &Path) -> bool {
    name_of(path).ends_with(TRACE_SUFFIX)
}

pub(super) fn writes(path: &Path) -> bool {
    prefix_of(path).is_some() || [AGENTS_SUFFIX, MARKERS_SUFFIX].iter().any(|suffix| name_of(path).ends_with(suffix))
}

/// For a file of dispatches, the start of its name, which the other files of its process share.
pub(super) fn prefix_of(path: &Path) -> Option<&str> {
    let name = name_of(path);
    [COUNTERS_SUFFIX, CONVERTED_SUFFIX, TRACE_SUFFIX].iter().find_map(|suffix| name.strip_suffix(suffix))
}

/// Another file of the process that wrote `counters`, if it exists.
fn beside(counters: &Path, suffix: &str) -> Option<PathBuf> {
    folder::beside(counters, prefix_of(counters)?, suffix)
}

/// The GPUs that the file beside `counters` describes, by each label that `--agent-index` may give them.
fn read_agents(counters: &Path) -> Result<HashMap<String, Agent>, Error> {
    let Some(path) = beside(counters, AGENTS_SUFFIX) else { return Ok(HashMap::new()) };
    let mut file = CsvFile::open(&path)?;
    let (kind, node, logical_node) =
        (file.require("Agent_Type")?, file.require("Node_Id")?, file.require("Logical_Node_Id")?);
    let (mut gpus, mut count) = (HashMap::new(), 0);
    while file.advance()? {
        if file.bytes(kind) == b"GPU" {
            let agent = Agent { number: count, facts: Arc::new(gpu_of(&file)?) };
            let (node, logical_node) = (file.id(node)?, file.id(logical_node)?);
            gpus.entry(format!("Agent {node}")).or_insert_with(|| agent.clone());
            // The logical id is the default, so it wins where the two differ. Before ROCm 7.0 it was written bare.
            for label in [format!("Agent {logical_node}"), logical_node.to_string(), format!("GPU {count}")] {
                gpus.insert(label, agent.clone());
            }
            count += 1;
        }
    }
    Ok(gpus)
}

fn gpu_of(file: &CsvFile) -> Result<Gpu, Error> {
    let number = |heading| Ok::<_, Error>(file.find(heading)?.map_or(Ok(0.0), |column| file.number(column))? as u32);
    let topology = Topology {
        compute_units: number("Cu_Count")?,
        xccs: number("Num_Xcc")?,
        shader_engines: number("Num_Shader_Banks")?,
        arrays_per_engine: number("Simd_Arrays_Per_Engine")?,
        simds_per_cu: number("Simd_Per_Cu")?,
        wave_size: number("Wave_Front_Size")?,
        waves_per_simd: number("Max_Waves_Per_Simd")?,
        max_clock_mhz: number("Max_Engine_Clk_Fcompute")?,
    };
    let product = file.find("Product_Name")?.map(|column| file.text(column)).unwrap_or_default();
    Ok(Gpu::new(&file.text(file.require("Name")?), &product, topology))
}
