//! The rules, made ready for one recording and one kind of GPU.

use crate::report::rows::{Context, Row, Rows};
use rocpmc_core::measure::Rules;
use rocpmc_core::metrics::{Library, Metric, Rule};

pub(crate) struct Rulebook {
    pub rules: Rules,
    /// The metrics that the rules and the figures name. Positions below are among these.
    pub rows: Vec<Row>,
    pub figures: Vec<usize>,
    /// By row: the position of the same metric among those that the report shows, which spares working it out again.
    pub shown_at: Vec<Option<usize>>,
    definitions: Vec<Metric>,
}

impl Rulebook {
    pub(crate) fn new(library: &Library, figures: &[String], context: &Context) -> Self {
        let rules = library.rules(&context.gpu.arch);
        let ids = rules.iter().flat_map(Rule::metrics).chain(figures.iter().map(String::as_str));
        let definitions = library.metrics_of_rules(&context.gpu.arch, ids);
        let mut rows = Rows::new(&definitions, context).rows;
        rows.retain(|row| !row.is_part && !row.fields.is_empty());
        for row in &mut rows {
            // A rule has no use for a peak.
            row.fields.truncate(1);
        }

        let position_of = |id: &str| rows.iter().position(|row| row.id == id);
        let rules = Rules::bind(rules, &position_of);
        let figures = figures.iter().filter_map(|id| position_of(id)).collect();
        Self { rules, figures, shown_at: vec![None; rows.len()], rows, definitions }
    }

    /// The report shows `rows`, which were made of `metrics`. A run or a user may have defined those differently.
    pub(crate) fn share_with(&mut self, metrics: &[Metric], rows: &[Row]) {
        let differs = |own: &Metric| metrics.iter().any(|shown| shown.id == own.id && shown.fields != own.fields);
        if !self.definitions.iter().any(differs) {
            self.shown_at = self.rows.iter().map(|own| rows.iter().position(|shown| shown.id == own.id)).collect();
        }
    }
}
