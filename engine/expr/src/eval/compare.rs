//! Comparisons. Floats follow Java's operators: NaN equals nothing, and the two zeros are equal.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, Datum, Scalar};
use arrow::buffer::BooleanBuffer;
use arrow::compute::kernels::cmp;
use arrow::datatypes::{ArrowPrimitiveType, Decimal128Type, Float32Type, Float64Type};

use super::loops::{booleans, either_null, nulls, place, valid, values};
use crate::functions::Operand;
use crate::{CompareOp, Layout, Result, Type, TypeKind, Value, decimal};

pub(super) fn apply(
    op: CompareOp,
    left: &Operand,
    right: &Operand,
    types: &[Type; 2],
    rows: usize,
) -> Result<ArrayRef> {
    let (a, b) = (left.array.as_ref(), right.array.as_ref());
    let holds = match (&types[0].kind, &types[1].kind) {
        (TypeKind::Float, _) => on_reals::<Float32Type>(op, a, b, rows),
        (TypeKind::Double, _) => on_reals::<Float64Type>(op, a, b, rows),
        (&TypeKind::Decimal { scale, .. }, &TypeKind::Decimal { scale: other, .. }) if scale != other => {
            let (a, b) = (values::<Decimal128Type>(a), values::<Decimal128Type>(b));
            let order = |row| decimal::compare(a[place(row, a.len())], scale, b[place(row, b.len())], other) as i8;
            BooleanBuffer::collect_bool(rows, |row| test(op, order(row), 0))
        }
        (kind, _) if matches!(kind.layout(), Layout::List | Layout::Struct) => {
            let value = |array: &dyn Array, row| Value::at(array, place(row, array.len()), &types[0]);
            BooleanBuffer::collect_bool(rows, |row| test(op, same(&value(a, row), &value(b, row), kind), true))
        }
        _ => return by_arrow(op, left, right),
    };
    if op != CompareOp::Distinct {
        return Ok(booleans(holds, either_null(left, right, rows)));
    }
    let [left, right] = [left, right].map(|side| valid(nulls(side, rows).as_ref(), rows));
    Ok(booleans(&(&left ^ &right) | &(&(&left & &right) & &holds), None))
}

fn by_arrow(op: CompareOp, left: &Operand, right: &Operand) -> Result<ArrayRef> {
    let [left, right] = [left, right].map(|side| -> Box<dyn Datum> {
        if side.constant { Box::new(Scalar::new(side.array.clone())) } else { Box::new(side.array.clone()) }
    });
    let kernel = match op {
        CompareOp::Equal => cmp::eq,
        CompareOp::NotEqual => cmp::neq,
        CompareOp::Less => cmp::lt,
        CompareOp::LessOrEqual => cmp::lt_eq,
        CompareOp::Greater => cmp::gt,
        CompareOp::GreaterOrEqual => cmp::gt_eq,
        CompareOp::Distinct => cmp::distinct,
    };
    Ok(Arc::new(kernel(left.as_ref(), right.as_ref())?))
}

#[inline]
fn test<T: PartialOrd>(op: CompareOp, left: T, right: T) -> bool {
    match op {
        CompareOp::Equal => left == right,
        CompareOp::NotEqual | CompareOp::Distinct => left != right,
        CompareOp::Less => left < right,
        CompareOp::LessOrEqual => left <= right,
        CompareOp::Greater => left > right,
        CompareOp::GreaterOrEqual => left >= right,
    }
}

fn on_reals<T: ArrowPrimitiveType>(op: CompareOp, left: &dyn Array, right: &dyn Array, rows: usize) -> BooleanBuffer {
    let (left, right) = (values::<T>(left), values::<T>(right));
    BooleanBuffer::collect_bool(rows, |row| test(op, left[place(row, left.len())], right[place(row, right.len())]))
}

/// Equality within nested values, where NULL equals NULL and the entries of a map have no order.
fn same(left: &Value, right: &Value, kind: &TypeKind) -> bool {
    let pairs = || left.parts().iter().zip(right.parts());
    match (left, right, kind) {
        (Value::Float(left), Value::Float(right), _) => left == right,
        (Value::Row(_), Value::Row(_), TypeKind::Row(fields)) => {
            pairs().zip(fields).all(|((left, right), field)| same(left, right, &field.ty.kind))
        }
        (Value::List(left), Value::List(right), _) if left.len() != right.len() => false,
        (Value::List(_), Value::List(_), TypeKind::Array(element)) => {
            pairs().all(|(left, right)| same(left, right, &element.kind))
        }
        (Value::List(left), Value::List(right), _) => {
            let value_kind = if let TypeKind::Map(_, value) = kind { &value.kind } else { &TypeKind::Int };
            let by_key: HashMap<_, _> = right.iter().map(|entry| (&entry.parts()[0], &entry.parts()[1])).collect();
            let found = |entry: &[Value]| by_key.get(&entry[0]).is_some_and(|other| same(&entry[1], other, value_kind));
            left.iter().all(|entry| found(entry.parts()))
        }
        _ => left == right,
    }
}
