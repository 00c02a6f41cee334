//! Casts between types of fixed width. As in Java, a float saturates and an integer wraps.

use cranelift::codegen::ir::condcodes::FloatCC;
use cranelift::codegen::ir::types::{F32, F64, I32, I64};
use cranelift::codegen::ir::{InstBuilder, Type};
use fuseline_expr::decimal::{COMPACT_PRECISION, Shape, pow10};
use fuseline_expr::{Layout, TypeKind, Value};

use super::decimal::Exact;
use super::ir::Reg;
use super::scalar::{Scalar, literal, register_type, wrap};
use super::time;

/// The digits of an `i64`.
const INTEGER_DIGITS: u8 = 19;

fn is_float(kind: &TypeKind) -> bool {
    matches!(kind, TypeKind::Float | TypeKind::Double)
}

fn is_time(kind: &TypeKind) -> bool {
    matches!(kind, TypeKind::Date | TypeKind::Time(_)) || kind.is_timestamp()
}

/// The digits of a value that is stored as an integer. A timestamp counts as seconds.
fn shape(kind: &TypeKind) -> Shape {
    Shape::of(kind).unwrap_or_else(|| Shape {
        precision: if *kind == TypeKind::Boolean { 1 } else { INTEGER_DIGITS },
        scale: kind.ticks_per_second().map_or(0, i64::ilog10) as u8,
    })
}

/// Whether a cast needs neither a time zone nor the digits that a float prints as.
pub(super) fn compiles(from: &TypeKind, to: &TypeKind) -> bool {
    let is_instant = |kind: &TypeKind| matches!(kind, TypeKind::TimestampLtz(_));
    match from {
        TypeKind::Null => true,
        TypeKind::IntervalDayTime if is_time(to) => true,
        _ if is_time(to) => matches!(from.layout(), Layout::I32 | Layout::I64) && is_instant(from) == is_instant(to),
        TypeKind::Decimal { precision, .. } if is_float(to) => *precision <= COMPACT_PRECISION,
        _ => !(is_float(from) && to.layout() == Layout::I128),
    }
}

/// The result of a cast that [`compiles`], and whether it fails, if it can.
pub(super) fn apply<'a>(value: Reg<'a>, from: &TypeKind, to: &TypeKind) -> (Scalar<'a>, Option<Reg<'a>>) {
    if *from == TypeKind::Null {
        return (literal(value.ir, &Value::Null, to), None);
    }
    if from == to {
        return (Scalar::known(value), None);
    }
    if is_time(to) {
        let (value, fails) = time::convert(value, from, to);
        return (Scalar::known(wrap(value, to)), fails);
    }
    let value = if *from == TypeKind::Boolean { value.unsigned() } else { value };
    let result = match *to {
        _ if is_float(from) => Scalar::known(from_float(value, to)),
        TypeKind::Decimal { precision, scale } => {
            Exact { value, shape: shape(from) }.convert(Shape { precision, scale })
        }
        _ => Scalar::known(from_exact(value, from, to)),
    };
    (result, None)
}

fn from_float<'a>(value: Reg<'a>, to: &TypeKind) -> Reg<'a> {
    let saturated = |ty| value.map(|at, value| at.ins().fcvt_to_sint_sat(ty, value));
    match to.layout() {
        Layout::Bool => resize_float(value, F64).compare_float(FloatCC::NotEqual, double(value, 0.0)),
        Layout::F32 | Layout::F64 => resize_float(value, register_type(to)),
        Layout::I64 => saturated(I64),
        _ => wrap(saturated(I32), to),
    }
}

fn from_exact<'a>(value: Reg<'a>, from: &TypeKind, to: &TypeKind) -> Reg<'a> {
    let float = |ty| value.map(|at, value| at.ins().fcvt_from_sint(ty, value));
    match (from, to.layout()) {
        (_, Layout::Bool) => !value.equals(0),
        // Going by way of a double would round twice.
        (TypeKind::BigInt, Layout::F32) => float(F32),
        (TypeKind::Decimal { scale, .. }, Layout::F32 | Layout::F64) => {
            resize_float(float(F64) / double(value, pow10(*scale) as f64), register_type(to))
        }
        (_, Layout::F32 | Layout::F64) => resize_float(float(F64), register_type(to)),
        (TypeKind::Decimal { .. }, _) => wrap(Exact { value, shape: shape(from) }.truncate(), to),
        _ => wrap(value, to),
    }
}

/// A constant in the function of `beside`.
fn double(beside: Reg, number: f64) -> Reg {
    beside.ir.value(|at| at.ins().f64const(number))
}

pub(super) fn resize_float(value: Reg, ty: Type) -> Reg {
    match (value.ty(), ty) {
        (F32, F64) => value.map(|at, value| at.ins().fpromote(F64, value)),
        (F64, F32) => value.map(|at, value| at.ins().fdemote(F32, value)),
        _ => value,
    }
}
