//! Parses and evaluates formulas. One grammar covers the SDK's derived counters, rocprof-compute's panels and rocpmc's
//! own metrics.

mod algebra;
mod evaluate;
mod numbers;
mod parse;
mod quantiles;
mod series;
mod weighted;

pub(crate) use evaluate::{evaluate, evaluate_weighted};
pub use numbers::Numbers;
pub(crate) use numbers::Operand;
pub(crate) use parse::MAX_NAME_LENGTH;
pub use parse::{MAX_NESTING, ParseError, parse};
pub use quantiles::{quantile, weighted_quantile};
use serde::{Deserialize, Serialize};
pub use series::Series;

/// A dimension is an axis along which a counter has several values.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Dimension {
    pub name: String,
    pub size: u32,
}

/// An expression is a parsed formula. Its leaves are names as they were written, or whatever those have been bound to.
#[derive(Clone, Debug, PartialEq)]
pub enum Expr<Leaf = Symbol> {
    Number(f64),
    /// `None`: no value.
    Missing,
    Text(String),
    Leaf(Leaf),
    Negate(Box<Self>),
    /// Operators of one precedence, applied from left to right. Flat, so that a long sum is not a deep tree.
    Chain(Box<Self>, Vec<(Operator, Self)>),
    /// `then if condition else otherwise`
    If {
        then: Box<Self>,
        condition: Box<Self>,
        otherwise: Box<Self>,
    },
    Call(Function, Vec<Self>),
    /// Collapses the listed dimensions, or all of them when none is listed.
    Reduce {
        operand: Box<Self>,
        reduction: Reduction,
        dimensions: Vec<String>,
    },
    /// Keeps the given positions of each listed dimension, and drops that dimension.
    Select {
        operand: Box<Self>,
        positions: Vec<(String, Vec<u32>)>,
    },
    /// The formula of a metric or a counter, in the place of its name.
    Inlined(Box<Self>),
}

/// A symbol is a name in a formula as it was written, before anything is known of its meaning.
#[derive(Clone, Debug, PartialEq)]
pub enum Symbol {
    /// A counter, a constant, a dispatch field or another metric.
    Name(String),
    /// `TCC_HIT[3]`
    Channel(String, Channel),
    /// `$name`
    Variable(String),
    /// A level counter integrated by the hardware.
    Accumulate(String, Mode),
}

/// Says which channel of a counter a formula means.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Channel {
    At(u32),
    /// `::_1`: the formula has a value for each channel.
    Each,
}

/// An operator joins the two operands of a formula.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Operator {
    Add,
    Subtract,
    Multiply,
    Divide,
    Remainder,
    Equal,
    NotEqual,
    Less,
    LessOrEqual,
    Greater,
    GreaterOrEqual,
    And,
    Or,
}

/// Names one of rocprof-compute's functions. Those of one argument, `ToInt` aside, reduce over dispatches.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Function {
    Avg,
    Sum,
    Median,
    Std,
    Quantile,
    Min,
    Max,
    Round,
    ToInt,
    Mod,
    Concat,
    NoiseClamp,
}

/// Says how the SDK's `reduce` folds a counter's instances together.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reduction {
    Sum,
    Average,
    Min,
    Max,
}

/// Says how a register counts its event.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Mode {
    Plain,
    LowResolution,
    HighResolution,
}

impl Mode {
    /// Returns how many registers it takes. An accumulator sums the register before it, so the driver programs the
    /// event as well.
    pub fn registers(self) -> u32 {
        if self == Self::Plain { 1 } else { 2 }
    }

    /// Spells `counter` in this mode, as the SDK writes it.
    pub fn applied_to(self, counter: &str) -> String {
        match self {
            Self::Plain => counter.into(),
            Self::LowResolution => format!("accumulate({counter}, LOW_RES)"),
            Self::HighResolution => format!("accumulate({counter}, HIGH_RES)"),
        }
    }
}

/// The direct operands of a node, by shared or unique reference.
macro_rules! for_each_operand {
    ($node:expr, $operand:ident => $action:expr) => {
        match $node {
            Expr::Negate($operand)
            | Expr::Inlined($operand)
            | Expr::Reduce { operand: $operand, .. }
            | Expr::Select { operand: $operand, .. } => $action,
            Expr::Chain($operand, rest) => {
                $action;
                for (_, $operand) in rest {
                    $action;
                }
            }
            Expr::If { then, condition, otherwise } => {
                for $operand in [then, condition, otherwise] {
                    $action;
                }
            }
            Expr::Call(_, arguments) => {
                for $operand in arguments {
                    $action;
                }
            }
            _ => {}
        }
    };
}

impl Expr {
    /// The names in it that stand for a whole counter or metric, with repeats.
    pub(crate) fn names(&self) -> impl Iterator<Item = &str> {
        self.leaves().into_iter().filter_map(|symbol| match symbol {
            Symbol::Name(name) | Symbol::Accumulate(name, _) => Some(name.as_str()),
            Symbol::Channel(..) | Symbol::Variable(_) => None,
        })
    }
}

impl<Leaf> Expr<Leaf> {
    pub(crate) fn operands(&self) -> Vec<&Self> {
        let mut operands: Vec<&Self> = Vec::new();
        for_each_operand!(self, operand => operands.push(operand));
        operands
    }

    pub(crate) fn leaves(&self) -> Vec<&Leaf> {
        let mut leaves = Vec::new();
        self.visit(&mut |node| {
            if let Self::Leaf(leaf) = node {
                leaves.push(leaf);
            }
        });
        leaves
    }

    /// Calls `visitor` on this node and all below it.
    pub(crate) fn visit<'a>(&'a self, visitor: &mut impl FnMut(&'a Self)) {
        visitor(self);
        for_each_operand!(self, operand => operand.visit(visitor));
    }

    /// Lets `rewriter` change every node, operands first; what it puts in is not visited.
    pub(crate) fn rewrite(&mut self, rewriter: &mut impl FnMut(&mut Self)) {
        for_each_operand!(&mut *self, operand => operand.rewrite(rewriter));
        rewriter(self);
    }

    /// The same operation on what `convert` makes of each operand. A leaf has no such counterpart, and gives `Missing`.
    pub(crate) fn with_operands<Other, Error>(
        &self,
        mut convert: impl FnMut(&Self) -> Result<Expr<Other>, Error>,
    ) -> Result<Expr<Other>, Error> {
        Ok(match self {
            Self::Number(number) => Expr::Number(*number),
            Self::Missing | Self::Leaf(_) => Expr::Missing,
            Self::Text(text) => Expr::Text(text.clone()),
            Self::Negate(operand) => Expr::Negate(convert(operand)?.into()),
            Self::Inlined(operand) => Expr::Inlined(convert(operand)?.into()),
            Self::Chain(first, rest) => Expr::Chain(
                convert(first)?.into(),
                rest.iter().map(|(operator, operand)| Ok((*operator, convert(operand)?))).collect::<Result<_, _>>()?,
            ),
            Self::If { then, condition, otherwise } => Expr::If {
                then: convert(then)?.into(),
                condition: convert(condition)?.into(),
                otherwise: convert(otherwise)?.into(),
            },
            Self::Call(function, arguments) => {
                Expr::Call(*function, arguments.iter().map(convert).collect::<Result<_, _>>()?)
            }
            Self::Reduce { operand, reduction, dimensions } => Expr::Reduce {
                operand: convert(operand)?.into(),
                reduction: *reduction,
                dimensions: dimensions.clone(),
            },
            Self::Select { operand, positions } => {
                Expr::Select { operand: convert(operand)?.into(), positions: positions.clone() }
            }
        })
    }
}
