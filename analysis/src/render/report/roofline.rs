//! Roofline plots, one for each level of memory: arithmetic rate against arithmetic per byte, on logarithmic axes.

use std::ops::RangeInclusive;

use maud::{Markup, html};

use super::diagnosis::amount;
use crate::report::{ArithmeticRoof, KernelReport, Level, MemoryRoof, Point, Report};
use crate::text::{joined, number, printable};

const WIDTH: f64 = 500.0;
const HEIGHT: f64 = 340.0;
const LEFT: f64 = 58.0;
const RIGHT: f64 = WIDTH - 24.0;
const TOP: f64 = 12.0;
const BOTTOM: f64 = HEIGHT - 42.0;
const MOST_LABELS: usize = 10;
const MOST_TICKS: usize = 8;
/// Labels that are closer than this would overlap.
const LABEL_HEIGHT: f64 = 13.0;
const LABEL_WIDTH: f64 = 28.0;
const POINT_RADIUS: f64 = 4.5;

/// A kernel to draw. With a `before`, an arrow leads from there to where it is now.
pub(crate) struct Plotted<'a> {
    pub number: usize,
    pub name: &'a str,
    pub before: Option<&'a KernelReport<'a>>,
    pub now: &'a KernelReport<'a>,
}

/// A kernel at one level of memory.
struct Mark<'a> {
    kernel: &'a Plotted<'a>,
    before: Option<Point>,
    now: Point,
}

struct Plot {
    x: Axis,
    y: Axis,
}

#[derive(Clone, Copy)]
struct Position {
    left: f64,
    top: f64,
}

/// Whole powers of ten, laid out between two positions.
struct Axis {
    powers: RangeInclusive<i32>,
    from: f64,
    to: f64,
}

impl Axis {
    fn around(values: impl Iterator<Item = f64>, from: f64, to: f64) -> Self {
        let (low, high) = values.map(f64::log10).fold((f64::MAX, f64::MIN), |(low, high), x| (low.min(x), high.max(x)));
        Self { powers: (low - 0.3).floor() as i32..=(high + 0.3).ceil() as i32, from, to }
    }

    fn lowest(&self) -> f64 {
        10_f64.powi(*self.powers.start())
    }

    fn at(&self, value: f64) -> f64 {
        let (low, high) = (f64::from(*self.powers.start()), f64::from(*self.powers.end()));
        (self.from + (self.to - self.from) * (value.log10() - low) / (high - low)).round()
    }

    fn ticks(&self) -> impl Iterator<Item = (f64, String)> {
        let powers = self.powers.clone().step_by(self.powers.clone().count().div_ceil(MOST_TICKS));
        powers.map(|power| 10_f64.powi(power)).map(|value| (self.at(value), number(value)))
    }
}

/// Under the roofs of `report`. `None` if no kernel has a place on any.
pub(crate) fn figures(report: &Report, kernels: &[Plotted]) -> Option<Markup> {
    let mut levels = Vec::new();
    for roof in &report.memory_roofs {
        let mark = |kernel| mark(kernel, roof.level);
        let marks: Vec<Mark> = kernels.iter().filter_map(mark).collect();
        if !marks.is_empty() {
            levels.push((roof, marks));
        }
    }
    levels.first()?;
    let points = || levels.iter().flat_map(|(_, marks)| marks).map(|mark| mark.now);
    let has_measured = report.memory_roofs.iter().any(|roof| roof.measured_bytes_per_second.is_some());
    Some(html! {
        div.plots {
            @for (roof, marks) in &levels { (figure(report, roof, marks)) }
        }
        p.endnote {
            "Solid roofs are nominal peaks" @if has_measured { ", and dashed ones were measured by rocprof-compute" } "."
            @for roof in &report.arithmetic_roofs {
                " " (printable(&roof.name)) ": " (peaks(Some(roof.flops_per_second), roof.measured_flops_per_second, "FLOP/s")) "."
            }
            @if points().any(|point| point.mixes_passes) { " A hollow point has its arithmetic and its traffic from different passes." }
            @if points().any(|point| point.is_lower_bound) {
                " Not every precision was counted, so kernels may lie higher and further right than they are shown."
            }
            @if report.peak_bytes_per_second.is_none() { " For the memory roof, give --fact max_mclk=MHZ,num_hbm_channels=N." }
        }
    })
}

fn mark<'a>(kernel: &'a Plotted, level: Level) -> Option<Mark<'a>> {
    let point = |kernel: &KernelReport| {
        kernel.roofline.iter().chain(&kernel.cache_roofline).copied().find(|point| point.level == level)
    };
    Some(Mark { kernel, before: kernel.before.and_then(point), now: point(kernel.now)? })
}

fn peaks(nominal: Option<f64>, measured: Option<f64>, unit: &str) -> String {
    let measured = measured.map(|peak| format!("measured {}", amount(peak, unit)));
    joined(nominal.map(|peak| amount(peak, unit)).into_iter().chain(measured), ", ")
}

fn figure(report: &Report, memory: &MemoryRoof, marks: &[Mark]) -> Markup {
    let name = match memory.level {
        Level::Hbm => "Memory",
        Level::L2 => "L2",
        Level::VectorL1 => "Vector L1",
        Level::Lds => "LDS",
    };
    let nominal: Vec<f64> = report.arithmetic_roofs.iter().map(|roof| roof.flops_per_second).collect();
    let measured: Vec<f64> = report.arithmetic_roofs.iter().filter_map(|roof| roof.measured_flops_per_second).collect();
    let all_peaks = || nominal.iter().chain(&measured).copied();
    let bandwidths = memory.bytes_per_second.into_iter().chain(memory.measured_bytes_per_second);
    let ridges = bandwidths.flat_map(|bandwidth| all_peaks().map(move |peak| peak / bandwidth));
    let points = || marks.iter().flat_map(|mark| mark.before.iter().chain([&mark.now]));
    let plot = Plot {
        x: Axis::around(points().map(|point| point.flops_per_byte).chain(ridges), LEFT, RIGHT),
        y: Axis::around(points().map(|point| point.flops_per_second).chain(all_peaks()), BOTTOM, TOP),
    };
    html! {
        figure {
            figcaption { b { (name) } " " (peaks(memory.bytes_per_second, memory.measured_bytes_per_second, "B/s")) }
            svg viewBox={ "0 0 " (WIDTH) " " (HEIGHT) } role="img" aria-label={ "Roofline of " (name) } {
                (plot.grid())
                g.roof { (plot.roofs(memory.bytes_per_second, &nominal)) }
                g.roof.measured { (plot.roofs(memory.measured_bytes_per_second, &measured)) }
                (plot.roof_labels(report))
                (plot.marks(marks))
            }
        }
    }
}

impl Plot {
    fn position(&self, point: &Point) -> Position {
        Position { left: self.x.at(point.flops_per_byte), top: self.y.at(point.flops_per_second) }
    }

    fn grid(&self) -> Markup {
        html! {
            @for (left, label) in self.x.ticks() {
                line.grid x1=(left) x2=(left) y1=(TOP) y2=(BOTTOM) {}
                text x=(left) y=(BOTTOM + 16.0) text-anchor="middle" { (label) }
            }
            @for (top, label) in self.y.ticks() {
                line.grid x1=(LEFT) x2=(RIGHT) y1=(top) y2=(top) {}
                text x=(LEFT - 6.0) y=(top + 4.0) text-anchor="end" { (label) }
            }
            text x=((LEFT + RIGHT) / 2.0) y=(HEIGHT - 8.0) text-anchor="middle" { "FLOP per byte" }
            text transform={ "translate(12 " ((TOP + BOTTOM) / 2.0) ") rotate(-90)" } text-anchor="middle" { "FLOP/s" }
        }
    }

    /// A level line for each of the `peaks` of arithmetic, and the slope of the memory up to the highest.
    fn roofs(&self, bandwidth: Option<f64>, peaks: &[f64]) -> Markup {
        let Self { x, y } = self;
        html! {
            @for peak in peaks {
                line x1=(bandwidth.map_or(LEFT, |bandwidth| x.at(peak / bandwidth))) x2=(RIGHT) y1=(y.at(*peak)) y2=(y.at(*peak)) {}
            }
            @if let Some((bandwidth, highest)) = bandwidth.zip(peaks.iter().copied().reduce(f64::max)) {
                @let start = x.lowest().max(y.lowest() / bandwidth);
                line x1=(x.at(start)) y1=(y.at(start * bandwidth)) x2=(x.at(highest / bandwidth)) y2=(y.at(highest)) {}
            }
        }
    }

    fn roof_labels(&self, report: &Report) -> Markup {
        let mut roofs: Vec<&ArithmeticRoof> = report.arithmetic_roofs.iter().collect();
        roofs.sort_by(|a, b| b.flops_per_second.total_cmp(&a.flops_per_second));
        let mut labels = String::new();
        let mut last_top = f64::MIN;
        for level in roofs.chunk_by(|a, b| a.flops_per_second == b.flops_per_second) {
            last_top = (self.y.at(level[0].flops_per_second) - 4.0).max(last_top + LABEL_HEIGHT);
            let names = joined(level.iter().map(|roof| &roof.name), ", ");
            labels +=
                &html! { text x=(RIGHT - 4.0) y=(last_top) text-anchor="end" { (printable(&names)) } }.into_string();
        }
        maud::PreEscaped(labels)
    }

    /// The hottest are drawn last, so that they lie on top, and have the first claim to a label.
    fn marks(&self, marks: &[Mark]) -> Markup {
        let mut labelled: Vec<(usize, Position)> = Vec::new();
        for mark in marks.iter().take(MOST_LABELS) {
            let Position { left, top } = self.position(&mark.now);
            let is_near =
                |other: &Position| (other.left - left).abs() < LABEL_WIDTH && (other.top - top).abs() < LABEL_HEIGHT;
            if !labelled.iter().any(|(_, other)| is_near(other)) {
                labelled.push((mark.kernel.number, Position { left, top }));
            }
        }
        html! {
            @for Mark { kernel, before, now } in marks.iter().rev() {
                @let position = self.position(now);
                @if let Some(before) = before { (arrow(self.position(before), position)) }
                circle.mixed[now.mixes_passes] cx=(position.left) cy=(position.top) r=(POINT_RADIUS) {
                    title {
                        "#" (kernel.number) " " (printable(kernel.name)) ": " @if now.is_lower_bound { "at least " }
                        (number(now.flops_per_second)) " FLOP/s at " (number(now.flops_per_byte)) " FLOP/B"
                    }
                }
            }
            @for (number, position) in labelled { text.rank x=(position.left + 6.0) y=(position.top + 14.0) { "#" (number) } }
        }
    }
}

/// A dot where a kernel was, and an arrow up to the edge of its point, if there is room for one.
fn arrow(from: Position, to: Position) -> Markup {
    let (across, down) = (to.left - from.left, to.top - from.top);
    let length = (across.hypot(down) - POINT_RADIUS - 1.0).round();
    html! {
        g.arrow transform={ "translate(" (from.left) " " (from.top) ") rotate(" (down.atan2(across).to_degrees().round()) ")" } {
            circle r="3" {}
            @if length > 0.0 { path d={ "M0 0H" (length) "m-6 -4l6 4l-6 4" } {} }
        }
    }
}
