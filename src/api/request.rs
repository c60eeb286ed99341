//! Rows and jobs as messages, and the fields that a request's faults are in.

use rocpmc_core::files::Text;
use rocpmc_core::request::file::FileFinding;
use rocpmc_core::request::inputs::RequestFiles;
use rocpmc_core::request::{GivenDefinitions, JobSettings, MAX_VIOLATIONS, Misreading, Origin, Row};

use super::v1;

/// Every finding of a pass repeats its row, so a longer one is left to the plan.
const MAX_NAMES_IN_FINDING: usize = 256;

impl From<JobSettings> for v1::Job {
    fn from(JobSettings { kernels, gpus, range, options, rotates }: JobSettings) -> Self {
        Self { kernels, gpus, range, options, rotates }
    }
}

impl From<Row> for v1::Row {
    fn from(Row { counters, job, loose }: Row) -> Self {
        Self { counters, job: Some(job.into()), loose }
    }
}

impl From<v1::Job> for JobSettings {
    fn from(v1::Job { kernels, gpus, range, options, rotates }: v1::Job) -> Self {
        Self { kernels, gpus, range, options, rotates }
    }
}

impl From<v1::Row> for Row {
    fn from(v1::Row { counters, job, loose }: v1::Row) -> Self {
        Self { counters, job: job.unwrap_or_default().into(), loose }
    }
}

/// The field of a `PlanRequest` that holds a list of names, or the name at `position` in it.
pub fn field_path(origin: Origin, position: Option<usize>) -> String {
    let list = match origin {
        Origin::Counters => "counters".into(),
        Origin::Spare => "spare".into(),
        Origin::Row(row) => format!("rows[{row}].counters"),
        Origin::Together(group) => format!("together[{group}].counters"),
    };
    position.map_or_else(|| list.clone(), |position| format!("{list}[{position}]"))
}

pub fn finding(misreading: &Misreading, field: String) -> v1::CheckFinding {
    v1::CheckFinding { id: misreading.id().into(), message: misreading.to_string(), field, ..Default::default() }
}

/// Says that `finding` is about the pass at `position` among `passes`, which are those as written.
pub fn in_pass(finding: v1::CheckFinding, position: usize, passes: &[v1::Pass]) -> v1::CheckFinding {
    let row_to_use = match passes.get(position) {
        Some(pass) if pass.counters.len() <= MAX_NAMES_IN_FINDING => format!("pmc: {}", pass.counters.join(" ")),
        _ => String::new(),
    };
    v1::CheckFinding { pass: position as u32 + 1, row_to_use, ..finding }
}

/// Makes the request to check `request`, whose rows and definitions were read from `files`.
pub fn check_request(request: v1::PlanRequest, files: &RequestFiles) -> v1::CheckRequest {
    let placed = |text: &Text, found: &FileFinding, field| v1::CheckFinding {
        file: text.path.to_string_lossy().into(),
        line: text.line_at(found.span.start) as u32,
        ..finding(&found.misreading, field)
    };
    let of_rows = files.with_first_rows().flat_map(|(first_row, file)| {
        let field = move |row| field_path(Origin::Row(first_row + row), None);
        file.findings.iter().map(move |found| placed(&file.text, found, found.row.map(field).unwrap_or_default()))
    });
    let of_definitions = files
        .definition_files
        .iter()
        .flat_map(|file| file.findings.iter().map(|found| placed(&file.text, found, String::new())));
    v1::CheckRequest {
        request: Some(request),
        compute_rows: files.compute_rows().map(|row| row as u32).collect(),
        followed_rows: files.followed_rows().map(|row| row as u32).collect(),
        file_findings: of_rows.chain(of_definitions).take(MAX_VIOLATIONS).collect(),
        ..Default::default()
    }
}

pub fn given_definitions(check: &v1::CheckRequest) -> GivenDefinitions {
    let positions = |rows: &[u32]| rows.iter().map(|row| *row as usize).collect();
    let definitions = check.request.iter().flat_map(|request| &request.definitions);
    let mut given = GivenDefinitions {
        names: definitions.map(|counter| counter.name.clone()).collect(),
        compute_rows: positions(&check.compute_rows),
        ..GivenDefinitions::default()
    };
    for (position, scope) in check.definition_scopes.iter().enumerate() {
        given.scopes.push(positions(&scope.rows));
        for name in &scope.names {
            given.scopes_of.entry(name.clone()).or_default().push(position);
        }
    }
    given
}
