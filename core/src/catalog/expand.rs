//! From definitions to counters: each one's hardware events and dimensions.
//!
//! A faulty definition spoils only the counters that depend on it. Each counter is expanded once.

use super::known_defects::{self, DefectScope};
use super::{
    Block, Counter, CounterId, Definition, Dimension, Event, History, INSTANCE, KnownDefect, Register, Release, Source,
};
use crate::expr::{self, Expr, Mode, ParseError, Symbol};
use crate::hash::HashMap;

/// How long a chain of derived counters may be. AMD's longest has four links.
pub(crate) const MAX_CHAIN: usize = 32;
/// How many events a counter may be computed from. All blocks together have fewer registers.
const MAX_EVENTS: usize = 64;
/// How many basic counters may name one event. AMD's have at most two.
const MAX_NAMES_PER_EVENT: usize = 8;

/// Says why a defined counter cannot be collected.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Defect {
    #[error("the formula of {0} is malformed: {1}")]
    Syntax(String, ParseError),
    #[error("the formula of {0} uses more than the SDK's + - * /, reduce, select and accumulate")]
    Dialect(String),
    #[error("{0} is not defined on this architecture")]
    Undefined(String),
    #[error("{0} came with ROCm {1}, and this is for an older release")]
    Later(String, Release),
    #[error("{0} is defined in terms of itself")]
    Cycle(String),
    #[error("its definition is nested more than {MAX_CHAIN} counters deep")]
    TooDeep,
    #[error("it is computed from more than {MAX_EVENTS} events")]
    TooManyEvents,
    #[error("the event of {0} has more than {MAX_NAMES_PER_EVENT} names")]
    TooManyNames(String),
    #[error("only basic SQ counters can be accumulated, and {0} is not one")]
    NotAccumulable(String),
    #[error("this architecture cannot accumulate {0}: the SDK would abort")]
    NoAccumulators(String),
    #[error(
        "{0} sums whichever register happens to precede it; ask for a level counter's accumulated name, \
         such as SQ_INST_LEVEL_LDS_ACCUM"
    )]
    Positional(String),
}

#[derive(Clone, Default)]
struct Expansion {
    /// The registers are sorted, and none is repeated.
    uses: Vec<Register>,
    /// A counter with a single value has no dimensions.
    dimensions: Vec<Dimension>,
    chain: usize,
    degree: Option<i32>,
    since: Option<Release>,
    known_defect: Option<&'static KnownDefect>,
}

type Formula = Option<Result<Expr, ParseError>>;

struct Expander<'a> {
    definitions: &'a [Definition],
    formulas: &'a [Formula],
    by_name: &'a HashMap<String, CounterId>,
    blocks: &'a [Block],
    scope: &'a DefectScope<'a>,
    history: &'a History,
    done: Vec<Option<Result<Expansion, Defect>>>,
}

pub(super) fn counters(
    definitions: Vec<Definition>,
    by_name: &HashMap<String, CounterId>,
    blocks: &[Block],
    scope: &DefectScope,
    history: &History,
) -> Vec<Counter> {
    let expand_all = |definitions: &[Definition], formulas: &[Formula]| {
        Expander { definitions, formulas, by_name, blocks, scope, history, done: Vec::new() }.expand_all()
    };
    let formulas: Vec<Formula> = definitions.iter().map(parse).collect();
    let mut expansions = expand_all(&definitions, &formulas);

    let mut other_uses = vec![Vec::new(); definitions.len()];
    for variant in &history.variants {
        let (mut definitions, mut formulas) = (definitions.clone(), formulas.clone());
        for other in &variant.definitions {
            let id = by_name[&other.name];
            (definitions[id], formulas[id]) = (other.clone(), parse(other));
        }
        for (id, other) in expand_all(&definitions, &formulas).into_iter().enumerate() {
            let (Ok(own), Ok(other)) = (&mut expansions[id], other) else { continue };
            own.known_defect = own.known_defect.or(other.known_defect);
            if other.uses != own.uses {
                other_uses[id].push((variant.release, other.uses));
            }
        }
    }

    let mut counters = Vec::with_capacity(definitions.len());
    for (((definition, formula), expansion), other_uses) in
        definitions.into_iter().zip(formulas).zip(expansions).zip(other_uses)
    {
        let (expansion, defect) = match expansion {
            Ok(expansion) => (expansion, None),
            Err(defect) => (Expansion::default(), Some(defect)),
        };
        let dimensions = match definition.block() {
            Some(block) => blocks[block_id(blocks, block)].dimensions.clone(),
            None if expansion.dimensions.is_empty() => vec![Dimension { name: INSTANCE.into(), size: 1 }],
            None => expansion.dimensions,
        };
        counters.push(Counter {
            since: expansion.since,
            degree: expansion.degree,
            definition,
            formula: formula.and_then(Result::ok),
            dimensions,
            uses: defect.map_or(Ok(expansion.uses), Err),
            other_uses,
            known_defect: expansion.known_defect,
        });
    }
    counters
}

fn parse(definition: &Definition) -> Formula {
    match &definition.source {
        Source::Formula(text) => Some(expr::parse(text)),
        _ => None,
    }
}

fn block_id(blocks: &[Block], name: &str) -> usize {
    blocks.partition_point(|block| block.name.as_str() < name)
}

impl Expander<'_> {
    fn expand_all(mut self) -> Vec<Result<Expansion, Defect>> {
        let mut first_names = HashMap::default();
        self.done = (0..self.definitions.len()).map(|id| self.basic(id, &mut first_names)).collect();
        for id in 0..self.definitions.len() {
            self.expand(id);
        }
        self.done.into_iter().flatten().collect()
    }

    /// `None` for a derived counter. `first_names` has each event's first counter so far, and how many name it.
    fn basic(
        &self,
        id: CounterId,
        first_names: &mut HashMap<(usize, u32), (CounterId, usize)>,
    ) -> Option<Result<Expansion, Defect>> {
        let Definition { name, source, .. } = &self.definitions[id];
        let (block, event) = match source {
            Source::Formula(_) => return None,
            Source::Constant => return Some(Ok(Expansion { degree: Some(0), ..Expansion::default() })),
            Source::Event { .. } if name.starts_with("SQ_ACCUM_PREV") => {
                return Some(Err(Defect::Positional(name.clone())));
            }
            Source::Event { block, event } => (block_id(self.blocks, block), *event),
        };
        let mut unshared = (id, 0);
        let (first_name, names) = match event {
            Some(number) => first_names.entry((block, number)).or_insert(unshared),
            None => &mut unshared,
        };
        *names += 1;
        if *names > MAX_NAMES_PER_EVENT {
            return Some(Err(Defect::TooManyNames(name.clone())));
        }
        Some(self.check_release(name).map(|()| Expansion {
            uses: vec![Register { event: Event { block, first_name: *first_name }, mode: Mode::Plain, basic: id }],
            dimensions: self.blocks[block].dimensions.clone(),
            chain: 0,
            degree: Some(1),
            since: self.history.recent.get(name).copied(),
            known_defect: self.scope.of_event(name, &self.blocks[block]),
        }))
    }

    fn check_release(&self, name: &str) -> Result<(), Defect> {
        self.history.later.get(name).map_or(Ok(()), |release| Err(Defect::Later(name.into(), *release)))
    }

    /// Expands `root` and what it needs, inputs first, on a stack of its own so that no file can overflow ours.
    fn expand(&mut self, root: CounterId) {
        let mut stack = vec![(root, false)];
        while let Some((id, inputs_done)) = stack.pop() {
            let name = &self.definitions[id].name;
            match &self.formulas[id] {
                Some(Ok(formula)) if inputs_done => self.done[id] = Some(self.derived(&self.definitions[id], formula)),
                _ if self.done[id].is_some() => {}
                Some(Ok(formula)) => {
                    // Whoever meets this counter before it is finished has come full circle.
                    self.done[id] = Some(Err(Defect::Cycle(name.clone())));
                    stack.push((id, true));
                    stack.extend(formula.names().filter_map(|input| Some((*self.by_name.get(input)?, false))));
                }
                Some(Err(error)) => self.done[id] = Some(Err(Defect::Syntax(name.clone(), error.clone()))),
                None => {}
            }
        }
    }

    fn derived(&self, definition: &Definition, formula: &Expr) -> Result<Expansion, Defect> {
        self.check_release(&definition.name)?;
        let mut expansion = self.node(&definition.name, formula)?;
        let own = self.history.recent.get(&definition.name).copied();
        // Each release has its own formula for a name of the SDK's, with whatever that needs.
        expansion.since = if definition.extra { expansion.since } else { own };
        let in_formula = known_defects::of_formula(self.scope.architecture, definition);
        expansion.known_defect = in_formula.or(expansion.known_defect);
        expansion.degree = formula.degree(&|symbol| match symbol {
            Symbol::Name(name) | Symbol::Accumulate(name, _) => {
                self.done[self.by_name[name]].as_ref()?.as_ref().ok()?.degree
            }
            Symbol::Channel(..) | Symbol::Variable(_) => None,
        });
        expansion.chain += 1;
        if expansion.chain > MAX_CHAIN { Err(Defect::TooDeep) } else { Ok(expansion) }
    }

    fn input(&self, name: &str) -> Result<Expansion, Defect> {
        let done = self.by_name.get(name).and_then(|id| self.done[*id].clone());
        done.unwrap_or_else(|| Err(Defect::Undefined(name.into())))
    }

    fn node(&self, owner: &str, node: &Expr) -> Result<Expansion, Defect> {
        let without = |operand, dropped: &dyn Fn(&Dimension) -> bool| {
            let mut expansion = self.node(owner, operand)?;
            expansion.dimensions.retain(|dimension| !dropped(dimension));
            Ok(expansion)
        };
        match node {
            Expr::Number(_) => Ok(Expansion::default()),
            Expr::Leaf(Symbol::Name(name)) | Expr::Leaf(Symbol::Accumulate(name, Mode::Plain)) => self.input(name),
            Expr::Leaf(Symbol::Accumulate(name, mode)) => {
                let mut expansion = self.input(name)?;
                match &mut expansion.uses[..] {
                    _ if !self.scope.architecture.accumulates => {
                        return Err(Defect::NoAccumulators(name.clone()));
                    }
                    [only] if expansion.chain == 0 && self.blocks[only.event.block].name == "SQ" => only.mode = *mode,
                    _ => return Err(Defect::NotAccumulable(name.clone())),
                }
                Ok(expansion)
            }
            Expr::Reduce { operand, dimensions, .. } => {
                without(operand, &|dimension| dimensions.is_empty() || dimensions.contains(&dimension.name))
            }
            Expr::Select { operand, positions } => {
                without(operand, &|dimension| positions.iter().any(|(name, _)| *name == dimension.name))
            }
            Expr::Chain(first, rest) => rest.iter().try_fold(self.node(owner, first)?, |mut all, (_, operand)| {
                let next = self.node(owner, operand)?;
                all.uses.extend(next.uses);
                all.uses.sort();
                all.uses.dedup();
                if all.uses.len() > MAX_EVENTS {
                    return Err(Defect::TooManyEvents);
                }
                all.chain = all.chain.max(next.chain);
                all.since = all.since.max(next.since);
                all.known_defect = all.known_defect.or(next.known_defect);
                if all.dimensions.iter().all(|dimension| dimension.size == 1) {
                    all.dimensions = next.dimensions;
                }
                Ok(all)
            }),
            _ => Err(Defect::Dialect(owner.into())),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::catalog::{Catalog, Catalogs};

    fn with_formulas<N: ToString, F: ToString>(arch: &str, formulas: impl IntoIterator<Item = (N, F)>) -> Catalog {
        let define = |(name, formula): (N, F)| Definition {
            name: name.to_string(),
            description: String::new(),
            source: Source::Formula(formula.to_string()),
            extra: true,
        };
        Catalogs::builtin().typical(arch).unwrap().with_extras(formulas.into_iter().map(define).collect())
    }

    #[test]
    fn a_faulty_definition_spoils_only_its_users() {
        let formulas =
            [("A", "B+1"), ("B", "A"), ("C", "NOPE"), ("D", "C"), ("E", "1 +"), ("F", "accumulate(TCC_HIT, LOW_RES)")];
        let catalog = with_formulas("gfx942", formulas);
        let defect = |name| catalog.get(name).unwrap().uses.clone().unwrap_err();
        assert!(matches!((defect("A"), defect("B")), (Defect::Cycle(_), Defect::Cycle(_))));
        assert_eq!(defect("D"), Defect::Undefined("NOPE".into()));
        assert!(matches!(defect("E"), Defect::Syntax(..)));
        assert_eq!(defect("F"), Defect::NotAccumulable("TCC_HIT".into()));
        assert_eq!(catalog.get("FETCH_SIZE").unwrap().uses().len(), 3);
    }

    #[test]
    fn long_and_branching_chains_neither_overflow_nor_explode() {
        let link = |n: usize| (format!("C{n}"), if n == 0 { "SQ_WAVES".into() } else { format!("C{0}+C{0}", n - 1) });
        let catalog = with_formulas("gfx942", (0..20_000).map(link));
        assert_eq!(catalog.get(&format!("C{}", MAX_CHAIN - 1)).unwrap().uses().len(), 1);
        assert_eq!(catalog.get("C19999").unwrap().uses, Err(Defect::TooDeep));
    }

    #[test]
    fn a_counter_has_a_limited_number_of_events() {
        let stock = Catalogs::builtin().typical("gfx942").unwrap();
        let names: Vec<&str> =
            stock.counters.iter().filter(|counter| counter.uses.is_ok()).map(Counter::name).collect();
        let catalog = with_formulas("gfx942", [("WIDE", names[..2 * MAX_EVENTS].join("+"))]);
        assert_eq!(catalog.get("WIDE").unwrap().uses, Err(Defect::TooManyEvents));
    }

    #[test]
    fn gfx12_cannot_accumulate() {
        let catalog = with_formulas("gfx1201", [("A", "accumulate(SQ_INST_LEVEL_LDS, HIGH_RES)")]);
        assert!(matches!(catalog.get("A").unwrap().uses, Err(Defect::NoAccumulators(_))));
    }

    #[test]
    fn derived_dimensions_follow_the_formula() {
        let catalog = with_formulas("gfx942", [("PER_XCC", "2*reduce(TCC_HIT,sum,[DIMENSION_INSTANCE])")]);
        let sizes = |name| catalog.get(name).unwrap().dimensions.iter().map(|found| found.size).collect::<Vec<_>>();
        assert_eq!((sizes("PER_XCC"), sizes("TCC_HIT_sum"), sizes("TOTAL_16_OPS")), (vec![8], vec![1], vec![8, 4, 1]));
    }
}
