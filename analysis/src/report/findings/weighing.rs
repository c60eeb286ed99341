//! Adds up what the rules say of an entry's portions, each of which weighs as much as its time.

use std::collections::BTreeSet;

use super::case::Ruling;
use super::portions::Portion;
use super::rulebook::{BoundRule, Rulebook};
use crate::report::entries::Member;
use crate::report::{Diagnosis, Finding, Verdict};

/// A verdict has to hold for more than this share of the time.
const MOST_OF_THE_TIME: f64 = 0.5;
/// A finding has to hold for this share of it, or it is about launches that hardly matter. The slowest rank keeps the
/// others waiting however many they are, so this share of its own time is enough too.
const ENOUGH_OF_THE_TIME: f64 = 0.05;
/// More than this many findings would bury the one that matters.
const TOP_FINDINGS: usize = 3;

/// What one rule has said of the portions so far.
#[derive(Default)]
struct Support {
    finding: Option<Finding>,
    /// The share of the time that is at stake, which ranks the finding.
    stake: f64,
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
    let mut supports: Vec<Support> = book.rules.iter().map(|_| Support::default()).collect();
    for (portion, rulings) in judged {
        let extent = weight(portion) / total;
        for ((ruling, support), BoundRule { rule, .. }) in rulings.into_iter().zip(&mut supports).zip(&book.rules) {
            match ruling {
                Ruling::Holds { evidence, gain, stake } => {
                    let finding = support.finding.get_or_insert_with(|| Finding {
                        id: rule.id.clone(),
                        title: rule.title.clone(),
                        evidence,
                        most_gain: Some(0.0),
                        advice: rule.advice.clone(),
                        extent: 0.0,
                        location: Some(members[portion.member].location()),
                    });
                    finding.most_gain = finding.most_gain.zip(gain).map(|(so_far, gain)| so_far + extent * gain);
                    support.stake += extent * stake;
                    finding.extent = (finding.extent + extent).min(1.0);
                    support.members.insert(portion.member);
                    if portion.member == slowest {
                        support.in_slowest += extent;
                    }
                }
                Ruling::Open => support.open += extent,
                Ruling::Fails => {}
            }
        }
    }

    let (mut findings, mut verdicts, mut open) = (Vec::new(), Vec::new(), Vec::new());
    for (BoundRule { rule, .. }, support) in book.rules.iter().zip(supports) {
        let matters_in_slowest = support.in_slowest >= ENOUGH_OF_THE_TIME * of_members[slowest] / total;
        match (support.finding, rule.bound) {
            (Some(finding), None) if finding.extent >= ENOUGH_OF_THE_TIME || matters_in_slowest => {
                let location = finding.location.filter(|_| support.members.len() < members.len());
                findings.push((support.stake, Finding { location, ..finding }));
            }
            (Some(Finding { id, title, evidence, extent, .. }), Some(bound)) if extent > MOST_OF_THE_TIME => {
                verdicts.push((support.stake, Verdict { bound, rule: id, reason: title, evidence }));
            }
            _ if support.open >= ENOUGH_OF_THE_TIME => open.push(rule),
            _ => {}
        }
    }
    let (verdict, mut findings) = (by_stake(verdicts).next(), by_stake(findings));
    open.retain(|rule| verdict.is_none() || rule.bound.is_none());
    Diagnosis {
        verdict,
        findings: findings.by_ref().take(TOP_FINDINGS).collect(),
        more_findings: findings.collect(),
        open_rules: open.iter().map(|rule| rule.id.clone()).collect(),
        figures: Vec::new(),
    }
}

/// Goes through `items`, starting with the one that has the highest stake.
fn by_stake<T>(mut items: Vec<(f64, T)>) -> impl Iterator<Item = T> {
    items.sort_by(|(one, _), (other, _)| other.total_cmp(one));
    items.into_iter().map(|(_, item)| item)
}
