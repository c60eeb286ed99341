//! Writes rocprofv3's list of jobs, which is the same in JSON and YAML.

use indexmap::IndexSet;
use serde_json::{Map, Value, json};

use super::{Error, NamedPass};
use crate::files::yaml;
use crate::request::JobSettings;
use crate::request::name::Name;

/// The jobs of each file. rocprofv3 skips a job of `pmc_groups` that is not alone in its file.
pub(super) fn files(passes: &[NamedPass], rotate: bool) -> Result<Vec<Vec<Map<String, Value>>>, Error> {
    let (rotating, plain): (Vec<_>, Vec<_>) =
        list(passes, rotate)?.into_iter().partition(|job| job.contains_key("pmc_groups"));
    let mut files = if plain.is_empty() { Vec::new() } else { vec![plain] };
    files.extend(rotating.into_iter().map(|job| vec![job]));
    Ok(files)
}

pub(super) fn list(passes: &[NamedPass], rotate: bool) -> Result<Vec<Map<String, Value>>, Error> {
    let mut jobs = Vec::new();
    for passes in passes.chunk_by(|a, b| a.job == b.job) {
        let job = &passes[0].job;
        let keys = job_keys(job)?;
        let with = |key: &str, value: Value| std::iter::once((key.into(), value)).chain(keys.clone()).collect();
        let groups = passes.iter().map(|pass| on_gpus(&pass.counters, &job.gpus)).collect::<Result<Vec<_>, _>>()?;
        if rotate || job.rotates {
            jobs.push(with("pmc_groups", json!(groups)));
        } else {
            jobs.extend(groups.into_iter().map(|counters| with("pmc", json!(counters))));
        }
    }
    Ok(jobs)
}

pub(super) fn to_yaml(jobs: &[Map<String, Value>]) -> String {
    let mut text = String::from("jobs:\n");
    for (position, (key, value)) in jobs.iter().flat_map(|job| job.iter().enumerate()) {
        // A key that could be read as anything but text, such as `no`, is quoted.
        let is_plain = key.starts_with("pmc") || key.contains('_');
        let is_plain = is_plain && key.bytes().all(|byte| byte.is_ascii_lowercase() || byte == b'_');
        let key = if is_plain { key.clone() } else { yaml::flow(&json!(key)) };
        text += &format!("{} {key}:", if position == 0 { '-' } else { ' ' });
        match value {
            Value::Array(groups) if key == "pmc_groups" => {
                for group in groups {
                    text += &format!("\n  - {}", yaml::flow(group));
                }
            }
            _ => text += &format!(" {}", yaml::flow(value)),
        }
        text.push('\n');
    }
    text
}

/// Returns a job's options, with rocprof v1's kernel filter in rocprofv3's terms. Its `gpu:` goes into the names
/// instead.
pub fn job_keys(job: &JobSettings) -> Result<Map<String, Value>, Error> {
    if !job.range.is_empty() {
        return Err(Error::Range(job.range.clone()));
    }
    let mut keys = Map::new();
    for (key, value) in &job.options {
        keys.insert(key.clone(), serde_json::from_str(value)?);
    }
    if !job.kernels.is_empty() {
        keys.insert(
            "kernel_include_regex".into(),
            job.kernels.iter().map(|part| literal(part)).collect::<Vec<_>>().join("|").into(),
        );
    }
    Ok(keys)
}

/// Returns a kernel pattern that matches just `text`.
fn literal(text: &str) -> String {
    let mut pattern = String::new();
    for character in text.chars() {
        if r"^$\.*+?()[]{}|".contains(character) {
            pattern.push('\\');
        }
        pattern.push(character);
    }
    pattern
}

/// Returns `counters` with rocprof v1's `gpu:` filter written into their names.
pub fn on_gpus(counters: &[String], gpus: &[u32]) -> Result<Vec<String>, Error> {
    if gpus.is_empty() {
        return Ok(counters.to_vec());
    }
    let mut names = IndexSet::new();
    for counter in counters {
        let name = Name::parse(counter)?;
        match name.device {
            Some(device) if gpus.contains(&device) => names.extend([counter.clone()]),
            Some(_) => return Err(Error::DeviceLeftOut(counter.clone())),
            None => names.extend(gpus.iter().map(|gpu| Name { device: Some(*gpu), ..name }.to_string())),
        }
    }
    Ok(names.into_iter().collect())
}

/// Says how many dispatches the longest rotation takes, if any passes take turns.
pub fn dispatches_per_round(passes: &[NamedPass], rotate: bool) -> Option<u64> {
    let rounds = passes.chunk_by(|a, b| a.job == b.job).filter_map(|passes| {
        let job = &passes[0].job;
        let interval = job.options.get("pmc_group_interval").and_then(|text| text.parse().ok()).unwrap_or(1_u64);
        let takes_turns = passes.len() > 1 && (rotate || job.rotates);
        if takes_turns { Some(interval.saturating_mul(passes.len() as u64)) } else { None }
    });
    rounds.max()
}
