//! The options that say what to plan, and the way back from a refused request to the lines of the user's files.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use annotate_snippets::{AnnotationKind, Level, Renderer, Snippet};
use clap::ValueEnum;
use tonic::Status;
use tonic_types::StatusExt;

use super::failure::Failure;
use super::output;
use super::selection_args::{self, Per, SelectionArgs};
use super::source::{Client, SourceArgs};
use crate::api::{field_path, v1};
use crate::catalog::{Facts, builtin, definition_file};
use crate::files::Text;
use crate::request::Origin;
use crate::request::file::{self, RequestFile, Span};

/// Past this many faults in the layout of a file, it is taken for the wrong file.
const MAX_SHOWN_FAULTS: usize = 100;

#[derive(Clone, clap::Args)]
pub struct RequestArgs {
    /// Counters, such as SQ_WAVES, 'TCC_HIT[0-15]' or SQ_WAVES:device=1, and metrics by id
    #[arg(value_name = "NAME")]
    pub names: Vec<String>,
    /// A request file: `pmc:` text, rocprofv3's JSON or YAML, a list of names, a perfmon folder, or - for stdin
    #[arg(long = "input", short, value_name = "FILE")]
    pub inputs: Vec<PathBuf>,
    #[command(flatten)]
    pub selection: SelectionArgs,
    /// What rocprof-compute's metrics are divided by
    #[arg(long, value_enum, default_value_t)]
    pub per: Per,
    /// Keep these counters in one pass
    #[arg(long, value_name = "A,B")]
    together: Vec<String>,
    /// Split the fewest metrics that it takes to stay within N passes
    #[arg(long, value_name = "N")]
    max_passes: Option<u32>,
    /// Let the rows of a file be taken apart
    #[arg(long)]
    repack: bool,
    /// How cautiously to pack
    #[arg(long, value_enum, default_value_t)]
    policy: Policy,
    /// Rename counters of other GPU generations, where the equivalent is sure
    #[arg(long)]
    translate: bool,
    #[command(flatten)]
    pub target: TargetArgs,
    /// Definitions of extra counters, in the SDK's YAML
    #[arg(long, short = 'E', value_name = "FILE")]
    extra_counters: Vec<PathBuf>,
    /// The search's limit, in millions of steps [default: 40]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    effort: Option<u32>,
}

#[derive(Clone, clap::Args)]
pub struct TargetArgs {
    /// The GPU to ask about
    #[arg(long, value_name = "N")]
    pub device: Option<u32>,
    /// Use at most this many registers of a block per pass
    #[arg(long = "limit", value_name = "BLOCK=N", value_delimiter = ',', value_parser = limit)]
    pub limits: Vec<(String, u32)>,
}

fn limit(text: &str) -> Result<(String, u32), &'static str> {
    let parsed =
        text.split_once('=').and_then(|(block, registers)| Some((block.trim().into(), registers.trim().parse().ok()?)));
    parsed.ok_or("write BLOCK=N, such as SQ=6")
}

#[derive(Clone, Copy, Default, ValueEnum)]
enum Policy {
    /// The fewest passes that the SDK runs correctly
    #[default]
    Fewest,
    /// As AMD's tools advise: FETCH_SIZE and WRITE_SIZE each alone, and one accumulator per pass
    Conservative,
}

/// The files that a request's rows came from, in order.
pub struct Inputs(Vec<RequestFile>);

impl RequestArgs {
    pub fn names_nothing(&self) -> bool {
        let lists = [&self.names, &self.together, &self.selection.sets, &self.selection.blocks];
        self.inputs.is_empty() && lists.iter().all(|list| list.is_empty())
    }

    pub async fn read(&self, client: &Client, source: &SourceArgs) -> Result<(v1::PlanRequest, Inputs), Failure> {
        let mut files = Vec::new();
        for path in &self.inputs {
            let read = match path.to_str() {
                Some("-") => {
                    vec![RequestFile::parse(Text::from_reader(Path::new("standard input"), std::io::stdin())?)?]
                }
                _ => file::read(path)?,
            };
            if read.iter().all(|file| file.rows.is_empty() && file.faults.is_empty()) {
                let problem = "names no counter; a pass is a line such as `pmc: SQ_WAVES GRBM_COUNT`";
                return Err(Failure::BadRequest(format!("{} {problem}", path.display())));
            }
            read.iter().for_each(|file| output::warn(&file.warnings));
            files.extend(read);
        }
        let library = source.library()?;
        let (counters, mut selection) = self.selection.with_names(&self.names, &library);
        let split = |list: &String| list.split([',', ' ']).filter(|name| !name.is_empty()).map(Into::into).collect();
        let mut request = v1::PlanRequest {
            arch: source.arch(),
            device: self.target.device,
            counters,
            rows: files.iter().flat_map(|file| &file.rows).map(|row| row.clone().into()).collect(),
            together: self.together.iter().map(|list| v1::Group { counters: split(list) }).collect(),
            per: v1::Per::from(self.per).into(),
            limits: self.target.limits.iter().cloned().collect(),
            policy: match self.policy {
                Policy::Fewest => v1::Policy::Fewest,
                Policy::Conservative => v1::Policy::Conservative,
            }
            .into(),
            max_passes: self.max_passes,
            repack: self.repack,
            translate: self.translate,
            effort: self.effort.unwrap_or_default(),
            ..Default::default()
        };
        let definition_files: indexmap::IndexSet<PathBuf> =
            self.extra_counters.iter().cloned().chain(files.iter().flat_map(RequestFile::definition_paths)).collect();
        if !definition_files.is_empty() {
            let arch = client.agent(source, request.device).await?.arch;
            for path in definition_files {
                request
                    .definitions
                    .extend(definition_file::read_for(&Text::read(&path)?, &arch)?.into_iter().map(Into::into));
            }
        }
        if !selection.is_empty()
            && let Some(arch) = selection_args::arch_of_own_files(client, source, request.device).await?
        {
            request.metric_definitions = selection_args::take_definitions(&mut selection, &library, &arch)?;
            let extras = Facts::new(source.install()?).compute_extras(&arch, &builtin::definitions(&arch))?;
            request.definitions.extend(extras.into_iter().map(Into::into));
        }
        (request.blocks, request.sets, request.metrics) = (selection.blocks, selection.sets, selection.metrics);
        Ok((request, Inputs(files)))
    }
}

impl Inputs {
    /// Each row's file and line.
    pub fn places(&self) -> Vec<String> {
        let mut places = Vec::new();
        for RequestFile { text, spans, .. } in &self.0 {
            let breaks: Vec<usize> = text.content.match_indices('\n').map(|(offset, _)| offset).collect();
            let line = |span: &Span| breaks.partition_point(|offset| *offset < span.start) + 1;
            places.extend(spans.iter().map(|row| format!("{}:{}", text.path.display(), line(&row[0]))));
        }
        places
    }

    /// The answer, unless the service or the reader found fault. Then all faults, each with its line if it has one.
    pub fn judge<T>(&self, answer: Result<tonic::Response<T>, Status>) -> Result<T, Failure> {
        let mut faults: Vec<_> = self
            .0
            .iter()
            .flat_map(|file| file.faults.iter().map(move |(span, problem)| (Some((file, span)), problem.clone())))
            .collect();
        let unshown = faults.split_off(faults.len().min(MAX_SHOWN_FAULTS)).len();
        let violations = match answer {
            Ok(answer) if faults.is_empty() => return Ok(answer.into_inner()),
            Ok(_) => Vec::new(),
            Err(status) => status.get_details_bad_request().ok_or(status)?.field_violations,
        };
        let mut places = HashMap::new();
        let rows = self.0.iter().flat_map(|file| file.spans.iter().map(move |spans| (file, spans)));
        for (row, (file, spans)) in rows.enumerate() {
            places.insert(field_path(Origin::Row(row), None), (file, &spans[0]));
            places.extend(
                spans
                    .iter()
                    .enumerate()
                    .map(|(position, span)| (field_path(Origin::Row(row), Some(position)), (file, span))),
            );
        }
        let only_layout = !faults.is_empty() && self.0.iter().all(|file| file.rows.is_empty());
        faults.extend(
            violations
                .into_iter()
                .filter(|_| !only_layout)
                .map(|found| (places.get(&found.field).copied(), found.description)),
        );
        faults.extend((unshown > 0).then(|| (None, format!("and {unshown} more"))));
        faults.sort_by_key(|(place, _)| place.map(|(file, span)| (&file.text.path, span.start)));
        let shown: Vec<String> = faults.iter().map(|(place, problem)| annotate(*place, problem)).collect();
        Err(Failure::Annotated(shown.join("\n")))
    }
}

fn annotate(place: Option<(&RequestFile, &Span)>, problem: &str) -> String {
    let Some((file, span)) = place else { return format!("error: {problem}") };
    let content = &file.text.content;
    let start = content[..span.start].rfind('\n').map_or(0, |offset| offset + 1);
    let line = content[start..].lines().next().unwrap_or_default();
    let marked = line.floor_char_boundary(span.start - start)..line.floor_char_boundary(span.end - start);
    let snippet = Snippet::source(line)
        .line_start(content[..start].matches('\n').count() + 1)
        .path(file.text.path.to_string_lossy());
    Renderer::plain().render(&[Level::ERROR
        .primary_title(problem)
        .element(snippet.annotation(AnnotationKind::Primary.span(marked)))])
}
