//! Adds up what the rules say of an entry's portions, each of which weighs as much as its time.

use std::collections::BTreeSet;
use std::mem;

use rocpmc_core::measure::{Conclusion, Ruling};
use rocpmc_core::metrics::Rule;

use super::case::Judged;
use super::portions::Portion;
use super::rulebook::Rulebook;
use crate::report::entries::Entry;
use crate::report::{Diagnosis, Finding, Verdict};

/// A verdict has to hold for more than this share of the time.
const MOST_OF_THE_TIME: f64 = 0.5;
/// A finding has to hold for this share of it, or it is about launches that hardly matter. The slowest rank keeps the
/// others waiting however many they are, so this share of its own time is enough too.
const ENOUGH_OF_THE_TIME: f64 = 0.05;
/// A finding is shown if this share of the program's time is at stake.
const WORTH_FIXING: f64 = 0.01;
/// The share of a launch's time that is taken to be at stake where its rule cannot say.
const PRESUMED_STAKE: f64 = 0.2;
/// More than this many findings would bury the one that matters.
const TOP_FINDINGS: usize = 3;

/// How the names of the runtime's own copies and fills start. No user can change those kernels.
const OF_THE_RUNTIME: &str = "__amd_rocclr_";
/// How the names of RCCL's kernels start. They have few workgroups on purpose, and mostly wait for other GPUs.
const OF_COLLECTIVES: [&str; 4] = ["ncclDevKernel", "ncclKernel", "rcclGenericKernel", "mscclKernel"];

/// What the rules say of one portion, and the portion's share of the entry's time.
struct Weighed {
    member: usize,
    extent: f64,
    judged: Judged,
}

/// `judged` has each of the entry's portions, with what the rules say of it.
pub(crate) fn diagnosis(book: &Rulebook, judged: Vec<(&Portion, Judged)>, entry: &Entry) -> Diagnosis {
    let is_timed = judged.iter().any(|(portion, _)| portion.time.mean.is_some());
    let weight = |portion: &Portion| if is_timed { portion.time.total() } else { portion.time.dispatches };
    let total: f64 = judged.iter().map(|(portion, _)| weight(portion)).sum();
    let weigh =
        |(portion, judged): (&Portion, _)| Weighed { member: portion.member, extent: weight(portion) / total, judged };
    let mut portions: Vec<Weighed> = judged.into_iter().map(weigh).collect();
    // Evidence is taken from the first portion that has any.
    portions.sort_by(|a, b| b.extent.total_cmp(&a.extent));

    let name = entry.members[0].id.name.trim_start_matches("void ");
    let is_collective = OF_COLLECTIVES.iter().any(|start| name.starts_with(start));
    let is_fixable = !is_collective && !name.starts_with(OF_THE_RUNTIME);
    let verdict = if is_collective {
        Err("It is a collective, which waits for other GPUs, and no counter shows the links to those".into())
    } else {
        verdict(book, &mut portions)
    };

    let slowest = Slowest::among(&portions, entry.members.len());
    let (mut found, mut open_rules) = (Vec::new(), Vec::new());
    for (position, rule) in book.rules.rules.iter().map(|bound| &bound.rule).enumerate() {
        let is_wanted = match rule.bound {
            Some(_) => verdict.is_err() && !is_collective,
            None => is_fixable || !rule.is_built_in,
        };
        let open = portions.iter().filter(|portion| portion.judged.judgement.rulings[position] == Ruling::Open);
        let is_open = open.map(|portion| portion.extent).sum::<f64>() >= ENOUGH_OF_THE_TIME;
        if is_wanted
            && rule.bound.is_none()
            && let Some(one) = finding(position, rule, &mut portions, entry, slowest)
        {
            found.push(one);
        } else if is_wanted && is_open {
            open_rules.push(rule.id.clone());
        }
    }
    found.sort_by(|a, b| b.stake.total_cmp(&a.stake));
    let mut diagnosis = Diagnosis { open_rules, ..Diagnosis::default() };
    for Found { finding, is_worth_fixing, .. } in found {
        let is_shown = is_worth_fixing && diagnosis.findings.len() < TOP_FINDINGS;
        if is_shown { &mut diagnosis.findings } else { &mut diagnosis.more_findings }.push(finding);
    }
    match verdict {
        Ok(verdict) => diagnosis.verdict = Some(verdict),
        Err(reason) => diagnosis.no_verdict_reason = reason,
    }
    diagnosis
}

/// Returns the verdict of the largest portion among those whose bound holds for most of the time, or why there is none.
fn verdict(book: &Rulebook, portions: &mut [Weighed]) -> Result<Verdict, String> {
    let bound_of =
        |portion: &Weighed| portion.judged.judgement.verdict.as_ref().ok().map(|conclusion| conclusion.bound);
    let mut extents = Vec::new();
    for (position, portion) in portions.iter().enumerate() {
        match extents.iter_mut().find(|(first, _)| bound_of(&portions[*first]) == bound_of(portion)) {
            Some((_, extent)) => *extent += portion.extent,
            None => extents.push((position, portion.extent)),
        }
    }
    let Some((first, _)) = extents.into_iter().find(|(_, extent)| *extent > MOST_OF_THE_TIME) else {
        return Err("Its launches differ in what bounds them; `--by shape` or `--by rank` judges them apart".into());
    };
    let Judged { judgement, evidence } = &mut portions[first].judged;
    let Conclusion { rule, bound, reason, load } = judgement.verdict.clone()?;
    let evidence = mem::take(&mut evidence[rule]);
    Ok(Verdict { bound, rule: book.rules.rules[rule].rule.id.clone(), reason, evidence, load })
}

/// The member that took the most time, and its share of the entry's time.
#[derive(Clone, Copy)]
struct Slowest {
    member: usize,
    extent: f64,
}

impl Slowest {
    fn among(portions: &[Weighed], members: usize) -> Self {
        let mut extents = vec![0.0; members];
        for portion in portions {
            extents[portion.member] += portion.extent;
        }
        let member = (0..members).max_by(|a, b| extents[*a].total_cmp(&extents[*b])).unwrap_or(0);
        Self { member, extent: extents[member] }
    }
}

/// A finding, with the share of the entry's time that is at stake.
struct Found {
    finding: Finding,
    stake: f64,
    is_worth_fixing: bool,
}

/// Returns the finding of `rule`, which is at `position`, if it holds for enough of the time.
fn finding(position: usize, rule: &Rule, portions: &mut [Weighed], entry: &Entry, slowest: Slowest) -> Option<Found> {
    let (mut example, mut members) = (None, BTreeSet::new());
    let (mut extent, mut most_gain, mut known_stake) = (0.0, Some(0.0), 0.0);
    let (mut likely_stake, mut extent_in_slowest, mut stake_in_slowest) = (0.0, 0.0, 0.0);
    for portion in portions {
        let Ruling::Holds { gain, stake } = portion.judged.judgement.rulings[position] else { continue };
        example.get_or_insert_with(|| (portion.member, mem::take(&mut portion.judged.evidence[position])));
        members.insert(portion.member);
        extent += portion.extent;
        most_gain = most_gain.zip(gain).map(|(so_far, gain)| so_far + portion.extent * gain);
        known_stake += portion.extent * stake.unwrap_or(0.0);
        likely_stake += portion.extent * stake.unwrap_or(PRESUMED_STAKE);
        if portion.member == slowest.member {
            extent_in_slowest += portion.extent / slowest.extent;
            stake_in_slowest += portion.extent / slowest.extent * stake.unwrap_or(PRESUMED_STAKE);
        }
    }
    let (member, evidence) = example.filter(|_| f64::max(extent, extent_in_slowest) >= ENOUGH_OF_THE_TIME)?;
    let finding = Finding {
        id: rule.id.clone(),
        title: rule.title.clone(),
        evidence,
        most_gain,
        advice: rule.advice.clone(),
        extent: extent.min(1.0),
        location: (members.len() < entry.members.len()).then(|| entry.members[member].location()),
    };
    // Users who write a rule want to see its findings, whatever is at stake.
    let is_worth_fixing =
        !rule.is_built_in || entry.importance * f64::max(likely_stake, stake_in_slowest) >= WORTH_FIXING;
    Some(Found { finding, stake: known_stake, is_worth_fixing })
}
