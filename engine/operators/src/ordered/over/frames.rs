//! OVER for runs of rows that are all at hand, with any frame.

use std::ops::Range;

use arrow::array::{Array, ArrayRef, AsArray};
use arrow::compute::cast;
use arrow::datatypes::{DataType, Decimal128Type, Float64Type, Int64Type};
use fuseline_expr::{Chunk, Result, Value};
use fuseline_plan::{Clock, Over, SortKey};

use super::sweep::Step;
use super::{Calls, Sheet, Target};
use crate::Environment;
use crate::accumulators::Accumulators;
use crate::ordered::Layout;
use crate::ordered::store::Store;

pub struct WholeOver {
    calls: Calls,
    accumulators: Accumulators,
    /// The key on which a RANGE is measured.
    measured: Option<SortKey>,
    has_peers: bool,
}

impl WholeOver {
    pub fn new(layout: &Layout, over: &Over, environment: &Environment) -> Result<Self> {
        let calls = Calls::new(layout, over, environment)?;
        Ok(Self {
            accumulators: Accumulators::new(&layout.input, &calls.aggregates, calls.slides, &environment.options())?,
            calls,
            measured: layout.plan.order.first().copied().filter(|_| over.frame.measures_range()),
            has_peers: !matches!(layout.plan.clock, Some(Clock::Processing { .. })),
        })
    }

    /// The rows that the sheet's runs want, with their results.
    pub fn compute(&mut self, store: &Store, sheet: &mut Sheet) -> Result<Chunk> {
        let rows = store.columns(&sheet.ids)?;
        let scale = self.measured.map(|key| Scale::new(&rows.columns[key.column], key)).transpose()?;
        for [run, wanted] in std::mem::take(&mut sheet.runs) {
            self.frame_run(store, sheet, scale.as_ref(), run, wanted);
        }
        self.calls.compute(sheet, &rows, &mut self.accumulators, 0)
    }

    fn frame_run(
        &self,
        store: &Store,
        sheet: &mut Sheet,
        scale: Option<&Scale>,
        run: Range<usize>,
        wanted: Range<usize>,
    ) {
        let (frame, place) = (&self.calls.over.frame, |row: usize| (row - run.start) as i64);
        let (mut peers, mut dense_rank) = (run.start..run.start, 0);
        let mut previous: Option<Range<usize>> = None;
        for row in run.start..wanted.end {
            if row == peers.end {
                let is_peer = |at: &usize| store.forest.compare_keys(sheet.ids[row], sheet.ids[*at]).is_eq();
                peers = row..row + 1 + (row + 1..run.end).take_while(|at| self.has_peers && is_peer(at)).count();
                dense_rank += 1;
            }
            if row < wanted.start {
                continue;
            }
            let old = previous.clone().unwrap_or(run.start..run.start);
            let edge = |distance: &Value, is_end: bool| match (distance, scale) {
                (Value::Int(rows), _) if frame.in_rows => {
                    let at = row.saturating_add_signed(rows.saturating_add(is_end.into()) as isize);
                    at.clamp(run.start, run.end)
                }
                (_, Some(scale)) if *distance != Value::Int(0) && scale.values.is_valid(row) => {
                    let (limit, from) = (scale.place(row, distance), if is_end { old.end } else { old.start });
                    let is_before = |at: &usize| match scale.place(*at, &Value::Int(0)) {
                        place if is_end => place <= limit,
                        place => place < limit,
                    };
                    from + (from..run.end).take_while(is_before).count()
                }
                _ if is_end => peers.end,
                _ => peers.start,
            };
            let start = frame.start.as_ref().map_or(run.start, |distance| edge(distance, false));
            let new = start..frame.end.as_ref().map_or(run.end, |distance| edge(distance, true)).max(start);
            let rows = |start: usize, end: usize| start as u32..end as u32;
            let starts_anew = self.calls.is_short || (self.calls.slides && new.start >= old.end);
            if previous.is_none() || (starts_anew && new != old) {
                sheet.sweep.start_lane(None);
                sheet.sweep.push(Step { enter: rows(new.start, new.end), leave: 0..0 });
            } else if new != old {
                sheet.sweep.push(Step { enter: rows(old.end, new.end), leave: rows(old.start, new.start) });
            }
            previous = Some(new);
            sheet.targets.push(Target {
                at: row as u32,
                step: sheet.sweep.latest_step(),
                shifted: sheet.shifted.len(),
                position: place(row),
                peers: place(peers.start)..place(peers.end),
                dense_rank,
                partition_rows: place(run.end),
            });
            let shifted = |offset: &i64| row.checked_add_signed(*offset as isize).filter(|at| run.contains(at));
            sheet.shifted.extend(self.calls.offsets.iter().map(|offset| shifted(offset).map(|at| at as u32)));
        }
    }
}

/// Puts the values of a sort key on a line that rises in the order of the rows.
struct Scale {
    values: ArrayRef,
    key: SortKey,
}

impl Scale {
    fn new(column: &ArrayRef, key: SortKey) -> Result<Self> {
        let values = match column.data_type() {
            DataType::Decimal128(..) => column.clone(),
            DataType::Float32 | DataType::Float64 => cast(column, &DataType::Float64)?,
            _ => cast(column, &DataType::Int64)?,
        };
        Ok(Self { values, key })
    }

    /// The point at some distance from a row.
    fn place(&self, row: usize, distance: &Value) -> i128 {
        if self.values.is_null(row) {
            return if self.key.nulls_first { i128::MIN } else { i128::MAX };
        }
        let sign = if self.key.descending { -1 } else { 1 };
        let whole = if let Value::Int(whole) = distance { i128::from(*whole) } else { 0 };
        match self.values.data_type() {
            DataType::Int64 => sign * i128::from(self.values.as_primitive::<Int64Type>().value(row)) + whole,
            DataType::Float64 => {
                let real = if let Value::Float(real) = distance { *real } else { 0.0 };
                let point = self.values.as_primitive::<Float64Type>().value(row) + sign as f64 * real;
                // The bits of a magnitude rise with it, and NaN sorts last.
                let magnitude = i128::from(if point.is_nan() { u64::MAX } else { point.abs().to_bits() });
                sign * if point < 0.0 { -magnitude } else { magnitude }
            }
            _ => sign * self.values.as_primitive::<Decimal128Type>().value(row) + whole,
        }
    }
}
