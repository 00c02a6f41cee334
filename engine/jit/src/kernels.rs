//! Calcs and updates on vector kernels alone: the reference that compiled code must equal.

use std::cmp::Ordering;

use arrow::array::{Array, ArrayRef, AsArray};
use arrow::buffer::BooleanBuffer;
use arrow::datatypes::{
    ArrowPrimitiveType, DataType, Decimal128Type, Float32Type, Float64Type, Int8Type, Int16Type, Int32Type, Int64Type,
};
use fuseline_expr::decimal::{MAX_PRECISION, fits};
use fuseline_expr::{Chunk, Context, Evaluator, Expr, ExprKind, Fault, Field, Result, Value};
use fuseline_plan::Calc;

use crate::machine::Groups;
use crate::update::{Accumulator, Number, Update, UpdateOp};

/// `CASE WHEN condition THEN expr END`, which keeps `expr` from the other rows.
pub(crate) fn shielded(condition: Expr, expr: Expr) -> Expr {
    let ty = expr.ty.clone().with_nullable(true);
    let otherwise = Box::new(Expr::literal(Value::Null, ty.kind.clone()));
    Expr { kind: ExprKind::Case { branches: vec![(condition, expr)], otherwise }, ty }
}

pub(crate) struct CalcKernels {
    filter: Option<Quoted>,
    projection: Vec<Quoted>,
}

/// The most characters of an expression that a fault quotes.
const QUOTED_LENGTH: usize = 100;

/// An expression, and the SQL by which its faults point at it.
struct Quoted {
    evaluator: Evaluator,
    sql: Option<String>,
}

impl Quoted {
    fn evaluate(&mut self, chunk: &Chunk) -> Result<ArrayRef> {
        self.evaluator.evaluate(chunk).map_err(|fault| self.sql.iter().fold(fault, Fault::at))
    }
}

impl CalcKernels {
    pub fn new(calc: &Calc, context: &Context) -> Result<Self> {
        let evaluator = |expr| Evaluator::new(expr, context).map(|evaluator| Quoted { evaluator, sql: None });
        Ok(Self {
            filter: calc.filter.as_ref().map(evaluator).transpose()?,
            projection: calc.projection.iter().map(evaluator).collect::<Result<_>>()?,
        })
    }

    pub fn quote(&mut self, calc: &Calc, input: &[Field]) {
        let exprs = calc.filter.iter().chain(&calc.projection);
        for (quoted, expr) in self.filter.iter_mut().chain(&mut self.projection).zip(exprs) {
            quoted.sql = expr.can_fail().then(|| {
                let sql = expr.display(input).to_string();
                let cut = if sql.chars().count() > QUOTED_LENGTH { "…" } else { "" };
                format!("{sql:.QUOTED_LENGTH$}{cut}")
            });
        }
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

    pub fn run(&mut self, chunk: &Chunk, groups: &mut Groups) -> Result<()> {
        let argument = self.evaluate(chunk)?;
        let taken = argument.nulls().map_or_else(|| BooleanBuffer::new_set(chunk.rows), |nulls| nulls.inner().clone());
        match self.accumulator.number {
            _ if self.accumulator.op == UpdateOp::Count => self.apply(&vec![1_i64; chunk.rows], &taken, chunk, groups),
            Number::Integer => self.apply(&integers(&argument), &taken, chunk, groups),
            Number::Float => self.apply(&floats(&argument), &taken, chunk, groups),
            Number::Decimal => self.apply(argument.as_primitive::<Decimal128Type>().values(), &taken, chunk, groups),
        }
        Ok(())
    }

    fn apply<T: Stored>(&self, values: &[T], taken: &BooleanBuffer, chunk: &Chunk, groups: &mut Groups) {
        for row in taken.set_indices() {
            let words = &mut groups.words(row)[self.accumulator.word..];
            match self.accumulator.op {
                UpdateOp::Count | UpdateOp::Sum => values[row].add_to(words, chunk.kind(row).retracts()),
                UpdateOp::Min => keep_extreme(values[row], Ordering::Less, words),
                UpdateOp::Max => keep_extreme(values[row], Ordering::Greater, words),
            }
        }
    }
}

fn keep_extreme<T: Stored>(value: T, better: Ordering, words: &mut [u64]) {
    let best = T::read(&words[1..]);
    let best_is_nan = best.partial_cmp(&best).is_none();
    if words[0] == 0 || best_is_nan || value.partial_cmp(&best) == Some(better) {
        words[0] = 1;
        value.write(&mut words[1..]);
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
        words[2] |= u64::from(!fits(sum, MAX_PRECISION));
    }
}
