//! The library on its own, with no binary.

mod json;
#[path = "../../../tests/it/made_up.rs"]
mod made_up;
#[path = "../../../tests/it/made_up_ranks.rs"]
mod made_up_ranks;
mod many_ranks;
mod rules;
mod support;
mod verdicts;
mod wrong_values;
