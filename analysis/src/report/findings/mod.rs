//! Applies the rules, which say from a kernel's metrics what bounds it and what is wrong with it.

mod case;
mod next_pass;
pub(super) mod portions;
mod rulebook;
pub(super) mod weighing;

pub(super) use case::{Case, Judged};
pub(super) use next_pass::next_passes;
pub(super) use rulebook::Rulebook;
