//! Feeds the builder from a CSV table of dispatches: a wide one, with a column for each counter, or a long one, with
//! a row for each.

use std::borrow::Cow;
use std::path::Path;

use indexmap::IndexMap;

use super::builder::{Builder, CounterKey, Dispatch};
use super::csv_file::{CsvFile, Surroundings};
use super::filter::{Call, Regions};
use super::process::Process;
use super::spelling;
use rocpmc_core::files::Error;
use rocpmc_core::metrics::LAUNCH_FIELDS;
use rocpmc_core::request::name::Name;

/// Only a long table has this column.
pub(super) const COUNTER_NAME: &str = "Counter_Name";
const COUNTER_VALUE: &str = "Counter_Value";
const CORRELATION: &str = "Correlation_Id";
/// A timestamp with an exponent in fewer characters than this has been rounded by a spreadsheet.
const FULL_TIMESTAMP_LENGTH: usize = 19;

/// What a format calls the columns that describe a dispatch.
pub(super) struct Headings {
    pub dispatch: &'static str,
    pub kernel: &'static str,
    pub gpu: &'static str,
    pub process: Option<&'static str>,
    /// In the order of [`LAUNCH_FIELDS`].
    pub launch: [&'static str; LAUNCH_FIELDS.len()],
    pub start: &'static str,
    pub end: &'static str,
}

struct Columns {
    dispatch: usize,
    kernel: usize,
    gpu: usize,
    process: Option<usize>,
    correlation: Option<usize>,
    launch: Vec<Option<usize>>,
    start: Option<usize>,
    end: Option<usize>,
}

/// A counter of a wide table.
struct CounterColumn {
    column: usize,
    /// Its heading is no name that a profiler is known to have, so a person may have added it.
    may_be_remarks: bool,
}

/// A counter of a long table.
struct Listed {
    key: CounterKey,
    /// The position of the one that came after it last time, and will most likely do so again.
    next: usize,
}

/// `counter_at` gives the name of the counter in a column, if it holds one.
pub(super) fn read_wide(
    mut file: CsvFile,
    headings: &Headings,
    mut builder: Builder,
    counter_at: impl Fn(&[String], usize) -> Option<String>,
) -> Result<Vec<Process>, Error> {
    let columns = Columns::find(&file, headings)?;
    let mut counters: IndexMap<CounterKey, CounterColumn> = IndexMap::new();
    let spelled: Vec<String> = file.headings.iter().map(|heading| spelling::restored(heading)).collect();
    for column in 0..spelled.len() {
        let Some(name) = counter_at(&spelled, column) else { continue };
        let found = CounterColumn { column, may_be_remarks: !spelling::is_known(&name) };
        if counters.insert(builder.counter(&name).map_err(|fault| file.fault(fault))?, found).is_some() {
            return Err(file.repeated(&file.headings[column]));
        }
    }
    if counters.is_empty() {
        let problem = "no heading is a counter's name, such as SQ_WAVES; restore the profiler's own";
        return Err(Error::content(file.path(), problem));
    }
    while file.advance()? {
        columns.begin(&file, &mut builder)?;
        for (counter, &CounterColumn { column, may_be_remarks }) in &counters {
            let is_remark = may_be_remarks && file.has_words(column);
            builder.add(*counter, if is_remark { f64::NAN } else { file.number(column)? });
        }
    }
    let processes = builder.finish().map_err(|fault| Error::content(file.path(), fault))?;
    if processes.iter().any(|process| process.has_merged_replays) {
        return Err(Error::content(file.path(), "a dispatch is there twice; keep each run in its own file"));
    }
    Ok(processes)
}

/// `rename` gives the name by which a counter is known.
pub(super) fn read_long(
    mut file: CsvFile,
    headings: &Headings,
    mut builder: Builder,
    rename: impl Fn(String) -> String,
) -> Result<Vec<Process>, Error> {
    let columns = Columns::find(&file, headings)?;
    let (name, value) = (file.require(COUNTER_NAME)?, file.require(COUNTER_VALUE)?);
    let mut counters: IndexMap<Vec<u8>, Listed> = IndexMap::new();
    let mut surroundings = Surroundings::default();
    let mut last: Option<usize> = None;
    while file.advance()? {
        columns.begin(&file, &mut builder)?;
        let mut counter = match counters.get_index_of(file.bytes(name)) {
            Some(known) => known,
            None => {
                let key = builder.counter(&rename(counter_name(&file, name)?)).map_err(|fault| file.fault(fault))?;
                counters.insert_full(file.bytes(name).into(), Listed { key, next: 0 }).0
            }
        };
        if let Some(last) = last {
            counters[last].next = counter;
        }
        let number = file.number(value)?;
        if !number.is_nan() {
            builder.add(counters[counter].key, number);
        }
        if value == name + 1 && columns.kernel < name {
            file.note_surroundings(name, &mut surroundings);
        }
        while let Some((next_name, next)) = counters.get_index(counters[counter].next)
            && let Some(number) = file.advance_if_alike(&surroundings, next_name)
        {
            builder.add(next.key, number);
            counter = counters[counter].next;
        }
        last = Some(counter);
    }
    builder.finish().map_err(|fault| Error::content(file.path(), fault))
}

fn counter_name(file: &CsvFile, column: usize) -> Result<String, Error> {
    let name = file.text(column);
    if !name.starts_with(char::is_alphabetic) || Name::parse(&name).is_err() {
        return Err(file.misfit(column, "a counter's name"));
    }
    Ok(name)
}

/// Gives `builder` the ROCTx regions of a marker trace, if its filter names one and the trace exists.
pub(super) fn read_regions(path: Option<&Path>, builder: &mut Builder) -> Result<(), Error> {
    let (Some(wanted), Some(path)) = (&builder.filter().region, path) else { return Ok(()) };
    let mut file = CsvFile::open_with_unescaped(path, "Function")?;
    let (message, correlation) = (file.require("Function")?, file.require(CORRELATION)?);
    let (start, end) = (file.require("Start_Timestamp")?, file.require("End_Timestamp")?);
    let mut calls = Vec::new();
    while file.advance()? {
        calls.push(Call {
            correlation: file.id(correlation)?,
            start: time(&file, Some(start), builder)?,
            end: time(&file, Some(end), builder)?,
            is_wanted: wanted.is_match(&file.text(message)),
        });
    }
    builder.set_regions(Regions::new(calls));
    Ok(())
}

impl Columns {
    fn find(file: &CsvFile, headings: &Headings) -> Result<Self, Error> {
        Ok(Self {
            kernel: file.require(headings.kernel)?,
            dispatch: file.require(headings.dispatch)?,
            gpu: file.require(headings.gpu)?,
            process: headings.process.map_or(Ok(None), |heading| file.find(heading))?,
            correlation: file.find(CORRELATION)?,
            launch: headings.launch.iter().map(|heading| file.find(heading)).collect::<Result<_, _>>()?,
            start: file.find(headings.start)?,
            end: file.find(headings.end)?,
        })
    }

    /// Begins the dispatch of the file's current row.
    fn begin(&self, file: &CsvFile, builder: &mut Builder) -> Result<(), Error> {
        let id = file.id(self.dispatch)?;
        let process = self.process.map_or(Ok(0), |column| file.id(column))?;
        for column in [self.kernel, self.gpu] {
            if file.bytes(column).is_empty() {
                return Err(file.misfit(column, "filled in on every row"));
            }
        }
        // pandas writes 2 as 2.0 in a column that has had a gap.
        let gpu_number = file.integer(self.gpu).map(|number| number.to_string());
        let gpu = gpu_number.as_ref().map_or(file.bytes(self.gpu), String::as_bytes);
        let mut name = Cow::Borrowed(file.bytes(self.kernel));
        // Editors turn spaces into ones that do not break, which no compiler puts in a name.
        if !name.is_ascii() {
            name = file.text(self.kernel).replace('\u{a0}', " ").trim().as_bytes().to_vec().into();
        }
        let kernel = builder.kernel(process, gpu, &name).map_err(|fault| file.fault(fault))?;
        let mut launch = [f64::NAN; LAUNCH_FIELDS.len()];
        for (field, column) in launch.iter_mut().zip(&self.launch) {
            if let Some(column) = column {
                *field = file.number(*column)?;
            }
        }
        let (start, end) = (time(file, self.start, builder)?, time(file, self.end, builder)?);
        let correlation = self.correlation.and_then(|column| file.integer(column));
        builder.begin(&Dispatch { kernel, id, correlation, start, end, launch }).map_err(|fault| file.fault(fault))
    }
}

fn time(file: &CsvFile, column: Option<usize>, builder: &mut Builder) -> Result<f64, Error> {
    let Some(column) = column else { return Ok(f64::NAN) };
    if let Some(exact) = file.integer(column) {
        return Ok(builder.time(exact));
    }
    let (cell, time) = (file.bytes(column), file.number(column)?);
    let is_rounded = cell.len() < FULL_TIMESTAMP_LENGTH && cell.iter().any(|byte| byte.eq_ignore_ascii_case(&b'e'));
    if is_rounded || time.is_nan() || time < 0.0 {
        return Ok(f64::NAN);
    }
    Ok(builder.time(time as u64) + time.fract())
}
