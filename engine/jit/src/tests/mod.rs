//! Compiled code against the kernels: on random programs, and on chosen ones.

mod examples;
mod generate;
mod random;

use fuseline_expr::{Chunk, Context, Type, Value, Zone};

use crate::Options;

fn options(jit: bool) -> Options {
    Options { jit, context: Context { zone: Zone::parse("America/New_York").unwrap() } }
}

/// By column, with all NaNs made one: which of them an operation gives is not specified.
fn values<'a>(chunk: &Chunk, types: impl IntoIterator<Item = &'a Type>) -> Vec<Vec<Value>> {
    let canonical = |value| match value {
        Value::Float(number) if number.is_nan() => Value::Float(f64::NAN),
        value => value,
    };
    let columns = chunk.columns.iter().zip(types).map(|(column, ty)| {
        assert_eq!((column.data_type(), column.len()), (&ty.arrow(), chunk.rows));
        (0..chunk.rows).map(|row| canonical(Value::at(column, row, ty))).collect()
    });
    columns.collect()
}
