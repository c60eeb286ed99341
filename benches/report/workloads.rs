//! Large recordings, made by repeating the dispatches of one of rocprof-compute's workloads in the long form.

use std::fs;
use std::path::{Path, PathBuf};

use csv::StringRecord;
use indexmap::{IndexMap, IndexSet};
use rusqlite::{Connection, params};

use crate::Fallible;

/// Each repeat starts this much later than the one before.
const PERIOD_NS: u64 = 1_000_000_000;
pub const GUID: &str = "00000000-0000-7000-8000-000000000000";

/// The tables that a report reads. That of the values has all its real columns, which decide how fast it is scanned.
pub const SCHEMA: &str = r#"
CREATE TABLE rocpd_metadata_X AS SELECT 'schema_version' AS tag, '3.0.1' AS value;
CREATE TABLE rocpd_info_node_X AS SELECT 'host' AS hostname;
CREATE TABLE rocpd_info_agent_X (id, type, logical_index, name, product_name, extdata, type_index);
CREATE TABLE rocpd_info_kernel_symbol_X AS SELECT 1 AS id, 'k' AS kernel_name, 'k' AS display_name,
    0 AS group_segment_size, 8 AS arch_vgpr_count, 0 AS accum_vgpr_count, 16 AS sgpr_count;
CREATE TABLE rocpd_info_pmc_X (id, name, block DEFAULT '', is_derived DEFAULT 1);
CREATE TABLE rocpd_kernel_dispatch_X (event_id, dispatch_id, start, "end", grid_size_x, workgroup_size_x, pid DEFAULT 1,
    agent_id DEFAULT 1, kernel_id DEFAULT 1, grid_size_y DEFAULT 1, grid_size_z DEFAULT 1, workgroup_size_y DEFAULT 1,
    workgroup_size_z DEFAULT 1, group_segment_size DEFAULT 0, private_segment_size DEFAULT 0);
CREATE TABLE rocpd_pmc_event_X
    (id INTEGER PRIMARY KEY, guid TEXT, event_id INTEGER, pmc_id INTEGER, value REAL, extdata JSONB DEFAULT '{}');
"#;

/// One `results_*.csv`.
struct Table {
    headings: StringRecord,
    /// The rows of each dispatch.
    dispatches: Vec<Vec<StringRecord>>,
}

/// Copies the workload with `count` dispatches: of its own kernels, or each of another.
pub fn write_csv(from: &Path, to: &Path, count: u64, has_distinct_kernels: bool) -> Fallible<()> {
    fs::create_dir(to)?;
    for entry in fs::read_dir(from)? {
        let entry = entry?;
        let (source, target) = (entry.path(), to.join(entry.file_name()));
        if source.is_dir() {
            write_csv(&source, &target, count, has_distinct_kernels)?;
        } else if is_table(&source) {
            Table::read(&source)?.write_csv(&target, count, has_distinct_kernels)?;
        } else {
            fs::write(target, fs::read(source)?)?;
        }
    }
    Ok(())
}

/// The same values as [`write_csv`] gives, as a database for each pass.
pub fn write_rocpd(from: &Path, to: &Path, count: u64) -> Fallible<()> {
    let system: IndexMap<String, String> =
        csv::Reader::from_path(from.join("sysinfo.csv"))?.deserialize().next().ok_or("sysinfo.csv is empty")??;
    let fact = |name: &str| system[name].parse::<u32>();
    let agent = serde_json::json!({
        "cu_count": fact("cu_per_gpu")?,
        "num_xcc": fact("num_xcd")?,
        "num_shader_banks": fact("se_per_gpu")?,
        "simd_per_cu": fact("simd_per_cu")?,
        "wave_front_size": fact("wave_size")?,
        "max_waves_per_simd": fact("max_waves_per_cu")? / fact("simd_per_cu")?,
        "max_engine_clk_fcompute": fact("max_sclk")?,
    });
    let paths = fs::read_dir(from)?.map(|entry| Ok(entry?.path())).collect::<Fallible<Vec<PathBuf>>>()?;
    for (number, path) in (1..).zip(paths.iter().filter(|path| is_table(path))) {
        let folder = to.join(format!("pass_{number}"));
        fs::create_dir_all(&folder)?;
        let connection = Connection::open(folder.join("1_results.db"))?;
        connection.execute_batch(&format!("BEGIN; {SCHEMA}"))?;
        let gpu = params![system["gpu_arch"], system["gpu_model"], agent.to_string()];
        connection.execute("INSERT INTO rocpd_info_agent_X VALUES (1, 'GPU', 1, ?, ?, ?, 0)", gpu)?;
        Table::read(path)?.write_rocpd(&connection, count)?;
        connection.execute_batch("COMMIT")?;
    }
    Ok(())
}

fn is_table(path: &Path) -> bool {
    path.file_name().is_some_and(|name| name.to_string_lossy().starts_with("results_"))
}

impl Table {
    fn read(path: &Path) -> Fallible<Self> {
        let mut reader = csv::Reader::from_path(path)?;
        let mut table = Self { headings: reader.headers()?.clone(), dispatches: Vec::new() };
        let id = table.column("Dispatch_ID")?;
        let rows = reader.records().collect::<Result<Vec<_>, _>>()?;
        table.dispatches = rows.chunk_by(|a, b| a[id] == b[id]).map(Vec::from).collect();
        Ok(table)
    }

    fn column(&self, heading: &str) -> Fallible<usize> {
        Ok(self.headings.iter().position(|own| own == heading).ok_or(format!("there is no column {heading}"))?)
    }

    /// The start and the end of repeat `id`.
    fn times(&self, row: &StringRecord, id: u64) -> Fallible<[u64; 2]> {
        let time = |heading| Fallible::Ok(row[self.column(heading)?].parse::<u64>()? + id * PERIOD_NS);
        Ok([time("Start_Timestamp")?, time("End_Timestamp")?])
    }

    fn write_csv(&self, path: &Path, count: u64, has_distinct_kernels: bool) -> Fallible<()> {
        let mut writer = csv::Writer::from_path(path)?;
        writer.write_record(&self.headings)?;
        let (name, value, kernel) =
            (self.column("Counter_Name")?, self.column("Counter_Value")?, self.column("Kernel_Name")?);
        for (id, rows) in (0..count).zip(self.dispatches.iter().cycle()) {
            let mut cells: Vec<String> = rows[0].iter().map(Into::into).collect();
            let [start, end] = self.times(&rows[0], id)?;
            for (heading, number) in [("Dispatch_ID", id), ("Start_Timestamp", start), ("End_Timestamp", end)] {
                cells[self.column(heading)?] = number.to_string();
            }
            if has_distinct_kernels {
                cells[kernel] = format!("k{id}::{}", cells[kernel]);
            }
            for row in rows {
                row[name].clone_into(&mut cells[name]);
                row[value].clone_into(&mut cells[value]);
                writer.write_record(&cells)?;
            }
        }
        Ok(writer.flush()?)
    }

    fn write_rocpd(&self, connection: &Connection, count: u64) -> Fallible<()> {
        let (name, value) = (self.column("Counter_Name")?, self.column("Counter_Value")?);
        let (grid, workgroup) = (self.column("Grid_Size")?, self.column("Workgroup_Size")?);
        let mut add_dispatch = connection.prepare(
            "INSERT INTO rocpd_kernel_dispatch_X (event_id, dispatch_id, start, \"end\", grid_size_x, workgroup_size_x) \
             VALUES (?1, ?1, ?2, ?3, ?4, ?5)",
        )?;
        let mut add_value =
            connection.prepare("INSERT INTO rocpd_pmc_event_X (guid, event_id, pmc_id, value) VALUES (?, ?, ?, ?)")?;
        let mut counters = IndexSet::new();
        for (id, rows) in (0..count).zip(self.dispatches.iter().cycle()) {
            let [start, end] = self.times(&rows[0], id)?.map(u64::cast_signed);
            let (grid, workgroup): (i64, i64) = (rows[0][grid].parse()?, rows[0][workgroup].parse()?);
            add_dispatch.execute(params![id.cast_signed(), start, end, grid, workgroup])?;
            for row in rows {
                let counter = counters.insert_full(&row[name]).0 as i64;
                add_value.execute(params![GUID, id.cast_signed(), counter, row[value].parse::<f64>()?])?;
            }
        }
        for (id, name) in (0_i64..).zip(counters) {
            connection.execute("INSERT INTO rocpd_info_pmc_X (id, name) VALUES (?, ?)", params![id, name])?;
        }
        Ok(())
    }
}
