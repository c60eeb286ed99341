//! `rocpmc diff`

use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use clap::ValueEnum;
use rocpmc_analysis::diff::{self, Comparison, Differ, Gate, GivenPair, Request};
use rocpmc_analysis::recording::Recording;
use rocpmc_analysis::report::{self, Query};
use rocpmc_core::catalog::{Catalogs, Fact};

use crate::api::{self, v1};
use crate::cli::failure::{Failure, NO, Outcome};
use crate::cli::output;
use crate::cli::query_args::QueryArgs;
use crate::cli::render::diff::outcome::{failures, warnings};
use crate::cli::render::diff::{View, page, text};
use crate::cli::render::report::diagnosis;
use crate::cli::render::report::json::Json;
use crate::cli::report_output::{KERNELS_TO_READ, check_output, fact, message_of, stream};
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

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
enum Format {
    Table,
    /// For a pull request
    #[value(alias = "md")]
    Markdown,
    Json,
    /// One page that needs no other file
    Html,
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
        figures: diagnosis::FIGURES.map(Into::into).into(),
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
    let (differ, comparison) = Differ::new(&base, &new, &request, &library, &catalogs)?;
    let mut diff = v1::Diff {
        base_path: args.base.to_string_lossy().into(),
        new_path: args.new.to_string_lossy().into(),
        ..message(comparison, [&base, &new], &request.gates, source)
    };
    output::warn(&diff.warnings);

    let written = if format == Format::Json {
        output::write_in_pieces(path, |output| write_json(&differ, &mut diff, output))
    } else {
        let detailed = View::detailed(&diff, args.top);
        for position in &detailed {
            let mut details = differ.details(*position);
            details.metrics.retain(|metric| metric.has_moved);
            diff.kernels[*position] = api::with_details(diff.kernels[*position].clone(), details);
        }
        let view = View::new(&diff, detailed);
        let text = match format {
            Format::Html => page::page(&view),
            Format::Markdown => text::document(&view, &diff.warnings).to_markdown(),
            _ if path.is_some() => text::document(&view, &diff.warnings).to_text(None),
            _ => text::document(&view, &[]).to_terminal(),
        };
        output::write(path, &text)
    };
    match written {
        // A reader that stops early, such as head, must not turn a failure into a pass.
        Ok(()) | Err(Failure::ClosedPipe) if diff.failed => {
            output::tell(failures(&diff));
            Ok(NO.into())
        }
        written => written.map(|()| ExitCode::SUCCESS),
    }
}

fn message(
    Comparison { base, new, kernels }: Comparison,
    recordings: [&Recording; 2],
    gates: &[Gate],
    source: &SourceArgs,
) -> v1::Diff {
    let kernels: Vec<v1::KernelDiff> = kernels.into_iter().map(|kernel| api::kernel_diff(kernel, gates)).collect();
    let mut diff = v1::Diff {
        base: Some(message_of(base, recordings[0], &source.metric_files)),
        new: Some(message_of(new, recordings[1], &source.metric_files)),
        gates: gates.iter().map(ToString::to_string).collect(),
        failed: kernels.iter().flat_map(|kernel| &kernel.judgements).any(|judgement| judgement.failed),
        kernels,
        ..v1::Diff::default()
    };
    diff.warnings = warnings(&diff);
    diff
}

fn write_json(differ: &Differ, diff: &mut v1::Diff, output: &mut dyn Write) -> io::Result<()> {
    let kernels = std::mem::take(&mut diff.kernels);
    let json = Json::around_kernels(diff);
    diff.kernels = kernels;
    let render = |position: usize| {
        Json::kernel(position + 1, &api::with_details(diff.kernels[position].clone(), differ.details(position)))
    };
    output.write_all(json.before.as_bytes())?;
    stream(diff.kernels.len(), differ.values_in_entry(), render, output)?;
    output.write_all(json.after.as_bytes())
}

impl From<diff::Error> for Failure {
    fn from(error: diff::Error) -> Self {
        let advice = match error {
            diff::Error::Report(side, error @ report::Error::NoKernel) => {
                return Self::BadRequest(format!("in the {side} recording {}", Self::from(error)));
            }
            diff::Error::Report(_, error) => return error.into(),
            diff::Error::GivenPair { .. } => "give --pair the name of one that is not yet paired, or a pattern for it",
            diff::Error::NothingToJudge(_) => {
                "--fail-if would check nothing, so check the name, record it in both runs, or pair kernels with --pair"
            }
        };
        Self::BadRequest(format!("{error}; {advice}"))
    }
}
