//! Expressions are built, evaluated over small columns, and compared as text.

mod casts;
mod logic;
mod numbers;
mod times;

use arrow::array::{Array, ArrayRef, BooleanArray};
use arrow::compute::nullif;

use crate::{ArithmeticOp, Chunk, CompareOp, Context, Evaluator, Expr, TypeKind, Value, Zone, build, text};

const fn decimal(precision: u8, scale: u8) -> TypeKind {
    TypeKind::Decimal { precision, scale }
}

/// Columns of one length, and the zone in which they are read and shown.
#[derive(Default)]
struct Table {
    columns: Vec<ArrayRef>,
    context: Context,
}

impl Table {
    fn in_zone(name: &str) -> Self {
        Self { context: Context { zone: Zone::parse(name).unwrap() }, ..Self::default() }
    }

    /// Adds a column of cells that are separated by `|`. One that starts with `?` is NULL, with the
    /// rest of the cell lying beneath it.
    fn column(&mut self, kind: TypeKind, cells: &str) -> Expr {
        let hidden: BooleanArray = cells.split('|').map(|cell| Some(cell.starts_with('?'))).collect();
        let read = |cell: &str| {
            let cast = build::cast(string(cell.trim_start_matches('?')), kind.clone()).unwrap();
            crate::fold(cast, &self.context).as_literal().unwrap().clone()
        };
        let values: Vec<_> = cells.split('|').map(read).collect();
        let array = nullif(&Value::to_array(&values, &kind.clone().nullable()), &hidden).unwrap();
        self.add(array, kind)
    }

    /// The array is kept as a slice, which kernels must respect.
    fn add(&mut self, array: ArrayRef, kind: TypeKind) -> Expr {
        let twice = arrow::compute::concat(&[&array, &array]).unwrap();
        self.columns.push(twice.slice(array.len(), array.len()));
        Expr::column(self.columns.len() - 1, kind.nullable())
    }

    fn show(&self, expr: &Expr) -> String {
        let rows = self.columns.first().map_or(1, |column| column.len());
        let array = match Evaluator::new(expr, &self.context).unwrap().evaluate(&Chunk::new(self.columns.clone(), rows))
        {
            Ok(array) => array,
            Err(fault) => {
                assert!(expr.can_fail());
                return fault.message;
            }
        };
        assert_eq!((array.len(), array.data_type()), (rows, &expr.ty.arrow()));
        assert!(expr.ty.nullable || array.null_count() == 0);
        let cell = |row| {
            let mut cell = Vec::new();
            text::write_value(&mut cell, &array, row, &expr.ty, &self.context.zone);
            String::from_utf8(cell).unwrap()
        };
        (0..rows).map(cell).collect::<Vec<_>>().join("|")
    }

    /// Expects cells or an error's message, before folding and after.
    #[track_caller]
    fn check(&self, expr: Expr, expected: &str) {
        assert_eq!(self.show(&expr), expected);
        assert_eq!(self.show(&crate::fold(expr, &self.context)), expected);
    }
}

fn number(digits: &str) -> Expr {
    build::number(digits).unwrap()
}

fn string(content: &str) -> Expr {
    build::string(content).unwrap()
}

fn null() -> Expr {
    Expr::literal(Value::Null, TypeKind::Null)
}

fn cast(input: &Expr, to: TypeKind) -> Expr {
    build::cast(input.clone(), to).unwrap()
}

fn apply(left: &Expr, symbol: &str, right: &Expr) -> Expr {
    use {ArithmeticOp::*, CompareOp::*};
    let (left, right) = (left.clone(), right.clone());
    let comparisons = [Equal, NotEqual, Less, LessOrEqual, Greater, GreaterOrEqual, Distinct];
    let built = match [Add, Subtract, Multiply, Divide, Remainder].into_iter().find(|op| op.to_string() == symbol) {
        Some(op) => build::arithmetic(op, left, right),
        None => build::compare(comparisons.into_iter().find(|op| op.to_string() == symbol).unwrap(), left, right),
    };
    built.unwrap()
}
