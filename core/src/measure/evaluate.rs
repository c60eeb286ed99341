//! The value of a metric, from the counts of the passes that it is read from.

use std::cell::{Cell, OnceCell};
use std::sync::OnceLock;

use super::bind::is_linear;
use super::growth::power_of_sums;
use super::{Basis, Cause, Flag, Flags, Gap, Leaf, Measure, Placement, Reading, Value};
use crate::catalog::Fact;
use crate::expr::{self, Expr, Function, Numbers, Operand};
use crate::metrics::DispatchField;

/// Says whether a formula takes one number for the whole of a pass, or one for each dispatch.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Form {
    Totals,
    Dispatches,
}

/// Holds what one pass gives for a counter or for a field of its dispatches.
pub struct Counted<'a> {
    pub numbers: Numbers<'a>,
    /// No dispatch lacks its number.
    pub is_complete: bool,
}

impl<'a> From<Numbers<'a>> for Counted<'a> {
    fn from(numbers: Numbers<'a>) -> Self {
        Self { numbers, is_complete: true }
    }
}

/// Gives formulas what some passes measured: the windows of a sample, or the runs of a kernel.
pub trait Counts {
    /// `input` is a position among the metric's inputs.
    fn counter(&self, pass: usize, input: usize, form: Form) -> Result<Counted<'_>, Gap>;
    fn dispatch(&self, pass: usize, field: DispatchField, form: Form) -> Result<Counted<'_>, Gap>;
    fn fact(&self, fact: &Fact) -> Option<f64>;
    /// Whether two passes saw the same dispatches in the same order.
    fn pair_up(&self, one: usize, other: usize) -> bool;
    /// See [`Value::coverage`].
    fn coverage(&self, pass: usize) -> f64;
    /// What a sum over the dispatches that a pass gives is multiplied by, to stand for those that it missed as well.
    /// Its totals are scaled already.
    fn scale_of_sums(&self, _pass: usize) -> f64 {
        1.0
    }
    /// How many dispatches each of those that a pass gives stands for. Empty if each stands for itself.
    fn weights(&self, _pass: usize) -> &[f64] {
        &[]
    }
    /// Whether every counter and field of a dispatch is sure to be one number, which makes formulas faster.
    fn gives_single_numbers(&self, _form: Form) -> bool {
        false
    }
    /// A shortcut for what [`Self::counter`] gives a pass of one dispatch, if that is a number.
    fn only_count(&self, _pass: usize, _input: usize) -> Option<f64> {
        None
    }
    /// Whether two passes did work that is alike enough for a part to be restated from one to the other.
    fn can_restate(&self, _one: usize, _other: usize) -> bool {
        true
    }
}

impl Measure {
    /// Works out one field, or the reason why it has no value. `flags` go with the value if the field reads a counter,
    /// unlike a peak.
    pub fn evaluate(&self, field: usize, reading: &Reading, counts: &dyn Counts, flags: &[Flag]) -> Value {
        if counts.gives_single_numbers(self.form(field, reading)) {
            self.evaluate_as::<f64>(field, reading, counts, flags)
        } else {
            self.evaluate_as::<Numbers>(field, reading, counts, flags)
        }
    }

    fn traits(&self, field: usize) -> FormulaTraits {
        self.traits.0.get_or_init(|| self.formulas.iter().map(FormulaTraits::of).collect())[field]
    }

    fn form(&self, field: usize, reading: &Reading) -> Form {
        // Totals let each term be divided by its own pass's sum, whatever dispatches that pass saw.
        let is_in_parts = reading.placement == Placement::FromParts;
        if !self.per_dispatch || (is_in_parts && self.traits(field).needs_only_sums) {
            Form::Totals
        } else {
            Form::Dispatches
        }
    }

    fn evaluate_as<'a, N: Operand<'a>>(
        &'a self,
        field: usize,
        reading: &'a Reading,
        counts: &'a dyn Counts,
        flags: &[Flag],
    ) -> Value {
        let formula = &self.formulas[field];
        let evaluation = Evaluation::<N>::new(self, field, reading, counts);
        // A formula that leaves a number for each dispatch stands for their mean.
        let mut number = evaluation.numbers(formula).weighted_mean(evaluation.weights());
        if evaluation.form == Form::Dispatches
            && let scale = counts.scale_of_sums(evaluation.main_pass)
            && scale != 1.0
        {
            number *= scale.powi(power_of_sums(formula));
        }
        let (is_measured, lacks_durations) = (evaluation.is_measured.get(), evaluation.lacks_durations.get());
        if let Some(gap) = evaluation.gap.get() {
            return gap.clone().into();
        } else if is_measured && !evaluation.can_combine {
            return Gap::from(Cause::RunsDiffer).into();
        } else if !number.is_finite() {
            return Gap::from(if lacks_durations { Cause::NoDuration } else { Cause::Undefined }).into();
        }
        // Adding zero turns -0 into 0.
        let mut value = Value { number: Ok(number + 0.0), flags: Flags::default(), coverage: 1.0, error: None };
        if is_measured {
            value.flags = flags.iter().copied().collect();
            value.coverage = reading.parts.iter().map(|part| counts.coverage(part.pass)).fold(1.0, f64::min);
        }
        if is_measured && reading.mixes_passes() {
            value.flags.insert(Flag::MixedPasses);
        }
        if lacks_durations || evaluation.lacks_counts.get() {
            value.flags.insert(Flag::Partial);
        }
        if self.traits(field).may_clamp && evaluation.clamps(formula) {
            value.flags.insert(Flag::Clamped);
        }
        value
    }

    /// Whether a field picks out dispatches, as their least or their median does, or says how far apart they are.
    pub fn ranks_dispatches(&self, field: usize) -> bool {
        let mut ranks = false;
        self.formulas[field].visit(&mut |node| match node {
            Expr::Call(Function::Min | Function::Max, arguments) => ranks |= arguments.len() == 1,
            Expr::Call(Function::Median | Function::Quantile | Function::Std, _) => ranks = true,
            _ => {}
        });
        ranks
    }

    /// Works out the first field for each instance, where `counts` gives instances in place of totals.
    pub fn evaluate_instances<'a>(&'a self, reading: &'a Reading, counts: &'a dyn Counts) -> Numbers<'a> {
        Evaluation::new(self, 0, reading, counts).numbers(&self.formulas[0])
    }
}

/// One formula being worked out, with what its leaves have shown so far.
struct Evaluation<'a, N> {
    measure: &'a Measure,
    reading: &'a Reading,
    counts: &'a dyn Counts,
    form: Form,
    main_pass: usize,
    are_paired: bool,
    can_combine: bool,
    /// By part: what its counts are multiplied by, if anything.
    factors: Vec<OnceCell<Option<N>>>,
    gap: OnceCell<Gap>,
    is_measured: Cell<bool>,
    lacks_counts: Cell<bool>,
    lacks_durations: Cell<bool>,
}

impl<'a, N: Operand<'a>> Evaluation<'a, N> {
    fn new(measure: &'a Measure, field: usize, reading: &'a Reading, counts: &'a dyn Counts) -> Self {
        let (is_in_parts, form) = (reading.placement == Placement::FromParts, measure.form(field, reading));
        let restates = reading.parts.len() > 1 && reading.parts.iter().any(|part| part.basis != Basis::AsCounted);
        let main_pass = reading.main_pass();
        let are_paired =
            reading.parts.iter().all(|part| part.pass == main_pass || counts.pair_up(main_pass, part.pass));
        let can_restate = || reading.parts.iter().all(|part| counts.can_restate(main_pass, part.pass));
        Self {
            measure,
            reading,
            counts,
            form,
            main_pass,
            are_paired,
            can_combine: are_paired || (is_in_parts && form == Form::Totals && can_restate()),
            factors: if restates { vec![OnceCell::new(); reading.parts.len()] } else { Vec::new() },
            gap: OnceCell::new(),
            is_measured: Cell::new(false),
            lacks_counts: Cell::new(false),
            lacks_durations: Cell::new(false),
        }
    }

    fn weights(&self) -> &[f64] {
        if self.form == Form::Dispatches { self.counts.weights(self.main_pass) } else { &[] }
    }

    fn numbers(&self, formula: &Expr<Leaf>) -> N {
        let leaf = |leaf: &Leaf| match leaf {
            Leaf::Counter(mention) => {
                self.is_measured.set(true);
                self.restated(self.reading.part_at.get(*mention).copied().unwrap_or(0), self.measure.input_at[*mention])
            }
            Leaf::Constant(number) => N::one(*number),
            Leaf::Fact(fact) => match self.counts.fact(fact) {
                Some(number) => N::one(number),
                None => self.fail(Gap::new(Cause::UnknownFact, fact)),
            },
            Leaf::Seconds => self.nanoseconds(self.main_pass).map(|time| time / 1e9),
            Leaf::Dispatch(field) => self.dispatch(self.main_pass, *field),
        };
        expr::evaluate_weighted(formula, &leaf, self.weights())
    }

    fn fail(&self, gap: Gap) -> N {
        self.gap.get_or_init(|| gap);
        N::one(f64::NAN)
    }

    fn dispatch(&self, pass: usize, field: DispatchField) -> N {
        match self.counts.dispatch(pass, field, self.form) {
            Ok(Counted { numbers, is_complete }) => {
                self.lacks_durations.set(self.lacks_durations.get() || !is_complete);
                N::of(numbers)
            }
            Err(gap) => self.fail(gap),
        }
    }

    fn nanoseconds(&self, pass: usize) -> N {
        self.dispatch(pass, DispatchField::End).zip(self.dispatch(pass, DispatchField::Start), |end, start| end - start)
    }

    fn counted(&self, pass: usize, input: usize) -> N {
        if self.form == Form::Dispatches
            && let Some(count) = self.counts.only_count(pass, input)
        {
            return N::one(count);
        }
        match self.counts.counter(pass, input, self.form) {
            Ok(Counted { numbers, is_complete }) => {
                self.lacks_counts.set(self.lacks_counts.get() || !is_complete);
                N::of(numbers)
            }
            Err(gap) => self.fail(gap),
        }
    }

    /// What `input` would have counted, had its part's basis been that of the main pass.
    fn restated(&self, part: usize, input: usize) -> N {
        let counted = self.counted(self.reading.parts[part].pass, input);
        let Some(factor) = self.factors.get(part).and_then(|factor| factor.get_or_init(|| self.factor(part)).as_ref())
        else {
            return counted;
        };
        let degree = self.measure.inputs[input].degree.unwrap_or(0);
        counted.zip(factor.clone(), |count, factor| count * factor.powi(degree))
    }

    fn factor(&self, part: usize) -> Option<N> {
        let (pass, basis) = (self.reading.parts[part].pass, self.reading.parts[part].basis);
        let (wanted, own) = match basis {
            Basis::Counter { input, part } => (self.restated(part, input), self.counted(pass, input)),
            Basis::AsCounted => return None,
            Basis::Dispatches if self.are_paired => return None,
            _ if pass == self.main_pass => return None,
            Basis::Dispatches | Basis::Duration => {
                let durations = (self.nanoseconds(self.main_pass), self.nanoseconds(pass));
                if self.lacks_durations.get() {
                    self.fail(Cause::NoDuration.into());
                }
                durations
            }
        };
        // A pass in which the basis did not count says nothing of its own size.
        Some(wanted.zip(own, |wanted, own| if own == 0.0 { 1.0 } else { wanted / own }))
    }

    fn clamps(&self, formula: &Expr<Leaf>) -> bool {
        let mut clamps = false;
        formula.visit(&mut |node| {
            if let Expr::Call(Function::NoiseClamp, arguments) = node {
                clamps |= arguments
                    .first()
                    .is_some_and(|difference| self.numbers(difference).present().any(|number| number < 0.0));
            }
        });
        clamps
    }
}

/// Holds what follows from the shape of a formula, so that it is not looked for in each kernel again.
#[derive(Clone, Copy, Debug)]
struct FormulaTraits {
    needs_only_sums: bool,
    may_clamp: bool,
}

/// The traits of each field's formula. They are found at the first evaluation, since planning needs none.
#[derive(Clone, Debug, Default)]
pub(super) struct CachedTraits(OnceLock<Box<[FormulaTraits]>>);

impl PartialEq for CachedTraits {
    /// The formulas decide the traits, and are compared themselves.
    fn eq(&self, _: &Self) -> bool {
        true
    }
}

impl FormulaTraits {
    fn of(formula: &Expr<Leaf>) -> Self {
        let mut may_clamp = false;
        formula.visit(&mut |node| may_clamp |= matches!(node, Expr::Call(Function::NoiseClamp, _)));
        Self { needs_only_sums: needs_only_sums(formula), may_clamp }
    }
}

/// Whether a formula over dispatches reads them only through sums that totals give as well.
fn needs_only_sums(formula: &Expr<Leaf>) -> bool {
    let varies = |leaf: &Leaf| matches!(leaf, Leaf::Counter(_) | Leaf::Seconds | Leaf::Dispatch(_));
    match formula {
        Expr::Leaf(leaf) => !varies(leaf),
        Expr::Call(Function::Sum, arguments) => {
            arguments.iter().all(|argument| is_linear(argument, &varies, &|leaf| !varies(leaf)))
        }
        _ => formula.operands().into_iter().all(needs_only_sums),
    }
}
