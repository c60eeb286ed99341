//! Adds the entries of a report up into a tree of regions. A region's sums include those of the regions inside it.

use std::collections::HashMap;
use std::iter;

use rayon::prelude::*;
use rocpmc_core::measure::Flag;

use super::entries::{Entry, TotalSeconds};
use super::{Figure, KernelReport, Reporter, launches, turns};
use crate::recording::region;

const FLOPS: &str = "flop_count";
const BYTES: [&str; 2] = ["hbm_read_bytes", "hbm_write_bytes"];
/// A kernel's share of its roof is the larger of these.
const PEAK_SHARES: [&str; 2] = ["flop_peak_share", "hbm_peak_share"];
/// The figures that a query needs for a tree.
pub(crate) const FIGURES: [&str; 5] = [FLOPS, BYTES[0], BYTES[1], PEAK_SHARES[0], PEAK_SHARES[1]];
/// A region or a kernel with this share of the time has a line, even if the report's `top` leaves it out.
const NOTABLE_SHARE: f64 = 0.01;

/// One line of the tree.
pub(crate) struct TreeLine {
    pub depth: usize,
    pub label: Label,
    pub sums: Sums,
}

/// Says what a line stands for.
pub(crate) enum Label {
    /// All the kernels of one run, which has this name. Only a recording of several has such lines.
    Run(String),
    /// A range, and any below it that hold all its dispatches. Dispatches outside all ranges have no names.
    Region(Vec<String>),
    /// The entry at this position in the report.
    Entry(usize, Box<KernelReport<'static>>),
    /// So many entries of a region have no line of their own.
    Others(usize),
}

/// What some dispatches add up to, over all ranks.
#[derive(Clone, Copy, Default)]
pub(crate) struct Sums {
    pub dispatches: usize,
    pub seconds: Sum,
    /// The share of the time of all recorded kernels, from 0 to 1.
    pub share: Sum,
    pub flops: Sum,
    pub bytes: Sum,
    /// How long the kernels would take if each ran at its roof.
    seconds_at_roof: Sum,
    entries: usize,
}

/// A sum of which some terms may be missing, or be only bounds.
#[derive(Clone, Copy, Default)]
pub(crate) struct Sum {
    pub value: Option<f64>,
    pub may_be_higher: bool,
    pub may_be_lower: bool,
    /// A term was scaled up from some of its dispatches.
    pub is_estimate: bool,
}

/// A run, a region, or an entry.
struct Node<'a> {
    name: &'a str,
    /// The position of an entry, which has no children.
    entry: Option<usize>,
    children: Vec<usize>,
    sums: Sums,
    /// An entry at or below it is among the report's.
    is_reported: bool,
}

impl Sum {
    fn of(value: Option<f64>) -> Self {
        Self { value, may_be_higher: value.is_none(), ..Self::default() }
    }

    fn of_figure(figures: &[Figure], id: &str) -> Self {
        let Some(figure) = figures.iter().find(|figure| figure.id == id) else { return Self::of(None) };
        let has = |flag| figure.flags.contains(&flag);
        let is_suspect = has(Flag::KnownDefect) || has(Flag::SuspectZero);
        Self {
            value: figure.value,
            may_be_higher: figure.value.is_none() || is_suspect || has(Flag::LowerBound),
            may_be_lower: is_suspect || has(Flag::UpperBound),
            is_estimate: has(Flag::Scaled) || has(Flag::Partial),
        }
    }

    fn times(self, factor: Option<f64>) -> Self {
        factor.map_or(Self::of(None), |factor| Self { value: self.value.map(|value| value * factor), ..self })
    }

    fn combined(self, other: Self, combine: fn(f64, f64) -> f64) -> Self {
        Self {
            value: self.value.into_iter().chain(other.value).reduce(combine),
            may_be_higher: self.may_be_higher || other.may_be_higher,
            may_be_lower: self.may_be_lower || other.may_be_lower,
            is_estimate: self.is_estimate || other.is_estimate,
        }
    }

    fn plus(self, other: Self) -> Self {
        self.combined(other, |one, other| one + other)
    }
}

impl Sums {
    /// Returns the share of its roof that the average kernel reaches, weighted by time.
    pub(crate) fn share_of_roof(&self) -> Sum {
        self.seconds_at_roof.times(self.seconds.value.map(f64::recip))
    }

    fn plus(self, other: Self) -> Self {
        Self {
            dispatches: self.dispatches + other.dispatches,
            seconds: self.seconds.plus(other.seconds),
            share: self.share.plus(other.share),
            flops: self.flops.plus(other.flops),
            bytes: self.bytes.plus(other.bytes),
            seconds_at_roof: self.seconds_at_roof.plus(other.seconds_at_roof),
            entries: self.entries + other.entries,
        }
    }
}

impl<'a> Node<'a> {
    fn new(name: &'a str, entry: Option<usize>) -> Self {
        Self { name, entry, children: Vec::new(), sums: Sums::default(), is_reported: false }
    }

    fn is_shown(&self) -> bool {
        self.is_reported || self.sums.share.value.is_some_and(|share| share >= NOTABLE_SHARE)
    }
}

impl<'a> Reporter<'a> {
    /// Returns the tree from top to bottom, with the hottest first at each level. The report has the first `reported`
    /// entries, and the sums are over all.
    pub(crate) fn region_tree(&self, reported: usize) -> Vec<TreeLine> {
        let totals = TotalSeconds::of(self.recording);
        let (nodes, roots) = self.nodes(reported, &totals);
        let mut lines = Vec::new();
        for root in &roots {
            let Node { name, sums, .. } = nodes[*root];
            if roots.len() > 1 {
                lines.push(TreeLine { depth: 0, label: Label::Run(name.into()), sums });
            }
            self.add_lines(&nodes, *root, usize::from(roots.len() > 1), &totals, &mut lines);
        }
        lines
    }

    /// Returns all nodes, and the position of each cohort's root. No sum spans two cohorts.
    fn nodes(&self, reported: usize, totals: &TotalSeconds) -> (Vec<Node<'a>>, Vec<usize>) {
        let sums: Vec<Sums> = self.entries.par_iter().map(|entry| self.sums_of(entry, totals)).collect();
        let (mut nodes, mut roots) = (Vec::new(), Vec::new());
        let (mut root_of, mut child_of) = (HashMap::new(), HashMap::new());
        for (position, (entry, sums)) in self.entries.iter().zip(sums).enumerate() {
            let id = entry.members[0].id;
            let origin = &self.recording.kernels[id].origin;
            let mut path = vec![*root_of.entry(origin.cohort).or_insert_with(|| {
                roots.push(nodes.len());
                nodes.push(Node::new(&origin.run.name, None));
                nodes.len() - 1
            })];
            let mut add_child = |parent: usize, node| {
                let child = nodes.len();
                nodes.push(node);
                nodes[parent].children.push(child);
                child
            };
            for name in id.region.split('/') {
                let parent = path[path.len() - 1];
                path.push(*child_of.entry((parent, name)).or_insert_with(|| add_child(parent, Node::new(name, None))));
            }
            path.push(add_child(path[path.len() - 1], Node::new("", Some(position))));
            for node in path {
                nodes[node].sums = nodes[node].sums.plus(sums);
                nodes[node].is_reported |= position < reported;
            }
        }
        (nodes, roots)
    }

    /// Adds up the entry's ranks one by one, since its own values are medians.
    fn sums_of(&self, entry: &Entry<'a>, totals: &TotalSeconds) -> Sums {
        let (seconds, share) = (Sum::of(entry.seconds), Sum::of(totals.share_of_entry(entry)));
        let mut sums = Sums { seconds, share, entries: 1, ..Sums::default() };
        for member in &entry.members {
            let kernel = member.kernel();
            let (figures, dispatches) = (self.figures_of(entry, member, &kernel), kernel.dispatches());
            let figure = |id| Sum::of_figure(&figures, id);
            let ([read, written], [of_flops, of_memory]) = (BYTES.map(figure), PEAK_SHARES.map(figure));
            let one_percent = launches::seconds(iter::once(&*kernel)).map(|seconds| seconds / 100.0);
            // Nothing stands for dispatches that are unlike those which a capture saw.
            let counted = kernel.dispatches_unlike_the_rest().unwrap_or_else(|| kernel.counted_dispatches());
            let unseen = Sum { may_be_higher: counted < dispatches, ..Sum::default() };
            let roof_of_unseen = Sum { may_be_lower: unseen.may_be_higher && counted > 0, ..unseen };
            let timing = Sum { is_estimate: turns::error_of_seconds(&[&kernel]).is_some(), ..Sum::default() };
            sums = sums.plus(Sums {
                dispatches,
                seconds: timing,
                share: timing,
                flops: figure(FLOPS).times(Some(counted as f64)).plus(unseen),
                bytes: read.plus(written).times(Some(counted as f64)).plus(unseen),
                seconds_at_roof: of_flops.combined(of_memory, f64::max).times(one_percent).plus(roof_of_unseen),
                ..Sums::default()
            });
        }
        sums
    }

    /// Adds the lines of what is below the node at `parent`.
    fn add_lines(&self, nodes: &[Node], parent: usize, depth: usize, totals: &TotalSeconds, lines: &mut Vec<TreeLine>) {
        let (mut shown, others): (Vec<usize>, Vec<usize>) =
            nodes[parent].children.iter().partition(|child| nodes[**child].is_shown());
        let seconds = |node: &usize| nodes[*node].sums.seconds.value.unwrap_or(0.0);
        shown.sort_by(|a, b| seconds(b).total_cmp(&seconds(a)));
        for mut node in shown {
            let Node { name, sums, entry, .. } = nodes[node];
            if let Some(position) = entry {
                let entry = &self.entries[position];
                let outline = entry.outline(&entry.kernels(), totals, &entry.members[0].gpu);
                let kernel = KernelReport { diagnosis: self.diagnosis(position), ..outline };
                lines.push(TreeLine { depth, label: Label::Entry(position, kernel.into()), sums });
                continue;
            }
            let mut names = Vec::from_iter(region::names(name));
            while let [only] = nodes[node].children[..]
                && nodes[only].entry.is_none()
            {
                names.extend(region::names(nodes[only].name));
                node = only;
            }
            names.retain(|name| !name.is_empty());
            lines.push(TreeLine { depth, label: Label::Region(names), sums });
            self.add_lines(nodes, node, depth + 1, totals, lines);
        }
        if let Some(sums) = others.iter().map(|node| nodes[*node].sums).reduce(Sums::plus) {
            lines.push(TreeLine { depth, label: Label::Others(sums.entries), sums });
        }
    }
}
