//! Flow's rolling aggregates: one row out for each row in.
//!
//! A key's whole state is the last row that was emitted for it. The held rows of a chunk's keys are
//! put in front of the chunk, and every row of output is then picked from that one list.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, ArrowNativeTypeOp, AsArray, PrimitiveArray, UInt32Array, make_comparator};
use arrow::compute::{SortOptions, take, take_arrays};
use arrow::datatypes::{
    ArrowPrimitiveType, DataType, Decimal128Type, Float32Type, Float64Type, Int8Type, Int16Type, Int32Type, Int64Type,
};
use fuseline_expr::{Chunk, Evaluator, Fault, Field, Result, TypeKind, decimal};
use fuseline_plan::{self as plan, RollingFunction};
use fuseline_state::{
    EncodedKeys, Expiry, Extent, KeyTable, Reservation, Snapshot, StateTable, decode_keys, heap_bytes,
};

use crate::accumulators::ordered::demote_nan;
use crate::groups::Touched;
use crate::{Environment, Operator, OperatorStats, Output};

const TABLE: &str = "last row";

pub struct Rolling {
    function: RollingFunction,
    column: usize,
    field: Field,
    types: Vec<DataType>,
    key_values: Vec<Evaluator>,
    keys: KeyTable,
    /// Each key's row, encoded as keys are. Empty for a key that is new.
    held: Vec<Vec<u8>>,
    held_bytes: usize,
    touched: Touched,
    expiry: Expiry,
    column_ids: Vec<String>,
    reservation: Reservation,
}

/// How a chunk's rows follow the held rows in one list.
struct Steps {
    /// The position of the chunk's first row.
    first: u32,
    /// For each row of the chunk, which of the touched keys it has.
    keys: Vec<usize>,
    /// For each touched key, the position of its held row or else of its first one.
    starts: Vec<u32>,
}

impl Rolling {
    pub fn new(
        plan: &plan::Rolling,
        input: &[Field],
        column_ids: Vec<String>,
        environment: &Environment,
    ) -> Result<Self> {
        Ok(Self {
            function: plan.function,
            column: plan.column,
            field: input[plan.column].clone(),
            types: input.iter().map(|column| column.ty.arrow()).collect(),
            key_values: plan.keys.iter().map(|key| Evaluator::new(key, &environment.context)).collect::<Result<_>>()?,
            keys: KeyTable::new(&plan.keys.iter().map(|key| key.ty.clone()).collect::<Vec<_>>()),
            held: Vec::new(),
            held_bytes: 0,
            touched: Touched::default(),
            expiry: Expiry::new(environment.settings.state_ttl_ms),
            column_ids,
            reservation: environment.budget.reserve(),
        })
    }

    fn find(&mut self, keys: &[ArrayRef], rows: usize) -> Result<Vec<u32>> {
        let mut ids = Vec::new();
        self.keys.intern(keys, rows, None, &mut ids)?;
        self.held.resize(self.keys.id_limit(), Vec::new());
        self.touched.collect(&ids, self.keys.id_limit());
        Ok(ids)
    }

    /// Makes `rows` the held rows of the touched keys.
    fn hold(&mut self, rows: &[ArrayRef]) -> Result<()> {
        for (id, row) in self.touched.ids.iter().zip(EncodedKeys::new(rows, self.touched.ids.len()).iter()) {
            let held = &mut self.held[*id as usize];
            self.held_bytes -= held.capacity();
            row.clone_into(held);
            self.held_bytes += held.capacity();
        }
        self.charge()
    }

    fn charge(&mut self) -> Result<()> {
        let rows = heap_bytes(&self.held) + self.held_bytes;
        self.reservation.resize(self.keys.bytes() + rows + self.touched.bytes() + self.expiry.bytes())
    }

    fn line_up(&self, chunk: &Chunk, ids: &[u32]) -> Result<(Vec<ArrayRef>, Steps)> {
        let is_held = |id: &u32| !self.held[*id as usize].is_empty();
        let known: Vec<_> = self.touched.ids.iter().copied().filter(is_held).collect();
        let first = known.len() as u32;
        let mut held_positions = 0..first;
        let start = |(id, row): (&u32, &u32)| if is_held(id) { held_positions.next() } else { Some(first + row) };
        let starts = self.touched.ids.iter().zip(&self.touched.first_rows).filter_map(start).collect();
        let list =
            Chunk::concat(&[Chunk::new(held_rows(&self.held, &self.types, &known)?, known.len()), chunk.clone()])?;
        Ok((list.columns, Steps { first, keys: ids.iter().map(|id| self.touched.position(*id)).collect(), starts }))
    }

    /// For each row of the chunk, the position of its key's winner so far. NULL never wins.
    fn winners(&self, values: &ArrayRef, steps: &Steps) -> Result<UInt32Array> {
        let descending = matches!(self.function, RollingFunction::Max | RollingFunction::MaxBy);
        let values = demote_nan(values, descending);
        let compare = make_comparator(&values, &values, SortOptions { descending, nulls_first: false })?;
        let mut leaders = steps.starts.clone();
        let winner = |(position, key): (u32, &usize)| {
            if compare(position as usize, leaders[*key] as usize).is_lt() {
                leaders[*key] = position;
            }
            leaders[*key]
        };
        Ok(UInt32Array::from_iter_values((steps.first..).zip(&steps.keys).map(winner)))
    }

    /// Integers wrap, as SUM's do.
    fn sums(&self, values: &ArrayRef, steps: &Steps) -> Result<ArrayRef> {
        fn wrapping<T: ArrowPrimitiveType>(values: &ArrayRef, steps: &Steps) -> Option<ArrayRef> {
            running_sums::<T>(values, steps, |sum, value| Some(sum.add_wrapping(value)))
        }
        let sums = match (&self.field.ty.kind, values.data_type()) {
            (TypeKind::Decimal { precision, .. }, _) => running_sums::<Decimal128Type>(values, steps, |sum, value| {
                sum.checked_add(value).filter(|sum| decimal::fits(*sum, *precision))
            }),
            (_, DataType::Int8) => wrapping::<Int8Type>(values, steps),
            (_, DataType::Int16) => wrapping::<Int16Type>(values, steps),
            (_, DataType::Int32) => wrapping::<Int32Type>(values, steps),
            (_, DataType::Int64) => wrapping::<Int64Type>(values, steps),
            (_, DataType::Float32) => wrapping::<Float32Type>(values, steps),
            (_, DataType::Float64) => wrapping::<Float64Type>(values, steps),
            (kind, _) => return Err(Fault::internal(format!("a rolling sum of {kind}"))),
        };
        sums.ok_or_else(|| {
            Fault::input(format!("the sum of `{}` does not fit its type, {}", self.field.name, self.field.ty.kind))
                .advise("cast the column to a wider DECIMAL first")
        })
    }
}

fn held_rows(held: &[Vec<u8>], types: &[DataType], ids: &[u32]) -> Result<Vec<ArrayRef>> {
    decode_keys(ids.iter().map(|id| held[*id as usize].as_slice()).collect(), types)
}

/// Skips NULLs. `None` if `add` overflows.
fn running_sums<T: ArrowPrimitiveType>(
    values: &ArrayRef,
    steps: &Steps,
    add: impl Fn(T::Native, T::Native) -> Option<T::Native>,
) -> Option<ArrayRef> {
    let values = values.as_primitive::<T>();
    let value = |position: u32| values.is_valid(position as usize).then(|| values.value(position as usize));
    let mut sums: Vec<_> = steps.starts.iter().map(|start| value(*start).filter(|_| *start < steps.first)).collect();
    let step = |(position, key): (u32, &usize)| {
        sums[*key] = match (sums[*key], value(position)) {
            (Some(sum), Some(value)) => Some(add(sum, value)?),
            (sum, value) => sum.or(value),
        };
        Some(sums[*key])
    };
    Some(Arc::new((steps.first..).zip(&steps.keys).map(step).collect::<Option<PrimitiveArray<T>>>()?))
}

impl Operator for Rolling {
    fn process(&mut self, chunk: Chunk, output: &mut dyn Output) -> Result<()> {
        let keys = self.key_values.iter_mut().map(|key| key.evaluate(&chunk)).collect::<Result<Vec<_>>>()?;
        let ids = self.find(&keys, chunk.rows)?;
        self.expiry.touch(&self.touched.ids);
        let (list, steps) = self.line_up(&chunk, &ids)?;
        let values = &list[self.column];
        let columns = if matches!(self.function, RollingFunction::MinBy | RollingFunction::MaxBy) {
            take_arrays(&list, &self.winners(values, &steps)?, None)?
        } else {
            let first_rows = UInt32Array::from_iter_values(steps.keys.iter().map(|key| steps.starts[*key]));
            let mut columns = take_arrays(&list, &first_rows, None)?;
            columns[self.column] = match self.function {
                RollingFunction::Sum => self.sums(values, &steps)?,
                _ => take(values, &self.winners(values, &steps)?, None)?,
            };
            columns
        };
        let mut last_rows = vec![0; steps.starts.len()];
        (0..).zip(&steps.keys).for_each(|(row, key)| last_rows[*key] = row);
        self.hold(&take_arrays(&columns, &UInt32Array::from(last_rows), None)?)?;
        output.chunk(chunk.with_columns(columns))
    }

    fn deadline(&self) -> Option<i64> {
        self.expiry.deadline()
    }

    fn tick(&mut self, now_ms: i64, _: &mut dyn Output) -> Result<()> {
        for id in self.expiry.expired(now_ms) {
            self.held_bytes -= std::mem::take(&mut self.held[id as usize]).capacity();
            self.keys.remove(id);
        }
        self.charge()
    }

    fn stats(&self) -> OperatorStats {
        OperatorStats { late_rows: 0, state_bytes: self.reservation.bytes() }
    }

    fn snapshot(&mut self, wanted: Extent) -> Result<Snapshot> {
        self.keys.snapshot(TABLE, wanted, self.key_values.len(), &|ids| {
            let columns = self.column_ids.iter().cloned().zip(held_rows(&self.held, &self.types, ids)?);
            Ok(columns.chain(self.expiry.column(ids)).collect())
        })
    }

    /// Rows that lack a column are of no use, so their keys start again.
    fn restore(&mut self, tables: &[StateTable]) -> Result<()> {
        for table in tables.iter().filter(|table| table.name == TABLE) {
            table.check_keys(self.keys.types())?;
            let columns = self.column_ids.iter().zip(&self.types).map(|(id, ty)| Ok(table.value(id, ty)?.cloned()));
            if let Some(columns) = columns.collect::<Result<Option<Vec<_>>>>()? {
                let ids = self.find(&table.keys, table.rows)?;
                self.expiry.restore(table, &ids)?;
                self.hold(&columns)?;
            }
        }
        Ok(())
    }
}
