//! Ties the names in a metric's formulas to one catalog.

mod instances;

use std::rc::Rc;

use super::{Input, Leaf, Measure, Named, Scope};
use crate::catalog::{Catalog, Counter, CounterId, DIMENSIONS, Fact, Register};
use crate::expr::{self, Channel, Expr, Function, Mode, Operator, Symbol};
use crate::hash::{HashMap, IndexSet};
use crate::metrics::{self, DispatchField, Metric, Per};

/// How long a chain of metrics that refer to each other may be.
const MAX_CHAIN: usize = 16;
/// The most nodes that writing out other formulas may add to one metric. AMD's largest formula has about 700.
const MAX_ADDED_NODES: usize = 10_000;
/// The most nodes that may be added to all the metrics of a request together.
const MAX_ADDED_NODES_IN_ALL: usize = 2_000_000;
/// How deep a formula may be once it is written out, which bounds the stack that evaluating it takes.
const MAX_DEPTH: usize = 200;

/// Says why a metric has no meaning on a GPU.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Unbound {
    #[error("{0}")]
    Formula(#[from] metrics::Defect),
    #[error("it is defined in terms of itself, or through more than {MAX_CHAIN} other metrics")]
    Cycle,
    #[error(
        "the formulas that it refers to have more than {MAX_ADDED_NODES} terms, or nest more than {MAX_DEPTH} deep"
    )]
    TooLarge,
    #[error("no counter is {0} on this GPU; define one that is, and use its name")]
    NoAccumulator(String),
    #[error("there is no {0}; the dimensions are {all}", all = DIMENSIONS.join(", "))]
    NoDimension(String),
    #[error("{counter} has no position {position} along {dimension} on this GPU")]
    NoPosition { counter: String, dimension: String, position: u32 },
    #[error("rocprofiler-sdk mixes up the instances of {0} on this GPU; ask for a value over all of them")]
    Mislabelled(String),
    #[error("{0} is one number for the whole GPU; put reduce or select around the counters that it is made of")]
    OneNumber(String),
    #[error(
        "a metric sees only totals, so it cannot take a function over dispatches; `reduce(NAME, max)` is over a \
         counter's instances, and a report gives the least, mean and greatest dispatch of any counter that is named"
    )]
    OverDispatches,
}

type Binding = Result<Expr<Leaf>, Unbound>;

/// Binds metrics that may refer to each other.
pub struct Binder<'a> {
    catalog: &'a Catalog,
    metrics: &'a [Metric],
    per: Per,
    is_available: &'a dyn Fn(&Input) -> bool,
    by_id: HashMap<&'a str, usize>,
    /// The value of each metric that another has referred to, so that it is parsed once.
    referred_to: HashMap<usize, Result<Rc<Expr>, metrics::Defect>>,
    nodes_left: usize,
    draft: Draft,
}

/// The metric that is being bound.
#[derive(Default)]
struct Draft {
    /// Each [`Leaf::Counter`] has a mention here.
    mentions: Vec<Mention>,
    refers_to: IndexSet<usize>,
    added_nodes: usize,
    per_dispatch: bool,
}

struct Mention {
    input: Input,
    /// The counter is in the metric's own formula, and not in that of another metric.
    is_own: bool,
}

/// Where in a formula a name stands, which decides what it means.
#[derive(Clone, Copy, Default)]
struct Context {
    /// Under `reduce` or `select`, and in the SDK's formulas, a counter's name stands for its instances.
    wants_instances: bool,
    /// A name such as `TCC_HIT_sum` is a total even so, since it stands beside instances, as in a share of the total.
    keeps_sums: bool,
    /// Derived counters are written out even where they are available, to get at the registers in them.
    wants_registers: bool,
    /// The name is in the formula of `$busy_share`.
    is_timed: bool,
    /// The derived counter whose formula it is in.
    in_counter: Option<CounterId>,
    /// How many metrics lie between it and the one that is being bound.
    chain: usize,
    depth: usize,
}

impl<'a> Binder<'a> {
    /// Makes a binder that reads every counter under its own name, as a profiler collects it.
    pub fn new(catalog: &'a Catalog, metrics: &'a [Metric], per: Per) -> Self {
        // A formula over dispatches has no one number to lend, and a counter's row has the counter's name for its id.
        let on_totals = metrics.iter().enumerate().filter(|(_, metric)| !metric.per_dispatch);
        let by_id = on_totals.map(|(position, metric)| (metric.id.as_str(), position)).collect();
        let (referred_to, draft) = Default::default();
        let nodes_left = MAX_ADDED_NODES_IN_ALL;
        Self { catalog, metrics, per, is_available: &|_| true, by_id, referred_to, nodes_left, draft }
    }

    /// Has a derived counter that is not available under its own name worked out from others that are.
    pub fn with_available(self, is_available: &'a dyn Fn(&Input) -> bool) -> Self {
        Self { is_available, ..self }
    }

    /// Binds the metric at `position`, with at most so many of its `fields`.
    pub fn metric(&mut self, position: usize, fields: usize) -> Result<Measure, Unbound> {
        let metric = &self.metrics[position];
        self.draft = Draft { per_dispatch: metric.per_dispatch, ..Draft::default() };
        let mut formulas = Vec::new();
        for formula in metric.formulas(self.per, fields)? {
            formulas.push(self.node(&formula, Context::default())?);
        }
        Ok(self.finish(formulas, metric.per_dispatch))
    }

    /// Binds one counter, or one channel of it, as if it were a metric.
    pub fn counter(&mut self, id: CounterId, channel: Option<u32>) -> Result<Measure, Unbound> {
        self.draft = Draft::default();
        let formula = match channel {
            Some(channel) => self.channel(self.catalog.name(id), Channel::At(channel), Context::default())?,
            None => self.known_counter(id, Context::default())?,
        };
        Ok(self.finish(vec![formula], false))
    }

    fn finish(&mut self, formulas: Vec<Expr<Leaf>>, per_dispatch: bool) -> Measure {
        let Draft { mentions, refers_to, .. } = std::mem::take(&mut self.draft);
        let (mut inputs, mut own_inputs, mut input_at) = (IndexSet::default(), IndexSet::default(), Vec::new());
        for Mention { input, is_own } in mentions {
            let (position, _) = inputs.insert_full(input);
            input_at.push(position);
            if is_own {
                own_inputs.insert(position);
            }
        }
        Measure {
            formulas: formulas.into(),
            traits: Default::default(),
            input_at: input_at.into(),
            inputs: inputs.into_iter().collect(),
            own_inputs: own_inputs.into_iter().collect(),
            refers_to: refers_to.into_iter().collect(),
            per_dispatch,
        }
    }

    fn node(&mut self, node: &Expr, context: Context) -> Binding {
        let context = Context { depth: context.depth + 1, ..context };
        if context.in_counter.is_some() || context.chain > 0 {
            self.add_nodes(1, context)?;
        }
        match node {
            Expr::Leaf(symbol) => self.symbol(symbol, context),
            Expr::Reduce { operand, .. } | Expr::Select { operand, .. } => self.over_instances(node, operand, context),
            _ => {
                let bound = node.with_operands(|operand| self.node(operand, context))?;
                if !self.draft.per_dispatch && self.needs_dispatches(&bound) {
                    return Err(Unbound::OverDispatches);
                }
                Ok(bound)
            }
        }
    }

    fn add_nodes(&mut self, count: usize, context: Context) -> Result<(), Unbound> {
        self.draft.added_nodes += count;
        self.nodes_left = self.nodes_left.saturating_sub(count);
        if self.draft.added_nodes > MAX_ADDED_NODES || self.nodes_left == 0 || context.depth > MAX_DEPTH {
            return Err(Unbound::TooLarge);
        }
        Ok(())
    }

    /// Whether `node` is a function over dispatches that totals do not give. They give only a sum of counts.
    fn needs_dispatches(&self, node: &Expr<Leaf>) -> bool {
        let adds_up = |leaf: &Leaf| match leaf {
            Leaf::Counter(mention) => self.draft.mentions[*mention].input.degree == Some(1),
            _ => !leaf.is_fixed(),
        };
        match node {
            Expr::Call(Function::Min | Function::Max, arguments) => arguments.len() == 1,
            Expr::Call(Function::Avg | Function::Median | Function::Quantile | Function::Std, _) => true,
            Expr::Call(Function::Sum, terms) => !terms.iter().all(|term| is_linear(term, &adds_up, &Leaf::is_fixed)),
            _ => false,
        }
    }

    fn symbol(&mut self, symbol: &Symbol, context: Context) -> Binding {
        match symbol {
            Symbol::Variable(name) if name == "seconds" => Ok(Expr::Leaf(Leaf::Seconds)),
            Symbol::Variable(name) if name == "busy_share" => {
                let formula = expr::parse("GRBM_GUI_ACTIVE / GRBM_COUNT").expect("the formula is well formed");
                Ok(Expr::Inlined(self.node(&formula, Context { is_timed: true, ..context })?.into()))
            }
            Symbol::Variable(name) => Ok(Expr::Leaf(Leaf::Fact(Fact::named(name)))),
            Symbol::Channel(name, channel) => self.channel(name, *channel, context),
            Symbol::Name(name) | Symbol::Accumulate(name, Mode::Plain) => self.name(name, context),
            Symbol::Accumulate(name, mode) => self.accumulator(name, *mode, context),
        }
    }

    fn accumulator(&mut self, name: &str, mode: Mode, context: Context) -> Binding {
        let catalog = self.catalog;
        let is_it = |register: &Register| register.mode == mode && catalog.name(register.basic) == name;
        let has_just_it = |counter: &Counter| counter.is_register() && counter.uses().iter().any(is_it);
        if let Some(id) = catalog.counters.iter().position(has_just_it) {
            return Ok(self.mention(self.input(id, context), context));
        }
        let within = |inside: CounterId| Some((inside, catalog.counters[inside].uses().iter().copied().find(is_it)?));
        let found = context.in_counter.and_then(within);
        let (inside, register) = found.ok_or_else(|| Unbound::NoAccumulator(mode.applied_to(name)))?;
        let input = Input { counter: Named::Accumulator { register, inside }, ..self.input(register.basic, context) };
        Ok(self.mention(input, context))
    }

    fn name(&mut self, name: &str, context: Context) -> Binding {
        if let Some(field) = DispatchField::named(name) {
            Ok(Expr::Leaf(Leaf::Dispatch(field)))
        } else if self.is_to_be_taken_apart(name, context) {
            self.for_each_instance(name, context)
        } else if let Some(id) = self.catalog.id(name) {
            self.known_counter(id, context)
        } else if let Some(&position) = self.by_id.get(name) {
            self.other_metric(position, context)
        } else {
            let scope = if context.wants_instances { Scope::Instances } else { Scope::Total };
            Ok(self.mention(unknown(name, scope), context))
        }
    }

    fn other_metric(&mut self, position: usize, context: Context) -> Binding {
        if context.chain == MAX_CHAIN {
            return Err(Unbound::Cycle);
        } else if context.chain == 0 {
            self.draft.refers_to.insert(position);
        }
        let parse = || Ok(Rc::new(self.metrics[position].formulas(self.per, 1)?.pop().unwrap_or(Expr::Missing)));
        let formula = self.referred_to.entry(position).or_insert_with(parse).clone()?;
        let inside = Context { chain: context.chain + 1, ..context };
        Ok(Expr::Inlined(self.node(&formula, inside)?.into()))
    }

    fn channel(&mut self, name: &str, channel: Channel, context: Context) -> Binding {
        let scope = match channel {
            Channel::At(channel) => Scope::Channel(channel),
            Channel::Each => Scope::EachChannel,
        };
        let input = match self.catalog.id(name) {
            Some(id) => Input { scope, ..self.input(id, context) },
            None => unknown(name, scope),
        };
        self.check_labels(&input)?;
        Ok(self.mention(input, context))
    }

    fn known_counter(&mut self, id: CounterId, context: Context) -> Binding {
        let counter = &self.catalog.counters[id];
        if counter.is_constant()
            && let Some(value) = self.catalog.topology.constant(counter.name())
        {
            return Ok(Expr::Leaf(Leaf::Constant(value)));
        }
        let input = self.input(id, context);
        // A formula that is known to be wrong would hide its defect if it were written out.
        let is_taken_apart = context.wants_registers && !counter.is_register() && counter.known_defect.is_none();
        if let Some(formula) = &counter.formula
            && counter.uses.is_ok()
            && (is_taken_apart || !(self.is_available)(&input))
        {
            let first = self.draft.mentions.len();
            let mut written = self.node(formula, Context { wants_instances: true, in_counter: Some(id), ..context })?;
            if !context.wants_instances {
                written = self.as_one_number(written);
            }
            // Within another counter, only that one knows whether it needs the instances or their sums.
            let mut mentions = self.draft.mentions[first..].iter();
            let is_within = context.in_counter.is_some();
            if is_within || is_taken_apart || mentions.all(|mention| (self.is_available)(&mention.input)) {
                return Ok(Expr::Inlined(written.into()));
            }
            self.draft.mentions.truncate(first);
        }
        Ok(self.mention(input, context))
    }

    fn input(&self, id: CounterId, context: Context) -> Input {
        let counter = &self.catalog.counters[id];
        let mut blocks = counter.uses().iter().map(|register| register.event.block);
        let first = blocks.next();
        Input {
            counter: Named::Known(id),
            scope: if context.wants_instances && counter.has_instances() { Scope::Instances } else { Scope::Total },
            is_timed: context.is_timed,
            degree: counter.degree,
            block: if blocks.all(|block| Some(block) == first) { first } else { None },
        }
    }

    fn mention(&mut self, input: Input, context: Context) -> Expr<Leaf> {
        self.draft.mentions.push(Mention { input, is_own: context.chain == 0 });
        Expr::Leaf(Leaf::Counter(self.draft.mentions.len() - 1))
    }
}

fn unknown(name: &str, scope: Scope) -> Input {
    Input { counter: Named::Unknown(name.into()), scope, is_timed: false, degree: Some(1), block: None }
}

/// Whether `formula` adds up terms that are each a leaf which `varies`, times leaves that are `fixed`. The sum of such
/// a formula, over instances or over dispatches, is the formula of the sums.
pub(super) fn is_linear(formula: &Expr<Leaf>, varies: &dyn Fn(&Leaf) -> bool, fixed: &dyn Fn(&Leaf) -> bool) -> bool {
    let is_term = |operand: &Expr<Leaf>| is_linear(operand, varies, fixed);
    match formula {
        Expr::Leaf(leaf) => varies(leaf),
        Expr::Negate(operand) | Expr::Inlined(operand) => is_term(operand),
        Expr::Chain(..) if formula.is_sum() => formula.operands().into_iter().all(is_term),
        Expr::Chain(..) => {
            let factors = formula.factors().unwrap_or_default().into_iter();
            let varying: Vec<_> = factors.filter(|(_, factor)| !factor.leaves().into_iter().all(fixed)).collect();
            matches!(varying[..], [(Operator::Multiply, only)] if is_term(only))
        }
        _ => false,
    }
}
