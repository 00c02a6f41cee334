//! Parses data types.

use std::collections::HashSet;

use fuseline_expr::spelling::nearest;
use fuseline_expr::{Field, Type, TypeKind, UNBOUNDED_LENGTH};
use fuseline_plan::Diagnostic;
use sqlparser::tokenizer::Token;

use super::forms::as_string;
use super::mistakes::too_deep;
use super::reader::Reader;
use super::tokens::bare_word;
use crate::Result;

const MAX_NESTING: usize = 100;

const NAMES: &[&str] = &[
    "BOOLEAN",
    "TINYINT",
    "SMALLINT",
    "INT",
    "INTEGER",
    "BIGINT",
    "FLOAT",
    "DOUBLE",
    "DECIMAL",
    "NUMERIC",
    "STRING",
    "CHAR",
    "VARCHAR",
    "BYTES",
    "BINARY",
    "VARBINARY",
    "DATE",
    "TIME",
    "TIMESTAMP",
    "TIMESTAMP_LTZ",
    "INTERVAL",
    "ARRAY",
    "MAP",
    "MULTISET",
    "ROW",
];

impl Reader<'_, '_> {
    pub fn data_type(&mut self) -> Result<Type> {
        self.nested_type(0)
    }

    fn nested_type(&mut self, mut depth: usize) -> Result<Type> {
        self.check_nesting(depth)?;
        let mut kind = self.type_kind(depth + 1)?;
        loop {
            let nullable = self.eat("NULL") || !self.eat("NOT NULL");
            let ty = Type { kind, nullable };
            kind = if self.eat("ARRAY") {
                TypeKind::Array(Box::new(ty))
            } else if self.eat("MULTISET") {
                TypeKind::Multiset(Box::new(ty))
            } else {
                return Ok(ty);
            };
            depth += 1;
            self.check_nesting(depth)?;
        }
    }

    fn check_nesting(&self, depth: usize) -> Result<()> {
        if depth > MAX_NESTING { Err(too_deep("the type is", MAX_NESTING).at(self.here())) } else { Ok(()) }
    }

    fn type_kind(&mut self, depth: usize) -> Result<TypeKind> {
        let span = self.here();
        let Some(typed) = bare_word(self.peek(0)).map(str::to_owned) else { return Err(self.expected("a type")) };
        self.advance();
        Ok(match typed.to_ascii_uppercase().as_str() {
            "BOOLEAN" => TypeKind::Boolean,
            "TINYINT" => TypeKind::TinyInt,
            "SMALLINT" => TypeKind::SmallInt,
            "INT" | "INTEGER" => TypeKind::Int,
            "BIGINT" => TypeKind::BigInt,
            "FLOAT" | "REAL" => TypeKind::Float,
            "DOUBLE" => {
                self.eat("PRECISION");
                TypeKind::Double
            }
            "DECIMAL" | "DEC" | "NUMERIC" => self.decimal()?,
            "STRING" => TypeKind::STRING,
            "CHAR" | "CHARACTER" if self.eat("VARYING") => TypeKind::Varchar(self.length(UNBOUNDED_LENGTH)?),
            "CHAR" | "CHARACTER" => TypeKind::Char(self.length(1)?),
            "VARCHAR" => TypeKind::Varchar(self.length(UNBOUNDED_LENGTH)?),
            "BYTES" => TypeKind::BYTES,
            "BINARY" => TypeKind::Binary(self.length(1)?),
            "VARBINARY" => TypeKind::Varbinary(self.length(UNBOUNDED_LENGTH)?),
            "DATE" => TypeKind::Date,
            "TIME" => {
                // A time of day is kept in milliseconds.
                let precision = self.precision(0)?.min(3);
                self.eat("WITHOUT TIME ZONE");
                TypeKind::Time(precision)
            }
            "TIMESTAMP" => self.timestamp()?,
            "TIMESTAMP_LTZ" => TypeKind::TimestampLtz(self.precision(6)?),
            "INTERVAL" => match self.interval_units()?.first().and_then(as_string) {
                Some("YEAR" | "QUARTER" | "MONTH") => TypeKind::IntervalYearMonth,
                _ => TypeKind::IntervalDayTime,
            },
            "ARRAY" => TypeKind::Array(self.parameter(Token::Lt, depth, true)?),
            "MULTISET" => TypeKind::Multiset(self.parameter(Token::Lt, depth, true)?),
            "MAP" => {
                TypeKind::Map(self.parameter(Token::Lt, depth, false)?, self.parameter(Token::Comma, depth, true)?)
            }
            "ROW" => self.row(depth)?,
            _ => return Err(unknown_type(&typed).at(span)),
        })
    }

    /// A type in angle brackets, after the token `before`.
    fn parameter(&mut self, before: Token, depth: usize, is_last: bool) -> Result<Box<Type>> {
        self.expect_token(before)?;
        let ty = self.nested_type(depth)?;
        if is_last {
            self.expect_token(Token::Gt)?;
        }
        Ok(Box::new(ty))
    }

    fn row(&mut self, depth: usize) -> Result<TypeKind> {
        let close = if self.eat_token(Token::LParen) {
            Token::RParen
        } else {
            self.expect_token(Token::Lt).map(|()| Token::Gt)?
        };
        let mut taken = HashSet::new();
        let fields = self.list_until(close, |reader| {
            let name = reader.name()?;
            if !taken.insert(name.text.clone()) {
                return Err(name.repeated("field"));
            }
            let ty = reader.nested_type(depth)?;
            if reader.eat("COMMENT") || matches!(reader.peek(0), Token::SingleQuotedString(_)) {
                reader.string("a comment")?;
            }
            Ok(Field::new(name.text, ty))
        })?;
        Ok(TypeKind::Row(fields))
    }

    fn decimal(&mut self) -> Result<TypeKind> {
        if !self.eat_token(Token::LParen) {
            return Ok(TypeKind::Decimal { precision: 10, scale: 0 });
        }
        let precision = self.bounded("the precision of a DECIMAL", 1, 38)?;
        let scale =
            if self.eat_token(Token::Comma) { self.bounded("the scale of this DECIMAL", 0, precision)? } else { 0 };
        self.expect_token(Token::RParen)?;
        Ok(TypeKind::Decimal { precision: precision as u8, scale: scale as u8 })
    }

    fn timestamp(&mut self) -> Result<TypeKind> {
        let precision = self.precision(6)?;
        if self.sees("WITH TIME ZONE") {
            let error = Diagnostic::new("TIMESTAMP WITH TIME ZONE is not supported").at(self.here());
            return Err(error.help("use TIMESTAMP_LTZ for an instant"));
        }
        if self.eat("WITH LOCAL TIME ZONE") {
            return Ok(TypeKind::TimestampLtz(precision));
        }
        self.eat("WITHOUT TIME ZONE");
        Ok(TypeKind::Timestamp(precision))
    }

    fn length(&mut self, default: u32) -> Result<u32> {
        Ok(self.size("a length", 1, UNBOUNDED_LENGTH)?.unwrap_or(default))
    }

    fn precision(&mut self, default: u8) -> Result<u8> {
        Ok(self.size("the precision of a time", 0, 9)?.map_or(default, |precision| precision as u8))
    }

    fn size(&mut self, what: &str, least: u32, most: u32) -> Result<Option<u32>> {
        if !self.eat_token(Token::LParen) {
            return Ok(None);
        }
        let size = self.bounded(what, least, most)?;
        self.expect_token(Token::RParen)?;
        Ok(Some(size))
    }

    pub(super) fn bounded(&mut self, what: &str, least: u32, most: u32) -> Result<u32> {
        let Token::Number(digits, _) = self.peek(0) else { return Err(self.expected(what)) };
        let number = digits.parse().ok().filter(|number| (least..=most).contains(number));
        let error = Diagnostic::new(format!("{what} must be a whole number from {least} to {most}")).at(self.here());
        self.advance();
        number.ok_or(error)
    }
}

fn unknown_type(typed: &str) -> Diagnostic {
    let meant = match typed.to_ascii_uppercase().as_str() {
        "TEXT" | "JSON" | "UUID" | "VARIANT" => Some("STRING"),
        "LONG" | "INT8" | "INT64" => Some("BIGINT"),
        "BOOL" => Some("BOOLEAN"),
        "DATETIME" => Some("TIMESTAMP(3)"),
        "TIMESTAMPTZ" => Some("TIMESTAMP_LTZ(3)"),
        "BLOB" | "BYTEA" | "RAW" => Some("BYTES"),
        "STRUCT" | "STRUCTURED" => Some("ROW"),
        _ => nearest(typed, NAMES.iter().copied()),
    };
    Diagnostic::new(format!("unknown type `{typed}`")).help(match meant {
        Some(meant) => format!("did you mean `{meant}`?"),
        None => format!("the types are {}", NAMES.join(", ")),
    })
}
