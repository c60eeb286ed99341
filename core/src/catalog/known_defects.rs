//! Counters that the SDK lists and collects, but whose values are known to be wrong. The hardware table has the list.

use std::fmt;

use super::{Architecture, Block, Definition, Release, Releases, Source, Topology};

/// A known defect is a fault of the SDK or the hardware that makes a counter's values wrong.
#[derive(Debug, PartialEq, Eq)]
pub struct KnownDefect {
    pub(super) subject: Subject,
    /// The first release that is free of the defect.
    pub fixed_in: Option<Release>,
    /// What is wrong, where that was reported, and what to use instead.
    pub(super) problem: &'static str,
}

#[derive(Debug, PartialEq, Eq)]
pub(super) enum Subject {
    /// A basic counter.
    Event(&'static str),
    /// A derived counter, for as long as its formula has this text in it. That holds whatever the release is called.
    Formula {
        counter: &'static str,
        faulty_part: &'static str,
    },
    BlocksInWgpsIfSomeAreFusedOff,
    /// Only some of a block's channels are read, so its counts are too low and the ratios among them are right.
    SomeChannelsOf(&'static str),
}

impl KnownDefect {
    /// Says whether a ratio of counters from one block is right in spite of the defect.
    pub(crate) fn spares_ratios(&self) -> bool {
        matches!(self.subject, Subject::SomeChannelsOf(_))
    }
}

impl fmt::Display for KnownDefect {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self.fixed_in {
            Some(release) => write!(out, "before ROCm {release}, {}", self.problem),
            None => out.write_str(self.problem),
        }
    }
}

/// A GPU and its releases of ROCm, which together decide its defects.
pub(super) struct DefectScope<'a> {
    pub architecture: &'static Architecture,
    pub topology: &'a Topology,
    pub releases: Releases,
}

impl DefectScope<'_> {
    /// The defect of the basic counter `name`, which is in `block`.
    pub(crate) fn of_event(&self, name: &str, block: &Block) -> Option<&'static KnownDefect> {
        self.architecture.defects.iter().find(|defect| {
            let is_fixed = defect.fixed_in.is_some_and(|release| release <= self.releases.oldest);
            !is_fixed
                && match defect.subject {
                    Subject::Event(event) => event == name,
                    Subject::Formula { .. } => false,
                    Subject::SomeChannelsOf(affected) => affected == block.name,
                    Subject::BlocksInWgpsIfSomeAreFusedOff => {
                        self.architecture.has_wgps_fused_off(self.topology) && self.architecture.is_in_wgps(block)
                    }
                }
        })
    }
}

/// The defect in the formula of `definition` itself, and not in what that refers to.
pub(super) fn of_formula(architecture: &Architecture, definition: &Definition) -> Option<&'static KnownDefect> {
    let Source::Formula(formula) = &definition.source else { return None };
    architecture.defects.iter().find(|defect| match defect.subject {
        Subject::Formula { counter, faulty_part } => {
            counter == definition.name && formula.replace(' ', "").contains(faulty_part)
        }
        _ => false,
    })
}
