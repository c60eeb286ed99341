//! Writes entries a few at a time, so that the size of a report does not decide the memory that it takes.

use std::io::{self, Write};

use rayon::prelude::*;

/// About this many values are worked out and rendered before they are written, or else an entry for each core.
const VALUES_AT_ONCE: usize = 20_000;
/// A diagnosis takes about as much memory as this many values.
const VALUES_IN_DIAGNOSIS: usize = 20;

/// Writes what `render` adds to a buffer for each of the `entries`. An entry has at most so many `values`.
pub(super) fn entries(
    entries: usize,
    values: usize,
    render: impl Fn(usize, &mut Vec<u8>) + Sync,
    output: &mut dyn Write,
) -> io::Result<()> {
    entries_at_most(usize::MAX, entries, values, render, output)
}

/// Does the same, for no more than `limit` entries at one time.
pub(super) fn entries_at_most(
    limit: usize,
    entries: usize,
    values: usize,
    render: impl Fn(usize, &mut Vec<u8>) + Sync,
    output: &mut dyn Write,
) -> io::Result<()> {
    let at_once = VALUES_AT_ONCE.div_ceil(values + VALUES_IN_DIAGNOSIS).max(rayon::current_num_threads()).min(limit);
    let mut buffers = vec![Vec::new(); at_once];
    let mut output = io::BufWriter::new(output);
    for first in (0..entries).step_by(at_once) {
        buffers.truncate(entries - first);
        buffers.par_iter_mut().enumerate().for_each(|(offset, buffer)| render(first + offset, buffer));
        for buffer in &mut buffers {
            output.write_all(buffer)?;
            buffer.clear();
        }
    }
    output.flush()
}
