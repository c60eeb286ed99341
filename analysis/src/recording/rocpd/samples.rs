//! The table of PC samples, which came with schema 3.1.

use std::path::Path;

use foldhash::HashMap;
use rocpmc_core::files::Error;

use super::{Problem, Tables, open, suffixes};
use crate::recording::sample_counts::{Counts, WaveState};

const SAMPLES_TABLE: &str = "rocpd_gpu_pc_sample";

/// The tables of one process that has samples.
pub(crate) struct SampledProcess {
    suffix: String,
    pub id: i64,
}

/// A file that cannot be read has none. Its fault is told when it is read for counters.
pub(crate) fn sampled_processes(path: &Path) -> Vec<SampledProcess> {
    let Ok(connection) = open(path) else { return Vec::new() };
    let with_samples = |suffix: String| {
        let table = Tables { connection: &connection, suffix: &suffix }.name(SAMPLES_TABLE);
        let id = connection.query_row(&format!("SELECT pid FROM {table}"), [], |row| row.get(0)).ok()?;
        Some(SampledProcess { suffix, id })
    };
    suffixes(&connection).unwrap_or_default().into_iter().filter_map(with_samples).collect()
}

impl SampledProcess {
    /// Adds the process's samples in the database at `path` to `counts`.
    pub(crate) fn add_to(&self, path: &Path, counts: &mut Counts) -> Result<(), Error> {
        let mut read = || Tables { connection: &open(path)?, suffix: &self.suffix }.read_samples(counts);
        read().map_err(|problem| problem.in_file(path))
    }
}

/// The id of a code object and an offset into it.
type Address = (Option<i64>, Option<i64>);

impl Tables<'_> {
    fn read_samples(&self, counts: &mut Counts) -> Result<(), Problem> {
        self.schema()?;
        let (kernels, mut instructions) = (self.kernels_of_dispatches(counts)?, self.instructions(counts)?);
        let (unknown, table) = (counts.kernel(""), self.name(SAMPLES_TABLE));
        let query =
            format!("SELECT code_object_id, code_object_offset, dispatch_id, wave_issued, stall_reason FROM {table}");
        self.each_row(&query, |row| {
            let address: Address = (row.get(0)?, row.get(1)?);
            let instruction = *instructions.entry(address).or_insert_with(|| match address {
                // Code object 0 stands for code that the profiler does not know.
                (Some(object @ 1..), Some(offset)) => counts.address(object, offset),
                _ => counts.instruction(String::new(), String::new()),
            });
            let kernel = row.get::<_, Option<i64>>(2)?.and_then(|dispatch| kernels.get(&dispatch));
            let state = match row.get::<_, Option<bool>>(3)? {
                None => WaveState::Unknown,
                Some(true) => WaveState::Issued,
                Some(false) => WaveState::stall_numbered(row.get(4)?),
            };
            counts.add(*kernel.unwrap_or(&unknown), instruction, state);
            Ok(())
        })
    }

    /// Returns each dispatch's kernel, as a position in [`Counts::kernels`].
    fn kernels_of_dispatches(&self, counts: &mut Counts) -> Result<HashMap<i64, usize>, Problem> {
        let (symbols, mut kernels) = (self.symbols()?, HashMap::default());
        self.each_row(&format!("SELECT dispatch_id, kernel_id FROM {}", self.name("rocpd_kernel_dispatch")), |row| {
            let id = row.get(1)?;
            let symbol = symbols.get(&id).ok_or(Problem::Dangling("kernel", id))?;
            kernels.insert(row.get(0)?, counts.kernel(&symbol.name));
            Ok(())
        })?;
        Ok(kernels)
    }

    /// Returns the instructions that have been decoded, as positions in [`Counts::instructions`].
    fn instructions(&self, counts: &mut Counts) -> Result<HashMap<Address, usize>, Problem> {
        let query = format!(
            "SELECT code_object_id, code_object_offset, instruction, comment FROM {} WHERE instruction <> ''",
            self.name("rocpd_disassembly_data")
        );
        let mut instructions = HashMap::default();
        self.each_row(&query, |row| {
            let text = |column| row.get_ref(column).map(|cell| cell.as_bytes().unwrap_or_default());
            let [text, comment] = [text(2)?, text(3)?].map(|bytes| String::from_utf8_lossy(bytes).into());
            instructions.insert((row.get(0)?, row.get(1)?), counts.instruction(text, comment));
            Ok(())
        })?;
        Ok(instructions)
    }
}
