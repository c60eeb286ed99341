//! Which kernel of one recording is which of the other.

use std::hash::Hash;

use indexmap::IndexMap;
use regex::Regex;

use super::{Error, Side};
use crate::recording::Shape;
use crate::report::{Reporter, launches, names};

/// Says why two kernels are taken to be one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, strum::IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
pub enum Pairing {
    #[serde(rename = "PAIRING_GIVEN")]
    Given,
    #[serde(rename = "PAIRING_NAME")]
    Name,
    /// Their names are the same without template arguments, parameters and namespaces.
    #[serde(rename = "PAIRING_BARE_NAME")]
    BareName,
    /// The kernels first ran after the same paired kernel, and have the same grid and workgroup.
    #[serde(rename = "PAIRING_PLACE_AND_SHAPE")]
    PlaceAndShape,
    #[serde(rename = "PAIRING_ONLY_IN_BASE")]
    OnlyInBase,
    #[serde(rename = "PAIRING_ONLY_IN_NEW")]
    OnlyInNew,
    /// Each kernel is the only one that was left on its side.
    #[serde(rename = "PAIRING_ONLY_ONE_LEFT")]
    OnlyOneLeft,
    /// Each kernel is the only one that was left in its region.
    #[serde(rename = "PAIRING_REGION")]
    Region,
}

/// Names kernels that the user says are one. With a side absent, the other is left unpaired.
#[derive(Clone, Debug)]
pub struct GivenPair {
    /// A whole name, or else a regular expression.
    pub base: Option<String>,
    pub new: Option<String>,
}

/// Positions among the entries of each side.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Pair {
    pub base: Option<usize>,
    pub new: Option<usize>,
    pub pairing: Pairing,
}

pub(super) struct Candidate<'a> {
    /// The position among the entries of its side.
    position: usize,
    name: &'a str,
    /// Only `--pair` pairs kernels of different regions.
    region: &'a str,
    /// The shape of the launches that take most of its time.
    shape: Option<Shape>,
}

/// The entries of a side, in the order in which they first ran.
pub(super) fn candidates<'a>(reporter: &'a Reporter) -> Vec<Candidate<'a>> {
    struct Ordered<'a> {
        candidate: Candidate<'a>,
        pass: usize,
        start: f64,
        /// The place decides where there are no timestamps.
        place_in_file: Option<usize>,
    }
    let mut all = Vec::new();
    for (position, entry) in reporter.entries.iter().enumerate() {
        let (id, kernels) = (entry.members[0].id, entry.kernels());
        let shape = launches::main_shape(kernels.iter().map(AsRef::as_ref));
        let runs = kernels[0].by_pass().next().unwrap_or_default();
        all.push(Ordered {
            candidate: Candidate { position, name: &id.name, region: &id.region, shape },
            pass: runs.first().map_or(0, |run| run.pass),
            start: runs.iter().map(|run| run.starts[0]).fold(f64::INFINITY, f64::min),
            place_in_file: reporter.recording.kernels.get_index_of(id),
        });
    }
    all.sort_by(|a, b| {
        a.pass.cmp(&b.pass).then(a.start.total_cmp(&b.start)).then(a.place_in_file.cmp(&b.place_in_file))
    });
    all.into_iter().map(|ordered| ordered.candidate).collect()
}

/// Every candidate is in just one of the pairs.
pub(super) fn pair(base: &[Candidate], new: &[Candidate], given: &[GivenPair]) -> Result<Vec<Pair>, Error> {
    let mut pairer = Pairer { base: Pool::new(base), new: Pool::new(new), pairs: Vec::new() };
    for GivenPair { base, new } in given {
        let base = base.as_deref().map(|pattern| pairer.base.find(pattern, Side::Base)).transpose()?;
        let new = new.as_deref().map(|pattern| pairer.new.find(pattern, Side::New)).transpose()?;
        pairer.add(base, new, Pairing::Given);
    }
    // Where several have one name, those of one shape are paired first.
    pairer.pair_by(Pairing::Name, |one, _| Some((names::without_suffix(one.name), one.shape)));
    pairer.pair_by(Pairing::Name, |one, _| Some(names::without_suffix(one.name)));
    pairer.pair_by(Pairing::BareName, |one, _| Some((names::bare(one.name), one.shape)));
    pairer.pair_by(Pairing::BareName, |one, _| Some(names::bare(one.name)));
    pairer.pair_by(Pairing::Region, |one, _| (!one.region.is_empty()).then_some(()));
    pairer.pair_by(Pairing::PlaceAndShape, |one, after| one.region.is_empty().then_some((after, one.shape?)));
    if let ([base], [new]) = (&pairer.base.unpaired()[..], &pairer.new.unpaired()[..])
        && pairer.base.candidates[*base].region == pairer.new.candidates[*new].region
    {
        pairer.add(Some(*base), Some(*new), Pairing::OnlyOneLeft);
    }
    for base in pairer.base.unpaired() {
        pairer.add(Some(base), None, Pairing::OnlyInBase);
    }
    for new in pairer.new.unpaired() {
        pairer.add(None, Some(new), Pairing::OnlyInNew);
    }
    Ok(pairer.pairs)
}

struct Pairer<'a> {
    base: Pool<'a>,
    new: Pool<'a>,
    pairs: Vec<Pair>,
}

/// The candidates of one side.
struct Pool<'a> {
    candidates: &'a [Candidate<'a>],
    /// By candidate: the position of its pair.
    pair_of: Vec<Option<usize>>,
}

impl<'a> Pairer<'a> {
    /// `base` and `new` are positions among the candidates.
    fn add(&mut self, base: Option<usize>, new: Option<usize>, pairing: Pairing) {
        let pairing = match (base, new) {
            (_, None) => Pairing::OnlyInBase,
            (None, _) => Pairing::OnlyInNew,
            _ => pairing,
        };
        let number = self.pairs.len();
        let (base, new) = (base.map(|base| self.base.take(base, number)), new.map(|new| self.new.take(new, number)));
        self.pairs.push(Pair { base, new, pairing });
    }

    /// Pairs those that have the same region and key, in the order in which they ran, if both sides have as many of them. `key` is
    /// also given the last pair that ran before the candidate.
    fn pair_by<Key: Hash + Eq>(
        &mut self,
        pairing: Pairing,
        key: impl Fn(&Candidate<'a>, Option<usize>) -> Option<Key>,
    ) {
        let [bases, news] = [&self.base, &self.new].map(|pool| {
            let mut groups: IndexMap<(&str, Key), Vec<usize>> = IndexMap::new();
            let mut after = None;
            for (position, candidate) in pool.candidates.iter().enumerate() {
                if let Some(number) = pool.pair_of[position] {
                    if self.pairs[number].base.is_some() && self.pairs[number].new.is_some() {
                        after = Some(number);
                    }
                } else if let Some(key) = key(candidate, after) {
                    groups.entry((candidate.region, key)).or_default().push(position);
                }
            }
            groups
        });
        for (key, bases) in &bases {
            if let Some(news) = news.get(key).filter(|news| news.len() == bases.len())
                // Nothing says which of several kernels in a region took the place of which.
                && (pairing != Pairing::Region || news.len() == 1)
            {
                for (base, new) in bases.iter().zip(news) {
                    self.add(Some(*base), Some(*new), pairing);
                }
            }
        }
    }
}

impl<'a> Pool<'a> {
    fn new(candidates: &'a [Candidate<'a>]) -> Self {
        Self { candidates, pair_of: vec![None; candidates.len()] }
    }

    fn unpaired(&self) -> Vec<usize> {
        (0..self.candidates.len()).filter(|candidate| self.pair_of[*candidate].is_none()).collect()
    }

    /// Returns its position among the entries.
    fn take(&mut self, candidate: usize, pair: usize) -> usize {
        self.pair_of[candidate] = Some(pair);
        self.candidates[candidate].position
    }

    /// The one unpaired candidate that has this name, whole or bare, or else a match for it.
    fn find(&self, pattern: &str, side: Side) -> Result<usize, Error> {
        let such_that = |is_it: &dyn Fn(&str) -> bool| {
            let mut found = self.unpaired();
            found.retain(|candidate| is_it(self.candidates[*candidate].name));
            found
        };
        let mut found = such_that(&|name| names::without_suffix(name) == names::without_suffix(pattern));
        if found.is_empty() {
            found = such_that(&|name| names::bare(name) == pattern);
        }
        if found.is_empty()
            && let Ok(regex) = Regex::new(pattern)
        {
            found = such_that(&|name| regex.is_match(name));
        }
        match found[..] {
            [only] => Ok(only),
            _ => Err(Error::GivenPair { side, pattern: pattern.into(), matches: found.len() }),
        }
    }
}
