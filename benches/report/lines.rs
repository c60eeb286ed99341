//! How a report scales with the number of PC samples.

use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::path::Path;
use std::time::Instant;

const KERNELS: u64 = 50;
const INSTRUCTIONS: u64 = 2000;
const SAMPLES_OF_DISPATCH: u64 = 100;
const PREFIX: &str = "ROCPROFILER_PC_SAMPLING_INSTRUCTION";
const SAMPLES_FILE: &str = "1_pc_sampling_stochastic.csv";

/// Writes made-up stochastic samples, spread evenly over 100,000 instructions, with their kernel trace.
pub fn write(folder: &Path, samples: u64) -> io::Result<()> {
    let mut trace = BufWriter::new(File::create(folder.join("1_kernel_trace.csv"))?);
    let mut file = BufWriter::new(File::create(folder.join(SAMPLES_FILE))?);
    writeln!(trace, "Dispatch_Id,Kernel_Name")?;
    writeln!(
        file,
        "Sample_Timestamp,Exec_Mask,Dispatch_Id,Instruction,Instruction_Comment,Correlation_Id,Wave_Issued_Instruction,\
         Instruction_Type,Stall_Reason,Wave_Count"
    )?;
    let mut chance = fastrand::Rng::with_seed(1);
    for dispatch in 1..=samples / SAMPLES_OF_DISPATCH {
        let kernel = dispatch % KERNELS;
        writeln!(trace, "{dispatch},\"step<{kernel}>(double*, int)\"")?;
        for _ in 0..SAMPLES_OF_DISPATCH {
            let (at, issued) = (chance.u64(..INSTRUCTIONS), chance.u8(..2));
            let reason = ["ALU_DEPENDENCY", "ARBITER_NOT_WIN", "OTHER_WAIT"][chance.usize(..3)];
            writeln!(
                file,
                "390705261841337,{},{dispatch},\"v_add_f32_e32 v{}, v0, v2\",\"/home/user/app/src/step_{kernel}.hip:{}\",\
                 {dispatch},{issued},\"{PREFIX}_TYPE_VALU\",\"{PREFIX}_NOT_ISSUED_REASON_{reason}\",4",
                u64::MAX,
                at % 10,
                1 + at / 10
            )?;
        }
    }
    trace.flush()?;
    file.flush()
}

/// Returns the time that it takes only to read the bytes of the samples.
pub fn seconds_to_read(folder: &Path) -> io::Result<f64> {
    let began = Instant::now();
    io::copy(&mut io::BufReader::with_capacity(1 << 18, File::open(folder.join(SAMPLES_FILE))?), &mut io::sink())?;
    Ok(began.elapsed().as_secs_f64())
}
