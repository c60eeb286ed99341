//! Writes the newest version of the format.

use super::*;

/// Every whole number below this is exact as a float.
const EXACT_BELOW: f64 = (1_u64 << 53) as f64;

/// Bytes on their way to a file.
#[derive(Default)]
pub(crate) struct Encoder(pub Vec<u8>);

/// A number that may be absent is written one higher, and zero says that there is none.
fn optional(number: Option<impl TryInto<u64>>) -> u64 {
    number.and_then(|number| number.try_into().ok()).map_or(0, |number| number + 1)
}

impl Encoder {
    pub fn heading(&mut self, heading: &Heading) {
        self.0.extend(MAGIC);
        self.numbers([VERSION, heading.pid, optional(heading.rank)]);
        self.text(&heading.host);
    }

    /// A tally ends with its totals.
    pub fn entry(&mut self, entry: &Entry) {
        let mut fields = Self::default();
        self.0.push(fields.fields_of(entry));
        self.numbers([fields.0.len() as u64]);
        self.0.extend(fields.0);
    }

    /// Returns the entry's tag.
    fn fields_of(&mut self, entry: &Entry) -> u8 {
        match entry {
            Entry::Gpu(gpu) => {
                self.gpu(gpu);
                GPU
            }
            Entry::Kernel(Kernel { gpu, name, registers }) => {
                self.numbers([*gpu as u64]);
                self.text(name);
                self.numbers([registers.vector, registers.accumulator, registers.scalar]);
                KERNEL
            }
            Entry::Range(Range { outer, name }) => {
                self.numbers([optional(*outer)]);
                self.text(name);
                RANGE
            }
            Entry::Tally(Tally { kernel, shape, range, totals }) => {
                self.numbers([*kernel as u64, optional(*shape), optional(*range)]);
                self.0.extend(totals.to_bytes());
                TALLY
            }
            Entry::Sample(sample) => {
                self.sample(sample);
                SAMPLE
            }
            Entry::Note(note) => {
                self.text(note);
                NOTE
            }
            Entry::End(End { failure, unfinished }) => {
                self.text(failure);
                self.numbers([*unfinished]);
                END
            }
        }
    }

    fn gpu(&mut self, gpu: &Gpu) {
        self.numbers([gpu.node]);
        self.text(&gpu.arch);
        self.text(&gpu.product);
        self.numbers([gpu.compute_units, gpu.xccs, gpu.shader_engines, gpu.arrays_per_engine]);
        self.numbers([gpu.simds_per_cu, gpu.wave_size, gpu.waves_per_simd, gpu.max_clock_mhz]);
        self.numbers([gpu.passes.len() as u64]);
        for counters in &gpu.passes {
            self.numbers([counters.len() as u64]);
            counters.iter().for_each(|name| self.text(name));
        }
        self.numbers([optional(gpu.index)]);
    }

    fn sample(&mut self, sample: &Sample) {
        let Launch { grid, workgroup, lds_bytes, scratch_bytes } = sample.launch;
        self.numbers([sample.tally as u64, optional(sample.pass), sample.number, sample.stands_for]);
        self.numbers([grid, workgroup, lds_bytes.into(), scratch_bytes.into()]);
        self.numbers([sample.start, sample.nanoseconds, sample.values.len() as u64]);
        for value in &sample.values {
            // A count is written one higher. Zero says that the bytes of a float follow.
            if (0.0..EXACT_BELOW).contains(value) && value.fract() == 0.0 {
                self.numbers([*value as u64 + 1]);
            } else {
                self.0.push(0);
                self.0.extend(value.to_le_bytes());
            }
        }
    }

    fn numbers(&mut self, numbers: impl IntoIterator<Item: Into<u64>>) {
        for number in numbers {
            let mut rest: u64 = number.into();
            while rest >= 0x80 {
                self.0.push(rest as u8 | 0x80);
                rest >>= 7;
            }
            self.0.push(rest as u8);
        }
    }

    fn text(&mut self, text: &str) {
        let bytes = &text.as_bytes()[..text.len().min(MAX_TEXT_BYTES)];
        self.numbers([bytes.len() as u64]);
        self.0.extend(bytes);
    }
}
