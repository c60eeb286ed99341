//! Adds up what the rules say of an entry's portions, each of which weighs as much as its time.

use std::collections::BTreeSet;

use super::case::Ruling;
use super::portions::Portion;
use super::rulebook::{BoundRule, Rulebook};
use super::{Diagnosis, Finding};
use crate::report::entries::Member;

/// A verdict has to hold for more than this share of the time.
const MOST_OF_THE_TIME: f64 = 0.5;
/// A finding has to hold for this share of it, or it is about launches that hardly matter. The slowest rank keeps the
/// others waiting however many they are, so this share of its own time is enough too.
const ENOUGH_OF_THE_TIME: f64 = 0.05;

/// What one rule has said of the portions so far.
#[derive(Default)]
struct Tally {
    finding: Option<Finding>,
    /// The members that it holds in.
    members: BTreeSet<usize>,
    /// Shares of the entry's time: where it holds in the slowest member, and where counters are lacking for it.
    in_slowest: f64,
    open: f64,
}

/// `judged` has each portion with its rulings, in the order of the book's rules.
pub(crate) fn diagnosis(book: &Rulebook, mut judged: Vec<(&Portion, Vec<Ruling>)>, members: &[Member]) -> Diagnosis {
    let is_timed = judged.iter().any(|(portion, _)| portion.time.mean.is_some());
    let weight = |portion: &Portion| if is_timed { portion.time.total() } else { portion.time.dispatches };
    let mut of_members = vec![0.0; members.len()];
    for (portion, _) in &judged {
        of_members[portion.member] += weight(portion);
    }
    let total: f64 = of_members.iter().sum();
    let slowest = (0..members.len()).max_by(|a, b| of_members[*a].total_cmp(&of_members[*b])).unwrap_or(0);

    // The evidence is that of the first portion in which a rule holds.
    judged.sort_by(|a, b| weight(b.0).total_cmp(&weight(a.0)));
    let mut tallies: Vec<Tally> = book.rules.iter().map(|_| Tally::default()).collect();
    for (portion, rulings) in judged {
        let extent = weight(portion) / total;
        for ((ruling, tally), BoundRule { rule, .. }) in rulings.into_iter().zip(&mut tallies).zip(&book.rules) {
            match ruling {
                Ruling::Holds { evidence, gain, stake } => {
                    let finding = tally.finding.get_or_insert_with(|| {
                        let location = Some(members[portion.member].location());
                        Finding { rule: rule.clone(), evidence, location, gain: Some(0.0), extent: 0.0, stake: 0.0 }
                    });
                    finding.gain = finding.gain.zip(gain).map(|(so_far, gain)| so_far + extent * gain);
                    finding.stake += extent * stake;
                    finding.extent += extent;
                    tally.members.insert(portion.member);
                    if portion.member == slowest {
                        tally.in_slowest += extent;
                    }
                }
                Ruling::Open => tally.open += extent,
                Ruling::Fails => {}
            }
        }
    }

    let mut diagnosis = Diagnosis::default();
    let mut verdicts = Vec::new();
    for (BoundRule { rule, .. }, mut tally) in book.rules.iter().zip(tallies) {
        if let Some(finding) = &mut tally.finding
            && tally.members.len() == members.len()
        {
            finding.location = None;
        }
        let matters_in_slowest = tally.in_slowest >= ENOUGH_OF_THE_TIME * of_members[slowest] / total;
        match tally.finding {
            Some(finding) if rule.bound.is_none() && (finding.extent >= ENOUGH_OF_THE_TIME || matters_in_slowest) => {
                diagnosis.findings.push(finding);
            }
            Some(verdict) if verdict.extent > MOST_OF_THE_TIME => verdicts.push(verdict),
            _ if tally.open >= ENOUGH_OF_THE_TIME => diagnosis.open.push(rule.clone()),
            _ => {}
        }
    }
    diagnosis.findings.sort_by(|a, b| b.stake.total_cmp(&a.stake));
    verdicts.sort_by(|a, b| b.stake.total_cmp(&a.stake));
    diagnosis.verdict = verdicts.into_iter().next();
    if diagnosis.verdict.is_some() {
        diagnosis.open.retain(|rule| rule.bound.is_none());
    }
    diagnosis
}
