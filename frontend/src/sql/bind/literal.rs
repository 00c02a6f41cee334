//! Binds literals.

use fuseline_expr::build::{self, IntervalUnit};
use fuseline_expr::{Expr, TimeField, TypeError, TypeKind, Value};
use sqlparser::ast;

use crate::Result;
use crate::sql::refusal::Missing;
use crate::sql::syntax::forms::as_string;
use crate::sql::syntax::{misplaced_hint, span_of};

pub fn plain(literal: &ast::ValueWithSpan) -> Result<Expr> {
    Ok(match &literal.value {
        ast::Value::Null => Expr::literal(Value::Null, TypeKind::Null),
        ast::Value::Boolean(truth) => Expr::literal(Value::Bool(*truth), TypeKind::Boolean),
        ast::Value::Number(digits, _) => build::number(digits)?,
        ast::Value::SingleQuotedString(text) => build::string(text)?,
        ast::Value::HexStringLiteral(digits) => bytes(digits)?,
        ast::Value::Placeholder(_) => return Err(misplaced_hint(span_of(literal.span))),
        _ => return Err(Missing::Foreign("this kind of literal").into()),
    })
}

/// A minus before digits is part of the number, which makes -2147483648 an INT.
pub fn negative_number(operand: &ast::Expr) -> Option<Result<Expr, TypeError>> {
    let ast::Expr::Value(ast::ValueWithSpan { value: ast::Value::Number(digits, _), .. }) = operand else {
        return None;
    };
    Some(build::number(&format!("-{digits}")))
}

pub fn positive(value: Expr) -> Result<Expr, TypeError> {
    match &value.ty.kind {
        TypeKind::IntervalDayTime | TypeKind::IntervalYearMonth => Ok(value),
        kind if kind.is_numeric() => Ok(value),
        kind => Err(TypeError::new(format!("cannot put `+` before {kind}")).advise("remove the sign")),
    }
}

fn bytes(digits: &str) -> Result<Expr, TypeError> {
    let digit = |byte: &u8| char::from(*byte).to_digit(16);
    let byte = |pair: &[u8]| Some((digit(&pair[0])? * 16 + digit(pair.get(1)?)?) as u8);
    let bytes: Vec<u8> = digits.as_bytes().chunks(2).map(byte).collect::<Option<_>>().ok_or_else(|| {
        TypeError::new("this is not a binary string")
            .advise("write two hexadecimal digits for each byte, as in x'0A1f'")
    })?;
    let kind = TypeKind::Binary(bytes.len() as u32);
    Ok(Expr::literal(Value::Bytes(bytes), kind))
}

fn text(operand: &ast::Expr) -> &str {
    as_string(operand).unwrap_or_default()
}

pub fn typed(type_name: &ast::Expr, value: &ast::Expr) -> Result<Expr, TypeError> {
    // The precision comes from the text.
    let kind = match text(type_name) {
        "DATE" => TypeKind::Date,
        "TIME" => TypeKind::Time(0),
        "TIMESTAMP" => TypeKind::Timestamp(0),
        _ => {
            let wall = build::typed_literal(TypeKind::Timestamp(0), text(value))?;
            let precision = if let TypeKind::Timestamp(precision) = wall.ty.kind { precision } else { 3 };
            return build::cast(wall, TypeKind::TimestampLtz(precision));
        }
    };
    build::typed_literal(kind, text(value))
}

pub fn interval(value: &ast::Expr, from: &ast::Expr, to: Option<&ast::Expr>) -> Result<Expr, TypeError> {
    let unit = |unit| match text(unit) {
        "YEAR" => IntervalUnit::Year,
        "QUARTER" => IntervalUnit::Quarter,
        "MONTH" => IntervalUnit::Month,
        "WEEK" => IntervalUnit::Week,
        "DAY" => IntervalUnit::Day,
        "HOUR" => IntervalUnit::Hour,
        "MINUTE" => IntervalUnit::Minute,
        _ => IntervalUnit::Second,
    };
    build::interval(text(value), unit(from), to.map(unit))
}

/// The parser has checked the unit.
pub fn time_field(unit: &ast::Expr) -> TimeField {
    match text(unit) {
        "MILLENNIUM" => TimeField::Millennium,
        "CENTURY" => TimeField::Century,
        "DECADE" => TimeField::Decade,
        "YEAR" => TimeField::Year,
        "ISOYEAR" => TimeField::IsoYear,
        "QUARTER" => TimeField::Quarter,
        "MONTH" => TimeField::Month,
        "WEEK" => TimeField::Week,
        "DAY" => TimeField::Day,
        "DOW" | "DAYOFWEEK" => TimeField::DayOfWeek,
        "ISODOW" => TimeField::IsoDayOfWeek,
        "DOY" | "DAYOFYEAR" => TimeField::DayOfYear,
        "HOUR" => TimeField::Hour,
        "MINUTE" => TimeField::Minute,
        "SECOND" => TimeField::Second,
        "MILLISECOND" => TimeField::Millisecond,
        "MICROSECOND" => TimeField::Microsecond,
        "NANOSECOND" => TimeField::Nanosecond,
        _ => TimeField::Epoch,
    }
}
