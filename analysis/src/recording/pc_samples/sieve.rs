//! Takes the samples out of rocprofv3's JSON before the parser sees it.
//!
//! A sample has over a kilobyte of text, of which four fields matter, and searching for those is ten times as fast as
//! parsing. Only samples in rocprofv3's own layout are taken, so a file that was reformatted is just parsed.

use std::io::{self, Read};

use foldhash::HashMap;
use memchr::memmem::Finder;

use crate::recording::sample_counts::WaveState;

/// The window fits the processor's cache.
const WINDOW_BYTES: usize = 256 << 10;
const LONGEST_SAMPLE: usize = 8 << 10;
/// A string cannot hold this text, since its quotes would be escaped.
const SAMPLE_START: &[u8] = br#"{"record":{"#;

/// A sample is kept in twelve bytes until the whole file is read.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Sample {
    pub dispatch: u32,
    /// The position is negative for an instruction that was not decoded.
    pub instruction: i32,
    pub state: WaveState,
}

/// Gives the text of `source` with a number in place of each series of samples, which is its position in `series`.
pub(super) struct Sieve<R> {
    source: R,
    window: Box<[u8]>,
    /// This part of the window has been neither given nor taken.
    unread: std::ops::Range<usize>,
    /// The number of the last series, as far as it has not been given yet.
    number: io::Cursor<String>,
    fields: Fields,
    pub series: Vec<Vec<Sample>>,
}

struct Fields {
    start: Finder<'static>,
    dispatch: Finder<'static>,
    issued: Finder<'static>,
    reason: Finder<'static>,
    instruction: Finder<'static>,
    stalls: HashMap<Vec<u8>, WaveState>,
}

impl<R: Read> Sieve<R> {
    pub(super) fn new(source: R) -> Self {
        let fields = Fields {
            start: Finder::new(SAMPLE_START),
            dispatch: Finder::new(r#""dispatch_id":"#),
            issued: Finder::new(r#""wave_issued":"#),
            reason: Finder::new(r#""stall_reason":""#),
            instruction: Finder::new(r#"},"inst_index":"#),
            stalls: HashMap::default(),
        };
        let window = vec![0; WINDOW_BYTES].into();
        Self { source, window, unread: 0..0, number: io::Cursor::default(), fields, series: Vec::new() }
    }

    /// Makes sure that the window holds a whole sample, unless the file ends sooner.
    fn fill(&mut self) -> io::Result<()> {
        if self.unread.len() < LONGEST_SAMPLE {
            self.window.copy_within(self.unread.clone(), 0);
            self.unread = 0..self.unread.len();
            while self.unread.len() < LONGEST_SAMPLE
                && let count @ 1.. = self.source.read(&mut self.window[self.unread.end..])?
            {
                self.unread.end += count;
            }
        }
        Ok(())
    }

    fn take_series(&mut self) -> io::Result<Vec<Sample>> {
        let (mut samples, mut separator) = (Vec::new(), "");
        loop {
            self.fill()?;
            let text = self.window[self.unread.clone()].strip_prefix(separator.as_bytes());
            let Some((sample, length)) = text.and_then(|text| self.fields.first_sample(text)) else {
                return Ok(samples);
            };
            samples.push(sample);
            self.unread.start += separator.len() + length;
            separator = ",";
        }
    }
}

impl<R: Read> Read for Sieve<R> {
    fn read(&mut self, output: &mut [u8]) -> io::Result<usize> {
        if let count @ 1.. = self.number.read(output)? {
            return Ok(count);
        }
        let samples = self.take_series()?;
        if !samples.is_empty() {
            self.number = io::Cursor::new(self.series.len().to_string());
            self.series.push(samples);
            return self.number.read(output);
        }
        // The text is given up to where the next sample begins. One that begins at the edge of the window is parsed.
        let text = &self.window[self.unread.clone()];
        let mut text = &text[..text.len().min(output.len())];
        if let Some(next) = text.get(1..).and_then(|rest| self.fields.start.find(rest)) {
            text = &text[..=next];
        }
        self.unread.start += text.len();
        text.read(output)
    }
}

impl Fields {
    /// Returns the sample with which `text` begins, and its length.
    #[inline]
    fn first_sample(&mut self, text: &[u8]) -> Option<(Sample, usize)> {
        let text = &text[..text.len().min(LONGEST_SAMPLE)];
        let after_dispatch = after(&self.dispatch, text.strip_prefix(SAMPLE_START)?)?;
        let after_instruction = after(&self.instruction, after_dispatch)?;
        let (instruction, rest) = integer(after_instruction)?;
        let length = text.len() - rest.strip_prefix(b"}")?.len();
        let state = match after(&self.issued, &text[..length]) {
            Some([b'1', b',', ..]) => WaveState::Issued,
            Some([b'0', b',', rest @ ..]) => self.stall_in(rest)?,
            Some(_) => return None,
            None => WaveState::Unknown,
        };
        Some((Sample { dispatch: integer(after_dispatch)?.0, instruction, state }, length))
    }

    fn stall_in(&mut self, record: &[u8]) -> Option<WaveState> {
        let rest = after(&self.reason, record)?;
        let reason = &rest[..memchr::memchr(b'"', rest)?];
        if let Some(state) = self.stalls.get(reason) {
            return Some(*state);
        }
        let state = WaveState::of(false, str::from_utf8(reason).ok()?)?;
        self.stalls.insert(reason.into(), state);
        Some(state)
    }
}

fn after<'a>(key: &Finder, text: &'a [u8]) -> Option<&'a [u8]> {
    Some(&text[key.find(text)? + key.needle().len()..])
}

/// Returns the value with which `text` begins, and what follows it.
fn integer<T: std::str::FromStr>(text: &[u8]) -> Option<(T, &[u8])> {
    let (digits, rest) = text.split_at(text.iter().position(|byte| matches!(byte, b',' | b'}'))?);
    Some((str::from_utf8(digits).ok()?.parse().ok()?, rest))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn sieved(text: &str) -> (String, Vec<Vec<Sample>>) {
        let (mut sieve, mut rest) = (Sieve::new(text.as_bytes()), String::new());
        sieve.read_to_string(&mut rest).unwrap();
        (rest, sieve.series)
    }

    fn trap(dispatch: u32) -> String {
        format!(r#"{{"record":{{"hw_id":{{"wave_id":1}},"dispatch_id":{dispatch}}},"inst_index":-1}}"#)
    }

    #[test]
    fn a_series_that_spans_many_windows_is_taken_whole() {
        let samples: Vec<String> = (0..20_000).map(trap).collect();
        let (rest, series) = sieved(&format!(r#"{{"a":[{}],"b":[{}]}}"#, samples.join(","), trap(7)));
        assert_eq!(rest, r#"{"a":[0],"b":[1]}"#);
        assert!(series[0].iter().map(|sample| sample.dispatch).eq(0..20_000));
        assert_eq!(series[1], [Sample { dispatch: 7, instruction: -1, state: WaveState::Unknown }]);
    }

    #[test]
    fn what_is_not_in_the_usual_layout_is_left_for_the_parser() {
        let odd = r#"{"record":{"dispatch_id":2,"wave_issued":true,"snapshot":{}},"inst_index":0}"#;
        assert_eq!(sieved(&format!("[{},{odd},{}]", trap(1), trap(3))).0, format!("[0,{odd},1]"));
        let in_string = serde_json::to_string(&trap(1)).unwrap();
        assert_eq!(sieved(&in_string).0, in_string);
    }
}
