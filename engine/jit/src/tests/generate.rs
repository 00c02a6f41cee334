//! Random typed expressions and chunks, rich in the values at which arithmetic goes wrong.

use arrow::array::{Array, ArrayRef, BooleanArray};
use arrow::compute::nullif;
use fastrand::Rng;
use fuseline_expr::decimal::pow10;
use fuseline_expr::{
    ArithmeticOp, Chunk, CompareOp, Expr, Layout, TimeField, Type, TypeError, TypeKind, Value, build, functions,
};
use fuseline_plan::Calc;

use crate::{Update, UpdateOp};

/// The words of the widest accumulator.
pub const WORDS: usize = 3;

pub struct Generator {
    pub rng: Rng,
}

impl Generator {
    pub fn new(seed: u64) -> Self {
        Self { rng: Rng::with_seed(seed) }
    }

    fn one_of<T: Clone>(&mut self, items: &[T]) -> T {
        items[self.rng.usize(..items.len())].clone()
    }

    fn one_in(&mut self, odds: u32) -> bool {
        self.rng.u32(..odds) == 0
    }

    fn several<T>(&mut self, most: usize, mut make: impl FnMut(&mut Self) -> T) -> Vec<T> {
        (0..self.rng.usize(1..=most)).map(|_| make(self)).collect()
    }

    fn number_kind(&mut self) -> TypeKind {
        use TypeKind::*;
        let precision = self.one_of(&[1, 3, 5, 9, 10, 17, 18, 19, 20, 28, 37, 38, 38]);
        let most = self.one_of(&[2.min(precision), precision]);
        let decimal = Decimal { precision, scale: self.rng.u8(..=most) };
        if self.one_in(3) { decimal } else { self.one_of(&[TinyInt, SmallInt, Int, BigInt, BigInt, Float, Double]) }
    }

    fn time_kind(&mut self) -> TypeKind {
        use TypeKind::*;
        let precision = self.one_of(&[0, 1, 3, 3, 3, 5, 6, 7, 9]);
        let timestamp = Timestamp(precision);
        self.one_of(&[Date, Time(precision.min(3)), timestamp.clone(), timestamp, TimestampLtz(precision)])
    }

    fn kind(&mut self) -> TypeKind {
        match self.rng.u8(..12) {
            0 => TypeKind::Boolean,
            1 => self.one_of(&[TypeKind::STRING, TypeKind::IntervalDayTime, TypeKind::IntervalYearMonth]),
            2..=4 => self.time_kind(),
            _ => self.number_kind(),
        }
    }

    pub fn types(&mut self) -> Vec<Type> {
        let mut kinds = vec![TypeKind::Boolean, TypeKind::STRING, self.number_kind(), self.time_kind()];
        kinds.extend(self.several(8, Self::kind));
        kinds.into_iter().map(|kind| Type { kind, nullable: !self.one_in(3) }).collect()
    }

    fn integer(&mut self, least: i128, most: i128) -> i128 {
        let power = pow10(self.rng.u8(..=most.ilog10() as u8));
        let value = match self.rng.u8(..6) {
            0 => self.one_of(&[least, least + 1, most - 1, most]),
            1 => self.rng.i128(-2..=2),
            2 => self.rng.i128(least..=most),
            3 => self.one_of(&[power, -power, power / 2, -power / 2]) + self.rng.i128(-1..=1),
            _ => self.rng.i128(-power..=power),
        };
        value.clamp(least, most)
    }

    fn float(&mut self) -> f64 {
        match self.rng.u8(..4) {
            0 => self.one_of(&[0.0, -0.0, f64::NAN, f64::INFINITY, f64::NEG_INFINITY, f64::MAX, 1e-310, -0.5]),
            1 => self.integer(i64::MIN.into(), i64::MAX.into()) as f64,
            _ => self.integer(-100_000, 100_000) as f64 / 8.0,
        }
    }

    fn value(&mut self, kind: &TypeKind) -> Value {
        let mut integer = |least: i64, most: i64| self.integer(least.into(), most.into()) as i64;
        let truncated = |ticks: i64, digits: u32| ticks - ticks % 10_i64.pow(digits);
        match (kind, kind.layout()) {
            (TypeKind::Null, _) => Value::Null,
            (TypeKind::Decimal { precision, .. }, _) => {
                Value::Decimal(self.integer(1 - pow10(*precision), pow10(*precision) - 1))
            }
            (TypeKind::Time(precision), _) => {
                Value::Int(truncated(integer(0, 86_399_999), 3_u32.saturating_sub((*precision).into())))
            }
            (TypeKind::Timestamp(precision) | TypeKind::TimestampLtz(precision), _) => {
                let digits = kind.ticks_per_second().unwrap().ilog10() - u32::from(*precision);
                Value::Int(truncated(integer(i64::MIN, i64::MAX), digits))
            }
            (_, Layout::I8) => Value::Int(integer(i8::MIN.into(), i8::MAX.into())),
            (_, Layout::I16) => Value::Int(integer(i16::MIN.into(), i16::MAX.into())),
            (_, Layout::I32) => Value::Int(integer(i32::MIN.into(), i32::MAX.into())),
            (_, Layout::I64) => Value::Int(integer(i64::MIN, i64::MAX)),
            (_, Layout::F32) => Value::Float(f64::from(self.float() as f32)),
            (_, Layout::F64) => Value::Float(self.float()),
            (_, Layout::Bool) => Value::Bool(self.rng.bool()),
            _ => Value::Text(self.one_of(&["0", "1", "-1", "12", "12", "7.5", "x"]).into()),
        }
    }

    /// Values lie beneath its NULLs, and it starts in the middle of its buffers.
    fn array(&mut self, ty: &Type, rows: usize, with_nulls: bool) -> ArrayRef {
        let offset = self.rng.usize(..11);
        let values: Vec<_> = (0..offset + rows).map(|_| self.value(&ty.kind)).collect();
        let mut array = Value::to_array(&values, ty);
        if with_nulls && ty.nullable && !self.one_in(4) {
            let nulls: BooleanArray = (0..array.len()).map(|_| Some(self.one_in(4))).collect();
            array = nullif(&array, &nulls).unwrap();
        }
        array.slice(offset, rows)
    }

    pub fn chunk(&mut self, types: &[Type]) -> Chunk {
        let (rows, with_nulls) = (self.one_of(&[0, 1, 1, 2, 3, 8, 19, 70]), !self.one_in(3));
        Chunk {
            columns: types.iter().map(|ty| self.array(ty, rows, with_nulls)).collect(),
            rows,
            kinds: self.one_in(2).then(|| (0..rows).map(|_| self.rng.u8(..4)).collect()),
            watermarks: self.one_in(2).then(|| (0..rows).map(|_| self.rng.i64(..)).collect()),
        }
    }

    fn leaf(&mut self, input: &[Type]) -> Expr {
        if self.one_in(4) {
            let kind = self.kind();
            return Expr::literal(self.constant(&kind), kind);
        }
        let column = self.rng.usize(..input.len());
        Expr::column(column, input[column].clone())
    }

    fn constant(&mut self, kind: &TypeKind) -> Value {
        if self.one_in(12) { Value::Null } else { self.value(kind) }
    }

    /// Tries random nodes until one has operands of types that it accepts.
    fn expr(&mut self, input: &[Type], depth: u8) -> Expr {
        if depth == 0 || self.one_in(8) {
            return self.leaf(input);
        }
        let mut pool: Vec<_> = (0..3).map(|_| self.expr(input, depth - 1)).collect();
        let form = self.rng.u8(..16);
        for _ in 0..30 {
            if let Ok(expr) = self.node(form, &pool) {
                return expr;
            }
            pool.push(self.leaf(input));
        }
        pool.swap_remove(0)
    }

    fn condition(&mut self, expr: Expr) -> Expr {
        use CompareOp::*;
        if expr.ty.kind == TypeKind::Boolean {
            return expr;
        }
        let other = Expr::literal(self.constant(&expr.ty.kind), expr.ty.kind.clone());
        let op = self.one_of(&[NotEqual, Less, GreaterOrEqual, Distinct]);
        build::compare(op, expr, other).unwrap_or_else(|_| crate::truth(true))
    }

    fn node(&mut self, form: u8, pool: &[Expr]) -> Result<Expr, TypeError> {
        use {ArithmeticOp::*, CompareOp::*, TimeField::*};
        let [a, b, c] = [(); 3].map(|()| self.one_of(pool));
        match form {
            0..=3 => build::arithmetic(self.one_of(&[Add, Subtract, Multiply, Divide, Remainder]), a, b),
            4 => build::compare(
                self.one_of(&[Equal, NotEqual, Less, LessOrEqual, Greater, GreaterOrEqual, Distinct]),
                a,
                b,
            ),
            5 => build::and(vec![self.condition(a), self.condition(b), self.condition(c)]),
            6 => build::or(vec![self.condition(a), self.condition(b)]),
            7 => match self.rng.u8(..4) {
                0 => build::not(self.condition(a)),
                1 => build::is_truth(self.condition(a), self.rng.bool()),
                2 => build::is_null(a),
                _ => build::negate(a),
            },
            8 => {
                let list = self.several(20, |this| Expr::literal(this.constant(&a.ty.kind), a.ty.kind.clone()));
                build::in_list(a, list)
            }
            9 => {
                let mut branches = vec![(self.condition(a), b)];
                if self.one_in(2) {
                    branches.push((self.condition(c.clone()), self.one_of(pool)));
                }
                build::case(branches, self.rng.bool().then_some(c))
            }
            10 => build::coalesce(if self.rng.bool() { vec![a, b] } else { vec![a, b, c] }),
            11 | 12 => build::cast(a, self.kind()),
            13 => build::try_cast(a, self.kind()),
            14 => {
                let fields = [
                    Millennium,
                    Century,
                    Decade,
                    Year,
                    IsoYear,
                    Quarter,
                    Month,
                    Week,
                    Day,
                    DayOfWeek,
                    IsoDayOfWeek,
                    DayOfYear,
                    Hour,
                    Minute,
                    Second,
                    Millisecond,
                    Microsecond,
                    Nanosecond,
                    Epoch,
                ];
                build::extract(self.one_of(&fields), a)
            }
            _ if self.one_in(2) => functions::bind(self.one_of(&["ABS", "CHAR_LENGTH"]), vec![a]),
            _ => build::window_start(a, self.one_of(&[1, 7, 60_000, i64::MAX]), self.one_of(&[0, 3, -90_001])),
        }
    }

    fn filter(&mut self, input: &[Type]) -> Option<Expr> {
        self.one_in(2).then(|| {
            let expr = self.tree(input);
            self.condition(expr)
        })
    }

    fn tree(&mut self, input: &[Type]) -> Expr {
        let depth = self.one_of(&[0, 1, 1, 2, 2, 3]);
        self.expr(input, depth)
    }

    pub fn calcs(&mut self, input: &[Type]) -> Vec<Calc> {
        let mut types = input.to_vec();
        self.several(3, |this| {
            let calc = Calc { filter: this.filter(&types), projection: this.several(5, |this| this.tree(&types)) };
            types = calc.projection.iter().map(|expr| expr.ty.clone()).collect();
            calc
        })
    }

    /// Each has [`WORDS`] words.
    pub fn updates(&mut self, input: &[Type]) -> Vec<Update> {
        let mut words = (0..).step_by(WORDS);
        self.several(5, |this| {
            let argument = this.tree(input);
            let op = match this.one_of(&[UpdateOp::Count, UpdateOp::Sum, UpdateOp::Sum, UpdateOp::Min, UpdateOp::Max]) {
                UpdateOp::Sum if !argument.ty.kind.is_numeric() => UpdateOp::Count,
                _ if argument.ty.kind.is_text() => UpdateOp::Count,
                op => op,
            };
            let argument = (op != UpdateOp::Count || this.rng.bool()).then_some(argument);
            Update { op, argument, filter: this.filter(input), word: words.next().unwrap() }
        })
    }
}
