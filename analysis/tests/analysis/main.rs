//! The library on its own, with no binary.

mod json;
#[path = "../../../tests/it/made_up.rs"]
mod made_up;
mod rules;
mod support;
mod verdicts;
mod wrong_values;
