//! Where each record of a pass belongs. The SDK promises no order, but keeps to one, so this is worked out once.

use rocpmc_core::catalog::Dimension;
use rocpmc_sys::{CounterId, DimensionInfo, Record, Sdk};

/// Far more instances than any counter has. The limit keeps a stray record from sizing an array.
const MAX_INSTANCES: usize = 1 << 16;

pub struct Layout {
    /// The shape of each counter, sized by the records, since the advertised sizes may be another GPU's.
    pub shapes: Vec<Vec<Dimension>>,
    /// For each record: its id, and its place among all values, counter after counter.
    places: Vec<(u64, usize)>,
}

impl Layout {
    /// `None` if records are missing or make no sense.
    pub fn of(sdk: &Sdk, counters: &[(CounterId, Vec<DimensionInfo>)], records: &[Record]) -> Option<Self> {
        let mut layout =
            Self { shapes: Vec::new(), places: records.iter().map(|record| (record.id(), usize::MAX)).collect() };
        let mut offset = 0;
        for (id, dimensions) in counters {
            let (indices, own): (Vec<usize>, Vec<&Record>) =
                records.iter().enumerate().filter(|(_, record)| record.is_of(*id)).unzip();
            let (shape, cells) = arrange(sdk, dimensions, &own)?;
            for (index, cell) in indices.into_iter().zip(cells) {
                layout.places[index].1 = offset + cell;
            }
            layout.shapes.push(shape);
            offset += own.len();
        }
        if offset == records.len() { Some(layout) } else { None }
    }

    pub fn fits(&self, records: &[Record]) -> bool {
        self.places.iter().map(|(id, _)| *id).eq(records.iter().map(Record::id))
    }

    /// `None` if one is not a count.
    pub fn values(&self, records: &[Record]) -> Option<Vec<u64>> {
        let mut values = vec![0; records.len()];
        for (record, (_, place)) in records.iter().zip(&self.places) {
            if !(0.0..=u64::MAX as f64).contains(&record.value) {
                return None;
            }
            values[*place] = record.value as u64;
        }
        Some(values)
    }
}

/// The shape that one counter's records fill, and each one's cell. A cell with no record would pass for a zero.
fn arrange(sdk: &Sdk, dimensions: &[DimensionInfo], records: &[&Record]) -> Option<(Vec<Dimension>, Vec<usize>)> {
    let mut shape = Vec::new();
    let (mut cells, mut size) = (vec![0; records.len()], 1_usize);
    for dimension in dimensions {
        let positions: Vec<usize> = records.iter().map(|record| sdk.position(record, dimension.id) as usize).collect();
        let extent = positions.iter().max()? + 1;
        size = size.checked_mul(extent).filter(|size| *size <= MAX_INSTANCES)?;
        for (cell, position) in cells.iter_mut().zip(positions) {
            *cell = *cell * extent + position;
        }
        shape.push(Dimension { name: dimension.name.clone(), size: extent as u32 });
    }
    // gfx1201 gives several TA records one id. Each is an instance, so they get a dimension of their own.
    let repeats = records.len() / size;
    if repeats > 1 {
        shape.push(Dimension { name: "DIMENSION_UNNAMED".into(), size: repeats as u32 });
    }
    let mut filled = vec![0; size];
    for cell in &mut cells {
        filled[*cell] += 1;
        *cell = *cell * repeats + filled[*cell] - 1;
    }
    let is_full = repeats > 0 && filled.iter().all(|count| *count == repeats);
    if is_full { Some((shape, cells)) } else { None }
}
