//! Reads every version of the format.

use std::io::{self, ErrorKind, Read};

use super::*;

const MAX_LIST: u64 = 1 << 16;
const MAX_ENTRY_BYTES: usize = 16 << 20;

/// Reads a file. One that is cut short gives [`ErrorKind::UnexpectedEof`], and a wrong one [`ErrorKind::InvalidData`].
pub struct Decoder<R> {
    file: Fields<R>,
    /// The fields of the latest entry.
    entry: Vec<u8>,
}

struct Fields<R> {
    source: R,
    is_version_1: bool,
    skips_values: bool,
}

pub fn damaged() -> io::Error {
    io::Error::new(ErrorKind::InvalidData, "it is damaged, or was copied as text; copy it again")
}

impl<R: io::BufRead> Decoder<R> {
    pub fn open(source: R) -> io::Result<(Self, Heading)> {
        let mut file = Fields { source, is_version_1: false, skips_values: false };
        if file.bytes::<{ MAGIC.len() }>()? != MAGIC {
            return Err(damaged());
        }
        let version: u64 = file.number()?;
        if !(1..=VERSION).contains(&version) {
            let problem = format!("its format is version {version}, and this rocpmc reads {VERSION}; upgrade rocpmc");
            return Err(io::Error::new(ErrorKind::InvalidData, problem));
        }
        file.is_version_1 = version == 1;
        let heading = Heading { pid: file.number()?, rank: file.optional()?, host: file.text()? };
        Ok((Self { file, entry: Vec::new() }, heading))
    }

    /// Reads on from the start of an entry, in a file of this `version`.
    pub fn resume(source: R, version: u64) -> Self {
        Self { file: Fields { source, is_version_1: version == 1, skips_values: false }, entry: Vec::new() }
    }

    pub fn version(&self) -> u64 {
        if self.file.is_version_1 { 1 } else { VERSION }
    }

    /// Returns what has not been read yet.
    pub fn rest(&self) -> &R {
        &self.file.source
    }

    /// Lets samples come without their values, where that saves time.
    pub fn skip_values(&mut self) {
        // An entry of version 1 has no length, so only its values show where it ends.
        self.file.skips_values = !self.file.is_version_1;
    }

    pub fn entry(&mut self) -> io::Result<Entry> {
        loop {
            let [tag] = self.file.bytes()?;
            if self.file.is_version_1 {
                return self.file.entry(tag)?.ok_or_else(damaged);
            }
            let length: usize = self.file.number()?;
            if length > MAX_ENTRY_BYTES {
                return Err(damaged());
            }
            self.entry.resize(length, 0);
            self.file.source.read_exact(&mut self.entry)?;
            // The entry is whole, so fields that end early are damage.
            let mut fields =
                Fields { source: &self.entry[..], is_version_1: false, skips_values: self.file.skips_values };
            if let Some(entry) = fields.entry(tag).map_err(|_| damaged())? {
                return Ok(entry);
            }
        }
    }
}

impl<R: Read> Fields<R> {
    /// `None` for a tag that is not known.
    fn entry(&mut self, tag: u8) -> io::Result<Option<Entry>> {
        Ok(Some(match tag {
            GPU => Entry::Gpu(self.gpu()?),
            KERNEL => Entry::Kernel(Kernel {
                gpu: self.number()?,
                name: self.text()?,
                registers: Registers { vector: self.number()?, accumulator: self.number()?, scalar: self.number()? },
            }),
            RANGE => Entry::Range(Range { outer: self.optional()?, name: self.text()? }),
            TALLY => Entry::Tally(self.tally()?),
            SAMPLE => Entry::Sample(self.sample()?),
            NOTE => Entry::Note(self.text()?),
            END => Entry::End(End { failure: self.text()?, unfinished: self.after_version_1(Self::number)? }),
            _ => return Ok(None),
        }))
    }

    fn gpu(&mut self) -> io::Result<Gpu> {
        Ok(Gpu {
            node: self.number()?,
            arch: self.text()?,
            product: self.text()?,
            compute_units: self.number()?,
            xccs: self.number()?,
            shader_engines: self.number()?,
            arrays_per_engine: self.number()?,
            simds_per_cu: self.number()?,
            wave_size: self.number()?,
            waves_per_simd: self.number()?,
            max_clock_mhz: self.number()?,
            passes: self.list(|file| file.list(Self::text))?,
            index: self.after_version_1(Self::optional)?,
        })
    }

    fn tally(&mut self) -> io::Result<Tally> {
        let total = |file: &mut Self| Ok(Total { dispatches: file.word()?, nanoseconds: file.word()? });
        Ok(Tally {
            kernel: self.number()?,
            shape: self.after_version_1(Self::optional)?,
            range: self.after_version_1(Self::optional)?,
            totals: Totals {
                captured: Total { dispatches: self.word()?, nanoseconds: self.after_version_1(Self::word)? },
                outside: self.after_version_1(total)?,
            },
        })
    }

    fn sample(&mut self) -> io::Result<Sample> {
        Ok(Sample {
            tally: self.number()?,
            pass: if self.is_version_1 { Some(self.number()?) } else { self.optional()? },
            number: self.number()?,
            stands_for: self.number()?,
            launch: Launch {
                grid: self.number()?,
                workgroup: self.number()?,
                lds_bytes: self.number()?,
                scratch_bytes: self.number()?,
            },
            start: self.number()?,
            nanoseconds: self.number()?,
            values: if self.skips_values { Vec::new() } else { self.list(Self::value)? },
        })
    }

    fn after_version_1<T: Default>(&mut self, field: impl FnOnce(&mut Self) -> io::Result<T>) -> io::Result<T> {
        if self.is_version_1 { Ok(T::default()) } else { field(self) }
    }

    fn value(&mut self) -> io::Result<f64> {
        match self.optional::<u64>()? {
            Some(count) => Ok(count as f64),
            None => Ok(f64::from_le_bytes(self.bytes()?)),
        }
    }

    fn list<T>(&mut self, item: impl Fn(&mut Self) -> io::Result<T>) -> io::Result<Vec<T>> {
        let length: u64 = self.number()?;
        if length > MAX_LIST {
            return Err(damaged());
        }
        let mut items = Vec::with_capacity(length as usize);
        for _ in 0..length {
            items.push(item(self)?);
        }
        Ok(items)
    }

    fn text(&mut self) -> io::Result<String> {
        let length: usize = self.number()?;
        if length > MAX_TEXT_BYTES {
            return Err(damaged());
        }
        let mut bytes = vec![0; length];
        self.source.read_exact(&mut bytes)?;
        Ok(String::from_utf8_lossy(&bytes).into_owned())
    }

    fn optional<T: TryFrom<u64>>(&mut self) -> io::Result<Option<T>> {
        self.number::<u64>()?.checked_sub(1).map(T::try_from).transpose().map_err(|_| damaged())
    }

    fn number<T: TryFrom<u64>>(&mut self) -> io::Result<T> {
        let mut number = 0;
        for shift in (0..u64::BITS).step_by(7) {
            let [byte] = self.bytes()?;
            number |= u64::from(byte & 0x7f) << shift;
            if byte < 0x80 {
                return number.try_into().map_err(|_| damaged());
            }
        }
        Err(damaged())
    }

    fn word(&mut self) -> io::Result<u64> {
        Ok(u64::from_le_bytes(self.bytes()?))
    }

    fn bytes<const N: usize>(&mut self) -> io::Result<[u8; N]> {
        let mut bytes = [0; N];
        self.source.read_exact(&mut bytes)?;
        Ok(bytes)
    }
}
