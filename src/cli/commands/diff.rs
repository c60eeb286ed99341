//! `rocpmc diff`

use std::path::PathBuf;
use std::process::ExitCode;

use clap::ValueEnum;
use rocpmc_analysis::diff::{self, Differ, Gate, GivenPair, Request, Standing};
use rocpmc_analysis::recording::Recording;
use rocpmc_analysis::render;
use rocpmc_analysis::render::diff::{Format, Layout};
use rocpmc_analysis::report::{self, Query};
use rocpmc_core::catalog::{Catalogs, Fact};

use crate::cli::failure::{Failure, NO, Outcome};
use crate::cli::output;
use crate::cli::query_args::QueryArgs;
use crate::cli::report_output::{KERNELS_TO_READ, check_output, fact};
use crate::cli::source::SourceArgs;

#[derive(clap::Args)]
pub struct Args {
    /// The recording from before the change: anything that report reads
    base: PathBuf,
    /// The recording from after it
    new: PathBuf,
    /// Counters, and metrics by id [default: what report shows of each]
    #[arg(value_name = "NAME")]
    names: Vec<String>,
    #[command(flatten)]
    query: QueryArgs,
    /// Exit with 1 if a kernel's change passes this and is beyond the scatter: 'time>+5%', 'l2_hit_rate<-10'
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

pub fn run(args: Args, source: &SourceArgs) -> Outcome {
    let path = args.output.as_deref();
    let format = output::format_of(args.format, path, SUFFIXES)?;
    if let Some(path) = path {
        check_output(path, &[&args.base, &args.new])?;
    }
    let (library, catalogs) = (source.library()?, Catalogs::new(source.install()?));
    let query = Query {
        by: if args.by == By::Shape { report::By::Shape } else { report::By::Kernel },
        figures: render::report::Format::Table.figures(),
        metric_files: source.metric_files.clone(),
        skips_roofline: matches!(format, Format::Table | Format::Markdown),
        facts: args.facts.into_iter().collect(),
        arch: source.arch.clone(),
        release: source.rocm_version,
        ..args.query.query(&args.names, &library)
    };
    let (base, new) =
        rayon::join(|| Recording::read(&args.base, &query.filter), || Recording::read(&args.new, &query.filter));
    let (base, new) = (base?, new?);
    let request = Request { query, pairs: args.pairs, gates: args.gates };
    let (differ, diff) = Differ::new(&base, &new, &request, &library, &catalogs)?;
    output::warn(&diff.warnings);
    let failure = diff.outcome().filter(|outcome| outcome.standing == Standing::Failed);
    let layout = Layout { format, detailed_pairs: args.top, is_file: path.is_some() };
    let written = output::write_in_pieces(path, |output| render::diff::write(&differ, diff, layout, output));
    match (written, failure) {
        // A reader that stops early, such as head, must not turn a failure into a pass.
        (Ok(()) | Err(Failure::ClosedPipe), Some(failure)) => {
            output::tell(failure.sentence);
            Ok(NO.into())
        }
        (written, _) => written.map(|()| ExitCode::SUCCESS),
    }
}

impl From<diff::Error> for Failure {
    fn from(error: diff::Error) -> Self {
        let advice = match error {
            diff::Error::Report(side, error @ report::Error::NoKernel) => {
                return Self::BadRequest(format!("in the {side} recording {}", Self::from(error)));
            }
            diff::Error::Report(_, error) => return error.into(),
            diff::Error::GivenPair { .. } => "give --pair the name of one that is not yet paired, or a pattern for it",
            diff::Error::SeparateRuns { .. } => "name one of them, or give --as-ranks if they are ranks of one launch",
            diff::Error::NotCounting { .. } => "--fail-if cannot judge it; `rocpmc report` on that recording says why",
            diff::Error::NothingToJudge(_) => {
                "--fail-if would check nothing, so check the name, record it in both runs, or pair kernels with --pair"
            }
        };
        Self::BadRequest(format!("{error}; {advice}"))
    }
}
