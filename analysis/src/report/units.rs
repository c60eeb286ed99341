//! What a counter counts. The SDK does not say, so it is told from the counter's name or formula where those are plain.

use rocpmc_core::catalog::{Architecture, Catalog};
use rocpmc_core::expr::{Expr, Operator};

/// The shader counters that go up once in four cycles on GCN and CDNA, by the starts of their names.
const IN_QUAD_CYCLES: [&str; 4] = ["SQ_WAVE_CYCLES", "SQ_WAIT_", "SQ_ACTIVE_INST_", "SQ_INST_CYCLES_"];

/// Words in a counter's name, and what they say that it counts. The first that is found decides.
const BY_WORD: [(&[&str], &str); 8] = [
    // These add up a level or a size in each cycle, or count operations in lots.
    (&["LEVEL", "ACCUM", "THREAD", "MOPS", "FLOP", "FLOPS", "IOPS", "BANDWIDTH", "UNCACHED", "DRAM"], "count"),
    (&["CYCLE", "CYCLES", "BUSY", "IDLE", "STALL", "ACTIVE", "CONFLICT"], "cycles"),
    (&["INSTS"], "instructions"),
    (&["WAVES"], "waves"),
    (&["ACCESSES"], "accesses"),
    (&["HIT", "HITS"], "hits"),
    (&["MISS", "MISSES"], "misses"),
    (&["REQ", "RDREQ", "WRREQ"], "requests"),
];

/// In the form of a panel's unit. A counter that `adds_up` is divided by the report's denominator.
pub(crate) fn of_counter(name: &str, adds_up: bool, catalog: &Catalog) -> String {
    if adds_up { format!("{} + $normUnit", of_event(name, catalog)) } else { of_derived(name, catalog).into() }
}

fn of_event(name: &str, catalog: &Catalog) -> &'static str {
    if IN_QUAD_CYCLES.iter().any(|start| name.starts_with(start)) {
        return if Architecture::of(&catalog.arch).cycles_per_count == 4 { "quad-cycles" } else { "cycles" };
    } else if name == "GRBM_COUNT" {
        return "cycles";
    }
    let has_one_of = |words: &[&str]| name.split('_').any(|word| words.contains(&word));
    BY_WORD.iter().find(|(words, _)| has_one_of(words)).map_or("count", |(_, unit)| unit)
}

fn of_derived(name: &str, catalog: &Catalog) -> &'static str {
    let Some(counter) = catalog.get(name) else { return "" };
    let factors = counter.formula.as_ref().and_then(|formula| formula.factors()).unwrap_or_default();
    let has = |operator, number| factors.contains(&(operator, &Expr::Number(number)));
    if counter.degree == Some(0) && (has(Operator::Multiply, 100.0) || has(Operator::Multiply, 400.0)) {
        "%"
    } else if counter.degree == Some(1) && has(Operator::Divide, 1024.0) {
        "KiB"
    } else {
        ""
    }
}
