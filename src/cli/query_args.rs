//! The options that say what to read of a recording, which `report` and `diff` share.

use std::ops::RangeInclusive;

use regex::Regex;
use rocpmc_analysis::recording::Filter;
use rocpmc_analysis::report::Query;
use rocpmc_core::metrics::Library;

use super::selection_args::{Per, SelectionArgs};
use crate::api::v1;

#[derive(clap::Args)]
pub struct QueryArgs {
    #[command(flatten)]
    selection: SelectionArgs,
    /// What counters and rocprof-compute's metrics are divided by [default: as in the run, or else kernel]
    #[arg(long, value_enum)]
    per: Option<Per>,
    /// Only kernels whose name has a match, or that a table shows under this name
    #[arg(long, short, value_name = "REGEX")]
    kernel: Option<String>,
    /// Only kernels on this GPU, by the number that the report shows
    #[arg(long, value_name = "N")]
    gpu: Option<u32>,
    /// Only these dispatches of each kernel, counted from 1: such as 3- to skip a warm-up, or 1,10-20
    #[arg(long, value_name = "RANGES", value_delimiter = ',', value_parser = range)]
    dispatches: Vec<RangeInclusive<u32>>,
    /// Only dispatches that were launched inside a ROCTx region whose message has a match
    #[arg(long, value_name = "REGEX")]
    region: Option<Regex>,
    /// Add the processes up as ranks of one run, although their files do not show that they are
    #[arg(long)]
    as_ranks: bool,
}

fn range(text: &str) -> Result<RangeInclusive<u32>, &'static str> {
    let (first, last) = text.split_once('-').unwrap_or((text, text));
    let last = if last.trim().is_empty() { Ok(u32::MAX) } else { last.trim().parse() };
    match (first.trim().parse(), last) {
        (Ok(first), Ok(last)) if (1..=last).contains(&first) => Ok(first..=last),
        _ => Err("write N, N-M or N-, counting from 1"),
    }
}

impl QueryArgs {
    /// `names` are the counters and metrics that were typed.
    pub fn query(self, names: &[String], library: &Library) -> Query {
        let (counters, selection) = self.selection.with_names(names, library);
        let per = self.per.map(|per| v1::Per::from(per).into());
        let filter =
            Filter { dispatches: self.dispatches, region: self.region, as_ranks: self.as_ranks, ..Filter::default() };
        Query { selection, counters, per, filter, kernel: self.kernel, gpu: self.gpu, ..Query::default() }
    }
}
