//! Shows each finding of `check` at its line, and the row to use in that file's syntax.

use rocpmc_core::files::Text;
use rocpmc_core::request::file::{Format, RequestFile};
use rocpmc_core::request::offset_of_definition;

use super::render::inspection;
use super::request_inputs::Inputs;
use crate::api::v1;

/// Puts the findings in the order of their files and lines.
pub fn place(response: &mut v1::CheckResponse, inputs: &Inputs) {
    let passes = response.as_written.as_ref().map_or(&[][..], |written| &written.passes);
    let places = inputs.by_field();
    for finding in &mut response.findings {
        if let Some((file, span)) = places.get(&finding.field) {
            set_place(finding, &file.text, span.start);
            let pass = finding.pass.checked_sub(1).and_then(|position| passes.get(position as usize));
            if let Some(row) = pass.filter(|_| !finding.row_to_use.is_empty()).and_then(|pass| row_in(file, pass)) {
                finding.row_to_use = row;
            }
        } else if let Some((file, name)) = definition_at(&finding.field).and_then(|at| inputs.definition_places.get(at))
        {
            let text = &inputs.files.definition_files[*file].text;
            set_place(finding, text, offset_of_definition(text, name));
        }
    }
    let of_rows = inputs.files.files.iter().map(|file| &file.text);
    let texts = of_rows.chain(inputs.files.definition_files.iter().map(|file| &file.text));
    let position = |path: &str| texts.clone().position(|text| text.path.to_string_lossy() == path);
    response.findings.sort_by_cached_key(|finding| (position(&finding.file), finding.line));
}

/// The position in a field such as `definitions[2]`.
fn definition_at(field: &str) -> Option<usize> {
    field.strip_prefix("definitions[")?.strip_suffix(']')?.parse().ok()
}

/// A reader has already placed its own findings, and more exactly.
fn set_place(finding: &mut v1::CheckFinding, text: &Text, offset: usize) {
    if finding.file.is_empty() {
        finding.file = text.path.to_string_lossy().into();
        finding.line = text.line_at(offset) as u32;
    }
}

/// Spells `pass` as `file` would have it, unless that is the service's `pmc:` line.
fn row_in(file: &RequestFile, pass: &v1::Pass) -> Option<String> {
    let list = serde_json::json!(pass.counters);
    let rotates = pass.job.as_ref().is_some_and(|job| job.rotates);
    let is_json = file.text.path.extension().is_some_and(|suffix| suffix == "json");
    Some(match file.format {
        Format::Rows | Format::List | Format::Script => return None,
        Format::Command => inspection::pmc_flags(std::slice::from_ref(pass)),
        Format::Jobs if rotates => list.to_string(),
        Format::Jobs if is_json => format!("\"pmc\": {list}"),
        Format::Jobs => format!("pmc: {list}"),
        Format::Settings(_) if file.rows.iter().any(|row| !row.loose) => list.to_string(),
        Format::Settings(_) => pass.counters.join(","),
    })
}
