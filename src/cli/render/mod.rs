//! Answers as people read them.

pub mod cluster_job;
pub mod dashboard;
pub mod inspection;
pub mod job;
mod job_overview;
pub mod picture;
pub mod run;
pub mod values;

pub use rocpmc_analysis::render::{Document, csv};
pub use rocpmc_analysis::text::{arch_label, count, joined, printable};

use crate::api::v1;

/// `text` on one line.
pub fn flowed(text: &str) -> String {
    text.split_whitespace().collect::<Vec<_>>().join(" ")
}

/// The agents that can count, with identical ones together, and a title for each kind.
pub fn kinds(agents: &[v1::Agent]) -> Vec<(String, &v1::Agent)> {
    let mut kinds: Vec<Vec<&v1::Agent>> = Vec::new();
    for agent in agents.iter().filter(|agent| agent.unsupported.is_empty()) {
        let is_alike = |other: &v1::Agent| {
            (&other.arch, &other.product, other.compute_units, &other.blocks)
                == (&agent.arch, &agent.product, agent.compute_units, &agent.blocks)
        };
        match kinds.iter_mut().find(|kind| is_alike(kind[0])) {
            Some(kind) => kind.push(agent),
            None => kinds.push(vec![agent]),
        }
    }
    let title = |kind: &[&v1::Agent]| {
        let runs = kind.chunk_by(|a, b| a.index + 1 == b.index).map(|run| match run {
            [first, .., last] => format!("{}-{}", first.index, last.index),
            _ => run[0].index.to_string(),
        });
        let label = arch_label(&kind[0].arch, kind[0].mock);
        match kind {
            [only] if !only.present => label,
            [only] => format!("GPU {}: {}, {label}", only.index, only.product),
            _ => format!("GPUs {}: {}, {label}", joined(runs, ", "), kind[0].product),
        }
    };
    kinds.iter().map(|kind| (title(kind), kind[0])).collect()
}

/// Such as `DIMENSION_XCC[0:7]`, for those with more than one position.
pub fn dimensions(counter: &v1::Counter) -> String {
    let several = counter.dimensions.iter().filter(|dimension| dimension.size > 1);
    joined(several.map(|dimension| format!("{}[0:{}]", dimension.name, dimension.size - 1)), " ")
}
