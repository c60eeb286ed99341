//! A diagram of a kernel's traffic: from the compute units through L1 and L2 to memory, and to the LDS.

use maud::{Markup, html};

use super::diagnosis::{MEMORY_SHARE, amount, figure};
use super::markup::gauge;
use crate::report::KernelReport;

/// The metrics that it shows, besides those that every kernel opens with.
pub(super) const FIGURES: [&str; 13] = [
    "lds_utilisation",
    "lds_bandwidth",
    "valu_utilisation",
    "mfma_utilisation",
    "vector_l1_rate",
    "vector_l1_peak_share",
    "vector_l1_hit_rate",
    "l2_read_rate",
    "l2_write_rate",
    "l2_peak_share",
    "l2_hit_rate",
    "hbm_read_rate",
    "hbm_write_rate",
];

/// A metric, and the words that go with its value.
struct Label {
    id: &'static str,
    words: &'static str,
}

const fn label(id: &'static str, words: &'static str) -> Label {
    Label { id, words }
}

enum Piece {
    /// A unit, with percentages.
    Unit(&'static str, &'static [Label]),
    /// The rates between two units. The words are the class that draws each arrow.
    Link(&'static [Label]),
}

const PIECES: [Piece; 9] = [
    Piece::Unit("LDS", &[label("lds_utilisation", "busy")]),
    Piece::Link(&[label("lds_bandwidth", "both")]),
    Piece::Unit("CUs", &[label("valu_utilisation", "vector"), label("mfma_utilisation", "matrix")]),
    Piece::Link(&[label("vector_l1_rate", "both")]),
    Piece::Unit("L1", &[label("vector_l1_peak_share", "of peak"), label("vector_l1_hit_rate", "hits")]),
    Piece::Link(&[label("l2_read_rate", "read"), label("l2_write_rate", "write")]),
    Piece::Unit("L2", &[label("l2_peak_share", "of peak"), label("l2_hit_rate", "hits")]),
    Piece::Link(&[label("hbm_read_rate", "read"), label("hbm_write_rate", "write")]),
    Piece::Unit("Memory", &[label(MEMORY_SHARE, "of peak")]),
];

/// Empty if no traffic was counted.
pub(super) fn diagram(kernel: &KernelReport) -> Markup {
    let value = |label: &Label| figure(kernel, label.id)?.value;
    let has_traffic =
        |piece: &Piece| matches!(piece, Piece::Link(rates) if rates.iter().any(|rate| value(rate).is_some()));
    html! {
        @if PIECES.iter().any(has_traffic) {
            div.traffic role="group" aria-label="Traffic" {
                @for piece in &PIECES {
                    @match piece {
                        Piece::Unit(name, shares) => div.unit {
                            b { (name) }
                            @for share in *shares {
                                @if let Some(value) = value(share) { div { (amount(value, "%")) " " (share.words) (gauge(value / 100.0)) } }
                            }
                        },
                        Piece::Link(rates) => div.link {
                            @for rate in *rates {
                                div class={ (rate.words) @if value(rate).is_none_or(|value| value == 0.0) { " idle" } } {
                                    @match value(rate) {
                                        Some(value) => { @if rate.words == "both" && value > 0.0 { "≤ " } (amount(value, "B/s")) },
                                        None => "not counted",
                                    }
                                }
                            }
                        },
                    }
                }
            }
        }
    }
}
