//! Parses the calls and literals that have keywords among their arguments.

use fuseline_plan::Span;
use sqlparser::ast::{Expr, Value};
use sqlparser::dialect::Precedence;
use sqlparser::tokenizer::Token;

use super::forms::{self, Form};
use super::reader::Reader;
use super::tokens::bare_word;
use crate::Result;

const INTERVAL_UNITS: &[&str] = &["YEAR", "QUARTER", "MONTH", "WEEK", "DAY", "HOUR", "MINUTE", "SECOND"];

const TIME_UNITS: &[&str] = &[
    "MILLENNIUM",
    "CENTURY",
    "DECADE",
    "YEAR",
    "ISOYEAR",
    "QUARTER",
    "MONTH",
    "WEEK",
    "DAY",
    "DOW",
    "DAYOFWEEK",
    "ISODOW",
    "DOY",
    "DAYOFYEAR",
    "HOUR",
    "MINUTE",
    "SECOND",
    "MILLISECOND",
    "MICROSECOND",
    "NANOSECOND",
    "EPOCH",
];

impl Reader<'_, '_> {
    /// Reads the parentheses after `name`, if that function has a syntax of its own.
    pub(super) fn keyword_call(&mut self, name: &str, start: Span) -> Result<Option<Expr>> {
        type Arguments<R> = fn(&mut R) -> Result<Vec<Expr>>;
        let mut function = name;
        let (form, arguments): (Option<Form>, Arguments<Self>) = match name {
            "CAST" => (Some(Form::Cast), Self::cast_arguments),
            "TRY_CAST" => (Some(Form::TryCast), Self::cast_arguments),
            "EXTRACT" => (Some(Form::Extract), |reader| reader.unit_then(&["FROM"])),
            "TIMESTAMPADD" | "TIMESTAMPDIFF" => (None, |reader| reader.unit_then(&["", ""])),
            "SUBSTRING" => (None, |reader| reader.separated(Precedence::Or, &["FROM", "FOR"])),
            "OVERLAY" => (None, |reader| reader.separated(Precedence::Or, &["PLACING", "FROM", "FOR"])),
            "POSITION" => (None, |reader| reader.separated(Precedence::Between, &["IN", "FROM"])),
            "FLOOR" | "CEIL" | "CEILING" => (None, Self::rounding_arguments),
            "TRIM" => {
                let side = bare_word(self.peek(1)).unwrap_or_default().to_ascii_uppercase();
                function = match side.as_str() {
                    "LEADING" => "LTRIM",
                    "TRAILING" => "RTRIM",
                    _ => "BTRIM",
                };
                (None, Self::trim_arguments)
            }
            _ => return self.json_call(name, start),
        };
        self.expect_token(Token::LParen)?;
        let arguments = arguments(self)?;
        self.expect_token(Token::RParen)?;
        let span = self.since(start);
        Ok(Some(match form {
            Some(form) => form.with(arguments, span),
            None => forms::call(function, arguments, span),
        }))
    }

    fn cast_arguments(&mut self) -> Result<Vec<Expr>> {
        let value = self.expr()?;
        self.expect("AS")?;
        let target = self.skip(Self::data_type)?;
        Ok(vec![value, forms::value(Value::Placeholder(String::new()), target)])
    }

    /// A unit of time, and an argument after each separator; the empty one stands for a comma.
    fn unit_then(&mut self, separators: &[&str]) -> Result<Vec<Expr>> {
        let mut arguments = vec![self.unit(TIME_UNITS)?];
        for separator in separators {
            if separator.is_empty() {
                self.expect_token(Token::Comma)?
            } else {
                self.expect(separator)?
            }
            arguments.push(self.expr()?);
        }
        Ok(arguments)
    }

    /// Arguments that are separated by these words, or by commas.
    fn separated(&mut self, first_above: Precedence, separators: &[&str]) -> Result<Vec<Expr>> {
        let mut arguments = vec![self.tighter_than(first_above)?];
        for separator in separators {
            if !self.eat(separator) && !self.eat_token(Token::Comma) {
                break;
            }
            arguments.push(self.expr()?);
        }
        Ok(arguments)
    }

    fn rounding_arguments(&mut self) -> Result<Vec<Expr>> {
        let mut arguments = vec![self.expr()?];
        if self.eat("TO") {
            arguments.push(self.unit(TIME_UNITS)?);
        }
        Ok(arguments)
    }

    fn trim_arguments(&mut self) -> Result<Vec<Expr>> {
        let sided = self.eat("BOTH") || self.eat("LEADING") || self.eat("TRAILING");
        if sided && self.eat("FROM") {
            return Ok(vec![self.expr()?]);
        }
        let first = self.expr()?;
        Ok(if self.eat("FROM") { vec![self.expr()?, first] } else { vec![first] })
    }

    /// One of the units, which may be in the plural, as a string.
    fn unit(&mut self, units: &[&str]) -> Result<Expr> {
        let span = self.here();
        let typed = bare_word(self.peek(0)).unwrap_or_default().to_ascii_uppercase();
        let singular = typed.strip_suffix('S').unwrap_or(&typed);
        if !units.contains(&singular) {
            let error = self.expected_among("a unit of time", units);
            return Err(if error.help.is_some() { error } else { error.help(format!("use {}", units.join(", "))) });
        }
        self.advance();
        Ok(forms::string(singular, span))
    }

    /// The units of an interval, as in `DAY(3) TO SECOND`. Precisions limit nothing here.
    pub(super) fn interval_units(&mut self) -> Result<Vec<Expr>> {
        let mut units = Vec::new();
        while units.is_empty() || (units.len() == 1 && self.eat("TO")) {
            units.push(self.unit(INTERVAL_UNITS)?);
            if *self.peek(0) == Token::LParen {
                self.parenthesized(|reader| reader.bounded("the precision of an interval", 0, 9))?;
            }
        }
        Ok(units)
    }

    pub(super) fn interval(&mut self, start: Span) -> Result<Expr> {
        self.advance();
        let negative = !self.eat_token(Token::Plus) && self.eat_token(Token::Minus);
        let text = match self.peek(0).clone() {
            Token::Number(digits, false) => {
                self.advance();
                digits
            }
            _ => self.string("the length of the interval")?,
        };
        let example = "the unit follows the quotes, as in INTERVAL '5' SECOND";
        let has_unit_inside = text.contains(char::is_alphabetic);
        let mut operands = vec![forms::string(text, start)];
        operands
            .extend(self.interval_units().map_err(|error| if has_unit_inside { error.help(example) } else { error })?);
        let span = self.since(start);
        let interval = Form::Interval.with(operands, span);
        Ok(if negative { Form::Minus.with(vec![interval], span) } else { interval })
    }
}
