//! The hottest lines of a kernel, for its entry in a table or on a page.

use maud::{Markup, html};

use super::markup::gauge;
use crate::render::Document;
use crate::report::{Finding, KernelReport, KernelSamples, SampledLine, SampledState};
use crate::text::{count, joined, percent, printable};

/// A table or a page shows this many lines of a kernel.
pub const LINES_SHOWN: usize = 8;
const STATES_SHOWN: usize = 2;
const NO_LINES: &str = "The samples have no source lines; build the kernel with -g to get them.";
const STATES_HEADING: &str = "What waves do there";

fn shown(samples: &KernelSamples) -> &[SampledLine] {
    &samples.lines[..samples.lines.len().min(LINES_SHOWN)]
}

fn summary(samples: &KernelSamples) -> String {
    let (noun, all) = (if samples.has_lines { "lines" } else { "instructions" }, samples.samples);
    let rest = all - shown(samples).iter().map(|line| line.samples).sum::<u64>();
    let rest =
        if rest > 0 { format!(" The others have {}.", percent(rest as f64 / all as f64)) } else { String::new() };
    format!("Hottest {noun}, from {}.{rest}", count(all as usize, "PC sample"))
}

fn file_name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}

/// Returns a line without its folder, unless the kernel has two files of that name. An instruction stands for itself.
fn position(samples: &KernelSamples, line: &SampledLine) -> String {
    if line.line == 0 {
        return instruction(line).into();
    }
    let is_twin = |other: &SampledLine| other.file != line.file && file_name(&other.file) == file_name(&line.file);
    let file = if samples.lines.iter().any(is_twin) { &line.file } else { file_name(&line.file) };
    let call = if line.inlined_at.is_empty() { String::new() } else { format!(" in {}", file_name(&line.inlined_at)) };
    format!("{file}:{}{call}", line.line)
}

fn instruction(line: &SampledLine) -> &str {
    if line.instruction.is_empty() { "(not decoded)" } else { &line.instruction }
}

fn interval(line: &SampledLine) -> String {
    format!("{:.1} to {}", 100.0 * line.least_share, percent(line.most_share))
}

fn state(state: &SampledState) -> String {
    let words = match state.state {
        "issued" => "issue",
        "waitcnt" if state.waits_for.is_empty() => "wait (waitcnt)",
        "waitcnt" => return format!("wait for {} (waitcnt)", state.waits_for),
        "no_instruction_available" => "wait for the instruction cache",
        "alu_dependency" => "wait for an ALU result",
        "internal_instruction" => "run an internal instruction",
        "barrier_wait" => "wait at a barrier",
        "arbiter_not_win" => "wait behind other waves",
        "arbiter_win_ex_stall" => "wait for a busy unit",
        "sleep_wait" => "sleep",
        _ => "wait for another reason",
    };
    words.into()
}

fn states(line: &SampledLine) -> String {
    let one = |one: &SampledState| format!("{:.0}% {}", 100.0 * one.samples as f64 / line.samples as f64, state(one));
    joined(line.states.iter().take(STATES_SHOWN).map(one), ", ")
}

fn has_states(samples: &KernelSamples) -> bool {
    shown(samples).iter().any(|line| !line.states.is_empty())
}

/// Returns a sentence on the lines that fit `finding`, if the kernel has samples and samples can bear on the finding.
pub(super) fn pointer(kernel: &KernelReport, finding: &Finding) -> Option<String> {
    let samples = kernel.pc_samples.as_ref()?;
    let fitting = samples.findings.iter().find(|fitting| fitting.id == finding.id)?;
    let (waits_for, all) = (fitting.waits_for, count(samples.samples as usize, "PC sample"));
    let unclear =
        (fitting.unclear_samples > 0).then(|| percent(fitting.unclear_samples as f64 / samples.samples as f64));
    if fitting.lines.is_empty() {
        return Some(match unclear {
            Some(share) => format!("Of {all}, {share} may wait for {waits_for}, but their instructions do not tell."),
            None => format!("In {all}, no wave is seen to wait for {waits_for}."),
        });
    }
    let lines = fitting.lines.iter().map(|line| format!("{} ({})", position(samples, line), percent(line.share)));
    let others = unclear.map_or(String::new(), |share| format!(" Another {share} may wait for it too."));
    Some(format!("Of {all}, waves wait for {waits_for} at {}.{others} The access may be earlier.", joined(lines, ", ")))
}

pub(super) fn add_table(document: &mut Document, kernel: &KernelReport) {
    let Some(samples) = &kernel.pc_samples else { return };
    document.text(summary(samples));
    let mut header = vec!["Share", "95% interval", "Samples"];
    header.extend(samples.has_lines.then_some("Line"));
    header.push(if samples.has_lines { "Hottest instruction" } else { "Instruction" });
    header.extend(has_states(samples).then_some(STATES_HEADING));
    let row = |line: &SampledLine| {
        let mut cells = vec![percent(line.share), interval(line), line.samples.to_string()];
        cells.extend(samples.has_lines.then(|| if line.line > 0 { position(samples, line) } else { "-".into() }));
        cells.extend([instruction(line).into(), states(line)]);
        cells
    };
    document.table(&header, shown(samples).iter().map(row));
    if samples.lacks_debug_info {
        document.paragraph(2, NO_LINES);
    }
}

pub(super) fn markup(kernel: &KernelReport) -> Markup {
    let Some(samples) = &kernel.pc_samples else { return html! {} };
    html! {
        p { (summary(samples)) }
        div.scroll { table.lines {
            tr {
                th { "Share" } th.number.wide { "95% interval" } th.number.wide { "Samples" }
                th { @if samples.has_lines { "Line" } @else { "Instruction" } }
                @if has_states(samples) { th { (STATES_HEADING) } }
            }
            @for line in shown(samples) {
                tr {
                    td.tight { (gauge(line.share)) (percent(line.share)) div.narrow.quiet { (interval(line)) } }
                    td.number.wide { (interval(line)) }
                    td.number.wide { (line.samples) }
                    td {
                        code { (printable(&position(samples, line))) }
                        @if line.line > 0 { div.quiet { code { (printable(instruction(line))) } } }
                    }
                    @if has_states(samples) { td { (states(line)) } }
                }
                @if !line.source.is_empty() { tr { td.source colspan="5" { (source(line)) } } }
            }
        } }
        @if samples.lacks_debug_info { p.note { (NO_LINES) } }
    }
}

fn source(line: &SampledLine) -> Markup {
    html! {
        pre {
            @for (number, text) in &line.source {
                span.sampled[*number == line.line] {
                    (format!("{number:>5}  {}\n", printable(&text.replace('\t', "    "))))
                }
            }
        }
    }
}
