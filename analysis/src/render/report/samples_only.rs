//! A report on a recording that has PC samples and no counters.

use std::io::{self, Write};

use maud::html;

use super::lines;
use super::markup::{self, END, OPEN_KERNELS};
use super::wording::{ShortNames, left_out};
use crate::render::{Document, csv};
use crate::report::{KernelReport, Report};
use crate::text::{count, printable};

fn title(report: &Report) -> String {
    if report.kernels.iter().all(|kernel| kernel.name.is_empty()) {
        return "PC samples".into();
    }
    format!("PC samples of {}", count(report.kernels.len() + report.more_kernels, "kernel"))
}

fn name(names: &ShortNames, kernel: &KernelReport) -> String {
    let name = if kernel.name.is_empty() { "(kernels not named)" } else { names.of(kernel) };
    if kernel.run.is_empty() { name.into() } else { format!("{name}, run {}", kernel.run) }
}

/// `shows_warnings` is for text that is read away from the terminal, which has shown them.
pub(super) fn document(report: &Report, shows_warnings: bool) -> Document {
    let (names, mut document) = (ShortNames::new(report.kernels.iter()), Document::default());
    document.heading(title(report));
    for warning in report.warnings.iter().filter(|_| shows_warnings) {
        document.text(format!("Warning: {warning}"));
    }
    if let Some(text) = left_out(report) {
        document.text(text);
    }
    for (number, kernel) in (1..).zip(&report.kernels) {
        document.heading(format!("#{number} {}", name(&names, kernel)));
        lines::add_table(&mut document, kernel);
    }
    document
}

pub(super) fn page(report: &Report) -> String {
    let names = ShortNames::new(report.kernels.iter());
    let page = html! {
        (markup::start(&title(report)))
        @for warning in &report.warnings { p.warning { (printable(&warning.message)) } }
        @for (number, kernel) in (1..).zip(&report.kernels) {
            details.card open[number <= OPEN_KERNELS] {
                summary { b { "#" (number) } " " code { (printable(&name(&names, kernel))) } }
                (lines::markup(kernel))
            }
        }
        @if let Some(text) = left_out(report) { p.quiet { (text) } }
    };
    page.into_string() + END
}

pub(super) fn write_csv(report: &Report, output: &mut dyn Write) -> io::Result<()> {
    output.write_all(
        b"kernel,run,file,line,inlined_at,instruction,samples,share,least_share,most_share,state,waits_for\n",
    )?;
    for kernel in &report.kernels {
        for line in kernel.pc_samples.iter().flat_map(|samples| &samples.lines) {
            let number = if line.line > 0 { line.line.to_string() } else { String::new() };
            let figures =
                [line.samples as f64, line.share, line.least_share, line.most_share].map(|one| one.to_string());
            let texts = [&kernel.name, &kernel.run, &line.file, &number, &line.inlined_at, &line.instruction];
            let most_common = line.states.first().map_or(["", ""], |state| [state.state, state.waits_for]);
            let cells = texts.into_iter().chain(&figures).map(String::as_str).chain(most_common);
            output.write_all(csv([cells]).as_bytes())?;
        }
    }
    Ok(())
}
