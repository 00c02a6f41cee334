//! SUM and AVG of floats that can be retracted.
//!
//! A running float would keep the rounding error of values that have left, and their NaN. So the sum
//! is kept exactly, as floats whose digits do not overlap (Shewchuk), and is rounded only when read.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, Decimal128Array, Float64Array, Int64Array, ListArray};
use arrow::compute::cast;
use arrow::datatypes::{DataType, Decimal128Type, Float64Type, Int64Type};
use fuseline_expr::{AggregateCall, Chunk, Result};
use fuseline_state::heap_bytes;

use super::moments::Wide;
use super::{Accumulator, Entries, sums, weights};

/// 2 to the power of 960. Its multiples are counted as an integer, so that the parts cannot overflow.
const HUGE: f64 = f64::from_bits((1023 + 960) << 52);

#[derive(Clone, Default)]
struct Sum {
    count: i64,
    /// How many values are infinite, upwards and downwards. A NaN counts as both.
    infinite: [i64; 2],
    huge: i128,
    parts: Parts,
}

/// From the least magnitude to the greatest, without zeros. There are seldom more than two.
#[derive(Clone, Default)]
struct Parts(Vec<f64>);

impl Parts {
    fn add(&mut self, mut value: f64) {
        self.0.retain_mut(|part| {
            Wide(value, *part) = Wide::sum(value, *part);
            *part != 0.0
        });
        self.0.extend((value != 0.0).then_some(value));
    }

    /// The nearest float. It owes nothing to the order of the values, so a restored sum retracts what it emitted.
    fn rounded(&self) -> f64 {
        let (mut rest, mut high) = (self.0.iter().rev(), 0.0);
        while let Some(part) = rest.next() {
            let low;
            Wide(high, low) = Wide::sum(high, *part);
            if low != 0.0 {
                let away = high + 2.0 * low;
                let breaks_tie = away - high == 2.0 * low && rest.next().is_some_and(|it| (*it < 0.0) == (low < 0.0));
                return if breaks_tie { away } else { high };
            }
        }
        high
    }
}

impl Sum {
    fn add(&mut self, value: f64, weight: i64) {
        let signed = value * weight as f64;
        if value.abs() < HUGE {
            self.parts.add(signed);
        } else if value.is_finite() {
            self.huge += (signed / HUGE) as i128;
            self.parts.add(signed % HUGE);
        } else {
            self.infinite[0] += weight * i64::from(value != f64::NEG_INFINITY);
            self.infinite[1] += weight * i64::from(value != f64::INFINITY);
        }
    }

    fn total(&self) -> f64 {
        let top = self.huge as f64 * HUGE;
        match self.infinite.map(|count| count > 0) {
            [true, true] => f64::NAN,
            [true, false] => f64::INFINITY,
            [false, true] => f64::NEG_INFINITY,
            _ if self.huge == 0 => self.parts.rounded(),
            _ if top.abs() > f64::MAX / 2.0 => top + self.parts.rounded(),
            _ => {
                let mut all = self.parts.clone();
                all.add(top);
                all.rounded()
            }
        }
    }
}

pub struct ExactSum {
    call: AggregateCall,
    sums: Vec<Sum>,
    part_bytes: usize,
}

impl ExactSum {
    pub fn new(call: &AggregateCall) -> Self {
        Self { call: call.clone(), sums: Vec::new(), part_bytes: 0 }
    }

    fn change(&mut self, group: u32, change: impl FnOnce(&mut Sum)) {
        let sum = &mut self.sums[group as usize];
        self.part_bytes -= heap_bytes(&sum.parts.0);
        change(sum);
        self.part_bytes += heap_bytes(&sum.parts.0);
    }

    fn of<'a>(&'a self, groups: &'a [u32]) -> impl Iterator<Item = &'a Sum> {
        groups.iter().map(|group| &self.sums[*group as usize])
    }

    fn totals(&self, groups: &[u32]) -> ArrayRef {
        Arc::new(Float64Array::from_iter_values(self.of(groups).map(Sum::total)))
    }
}

impl Accumulator for ExactSum {
    fn grow(&mut self, limit: usize) {
        self.sums.resize(self.sums.len().max(limit), Sum::default());
    }

    fn update(&mut self, arguments: &Chunk, groups: &[u32]) -> Result<()> {
        let column = cast(&arguments.columns[0], &DataType::Float64)?;
        let values = column.as_primitive::<Float64Type>().values();
        for ((value, weight), group) in values.iter().zip(weights(arguments)).zip(groups) {
            self.change(*group, |sum| {
                sum.count += weight;
                sum.add(*value, weight);
            });
        }
        Ok(())
    }

    fn results(&self, groups: &[u32]) -> Result<ArrayRef> {
        let counts: Vec<_> = self.of(groups).map(|sum| sum.count).collect();
        Ok(sums::finish(&self.call, &self.totals(groups), &counts))
    }

    fn export(&self, groups: &[u32]) -> Result<Entries> {
        Ok(Entries { owners: (0..groups.len() as u32).collect(), keys: Vec::new(), values: self.save_columns(groups)? })
    }

    /// The first two columns are those of a plain sum, and are all there is if one was saved.
    fn absorb(&mut self, columns: &[ArrayRef], groups: &[u32]) -> Result<()> {
        let number = |at: usize, row: usize| columns[at].as_primitive::<Int64Type>().value(row);
        let parts = columns[5].as_list::<i32>();
        for (row, group) in groups.iter().enumerate() {
            self.change(*group, |sum| {
                sum.count += number(1, row);
                if parts.is_null(row) {
                    return sum.add(columns[0].as_primitive::<Float64Type>().value(row), 1);
                }
                sum.infinite = [0, 1].map(|at| sum.infinite[at] + number(2 + at, row));
                sum.huge += columns[4].as_primitive::<Decimal128Type>().value(row);
                parts.value(row).as_primitive::<Float64Type>().values().iter().for_each(|part| sum.parts.add(*part));
            });
        }
        Ok(())
    }

    fn save_columns(&self, groups: &[u32]) -> Result<Vec<ArrayRef>> {
        let numbers = |of: fn(&Sum) -> i64| Arc::new(Int64Array::from_iter_values(self.of(groups).map(of)));
        let parts = self.of(groups).map(|sum| Some(sum.parts.0.iter().copied().map(Some)));
        Ok(vec![
            self.totals(groups),
            numbers(|sum| sum.count),
            numbers(|sum| sum.infinite[0]),
            numbers(|sum| sum.infinite[1]),
            Arc::new(Decimal128Array::from_iter_values(self.of(groups).map(|sum| sum.huge))),
            Arc::new(ListArray::from_iter_primitive::<Float64Type, _, _>(parts)),
        ])
    }

    fn reset(&mut self, group: u32) {
        self.change(group, |sum| *sum = Sum::default());
    }

    fn bytes(&self) -> usize {
        heap_bytes(&self.sums) + self.part_bytes
    }
}
