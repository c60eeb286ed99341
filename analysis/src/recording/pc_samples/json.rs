//! The samples in rocprofv3's JSON output, which rocprof-compute keeps too. The file is read as a stream.

use std::fs::File;
use std::io::{BufReader, Read};
use std::path::Path;
use std::sync::LazyLock;

use encoding_rs_io::DecodeReaderBytesBuilder;
use flate2::read::MultiGzDecoder;
use foldhash::HashMap;
use regex::bytes::Regex;
use rocpmc_core::files::Error;
use serde::Deserialize;
use serde::de::{self, Deserializer, MapAccess, Visitor};

use super::sieve::{Sample, Sieve};
use crate::recording::folder::is_gzipped;
use crate::recording::sample_counts::{Counts, WaveState};

/// The list of sampled instructions follows only the descriptions of agents and counters, which are shorter than this.
const HEAD_BYTES: u64 = 32 << 20;

#[derive(Deserialize)]
struct Output {
    #[serde(rename = "rocprofiler-sdk-tool")]
    processes: Vec<Process>,
}

#[derive(Deserialize)]
struct Process {
    strings: Strings,
    kernel_symbols: Vec<Symbol>,
    buffer_records: Records,
}

#[derive(Deserialize)]
struct Strings {
    pc_sample_instructions: Vec<String>,
    pc_sample_comments: Vec<String>,
}

#[derive(Deserialize)]
struct Symbol {
    kernel_id: u64,
    formatted_kernel_name: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Records {
    kernel_dispatch: Vec<Dispatch>,
    pc_sample_host_trap: Vec<Listed>,
    pc_sample_stochastic: Vec<Listed>,
}

#[derive(Deserialize)]
struct Dispatch {
    dispatch_info: DispatchInfo,
}

#[derive(Deserialize)]
struct DispatchInfo {
    dispatch_id: u32,
    kernel_id: u64,
}

/// An item in a list of samples.
enum Listed {
    Parsed(Sample),
    /// The sieve took samples here, which are at this position in its series.
    Sieved(u32),
}

#[derive(Deserialize)]
struct WrittenSample {
    record: Record,
    inst_index: i32,
}

#[derive(Deserialize)]
struct Record {
    dispatch_id: u32,
    wave_issued: Option<u8>,
    snapshot: Option<Snapshot>,
}

#[derive(Deserialize)]
struct Snapshot {
    stall_reason: String,
}

// An untagged enum would first copy every field of a sample.
impl<'de> Deserialize<'de> for Listed {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(ListedVisitor)
    }
}

struct ListedVisitor;

impl<'de> Visitor<'de> for ListedVisitor {
    type Value = Listed;

    fn expecting(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        formatter.write_str("a PC sample")
    }

    fn visit_u64<E: de::Error>(self, position: u64) -> Result<Listed, E> {
        position.try_into().map(Listed::Sieved).map_err(E::custom)
    }

    fn visit_map<A: MapAccess<'de>>(self, fields: A) -> Result<Listed, A::Error> {
        let WrittenSample { record, inst_index } =
            Deserialize::deserialize(de::value::MapAccessDeserializer::new(fields))?;
        let state = match (record.wave_issued, record.snapshot) {
            (Some(issued), Some(snapshot)) => WaveState::of(issued != 0, &snapshot.stall_reason)
                .ok_or_else(|| de::Error::custom("a stall_reason is not one of the SDK's reasons"))?,
            _ => WaveState::Unknown,
        };
        Ok(Listed::Parsed(Sample { dispatch: record.dispatch_id, instruction: inst_index, state }))
    }
}

fn open(path: &Path) -> std::io::Result<impl Read> {
    let file = File::open(path)?;
    let bytes: Box<dyn Read> = if is_gzipped(path) { Box::new(MultiGzDecoder::new(file)) } else { Box::new(file) };
    Ok(DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(bytes))
}

/// Looks only at the start of the file, since one that has a trace and no samples may be very long.
pub(super) fn has_samples(path: &Path) -> bool {
    static FILLED_LIST: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r#"(?-u)"pc_sample_instructions"\s*:\s*\[\s*""#).expect("the pattern is valid"));
    let mut head = Vec::new();
    open(path).and_then(|file| file.take(HEAD_BYTES).read_to_end(&mut head)).is_ok() && FILLED_LIST.is_match(&head)
}

/// Adds the samples at `path` to `counts`.
pub(super) fn read(path: &Path, counts: &mut Counts) -> Result<(), Error> {
    let damaged = |problem: String| Error::content(path, format!("it is cut short or damaged: {problem}"));
    let mut sieve = Sieve::new(open(path).map_err(|cause| Error::read(path, cause))?);
    // The parser's lines and columns are not the file's, since it does not see the samples.
    let unplaced = |cause: serde_json::Error| cause.to_string().split(" at line ").next().unwrap_or_default().into();
    let output: Output = serde_json::from_reader(BufReader::new(&mut sieve)).map_err(unplaced).map_err(damaged)?;
    let (unknown, undecoded) = (counts.kernel(""), counts.instruction(String::new(), String::new()));
    for Process { strings, kernel_symbols, buffer_records: records } in output.processes {
        let symbols: HashMap<u64, usize> = kernel_symbols
            .iter()
            .map(|symbol| (symbol.kernel_id, counts.kernel(&symbol.formatted_kernel_name)))
            .collect();
        let dispatches = records.kernel_dispatch.iter().map(|dispatch| &dispatch.dispatch_info);
        let kernels: HashMap<u32, usize> =
            dispatches.filter_map(|info| Some((info.dispatch_id, *symbols.get(&info.kernel_id)?))).collect();
        let texts = strings.pc_sample_instructions.into_iter().zip(strings.pc_sample_comments);
        let instructions: Vec<usize> = texts.map(|(text, comment)| counts.instruction(text, comment)).collect();
        for listed in records.pc_sample_host_trap.into_iter().chain(records.pc_sample_stochastic) {
            let samples = match listed {
                Listed::Parsed(sample) => Some(vec![sample]),
                Listed::Sieved(position) => sieve.series.get_mut(position as usize).map(std::mem::take),
            };
            for sample in samples.ok_or_else(|| damaged("a sample is only a number".into()))? {
                let instruction =
                    usize::try_from(sample.instruction).map_or(Some(&undecoded), |at| instructions.get(at));
                let instruction = instruction
                    .ok_or_else(|| damaged(format!("it does not list instruction {}", sample.instruction)))?;
                counts.add(kernels.get(&sample.dispatch).copied().unwrap_or(unknown), *instruction, sample.state);
            }
        }
    }
    Ok(())
}
