//! Variance and standard deviation, from the sums of the values and of their squares.
//!
//! Sums can be merged and retracted in any order. Each is kept in two floats, about 32 digits, so
//! that subtracting the squared mean leaves all the digits of a DOUBLE unless the spread is tiny.

use std::ops::{Add, Mul};
use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, Decimal128Array, Float32Array, Float64Array};
use arrow::datatypes::Float64Type;
use fuseline_expr::arrays::from_integers;
use fuseline_expr::decimal::{self, Shape};
use fuseline_expr::{AggregateCall, AggregateFunction, Chunk, Result, TypeKind};
use fuseline_state::heap_bytes;

use super::words::nulls_unless;
use super::{Accumulator, Entries, weights};

/// A spread below this share of the sum of squares is the rounding of the sums.
const NOISE: f64 = 1e-29;

/// The sum of two floats, the second of which holds what the first rounds away.
#[derive(Clone, Copy, Default)]
pub struct Wide(pub f64, pub f64);

impl Wide {
    pub fn sum(a: f64, b: f64) -> Self {
        let sum = a + b;
        let from_b = sum - a;
        Self(sum, (a - (sum - from_b)) + (b - from_b))
    }
}

impl Add for Wide {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        let high = Self::sum(self.0, other.0);
        Self::sum(high.0, high.1 + self.1 + other.1)
    }
}

impl Mul for Wide {
    type Output = Self;

    fn mul(self, other: Self) -> Self {
        let product = self.0 * other.0;
        Self::sum(product, self.0.mul_add(other.0, -product) + self.0 * other.1 + self.1 * other.0)
    }
}

#[derive(Clone, Copy, Default)]
struct Sums {
    count: f64,
    /// The values without a finite square are only counted, so that they can be retracted.
    wild: f64,
    values: Wide,
    squares: Wide,
}

impl Sums {
    fn add(&mut self, other: Self) {
        let (count, wild) = (self.count + other.count, self.wild + other.wild);
        let (values, squares) = (self.values + other.values, self.squares + other.squares);
        *self = if count == 0.0 { Self::default() } else { Self { count, wild, values, squares } };
    }

    fn variance(self, of_sample: bool) -> Option<f64> {
        let freedom = self.count - f64::from(u8::from(of_sample));
        let scaled = self.squares * Wide(self.count, 0.0);
        let spread = (scaled + self.values * Wide(-self.values.0, -self.values.1)).0;
        let spread = if spread <= NOISE * scaled.0 { 0.0 } else { spread };
        (freedom > 0.0).then(|| if self.wild > 0.0 { f64::NAN } else { spread / (self.count * freedom) })
    }

    fn parts(self) -> [f64; 6] {
        [self.count, self.wild, self.values.0, self.values.1, self.squares.0, self.squares.1]
    }
}

pub struct Moments {
    function: AggregateFunction,
    result: TypeKind,
    sums: Vec<Sums>,
}

impl Moments {
    pub fn new(call: &AggregateCall) -> Self {
        Self { function: call.function, result: call.ty.kind.clone(), sums: Vec::new() }
    }
}

impl Accumulator for Moments {
    fn grow(&mut self, limit: usize) {
        self.sums.resize(self.sums.len().max(limit), Sums::default());
    }

    fn update(&mut self, arguments: &Chunk, groups: &[u32]) -> Result<()> {
        let values = arguments.columns[0].as_primitive::<Float64Type>().values();
        for ((value, weight), group) in values.iter().zip(weights(arguments)).zip(groups) {
            let (count, signed) = (weight as f64, Wide(value * weight as f64, 0.0));
            self.sums[*group as usize].add(if (value * value).is_finite() {
                Sums { count, wild: 0.0, values: signed, squares: signed * Wide(*value, 0.0) }
            } else {
                Sums { count, wild: count, ..Sums::default() }
            });
        }
        Ok(())
    }

    fn results(&self, groups: &[u32]) -> Result<ArrayRef> {
        use AggregateFunction::{StddevPop, StddevSamp, VarSamp};
        let result = |group: &u32| {
            let variance = self.sums[*group as usize].variance(matches!(self.function, VarSamp | StddevSamp))?;
            Some(if matches!(self.function, StddevPop | StddevSamp) { variance.sqrt() } else { variance })
        };
        let results: Vec<_> = groups.iter().map(result).collect();
        Ok(match self.result {
            TypeKind::Double => Arc::new(Float64Array::from(results)),
            TypeKind::Float => Arc::new(results.iter().map(|it| it.map(|it| it as f32)).collect::<Float32Array>()),
            TypeKind::Decimal { precision, scale } => {
                let exact = |result: &Option<f64>| decimal::from_f64((*result)?, Shape { precision, scale });
                Arc::new(results.iter().map(exact).collect::<Decimal128Array>())
            }
            // As Java casts them.
            _ => {
                let limit = if self.result == TypeKind::BigInt { i64::MAX } else { i32::MAX.into() };
                let whole = results.iter().map(|result| limit.min(result.unwrap_or(0.0) as i64)).collect();
                from_integers(whole, nulls_unless(results.len(), |at| results[at].is_some()), self.result.layout())
            }
        })
    }

    fn export(&self, groups: &[u32]) -> Result<Entries> {
        Ok(Entries { owners: (0..groups.len() as u32).collect(), keys: Vec::new(), values: self.save_columns(groups)? })
    }

    fn absorb(&mut self, columns: &[ArrayRef], groups: &[u32]) -> Result<()> {
        let parts: Vec<_> = columns.iter().map(|column| column.as_primitive::<Float64Type>().values()).collect();
        for (row, group) in groups.iter().enumerate() {
            let wide = |at: usize| Wide(parts[at][row], parts[at + 1][row]);
            let sums = Sums { count: parts[0][row], wild: parts[1][row], values: wide(2), squares: wide(4) };
            self.sums[*group as usize].add(sums);
        }
        Ok(())
    }

    fn save_columns(&self, groups: &[u32]) -> Result<Vec<ArrayRef>> {
        let part = |at: usize| groups.iter().map(move |group| self.sums[*group as usize].parts()[at]);
        let parts = 0..Sums::default().parts().len();
        Ok(parts.map(|at| Arc::new(Float64Array::from_iter_values(part(at))) as ArrayRef).collect())
    }

    fn reset(&mut self, group: u32) {
        self.sums[group as usize] = Sums::default();
    }

    fn bytes(&self) -> usize {
        heap_bytes(&self.sums)
    }
}
