//! What a scheduler says about a job, such as its pod or its partition. Each becomes a Prometheus label.

use std::collections::BTreeMap;

const MAX_LABELS: usize = 16;
const MAX_NAME_BYTES: usize = 64;
const MAX_VALUE_BYTES: usize = 1024;
/// The info series has these already, or Prometheus adds them.
const RESERVED: [&str; 9] = ["gpu", "uuid", "mock", "job_id", "owner", "shared", "held", "job", "instance"];

pub type Labels = BTreeMap<String, String>;

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum BadLabel {
    #[error("a job has at most {MAX_LABELS} labels")]
    TooMany,
    #[error(
        "`{0:.80}` is not a valid label name, which is a letter, then letters, digits and `_`, up to {MAX_NAME_BYTES}"
    )]
    Name(String),
    #[error("the label `{0}` is taken on a job's series in Prometheus; choose another name")]
    Reserved(String),
    #[error("the value of the label `{0}` must be at most {MAX_VALUE_BYTES} bytes, with no control characters")]
    Value(String),
}

pub fn check_labels(labels: &Labels) -> Result<(), BadLabel> {
    if labels.len() > MAX_LABELS {
        return Err(BadLabel::TooMany);
    }
    for (name, value) in labels {
        let is_word = name.starts_with(|first: char| first.is_ascii_alphabetic())
            && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_');
        if !is_word || name.len() > MAX_NAME_BYTES {
            return Err(BadLabel::Name(name.clone()));
        }
        if RESERVED.contains(&name.as_str()) {
            return Err(BadLabel::Reserved(name.clone()));
        }
        if value.len() > MAX_VALUE_BYTES || value.contains(char::is_control) {
            return Err(BadLabel::Value(name.clone()));
        }
    }
    Ok(())
}
