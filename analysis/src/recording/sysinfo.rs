//! What a workload of rocprof-compute says about its machine: `sysinfo.csv`, and the peaks that it measured.

use std::path::Path;
use std::sync::Arc;

use super::Warning;
use super::csv_file::CsvFile;
use rocpmc_core::catalog::{Fact, Gpu, Product, Release, Topology, Typical};
use rocpmc_core::files::Error;

pub(super) const SYSTEM_FILE: &str = "sysinfo.csv";
pub(super) const PEAKS_FILE: &str = "roofline.csv";
/// The headings under which Omniperf 1, as rocprof-compute was first called, gives facts. Its GPUs are one die.
const OMNIPERF_FACTS: [(&str, Fact); 10] = [
    ("numSE", Fact::ShaderEngines),
    ("numCU", Fact::ComputeUnits),
    ("numSIMD", Fact::SimdsPerComputeUnit),
    ("waveSize", Fact::WaveSize),
    ("maxWavesPerCU", Fact::WavesPerComputeUnit),
    ("sclk", Fact::ClockMhz),
    ("mclk", Fact::MemoryClockMhz),
    ("L2Banks", Fact::L2Channels),
    ("LDSBanks", Fact::LdsBanks),
    ("numSQC", Fact::ScalarCaches),
];

#[derive(Default)]
pub(super) struct Machine {
    pub host: String,
    pub release: Option<Release>,
    pub gpu: Option<Arc<Gpu>>,
    pub warning: Option<Warning>,
}

/// All is unknown if `folder` has no such file.
pub(super) fn read(folder: &Path) -> Result<Machine, Error> {
    let path = folder.join(SYSTEM_FILE);
    if !path.exists() {
        return Ok(Machine::default());
    }
    let mut file = CsvFile::open(&path)?;
    let arch = file.require("gpu_arch gpu_soc")?;
    if !file.advance()? {
        return Err(Error::content(&path, "it describes no GPU; restore it, or remove it and name the architecture"));
    }
    let text = |headings| Ok::<_, Error>(file.find_any(headings)?.map(|column| file.text(column)).unwrap_or_default());
    let mut gpu = Gpu::new(&file.text(arch), &text("gpu_model name")?, Topology::default());
    let mut named = Vec::from(Fact::NAMED);
    named.push(("num_gl1c", Fact::named("num_gl1c")));
    if file.has("numCU") {
        named.extend(OMNIPERF_FACTS);
    }
    for (heading, fact) in named {
        if let Some(column) = file.find(heading)?
            && let Some(value) = known_number(&file, column)?
        {
            gpu.facts.insert(fact, value);
        }
    }
    // The column is left out for GPUs that are one die.
    if !file.has("num_xcd") && Typical::named(&gpu.arch).topology.xccs == 1 {
        gpu.facts.insert(Fact::Xccs, 1.0);
    }
    // Some releases leave out the memory's channels, which the product's name then gives.
    if let Some(product) = Product::described(&gpu.product, &gpu.arch, &gpu.topology()) {
        gpu.facts.entry(Fact::MemoryChannels).or_insert(product.memory.channels.into());
    }
    // Omniperf 1 gives the memory's peak, in GB/s, in place of its channels.
    if let (Some(column), Some(megahertz), Some(bytes)) =
        (file.find("hbmBW")?, gpu.fact(&Fact::MemoryClockMhz), gpu.fact(&Fact::MemoryChannelBytes))
        && let Some(peak) = known_number(&file, column)?
    {
        gpu.facts.entry(Fact::MemoryChannels).or_insert((peak * 1e3 / (megahertz * bytes)).round());
    }
    let warning =
        add_peaks(&folder.join(PEAKS_FILE), &mut gpu).err().map(|cause| Warning::UnreadablePeaks(cause.to_string()));
    Ok(Machine {
        host: text("hostname host_name")?,
        release: text("rocm_version host_rocmver")?.parse().ok(),
        gpu: Some(Arc::new(gpu)),
        warning,
    })
}

/// Column X becomes the fact `X_empirical_peak`. It has a row for each GPU, and rocprof-compute takes the first.
fn add_peaks(path: &Path, gpu: &mut Gpu) -> Result<(), Error> {
    if !path.exists() {
        return Ok(());
    }
    let mut file = CsvFile::open(path)?;
    file.require("device")?;
    if !file.advance()? {
        return Ok(());
    }
    let mut peaks = Vec::new();
    for (column, heading) in file.headings.iter().enumerate() {
        let is_peak = ["Bw", "Flops", "Ops"].iter().any(|ending| heading.ends_with(ending));
        if is_peak && let Some(value) = known_number(&file, column)? {
            peaks.push((Fact::named(&format!("{heading}_empirical_peak")), value));
        }
    }
    gpu.facts.extend(peaks);
    Ok(())
}

/// rocprof-compute writes 0 or N/A for what it could not find out.
fn known_number(file: &CsvFile, column: usize) -> Result<Option<f64>, Error> {
    if matches!(file.bytes(column), b"N/A" | b"NA" | b"None") {
        return Ok(None);
    }
    let value = file.number(column)?;
    Ok(if value > 0.0 { Some(value) } else { None })
}
