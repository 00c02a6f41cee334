//! Tests of what a string consists of.

use super::declare::Parameter::Any;
use super::declare::{Function, function};
use super::operand::{map_booleans, with_operands};
use crate::{TypeKind, build, text};

pub(super) fn functions() -> Vec<Function> {
    vec![
        test("IS_ALPHA(text)", "Whether it has letters and nothing else. Never NULL.", |text| {
            text.chars().all(char::is_alphabetic)
        })
        .example("IS_ALPHA('thé')", "TRUE"),
        test("IS_DIGIT(value)", "Whether it is an integer, or has digits and nothing else. Never NULL.", |text| {
            text.bytes().all(|byte| byte.is_ascii_digit())
        })
        .example("IS_DIGIT('-1')", "FALSE"),
        test("IS_DECIMAL(value)", "Whether it is, or reads as, a number. Never NULL.", |text| {
            text::parse_double(text).is_some()
        })
        .example("IS_DECIMAL('1e3')", "TRUE"),
    ]
}

fn test(usage: &'static str, summary: &'static str, holds: fn(&str) -> bool) -> Function {
    function(usage, &[Any], summary)
        .typed(|mut call| {
            let mut value = call.arguments.remove(0);
            if value.ty.kind.is_integer() {
                // The sign of an integer does not count against it.
                let digits = build::cast(value, TypeKind::STRING)?;
                value = super::bind("LTRIM", vec![digits, build::string("-")?])?;
            }
            call.arguments.push(build::cast(value, TypeKind::STRING)?);
            Ok(call.with_type(TypeKind::Boolean.not_null()))
        })
        .prepared(move |_| {
            with_operands(move |operands, rows| {
                let texts = operands[0].texts();
                map_booleans(&[], rows, |row| {
                    Ok(texts.is_valid(row) && !texts.at(row).is_empty() && holds(texts.at(row)))
                })
            })
        })
}
