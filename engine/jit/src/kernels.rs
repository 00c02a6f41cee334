//! Calcs and updates on vector kernels alone: the reference that compiled code must equal.

use std::cmp::Ordering;

use arrow::array::{Array, ArrayRef, AsArray};
use arrow::buffer::BooleanBuffer;
use arrow::datatypes::{
    ArrowPrimitiveType, DataType, Decimal128Type, Float32Type, Float64Type, Int8Type, Int16Type, Int32Type, Int64Type,
};
use fuseline_expr::{Chunk, Context, Evaluator, Expr, ExprKind, Result, Value};
use fuseline_plan::Calc;

use crate::update::{Accumulator, Number, SUM_LIMIT, Update, UpdateOp};

/// `CASE WHEN condition THEN expr END`, which keeps `expr` from the other rows.
pub(crate) fn shielded(condition: Expr, expr: Expr) -> Expr {
    let ty = expr.ty.clone().with_nullable(true);
    let otherwise = Box::new(Expr::literal(Value::Null, ty.kind.clone()));
    Expr { kind: ExprKind::Case { branches: vec![(condition, expr)], otherwise }, ty }
}

pub(crate) struct CalcKernels {
    filter: Option<Evaluator>,
    projection: Vec<Evaluator>,
}

impl CalcKernels {
    pub fn new(calc: &Calc, context: &Context) -> Result<Self> {
        let evaluator = |expr| Evaluator::new(expr, context);
        Ok(Self {
            filter: calc.filter.as_ref().map(evaluator).transpose()?,
            projection: calc.projection.iter().map(evaluator).collect::<Result<_>>()?,
        })
    }

    pub fn run(&mut self, mut chunk: Chunk) -> Result<Chunk> {
        if let Some(filter) = &mut self.filter {
            chunk = chunk.filter(filter.evaluate(&chunk)?.as_boolean())?;
        }
        let columns = self.projection.iter_mut().map(|column| column.evaluate(&chunk)).collect::<Result<_>>()?;
        Ok(Chunk { columns, ..chunk })
    }
}

pub(crate) struct UpdateKernels {
    accumulator: Accumulator,
    /// NULL in the rows that are skipped.
    argument: Evaluator,
}

impl UpdateKernels {
    pub fn new(update: &Update, stride: usize, context: &Context) -> Result<Self> {
        let mut argument = update.argument.clone().unwrap_or_else(|| crate::truth(true));
        if let Some(filter) = &update.filter {
            argument = shielded(filter.clone(), argument);
        }
        Ok(Self { accumulator: Accumulator::new(update, stride)?, argument: Evaluator::new(&argument, context)? })
    }

    pub fn evaluate(&mut self, chunk: &Chunk) -> Result<ArrayRef> {
        self.argument.evaluate(chunk)
    }

    pub fn run(&mut self, chunk: &Chunk, groups: &[u32], stride: usize, words: &mut [u64]) -> Result<()> {
        let argument = self.evaluate(chunk)?;
        let Accumulator { op, number, word } = self.accumulator;
        let taken = argument.nulls().map_or_else(|| BooleanBuffer::new_set(chunk.rows), |nulls| nulls.inner().clone());
        let rows = taken.set_indices().map(|row| Row {
            index: row,
            at: groups[row] as usize * stride + word,
            retracts: chunk.kind(row).retracts(),
        });
        match (op, number) {
            (UpdateOp::Count, _) => rows.for_each(|row| 1_i64.add_to(&mut words[row.at..], row.retracts)),
            (_, Number::Integer) => apply(op, &integers(&argument), rows, words),
            (_, Number::Float) => apply(op, &floats(&argument), rows, words),
            (_, Number::Decimal) => apply(op, argument.as_primitive::<Decimal128Type>().values(), rows, words),
        }
        Ok(())
    }
}

struct Row {
    index: usize,
    /// The first word of its accumulator.
    at: usize,
    retracts: bool,
}

fn apply<T: Stored>(op: UpdateOp, values: &[T], rows: impl Iterator<Item = Row>, words: &mut [u64]) {
    if op == UpdateOp::Sum {
        return rows.for_each(|row| values[row.index].add_to(&mut words[row.at..], row.retracts));
    }
    let better = if op == UpdateOp::Min { Ordering::Less } else { Ordering::Greater };
    for Row { index, at, .. } in rows {
        let best = T::read(&words[at + 1..]);
        let is_nan = best.partial_cmp(&best).is_none();
        if words[at] == 0 || is_nan || values[index].partial_cmp(&best) == Some(better) {
            words[at] = 1;
            values[index].write(&mut words[at + 1..]);
        }
    }
}

fn integers(array: &dyn Array) -> Vec<i64> {
    match array.data_type() {
        DataType::Boolean => array.as_boolean().values().iter().map(i64::from).collect(),
        DataType::Int8 => widen::<Int8Type, _>(array),
        DataType::Int16 => widen::<Int16Type, _>(array),
        DataType::Int32 => widen::<Int32Type, _>(array),
        _ => widen::<Int64Type, _>(array),
    }
}

fn floats(array: &dyn Array) -> Vec<f64> {
    match array.data_type() {
        DataType::Float32 => widen::<Float32Type, _>(array),
        _ => widen::<Float64Type, _>(array),
    }
}

fn widen<Narrow: ArrowPrimitiveType, Wide: From<Narrow::Native>>(array: &dyn Array) -> Vec<Wide> {
    array.as_primitive::<Narrow>().values().iter().map(|value| Wide::from(*value)).collect()
}

/// A number that is kept at the start of a slice of words.
trait Stored: Copy + PartialOrd {
    fn read(words: &[u64]) -> Self;
    fn write(self, words: &mut [u64]);
    fn add_to(self, words: &mut [u64], retracts: bool);
}

impl Stored for i64 {
    fn read(words: &[u64]) -> Self {
        words[0] as i64
    }

    fn write(self, words: &mut [u64]) {
        words[0] = self as u64;
    }

    fn add_to(self, words: &mut [u64], retracts: bool) {
        Self::read(words).wrapping_add(if retracts { self.wrapping_neg() } else { self }).write(words);
    }
}

impl Stored for f64 {
    fn read(words: &[u64]) -> Self {
        f64::from_bits(words[0])
    }

    fn write(self, words: &mut [u64]) {
        words[0] = self.to_bits();
    }

    fn add_to(self, words: &mut [u64], retracts: bool) {
        (Self::read(words) + if retracts { -self } else { self }).write(words);
    }
}

impl Stored for i128 {
    fn read(words: &[u64]) -> Self {
        i128::from(words[1] as i64) << 64 | i128::from(words[0])
    }

    fn write(self, words: &mut [u64]) {
        (words[0], words[1]) = (self as u64, (self >> 64) as u64);
    }

    fn add_to(self, words: &mut [u64], retracts: bool) {
        // Two values of 38 digits that wrap around still land beyond the limit.
        let sum = Self::read(words).wrapping_add(if retracts { self.wrapping_neg() } else { self });
        sum.write(words);
        words[2] |= u64::from(sum.unsigned_abs() >= SUM_LIMIT.unsigned_abs());
    }
}
