//! SUM and AVG from a running sum and a count, with Flink's rounding.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, Decimal128Array, Float32Array, Float64Array};
use arrow::datatypes::{Decimal128Type, Float64Type, Int64Type};
use fuseline_expr::arrays::from_integers;
use fuseline_expr::decimal::{self, Shape};
use fuseline_expr::{AggregateCall, AggregateFunction, TypeKind};

use super::words::nulls_unless;

/// NULL where nothing was counted, or a decimal does not fit. An integer sum wraps, and an integer
/// average is cut towards zero.
pub fn finish(call: &AggregateCall, sums: &ArrayRef, counts: &[i64]) -> ArrayRef {
    let average = call.function == AggregateFunction::Avg;
    let empty_is_zero = call.function == AggregateFunction::Sum0;
    let nulls = nulls_unless(counts.len(), |at| empty_is_zero || counts[at] > 0);
    let floats = || {
        let sums = sums.as_primitive::<Float64Type>().values().iter().zip(counts);
        sums.map(|(sum, count)| if average { sum / *count as f64 } else { *sum })
    };
    match call.ty.kind {
        TypeKind::Float => Arc::new(Float32Array::new(floats().map(|value| value as f32).collect(), nulls)),
        TypeKind::Double => Arc::new(Float64Array::new(floats().collect(), nulls)),
        TypeKind::Decimal { precision, scale } => {
            let to = Shape { precision, scale };
            let from = Shape::of(&call.arguments[0].ty.kind).map_or(scale, |shape| shape.scale);
            let result = |(sum, count): (Option<i128>, &i64)| match *count {
                ..=0 => empty_is_zero.then_some(0),
                count if average => decimal::divide(sum?, from, count.into(), 0, to),
                _ => decimal::convert(sum?, from, to),
            };
            Arc::new(sums.as_primitive::<Decimal128Type>().iter().zip(counts).map(result).collect::<Decimal128Array>())
        }
        _ => {
            let sums = sums.as_primitive::<Int64Type>().values().iter().zip(counts);
            let values = sums.map(|(sum, count)| if average && *count > 1 { sum / count } else { *sum });
            from_integers(values.collect(), nulls, call.ty.layout())
        }
    }
}
