//! Text to [`Expr`], with Python's precedence. The grammar never backtracks, so cost is linear in the text.

use winnow::Parser;
use winnow::ascii::{dec_uint, float};
use winnow::combinator::{alt, opt};
use winnow::error::EmptyError;
use winnow::token::{take_till, take_while};

use super::{Channel, Expr, Function, Mode, Operator, Reduction, Symbol};

/// Brackets may nest this deep. rocprof-compute brackets every term of a 32-channel sum, and reaches about 40.
pub const MAX_NESTING: usize = 150;
/// Far above AMD's longest. Names are copied into every pass and message that concerns them.
pub(crate) const MAX_NAME_LENGTH: usize = 128;

/// Says at which character a formula is malformed, and how.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{problem} at character {position}")]
pub struct ParseError {
    /// Counted from 1.
    pub position: usize,
    pub problem: SyntaxProblem,
}

/// Says what is wrong at the place of a [`ParseError`].
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum SyntaxProblem {
    #[error("expected {0}")]
    Expected(&'static str),
    #[error("unknown function {0}")]
    UnknownFunction(String),
    #[error("wrong number of arguments for {0}")]
    Arguments(String),
    #[error("nested more than {MAX_NESTING} deep")]
    TooDeep,
    #[error("a name of more than {MAX_NAME_LENGTH} characters ends")]
    LongName,
}

/// Parses all of `text` as one formula. Its names are not looked up.
pub fn parse(text: &str) -> Result<Expr, ParseError> {
    let mut reader = Reader { rest: text, depth: 0 };
    reader.skip_blanks();
    let whole = reader.expression().and_then(|expr| match reader.rest {
        "" => Ok(expr),
        _ => Err(SyntaxProblem::Expected("an operator")),
    });
    whole
        .map_err(|problem| ParseError { position: text[..text.len() - reader.rest.len()].chars().count() + 1, problem })
}

type Parsed<T> = Result<T, SyntaxProblem>;

/// `rest` always starts at a token.
struct Reader<'a> {
    rest: &'a str,
    depth: usize,
}

fn is_word_character(character: char) -> bool {
    character.is_ascii_alphanumeric() || character == '_'
}

impl<'a> Reader<'a> {
    fn skip_blanks(&mut self) {
        self.rest = self.rest.trim_ascii_start();
        while self.rest.starts_with("//") {
            self.rest = self.rest.split_once('\n').map_or("", |(_, next)| next.trim_ascii_start());
        }
    }

    fn token<T>(&mut self, mut parser: impl Parser<&'a str, T, EmptyError>, expected: &'static str) -> Parsed<T> {
        let (rest, value) = parser.parse_peek(self.rest).map_err(|_| SyntaxProblem::Expected(expected))?;
        self.rest = rest;
        self.skip_blanks();
        Ok(value)
    }

    fn eat(&mut self, symbol: char) -> bool {
        self.token(symbol, "").is_ok()
    }

    fn word(&mut self) -> Parsed<&'a str> {
        let word = self.token(take_while(1.., is_word_character), "a name")?;
        if word.len() > MAX_NAME_LENGTH { Err(SyntaxProblem::LongName) } else { Ok(word) }
    }

    fn keyword(&mut self, keyword: &'static str) -> Parsed<&'a str> {
        self.token(take_while(1.., is_word_character).verify(|word: &str| word == keyword), keyword)
    }

    fn nested(&mut self, inner: fn(&mut Self) -> Parsed<Expr>) -> Parsed<Expr> {
        if self.depth > MAX_NESTING {
            return Err(SyntaxProblem::TooDeep);
        }
        self.depth += 1;
        let expr = inner(self);
        self.depth -= 1;
        expr
    }

    fn expression(&mut self) -> Parsed<Expr> {
        self.nested(|reader| {
            let then = reader.chain(0)?;
            if reader.keyword("if").is_err() {
                return Ok(then);
            }
            let condition = reader.chain(0)?.into();
            reader.keyword("else")?;
            Ok(Expr::If { then: then.into(), condition, otherwise: reader.expression()?.into() })
        })
    }

    /// The next operator, its precedence and its length, without consuming it.
    fn peek_operator(&self) -> Option<(Operator, u8, usize)> {
        let ends_word = |after: &[u8]| !after.first().is_some_and(|byte| is_word_character(char::from(*byte)));
        Some(match self.rest.as_bytes() {
            [b'*', ..] => (Operator::Multiply, 4, 1),
            [b'/', ..] => (Operator::Divide, 4, 1),
            [b'%', ..] => (Operator::Remainder, 4, 1),
            [b'+', ..] => (Operator::Add, 3, 1),
            [b'-', ..] => (Operator::Subtract, 3, 1),
            [b'=', b'=', ..] => (Operator::Equal, 2, 2),
            [b'!', b'=', ..] => (Operator::NotEqual, 2, 2),
            [b'<', b'=', ..] => (Operator::LessOrEqual, 2, 2),
            [b'>', b'=', ..] => (Operator::GreaterOrEqual, 2, 2),
            [b'<', ..] => (Operator::Less, 2, 1),
            [b'>', ..] => (Operator::Greater, 2, 1),
            [b'a', b'n', b'd', after @ ..] if ends_word(after) => (Operator::And, 1, 3),
            [b'o', b'r', after @ ..] if ends_word(after) => (Operator::Or, 0, 2),
            _ => return None,
        })
    }

    fn chain(&mut self, weakest: u8) -> Parsed<Expr> {
        let mut first = self.operand()?;
        while let Some((_, precedence, _)) = self.peek_operator().filter(|next| next.1 >= weakest) {
            let mut rest = Vec::new();
            while let Some((operator, _, length)) = self.peek_operator().filter(|next| next.1 == precedence) {
                // Python reads `a < b < c` as two tests; left to right would silently mean something else.
                if precedence == 2 && !rest.is_empty() {
                    return Err(SyntaxProblem::Expected("`and` between two comparisons"));
                }
                self.rest = &self.rest[length..];
                self.skip_blanks();
                rest.push((operator, self.chain(precedence + 1)?));
            }
            first = Expr::Chain(first.into(), rest);
        }
        Ok(first)
    }

    fn operand(&mut self) -> Parsed<Expr> {
        match self.rest.chars().next() {
            Some('(') => {
                self.eat('(');
                let inner = self.expression()?;
                self.token(')', "`)`").map(|_| inner)
            }
            Some('-') => {
                self.eat('-');
                Ok(Expr::Negate(self.nested(Self::operand)?.into()))
            }
            Some('$') => {
                self.eat('$');
                Ok(Expr::Leaf(Symbol::Variable(self.word()?.into())))
            }
            Some(quote @ ('"' | '\'')) => {
                let (_, text, _) = self.token((quote, take_till(0.., quote), quote), "a closing quote")?;
                Ok(Expr::Text(text.into()))
            }
            Some('0'..='9' | '.') => self.token(float, "a number").map(Expr::Number),
            Some(first) if is_word_character(first) => self.named(),
            _ => Err(SyntaxProblem::Expected("a number, a name or `(`")),
        }
    }

    fn named(&mut self) -> Parsed<Expr> {
        let name = self.word()?;
        if self.eat('(') {
            let call = self.call(name)?;
            self.token(')', "`)`").map(|_| call)
        } else if self.eat('[') {
            let channel =
                self.token(alt((dec_uint.map(Channel::At), "::_1".value(Channel::Each))), "a channel number")?;
            self.token(']', "`]`").map(|_| Expr::Leaf(Symbol::Channel(name.into(), channel)))
        } else if name == "None" {
            Ok(Expr::Missing)
        } else {
            Ok(Expr::Leaf(Symbol::Name(name.into())))
        }
    }

    fn call(&mut self, name: &str) -> Parsed<Expr> {
        let (function, arity) = match name {
            "reduce" => return self.reduce(),
            "select" => return self.select(),
            "accumulate" => return self.accumulate(),
            "AVG" => (Function::Avg, 1..=1),
            "SUM" => (Function::Sum, 1..=1),
            "MEDIAN" => (Function::Median, 1..=1),
            "STD" => (Function::Std, 1..=1),
            "QUANTILE" => (Function::Quantile, 2..=2),
            "MIN" => (Function::Min, 1..=2),
            "MAX" => (Function::Max, 1..=2),
            "ROUND" => (Function::Round, 2..=2),
            "TO_INT" => (Function::ToInt, 1..=1),
            "MOD" => (Function::Mod, 2..=2),
            "CONCAT" => (Function::Concat, 2..=2),
            "NOISE_CLAMP" => (Function::NoiseClamp, 2..=2),
            _ => return Err(SyntaxProblem::UnknownFunction(name.into())),
        };
        let arguments = self.separated(Self::expression)?;
        if !arity.contains(&arguments.len()) {
            return Err(SyntaxProblem::Arguments(name.into()));
        }
        Ok(Expr::Call(function, arguments))
    }

    fn separated<T>(&mut self, element: fn(&mut Self) -> Parsed<T>) -> Parsed<Vec<T>> {
        let mut elements = vec![element(self)?];
        while self.eat(',') {
            elements.push(element(self)?);
        }
        Ok(elements)
    }

    fn bracketed<T>(&mut self, element: fn(&mut Self) -> Parsed<T>) -> Parsed<Vec<T>> {
        self.token('[', "`[`")?;
        let elements = self.separated(element)?;
        self.token(']', "`]`").map(|_| elements)
    }

    fn reduce(&mut self) -> Parsed<Expr> {
        let operand = self.expression()?.into();
        self.token(',', "`,`")?;
        let reductions = alt((
            "sum".value(Reduction::Sum),
            "avr".value(Reduction::Average),
            "min".value(Reduction::Min),
            "max".value(Reduction::Max),
        ));
        let reduction = self.token(reductions, "sum, avr, min or max")?;
        let dimensions = match self.token(opt(','), "")? {
            Some(_) => self.bracketed(|reader| reader.word().map(String::from))?,
            None => Vec::new(),
        };
        Ok(Expr::Reduce { operand, reduction, dimensions })
    }

    fn select(&mut self) -> Parsed<Expr> {
        let operand = self.expression()?.into();
        self.token(',', "`,`")?;
        let positions = self.bracketed(|reader| {
            let dimension = reader.word()?.into();
            reader.token('=', "`=`")?;
            Ok((dimension, reader.bracketed(|reader| reader.token(dec_uint, "a position"))?))
        })?;
        Ok(Expr::Select { operand, positions })
    }

    fn accumulate(&mut self) -> Parsed<Expr> {
        let counter = self.word()?.into();
        self.token(',', "`,`")?;
        let modes = alt((
            "NONE".value(Mode::Plain),
            "LOW_RES".value(Mode::LowResolution),
            "HIGH_RES".value(Mode::HighResolution),
        ));
        Ok(Expr::Leaf(Symbol::Accumulate(counter, self.token(modes, "NONE, LOW_RES or HIGH_RES")?)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn same(text: &str, bracketed: &str) {
        assert_eq!(parse(text).unwrap(), parse(bracketed).unwrap(), "{text}");
    }

    #[test]
    fn precedence_is_pythons() {
        same("a + b * c", "a + (b * c)");
        same("a * b + c", "(a * b) + c");
        same("-a * b", "(-a) * b");
        same("a / b if b != 0 else None", "(a / b) if (b != 0) else (None)");
        same("a if b else c if d else e", "a if b else (c if d else e)");
        same("a < 1 or b < 1 and order", "(a < 1) or ((b < 1) and order)");
    }

    #[test]
    fn numbers_keep_their_fraction_and_exponent() {
        for (text, value) in [("0.5", 0.5), ("1e3", 1000.0), (".25", 0.25), ("7", 7.0)] {
            assert_eq!(parse(text), Ok(Expr::Number(value)));
        }
    }

    #[test]
    fn the_sdks_forms_are_understood() {
        let operand = Expr::Leaf(Symbol::Accumulate("X".into(), Mode::HighResolution)).into();
        let selected = Expr::Select { operand, positions: vec![("DIMENSION_XCC".into(), vec![0, 2])] };
        let expected = Expr::Reduce {
            operand: selected.into(),
            reduction: Reduction::Average,
            dimensions: vec!["DIMENSION_WGP".into()],
        };
        let text = "reduce(select(accumulate(X, HIGH_RES), [DIMENSION_XCC=[0,2]]), avr, [DIMENSION_WGP]) // why";
        assert_eq!(parse(text), Ok(expected));
    }

    #[test]
    fn errors_say_what_and_where() {
        for (text, message) in [
            ("a +", "expected a number, a name or `(` at character 4"),
            ("(a b)", "expected `)` at character 4"),
            ("a if b", "expected else at character 7"),
            ("MEAN(a)", "unknown function MEAN at character 6"),
            ("ROUND(a)", "wrong number of arguments for ROUND at character 8"),
            ("1 < a < 2", "expected `and` between two comparisons at character 7"),
        ] {
            assert_eq!(parse(text).unwrap_err().to_string(), message);
        }
    }

    #[test]
    fn nesting_and_names_are_limited_but_length_is_not() {
        let nest = |depth| format!("{}a{}", "(".repeat(depth), ")".repeat(depth));
        assert!(parse(&nest(MAX_NESTING)).is_ok());
        for deep in [nest(MAX_NESTING + 1), "-".repeat(100_000), "AVG(".repeat(100_000), "a if b else ".repeat(100_000)]
        {
            assert_eq!(parse(&deep).unwrap_err().problem, SyntaxProblem::TooDeep);
        }
        assert_eq!(parse(&"a".repeat(MAX_NAME_LENGTH + 1)).unwrap_err().problem, SyntaxProblem::LongName);
        assert!(parse(&format!("a{}", " + a".repeat(100_000))).is_ok());
    }
}
