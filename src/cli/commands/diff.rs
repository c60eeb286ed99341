//! `rocpmc diff`

use std::collections::HashSet;
use std::path::PathBuf;
use std::process::ExitCode;

use clap::ValueEnum;
use rayon::prelude::*;
use rocpmc_analysis::diff::{self, Differ, Gate, GivenPair, Request};
use rocpmc_analysis::recording::{Filter, Recording};
use rocpmc_analysis::render;
use rocpmc_analysis::render::diff::{Format, Layout};
use rocpmc_analysis::report::{self, Query};
use rocpmc_core::catalog::{Catalogs, Fact};

use crate::cli::failure::{Failure, NO, Outcome, UNDECIDED};
use crate::cli::query_args::QueryArgs;
use crate::cli::report_output::{KERNELS_TO_READ, check_output, fact};
use crate::cli::source::SourceArgs;
use crate::cli::{advice, output};

#[derive(clap::Args)]
pub struct Args {
    /// The recording from before the change: anything that report reads, or the folder of `run --repeat`
    #[arg(required_unless_present = "base_runs")]
    base: Option<PathBuf>,
    /// The recording from after it
    #[arg(required_unless_present = "new_runs")]
    new: Option<PathBuf>,
    /// A run from before the change, in place of BASE. Give it once for each repeat
    #[arg(long = "base", value_name = "DIR", requires = "new_runs")]
    base_runs: Vec<PathBuf>,
    /// A run from after it, in place of NEW. Give it once for each repeat
    #[arg(long = "new", value_name = "DIR", requires = "base_runs")]
    new_runs: Vec<PathBuf>,
    /// Counters, and metrics by id [default: what report shows of each]
    #[arg(value_name = "NAME")]
    names: Vec<String>,
    #[command(flatten)]
    query: QueryArgs,
    /// Exit with 1 if a kernel or the total changed by this much, and with 4 if that is not ruled out: 'time>+5%', 'l2_hit_rate<-10'
    #[arg(long = "fail-if", value_name = "CHANGE")]
    gates: Vec<Gate>,
    /// Pair these two kernels, each by its name or a regular expression. With one side empty, leave the other unpaired
    #[arg(long = "pair", value_name = "BASE=NEW", value_parser = given_pair)]
    pairs: Vec<GivenPair>,
    /// What is paired
    #[arg(long, value_enum, default_value_t)]
    by: By,
    /// What to write [default: by the suffix of -o, or else table]
    #[arg(long, value_enum)]
    format: Option<Format>,
    /// Write to a file that ends in .txt, .md, .json or .html
    #[arg(long, short, value_name = "FILE")]
    output: Option<PathBuf>,
    /// Give details of the N hottest pairs, and of any that fail. All kernels are listed, and JSON has everything
    #[arg(long, value_name = "N", default_value_t = KERNELS_TO_READ)]
    top: usize,
    /// Supply or correct a fact of both GPUs, such as max_mclk=1500
    #[arg(long = "fact", value_name = "NAME=N", value_delimiter = ',', value_parser = fact)]
    facts: Vec<(Fact, f64)>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, ValueEnum)]
enum By {
    /// A kernel, over all ranks
    #[default]
    Kernel,
    /// A kernel with one size of grid and workgroup, over all ranks
    Shape,
    /// A kernel inside one stack of ROCTx ranges, even if a library has chosen another kernel there
    Region,
}

const SUFFIXES: &[(&[&str], Format)] = &[
    (&["txt"], Format::Table),
    (&["md", "markdown"], Format::Markdown),
    (&["json"], Format::Json),
    (&["html", "htm"], Format::Html),
];

fn given_pair(text: &str) -> Result<GivenPair, &'static str> {
    let side = |text: &str| if text.trim().is_empty() { None } else { Some(text.trim().to_owned()) };
    match text.split_once('=').map(|(base, new)| GivenPair { base: side(base), new: side(new) }) {
        None | Some(GivenPair { base: None, new: None }) => Err("write BASE=NEW, such as gemm_v1=gemm_v2"),
        Some(pair) => Ok(pair),
    }
}

impl Args {
    /// Returns the paths of both sides. With `--base` and `--new`, the arguments in their place are names.
    fn take_sides(&mut self) -> [Vec<PathBuf>; 2] {
        let in_place = [self.base.take(), self.new.take()];
        if self.base_runs.is_empty() {
            return in_place.map(Vec::from_iter);
        }
        self.names.splice(..0, in_place.iter().flatten().map(|name| name.to_string_lossy().into()));
        [&mut self.base_runs, &mut self.new_runs].map(std::mem::take)
    }
}

fn read_side(paths: &[PathBuf], filter: &Filter) -> Result<Vec<Recording>, Failure> {
    let mut seen = HashSet::new();
    if let Some(twice) = paths.iter().find(|path| path.canonicalize().is_ok_and(|real| !seen.insert(real))) {
        let twice = twice.display();
        return Err(Failure::BadRequest(format!("{twice} is named twice, which would hide noise; name each run once")));
    }
    let read = paths.par_iter().map(|path| Recording::read_repeats(path, filter));
    Ok(read.collect::<Result<Vec<_>, _>>()?.into_iter().flatten().collect())
}

pub fn run(mut args: Args, source: &SourceArgs) -> Outcome {
    let [base_paths, new_paths] = args.take_sides();
    let path = args.output.as_deref();
    let format = output::format_of(args.format, path, SUFFIXES)?;
    if let Some(path) = path {
        check_output(path, &Vec::from_iter(base_paths.iter().chain(&new_paths).map(PathBuf::as_path)))?;
    }
    let (library, catalogs) = (source.library()?, Catalogs::new(source.install()?));
    let by = match args.by {
        By::Kernel => report::By::Kernel,
        By::Shape => report::By::Shape,
        By::Region => report::By::Region,
    };
    let query = Query {
        figures: render::report::Format::Table.figures(),
        metric_files: source.metric_files.clone(),
        skips_roofline: matches!(format, Format::Table | Format::Markdown),
        facts: args.facts.into_iter().collect(),
        arch: source.arch.clone(),
        release: source.rocm_version,
        ..args.query.query(&args.names, &library).grouped_by(by)
    };
    let (base, new) = rayon::join(|| read_side(&base_paths, &query.filter), || read_side(&new_paths, &query.filter));
    let (base, new) = (base?, new?);
    let request = Request { query, pairs: args.pairs, gates: args.gates };
    let (differ, mut diff) = Differ::new(&base, &new, &request, &library, &catalogs)?;
    base.iter().chain(&new).try_for_each(Recording::check_files)?;
    [diff.base_path, diff.new_path] =
        [base_paths, new_paths].map(|paths| Vec::from_iter(paths.iter().map(|path| path.to_string_lossy())).join(", "));
    output::warn(&diff.warnings);
    let status = match diff.outcome {
        Some(diff::Outcome::Failed) => Some(NO),
        Some(diff::Outcome::Undecided) => Some(UNDECIDED),
        Some(diff::Outcome::Passed) | None => None,
    };
    let sentence = diff.outcome_sentence.clone();
    let layout = Layout { format, detailed_pairs: args.top, is_file: path.is_some() };
    let written = output::write_in_pieces(path, |output| render::diff::write(&differ, diff, layout, output));
    match (written, status) {
        // A reader that stops early, such as head, must not turn a failure into a pass.
        (Ok(()) | Err(Failure::ClosedPipe), Some(status)) => {
            output::tell(sentence);
            Ok(status.into())
        }
        (written, _) => written.map(|()| ExitCode::SUCCESS),
    }
}

impl From<diff::Error> for Failure {
    fn from(error: diff::Error) -> Self {
        let (code, advice) = match error {
            diff::Error::Report(side, error @ report::Error::NoKernel) => {
                return Self::BadRequest(format!("in the {side} recording {}", Self::from(error)));
            }
            diff::Error::Report(_, error) => return error.into(),
            diff::Error::GivenPair { .. } => {
                ("BAD_PAIR", "give --pair the name of one that is not yet paired, or a pattern for it")
            }
            diff::Error::SeparateRuns { .. } => (
                "SEPARATE_RUNS",
                "name one of them, name repeats each with --base or --new, or give --as-ranks if they are ranks of one launch",
            ),
            diff::Error::NothingToJudge(_) => (
                "NOTHING_TO_JUDGE",
                "--fail-if would check nothing, so check the name, record it in both runs, or pair kernels with --pair",
            ),
        };
        Self::BadRequest(advice::coded(format!("{error}; {advice}"), code))
    }
}
