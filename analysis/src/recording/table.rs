//! Feeds the builder from a CSV table of dispatches: a wide one, with a column for each counter, or a long one, with
//! a row for each, or a trace, with none.

use std::borrow::Cow;
use std::collections::HashMap;
use std::path::{Path, PathBuf};

use indexmap::IndexMap;

use super::builder::{Builder, CounterKey, Dispatch, RegionKey};
use super::csv_file::{CsvFile, Surroundings};
use super::filter::Filter;
use super::process::Process;
use super::ranges::{Call, Caller, Ranges, Trace};
use super::spelling;
use rocpmc_core::files::Error;
use rocpmc_core::metrics::LAUNCH_FIELDS;
use rocpmc_core::request::name::Name;

/// Only a long table has this column.
pub(super) const COUNTER_NAME: &str = "Counter_Name";
pub(super) const COUNTER_VALUE: &str = "Counter_Value";

// Each constant has the headings that the profilers give one column, separated by spaces.
const DISPATCH: &str = "Dispatch_Id Index";
pub(super) const KERNEL: &str = "Kernel_Name KernelName";
const GPU: &str = "Agent_Id GPU_ID gpu-id";
const PROCESS: &str = "Process_Id pid";
const THREAD: &str = "Thread_Id tid";
const CORRELATION: &str = "Correlation_Id";
/// A table that was made from several databases says with this which one a row is from.
const DATABASE: &str = "Guid";
const START: &str = "Start_Timestamp BeginNs";
const END: &str = "End_Timestamp EndNs";
/// The fields are in the order of [`LAUNCH_FIELDS`].
const LAUNCH: [&str; LAUNCH_FIELDS.len()] = [
    "Grid_Size grd",
    "Workgroup_Size wgr",
    "LDS_Block_Size LDS_Per_Workgroup lds Group_Segment_Size",
    "Scratch_Size Scratch_Per_Workitem scr Private_Segment_Size",
    "VGPR_Count Arch_VGPR vgpr",
    "Accum_VGPR_Count Accum_VGPR",
    "SGPR_Count SGPR",
];
/// The other columns of wide tables that are no counters.
const UNUSED: &str = "queue-id queue-index Queue_Id Queue_Index Kernel_Id fbar wave_size sig obj DispatchNs CompleteNs \
                      DurationNs";

/// A timestamp with an exponent in fewer characters than this has been rounded by a spreadsheet.
const FULL_TIMESTAMP_LENGTH: usize = 19;

/// A table of dispatches, of which only the headings have been read.
pub(super) struct Table<'a> {
    file: CsvFile,
    columns: Columns,
    builder: Builder<'a>,
    /// The ranges are by the text in the column [`DATABASE`], and are present if the filter needs them.
    ranges: Option<HashMap<Vec<u8>, Ranges>>,
}

/// The tables that say in which ROCTx ranges the dispatches of another table were launched.
#[derive(Default)]
pub(super) struct CallTables {
    pub markers: Option<PathBuf>,
    /// Traces of the runtimes' calls.
    pub runtimes: Vec<PathBuf>,
}

struct Columns {
    dispatch: usize,
    kernel: usize,
    gpu: usize,
    process: Option<usize>,
    thread: Option<usize>,
    correlation: Option<usize>,
    database: Option<usize>,
    /// Each field is the product of its columns, since a trace gives sizes by their axes.
    launch: Vec<Vec<usize>>,
    start: Option<usize>,
    end: Option<usize>,
}

/// A counter of a wide table.
struct CounterColumn {
    column: usize,
    /// The heading is no name that a profiler is known to have, so a person may have added it.
    may_be_remarks: bool,
}

/// A counter of a long table.
struct CounterInRows {
    key: CounterKey,
    /// The position of the one that came after it last time, and will most likely do so again.
    next: usize,
}

/// Fails unless `file` has the columns that every table of dispatches has.
pub(super) fn check_headings(file: &CsvFile) -> Result<(), Error> {
    [KERNEL, DISPATCH, GPU].iter().try_for_each(|headings| file.require(headings).map(drop))
}

/// Takes every column of a wide table for a counter, unless it describes the dispatch.
pub(super) fn counter_at(headings: &[String], column: usize) -> Option<String> {
    let heading = &headings[column];
    let descriptions =
        [DISPATCH, KERNEL, GPU, PROCESS, THREAD, CORRELATION, START, END, UNUSED].into_iter().chain(LAUNCH);
    let is_description = descriptions.flat_map(str::split_whitespace).any(|known| known.eq_ignore_ascii_case(heading));
    let is_counter = heading.starts_with(char::is_alphabetic) && !is_description && Name::parse(heading).is_ok();
    if is_counter { Some(heading.clone()) } else { None }
}

impl<'a> Table<'a> {
    pub(super) fn new(file: CsvFile, filter: &'a Filter, calls: &CallTables) -> Result<Self, Error> {
        let (mut builder, mut columns) = (Builder::new(filter), Columns::find(&file)?);
        let mut traces = HashMap::new();
        if filter.needs_ranges()
            && let Some(markers) = &calls.markers
        {
            for path in [markers].into_iter().chain(&calls.runtimes) {
                read_calls(path, path == markers, &mut columns.database, &mut traces, &mut builder)?;
            }
        }
        let ranges = traces.into_iter().map(|(database, trace)| (database, Ranges::from(trace))).collect();
        Ok(Self { columns, file, builder, ranges: filter.needs_ranges().then_some(ranges) })
    }

    /// Takes all rows for one process, as they are in a workload, whose merged passes had different ids.
    pub(super) fn of_one_process(mut self) -> Self {
        self.columns.process = None;
        self
    }

    pub(super) fn read_trace(mut self) -> Result<Vec<Process>, Error> {
        while self.file.advance()? {
            self.begin()?;
        }
        self.finish()
    }

    /// `counter_at` gives the name of the counter in a column, if it holds one.
    pub(super) fn read_wide(
        mut self,
        counter_at: impl Fn(&[String], usize) -> Option<String>,
    ) -> Result<Vec<Process>, Error> {
        let mut counters: IndexMap<CounterKey, CounterColumn> = IndexMap::new();
        let spelled: Vec<String> = self.file.headings.iter().map(|heading| spelling::restored(heading)).collect();
        for column in 0..spelled.len() {
            let Some(name) = counter_at(&spelled, column) else { continue };
            let found = CounterColumn { column, may_be_remarks: !spelling::is_known(&name) };
            if counters.insert(self.builder.counter(&name).map_err(|fault| self.file.fault(fault))?, found).is_some() {
                return Err(self.file.repeated(&self.file.headings[column]));
            }
        }
        if counters.is_empty() {
            let problem = "no heading is a counter's name, such as SQ_WAVES; restore the profiler's own";
            return Err(Error::content(self.file.path(), problem));
        }
        while self.file.advance()? {
            self.begin()?;
            for (counter, &CounterColumn { column, may_be_remarks }) in &counters {
                let is_remark = may_be_remarks && self.file.has_words(column);
                self.builder.add(*counter, if is_remark { f64::NAN } else { self.file.number(column)? });
            }
        }
        let path = self.file.path().to_owned();
        let processes = self.finish()?;
        if processes.iter().any(|process| process.has_merged_replays) {
            return Err(Error::content(&path, "a dispatch is there twice; keep each run in its own file"));
        }
        Ok(processes)
    }

    /// `rename` gives the name by which a counter is known.
    pub(super) fn read_long(mut self, rename: impl Fn(String) -> String) -> Result<Vec<Process>, Error> {
        let (name, value) = (self.file.require(COUNTER_NAME)?, self.file.require(COUNTER_VALUE)?);
        let mut counters: IndexMap<Vec<u8>, CounterInRows> = IndexMap::new();
        let mut surroundings = Surroundings::default();
        let mut last: Option<usize> = None;
        while self.file.advance()? {
            self.begin()?;
            let mut counter = match counters.get_index_of(self.file.bytes(name)) {
                Some(known) => known,
                None => {
                    let key = self
                        .builder
                        .counter(&rename(counter_name(&self.file, name)?))
                        .map_err(|fault| self.file.fault(fault))?;
                    counters.insert_full(self.file.bytes(name).into(), CounterInRows { key, next: 0 }).0
                }
            };
            if let Some(last) = last {
                counters[last].next = counter;
            }
            let number = self.file.number(value)?;
            if !number.is_nan() {
                self.builder.add(counters[counter].key, number);
            }
            if value == name + 1 && self.columns.kernel < name {
                self.file.note_surroundings(name, &mut surroundings);
            }
            while let Some((next_name, next)) = counters.get_index(counters[counter].next)
                && let Some(number) = self.file.advance_if_alike(&surroundings, next_name)
            {
                self.builder.add(next.key, number);
                counter = counters[counter].next;
            }
            last = Some(counter);
        }
        self.finish()
    }

    /// Begins the dispatch of the file's current row.
    fn begin(&mut self) -> Result<(), Error> {
        let Self { file, columns, builder, ranges } = self;
        let id = file.id(columns.dispatch)?;
        let process = columns.process.map_or(Ok(0), |column| file.id(column))?;
        for column in [columns.kernel, columns.gpu] {
            if file.bytes(column).is_empty() {
                return Err(file.misfit(column, "filled in on every row"));
            }
        }
        // pandas writes 2 as 2.0 in a column that has had a gap.
        let gpu_number = file.integer(columns.gpu).map(|number| number.to_string());
        let gpu = gpu_number.as_ref().map_or(file.bytes(columns.gpu), String::as_bytes);
        let mut name = Cow::Borrowed(file.bytes(columns.kernel));
        // Editors turn spaces into ones that do not break, which no compiler puts in a name.
        if !name.is_ascii() {
            name = file.text(columns.kernel).replace('\u{a0}', " ").trim().as_bytes().to_vec().into();
        }
        let kernel = builder.kernel(process, gpu, &name).map_err(|fault| file.fault(fault))?;
        let mut launch = [f64::NAN; LAUNCH_FIELDS.len()];
        for (field, factors) in launch.iter_mut().zip(&columns.launch).filter(|(_, factors)| !factors.is_empty()) {
            *field = factors.iter().map(|column| file.number(*column)).product::<Result<_, _>>()?;
        }
        let (start, end) = (time(file, columns.start, builder)?, time(file, columns.end, builder)?);
        let id_in = |column: Option<usize>| file.integer(column?);
        let mut region = Some(RegionKey::NONE);
        if let Some(ranges) = ranges {
            let caller = Caller { correlation: id_in(columns.correlation), thread: id_in(columns.thread) };
            let database = columns.database.map_or(&[][..], |column| file.bytes(column));
            let name = ranges.entry(database.into()).or_default().region_of(caller, start, builder.filter());
            region = name.map(|name| builder.region(name));
        }
        builder.begin(&Dispatch { kernel, id, region, start, end, launch }).map_err(|fault| file.fault(fault))
    }

    fn finish(self) -> Result<Vec<Process>, Error> {
        self.builder.finish().map_err(|fault| Error::content(self.file.path(), fault))
    }
}

fn counter_name(file: &CsvFile, column: usize) -> Result<String, Error> {
    let name = file.text(column);
    if !name.starts_with(char::is_alphabetic) || Name::parse(&name).is_err() {
        return Err(file.misfit(column, "a counter's name"));
    }
    Ok(name)
}

/// Adds the calls at `path` to `traces`. `database` is that column of the dispatches, which is of no use and is taken
/// away if the calls have none.
fn read_calls(
    path: &Path,
    are_ranges: bool,
    database: &mut Option<usize>,
    traces: &mut HashMap<Vec<u8>, Trace>,
    builder: &mut Builder,
) -> Result<(), Error> {
    let mut file = CsvFile::open_with_unescaped(path, "Function")?;
    let (message, correlation) = (file.require("Function")?, file.require(CORRELATION)?);
    let (start, end) = (file.require(START)?, file.require(END)?);
    let (thread, own_database) = (file.find_any(THREAD)?, database.and(file.find(DATABASE)?));
    *database = own_database.and(*database);
    while file.advance()? {
        let mut exact_time = |column| match time(&file, Some(column), builder)? {
            time if time.is_nan() => Err(file.misfit(column, "a whole timestamp, which a spreadsheet does not keep")),
            time => Ok(time),
        };
        let call = Call {
            correlation: file.id(correlation)?,
            thread: thread.and_then(|column| file.integer(column)),
            start: exact_time(start)?,
            end: exact_time(end)?,
        };
        let trace = traces.entry(own_database.map_or(&[][..], |column| file.bytes(column)).into()).or_default();
        trace.add(call, are_ranges.then(|| file.text(message)).as_deref(), builder.filter());
    }
    Ok(())
}

impl Columns {
    fn find(file: &CsvFile) -> Result<Self, Error> {
        let factors = |headings: &&str| match file.find_any(headings)? {
            Some(whole) => Ok(vec![whole]),
            None => {
                let size = headings.split(' ').next().unwrap_or_default();
                ["X", "Y", "Z"].iter().filter_map(|axis| file.find(&format!("{size}_{axis}")).transpose()).collect()
            }
        };
        Ok(Self {
            kernel: file.require(KERNEL)?,
            dispatch: file.require(DISPATCH)?,
            gpu: file.require(GPU)?,
            process: file.find_any(PROCESS)?,
            thread: file.find_any(THREAD)?,
            correlation: file.find(CORRELATION)?,
            launch: LAUNCH.iter().map(factors).collect::<Result<_, _>>()?,
            database: file.find(DATABASE)?,
            start: file.find_any(START)?,
            end: file.find_any(END)?,
        })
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
