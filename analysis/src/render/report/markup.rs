//! The parts that the pages of reports and comparisons share.

use maud::{DOCTYPE, Markup, PreEscaped, html};

use super::diagnosis;
use crate::report::Finding;
use crate::text::{percent, printable};

/// The hottest kernels are unfolded at first.
pub(crate) const OPEN_KERNELS: usize = 3;
pub(crate) const END: &str = "</body></html>\n";

/// All up to and with the heading. The page ends with [`END`].
pub(crate) fn start(title: &str) -> Markup {
    html! {
        (DOCTYPE)
        (PreEscaped("<html lang=\"en\">"))
        head {
            meta charset="utf-8";
            meta name="viewport" content="width=device-width, initial-scale=1";
            title { (printable(title)) }
            style { (PreEscaped(include_str!("page.css"))) }
        }
        (PreEscaped("<body>"))
        h1 { (printable(title)) }
    }
}

/// `label` goes before its title, and is a class for its style too.
pub(crate) fn finding(finding: &Finding, label: &str) -> Markup {
    html! {
        div class={ "finding " (label) } {
            div {
                @if !label.is_empty() { span.chip { (label) } " " }
                b title=(finding.id) { (printable(&finding.title)) } " " span.quiet { (diagnosis::stake(finding)) }
            }
            div { (printable(&diagnosis::evidence(&finding.evidence))) }
            div.quiet { (printable(&finding.advice)) }
        }
    }
}

pub(crate) fn gauge(share: f64) -> Markup {
    html! { span.bar.over[share > 1.0] { span style={ "width:" (percent(share.clamp(0.0, 1.0))) } {} } }
}
