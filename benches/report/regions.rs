//! How the cost of `report --by region` grows with the number of ROCTx ranges.

use std::fs::File;
use std::io::{BufWriter, Write};
use std::path::Path;

use crate::{Cost, Fallible, median_of, report, write_pass};

/// A step is a range around this many operators, each of which is a range with one dispatch.
const OPERATORS_IN_STEP: u64 = 200;

pub fn costs() -> Fallible<()> {
    let mut smaller: Option<Cost> = None;
    for ranges in [100_000, 1_000_000] {
        let folder = tempfile::tempdir()?;
        write_pass(&folder.path().join("1_counter_collection.csv"), &["SQ_WAVES"].into(), ranges)?;
        write_markers(&folder.path().join("1_marker_api_trace.csv"), ranges)?;
        let cost = median_of(3, report(folder.path()).args(["--arch", "mi300x", "--by", "region"]))?;
        print!("{ranges} ranges: {:.2} s, {:.0} MB", cost.seconds, cost.megabytes);
        if let Some(Cost { seconds, megabytes }) = smaller {
            print!(
                ", {:.1} times the time and {:.1} times the memory",
                cost.seconds / seconds,
                cost.megabytes / megabytes
            );
        }
        println!();
        smaller = Some(cost);
    }
    Ok(())
}

/// The ranges have the ids of the dispatches that [`write_pass`] writes, and messages as PyTorch's.
fn write_markers(path: &Path, ranges: u64) -> Fallible<()> {
    let mut file = BufWriter::new(File::create(path)?);
    writeln!(file, "Function,Thread_Id,Correlation_Id,Start_Timestamp,End_Timestamp")?;
    for id in 1..=ranges {
        let start = 1_400_000_000_000_000 + 50_000 * id - 5_000;
        match id % OPERATORS_IN_STEP {
            0 => writeln!(file, "step,77,{id},{start},{}", start + 50_000 * OPERATORS_IN_STEP - 1)?,
            operator => {
                writeln!(file, "\"aten::op_{operator}, seq = {id}, op_id = {id}\",77,{id},{start},{}", start + 900)?
            }
        }
    }
    Ok(file.flush()?)
}
