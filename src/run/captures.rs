//! When kernels are counted: what the user asks for, as the library or rocprofv3 needs it.

use std::time::Duration;

use indexmap::IndexSet;
use regex_automata::dfa::{Automaton, StartKind, dense};
use regex_automata::util::{start, syntax};
use rocpmc_tool::{Captures, Matcher, MatcherState};
use serde_json::{Map, Value, json};

/// Each state is a line of up to a kilobyte in the library's plan.
const MAX_STATES: usize = 2000;
const MAX_PATTERN_BYTES: usize = 4 << 20;
/// rocprofv3 needs an end to every period.
const FOR_EVER: Duration = Duration::from_secs(1_000_000_000);

#[derive(Debug, thiserror::Error)]
pub enum PatternError {
    #[error("{0}")]
    Syntax(Box<regex::Error>),
    #[error("it is too complex to match inside a program; make it simpler, and write (?-u:\\b) for \\b")]
    TooComplex,
}

/// Compiles a pattern, in the grammar that `report --region` has, for the library to match ranges with.
pub fn region_matcher(pattern: &str) -> Result<Matcher, PatternError> {
    regex::Regex::new(pattern).map_err(|error| PatternError::Syntax(error.into()))?;
    let limit = Some(MAX_PATTERN_BYTES);
    let config =
        dense::Config::new().start_kind(StartKind::Unanchored).dfa_size_limit(limit).determinize_size_limit(limit);
    let automaton = dense::Builder::new().configure(config).syntax(syntax::Config::new()).build(pattern);
    let automaton = automaton.map_err(|_| PatternError::TooComplex)?;
    let first = automaton.start_state(&start::Config::new()).map_err(|_| PatternError::TooComplex)?;

    let (mut reached, mut states) = (IndexSet::from([first]), Vec::new());
    while let Some(&state) = reached.get_index(states.len()) {
        // A text with a match stays one, whatever follows.
        let has_matched = automaton.is_match_state(state);
        let next = std::array::from_fn(|byte| {
            reached.insert_full(if has_matched { state } else { automaton.next_state(state, byte as u8) }).0 as u16
        });
        if reached.len() > MAX_STATES {
            return Err(PatternError::TooComplex);
        }
        states.push(MatcherState {
            accepts: has_matched || automaton.is_match_state(automaton.next_eoi_state(state)),
            next,
        });
    }
    Ok(Matcher { states })
}

/// The keys of a rocprofv3 job that make the same captures. `None` if rocprofv3 has no such option.
pub fn job_keys(captures: &Captures) -> Option<Map<String, Value>> {
    let mut keys = Map::new();
    if captures.region.is_some() || captures.allow_unchecked {
        return None;
    }
    if captures.paused {
        keys.insert("selected_regions".into(), true.into());
    } else if !captures.is_whole_run() {
        // A period is a wait, a duration, and how often the two recur, where 0 is for ever.
        let duration = captures.duration.unwrap_or(FOR_EVER);
        let period = |wait: Duration, times: u32| format!("{}:{}:{times}", wait.as_secs_f64(), duration.as_secs_f64());
        let mut periods = vec![period(captures.delay.unwrap_or_default(), 1)];
        periods.extend(captures.every.map(|every| period(every.saturating_sub(duration), 0)));
        keys.insert("collection_period".into(), json!(periods));
    }
    Some(keys)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_library_matches_what_a_report_would() {
        let names = ["", "step", "step 12", "Decode step", "aten::linear", "préfill", "a\nstep", "steps"];
        for pattern in
            ["step", "^step$", r"^step \d+", "(?i)^decode|linear$", "pr.fill", "", "^$", r"(?-u:\b)step(?-u:\b)"]
        {
            let (matcher, regex) = (region_matcher(pattern).unwrap(), regex::Regex::new(pattern).unwrap());
            for name in names {
                assert_eq!(matcher.matches(name.as_bytes()), regex.is_match(name), "{pattern} in {name}");
            }
        }
        assert!(matches!(region_matcher("a[ab]{20}c"), Err(PatternError::TooComplex)));
    }
}
