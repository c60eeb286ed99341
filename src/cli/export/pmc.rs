//! `pmc:` text.

use crate::api::v1;
use crate::cli::failure::Failure;
use crate::cli::render::joined;

pub fn text(passes: &[v1::Pass]) -> Result<String, Failure> {
    let rows: String = passes.iter().map(row).collect();
    let filters = passes.iter().map(filters).collect::<Result<Vec<_>, _>>()?;
    if filters.iter().any(|lines| *lines != filters[0]) {
        return Err(Failure::bad_request(
            "the filters of `pmc` text hold for the whole file, and these differ; use --format perfmon or rocprofv3-yaml",
        ));
    }
    let set = filters.iter().take(1).flat_map(|lines| lines.split_inclusive('\n')).filter(|line| line.contains(' '));
    Ok(rows + &set.collect::<String>())
}

pub fn row(pass: &v1::Pass) -> String {
    format!("pmc: {}\n", pass.counters.join(" "))
}

/// rocprof v1's three filter lines, empty ones too.
pub fn filters(pass: &v1::Pass) -> Result<String, Failure> {
    let job = pass.job.clone().unwrap_or_default();
    let keys: Vec<&str> = job.options.keys().map(String::as_str).chain(job.rotates.then_some("pmc_groups")).collect();
    if !keys.is_empty() {
        return Err(Failure::BadRequest(format!(
            "`pmc` text cannot express {}; use --format rocprofv3-yaml",
            keys.join(", ")
        )));
    }
    let lines = [("gpu", joined(&job.gpus, " ")), ("range", job.range), ("kernel", job.kernels.join(" "))];
    Ok(lines.map(|(key, value)| format!("{key}: {value}").trim_end().to_owned() + "\n").concat())
}
