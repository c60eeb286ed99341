//! The user's request files, and the way back from a refused request to their lines.

use std::collections::HashMap;

use annotate_snippets::{AnnotationKind, Level, Renderer, Snippet};
use rocpmc_core::request::file::{Format, RequestFile, Span};
use rocpmc_core::request::inputs::RequestFiles;
use rocpmc_core::request::{MAX_VIOLATIONS, Origin};
use tonic::{Code, Status};
use tonic_types::StatusExt;

use super::failure::Failure;
use super::{advice, output};
use crate::api::{MAX_REQUEST_BYTES, field_path, v1};

/// How much of a long line is shown on each side of a fault.
const CONTEXT_BYTES: usize = 200;

/// The files that a request came from.
pub struct Inputs {
    pub files: RequestFiles,
    /// The definitions in the request that not every row's run is given.
    pub definition_scopes: Vec<v1::DefinitionScope>,
    /// For each definition in the request, the position of its file among the files of definitions, and its name.
    pub definition_places: Vec<(usize, String)>,
}

type Place<'a> = (&'a RequestFile, &'a Span);

impl Inputs {
    /// Tells what the readers left out, and which words they took for counters.
    pub fn announce(files: RequestFiles) -> Result<Self, Failure> {
        files.require_counters()?;
        for file in &files.files {
            output::warn(&file.warnings.iter().map(ToString::to_string).collect::<Vec<_>>());
            if matches!(file.format, Format::Script | Format::Settings(_)) && file.faults.is_empty() {
                let names: Vec<&str> = file.rows.iter().flat_map(|row| &row.counters).map(String::as_str).collect();
                output::tell(format_args!("Counters in {}: {}", file.text.path.display(), names.join(" ")));
            }
        }
        Ok(Self { files, definition_scopes: Vec::new(), definition_places: Vec::new() })
    }

    /// Each row's file and line.
    pub fn places(&self) -> Vec<String> {
        let mut places = Vec::new();
        for RequestFile { text, spans, .. } in &self.files.files {
            let breaks: Vec<usize> = text.content.match_indices('\n').map(|(offset, _)| offset).collect();
            let line = |span: &Span| breaks.partition_point(|offset| *offset < span.start) + 1;
            places.extend(spans.iter().map(|row| format!("{}:{}", text.path.display(), line(&row[0]))));
        }
        places
    }

    /// Returns the answer, or else all the faults that the service and the readers found, each with its line.
    pub fn judge<T>(&self, answer: Result<tonic::Response<T>, Status>) -> Result<T, Failure> {
        let of_layout =
            self.files.files.iter().flat_map(|file| {
                file.faults.iter().map(move |(span, problem)| (Some((file, span)), problem.to_string()))
            });
        let mut faults: Vec<_> = of_layout.collect();
        let unshown = faults.split_off(faults.len().min(MAX_VIOLATIONS)).len();
        let violations = match answer {
            Ok(answer) if faults.is_empty() => return Ok(answer.into_inner()),
            Ok(_) => Vec::new(),
            Err(status) if status.code() == Code::OutOfRange => {
                let limit = MAX_REQUEST_BYTES >> 20;
                return Err(Failure::BadRequest(format!(
                    "the request is larger than the limit of {limit} MiB; split it"
                )));
            }
            // The service could only say that nothing was asked for.
            Err(_) if !faults.is_empty() && self.files.rows().next().is_none() => Vec::new(),
            Err(status) => status.get_details_bad_request().ok_or(status)?.field_violations,
        };
        let is_cut_short = unshown > 0 || violations.len() >= MAX_VIOLATIONS;
        let places = self.by_field();
        faults.extend(
            violations.into_iter().map(|found| (places.get(&found.field).copied(), advice::of_violation(&found))),
        );
        faults.sort_by_key(|(place, _)| place.map(|(file, span)| (&file.text.path, span.start)));
        if is_cut_short {
            faults.push((None, "further faults are not listed; is this the right file?".into()));
        }
        let shown: Vec<String> = faults.iter().map(|(place, problem)| annotate(*place, problem)).collect();
        Err(Failure::Annotated(shown.join("\n")))
    }

    /// The place of each row and name, by the field of the request that it is in.
    pub fn by_field(&self) -> HashMap<String, Place<'_>> {
        let mut places = HashMap::new();
        let rows = self.files.files.iter().flat_map(|file| file.spans.iter().map(move |spans| (file, spans)));
        for (row, (file, spans)) in rows.enumerate() {
            let names = spans.iter().enumerate().map(|(position, span)| (Some(position), span));
            let fields = names.chain([(None, &spans[0])]);
            places.extend(fields.map(|(position, span)| (field_path(Origin::Row(row), position), (file, span))));
        }
        places
    }
}

fn annotate(place: Option<Place>, problem: &str) -> String {
    let Some((file, span)) = place else { return format!("error: {problem}") };
    let content = &file.text.content;
    let near = content.floor_char_boundary(span.start.saturating_sub(CONTEXT_BYTES));
    let start = content[near..span.start].rfind(['\n', '\r']).map_or(near, |offset| near + offset + 1);
    let line = content[start..content.floor_char_boundary(span.start + CONTEXT_BYTES)].split(['\n', '\r']).next();
    let line = line.unwrap_or_default();
    let marked = span.start - start..line.floor_char_boundary(span.end - start);
    let snippet = Snippet::source(line).line_start(file.text.line_at(start)).path(file.text.path.to_string_lossy());
    Renderer::plain().render(&[Level::ERROR
        .primary_title(problem)
        .element(snippet.annotation(AnnotationKind::Primary.span(marked)))])
}
