//! How a report scales with the number of PC samples, in each of rocprofv3's formats.

use std::fs::{self, File};
use std::io::{self, BufWriter, Write};
use std::path::Path;
use std::time::Instant;

use rusqlite::{Connection, params};

use super::{Cost, Fallible, median_of, report};

const KERNELS: u64 = 50;
const INSTRUCTIONS_OF_KERNEL: u64 = 2000;
const SAMPLES_OF_DISPATCH: u64 = 100;
const PREFIX: &str = "ROCPROFILER_PC_SAMPLING_INSTRUCTION";
/// Reasons for a stall, with their numbers.
const REASONS: [(&str, u8); 3] = [("ALU_DEPENDENCY", 2), ("ARBITER_NOT_WIN", 6), ("OTHER_WAIT", 8)];

struct Sample {
    dispatch: u64,
    instruction: u64,
    issued: u8,
    reason: (&'static str, u8),
}

/// The JSON of ten million samples takes 12 GB.
pub fn costs() -> Fallible<()> {
    type Writer = fn(&Path, u64) -> Fallible<()>;
    for (format, write) in [("CSV", write_csv as Writer), ("JSON", write_json), ("rocpd", write_rocpd)] {
        for samples in [1_000_000, 10_000_000] {
            let folder = tempfile::tempdir()?;
            write(folder.path(), samples / SAMPLES_OF_DISPATCH)?;
            let Cost { seconds, megabytes } = median_of(3, &mut report(folder.path()))?;
            let ratio = seconds / seconds_to_read(folder.path())?;
            println!(
                "{samples} PC samples as {format}: {seconds:.2} s, {megabytes:.0} MB, {ratio:.1} times a bare read"
            );
        }
    }
    Ok(())
}

/// Made-up stochastic samples. They are spread evenly over 100,000 instructions, which is the worst case for caches.
fn samples(dispatches: u64) -> impl Iterator<Item = Sample> {
    let mut chance = fastrand::Rng::with_seed(1);
    (0..dispatches * SAMPLES_OF_DISPATCH).map(move |position| {
        let dispatch = position / SAMPLES_OF_DISPATCH;
        let instruction = dispatch % KERNELS * INSTRUCTIONS_OF_KERNEL + chance.u64(..INSTRUCTIONS_OF_KERNEL);
        Sample { dispatch, instruction, issued: chance.u8(..2), reason: REASONS[chance.usize(..REASONS.len())] }
    })
}

fn kernel_name(kernel: u64) -> String {
    format!("step<{kernel}>(double*, int)")
}

/// Returns each instruction's text and comment.
fn code() -> Vec<(String, String)> {
    let instruction = |position| {
        let (kernel, at) = (position / INSTRUCTIONS_OF_KERNEL, position % INSTRUCTIONS_OF_KERNEL);
        (format!("v_add_f32_e32 v{}, v0, v2", at % 10), format!("/home/user/app/src/step_{kernel}.hip:{}", 1 + at / 10))
    };
    (0..KERNELS * INSTRUCTIONS_OF_KERNEL).map(instruction).collect()
}

fn write_csv(folder: &Path, dispatches: u64) -> Fallible<()> {
    let trace = (0..dispatches).map(|id| format!("{id},\"{}\"\n", kernel_name(id % KERNELS)));
    fs::write(folder.join("1_kernel_trace.csv"), format!("Dispatch_Id,Kernel_Name\n{}", String::from_iter(trace)))?;
    let (mut file, code) = (BufWriter::new(File::create(folder.join("1_pc_sampling_stochastic.csv"))?), code());
    writeln!(
        file,
        "Sample_Timestamp,Exec_Mask,Dispatch_Id,Instruction,Instruction_Comment,Correlation_Id,Wave_Issued_Instruction,\
         Instruction_Type,Stall_Reason,Wave_Count"
    )?;
    for Sample { dispatch, instruction, issued, reason: (reason, _) } in samples(dispatches) {
        let (text, comment) = &code[instruction as usize];
        writeln!(
            file,
            "390705261841337,{},{dispatch},\"{text}\",\"{comment}\",{dispatch},{issued},\"{PREFIX}_TYPE_VALU\",\
             \"{PREFIX}_NOT_ISSUED_REASON_{reason}\",4",
            u64::MAX
        )?;
    }
    Ok(file.flush()?)
}

fn write_json(folder: &Path, dispatches: u64) -> Fallible<()> {
    use serde_json::json;
    let (texts, comments): (Vec<_>, Vec<_>) = code().into_iter().unzip();
    let symbols = (0..KERNELS).map(|id| json!({ "kernel_id": id, "formatted_kernel_name": kernel_name(id) }));
    let traced = (0..dispatches).map(|id| json!({ "dispatch_info": { "dispatch_id": id, "kernel_id": id % KERNELS } }));
    let outline = json!({ "rocprofiler-sdk-tool": [{
        "strings": { "pc_sample_instructions": texts, "pc_sample_comments": comments },
        "kernel_symbols": Vec::from_iter(symbols),
        "buffer_records": { "kernel_dispatch": Vec::from_iter(traced), "pc_sample_stochastic": ["SAMPLES"] },
    }] })
    .to_string();
    let (start, end) = outline.split_once("\"SAMPLES\"").ok_or("the outline has no place for samples")?;
    // These stand for the fields that are not read, so that a sample is as long as a real one.
    let unread = |count| String::from_iter((0..count).map(|number| format!(",\"arb_state_unit_{number:05}\":0")));
    let (before, after) = (unread(13), unread(23));
    let mut file = BufWriter::new(File::create(folder.join("1_results.json"))?);
    let mut separator = start;
    for Sample { dispatch, instruction, issued, reason: (reason, _) } in samples(dispatches) {
        write!(
            file,
            "{separator}{{\"record\":{{\"flags\":0{before},\"dispatch_id\":{dispatch},\"wave_issued\":{issued},\
             \"inst_type\":\"{PREFIX}_TYPE_VALU\",\"snapshot\":{{\"stall_reason\":\"{PREFIX}_NOT_ISSUED_REASON_{reason}\"\
             {after}}}}},\"inst_index\":{instruction}}}"
        )?;
        separator = ",";
    }
    file.write_all(end.as_bytes())?;
    Ok(file.flush()?)
}

fn write_rocpd(folder: &Path, dispatches: u64) -> Fallible<()> {
    let connection = Connection::open(folder.join("1_results.db"))?;
    connection.execute_batch(&format!(
        "BEGIN; {}
         DELETE FROM rocpd_info_kernel_symbol_X;
         CREATE TABLE rocpd_disassembly_data_X (code_object_id DEFAULT 1, code_object_offset, instruction, comment);
         CREATE TABLE rocpd_gpu_pc_sample_X (id INTEGER PRIMARY KEY, guid DEFAULT '{}', timestamp DEFAULT 390705261841337,
             nid DEFAULT 1, pid DEFAULT 1, tid DEFAULT 1, agent_id DEFAULT 1, event_id DEFAULT 1, dispatch_id,
             correlation_id DEFAULT 1, exec_mask DEFAULT '18446744073709551615', code_object_id DEFAULT 1,
             code_object_offset, wave_issued, inst_type DEFAULT 1, stall_reason, wave_count DEFAULT 4);",
        super::workloads::SCHEMA,
        super::workloads::GUID
    ))?;
    let insert = |table, columns: &str| {
        let places = vec!["?"; columns.split(',').count()].join(",");
        connection.prepare(&format!("INSERT INTO rocpd_{table}_X ({columns}) VALUES ({places})"))
    };
    for id in 0..KERNELS {
        insert("info_kernel_symbol", "id, display_name")?.execute(params![id.cast_signed(), kernel_name(id)])?;
    }
    let mut add = insert("kernel_dispatch", "dispatch_id, kernel_id")?;
    (0..dispatches).try_for_each(|id| add.execute([id, id % KERNELS].map(u64::cast_signed)).map(drop))?;
    let mut add = insert("disassembly_data", "code_object_offset, instruction, comment")?;
    (0_i64..).zip(code()).try_for_each(|(at, (text, comment))| add.execute(params![at, text, comment]).map(drop))?;
    let mut add = insert("gpu_pc_sample", "dispatch_id, code_object_offset, wave_issued, stall_reason")?;
    for Sample { dispatch, instruction, issued, reason: (_, reason) } in samples(dispatches) {
        add.execute(params![dispatch.cast_signed(), instruction.cast_signed(), issued, reason])?;
    }
    Ok(connection.execute_batch("COMMIT")?)
}

/// Returns the time that it takes only to read the bytes of the files.
fn seconds_to_read(folder: &Path) -> io::Result<f64> {
    let began = Instant::now();
    for entry in fs::read_dir(folder)? {
        io::copy(&mut io::BufReader::with_capacity(1 << 18, File::open(entry?.path())?), &mut io::sink())?;
    }
    Ok(began.elapsed().as_secs_f64())
}
