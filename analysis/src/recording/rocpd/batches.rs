//! Scans the table of values. Handing its rows over one by one costs SQLite as much as finding them, so an aggregate
//! function packs many into one blob.

use rusqlite::Connection;
use rusqlite::functions::{Aggregate, Context, FunctionFlags};

use super::Problem;

/// A batch of this many stays in the processor's cache.
const ROWS_IN_BATCH: i64 = 4096;

pub(super) struct ValueRow {
    pub event: i64,
    pub counter: i64,
    /// NaN for NULL, and for what is not finite.
    pub value: f64,
}

/// Calls `take` with the counts of dispatches, in the order in which they were written.
pub(super) fn each_row(
    connection: &Connection,
    table: &str,
    mut take: impl FnMut(ValueRow) -> Result<(), Problem>,
) -> Result<(), Problem> {
    connection.create_aggregate_function("pack", 3, FunctionFlags::SQLITE_DIRECTONLY, Pack)?;
    // From schema 3.0.3 the table also has streamed samples, which are not counts of a dispatch.
    let has_samples = connection.prepare(&format!("SELECT * FROM {table}"))?.column_index("sample_id").is_ok();
    let condition = if has_samples { "AND sample_id IS NULL" } else { "" };
    let mut first_from = connection.prepare(&format!("SELECT min(rowid) FROM {table} WHERE rowid >= ?"))?;
    let mut batch = connection.prepare(&format!(
        "SELECT pack(event_id, pmc_id, value) FROM {table} NOT INDEXED WHERE rowid BETWEEN ? AND ? {condition}"
    ))?;
    let mut unread = Some(i64::MIN);
    while let Some(first) = first_from.query_row([unread], |row| row.get::<_, Option<i64>>(0))? {
        let last = first.saturating_add(ROWS_IN_BATCH - 1);
        let packed: Vec<u8> = batch.query_row([first, last], |row| row.get(0))?;
        let (words, _) = packed.as_chunks::<8>();
        for &[event, counter, value] in words.as_chunks().0 {
            let [event, counter] = [event, counter].map(i64::from_ne_bytes);
            take(ValueRow { event, counter, value: f64::from_ne_bytes(value) })?;
        }
        // After the greatest id there is none, and no id is at least NULL.
        unread = last.checked_add(1);
    }
    Ok(())
}

struct Pack;

impl Aggregate<Vec<u8>, Vec<u8>> for Pack {
    fn init(&self, _: &mut Context) -> rusqlite::Result<Vec<u8>> {
        Ok(Vec::with_capacity(ROWS_IN_BATCH as usize * size_of::<ValueRow>()))
    }

    #[inline]
    fn step(&self, row: &mut Context, packed: &mut Vec<u8>) -> rusqlite::Result<()> {
        let Some(event) = row.get::<Option<i64>>(0)? else { return Ok(()) };
        let counter: i64 = row.get(1)?;
        let value = row.get::<Option<f64>>(2)?.filter(|value| value.is_finite()).unwrap_or(f64::NAN);
        packed.extend_from_slice([event.to_ne_bytes(), counter.to_ne_bytes(), value.to_ne_bytes()].as_flattened());
        Ok(())
    }

    fn finalize(&self, _: &mut Context, packed: Option<Vec<u8>>) -> rusqlite::Result<Vec<u8>> {
        Ok(packed.unwrap_or_default())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_row_comes_once_and_in_order_whatever_the_ids() {
        let connection = Connection::open_in_memory().unwrap();
        connection.execute_batch("CREATE TABLE t (id INTEGER PRIMARY KEY, event_id, pmc_id, value)").unwrap();
        let ids: Vec<i64> =
            [i64::MIN, -7].into_iter().chain(1..=2 * ROWS_IN_BATCH + 1).chain([1 << 40, i64::MAX]).collect();
        for id in &ids {
            connection.execute("INSERT INTO t VALUES (?1, ?1, 1, 2)", [id]).unwrap();
        }
        let mut events = Vec::new();
        each_row(&connection, "t", |row| {
            assert_eq!((row.counter, row.value), (1, 2.0));
            events.push(row.event);
            Ok(())
        })
        .unwrap();
        assert_eq!(events, ids);
    }
}
