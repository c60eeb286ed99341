//! From a metric's text to formulas that mention only counters, dispatch fields, other metrics and facts of the GPU.

use std::sync::LazyLock;

use super::Metric;
use crate::expr::{self, Expr, MAX_NAME_LENGTH, ParseError, Symbol};
use crate::hash::HashMap;

/// Names something about a dispatch that a formula can use.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DispatchField {
    /// In nanoseconds.
    Start,
    End,
    /// Always 1.
    Unit,
    /// A position in [`LAUNCH_FIELDS`].
    Launch(usize),
}

/// Formulas use these names for how a dispatch was launched. The first two are its size.
pub const LAUNCH_FIELDS: [&str; 7] =
    ["Grid_Size", "Workgroup_Size", "LDS_Per_Workgroup", "Scratch_Per_Workitem", "Arch_VGPR", "Accum_VGPR", "SGPR"];
// These are positions in `LAUNCH_FIELDS`.
pub const GRID_SIZE: usize = 0;
pub const WORKGROUP_SIZE: usize = 1;
pub const VECTOR_REGISTERS: usize = 4;
pub const ACCUMULATION_REGISTERS: usize = 5;

impl DispatchField {
    pub(crate) fn named(name: &str) -> Option<Self> {
        match name {
            "Start_Timestamp" => Some(Self::Start),
            "End_Timestamp" => Some(Self::End),
            "Dispatch_Unit" => Some(Self::Unit),
            _ => LAUNCH_FIELDS.iter().position(|field| *field == name).map(Self::Launch),
        }
    }
}

/// The most text in the formulas of one metric, which grows as variables are expanded.
const MAX_METRIC_BYTES: usize = 64 << 10;

/// Says what `$denom` divides by.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, strum::IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
pub enum Per {
    #[default]
    Kernel,
    Wave,
    Cycle,
    Second,
}

/// Says why a metric's text cannot be made into formulas.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Defect {
    #[error("its formula for {0} is malformed: {1}")]
    Syntax(String, ParseError),
    #[error("it reads SQ_ACCUM_PREV_HIRES but has no coll_level to say of which counter")]
    NoLevel,
    #[error("its formulas are longer than {} KiB, or its coll_level is no name", MAX_METRIC_BYTES >> 10)]
    TooLong,
}

/// The variables that stand for formulas. Any other is a fact of the GPU, or `$seconds`.
static DERIVED_VARIABLES: LazyLock<HashMap<&str, Expr>> = LazyLock::new(|| {
    let active_cus = |ratio: &str| {
        let waves = format!("ROUND({ratio}, 0)");
        format!("TO_INT(MIN({waves} / $max_waves_per_cu * 8 + MIN(MOD({waves}, $max_waves_per_cu), 8), $cu_per_gpu))")
    };
    let of_means = active_cus("AVG(4 * SQ_BUSY_CU_CYCLES / $GRBM_GUI_ACTIVE_PER_XCD)");
    let of_sums = active_cus("SUM(4 * SQ_BUSY_CU_CYCLES) / SUM($GRBM_GUI_ACTIVE_PER_XCD)");
    let formulas = [
        ("GRBM_GUI_ACTIVE_PER_XCD", "GRBM_GUI_ACTIVE / $num_xcd"),
        ("GRBM_COUNT_PER_XCD", "GRBM_COUNT / $num_xcd"),
        ("GRBM_SPI_BUSY_PER_XCD", "GRBM_SPI_BUSY / $num_xcd"),
        ("numActiveCUs", &of_means),
        ("numActiveCUsOfSums", &of_sums),
        ("kernelBusyCycles", "ROUND(AVG((End_Timestamp - Start_Timestamp) / 1000 * $max_sclk), 0)"),
        ("hbmBandwidth", "$max_mclk / 1000 * 32 * $num_hbm_channels"),
    ];
    formulas.into_iter().map(|(name, formula)| (name, built_in(formula))).collect()
});

static DENOMINATORS: LazyLock<[Expr; 4]> = LazyLock::new(|| {
    ["Dispatch_Unit", "SQ_WAVES", "$GRBM_GUI_ACTIVE_PER_XCD", "(End_Timestamp - Start_Timestamp) / 1e9"].map(built_in)
});

fn built_in(formula: &str) -> Expr {
    expr::parse(formula).expect("built-in formulas are well formed")
}

/// The formula that a variable stands for, with the variables in it expanded in turn.
pub fn expand_variable(name: &str, per: Per) -> Option<Expr> {
    let mut formula = if name == "denom" { &DENOMINATORS[per as usize] } else { DERIVED_VARIABLES.get(name)? }.clone();
    formula.rewrite(&mut |node| replace_variable(node, per));
    Some(formula)
}

fn replace_variable(node: &mut Expr, per: Per) {
    if let Expr::Leaf(Symbol::Variable(name)) = node
        && let Some(formula) = expand_variable(name, per)
    {
        *node = formula;
    }
}

/// Puts a panel's unit, such as `(Req + $normUnit)`, into words.
pub fn unit_label(unit: &str, per: Per) -> String {
    let Some((counted, _)) = unit.split_once("$normUnit") else { return unit.into() };
    let denominator = ["kernel", "wave", "cycle", "second"][per as usize];
    format!("{} per {denominator}", counted.trim_matches(['(', '+', ' ']))
}

impl Metric {
    /// A formula for each of the first `fields`, with built-in variables expanded and the accumulator named for its level counter.
    pub(crate) fn formulas(&self, per: Per, fields: usize) -> Result<Vec<Expr>, Defect> {
        let bytes: usize = self.fields.iter().map(|field| field.formula.len()).sum();
        if bytes > MAX_METRIC_BYTES || self.level.as_ref().is_some_and(|level| level.len() > MAX_NAME_LENGTH) {
            return Err(Defect::TooLong);
        }
        let mut lacks_level = false;
        let mut rewriter = |node: &mut Expr| match (&mut *node, &self.level) {
            (Expr::Leaf(Symbol::Name(name)), Some(level)) if name == "SQ_ACCUM_PREV_HIRES" => {
                *name = format!("{level}_ACCUM")
            }
            (Expr::Leaf(Symbol::Name(name)), None) if name == "SQ_ACCUM_PREV_HIRES" => lacks_level = true,
            _ => replace_variable(node, per),
        };
        let mut formulas = Vec::new();
        for field in self.fields.iter().take(fields) {
            let mut formula = expr::parse(&field.formula)
                .map_err(|error| Defect::Syntax(format!("{:.MAX_NAME_LENGTH$}", field.label), error))?;
            formula.rewrite(&mut rewriter);
            formulas.push(formula);
        }
        if lacks_level { Err(Defect::NoLevel) } else { Ok(formulas) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::metrics::Field;

    fn names(formula: &str, level: Option<&str>, per: Per) -> Result<String, Defect> {
        let metric =
            Metric { fields: vec![Field::new("Avg", formula)], level: level.map(Into::into), ..Metric::default() };
        let formulas = metric.formulas(per, 1)?;
        let mut names: Vec<&str> = formulas[0].names().filter(|name| DispatchField::named(name).is_none()).collect();
        names.sort_unstable();
        names.dedup();
        Ok(names.join(" "))
    }

    #[test]
    fn variables_expand_all_the_way_down() {
        let expected = "GRBM_GUI_ACTIVE SQ_BUSY_CU_CYCLES";
        assert_eq!(names("$numActiveCUs * $hbmBandwidth / Grid_Size", None, Per::Kernel).unwrap(), expected);
    }

    #[test]
    fn the_denominator_brings_its_counters() {
        let expected =
            [(Per::Kernel, "A"), (Per::Wave, "A SQ_WAVES"), (Per::Cycle, "A GRBM_GUI_ACTIVE"), (Per::Second, "A")];
        for (per, counters) in expected {
            assert_eq!(names("AVG(A / $denom)", None, per).unwrap(), counters);
        }
    }

    #[test]
    fn the_accumulator_needs_its_level() {
        assert_eq!(names("SQ_ACCUM_PREV_HIRES", Some("SQ_LEVEL_WAVES"), Per::Kernel).unwrap(), "SQ_LEVEL_WAVES_ACCUM");
        assert_eq!(names("SQ_ACCUM_PREV_HIRES", None, Per::Kernel), Err(Defect::NoLevel));
    }
}
