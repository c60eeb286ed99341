//! Parses a counter's name as people write it: `NAME`, `NAME[3]`, `NAME[0-15]`, `NAME[` and `NAME:device=1`.

use std::fmt;

use indexmap::IndexMap;
use winnow::Parser;
use winnow::ascii::{Caseless, digit1, space0};
use winnow::combinator::{alt, delimited, opt, preceded};
use winnow::error::EmptyError;
use winnow::token::{one_of, take_while};

use crate::expr::MAX_NAME_LENGTH;

/// So few names are compared with each other faster than they are hashed.
const FEW: usize = 16;

/// Holds the parts of a counter's name as it was written. The counter need not exist.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Name<'a> {
    pub counter: &'a str,
    pub channels: Option<Channels>,
    pub device: Option<u32>,
}

/// Says which channels the brackets after a name ask for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Channels {
    /// Both ends are included.
    Range(u32, u32),
    All,
}

/// Holds text that does not have the form of a counter's name.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("`{0:.80}` is not a counter name; {next_step}", next_step = self.next_step())]
pub struct Malformed(String);

impl Malformed {
    fn next_step(&self) -> String {
        match crate::metrics::nearest_to_nvidia_name(&self.0) {
            Some(nearest) => format!("it is NVIDIA's, and the nearest here is the metric {nearest}"),
            None => "write NAME, NAME[3], NAME[0-15] or NAME:device=1".into(),
        }
    }
}

fn number(input: &mut &str) -> Result<u32, EmptyError> {
    delimited(space0, digit1.parse_to(), space0).parse_next(input)
}

fn channels(input: &mut &str) -> Result<Channels, EmptyError> {
    let range = (number, opt(preceded(one_of(['-', ':']), number)), ']')
        .map(|(first, last, _)| (first, last.unwrap_or(first)))
        .verify(|(first, last)| first <= last)
        .map(|(first, last)| Channels::Range(first, last));
    preceded((space0, '['), alt((range, opt(alt(("*]", "]"))).value(Channels::All)))).parse_next(input)
}

impl<'a> Name<'a> {
    /// Splits `text` into its counter, channels and device, and looks none of them up.
    pub fn parse(text: &'a str) -> Result<Self, Malformed> {
        let counter =
            take_while(1..=MAX_NAME_LENGTH, |character: char| character.is_ascii_alphanumeric() || character == '_');
        let device = preceded((space0, ':', space0, Caseless("device"), space0, '='), number);
        let mut name =
            (counter, opt(channels), opt(device)).map(|(counter, channels, device)| Self { counter, channels, device });
        name.parse(text.trim()).map_err(|_| Malformed(text.into()))
    }
}

impl fmt::Display for Name<'_> {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str(self.counter)?;
        match self.channels {
            Some(Channels::Range(first, last)) if first == last => write!(out, "[{first}]")?,
            Some(Channels::Range(first, last)) => write!(out, "[{first}-{last}]")?,
            Some(Channels::All) => out.write_str("[")?,
            None => {}
        }
        if let Some(device) = self.device {
            write!(out, ":device={device}")?;
        }
        Ok(())
    }
}

impl From<Name<'_>> for String {
    /// Most names have no qualifier, and need no formatter.
    fn from(name: Name) -> Self {
        if name.channels.is_none() && name.device.is_none() { name.counter.into() } else { name.to_string() }
    }
}

/// `names` without repeats, and with neighbouring channels of a counter joined into ranges.
pub fn abbreviate<'a>(names: impl IntoIterator<Item = Name<'a>>) -> Vec<String> {
    let names: Vec<Name> = names.into_iter().collect();
    if names.iter().all(|name| name.channels.is_none()) && names.len() <= FEW {
        let firsts = names.iter().enumerate().filter(|(position, name)| !names[..*position].contains(name));
        return firsts.map(|(_, name)| (*name).into()).collect();
    }
    let mut series: IndexMap<(&str, Option<u32>), Vec<Option<Channels>>> = IndexMap::new();
    for name in names {
        series.entry((name.counter, name.device)).or_default().push(name.channels);
    }
    let mut short = Vec::new();
    for ((counter, device), mut runs) in series {
        runs.sort_by_key(|run| if let Some(Channels::Range(first, _)) = run { Some(*first) } else { None });
        runs.dedup_by(|next, run| match (&*next, run) {
            (Some(Channels::Range(first, last)), Some(Channels::Range(_, end))) if *first <= end.saturating_add(1) => {
                *end = *last.max(end);
                true
            }
            (next, run) => next == run,
        });
        short.extend(runs.into_iter().map(|channels| String::from(Name { counter, channels, device })));
    }
    short
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn spellings_have_one_form() {
        for (typed, clean) in [
            ("A_b", "A_b"),
            ("A [ 03 ]", "A[3]"),
            ("A[0:15]", "A[0-15]"),
            ("A[*]", "A["),
            ("A[:device=2", "A[:device=2"),
            ("A[1] : Device = 2", "A[1]:device=2"),
        ] {
            assert_eq!(Name::parse(typed).unwrap().to_string(), clean);
        }
        for typed in ["", "A[3", "A[5-2]", "A:device=x", "A:gpu=1", "A B", "A[99999999999]"] {
            assert!(Name::parse(typed).is_err(), "{typed}");
        }
    }

    #[test]
    fn channels_join_into_ranges() {
        let names = ["A[1]", "B", "A[0]", "A", "A[3]", "B", "A[2]:device=1"].map(|name| Name::parse(name).unwrap());
        assert_eq!(abbreviate(names), ["A", "A[0-1]", "A[3]", "B", "A[2]:device=1"]);
    }
}
