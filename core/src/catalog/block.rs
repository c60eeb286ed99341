//! Hardware blocks, and how many registers of each a pass may use.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{BlockId, Catalog, Dimension};

/// The SDK gives this name to the dimension that runs through a GPU's compute dies.
pub const XCC: &str = "DIMENSION_XCC";
pub(crate) const AID: &str = "DIMENSION_AID";
pub(crate) const WGP: &str = "DIMENSION_WGP";
/// The SDK gives this name to the dimension that runs through the copies of a block.
pub const INSTANCE: &str = "DIMENSION_INSTANCE";
/// These are all the dimensions that the SDK has.
pub const DIMENSIONS: [&str; 7] =
    [XCC, AID, "DIMENSION_SHADER_ENGINE", "DIMENSION_AGENT", "DIMENSION_SHADER_ARRAY", WGP, INSTANCE];

/// No block comes close; the cap keeps a mistyped limit from sizing the planner's tables.
const MAX_REGISTERS: u32 = 64;

/// A block is a hardware unit with counter registers of its own, such as SQ or TCC.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Block {
    pub name: String,
    /// The dimensions of its basic counters, outermost first. The list is empty if they are unknown.
    pub dimensions: Vec<Dimension>,
    pub spec: Option<u32>,
    pub live: Option<LiveLimit>,
}

/// Says what offering the SDK ever more events of a block found.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum LiveLimit {
    Exactly(u32),
    /// The block ran out of counters before the SDK refused.
    AtLeast(u32),
}

/// A limit says how many registers of a block one pass may use, and where that number comes from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Limit {
    pub registers: u32,
    pub source: LimitSource,
}

/// Says where a limit comes from, and so how far it can be trusted.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LimitSource {
    Spec,
    Live,
    User,
    /// Nothing is known but that the SDK took this many.
    LiveFloor,
    /// Nothing is known, and every block has one register.
    Assumed,
}

impl Block {
    /// The least of the spec, the live limit and the user's.
    pub(crate) fn limit(&self, user: Option<u32>) -> Limit {
        let (live, fallback) = match self.live {
            Some(LiveLimit::Exactly(registers)) => (Some(registers), (1, LimitSource::Assumed)),
            Some(LiveLimit::AtLeast(registers)) => (None, (registers, LimitSource::LiveFloor)),
            None => (None, (1, LimitSource::Assumed)),
        };
        let stated = [(self.spec, LimitSource::Spec), (live, LimitSource::Live), (user, LimitSource::User)];
        let stated = stated.into_iter().filter_map(|(registers, source)| Some((registers?, source)));
        let (registers, source) = stated.min_by_key(|(registers, _)| *registers).unwrap_or(fallback);
        Limit { registers: registers.min(MAX_REGISTERS), source }
    }
}

/// The block whose registers the counters with this prefix use.
pub(super) fn register_owner(name: &str) -> &str {
    match name {
        "SQC" | "SP" => "SQ",
        "TX" => "TCP",
        other => other,
    }
}

/// Says why a limit that the user set cannot be taken.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum LimitError {
    #[error("{arch} has no block {block}; its blocks are {known}")]
    UnknownBlock { arch: String, block: String, known: String },
    #[error("the limit for {0} must be at least 1")]
    Zero(String),
}

/// Holds the limit of each block of one catalog, for one request.
#[derive(Clone, Debug)]
pub struct Limits {
    user: Vec<Option<u32>>,
    limits: Vec<Limit>,
}

impl Limits {
    /// Takes the limits that the user `wanted`, by the names of blocks. The other blocks keep their own.
    pub fn new(catalog: &Catalog, wanted: &BTreeMap<String, u32>) -> Result<Self, LimitError> {
        let mut user = vec![None; catalog.blocks.len()];
        for (name, &registers) in wanted {
            let Some(block) = Self::block_named(catalog, name) else {
                let known: Vec<&str> = catalog.blocks.iter().map(|block| block.name.as_str()).collect();
                return Err(LimitError::UnknownBlock {
                    arch: catalog.arch.clone(),
                    block: name.clone(),
                    known: known.join(", "),
                });
            };
            if registers == 0 {
                return Err(LimitError::Zero(name.clone()));
            }
            user[block] = Some(registers.min(user[block].unwrap_or(registers)));
        }
        let limits = catalog.blocks.iter().zip(&user).map(|(block, user)| block.limit(*user)).collect();
        Ok(Self { user, limits })
    }

    /// Returns the limits when the user sets none.
    pub fn of(catalog: &Catalog) -> Self {
        Self {
            user: vec![None; catalog.blocks.len()],
            limits: catalog.blocks.iter().map(|block| block.limit(None)).collect(),
        }
    }

    /// The block that a user means by `name`.
    fn block_named(catalog: &Catalog, name: &str) -> Option<BlockId> {
        let upper = name.to_ascii_uppercase();
        catalog.blocks.iter().position(|block| block.name == register_owner(&upper))
    }

    /// Returns the limit that a plan must keep to in `block`.
    pub fn get(&self, block: BlockId) -> Limit {
        self.limits[block]
    }

    /// Returns the number of registers that the user set for `block`, if they set one.
    pub fn user(&self, block: BlockId) -> Option<u32> {
        self.user[block]
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_least_limit_wins_and_a_floor_is_not_a_limit() {
        use {LimitSource::*, LiveLimit::*};
        for (spec, live, user, expected) in [
            (Some(8), Some(Exactly(16)), None, (8, Spec)),
            (Some(8), Some(Exactly(6)), Some(7), (6, Live)),
            (Some(8), Some(Exactly(8)), Some(3), (3, User)),
            (Some(8), None, Some(99), (8, Spec)),
            (Some(4), Some(AtLeast(2)), None, (4, Spec)),
            (None, Some(AtLeast(2)), None, (2, LiveFloor)),
            (None, None, Some(4), (4, User)),
            (None, None, None, (1, Assumed)),
        ] {
            let limit = Block { name: "SQ".into(), dimensions: vec![], spec, live }.limit(user);
            assert_eq!((limit.registers, limit.source), expected);
        }
    }
}
