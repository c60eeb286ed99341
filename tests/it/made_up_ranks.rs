//! The results of `run --once` for a made-up job of many ranks, recorded by the library's own ledger.

use std::fs;
use std::path::Path;

use rocpmc_tool::format::{Gpu, Heading, Launch};
use rocpmc_tool::{Dispatch, Ledger, Symbol, Writer};

pub struct Job {
    pub ranks: u32,
    pub kernels: u64,
    /// Each rank launches each kernel this often.
    pub dispatches: u64,
    /// The counters of each pass.
    pub passes: Vec<Vec<String>>,
    /// The first kernel has two shapes, the second runs partly outside captures, and the third lacks times and values.
    pub has_gaps: bool,
}

impl Job {
    pub fn record(&self, folder: &Path) {
        for rank in 0..self.ranks {
            let folder = folder.join(format!("rank_{rank}"));
            fs::create_dir_all(&folder).unwrap();
            self.record_rank(rank, &folder);
        }
    }

    fn record_rank(&self, rank: u32, folder: &Path) {
        let heading = Heading { pid: 1000 + u64::from(rank), host: format!("node{}", rank / 8), rank: Some(rank) };
        let (mut ledger, writer) =
            (Ledger::new(&heading, rank.into(), str::to_owned), Writer::create(folder, &heading).unwrap());
        let gpu =
            ledger.add_gpu(Gpu { node: 2 + rank % 8, index: Some(rank % 8), passes: self.passes.clone(), ..mi300x() });
        for kernel in 0..self.kernels {
            let name =
                format!("void model::layer_{kernel}<256, float, Epilogue<Bias, Gelu>>(float const*, float*, int)");
            ledger.load_kernel(kernel, Symbol { name, ..Symbol::default() });
        }
        let mut now = 1_400_000_000_000_000 + u64::from(rank);
        for id in 0..self.kernels * self.dispatches {
            let (kernel_id, step) = (id % self.kernels, id / self.kernels);
            let has_gap = |kernel, every| self.has_gaps && kernel_id == kernel && step % every == 0;
            let launch =
                Launch { grid: if has_gap(0, 3) { 1 << 22 } else { 1 << 20 }, workgroup: 256, ..Launch::default() };
            let pass =
                ledger.launch(&Dispatch { gpu, kernel_id, id, launch, range: None, is_outside_capture: has_gap(1, 2) });
            let noise = (id + u64::from(rank)).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 52;
            let end = if has_gap(2, 7) { now } else { now + 20_000 + 100 * kernel_id + noise };
            if pass.is_some() {
                let count = |column| {
                    if column == 1 && has_gap(2, 5) { f64::NAN } else { (16_384 + column * (9_973 + noise)) as f64 }
                };
                ledger.count(id, now, end, |pass| (0..self.passes[pass].len() as u64).map(count).collect());
            }
            ledger.finish(id, now, end);
            now = end + 2_000;
            // A ledger stops counting once too much is unwritten.
            if id % 50_000 == 0 {
                writer.write(&ledger.take_changes()).unwrap();
            }
        }
        ledger.end("");
        writer.write(&ledger.take_changes()).unwrap();
    }
}

fn mi300x() -> Gpu {
    Gpu {
        arch: "gfx942".into(),
        product: "AMD Instinct MI300X".into(),
        compute_units: 304,
        xccs: 8,
        shader_engines: 32,
        arrays_per_engine: 1,
        simds_per_cu: 4,
        wave_size: 64,
        waves_per_simd: 8,
        max_clock_mhz: 2100,
        ..Gpu::default()
    }
}
