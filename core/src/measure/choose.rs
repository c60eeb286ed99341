//! Which passes a metric is read from: those of a plan, of somebody's file, or of a recording.

use std::collections::BTreeSet;

use super::{Fits, Measure, Reading};

/// How many passes are compared, on how many parts, to choose the next one.
const LOOK_AHEAD: usize = 32;

impl Measure {
    /// `holders` has, for each input, the passes that give it, in order. An earlier pass is preferred. An input that no
    /// pass gives has no say, and spoils only the fields that read it.
    pub fn choose(&self, holders: &[Vec<usize>], fits: Fits) -> Reading {
        let lists = |inputs: &[usize]| -> Vec<&[usize]> {
            inputs.iter().map(|input| &holders[*input][..]).filter(|passes| !passes.is_empty()).collect()
        };
        let holds = |inputs: &[usize]| {
            let lists = lists(inputs);
            lists.is_empty() || common_passes(&lists).next().is_some()
        };
        let mut reading = self.split(fits, &holds);
        if let [whole] = &mut reading.parts[..] {
            whole.pass = common_passes(&lists(&whole.inputs)).next().unwrap_or(0);
            return reading;
        }
        let choices: Vec<Vec<usize>> =
            reading.parts.iter().map(|part| common_passes(&lists(&part.inputs)).collect()).collect();
        let chosen = few_passes(&choices);
        for (part, choices) in reading.parts.iter_mut().zip(&choices) {
            part.pass = choices.iter().find(|pass| chosen.contains(pass)).or(chosen.first()).copied().unwrap_or(0);
        }
        reading
    }
}

/// The passes that each of the sorted lists has.
pub fn common_passes(lists: &[&[usize]]) -> impl Iterator<Item = usize> {
    let shortest = lists.iter().copied().min_by_key(|list| list.len()).unwrap_or_default();
    shortest.iter().copied().filter(|pass| lists.iter().all(|list| list.binary_search(pass).is_ok()))
}

/// A few passes, such that each of the sorted lists has one of them. The lists with the least choice decide first.
fn few_passes(lists: &[Vec<usize>]) -> BTreeSet<usize> {
    let mut lists: Vec<&Vec<usize>> = lists.iter().collect();
    lists.sort_by_key(|list| list.len());
    let mut chosen = BTreeSet::new();
    for (position, list) in lists.iter().enumerate() {
        if !list.iter().any(|pass| chosen.contains(pass)) {
            let upcoming = || lists[position..].iter().take(LOOK_AHEAD);
            let misses = |pass: &usize| upcoming().filter(|list| list.binary_search(pass).is_err()).count();
            chosen.extend(list.iter().copied().take(LOOK_AHEAD).min_by_key(misses));
        }
    }
    chosen
}
