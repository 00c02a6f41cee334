//! A window function on its own: each row, once for every window that holds it. It drops no late row.

use arrow::array::UInt32Array;
use fuseline_expr::{Chunk, Fault, Field, Result, TypeKind};
use fuseline_plan::{self as plan, WindowTime};

use super::grid::Grid;
use super::wall_clock::WallClock;
use crate::watermark::event_times;
use crate::{Environment, Operator, Output};

pub struct WindowAssign {
    grid: Grid,
    /// `None` for processing time.
    column: Option<usize>,
    clock: WallClock,
    batch_size: usize,
}

impl WindowAssign {
    pub fn new(plan: &plan::WindowAssign, input: &[Field], environment: &Environment) -> Result<Self> {
        let column = match plan.time {
            WindowTime::Event(column) => Some(column),
            WindowTime::Processing => None,
            WindowTime::Assigned { .. } => return Err(Fault::internal("windows are assigned twice")),
        };
        let instants = column.is_none_or(|column| matches!(input[column].ty.kind, TypeKind::TimestampLtz(_)));
        let clock = WallClock::new(instants, &environment.context.zone);
        Ok(Self { grid: Grid::new(plan.window)?, column, clock, batch_size: environment.batch_size() })
    }

    fn emit(&self, input: &Chunk, rows: Vec<u32>, ends: Vec<i64>, output: &mut dyn Output) -> Result<()> {
        let each_once = rows.iter().copied().eq(0..input.rows as u32);
        let mut chunk = if each_once { input.clone() } else { input.take(&UInt32Array::from(rows))? };
        chunk.columns.extend(self.grid.columns(ends, &self.clock));
        output.chunk(chunk)
    }
}

impl Operator for WindowAssign {
    fn process(&mut self, chunk: Chunk, output: &mut dyn Output) -> Result<()> {
        let times = match self.column {
            Some(column) => event_times(&chunk.columns[column])?.iter().map(|time| self.clock.to_wall(*time)).collect(),
            None => vec![self.clock.now(); chunk.rows],
        };
        let (mut rows, mut ends) = (Vec::new(), Vec::new());
        let (mut windows, mut slice) = self.grid.locate(0)?;
        for (row, time) in (0..).zip(times) {
            if !slice.contains(&time) {
                (windows, slice) = self.grid.locate(time)?;
            }
            let mut end = windows.first;
            while end <= windows.last {
                rows.push(row);
                ends.push(end);
                end += self.grid.slide;
                if rows.len() == self.batch_size {
                    self.emit(&chunk, std::mem::take(&mut rows), std::mem::take(&mut ends), output)?;
                }
            }
        }
        if rows.is_empty() { Ok(()) } else { self.emit(&chunk, rows, ends, output) }
    }
}
